#include "applets.h"
#include "named/names.h"

/* It goes on after a name that fails, as rm(1) does. */
static int stop_main(char **args)
{
    scoped_strv names = opt_parse_mixed(&stop_applet, args, NULL, NULL);
    int code = 0;
    if (!names.count)
        usage_error("give the name of a sandbox or a run; kern ps lists them");
    each_item (name, &names)
        if (name_stop(*name) < 0) {
            say("%s", last_error());
            code = 1;
        }
    return code;
}

const struct applet stop_applet = {
    .name = "kern-stop",
    .operands = "NAME...",
    .summary = "End a named sandbox or run, and wait until nothing is left of it.",
    .groups = (const struct opt_group[]){{0}},
    .main = stop_main,
};
