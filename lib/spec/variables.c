#include "spec/variables.h"

#include "base/chain.h"
#include "base/fd.h"
#include "base/units.h"

#define HOST_OUT_OF_REACH "the host is out of reach after kern-ns; give this option to kern-ns"

static int add_variable(struct strv *list, const char *text)
{
    size_t len = strcspn(text, "=");
    if (!len)
        return fail("a variable needs a name");
    if (strcspn(text, " \t\n") < len)
        return fail("'%.*s' is no variable name, as it holds a space; write NAME=VALUE", (int)len, text);
    if (text[len])
        strv_add(list, text);
    else if (chain_in_box())
        return fail(HOST_OUT_OF_REACH);
    else if (getenv(text))
        strv_add_owned(list, xasprintf("%s=%s", text, getenv(text)));
    return 0;
}

int opt_env(const char *text, void *dest)
{
    return add_variable(&((struct env_options *)dest)->from_flags, text);
}

/* A shell or a dotenv library would take them off. Docker keeps them, and so does kern. */
static int check_quotes(const char *file, const char *line)
{
    int name = (int)strcspn(line, "=");
    const char *value = line + name + (line[name] != '\0');
    value += strspn(value, " \t");
    if (*value != '"' && *value != '\'')
        return 0;
    if (!strchr(value + 1, *value))
        return fail(
            "the quote in the value of %.*s is not closed; a value here has one line, so give a longer "
            "one with --env",
            name, line);
    say("warning: %s: the quotes are part of the value of %.*s, as in Docker; leave them out", file, name,
        line);
    return 0;
}

int opt_env_file(const char *text, void *dest)
{
    scoped_buf file = {0};
    if (chain_in_box())
        return fail(HOST_OUT_OF_REACH);
    if (read_file(AT_FDCWD, text, &file, MIB) < 0)
        return fail("%m");
    if (strlen(file.data) != file.len)
        return fail("it holds NUL bytes, as UTF-16 does; save it as UTF-8");
    char *rest = file.data + (str_after(file.data, "\xef\xbb\xbf") ? 3 : 0);
    const char *line_end = strchr(rest, '\n') ? "\n" : "\r";
    int number = 1;
    for (char *line; (line = strsep(&rest, line_end)); number++) {
        size_t len = strlen(line);
        if (len && line[len - 1] == '\r')
            line[len - 1] = '\0';
        line += strspn(line, " \t");
        if (*line && *line != '#' &&
            (add_variable(&((struct env_options *)dest)->from_files, line) < 0 ||
             check_quotes(text, line) < 0))
            return fail("line %d: %s", number, last_error());
    }
    return 0;
}

const char *variable_in_box(const struct strv *image, const struct env_options *given, const char *prefix)
{
    const struct strv *const lists[] = {image, &given->from_files, &given->from_flags};
    const char *value = NULL;
    for (size_t list = 0; list < COUNT(lists); list++)
        for (size_t i = 0; i < lists[list]->count; i++)
            value = str_after(lists[list]->items[i], prefix) ?: value;
    return value;
}
