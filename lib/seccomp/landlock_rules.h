/* What a box under Landlock needs beyond seccomp_rules.h: the calls that Landlock does not confine, and that
 * elsewhere a namespace does. It is a second filter, and of two answers the kernel takes the stricter.
 *
 * A call is "referred" when its answer depends on a path, a pid or an address. lib/broker gives that answer.
 */
#pragma once

static const char referred[] =
    /* Landlock has no say in a file's attributes, and before its third version none in truncate. */
    "chmod chown fchmod fchmodat fchmodat2 fchown fchownat fremovexattr fsetxattr futimesat lchown "
    "lremovexattr lsetxattr removexattr setxattr truncate utime utimensat utimes "
    /* These may name a semaphore or a segment in /dev/shm. */
    "link unlink "
    "bind connect listen";

/* Nor has it a say in reading an attribute by a path. Referred, unless they ask only for its size. */
static const char *const reading_attributes[] = {"getxattr", "lgetxattr"};

/* The argument that has their mode. Referred if that asks about writing. */
static const struct {
    const char *name;
    unsigned mode;
} asking_for_access[] = {{"access", 1}, {"faccessat", 2}, {"faccessat2", 2}};

/* Referred, unless that argument is 0, which stands for the caller itself. */
static const struct {
    const char *name;
    unsigned pid;
} tuning_a_process[] = {{"prlimit64", 0},
                        {"sched_setaffinity", 0},
                        {"sched_setattr", 0},
                        {"sched_setparam", 0},
                        {"sched_setscheduler", 0}};
/* Always referred, as their first argument can make 0 stand for all of the user's processes. */
static const char tuning_processes[] = "ioprio_set setpriority";
static const char signalling[] = "kill rt_sigqueueinfo rt_tgsigqueueinfo tgkill tkill";

/* A fork bomb would starve the watchdog, so a new task waits until the supervisor has heard of it. The fork
 * itself cannot be referred, as a signal would make it fail. These are the first calls that glibc and musl
 * make in a child; the first ignores a failure, and the second has signals blocked. */
static const char after_birth[] = "set_robust_list set_tid_address";

/* ENOSYS: these would be the host's. */
static const char of_ipc_namespace[] =
    "mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink "
    "msgctl msgget msgrcv msgsnd semctl semget semop semtimedop shmat "
    "shmctl shmdt shmget";

/* Beside the requests for terminals and pipes, which have this type, these are all that ioctl may do. Others
 * change a file through an fd that was opened to read it, as chattr does. The rest get ENOTTY. */
#define TERMINAL_IOCTL_TYPE 'T'
static const unsigned harmless_requests[] = {FS_IOC_GETFLAGS, FS_IOC_FSGETXATTR, FS_IOC_FIEMAP, FIGETBSZ,
                                             FICLONE,         FICLONERANGE,      SIOCATMARK};

/* These describe the host's interfaces, so they are only for a box on its network. */
static const unsigned interface_requests[] = {SIOCGIFNAME, SIOCGIFINDEX,   SIOCGIFCONF,    SIOCGIFFLAGS,
                                              SIOCGIFADDR, SIOCGIFDSTADDR, SIOCGIFBRDADDR, SIOCGIFNETMASK,
                                              SIOCGIFMTU,  SIOCGIFHWADDR};

/* The argument that has their flags. MSG_FASTOPEN would connect. */
static const struct {
    const char *name;
    unsigned flags;
} sending[] = {{"sendto", 3}, {"sendmsg", 2}, {"sendmmsg", 3}};
