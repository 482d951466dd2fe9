/* Where a verdict goes. */
#pragma once

#include "spec/settings.h"
#include "spec/verdict.h"

struct verdict_sink {
    int fd;           /* written to, or -1 */
    int dir;          /* otherwise the directory of the file to replace, or -1 */
    const char *path; /* of that file */
    unsigned dir_mode;
    bool quiet; /* its reader shows every fault, and may leave before the end */
};
#define VERDICT_TO_STDERR ((struct verdict_sink){.fd = -1, .dir = -1})

/* Before the run. */
int verdict_sink_open(struct verdict_sink *sink, const struct settings *settings);
/* For the child, which must not hold it. */
void verdict_sink_close(struct verdict_sink *sink);
/* Writes the verdict, says what needs saying on stderr, and exits with its code. */
_Noreturn void verdict_deliver(const struct verdict *verdict, struct verdict_sink *sink);
