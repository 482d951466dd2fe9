/* The socket on which stages report to their supervisor. KERN_STATUS_FD names it.
 *
 * It is a SOCK_SEQPACKET pair. Reports travel up. Down travels one ticket for each kind of stage, so that a
 * supervisor serves one cgroup, one box and one filter: a second stage of a kind finds no ticket, and starts
 * a supervisor of its own. When the supervisor is gone, the socket hangs up. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/fork_order.h"

/* In the order in which the stages of a chain can stand. */
enum ticket {
    TICKET_EGRESS,
    TICKET_CGROUP,
    TICKET_NS,
    TICKET_SECCOMP,
    TICKET_COUNT
};

enum report_kind {
    REPORT_FAILED,      /* `failure`; the text says why a stage could not do its job */
    REPORT_EXEC_FAILED, /* the same, for the program's exec */
    REPORT_EXIT,        /* `exit` */
    REPORT_NOTE,        /* the text */
    REPORT_CAP,         /* `cap`; the fd is its cgroup, if it has one */
    REPORT_KEEPER,   /* `pid` removes the cgroup, and must be left to do so; 0 if there is none after all */
    REPORT_OOM,      /* the kernel found the cgroup out of memory */
    REPORT_USAGE,    /* `cgroup` */
    REPORT_BOX,      /* `pid` and the fd are PID 1's; the text names the image */
    REPORT_ROOT,     /* the fd is a mount namespace with a root that other boxes can copy */
    REPORT_TMPFS,    /* the fd is a tmpfs of the box */
    REPORT_SEGMENTS, /* the fd is the box's list of System V segments */
    REPORT_VOLUME,   /* `free_bytes`; the fd is a writable one */
    REPORT_SCRATCH,  /* the fd is a directory of scratch_dir.h, to remove when the box is gone */
    REPORT_MEASURE,  /* PID 1 waits until the fd is closed, which says that those have been measured */
    REPORT_REAPED,   /* `exit.usage`, when PID 1 has reaped an orphan */
    REPORT_RELAY,    /* `relay`; the fds are where from and where to */
    REPORT_LISTENER, /* `allows_setid`; the fd is the seccomp listener */
    REPORT_PID_NAMESPACE, /* the fd is a template's, in which its children's boxes are made */
    REPORT_HATCH,         /* `namespaces`; on the fd, a template's child will say that it has joined them */
    REPORT_LASTING,       /* a lasting box is built, and its PID 1 takes orders */
    REPORT_CALL,      /* `pid` is the program's, in that box; the fds are its cgroup namespace and a pidfd */
    REPORT_DENIED,    /* the text is a host that the proxy refused */
    REPORT_LANDLOCK,  /* `shares_network`; the box has no namespaces, and the fd is its temporary directory */
    REPORT_FORBIDDEN, /* its init has found a process that the filter has killed */
    REPORT_WRITABLE,  /* the fd is a file or directory that such a box may change */
    REPORT_PROXY,     /* the fd carries its connections to the proxy; the text has the loopback's endpoints */
};

enum relay_kind {
    RELAY_INPUT,  /* from the caller to a pipe */
    RELAY_OUTPUT, /* from a pipe or the pty to the caller */
    RELAY_KEYS,   /* from the caller to the pty */
    RELAY_OFFSET, /* nothing is copied: when the run is over, the second fd moves to where the first one is */
};

/* What processes that have been waited for used, all together. */
struct process_usage {
    int64_t cpu, largest_resident, page_faults;
    int64_t bytes_written; /* to a disk, by the page */
    int64_t bytes_passed;  /* to any fd, and a page more for each call */
};

/* What a cgroup has counted. Each is -1 if it is not known. */
struct cgroup_usage {
    int64_t peak, cpu, forks_refused;
};

struct report {
    uint32_t magic; /* filled in by the sending */
    enum report_kind kind;
    union {
        struct {
            int exit_code; /* 0 if the sender goes on, and the run must be stopped */
            char setting[SETTING_KEY_MAX];
        } failure;
        struct {
            int wait_status;
            bool from_init;   /* the box's PID 1 says so, and knows the two below */
            bool others_left; /* PID 1 then stays until it is signalled, so that they can be counted */
            struct process_usage usage;
        } exit;
        struct {
            int which, holder;
            int64_t limit;
        } cap;
        int64_t free_bytes;
        struct cgroup_usage cgroup;
        uint64_t namespaces[NAMESPACE_COUNT]; /* their inodes */
        enum relay_kind relay;
        pid_t pid;
        bool shares_network, allows_setid;
    };
    const char *text; /* never NULL once received */
    int fds[2];
    size_t fd_count;
};

/* For the supervisor: `ends[0]` is its own, and `ends[1]` its child's. */
int status_create(int ends[2]);
/* For a supervisor whose child is a chain of stages. That child calls status_export. */
int status_issue_tickets(int fd);
/* Returns 1 with a report whose text is in `text`, 0 when none is waiting, and -1 when none can come any
 * more. The caller owns the fds. */
int status_receive(int fd, struct report *report, char text[ERROR_MAX]);

/* For the child: reports go to this socket from now on, and with the second, those of programs that it execs.
 */
void status_adopt(int fd);
int status_export(void);

/* For stages. The socket, or -1 with no supervisor above. */
int status_fd(void);
bool status_claim(enum ticket ticket);
int status_send(struct report report);
/* The same on any status socket. Sets errno. */
int report_send(int fd, struct report report);
/* The same by the rules of bare.h, for a report with no text and no fds. */
void report_send_bare(int fd, struct report *report);
/* Adds to the verdict's notes; with no supervisor, prints it. */
printf_like(1) void status_note(const char *format, ...);
/* Hands the recorded error to the supervisor, or prints it if there is none, and exits. */
_Noreturn void status_exit(enum report_kind kind, int code);
#define stage_fail() status_exit(REPORT_FAILED, 1)
#define usage_fail() status_exit(REPORT_FAILED, 2)
#define usage_error(...) (error_set(__VA_ARGS__), usage_fail())
/* For an applet that is no stage: a supervisor further up is not told about its affairs. */
void status_forget(void);
/* From here on, no program that is exec'd gets the socket. Stages called directly still report. */
int status_seal(void);
