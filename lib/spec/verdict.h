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

#define CANCELLED "the caller cancelled it"
/* For one of the four signals that ask kern to end. */
const char *signalled_message(int signal);

struct verdict {
    int exit_code;
    int signal; /* 0 if none ended the program */
    enum fault fault;
    char *message;
    char setting[SETTING_KEY_MAX]; /* that the fault concerns, or "" */
    const char *image;
    const char *isolation; /* NULL for a chain with no box */
    int64_t duration, cpu, peak_memory;
    struct caps caps;
    struct strv notes, egress_denied;
    bool interrupted; /* by Ctrl-C at the caller's terminal */
    bool running;     /* it is about one request, and the box goes on */
    bool delivered;   /* already, ahead of the clean-up */
};

const char *fault_name(enum fault fault);
/* Records a fault that `signal` carried out, unless there is one already: the first cause stands. `setting`
 * may be NULL. */
printf_like(5) bool verdict_blame(struct verdict *verdict, enum fault fault, int signal, const char *setting,
                                  const char *format, ...);
/* The same for a run that never began, with the recorded error as its message. */
void verdict_not_started(struct verdict *verdict);
/* Forgets all but the image, the isolation, the caps and the notes. */
void verdict_clear(struct verdict *verdict);
void verdict_free(struct verdict *verdict);
char *verdict_json(const struct verdict *verdict);
/* The reverse, into an empty verdict. */
struct json;
void verdict_read(struct verdict *verdict, const struct json *object);
