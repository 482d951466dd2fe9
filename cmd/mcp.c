#include <ctype.h>
#include <signal.h>

#include "applets.h"
#include "base/fd.h"
#include "base/scratch_dir.h"
#include "cell/launcher.h"
#include "cell/serve.h"
#include "mcp/server.h"
#include "mcp/settings.h"
#include "named/names.h"
#include "spec/wording.h"
#include "text/model_excerpt.h"
#include "text/model_text.h"

struct backing {
    struct sandbox sandbox;
    struct opening opening;
};

/* Returns kern-cell's exit code. */
static int report_failure(void)
{
    struct events events = {.writer = &(struct line_writer){.fd = STDOUT_FILENO}};
    event_error(&events, "usage", error_recorded()->setting, last_error());
    events_drain(&events);
    return 2;
}

/* A kern-cell removes its scratch directory as it ends, and the boxes of one that was killed may still be
 * using theirs. So each gets its own, inside kern-mcp's. */
static int take_own_scratch(struct sandbox *sandbox)
{
    struct settings *settings = &sandbox->settings;
    if (sandbox->scratch < 0)
        return 0;
    sandbox->scratch = scratch_dir_make(LIST(settings->scratch), false);
    char *path = sandbox->scratch < 0 ? NULL : fd_path(sandbox->scratch);
    if (!path)
        return fail("make a directory in %s: %m", settings->scratch);
    settings->scratch = path;
    return 0;
}

/* kern-mcp holds the session, and has resolved every path, so a kern-cell that dies takes no workspace with
 * it. */
static int be_cell(void *context)
{
    struct backing *backing = context;
    struct sandbox *sandbox = &backing->sandbox;
    struct named_link link = {0};
    say_as("kern-cell");
    /* A call's deadline is the model's to change. */
    wording_use(SETTING(timeout), KEY(timeout));
    backing->opening.is_open_line = true;
    int code = -1;
    if (sandbox->settings.name) {
        if (launcher_open(&link, sandbox, &backing->opening, false) == 0)
            code = launcher_relay(&link, (struct buf){0});
    } else if (session_join(&sandbox->session, sandbox->session.path) == 0 &&
               take_own_scratch(sandbox) == 0) {
        code = serve(sandbox, scanner_new(STDIN_FILENO), &backing->opening);
    }
    return code < 0 ? report_failure() : code;
}

static char *describe(const struct settings *settings, const char *boxes)
{
    scoped_str workspace = model_phrase(settings_workspace_in_box(settings), 300);
    *workspace = (char)toupper((unsigned char)*workspace); /* it starts a sentence, and may be words */
    return xasprintf(
        "%s %s %s%s%s", boxes, workspace,
        settings->workspace && settings->draft
            ? "is the draft of a folder of the user's, who applies it with `kern draft apply`."
        : settings->workspace
            ? "is a folder of the user's, so the user can put files there and keeps what you write."
        : settings->name ? "is deleted when the sandbox ends."
                         : "starts empty, and is deleted when this connection ends.",
        settings->name
            ? " The sandbox outlives this connection, and the user or an earlier connection may have left "
              "files and processes in it."
            : "",
        settings->persist ? " For a server, a long job or a program to type into, use start_process." : "");
}

static int serve_client(struct backing *backing, const char *boxes, int signals)
{
    const struct sandbox *sandbox = &backing->sandbox;
    const struct settings *settings = &sandbox->settings;
    if (isatty(STDIN_FILENO))
        say("waiting for an MCP client on stdin; man kern-mcp shows how to set one up");
    scoped_str description = describe(settings, boxes);
    struct mcp_sandbox served = {description,       sandbox_workspace_at_own_path(sandbox),
                                 settings->kernel,  settings->draft,
                                 settings->persist, settings->name != NULL,
                                 .serve = be_cell,  backing};
    if (!settings->persist) {
        served.workspace = xstrdup(sandbox_workspace(sandbox));
        served.file_options = sandbox_file_options(sandbox, NULL);
    }
    int code = mcp_serve(&served, signals);
    free(served.workspace);
    strv_free(&served.file_options);
    return code;
}

static bool has_only_a_name(const struct settings *settings)
{
    each_item (use, &settings->given)
        if (use->option != SETTING(name) && use->option != SETTING(kernel) && use->option != SETTING(persist))
            return false;
    return settings->name;
}

/* Takes a running sandbox as it is, and returns its description. */
static char *attach(struct backing *backing)
{
    static struct named_link link; /* the settings point into it */
    struct settings *settings = &backing->sandbox.settings;
    backing->opening.attach = true;
    if (launcher_open(&link, &backing->sandbox, &backing->opening, false) < 0)
        return NULL;
    fd_drop(&link.events.fd);
    const struct json *theirs = json_get(link.ready, "settings"), *draft = json_get(theirs, KEY(draft));
    settings->persist = true;
    settings->project = json_get_text(theirs, KEY(project));
    settings->workspace = settings->project ?: json_get_text(theirs, KEY(workspace));
    settings->draft = draft && draft->type == JSON_TRUE;
    return xstrdup(json_get_text(link.ready, "description") ?: "");
}

/* Returns the description of its boxes. */
static char *check(struct backing *backing)
{
    struct settings *settings = &backing->sandbox.settings;
    if (has_only_a_name(settings) && name_holder(settings->name))
        return attach(backing);
    /* Calls keep their order in kern-mcp, and one that waits for a process must hold up no other. */
    if (settings->persist || settings->name)
        launcher_prepare(settings);
    /* A named one has other clients too, so its defaults are theirs. */
    return sandbox_check(&backing->sandbox, settings->name ? &cell_applet : &mcp_applet, NULL) < 0
               ? NULL
               : model_describe(settings, NULL);
}

static int mcp_main(char **args)
{
    struct backing backing = {.sandbox.scratch = -1};
    struct settings *settings = &backing.sandbox.settings;
    scoped_strv operands = opt_parse_mixed(&mcp_applet, args, settings, &settings->given);
    if (operands.count > 1)
        usage_error("'%s' follows the image; kern-mcp takes its calls on stdin", operands.items[1]);
    signal(SIGPIPE, SIG_IGN);
    wording_use(SETTING(image), "IMAGE");
    if ((operands.count && settings_give(settings, SETTING(image), operands.items[0]) < 0) ||
        mcp_settings_read(settings) < 0)
        usage_fail();
    scoped_str boxes = check(&backing);
    if (!boxes)
        usage_fail();
    scoped_fd signals = mcp_catch_signals();
    if (signals < 0)
        return -1;
    int code = !settings->name && sandbox_place(&backing.sandbox, NULL) < 0
                   ? -1
                   : serve_client(&backing, boxes, signals);
    sandbox_leave(&backing.sandbox);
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
