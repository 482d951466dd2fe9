#include <unistd.h>

#include "applets.h"
#include "base/chain.h"
#include "seccomp/seccomp.h"

static int seccomp_main(char **args)
{
    struct settings settings = {0};
    char **command = opt_parse_stage(&seccomp_applet, args, &settings, NULL);
    bool supervised = status_claim(TICKET_SECCOMP);
    if (status_seal() < 0 ||
        seccomp_confine((struct seccomp_options){settings.allow_setid, chain_in_box() && getuid() == 0,
                                                 supervised, .is_template = false}) < 0)
        return -1;
    hand_over(command);
}

const struct applet seccomp_applet = {
    .name = "kern-seccomp",
    .operands = "COMMAND...",
    .summary = "Run a command under the syscall filter.",
    .groups = OWN_SETTINGS(OF_SECCOMP),
    .main = seccomp_main,
    .reports = true,
};
