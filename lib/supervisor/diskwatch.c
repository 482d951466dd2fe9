#include "supervisor/diskwatch.h"

#include <stdio.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"

/* About as fast as a process can fill the page cache. */
#define WRITE_BYTES_PER_MS (2 * MIB)
#define STATX_WANTED (STATX_BASIC_STATS | STATX_BTIME)

#define STEP MS
/* How long the verdict waits for a look. */
#define LAST_LOOK_MAX (10 * SECOND)

struct look {
    struct diskwatch *watch;
    struct strmap counted;
    int64_t grown;
    int64_t unexplained; /* bytes that the box wrote and that no file has been charged with */
    int64_t first_seen;  /* the size of the older files that this look found changed */
    int64_t began;
    bool is_last;

    /* The box chooses how deep the tree goes, so the walk keeps its own stack, and goes back up by "..". */
    size_t next_volume;
    int dir;
    DIR *listing; /* of `dir`, until it is read */
    struct strv pending;
};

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

static void count_file(struct look *look, const struct statx *file)
{
    struct diskwatch *watch = look->watch;
    char key[48];
    snprintf(key, sizeof key, "%x:%x:%llx", file->stx_dev_major, file->stx_dev_minor,
             (unsigned long long)file->stx_ino);
    if (!since(&file->stx_ctime, &watch->started) ||
        (file->stx_nlink != 1 && strmap_put(&look->counted, key)->number++))
        return;
    int64_t size = (int64_t)file->stx_blocks * 512;
    if ((file->stx_mask & STATX_BTIME) && since(&file->stx_btime, &watch->started)) {
        look->grown += size;
        return;
    }
    /* Nobody measured this file before the run. From its first sighting on, growth is exact. */
    struct strmap_entry *known = strmap_find(&watch->older_files, key);
    if (!known) {
        known = strmap_put(&watch->older_files, key);
        known->number = size;
    }
    look->grown += size - known->number;
    look->first_seen += known->number;
}

static void count_entry(struct look *look)
{
    struct statx file;
    const struct dirent *entry = dir_next(look->listing);
    if (!entry) {
        closedir(look->listing);
        look->listing = NULL;
    } else if (statx(look->dir, entry->d_name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_WANTED, &file) ==
               0) {
        count_file(look, &file);
        if (S_ISDIR(file.stx_mode))
            strv_add(&look->pending, entry->d_name);
    }
}

