#include "protocol/spool.h"

#include "base/fd.h"
#include "base/session_root.h"

enum {
    WINDOW = 64 << 10,
    /* A program that reads as fast as it is fed must not keep the caller from its other work. */
    WRITES_PER_FEED = 16,
};

static int move_to_file(struct spool *spool)
{
    spool->file = open_nameless();
    spool->has_file = spool->file >= 0;
    if (!spool->has_file || write_all(spool->file, spool->window.data, spool->window.len) < 0)
        return -1;
    buf_free(&spool->window);
    return 0;
}

int spool_add(struct spool *spool, const void *data, size_t len)
{
    if (!len)
        return 0;
    if (!spool->has_file && spool->window.len + len <= WINDOW)
        buf_add(&spool->window, data, len);
    else if ((!spool->has_file && move_to_file(spool) < 0) || write_all(spool->file, data, len) < 0)
        return fail("keep stdin in %s: %m; set TMPDIR to a directory that you can write to and that has room",
                    session_root_parent());
    spool->size += (int64_t)len;
    return 0;
}

/* The bytes are copied, since splice would hand the box the file's own pages. */
static bool slide_window(struct spool *spool)
{
    static char chunk[WINDOW];
    ssize_t len = TEMP_FAILURE_RETRY(pread(spool->file, chunk, sizeof chunk, spool->fed));
    if ((spool->is_unreadable = len <= 0))
        return false;
    spool->window.len = spool->window_fed = 0;
    buf_add(&spool->window, chunk, (size_t)len);
    return true;
}

bool spool_feed(struct spool *spool, int pipe)
{
    struct buf *window = &spool->window;
    for (int writes = 0; writes < WRITES_PER_FEED && spool->fed < spool->size; writes++) {
        if (spool->window_fed == window->len && !slide_window(spool))
            return false;
        ssize_t written = write(pipe, window->data + spool->window_fed, window->len - spool->window_fed);
        if (written < 0)
            return errno == EAGAIN || errno == EINTR;
        spool->window_fed += (size_t)written;
        spool->fed += written;
    }
    return spool->fed < spool->size;
}

void spool_free(struct spool *spool)
{
    if (spool->has_file)
        close(spool->file);
    buf_free(&spool->window);
    *spool = (struct spool){0};
}
