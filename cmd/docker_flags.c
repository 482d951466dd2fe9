#include "applets.h"

static int opt_security(const char *text, void *dest)
{
    (void)dest;
    static const char *const always_on[] = {"no-new-privileges", "no-new-privileges:true",
                                            "no-new-privileges=true", NULL};
    return str_in(text, always_on) ? 0
                                   : fail("only no-new-privileges is accepted; for a box with no filter, "
                                          "leave kern-seccomp out of what --print-chain prints");
}

#define INSTEAD(flag, short_name, advice)                                                                    \
    {                                                                                                        \
        .name = (flag), .letter = (short_name), .help = (advice)                                             \
    }
#define ALWAYS(flag, short_name, value_name, parser, words)                                                  \
    {                                                                                                        \
        (flag), (short_name), (value_name), (parser), .help = (words)                                        \
    }

const struct opt docker_flags[] = {
    ALWAYS("interactive", 'i', NULL, opt_ignore, "stdin passes through"),
    ALWAYS("rm", 0, NULL, opt_ignore, "nothing is left behind"),
    ALWAYS("read-only", 0, NULL, opt_ignore, "the root is read-only"),
    ALWAYS("init", 0, NULL, opt_ignore, "a PID 1 reaps orphans"),
    ALWAYS("cap-drop", 0, "CAP", opt_ignore, "every capability is dropped"),
    ALWAYS("security-opt", 0, "no-new-privileges", opt_security, "no exec gains privileges"),
    INSTEAD("detach", 'd', "a box lives as long as kern does; use kern start for one that stays"),
    INSTEAD("publish-all", 'P', "name each port, with --publish PORT"),
    INSTEAD("expose", 0, "use --publish PORT"),
    INSTEAD("label", 'l', "no daemon keeps a list of boxes; leave it out"),
    INSTEAD("restart", 0, "no daemon restarts a box; use a loop or a systemd unit"),
    INSTEAD("privileged", 0,
            "a box has no privileges; use --writable to change the root, or --setup to install packages"),
    INSTEAD("cap-add", 0,
            "a box has no capabilities; use --writable to change the root, or --setup to install packages"),
    INSTEAD("device", 0, "a box gets no devices of the host; use docker or podman for that"),
    INSTEAD("gpus", 0, "a box gets no devices of the host; use docker or podman for that"),
    INSTEAD("memory-swap", 0, "a box gets no swap; use --memory"),
    INSTEAD("cpu-shares", 'c', "use --cpus, or start kern under nice"),
    INSTEAD("cpuset-cpus", 0, "use --cpus, or start kern under taskset"),
    INSTEAD("shm-size", 0, "use --tmpfs /dev/shm:size=SIZE"),
    INSTEAD("ulimit", 0,
            "use --cpu-timeout, --pids-limit and --memory; for another limit, start kern under prlimit"),
    INSTEAD("stop-timeout", 0, "use --timeout"),
    INSTEAD("dns", 0, "mount a file over /etc/resolv.conf with --volume"),
    INSTEAD("add-host", 0, "mount a file over /etc/hosts with --volume"),
    INSTEAD("volumes-from", 0, "use --volume SRC:DST"),
    INSTEAD("group-add", 0, "one group is mapped; use --user USER:GROUP"),
    INSTEAD("pid", 0, "a box always has its own PID namespace; leave it out"),
    INSTEAD("ipc", 0, "a box always has its own IPC namespace; leave it out"),
    INSTEAD("userns", 0, "the caller's id is always the one mapped; use --user to name it"),
    {0},
};
