#include <pthread.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/strmap.h"
#include "scratch.h"

#define CHECK_PATH(call, expected)                                                                           \
    do {                                                                                                     \
        scoped_str actual = call;                                                                            \
        CHECK_TEXT(actual, expected);                                                                        \
    } while (0)

TEST(path_clean_never_climbs_above_the_root)
{
    static const char *const cases[][2] = {
        {"", ""},           {"/", ""},       {"./a//b/", "a/b"},  {"../../a", "a"},
        {"a/../../b", "b"}, {"a/b/..", "a"}, {"/a/./.b", "a/.b"}, {"a/...", "a/..."}};
    for (size_t i = 0; i < COUNT(cases); i++)
        CHECK_PATH(path_clean(cases[i][0]), cases[i][1]);
}

TEST(path_parts)
{
    CHECK_PATH(path_parent("a"), "");
    CHECK_PATH(path_parent("/a"), "/");
    CHECK_PATH(path_parent("a/b/c"), "a/b");
    CHECK_TEXT(path_base("a/b"), "b");
    CHECK_TEXT(path_base("a"), "a");
}

TEST(path_within_compares_whole_components)
{
    CHECK(path_within("/a", "/a") && path_within("/a/b", "/a") && path_within("/a", "/") &&
          path_within("a", ""));
    CHECK(!path_within("/ab", "/a") && !path_within("/a", "/a/b"));
}

TEST(path_resolve_follows_symlinks_inside_the_root)
{
    scoped_scratch root = scratch_make();
    scoped_fd lib = make_dirs(root.dir, "usr/lib", 0755);
    CHECK(symlinkat("/usr/lib", root.dir, "lib") == 0 && symlinkat("../../../../etc", lib, "up") == 0 &&
          symlinkat("loop", root.dir, "loop") == 0);
    CHECK_PATH(path_resolve(root.dir, "/lib/missing/x"), "usr/lib/missing/x");
    CHECK_PATH(path_resolve(root.dir, "lib/../bin"), "usr/bin");
    CHECK_PATH(path_resolve(root.dir, "lib/up/passwd"), "etc/passwd");
    CHECK(!path_resolve(root.dir, "loop/x") && errno == ELOOP);
    CHECK(open_in_root(root.dir, "lib/up/passwd", O_RDONLY) < 0 && errno == ENOENT);
    CHECK(open_resolved(root.dir, "lib", O_RDONLY) < 0 && errno == ELOOP);
    CHECK(make_dirs(root.dir, "lib/new", 0755) < 0);
}

TEST(open_regular_in_root_does_not_wait_for_a_fifo)
{
    scoped_scratch root = scratch_make();
    CHECK(mkfifoat(root.dir, "fifo", 0600) == 0);
    CHECK(open_regular_in_root(root.dir, "fifo") < 0 && errno == EINVAL);
}

TEST(remove_tree_takes_any_depth_and_mode_and_follows_no_symlink)
{
    scoped_scratch root = scratch_make();
    scoped_fd kept = make_dirs(root.dir, "kept/inside", 0755);
    scoped_fd dir = make_dirs(root.dir, "doomed", 0755);
    scoped_str target = xasprintf("%s/kept", root.path);
    CHECK(symlinkat(target, dir, "out") == 0);
    for (int depth = 0; depth < 1500; depth++) { /* past PATH_MAX, and the usual limit on open files */
        int next = make_dirs(dir, "level", 0755);
        CHECK(next >= 0 && chmod(fd_link(dir).path, depth % 2 ? 0 : 0500) == 0);
        fd_drop(&dir);
        dir = next;
    }
    CHECK(remove_tree(root.dir, "doomed") == 0 && faccessat(root.dir, "doomed", F_OK, 0) < 0);
    CHECK(remove_tree(root.dir, "doomed") == 0);
    CHECK(faccessat(root.dir, "kept/inside", F_OK, 0) == 0);
}

static void *remove_doomed(void *dir)
{
    return remove_tree(*(int *)dir, "doomed") == 0 ? dir : NULL;
}

TEST(remove_tree_succeeds_while_another_removes_the_same_tree)
{
    scoped_scratch root = scratch_make();
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < 100; i++) {
            scoped_str path = xasprintf("doomed/%d/a/b", i);
            close(make_dirs(root.dir, path, 0755));
        }
        pthread_t other;
        void *has_other_succeeded = NULL;
        CHECK(pthread_create(&other, NULL, remove_doomed, &root.dir) == 0);
        CHECK(remove_doomed(&root.dir) && faccessat(root.dir, "doomed", F_OK, 0) < 0);
        CHECK(pthread_join(other, &has_other_succeeded) == 0 && has_other_succeeded);
    }
}

TEST(strmap_keeps_its_values_as_it_grows)
{
    scoped_strmap map = {0};
    CHECK(!strmap_find(&map, ""));
    for (int i = 0; i < 2000; i++) {
        scoped_str key = xasprintf("%d", i % 1000);
        strmap_put(&map, key)->number += i;
    }
    CHECK(map.count == 1000 && strmap_find(&map, "7")->number == 1014 && !strmap_find(&map, "1000"));
}

TEST(a_path_has_a_prefix_for_each_component)
{
    scoped_buf prefix = {0}, seen = {0};
    CHECK(!path_next_prefix("", &prefix));
    while (path_next_prefix("a/bb/c", &prefix))
        buf_printf(&seen, "[%s]", prefix.data);
    CHECK_TEXT(seen.data, "[a][a/bb][a/bb/c]");
}
