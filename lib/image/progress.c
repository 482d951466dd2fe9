#include "image/progress.h"

#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/units.h"

enum {
    ROWS_MAX = 8,
    TEXT_COLUMNS = 42,
    BAR_MAX = 40
};

static void add_bar(struct buf *screen, const struct blob *blob, int64_t done, int width)
{
    int filled = (int)((double)done / (double)blob->size * width);
    buf_printf(screen, "%.12s [", digest_hex(&blob->digest));
    for (int column = 0; column < width; column++)
        buf_add(screen, column < filled ? "#" : " ", 1);
    buf_printf(screen, "] %s / %s\n", size_label(done).text, size_label(blob->size).text);
}

static void add_erasure(struct buf *screen, const struct progress *progress)
{
    if (progress->rows_drawn)
        buf_printf(screen, "\033[%dA\033[J", progress->rows_drawn);
}

void progress_clear(struct progress *progress)
{
    scoped_buf screen = {0};
    add_erasure(&screen, progress);
    write_all(2, screen.data, screen.len);
    progress->rows_drawn = 0;
}

void progress_show(struct progress *progress)
{
    struct winsize size = {0};
    bool terminal = ioctl(2, TIOCGWINSZ, &size) == 0 && !str_is(getenv("TERM"), "dumb");
    int width = MIN((size.ws_col ? size.ws_col : 80) - TEXT_COLUMNS, BAR_MAX), rows = 0;
    /* The cursor cannot go back up to a row that has scrolled away. */
    int rows_max = size.ws_row ? MIN(size.ws_row - 1, ROWS_MAX) : ROWS_MAX;
    scoped_buf screen = {0};
    add_erasure(&screen, progress);
    int64_t all_done = 0, total = 0;
    for (size_t i = 0; i < progress->count; i++) {
        int64_t done = progress->writers[i].done;
        all_done += done;
        total += progress->blobs[i].size;
        if (done < progress->blobs[i].size && rows < rows_max) {
            add_bar(&screen, &progress->blobs[i], done, width);
            rows++;
        }
    }
    if (terminal && width > 0) {
        write_all(2, screen.data, screen.len);
        progress->rows_drawn = rows;
    } else if (now() >= progress->next_line) {
        progress_clear(progress);
        say("pulling %s: %s of %s", progress->name, size_label(all_done).text, size_label(total).text);
        progress->next_line = now() + 3 * SECOND;
    }
}
