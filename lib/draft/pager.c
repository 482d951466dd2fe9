#include "draft/pager.h"

#include <signal.h>

#include "base/mem.h"
#include "base/state.h"
#include "base/utf8.h"

#define BOLD "\033[1m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define CYAN "\033[36m"
#define PLAIN "\033[m"

static const char *colour_of(const char *line, bool *is_in_hunk)
{
    *is_in_hunk = line[0] == '@' || (*is_in_hunk && strchr("+- \\", line[0]));
    if (!*is_in_hunk)
        return line[0] == '#' ? YELLOW : BOLD;
    return line[0] == '@' ? CYAN : line[0] == '+' ? GREEN : line[0] == '-' ? RED : "";
}

/* A control character, or a mark that turns the direction of the text. */
static bool is_unsafe(const unsigned char *at)
{
    return (at[0] < ' ' && at[0] != '\t') || at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0) ||
           (at[0] == 0xe2 && ((at[1] == 0x80 && at[2] >= 0xaa && at[2] <= 0xae) ||
                              (at[1] == 0x81 && at[2] >= 0xa6 && at[2] <= 0xa9)));
}

static void put_line(FILE *out, const char *line, size_t len)
{
    for (size_t at = 0, valid_end = 0; at < len; at++) {
        const unsigned char *next = (const unsigned char *)line + at;
        if (at >= valid_end)
            valid_end = at + utf8_valid(line + at, len - at);
        if (at < valid_end && !is_unsafe(next)) {
            putc(*next, out);
        } else {
            fprintf(out, "\\x%02x", *next);
            valid_end = *next < 0x80 ? valid_end : 0;
        }
    }
}

int page_patch(FILE *in)
{
    rewind(in);
    /* As git does: less ends at once if all fits, and lets the colours pass. */
    setenv("LESS", "FRX", false);
    const char *pager = getenv("PAGER") ?: "command -v less >/dev/null && exec less || exec cat";
    FILE *out = popen(*pager ? pager : "cat", "we"); /* NOLINT(cert-env33-c): the user's own command */
    if (!out)
        return fail("start the pager: %m");
    signal(SIGINT, SIG_IGN);
    scoped_str line = NULL;
    bool is_in_hunk = false, has_colours = !env_value("NO_COLOR");
    size_t room = 0;
    for (ssize_t len; !ferror(out) && (len = getline(&line, &room, in)) > 0;) {
        const char *colour = has_colours ? colour_of(line, &is_in_hunk) : "";
        len -= line[len - 1] == '\n';
        fputs(colour, out);
        put_line(out, line, (size_t)(len - (len && line[len - 1] == '\r')));
        fputs(*colour ? PLAIN "\n" : "\n", out);
    }
    pclose(out);
    return 0;
}
