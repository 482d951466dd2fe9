#include "base/config_file.h"

#include <ctype.h>

#include "base/fd.h"
#include "base/units.h"

static void config_add(struct config *config, const char *section, const char *key, const char *value)
{
    *array_push(config->items, config->count) =
        (struct config_entry){xstrdup(section), xstrdup(key), xstrdup(value)};
}

static char *trim(char *text, const char *unwanted)
{
    text += strspn(text, unwanted);
    for (size_t len = strlen(text); len && strchr(unwanted, text[len - 1]);)
        text[--len] = '\0';
    return text;
}

static bool is_unclosed(const char *value)
{
    int depth = 0;
    for (; *value; value++)
        depth += (*value == '[') - (*value == ']');
    return depth > 0;
}

static void cut_comment(char *line, const char *marks)
{
    for (char *at = line; *at; at++)
        if (strchr(marks, *at) && (at == line || isblank((unsigned char)at[-1]))) {
            *at = '\0';
            return;
        }
}

static char *fold_case(char *text, enum dialect dialect)
{
    for (char *at = text; (dialect == DIALECT_PIP || dialect == DIALECT_GIT) && *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at)); /* pip takes Index_URL for index-url */
    return text;
}

static void add_assignment(struct config *config, const char *section, char *line, enum dialect dialect)
{
    char *key = trim(strsep(&line, dialect == DIALECT_PIP ? "=:" : "="), " \t\"");
    if (line && *key)
        config_add(config, section, fold_case(key, dialect), trim(line, " \t\"'"));
}

void config_parse(struct config *config, const char *text, enum dialect dialect)
{
    scoped_str copy = xstrdup(str_after(text, "\xef\xbb\xbf") ?: text);
    for (char *at = copy; (at = strstr(at, "\xc2\xa0"));) /* a no-break space, as pasted from a web page */
        memset(at, ' ', 2);
    const char *section = "";
    size_t first = config->count, key_indent = 0;
    for (char *rest = copy, *line; (line = strsep(&rest, "\r\n"));) {
        struct config_entry *last = config->count > first ? &config->items[config->count - 1] : NULL;
        size_t indent = strspn(line, " \t");
        cut_comment(line, "#;");
        if (!*(line = trim(line, " \t")))
            continue;
        if (last && *last->key &&
            (dialect == DIALECT_PIP ? indent > key_indent
                                    : dialect == DIALECT_TOML && is_unclosed(last->value))) {
            scoped_str before = last->value;
            last->value = xasprintf("%s%s%s", before, *before ? " " : "", line);
        } else if (*line == '[' && dialect == DIALECT_GIT) {
            section = fold_case(trim(strsep(&line, "]"), "[ \t"), dialect);
            if (line)
                add_assignment(config, section, line, dialect);
        } else if (*line == '[') {
            config_add(config, section = trim(line, "[] \t"), "", "");
        } else {
            add_assignment(config, section, line, dialect);
            key_indent = indent;
        }
    }
}

void config_read(struct config *config, const char *dir, const char *name, enum dialect dialect)
{
    scoped_buf text = {0};
    scoped_str path = dir ? xasprintf("%s%s", dir, name) : NULL;
    if (path && read_file(AT_FDCWD, path, &text, MIB) == 0)
        config_parse(config, text.data, dialect);
}

const char *config_get(const struct config *config, const char *section, const char *key)
{
    for (size_t i = config->count; i-- > 0;)
        if (str_is(config->items[i].section, section) && str_is(config->items[i].key, key))
            return config->items[i].value;
    return NULL;
}

void config_free(struct config *config)
{
    for (size_t i = 0; i < config->count; i++) {
        free(config->items[i].section);
        free(config->items[i].key);
        free(config->items[i].value);
    }
    free(config->items);
    *config = (struct config){0};
}
