#include "spec/settings.h"

#include "base/units.h"
#include "cell/request.h"
#include "spec/volume.h"
#include "text/facts.h"

struct setting;
typedef int translator(const struct setting *setting, const struct json *value, struct strv *words);

struct setting {
    const char *name, *option;
    translator *translate;
    const char *detail; /* the translator's own */
};

static bool is_null(const struct json *value)
{
    return value->type == JSON_NULL;
}

static int add(struct strv *words, const char *option, char *value)
{
    strv_add(words, option);
    strv_add_owned(words, value);
    return 0;
}

static int as_text(const struct setting *setting, const struct json *value, struct strv *words)
{
    if (is_null(value))
        return 0;
    if (!json_text(value))
        return fail("must be a string with no NUL in it");
    return setting->option ? add(words, setting->option, xstrdup(value->text)) : 0;
}

static int as_scalar(const struct setting *setting, const struct json *value, struct strv *words)
{
    return value->type == JSON_NUMBER ? add(words, setting->option, xstrdup(value->text))
                                      : as_text(setting, value, words);
}

static int as_list(const struct setting *setting, const struct json *value, struct strv *words)
{
    if (!is_null(value) && value->type != JSON_ARRAY)
        return fail("must be a list of strings");
    json_each (item, value) {
        if (!json_text(item))
            return fail("must be a list of strings");
        if (setting->option)
            strv_add(words, setting->option);
        strv_add(words, item->text);
    }
    return 0;
}

/* `detail` is the value for which the option is given. */
static int as_switch(const struct setting *setting, const struct json *value, struct strv *words)
{
    if (value->type != JSON_TRUE && value->type != JSON_FALSE && !is_null(value))
        return fail("must be true or false");
    if (setting->option && value->type == (str_is(setting->detail, "false") ? JSON_FALSE : JSON_TRUE))
        strv_add(words, setting->option);
    return 0;
}

/* `detail` is the unit. */
static int as_cap(const struct setting *setting, const struct json *value, struct strv *words)
{
    double number = value->type == JSON_NUMBER ? strtod(value->text, NULL) : 0;
    if (is_null(value))
        return add(words, setting->option, xstrdup("none"));
    if (number <= 0 || number > 1e12)
        return fail("must be a number above 0, or null (None) for no cap");
    return add(words, setting->option, xasprintf("%.15g%s", number < 0.001 ? 0 : number, setting->detail));
}

static int as_count(const struct setting *setting, const struct json *value, struct strv *words)
{
    int64_t count;
    if (value->type != JSON_NUMBER || parse_count(value->text, INT64_MAX, &count) < 0)
        return fail("must be a whole number, 0 or more");
    return add(words, setting->option, xstrdup(value->text));
}

static int as_timeout(const struct setting *setting, const struct json *value, struct strv *words)
{
    int64_t timeout;
    if (request_timeout(value, &timeout) < 0)
        return -1;
    return add(words, setting->option, xasprintf("%.3fms", (double)timeout / 1e6));
}

static int as_mounts(const struct setting *setting, const struct json *value, struct strv *words)
{
    static const char shape[] = "must map each source to a target, or to a target and \"ro\" or \"rw\"";
    if (!is_null(value) && value->type != JSON_OBJECT)
        return fail(shape);
    json_each (item, value) {
        bool pair = item->type == JSON_ARRAY && item->first && item->first->next && !item->first->next->next;
        const char *target = json_text(pair ? item->first : item),
                   *mode = pair ? json_text(item->first->next) : "rw";
        if (!target || !(str_is(mode, "ro") || str_is(mode, "rw")))
            return fail(shape);
        add(words, setting->option,
            volume_spell(&(struct volume){
                .source = item->key, .target = (char *)target, .read_only = str_is(mode, "ro")}));
    }
    return 0;
}

static int as_tmpfs(const struct setting *setting, const struct json *value, struct strv *words)
{
    static const char shape[] = "must be a list of paths, or map each path to a size such as \"64m\"";
    (void)setting;
    if (!is_null(value) && value->type != JSON_OBJECT && value->type != JSON_ARRAY)
        return fail(shape);
    json_each (item, value) {
        struct volume tmpfs = {.target = item->key ? item->key : (char *)json_text(item)};
        bool sized = item->key && !is_null(item);
        if (!tmpfs.target ||
            (sized && (!item->text || parse_size(item->text, &tmpfs.size) < 0 || !tmpfs.size)))
            return fail(shape);
        add(words, "--mount", volume_spell(&tmpfs));
    }
    return 0;
}

