#include "cell/listener.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/procs.h"
#include "base/random.h"
#include "base/utf8.h"

/* The kernel's default limit. musl's SOMAXCONN is only 128. */
enum {
    BACKLOG = 4096
};

int listener_open(struct listener *listener, const struct session *session)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    *listener = (struct listener){socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                                  .dir = session->lock};
    snprintf(listener->name, sizeof listener->name, "%08" PRIx32 ".sock", (uint32_t)random_number());
    listener->path = xasprintf("%s/%s", session->path, listener->name);
    /* An address is short, and must pass through JSON. Where TMPDIR does not fit that, the way is through
     * /proc. */
    size_t len = strlen(listener->path);
    if (len >= sizeof address.sun_path || utf8_valid(listener->path, len) < len) {
        free(listener->path);
        listener->path = xasprintf("/proc/%d/fd/%d/%s", getpid(), listener->dir, listener->name);
    }
    memcpy(address.sun_path, listener->path, strlen(listener->path));
    if (listener->fd < 0 || bind(listener->fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener->fd, BACKLOG) < 0)
        return fail("make a socket in %s: %m; set TMPDIR to another directory", session->path);
    return 0;
}

/* A box has the caller's uid, and sees the socket if a volume of some other sandbox holds this one's TMPDIR.
 */
static bool is_from_a_box(int connection)
{
    struct ucred peer;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return true;
    if (peer.pid == getppid())
        return false;
    return proc_depth(peer.pid) != proc_depth(getpid());
}

int listener_accept(const struct listener *listener)
{
    int connection;
    while ((connection = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0 &&
           is_from_a_box(connection))
        close(connection);
    return connection;
}

void listener_close(struct listener *listener)
{
    if (listener->fd >= 0)
        unlinkat(listener->dir, listener->name, 0);
    fd_drop(&listener->fd);
}
