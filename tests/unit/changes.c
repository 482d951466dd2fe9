#include "workspace/changes.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "scratch.h"
#include "workspace/walk.h"
#include "workspace/workspace.h"

static void put(int dir, const char *path, const char *text)
{
    scoped_fd fd = openat(dir, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    CHECK(write_all(fd, text, strlen(text)) == 0);
}

/* As "+created:SIZE ~modified:SIZE ...". */
static char *ended(struct tracker *tracker)
{
    struct changes changes = tracker_end(tracker);
    struct buf text = {0};
    buf_add(&text, "", 0);
    for (const struct change *item = changes.items; item && item < changes.items + changes.count; item++)
        buf_printf(&text, "%c%s:%" PRId64 " ", item->created ? '+' : '~', item->path, item->size);
    buf_printf(&text, "%s", changes.incomplete ? "..." : "");
    changes_free(&changes);
    return text.data;
}

#define CHECK_ENDED(tracker, expected)                                                                       \
    do {                                                                                                     \
        scoped_str actual = ended(tracker);                                                                  \
        CHECK_TEXT(actual, expected);                                                                        \
    } while (0)

static void tracker_drop(struct tracker **tracker)
{
    tracker_free(*tracker);
}
#define scoped_tracker __attribute__((cleanup(tracker_drop))) struct tracker *

static void await_tick(void)
{
    for (int64_t start = clock_read(CLOCK_REALTIME); clock_read(CLOCK_REALTIME_COARSE) <= start;)
        nap(MS);
}

TEST(changes_are_the_regular_files_made_or_changed)
{
    scoped_scratch scratch = scratch_make();
    int dir = scratch.dir;
    scoped_tracker tracker = tracker_new(dir);
    CHECK(mkdirat(dir, "d", 0755) == 0);
    const char *const before[] = {"same", "grown", "removed", "moved", "d/same"};
    for (size_t i = 0; i < COUNT(before); i++)
        put(dir, before[i], "1");
    tracker_begin(tracker);
    put(dir, "grown", "12");
    put(dir, "d/\xff", "123");
    CHECK(unlinkat(dir, "removed", 0) == 0 && renameat(dir, "moved", dir, "a") == 0);
    CHECK(symlinkat(".", dir, "loop") == 0 && mkfifoat(dir, "fifo", 0600) == 0);
    CHECK_ENDED(tracker, "+a:1 +d/\xff:3 ~grown:2 ");
    put(dir, "between", "1");
    tracker_begin(tracker);
    CHECK_ENDED(tracker, "");
}

TEST(a_rewrite_of_the_same_size_shows_at_once_and_with_its_mtime_set_back)
{
    scoped_scratch scratch = scratch_make();
    scoped_tracker tracker = tracker_new(scratch.dir);
    for (int round = 0; round < 40; round++) {
        struct stat info;
        bool large = round >= 30; /* too large to be copied */
        scoped_str path = xasprintf("%s/f", scratch.path);
        put(scratch.dir, "f", "old");
        CHECK(!large || truncate(path, 2000000) == 0);
        CHECK(fstatat(scratch.dir, "f", &info, 0) == 0);
        tracker_begin(tracker);
        put(scratch.dir, "f", "new");
        CHECK(utimensat(scratch.dir, "f", (struct timespec[]){info.st_atim, info.st_mtim}, 0) == 0);
        CHECK_ENDED(tracker, large ? "~f:2000000 " : "~f:3 ");
    }
}

TEST(an_empty_workspace_is_not_taken_for_one_ever_after)
{
    scoped_scratch scratch = scratch_make();
    scoped_tracker tracker = tracker_new(scratch.dir);
    for (int between = 0; between < 2; between++) {
        await_tick();
        for (int i = 0; i < 2; i++) {
            tracker_begin(tracker);
            CHECK_ENDED(tracker, "");
        }
        if (between)
            put(scratch.dir, "f", "1");
        await_tick();
        tracker_begin(tracker);
        put(scratch.dir, "f", "12");
        CHECK_ENDED(tracker, between ? "~f:2 " : "+f:2 ");
        await_tick();
        tracker_begin(tracker);
        put(scratch.dir, "f", "123");
        CHECK_ENDED(tracker, "~f:3 ");
        CHECK(unlinkat(scratch.dir, "f", 0) == 0);
    }
}

TEST(a_tree_too_deep_gives_what_is_above_it)
{
    scoped_scratch scratch = scratch_make();
    scoped_tracker tracker = tracker_new(scratch.dir);
    scoped_fd dir = openat(scratch.dir, ".", O_PATH | O_CLOEXEC);
    scoped_str name = xasprintf("%0200d", 0);
    tracker_begin(tracker);
    put(dir, "top", "1");
    for (int depth = 0; depth < 25; depth++) {
        int below = mkdirat(dir, name, 0700) < 0 ? -1 : openat(dir, name, O_PATH | O_CLOEXEC);
        close(dir);
        dir = below;
    }
    put(dir, "bottom", "1");
    CHECK_ENDED(tracker, "+top:1 ...");
}

TEST(files_that_come_into_sight_are_not_called_created)
{
    scoped_scratch scratch = scratch_make();
    scoped_tracker tracker = tracker_new(scratch.dir);
    CHECK(mkdirat(scratch.dir, "d", 0700) == 0);
    put(scratch.dir, "d/old", "1");
    CHECK(fchmodat(scratch.dir, "d", 0, 0) == 0);
    await_tick();
    tracker_begin(tracker);
    CHECK(fchmodat(scratch.dir, "d", 0700, 0) == 0);
    put(scratch.dir, "d/new", "1");
    CHECK_ENDED(tracker, geteuid() ? "+d/new:1 ..." : "+d/new:1 ");
}

static int count_entry(const struct walk_entry *entry, void *count)
{
    (void)entry;
    ++*(int *)count;
    return 0;
}

TEST(a_walk_ends_at_its_budget)
{
    scoped_scratch scratch = scratch_make();
    for (char name[] = "a"; *name <= 'z'; ++*name)
        put(scratch.dir, name, "");
    int count = 0;
    struct walk walk = {scratch.dir, count_entry, &count, INT64_C(10) * (WALK_ENTRY_COST + 1), false};
    CHECK(walk_tree(&walk, "") == 0 && walk.incomplete && count == 10);
    CHECK(strstr(last_error(), "too many"));
}

TEST(a_symlink_stays_inside_only_if_its_text_proves_it)
{
    static const char *const cases[][3] = {
        {"l", "f", "f"},     {"a/l", "../f", "../f"},         {"a/b/l", "./../../f", "./../../f"},
        {"l", ".", "."},     {"a/l", "/workspace/f", "../f"}, {"l", "/workspace", "."},
        {"l", "..", NULL},   {"a/l", "../../f", NULL},        {"a/l", "dot/..", NULL},
        {"l", "/etc", NULL}, {"l", "/workspaces/f", NULL},    {"a/l", "/workspace/../f", NULL},
        {"l", "", NULL}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_str target = workspace_link_target(cases[i][0], cases[i][1]);
        CHECK_TEXT(target, cases[i][2]);
    }
}
