#include "box/environment.h"

#include "base/chain.h"
#include "base/fd.h"
#include "base/state.h"
#include "base/units.h"
#include "net/egress.h"
#include "rootfs/identity.h"
#include "spec/spec.h"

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
        if (*line && *line != '#' && add_variable(&((struct env_options *)dest)->from_files, line) < 0)
            return fail("line %d: %s", number, last_error());
    }
    return 0;
}

static int put_all(const struct strv *variables)
{
    for (size_t i = 0; i < variables->count; i++)
        if (strchr(variables->items[i], '=') && variables->items[i][0] != '=' &&
            putenv(xstrdup(variables->items[i])) != 0)
            return fail("set the environment: %m");
    return 0;
}

int env_apply(const struct env_options *options)
{
    return put_all(&options->from_files) < 0 ? -1 : put_all(&options->from_flags);
}

static void point_at_proxy(struct strv *list, int port)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    for (size_t i = 0; i < COUNT(names); i++)
        strv_add_owned(list, xasprintf("%s=http://127.0.0.1:%d", names[i], port));
    strv_add_owned(list, xasprintf("no_proxy=%s", egress_no_proxy()));
    strv_add_owned(list, xasprintf("NO_PROXY=%s", egress_no_proxy()));
    strv_add(list, "NODE_USE_ENV_PROXY=1");
}

int env_enter_box(const struct box_spec *spec, const struct identity *identity, int proxy_port)
{
    scoped_strv defaults = {0};
    scoped_strv proxy = {0};
    strv_add(&defaults, "PATH=" DEFAULT_PATH);
    /* What Python has buffered is lost when the box is killed, and with it the clue to a hang. */
    strv_add(&defaults, "PYTHONUNBUFFERED=1");
    /* $HOME is read-only. */
    strv_extend(&defaults, (char *[]){"XDG_CACHE_HOME=/tmp/.cache", "MPLCONFIGDIR=/tmp/.cache/matplotlib",
                                      "npm_config_cache=/tmp/.cache/npm", NULL});
    strv_add_owned(&defaults, xasprintf("HOME=%s", identity->home));
    strv_add_owned(&defaults, xasprintf("HOSTNAME=%s", spec->hostname));
    /* To sync a file, dpkg opens it for writing again, which with no capabilities fails on a read-only one.
     * The other two are its defaults, which the variable replaces. */
    if (spec->writable || spec->write_through)
        strv_add(&defaults, "DPKG_FORCE=unsafe-io,security-mac,downgrade");
    if (spec->tty)
        strv_add(&defaults, "TERM=xterm");
    if (proxy_port)
        point_at_proxy(&proxy, proxy_port);
    clearenv();
    if (put_all(&defaults) < 0 || put_all(&spec->image.config.env) < 0 || put_all(&proxy) < 0)
        return -1;
    return env_apply(&spec->env);
}
