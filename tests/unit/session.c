#include "workspace/session.h"

#include <sys/wait.h>

#include "base/session_root.h"
#include "scratch.h"
#include "spec/refuse.h"
#include "workspace/workspace.h"

struct own_tmpdir {
    struct scratch scratch;
    char *before;
};

static struct own_tmpdir tmpdir_make(void)
{
    struct own_tmpdir own = {scratch_make(), xstrdup(session_root_parent())};
    setenv("TMPDIR", own.scratch.path, 1);
    return own;
}

static void tmpdir_drop(struct own_tmpdir *own)
{
    setenv("TMPDIR", own->before, 1);
    free(own->before);
    scratch_drop(&own->scratch);
}
#define scoped_tmpdir __attribute__((cleanup(tmpdir_drop))) struct own_tmpdir

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static bool is_empty(int dir, const char *path)
{
    scoped_dir listing = dir_open(dir, path);
    return listing && !dir_next(listing);
}

static struct session created(void)
{
    struct session session;
    if (session_create(&session) < 0)
        abort();
    return session;
}

/* As if its process were killed. */
static char *abandon(struct session session)
{
    close(session.lock);
    return session.path;
}

TEST(the_last_to_leave_a_session_removes_it)
{
    scoped_tmpdir own = tmpdir_make();
    struct session first = created(), second;
    scoped_str workspace = session_dir(&first, "workspace");
    scoped_fd fd = open(workspace, O_PATH | O_CLOEXEC);
    CHECK(refuse_source(fd, workspace) == 0);
    CHECK(session_join(&second, first.path) == 0);
    scoped_workspace opened = {.root = -1};
    CHECK(workspace_open(&opened, workspace, NULL, false) == 0);
    CHECK(!workspace_guard(&opened, ".git/config") && !workspace_would_gain_git(&opened, ".git/config"));
    session_leave(&first);
    CHECK(exists(workspace));
    session_leave(&second);
    CHECK(is_empty(own.scratch.dir, "."));
}

TEST(a_session_is_removed_however_the_code_left_it)
{
    scoped_tmpdir own = tmpdir_make();
    struct session session = created();
    scoped_str workspace = session_dir(&session, "workspace");
    scoped_fd dir = open(workspace, O_RDONLY | O_CLOEXEC);
    CHECK(create_file(own.scratch.dir, "outside", 0600, "", 0) == 0 &&
          symlinkat(own.scratch.path, dir, "link") == 0);
    scoped_str name = xasprintf("%0200d", 0);
    for (int depth = 0; depth < 30; depth++) { /* past PATH_MAX */
        int below = mkdirat(dir, name, 0700) < 0 ? -1 : openat(dir, name, O_RDONLY | O_CLOEXEC);
        CHECK(below >= 0 && fchmod(dir, 0) == 0);
        close(dir);
        dir = below;
    }
    struct stat info;
    scoped_str again = session_dir(&session, "workspace");
    CHECK(str_is(again, workspace) && stat(again, &info) == 0 && (info.st_mode & 0700) == 0700);
    CHECK(chmod(workspace, 0) == 0);
    session_leave(&session);
    CHECK(unlinkat(own.scratch.dir, "outside", 0) == 0 && is_empty(own.scratch.dir, "."));
}

TEST(a_new_session_sweeps_the_abandoned_and_no_others)
{
    scoped_tmpdir own = tmpdir_make();
    struct session live[40] = {created()};
    scoped_str dead = abandon(created());
    for (size_t i = 1; i < COUNT(live); i++) {
        live[i] = created();
        CHECK(!exists(dead));
    }
    scoped_str among_many = abandon(created());
    for (int tries = 0; tries < 200 && exists(among_many); tries++) {
        struct session passing = created();
        session_leave(&passing);
    }
    CHECK(!exists(among_many));
    for (size_t i = 0; i < COUNT(live); i++) {
        CHECK(exists(live[i].path));
        session_leave(&live[i]);
    }
}

