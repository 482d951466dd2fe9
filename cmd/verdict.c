#include "applets.h"
#include "base/chain.h"
#include "base/fd.h"
#include "supervisor/supervise.h"
#include "supervisor/verdict_sink.h"

static int verdict_main(char **args)
{
    struct settings settings = {0};
    struct verdict_sink sink;
    char **command = opt_parse_stage(&verdict_applet, args, &settings, &settings.given);
    settings_complete(&settings, &verdict_applet);
    if (verdict_sink_open(&sink, &settings) < 0)
        usage_fail();
    struct verdict verdict = {.image = settings.image};
    bool is_controlled = sink.quiet = settings_has(&settings, SETTING(control_fd));
    if (is_controlled && (settings.control_fd < 3 || sink.fd < 0))
        usage_error("--control-fd needs an fd above 2, and --verdict-fd for the answers");
    if (supervise(&(struct supervision){{settings.timeout, settings.cpu_timeout},
                                        settings.outlive_caller,
                                        is_controlled,
                                        .control_fd = settings.control_fd,
                                        sink.fd},
                  &verdict))
        verdict_deliver(&verdict, &sink);
    if (is_controlled && settings.control_fd != sink.fd)
        close(settings.control_fd);
    verdict_sink_close(&sink);
    hand_over(command);
}

const struct applet verdict_applet = {
    .name = "kern-verdict",
    .operands = "COMMAND...",
    .summary = "Hold a deadline from outside, clean up, and say who stopped the run.",
    .groups = OWN_SETTINGS(OF_VERDICT),
    .main = verdict_main,
    .usual = setting_usual,
};
