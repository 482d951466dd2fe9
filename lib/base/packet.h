/* One message with fds, on a SOCK_SEQPACKET socket. These set errno and record no message. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum {
    PACKET_FDS_MAX = 16
};

struct packet {
    void *head;
    size_t head_len;
    void *tail;
    size_t tail_len;
    int fds[PACKET_FDS_MAX];
    size_t fd_count;
    bool lost_fds; /* on receipt: this process had no room for some */
};

int packet_send(int socket, const struct packet *packet);
/* Fills `head`, then `tail`, and returns how much that was: 0 at the end. The fds are close-on-exec, and the
 * caller's; the unused ones are -1. `flags` are those of recv(2). */
ssize_t packet_receive(int socket, struct packet *packet, int flags);
void packet_close_fds(struct packet *packet);
