#include "applets.h"
#include "base/chain.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/units.h"
#include "supervisor/supervise.h"

#define DEFAULTS                                                                                             \
    {                                                                                                        \
        .timeout = 30 * SECOND, .fd = -1, .control = -1                                                      \
    }

struct verdict_settings verdict_settings = DEFAULTS;

static int opt_timeout(const char *text, void *dest)
{
    if (!str_is(text, "none") && parse_duration(text, dest) < 0)
        return -1;
    return str_is(text, "none") || !*(int64_t *)dest
               ? fail("the deadline cannot be turned off; give a long one, such as 24h")
               : 0;
}

const struct opt timeout_options[] = {
    {"timeout", 0, "DURATION", opt_timeout, &verdict_settings.timeout,
     "end the run after this long: 3, 0.5, 90s, 2h (30s)"},
    {0},
};

const struct opt verdict_options[] = {
    {"verdict", 0, "FILE", opt_text, &verdict_settings.path, "write the verdict, one line of JSON, to FILE"},
    {"verdict-fd", 0, "N", opt_fd, &verdict_settings.fd, "write it to this open fd"},
    {"outlive-caller", 0, NULL, opt_flag, &verdict_settings.outlive_caller,
     "go on when the process that started kern is gone"},
    {0},
};

static const struct opt own_options[] = {
    {"image-name", 0, "NAME", opt_text, &verdict_settings.image, "what the verdict calls the image"},
    {"control-fd", 0, "N", opt_fd, &verdict_settings.control,
     "take each request's deadline from this fd, and give it a verdict"},
    {0},
};

struct verdict_sink verdict_open_sink(void)
{
    struct verdict_sink sink;
    if (verdict_settings.path && verdict_settings.fd >= 0)
        usage_error("--verdict and --verdict-fd exclude each other; give one");
    if (verdict_sink_open(&sink, verdict_settings.path, verdict_settings.fd) < 0)
        usage_error("%s", last_error());
    return sink;
}

static int verdict_main(char **args)
{
    verdict_settings = (struct verdict_settings)DEFAULTS;
    char **command = opt_parse_stage(&verdict_applet, args);
    struct verdict_sink sink = verdict_open_sink();
    struct verdict verdict = {.image = verdict_settings.image};
    int control = verdict_settings.control;
    if (control >= 0 && (control < 3 || sink.fd < 0))
        usage_error("--control-fd needs an fd above 2, and --verdict-fd for the answers");
    sink.quiet = control >= 0;
    if (supervise(&(struct supervision){verdict_settings.timeout, verdict_settings.outlive_caller, control,
                                        control >= 0 ? &sink : NULL},
                  &verdict))
        verdict_deliver(&verdict, &sink);
    if (control != sink.fd)
        fd_drop(&control);
    verdict_sink_close(&sink);
    hand_over(command);
}

const struct applet verdict_applet = {
    .name = "kern-verdict",
    .operands = "COMMAND...",
    .summary = "Hold a deadline from outside, clean up, and say who stopped the run.",
    .groups = (const struct opt_group[]){{"Options", timeout_options, NULL},
                                         {NULL, verdict_options, NULL},
                                         {NULL, own_options, NULL},
                                         {0}},
    .main = verdict_main,
};
