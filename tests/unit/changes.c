#include <stdio.h>
#include <sys/mman.h>

#include "tracking.h"
#include "workspace/walk.h"
#include "workspace/workspace.h"

static struct tracker_mark *settled_mark(const struct rig *rig)
{
    settle(rig);
    CHECK(rig->level == WATCH_NOTHING || rig->survey->level == rig->level);
    return tracker_begin(rig->tracker);
}

static size_t count_entries(const struct entry *entry)
{
    size_t count = 1, cursor = 0;
    for (const struct entry *child; entry->is_dir && (child = entry_set_next(entry->children, &cursor));)
        count += count_entries(child);
    return count;
}

TEST(changes_are_the_regular_files_made_or_changed)
{
    for (enum watch_level level = 0; level <= WATCH_NOTHING; level++) {
        scoped_rig rig = rig_make(level);
        int dir = rig.dir;
        CHECK(mkdirat(dir, "d", 0755) == 0);
        const char *const before[] = {"same",   "grown", "removed", "moved",
                                      "d/same", "mode",  "touched", "anew"};
        for (size_t i = 0; i < COUNT(before); i++)
            put(dir, before[i], "1");
        struct tracker_mark *mark = settled_mark(&rig);
        put(dir, "grown", "12");
        put(dir, "d/\xff", "123");
        put(dir, "brief", "1");
        CHECK(unlinkat(dir, "removed", 0) == 0 && renameat(dir, "moved", dir, "a") == 0);
        CHECK(symlinkat(".", dir, "loop") == 0 && mkfifoat(dir, "fifo", 0600) == 0);
        CHECK(fchmodat(dir, "mode", 0600, 0) == 0 && utimensat(dir, "touched", NULL, 0) == 0);
        CHECK(unlinkat(dir, "brief", 0) == 0 && unlinkat(dir, "anew", 0) == 0);
        put(dir, "anew", "1");
        CHECK_ENDED(rig.tracker, mark, "+a:1 ~anew:1 +d/\xff:3 ~grown:2 ~mode:1 ~touched:1 ");
        put(dir, "between", "1");
        CHECK_ENDED(rig.tracker, tracker_begin(rig.tracker), "");
    }
}

TEST(each_of_overlapping_marks_gets_the_changes_of_its_own_span)
{
    for (enum watch_level level = 0; level <= WATCH_NOTHING; level++) {
        scoped_rig rig = rig_make(level);
        put(rig.dir, "f", "1");
        struct tracker_mark *first = settled_mark(&rig);
        CHECK(unlinkat(rig.dir, "f", 0) == 0);
        put(rig.dir, "g", "1");
        struct tracker_mark *second = tracker_begin(rig.tracker);
        put(rig.dir, "f", "12");
        put(rig.dir, "g", "12");
        struct tracker_mark *third = tracker_begin(rig.tracker);
        CHECK_ENDED(rig.tracker, second, "+f:2 ~g:2 ");
        put(rig.dir, "g", "123");
        CHECK_ENDED(rig.tracker, first, "~f:2 +g:3 ");
        CHECK_ENDED(rig.tracker, third, "~g:3 ");
        tracker_begin(rig.tracker); /* left for tracker_free */
    }
}

TEST(trees_that_are_made_or_moved_are_followed)
{
    for (enum watch_level level = 0; level <= WATCH_NOTHING; level++) {
        scoped_rig rig = rig_make(level);
        scoped_fd arriving = make_dirs(rig.outside, "in/deep", 0755);
        put(arriving, "old", "1");
        struct tracker_mark *mark = settled_mark(&rig);
        scoped_fd made = make_dirs(rig.dir, "a/b/c", 0755);
        put(made, "f", "1");
        CHECK(renameat(rig.outside, "in", rig.dir, "in") == 0);
        CHECK_ENDED(rig.tracker, mark, "+a/b/c/f:1 +in/deep/old:1 ");

        mark = settled_mark(&rig);
        CHECK(renameat(rig.dir, "a/b", rig.dir, "b") == 0 && renameat(rig.dir, "in", rig.outside, "in") == 0);
        CHECK(renameat(rig.dir, "padding", rig.outside, "away") == 0);
        idle(rig.tracker);
        CHECK(renameat(rig.outside, "away", rig.dir, "padding") == 0);
        CHECK_ENDED(rig.tracker, mark, "+b/c/f:1 ");

        mark = settled_mark(&rig);
        put(made, "f", "12");
        put(arriving, "old", "12");
        CHECK_ENDED(rig.tracker, mark, "~b/c/f:2 ");
    }
}

