#include "image/layer_stream.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "base/fd.h"
#include "base/units.h"

enum {
    TAR_BLOCK = 512,
    CHUNKS = 16,
    CHUNK_SIZE = 512 << 10
};

struct chunk {
    size_t len; /* 0 ends the stream */
    unsigned char data[CHUNK_SIZE];
};

struct layer_stream {
    struct archive *tar;
    pthread_t thread;
    sem_t filled, empty;
    struct chunk ring[CHUNKS];
    size_t taken, past_block; /* chunks; bytes since the last whole tar block */
    bool ended;
    atomic_bool abandoned;

    /* The thread's own, until it is joined. */
    int fd;
    int64_t limit;
    struct hasher hasher;
    char *error;
    struct archive *raw; /* NULL while ISA-L inflates */
    struct inflate_state gzip;
    unsigned char input[256 << 10];
};

struct archive *decompressing_reader(void)
{
    struct archive *reader = libarchive.read_new();
    libarchive.read_support_filter_gzip(reader);
    libarchive.read_support_filter_zstd(reader);
    libarchive.read_support_filter_xz(reader);
    libarchive.read_support_filter_bzip2(reader);
    return reader;
}

int tar_failed(struct archive *tar)
{
    const char *cause = libarchive.error_string(tar);
    return fail("it is not a whole tar archive: %s", cause ? cause : "it ends early");
}

int tar_next(struct archive *tar, struct archive_entry **entry)
{
    /* In the C locale, a name outside ASCII gives a warning and its own bytes. A UTF-8 locale would normalize
     * it. */
    int result = libarchive.read_next_header(tar, entry);
    if (result == ARCHIVE_EOF)
        return 0;
    return (result == ARCHIVE_OK || result == ARCHIVE_WARN) && libarchive.entry_pathname(*entry)
               ? 1
               : tar_failed(tar);
}

static int top_up(struct layer_stream *stream)
{
    struct inflate_state *gzip = &stream->gzip;
    if (gzip->avail_in)
        memmove(stream->input, gzip->next_in, gzip->avail_in);
    gzip->next_in = stream->input;
    ssize_t got = read(stream->fd, stream->input + gzip->avail_in, sizeof stream->input - gzip->avail_in);
    if (got < 0)
        return fail("read it: %m");
    gzip->avail_in += (uint32_t)got;
    return 0;
}

static ssize_t inflate_some(struct layer_stream *stream, struct chunk *chunk)
{
    struct inflate_state *gzip = &stream->gzip;
    gzip->next_out = chunk->data;
    gzip->avail_out = CHUNK_SIZE;
    while (gzip->avail_out) {
        /* ISA-L misreads a header that it gets in two pieces, so each member starts with plenty at hand. */
        size_t wanted = gzip->block_state == ISAL_BLOCK_FINISH ? sizeof stream->input / 2 : 1;
        if (gzip->avail_in < wanted && top_up(stream) < 0)
            return -1;
        if (gzip->block_state == ISAL_BLOCK_FINISH) {
            /* A gzip file may be many, end to end; eStargz layers are. */
            if (!gzip->avail_in || *gzip->next_in != 0x1f)
                break;
            isal.inflate_reset(gzip);
            gzip->crc_flag = ISAL_GZIP;
        }
        uint32_t room = gzip->avail_out, input = gzip->avail_in;
        if (isal.inflate(gzip) < 0 ||
            (!input && room == gzip->avail_out && gzip->block_state != ISAL_BLOCK_FINISH))
            return fail("its gzip data is damaged");
    }
    return CHUNK_SIZE - (ssize_t)gzip->avail_out;
}

