/* A survey looks at the entries that wait for it, and only a file's status says whether it has changed.
 * A directory with no watch always waits, and all beneath it is listed each time: with no inotify, that is
 * a walk of the whole tree. In a watched directory a file waits after an event, and for as long as it could
 * change without one. */
#include "workspace/survey.h"

#include <linux/openat2.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/name_reader.h"
#include "base/path.h"
#include "workspace/file_stamp.h"
#include "workspace/open_files.h"
#include "workspace/survey_events.h"
#include "workspace/walk.h"
#include "workspace/watches.h"

#define RETRY_AFTER (60 * SECOND)

enum {
    STAT_COST = 8,
    DIR_COST = 4 * STAT_COST,
    KNOWN_OPEN_COST = 1,              /* another search is likely to find the same, so it is less urgent */
    SMALL_TREE_COST = 16 * STAT_COST, /* such a tree is always walked */
    WATCHING_COST = 2000 * STAT_COST, /* to open and close an instance */
    SEARCH_COST_MIN = 500 * STAT_COST,

    OPEN_BYTES = 4096, /* what opening a file is worth, in bytes hashed */
    ENTRIES_MAX = WALK_BUDGET / WALK_ENTRY_COST,
    LOOKS_BETWEEN_READS = 512 /* a survey raises events too, as it opens directories */
};

/* What lasts for one survey. */
struct round {
    struct survey *survey;
    enum survey_purpose purpose;
    struct entry_list queue;
    const struct entry *parent; /* of the file last looked at */
    int parent_fd;
    bool searched; /* whether `open_files` holds anything */
    struct open_files open_files;
    bool events_were_lost, out_of_watches;
    int64_t budget_spent, hashed_bytes;
    int64_t settled; /* when the files that were not hashed can no longer change under the same stamp */
};

void survey_init(struct survey *survey, const char *path)
{
    *survey = (struct survey){
        .path = xstrdup(path), .root = -1, .watches_max = SIZE_MAX, .search_cost = SEARCH_COST_MIN};
    index_init(&survey->index);
}

void survey_free(struct survey *survey)
{
    if (survey->watches)
        watches_close(survey->watches);
    index_free(&survey->index);
    fd_drop(&survey->root);
    free(survey->waiting.items);
    free(survey->path);
}

static void enqueue(struct round *round, struct entry *entry)
{
    if (!entry->queued)
        entry_list_add(&round->queue, entry);
    entry->queued = true;
}

static void enqueue_listing(struct round *round, struct entry *dir)
{
    dir->must_list = true;
    enqueue(round, dir);
}

static void forget(struct survey *survey, struct entry *entry)
{
    size_t cursor = 0;
    if (entry->is_dir && entry->stamp)
        for (struct entry *child; (child = entry_set_next(entry->children, &cursor));)
            forget(survey, child);
    survey->links_in_doubt |= entry->new_name;
    entry->new_name = false;
    watches_remove(survey->watches, entry);
    index_change(&survey->index, entry, 0, 0);
}

/* Returns whether the entry's watch is new, so that what happened before it raised no event. */
static bool set_watch(struct round *round, struct entry *entry, int dir, bool wanted)
{
    if (!wanted || round->out_of_watches) {
        watches_remove(round->survey->watches, entry);
        return false;
    }
    int result = watches_add(round->survey->watches, entry, dir);
    round->out_of_watches = result < 0 && (errno == ENOSPC || errno == ENOMEM);
    return result > 0;
}

static bool is_fresh(const struct survey *survey, const struct statx *info)
{
    return tick_end(info) > survey->began &&
           tick_end(info) <= clock_read(CLOCK_REALTIME) + WHOLE_SECONDS_TICK;
}

/* Returns whether the file has changed. */
static bool record_state(struct round *round, struct entry *file, int dir, const struct statx *info)
{
    uint64_t stamp = stamp_of(info);
    bool fresh = is_fresh(round->survey, info), must_compare = file->stamp == stamp && file->contents;
    bool must_guard = fresh && round->purpose == FOR_A_BEGINNING;
    file->size = (int64_t)info->stx_size;
    if (must_guard)
        round->hashed_bytes += MIN(file->size, HASHED_BYTES_MAX) + OPEN_BYTES;
    uint32_t contents = must_compare || (must_guard && round->hashed_bytes <= HASHED_BYTES_MAX)
                            ? hash_contents(dir, file->name, file->size)
                            : 0;
    if (must_guard && !contents)
        round->settled = MAX(round->settled, tick_end(info));
    bool changed = file->stamp != stamp || (must_compare && contents != file->contents);
    if (changed)
        index_change(&round->survey->index, file, stamp, contents);
    file->contents = fresh ? contents : 0;
    return changed;
}

