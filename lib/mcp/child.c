#include "mcp/child.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/fd.h"
#include "base/procs.h"
#include "base/spawn.h"

pid_t child_start(struct child *child, const char *title, const int streams[3], int kept)
{
    pid_t pid = spawn(&(struct spawn){{streams[0], streams[1], streams[2]}, {kept}, .title = title});
    if (pid == 0)
        return 0;
    int pidfd = pid < 0 ? -1 : pidfd_of(pid);
    if (pidfd >= 0) {
        *child = (struct child){pid, pidfd};
        return pid;
    }
    error_set("start %s: %m", title);
    if (pid > 0 && kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
    return -1;
}

int child_finish(struct child *child, int64_t patience)
{
    int status = 0;
    if (!child->pid)
        return 0;
    if (wait_readable(child->pidfd, patience) <= 0 && kill(child->pid, SIGTERM) == 0 &&
        wait_readable(child->pidfd, patience) <= 0)
        kill(child->pid, SIGKILL);
    waitpid(child->pid, &status, 0);
    close(child->pidfd);
    *child = (struct child){0};
    return exit_code_of(status);
}
