#include "image/unpack.h"

#include "base/fd.h"
#include "image/layer_stream.h"
#include "image/tree.h"

struct job {
    const struct store *store;
    const struct record *record;
    struct unpack_limits limits;
};

static int discard_corrupt(const struct store *store, const struct blob *blob)
{
    unlinkat(store->dir, blob_place(&blob->digest).path, 0);
    return fail(
        "blob %s in the store is corrupt: it does not match its digest; it was removed, so pull again",
        blob->digest.text);
}

static int open_blob(const struct store *store, const struct blob *blob)
{
    int fd = openat(store->dir, blob_place(&blob->digest).path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fail("open blob %s: %m; pull the image again", blob->digest.text) : fd;
}

struct json *unpack_read_config(const struct store *store, const struct record *record)
{
    scoped_buf text = {0};
    scoped_fd fd = open_blob(store, &record->config);
    if (fd < 0)
        return NULL;
    if (read_all(fd, &text, CONFIG_MAX) < 0)
        return fail_null("read its configuration: %m");
    struct digest actual = digest_of(text.data, text.len);
    if (!digest_equal(&actual, &record->config.digest)) {
        discard_corrupt(store, &record->config);
        return NULL;
    }
    struct json *config = json_parse(text.data, text.len);
    return config ? config : fail_null("its configuration is %s", last_error());
}

static int apply_stream(struct tree *tree, int fd, const struct job *job, const struct digest *expected)
{
    /* An entry's headers and padding count as well. */
    struct layer_stream *stream =
        layer_stream_open(fd, job->limits.bytes + job->limits.entries * 4 * KIB + MIB);
    if (!stream)
        return -1;
    struct archive *tar = layer_stream_tar(stream);
    struct digest actual;
    int result = tar ? tree_apply(tree, tar) : -1, cause = errno;
    if (layer_stream_close(stream, result < 0 ? NULL : &actual) < 0)
        return -1;
    errno = cause;
    if (result < 0)
        return cause == ENOSPC || cause == EDQUOT ? store_write_failed(job->store, "its files") : -1;
    return digest_equal(&actual, expected)
               ? 0
               : fail("it is corrupt: its contents do not match the diff_id in the image's configuration");
}

/* The ID covers the diff_ids, so checking those makes the directory the same whichever registry served the
 * layers. */
static int apply_layer(struct tree *tree, const struct job *job, const struct blob *layer,
                       const char *diff_id)
{
    struct digest expected;
    if (digest_parse(diff_id, &expected) < 0)
        return fail("its configuration has no diff_id for layer %s", layer->digest.text);
    scoped_fd fd = open_blob(job->store, layer);
    if (fd < 0)
        return -1;
    if (apply_stream(tree, fd, job, &expected) == 0)
        return 0;
    /* It was whole when it was stored, but a disk can change that. */
    scoped_hasher hasher = {0};
    if (lseek(fd, 0, SEEK_SET) == 0 && hasher_add_file(&hasher, fd) >= 0) {
        struct digest actual = hasher_finish(&hasher);
        if (!digest_equal(&actual, &layer->digest))
            return discard_corrupt(job->store, layer);
    }
    return fail("layer %.12s: %s", digest_hex(&layer->digest), last_error());
}

static int apply_layers(struct tree *tree, const struct job *job, const struct json *config)
{
    const struct json *diff_id = json_first(json_get(json_get(config, "rootfs"), "diff_ids"));
    for (size_t i = 0; i < job->record->layer_count; i++, diff_id = diff_id ? diff_id->next : NULL)
        if (apply_layer(tree, job, &job->record->layers[i], json_text(diff_id)) < 0)
            return -1;
    return diff_id ? fail("its manifest has fewer layers than its configuration") : tree_finish(tree);
}

static int fill_image(int dir, const char *path, void *context)
{
    (void)path;
    const struct job *job = context;
    scoped_json config = unpack_read_config(job->store, job->record);
    if (!config)
        return -1;
    mode_t mask = umask(0);
    scoped_fd root = mkdirat(dir, "rootfs", 0755) < 0 ? -1 : openat(dir, "rootfs", O_PATH | O_CLOEXEC);
    struct tree tree = {.root = root, .entries_left = job->limits.entries, .bytes_left = job->limits.bytes};
    int result = root < 0 ? store_write_failed(job->store, "rootfs") : apply_layers(&tree, job, config);
    tree_free(&tree);
    umask(mask);

    struct image_config described = {.name = xstrdup(job->record->name)};
    image_config_read(json_get(config, "config"), &described);
    if (result == 0 && image_config_write(dir, &described) < 0)
        result = store_write_failed(job->store, "image.json");
    image_config_free(&described);
    return result;
}

char *unpack_find(const struct store *store, const struct record *record)
{
    if (record->ready)
        return xstrdup(record->name);
    const struct digest *id = &record->config.digest;
    return store_has_image(store, id) ? store_absolute(store, image_place(id)) : NULL;
}

char *unpack_image(struct store *store, const struct record *record, struct unpack_limits limits)
{
    char *found = unpack_find(store, record);
    if (found)
        return found;
    struct job job = {store, record, limits};
    load_isal();
    if (load_archive() < 0 || load_crypto() < 0 || store_prepare(store) < 0 ||
        store_build(store, &record->config.digest, fill_image, &job) < 0)
        return fail_null("unpack %s: %s", record->name, last_error());
    return unpack_find(store, record);
}