/* A write through a mapping raises no event, so a file is looked at from when it may have been opened until
 * a search of /proc finds that nobody holds it. */
static void apply_search(const struct round *round, struct entry *file, uint64_t inode)
{
    if (round->searched && file->maybe_open)
        file->maybe_open = file->known_open = open_files_have(&round->open_files, inode);
}

/* `unobserved` says that its directory's events may have been missed. */
static void update_file(struct round *round, struct entry *file, int dir, const struct statx *info,
                        bool unobserved)
{
    struct survey *survey = round->survey;
    bool changed = record_state(round, file, dir, info), stirred = file->stirred;
    file->stirred = file->queued = false;
    if (!file->parent->watch) {
        file->new_name = false;
        watches_remove(survey->watches, file);
        return;
    }
    /* What is done through another name raises no event in this directory. */
    bool linked = info->stx_nlink > 1, mounted = info->stx_attributes & STATX_ATTR_MOUNT_ROOT;
    bool needs_watch = linked || survey->level == WATCH_ALL_FILES;
    survey->links_in_doubt |= file->new_name && linked && changed;
    file->new_name &= stirred;
    if (changed || stirred || unobserved || needs_watch != (file->watch != 0))
        unobserved |= set_watch(round, file, dir, needs_watch && survey->level != WATCH_DIRS);
    if (stirred || unobserved || (changed && !file->known_open)) {
        file->maybe_open = true;
        file->known_open = false;
    }
    if (file->maybe_open)
        survey->polling_cost += file->known_open ? KNOWN_OPEN_COST : STAT_COST;
    if (file->maybe_open || is_fresh(survey, info) || mounted || (needs_watch && !file->watch))
        survey_look_again(survey, file);
}

static int open_dir(const struct survey *survey, const struct entry *dir, int flags)
{
    char path[PATH_MAX];
    entry_path(dir, path);
    errno = ENOENT;
    return survey->root < 0 ? -1 : open_resolved(survey->root, path, flags | O_DIRECTORY);
}

static void look_at_file(struct round *round, struct entry *file)
{
    struct survey *survey = round->survey;
    if (round->parent != file->parent || round->parent_fd < 0) {
        fd_drop(&round->parent_fd);
        round->parent_fd = open_dir(survey, round->parent = file->parent, O_PATH);
    }
    struct statx info;
    if (round->parent_fd < 0 || read_status(round->parent_fd, file->name, &info) < 0) {
        if (!is_missing(errno))
            enqueue_listing(round, file->parent);
        forget(survey, file);
    } else if (!S_ISREG(info.stx_mode)) {
        file->new_name = false;
        forget(survey, file);
    } else if (!file->stamp && survey->index.files + survey->index.dirs >= ENTRIES_MAX) {
        enqueue_listing(round, file->parent);
        forget(survey, file);
    } else {
        apply_search(round, file, info.stx_ino);
        update_file(round, file, round->parent_fd, &info, false);
    }
}

/* Returns false if something in the directory had to be left out. */
static bool list_names(struct round *round, struct entry *dir, int fd, bool unobserved)
{
    const struct file_index *index = &round->survey->index;
    size_t prefix = entry_path_len(dir) + (dir->parent != NULL);
    bool whole = true;
    struct name_reader reader;
    name_reader_start(&reader, fd);
    for (const char *name; (name = name_reader_next(&reader));) {
        size_t len = prefix + strlen(name);
        struct statx info;
        if ((round->budget_spent += (int64_t)len + WALK_ENTRY_COST) > WALK_BUDGET)
            return false;
        if (len >= PATH_MAX || read_status(fd, name, &info) < 0) {
            whole &= len < PATH_MAX && is_missing(errno);
            continue;
        }
        bool is_dir = S_ISDIR(info.stx_mode), full = index->files + index->dirs >= ENTRIES_MAX;
        round->survey->walking_cost += is_dir ? DIR_COST : STAT_COST;
        if (!is_dir && !S_ISREG(info.stx_mode))
            continue;
        struct entry *entry = full ? index_find(dir, name, is_dir) : index_get(dir, name, is_dir);
        whole &= entry != NULL;
        if (!entry)
            continue;
        entry->listed = true;
        if (is_dir)
            enqueue_listing(round, entry);
        else
            update_file(round, entry, fd, &info, unobserved);
    }
    return whole && !reader.failed;
}

