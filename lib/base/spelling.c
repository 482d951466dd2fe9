#include "base/spelling.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/utf8.h"

static bool is_control(int byte)
{
    return byte < ' ' || byte == 0x7f;
}

/* The byte that an escape at `text` stands for, or 0. */
static int escaped_byte(const char *text)
{
    if (!str_after(text, "\\x") || !isxdigit((unsigned char)text[2]) || !isxdigit((unsigned char)text[3]))
        return 0;
    int byte = (int)strtol((char[]){text[2], text[3], '\0'}, NULL, 16);
    return is_control(byte) || byte == '\\' || byte >= 0x80 ? byte : 0;
}

char *name_spell(const char *name, bool with_controls)
{
    struct buf text = {0};
    buf_add(&text, "", 0);
    const char *end = strchr(name, '\0'), *bad = name + utf8_valid(name, (size_t)(end - name));
    for (const char *at = name; at < end; at++) {
        if (at == bad || escaped_byte(at) || (with_controls && is_control((unsigned char)*at)))
            buf_printf(&text, "\\x%02x", (unsigned char)*at);
        else
            buf_add(&text, at, 1);
        if (at == bad)
            bad += 1 + utf8_valid(at + 1, (size_t)(end - at - 1));
    }
    return text.data;
}

char *name_unspell(const char *text)
{
    struct buf name = {0};
    buf_add(&name, "", 0);
    while (*text) {
        int byte = escaped_byte(text);
        buf_add(&name, byte ? &(char){(char)byte} : text, 1);
        text += byte ? 4 : 1;
    }
    return name.data;
}
