/* The status of every file is compared before and after. Its ctime gives a change away, since no program can
 * set that. But a clock ticks: a file last changed in the present tick can change again and keep its ctime.
 * Such a file's contents are compared too, or, where that would take longer, the tick is waited out. */
#include "workspace/changes.h"

#include <linux/magic.h>
#include <sys/param.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/fd.h"
#include "workspace/walk.h"

#define WHOLE_SECONDS_TICK (2 * SECOND)

enum {
    CHANGES_MAX = 100000,
    COPIES_MAX = 1 << 20,
    COPY_COST = 4096 /* what opening a file is worth, in bytes */
};

struct known {
    size_t path; /* in `bytes` */
    size_t copy; /* of its contents, in `bytes`; 0 for none */
    uint64_t inode;
    int64_t size, ctime;
    struct timespec mtime;
};

struct tracker {
    int workspace;
    bool local;          /* its filesystem is known to stamp a directory when an entry is added */
    int64_t empty_at;    /* while the workspace has this ctime, it is empty; 0 if that is not known */
    struct known *files; /* in the order of the walk */
    size_t count;
    struct buf bytes;
    bool incomplete;
    int64_t began, settled; /* by the clock that stamps files */
    int64_t copied;
};

struct comparison {
    const struct tracker *tracker;
    size_t next;     /* an unchanged tree is walked in the same order, and needs no search */
    size_t *by_path; /* made when first needed. Code could choose names that choke a hash table */
    struct changes changes;
};

static int64_t ctime_of(const struct stat *info)
{
    return (int64_t)((uint64_t)info->st_ctim.tv_sec * SECOND + (uint64_t)info->st_ctim.tv_nsec);
}

/* From when on a change is sure to get another ctime. */
static int64_t tick_end(const struct stat *info)
{
    return ctime_of(info) + (info->st_ctim.tv_nsec ? 1 : WHOLE_SECONDS_TICK);
}

static int read_contents(const struct walk_entry *entry, struct buf *into)
{
    struct stat info;
    size_t start = into->len, size = (size_t)entry->info.st_size;
    scoped_fd fd = openat(entry->dir, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode) || read_all(fd, into, size) < 0)
        return -1;
    return into->len - start == size ? 0 : -1;
}

static void guard_fresh(struct tracker *tracker, const struct walk_entry *entry, struct known *file)
{
    int64_t end = tick_end(&entry->info);
    if (end <= tracker->began || end > clock_read(CLOCK_REALTIME) + WHOLE_SECONDS_TICK)
        return;
    size_t copy = tracker->bytes.len;
    tracker->copied += MIN(file->size, COPIES_MAX) + COPY_COST;
    if (tracker->copied <= COPIES_MAX && read_contents(entry, &tracker->bytes) == 0)
        file->copy = copy;
    else
        tracker->settled = MAX(tracker->settled, end);
}

static int remember(const struct walk_entry *entry, void *context)
{
    struct tracker *tracker = context;
    const struct stat *info = &entry->info;
    tracker->empty_at = 0;
    if (!S_ISREG(info->st_mode))
        return 0;
    struct known *file = array_push(tracker->files, tracker->count);
    *file = (struct known){tracker->bytes.len, 0, info->st_ino, info->st_size, ctime_of(info), info->st_mtim};
    buf_add(&tracker->bytes, entry->path, strlen(entry->path) + 1);
    guard_fresh(tracker, entry, file);
    return 0;
}

struct tracker *tracker_new(int workspace)
{
    struct tracker *tracker = xcalloc(1, sizeof *tracker);
    struct statfs fs;
    tracker->workspace = workspace;
    tracker->local =
        fstatfs(workspace, &fs) == 0 &&
        (fs.f_type == EXT4_SUPER_MAGIC || fs.f_type == TMPFS_MAGIC || fs.f_type == XFS_SUPER_MAGIC ||
         (uint32_t)fs.f_type == BTRFS_SUPER_MAGIC || fs.f_type == OVERLAYFS_SUPER_MAGIC);
    return tracker;
}

static void forget(struct tracker *tracker)
{
    free(tracker->files);
    buf_free(&tracker->bytes);
    *tracker = (struct tracker){
        .workspace = tracker->workspace, .local = tracker->local, .empty_at = tracker->empty_at};
}

/* The usual case, in one syscall. If it is not so, `empty_at` is what the coming walk may prove. */
static bool is_still_empty(struct tracker *tracker)
{
    struct stat info;
    bool usable =
        tracker->local && fstat(tracker->workspace, &info) == 0 && tick_end(&info) <= tracker->began;
    int64_t known = tracker->empty_at;
    tracker->empty_at = usable ? ctime_of(&info) : 0;
    return known && known == tracker->empty_at;
}

