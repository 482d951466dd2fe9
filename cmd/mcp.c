#include <signal.h>

#include "applets.h"
#include "base/fd.h"
#include "cell/serve.h"
#include "mcp/server.h"
#include "mcp/settings.h"
#include "spec/wording.h"
#include "text/model_excerpt.h"
#include "text/model_text.h"

/* kern-mcp holds the session, and has resolved every path, so a kern-cell that dies takes nothing with it. */
static int be_cell(void *context)
{
    struct sandbox *sandbox = context;
    say_as("kern-cell");
    /* A call's deadline is the model's to change. */
    wording_use(SETTING(timeout), KEY(timeout));
    int code = session_join(&sandbox->session, sandbox->session.path) < 0
                   ? -1
                   : serve(sandbox, scanner_new(STDIN_FILENO), &(struct opening){.is_open_line = true});
    if (code >= 0)
        return code;
    struct events events = {.writer = &(struct line_writer){.fd = STDOUT_FILENO}};
    event_error(&events, "usage", error_recorded()->setting, last_error());
    events_drain(&events);
    return 2;
}

static int serve_client(struct sandbox *sandbox, int signals)
{
    const struct settings *settings = &sandbox->settings;
    if (isatty(STDIN_FILENO))
        say("waiting for an MCP client on stdin; man kern-mcp shows how to set one up");
    scoped_str boxes = model_describe(settings);
    scoped_str workspace = model_phrase(settings_workspace_in_box(settings), 300);
    scoped_str description = xasprintf(
        "%s %s %s", boxes, workspace,
        !settings->workspace ? "starts empty, and is deleted when this connection ends."
        : settings->draft
            ? "is the draft of a folder of the user's, who applies it with `kern draft apply`."
            : "is a folder of the user's, so the user can put files there and keeps what you write.");
    scoped_strv file_options = sandbox_file_options(sandbox, NULL);
    return mcp_serve(&(struct mcp_sandbox){description, sandbox_workspace(sandbox), settings->project,
                                           settings->kernel, settings->draft, file_options, be_cell, sandbox},
                     signals);
}

static int mcp_main(char **args)
{
    struct sandbox sandbox = {0};
    struct settings *settings = &sandbox.settings;
    scoped_strv operands = opt_parse_mixed(&mcp_applet, args, settings, &settings->given);
    if (operands.count > 1)
        usage_error("'%s' follows the image; kern-mcp takes its calls on stdin", operands.items[1]);
    signal(SIGPIPE, SIG_IGN);
    wording_use(SETTING(image), "IMAGE");
    if ((operands.count && settings_give(settings, SETTING(image), operands.items[0]) < 0) ||
        mcp_settings_read(settings) < 0 || sandbox_check(&sandbox, &mcp_applet, NULL) < 0)
        usage_fail();
    scoped_fd signals = mcp_catch_signals();
    if (signals < 0)
        return -1;
    int code = sandbox_place(&sandbox, NULL) < 0 ? -1 : serve_client(&sandbox, signals);
    session_leave(&sandbox.session);
    if (code < 0)
        usage_fail();
    return code;
}

const struct applet mcp_applet = {
    .name = "kern-mcp",
    .operands = "[IMAGE]",
    .summary = "Give a model a sandbox: an MCP server on stdio.",
    .groups = (const struct opt_group[]){{"Calls; the manual has the KERN_MCP_* variables", setting_rows,
                                          OF_CELL | IN_MCP},
                                         BOX_SETTINGS(IN_MCP),
                                         {0}},
    .main = mcp_main,
    .usual = mcp_usual,
};
