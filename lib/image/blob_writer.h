/* Brings one blob into the store. What has arrived is kept if the writer is cut off, for the next one to go
 * on from. */
#pragma once

#include <stdatomic.h>

#include "image/store.h"

struct blob_writer {
    const struct store *store;
    const struct blob *blob;
    int fd;
    _Atomic int64_t done;  /* bytes so far; another thread may read it */
    atomic_bool cancelled; /* another thread sets it, to make the source give up */
    bool resumed;
    struct hasher hasher;
};

/* Waits for any other writer of this blob. Returns 1 if it is in the store by then. */
int blob_writer_open(struct blob_writer *writer, const struct store *store, const struct blob *blob);
int blob_writer_add(struct blob_writer *writer, const void *data, size_t len);
int blob_writer_restart(struct blob_writer *writer);
/* Checks size and digest. What fails them is thrown away, and the writer starts from nothing again. */
int blob_writer_commit(struct blob_writer *writer);
void blob_writer_close(struct blob_writer *writer);
