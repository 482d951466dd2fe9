#include <limits.h>

#include <signal.h>

#include "applets.h"
#include "base/chain.h"
#include "base/fd.h"
#include "base/privileges.h"
#include "base/waiter.h"
#include "box/environment.h"
#include "box/program.h"

struct kept {
    int *fds;
    size_t count;
};

struct exec_options {
    struct settings settings;
    const char *workdir;
    struct kept kept;
    bool no_box;
};

static int opt_keep_fd(const char *text, void *dest)
{
    struct kept *list = dest;
    int *fd = array_push(list->fds, list->count);
    return opt_fd(text, fd) < 0 ? -1 : *fd == status_fd() ? fail("that is kern's status socket") : 0;
}

static const struct opt options[] = {
    OPT(struct exec_options, workdir, "workdir", 'w', "DIR", opt_text, "start in DIR"),
    OPT(struct exec_options, kept, "keep-fd", 0, "N", opt_keep_fd,
        "pass on this fd; all others above 2 are closed"),
    OPT(struct exec_options, no_box, "no-box", 0, NULL, opt_flag,
        "run PROGRAM on the host, with no stage ahead of this one"),
    {0},
};

static int set_environment(const struct env_options *env)
{
    /* In a box, kern-ns has replaced the host's already. */
    if (!chain_in_box() && (clearenv() != 0 || setenv("PATH", DEFAULT_PATH, 1) < 0))
        return fail("clear the environment: %m");
    return env_apply(env);
}

static int enter_workdir(const char *workdir)
{
    char path[PATH_MAX];
    /* getcwd fails outside the root, where a path through /proc/self/fd could lead. */
    if (workdir && (chdir(workdir) < 0 || !getcwd(path, sizeof path)))
        return fail("enter %s: %m%s", workdir,
                    chain_in_box() && errno == ENOENT ? "; kern-ns --workdir makes it" : "");
    return 0;
}

static int exec_main(char **args)
{
    struct exec_options given = {0};
    char **command = opt_parse_stage(&exec_applet, args, &given, NULL);
    /* To someone who knows Docker, this name means "in the box". */
    if (!given.no_box && !chain_has_earlier_stage())
        usage_error(
            "this would run %.100s on the host, in no box; use kern enter NAME COMMAND for a named sandbox, "
            "kern run IMAGE %.100s for a fresh box, or --no-box if you mean it",
            command[0], command[0]);
    if (program_close_fds(given.kept.fds, given.kept.count) < 0 || set_environment(&given.settings.env) < 0 ||
        enter_workdir(given.workdir) < 0 || privileges_drop(0) < 0)
        return -1;
    signal(SIGCHLD, SIG_DFL);
    signals_reset();
    signals_release();
    exec_program(command);
}

const struct applet exec_applet = {
    .name = "kern-exec",
    .operands = "[--] PROGRAM [ARGS...]",
    .summary = "Start a program with no capabilities, a clean environment and no stray fds.",
    .groups = (const struct opt_group[]){{"Options", setting_rows, OF_EXEC}, {NULL, options, 0}, {0}},
    .main = exec_main,
    .reports = true,
};
