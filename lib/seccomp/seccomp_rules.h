/* The syscall policy. seccomp_compile.c turns it into BPF at build time.
 *
 * A call that is in no list gets ENOSYS, as on a kernel that predates it, so a new libc falls back. That
 * includes clone3, openat2 and io_uring, whose arguments a filter cannot read. Names that an architecture
 * lacks are skipped. */
#pragma once

/* What ordinary programs use. */
static const char allowed[] =
    /* files */
    "access cachestat chdir chmod chroot close close_range copy_file_range creat dup dup2 dup3 faccessat "
    "faccessat2 "
    "fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fcntl fdatasync fgetxattr flistxattr flock "
    "fremovexattr "
    "fsetxattr fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 getxattr ioctl lgetxattr "
    "link "
    "linkat listxattr llistxattr lremovexattr lseek lsetxattr lstat memfd_create mkdir mkdirat mknod mknodat "
    "name_to_handle_at newfstatat open openat pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 "
    "read "
    "readahead readlink readlinkat readv removexattr rename renameat renameat2 rmdir sendfile setxattr "
    "splice stat "
    "statfs statx symlink symlinkat sync sync_file_range syncfs tee truncate umask unlink unlinkat utime "
    "utimensat "
    "utimes vmsplice write writev "
    /* waiting and events */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 futex "
    "futex_requeue "
    "futex_wait futex_waitv futex_wake inotify_add_watch inotify_init inotify_init1 inotify_rm_watch "
    "io_cancel "
    "io_destroy io_getevents io_pgetevents io_setup io_submit poll ppoll pselect6 select "
    /* memory */
    "brk get_mempolicy madvise map_shadow_stack mbind membarrier mincore mlock mlock2 mlockall mmap mprotect "
    "mremap "
    "mseal msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect remap_file_pages set_mempolicy "
    /* processes; tracing reaches only those of the box */
    "arch_prctl capget capset clone execve execveat exit exit_group fork get_robust_list getcpu getegid "
    "geteuid "
    "getgid getgroups getpgid getpgrp getpid getppid getpriority getresgid getresuid getrlimit getrusage "
    "getsid "
    "gettid getuid ioprio_get ioprio_set landlock_add_rule landlock_create_ruleset landlock_restrict_self "
    "personality pidfd_open pidfd_send_signal prctl prlimit64 process_vm_readv process_vm_writev ptrace rseq "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam "
    "sched_getscheduler "
    "sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam sched_setscheduler sched_yield "
    "seccomp "
    "set_robust_list set_tid_address setfsgid setfsuid setpgid setpriority setrlimit setsid unshare vfork "
    "wait4 "
    "waitid "
    /* signals and time */
    "adjtimex alarm clock_adjtime clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill "
    "nanosleep pause "
    "restart_syscall rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend "
    "rt_sigtimedwait rt_tgsigqueueinfo setitimer sigaltstack signalfd signalfd4 tgkill time timer_create "
    "timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create timerfd_gettime "
    "timerfd_settime times "
    "tkill "
    /* sockets; socket itself is under `socket_families` */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg recvmsg "
    "sendmmsg "
    "sendmsg sendto setsockopt shutdown "
    /* the box's own IPC namespace */
    "mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd "
    "semctl "
    "semget semop semtimedop shmat shmctl shmdt shmget "
    "getrandom sysinfo uname";

/* EPERM: what ordinary programs probe for, or call and expect to be told that they lack the privilege. */
static const char refused[] = "add_key bpf clock_settime fanotify_init kcmp keyctl migrate_pages modify_ldt "
                              "move_pages perf_event_open pidfd_getfd "
                              "process_madvise quotactl quotactl_fd request_key setdomainname sethostname "
                              "settimeofday syslog userfaultfd vhangup";

/* No ordinary program has a use for these. They end the box, as does any call through a foreign ABI. */
static const char forbidden[] =
    "acct delete_module finit_module fsconfig fsmount fsopen fspick init_module ioperm iopl kexec_file_load "
    "kexec_load mount mount_setattr move_mount open_by_handle_at pivot_root reboot setns swapoff swapon "
    "umount2";

/* With one mapped id, tar and package managers would fail on these. They are answered with success, and do
 * nothing. */
static const char naming_other_ids[] =
    "chown fchown fchownat lchown setgid setgroups setregid setresgid setresuid setreuid setuid";

/* Others, such as AF_VSOCK, ignore the network namespace or are rarely audited. They get EAFNOSUPPORT. */
static const int socket_families[] = {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK};

/* EPERM for clone and unshare. */
static const unsigned namespace_flags[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWPID,   CLONE_NEWNET,
                                           CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP};

/* EPERM: they type into a terminal, or change how it works. */
static const unsigned terminal_requests[] = {TIOCSTI, TIOCLINUX, TIOCSETD};

/* EPERM with a setuid or setgid bit: such a file in a volume would run on the host as the caller. A chmod
 * goes to the supervisor, which can tell whether it is of a directory. */
static const struct {
    const char *name;
    int flags, mode; /* argument numbers; with flags, the mode counts only if a file is made */
} setting_modes[] = {{"chmod", -1, 1},     {"fchmod", -1, 1}, {"fchmodat", -1, 2},
                     {"fchmodat2", -1, 2}, {"creat", -1, 1},  {"mknod", -1, 1},
                     {"mknodat", -1, 2},   {"open", 1, 2},    {"openat", 2, 3}};

/* A change of owner to root or to nobody new goes to the kernel, so its errors are the true ones. */
static const struct {
    const char *name;
    unsigned uid; /* argument number; the gid follows */
} changing_owner[] = {{"chown", 1}, {"fchown", 1}, {"lchown", 1}, {"fchownat", 2}};

/* All that PID 1 does once the program runs. */
static const char for_init[] =
    "close exit_group getpgid kill poll ppoll pread64 read restart_syscall sigaltstack wait4 write";
