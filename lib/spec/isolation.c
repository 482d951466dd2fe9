#include "spec/isolation.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/host_policy.h"
#include "base/image_dir.h"
#include "base/landlock.h"
#include "base/path.h"
#include "base/state.h"
#include "spec/wording.h"

/* As the caller would write it. */
static char *landlock_choice(void)
{
    const char *word = WORD(isolation);
    return xasprintf(str_after(word, "--")      ? "%s " BY_LANDLOCK
                     : str_after(word, "KERN_") ? "%s=" BY_LANDLOCK
                                                : "%s=\"" BY_LANDLOCK "\"",
                     word);
}

static int refuse(const struct opt *setting, const char *namespace, const char *remedy)
{
    scoped_str choice = landlock_choice();
    return fail_about(setting_key(setting), "%s needs a %s namespace, and %s has none; %s",
                      setting_word(setting), namespace, choice, remedy);
}

int isolation_refuse_port(void)
{
    scoped_str choice = landlock_choice();
    return fail_about(
        KEY(publish),
        "a published port needs a network namespace, and %s has none; on the host's network (%s), a "
        "server's port is the host's",
        choice, WORD(host_network));
}

static int check_options(const struct settings *settings)
{
    if (settings->name && settings->persist)
        return refuse(SETTING(name), "PID", "leave it out");
    if (settings->persist)
        return refuse(SETTING(persist), "PID", "a kernel keeps its variables and processes without one");
    if (settings->publish.count)
        return isolation_refuse_port();
    if (settings->draft)
        return refuse(SETTING(draft), "mount", "give the code a copy of the folder");
    if (settings->writable)
        return refuse(SETTING(writable), "mount", "install packages with a set-up");
    if (settings->user)
        return refuse(SETTING(user), "user", "leave it out, and the code runs under the caller's id");
    if (settings->hostname)
        return refuse(SETTING(hostname), "UTS", "leave it out");
    return 0;
}

static int check_place(const struct volume *volume)
{
    if (!volume->source)
        return refuse(SETTING(tmpfs), "mount", "the code has a private $TMPDIR");
    scoped_str source = path_absolute(volume->source);
    scoped_str target = path_absolute(volume->target);
    scoped_str choice = landlock_choice();
    if (volume->is_draft)
        return fail_about(KEY(volumes),
                          "a draft of %s needs a mount namespace, and %s has none; give the code a copy",
                          volume->source, choice);
    if (source && !str_is(source, target))
        return fail_about(KEY(volumes),
                          "to show %s as %s needs a mount namespace, and %s has none; give %s as its target",
                          volume->source, volume->target, choice, source);
    return 0;
}

int isolation_refuse_image(const char *name)
{
    return fail_about(
        KEY(image),
        "the image %s would have to be mounted as the root, which Landlock cannot do; use the image "
        "host, and add packages to it with %s",
        name, WORD(setup));
}

int isolation_check_image(const struct settings *settings)
{
    const char *name = settings->image;
    /* A directory may be that of an image which was set up on the host's. Its box finds that out. */
    return !settings_use_landlock(settings) || !name || str_is(name, HOST_IMAGE) || *name == '/'
               ? 0
               : isolation_refuse_image(name);
}

int isolation_settle(struct settings *settings)
{
    const char *variable = SETTING(isolation)->variable, *chosen = env_value(variable);
    if (!settings->isolation && chosen && SETTING(isolation)->parse(chosen, &settings->isolation) < 0)
        return opt_blame(SETTING(isolation), variable, chosen);
    settings->isolation = settings->isolation ?: BY_NAMESPACES;
    if (!settings_use_landlock(settings))
        return 0;
    if (isolation_check_image(settings) < 0 || check_options(settings) < 0)
        return -1;
    each_item (volume, &settings->volumes) {
        if (check_place(volume) < 0)
            return -1;
        /* Paths are compared by their text from here on. */
        char *real = path_absolute(volume->target);
        if (real) {
            free(volume->target);
            volume->target = real;
        }
    }
    return 0;
}

static int refuse_guard(const struct volume *volume, const struct guard *guard)
{
    const char *what = guard->is.kind == GUARD_SOCKET     ? "is a socket of the host's"
                       : guard->is.kind == GUARD_CLOSED   ? "could not be searched for credentials"
                       : guard->is.kind == GUARD_SESSIONS ? "holds the private directories of sandboxes"
                                                          : "may hold credentials";
    if (guard_hides(guard))
        return fail("%s/%s %s, and Landlock cannot hide a part of a folder that is written to; give that "
                    "folder read-only, or a copy without it",
                    volume->target, guard->path, what);
    return fail("%s/%s must stay read-only, as a hook there would run on the host, and Landlock cannot keep "
                "a part of a folder so; give that folder read-only, or a copy of it with %s",
                volume->target, guard->path, WORD(allow_git_writes));
}

/* A right to a directory holds for all below it. */
static int check_writable(const struct volumes *volumes, const struct volume *volume)
{
    each_item (other, volumes)
        if (other->read_only && path_within(other->target, volume->target))
            return fail("%s lies in the writable %s, so Landlock cannot keep it read-only; move it out",
                        other->target, volume->target);
    each_item (guard, &volume->guards)
        if (guard->is.kind != GUARD_LINK && volume_keeps_guard(volumes, volume, guard))
            return refuse_guard(volume, guard);
    return 0;
}

int isolation_check_volumes(const struct volumes *volumes)
{
    each_item (volume, volumes)
        if (!volume->read_only && check_writable(volumes, volume) < 0)
            return error_concerns(KEY(volumes)), error_is(ERROR_MOUNT_REFUSED), -1;
    return 0;
}

/* A process tree can have only one, so none can be had inside a box. */
static bool can_have_listener(void)
{
    struct sock_fprog filter = {1, &(struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    int status = -1;
    pid_t probe = fork();
    if (probe == 0)
        _exit(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
              syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter) < 0);
    return probe > 0 && waitpid(probe, &status, 0) == probe && !status;
}

int isolation_explain(int cause)
{
    bool is_policy =
        cause == EPERM || cause == EACCES || cause == ENOSPC || cause == ENOSYS || cause == EINVAL;
    if (is_policy && landlock_abi() >= ABI_WITH_MOVES && can_have_listener()) {
        scoped_str choice = landlock_choice();
        error_explain("%s (the weaker %s works here, on the image host)", last_error(), choice);
    }
    return host_explain(cause);
}
