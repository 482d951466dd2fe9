/* What the tests of the tracker share. */
#pragma once

#include <inttypes.h>

#include "base/clock.h"
#include "scratch.h"
#include "workspace/changes.h"
#include "workspace/survey.h"

enum {
    PADDING_FILES = 80, /* so that the tree is worth watching */
    FEW_WATCHES = 70    /* too few for those */
};

/* A workspace, a directory beside it, and a tracker that is held to one level of watching. */
struct rig {
    struct scratch scratch;
    char *path;
    int dir, outside;
    enum watch_level level;
    struct tracker *tracker;
    struct survey *survey;
};

static inline void put(int dir, const char *path, const char *text)
{
    scoped_fd fd = openat(dir, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    CHECK(write_all(fd, text, strlen(text)) == 0);
}

static inline void put_many(int dir, const char *prefix, int count)
{
    for (int i = 0; i < count; i++) {
        scoped_str name = xasprintf("%s%d", prefix, i);
        put(dir, name, "");
    }
}

static inline void await_tick(void)
{
    for (int64_t start = clock_read(CLOCK_REALTIME); clock_read(CLOCK_REALTIME_COARSE) <= start;)
        nap(MS);
}

static inline struct rig rig_make(enum watch_level level)
{
    struct rig rig = {.scratch = scratch_make(), .level = level};
    scoped_str top = path_absolute(rig.scratch.path);
    rig.path = path_join(top, "above/workspace");
    rig.dir = make_dirs(rig.scratch.dir, "above/workspace", 0755);
    rig.outside = make_dirs(rig.scratch.dir, "outside", 0755);
    scoped_fd padding = make_dirs(rig.dir, "padding", 0755);
    put_many(padding, "", PADDING_FILES);
    rig.tracker = tracker_new(rig.path);
    rig.survey = tracker_survey(rig.tracker);
    if (level != WATCH_ALL_FILES)
        rig.survey->watches_max = level == WATCH_NOTHING ? 0 : FEW_WATCHES;
    if (level == WATCH_DIRS)
        rig.survey->level = level;
    return rig;
}

static inline void rig_drop(struct rig *rig)
{
    tracker_free(rig->tracker);
    free(rig->path);
    close(rig->dir);
    close(rig->outside);
    scratch_drop(&rig->scratch);
}
#define scoped_rig __attribute__((cleanup(rig_drop))) struct rig

static inline void idle(struct tracker *tracker)
{
    tracker_cancel(tracker, tracker_begin(tracker));
}

/* Brings it to where many idle calls would: only events, or files that are truly open, make it look. */
static inline void settle(const struct rig *rig)
{
    await_tick();
    for (int i = 0; i < 100 && rig->level != WATCH_NOTHING && tracker_fd(rig->tracker) < 0; i++)
        idle(rig->tracker);
    idle(rig->tracker);
    rig->survey->polling_cost = rig->survey->search_cost;
    idle(rig->tracker);
    CHECK((tracker_fd(rig->tracker) < 0) == (rig->level == WATCH_NOTHING));
}

/* As "+created:SIZE ~modified:SIZE ...". */
static inline char *ended(struct tracker *tracker, struct tracker_mark *mark)
{
    struct changes changes = tracker_end(tracker, mark);
    struct buf text = {0};
    buf_add(&text, "", 0);
    for (const struct change *item = changes.items; item && item < changes.items + changes.count; item++)
        buf_printf(&text, "%c%s:%" PRId64 " ", item->created ? '+' : '~', item->path, item->size);
    buf_printf(&text, "%s", changes.incomplete ? "..." : "");
    changes_free(&changes);
    return text.data;
}

#define CHECK_ENDED(tracker, mark, expected)                                                                 \
    do {                                                                                                     \
        scoped_str actual = ended(tracker, mark);                                                            \
        CHECK_TEXT(actual, expected);                                                                        \
    } while (0)
