#include "image/helper_box.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/fd.h"
#include "base/units.h"
#include "spec/plan.h"

static const int ending[] = {SIGHUP, SIGINT, SIGTERM};
static volatile sig_atomic_t child, deferred;

static void defer(int signal)
{
    int saved = errno;
    deferred = signal;
    if (child > 0)
        kill(child, signal);
    errno = saved;
}

/* One that is ignored, as under nohup, stays so. */
static void replace_handler(sighandler_t old, sighandler_t new)
{
    struct sigaction current;
    for (size_t i = 0; i < COUNT(ending); i++)
        if (sigaction(ending[i], NULL, &current) == 0 && current.sa_handler == old)
            sigaction(ending[i], &(struct sigaction){.sa_handler = new}, NULL);
}

void helper_defer_signals(void)
{
    replace_handler(SIG_DFL, defer);
}

void helper_resume_signals(void)
{
    replace_handler(defer, SIG_DFL);
    if (deferred)
        raise(deferred);
}

pid_t helper_fork(struct spawn how)
{
    how.death_signal = SIGTERM;
    pid_t pid = spawn(&how);
    child = pid;
    if (pid > 0 && deferred)
        kill(pid, deferred);
    if (pid == 0)
        helper_resume_signals();
    return pid;
}

int helper_wait(pid_t pid)
{
    int status;
    pid_t ended = TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    child = 0;
    return ended < 0 ? 1 : exit_code_of(status);
}

int helper_box_start(struct helper_box *box, struct settings *settings, char *applet, char *const *program,
                     bool with_errors)
{
    int ends[2];
    scoped_fd verdict = memfd_create("verdict", MFD_CLOEXEC);
    if (verdict < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail("start a box: %m");
    scoped_fd from = ends[0];
    scoped_fd to = ends[1];
    /* Without the store's locks, so that they go when the process that took them does. */
    pid_t pid =
        helper_fork((struct spawn){{SPAWN_NULL, to, with_errors ? to : SPAWN_NULL}, .kept = {verdict}});
    if (pid < 0)
        return fail("start a box: %m");
    if (pid == 0) {
        settings_give(settings, SETTING(verdict_fd), xasprintf("%d", verdict));
        hand_over(plan_chain(settings, applet, program).items);
    }
    *box = (struct helper_box){pid, fd_take(&from), fd_take(&verdict)};
    return 0;
}

struct json *helper_box_finish(struct helper_box *box)
{
    scoped_fd verdict = fd_take(&box->verdict);
    helper_wait(box->pid);
    return json_parse_file(AT_FDCWD, fd_link(verdict).path, MIB);
}
