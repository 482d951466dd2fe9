#include "spec/refuse.h"

#include <fnmatch.h>

#include "base/fd.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/state.h"

const char *const credential_names[] = {".ssh",
                                        ".aws",
                                        ".gnupg",
                                        ".kube",
                                        ".docker",
                                        ".azure",
                                        ".password-store",
                                        ".netrc",
                                        ".git-credentials",
                                        ".pypirc",
                                        ".npmrc",
                                        ".oci",
                                        ".terraform.d",
                                        ".databrickscfg",
                                        ".boto",
                                        ".s3cfg",
                                        ".rclone.conf",
                                        ".config/gh",
                                        ".config/gcloud",
                                        ".config/doctl",
                                        ".config/rclone",
                                        NULL};
static const char *const engine_socket_names[] = {"docker.sock", "podman.sock",    "containerd.sock",
                                                  "crio.sock",   "buildkitd.sock", NULL};

static const char *const system_dirs[] = {"/",    "/etc", "/root", "/boot", "/home",
                                          "/usr", "/var", "/run",  NULL};
/* Where a virtual machine on a Mac, or WSL, has the homes of the machine around it. */
static const char *const outer_homes[] = {"/Users",       "/Users/*",       "/mnt/c",
                                          "/mnt/c/Users", "/mnt/c/Users/*", NULL};
static const char *const kernel_trees[] = {"/proc", "/sys", "/dev", NULL};
static const char *const engine_trees[] = {"/run/docker", "/run/podman",   "/run/containerd",
                                           "/run/crio",   "/run/buildkit", NULL};
static const char *const kernel_filesystems[] = {"proc",       "sysfs",   "devtmpfs",    "devpts",
                                                 "cgroup",     "cgroup2", "debugfs",     "tracefs",
                                                 "securityfs", "bpf",     "binfmt_misc", NULL};

/* Each rule records its reason and returns -1. */

static bool is_same_place(const char *path, const struct stat *source)
{
    struct stat info;
    return stat(path, &info) == 0 && same_file(&info, source);
}

static int judge_system(const char *path, const struct stat *info)
{
    for (const char *const *dir = system_dirs; *dir; dir++)
        if (is_same_place(*dir, info))
            return fail("it is the host's %s", *dir);
    for (const char *const *home = outer_homes; *home; home++)
        if (fnmatch(*home, path, FNM_PATHNAME | FNM_CASEFOLD) == 0 && S_ISDIR(info->st_mode))
            return fail("it is or holds a home directory of macOS or Windows");
    const char *in_shm = str_after(path, "/dev/shm/");
    for (const char *const *tree = kernel_trees;
         *tree && !(in_shm && (S_ISDIR(info->st_mode) || strchr(in_shm, '/'))); tree++)
        if (path_within(path, *tree))
            return fail("%s reaches the host's kernel", *tree);
    if (S_ISCHR(info->st_mode) || S_ISBLK(info->st_mode))
        return fail("it is a device");
    bool engine = S_ISSOCK(info->st_mode) && str_in(path_base(path), engine_socket_names);
    for (const char *const *tree = engine_trees; *tree; tree++)
        engine |= path_within(path, *tree);
    return engine ? fail("a container engine's socket gives control of the host") : 0;
}

/* A chroot that was left mounted, say. */
static int judge_mounts_below(const char *path)
{
    scoped_str table = mountinfo_read();
    struct mount_line line;
    for (char *cursor = table; mountinfo_next(&cursor, &line);)
        if (str_in(line.type, kernel_filesystems) && !path_within(line.point, "/dev") &&
            (path_within(line.point, path) || path_within(path, line.point)))
            return fail("the %s mounted at %s reaches the host's kernel", line.type, line.point);
    return table ? 0 : -1;
}

static int judge_names(const char *path)
{
    scoped_str closed = xasprintf("%s/", path);
    for (const char *const *name = credential_names; *name; name++) {
        scoped_str component = xasprintf("/%s/", *name);
        if (strstr(closed, component))
            return fail("%s holds credentials", *name);
    }
    return 0;
}

