#include "rootfs/host_root.h"

#include <fnmatch.h>
#include <limits.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/stir.h"
#include "rootfs/mount.h"

/* Links into /usr on most hosts, and directories of their own on older ones. */
static const char *const program_dirs[] = {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};
/* Local settings can hold secrets. Each is covered by the layer's own directory, so mount points can be made
 * there. */
static const char *const covered_dirs[] = {"usr/local/etc", "usr/src"};

/* npm's global settings, where Node is installed in /usr. They can hold a registry's token. */
#define NPM_SETTINGS "usr/etc/npmrc"

static const char *const etc_patterns[] = {
    "ld.so.cache", "ld-musl-*.path", "alternatives", "fonts",           "matplotlibrc", "mime.types",
    "protocols",   "services",       "os-release",   "crypto-policies", "java",         "java-*",
    "R",           "ImageMagick-*",  "texmf",        "terminfo",        "chromium.d",   NULL};
/* Their directories also hold private keys, so these are named one by one. */
static const char *const certificate_paths[] = {"/etc/ssl/certs",
                                                "/etc/ssl/cert.pem",
                                                "/etc/ssl/openssl.cnf",
                                                "/etc/ca-certificates/extracted",
                                                "/etc/pki/ca-trust/extracted",
                                                "/etc/pki/tls/certs/ca-bundle.crt",
                                                "/etc/pki/tls/cert.pem",
                                                "/etc/pki/tls/openssl.cnf"};

static int borrow(struct layer *layer, const char *path, struct strv *borrowed)
{
    /* A link into /usr leads to the same place in the box, and saves a mount. */
    char link[PATH_MAX] = "";
    if (readlink(path, link, sizeof link - 1) > 0 && !str_is(path, "/usr")) {
        scoped_str parent = path_parent(path);
        scoped_str joined = xasprintf("%s/%s", link[0] == '/' ? "" : parent, link);
        scoped_str target = path_clean(joined);
        scoped_str dir = path_within(target, "usr") ? layer_provide(layer, parent, true) : NULL;
        if (dir)
            return symlinkat(link, layer->dir, path + 1) < 0 ? fail("link %s in the box: %m", path) : 0;
    }
    struct stat info;
    if (stat(path, &info) < 0)
        return 0;
    scoped_str made = layer_provide(layer, path, S_ISDIR(info.st_mode));
    strv_add(borrowed, path);
    return made ? 0 : -1;
}

static bool fits_any(const char *name, const char *const *patterns)
{
    for (; patterns && *patterns; patterns++)
        if ((**patterns == *name || **patterns == '*') && fnmatch(*patterns, name, 0) == 0)
            return true;
    return false;
}

int host_root_list(struct strv *shown, const char *const *more_of_etc)
{
    scoped_dir etc = opendir("/etc");
    if (!etc)
        return fail("list the host's /etc: %m");
    for (size_t i = 0; i < COUNT(program_dirs); i++)
        strv_add(shown, program_dirs[i]);
    for (struct dirent *entry; (entry = dir_next(etc));)
        if (fits_any(entry->d_name, etc_patterns) || fits_any(entry->d_name, more_of_etc))
            strv_add_owned(shown, xasprintf("/etc/%s", entry->d_name));
    for (size_t i = 0; i < COUNT(certificate_paths); i++)
        strv_add(shown, certificate_paths[i]);
    return 0;
}

void host_root_list_hidden(struct strv *hidden)
{
    for (size_t i = 0; i < COUNT(covered_dirs); i++)
        strv_add_owned(hidden, xasprintf("/%s", covered_dirs[i]));
    strv_add(hidden, "/" NPM_SETTINGS);
}

int host_root_lay_out(struct layer *layer, struct strv *borrowed)
{
    scoped_strv shown = {0};
    if (host_root_list(&shown, NULL) < 0 || layer_claim(layer, "root") < 0)
        return -1;
    for (size_t i = 0; i < shown.count; i++)
        if (borrow(layer, shown.items[i], borrowed) < 0)
            return -1;
    return layer_put(layer, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
}

int host_root_mount(int root, int layer, int empty_file, const struct strv *borrowed)
{
    for (size_t i = 0; i < borrowed->count; i++)
        if (mount_bind(AT_FDCWD, borrowed->items[i], root, borrowed->items[i] + 1, MOUNT_READ_ONLY) < 0)
            return fail("mount the host's %s: %m", borrowed->items[i]);
    for (size_t i = 0; i < COUNT(covered_dirs); i++) {
        scoped_fd shown = open_in_root(root, covered_dirs[i], O_PATH | O_DIRECTORY);
        if (shown < 0 && errno == ENOENT)
            continue;
        scoped_fd own = shown < 0 ? -1 : make_dirs(layer, covered_dirs[i], 0755);
        if (own < 0 || mount_bind(own, "", shown, "", MOUNT_READ_ONLY) < 0)
            return fail("hide the host's /%s: %m", covered_dirs[i]);
    }
    scoped_fd settings = open_in_root(root, NPM_SETTINGS, O_PATH);
    if (settings < 0 ? errno != ENOENT : mount_bind(empty_file, "", settings, "", MOUNT_READ_ONLY) < 0)
        return fail("hide the host's /" NPM_SETTINGS ": %m");
    return 0;
}

uint64_t host_root_state(uint64_t state)
{
    /* A directory's contents show through its mount. A file that is replaced, as ld.so.cache is, does not. */
    for (size_t i = 0; i < COUNT(certificate_paths); i++)
        state = stir_identity(state, AT_FDCWD, certificate_paths[i]);
    for (size_t i = 0; i < COUNT(covered_dirs); i++) {
        scoped_str path = xasprintf("/%s", covered_dirs[i]);
        state = stir_identity(state, AT_FDCWD, path);
    }
    return stir_contents(stir_identity(state, AT_FDCWD, "/" NPM_SETTINGS), AT_FDCWD, "/etc", 0);
}
