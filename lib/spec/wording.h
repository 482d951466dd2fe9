/* What messages call a setting. The front end chooses that once, before any message is made, and the
 * processes that it forks share its choice. Until then a setting is called by its flag. */
#pragma once

#include "spec/settings.h"

/* Calls each by its JSON key, if it has one, as the "names" and "camel_case" of an open line ask. `open` may
 * be NULL. */
void wording_use_keys(const struct json *open);
void wording_use(const struct opt *setting, const char *word);

const char *setting_word(const struct opt *setting);
#define WORD(field) setting_word(SETTING(field))
/* The word for a key that the caller wrote in JSON, whether or not it is a setting's. */
char *key_word(const char *key);

/* The "setting" of an error or a fault, which is the same for every front end: its key, or else its flag. */
const char *setting_key(const struct opt *setting);
#define KEY(field) setting_key(SETTING(field))
