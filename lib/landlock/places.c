#include "landlock/places.h"

#include <sys/param.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "box/environment.h"
#include "box/launch.h"
#include "box/runtime_hints.h"
#include "mirrors/mirrors.h"
#include "spec/wording.h"
#include "workspace/session.h"

#define OWN_FILES ".kern"
#define PACKAGES "node_modules"

int places_make_temporary(const struct settings *settings)
{
    struct session session;
    /* A session is swept up by the next one, even if every process that knew of it was killed. */
    if (!settings->scratch)
        return session_create(&session) < 0 ? -1 : (free(session.path), session.lock);
    scoped_str path = path_join(settings->scratch, "XXXXXX");
    int dir = mkdtemp(path) ? open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    return dir < 0 ? fail("make a directory in %s: %m", settings->scratch) : dir;
}

/* A `text` of NULL makes none. */
static int put_file(const char *temporary, const char *dir, const char *name, const char *text)
{
    scoped_fd top = text ? open(temporary, O_PATH | O_CLOEXEC) : -1;
    scoped_fd inner = text ? make_dirs(top, dir, 0755) : -1;
    return text && create_file(inner, path_base(name), 0644, text, strlen(text)) < 0
               ? fail("write %s in %s: %m", path_base(name), temporary)
               : 0;
}

static int put_files(const struct box_spec *spec, const char *temporary)
{
    const struct mirrors *mirrors = spec->mirrors;
    const struct project_facts *project = &spec->settings->of_project;
    scoped_buf own = {0};
    scoped_buf all = {0};
    if (mirrors && mirrors->authorities.count)
        mirrors_gather_authorities(mirrors, -1, &own, &all);
    return put_file(temporary, OWN_FILES, MIRRORS_NPMRC, mirrors ? mirrors->npmrc.data : NULL)
               ?: put_file(temporary, OWN_FILES, MIRRORS_OWN_AUTHORITIES, own.data)
               ?: put_file(temporary, OWN_FILES, MIRRORS_ALL_AUTHORITIES, all.data)
               ?: put_file(temporary, ".config/git", "config", project->git_config)
               ?: put_file(temporary, ".config/git", "ignore", project->git_ignored);
}

/* Node looks for packages in each directory above the code, where another box has them in its root. */
static int link_packages(const struct box_spec *spec, const char *temporary)
{
    const char *scratch = spec->settings->scratch;
    scoped_str packages = spec->image.prefix ? path_join(spec->image.prefix, PACKAGES) : NULL;
    if (!packages || access(packages, F_OK) < 0)
        return 0;
    scoped_str above = scratch ? path_parent(scratch) : xstrdup(temporary);
    scoped_str link = path_join(above, PACKAGES);
    scoped_str search = xasprintf("%s:%s", packages, getenv("NODE_PATH") ?: "");
    return (symlink(packages, link) < 0 && errno != EEXIST) || setenv("NODE_PATH", search, 1) < 0
               ? fail("link to %s: %m", packages)
               : 0;
}

/* Returns the paths of a list with colons, with `to` for `from` in each that starts so; or NULL if none does.
 */
static char *move_paths(const char *list, const char *from, const char *to)
{
    scoped_buf moved = {0};
    scoped_str paths = strstr(list, from) ? xstrdup(list) : NULL;
    for (char *rest = paths, *path; (path = strsep(&rest, ":"));) {
        bool is_within = path_within(path, from);
        buf_printf(&moved, "%s%s%s", is_within ? to : "", path + (is_within ? strlen(from) : 0),
                   rest ? ":" : "");
    }
    return str_take(&moved.data);
}

/* In each of the `variables` whose name starts with one of `names`. */
static void move_variables(char **variables, const char *const *names, const char *from, const char *to)
{
    for (char **variable = variables; variable && *variable; variable++) {
        const char *value = strchrnul(*variable, '='), *const *name = names;
        while (*name && !str_after(*variable, *name))
            name++;
        scoped_str moved = *name && *value++ ? move_paths(value, from, to) : NULL;
        if (moved)
            *variable = xasprintf("%.*s%s", (int)(value - *variable), *variable, moved);
    }
}
#define ANY_NAME LIST("")

void places_move_volume(struct settings *settings, struct volume *volume, char *target)
{
    move_variables(settings->env.from_flags.items, ANY_NAME, volume->target, target);
    settings->workdir = move_paths(settings->workdir, volume->target, target) ?: settings->workdir;
    volume->target = target;
}

static void move_fixed_paths(const struct box_spec *spec, const char *temporary)
{
    scoped_str own_files = path_join(temporary, OWN_FILES);
    move_variables(environ, ANY_NAME, MIRRORS_DIR, own_files);
    if (spec->image.prefix) {
        scoped_str packages = path_join(spec->image.prefix, PACKAGES);
        move_variables(environ, ANY_NAME, HOST_PREFIX, spec->image.prefix);
        move_variables(environ, LIST("PATH="), "/" PACKAGES, packages);
    }
}

