#include "cell/sandbox.h"

#include "base/fd.h"
#include "base/path.h"
#include "image/bytecode.h"
#include "spec/refuse.h"
#include "workspace/workspace.h"

#define PACKAGES_TARGET "/opt/packages"

static bool has_network(const struct sandbox *sandbox)
{
    return sandbox->facts.host_network || sandbox->facts.egress.count;
}

int sandbox_check(const struct sandbox *sandbox)
{
    for (size_t i = 0; i < sandbox->volumes.count; i++) {
        const struct volume *volume = &sandbox->volumes.items[i];
        if (str_is(volume->target, WORKSPACE_IN_BOX))
            return fail(WORKSPACE_IN_BOX " is taken by the workspace; give that directory as --workspace");
        if (has_network(sandbox) && str_is(volume->target, PACKAGES_TARGET))
            return fail(PACKAGES_TARGET " is where pip installs; mount that directory elsewhere");
        scoped_fd source = volume->source ? volume_open(volume) : -1;
        if (volume->source && source < 0)
            return -1;
    }
    const char *given = sandbox->workspace_given;
    struct stat info;
    scoped_fd dir = given ? open(given, O_PATH | O_CLOEXEC) : -1;
    if (dir < 0)
        return !given ? 0 : errno == ENOENT ? refuse_future_source(given) : fail("--workspace %s: %m", given);
    if (refuse_source(dir, given) < 0)
        return -1;
    return fstat(dir, &info) == 0 && S_ISDIR(info.st_mode)
               ? 0
               : fail("--workspace %s: it is no directory", given);
}

char *sandbox_make_workspace(const char *given)
{
    scoped_str path = path_absolute(given);
    scoped_fd root = open("/", O_PATH | O_CLOEXEC);
    scoped_fd made = path ? make_dirs(root, path + 1, 0777) : -1;
    return made < 0 ? fail_null("make the workspace %s: %m", given) : str_take(&path);
}

static char *real_source(const char *source)
{
    char *real = realpath(source, NULL);
    return real ? real : fail_null("volume %s: %m", source);
}

/* A path is resolved once, before any code has run. Later, code that can write to a directory on the way
 * could have made it lead anywhere. */
static int pin_sources(struct sandbox *sandbox, const struct json *join)
{
    struct volumes *mounts = &sandbox->mounts;
    const char *given = sandbox->workspace_given;
    struct volume *workspace = array_push(mounts->items, mounts->count);
    /* Nothing on the host runs the hooks of a private one. */
    *workspace = (struct volume){
        .source = given ? (char *)given : "workspace", .target = WORKSPACE_IN_BOX, .writable_git = !given};
    for (size_t i = 0; i < sandbox->volumes.count; i++) {
        struct volume *copy = array_push(mounts->items, mounts->count);
        *copy = sandbox->volumes.items[i];
    }
    if (has_network(sandbox)) {
        struct volume *packages = array_push(mounts->items, mounts->count);
        *packages = (struct volume){.source = "packages", .target = PACKAGES_TARGET};
    }
    for (size_t i = 0; i < mounts->count; i++) {
        struct volume *mount = &mounts->items[i];
        bool private = i ? i > sandbox->volumes.count : !given;
        const char *pinned = json_get_text(json_get(join, "sources"), mount->target);
        if (!mount->source)
            continue;
        mount->no_symlinks = true;
        mount->source = private  ? session_dir(&sandbox->session, mount->source)
                        : pinned ? xstrdup(pinned)
                        : i      ? real_source(mount->source)
                                 : sandbox_make_workspace(given);
        if (!mount->source)
            return -1;
    }
    return 0;
}

static int enter_session(struct sandbox *sandbox, const struct json *join)
{
    const char *shared = json_get_text(join, "session");
    if (sandbox->workspace_given && !has_network(sandbox))
        return 0;
    if (join && !shared)
        return fail("join: the other kern-cell has no private directory; give both the same settings");
    return join ? session_join(&sandbox->session, shared) : session_create(&sandbox->session);
}

