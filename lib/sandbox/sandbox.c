#include "sandbox/sandbox.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/scratch_dir.h"
#include "base/state.h"
#include "guard/lookout.h"
#include "image/bytecode.h"
#include "project/project.h"
#include "spec/isolation.h"
#include "spec/refuse.h"
#include "spec/wording.h"

#define PACKAGES_TARGET "/opt/packages"

static int check_targets(const struct settings *settings)
{
    for (size_t i = 0; i < settings->volumes.count; i++) {
        const char *target = settings->volumes.items[i].target;
        if (str_is(target, settings_workspace_in_box(settings)))
            return fail_about(KEY(volumes), "%s is taken by the workspace; give that directory as %s", target,
                              settings->project ? WORD(project) : WORD(workspace));
        if (settings_have_network(settings) && str_is(target, PACKAGES_TARGET))
            return fail_about(KEY(volumes),
                              PACKAGES_TARGET " is where pip installs; mount that directory elsewhere");
    }
    return 0;
}

static int judge_workspace(const char *given)
{
    struct stat info;
    scoped_fd dir = open(given, O_PATH | O_CLOEXEC);
    if (dir < 0)
        return errno == ENOENT ? refuse_future_source(given) : fail("%s %s: %m", WORD(workspace), given);
    if (refuse_source(dir, given) < 0)
        return -1;
    return fstat(dir, &info) == 0 && S_ISDIR(info.st_mode)
               ? 0
               : fail("%s %s: it is no directory", WORD(workspace), given);
}

/* Its clients compare their settings with its own, from whatever directory they are in. */
static void settle_named(struct settings *settings)
{
    if (!settings->name)
        return;
    settings->persist = true;
    if (settings->workspace)
        settings->workspace = path_absolute(settings->workspace) ?: settings->workspace;
    each_item (volume, &settings->volumes)
        if (volume->source)
            volume->source = path_absolute(volume->source) ?: volume->source;
}

static int check_lasting(const struct settings *settings)
{
    if (settings->persist && settings->workspace_per_call)
        return fail_about(
            KEY(persist),
            "%s keeps one box, so its calls cannot each have a workspace; open a sandbox for it",
            settings->name ? WORD(name) : WORD(persist));
    if (settings->publish.count && !settings->persist)
        return fail_about(KEY(publish), "%s needs %s, as a fresh box is gone after its call", WORD(publish),
                          WORD(persist));
    return 0;
}

/* Each box does this too, but a caller should hear of it before the first call. */
static int try_guards(const struct settings *settings)
{
    struct volumes tried = settings->volumes;
    tried.items = xcalloc(tried.count + 1, sizeof *tried.items);
    for (size_t i = 0; i < tried.count; i++)
        tried.items[i] = settings->volumes.items[i];
    scoped_str workspace = settings->workspace ? path_absolute(settings->workspace) : NULL;
    if (workspace)
        tried.items[tried.count++] = (struct volume){.source = workspace, .target = workspace};
    int result = volumes_guard(&tried) < 0 ? -1 : isolation_check_volumes(&tried);
    each_item (volume, &tried)
        guards_free(&volume->guards);
    free(tried.items);
    return result;
}

int sandbox_check(struct sandbox *sandbox, const struct applet *applet, const struct json *resume)
{
    struct settings *settings = &sandbox->settings;
    sandbox->scratch = -1;
    settle_named(settings);
    if (isolation_settle(settings) < 0 || settings_check(settings) < 0 || check_lasting(settings) < 0)
        return -1;
    settings_complete(settings, applet);
    if (json_get_text(resume, "project"))
        settings->project = json_get_text(resume, "project");
    else if (settings->project && project_check(settings) < 0)
        return -1;
    settings->workspace = settings->project ?: settings->workspace;
    /* A project was made with the host's git, compilers and interpreters. */
    bool prefers_host = settings->project || settings_use_landlock(settings);
    if (!settings->image)
        settings->image = env_value("KERN_IMAGE") ?: prefers_host ? HOST_IMAGE : DEFAULT_IMAGE;
    if (isolation_check_image(settings) < 0 || wanted_image_from(&sandbox->wanted, settings) < 0 ||
        check_targets(settings) < 0)
        return -1;
    if (resume)
        return 0;
    if (volumes_judge(&settings->volumes) < 0)
        return -1;
    if (settings->workspace && judge_workspace(settings->workspace) < 0)
        return error_concerns(KEY(workspace)), -1;
    return settings_use_landlock(settings) ? try_guards(settings) : 0;
}

static char *make_workspace(const char *given)
{
    scoped_str path = path_absolute(given);
    scoped_fd root = open("/", O_PATH | O_CLOEXEC);
    scoped_fd made = path ? make_dirs(root, path + 1, 0777) : -1;
    return made < 0 ? fail_null("make the workspace %s: %m", given) : str_take(&path);
}

