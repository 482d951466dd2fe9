#include "rootfs/etc_files.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/stir.h"
#include "base/units.h"
#include "mirrors/mirrors.h"
#include "rootfs/git_files.h"

/* A copy, not a mount: on the host these are often symlinks into /run. */
static int append_host_file(struct buf *into, const char *path)
{
    buf_add(into, "", 0);
    if (read_file(AT_FDCWD, path, into, 32 * MIB) < 0 && errno != ENOENT)
        return fail("read the host's %s: %m", path);
    return 0;
}

static int write_names(struct layer *layer, const struct settings *settings)
{
    scoped_buf hosts = {0};
    scoped_buf resolver = {0};
    scoped_str hostname = xasprintf("%s\n", settings->hostname);
    buf_printf(&hosts, "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n127.0.1.1 %s",
               hostname);
    /* With no network, a look-up is refused by the box's own loopback at once, and does not time out. */
    if (!settings->host_network)
        buf_printf(&resolver, "nameserver 127.0.0.1\n");
    else if (append_host_file(&hosts, "/etc/hosts") < 0 ||
             append_host_file(&resolver, "/etc/resolv.conf") < 0)
        return -1;
    if (layer_put(layer, "/etc/hostname", hostname) < 0 || layer_put(layer, "/etc/hosts", hosts.data) < 0)
        return -1;
    return layer_put(layer, "/etc/resolv.conf", resolver.data);
}

static bool has_authorities(const struct box_spec *spec)
{
    return spec->mirrors && spec->mirrors->authorities.count;
}

static int write_authorities(struct layer *layer, const struct box_spec *spec)
{
    scoped_buf own = {0};
    scoped_buf all = {0};
    mirrors_gather_authorities(spec->mirrors, spec->image.rootfs ? layer->image : -1, &own, &all);
    return layer_put(layer, MIRRORS_OWN_AUTHORITIES, own.data) < 0
               ? -1
               : layer_put(layer, MIRRORS_ALL_AUTHORITIES, all.data);
}

/* apt checks that its switch to a user of its own has worked, and a box has only one. */
static int write_apt_settings(struct layer *layer, const struct box_spec *spec)
{
    scoped_fd apt = open_in_root(layer->image, "/etc/apt/apt.conf.d", O_PATH | O_DIRECTORY);
    scoped_str text =
        xasprintf("APT::Sandbox::User \"root\";\n%s",
                  has_authorities(spec) ? "Acquire::https::CaInfo \"" MIRRORS_ALL_AUTHORITIES "\";\n" : "");
    return apt < 0 ? 0 : layer_put(layer, "/etc/apt/apt.conf.d/99kern", text);
}

int etc_files_write(struct layer *layer, const struct box_spec *spec, const struct identity *identity)
{
    const struct settings *settings = spec->settings;
    if (write_names(layer, settings) < 0 ||
        (identity->passwd.len && layer_put(layer, "/etc/passwd", identity->passwd.data) < 0) ||
        (identity->group.len && layer_put(layer, "/etc/group", identity->group.data) < 0) ||
        (spec->mirrors && spec->mirrors->npmrc.len &&
         layer_put(layer, MIRRORS_NPMRC, spec->mirrors->npmrc.data) < 0) ||
        (has_authorities(spec) && write_authorities(layer, spec) < 0) || git_files_write(layer, settings) < 0)
        return -1;
    return settings->writable || settings->write_through ? write_apt_settings(layer, spec) : 0;
}

uint64_t etc_files_state(const struct settings *settings, uint64_t state)
{
    if (!settings->host_network)
        return state;
    return stir_contents(stir_contents(state, AT_FDCWD, "/etc/hosts", 0), AT_FDCWD, "/etc/resolv.conf", 0);
}
