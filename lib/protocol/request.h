/* One line of kern-cell's input. */
#pragma once

#include <sys/ioctl.h>

#include "protocol/scanner.h"
#include "runner/languages.h"

enum request_kind {
    REQUEST_BAD,
    REQUEST_RUN,
    REQUEST_ACTION, /* one that runs nothing */
    REQUEST_OPEN,
    REQUEST_CANCEL,
    REQUEST_TOOL_ANSWER, /* with the result as its line's code, or else with `tool_error` */
    REQUEST_CLOSE,
    REQUEST_CLOSE_AFTER /* the requests that have come */
};

struct action {
    enum action_kind {
        ACTION_VIEW,
        ACTION_PUBLISH,
        /* The rest are for a process. */
        ACTION_WRITE,
        ACTION_CLOSE_STDIN,
        ACTION_RESIZE,
        ACTION_SIGNAL,
        ACTION_AWAIT_PORT
    } kind;
    int64_t process;
    int64_t number; /* the port or the signal */
};

struct request {
    enum request_kind kind;
    struct scanned_line line; /* which the pointers below lead into. A bad request has its complaint there */
    const char *bad_setting;  /* that the complaint concerns, or "" */
    const struct json *id;    /* its own; of a cancel, the one to end, or NULL for that of the line before */
    const struct json *text, *settings, *collect, *tools;
    const struct language *language; /* NULL for argv */
    struct strv argv;
    int64_t timeout, cpu_timeout; /* each 0 for the default */
    const char *cwd;              /* or NULL */
    struct strv variables;
    bool is_live, is_background; /* the second implies the first */
    struct winsize terminal;     /* 0 wide for none */
    struct action action;
    int64_t tool_call;
    const char *tool_error;
};

/* Takes over the line. */
struct request request_from(struct scanned_line *line);
/* Makes it a bad one, with the recorded error as its complaint. */
void request_refuse(struct request *request);
void request_free(struct request *request);
