/* Bytes on their way to a program's stdin. Up to 64 KiB is in memory; more goes to a nameless file in
 * session_root_parent(). A zeroed struct is an empty spool. All is added before any is fed. */
#pragma once

#include <stdint.h>

#include "base/mem.h"

struct spool {
    int64_t size; /* of all that was added */
    int64_t fed;
    bool has_file, is_unreadable;
    int file;
    struct buf window; /* With no file this is everything, and with one it is the part that was read last. */
    size_t window_fed;
};

/* After an error, the spool can only be freed. */
int spool_add(struct spool *spool, const void *data, size_t len);
/* Writes what a non-blocking pipe takes now, up to 1 MiB. Returns whether any is left, and false too if the
 * reader is gone or the spool `is_unreadable`. The caller ignores SIGPIPE. */
bool spool_feed(struct spool *spool, int pipe);
void spool_free(struct spool *spool);
