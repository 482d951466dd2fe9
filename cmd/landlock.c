#include "applets.h"
#include "base/chain.h"
#include "box/launch.h"
#include "guard/lookout.h"
#include "landlock/domain.h"
#include "project/project.h"
#include "spec/isolation.h"
#include "supervisor/supervise.h"

/* Landlock alone is no box, so a chain that does not go on with kern-seccomp gets that here. */
static _Noreturn void go_on_with_filter(const void *context)
{
    char **command = (char **)context;
    if (str_is(command[0], seccomp_applet.name) ||
        (str_is(command[0], "kern") && str_is(command[1], "seccomp")))
        hand_over(command);
    struct strv filtered = {0};
    strv_add(&filtered, "--");
    strv_extend(&filtered, command);
    applet_run(&seccomp_applet, filtered.items);
}

static int landlock_main(char **args)
{
    struct settings settings = {.isolation = BY_LANDLOCK};
    char **command = opt_parse_stage(&landlock_applet, args, &settings, &settings.given);
    const char *image = settings.image_dir ?: HOST_IMAGE;
    struct box_spec spec = box_spec_of_stage(&settings);
    if (isolation_settle(&settings) < 0 || settings_check(&settings) < 0)
        usage_fail();
    if (settings.write_through && !str_is(strrchr(image, '.'), ".build"))
        usage_error("to change an image, use kern-setup");
    settings_complete(&settings, &landlock_applet);
    supervise_stage(TICKET_NS);
    if (image_dir_open(image, &spec.image) < 0 || project_mount(&settings, true) < 0 ||
        volumes_guard(&settings.volumes) < 0)
        return -1;
    box_tell_of_volumes(&settings, command);
    int code = box_launch(&spec, domain_become_init, (struct program){go_on_with_filter, command});
    if (code < 0)
        return -1;
    _exit(code);
}

#define NEEDS_NAMESPACE(long_name, short_name)                                                               \
    {                                                                                                        \
        .name = (long_name), .letter = (short_name), .help = "it needs a namespace; use kern-ns"             \
    }
static const struct opt of_namespaces[] = {NEEDS_NAMESPACE("root", 0),      NEEDS_NAMESPACE("draft", 0),
                                           NEEDS_NAMESPACE("tmpfs", 0),     NEEDS_NAMESPACE("writable", 0),
                                           NEEDS_NAMESPACE("publish", 'p'), NEEDS_NAMESPACE("user", 'u'),
                                           NEEDS_NAMESPACE("hostname", 0),  {0}};

const struct applet landlock_applet = {
    .name = "kern-landlock",
    .operands = "COMMAND...",
    .summary = "Run a command in a weaker box, where there are no user namespaces.",
    .groups =
        (const struct opt_group[]){{"Options", setting_rows, OF_LANDLOCK}, {NULL, of_namespaces, 0}, {0}},
    .main = landlock_main,
    .reports = true,
    .usual = setting_usual,
};
