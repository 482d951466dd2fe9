#include "workspace/replacement.h"

#include <errno.h>

#include "base/units.h"

int replacement_read(const struct json *object, struct replacement *replacement)
{
    const struct json *old = json_get(object, "old_string"), *new = json_get(object, "new_string"),
                      *all = json_get(object, "replace_all");
    if (!old || !new || old->type != JSON_STRING || new->type != JSON_STRING)
        return fail("expected {\"old_string\": TEXT, \"new_string\": TEXT} on stdin");
    if (!old->len)
        return fail("old_string is empty; give the text to replace, or write the whole file");
    *replacement = (struct replacement){old, new, all && all->type == JSON_TRUE};
    return 0;
}

static bool has_only_crlf(const struct buf *text)
{
    const char *end = memchr(text->data, '\n', text->len);
    bool has_lines = end;
    while (end && end > text->data && end[-1] == '\r')
        end = memchr(end + 1, '\n', text->len - (size_t)(end + 1 - text->data));
    return has_lines && !end;
}

/* A model reads and writes lines that end in LF, whatever the file has. */
static struct buf with_line_ends(const struct json *string, bool is_crlf)
{
    struct buf text = {0};
    buf_add(&text, "", 0);
    for (size_t i = 0; i < string->len; i++) {
        buf_add(&text, "\r", is_crlf && string->text[i] == '\n' && (!i || string->text[i - 1] != '\r'));
        buf_add(&text, string->text + i, 1);
    }
    return text;
}

int replace_text(struct buf *text, const struct replacement *replacement)
{
    bool is_crlf = has_only_crlf(text);
    scoped_buf old = with_line_ends(replacement->old, is_crlf);
    scoped_buf new = with_line_ends(replacement->new, is_crlf);
    scoped_buf result = {0};
    const char *rest = text->data, *end = rest + text->len;
    int count = 0;
    for (const char *found; (found = memmem(rest, (size_t)(end - rest), old.data, old.len));
         rest = found + old.len, count++) {
        /* Two places may overlap, as "aa" does in "aaa". */
        if (!replacement->is_for_all && memmem(found + 1, (size_t)(end - found - 1), old.data, old.len))
            return fail("old_string occurs more than once; add the lines around it, or set replace_all");
        buf_add(&result, rest, (size_t)(found - rest));
        buf_add(&result, new.data, new.len);
        if (result.len > EDITED_MAX)
            return fail_because(EFBIG, "it would grow beyond %s; change it with a program",
                                size_label(EDITED_MAX).text);
    }
    if (!count && memchr(text->data, '\0', text->len))
        return fail("it is binary or UTF-16, and old_string is not in it; change it with a program");
    if (!count)
        return fail("old_string is not in it; read the file, and copy the text exactly, with its blanks");
    buf_add(&result, rest, (size_t)(end - rest));
    buf_free(text);
    *text = buf_take(&result);
    return count;
}
