#include "applets.h"
#include "base/chain.h"
#include "base/units.h"
#include "supervisor/supervise.h"

struct caps cgroup_settings;
static bool require_limits;

static int parse_cap(const char *text, int64_t *limit, int (*parse)(const char *, int64_t *), int64_t least,
                     const char *least_text)
{
    *limit = 0;
    if (str_is(text, "none"))
        return 0;
    if (parse(text, limit) < 0)
        return fail("%s, or none", last_error());
    return *limit < least ? fail("the least is %s; none lifts the cap", least_text) : 0;
}

static int parse_tasks(const char *text, int64_t *tasks)
{
    return parse_count(text, 4 << 20, tasks);
}

static int parse_cores(const char *text, int64_t *thousandths)
{
    return parse_thousandths(text, thousandths) < 0 ? -1
           : *thousandths > 65536000                ? fail("the number is too large")
                                                    : 0;
}

static int opt_memory(const char *text, void *dest)
{
    return parse_cap(text, dest, parse_size, 4 * MIB, "4M (a bare number is bytes)");
}

static int opt_disk(const char *text, void *dest)
{
    return parse_cap(text, dest, parse_size, 64 * KIB, "64K (a bare number is bytes)");
}

static int opt_pids(const char *text, void *dest)
{
    return parse_cap(str_is(text, "-1") ? "none" : text, dest, parse_tasks, 1, "1"); /* -1 is Docker's word */
}

static int opt_cpus(const char *text, void *dest)
{
    return parse_cap(text, dest, parse_cores, 10, "0.01");
}

const struct opt cgroup_options[] = {
    {"memory", 'm', "SIZE", opt_memory, &cgroup_settings.limit[CAP_MEMORY],
     "end the run above SIZE, with no swap: 128M, 2G, none"},
    {"pids-limit", 0, "N", opt_pids, &cgroup_settings.limit[CAP_PIDS],
     "allow N processes and threads, or none"},
    {"cpus", 0, "N", opt_cpus, &cgroup_settings.limit[CAP_CPU], "allow the time of N cores: 2, 0.5, none"},
    {"disk", 0, "SIZE", opt_disk, &cgroup_settings.limit[CAP_DISK],
     "end the run when its volumes grow by SIZE, or none"},
    {"require-limits", 0, NULL, opt_flag, &require_limits,
     "refuse to start unless the kernel enforces memory and PIDs"},
    {0},
};

static int cgroup_main(char **args)
{
    cgroup_settings = (struct caps){0};
    require_limits = false;
    char **command = opt_parse_stage(&cgroup_applet, args);
    supervise_stage(TICKET_CGROUP);
    if (keeper_start(cgroup_settings, require_limits, chain_includes(command, ns_applet.name)) < 0)
        return -1;
    hand_over(command);
}

const struct applet cgroup_applet = {
    .name = "kern-cgroup",
    .operands = "COMMAND...",
    .summary = "Run a command under memory, PID, CPU and disk caps.",
    .groups = (const struct opt_group[]){{"Options", cgroup_options, NULL}, {0}},
    .main = cgroup_main,
    .reports = true,
};
