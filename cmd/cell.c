#include "applets.h"
#include "base/clock.h"
#include "base/fd.h"
#include "cell/launcher.h"
#include "cell/serve.h"
#include "protocol/request.h"
#include "spec/wording.h"

static struct request read_first_line(struct scanner *input)
{
    struct scanned_line line;
    enum line_status status = LINE_END;
    while (!isatty(0) && (status = scanner_next(input, &line)) == LINE_NONE) {
        wait_readable(0, NEVER);
        scanner_fill(input);
    }
    struct request first = status == LINE_READY ? request_from(&line) : (struct request){0};
    if (first.kind != REQUEST_OPEN)
        usage_error("no image given; try: echo '{\"code\":\"1+1\"}' | kern cell host");
    return first;
}

/* Returns the exit code, or -1 with an error for the caller. */
static int open_named(struct sandbox *sandbox, struct scanner *input, struct opening *opening)
{
    struct named_link link = {0};
    bool keeps_order = launcher_prepare(&sandbox->settings);
    if ((!opening->attach && sandbox_check(sandbox, &cell_applet, NULL) < 0) ||
        launcher_open(&link, sandbox, opening, keeps_order) < 0)
        return -1;
    return launcher_relay(&link, scanner_take_rest(input));
}

/* The same. */
static int open_and_serve(struct sandbox *sandbox, struct scanner *input, struct opening *opening)
{
    if (opening->attach && !sandbox->settings.name)
        return fail_about(KEY(name), "give the %s of the sandbox to attach to", WORD(name));
    if (sandbox->settings.name && !opening->check)
        return open_named(sandbox, input, opening);
    if (sandbox_check(sandbox, &cell_applet, opening->resume) < 0)
        return -1;
    if (opening->check) {
        struct events events = {.writer = &(struct line_writer){.fd = STDOUT_FILENO}};
        serve_ready(&sandbox->mounts, sandbox, &sandbox->settings, opening->tools, &NO_LISTENER, &events);
        events_drain(&events);
        return 0;
    }
    if (sandbox_place(sandbox, opening->resume) == 0)
        return serve(sandbox, input, opening);
    sandbox_leave(sandbox);
    return -1;
}

static int cell_main(char **args)
{
    struct sandbox sandbox = {0};
    struct settings *settings = &sandbox.settings;
    scoped_strv operands = opt_parse_mixed(&cell_applet, args, settings, &settings->given);
    if (operands.count > 1)
        usage_error(
            "'%s' follows the image; code goes on stdin, as in: echo '{\"code\":\"1+1\"}' | kern cell host",
            operands.items[1]);
    struct scanner *input = scanner_new(STDIN_FILENO);
    struct opening opening = {0};
    settings->image = operands.count ? operands.items[0] : NULL;
    int code =
        settings->image ? 0 : opening_read(&opening, read_first_line(input).settings, settings, &cell_applet);
    if (code == 0 && (code = open_and_serve(&sandbox, input, &opening)) >= 0)
        return code;
    if (!opening.is_open_line)
        usage_fail();
    const struct error *error = error_recorded();
    struct events events = {.writer = &(struct line_writer){.fd = STDOUT_FILENO}};
    event_error(&events, error->kind == ERROR_MOUNT_REFUSED ? "mount_refused" : opening.error_kind,
                error->setting, error->text);
    events_drain(&events);
    return 2;
}

const struct applet cell_applet = {
    .name = "kern-cell",
    .operands = "[IMAGE]",
    .summary = "Run code cells, in fresh boxes or one that lasts: JSON lines in, JSON lines out.",
    .groups =
        (const struct opt_group[]){{"Cells", setting_rows, OF_CELL | IN_CELL}, BOX_SETTINGS(IN_CELL), {0}},
    .main = cell_main,
    .usual = setting_usual,
};