static void forget_unlisted(struct survey *survey, struct entry *dir)
{
    size_t cursor = 0;
    for (struct entry *child; (child = entry_set_next(dir->children, &cursor));) {
        if (!child->listed)
            forget(survey, child);
        child->listed = false;
    }
}

static void look_at_dir(struct round *round, struct entry *dir)
{
    struct survey *survey = round->survey;
    bool watchable = survey->watches && (!dir->parent || dir->parent->watch);
    bool must_list = dir->must_list || !dir->watch;
    dir->must_list = false;
    survey->news++;
    struct statx info = {0}; /* only a watched directory needs a true stamp */
    scoped_fd fd = open_dir(survey, dir, O_RDONLY);
    if (fd < 0 || (watchable && read_status(fd, "", &info) < 0)) {
        bool unreadable = !is_missing(errno);
        survey->incomplete |= unreadable;
        forget(survey, dir);
        if (unreadable && watchable)
            survey_look_again(survey, dir);
        return;
    }
    if (!must_list && dir->stamp == stamp_of(&info))
        return;
    index_change(&survey->index, dir, stamp_of(&info), 0);
    /* The watch comes first, so that each file is either listed or raises an event. */
    bool newly_watched = set_watch(round, dir, fd, watchable && is_local_filesystem(fd));
    if (!list_names(round, dir, fd, newly_watched || round->events_were_lost)) {
        survey->incomplete = true;
        watches_remove(survey->watches, dir);
    }
    forget_unlisted(survey, dir);
    if (watchable && !dir->watch)
        survey_look_again(survey, dir);
}

static bool will_be_listed(const struct entry *dir)
{
    while (dir && !(dir->queued && dir->must_list))
        dir = dir->parent;
    return dir;
}

static void work_off_queue(struct round *round)
{
    for (size_t i = 0; i < round->queue.count; i++) {
        if (round->survey->watches && (i + 1) % LOOKS_BETWEEN_READS == 0)
            survey_read_events(round->survey);
        struct entry *entry = round->queue.items[i], *parent = entry->parent;
        if (!entry->queued)
            continue; /* its directory has been listed since */
        entry->queued = false;
        if (parent && !parent->stamp)
            forget(round->survey, entry);
        else if (will_be_listed(parent))
            continue;
        else if (entry->is_dir)
            look_at_dir(round, entry);
        else if (parent && parent->watch)
            look_at_file(round, entry);
    }
    round->queue.count = 0;
    round->parent = NULL;
}

static void list_everything(struct round *round)
{
    round->budget_spent = 0;
    round->survey->incomplete = false;
    enqueue_listing(round, round->survey->index.root);
    work_off_queue(round);
}

