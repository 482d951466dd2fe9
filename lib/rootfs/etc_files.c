#include "rootfs/etc_files.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "rootfs/stir.h"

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

/* apt checks that its switch to a user of its own has worked, and a box has only one. */
static int keep_apt_as_root(struct layer *layer)
{
    scoped_fd apt = open_in_root(layer->image, "/etc/apt/apt.conf.d", O_PATH | O_DIRECTORY);
    return apt < 0 ? 0 : layer_put(layer, "/etc/apt/apt.conf.d/99kern", "APT::Sandbox::User \"root\";\n");
}

int etc_files_write(struct layer *layer, const struct settings *settings, const struct identity *identity)
{
    if (write_names(layer, settings) < 0 ||
        (identity->passwd.len && layer_put(layer, "/etc/passwd", identity->passwd.data) < 0) ||
        (identity->group.len && layer_put(layer, "/etc/group", identity->group.data) < 0))
        return -1;
    return settings->writable || settings->write_through ? keep_apt_as_root(layer) : 0;
}

uint64_t etc_files_state(const struct settings *settings, uint64_t state)
{
    if (!settings->host_network)
        return state;
    return stir_contents(stir_contents(state, AT_FDCWD, "/etc/hosts", 0), AT_FDCWD, "/etc/resolv.conf", 0);
}
