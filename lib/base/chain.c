#include "base/chain.h"

#include <limits.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/status.h"

static bool in_box, was_handed_over;
static int box_gate = -1;
static struct strv own_args;
static char *title_area;
static size_t title_room;

const struct applet *applet_find(const char *name)
{
    for (const struct applet *const *applet = applets; *applet; applet++)
        if (str_is((*applet)->name, name))
            return *applet;
    return NULL;
}

void applet_run(const struct applet *applet, char **args)
{
    say_as(applet->name);
    if (!applet->reports)
        status_forget();
    int code = applet->main(args);
    if (code < 0)
        stage_fail();
    exit(code);
}

void hand_over(char **argv)
{
    const struct applet *applet = applet_find(argv[0]);
    if (!applet && str_is(argv[0], "kern") && argv[1]) {
        scoped_str name = xasprintf("kern-%s", argv[1]);
        applet = applet_find(name);
        argv += applet != NULL;
    }
    was_handed_over = true;
    if (applet)
        applet_run(applet, argv + 1);
    exec_program(argv);
}

/* Until this process execs, /proc/self/exe is kern's binary on the host. An image that got it started in the
 * box, through a symlink or a "#!" line, would hold an fd to that file. */
static bool leads_out_of_box(const char *path, int scripts_left)
{
    struct statx opened, named;
    scoped_fd fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return false; /* the exec will fail too, and say why */
    /* A file of the box is found again under the name that the kernel gives it. RESOLVE_NO_MAGICLINKS would
     * be simpler, but the filter hides openat2. */
    scoped_str name = fd_path(fd);
    if (!name || statx(fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_MNT_ID, &opened) < 0 ||
        statx(AT_FDCWD, name, AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &named) < 0 ||
        opened.stx_mnt_id != named.stx_mnt_id)
        return true;
    char head[257] = "";
    scoped_fd script = S_ISREG(opened.stx_mode) ? open(name, O_RDONLY | O_CLOEXEC) : -1;
    if (script < 0 || pread(script, head, sizeof head - 1, 0) < 2 || !str_after(head, "#!"))
        return false;
    char *interpreter = head + 2 + strspn(head + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    return !scripts_left || leads_out_of_box(interpreter, scripts_left - 1);
}

/* Returns the errno of the attempt. */
static int try_exec(const char *path, char **argv)
{
    if (in_box && leads_out_of_box(path, 5))
        return EXDEV;
    execv(path, argv);
    return errno;
}

/* Where a symlink leads, through any others, if nothing is there. Otherwise NULL. */
static char *missing_target(const char *path)
{
    char target[PATH_MAX];
    scoped_str last = NULL;
    ssize_t len;
    while (access(path, F_OK) < 0 && errno == ENOENT &&
           (len = readlink(path, target, sizeof target - 1)) > 0) {
        target[len] = '\0';
        scoped_str parent = path_parent(path);
        char *next = *target == '/' ? xstrdup(target) : path_join(parent, target);
        free(last);
        path = last = next;
    }
    return str_take(&last);
}

/* `path` is where it was found, or NULL. */
static _Noreturn void exec_failed(const char *name, int cause, const char *path)
{
    scoped_str target = cause == ENOENT && path ? missing_target(path) : NULL;
    if (target)
        error_set("cannot run %s: it is a symlink to %s, which is not there%s", name, target,
                  in_box ? " in the box; mount that too, or make the link anew in the box" : "");
    else if (cause == ENOENT && path && access(path, F_OK) == 0)
        error_set("cannot run %s: the interpreter or loader that it names is missing", name);
    else if (cause == ENOENT)
        error_set("cannot run %s: not found%s", name,
                  in_box ? " in the image; check the name, or use an image that has it" : "");
    else if (cause == EXDEV)
        error_set("cannot run %s: it leads out of the box", name);
    else if (cause == ENOEXEC)
        error_set("cannot run %s: not a program for this machine; a script needs a #! line", name);
    else
        error_set("cannot run %s: %s", name, strerror(cause));
    status_exit(REPORT_EXEC_FAILED, cause == ENOENT ? 127 : 126);
}

void exec_program(char **argv)
{
    const char *name = argv[0], *search = getenv("PATH");
    chain_pass_gate();
    if (strchr(name, '/') || !*name) {
        int cause = try_exec(name, argv);
        exec_failed(name, cause, name);
    }
    int cause = ENOENT;
    const char *found = NULL;
    for (char *rest = xstrdup(search ? search : "/usr/bin:/bin"), *dir; (dir = strsep(&rest, ":"));) {
        scoped_str path = xasprintf("%s/%s", *dir ? dir : ".", name);
        if (lstat(path, &(struct stat){0}) < 0)
            continue;
        found = xstrdup(path);
        cause = try_exec(path, argv);
        if (cause != EACCES && cause != ENOENT && cause != ELOOP)
            break;
    }
    exec_failed(name, cause, found);
}

bool chain_includes(char **argv, const char *name)
{
    for (; *argv; argv++) {
        const char *base = path_base(*argv);
        if (str_is(base, name) || (str_is(base, "kern") && str_is(argv[1], str_after(name, "kern-"))))
            return true;
    }
    return false;
}

void chain_enter_box(int gate)
{
    in_box = true;
    box_gate = gate;
}

void chain_pass_gate(void)
{
    int cause = 0;
    if (box_gate >= 0 && read(box_gate, &cause, sizeof cause) != sizeof cause) {
        error_set("PID 1 did not let the program start");
        stage_fail();
    }
    if (cause) {
        error_set("confine PID 1: %s", strerror(cause));
        stage_fail();
    }
    fd_drop(&box_gate);
}

bool chain_has_earlier_stage(void)
{
    return was_handed_over || status_fd() >= 0;
}

bool chain_in_box(void)
{
    return in_box;
}

char **chain_adopt_args(int argc, char **argv)
{
    title_area = argv[0];
    title_room = (size_t)(strchr(argv[argc - 1], '\0') - argv[0]);
    strv_extend(&own_args, argv);
    return own_args.items;
}

void chain_retitle(const char *title)
{
    strncpy(title_area, title, title_room);
    prctl(PR_SET_NAME, title);
}

int exit_code_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void shell_quote(struct buf *into, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-";
    bool quoted = !*word || word[strspn(word, plain)];
    buf_add(into, "'", quoted);
    for (; *word; word++)
        buf_add(into, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buf_add(into, "'", quoted);
}
