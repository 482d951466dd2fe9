#include <stdio.h>

#include "applets.h"
#include "base/fd.h"
#include "image/unpack.h"

static int opt_max_size(const char *text, void *dest)
{
    if (parse_size(text, dest) < 0)
        return -1;
    return *(int64_t *)dest > UNPACK_SIZE_CEILING
               ? fail("the most is %s", size_label(UNPACK_SIZE_CEILING).text)
               : 0;
}

static int opt_max_entries(const char *text, void *dest)
{
    return parse_count(text, 1000000000, dest);
}

static const struct opt options[] = {
    OPT(struct unpack_limits, bytes, "max-size", 0, "SIZE", opt_max_size,
        "refuse an image whose files add up to more (128G)"),
    OPT(struct unpack_limits, entries, "max-entries", 0, "N", opt_max_entries,
        "refuse an image with more entries (5000000)"),
    {0},
};

static int unpack_main(char **args)
{
    struct unpack_limits limits = UNPACK_DEFAULT_LIMITS;
    scoped_buf line = {0};
    scoped_record record = {0};
    scoped_store store = {0};
    if (*opt_parse(&unpack_applet, args, &limits, NULL) || isatty(0))
        usage_error("it reads kern-pull's line from stdin: kern-pull IMAGE | kern-unpack");
    if (read_all(0, &line, MANIFEST_MAX) < 0)
        return fail("read stdin: %m");
    if (!line.len)
        return fail("nothing came on stdin, so there is no image to unpack");
    if (record_parse(line.data, line.len, &record) < 0)
        return fail("stdin is not kern-pull's line: %s", last_error());
    scoped_str path = !record.ready && store_open(&store) < 0 ? NULL : unpack_image(&store, &record, limits);
    if (!path)
        return -1;
    store_sync_image(path);
    return print_result(path);
}

const struct applet unpack_applet = {
    .name = "kern-unpack",
    .operands = "< LINE",
    .summary = "Build the directory of a pulled image, and print its path.",
    .groups = (const struct opt_group[]){{"Options", options, 0}, {0}},
    .main = unpack_main,
};
