#include "warm/leading_imports.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum {
    LOOKED_AT_MAX = 64 << 10
};

struct text {
    const char *at, *end;
    bool in_brackets;
};

static bool take(struct text *text, const char *literal)
{
    size_t len = strlen(literal);
    bool is_there = (size_t)(text->end - text->at) >= len && memcmp(text->at, literal, len) == 0;
    text->at += is_there ? len : 0;
    return is_there;
}

static bool take_newline(struct text *text)
{
    return take(text, "\r\n") || take(text, "\n") || take(text, "\r");
}

/* Also a comment, up to the end of its line. */
static void skip_blanks(struct text *text)
{
    for (bool has_moved = true; has_moved;) {
        if (take(text, "#"))
            while (text->at < text->end && *text->at != '\n' && *text->at != '\r')
                text->at++;
        has_moved = take(text, " ") || take(text, "\t") || take(text, "\\\n") || take(text, "\\\r\n") ||
                    (text->in_brackets && take_newline(text));
    }
}

static bool take_sign(struct text *text, const char *sign)
{
    skip_blanks(text);
    return take(text, sign);
}

/* With its dots, but not one that starts with a dot. */
static bool take_name(struct text *text, char name[IMPORT_NAME_MAX])
{
    size_t len = 0;
    skip_blanks(text);
    for (;
         text->at < text->end && (isalnum((unsigned char)*text->at) || *text->at == '_' || *text->at == '.');
         text->at++) {
        if (len + 1 == IMPORT_NAME_MAX)
            return false;
        name[len++] = *text->at;
    }
    name[len] = '\0';
    return len && *name != '.';
}

static bool take_word(struct text *text, const char *word)
{
    char name[IMPORT_NAME_MAX];
    struct text ahead = *text;
    bool is_there = take_name(&ahead, name) && strcmp(name, word) == 0;
    if (is_there)
        *text = ahead;
    return is_there;
}

static bool take_name_and_alias(struct text *text, char name[IMPORT_NAME_MAX])
{
    char alias[IMPORT_NAME_MAX];
    return take_name(text, name) && (!take_word(text, "as") || take_name(text, alias));
}

/* Returns the new count, which is the old one if there is no whole import statement. */
static size_t take_statement(struct text *text, struct import *into, size_t before)
{
    struct import next = {0};
    size_t count = before;
    bool is_from = take_word(text, "from");
    if ((is_from && !take_name(text, next.module)) || !take_word(text, "import"))
        return before;
    text->in_brackets = is_from && take_sign(text, "(");
    do {
        if (count < IMPORTS_MAX && ((is_from && take_sign(text, "*")) ||
                                    take_name_and_alias(text, is_from ? next.member : next.module)))
            into[count++] = next;
        else if (!text->in_brackets)
            return before;
    } while (take_sign(text, ","));
    if (text->in_brackets && !take_sign(text, ")"))
        return before;
    text->in_brackets = false;
    skip_blanks(text);
    return text->at == text->end || take(text, ";") || take_newline(text) ? count : before;
}

static void skip_empty_lines(struct text *text)
{
    do
        skip_blanks(text);
    while (take_newline(text) || take(text, "%matplotlib inline"));
}

static void skip_docstring(struct text *text)
{
    const char *quotes = take(text, "\"\"\"") ? "\"\"\"" : take(text, "'''") ? "'''" : NULL;
    while (quotes && text->at < text->end && !take(text, quotes))
        text->at += *text->at == '\\' && text->at + 1 < text->end ? 2 : 1;
}

size_t leading_imports(const char *code, size_t len, struct import into[IMPORTS_MAX])
{
    if (!len)
        return 0;
    /* A statement that is cut could pass for another. */
    const char *end = len <= LOOKED_AT_MAX ? code + len : memrchr(code, '\n', LOOKED_AT_MAX);
    struct text text = {code, end ?: code, false};
    take(&text, "\xef\xbb\xbf");
    skip_empty_lines(&text);
    skip_docstring(&text);
    for (size_t count = 0;;) {
        size_t before = count;
        skip_empty_lines(&text);
        if ((count = take_statement(&text, into, before)) == before)
            return count;
    }
}