static char *find_source(const char *given)
{
    return realpath(given, NULL) ?: (error_set("volume %s: %m", given), error_is(ERROR_MOUNT_REFUSED), NULL);
}

/* A path is resolved once, before any code has run. Later, code that can write to a directory on the way
 * could have made it lead anywhere. */
static char *pin_source(const struct volume *volume, const struct json *resume,
                        char *(*resolve)(const char *given))
{
    const char *pinned = json_get_text(json_get(resume, "sources"), volume->target);
    return pinned ? xstrdup(pinned) : resolve(volume->source);
}

static int add_mount(struct sandbox *sandbox, struct volume mount, char *source)
{
    mount.source = source;
    mount.no_symlinks = true;
    mount.target = sandbox->mounts.are_unmounted ? source : mount.target;
    /* What a caller's directory holds can change, so each box judges that anew. */
    mount.judged = (struct stat){0};
    *array_push(sandbox->mounts.items, sandbox->mounts.count) = mount;
    return source ? 0 : -1;
}

static int add_mounts(struct sandbox *sandbox, const struct json *resume)
{
    struct settings *settings = &sandbox->settings;
    sandbox->mounts = (struct volumes){NULL, 0, settings->volumes.are_unmounted, settings->allow_git_writes};
    struct volume workspace = {.source = (char *)settings->workspace,
                               .target = (char *)settings_workspace_in_box(settings),
                               /* One that lasts for a single call has nothing to go back to. */
                               .is_draft =
                                   settings->draft && (settings->workspace || !settings->workspace_per_call),
                               .is_private = !settings->workspace};
    if (add_mount(sandbox, workspace,
                  workspace.source ? pin_source(&workspace, resume, make_workspace)
                                   : session_dir(&sandbox->session, "workspace")) < 0)
        return error_concerns(KEY(workspace)), -1;
    for (size_t i = 0; i < settings->volumes.count; i++) {
        const struct volume *volume = &settings->volumes.items[i];
        if (!volume->source)
            *array_push(sandbox->mounts.items, sandbox->mounts.count) = *volume;
        else if (add_mount(sandbox, *volume, pin_source(volume, resume, find_source)) < 0)
            return error_concerns(KEY(volumes)), -1;
    }
    if (settings->project)
        project_gather(settings, str_is(settings->image, HOST_IMAGE), &sandbox->mounts);
    if (!settings_have_network(settings))
        return 0;
    return add_mount(sandbox, (struct volume){.target = PACKAGES_TARGET, .is_private = true},
                     session_dir(&sandbox->session, "packages"));
}

static int enter_session(struct sandbox *sandbox, const struct json *resume)
{
    if (!resume)
        return session_create(&sandbox->session);
    if (session_join(&sandbox->session, json_get_text(resume, "session") ?: "") == 0)
        return 0;
    return fail_about("resume", "the sandbox is gone, with any private workspace, as every process that held "
                                "it has ended; open a new one");
}

/* No box is ever shown the session or the store. TMPDIR is often a tmpfs, whose files would count as memory.
 */
static int place_scratch(struct sandbox *sandbox)
{
    const char *session = sandbox->session.path;
    if ((sandbox->scratch = scratch_dir_make(LIST(session), true)) < 0) {
        scoped_str store = store_other_dir("scratch");
        sandbox->scratch = store ? scratch_dir_make(LIST(store), true) : -1;
    }
    if (sandbox->scratch >= 0)
        return (sandbox->settings.scratch = fd_path(sandbox->scratch)) ? 0
                                                                       : fail("find the box's directory: %m");
    strv_add(&sandbox->warnings,
             "neither TMPDIR nor KERN_HOME is on a disk that can hold an overlay's changes, so "
             "what the box writes is kept in TMPDIR as it is, and may count as memory");
    return (sandbox->settings.scratch = session_dir(&sandbox->session, "scratch")) ? 0 : -1;
}

void sandbox_leave(struct sandbox *sandbox)
{
    if (sandbox->settings.scratch)
        scratch_dir_remove(&sandbox->scratch);
    session_leave(&sandbox->session);
}

int sandbox_place(struct sandbox *sandbox, const struct json *resume)
{
    sandbox->is_resumed = resume;
    if (enter_session(sandbox, resume) < 0 || add_mounts(sandbox, resume) < 0 ||
        (sandbox->settings.persist && place_scratch(sandbox) < 0) ||
        (sandbox->mounts.are_unmounted &&
         !(sandbox->settings.scratch = session_dir(&sandbox->session, "tmp"))))
        return -1;
    /* An image that has been removed meanwhile is looked for like any other. */
    const char *location = json_get_text(resume, "location");
    if (location && sandbox_use_image(sandbox, location) == 0)
        json_each (variable, json_get(resume, "variables"))
            strv_add(&sandbox->entry_variables, json_text(variable) ?: "");
    return 0;
}