static char *map_file(int dir, const char *path)
{
    scoped_fd fd = openat(dir, path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    CHECK(lseek(fd, 0, SEEK_END) > 0 || write(fd, "1", 1) == 1);
    return mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

TEST(a_write_through_a_mapping_shows_whenever_the_file_was_opened)
{
    for (enum watch_level level = 0; level <= WATCH_NOTHING; level++) {
        scoped_rig rig = rig_make(level);
        put(rig.dir, "held", "1");
        put(rig.dir, "late", "1");
        char *maps[4] = {map_file(rig.dir, "early")};
        scoped_fd held = openat(rig.dir, "held", O_RDWR | O_CLOEXEC);
        settle(&rig);
        CHECK(mkdirat(rig.dir, "new", 0755) == 0);
        maps[1] = map_file(rig.dir, "new/unwatched");
        struct tracker_mark *mark = settled_mark(&rig);
        scoped_fd late = openat(rig.dir, "late", O_RDWR | O_CLOEXEC);
        maps[2] = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, held, 0);
        maps[3] = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, late, 0);
        for (size_t i = 0; i < COUNT(maps); i++)
            *maps[i] = 'x';
        CHECK_ENDED(rig.tracker, mark, "~early:1 ~held:1 ~late:1 ~new/unwatched:1 ");
        for (size_t i = 0; i < COUNT(maps); i++)
            munmap(maps[i], 1);
    }
}

TEST(a_write_through_another_hard_link_shows)
{
    for (enum watch_level level = 0; level <= WATCH_NOTHING; level++) {
        scoped_rig rig = rig_make(level);
        int dir = rig.dir;
        put(dir, "f", "1");
        put(dir, "shared", "1");
        CHECK(linkat(dir, "shared", rig.outside, "shared", 0) == 0);
        struct tracker_mark *mark = settled_mark(&rig);
        put(rig.outside, "shared", "12");
        CHECK_ENDED(rig.tracker, mark, "~shared:2 ");

        mark = settled_mark(&rig);
        CHECK(linkat(dir, "f", dir, "brief", 0) == 0);
        put(dir, "brief", "12");
        CHECK(unlinkat(dir, "brief", 0) == 0);
        CHECK_ENDED(rig.tracker, mark, "~f:2 ");

        mark = settled_mark(&rig);
        CHECK(mkdirat(dir, "d", 0755) == 0 && linkat(dir, "f", dir, "d/brief", 0) == 0);
        put(dir, "d/brief", "123");
        CHECK(unlinkat(dir, "d/brief", 0) == 0);
        CHECK_ENDED(rig.tracker, mark, "~f:3 ");

        mark = settled_mark(&rig);
        CHECK(linkat(dir, "f", dir, "d/twin", 0) == 0);
        CHECK_ENDED(rig.tracker, mark, "+d/twin:3 ~f:3 ");
        mark = settled_mark(&rig);
        put(dir, "d/twin", "1234");
        CHECK_ENDED(rig.tracker, mark, "~d/twin:4 ~f:4 ");
    }
}

TEST(a_link_made_from_outside_shows_while_each_file_has_a_watch)
{
    scoped_rig rig = rig_make(WATCH_ALL_FILES);
    put(rig.dir, "f", "1");
    struct tracker_mark *mark = settled_mark(&rig);
    CHECK(linkat(rig.dir, "f", rig.outside, "f", 0) == 0);
    put(rig.outside, "f", "12");
    CHECK_ENDED(rig.tracker, mark, "~f:2 ");
}

