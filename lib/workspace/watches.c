/* A user's instances and watches are few, and their editor needs some too. So all of a user's kern processes
 * draw on SHARES shares, which together are half of the watches. A share is held by binding an abstract
 * socket of its name, which the kernel gives back however the process ends. Nothing listens on it. */
#include "workspace/watches.h"

#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/vfs.h>

#include "base/fd.h"
#include "base/mountinfo.h"
#include "base/path.h"

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e
/* Files get the same, so that a directory which takes a file's place just then loses no event. */
#define EVENTS                                                                                               \
    (IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF | IN_OPEN | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE)

enum {
    SHARES = 32,
    OWN_SHARES_MAX = SHARES / 2,
    ENTRIES_PER_WATCH = 8 /* hard links share a watch, and thousands under one key would choke the table */
};

struct watches {
    const char *path;
    int inotify, mountinfo;
    bool has_mounts; /* beneath the workspace */
    struct entry_set *entries;
    size_t count, limit, per_share;
    int shares[OWN_SHARES_MAX];
    size_t shares_held, shares_offered;
};

bool is_local_filesystem(int fd)
{
    static const uint32_t local[] = {
        EXT4_SUPER_MAGIC, TMPFS_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC,
        F2FS_SUPER_MAGIC, RAMFS_MAGIC, ZFS_MAGIC,       BCACHEFS_MAGIC};
    struct statfs filesystem;
    if (fstatfs(fd, &filesystem) < 0)
        return false;
    for (size_t i = 0; i < COUNT(local); i++)
        if ((uint32_t)filesystem.f_type == local[i])
            return true;
    return false;
}

/* The host has a limit, and so has this user namespace. */
static size_t user_limit(const char *what)
{
    char host_path[64], own_path[64], host[32], own[32];
    snprintf(host_path, sizeof host_path, "/proc/sys/fs/inotify/max_user_%s", what);
    snprintf(own_path, sizeof own_path, "/proc/sys/user/max_inotify_%s", what);
    size_t limit = read_small(AT_FDCWD, host_path, host, sizeof host) > 0 ? strtoul(host, NULL, 10) : 0;
    return read_small(AT_FDCWD, own_path, own, sizeof own) > 0 ? MIN(limit, strtoul(own, NULL, 10)) : limit;
}

static bool take_share(struct watches *watches)
{
    scoped_fd holder = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* Half are kept for first shares, so that a few large workspaces leave something for the others. */
    size_t first = watches->shares_held ? watches->shares_offered / 2 : 0;
    for (size_t share = first; holder >= 0 && share < watches->shares_offered; share++) {
        struct sockaddr_un name = {.sun_family = AF_UNIX};
        int len =
            snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "kern-watches-%u-%zu", geteuid(), share);
        if (bind(holder, (struct sockaddr *)&name, offsetof(struct sockaddr_un, sun_path) + 1 + len) == 0) {
            watches->shares[watches->shares_held++] = fd_take(&holder);
            return true;
        }
    }
    return false;
}

static bool has_mounts_beneath(const char *path)
{
    scoped_str text = mountinfo_read();
    struct mount_line line;
    for (char *cursor = text; text && mountinfo_next(&cursor, &line);)
        if (path_within(line.point, path) && !str_is(line.point, path))
            return true;
    return !text;
}

struct watches *watches_open(const char *path, size_t most)
{
    struct watches *watches = xcalloc(1, sizeof *watches);
    *watches = (struct watches){.path = path, .inotify = -1, .mountinfo = -1};
    watches->per_share = user_limit("watches") / 2 / SHARES;
    watches->limit = MIN(most, watches->per_share * OWN_SHARES_MAX);
    /* Each instance needs a share, so together they are at most a quarter of the user's. */
    size_t instances = user_limit("instances") / 4;
    watches->shares_offered = MIN(instances, SHARES);
    if (!watches->limit || !take_share(watches) ||
        (watches->mountinfo = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC)) < 0 ||
        (watches->inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) < 0) {
        watches_close(watches);
        return NULL;
    }
    watches->has_mounts = has_mounts_beneath(path);
    return watches;
}

void watches_close(struct watches *watches)
{
    size_t cursor = 0;
    for (struct entry *entry; (entry = entry_set_next(watches->entries, &cursor));)
        entry->watch = 0;
    free(watches->entries);
    fd_drop(&watches->inotify);
    fd_drop(&watches->mountinfo);
    while (watches->shares_held)
        close(watches->shares[--watches->shares_held]);
    free(watches);
}

