#include "spec/settings_json.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/units.h"
#include "spec/wording.h"

/* Far enough, and safe to add to any clock. */
#define LONGEST_SECONDS 1e9

/* What a reader returns for a value of the wrong type. Its error then lacks the name of the setting. */
#define SHAPE_WRONG (-2)
#define must(...) (error_set("must " __VA_ARGS__), SHAPE_WRONG)

static bool is_null(const struct json *value)
{
    return value->type == JSON_NULL;
}

/* The field, for a value that needs no parsing. It then counts as given. */
static void *claim_field(const struct opt *setting, struct settings *settings)
{
    *array_push(settings->given.items, settings->given.count) = (struct opt_use){.option = setting};
    return (char *)settings + setting->offset;
}

static int read_text(const struct opt *setting, const struct json *value, struct settings *settings)
{
    if (is_null(value))
        return 0;
    return json_text(value) ? settings_give(settings, setting, value->text)
                            : must("be a string with no NUL in it");
}

static int read_text_or_number(const struct opt *setting, const struct json *value, struct settings *settings)
{
    return value->type == JSON_NUMBER ? settings_give(settings, setting, value->text)
                                      : read_text(setting, value, settings);
}

static void write_text(const struct opt *setting, const void *field, struct json_out *out)
{
    json_put_text(out, setting->key, *(const char *const *)field);
}

const struct json_form as_text = {JSON_STRING, read_text, write_text, 0};
const struct json_form as_text_or_number = {JSON_STRING, read_text_or_number, write_text, 0};

static int read_list(const struct opt *setting, const struct json *value, struct settings *settings)
{
    if (!is_null(value) && value->type != JSON_ARRAY)
        return must("be a list of strings");
    json_each (item, value) {
        if (!json_text(item))
            return must("be a list of strings");
        if (settings_give(settings, setting, item->text) < 0)
            return -1;
    }
    return 0;
}

static void write_list(const struct opt *setting, const void *field, struct json_out *out)
{
    json_put_texts(out, setting->key, field);
}

const struct json_form as_list = {JSON_ARRAY, read_list, write_list, 0};

/* As with a flag, the other value leaves it as it is. */
static int read_switch(const struct opt *setting, const struct json *value, struct settings *settings)
{
    if (value->type != JSON_TRUE && value->type != JSON_FALSE && !is_null(value))
        return must("be true or false");
    if (value->type == setting->form->type)
        *(bool *)claim_field(setting, settings) = true;
    return 0;
}

static void write_switch(const struct opt *setting, const void *field, struct json_out *out)
{
    json_put_bool(out, setting->key, *(const bool *)field == (setting->form->type == JSON_TRUE));
}

const struct json_form as_switch = {JSON_TRUE, read_switch, write_switch, 0};
const struct json_form as_opposite_switch = {JSON_FALSE, read_switch, write_switch, 0};

static int read_count(const struct opt *setting, const struct json *value, struct settings *settings)
{
    int64_t count;
    if (value->type != JSON_NUMBER || parse_count(value->text, INT64_MAX, &count) < 0)
        return must("be a whole number, 0 or more");
    return settings_give(settings, setting, value->text);
}

static void write_number(const struct opt *setting, const void *field, struct json_out *out)
{
    char text[32];
    snprintf(text, sizeof text, "%.15g", (double)*(const int64_t *)field / (double)setting->form->unit);
    json_put_verbatim(out, setting->key, text);
}

const struct json_form as_count = {JSON_NUMBER, read_count, write_number, 1};

/* The row's parser has the bounds, and knows no exponents. */
static int read_cap(const struct opt *setting, const struct json *value, struct settings *settings)
{
    char text[48] = "none";
    double number = value->type == JSON_NUMBER ? strtod(value->text, NULL) : 0;
    if (!is_null(value) && (number <= 0 || number > 1e12))
        return must("be a number above 0, or null (None) for no cap");
    if (!is_null(value))
        snprintf(text, sizeof text, "%.15g%s", number < 0.001 ? 0 : number,
                 setting->form->unit == MIB ? "M" : "");
    return setting->parse(text, claim_field(setting, settings)) < 0
               ? opt_blame(setting, setting_word(setting), text)
               : 0;
}

static void write_cap(const struct opt *setting, const void *field, struct json_out *out)
{
    if (*(const int64_t *)field)
        write_number(setting, field, out);
    else
        json_put_text(out, setting->key, NULL);
}

const struct json_form as_count_cap = {JSON_NUMBER, read_cap, write_cap, 1};
const struct json_form as_core_cap = {JSON_NUMBER, read_cap, write_cap, 1000};
const struct json_form as_seconds_cap = {JSON_NUMBER, read_cap, write_cap, SECOND};
const struct json_form as_mebibyte_cap = {JSON_NUMBER, read_cap, write_cap, MIB};

int json_read_timeout(const struct json *value, int64_t *timeout)
{
    double seconds = value->type == JSON_NUMBER ? strtod(value->text, NULL) : 0;
    if (seconds <= 0)
        return must("be a number of seconds above 0; the deadline cannot be turned off");
    *timeout = MAX(MS, (int64_t)(MIN(seconds, LONGEST_SECONDS) * (double)SECOND + 0.5));
    return 0;
}

static int read_seconds(const struct opt *setting, const struct json *value, struct settings *settings)
{
    return json_read_timeout(value, claim_field(setting, settings));
}

const struct json_form as_seconds = {JSON_NUMBER, read_seconds, write_number, SECOND};

static int add_volume(const struct opt *setting, struct settings *settings, struct volume volume)
{
    return volumes_add(claim_field(setting, settings), volume) < 0
               ? opt_blame(setting, setting_word(setting), volume.source ?: volume.target)
               : 0;
}

