#include "supervisor/disk_look.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/path.h"

struct disk_look *disk_look_new(const struct watched_volumes *volumes, int64_t lately, bool seeks_holes)
{
    struct disk_look *look = xcalloc(1, sizeof *look);
    *look = (struct disk_look){.volumes = volumes, .lately = lately, .seeks_holes = seeks_holes, .dir = -1};
    return look;
}

static bool has_changed(const struct disk_look *look, const struct stat *file)
{
    return from_timespec(file->st_ctim) >= look->lately;
}

/* Space that is only reserved shows as a hole. */
static int64_t written_part(int dir, const char *name, const struct stat *file)
{
    int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | (file->st_nlink ? O_NOFOLLOW : 0);
    scoped_fd fd = S_ISREG(file->st_mode) && file->st_blocks ? openat(dir, name, flags) : -1;
    int64_t hole = fd < 0 ? 0 : lseek(fd, 0, SEEK_HOLE);
    return hole > 0 ? roundup(hole, 4096) : 0;
}

static void count_file(struct disk_look *look, int dir, const char *name, const struct stat *file)
{
    look->files++;
    if (file->st_nlink != 1 && !S_ISDIR(file->st_mode)) {
        char key[48];
        snprintf(key, sizeof key, "%llx:%llx", (unsigned long long)file->st_dev,
                 (unsigned long long)file->st_ino);
        if (strmap_put(&look->counted, key)->number++)
            return;
    }
    int64_t size = (int64_t)file->st_blocks * 512;
    look->size += size;
    if (has_changed(look, file) && (look->seeks_holes || !S_ISREG(file->st_mode)))
        look->unwritten += MAX(0, size - written_part(dir, name, file));
}

static bool is_beside_volume(const struct disk_look *look, const struct stat *file)
{
    for (size_t i = 0; i < look->volumes->count; i++)
        if (look->volumes->items[i].identity.st_dev == file->st_dev)
            return true;
    return false;
}

/* AppArmor hides a file whose whole path is longer than 8 KiB. */
static void note_failed_stat(struct disk_look *look)
{
    look->is_partial |= errno == ENAMETOOLONG;
}

void disk_look_add_deleted(struct disk_look *look, const struct procs *procs)
{
    for (size_t i = 1; i < procs->count; i++) {
        scoped_dir fds = proc_list(procs->items[i].thread, "fd");
        struct stat file;
        for (struct dirent *entry; (entry = dir_next(fds));)
            if (fstatat(dirfd(fds), entry->d_name, &file, 0) < 0)
                note_failed_stat(look);
            else if (!file.st_nlink && S_ISREG(file.st_mode) && is_beside_volume(look, &file))
                count_file(look, dirfd(fds), entry->d_name, &file);
    }
}

static void count_entry(struct disk_look *look)
{
    struct stat file;
    const struct dirent *entry = dir_next(look->listing);
    if (!entry) {
        dir_drop(&look->listing);
        look->listing = NULL;
    } else if (fstatat(look->dir, entry->d_name, &file, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) == 0) {
        count_file(look, look->dir, entry->d_name, &file);
        if (S_ISDIR(file.st_mode))
            strv_add(&look->pending, entry->d_name);
    } else {
        note_failed_stat(look);
    }
}

static void go_down(struct disk_look *look, const char *name)
{
    struct stat here, closed;
    scoped_fd next = openat(look->dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (next < 0 || faccessat(next, ".", X_OK, 0) < 0 || fstat(look->dir, &here) < 0) {
        /* A directory that the box has closed may hide anything that it wrote. */
        look->is_partial |= errno != ENOENT && fstatat(look->dir, name, &closed, AT_SYMLINK_NOFOLLOW) == 0 &&
                            has_changed(look, &closed);
        return;
    }
    *array_push(look->above, look->depth) = here;
    strv_add(&look->pending, "..");
    fd_drop(&look->dir);
    look->listing = dir_open(next, ".");
    look->dir = fd_take(&next);
}

/* From a directory that has been moved, ".." could lead out of the volume. */
static void go_up(struct disk_look *look)
{
    struct stat reached;
    int next = openat(look->dir, "..", O_PATH | O_CLOEXEC);
    fd_drop(&look->dir);
    look->dir = next;
    if (next >= 0 && fstat(next, &reached) == 0 && same_file(&reached, &look->above[--look->depth]))
        return;
    look->is_partial = true;
    look->depth = 0;
    strv_free(&look->pending);
}

/* Two volumes may show the same files. */
static bool is_within_another(const struct watched_volumes *volumes, size_t index)
{
    scoped_str path = volumes->count > 1 ? fd_path(volumes->items[index].fd) : NULL;
    for (size_t i = 0; path && i < volumes->count; i++) {
        scoped_str other = fd_path(volumes->items[i].fd);
        if (other && path_within(path, other) && !str_is(path, other))
            return true;
    }
    return false;
}

static void enter_next_volume(struct disk_look *look)
{
    struct stat file;
    size_t index = look->next_volume++;
    int top = look->volumes->items[index].fd;
    if (is_within_another(look->volumes, index) || fstat(top, &file) < 0)
        return;
    count_file(look, AT_FDCWD, fd_link(top).path, &file);
    fd_drop(&look->dir);
    look->dir = fcntl(top, F_DUPFD_CLOEXEC, 0);
    look->listing = dir_open(top, ".");
    look->is_partial |= !look->listing && errno != ENOENT && S_ISDIR(file.st_mode);
}

bool disk_look_step(struct disk_look *look)
{
    look->steps++;
    for (int64_t until = now() + DISK_LOOK_STEP; now() < until;) {
        if (look->listing) {
            count_entry(look);
        } else if (look->pending.count) {
            scoped_str name = str_take(&look->pending.items[--look->pending.count]);
            if (str_is(name, ".."))
                go_up(look);
            else
                go_down(look, name);
        } else if (look->next_volume < look->volumes->count) {
            enter_next_volume(look);
        } else {
            return true;
        }
    }
    return false;
}

void disk_look_free(struct disk_look *look)
{
    if (!look)
        return;
    dir_drop(&look->listing);
    fd_drop(&look->dir);
    strv_free(&look->pending);
    strmap_free(&look->counted);
    free(look->above);
    free(look);
}
