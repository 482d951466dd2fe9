/* A layer as a tar stream. A thread of its own reads, decompresses and hashes it, while the caller writes
 * files. The first bytes say how it is compressed: media types are often wrong. */
#pragma once

#include "image/digest.h"
#include "image/libs.h"

struct layer_stream;

/* `limit` bounds the decompressed size. */
struct layer_stream *layer_stream_open(int fd, int64_t limit);
struct archive *layer_stream_tar(struct layer_stream *stream);
/* With a `digest`, first reads to the end, and gives that of the decompressed bytes. Fails if decompression
 * did. */
int layer_stream_close(struct layer_stream *stream, struct digest *digest);

/* A reader for gzip, zstd, xz, bzip2 or none of them, with no format yet. */
struct archive *decompressing_reader(void);
/* Returns 1 with an entry that has a name, or 0 at the end. */
int tar_next(struct archive *tar, struct archive_entry **entry);
/* Records the reader's error. Returns -1. */
int tar_failed(struct archive *tar);

static inline void archive_drop(struct archive **archive)
{
    libarchive.read_free(*archive);
}
#define scoped_archive __attribute__((cleanup(archive_drop))) struct archive *
