#include "applets.h"
#include "base/chain.h"
#include "base/fd.h"
#include "box/launch.h"
#include "draft/call.h"
#include "guard/lookout.h"
#include "net/ports.h"
#include "project/project.h"
#include "supervisor/supervise.h"

bool chain_has_box(char **command)
{
    return chain_includes(command, ns_applet.name) || chain_includes(command, landlock_applet.name);
}

static _Noreturn void go_on_with_chain(const void *command)
{
    hand_over((char **)command);
}

static int ns_main(char **args)
{
    struct settings settings = {0};
    char **command = opt_parse_stage(&ns_applet, args, &settings, &settings.given);
    const char *image = settings.image_dir;
    if (!image == !settings.root_dir)
        usage_error("give one of --image DIR and --root DIR; --image host needs no download");
    struct box_spec spec = box_spec_of_stage(&settings);
    if (settings_check(&settings) < 0)
        usage_fail();
    if (settings.write_through && (settings.writable || (image && !str_is(strrchr(image, '.'), ".build"))))
        usage_error("--write-through goes with --root alone; to change an image, use kern-setup");
    settings_complete(&settings, &ns_applet);
    supervise_stage(TICKET_NS);
    scoped_str location = image ? xstrdup(image) : xasprintf(ROOTFS_PREFIX "%s", settings.root_dir);
    if (image_dir_open(location, &spec.image) < 0)
        return -1;
    struct draft_call *drafts;
    if (project_mount(&settings, !spec.image.rootfs) < 0 || volumes_guard(&settings.volumes) < 0 ||
        !(drafts = run_drafts_begin(&settings.volumes)))
        return -1;
    struct ports ports = {0};
    if (ports_add_all(&ports, &settings.publish) < 0 ||
        (spec.forwarders = ports_forward_later(&ports, &settings.publish)) < 0)
        return -1;
    box_tell_of_volumes(&settings, command);
    int code = box_launch(&spec, box_become_init, (struct program){go_on_with_chain, command});
    if (code < 0)
        return -1;
    ports_finish(&ports);
    run_drafts_end(drafts, &settings.volumes);
    _exit(code);
}

const struct applet ns_applet = {
    .name = "kern-ns",
    .operands = "--image DIR|--root DIR COMMAND...",
    .summary = "Run a command in new namespaces, on a read-only root.",
    .groups = OWN_SETTINGS(OF_NS),
    .main = ns_main,
    .reports = true,
    .usual = setting_usual,
};