static int as_env(const struct setting *setting, const struct json *value, struct strv *words)
{
    if (!is_null(value) && value->type != JSON_OBJECT)
        return fail("must map names to strings");
    json_each (item, value) {
        if (!*item->key || strpbrk(item->key, "= \t\n"))
            return fail("has '%.60s', which is no variable name", item->key);
        if (!json_text(item) && item->type != JSON_NUMBER)
            return fail("must give %.60s a string with no NUL in it", item->key);
        add(words, setting->option, xasprintf("%s=%s", item->key, item->text));
    }
    return 0;
}

static int as_object(const struct setting *setting, const struct json *value, struct strv *words)
{
    (void)setting;
    (void)words;
    return is_null(value) || value->type == JSON_OBJECT ? 0 : fail("must be an object");
}

/* `detail` is the one value, as JSON, that says what kern always does. */
static int as_given(const struct setting *setting, const struct json *value, struct strv *words)
{
    (void)words;
    struct json_out *out = json_begin();
    json_put_value(out, NULL, value);
    scoped_str spelled = json_end(out);
    return str_is(str_after(spelled, setting->detail), "\n")
               ? 0
               : fail("can only be %s, which is what kern always does; leave it out", setting->detail);
}

static const struct setting table[] = {
    {"image", NULL, as_text, NULL},
    {"setup", "--setup", as_text, NULL},
    {"setup_files", "--setup-file", as_list, NULL},
    {"workspace", "--workspace", as_text, NULL},
    {"memory_mb", "--memory", as_cap, "M"},
    {"cpus", "--cpus", as_cap, ""},
    {"pids", "--pids-limit", as_cap, ""},
    {"disk_mb", "--disk", as_cap, "M"},
    {"timeout_s", "--timeout", as_timeout, NULL},
    {"network", "--network=host", as_switch, NULL},
    {"egress_allow", "--egress-allow", as_list, NULL},
    {"mounts", "--mount", as_mounts, NULL},
    {"tmpfs", "--tmpfs", as_tmpfs, NULL},
    {"env", "--env", as_env, NULL},
    {"user", "--user", as_scalar, NULL},
    {"max_output_bytes", "--max-output", as_count, NULL},
    {"require_limits", "--require-limits", as_switch, NULL},
    {"pyc_cache", "--no-pyc-cache", as_switch, "false"},
    {"track_files", "--no-track-files", as_switch, "false"},
    {"prewarm", "--prewarm", as_count, NULL},
    {"preload", "--preload", as_list, NULL},
    {"kernel", "--kernel", as_switch, NULL},
    {"security_profile", NULL, as_given, "\"untrusted\""},
    {"cap_drop", NULL, as_given, "[\"ALL\"]"},
    {"deps_readonly", NULL, as_given, "true"},
    {"enforce_limits", NULL, as_given, "true"},
    {"check", NULL, as_switch, NULL},
    {"join", NULL, as_object, NULL},
    {"names", NULL, as_object, NULL},
    {"args", NULL, as_list, NULL},
};

static const char *label(const struct json *settings, const char *name)
{
    const char *own = json_get_text(json_get(settings, "names"), name);
    return own ? own : name;
}

int settings_translate(const struct json *settings, struct strv *words)
{
    facts_rename("--network host", label(settings, "network"));
    facts_rename("--volume", label(settings, "mounts"));
    for (size_t i = 0; i < COUNT(table); i++)
        if (table[i].option && !str_after(table[i].option, "--no-"))
            facts_rename(table[i].option, label(settings, table[i].name));
    json_each (item, settings) {
        const struct setting *setting = table;
        while (setting < table + COUNT(table) && !str_is(setting->name, item->key))
            setting++;
        if (setting == table + COUNT(table))
            return fail("unknown setting '%.60s'; the manual lists them, in kern-python(3)",
                        label(settings, item->key));
        if (setting->translate(setting, item, words) < 0)
            return fail("%s %s", label(settings, item->key), last_error());
    }
    return 0;
}
