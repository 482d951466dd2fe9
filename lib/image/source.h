/* Where an image comes from: a registry, an OCI layout, or an archive. */
#pragma once

#include "image/blob_writer.h"
#include "image/reference.h"

struct source {
    /* The manifest or index with this digest. If that is "", the one that the reference names, and then it
     * sets the digest if the source states one. The caller verifies it. */
    int (*manifest)(struct source *source, struct digest *digest, struct buf *into);
    /* Adds what the writer still lacks. Several threads call it at once. */
    int (*blob)(struct source *source, struct blob_writer *writer);
    void (*close)(struct source *source);
};

/* `prefix` is what its URLs have between the host and /v2, which is usually "". */
struct source *registry_open(const struct reference *reference, const char *prefix);
struct source *local_open(const struct reference *reference, const struct platform *platform,
                          struct store *store);
/* Text that changes when a local source does. NULL if that cannot be told. */
char *local_stamp(const struct reference *reference);
