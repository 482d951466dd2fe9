#include "supervisor/diskwatch.h"

#include <stdio.h>
#include <sys/param.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"

/* About as fast as a process can fill the page cache. */
#define WRITE_BYTES_PER_MS (2 * MIB)
#define STATX_WANTED (STATX_BASIC_STATS | STATX_BTIME)

struct tally {
    struct diskwatch *watch;
    struct strmap counted;
    int64_t grown;
    int64_t unexplained; /* bytes that the box wrote and that no file has been charged with */
    int64_t first_seen;  /* the size of the older files that this look found changed */
    int64_t deadline;
};

int64_t disk_free(int fd)
{
    struct statfs info;
    return fstatfs(fd, &info) < 0 ? 0 : (int64_t)info.f_bfree * info.f_frsize;
}

void diskwatch_add(struct diskwatch *watch, int fd, int64_t free, int64_t started)
{
    struct stat info = {0};
    fstat(fd, &info);
    for (size_t i = 0; i < watch->count; i++)
        if (watch->volumes[i].device == info.st_dev)
            free = -1;
    if (!watch->count) {
        watch->started = to_timespec(started);
        watch->look_at = watch->limit;
        watch->due = now() + 10 * MS;
    }
    struct watched_volume *volume = array_push(watch->volumes, watch->count);
    *volume = (struct watched_volume){fd, info.st_dev, free};
}

static bool since(const struct statx_timestamp *stamp, const struct timespec *start)
{
    return stamp->tv_sec > start->tv_sec ||
           (stamp->tv_sec == start->tv_sec && stamp->tv_nsec >= start->tv_nsec);
}

static void count_file(struct tally *tally, const struct statx *file)
{
    struct diskwatch *watch = tally->watch;
    char key[48];
    snprintf(key, sizeof key, "%x:%x:%llx", file->stx_dev_major, file->stx_dev_minor,
             (unsigned long long)file->stx_ino);
    if (!since(&file->stx_ctime, &watch->started) ||
        (file->stx_nlink != 1 && strmap_put(&tally->counted, key)->a++))
        return;
    int64_t size = (int64_t)file->stx_blocks * 512;
    if ((file->stx_mask & STATX_BTIME) && since(&file->stx_btime, &watch->started)) {
        tally->grown += size;
        return;
    }
    /* Nobody measured this file before the run. From its first sighting on, growth is exact. */
    struct strmap_entry *known = strmap_find(&watch->older_files, key);
    if (!known) {
        known = strmap_put(&watch->older_files, key);
        known->a = size;
    }
    tally->grown += size - known->a;
    tally->first_seen += known->a;
}

