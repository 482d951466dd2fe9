#include "applets.h"
#include "base/fd.h"
#include "named/names.h"
#include "named/terminal_client.h"
#include "supervisor/verdict_sink.h"

struct enter_options {
    struct settings settings;
    bool detaches;
};

static const struct opt own_options[] = {
    OPT(struct enter_options, detaches, "detach", 'd', NULL, opt_flag,
        "leave it running in the background, with no deadline, and drop its output"),
    {"interactive", 'i', NULL, opt_ignore, .help = "accepted for Docker's sake; stdin always passes through"},
    {0},
};

static int enter_main(char **args)
{
    static char *shell[] = {"sh", "-c", "command -v bash >/dev/null && exec bash; exec sh", NULL};
    struct enter_options options = {0};
    struct settings *settings = &options.settings;
    struct verdict_sink sink = VERDICT_TO_STDERR;
    struct verdict verdict = {0};
    char **operands = opt_parse(&enter_applet, args, &options, &settings->given);
    if (!*operands)
        usage_error(
            "give the name of a sandbox, and a command; kern start makes one, and kern ps lists them");
    char **command = operands + 1 + str_is(operands[1], "--");
    if (*command && **command == '-')
        usage_error("%s comes after the name, so it would be the program; put options before the name",
                    *command);
    if (options.detaches && (settings->verdict_path || settings_has(settings, SETTING(verdict_fd))))
        usage_error("--detach does not wait for a verdict; leave out one of the two");
    if (verdict_sink_open(&sink, settings) < 0)
        usage_fail();
    settings->tty |= !options.detaches && terminal_client_has_terminal();
    if (settings->tty && !settings->timeout && !options.detaches)
        settings_give(settings, SETTING(timeout), "8h");
    scoped_fd connection = name_connect(*operands);
    if (connection < 0 ||
        terminal_client_run(connection, *command ? command : shell, settings, options.detaches, &verdict) < 0)
        verdict_not_started(&verdict);
    verdict_deliver(&verdict, &sink);
}

const struct applet enter_applet = {
    .name = "kern-enter",
    .operands = "NAME [COMMAND...]",
    .summary = "Run a command, or a shell, in a named sandbox.",
    .groups = (const struct opt_group[]){{"Options", setting_rows, IN_ENTER}, {NULL, own_options, 0}, {0}},
    .main = enter_main,
};