static int judge_home(const char *path, const struct stat *info, const char *home)
{
    scoped_str real = home ? path_absolute(home) : NULL;
    if (!real)
        return 0;
    if (is_same_place(real, info))
        return fail("it is your home directory");
    if (path_within(real, path))
        return fail("it holds your home directory");
    /* A dotfile manager keeps the real ones elsewhere, and links to them. */
    scoped_fd dir = open(real, O_PATH | O_CLOEXEC);
    for (const char *const *name = credential_names; *name; name++) {
        if (faccessat(dir, *name, F_OK, 0) < 0 && !strchr(*name, '/'))
            continue;
        scoped_str nominal = xasprintf("%s/%s", real, *name);
        scoped_str place = path_absolute(nominal);
        if (place && (path_within(place, path) || path_within(path, place)))
            return fail("~/%s, which holds credentials, is kept there", *name);
    }
    return 0;
}

static int judge_state(const char *path, const char *state, const char *what)
{
    scoped_str real = state ? path_absolute(state) : NULL;
    if (real && path_within(path, real))
        return fail("it is part of kern's %s", what);
    return real && path_within(real, path) ? fail("it holds kern's %s, %s", what, real) : 0;
}

static int refuse(const char *given, const char *path)
{
    if (str_is(given, path))
        return fail_as(ERROR_MOUNT_REFUSED, "refused to mount %s: %s; mount a copy of what the code needs",
                       given, last_error());
    return fail_as(ERROR_MOUNT_REFUSED, "refused to mount %s (%s): %s; mount a copy of what the code needs",
                   given, path, last_error());
}

static int judge(const char *path, struct stat info, const char *given)
{
    scoped_str account_home = state_account_home();
    scoped_str store = state_store_path();
    const char *home = env_value("HOME"), *runtime_base = env_value("XDG_RUNTIME_DIR");
    scoped_str runtime =
        runtime_base ? xasprintf("%s/kern", runtime_base) : xasprintf("/run/user/%u/kern", caller_uid());
    if (judge_system(path, &info) == 0 && judge_names(path) == 0 && judge_home(path, &info, home) == 0 &&
        (str_is(home, account_home) || judge_home(path, &info, account_home) == 0) &&
        judge_state(path, store, "image store") == 0 &&
        judge_state(path, runtime, "runtime directory") == 0 && judge_mounts_below(path) == 0)
        return 0;
    return refuse(given, path);
}

int refuse_source(int fd, const char *given)
{
    struct stat info;
    scoped_str path = fd_path(fd);
    return !path || fstat(fd, &info) < 0 ? fail("examine %s: %m", given) : judge(path, info, given);
}

int refuse_source_again(int fd, const char *given)
{
    scoped_str path = fd_path(fd);
    if (!path)
        return fail("examine %s: %m", given);
    return judge_mounts_below(path) < 0 ? refuse(given, path) : 0;
}

int refuse_future_source(const char *given)
{
    scoped_str path = path_absolute(given);
    return path ? judge(path, (struct stat){.st_mode = S_IFDIR}, given) : fail("examine %s: %m", given);
}

int refuse_target(const char *target)
{
    scoped_str closed = xasprintf("%s/", target);
    scoped_str clean = path_clean(target);
    if (target[0] != '/')
        return fail_as(ERROR_MOUNT_REFUSED, "refused target '%s': it must be an absolute path", target);
    if (strstr(closed, "/../"))
        return fail_as(ERROR_MOUNT_REFUSED, "refused target %s: it must not hold '..'", target);
    if (!*clean || str_is(clean, "dev") || path_within(clean, "proc") || path_within(clean, "sys"))
        return fail_as(ERROR_MOUNT_REFUSED,
                       "refused target %s: /, /dev, /proc and /sys are the box's own; mount it elsewhere",
                       target);
    return 0;
}
