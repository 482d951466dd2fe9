/* One line of kern-cell's input. */
#pragma once

#include "cell/scanner.h"
#include "runner/languages.h"

enum request_kind {
    REQUEST_BAD,
    REQUEST_RUN,
    REQUEST_OPEN,
    REQUEST_CANCEL,
    REQUEST_CLOSE
};

struct request {
    enum request_kind kind;
    struct scanned_line line; /* which the pointers below lead into. A bad request has its complaint there */
    const char *bad_setting;  /* that the complaint concerns, or "" */
    const struct json *id;    /* its own; of a cancel, the one to end, or NULL for that of the line before */
    const struct json *text, *settings;
    const struct language *language; /* NULL for argv */
    struct strv argv;
    int64_t timeout, cpu_timeout; /* each 0 for the default */
};

/* Takes over the line. */
struct request request_from(struct scanned_line *line);
/* Makes it a bad one, with the recorded error as its complaint. */
void request_refuse(struct request *request);
void request_free(struct request *request);
