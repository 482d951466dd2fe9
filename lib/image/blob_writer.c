#include "image/blob_writer.h"

#include <stdio.h>

#include "base/fd.h"

static struct place part_place(const struct blob_writer *writer)
{
    return store_place("tmp", &writer->blob->digest, ".part");
}

int blob_writer_open(struct blob_writer *writer, const struct store *store, const struct blob *blob)
{
    writer->store = store;
    writer->blob = blob;
    writer->fd = -1;
    if (store_has_blob(store, blob))
        return 1;
    if ((writer->fd = store_lock(store, part_place(writer), true)) < 0)
        return -1;
    if (store_has_blob(store, blob))
        return 1;
    writer->done = hasher_add_file(&writer->hasher, writer->fd);
    writer->resumed = writer->done > 0;
    return writer->done < 0 || writer->done > blob->size ? blob_writer_restart(writer) : 0;
}

int blob_writer_restart(struct blob_writer *writer)
{
    int saved = errno;
    writer->done = 0;
    hasher_free(&writer->hasher);
    if (ftruncate(writer->fd, 0) < 0 || lseek(writer->fd, 0, SEEK_SET) < 0)
        return store_write_failed(writer->store, "a layer");
    errno = saved;
    return 0;
}

int blob_writer_add(struct blob_writer *writer, const void *data, size_t len)
{
    if ((int64_t)len > writer->blob->size - writer->done) {
        blob_writer_restart(writer);
        return fail("blob %s is corrupt: it is longer than the %lld bytes that its manifest gives",
                    writer->blob->digest.text, (long long)writer->blob->size);
    }
    if (write_all(writer->fd, data, len) < 0) {
        blob_writer_restart(writer); /* gives a full disk its space back */
        return store_write_failed(writer->store, "a layer");
    }
    hasher_add(&writer->hasher, data, len);
    writer->done += (int64_t)len;
    return 0;
}

int blob_writer_commit(struct blob_writer *writer)
{
    const struct blob *blob = writer->blob;
    struct digest actual = hasher_finish(&writer->hasher);
    if (!digest_equal(&actual, &blob->digest) || writer->done != blob->size) {
        blob_writer_restart(writer);
        return fail("blob %s is corrupt: what arrived does not match its %s; the source's copy is damaged",
                    blob->digest.text, digest_equal(&actual, &blob->digest) ? "size" : "digest");
    }
    if (renameat(writer->store->dir, part_place(writer).path, writer->store->dir,
                 blob_place(&blob->digest).path) < 0)
        return store_write_failed(writer->store, "a layer");
    fd_drop(&writer->fd);
    return 0;
}

void blob_writer_close(struct blob_writer *writer)
{
    if (writer->fd >= 0 && !writer->done)
        store_unlock(writer->store, part_place(writer), &writer->fd);
    fd_drop(&writer->fd);
    hasher_free(&writer->hasher);
}
