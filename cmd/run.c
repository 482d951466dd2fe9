/* kern run owns no mechanism. It checks what it is given, gets the image ready, and starts a chain of the
 * stages. */
#include <stdio.h>

#include "applets.h"
#include "base/chain.h"
#include "base/fd.h"
#include "base/path.h"
#include "docker_flags.h"
#include "image/bytecode.h"
#include "image/obtain.h"
#include "spec/plan.h"
#include "supervisor/supervise.h"

static const char *entrypoint;
static bool print_chain, no_pyc_cache;
static struct env_options env;
static struct plan plan;
static struct strv for_env, for_setup;

static int opt_entrypoint(const char *text, void *dest)
{
    *(const char **)dest = text; /* "" clears the image's */
    return 0;
}

static const struct opt env_options[] = {ENV_OPTION_ROWS(&env), {0}};

static const struct opt own_options[] = {
    {"entrypoint", 0, "PROGRAM", opt_entrypoint, &entrypoint, "replace the image's entrypoint and command"},
    {"no-pyc-cache", 0, NULL, opt_flag, &no_pyc_cache, "neither build nor use the image's Python bytecode"},
    {"print-chain", 0, NULL, opt_flag, &print_chain,
     "print the chain of stages for a shell, and run nothing"},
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
    struct verdict outcome = {.image = verdict->image};
    if (!supervise(&(struct supervision){.outlive_caller = verdict_settings.outlive_caller}, &outcome)) {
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
    return fail_null("preparing %s ended with exit code %d", wanted->reference->name, outcome.exit_code);
}

static char *prepare(const struct reference *reference, struct verdict *verdict)
{
    /* Before anything is fetched or made. kern-ns judges each again, on the fd that it mounts. */
    for (size_t i = 0; i < ns_settings.volumes.count; i++) {
        const struct volume *volume = &ns_settings.volumes.items[i];
        scoped_fd source = volume->source ? volume_open(volume) : -1;
        if (volume->source && source < 0)
            return NULL;
    }
    const struct wanted_image wanted = {reference, &pull_settings, &setup_settings};
    char *location;
    if (setup_read_files(&setup_settings) < 0 || obtain_find(&wanted, &location) < 0)
        return NULL;
    return location ? location : make_image_apart(&wanted, verdict);
}

/* Docker's rules: a command replaces Cmd, and --entrypoint both. */
static void add_program(struct strv *chain, const struct image_config *image, char **command)
{
    size_t before = chain->count;
    if (entrypoint && *entrypoint)
        strv_add(chain, entrypoint);
    strv_extend(chain, entrypoint ? NULL : image->entrypoint.items);
    strv_extend(chain, *command || entrypoint ? command : image->cmd.items);
    if (chain->count == before)
        usage_error("%s has no command of its own; give one after the image", image->name);
    if (chain->items[before][0] == '-')
        usage_error("%s comes after the image, so it would be the program; put options before the image",
                    chain->items[before]);
}

static struct strv build_chain(char *name, char *location, const struct image_config *image, char **command)
{
    plan_default(&plan.verdict, "--timeout", ns_settings.tty ? "8h" : "30s");
    plan_default(&plan.verdict, "--image-name", name);
    plan_default_caps(&plan);
    strv_extend(&plan.ns, (char *[]){"--image", location, no_pyc_cache ? "--no-pyc-cache" : NULL, NULL});
    /* A printed chain shows no secret that was kept in a file or a variable. For one that runs, a file that
     * was a pipe cannot be read twice. */
    if (print_chain)
        strv_extend(&plan.ns, for_env.items);
    else
        plan_add_variables(&plan, &env);
    struct strv chain = plan_chain(&plan);
    strv_add(&chain, "--");
    add_program(&chain, image, command);
    return chain;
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

static int print(const struct strv *chain)
{
    scoped_buf text = {0};
    scoped_str self = is_on_path(chain->items[0]) ? NULL : realpath("/proc/self/exe", NULL);
    shell_quote(&text, self ? self : chain->items[0]);
    if (self)
        buf_printf(&text, " %s", str_after(chain->items[0], "kern-"));
    for (size_t i = 1; i < chain->count; i++) {
        buf_add(&text, " ", 1);
        shell_quote(&text, chain->items[i]);
    }
    return print_result(text.data);
}

void check_box_usage(const char *image, struct reference *reference, const struct plan *stages,
                     const struct strv *given_for_setup)
{
    if (reference_parse(image, reference) < 0)
        usage_error("%s", last_error());
    if (stages->egress.count && ns_settings.host_network)
        usage_error("--egress-allow and --network host exclude each other; give one");
    if (given_for_setup->count && !setup_settings.command)
        usage_error("%s needs --setup COMMAND", given_for_setup->items[0]);
}

static int run_main(char **args)
{
    char **operands = opt_parse(&run_applet, args);
    scoped_reference reference = {0};
    if (!*operands)
        usage_error("no image given; try: kern run host python3 -c 'print(1)'");
    check_box_usage(operands[0], &reference, &plan, &for_setup);
    /* For a run that never starts. It is opened first, so that a bad place for the verdict costs no download.
     */
    struct verdict_sink sink = print_chain ? VERDICT_TO_STDERR : verdict_open_sink();
    struct verdict verdict = {.image = operands[0]};
    /* It stays open to the end of the run, and keeps the image from being removed. */
    scoped_image_dir image = {0};
    scoped_str location = prepare(&reference, &verdict);
    if (!location || image_dir_open(location, &image) < 0) {
        verdict_not_started(&verdict);
        verdict_deliver(&verdict, &sink);
    }
    char **command =
        operands + 1 + (str_is(operands[1], "--") && !image.config.entrypoint.count && !entrypoint);
    scoped_strv chain = build_chain(operands[0], location, &image.config, command);
    if (print_chain)
        return print(&chain);
    fd_drop(&sink.dir);
    if (!no_pyc_cache)
        bytecode_start(location, &image);
    hand_over(chain.items);
}

const struct applet run_applet = {
    .name = "kern-run",
    .operands = "IMAGE [COMMAND...]",
    .summary = "Run a command in a fresh box, with every protection on.",
    .groups =
        (const struct opt_group[]){
            {"Deadline and verdict", timeout_options, &plan.verdict},
            {NULL, verdict_options, &plan.verdict},
            {"Caps (512M of memory, 256 PIDs, 4G of disk, any CPU)", cgroup_options, &plan.cgroup},
            {"The box", volume_options, &plan.ns},
            {NULL, ns_options, &plan.ns},
            {NULL, tty_options, &plan.ns},
            {NULL, egress_options, &plan.egress},
            {NULL, seccomp_options, &plan.seccomp},
            {"The program", env_options, &for_env},
            {NULL, own_options, NULL},
            {"The image: host, a registry reference, oci:, oci-archive:, docker-archive: or rootfs:",
             pull_options, NULL},
            {NULL, setup_options, &for_setup},
            {"Accepted for Docker's sake; kern always does this", docker_flags, NULL},
            {0},
        },
    .main = run_main,
};
