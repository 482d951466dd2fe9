#include "base/mountinfo.h"

#include "base/fd.h"
#include "base/units.h"

char *mountinfo_read(void)
{
    scoped_buf text = {0};
    if (read_file(AT_FDCWD, "/proc/self/mountinfo", &text, 64 * MIB) < 0)
        return fail_null("read /proc/self/mountinfo: %m");
    return str_take(&text.data);
}

/* The kernel writes white space and backslashes as three octal digits. */
static const char *next_field(char **rest)
{
    char *field = strsep(rest, " "), *out = field;
    if (!field)
        return "";
    for (const char *in = field; *in; out++) {
        if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 4;
        } else {
            *out = *in++;
        }
    }
    *out = '\0';
    return field;
}

bool mountinfo_next(char **cursor, struct mount_line *line)
{
    char *rest = strsep(cursor, "\n");
    if (!rest || !*rest)
        return false;
    for (int skipped = 0; skipped < 3; skipped++)
        next_field(&rest);
    line->root = next_field(&rest);
    line->point = next_field(&rest);
    while (rest && !str_is(next_field(&rest), "-"))
        ;
    line->type = next_field(&rest);
    next_field(&rest);
    line->options = next_field(&rest);
    return true;
}

bool list_has_word(const char *list, const char *word)
{
    for (size_t len; *list; list += len + (list[len] != '\0')) {
        len = strcspn(list, ", \n");
        if (len == strlen(word) && strncmp(list, word, len) == 0)
            return true;
    }
    return false;
}
