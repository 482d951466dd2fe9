#include "cell/peer.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "base/units.h"

#define BACKLOG_MAX ((size_t)MIB)
#define WAITING_WEIGHT_MAX ((size_t)(4 * MIB))

enum {
    WAITING_MAX = 1024
};

struct peer *peer_new(int input, struct scanner *scanner, struct line_writer writer,
                      const struct settings *settings)
{
    struct peer *peer = xcalloc(1, sizeof *peer);
    *peer = (struct peer){input, scanner, writer, .is_connection = input == writer.fd, .settings = *settings};
    if (peer->is_connection) {
        peer->settings.kernel = false;
        scanner_drop_unfinished(scanner);
    }
    return peer;
}

bool peer_is_backed_up(const struct peer *peer)
{
    return peer->writer.queue.len - peer->writer.sent > BACKLOG_MAX;
}

bool peer_has_room(const struct peer *peer)
{
    /* However large a request is, the line after it may be its cancel. */
    return !peer->has_ended &&
           (peer->waiting < 2 || (peer->waiting < WAITING_MAX && peer->waiting_weight < WAITING_WEIGHT_MAX));
}

int peer_end_kernel(struct peer *peer)
{
    struct cell_box *box = peer->kernel.box;
    if (!box)
        return -1;
    shutdown(box->fds[BOX_CONTROL], SHUT_WR);
    scoped_json verdict = NULL;
    if (cell_box_read(box, &verdict) == BOX_NO_NEWS)
        return box->fds[BOX_CONTROL];
    cell_box_close(box);
    peer->kernel.box = NULL;
    return -1;
}

void peer_free(struct peer *peer)
{
    cell_box_close(peer->kernel.box);
    own_dirs_free(peer->dirs);
    free(peer->kernel.lost_state);
    scanner_free(peer->scanner);
    buf_free(&peer->writer.queue);
    if (peer->is_connection)
        close(peer->input);
    free(peer);
}