static void change_dir(struct look *look)
{
    scoped_str name = str_take(&look->pending.items[--look->pending.count]);
    bool down = !str_is(name, "..");
    int next = openat(look->dir, name, (down ? O_RDONLY : O_PATH) | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (next >= 0 && down && faccessat(next, ".", X_OK, 0) < 0)
        fd_drop(&next);
    if (down && next < 0) {
        /* A directory that the box has closed may hide anything that it wrote. */
        struct statx closed;
        if (errno == EACCES && statx(look->dir, name, AT_SYMLINK_NOFOLLOW, STATX_WANTED, &closed) == 0 &&
            since(&closed.stx_ctime, &look->watch->started))
            look->first_seen += look->watch->fallen;
        return;
    }
    fd_drop(&look->dir);
    look->dir = next;
    if (down) {
        strv_add(&look->pending, "..");
        look->listing = dir_open(next, ".");
    }
}

/* Deleted files that are still open, and how much each process has written. */
static void count_process(struct look *look, const struct proc *proc)
{
    char text[512];
    proc_read(proc->pid, "io", text, sizeof text);
    int64_t to_disk = keyed_number(text, "write_bytes:"), to_any = keyed_number(text, "wchar:");
    look->unexplained += MAX(0, MAX(to_disk, to_any));

    scoped_dir fds = proc_list(proc->thread, "fd");
    for (struct dirent *entry; (entry = dir_next(fds));) {
        struct statx file;
        if (statx(dirfd(fds), entry->d_name, 0, STATX_WANTED, &file) < 0 || file.stx_nlink ||
            !S_ISREG(file.stx_mode))
            continue;
        for (size_t i = 0; i < look->watch->count; i++)
            if (look->watch->volumes[i].device == makedev(file.stx_dev_major, file.stx_dev_minor))
                count_file(look, &file);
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

static void enter_next_volume(struct look *look)
{
    struct statx file;
    size_t index = look->next_volume++;
    int top = look->watch->volumes[index].fd;
    if (shown_by_another(look->watch, index) || statx(top, "", AT_EMPTY_PATH, STATX_WANTED, &file) < 0)
        return;
    count_file(look, &file);
    fd_drop(&look->dir);
    look->dir = fcntl(top, F_DUPFD_CLOEXEC, 0);
    look->listing = dir_open(top, ".");
}

static void begin_look(struct diskwatch *watch, pid_t top, int64_t bytes_written)
{
    watch->look = xcalloc(1, sizeof *watch->look);
    *watch->look = (struct look){watch, .unexplained = bytes_written, .began = now(), .dir = -1};
    scoped_procs procs = top ? procs_from(top) : (struct procs){0};
    for (size_t i = 0; i < procs.count; i++)
        count_process(watch->look, &procs.items[i]);
}

static void drop_look(struct diskwatch *watch)
{
    struct look *look = watch->look;
    if (!look)
        return;
    dir_drop(&look->listing);
    fd_drop(&look->dir);
    strv_free(&look->pending);
    strmap_free(&look->counted);
    free(look);
    watch->look = NULL;
}

/* Returns whether it has seen enough. */
static bool take_step(struct look *look)
{
    for (int64_t until = now() + STEP; now() < until;) {
        if (look->grown > look->watch->limit)
            return true;
        if (look->listing)
            count_entry(look);
        else if (look->pending.count)
            change_dir(look);
        else if (look->next_volume < look->watch->count)
            enter_next_volume(look);
        else
            return true;
    }
    return look->is_last && now() > look->began + LAST_LOOK_MAX;
}

static int64_t growth(const struct look *look)
{
    /* An older file cannot have grown by more than its size, nor than the box wrote, nor than free space
     * fell. */
    int64_t possible = MIN(look->unexplained, look->watch->fallen) - look->grown;
    return look->grown + MAX(0, MIN(look->first_seen, possible));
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
    drop_look(watch);
    strmap_free(&watch->older_files);
    watch->started = to_timespec(since - tick.tv_nsec);
    watch->due = now() + 10 * MS;
}

static enum disk_finding check(struct diskwatch *watch, pid_t top, int64_t bytes_written, bool is_last)
{
    if (!watch->look) {
        sample_free_space(watch);
        /* Space that others free meanwhile hides the fall, but not what the box itself has written. */
        if (watch->count && (watch->fallen > watch->look_at || bytes_written > watch->limit)) {
            begin_look(watch, top, bytes_written);
            watch->look->is_last = is_last;
        }
    }
    int64_t spent = 0;
    watch->due = now();
    if (watch->look) {
        if (!take_step(watch->look))
            return DISK_STILL_LOOKING;
        int64_t grown = growth(watch->look);
        spent = now() - watch->look->began;
        drop_look(watch);
        if (grown > watch->limit)
            return DISK_OVER_CAP;
        watch->look_at = watch->fallen + watch->limit - grown;
    }
    int64_t milliseconds = (watch->look_at - watch->fallen) / WRITE_BYTES_PER_MS;
    watch->due = now() + spent + MAX(5, MIN(milliseconds, 250)) * MS;
    return DISK_WITHIN_CAP;
}

enum disk_finding diskwatch_sample(struct diskwatch *watch, pid_t top)
{
    return watch->look && watch->look->is_last ? DISK_STILL_LOOKING : check(watch, top, 0, false);
}

enum disk_finding diskwatch_settle(struct diskwatch *watch, pid_t top, int64_t bytes_written)
{
    /* One that began earlier has passed files that have grown since. */
    if (watch->look && !watch->look->is_last)
        drop_look(watch);
    return check(watch, top, bytes_written, true);
}

void diskwatch_free(struct diskwatch *watch)
{
    drop_look(watch);
    for (size_t i = 0; i < watch->count; i++)
        close(watch->volumes[i].fd);
    free(watch->volumes);
    strmap_free(&watch->older_files);
}
