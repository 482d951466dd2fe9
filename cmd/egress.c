#include "net/egress.h"
#include "applets.h"
#include "base/chain.h"
#include "supervisor/supervise.h"

static struct allowlist allowed;

const struct opt egress_options[] = {
    {"egress-allow", 0, "HOST[:PORT]", opt_allow, &allowed,
     "let HTTP and HTTPS reach HOST and its subdomains, by a proxy"},
    {0},
};

static int egress_main(char **args)
{
    allowlist_free(&allowed);
    char **command = opt_parse_stage(&egress_applet, args);
    if (!allowed.count)
        usage_error("no host is allowed; give --egress-allow HOST, or leave this stage out");
    if (!chain_includes(command, ns_applet.name))
        usage_error("only a box can be kept from going around the proxy; put kern-ns later in the chain");
    supervise_stage(TICKET_EGRESS);
    if (egress_start(&allowed) < 0)
        return -1;
    hand_over(command);
}

const struct applet egress_applet = {
    .name = "kern-egress",
    .operands = "--egress-allow HOST[:PORT] COMMAND...",
    .summary = "Serve a box an HTTP proxy that reaches only the listed hosts.",
    .groups = (const struct opt_group[]){{"Options", egress_options, NULL}, {0}},
    .main = egress_main,
    .reports = true,
};
