#include "git/index.h"

#include <endian.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sha1.h>
#include <sha2.h>
#include <stdio.h>

#include "base/path.h"
#include "base/stir.h"
#include "base/units.h"

enum {
    HEADER_LEN = 12,
    MODE_AT = 24,
    ID_AT = 40, /* the id is followed by the flags */
    HAS_MORE_FLAGS = 0x4000
};

struct git_id git_id_of_blob(const struct buf *contents, size_t len)
{
    struct git_id id = {.len = len};
    scoped_buf object = {0};
    buf_printf(&object, "blob %zu", contents->len);
    buf_add(&object, "", 1);
    buf_add(&object, contents->data ?: "", contents->len);
    if (len == SHA1_DIGEST_LENGTH) {
        SHA1_CTX context;
        SHA1Init(&context);
        SHA1Update(&context, (uint8_t *)object.data, object.len);
        SHA1Final(id.bytes, &context);
    } else {
        SHA2_CTX context;
        SHA256Init(&context);
        SHA256Update(&context, (uint8_t *)object.data, object.len);
        SHA256Final(id.bytes, &context);
    }
    return id;
}

bool git_id_equal(const struct git_id *a, const struct git_id *b)
{
    return a->len == b->len && memcmp(a->bytes, b->bytes, a->len) == 0;
}

struct cursor {
    const uint8_t *at, *end;
    size_t id_len;
    uint32_t version, left;

    /* Of the entry at hand. */
    const uint8_t *fields;
    size_t fields_len, path_len;
    char path[PATH_MAX];
};

static uint32_t number_at(const uint8_t *at)
{
    uint32_t number;
    memcpy(&number, at, sizeof number);
    return be32toh(number);
}

static bool begin(struct cursor *cursor, const struct buf *file, size_t id_len)
{
    if (file->len < HEADER_LEN + id_len || memcmp(file->data, "DIRC", 4) != 0)
        return false;
    const uint8_t *start = (const uint8_t *)file->data;
    *cursor = (struct cursor){start + HEADER_LEN,   start + file->len - id_len, id_len,
                              number_at(start + 4), number_at(start + 8),       .fields = NULL};
    return cursor->version >= 2 && cursor->version <= 4;
}

/* Version 4 gives a path as how much to take off the one before, and what to add. */
static const uint8_t *shorten_path(struct cursor *cursor, const uint8_t *at)
{
    for (size_t dropped = 0; at < cursor->end && dropped <= cursor->path_len; dropped = (dropped + 1) << 7) {
        dropped |= *at & 0x7f;
        if (*at++ & 0x80)
            continue;
        if (dropped > cursor->path_len)
            break;
        cursor->path_len -= dropped;
        return at;
    }
    return cursor->end;
}

/* After the last entry of a sound index, `left` is 0. */
static bool next(struct cursor *cursor)
{
    size_t flags_at = ID_AT + cursor->id_len;
    if (!cursor->left || (size_t)(cursor->end - cursor->at) < flags_at + 4)
        return false;
    cursor->fields = cursor->at;
    cursor->fields_len = flags_at + (number_at(cursor->at + flags_at) >> 16 & HAS_MORE_FLAGS ? 4 : 2);
    const uint8_t *name = cursor->at + cursor->fields_len;
    if (cursor->version == 4)
        name = shorten_path(cursor, name);
    else
        cursor->path_len = 0;
    size_t len = strnlen((const char *)name, (size_t)(cursor->end - name));
    size_t size = (size_t)(name - cursor->at) + len + 1;
    size = cursor->version == 4 ? size : (size + 7) / 8 * 8;
    if (size > (size_t)(cursor->end - cursor->at) || cursor->path_len + len >= sizeof cursor->path)
        return false;
    memcpy(cursor->path + cursor->path_len, name, len + 1);
    cursor->path_len += len;
    cursor->at += size;
    cursor->left--;
    return true;
}

/* The id of a split index's other part. Git writes that extension first, after any table of offsets. */
static const uint8_t *find_link(struct cursor *cursor)
{
    while (next(cursor))
        continue;
    for (const uint8_t *at = cursor->at; !cursor->left && cursor->end - at >= 8;) {
        size_t size = number_at(at + 4);
        if (size > (size_t)(cursor->end - at) - 8)
            break;
        if (memcmp(at, "link", 4) == 0 && size >= cursor->id_len)
            return at + 8;
        at += 8 + size;
    }
    return NULL;
}

