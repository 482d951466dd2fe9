#include "spec/caps.h"

#include "base/fd.h"
#include "base/packet.h"
#include "base/status.h"
#include <sys/param.h>
#include <sys/resource.h>

#define CAPS_VARIABLE "KERN_CAPS"

const char *cap_name(enum cap cap)
{
    static const char *const names[CAP_COUNT] = {"memory", "pids", "cpu", "disk"};
    return names[cap];
}

const char *holder_name(enum holder holder)
{
    static const char *const names[HOLDER_COUNT] = {"none", "watchdog", "rlimit", "cgroup1", "cgroup2"};
    return names[holder];
}

int caps_limit_processes(const struct caps *caps, pid_t pid)
{
    struct rlimit limit;
    if (prlimit(pid, RLIMIT_NPROC, NULL, &limit) < 0)
        return -1;
    rlim_t with_init = (rlim_t)caps->limit[CAP_PIDS] + 1;
    limit.rlim_cur = limit.rlim_max = MIN(with_init, limit.rlim_max);
    return prlimit(pid, RLIMIT_NPROC, &limit, NULL);
}

int caps_report(const struct caps *caps, enum cap cap, int cgroup)
{
    return status_send((struct report){.kind = REPORT_CAP,
                                       .cap = {cap, caps->holder[cap], caps->limit[cap]},
                                       .fds = {cgroup},
                                       .fd_count = cgroup >= 0});
}

int caps_await(struct caps *caps, struct cgroup_doors *doors)
{
    struct packet packet = {.head = caps, sizeof *caps};
    if (packet_receive(status_fd(), &packet, 0) != sizeof *caps || packet.lost_fds)
        return fail("the box did not get its caps from the supervisor");
    for (; doors->count < packet.fd_count && doors->count < COUNT(doors->fds); doors->count++)
        doors->fds[doors->count] = packet.fds[doors->count];
    return 0;
}

int caps_export(const struct caps *caps)
{
    scoped_buf text = {0};
    for (enum cap cap = 0; cap < CAP_COUNT; cap++)
        buf_printf(&text, "%lld %d ", (long long)caps->limit[cap], (int)caps->holder[cap]);
    return setenv(CAPS_VARIABLE, text.data, 1) < 0 ? fail("set %s: %m", CAPS_VARIABLE) : 0;
}

struct caps caps_import(void)
{
    struct caps caps = {0};
    char *at = getenv(CAPS_VARIABLE);
    for (enum cap cap = 0; at && cap < CAP_COUNT; cap++) {
        caps.limit[cap] = strtoll(at, &at, 10);
        caps.holder[cap] = strtoul(at, &at, 10) % HOLDER_COUNT;
    }
    return caps;
}
