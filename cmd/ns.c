#include <limits.h>

#include "applets.h"
#include "base/chain.h"
#include "base/session_root.h"
#include "box/launch.h"
#include "net/egress.h"
#include "supervisor/supervise.h"

/* The kernel's limit. musl's HOST_NAME_MAX is larger. */
enum {
    HOSTNAME_ROOM = 64
};

struct box_spec ns_settings;

static struct {
    const char *image, *root;
    bool no_bytecode;
} source;

static int opt_network(const char *text, void *dest)
{
    *(bool *)dest = str_is(text, "host");
    return str_is(text, "host") || str_is(text, "none")
               ? 0
               : fail("expected none or host; for some hosts only, use --egress-allow HOST");
}

static int opt_hostname(const char *text, void *dest)
{
    size_t len = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_");
    return text[len] || len >= HOSTNAME_ROOM
               ? fail("expected up to %d letters, digits, '.' and '-'", HOSTNAME_ROOM - 1)
               : opt_text(text, dest);
}

static int opt_workdir(const char *text, void *dest)
{
    return text[0] == '/' ? opt_text(text, dest) : fail("expected an absolute path in the box");
}

static int opt_user(const char *text, void *dest)
{
    const char *colon = strchr(text, ':');
    return colon && (colon == text || !colon[1] || strchr(colon + 1, ':'))
               ? fail("expected USER or USER:GROUP")
               : opt_text(text, dest);
}

const struct opt volume_options[] = {
    {"volume", 'v', "SRC:DST[:ro]", opt_volume, &ns_settings.volumes, "mount a host file or directory"},
    {"mount", 0, "source=SRC,target=DST[,readonly]", opt_mount, &ns_settings.volumes,
     "the same, for a path with a colon"},
    {"tmpfs", 0, "DST[:size=SIZE]", opt_tmpfs, &ns_settings.volumes, "mount an empty tmpfs"},
    {0},
};

const struct opt ns_options[] = {
    {"writable", 0, NULL, opt_flag, &ns_settings.writable,
     "let the root be written, in memory; it is thrown away"},
    {"network", 0, "none|host", opt_network, &ns_settings.host_network,
     "host shares the host's network, its loopback included (none)"},
    {"net", 0, "none|host", opt_network, &ns_settings.host_network, "the same as --network"},
    {"user", 'u', "USER[:GROUP]", opt_user, &ns_settings.user,
     "what the caller's id is called in the box (the image's, or 0)"},
    {"workdir", 'w', "DIR", opt_workdir, &ns_settings.workdir,
     "start in DIR, which is made if it is missing (the image's)"},
    {"hostname", 0, "NAME", opt_hostname, &ns_settings.hostname, "the box's name (" DEFAULT_HOSTNAME ")"},
    {0},
};

const struct opt tty_options[] = {
    {"tty", 't', NULL, opt_flag, &ns_settings.tty, "give the program a new terminal"},
    {0},
};

static const struct opt own_options[] = {
    {"image", 0, "DIR", opt_text, &source.image,
     "the root and settings of an image, as kern-unpack prints it"},
    {"root", 0, "DIR", opt_text, &source.root, "a plain directory as the root"},
    {"write-through", 0, NULL, opt_flag, &ns_settings.write_through,
     "let the box change that directory itself"},
    {"no-pyc-cache", 0, NULL, opt_flag, &source.no_bytecode, "leave out the image's bytecode cache"},
    ENV_OPTION_ROWS(&ns_settings.env),
    {0},
};

static int ns_main(char **args)
{
    struct box_spec *spec = &ns_settings;
    *spec =
        (struct box_spec){.hostname = DEFAULT_HOSTNAME, .caps = caps_import(), .egress = egress_channel()};
    char **command = opt_parse_stage(&ns_applet, args);
    if (!source.image == !source.root)
        usage_error("give one of --image DIR and --root DIR; --image host needs no download");
    if (spec->egress >= 0 && spec->host_network)
        usage_error("--egress-allow and --network host exclude each other; give one");
    if (spec->write_through &&
        (spec->writable || (source.image && !str_is(strrchr(source.image, '.'), ".build"))))
        usage_error("--write-through goes with --root alone; to change an image, use kern-setup");
    supervise_stage(TICKET_NS);
    scoped_str location = source.image ? xstrdup(source.image) : xasprintf(ROOTFS_PREFIX "%s", source.root);
    if (image_dir_open(location, &spec->image) < 0)
        return -1;
    if (source.no_bytecode)
        free(str_take(&spec->image.bytecode));
    for (size_t i = 0; i < spec->volumes.count; i++)
        if (spec->volumes.items[i].source)
            spec->volumes.items[i].sessions = session_root_pin(spec->volumes.items[i].source);
    return box_launch(spec, command);
}

const struct applet ns_applet = {
    .name = "kern-ns",
    .operands = "--image DIR|--root DIR COMMAND...",
    .summary = "Run a command in new namespaces, on a read-only root.",
    .groups = (const struct opt_group[]){{"Options", own_options, NULL},
                                         {NULL, volume_options, NULL},
                                         {NULL, ns_options, NULL},
                                         {NULL, tty_options, NULL},
                                         {0}},
    .main = ns_main,
    .reports = true,
};
