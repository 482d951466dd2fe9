#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/bare.h"
#include "base/fd.h"
#include "base/packet.h"

#define STATUS_VARIABLE "KERN_STATUS_FD"
/* A program between two stages may write anything to an fd that it does not know. */
#define REPORT_MAGIC UINT32_C(0x6b72ee02)
#define HEAD_LEN offsetof(struct report, text)

static bool looked;
static int channel = -1;

int status_create(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0
               ? fail("make the status socket: %m")
               : 0;
}

int status_issue_tickets(int fd)
{
    for (enum ticket ticket = 0; ticket < TICKET_COUNT; ticket++)
        if (send(fd, &(unsigned char){ticket}, 1, 0) < 0)
            return fail("prepare the status socket: %m");
    return 0;
}

void status_adopt(int fd)
{
    status_fd();
    fd_drop(&channel);
    channel = fd;
}

int status_export(void)
{
    char number[16];
    snprintf(number, sizeof number, "%d", channel);
    return fcntl(channel, F_SETFD, 0) < 0 || setenv(STATUS_VARIABLE, number, 1) < 0
               ? fail("pass on the status socket: %m")
               : 0;
}

int status_fd(void)
{
    const char *number = looked ? NULL : getenv(STATUS_VARIABLE);
    looked = true;
    if (number) {
        /* The variable can outlive the fd, and its number can be reused. */
        int fd = (int)strtol(number, NULL, 10), type = 0;
        if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 &&
            type == SOCK_SEQPACKET)
            channel = fd;
    }
    return channel;
}

/* An error must not pass for an empty queue: the stage would start a supervisor of its own, and the one above
 * would report a run with no fault. */
static bool next_ticket(unsigned char *next, int flags)
{
    ssize_t got = recv(channel, next, 1, MSG_DONTWAIT | flags);
    if (got < 0 && errno != EAGAIN && errno != ECONNRESET) {
        error_set("read the status socket: %m");
        stage_fail();
    }
    return got == 1;
}

bool status_claim(enum ticket ticket)
{
    unsigned char next;
    while (status_fd() >= 0 && next_ticket(&next, MSG_PEEK) && next <= ticket)
        if (next_ticket(&next, 0) && next == ticket)
            return true;
    return false;
}

int report_send(int fd, struct report report)
{
    report.magic = REPORT_MAGIC;
    return packet_send(fd, &(struct packet){&report, HEAD_LEN, (void *)report.text,
                                            report.text ? strnlen(report.text, ERROR_MAX - 1) : 0,
                                            .fds = {report.fds[0], report.fds[1]}, report.fd_count});
}

void report_send_bare(int fd, struct report *report)
{
    report->magic = REPORT_MAGIC;
    bare_call(SYS_write, fd, report, HEAD_LEN);
}

int status_send(struct report report)
{
    if (status_fd() < 0)
        return -1;
    return report_send(channel, report) < 0 ? fail("report to the supervisor: %m") : 0;
}

int status_receive(int fd, struct report *report, char text[ERROR_MAX])
{
    for (;;) {
        *report = (struct report){.text = text, .fds = {-1, -1}};
        struct packet packet = {.head = report, HEAD_LEN, text, ERROR_MAX - 1};
        ssize_t got = packet_receive(fd, &packet, MSG_DONTWAIT);
        /* The other end was closed with something unread. Its reports are still to come. */
        if (got < 0 && errno == ECONNRESET)
            continue;
        if (got <= 0)
            return got < 0 ? 0 : -1;
        bool is_report = (size_t)got >= HEAD_LEN && report->magic == REPORT_MAGIC;
        if (is_report && !packet.lost_fds && packet.fd_count <= COUNT(report->fds)) {
            text[(size_t)got - HEAD_LEN] = '\0';
            memcpy(report->fds, packet.fds, sizeof report->fds);
            report->fd_count = packet.fd_count;
            return 1;
        }
        packet_close_fds(&packet);
        /* An fd that did not fit may be a protection that nobody would hold. */
        if (is_report) {
            *report = (struct report){.kind = REPORT_FAILED,
                                      .text = "the supervisor ran out of fds; raise ulimit -n",
                                      .fds = {-1, -1}};
            return 1;
        }
    }
}

void status_note(const char *format, ...)
{
    char text[ERROR_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (status_send((struct report){.kind = REPORT_NOTE, .text = text}) < 0)
        say("%s", text);
}

void status_exit(enum report_kind kind, int code)
{
    struct error error = *error_recorded();
    struct report report = {.kind = kind, .failure.exit_code = code, .text = error.text};
    memcpy(report.failure.setting, error.setting, sizeof error.setting);
    if (status_send(report) < 0)
        say("%s", error.text);
    _exit(code);
}

void status_forget(void)
{
    status_fd();
    fd_drop(&channel);
    unsetenv(STATUS_VARIABLE);
}

int status_seal(void)
{
    if (status_fd() >= 0 && fcntl(channel, F_SETFD, FD_CLOEXEC) < 0)
        return fail("withhold the status socket: %m");
    return unsetenv(STATUS_VARIABLE);
}
