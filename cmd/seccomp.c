#include <unistd.h>

#include "applets.h"
#include "base/chain.h"
#include "seccomp/seccomp.h"

static bool allow_setid;

const struct opt seccomp_options[] = {
    {"allow-setid", 0, NULL, opt_flag, &allow_setid, "let setuid and setgid bits be set, also in volumes"},
    {0},
};

static int seccomp_main(char **args)
{
    allow_setid = false;
    char **command = opt_parse_stage(&seccomp_applet, args);
    bool supervised = status_claim(TICKET_SECCOMP);
    if (status_seal() < 0 || seccomp_confine((struct seccomp_options){
                                 allow_setid, chain_in_box() && getuid() == 0, supervised}) < 0)
        return -1;
    hand_over(command);
}

const struct applet seccomp_applet = {
    .name = "kern-seccomp",
    .operands = "COMMAND...",
    .summary = "Run a command under the syscall filter.",
    .groups = (const struct opt_group[]){{"Options", seccomp_options, NULL}, {0}},
    .main = seccomp_main,
    .reports = true,
};
