#include "workspace/changes.h"

#include "base/fd.h"
#include "base/path.h"
#include "workspace/file_stamp.h"
#include "workspace/survey_events.h"
#include "workspace/watches.h"

enum {
    CHANGES_MAX = 100000
};

struct tracker {
    struct survey survey;
};

struct tracker_mark {
    struct index_mark in_index; /* first, so that the index's list leads to the whole */
    int64_t began;
    bool incomplete;
};

struct tracker *tracker_new(const char *path)
{
    struct tracker *tracker = xcalloc(1, sizeof *tracker);
    survey_init(&tracker->survey, path);
    return tracker;
}

struct survey *tracker_survey(struct tracker *tracker)
{
    return &tracker->survey;
}

struct tracker_mark *tracker_begin(struct tracker *tracker)
{
    struct survey *survey = &tracker->survey;
    survey_run(survey, FOR_A_BEGINNING);
    struct tracker_mark *mark = xcalloc(1, sizeof *mark);
    index_open_mark(&survey->index, &mark->in_index);
    mark->began = survey->began;
    mark->incomplete = survey->incomplete;
    return mark;
}

static bool is_older_than(int root, const char *path, int64_t time)
{
    struct statx info;
    scoped_fd fd = open_resolved(root, path, O_PATH);
    return fd >= 0 && read_status(fd, "", &info) == 0 && tick_end(&info) <= time;
}

/* A file may be what it was after all, as when its directory was moved away and back. */
static bool differs(int root, const struct tracker_mark *mark, const struct record *old, const char *path)
{
    if (old->stamp == old->file->stamp)
        return old->contents && old->contents != hash_contents(root, path, old->file->size);
    bool was_out_of_sight = !old->stamp && mark->incomplete && is_older_than(root, path, mark->began);
    return !was_out_of_sight;
}

/* And not only out of sight, in a directory that cannot be read. */
static bool is_gone(int root, const char *path)
{
    scoped_fd fd = open_resolved(root, path, O_PATH);
    return fd < 0 && is_missing(errno);
}

struct changes tracker_end(struct tracker *tracker, struct tracker_mark *mark)
{
    struct survey *survey = &tracker->survey;
    survey_run(survey, FOR_AN_END);
    struct changes changes = {.incomplete = mark->incomplete || survey->incomplete};
    size_t cursor = 0;
    for (const struct record *old; (old = index_next_change(&survey->index, &mark->in_index, &cursor));) {
        char path[PATH_MAX];
        entry_path(old->file, path);
        if (old->file->stamp && differs(survey->root, mark, old, path))
            changes_add(&changes, path, old->file->size, !old->stamp);
        else if (!old->file->stamp && old->stamp && (!survey->incomplete || is_gone(survey->root, path)))
            changes_add_deleted(&changes, path);
    }
    tracker_cancel(tracker, mark);
    changes_sort(&changes);
    return changes;
}

void tracker_cancel(struct tracker *tracker, struct tracker_mark *mark)
{
    index_close_mark(&tracker->survey.index, &mark->in_index);
    free(mark);
}

int tracker_fd(const struct tracker *tracker)
{
    return tracker->survey.watches ? watches_fd(tracker->survey.watches) : -1;
}

void tracker_drain(struct tracker *tracker)
{
    if (tracker->survey.watches)
        survey_read_events(&tracker->survey);
}

uint64_t tracker_news(struct tracker *tracker)
{
    struct survey *survey = &tracker->survey;
    struct watch_news news = survey->watches ? watches_poll(survey->watches) : (struct watch_news){0};
    if (news.events)
        survey_read_events(survey);
    survey->events_lost |= news.mounts;
    /* A directory that waits for the next survey may have no watch. */
    bool is_blind = !survey->index.root->watch || survey->events_lost;
    for (size_t i = 0; !is_blind && i < survey->waiting.count; i++)
        is_blind = survey->waiting.items[i]->is_dir;
    return survey->news += is_blind;
}

void tracker_free(struct tracker *tracker)
{
    if (!tracker)
        return;
    while (tracker->survey.index.newest)
        tracker_cancel(tracker, (struct tracker_mark *)tracker->survey.index.newest);
    survey_free(&tracker->survey);
    free(tracker);
}

static int change_order(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

void changes_add(struct changes *changes, const char *path, int64_t size, bool created)
{
    if (changes->count < CHANGES_MAX)
        *array_push(changes->items, changes->count) = (struct change){xstrdup(path), size, created};
    else
        changes->incomplete = true;
}

void changes_add_deleted(struct changes *changes, const char *path)
{
    if (changes->deleted.count < CHANGES_MAX)
        strv_add(&changes->deleted, path);
    else
        changes->incomplete = true;
}

void changes_sort(struct changes *changes)
{
    strv_sort(&changes->deleted);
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

void changes_free(struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        free(changes->items[i].path);
    free(changes->items);
    strv_free(&changes->deleted);
    *changes = (struct changes){0};
}