TEST(only_a_session_can_be_joined)
{
    scoped_tmpdir own = tmpdir_make();
    struct session session = created(), other;
    scoped_str inside = session_dir(&session, "0123456789abcdef");
    scoped_str gone = xstrdup(session.path);
    scoped_str root = path_parent(session.path);
    scoped_str link = xasprintf("%s/fedcba9876543210", root);
    CHECK(symlink(own.scratch.path, link) == 0);
    const char *const paths[] = {own.scratch.path, root, inside, link, "", "/"};
    for (size_t i = 0; i < COUNT(paths); i++)
        CHECK_FAILS(session_join(&other, paths[i]), "no open sandbox");
    session_leave(&other);
    session_leave(&session);
    CHECK_FAILS(session_join(&other, gone), "no open sandbox");
}

TEST(a_planted_session_root_is_passed_over)
{
    scoped_tmpdir own = tmpdir_make();
    int dir = own.scratch.dir;
    scoped_str link = xasprintf(SESSION_ROOT_PREFIX "%u", geteuid());
    scoped_str open_to_all = xasprintf("%s.1", link);
    scoped_str foreign = xasprintf("%s.2", link);
    CHECK(mkdirat(dir, "bait", 0700) == 0 && symlinkat("bait", dir, link) == 0);
    CHECK(mkdirat(dir, open_to_all, 0700) == 0 && fchmodat(dir, open_to_all, 0777, 0) == 0);
    /* Only root can give one away. */
    CHECK(geteuid() ? create_file(dir, foreign, 0700, "", 0) == 0
                    : mkdirat(dir, foreign, 0700) == 0 && fchownat(dir, foreign, 1, 1, 0) == 0);
    struct session session = created(), other;
    scoped_str expected = xasprintf("/%s.3/", link);
    CHECK(strstr(session.path, expected) && is_empty(dir, "bait"));
    CHECK(session_join(&other, session.path) == 0);
    session_leave(&other);
    session_leave(&session);
}

TEST(a_missing_tmpdir_is_named)
{
    scoped_tmpdir own = tmpdir_make();
    scoped_str missing = xasprintf("%s/missing", own.scratch.path);
    struct session session;
    setenv("TMPDIR", missing, 1);
    CHECK_FAILS(session_create(&session), "set TMPDIR");
}

TEST(a_volume_above_the_sessions_pins_their_root)
{
    scoped_tmpdir own = tmpdir_make();
    scoped_str beside = xasprintf("%s/beside", own.scratch.path);
    CHECK(!session_root_pin(beside) && is_empty(own.scratch.dir, "."));
    scoped_str name = session_root_pin(own.scratch.path);
    scoped_str expected = xasprintf(SESSION_ROOT_PREFIX "%u", geteuid());
    CHECK_TEXT(name, expected);
    struct session session = created();
    session_leave(&session);
    CHECK(faccessat(own.scratch.dir, expected, F_OK, 0) == 0);
}

static bool churn(void)
{
    for (int round = 0; round < 40; round++) {
        struct session first, second;
        if (session_create(&first) < 0 || create_file(first.lock, "mine", 0600, "", 0) < 0 ||
            session_join(&second, first.path) < 0)
            return false;
        session_leave(&first);
        if (faccessat(second.lock, "mine", F_OK, 0) < 0)
            return false;
        session_leave(&second);
    }
    return true;
}

TEST(sessions_made_and_left_at_once_never_lose_each_other)
{
    scoped_tmpdir own = tmpdir_make();
    pid_t workers[4];
    for (size_t i = 0; i < COUNT(workers); i++)
        if ((workers[i] = fork()) == 0)
            _exit(!churn());
    for (size_t i = 0; i < COUNT(workers); i++) {
        int status = -1;
        CHECK(waitpid(workers[i], &status, 0) > 0 && status == 0);
    }
    CHECK(is_empty(own.scratch.dir, "."));
}
