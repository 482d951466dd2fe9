/* One client of kern-cell: its stdin and stdout, or a connection to its socket. */
#pragma once

#include "sandbox/pool.h"

struct peer {
    int input;
    struct scanner *scanner;
    struct line_writer writer;
    bool is_connection;
    bool has_ended;           /* nothing more is read from it */
    struct settings settings; /* the sandbox's, but for what its own "open" line has set */
    struct kernel kernel;
    struct own_dirs *dirs; /* that it has been told of, for its next request; or NULL */

    size_t requests;                /* that are not answered yet */
    size_t waiting, waiting_weight; /* those of them that have no box, and the bytes that they hold */
    uint64_t lines;                 /* requests read, which numbers them */
    bool has_earlier;               /* during a pass over the requests: one of its own has been passed */
    struct peer *next;
};

/* For a connection, the two fds are the same. It takes over `scanner`. */
struct peer *peer_new(int input, struct scanner *scanner, struct line_writer writer,
                      const struct settings *settings);
/* Whether its reader is so far behind that no more of its requests should start. */
bool peer_is_backed_up(const struct peer *peer);
/* Whether to read more of its requests. Reading ahead finds a cancel, but must not fill the memory. */
bool peer_has_room(const struct peer *peer);
/* For one whose kernel is between cells, when `stream` of that box is readable. */
void peer_read_kernel(struct peer *peer, int stream);
/* For one whose requests are over: has its kernel end. Returns the fd to poll until it has, and then -1. */
int peer_end_kernel(struct peer *peer);
void peer_free(struct peer *peer);
