#include "git/program.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/session_root.h"
#include "base/spawn.h"
#include "base/units.h"

#define PATIENCE (5 * SECOND)

char *git_scratch_make(void)
{
    scoped_str pattern = xasprintf("%s/kern-git.XXXXXX", session_root_parent());
    char *scratch = mkdtemp(pattern) ? path_absolute(pattern) : NULL;
    return scratch ?: fail_null("make a directory in %s: %m; set TMPDIR to another", session_root_parent());
}

void git_scratch_remove(char **scratch)
{
    if (*scratch)
        remove_tree(AT_FDCWD, *scratch);
    free(str_take(scratch));
}

static const char *find_git(void)
{
    static const char *const places[] = {"/usr/local/bin/git", "/usr/bin/git", "/bin/git",
                                         "/run/current-system/sw/bin/git"};
    for (size_t i = 0; i < COUNT(places); i++)
        if (access(places[i], X_OK) == 0)
            return places[i];
    return NULL;
}

pid_t git_start(const char *dir, bool has_settings, const char *const *args, int out)
{
    const char *git = find_git();
    if (!git)
        return fail("there is no git in /usr/bin or /usr/local/bin; install it");
    pid_t pid = spawn(&(struct spawn){{SPAWN_NULL, out, SPAWN_NULL}, .death_signal = SIGKILL});
    if (pid)
        return pid < 0 ? fail("start git: %m") : pid;
    struct strv argv = {0};
    strv_add(&argv, git);
    strv_extend(&argv, (char *const *)args);
    if (chdir(dir) == 0)
        execve(git, argv.items,
               has_settings
                   ? environ
                   : (char *[]){"GIT_DIR=.git", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", NULL});
    _exit(127);
}

int git_finish(pid_t git)
{
    int status = 0;
    return TEMP_FAILURE_RETRY(waitpid(git, &status, 0)) < 0 ? 127 : exit_code_of(status);
}

/* A FIFO among the repository's files would keep git waiting for ever. */
static int read_output(const char *dir, bool has_settings, const char *const *args, struct buf *into)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    scoped_fd output = ends[0];
    pid_t git = git_start(dir, has_settings, args, ends[1]);
    close(ends[1]);
    if (git < 0)
        return -1;
    if (wait_readable(output, PATIENCE) <= 0 || read_all(output, into, 16 * MIB) < 0)
        kill(git, SIGKILL);
    return git_finish(git) ? -1 : 0;
}

/* The repository's own settings could make git run a program, so git gets a new one with only its objects. */
int git_read_blob(const struct repository *repository, const struct git_id *id, struct buf *into)
{
    static const char head[] = "ref: refs/heads/main\n";
    static const char sha256[] = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n";
    scoped_git_scratch scratch = git_scratch_make();
    scoped_fd top = scratch ? open(scratch, O_PATH | O_CLOEXEC) : -1;
    scoped_fd refs = top < 0 ? -1 : make_dirs(top, ".git/refs", 0700);
    scoped_str objects = path_join(repository->common, "objects");
    scoped_buf name = {0};
    for (size_t i = 0; i < id->len; i++)
        buf_printf(&name, "%02x", id->bytes[i]);
    if (refs < 0 || symlinkat(objects, top, ".git/objects") < 0 ||
        create_file(top, ".git/HEAD", 0600, head, strlen(head)) < 0 ||
        (id->len == GIT_ID_MAX && create_file(top, ".git/config", 0600, sha256, strlen(sha256)) < 0))
        return -1;
    return read_output(scratch, false, LIST("cat-file", "blob", name.data), into);
}

struct strv git_user_settings(const char *dir, const char *pattern)
{
    struct strv found = {0};
    scoped_buf output = {0};
    if (read_output(dir, true, LIST("config", "--null", "--show-scope", "--get-regexp", pattern), &output) <
            0 ||
        !output.len)
        return found;
    for (const char *scope = output.data, *end = scope + output.len, *setting;
         scope < end && (setting = strchr(scope, '\0') + 1) < end; scope = strchr(setting, '\0') + 1)
        if (str_in(scope, LIST("system", "global")))
            strv_add(&found, setting);
    return found;
}
