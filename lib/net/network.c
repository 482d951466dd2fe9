#include "net/network.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/bare.h"
#include "base/cores.h"
#include "base/fd.h"
#include "base/status.h"

/* The kernel's default limit. musl's SOMAXCONN is only 128. */
enum {
    BACKLOG = 4096
};

/* The setting belongs to this namespace: a server in the box may take port 80, as it could in Docker. A
 * container's read-only /proc/sys only costs that convenience. */
static void free_low_ports(int proc)
{
    long setting =
        bare_call(SYS_openat, proc, "sys/net/ipv4/ip_unprivileged_port_start", O_WRONLY | O_CLOEXEC);
    if (setting >= 0)
        bare_call(SYS_write, setting, "0", 1);
}

/* It shares PID 1's memory and fds, and leaves the ones that it opens to PID 1's closing of all. Returns an
 * errno. */
static int make_namespace(void *argument)
{
    static struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    const struct network_job *job = argument;
    long result = bare_call(SYS_unshare, CLONE_NEWNET);
    long control = result < 0 ? result : bare_call(SYS_socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC);
    result = control < 0 ? control : bare_call(SYS_ioctl, control, SIOCSIFFLAGS, &loopback);
    long namespace = result < 0 ? result : bare_call(SYS_ioctl, control, SIOCGSKNS);
    result = namespace < 0 ? namespace : bare_call(SYS_dup3, namespace, job->namespace, O_CLOEXEC);
    if (result < 0)
        return (int)-result;
    free_low_ports(job->proc);
    return 0;
}

int network_begin(struct network_job *job, int proc)
{
    static _Alignas(16) char stack[16 << 10];
    job->proc = proc;
    job->namespace = fcntl(status_fd(), F_DUPFD_CLOEXEC, 3); /* any fd will do to hold the number */
    job->maker = job->namespace < 0
                     ? -1
                     : clone(make_namespace, stack + sizeof stack, CLONE_MEMORY | CLONE_FILES | SIGCHLD, job);
    if (job->maker < 0)
        return fail("start making the box's network: %m");
    send_to_another_core(job->maker);
    return 0;
}

static int offer_proxy(int egress)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(PROXY_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    scoped_fd listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, BACKLOG) < 0 ||
        report_send(egress, (struct report){
                                .kind = REPORT_LISTENER, .fds = {listener, status_fd()}, .fd_count = 2}) < 0)
        return fail("open the proxy's port in the box: %m");
    return 0;
}

int network_finish(struct network_job *job, int egress)
{
    int status;
    if (waitpid(job->maker, &status, 0) < 0)
        return fail("wait for the box's network namespace: %m");
    errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    if (errno)
        return fail("make the box's network namespace: %m");
    if (setns(job->namespace, CLONE_NEWNET) < 0)
        return fail("join the box's network namespace: %m");
    return egress < 0 ? 0 : offer_proxy(egress);
}
