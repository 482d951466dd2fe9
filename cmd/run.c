/* kern run owns no mechanism. It checks what it is given, gets the image ready, and does with the stages' own
 * code what their chain would. With no other program between them, they need no process each. */
#include <stdio.h>

#include "applets.h"
#include "base/chain.h"
#include "base/fd.h"
#include "base/state.h"
#include "box/launch.h"
#include "box/program.h"
#include "draft/call.h"
#include "guard/lookout.h"
#include "image/bytecode.h"
#include "landlock/domain.h"
#include "named/names.h"
#include "named/sign.h"
#include "net/egress.h"
#include "net/ports.h"
#include "project/project.h"
#include "setup/obtain.h"
#include "spec/isolation.h"
#include "spec/plan.h"
#include "spec/wording.h"
#include "supervisor/supervise.h"
#include "supervisor/verdict_sink.h"
#include "workspace/session.h"

struct run_options {
    struct settings settings;
    const char *entrypoint;
    bool print_chain;
};

static int opt_entrypoint(const char *text, void *dest)
{
    *(const char **)dest = text; /* "" clears the image's */
    return 0;
}

static const struct opt own_options[] = {
    OPT(struct run_options, entrypoint, "entrypoint", 0, "PROGRAM", opt_entrypoint,
        "replace the image's entrypoint and command"),
    OPT(struct run_options, print_chain, "print-chain", 0, NULL, opt_flag,
        "print the chain of stages for a shell, and run nothing"),
    {0},
};

/* In a process of its own, so that a signal meanwhile still gets a verdict, and the libraries do not stay
 * loaded. */
static char *make_image_apart(const struct wanted_image *wanted, struct verdict *verdict)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_null("make a pipe: %m");
    scoped_fd answer = ends[0];
    struct verdict outcome = {.image = verdict->image, .isolation = verdict->isolation};
    if (!supervise(&(struct supervision){.outlive_caller = wanted->setup.settings->outlive_caller},
                   &outcome)) {
        bool has_base;
        scoped_str location = obtain_make(wanted, &has_base);
        if (!location)
            stage_fail();
        _exit(write_all(ends[1], location, strlen(location)) < 0);
    }
    close(ends[1]);
    scoped_buf location = {0};
    if (outcome.fault)
        *verdict = outcome;
    else if (read_all(answer, &location, 1 << 16) == 0 && location.len)
        return str_take(&location.data);
    return fail_null("preparing %s ended with exit code %d", wanted->reference.name, outcome.exit_code);
}

static char *prepare(struct settings *settings, struct wanted_image *wanted, struct verdict *verdict)
{
    char *location;
    /* The volumes come first, so that a bad one costs no download. The box judges what it mounts, too. */
    if (project_mount(settings, str_is(settings->image, HOST_IMAGE)) < 0 ||
        volumes_judge(&settings->volumes) < 0 || setup_list_files(&wanted->setup) < 0 ||
        obtain_find(wanted, &location) < 0)
        return NULL;
    return location ? location : make_image_apart(wanted, verdict);
}

/* Docker's rules: a command replaces Cmd, and --entrypoint both. */
static struct strv choose_program(const char *entrypoint, const struct image_config *image, char **command)
{
    struct strv argv = {0};
    command += str_is(*command, "--") && !image->entrypoint.count && !entrypoint;
    if (entrypoint && *entrypoint)
        strv_add(&argv, entrypoint);
    strv_extend(&argv, entrypoint ? NULL : image->entrypoint.items);
    strv_extend(&argv, *command || entrypoint ? command : image->cmd.items);
    if (!argv.count)
        usage_error("%s has no command of its own; give one after the image", image->name);
    if (argv.items[0][0] == '-')
        usage_error("%s comes after the image, so it would be the program; put options before the image",
                    argv.items[0]);
    return argv;
}

/* Whether a shell would find this very binary under that name. */
static bool is_on_path(const char *name)
{
    struct stat self, found;
    scoped_str dirs = xstrdup(getenv("PATH") ? getenv("PATH") : "");
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));) {
        scoped_str path = xasprintf("%s/%s", dir, name);
        if (stat(path, &found) == 0)
            return stat("/proc/self/exe", &self) == 0 && same_file(&self, &found);
    }
    return false;
}

/* It has the options as they were typed, and so no secret that was kept in a file or a variable. */
static int print_chain(struct settings *settings, const char *location, char **argv)
{
    settings_give(settings, SETTING(image_name), settings->image);
    settings_give(settings, SETTING(image_dir), location);
    scoped_strv chain = plan_chain(settings, NULL, argv);
    scoped_buf text = {0};
    scoped_str self = is_on_path(chain.items[0]) ? NULL : realpath("/proc/self/exe", NULL);
    shell_quote(&text, self ? self : chain.items[0]);
    if (self)
        buf_printf(&text, " %s", str_after(chain.items[0], "kern-"));
    for (size_t i = 1; i < chain.count; i++) {
        buf_add(&text, " ", 1);
        shell_quote(&text, chain.items[i]);
    }
    return print_result(text.data);
}

