#include "base/packet.h"

#include <sys/socket.h>

#include "base/fd.h"

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(PACKET_FDS_MAX * sizeof(int))];
};

int packet_send(int socket, const struct packet *packet)
{
    struct iovec parts[] = {{packet->head, packet->head_len}, {packet->tail, packet->tail_len}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT(parts)};
    union rights rights = {0};
    if (packet->fd_count) {
        size_t size = packet->fd_count * sizeof(int);
        message.msg_control = rights.bytes;
        message.msg_controllen = CMSG_SPACE(size);
        rights.header.cmsg_len = CMSG_LEN(size);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&rights.header), packet->fds, size);
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

ssize_t packet_receive(int socket, struct packet *packet, int flags)
{
    union rights rights = {0};
    struct iovec parts[] = {{packet->head, packet->head_len}, {packet->tail, packet->tail_len}};
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = COUNT(parts),
                             .msg_control = rights.bytes,
                             .msg_controllen = CMSG_LEN(sizeof packet->fds)};
    for (size_t i = 0; i < COUNT(packet->fds); i++)
        packet->fds[i] = -1;
    ssize_t got = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
    bool has_fds =
        got >= 0 && message.msg_controllen >= sizeof rights.header && rights.header.cmsg_type == SCM_RIGHTS;
    packet->fd_count = has_fds ? (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
    memcpy(packet->fds, CMSG_DATA(&rights.header), packet->fd_count * sizeof(int));
    packet->lost_fds = got >= 0 && (message.msg_flags & MSG_CTRUNC);
    return got;
}

void packet_close_fds(struct packet *packet)
{
    for (size_t i = 0; i < packet->fd_count; i++)
        fd_drop(&packet->fds[i]);
}