static int read_mounts(const struct opt *setting, const struct json *value, struct settings *settings)
{
#define MOUNTS_SHAPE "map each source to a target, or to a target and \"ro\", \"rw\" or \"draft\""
    if (!is_null(value) && value->type != JSON_OBJECT)
        return must(MOUNTS_SHAPE);
    json_each (item, value) {
        bool pair = item->type == JSON_ARRAY && item->first && item->first->next && !item->first->next->next;
        const char *target = json_text(pair ? item->first : item),
                   *mode = pair ? json_text(item->first->next) : "rw";
        if (!target || !mode || !str_in(mode, LIST("ro", "rw", "draft")))
            return must(MOUNTS_SHAPE);
        if (add_volume(setting, settings,
                       (struct volume){.source = item->key,
                                       .target = (char *)target,
                                       .read_only = str_is(mode, "ro"),
                                       .is_draft = str_is(mode, "draft")}) < 0)
            return -1;
    }
    return 0;
}

static void write_mounts(const struct opt *setting, const void *field, struct json_out *out)
{
    const struct volumes *volumes = field;
    json_open_object(out, setting->key);
    for (size_t i = 0; i < volumes->count; i++) {
        const struct volume *volume = &volumes->items[i];
        if (volume->source)
            json_put_texts(out, volume->source,
                           &(struct strv){(char *[]){volume->target, volume->read_only  ? "ro"
                                                                     : volume->is_draft ? "draft"
                                                                                        : "rw"},
                                          2});
    }
    json_close_object(out);
}

const struct json_form as_mounts = {JSON_OBJECT, read_mounts, write_mounts, 0};

static int read_tmpfs(const struct opt *setting, const struct json *value, struct settings *settings)
{
#define TMPFS_SHAPE "be a list of paths, or map each path to a size such as \"64m\""
    if (!is_null(value) && value->type != JSON_OBJECT && value->type != JSON_ARRAY)
        return must(TMPFS_SHAPE);
    json_each (item, value) {
        struct volume tmpfs = {.target = item->key ? item->key : (char *)json_text(item)};
        bool sized = item->key && !is_null(item);
        if (!tmpfs.target ||
            (sized && (!item->text || parse_size(item->text, &tmpfs.size) < 0 || !tmpfs.size)))
            return must(TMPFS_SHAPE);
        if (add_volume(setting, settings, tmpfs) < 0)
            return -1;
    }
    return 0;
}

static void write_tmpfs(const struct opt *setting, const void *field, struct json_out *out)
{
    const struct volumes *volumes = field;
    json_open_object(out, setting->key);
    for (size_t i = 0; i < volumes->count; i++) {
        const struct volume *volume = &volumes->items[i];
        if (!volume->source && volume->size)
            json_put_int(out, volume->target, volume->size);
        else if (!volume->source)
            json_put_text(out, volume->target, NULL);
    }
    json_close_object(out);
}

const struct json_form as_tmpfs = {JSON_OBJECT, read_tmpfs, write_tmpfs, 0};

static int read_variables(const struct opt *setting, const struct json *value, struct settings *settings)
{
    if (!is_null(value) && value->type != JSON_OBJECT)
        return must("map names to strings");
    json_each (item, value) {
        if (!*item->key || strpbrk(item->key, "= \t\n"))
            return error_set("has '%.60s', which is no variable name", item->key), SHAPE_WRONG;
        if (!json_text(item) && item->type != JSON_NUMBER)
            return must("give %.60s a string with no NUL in it", item->key);
        struct env_options *env = claim_field(setting, settings);
        strv_add_owned(&env->from_flags, xasprintf("%s=%s", item->key, item->text));
    }
    return 0;
}

/* A name may come twice. The later one wins, in JSON as in the box. */
static void write_variables(const struct opt *setting, const void *field, struct json_out *out)
{
    const struct env_options *env = field;
    const struct strv *const lists[] = {&env->from_files, &env->from_flags};
    json_open_object(out, setting->key);
    for (size_t list = 0; list < COUNT(lists); list++)
        for (size_t i = 0; i < lists[list]->count; i++) {
            const char *variable = lists[list]->items[i];
            scoped_str name = xstrndup(variable, strcspn(variable, "="));
            json_put_text(out, name, variable + strlen(name) + 1);
        }
    json_close_object(out);
}

const struct json_form as_variables = {JSON_OBJECT, read_variables, write_variables, 0};

const struct opt *setting_find(const char *key)
{
    for (const struct opt *setting = setting_rows; setting->name; setting++)
        if (setting->form && str_is(setting->key, key))
            return setting;
    return NULL;
}

int settings_give_json(struct settings *settings, const struct opt *setting, const struct json *value)
{
    int result = setting->form->read(setting, value, settings);
    return result == SHAPE_WRONG ? fail_about(setting->key, "%s %s", setting_word(setting), last_error())
                                 : result;
}

const struct constant_setting constant_settings[] = {{"security_profile", "\"untrusted\""},
                                                     {"cap_drop", "[\"ALL\"]"},
                                                     {"deps_readonly", "true"},
                                                     {"enforce_limits", "true"},
                                                     {0}};

void settings_put_one(const struct settings *settings, const struct opt *setting, struct json_out *out)
{
    setting->form->write(setting, (const char *)settings + setting->offset, out);
}

void settings_put(const struct settings *settings, struct json_out *out, const char *key)
{
    json_open_object(out, key);
    for (const struct opt *setting = setting_rows; setting->name; setting++)
        if (setting->form)
            settings_put_one(settings, setting, out);
    for (const struct constant_setting *constant = constant_settings; constant->key; constant++)
        json_put_verbatim(out, constant->key, constant->json);
    json_close_object(out);
}
