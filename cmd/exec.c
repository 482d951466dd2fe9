#include <limits.h>
#include <signal.h>
#include <sys/syscall.h>

#include "applets.h"
#include "base/chain.h"
#include "base/fd.h"
#include "base/privileges.h"
#include "base/waiter.h"

static struct env_options env;
static const char *workdir;
static struct kept {
    int *fds;
    size_t count;
} kept;

static int opt_keep_fd(const char *text, void *dest)
{
    struct kept *list = dest;
    int *fd = array_push(list->fds, list->count);
    return opt_fd(text, fd) < 0 ? -1 : *fd == status_fd() ? fail("that is kern's status socket") : 0;
}

static const struct opt options[] = {
    ENV_OPTION_ROWS(&env),
    {"workdir", 'w', "DIR", opt_text, &workdir, "start in DIR"},
    {"keep-fd", 0, "N", opt_keep_fd, &kept, "pass on this fd; all others above 2 are closed"},
    {0},
};

static int close_fds(void)
{
    chain_pass_gate();
    for (size_t i = 0; i < kept.count; i++)
        if (fcntl(kept.fds[i], F_SETFD, 0) < 0)
            return fail("keep fd %d: %m", kept.fds[i]);
    int *status = array_push(kept.fds, kept.count);
    *status = status_fd(); /* to report a failed exec; a successful one closes it */
    if (status_seal() < 0)
        return -1;
    return close_others(kept.fds, kept.count) < 0 ? fail("close inherited fds: %m") : 0;
}

static int set_environment(void)
{
    /* In a box, kern-ns has replaced the host's already. */
    if (!chain_in_box() && (clearenv() != 0 || setenv("PATH", DEFAULT_PATH, 1) < 0))
        return fail("clear the environment: %m");
    return env_apply(&env);
}

static int enter_workdir(void)
{
    char path[PATH_MAX];
    /* getcwd fails outside the root, where a path through /proc/self/fd could lead. */
    if (workdir && (chdir(workdir) < 0 || !getcwd(path, sizeof path)))
        return fail("enter %s: %m%s", workdir,
                    chain_in_box() && errno == ENOENT ? "; kern-ns --workdir makes it" : "");
    return 0;
}

/* An ignored one stays ignored across exec. The C library will not touch the two that it keeps for itself,
 * though its posix_spawn leaves them ignored. */
static void reset_signals(void)
{
    static const unsigned long default_action[4];
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, NSIG / 8);
    signals_release();
}

static int exec_main(char **args)
{
    char **command = opt_parse_stage(&exec_applet, args);
    if (close_fds() < 0 || set_environment() < 0 || enter_workdir() < 0 || privileges_drop() < 0)
        return -1;
    reset_signals();
    exec_program(command);
}

const struct applet exec_applet = {
    .name = "kern-exec",
    .operands = "[--] PROGRAM [ARGS...]",
    .summary = "Start a program with no capabilities, a clean environment and no stray fds.",
    .groups = (const struct opt_group[]){{"Options", options, NULL}, {0}},
    .main = exec_main,
    .reports = true,
};
