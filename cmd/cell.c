#include <signal.h>

#include "applets.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/state.h"
#include "base/units.h"
#include "cell/pool.h"
#include "cell/serve.h"
#include "docker_flags.h"
#include "spec/refuse.h"
#include "spec/settings.h"

#define DEFAULT_IMAGE "python:3.12-slim"

static struct sandbox sandbox;
static struct strv for_setup;
static struct events events;

static int opt_size(const char *text, void *dest)
{
    return parse_size(text, dest);
}

static int opt_prewarm(const char *text, void *dest)
{
    return parse_count(text, PREWARM_MAX, dest);
}

static int opt_module(const char *text, void *dest)
{
    return text[strcspn(text, " ,;/\n-")] ? fail("expected one module's name, as in an import")
                                          : opt_list(text, dest);
}

const struct opt cell_options[] = {
    {"workspace", 0, "DIR", opt_text, &sandbox.workspace_given,
     "use DIR as /workspace, and keep it (a private one)"},
    {"max-output", 0, "SIZE", opt_size, &sandbox.max_output,
     "pass on the head and tail of a longer stream (64M)"},
    {"no-track-files", 0, NULL, opt_flag, &sandbox.no_track_files, "do not look for changed files"},
    {"prewarm", 0, "N", opt_prewarm, &sandbox.prewarm, "keep N boxes with Python booted; each is used once"},
    {"preload", 0, "MODULE", opt_module, &sandbox.preload,
     "have them, or the kernel, import MODULE while they wait"},
    {"kernel", 0, NULL, opt_flag, &sandbox.facts.kernel,
     "run all Python cells in one interpreter, so variables last"},
    {0},
};

const struct opt cell_program_options[] = {
    ENV_OPTION_ROWS(&sandbox.env),
    {"no-pyc-cache", 0, NULL, opt_flag, &sandbox.no_pyc_cache,
     "neither build nor use the image's Python bytecode"},
    {0},
};

/* kern-mcp has parsed the same options before it calls this applet. */
static void clear_settings(void)
{
    sandbox = (struct sandbox){.max_output = 64 * MIB};
    verdict_settings = (struct verdict_settings){.timeout = 30 * SECOND};
    ns_settings = (struct box_spec){0};
    pull_settings = (struct pull_options){0};
    setup_settings = (struct setup){0};
    opt_parse(&cgroup_applet, (char *[]){"--memory", DEFAULT_MEMORY, "--pids-limit", DEFAULT_PIDS, "--disk",
                                         DEFAULT_DISK, "--cpus", "none", NULL});
}

static void tell_caller(const char *message)
{
    event_error(&events, refuse_happened() ? "mount_refused" : "usage", message);
    events_drain(&events);
}

static struct request read_first_line(struct line_reader *input)
{
    char *line;
    size_t len;
    enum line_status status = LINE_END;
    while (!isatty(0) && (status = line_next(input, &line, &len)) == LINE_NONE) {
        wait_readable(0, INT64_MAX);
        line_fill(input);
    }
    struct request first = status == LINE_READY ? request_parse(line, len) : (struct request){0};
    if (first.kind != REQUEST_OPEN)
        usage_error("no image given; try: echo '{\"code\":\"1+1\"}' | kern cell host");
    return first;
}

/* Returns the image's name. */
static const char *apply_settings(const struct json *settings)
{
    struct strv words = {0}; /* the options point into them */
    const char *image = json_get_text(settings, "image");
    status_divert(tell_caller);
    if (settings_translate(settings, &words) < 0)
        usage_error("%s", last_error());
    if (strv_has(&words, "--help") || strv_has(&words, "-h"))
        usage_error("--help is no setting; see man kern-cell");
    char **rest = words.count ? opt_parse(&cell_applet, words.items) : (char *[]){NULL};
    if (*rest)
        usage_error("args holds '%s', which is no option", *rest);
    return image ? image : env_value("KERN_IMAGE") ? env_value("KERN_IMAGE") : DEFAULT_IMAGE;
}

static void gather(const char *image, struct reference *reference)
{
    struct sandbox_facts *facts = &sandbox.facts;
    check_box_usage(image, reference, &sandbox.plan, &for_setup);
    plan_default_caps(&sandbox.plan);
    sandbox.wanted = (struct wanted_image){reference, &pull_settings, &setup_settings};
    sandbox.volumes = ns_settings.volumes;
    facts->image = image;
    facts->setup = setup_settings.command;
    facts->timeout = verdict_settings.timeout;
    facts->host_network = ns_settings.host_network;
    facts->writable = ns_settings.writable;
    facts->volumes = &sandbox.volumes;
    memcpy(facts->limit, cgroup_settings.limit, sizeof facts->limit);
    for (size_t i = 1; i < sandbox.plan.egress.count; i += 2)
        strv_add(&facts->egress, sandbox.plan.egress.items[i]);
}

static int cell_main(char **args)
{
    clear_settings();
    scoped_strv operands = opt_parse_mixed(&cell_applet, args);
    if (operands.count > 1)
        usage_error(
            "'%s' follows the image; code goes on stdin, as in: echo '{\"code\":\"1+1\"}' | kern cell host",
            operands.items[1]);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    events = (struct events){.writer = line_writer_open(1)};
    struct line_reader input = {.fd = 0, .limit = REQUEST_LINE_MAX};
    struct request first = operands.count ? (struct request){0} : read_first_line(&input);
    scoped_reference reference = {0};
    gather(operands.count ? operands.items[0] : apply_settings(first.settings), &reference);

    const struct json *check = json_get(first.settings, "check"), *join = json_get(first.settings, "join");
    join = json_first(join) ? join : NULL;
    /* What a joining process is given has been judged, and its paths may lead elsewhere by now. */
    if (!join && sandbox_check(&sandbox) < 0)
        usage_error("%s", last_error());
    if (check && check->type == JSON_TRUE) {
        serve_ready(&sandbox, &events);
        events_drain(&events);
        return 0;
    }
    if (sandbox_open(&sandbox, join) < 0) {
        scoped_str cause = xstrdup(last_error());
        sandbox_close(&sandbox);
        usage_error("%s", cause);
    }
    int code = serve(&sandbox, &input, &events, first.settings);
    sandbox_close(&sandbox);
    return code;
}

const struct applet cell_applet = {
    .name = "kern-cell",
    .operands = "[IMAGE]",
    .summary = "Run code cells, each in a fresh box: JSON lines in, JSON lines out.",
    .groups =
        (const struct opt_group[]){
            {"Cells", cell_options, NULL},
            {NULL, timeout_options, NULL},
            {"Caps (512M of memory, 256 PIDs, 4G of disk, any CPU)", cgroup_options, &sandbox.plan.cgroup},
            {"The box", volume_options, NULL},
            {NULL, ns_options, &sandbox.plan.ns},
            {NULL, egress_options, &sandbox.plan.egress},
            {NULL, seccomp_options, &sandbox.plan.seccomp},
            {NULL, cell_program_options, NULL},
            {"The image: host, a registry reference, oci:, oci-archive:, docker-archive: or rootfs:",
             pull_options, NULL},
            {NULL, setup_options, &for_setup},
            {"Accepted for Docker's sake; kern always does this", docker_flags, NULL},
            {0},
        },
    .main = cell_main,
};
