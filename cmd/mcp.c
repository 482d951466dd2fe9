#include <signal.h>

#include "applets.h"
#include "base/fd.h"
#include "box/environment.h"
#include "cell/sandbox.h"
#include "docker_flags.h"
#include "mcp/cell_link.h"
#include "mcp/server.h"

static struct mcp_settings settings;
static const char *workspace;
static struct env_options env;

static const struct opt workspace_options[] = {
    {"workspace", 0, "DIR", opt_text, &workspace, "use DIR as /workspace, and keep it (a private one)"},
    {0},
};

/* kern-cell checks their values. */
static const struct opt forwarded_options[] = {
    {"timeout", 0, "DURATION", opt_ignore, NULL, "end a call after this long, unless it asks for more (50s)"},
    {"kernel", 0, NULL, opt_ignore, NULL, "keep Python's variables from call to call"},
    {"prewarm", 0, "N", opt_ignore, NULL, "keep N boxes with Python booted (1)"},
    {"preload", 0, "MODULE", opt_ignore, NULL, "have them, or the kernel, import MODULE while they wait"},
    {"no-track-files", 0, NULL, opt_ignore, NULL, "do not look for changed files"},
    {"no-pyc-cache", 0, NULL, opt_ignore, NULL, "neither build nor use the image's Python bytecode"},
    {0},
};

static const struct opt env_options[] = {ENV_OPTION_ROWS(&env), {0}};

/* As values, since a file that was a pipe cannot be read again. They travel in a line, not in argv. */
static void add_variables(const struct strv *variables)
{
    for (size_t i = 0; i < variables->count; i++)
        strv_extend(&settings.flags, (char *[]){"--env", variables->items[i], NULL});
}

static int mcp_main(char **args)
{
    scoped_strv operands = opt_parse_mixed(&mcp_applet, args);
    if (operands.count > 1)
        usage_error("'%s' follows the image; kern-mcp takes its calls on stdin", operands.items[1]);
    settings.image = operands.count ? operands.items[0] : NULL;
    add_variables(&env.from_files);
    add_variables(&env.from_flags);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    scoped_str sandbox = mcp_settings_read(&settings, workspace) < 0 ? NULL : link_describe(&settings);
    /* kern-cell would make it too, but a file tool may come first. */
    scoped_str made = sandbox && settings.workspace ? sandbox_make_workspace(settings.workspace) : NULL;
    if (!sandbox || (settings.workspace && !made))
        usage_error("%s", last_error());
    if (isatty(STDIN_FILENO))
        say("waiting for an MCP client on stdin; man kern-mcp shows how to set one up");
    scoped_str description =
        xasprintf("%s %s", sandbox,
                  settings.workspace ? "/workspace is a folder of the user's, so the user can put files "
                                       "there and keeps what you write."
                                     : "/workspace starts empty, and is deleted when this connection ends.");
    return mcp_serve(&settings, description);
}

const struct applet mcp_applet = {
    .name = "kern-mcp",
    .operands = "[IMAGE]",
    .summary = "Give a model a sandbox: an MCP server on stdio.",
    .groups =
        (const struct opt_group[]){
            {"Calls; the manual has the KERN_MCP_* variables", workspace_options, NULL},
            {NULL, forwarded_options, &settings.flags},
            {"Caps (1G of memory, 256 PIDs, 4G of disk, any CPU)", cgroup_options, &settings.flags},
            {"The box", volume_options, &settings.flags},
            {NULL, ns_options, &settings.flags},
            {NULL, egress_options, &settings.flags},
            {NULL, seccomp_options, &settings.flags},
            {NULL, env_options, NULL},
            {"The image: host, a registry reference, oci:, oci-archive:, docker-archive: or rootfs:",
             pull_options, &settings.flags},
            {NULL, setup_options, &settings.flags},
            {"Accepted for Docker's sake; kern always does this", docker_flags, NULL},
            {0},
        },
    .main = mcp_main,
};