void sandbox_put_resume(const struct sandbox *sandbox, struct json_out *out)
{
    json_open_object(out, "resume");
    json_put_text(out, "session", sandbox->session.path);
    json_put_text(out, "project", sandbox->settings.project);
    json_put_text(out, "location", sandbox->location);
    json_put_texts(out, "variables", &sandbox->entry_variables);
    json_open_object(out, "sources");
    for (size_t i = 0; i < sandbox->mounts.count; i++)
        json_put_text(out,
                      i ? sandbox->mounts.items[i].target : settings_workspace_in_box(&sandbox->settings),
                      sandbox->mounts.items[i].source);
    json_close_object(out);
    json_close_object(out);
}

struct strv sandbox_file_options(const struct sandbox *sandbox, const char *socket)
{
    struct strv options = {0};
    strv_add_owned(&options, sandbox->mounts.items[0].is_draft
                                 ? xstrdup("--draft")
                                 : xasprintf("--session=%s", sandbox->session.path));
    if (sandbox_workspace_at_own_path(sandbox))
        strv_add(&options, "--project");
    if (sandbox->settings.persist && socket)
        strv_add_owned(&options, xasprintf("--box=%s", socket));
    return options;
}

const struct volumes *sandbox_changing_places(const struct sandbox *sandbox)
{
    static struct volumes places;
    static char *changes;
    if (!sandbox->home)
        return &sandbox->mounts;
    changes = changes ?: path_join(sandbox->settings.scratch, SCRATCH_HOME "/" SCRATCH_HOME_CHANGES);
    places.count = sandbox->mounts.count + 1;
    places.items = xrealloc(places.items, places.count * sizeof *places.items);
    memcpy(places.items, sandbox->mounts.items, sandbox->mounts.count * sizeof *places.items);
    places.items[sandbox->mounts.count] = (struct volume){.source = changes, .target = sandbox->home};
    return &places;
}

int sandbox_use_image(struct sandbox *sandbox, const char *location)
{
    /* It stays open, which keeps the image from being removed. */
    if (image_dir_open(location, &sandbox->image) < 0)
        return -1;
    sandbox->location = xstrdup(location);
    store_sync_image(location);
    if (!sandbox->settings.no_pyc_cache)
        bytecode_start(location, &sandbox->image);
    return 0;
}

/* A target directory works with any pip, in a virtual environment or out of one. */
static void point_pip(const struct image_config *image, const char *target, struct env_options *env)
{
    const char *const defaults[][2] = {{"PIP_TARGET=", target},
                                       {"PIP_UPGRADE=", "1"},
                                       {"PIP_ROOT_USER_ACTION=", "ignore"},
                                       {"PIP_DISABLE_PIP_VERSION_CHECK=", "1"}};
    const char *imports = variable_in_box(&image->env, env, "PYTHONPATH="),
               *programs = variable_in_box(&image->env, env, "PATH=");
    for (size_t i = 0; i < COUNT(defaults); i++)
        if (!variable_in_box(&image->env, env, defaults[i][0]))
            strv_add_owned(&env->from_flags, xasprintf("%s%s", defaults[i][0], defaults[i][1]));
    bool more = imports && *imports;
    strv_add_owned(&env->from_flags,
                   xasprintf("PYTHONPATH=%s%s%s", target, more ? ":" : "", more ? imports : ""));
    strv_add_owned(&env->from_flags, xasprintf("PATH=%s:%s/bin", programs ? programs : DEFAULT_PATH, target));
}

struct settings sandbox_box_settings(struct sandbox *sandbox, const struct image_config *image)
{
    struct settings box = sandbox->settings;
    box.volumes = sandbox->mounts;
    box.workdir = box.workdir ?: box.volumes.items[0].target;
    strv_extend(&box.env.from_flags, sandbox->entry_variables.items);
    scoped_str own_pip = box.of_project.venv ? path_join(box.of_project.venv, "bin/pip") : NULL;
    if (settings_have_network(&box) && (!own_pip || access(own_pip, F_OK) < 0))
        point_pip(image, box.volumes.items[box.volumes.count - 1].target, &box.env);
    return box;
}

void sandbox_mend(const struct sandbox *sandbox)
{
    if (!sandbox->settings.workspace)
        free(session_dir(&sandbox->session, "workspace"));
    if (settings_have_network(&sandbox->settings))
        free(session_dir(&sandbox->session, "packages"));
}
