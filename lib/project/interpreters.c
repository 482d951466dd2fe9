/* The project says where its interpreter is, and earlier code may have written that. So only the parts of a
 * real installation come along. */
#include "project/interpreters.h"

#include <glob.h>

#include "base/config_file.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/state.h"
#include "base/units.h"

bool bring_along(struct volumes *volumes, struct volume wanted)
{
    const struct volume *holder = volumes_holder(volumes, wanted.target);
    if (holder && (str_is(holder->target, wanted.target) || holder->is_installation))
        return true;
    wanted.read_only = wanted.no_symlinks = true;
    scoped_fd allowed = volume_open(&wanted);
    return allowed >= 0 && volumes_add(volumes, wanted) == 0;
}

/* A prefix such as ~/.local holds much else. */
static bool bring_installation(struct volumes *volumes, const char *prefix, const char *target)
{
    for (const char *const *part = LIST("bin", "lib", "lib64", "include"); *part; part++) {
        scoped_str source = path_follow(prefix, *part, NULL);
        scoped_str place = path_join(target, *part);
        if (source && path_within(source, prefix) && access(source, F_OK) == 0 &&
            !bring_along(volumes, (struct volume){source, place, .is_installation = true}))
            return false;
    }
    return true;
}

/* The prefix of a program PREFIX/bin/NAME, which has no symlink in its path, if a file there fits `landmark`.
 */
static char *prefix_of(const char *program, const char *name, const char *landmark)
{
    scoped_str bin = program ? path_parent(program) : NULL;
    if (!bin || !str_is(path_base(bin), "bin") || !str_after(path_base(program), name) ||
        access(program, X_OK) < 0)
        return NULL;
    scoped_str prefix = path_parent(bin);
    scoped_fd dir = open(prefix, O_PATH | O_CLOEXEC);
    scoped_str pattern = path_join(fd_link(dir).path, landmark);
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return NULL;
    globfree(&found);
    return str_take(&prefix);
}

static char *python_prefix(const char *dir, const char *program)
{
    scoped_str real = path_follow(dir, program, NULL);
    return prefix_of(real, "py", "lib*/py*3.*/os.py*");
}

/* The first name outside the project that a venv's python links to, as it is written; NULL for a copy. */
static char *link_out(const char *project, const struct strv *links)
{
    for (size_t i = 0; i < links->count && path_within(links->items[i], project); i++) {
        char text[4096] = "";
        scoped_str dir = path_parent(links->items[i]);
        scoped_str whole = readlink(links->items[i], text, sizeof text - 1) > 0
                               ? path_join(*text == '/' ? "" : dir, text)
                               : NULL;
        scoped_str clean = path_clean(whole ?: project);
        if (!path_within(clean, project + 1))
            return xasprintf("/%s", clean);
    }
    return NULL;
}

/* The link may go by another name, of the installation or of the program alone. */
static bool bring_alias(struct volumes *volumes, const char *alias, const char *prefix, bool on_host)
{
    scoped_str bin = path_parent(alias);
    scoped_str top = path_parent(bin);
    scoped_str real_top = path_absolute(top);
    scoped_str program = path_absolute(alias);
    if (on_host && (path_within(alias, "/usr") || path_within(alias, "/bin")))
        return true;
    if (str_is(real_top, prefix))
        return bring_installation(volumes, prefix, top);
    return bring_along(volumes, (struct volume){program, (char *)alias, .is_installation = true});
}

/* Returns why the venv will not work, or NULL. */
static const char *bring_base(const char *project, const char *venv, const char *home, bool on_host,
                              struct volumes *volumes)
{
    scoped_strv links = {0};
    scoped_str program = path_follow(venv, "bin/python", &links);
    scoped_str alias = link_out(project, &links);
    scoped_str at_home = path_join(home, alias ? path_base(alias) : "python3");
    scoped_str prefix = python_prefix("/", at_home);
    scoped_str linked = alias ? python_prefix("/", alias) : NULL;
    if (!program || !prefix || (alias && !str_is(linked, prefix)))
        return "its home is not a Python installation that it links to";
    if (path_within(prefix, project))
        return NULL;
    bool is_systems = path_within(prefix, "/usr");
    if (is_systems && !on_host)
        return "it needs the host's Python, which only the image host has";
    if ((!is_systems && !bring_installation(volumes, prefix, prefix)) ||
        !bring_alias(volumes, at_home, prefix, on_host) ||
        (alias && !bring_alias(volumes, alias, prefix, on_host)))
        return "its Python lies where kern mounts nothing";
    return NULL;
}

void bring_python(const char *project, bool on_host, struct volumes *volumes, struct project_facts *facts)
{
    const char *active = path_below(env_value("VIRTUAL_ENV"), project);
    for (const char *const *name = LIST(active ?: ".venv", ".venv", "venv", "env", ".env"); *name; name++) {
        scoped_buf text = {0};
        scoped_config config = {0};
        scoped_str venv = path_join(project, *name);
        scoped_str file = path_join(venv, "pyvenv.cfg");
        if (read_regular(AT_FDCWD, file, &text, MIB) < 0)
            continue;
        config_parse(&config, text.data, DIALECT_NPM);
        const char *why = bring_base(project, venv, config_get(&config, "", "home") ?: "", on_host, volumes);
        if (why)
            facts->note = xasprintf("the venv %s is not used, as %s", venv, why);
        else
            facts->venv = str_take(&venv);
        return;
    }
}

/* The one that the user's shell would run, as a version manager keeps it in the home. */
static char *node_prefix(const char *project)
{
    scoped_str dirs = xstrdup(env_value("PATH") ?: "");
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));) {
        scoped_str named = path_join(dir, "node");
        if (dir[0] != '/' || path_within(dir, project) || access(named, X_OK) < 0)
            continue;
        scoped_str real = path_absolute(named);
        return prefix_of(real, "node", "include/node/node.h");
    }
    return NULL;
}

void bring_node(const char *project, bool on_host, struct volumes *volumes, struct buf *programs)
{
    scoped_str manifest = path_join(project, "package.json");
    if (access(manifest, F_OK) < 0)
        return;
    buf_printf(programs, "%s/node_modules/.bin:", project);
    scoped_str prefix = on_host ? node_prefix(project) : NULL;
    if (prefix && !path_within(prefix, "/usr") && bring_installation(volumes, prefix, prefix))
        buf_printf(programs, "%s/bin:", prefix);
}