/* Returns 0 for an empty file. */
static int start_decoder(struct layer_stream *stream)
{
    unsigned char magic[2];
    if (pread(stream->fd, magic, sizeof magic, 0) == sizeof magic && memcmp(magic, "\x1f\x8b", 2) == 0 &&
        isal.inflate) {
        isal.inflate_init(&stream->gzip);
        stream->gzip.crc_flag = ISAL_GZIP;
        return 1;
    }
    struct archive_entry *entry;
    stream->raw = decompressing_reader();
    libarchive.read_support_format_raw(stream->raw);
    libarchive.read_support_format_empty(stream->raw);
    return libarchive.read_open_fd(stream->raw, stream->fd, sizeof stream->input) != ARCHIVE_OK
               ? tar_failed(stream->raw)
               : tar_next(stream->raw, &entry);
}

static ssize_t decode_some(struct layer_stream *stream, struct chunk *chunk)
{
    if (!stream->raw)
        return inflate_some(stream, chunk);
    ssize_t got = libarchive.read_data(stream->raw, chunk->data, CHUNK_SIZE);
    return got < 0 ? tar_failed(stream->raw) : got;
}

static void *decode(void *argument)
{
    struct layer_stream *stream = argument;
    ssize_t got = start_decoder(stream);
    int64_t total = 0;
    for (size_t index = 0;; index++) {
        struct chunk *chunk = &stream->ring[index % CHUNKS];
        sem_wait(&stream->empty);
        if (got > 0)
            got = stream->abandoned ? 0 : decode_some(stream, chunk);
        if (got > 0 && (total += got) > stream->limit)
            got = fail("it expands to more than the limit; kern-unpack --max-size raises that");
        if (got < 0)
            stream->error = xstrdup(last_error());
        chunk->len = got < 0 ? 0 : (size_t)got;
        hasher_add(&stream->hasher, chunk->data, chunk->len);
        sem_post(&stream->filled);
        if (got <= 0)
            return NULL;
    }
}

static ssize_t next_chunk(struct archive *tar, void *argument, const void **data)
{
    (void)tar;
    struct layer_stream *stream = argument;
    if (stream->ended)
        return 0;
    if (stream->taken)
        sem_post(&stream->empty);
    sem_wait(&stream->filled);
    const struct chunk *chunk = &stream->ring[stream->taken++ % CHUNKS];
    stream->ended = !chunk->len;
    /* umoci insert leaves out the last file's padding. Go's reader lets that pass, so such layers are about.
     */
    static const char padding[TAR_BLOCK];
    stream->past_block = (stream->past_block + chunk->len) % TAR_BLOCK;
    *data = stream->ended ? (const void *)padding : chunk->data;
    return (ssize_t)(stream->ended ? (TAR_BLOCK - stream->past_block) % TAR_BLOCK : chunk->len);
}

struct layer_stream *layer_stream_open(int fd, int64_t limit)
{
    struct layer_stream *stream = xcalloc(1, sizeof *stream);
    stream->fd = fd;
    stream->limit = limit;
    sem_init(&stream->filled, 0, 0);
    sem_init(&stream->empty, 0, CHUNKS);
    if ((errno = pthread_create(&stream->thread, NULL, decode, stream))) {
        free(stream);
        return fail_null("start a thread: %m");
    }
    return stream;
}

struct archive *layer_stream_tar(struct layer_stream *stream)
{
    stream->tar = libarchive.read_new();
    libarchive.read_support_format_tar(stream->tar);
    libarchive.read_support_format_empty(stream->tar);
    if (libarchive.read_open(stream->tar, stream, NULL, next_chunk, NULL) == ARCHIVE_OK)
        return stream->tar;
    tar_failed(stream->tar);
    return NULL;
}

int layer_stream_close(struct layer_stream *stream, struct digest *digest)
{
    const void *unused;
    stream->abandoned = !digest;
    while (next_chunk(NULL, stream, &unused) > 0)
        ;
    pthread_join(stream->thread, NULL);
    if (digest)
        *digest = hasher_finish(&stream->hasher);
    int result = stream->error ? fail("%s", stream->error) : 0;
    libarchive.read_free(stream->tar);
    libarchive.read_free(stream->raw);
    hasher_free(&stream->hasher);
    free(stream->error);
    free(stream);
    return result;
}
