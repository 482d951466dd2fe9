/* The lines of pip.conf, .npmrc, uv.toml and git's config, which are alike as far as kern reads them. */
#pragma once

#include "base/mem.h"

enum dialect {
    DIALECT_PIP, /* a colon also ends a key, and an indented line goes on with the value */
    DIALECT_NPM,
    DIALECT_GIT, /* keys and sections come in lower case, and a setting may follow its heading on one line */
    DIALECT_TOML /* a value goes on until its brackets are closed */
};

struct config {
    struct config_entry {
        char *section, *key, *value; /* a key of "" stands for the section's heading */
    } * items;
    size_t count;
};

void config_parse(struct config *config, const char *text, enum dialect dialect);
/* Adds nothing if `dir` is NULL, or there is no such file. */
void config_read(struct config *config, const char *dir, const char *name, enum dialect dialect);
/* The last value for that key, or NULL. */
const char *config_get(const struct config *config, const char *section, const char *key);
void config_free(struct config *config);
#define scoped_config __attribute__((cleanup(config_free))) struct config
