/* What a pull shows on stderr: a bar for each layer on a terminal, and elsewhere a plain line now and then.
 */
#pragma once

#include "image/blob_writer.h"

struct progress {
    const char *name;
    const struct blob_writer *writers; /* one that has not started has no blob */
    const struct blob *blobs;
    size_t count;
    int64_t next_line; /* set it to when the first plain line may come */
    int rows_drawn;
};

void progress_show(struct progress *progress);
void progress_clear(struct progress *progress);
