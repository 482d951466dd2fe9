#include "named/likeness.h"

#include "base/units.h"
#include "spec/settings_json.h"
#include "spec/wording.h"

/* The others are a client's own, or concern only how the image was got. */
static bool is_compared(const struct opt *setting)
{
    return setting != SETTING(concurrency) && setting != SETTING(kernel) && setting != SETTING(pull) &&
           setting != SETTING(quiet) && (setting->form || (!setting->key && setting != SETTING(env_file)));
}

void likeness_put_options(const struct settings *settings, struct json_out *out)
{
    json_open_object(out, "options");
    for (const struct opt *setting = setting_rows; setting->name; setting++) {
        scoped_strv values = {0};
        each_item (use, &settings->given)
            if (use->option == setting && !setting->key && is_compared(setting))
                strv_add(&values, use->text ?: "on");
        if (values.count)
            json_put_texts(out, setting->name, &values);
    }
    json_close_object(out);
}

/* Of members with the same key, the last counts. */
static const struct json *member(const struct json *object, const char *key)
{
    const struct json *found = NULL;
    json_each (item, object)
        found = str_is(item->key, key) ? item : found;
    return found;
}

static bool is_same(const struct json *a, const struct json *b);

static bool is_within(const struct json *a, const struct json *b)
{
    json_each (item, a) {
        bool is_there = item->key && is_same(member(a, item->key), member(b, item->key));
        json_each (other, b)
            is_there |= !item->key && is_same(item, other);
        if (!is_there)
            return false;
    }
    return true;
}

/* No list among the settings depends on its order. */
static bool is_same(const struct json *a, const struct json *b)
{
    if (!a || !b || a->type != b->type)
        return a == b;
    return a->text ? str_is(a->text, b->text) : is_within(a, b) && is_within(b, a);
}

static char *spell(const struct json *value)
{
    scoped_str line = json_line(value);
    return !value || value->type == JSON_NULL ? xstrdup("none")
                                              : xasprintf("%.*s", (int)strnlen(line, 201) - 1, line);
}

static const struct json *value_in(const struct json *event, const struct opt *setting)
{
    return json_get(json_get(event, setting->key ? "settings" : "options"), setting->key ?: setting->name);
}

static const char *unit_of(const struct opt *setting, const struct json *value)
{
    return value && value->type == JSON_NUMBER && setting->form->unit == MIB ? " MiB" : "";
}

/* A variable or a set-up command may hold a secret. */
static void describe(struct buf *into, const struct opt *setting, const struct json *theirs,
                     const struct json *ours)
{
    scoped_str has = spell(theirs);
    scoped_str asked = spell(ours);
    buf_printf(into, "%s%s", into->len ? "; " : "", setting_word(setting));
    if (setting == SETTING(env) || setting == SETTING(setup))
        buf_printf(into, " differs");
    else
        buf_printf(into, " is %s%s there, and %s%s here", has, unit_of(setting, theirs), asked,
                   unit_of(setting, ours));
}

int likeness_check(const struct settings *settings, const struct json *ready)
{
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    settings_put(settings, out, "settings");
    likeness_put_options(settings, out);
    json_close_object(out);
    scoped_str line = json_end(out);
    scoped_json wanted = json_parse(line, strlen(line));
    scoped_buf differences = {0};
    const struct opt *first = NULL;
    for (const struct opt *setting = setting_rows; setting->name; setting++) {
        const struct json *theirs = value_in(ready, setting), *ours = value_in(wanted, setting);
        if (!is_compared(setting) || is_same(theirs, ours))
            continue;
        first = first ?: setting;
        describe(&differences, setting, theirs, ours);
    }
    return !first
               ? 0
               : fail_about(setting_key(first),
                            "the sandbox %s has other settings: %s; give the same, attach to it by its name "
                            "alone, or end it with: kern stop %s",
                            settings->name, differences.data, settings->name);
}