int watches_fd(const struct watches *watches)
{
    return watches->inotify;
}

size_t watches_limit(const struct watches *watches)
{
    return watches->limit;
}

static uint64_t watch_hash(const struct entry *entry)
{
    return keyed_hash(&entry->watch, sizeof entry->watch);
}

static size_t entries_of(const struct watches *watches, int watch, struct entry *found[ENTRIES_PER_WATCH])
{
    size_t count = 0;
    uint64_t cursor = keyed_hash(&watch, sizeof watch);
    for (struct entry *entry; (entry = entry_set_probe(watches->entries, &cursor));)
        if (entry->watch == watch)
            found[count++] = entry;
    return count;
}

static void detach(struct watches *watches, struct entry *entry)
{
    entry_set_remove(&watches->entries, entry, watch_hash);
    entry->watch = 0;
}

void watches_remove(struct watches *watches, struct entry *entry)
{
    struct entry *sharing[ENTRIES_PER_WATCH];
    if (!entry->watch)
        return;
    if (entries_of(watches, entry->watch, sharing) == 1) {
        inotify_rm_watch(watches->inotify, entry->watch);
        watches->count--;
    }
    detach(watches, entry);
}

static bool has_room(struct watches *watches)
{
    return watches->count < watches->limit &&
           (watches->count < watches->shares_held * watches->per_share || take_share(watches));
}

int watches_add(struct watches *watches, struct entry *entry, int dir)
{
    if (!entry->watch && !has_room(watches)) {
        errno = ENOSPC;
        return -1;
    }
    char path[sizeof(struct fd_link) + PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", fd_link(dir).path, entry->is_dir ? "" : entry->name);
    /* A file that is written all the time would fill the queue, by turns with its directory's watch. */
    uint32_t flags = entry->is_dir ? IN_ONLYDIR : IN_DONT_FOLLOW | IN_ONESHOT;
    int watch = inotify_add_watch(watches->inotify, path, EVENTS | flags), cause = errno;
    if (watch == entry->watch)
        return 0;
    watches_remove(watches, entry);
    struct entry *sharing[ENTRIES_PER_WATCH];
    size_t sharers = watch < 0 ? 0 : entries_of(watches, watch, sharing);
    if (watch < 0 || sharers == ENTRIES_PER_WATCH) {
        errno = watch < 0 ? cause : EMLINK;
        return -1;
    }
    watches->count += !sharers;
    entry->watch = watch;
    entry_set_add(&watches->entries, entry, watch_hash);
    return 1;
}

static void dispatch(struct watches *watches, const struct inotify_event *event, watch_handler *handle,
                     void *context)
{
    struct entry *entries[ENTRIES_PER_WATCH];
    size_t count = entries_of(watches, event->wd, entries);
    bool ended = count && (event->mask & IN_IGNORED || !entries[0]->is_dir);
    watches->count -= ended;
    for (size_t i = 0; i < count; i++) {
        if (ended)
            detach(watches, entries[i]);
        handle(context, entries[i], event);
    }
}

bool watches_read(struct watches *watches, watch_handler *handle, void *context)
{
    _Alignas(struct inotify_event) char batch[16384];
    int left = 0; /* a box may raise events faster than they are read */
    bool whole = ioctl(watches->inotify, FIONREAD, &left) == 0;
    for (ssize_t got; left > 0 && (got = read(watches->inotify, batch, sizeof batch)) > 0; left -= (int)got)
        for (ssize_t offset = 0; offset < got;) {
            const struct inotify_event *event = (const void *)(batch + offset);
            offset += (ssize_t)(sizeof *event + event->len);
            whole &= !(event->mask & IN_Q_OVERFLOW);
            dispatch(watches, event, handle, context);
        }
    return whole && left <= 0;
}

struct watch_news watches_poll(struct watches *watches)
{
    struct pollfd fds[] = {{watches->inotify, POLLIN, 0}, {watches->mountinfo, POLLPRI, 0}};
    bool failed = poll(fds, COUNT(fds), 0) < 0;
    struct watch_news news = {.events = failed || fds[0].revents};
    if (failed || fds[1].revents) {
        news.mounts = watches->has_mounts;
        watches->has_mounts = has_mounts_beneath(watches->path);
        news.mounts |= watches->has_mounts;
    }
    return news;
}