struct job {
    struct box_spec spec;
    char **argv;
    struct draft_call *drafts;
    struct ports ports;
};

/* Takes its name and its ports. */
static int show_outside(struct job *job)
{
    const struct settings *settings = job->spec.settings;
    if (settings->name && (name_claim(settings->name) < 0 || name_point_at(NULL) < 0))
        return error_concerns(KEY(name)), -1;
    if (ports_add_all(&job->ports, &settings->publish) < 0)
        return error_concerns(KEY(publish)), -1;
    struct json_out *sign = sign_begin(settings);
    ports_put(&job->ports, sign);
    sign_end(sign);
    return 0;
}

static int start_network(void *context)
{
    struct job *job = context;
    struct box_spec *spec = &job->spec;
    struct egress egress;
    int result = egress_start(&egress, &spec->settings->egress, false);
    spec->egress = egress.channel;
    spec->loopback = egress.loopback;
    return result < 0 || (spec->forwarders = ports_forward_later(&job->ports, &spec->settings->publish)) < 0
               ? -1
               : 0;
}

static void finish_network(void *context)
{
    ports_finish(&((struct job *)context)->ports);
}

static _Noreturn void start_program(const void *context)
{
    const struct job *job = context;
    if (program_confine(&job->spec) < 0 || program_close_fds(NULL, 0) < 0)
        stage_fail();
    exec_program(job->argv);
}

static _Noreturn void run_box(struct job *job, struct verdict_sink *sink)
{
    struct box_spec *spec = &job->spec;
    const struct settings *settings = spec->settings;
    struct verdict verdict = {
        .image = settings->image, .isolation = settings->isolation, .caps = settings_caps(settings)};
    const struct supervision how = {.limits = {settings->timeout, settings->cpu_timeout},
                                    .outlive_caller = settings->outlive_caller,
                                    .is_box = true,
                                    .namespaces = box_namespaces(spec),
                                    .require_limits = settings->require_limits,
                                    .start_helpers = start_network,
                                    .finish_helpers = finish_network,
                                    .context = job};
    if (supervise(&how, &verdict)) {
        run_drafts_end(job->drafts, &settings->volumes);
        /* The box may have been killed between making its temporary directory and saying where that is. */
        if (verdict.fault && settings_use_landlock(settings))
            session_sweep();
        name_release();
        verdict_deliver(&verdict, sink);
    }
    verdict_sink_close(sink);
    box_tell_of_volumes(settings, job->argv);
    if (settings_use_landlock(settings))
        domain_become_init(spec, (struct program){start_program, job});
    box_become_init(spec, (struct program){start_program, job});
}

static int run_main(char **args)
{
    struct run_options options = {0};
    struct settings *settings = &options.settings;
    struct wanted_image wanted;
    struct verdict_sink sink = VERDICT_TO_STDERR;
    char **operands = opt_parse(&run_applet, args, &options, &settings->given);
    if (!(settings->image = *operands))
        usage_error("no image given; try: kern run host python3 -c 'print(1)'");
    if (options.print_chain && settings->name)
        usage_error("no stage can hold a --name, so --print-chain would lose it; give only one of the two");
    /* The place for the verdict is opened first, so that a bad one costs no download. */
    if (isolation_settle(settings) < 0 || wanted_image_from(&wanted, settings) < 0 ||
        settings_check(settings) < 0 || (!options.print_chain && verdict_sink_open(&sink, settings) < 0))
        usage_fail();
    if (settings->tty && !settings->timeout)
        settings_give(settings, SETTING(timeout), "8h");
    settings_complete(settings, &run_applet);

    struct job job = {
        .spec = {.settings = settings, .awaits_caps = true, .caller = {caller_uid(), getegid()}}};
    struct verdict not_started = {.image = settings->image, .isolation = settings->isolation};
    /* The image stays open to the end of the run, which keeps it from being removed. */
    scoped_str location = prepare(settings, &wanted, &not_started);
    if (!location || image_dir_open(location, &job.spec.image) < 0) {
        verdict_not_started(&not_started);
        verdict_deliver(&not_started, &sink);
    }
    job.argv = choose_program(options.entrypoint, &job.spec.image.config, operands + 1).items;
    store_sync_image(location);
    if (options.print_chain)
        return print_chain(settings, location, job.argv);
    if (!settings->no_pyc_cache)
        bytecode_start(location, &job.spec.image);
    if (show_outside(&job) < 0 || volumes_guard(&settings->volumes) < 0 ||
        !(job.drafts = run_drafts_begin(&settings->volumes))) {
        verdict_not_started(&not_started);
        name_release();
        verdict_deliver(&not_started, &sink);
    }
    run_box(&job, &sink);
}

const struct applet run_applet = {
    .name = "kern-run",
    .operands = "IMAGE [COMMAND...]",
    .summary = "Run a command in a fresh box, with every protection on.",
    .groups = (const struct opt_group[]){{"The program", own_options, 0},
                                         {NULL, setting_rows, OF_CELL | IN_RUN},
                                         BOX_SETTINGS(IN_RUN),
                                         {0}},
    .main = run_main,
    .usual = setting_usual,
};
