#include "image/helper_box.h"

#include <sys/wait.h>

#include "base/chain.h"
#include "base/fd.h"

pid_t helper_box_start(const struct strv *chain, int output, int errors, int keep)
{
    scoped_fd null = open("/dev/null", O_RDWR | O_CLOEXEC);
    pid_t pid = null < 0 ? -1 : fork();
    if (pid)
        return pid < 0 ? fail("start a box: %m") : pid;
    status_forget();
    /* Without the store's locks, so that they go when the process that took them does. */
    if (dup2(null, 0) < 0 || dup2(output, 1) < 0 || dup2(errors < 0 ? null : errors, 2) < 0 ||
        close_others(&keep, 1) < 0)
        _exit(1);
    hand_over(chain->items);
}

int helper_box_wait(pid_t pid)
{
    int status;
    return waitpid(pid, &status, 0) < 0 ? 1 : exit_code_of(status);
}