void tracker_begin(struct tracker *tracker)
{
    forget(tracker);
    tracker->began = clock_read(CLOCK_REALTIME_COARSE);
    if (is_still_empty(tracker))
        return;
    struct walk walk = {tracker->workspace, remember, tracker, WALK_BUDGET, false};
    walk_tree(&walk, "");
    if ((tracker->incomplete = walk.incomplete))
        tracker->empty_at = 0;
    /* The limit is for a clock that is set back meanwhile. */
    for (int64_t limit = now() + WHOLE_SECONDS_TICK;
         clock_read(CLOCK_REALTIME_COARSE) < tracker->settled && now() < limit;)
        nap(MS / 2);
}

static const char *path_at(const struct tracker *tracker, size_t index)
{
    return tracker->bytes.data + tracker->files[index].path;
}

static int index_order(const void *a, const void *b, void *tracker)
{
    return strcmp(path_at(tracker, *(const size_t *)a), path_at(tracker, *(const size_t *)b));
}

static const struct known *find(struct comparison *state, const char *path)
{
    const struct tracker *tracker = state->tracker;
    if (state->next < tracker->count && str_is(path_at(tracker, state->next), path))
        return &tracker->files[state->next++];
    if (!state->by_path && tracker->count) {
        state->by_path = xcalloc(tracker->count, sizeof *state->by_path);
        for (size_t i = 0; i < tracker->count; i++)
            state->by_path[i] = i;
        qsort_r(state->by_path, tracker->count, sizeof *state->by_path, index_order, (void *)tracker);
    }
    for (size_t low = 0, high = tracker->count; low < high;) {
        size_t middle = (low + high) / 2, index = state->by_path[middle];
        int order = strcmp(path, path_at(tracker, index));
        if (order == 0) {
            state->next = index + 1;
            return &tracker->files[index];
        }
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

static bool is_unchanged(const struct tracker *tracker, const struct known *old,
                         const struct walk_entry *entry)
{
    const struct stat *info = &entry->info;
    if (old->inode != info->st_ino || old->size != info->st_size || old->ctime != ctime_of(info) ||
        old->mtime.tv_sec != info->st_mtim.tv_sec || old->mtime.tv_nsec != info->st_mtim.tv_nsec)
        return false;
    scoped_buf contents = {0};
    return !old->copy || (read_contents(entry, &contents) == 0 &&
                          memcmp(contents.data, tracker->bytes.data + old->copy, contents.len) == 0);
}

static int compare(const struct walk_entry *entry, void *context)
{
    struct comparison *state = context;
    const struct tracker *tracker = state->tracker;
    if (!S_ISREG(entry->info.st_mode))
        return 0;
    const struct known *old = find(state, entry->path);
    if (old && is_unchanged(tracker, old, entry))
        return 0;
    if (!old && tracker->incomplete && tick_end(&entry->info) <= tracker->began)
        return 0; /* it was there, out of sight */
    if (state->changes.count == CHANGES_MAX)
        return -1;
    *array_push(state->changes.items, state->changes.count) =
        (struct change){xstrdup(entry->path), entry->info.st_size, !old};
    return 0;
}

static int change_order(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

void changes_sort(struct changes *changes)
{
    if (!changes->count)
        return;
    qsort(changes->items, changes->count, sizeof *changes->items, change_order);
    /* A directory that changes while it is read can give a name twice. */
    size_t kept = 1;
    for (size_t i = 1; i < changes->count; i++)
        if (str_is(changes->items[i].path, changes->items[kept - 1].path))
            free(changes->items[i].path);
        else
            changes->items[kept++] = changes->items[i];
    changes->count = kept;
}

struct changes tracker_end(struct tracker *tracker)
{
    struct comparison state = {.tracker = tracker};
    if (tracker->empty_at && is_still_empty(tracker))
        return state.changes;
    tracker->empty_at = 0;
    struct walk walk = {tracker->workspace, compare, &state, WALK_BUDGET, false};
    state.changes.incomplete = walk_tree(&walk, "") < 0 || walk.incomplete || tracker->incomplete;
    free(state.by_path);
    forget(tracker);
    changes_sort(&state.changes);
    return state.changes;
}

void tracker_free(struct tracker *tracker)
{
    if (tracker)
        forget(tracker);
    free(tracker);
}

void changes_free(struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        free(changes->items[i].path);
    free(changes->items);
    *changes = (struct changes){0};
}
