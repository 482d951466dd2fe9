/* Only a process that is in a PID namespace can make one inside it, and a process that has chosen one for its
 * children has no right to choose the host's again. So two brief helpers do it. They share this process's
 * memory and fds, keep to the rules of bare.h, and make each new process a child of this one.
 *
 *   this process -> joiner (chooses `outer`) -> maker (is in `outer`) -> the child */
#include "supervisor/nested_fork.h"

#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/bare.h"
#include "base/fd.h"
#include "base/procs.h"

enum {
    STACK_OF_HELPER = 32 << 10,
    HELPER = CLONE_VM | CLONE_FILES | CLONE_FS | CLONE_SIGHAND | SIGCHLD
};

struct job {
    int outer;
    unsigned long namespaces;
    jmp_buf caller;
    pid_t maker;
    int pidfd, cause;
};

static int make_child(void *argument)
{
    struct job *job = argument;
    long child =
        bare_call(SYS_clone, job->namespaces | CLONE_PARENT | CLONE_PIDFD | SIGCHLD, NULL, &job->pidfd);
    if (child == 0)
        _longjmp(job->caller, 1); /* in its own copy of the memory */
    job->cause = child < 0 ? (int)-child : 0;
    return 0;
}

static int join(void *argument)
{
    struct job *job = argument;
    struct pollfd maker = {-1, POLLIN, 0};
    char *stack = (char *)__builtin_frame_address(0) - STACK_OF_HELPER;
    /* The caller is suspended, so its errno is free. */
    if (setns(job->outer, CLONE_NEWPID) < 0 ||
        (job->maker = clone(make_child, stack, HELPER | CLONE_PARENT | CLONE_PIDFD, job, &maker.fd)) < 0) {
        job->cause = errno;
        return 0;
    }
    /* A process in `outer` could stop the maker, and with it every deadline. */
    while (bare_call(SYS_ppoll, &maker, 1, &(struct timespec){.tv_sec = 1}) != 1)
        bare_call(SYS_kill, job->maker, SIGKILL);
    bare_call(SYS_close, maker.fd);
    return 0;
}

pid_t fork_within(int outer, unsigned long namespaces, int *pidfd)
{
    static struct job job;
    job = (struct job){outer, namespaces, .pidfd = -1, .cause = EINTR};
    if (_setjmp(job.caller))
        return 0;
    pid_t joiner =
        clone(join, (char *)__builtin_frame_address(0) - STACK_OF_HELPER, HELPER | CLONE_VFORK, &job);
    if (joiner < 0)
        return -1;
    waitpid(joiner, NULL, 0);
    if (job.maker > 0)
        waitpid(job.maker, NULL, 0);
    /* The maker knows it only by its pid in `outer`. */
    pid_t child = job.cause ? -1 : pidfd_pid(job.pidfd);
    if (child > 0) {
        *pidfd = job.pidfd;
        return child;
    }
    /* The kernel names the fd before it knows whether the child can be made. */
    if (job.pidfd >= 0 && (!job.cause || job.cause == EINTR)) {
        syscall(SYS_pidfd_send_signal, job.pidfd, SIGKILL, NULL, 0);
        syscall(SYS_waitid, 3 /* P_PIDFD */, job.pidfd, NULL, WEXITED, NULL);
        close(job.pidfd);
    }
    errno = job.cause ?: ESRCH;
    return -1;
}
