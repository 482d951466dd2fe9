#include "base/opt.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/units.h"

int opt_flag(const char *text, void *dest)
{
    (void)text;
    *(bool *)dest = true;
    return 0;
}

int opt_text(const char *text, void *dest)
{
    *(const char **)dest = text;
    return *text ? 0 : fail("the value is empty");
}

int opt_list(const char *text, void *dest)
{
    strv_add(dest, text);
    return *text ? 0 : fail("the value is empty");
}

int opt_fd(const char *text, void *dest)
{
    int64_t fd;
    if (parse_count(text, INT_MAX, &fd) < 0)
        return -1;
    *(int *)dest = (int)fd;
    return fcntl((int)fd, F_GETFD) < 0 ? fail("that fd is not open; redirect it, as in %s>FILE", text) : 0;
}

int opt_size(const char *text, void *dest)
{
    return parse_size(text, dest);
}

int opt_ignore(const char *text, void *dest)
{
    (void)text;
    (void)dest;
    return 0;
}

const struct opt *opt_next(const struct opt_group *group, const struct opt *option)
{
    for (option = option ? option + 1 : group->options; option->name; option++)
        if ((option->tags & group->tags) == group->tags)
            return option;
    return NULL;
}

static void print_option(const struct opt *option, const char *usual)
{
    enum {
        COLUMN = 30
    };
    int used = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
    used += printf("--%s%s%s", option->name, option->value ? " " : "", option->value ? option->value : "");
    if (used > COLUMN - 2)
        printf("\n%*s%s", COLUMN, "", option->help);
    else
        printf("%*s%s", COLUMN - used, "", option->help);
    printf(usual ? " (%s)\n" : "\n", usual);
}

static _Noreturn void help(const struct applet *applet)
{
    printf("usage: %s [OPTIONS] %s\n\n%s\n", applet->name, applet->operands, applet->summary);
    for (const struct opt_group *group = applet->groups; group->options; group++) {
        if (group->title)
            printf("\n%s:\n", group->title);
        for (const struct opt *option = NULL; (option = opt_next(group, option));)
            if (option->parse)
                print_option(option, applet->usual ? applet->usual(option) : NULL);
    }
    printf("\nSee also: man %s\n", applet->name);
    exit(0);
}

const struct opt *opt_find(const struct applet *applet, const char *name, size_t len)
{
    for (const struct opt_group *group = applet->groups; group->options; group++)
        for (const struct opt *option = NULL; (option = opt_next(group, option));)
            if (len ? strncmp(option->name, name, len) == 0 && !option->name[len] : option->letter == *name)
                return option;
    return NULL;
}

int opt_store(const struct opt *option, const char *text, void *values, struct opt_uses *given)
{
    if (given)
        *array_push(given->items, given->count) = (struct opt_use){option, text};
    return option->parse(text, (char *)values + option->offset);
}

int opt_blame(const struct opt *option, const char *word, const char *text)
{
    scoped_str flag = xasprintf("--%s", option->name);
    error_explain("%s '%s': %s", word ? word : flag, text ? text : "", last_error());
    error_concerns(option->key ? option->key : flag);
    return -1;
}

bool opt_is_given(const struct opt_uses *given, const struct opt *option)
{
    for (size_t i = 0; i < given->count; i++)
        if (given->items[i].option == option)
            return true;
    return false;
}

struct reader {
    const struct applet *applet;
    void *values;
    struct opt_uses *given;
    bool offers_help;
};

static const struct opt *find(const struct reader *reader, const char *name, size_t len)
{
    const struct opt *option = opt_find(reader->applet, name, len);
    if (option && !option->parse)
        return fail_null("--%s is not supported: %s", option->name, option->help);
    if (option)
        return option;
    if (reader->offers_help && (len ? len == 4 && strncmp(name, "help", len) == 0 : *name == 'h'))
        help(reader->applet);
    return fail_null("unknown option %s%.*s; see %s --help", len ? "--" : "-", len ? (int)len : 1, name,
                     reader->applet->name);
}

/* `text` is the value joined to the option, if any. Returns the words that are left, or NULL. */
static char **apply(const struct reader *reader, const struct opt *option, const char *text, char **rest)
{
    if (!option->value && text)
        return fail_null("--%s takes no value", option->name);
    if (option->value && !text && !(text = *rest++))
        return fail_null("--%s needs a value: --%s %s", option->name, option->name, option->value);
    if (opt_store(option, text, reader->values, reader->given) == 0)
        return rest;
    opt_blame(option, NULL, text);
    return NULL;
}

static char **take_word(const struct reader *reader, char **args)
{
    const char *word = *args++;
    if (word[1] == '-') {
        size_t len = strcspn(word + 3, "=") + 1;
        const struct opt *option = find(reader, word + 2, len);
        return option ? apply(reader, option, word[2 + len] ? word + 3 + len : NULL, args) : NULL;
    }
    while (args && *++word) {
        const struct opt *option = find(reader, word, 0);
        if (option && option->value)
            return apply(reader, option, word[1] ? word + 1 + (word[1] == '=') : NULL, args);
        args = option ? apply(reader, option, NULL, args) : NULL;
    }
    return args;
}

static bool is_option(const char *word)
{
    return word && word[0] == '-' && word[1] && !str_is(word, "--");
}

static char **take_options(const struct reader *reader, char **args)
{
    while (args && is_option(*args))
        args = take_word(reader, args);
    return args ? args + str_is(*args, "--") : NULL;
}

char **opt_read(const struct applet *applet, char **args, void *values, struct opt_uses *given)
{
    return take_options(&(struct reader){applet, values, given, false}, args);
}

char **opt_parse(const struct applet *applet, char **args, void *values, struct opt_uses *given)
{
    if (!(args = take_options(&(struct reader){applet, values, given, true}, args)))
        usage_fail();
    return args;
}

struct strv opt_parse_mixed(const struct applet *applet, char **args, void *values, struct opt_uses *given)
{
    struct strv operands = {0};
    while (*args && !str_is(*args, "--")) {
        if (!is_option(*args))
            strv_add(&operands, *args++);
        else if (!(args = take_word(&(struct reader){applet, values, given, true}, args)))
            usage_fail();
    }
    strv_extend(&operands, *args ? args + 1 : args);
    return operands;
}

char **opt_parse_stage(const struct applet *applet, char **args, void *values, struct opt_uses *given)
{
    args = opt_parse(applet, args, values, given);
    if (!*args)
        usage_error("no command to run; usage: %s [OPTIONS] %s", applet->name, applet->operands);
    return args;
}
