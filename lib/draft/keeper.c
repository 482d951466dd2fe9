#include "draft/keeper.h"

#include <linux/openat2.h>
#include <poll.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/host_policy.h"
#include "base/id_map.h"
#include "base/packet.h"
#include "base/path.h"
#include "base/spawn.h"
#include "draft/covers.h"
#include "guard/lookout.h"
#include "rootfs/mount.h"
#include "spec/draft_link.h"

struct keeper {
    int dir, folder, covers, overlay;
    struct lookout *lookout;
    struct guards guards;
    struct pollfd *fds; /* the listener, and then each user */
    size_t fd_count;
};

/* Root does without a user namespace, in which it could not copy up the files of other owners. */
static int enter_namespace(void)
{
    scoped_fd proc = open("/proc", O_PATH | O_CLOEXEC);
    if (unshare(CLONE_NEWNS) < 0 &&
        (enter_user_namespace(proc, (struct ids){geteuid(), getegid()}) < 0 || unshare(CLONE_NEWNS) < 0))
        return -1;
    return mounts_make_private();
}

/* It is volatile, or each file would be synced as it is copied up, and the whole filesystem at the end. */
static int mount_overlay(struct keeper *keeper, const struct draft *draft)
{
    if (enter_namespace() < 0) {
        error_set("make a namespace for the draft of %s: %m", draft->folder);
        return host_explain(errno);
    }
    scoped_fd scratch = mount_new_tmpfs("700", 0);
    if ((keeper->dir = open(draft->path, O_PATH | O_CLOEXEC)) < 0 || remove_tree(keeper->dir, "work") < 0 ||
        (keeper->folder = open_restricted(AT_FDCWD, draft->folder, O_PATH, RESOLVE_NO_SYMLINKS)) < 0 ||
        (mkdirat(keeper->dir, "mounts", 0700) < 0 && errno != EEXIST) ||
        mount_attach(scratch, keeper->dir, "mounts") < 0 ||
        (keeper->covers = make_dirs(scratch, "covers", 0755)) < 0 || mkdirat(scratch, "view", 0755) < 0)
        return fail("prepare the draft of %s: %m", draft->folder);
    scoped_str lower = xasprintf("%s:%s", fd_link(keeper->covers).path, fd_link(keeper->folder).path);
    keeper->overlay = mount_new_overlay(lower, keeper->dir, DRAFT_CHANGES, true);
    if (mount_attach(keeper->overlay, scratch, "view") < 0)
        return fail("a draft needs overlayfs, which cannot be mounted on %s: %m; copy the folder to a local "
                    "Linux filesystem",
                    draft->folder);
    return 0;
}

/* Returns a file with the guards. */
static int refresh(struct keeper *keeper)
{
    struct stat root;
    struct guards before = keeper->guards;
    scoped_buf packed = {0};
    keeper->guards = (struct guards){0};
    if (lookout_look(keeper->lookout, 0, &keeper->guards) < 0 ||
        covers_update(keeper->covers, keeper->folder, &before, &keeper->guards) < 0) {
        guards_free(&keeper->guards);
        keeper->guards = before;
        return -1;
    }
    guards_free(&before);
    if (fstat(keeper->overlay, &root) == 0 && (root.st_mode & 0700) != 0700) /* code has closed it */
        chmod(fd_link(keeper->overlay).path, (root.st_mode & 01777) | 0700);
    guards_pack(&keeper->guards, &packed);
    return mount_drop_caches(keeper->overlay) < 0 ? -1 : memory_file(&packed);
}

/* Returns whether the user is still there. */
static bool answer(struct keeper *keeper, int user)
{
    enum draft_question question;
    if (recv(user, &question, sizeof question, 0) != sizeof question)
        return false;
    scoped_fd fd = question == ASK_MOUNT ? mount_clone(keeper->overlay, "", MOUNT_PLAIN) : refresh(keeper);
    int cause = fd < 0 ? errno : 0;
    return packet_send(user,
                       &(struct packet){.head = &cause, sizeof cause, .fds = {fd}, .fd_count = fd >= 0}) == 0;
}

static void add_fd(struct keeper *keeper, int fd)
{
    if (fd >= 0)
        *array_push(keeper->fds, keeper->fd_count) = (struct pollfd){fd, POLLIN, 0};
}

/* Returns with the last user's socket still open. */
static void serve(struct keeper *keeper)
{
    while (poll(keeper->fds, keeper->fd_count, -1) >= 0 || errno == EINTR) {
        if (keeper->fds[0].revents)
            add_fd(keeper, accept4(keeper->fds[0].fd, NULL, NULL, SOCK_CLOEXEC));
        for (size_t i = keeper->fd_count; --i > 0;) {
            if (!keeper->fds[i].revents || answer(keeper, keeper->fds[i].fd))
                continue;
            if (keeper->fd_count == 2)
                return;
            close(keeper->fds[i].fd);
            keeper->fds[i] = keeper->fds[--keeper->fd_count];
        }
    }
}

static int listen_at(int dir)
{
    struct sockaddr_un address = draft_link_address(dir);
    scoped_fd listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    unlink(address.sun_path);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return fail("listen for the users of a draft: %m");
    return fd_take(&listener);
}

/* Its first word to its starter is an error's text, which is empty if all is well. */
static _Noreturn void keep(const struct draft *draft, int starter, int lock)
{
    struct keeper keeper = {.lookout = lookout_new(draft->folder, NULL, true)};
    umask(0);
    fd_limit_raise();
    int listener =
        !keeper.lookout || chdir("/") < 0 || mount_overlay(&keeper, draft) < 0 ? -1 : listen_at(keeper.dir);
    const char *error = listener < 0 ? last_error() : "";
    if (send(starter, error, strlen(error) + 1, MSG_NOSIGNAL) < 0 || listener < 0)
        _exit(1);
    add_fd(&keeper, listener);
    add_fd(&keeper, starter);
    serve(&keeper);
    /* Before the last user hears that this is over. */
    mount_detach(keeper.overlay);
    close(keeper.overlay);
    remove_tree(keeper.dir, "work");
    close(listener);
    close(lock);
    _exit(0);
}

int draft_keeper_start(struct draft *draft)
{
    int ends[2];
    char error[ERROR_MAX] = "the process that mounts the draft has ended";
    scoped_fd lock = lock_file(draft->dir, KEEPER_LOCK, LOCK_EX | LOCK_NB);
    if (lock < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return errno == EWOULDBLOCK ? 0 : fail("mount the draft of %s: %m", draft->folder);
    scoped_fd ours = ends[0];
    pid_t between = spawn(&(struct spawn){NO_STDIO, {ends[1], lock}, "kern-draft", .own_session = true});
    if (between == 0 && fork() == 0)
        keep(draft, ends[1], lock);
    if (between == 0)
        _exit(0);
    close(ends[1]);
    if (between < 0)
        return fail("mount the draft of %s: %m", draft->folder);
    waitpid(between, NULL, 0);
    if (TEMP_FAILURE_RETRY(recv(ours, error, sizeof error, 0)) <= 0 || *error)
        return fail("%s", error);
    draft->keeper = fd_take(&ours);
    return 0;
}
