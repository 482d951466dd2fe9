#include "box/environment.h"

#include <unistd.h>

#include "mirrors/mirrors.h"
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

static void point_at_proxy(struct strv *list)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    for (size_t i = 0; i < COUNT(names); i++)
        strv_add_owned(list, xasprintf("%s=http://127.0.0.1:%d", names[i], PROXY_PORT));
    strv_add(list, "no_proxy=localhost,127.0.0.1,::1");
    strv_add(list, "NO_PROXY=localhost,127.0.0.1,::1");
    strv_add(list, "NODE_USE_ENV_PROXY=1");
}

static void put_in(struct strv *list, const char *dir, const char *const *names_and_paths)
{
    for (const char *const *pair = names_and_paths; *pair; pair += 2)
        strv_add_owned(list, xasprintf("%s=%s%s", pair[0], dir, pair[1]));
}

/* In a set-up, the image keeps what is written to the home, but not what package managers have downloaded. */
static void place_downloads(struct strv *list, const struct home *home)
{
    put_in(list, home->temporary,
           LIST("PIP_CACHE_DIR", "/.cache/pip", "UV_CACHE_DIR", "/.cache/uv", "YARN_CACHE_FOLDER",
                "/.cache/yarn"));
    strv_add(list, "UV_LINK_MODE=copy");
}

/* Programs that do not start with a read-only home, and go by no common variable. */
static void place_settings(struct strv *list, const struct home *home)
{
    put_in(
        list, home->temporary,
        LIST("MPLCONFIGDIR", "/.cache/matplotlib", "CHROME_CONFIG_HOME", "/.config", "DOTNET_CLI_HOME", ""));
    scoped_str packages = xasprintf("%s/.nuget/packages", home->dir);
    if (access(packages, F_OK) == 0)
        strv_add_owned(list, xasprintf("NUGET_FALLBACK_PACKAGES=%s", packages));
}

/* As activating its venv would, whatever PATH is by now. */
static int enter_project(const struct project_facts *project)
{
    scoped_strv variables = {0};
    if (project->programs)
        strv_add_owned(&variables, xasprintf("PATH=%s%s", project->programs, getenv("PATH")));
    if (project->venv)
        strv_add_owned(&variables, xasprintf("VIRTUAL_ENV=%s", project->venv));
    return put_all(&variables);
}

int env_enter_box(const struct box_spec *spec, const struct home *home)
{
    const struct settings *settings = spec->settings;
    scoped_strv defaults = {0};
    scoped_strv proxy = {0};
    strv_add(&defaults, "PATH=" DEFAULT_PATH);
    /* What Python has buffered is lost when the box is killed, and with it the clue to a hang. */
    strv_add(&defaults, "PYTHONUNBUFFERED=1");
    strv_add_owned(&defaults, xasprintf("HOME=%s", home->dir));
    put_in(&defaults, home->cache ?: home->temporary, LIST("XDG_CACHE_HOME", home->cache ? "" : "/.cache"));
    put_in(&defaults, home->temporary, LIST("npm_config_cache", "/.cache/npm"));
    if (settings->write_through)
        place_downloads(&defaults, home);
    else
        place_settings(&defaults, home);
    if (settings_use_landlock(settings)) {
        /* The second is for kern's runners. Git gives up on a file of settings that it cannot read. */
        put_in(&defaults, home->temporary, LIST("TMPDIR", "", "KERN_TMPDIR", ""));
        strv_add(&defaults, "GIT_CONFIG_NOSYSTEM=1");
    } else {
        strv_add_owned(&defaults, xasprintf("HOSTNAME=%s", settings->hostname));
    }
    /* To sync a file, dpkg opens it for writing again, which with no capabilities fails on a read-only one.
     * The other two are its defaults, which the variable replaces. */
    if (settings->writable || settings->write_through)
        strv_add(&defaults, "DPKG_FORCE=unsafe-io,security-mac,downgrade");
    if (settings->tty)
        strv_add(&defaults, "TERM=xterm");
    if (spec->mirrors)
        strv_extend(&defaults, spec->mirrors->variables.items);
    if (spec->egress >= 0)
        point_at_proxy(&proxy);
    clearenv();
    if (put_all(&defaults) < 0 || put_all(&spec->image.config.env) < 0 || put_all(&proxy) < 0)
        return -1;
    return env_apply(&settings->env) < 0 ? -1 : enter_project(&settings->of_project);
}
