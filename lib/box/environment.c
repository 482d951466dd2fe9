#include "box/environment.h"

#include "net/network.h"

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

static void point_at_proxy(struct strv *list, const char *no_proxy)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    for (size_t i = 0; i < COUNT(names); i++)
        strv_add_owned(list, xasprintf("%s=http://127.0.0.1:%d", names[i], PROXY_PORT));
    strv_add_owned(list, xasprintf("no_proxy=%s", no_proxy));
    strv_add_owned(list, xasprintf("NO_PROXY=%s", no_proxy));
    strv_add(list, "NODE_USE_ENV_PROXY=1");
}

int env_enter_box(const struct box_spec *spec, const struct identity *identity)
{
    const struct settings *settings = spec->settings;
    scoped_strv defaults = {0};
    scoped_strv proxy = {0};
    strv_add(&defaults, "PATH=" DEFAULT_PATH);
    /* What Python has buffered is lost when the box is killed, and with it the clue to a hang. */
    strv_add(&defaults, "PYTHONUNBUFFERED=1");
    /* $HOME is read-only. */
    strv_extend(&defaults, (char *[]){"XDG_CACHE_HOME=/tmp/.cache", "MPLCONFIGDIR=/tmp/.cache/matplotlib",
                                      "npm_config_cache=/tmp/.cache/npm", NULL});
    strv_add_owned(&defaults, xasprintf("HOME=%s", identity->home));
    strv_add_owned(&defaults, xasprintf("HOSTNAME=%s", settings->hostname));
    /* To sync a file, dpkg opens it for writing again, which with no capabilities fails on a read-only one.
     * The other two are its defaults, which the variable replaces. */
    if (settings->writable || settings->write_through)
        strv_add(&defaults, "DPKG_FORCE=unsafe-io,security-mac,downgrade");
    if (settings->tty)
        strv_add(&defaults, "TERM=xterm");
    if (spec->egress >= 0)
        point_at_proxy(&proxy, spec->no_proxy);
    clearenv();
    if (put_all(&defaults) < 0 || put_all(&spec->image.config.env) < 0 || put_all(&proxy) < 0)
        return -1;
    return env_apply(&settings->env);
}
