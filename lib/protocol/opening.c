#include "protocol/opening.h"

#include "protocol/events.h"
#include "protocol/tool_calls.h"
#include "spec/settings_json.h"
#include "spec/wording.h"

static int check_protocol(const struct json *open)
{
    const struct json *theirs = json_get(open, "protocol");
    if (!theirs || json_get_count(open, "protocol") == PROTOCOL)
        return 0;
    return fail("the client speaks protocol %.20s, and this kern speaks %d; use a package and a kern of the "
                "same version",
                theirs->text ? theirs->text : "?", PROTOCOL);
}

static int fail_key(const char *key, const char *complaint)
{
    scoped_str word = key_word(key);
    return fail_about(key, "%s %s", word, complaint);
}

static int read_switch(const struct json *value, bool *into)
{
    *into = value->type == JSON_TRUE;
    return *into || value->type == JSON_FALSE || value->type == JSON_NULL
               ? 0
               : fail_key(value->key, "must be true or false");
}

static int read_args(const struct json *value, struct settings *settings, const struct applet *applet)
{
    struct strv words = {0}; /* the settings point into them */
    bool all_strings = value->type == JSON_ARRAY || value->type == JSON_NULL;
    json_each (word, value)
        if ((all_strings &= json_text(word) != NULL))
            strv_add(&words, word->text);
    if (!all_strings)
        return fail_key("args", "must be a list of strings");
    char **rest = words.count ? opt_read(applet, words.items, settings, &settings->given) : (char *[]){NULL};
    return !rest ? -1 : *rest ? fail_about("args", "args holds '%s', which is no option", *rest) : 0;
}

/* Returns 0 for a key that is no constant's. */
static int read_constant(const struct json *value)
{
    for (const struct constant_setting *constant = constant_settings; constant->key; constant++) {
        if (!str_is(value->key, constant->key))
            continue;
        scoped_str spelled = json_line(value);
        scoped_str complaint =
            xasprintf("can only be %s, which is what kern always does; leave it out", constant->json);
        bool is_left_to_kern = value->type == JSON_NULL;
        return is_left_to_kern || str_is(str_after(spelled, constant->json), "\n")
                   ? 1
                   : fail_key(value->key, complaint);
    }
    return 0;
}

/* The key of the setting that starts most like this one, or NULL if none shares three letters with it. */
static const char *nearest_key(const char *key)
{
    const char *nearest = NULL;
    size_t most = 2;
    for (const struct opt *setting = setting_rows; setting->name; setting++) {
        size_t shared = 0;
        while (setting->form && key[shared] && key[shared] == setting->key[shared])
            shared++;
        if (shared > most) {
            nearest = setting->key;
            most = shared;
        }
    }
    return nearest;
}

static int fail_unknown(const char *key)
{
    const char *nearest = nearest_key(key);
    scoped_str word = key_word(key);
    if (!nearest)
        return fail_about(key, "unknown setting '%.60s'; the manual lists the settings", word);
    scoped_str meant = key_word(nearest);
    return fail_about(key, "unknown setting '%.60s'; did you mean %s?", word, meant);
}

static int read_item(struct opening *opening, const struct json *item, struct settings *settings,
                     const struct applet *applet)
{
    const struct opt *setting = setting_find(item->key);
    bool is_object = item->type == JSON_OBJECT || item->type == JSON_NULL;
    if (setting)
        return settings_give_json(settings, setting, item);
    if (str_is(item->key, "protocol"))
        return 0;
    if (str_is(item->key, "camel_case"))
        return read_switch(item, &(bool){false}); /* wording_use_keys has taken the value. */
    if (str_is(item->key, "check"))
        return read_switch(item, &opening->check);
    if (str_is(item->key, "listen"))
        return read_switch(item, &opening->listen);
    if (str_is(item->key, "attach"))
        return read_switch(item, &opening->attach);
    if (str_is(item->key, "args"))
        return read_args(item, settings, applet);
    if (str_is(item->key, "tools"))
        return tools_check(opening->tools = item);
    if (str_is(item->key, "names"))
        return is_object ? 0 : fail_key("names", "must be an object");
    if (str_is(item->key, "resume")) {
        opening->resume = item->first ? item : NULL;
        return is_object ? 0 : fail_key("resume", "must be an object");
    }
    return read_constant(item) ?: fail_unknown(item->key);
}

int opening_read(struct opening *opening, const struct json *open, struct settings *settings,
                 const struct applet *applet)
{
    *opening = (struct opening){.is_open_line = true, .error_kind = "protocol"};
    if (check_protocol(open) < 0)
        return -1;
    opening->error_kind = "usage";
    wording_use_keys(open);
    json_each (item, open)
        if (read_item(opening, item, settings, applet) < 0)
            return -1;
    return 0;
}

static int read_connection_item(const struct json *item, struct settings *own)
{
    const struct opt *setting = setting_find(item->key);
    if (setting == SETTING(kernel) || setting == SETTING(timeout) || setting == SETTING(interrupt_grace) ||
        setting == SETTING(concurrency))
        return settings_give_json(own, setting, item);
    if (str_is(item->key, "tools"))
        return tools_check(item);
    if (str_is(item->key, "init"))
        return json_text(item) || item->type == JSON_NULL ? 0
                                                          : fail_key("init", "must be a string of Python");
    return str_is(item->key, "protocol")
               ? 0
               : fail("a connection can set only kernel, init, timeout_s, interrupt_grace_s, concurrency and "
                      "tools; other settings go on kern-cell's first line");
}

int opening_read_connection(const struct json *open, struct settings *settings, char **init_code)
{
    if (check_protocol(open) < 0)
        return -1;
    struct settings own = {0};
    int result = 0;
    json_each (item, open)
        result = result ?: read_connection_item(item, &own);
    free(own.given.items);
    if (result < 0)
        return -1;
    settings->kernel |= own.kernel;
    settings->concurrency = own.concurrency == 1 ? 1 : settings->concurrency;
    settings->timeout = own.timeout ?: settings->timeout;
    settings->interrupt_grace = own.interrupt_grace ?: settings->interrupt_grace;
    const char *init = json_get_text(open, "init");
    if (init) {
        free(*init_code);
        *init_code = xstrdup(init);
    }
    return 0;
}
