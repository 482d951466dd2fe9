#include "net/egress.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/privileges.h"
#include "base/state.h"
#include "base/waiter.h"
#include "net/proxy.h"

#define CHANNEL_VARIABLE "KERN_EGRESS_FD"
#define DIRECT_VARIABLE "KERN_EGRESS_NO_PROXY"

/* Further ones wait in the listener's queue. With a thread and two buffers each, this bounds the proxy's
 * memory. */
enum {
    CONNECTIONS_MAX = 500,
    THREAD_STACK = 512 << 10
};

static struct proxy proxy;
static sem_t free_slots;

int egress_channel(void)
{
    const char *number = env_value(CHANNEL_VARIABLE);
    return number ? (int)strtol(number, NULL, 10) : -1;
}

const char *egress_no_proxy(void)
{
    const char *names = env_value(DIRECT_VARIABLE);
    return names ? names : "";
}

static void *serve_one(void *argument)
{
    int *client = argument;
    proxy_serve(&proxy, *client);
    close(*client);
    free(client);
    sem_post(&free_slots);
    return NULL;
}

/* The supervisor kills the proxy when the run is over. This is for when the supervisor is killed. */
static void *end_with_supervisor(void *unused)
{
    (void)unused;
    poll(&(struct pollfd){status_fd(), 0, 0}, 1, -1);
    _exit(0);
}

static _Noreturn void serve(int channel)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sem_init(&free_slots, 0, CONNECTIONS_MAX);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    const int kept[] = {channel, status_fd()};
    if (signals_hold() < 0 || close_others(kept, COUNT(kept)) < 0 || privileges_drop() < 0 ||
        (errno = pthread_create(&thread, &attributes, end_with_supervisor, NULL))) {
        status_send((struct report){.kind = REPORT_FAILED, .text = xasprintf("start the proxy: %m")});
        _exit(1);
    }
    struct report offer;
    char text[ERROR_MAX];
    if (wait_readable(channel, NEVER) <= 0 || !status_receive(channel, &offer, text) || offer.fd_count != 1)
        _exit(0); /* the box did not start, and says why itself */
    for (;;) {
        sem_wait(&free_slots);
        int *client = xcalloc(1, sizeof *client);
        *client = accept4(offer.fds[0], NULL, NULL, SOCK_CLOEXEC);
        if (*client >= 0 && pthread_create(&thread, &attributes, serve_one, client) == 0)
            continue;
        fd_drop(client);
        free(client);
        sem_post(&free_slots);
        nap(10 * MS); /* out of fds or threads, for now */
    }
}

int egress_start(const struct allowlist *allowed)
{
    proxy.allowed = allowed;
    proxy.no_proxy = env_value(env_value("no_proxy") ? "no_proxy" : "NO_PROXY");
    int ends[2];
    if (upstream_from_env(false, &proxy.upstream[0]) < 0 || upstream_from_env(true, &proxy.upstream[1]) < 0)
        return -1;
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0 ? -1 : fork();
    if (pid < 0)
        return fail("start the proxy: %m");
    if (pid == 0)
        serve(ends[0]);
    close(ends[0]);
    scoped_str number = xasprintf("%d", ends[1]);
    scoped_str direct = allowlist_no_proxy(allowed);
    if (setenv(CHANNEL_VARIABLE, number, 1) < 0 || setenv(DIRECT_VARIABLE, direct, 1) < 0)
        return fail("set the environment: %m");
    return 0;
}
