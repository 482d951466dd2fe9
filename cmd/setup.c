#include <stdio.h>

#include "applets.h"
#include "base/units.h"
#include "net/allowlist.h"

struct setup setup_settings;

static int opt_setup(const char *text, void *dest)
{
    return *(const char **)dest ? fail("it is given twice; join the commands with &&") : opt_text(text, dest);
}

static int opt_setup_egress(const char *text, void *dest)
{
    struct allowlist checked = {0};
    int result = opt_allow(text, &checked);
    allowlist_free(&checked);
    return result < 0 ? -1 : opt_list(text, dest);
}

static int opt_setup_timeout(const char *text, void *dest)
{
    int64_t span;
    return parse_duration(text, &span) < 0 ? -1
           : span                          ? opt_text(text, dest)
                                           : fail("the deadline cannot be turned off");
}

const struct opt setup_options[] = {
    {"setup", 0, "COMMAND", opt_setup, &setup_settings.command,
     "run this shell command once, with network; keep the result"},
    {"setup-file", 0, "PATH", opt_list, &setup_settings.files, "a file or directory that it may read"},
    {"setup-egress", 0, "HOST[:PORT]", opt_setup_egress, &setup_settings.egress,
     "let it reach only these hosts"},
    {"setup-timeout", 0, "DURATION", opt_setup_timeout, &setup_settings.timeout, "its deadline (30m)"},
    {0},
};

static int setup_main(char **args)
{
    scoped_strv operands = opt_parse_mixed(&setup_applet, args);
    scoped_store store = {0};
    if (operands.count != 1 || !setup_settings.command)
        usage_error("usage: kern-setup --setup COMMAND [OPTIONS] DIR, where kern-unpack has printed DIR");
    scoped_str path = setup_read_files(&setup_settings) < 0 || store_open(&store) < 0
                          ? NULL
                          : derive_image(&store, operands.items[0], &setup_settings);
    if (!path)
        return -1;
    return print_result(path);
}

const struct applet setup_applet = {
    .name = "kern-setup",
    .operands = "--setup COMMAND DIR",
    .summary = "Run a command once on an unpacked image, and print the derived image's path.",
    .groups = (const struct opt_group[]){{"Options", setup_options, NULL}, {0}},
    .main = setup_main,
};
