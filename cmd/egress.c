#include "net/egress.h"
#include "applets.h"
#include "base/chain.h"
#include "supervisor/supervise.h"

static int egress_main(char **args)
{
    struct settings settings = {0};
    struct egress egress;
    char **command = opt_parse_stage(&egress_applet, args, &settings, NULL);
    if (!settings.egress.count)
        usage_error("no host is allowed; give --egress-allow HOST, or leave this stage out");
    if (!chain_has_box(command))
        usage_error("only a box can be kept from going around the proxy; put kern-ns later in the chain");
    supervise_stage(TICKET_EGRESS);
    if (egress_start(&egress, &settings.egress, settings.egress_private) < 0 || egress_export(&egress) < 0)
        return -1;
    hand_over(command);
}

const struct applet egress_applet = {
    .name = "kern-egress",
    .operands = "--egress-allow HOST[:PORT] COMMAND...",
    .summary = "Serve a box an HTTP proxy that reaches only the listed hosts.",
    .groups = OWN_SETTINGS(OF_EGRESS),
    .main = egress_main,
    .reports = true,
};