int sandbox_open(struct sandbox *sandbox, const struct json *join)
{
    const char *location = json_get_text(join, "location");
    sandbox->spawner = (struct spawner){&sandbox->session, .socket = -1};
    /* One pool is enough for a sandbox. kern-mcp holds the session itself, and has one kern-cell at a time.
     */
    if (join && !json_get(join, "alone"))
        sandbox->prewarm = 0;
    if ((!location && setup_read_files(sandbox->wanted.setup) < 0) || enter_session(sandbox, join) < 0 ||
        spawner_start(&sandbox->spawner) < 0 || pin_sources(sandbox, join) < 0)
        return -1;
    const char *path = sandbox->mounts.items[0].source;
    if ((sandbox->workspace = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail("open the workspace %s: %m", path);
    return location ? sandbox_use_image(sandbox, location) : 0;
}

void sandbox_put_join(const struct sandbox *sandbox, struct json_out *out)
{
    json_open_object(out, "join");
    json_put_text(out, "session", sandbox->session.path);
    json_put_text(out, "location", sandbox->location);
    json_open_object(out, "sources");
    for (size_t i = 0; i < sandbox->mounts.count; i++)
        json_put_text(out, sandbox->mounts.items[i].target, sandbox->mounts.items[i].source);
    json_close_object(out);
    json_close_object(out);
}

/* The value that the box would have for "NAME=". */
static const char *value_of(const struct sandbox *sandbox, const char *prefix)
{
    const struct strv *const lists[] = {&sandbox->image.config.env, &sandbox->env.from_files,
                                        &sandbox->env.from_flags};
    const char *value = NULL;
    for (size_t list = 0; list < COUNT(lists); list++)
        for (size_t i = 0; i < lists[list]->count; i++)
            if (str_after(lists[list]->items[i], prefix))
                value = lists[list]->items[i] + strlen(prefix);
    return value;
}

static void add_variable(struct plan *plan, char *variable)
{
    strv_add(&plan->ns, "--env");
    strv_add_owned(&plan->ns, variable);
}

/* A target directory works with any pip, in a virtual environment or out of one. */
static void point_pip(const struct sandbox *sandbox, struct plan *plan)
{
    static const char *const settings[][2] = {{"PIP_TARGET=", PACKAGES_TARGET},
                                              {"PIP_UPGRADE=", "1"},
                                              {"PIP_ROOT_USER_ACTION=", "ignore"},
                                              {"PIP_DISABLE_PIP_VERSION_CHECK=", "1"}};
    const char *imports = value_of(sandbox, "PYTHONPATH="), *programs = value_of(sandbox, "PATH=");
    for (size_t i = 0; i < COUNT(settings); i++)
        if (!value_of(sandbox, settings[i][0]))
            add_variable(plan, xasprintf("%s%s", settings[i][0], settings[i][1]));
    bool more = imports && *imports;
    add_variable(plan, xasprintf("PYTHONPATH=" PACKAGES_TARGET "%s%s", more ? ":" : "", more ? imports : ""));
    add_variable(plan, xasprintf("PATH=%s:" PACKAGES_TARGET "/bin", programs ? programs : DEFAULT_PATH));
}

int sandbox_use_image(struct sandbox *sandbox, const char *location)
{
    struct plan *plan = &sandbox->plan;
    /* It stays open, which keeps the image from being removed. */
    if (image_dir_open(location, &sandbox->image) < 0)
        return -1;
    sandbox->location = xstrdup(location);
    scoped_str control = xasprintf("%d", SPAWN_CONTROL);
    strv_free(&plan->verdict);
    strv_extend(&plan->verdict, (char *[]){"--image-name", (char *)sandbox->facts.image, "--control-fd",
                                           control, "--verdict-fd", control, NULL});
    plan_default(&plan->ns, "--workdir", WORKSPACE_IN_BOX);
    strv_extend(&plan->ns, (char *[]){"--image", sandbox->location,
                                      sandbox->no_pyc_cache ? "--no-pyc-cache" : NULL, NULL});
    for (size_t i = 0; i < sandbox->mounts.count; i++) {
        strv_add(&plan->ns, "--mount");
        strv_add_owned(&plan->ns, volume_spell(&sandbox->mounts.items[i]));
    }
    plan_add_variables(plan, &sandbox->env);
    if (has_network(sandbox))
        point_pip(sandbox, plan);
    sandbox->chain = plan_chain(plan);
    if (!sandbox->no_pyc_cache)
        bytecode_start(location, &sandbox->image);
    return 0;
}

void sandbox_mend(const struct sandbox *sandbox)
{
    if (!sandbox->workspace_given)
        free(session_dir(&sandbox->session, "workspace"));
    if (has_network(sandbox))
        free(session_dir(&sandbox->session, "packages"));
}

void sandbox_close(struct sandbox *sandbox)
{
    spawner_stop(&sandbox->spawner);
}
