/* Settings as JSON, which is how the SDKs give them. */
#pragma once

#include "spec/settings.h"

struct json_form {
    enum json_type type; /* of the usual value; for a switch, the one that sets its flag */
    int (*read)(const struct opt *setting, const struct json *value, struct settings *settings);
    void (*write)(const struct opt *setting, const void *field, struct json_out *out);
    int64_t unit; /* of a number, in the field's own */
};

extern const struct json_form as_text, as_text_or_number, as_list, as_switch, as_opposite_switch, as_count,
    as_count_cap, as_core_cap, as_mebibyte_cap, as_seconds, as_seconds_cap, as_mounts, as_tmpfs, as_variables;

/* The row that JSON calls `key`, or NULL. */
const struct opt *setting_find(const char *key);
/* `value` must outlast the settings. */
int settings_give_json(struct settings *settings, const struct opt *setting, const struct json *value);
/* An object with the value of each that has a key. */
void settings_put(const struct settings *settings, struct json_out *out, const char *key);

/* A number of seconds above 0. The error is for the caller to put the key's name before. */
int json_read_timeout(const struct json *value, int64_t *timeout);

/* Keys that are accepted with the one value that says what kern always does. The last has no key. */
extern const struct constant_setting {
    const char *key, *json;
} constant_settings[];
/* One member of that object. */
void settings_put_one(const struct settings *settings, const struct opt *setting, struct json_out *out);