/* A template is to run nothing that a cell has written. So where its interpreter would look in a volume, it
 * finds an empty directory; premises.py knows their names. Returns the one that stands for the working
 * directory. */
static char *stand_in_for_volumes(const struct volumes *volumes, const char *temporary, const char *workdir)
{
    const struct volume *holder = volumes_holder(volumes, workdir);
    scoped_str start = xstrdup(workdir);
    /* The inner of two comes later. */
    for (size_t i = volumes->count; i-- > 0;) {
        const struct volume *volume = &volumes->items[i];
        scoped_str stand_in = xasprintf("%s/.volume-%zu", temporary, i);
        if (mkdir(stand_in, 0700) < 0)
            return fail_null("make %s: %m", stand_in);
        move_variables(environ, LIST("PATH=", "HOME=", "PYTHON", "LD_", "PIP_TARGET="), volume->target,
                       stand_in);
        if (volume != holder)
            continue;
        free(start);
        start = move_paths(workdir, volume->target, stand_in);
        scoped_fd top = open(stand_in, O_PATH | O_CLOEXEC);
        __attribute__((unused)) scoped_fd made = make_dirs(top, path_below(workdir, volume->target), 0700);
    }
    return str_take(&start);
}

/* As in any box, a missing one is made, but only where the code could make it. */
static int enter_workdir(const struct volumes *volumes, const char *workdir)
{
    const struct volume *holder = volumes_holder(volumes, workdir);
    if (holder && !holder->read_only && access(workdir, F_OK) < 0) {
        scoped_fd top = volume_open(holder);
        scoped_str inner = path_clean(path_below(workdir, holder->target));
        __attribute__((unused)) scoped_fd made = make_dirs(top, inner, 0755);
    }
    return chdir(workdir) < 0 ? fail_about(KEY(workdir), "enter the working directory %s: %m", workdir) : 0;
}

/* A set-up may have left downloads there, such as a browser. */
static char *find_kept_cache(const struct box_spec *spec, const char *home)
{
    scoped_str moved = spec->image.prefix ? move_paths(home, HOST_PREFIX, spec->image.prefix) : NULL;
    scoped_str cache = moved ? path_join(moved, ".cache") : NULL;
    return cache && (spec->settings->write_through || access(cache, F_OK) == 0) ? str_take(&cache) : NULL;
}

/* Any other box shows the cap in /sys/fs/cgroup, and V8 takes half of that, within these bounds. Here it
 * would let garbage fill a heap sized by the host's memory. */
static int limit_node_heap(const struct caps *caps)
{
    long long heap = MIN(MAX(256, caps->limit[CAP_MEMORY] / 2 / MIB), 4096);
    scoped_str option = xasprintf("--max-old-space-size=%lld", heap);
    return caps->limit[CAP_MEMORY] && setenv("NODE_OPTIONS", option, 0) < 0 ? fail("set the environment: %m")
                                                                            : 0;
}

/* A JVM does not go by TMPDIR. Of two such options the later counts, so the caller's own still does. */
static int point_java_at(const char *temporary)
{
    const char *others = getenv("JAVA_TOOL_OPTIONS");
    scoped_str options = xasprintf("-Djava.io.tmpdir=\"%s\"%s%s", temporary, others ? " " : "", others ?: "");
    return setenv("JAVA_TOOL_OPTIONS", options, 1) < 0 ? fail("set the environment: %m") : 0;
}

int places_enter(struct box_spec *spec, const char *temporary)
{
    const struct settings *settings = spec->settings;
    struct home home = {variable_in_box(&spec->image.config.env, &settings->env, "HOME=") ?: temporary,
                        temporary, .kept = -1};
    scoped_str cache = find_kept_cache(spec, home.dir);
    home.cache = cache;
    if (settings->host_network || spec->egress >= 0)
        box_read_mirrors(spec);
    if (put_files(spec, temporary) < 0 || env_enter_box(spec, &home) < 0 ||
        runtime_hints_apply(&spec->caps) < 0 || limit_node_heap(&spec->caps) < 0 ||
        point_java_at(temporary) < 0)
        return -1;
    move_fixed_paths(spec, temporary);
    const char *wanted = settings->workdir ?: temporary;
    scoped_str moved = NULL;
    if (spec->kind == BOX_TEMPLATE) {
        if (!(moved = stand_in_for_volumes(&settings->volumes, temporary, wanted)))
            return -1;
    } else if (spec->image.prefix) {
        moved = move_paths(wanted, HOST_PREFIX, spec->image.prefix);
    }
    if (link_packages(spec, temporary) < 0)
        return -1;
    return enter_workdir(&settings->volumes, moved ?: wanted);
}
