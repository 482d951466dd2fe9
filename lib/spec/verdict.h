/* How a run ended, and who ended it. */
#pragma once

#include "base/mem.h"
#include "spec/caps.h"

enum fault {
    FAULT_NONE,
    FAULT_TIMEOUT,
    FAULT_OOM,
    FAULT_ESCAPE_BLOCKED,
    FAULT_KILLED,
    FAULT_DISK_FULL,
    FAULT_EXEC_FAILED,
    FAULT_STARTUP_FAILED,
};

struct verdict {
    int exit_code;
    int signal; /* 0 if none ended the program */
    enum fault fault;
    char *message;
    const char *image;
    int64_t duration, cpu, peak_memory;
    struct caps caps;
    struct strv notes, egress_denied;
    bool interrupted; /* by Ctrl-C at the caller's terminal */
    bool running;     /* it is about one request, and the box goes on */
    bool delivered;   /* already, ahead of the clean-up */
};

const char *fault_name(enum fault fault);
/* Records a fault that `signal` carried out, unless there is one already: the first cause stands. */
printf_like(4) bool verdict_blame(struct verdict *verdict, enum fault fault, int signal, const char *format,
                                  ...);
/* The same for a run that never began, with the recorded error as its message. */
void verdict_not_started(struct verdict *verdict);
char *verdict_json(const struct verdict *verdict);

/* Where a verdict goes. */
struct verdict_sink {
    int fd;           /* written to, or -1 */
    int dir;          /* otherwise the directory of the file to replace, or -1 */
    const char *path; /* of that file */
    unsigned dir_mode;
    bool quiet; /* its reader shows every fault, and may leave before the end */
};
#define VERDICT_TO_STDERR ((struct verdict_sink){.fd = -1, .dir = -1})

/* Before the run. `path` may be NULL and `fd` -1. */
int verdict_sink_open(struct verdict_sink *sink, const char *path, int fd);
/* For the child, which must not hold it. */
void verdict_sink_close(struct verdict_sink *sink);
/* Writes the verdict, says what needs saying on stderr, and exits with its code. */
_Noreturn void verdict_deliver(const struct verdict *verdict, struct verdict_sink *sink);
