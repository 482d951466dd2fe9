#include "base/complete.h"

#include <stdio.h>

#include "base/chain.h"
#include "base/path.h"

/* What the words before the last one come to. */
struct position {
    const struct applet *applet;
    const struct opt *awaiting; /* the last word is this option's value */
    size_t operands;
    bool past_options;
};

static void offer(const char *typed, const char *lead, const char *candidate, const char *description)
{
    scoped_str whole = xasprintf("%s%s", lead, candidate);
    if (str_after(whole, typed))
        printf("%s\t%s\n", whole, description);
}

/* In a value's name or a usage line, words in lower case stand for themselves. Returns whether there are any.
 */
static bool offer_literals(const char *typed, const char *lead, const char *usage)
{
    bool any = false;
    scoped_str copy = xstrdup(usage);
    for (char *rest = copy, *word; (word = strsep(&rest, "| "));) {
        if (*word < 'a' || word[strspn(word, "abcdefghijklmnopqrstuvwxyz-")])
            continue;
        offer(typed, lead, word, "");
        any = true;
    }
    return any;
}

static void offer_value(const char *typed, const char *lead, const struct opt *option)
{
    if (offer_literals(typed, lead, option->value))
        return;
    if (strstr(option->value, "FILE") || strstr(option->value, "PATH") || str_after(option->value, "SRC"))
        puts(":files");
    else if (strstr(option->value, "DIR"))
        puts(":dirs");
}

/* The option that a word names, if its value is not joined to it; otherwise NULL. */
static const struct opt *wanting_value(const struct applet *applet, const char *word)
{
    for (const char *letter = word + 1; *letter; letter++) {
        bool is_long = word[1] == '-';
        const struct opt *option =
            is_long ? opt_find(applet, word + 2, strlen(word + 2)) : opt_find(applet, letter, 0);
        if (!option || option->value || is_long)
            return option && option->value && (is_long || !letter[1]) ? option : NULL;
    }
    return NULL;
}

static void offer_options(const struct applet *applet, const char *typed)
{
    const char *equals = strchr(typed, '=');
    if (equals) {
        scoped_str name = xstrndup(typed, (size_t)(equals - typed));
        scoped_str lead = xasprintf("%s=", name);
        const struct opt *option = wanting_value(applet, name);
        if (option)
            offer_value(typed, lead, option);
        return;
    }
    for (const struct opt_group *group = applet->groups; group->options; group++)
        for (const struct opt *option = NULL; (option = opt_next(group, option));)
            if (option->parse)
                offer(typed, "--", option->name, option->help);
    offer(typed, "--", "help", "list the options");
}

static bool runs_command(const struct applet *applet)
{
    return strstr(applet->operands, "COMMAND...") || strstr(applet->operands, "PROGRAM");
}

static bool is_stage(const struct applet *applet)
{
    return strstr(applet->operands, "COMMAND...") && !strstr(applet->operands, "IMAGE");
}

static void offer_operand(const struct position *at, const char *typed, void (*add_images)(struct strv *))
{
    const char *usage = at->applet->operands, *image = strstr(usage, "IMAGE");
    if (!at->operands && offer_literals(typed, "", usage))
        return;
    if (image && (!at->operands || str_after(image, "IMAGE..."))) {
        scoped_strv names = {0};
        if (!str_after(image, "IMAGE..."))
            offer(typed, "", "host", "this machine's /usr");
        add_images(&names);
        for (size_t i = 0; i < names.count; i++)
            offer(typed, "", names.items[i], "");
    } else if (runs_command(at->applet) && at->operands == (image != NULL)) {
        puts(":commands");
    } else if (*usage) {
        puts(":files");
    }
}

static void advance(struct position *at, const char *word)
{
    bool is_option = !at->past_options && word[0] == '-' && word[1];
    if (at->awaiting) {
        at->awaiting = NULL;
    } else if (is_option) {
        at->past_options = str_is(word, "--");
        at->awaiting = at->past_options ? NULL : wanting_value(at->applet, word);
    } else if (is_stage(at->applet) && !at->operands && applet_find(word)) {
        *at = (struct position){.applet = applet_find(word)}; /* the next stage of a chain */
    } else {
        at->operands++;
        at->past_options |= runs_command(at->applet);
    }
}

void complete(char **words, void (*add_images)(struct strv *names))
{
    if (!words[0] || !words[1])
        return;
    struct position at = {.applet = applet_find(path_base(*words++))};
    if (!at.applet && !words[1]) {
        for (const struct applet *const *applet = applets; *applet; applet++)
            offer(*words, "", str_after((*applet)->name, "kern-"), (*applet)->summary);
        if (**words == '-')
            offer_literals(*words, "--", "help version");
        return;
    }
    if (!at.applet) {
        scoped_str name = xasprintf("kern-%s", *words++);
        if (!(at.applet = applet_find(name)))
            return;
    }
    while (words[1])
        advance(&at, *words++);
    if (at.awaiting)
        offer_value(*words, "", at.awaiting);
    else if (**words == '-' && !at.past_options)
        offer_options(at.applet, *words);
    else
        offer_operand(&at, *words, add_images);
}
