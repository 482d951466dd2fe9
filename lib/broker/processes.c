/* The calls that signal or tune another process. They name it in a register, so those that stay inside the
 * box are let through. */
#include <signal.h>
#include <sys/resource.h>

#include "base/procs.h"
#include "broker/caller.h"

enum {
    IOPRIO_WHO_PROCESS = 1
};

static long judge_process(const struct caller *caller, pid_t pid)
{
    if (pid <= 0 || proc_is_below(pid, caller->init))
        return LET_THROUGH; /* the first is the caller itself, or the kernel's to refuse */
    return proc_origin(pid).born ? -EPERM : -ESRCH;
}

/* The program has begun a session, so a group that has one process of the box has no others. */
static long judge_group(const struct caller *caller, pid_t group)
{
    if (!group)
        return LET_THROUGH;
    scoped_procs box = procs_from(caller->init);
    for (size_t i = 1; i < box.count; i++)
        if (getpgid(box.items[i].pid) == group)
            return LET_THROUGH;
    return kill(-group, 0) < 0 && errno == ESRCH ? -ESRCH : -EPERM;
}

/* As the number is meant by kill and F_SETOWN. */
static long judge_target(const struct caller *caller, pid_t target)
{
    return target == INT_MIN ? -ESRCH
           : target < 0      ? judge_group(caller, -target)
                             : judge_process(caller, target);
}

static bool has_thread(pid_t process, pid_t thread)
{
    return syscall(SYS_tgkill, process, thread, 0) == 0;
}

static long signal_all_others(const struct caller *caller, int signal)
{
    long result = -ESRCH;
    scoped_procs box = procs_from(caller->init);
    for (size_t i = 1; i < box.count; i++)
        if (!has_thread(box.items[i].pid, (pid_t)caller->notice->pid))
            result = kill(box.items[i].pid, signal) < 0 && errno == EINVAL ? -EINVAL : 0;
    return result;
}

/* For setpriority and ioprio_set, whose kinds are a process, a group and a user, in that order. */
static long judge_by_kind(const struct caller *caller, int first_kind)
{
    int kind = (int)caller->args[0] - first_kind;
    pid_t who = (pid_t)caller->args[1];
    return kind == 0 ? judge_process(caller, who) : kind == 1 && who >= 0 ? judge_group(caller, who) : -EPERM;
}

long answer_on_processes(struct caller *caller)
{
    pid_t first = (pid_t)caller->args[0];
    switch (caller->number) {
    case SYS_kill:
        return first == -1 ? signal_all_others(caller, (int)caller->args[1]) : judge_target(caller, first);
    case SYS_fcntl: /* F_SETOWN */
        return judge_target(caller, (pid_t)caller->args[2]);
    case SYS_setpriority:
        return judge_by_kind(caller, PRIO_PROCESS);
    case SYS_ioprio_set:
        return judge_by_kind(caller, IOPRIO_WHO_PROCESS);
    case SYS_tkill:
    case SYS_tgkill:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
    case SYS_prlimit64:
    case SYS_sched_setaffinity:
    case SYS_sched_setattr:
    case SYS_sched_setparam:
    case SYS_sched_setscheduler:
        return judge_process(caller, first);
    default:
        return NOT_MINE;
    }
}
