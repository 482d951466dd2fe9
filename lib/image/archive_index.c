#include "image/archive_index.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "image/layer_stream.h"
#include "image/unpack.h"

enum {
    MEMBERS_MAX = 100000
};

const struct member *archive_index_find(const struct archive_index *index, const char *name)
{
    scoped_str clean = path_clean(name);
    const struct strmap_entry *entry = strmap_find(&index->by_name, clean);
    return entry ? &index->members[entry->number] : NULL;
}

static int spool_member(struct archive_index *index, struct archive *tar, const char *name,
                        const struct store *store)
{
    struct member member = {.offset = lseek(index->spool, 0, SEEK_CUR)};
    scoped_hasher hasher = {0};
    char chunk[64 << 10];
    ssize_t got;
    while ((got = libarchive.read_data(tar, chunk, sizeof chunk)) > 0) {
        if (member.offset + (member.blob.size += got) > UNPACK_SIZE_CEILING)
            return fail("it is larger than the limit of %s", size_label(UNPACK_SIZE_CEILING).text);
        if (write_all(index->spool, chunk, (size_t)got) < 0)
            return store_write_failed(store, "the archive's contents");
        hasher_add(&hasher, chunk, (size_t)got);
    }
    if (got < 0)
        return tar_failed(tar);
    member.blob.digest = hasher_finish(&hasher);
    strmap_put(&index->by_name, name)->number = (int64_t)index->count;
    strmap_put(&index->by_name, member.blob.digest.text)->number = (int64_t)index->count;
    struct member *slot = array_push(index->members, index->count);
    *slot = member;
    return 0;
}

/* docker save writes a layer that occurs twice as a link, which may come before its target. */
static void resolve_links(struct archive_index *index, const struct strv *links)
{
    for (size_t i = 0; i < links->count; i += 2) {
        const struct member *target = archive_index_find(index, links->items[i + 1]);
        if (target)
            strmap_put(&index->by_name, links->items[i])->number = target - index->members;
    }
}

static int read_members(struct archive_index *index, struct archive *tar, const struct store *store)
{
    scoped_strv links = {0};
    struct archive_entry *entry;
    int more, count = 0;
    while ((more = tar_next(tar, &entry)) > 0) {
        if (++count > MEMBERS_MAX)
            return fail("it has more than the limit of %d members", MEMBERS_MAX);
        scoped_str name = path_clean(libarchive.entry_pathname(entry));
        const char *hard = libarchive.entry_hardlink(entry), *soft = libarchive.entry_symlink(entry);
        if (hard || soft) {
            strv_add(&links, name);
            strv_add_owned(&links, hard ? xstrdup(hard) : xasprintf("%s/../%s", name, soft));
        } else if (libarchive.entry_filetype(entry) == AE_IFREG &&
                   spool_member(index, tar, name, store) < 0) {
            return -1;
        }
    }
    resolve_links(index, &links);
    return more;
}

int archive_index_read(struct archive_index *index, const char *path, const struct store *store)
{
    *index = (struct archive_index){.spool = -1};
    scoped_fd file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return fail("%m");
    scoped_str spool = xasprintf("%s/tmp/spool-XXXXXX", store->path);
    if ((index->spool = mkostemp(spool, O_CLOEXEC)) < 0 || unlink(spool) < 0)
        return store_write_failed(store, "the archive's contents");
    scoped_archive tar = decompressing_reader();
    libarchive.read_support_format_tar(tar);
    return libarchive.read_open_fd(tar, file, 256 << 10) != ARCHIVE_OK ? tar_failed(tar)
                                                                       : read_members(index, tar, store);
}

void archive_index_free(struct archive_index *index)
{
    fd_drop(&index->spool);
    free(index->members);
    strmap_free(&index->by_name);
}
