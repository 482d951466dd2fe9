#include "spec/draft_link.h"

#include <stdio.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/packet.h"

struct sockaddr_un draft_link_address(int dir)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", fd_link(dir).path);
    return address;
}

int draft_link_connect(const char *draft)
{
    scoped_fd dir = open(draft, O_PATH | O_CLOEXEC);
    scoped_fd keeper = dir < 0 ? -1 : socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = draft_link_address(dir);
    return keeper < 0 || connect(keeper, (struct sockaddr *)&address, sizeof address) < 0 ? -1
                                                                                          : fd_take(&keeper);
}

int draft_link_ask(int keeper, enum draft_question question)
{
    int cause = ECONNRESET;
    struct packet answer = {.head = &cause, sizeof cause};
    if (packet_send(keeper, &(struct packet){.head = &question, sizeof question}) < 0 ||
        TEMP_FAILURE_RETRY(packet_receive(keeper, &answer, 0)) < 0)
        return -1;
    errno = cause ?: EMFILE;
    return answer.fd_count ? answer.fds[0] : -1;
}
