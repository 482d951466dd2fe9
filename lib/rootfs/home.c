#include "rootfs/home.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/status.h"
#include "rootfs/mount.h"

static int open_kept(const struct box_spec *spec, int image, const char *cache)
{
    if (image >= 0)
        return open_in_root(image, cache, O_PATH | O_DIRECTORY);
    const char *within = spec->image.prefix ? str_after(cache, HOST_PREFIX "/") : NULL;
    scoped_fd prefix = within ? open(spec->image.prefix, O_PATH | O_CLOEXEC) : -1;
    return prefix < 0 ? -1 : open_in_root(prefix, within, O_PATH | O_DIRECTORY);
}

static bool is_scratch(const char *path)
{
    return str_is(path, "/") || path_within(path, "/tmp") || path_within(path, "/dev");
}

/* The whole of it is writable, with what the image has there, and is thrown away. */
static bool make_scratch_home(struct home *home, const struct box_spec *spec, int image)
{
    scoped_str clean = path_clean(home->dir);
    scoped_str dir = xasprintf("/%s", clean);
    if (is_scratch(dir) || volumes_holder(&spec->settings->volumes, dir) ||
        (spec->settings->writable && image >= 0))
        return false;
    home->kept = open_kept(spec, image, dir);
    home->cache = path_join(dir, ".cache");
    home->writable = str_take(&dir);
    return true;
}

struct home home_find(const struct box_spec *spec, int image, const struct identity *identity)
{
    const struct settings *settings = spec->settings;
    const struct strv *env = &spec->image.config.env;
    struct home home = {variable_in_box(env, &settings->env, "HOME=") ?: identity->home, "/tmp", .kept = -1};
    if ((settings->project || settings->persist) && make_scratch_home(&home, spec, image))
        return home;
    const char *named = variable_in_box(env, &settings->env, "XDG_CACHE_HOME=");
    scoped_str usual = path_join(home.dir, ".cache");
    scoped_str clean = path_clean(named ?: usual);
    scoped_str cache = xasprintf("/%s", clean);
    bool is_covered = is_scratch(cache), has_volume = false;
    for (size_t i = 0; i < settings->volumes.count; i++) {
        is_covered |= path_within(cache, settings->volumes.items[i].target);
        has_volume |= path_within(settings->volumes.items[i].target, cache);
    }
    if (!is_covered && !settings->write_through)
        home.kept = open_kept(spec, image, cache);
    if (home.kept >= 0 || has_volume || settings->write_through)
        home.cache = str_take(&cache);
    if (!is_covered && !settings->write_through && !(settings->writable && image >= 0))
        home.writable = home.cache;
    return home;
}

static int lay_over(const struct home *home, int changes)
{
    int overlay = mount_new_overlay(fd_link(home->kept).path, changes, SCRATCH_HOME_CHANGES, false);
    if (overlay >= 0)
        return overlay;
    status_note("overlayfs cannot be mounted on %s (%m), so that is read-only", home->writable);
    return mount_clone(home->kept, "", MOUNT_READ_ONLY);
}

int home_make_lasting(const struct home *home, int changes)
{
    int tree = home->kept >= 0 ? lay_over(home, changes)
               : mkdirat(changes, SCRATCH_HOME_CHANGES, 0755) < 0 && errno != EEXIST
                   ? -1
                   : mount_clone(changes, SCRATCH_HOME_CHANGES, MOUNT_PLAIN);
    return tree < 0 ? fail("mount %s: %m", home->writable) : tree;
}

int home_make_writable(const struct home *home, int tmpfs)
{
    if (tmpfs < 0 || home->kept < 0)
        return tmpfs;
    /* An overlay takes only what is mounted in this namespace. */
    scoped_fd changes = tmpfs;
    if (mount_attach(changes, AT_FDCWD, "/dev") < 0)
        return fail("mount %s: %m", home->writable);
    int cache = lay_over(home, changes);
    return cache < 0 || mount_detach(changes) < 0 ? fail("mount %s: %m", home->writable) : cache;
}