TEST(all_of_many_links_to_one_file_show)
{
    for (enum watch_level level = 0; level <= WATCH_NOTHING; level++) {
        scoped_rig rig = rig_make(level);
        put(rig.outside, "f", "1");
        scoped_buf expected = {0};
        for (char name[] = "a"; *name <= 'z'; ++*name) {
            CHECK(linkat(rig.outside, "f", rig.dir, name, 0) == 0);
            buf_printf(&expected, "~%s:2 ", name);
        }
        struct tracker_mark *mark = settled_mark(&rig);
        put(rig.outside, "f", "12");
        CHECK_ENDED(rig.tracker, mark, expected.data);
    }
}

TEST(a_rewrite_of_the_same_size_shows_at_once_and_with_its_mtime_set_back)
{
    for (enum watch_level level = 0; level <= WATCH_NOTHING; level++) {
        scoped_rig rig = rig_make(level);
        settle(&rig);
        for (int round = 0; round < 40; round++) {
            struct stat info;
            bool large = round >= 34; /* too large to be hashed */
            scoped_str path = path_join(rig.path, "f");
            put(rig.dir, "f", "old");
            CHECK(!large || truncate(path, 2000000) == 0);
            CHECK(fstatat(rig.dir, "f", &info, 0) == 0);
            struct tracker_mark *mark = tracker_begin(rig.tracker);
            put(rig.dir, "f", "new");
            CHECK(utimensat(rig.dir, "f", (struct timespec[]){info.st_atim, info.st_mtim}, 0) == 0);
            CHECK_ENDED(rig.tracker, mark, large ? "~f:2000000 " : "~f:3 ");
        }
    }
}

TEST(an_empty_workspace_is_not_taken_for_one_ever_after)
{
    scoped_rig rig = rig_make(WATCH_ALL_FILES);
    CHECK(remove_tree(rig.dir, "padding") == 0);
    for (int between = 0; between < 2; between++) {
        await_tick();
        for (int i = 0; i < 2; i++)
            CHECK_ENDED(rig.tracker, tracker_begin(rig.tracker), "");
        if (between)
            put(rig.dir, "f", "1");
        await_tick();
        struct tracker_mark *mark = tracker_begin(rig.tracker);
        put(rig.dir, "f", "12");
        CHECK_ENDED(rig.tracker, mark, between ? "~f:2 " : "+f:2 ");
        await_tick();
        mark = tracker_begin(rig.tracker);
        put(rig.dir, "f", "123");
        CHECK_ENDED(rig.tracker, mark, "~f:3 ");
        CHECK(unlinkat(rig.dir, "f", 0) == 0);
    }
}

TEST(a_workspace_that_is_replaced_is_followed_but_not_through_a_symlink)
{
    for (enum watch_level level = 0; level <= WATCH_NOTHING; level++) {
        scoped_rig rig = rig_make(level);
        int top = rig.scratch.dir;
        put(rig.dir, "f", "1");
        struct tracker_mark *mark = settled_mark(&rig);
        CHECK(renameat(top, "above", top, "former") == 0);
        scoped_fd second = make_dirs(top, "above/workspace", 0755);
        put(second, "f", "12");
        put(second, "g", "1");
        CHECK_ENDED(rig.tracker, mark, "~f:2 +g:1 ");

        CHECK(remove_tree(top, "above/workspace") == 0);
        CHECK_ENDED(rig.tracker, tracker_begin(rig.tracker), "");
        scoped_fd third = make_dirs(top, "above/workspace", 0755);
        mark = tracker_begin(rig.tracker);
        put(third, "h", "1");
        put(rig.dir, "f", "123");
        CHECK_ENDED(rig.tracker, mark, "+h:1 ");

        mark = tracker_begin(rig.tracker);
        CHECK(remove_tree(top, "above") == 0 && symlinkat("former", top, "above") == 0);
        CHECK_ENDED(rig.tracker, mark, "");
    }
}

TEST(a_tree_too_deep_gives_what_is_above_it)
{
    for (enum watch_level level = 0; level <= WATCH_NOTHING; level++) {
        scoped_rig rig = rig_make(level);
        scoped_fd dir = openat(rig.dir, ".", O_PATH | O_CLOEXEC);
        scoped_str name = xasprintf("%0200d", 0);
        struct tracker_mark *mark = settled_mark(&rig);
        put(dir, "top", "1");
        for (int depth = 0; depth < 25; depth++) {
            int below = mkdirat(dir, name, 0700) < 0 ? -1 : openat(dir, name, O_PATH | O_CLOEXEC);
            close(dir);
            dir = below;
            idle(rig.tracker);
        }
        put(dir, "bottom", "1");
        CHECK_ENDED(rig.tracker, mark, "+top:1 ...");
        CHECK_ENDED(rig.tracker, tracker_begin(rig.tracker), "...");
        CHECK(remove_tree(rig.dir, name) == 0);
        CHECK_ENDED(rig.tracker, tracker_begin(rig.tracker), "");
    }
}