/* The box chooses how deep the tree goes, so the walk keeps its own stack, and goes back up by "..". */
static void count_tree(struct tally *tally, int top)
{
    scoped_strv pending = {0};
    scoped_fd dir = fcntl(top, F_DUPFD_CLOEXEC, 0);
    for (bool entered = true; dir >= 0 && now() < tally->deadline && tally->grown <= tally->watch->limit;) {
        scoped_dir listing = entered ? dir_open(dir, ".") : NULL;
        for (struct dirent *entry; (entry = dir_next(listing)) && now() < tally->deadline;) {
            struct statx file;
            if (statx(dir, entry->d_name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_WANTED, &file) < 0)
                continue;
            count_file(tally, &file);
            if (S_ISDIR(file.stx_mode))
                strv_add(&pending, entry->d_name);
        }
        if (!pending.count)
            return;
        scoped_str name = str_take(&pending.items[--pending.count]);
        bool down = !str_is(name, "..");
        int next = openat(dir, name, (down ? O_RDONLY : O_PATH) | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (next >= 0 && down && faccessat(next, ".", X_OK, 0) < 0)
            fd_drop(&next);
        entered = down && next >= 0;
        if (entered)
            strv_add(&pending, "..");
        if (down && next < 0) {
            /* A directory that the box has closed may hide anything that it wrote. */
            struct statx closed;
            if (errno == EACCES && statx(dir, name, AT_SYMLINK_NOFOLLOW, STATX_WANTED, &closed) == 0 &&
                since(&closed.stx_ctime, &tally->watch->started))
                tally->first_seen += tally->watch->fallen;
            continue;
        }
        fd_drop(&dir);
        dir = next;
    }
}

/* Deleted files that are still open, and how much each process has written. */
static void count_process(struct tally *tally, const struct proc *proc)
{
    char text[512];
    proc_read(proc->pid, "io", text, sizeof text);
    int64_t to_disk = keyed_number(text, "write_bytes:"), to_any = keyed_number(text, "wchar:");
    tally->unexplained += MAX(0, MAX(to_disk, to_any));

    scoped_dir fds = proc_list(proc->thread, "fd");
    for (struct dirent *entry; (entry = dir_next(fds));) {
        struct statx file;
        if (statx(dirfd(fds), entry->d_name, 0, STATX_WANTED, &file) < 0 || file.stx_nlink ||
            !S_ISREG(file.stx_mode))
            continue;
        for (size_t i = 0; i < tally->watch->count; i++)
            if (tally->watch->volumes[i].device == makedev(file.stx_dev_major, file.stx_dev_minor))
                count_file(tally, &file);
    }
}

/* Two volumes may show the same files. */
static bool shown_by_another(const struct diskwatch *watch, size_t index)
{
    scoped_str path = fd_path(watch->volumes[index].fd);
    for (size_t i = 0; path && i < watch->count; i++) {
        scoped_str other = i == index ? NULL : fd_path(watch->volumes[i].fd);
        if (other && path_within(path, other) && (i < index || !str_is(path, other)))
            return true;
    }
    return false;
}

static int64_t growth(struct diskwatch *watch, pid_t top, const struct rusage *children, int64_t deadline)
{
    struct tally tally = {watch, .deadline = deadline,
                          .unexplained = children ? children->ru_oublock * 512 : 0};
    scoped_procs procs = top ? procs_from(top) : (struct procs){0};
    for (size_t i = 0; i < procs.count; i++)
        count_process(&tally, &procs.items[i]);
    for (size_t i = 0; i < watch->count; i++) {
        struct statx file;
        if (shown_by_another(watch, i) ||
            statx(watch->volumes[i].fd, "", AT_EMPTY_PATH, STATX_WANTED, &file) < 0)
            continue;
        count_file(&tally, &file);
        if (S_ISDIR(file.stx_mode))
            count_tree(&tally, watch->volumes[i].fd);
    }
    strmap_free(&tally.counted);
    /* An older file cannot have grown by more than its size, nor than the box wrote, nor than free space
     * fell. */
    int64_t possible = MIN(tally.unexplained, watch->fallen) - tally.grown;
    return tally.grown + MAX(0, MIN(tally.first_seen, possible));
}

static void sample_free_space(struct diskwatch *watch)
{
    for (size_t i = 0; i < watch->count; i++) {
        struct watched_volume *volume = &watch->volumes[i];
        int64_t free = volume->free < 0 ? -1 : disk_free(volume->fd);
        watch->fallen += MAX(0, volume->free - free);
        volume->free = free;
    }
}

/* The fall so far stays: it only decides when to look, and the box may have begun to write already. */
void diskwatch_restart(struct diskwatch *watch, int64_t since)
{
    struct timespec tick = {0};
    clock_getres(CLOCK_REALTIME_COARSE, &tick); /* by which files are stamped */
    if (!watch->count)
        return;
    sample_free_space(watch);
    strmap_free(&watch->older_files);
    watch->started = to_timespec(since - tick.tv_nsec);
    watch->due = now() + 10 * MS;
}

bool diskwatch_exceeded(struct diskwatch *watch, pid_t top, const struct rusage *children, int64_t deadline)
{
    sample_free_space(watch);
    int64_t began = now();
    /* Space that others free meanwhile hides the fall, but not what the box itself has written. */
    bool wrote_enough = children && children->ru_oublock * 512 > watch->limit;
    if (watch->count && (watch->fallen > watch->look_at || wrote_enough)) {
        int64_t grown = growth(watch, top, children, deadline);
        if (grown > watch->limit)
            return true;
        watch->look_at = watch->fallen + watch->limit - grown;
    }
    int64_t spent = now() - began, milliseconds = (watch->look_at - watch->fallen) / WRITE_BYTES_PER_MS;
    watch->due = now() + spent + MAX(5, MIN(milliseconds, 250)) * MS;
    return false;
}