static void read_whole(struct git_index *index)
{
    struct cursor cursor;
    scoped_str path = str_take(&index->unread);
    buf_free(&index->own);
    read_regular(AT_FDCWD, path, &index->own, GIB);
    const uint8_t *link = begin(&cursor, &index->own, index->id_len) ? find_link(&cursor) : NULL;
    if (!link)
        return;
    scoped_str dir = path_parent(path);
    scoped_buf shared = {0};
    buf_printf(&shared, "%s/sharedindex.", dir);
    for (size_t i = 0; i < index->id_len; i++)
        buf_printf(&shared, "%02x", link[i]);
    read_regular(AT_FDCWD, shared.data, &index->shared, GIB);
}

static bool may_be_split(const char *dir)
{
    scoped_dir listing = opendir(dir);
    for (struct dirent *entry; (entry = dir_next(listing));)
        if (str_after(entry->d_name, "sharedindex."))
            return true;
    return !listing;
}

/* The paths are sorted, so the usual question, about a .env at the top, needs only the start. */
struct git_index git_index_read(const struct repository *repository)
{
    scoped_config config = {0};
    git_config_read(&config, repository->common, "config");
    bool is_sha256 = str_is(config_get(&config, "extensions", "objectformat"), "sha256");
    struct git_index index = {.id_len = is_sha256 ? SHA256_DIGEST_LENGTH : SHA1_DIGEST_LENGTH,
                              path_join(repository->dir, "index")};
    scoped_fd file =
        open_restricted(AT_FDCWD, index.unread, O_RDONLY | O_NONBLOCK | O_NOCTTY, RESOLVE_NO_SYMLINKS);
    char start[16 << 10];
    ssize_t len = file < 0 || may_be_split(repository->dir) ? -1 : pread(file, start, sizeof start, 0);
    if (len > 0)
        buf_add(&index.own, start, (size_t)len);
    return index;
}

void git_index_free(struct git_index *index)
{
    buf_free(&index->own);
    buf_free(&index->shared);
    free(str_take(&index->unread));
}

enum answer {
    NOT_THERE,
    FOUND,
    ENDED_EARLY
};

static enum answer find_in(const struct buf *file, const char *path, struct git_id *id)
{
    struct cursor cursor;
    size_t len = strlen(path);
    if (!begin(&cursor, file, id->len))
        return ENDED_EARLY;
    while (next(&cursor)) {
        if (strncmp(cursor.path, path, len) > 0)
            return NOT_THERE;
        if (path_within(cursor.path, path)) {
            memcpy(id->bytes, cursor.fields + ID_AT, id->len);
            return FOUND;
        }
    }
    return cursor.left ? ENDED_EARLY : NOT_THERE;
}

bool git_index_find(struct git_index *index, const char *path, struct git_id *id)
{
    id->len = index->id_len;
    enum answer answer = find_in(&index->own, path, id);
    if (answer == ENDED_EARLY && index->unread) {
        read_whole(index);
        answer = find_in(&index->own, path, id);
    }
    return answer == FOUND || find_in(&index->shared, path, id) == FOUND;
}

/* With the wrong length of an id, an entry's path does not have the length that its flags give. */
static uint64_t digest_with(const struct buf *file, size_t id_len)
{
    enum {
        LENGTH_MASK = 0xfff
    };
    struct cursor cursor;
    uint64_t digest = 1;
    if (!begin(&cursor, file, id_len))
        return 0;
    while (next(&cursor)) {
        if ((number_at(cursor.fields + ID_AT + id_len) >> 16 & LENGTH_MASK) != cursor.path_len)
            return 0;
        digest = stir(digest, number_at(cursor.fields + MODE_AT));
        digest = stir_bytes(digest, cursor.fields + ID_AT, cursor.fields_len - ID_AT);
        digest = stir_bytes(digest, cursor.path, cursor.path_len);
    }
    return cursor.left || find_link(&cursor) ? 0 : digest;
}

uint64_t git_index_digest(const struct buf *file)
{
    return digest_with(file, SHA1_DIGEST_LENGTH) ?: digest_with(file, SHA256_DIGEST_LENGTH);
}