TEST(files_that_come_into_sight_are_not_called_created)
{
    static const mode_t modes[] = {0, 0400, 0100};
    for (enum watch_level level = 0; level <= WATCH_NOTHING; level++) {
        scoped_rig rig = rig_make(level);
        CHECK(mkdirat(rig.dir, "d", 0700) == 0);
        put(rig.dir, "d/old", "1");
        for (size_t i = 0; i < COUNT(modes); i++) {
            settle(&rig);
            CHECK(fchmodat(rig.dir, "d", modes[i], 0) == 0);
            struct tracker_mark *mark = settled_mark(&rig);
            CHECK(fchmodat(rig.dir, "d", 0700, 0) == 0);
            put(rig.dir, "d/new", "1");
            CHECK_ENDED(rig.tracker, mark, geteuid() ? "+d/new:1 ..." : "+d/new:1 ");
            CHECK(unlinkat(rig.dir, "d/new", 0) == 0);
            CHECK_ENDED(rig.tracker, tracker_begin(rig.tracker), "");
        }
    }
}

TEST(a_file_that_cannot_be_read_or_watched_still_shows)
{
    for (enum watch_level level = 0; level <= WATCH_NOTHING; level++) {
        scoped_rig rig = rig_make(level);
        put(rig.outside, "f", "1");
        CHECK(fchmodat(rig.outside, "f", 0200, 0) == 0 && linkat(rig.outside, "f", rig.dir, "f", 0) == 0);
        struct tracker_mark *mark = settled_mark(&rig);
        put(rig.outside, "f", "12");
        CHECK_ENDED(rig.tracker, mark, "~f:2 ");
    }
}

/* Two files by turns, since the kernel merges an event with its like before it. */
static void raise_events(int dir, int count)
{
    for (int i = 0; i < count; i++)
        close(openat(dir, i % 2 ? "padding/0" : "padding/1", O_RDONLY | O_CLOEXEC));
}

TEST(events_that_overflow_the_queue_cost_a_walk_and_lose_nothing)
{
    char text[32] = "";
    read_small(AT_FDCWD, "/proc/sys/fs/inotify/max_queued_events", text, sizeof text);
    int room = (int)strtol(text, NULL, 10);
    for (int drained = 0; drained < 2 && room <= 1 << 20; drained++) {
        scoped_rig rig = rig_make(WATCH_LINKED_FILES);
        put(rig.dir, "f", "1");
        put(rig.dir, "mapped", "1");
        struct tracker_mark *mark = settled_mark(&rig);
        int64_t walked = rig.survey->walking_cost;
        for (int part = 0; part < 3; part++) {
            raise_events(rig.dir, room / 2);
            if (drained)
                tracker_drain(rig.tracker);
        }
        put(rig.dir, "f", "12");
        char *map = map_file(rig.dir, "mapped");
        CHECK_ENDED(rig.tracker, mark, "~f:2 ");
        CHECK((rig.survey->walking_cost == walked) == drained);
        mark = settled_mark(&rig);
        *map = 'x';
        CHECK_ENDED(rig.tracker, mark, "~mapped:1 ");
        munmap(map, 1);
    }
}

TEST(a_survey_of_many_directories_does_not_overflow_the_queue_itself)
{
    scoped_rig rig = rig_make(WATCH_ALL_FILES);
    for (int i = 0; i < 9000; i++) {
        scoped_str name = xasprintf("%d", i);
        CHECK(mkdirat(rig.dir, name, 0755) == 0);
    }
    for (int i = 0; i < 2; i++)
        idle(rig.tracker);
    rig.survey->events_lost = true; /* so that it lists directories that have their watches */
    idle(rig.tracker);
    int64_t walked = rig.survey->walking_cost;
    bool watched = tracker_fd(rig.tracker) >= 0; /* a host with a low limit has to walk */
    idle(rig.tracker);
    CHECK((rig.survey->walking_cost == walked) == watched);
}