/* `info` is of what the path leads to now, or NULL. Returns true if the workspace had to be opened anew. */
static bool follow_root(struct survey *survey, const struct statx *info)
{
    if (info && survey->root >= 0 && stamp_of(info) == survey->root_stamp)
        return false;
    struct statx opened;
    fd_drop(&survey->root);
    survey->root = open_restricted(AT_FDCWD, survey->path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (survey->root >= 0 && read_status(survey->root, "", &opened) == 0)
        survey->root_stamp = stamp_of(&opened);
    else
        fd_drop(&survey->root);
    survey->incomplete = survey->root < 0 && !is_missing(errno);
    survey->local = survey->root >= 0 && is_local_filesystem(survey->root);
    return true;
}

static void step_down(struct survey *survey, enum watch_level level)
{
    if (survey->watches)
        watches_close(survey->watches);
    survey->watches = NULL;
    survey->level = level;
    survey->retry_at = now() + RETRY_AFTER;
}

/* Watching begins once the walks have cost about as much as it will. So a single call never pays for it. */
static void consider_watching(struct survey *survey)
{
    const struct file_index *index = &survey->index;
    if (!survey->local || survey->walking_cost < WATCHING_COST ||
        index->files * STAT_COST + index->dirs * DIR_COST <= SMALL_TREE_COST)
        return;
    if (survey->level == WATCH_NOTHING && now() >= survey->retry_at)
        survey->level = WATCH_ALL_FILES;
    if (survey->level == WATCH_NOTHING)
        return;
    survey->watches = watches_open(survey->path, survey->watches_max);
    if (!survey->watches || index->dirs > watches_limit(survey->watches))
        step_down(survey, WATCH_NOTHING);
    else if (index->files + index->dirs > watches_limit(survey->watches))
        survey->level = MAX(survey->level, WATCH_LINKED_FILES);
}

/* Queues what has happened since the last survey. Returns true if only a walk of everything can tell. */
static bool gather_work(struct round *round)
{
    struct survey *survey = round->survey;
    struct watch_news news = survey->watches ? watches_poll(survey->watches) : (struct watch_news){0};
    if (news.events)
        survey_read_events(survey);
    round->events_were_lost = survey->events_lost;
    survey->links_in_doubt |= survey->moving_name != 0;
    survey->events_lost = false;
    survey->moving_name = 0;
    survey->names_added = 0;
    round->queue = survey->waiting;
    survey->waiting = (struct entry_list){0};
    for (size_t i = 0; i < round->queue.count; i++) {
        struct entry *entry = round->queue.items[i];
        entry->waiting = false;
        entry->queued = true;
        if (!entry->stamp)
            index_change(&survey->index, entry, 0, 0); /* so that it is freed if it does not turn up */
    }
    return !survey->index.root->watch || news.mounts || round->events_were_lost;
}

/* A search is due once looking at the files that may be open has cost as much. */
static void search_if_due(struct round *round)
{
    struct survey *survey = round->survey;
    if (!survey->watches || survey->polling_cost < survey->search_cost)
        return;
    survey->polling_cost = 0;
    round->searched = open_files_find(&round->open_files) == 0;
    survey->search_cost = MAX(round->open_files.cost * STAT_COST, SEARCH_COST_MIN);
}

static void catch_up(struct round *round, bool root_replaced)
{
    struct survey *survey = round->survey;
    bool everything = gather_work(round) || root_replaced;
    if (everything)
        enqueue_listing(round, survey->index.root);
    else
        search_if_due(round);
    work_off_queue(round);
    bool in_doubt = survey->links_in_doubt && survey->level != WATCH_ALL_FILES && !everything;
    survey->links_in_doubt = false;
    if (in_doubt)
        list_everything(round);
    if (round->out_of_watches) {
        step_down(survey, survey->level + 1);
        list_everything(round);
    }
}

void survey_run(struct survey *survey, enum survey_purpose purpose)
{
    struct statx root;
    survey->began = clock_read(CLOCK_REALTIME_COARSE);
    survey->incomplete = false;
    bool found = read_status(AT_FDCWD, survey->path, &root) == 0;
    bool replaced = follow_root(survey, found ? &root : NULL);
    if (!replaced && survey->empty_at && survey->empty_at == tick_end(&root))
        return;
    if (!survey->watches && purpose == FOR_A_BEGINNING)
        consider_watching(survey);

    struct round round = {.survey = survey, .purpose = purpose, .parent_fd = -1};
    catch_up(&round, replaced);
    fd_drop(&round.parent_fd);
    free(round.queue.items);
    open_files_free(&round.open_files);
    index_sweep(&survey->index);

    bool stays_empty = !replaced && survey->local && !survey->watches && !survey->incomplete &&
                       !survey->index.root->children && tick_end(&root) <= survey->began;
    survey->empty_at = stays_empty ? tick_end(&root) : 0;
    /* The limit is for a clock that is set back meanwhile. */
    for (int64_t limit = now() + WHOLE_SECONDS_TICK;
         clock_read(CLOCK_REALTIME_COARSE) < round.settled && now() < limit;)
        nap(MS / 2);
}
