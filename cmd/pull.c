#include "applets.h"
#include "base/fd.h"

struct pull_options pull_settings;

const struct opt pull_options[] = {
    {"pull", 0, "missing|always|never", opt_pull_policy, &pull_settings.policy,
     "when to go to the image's source (missing)"},
    {"platform", 0, "OS/ARCH", opt_platform, &pull_settings.platform, "pick this platform (this machine's)"},
    {"quiet", 'q', NULL, opt_flag, &pull_settings.quiet, "show no progress"},
    {0},
};

static int pull_main(char **args)
{
    scoped_strv operands = opt_parse_mixed(&pull_applet, args);
    scoped_reference reference = {0};
    scoped_store store = {0};
    scoped_record record = {0};
    if (operands.count != 1)
        usage_error("give one image; usage: kern-pull [OPTIONS] IMAGE");
    if (reference_parse(operands.items[0], &reference) < 0)
        usage_error("%s", last_error());
    if ((reference.kind != SOURCE_READY && store_open(&store) < 0) ||
        pull_image(&store, &reference, &pull_settings, &record) < 0)
        return -1;
    scoped_str line = record_json(&record);
    return write_all(1, line, strlen(line)) < 0 ? fail("write to stdout: %m") : 0;
}

const struct applet pull_applet = {
    .name = "kern-pull",
    .operands = "IMAGE",
    .summary = "Fetch an image into the store, and print one line of JSON for kern-unpack.",
    .groups = (const struct opt_group[]){{"Options", pull_options, NULL}, {0}},
    .main = pull_main,
};
