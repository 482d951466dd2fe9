#include "image/pull.h"
#include "applets.h"
#include "base/fd.h"

static int pull_main(char **args)
{
    struct settings settings = {0};
    struct pull_options options;
    scoped_strv operands = opt_parse_mixed(&pull_applet, args, &settings, NULL);
    scoped_reference reference = {0};
    scoped_store store = {0};
    scoped_record record = {0};
    if (operands.count != 1)
        usage_error("give one image; usage: kern-pull [OPTIONS] IMAGE");
    if (pull_options_from(&options, &settings) < 0 || reference_parse(operands.items[0], &reference) < 0)
        usage_fail();
    if ((reference.kind != SOURCE_READY && store_open(&store) < 0) ||
        pull_image(&store, &reference, &options, &record) < 0)
        return -1;
    scoped_str line = record_json(&record);
    return write_all(1, line, strlen(line)) < 0 ? fail("write to stdout: %m") : 0;
}

const struct applet pull_applet = {
    .name = "kern-pull",
    .operands = "IMAGE",
    .summary = "Fetch an image into the store, and print one line of JSON for kern-unpack.",
    .groups = OWN_SETTINGS(OF_PULL),
    .main = pull_main,
};
