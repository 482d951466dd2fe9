#include <unistd.h>

#include "applets.h"
#include "setup/derive.h"
#include "spec/isolation.h"

static int setup_main(char **args)
{
    struct settings settings = {0};
    scoped_strv operands = opt_parse_mixed(&setup_applet, args, &settings, &settings.given);
    scoped_store store = {0};
    if (operands.count != 1 || !settings.setup)
        usage_error("usage: kern-setup --setup COMMAND [OPTIONS] DIR, where kern-unpack has printed DIR");
    if (isolation_settle(&settings) < 0 || settings_check(&settings) < 0)
        usage_fail();
    settings_complete(&settings, &setup_applet);
    struct setup setup = {.settings = &settings, .output = STDERR_FILENO};
    scoped_str path = setup_list_files(&setup) < 0 || store_open(&store) < 0
                          ? NULL
                          : derive_image(&store, operands.items[0], &setup);
    if (!path)
        return -1;
    store_sync_image(path);
    return print_result(path);
}

const struct applet setup_applet = {
    .name = "kern-setup",
    .operands = "--setup COMMAND DIR",
    .summary = "Run a command once on an unpacked image, and print the derived image's path.",
    .groups = OWN_SETTINGS(OF_SETUP),
    .main = setup_main,
    .usual = setting_usual,
};