TEST(a_tree_that_outgrows_its_watches_gives_them_up_by_steps)
{
    scoped_rig rig = rig_make(WATCH_ALL_FILES);
    rig.survey->watches_max = PADDING_FILES + 10;
    struct tracker_mark *mark = settled_mark(&rig);
    put_many(rig.dir, "f", 20);
    struct changes changes = tracker_end(rig.tracker, mark);
    CHECK(changes.count == 20 && !changes.incomplete);
    changes_free(&changes);

    rig.level = WATCH_LINKED_FILES;
    mark = settled_mark(&rig);
    for (int i = 0; i < PADDING_FILES + 20; i++) {
        scoped_str name = xasprintf("d%d", i);
        CHECK(mkdirat(rig.dir, name, 0755) == 0);
    }
    put(rig.dir, "d99/f", "1");
    CHECK_ENDED(rig.tracker, mark, "+d99/f:1 ");

    rig.level = WATCH_NOTHING;
    mark = settled_mark(&rig);
    put(rig.dir, "d99/f", "12");
    CHECK_ENDED(rig.tracker, mark, "~d99/f:2 ");
}

TEST(one_call_or_a_tiny_tree_takes_no_inotify_instance)
{
    scoped_rig rig = rig_make(WATCH_ALL_FILES);
    put_many(rig.dir, "f", 2500);
    CHECK_ENDED(rig.tracker, tracker_begin(rig.tracker), "");
    CHECK(tracker_fd(rig.tracker) < 0);
    idle(rig.tracker);
    CHECK(tracker_fd(rig.tracker) >= 0);

    scoped_rig tiny = rig_make(WATCH_ALL_FILES);
    CHECK(remove_tree(tiny.dir, "padding") == 0);
    put_many(tiny.dir, "f", 5);
    for (int i = 0; i < 1000; i++)
        idle(tiny.tracker);
    CHECK(tracker_fd(tiny.tracker) < 0);
}

TEST(a_watched_tree_comes_to_rest_and_a_write_does_not_walk_it)
{
    for (enum watch_level level = 0; level < WATCH_NOTHING; level++) {
        scoped_rig rig = rig_make(level);
        await_tick();
        for (int i = 0; i < 100000 && (tracker_fd(rig.tracker) < 0 || rig.survey->waiting.count); i++)
            idle(rig.tracker);
        CHECK(tracker_fd(rig.tracker) >= 0 && !rig.survey->waiting.count);
        int64_t walked = rig.survey->walking_cost;
        struct tracker_mark *mark = tracker_begin(rig.tracker);
        put(rig.dir, "padding/0", "1");
        put(rig.dir, "draft", "1");
        CHECK(renameat(rig.dir, "draft", rig.dir, "padding/1") == 0 && utimensat(rig.dir, ".", NULL, 0) == 0);
        CHECK_ENDED(rig.tracker, mark, "~padding/0:1 ~padding/1:1 ");
        CHECK(rig.survey->walking_cost == walked && rig.survey->waiting.count == 2);
    }
}

TEST(files_that_come_and_go_under_a_long_mark_leave_nothing_behind)
{
    for (enum watch_level level = 0; level <= WATCH_NOTHING; level++) {
        scoped_rig rig = rig_make(level);
        struct tracker_mark *long_mark = settled_mark(&rig);
        size_t entries = count_entries(rig.survey->index.root);
        for (int i = 0; i < 1000; i++) {
            scoped_str name = xasprintf("%d", i);
            struct tracker_mark *mark = tracker_begin(rig.tracker);
            put(rig.dir, name, "");
            idle(rig.tracker);
            CHECK(unlinkat(rig.dir, name, 0) == 0);
            CHECK_ENDED(rig.tracker, mark, "");
        }
        CHECK(rig.survey->index.log_len < 800 && count_entries(rig.survey->index.root) < entries + 500);
        CHECK_ENDED(rig.tracker, long_mark, "");
        CHECK(!rig.survey->index.log_len && count_entries(rig.survey->index.root) == entries);
    }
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
