#include "spec/wording.h"

#include <ctype.h>

#define FLAG_OF(first, field, flag, ...) "--" flag,
static const char *const flags[ROW_COUNT] = {SETTING_ROWS(FLAG_OF, FLAG_OF)};

static const char *words[ROW_COUNT];
static const struct json *key_names;
static bool keys_in_camel_case;

void wording_use_keys(const struct json *open)
{
    const struct json *camel_case = json_get(open, "camel_case");
    keys_in_camel_case = camel_case && camel_case->type == JSON_TRUE;
    key_names = json_get(open, "names");
    for (const struct opt *setting = setting_rows; setting->name; setting++)
        if (setting->key)
            wording_use(setting, key_word(setting->key));
}

void wording_use(const struct opt *setting, const char *word)
{
    words[setting - setting_rows] = word;
}

const char *setting_word(const struct opt *setting)
{
    return words[setting - setting_rows] ?: flags[setting - setting_rows];
}

char *key_word(const char *key)
{
    const char *given = json_get_text(key_names, key);
    if (given || !keys_in_camel_case)
        return xstrdup(given ?: key);
    char *word = xstrdup(key), *end = word;
    for (const char *at = key; *at; at++)
        *end++ = *at == '_' && islower((unsigned char)at[1]) ? (char)toupper((unsigned char)*++at) : *at;
    *end = '\0';
    return word;
}

const char *setting_key(const struct opt *setting)
{
    return setting->key ?: flags[setting - setting_rows];
}
