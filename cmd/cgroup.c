#include "applets.h"
#include "base/chain.h"
#include "cgroup/stage.h"
#include "supervisor/supervise.h"

static int cgroup_main(char **args)
{
    struct settings settings = {0};
    char **command = opt_parse_stage(&cgroup_applet, args, &settings, NULL);
    supervise_stage(TICKET_CGROUP);
    if (cgroup_stage_start(settings_caps(&settings), settings.require_limits, chain_has_box(command)) < 0)
        return -1;
    hand_over(command);
}

const struct applet cgroup_applet = {
    .name = "kern-cgroup",
    .operands = "COMMAND...",
    .summary = "Run a command under memory, PID, CPU and disk caps.",
    .groups = OWN_SETTINGS(OF_CGROUP),
    .main = cgroup_main,
    .reports = true,
};
