#include "cell/peer.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "base/units.h"

#define WAITING_WEIGHT_MAX ((size_t)(4 * MIB))

enum {
    WAITING_MAX = 1024
};

struct peer *peer_new(int input, struct scanner *scanner, struct line_writer writer,
                      const struct settings *settings)
{
    struct peer *peer = xcalloc(1, sizeof *peer);
    *peer = (struct peer){input, scanner, writer, .is_connection = input == writer.fd, .settings = *settings};
    peer->writer.may_spill = true;
    if (peer->is_connection) {
        peer->settings.kernel = false;
        scanner_drop_unfinished(scanner);
    }
    return peer;
}

bool peer_is_backed_up(const struct peer *peer)
{
    return line_is_backed_up(&peer->writer);
}

bool peer_has_room(const struct peer *peer)
{
    /* However large a request is, the line after it may be its cancel. */
    return !peer->has_ended &&
           (peer->waiting < 2 || (peer->waiting < WAITING_MAX && peer->waiting_weight < WAITING_WEIGHT_MAX));
}

void peer_read_kernel(struct peer *peer, int stream)
{
    static char chunk[64 << 10];
    struct capture *tail = &peer->kernel.between[stream - BOX_STDOUT];
    int *fd = &peer->kernel.box->fds[stream];
    ssize_t len = read(*fd, chunk, sizeof chunk);
    if (len == 0)
        fd_drop(fd);
    if (len > 0 && !tail->held.data)
        *tail = capture_new_tail(peer->settings.max_output);
    if (len > 0)
        capture_add(tail, NULL, chunk, (size_t)len);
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
    ports_close(&peer->kernel.ports);
    own_dirs_free(peer->dirs);
    free(peer->kernel.init_code);
    free(peer->kernel.lost_state);
    scanner_free(peer->scanner);
    for (size_t i = 0; i < COUNT(peer->kernel.between); i++)
        buf_free(&peer->kernel.between[i].held);
    line_writer_free(&peer->writer);
    if (peer->is_connection)
        close(peer->input);
    free(peer);
}
