#include "setup/leftovers.h"

#include <stdio.h>

#include "base/fd.h"
#include "base/image_dir.h"
#include "base/path.h"
#include "base/strmap.h"
#include "mirrors/mirrors.h"
#include "spec/wording.h"

#define PACKAGES "node_modules"

/* Each entry takes the place of an older one, but those in a scope or in .bin go one by one. */
static int move_packages(int from_dir, int to_dir, const char *name)
{
    scoped_dir from = dir_open(from_dir, name);
    scoped_fd to = from ? make_dirs(to_dir, name, 0755) : -1;
    if (to < 0)
        return -1;
    for (struct dirent *entry; (entry = dir_next(from));) {
        const char *package = entry->d_name;
        bool is_group = str_is(name, PACKAGES) && (*package == '@' || str_is(package, ".bin"));
        if (is_group ? move_packages(dirfd(from), to, package) < 0
                     : remove_tree(to, package) < 0 || renameat(dirfd(from), package, to, package) < 0)
            return -1;
    }
    return 0;
}

/* Node looks for them in every directory above the code, so they go to the top. */
static int keep_packages(int root, int files, struct strv *env)
{
    if (move_packages(files, root, PACKAGES) < 0)
        return fail("keep " PACKAGES " in the image: %m");
    scoped_str path = xasprintf("PATH=%s:/" PACKAGES "/.bin", strv_after(env, "PATH=") ?: DEFAULT_PATH);
    for (size_t i = 0; i < env->count; i++)
        if (str_after(env->items[i], "PATH=")) {
            free(env->items[i]);
            env->items[i] = str_take(&path);
            return 0;
        }
    strv_add_owned(env, str_take(&path));
    return 0;
}

static void list_leftovers(const struct strmap *expected, int dir, const char *path, struct strv *left)
{
    scoped_dir listing = dir_open(dir, *path ? path : ".");
    for (struct dirent *entry; (entry = dir_next(listing));) {
        scoped_str below = path_join(path, entry->d_name);
        const struct strmap_entry *known = strmap_find(expected, below);
        if (!known)
            strv_add(left, below);
        else if (known->number)
            list_leftovers(expected, dir, below, left);
    }
}

static void warn_of_leftovers(const struct setup *setup, int files, bool has_packages)
{
    enum {
        SHOWN = 10
    };
    static const char *const of_npm[] = {PACKAGES, "package.json", "package-lock.json"};
    scoped_strmap expected = {0};
    scoped_strv left = {0};
    scoped_buf names = {0};
    for (size_t i = 0; i < setup->count; i++)
        for (scoped_buf part = {0}; path_next_prefix(setup->files[i].name, &part);)
            strmap_put(&expected, part.data)->number = 1;
    for (size_t i = 0; has_packages && i < COUNT(of_npm); i++)
        strmap_put(&expected, of_npm[i])->number = 0;
    list_leftovers(&expected, files, "", &left);
    for (size_t i = 0; i < left.count && i <= SHOWN; i++)
        buf_printf(&names, "%s%.100s", i ? ", " : "", i < SHOWN ? left.items[i] : "and more");
    if (left.count)
        say("warning: the directory of %s is not kept, nor what it has left there: %s; have it write to an "
            "absolute "
            "path, such as one in " HOST_PREFIX,
            WORD(setup), names.data);
}

/* The empty files that the user's indexes and authorities were mounted on. */
static void remove_mount_points(int root)
{
    static const char *const paths[] = {MIRRORS_NPMRC, MIRRORS_OWN_AUTHORITIES, MIRRORS_ALL_AUTHORITIES,
                                        MIRRORS_DIR};
    for (size_t i = 0; i < COUNT(paths); i++) {
        scoped_str parent = path_parent(paths[i]);
        scoped_fd dir = open_in_root(root, parent, O_PATH | O_DIRECTORY);
        unlinkat(dir, path_base(paths[i]), str_is(paths[i], MIRRORS_DIR) ? AT_REMOVEDIR : 0);
    }
}

int setup_clear_up(const struct setup *setup, int root, struct strv *env)
{
    struct stat info;
    scoped_fd files = open_resolved(root, FILES_DIR, O_PATH | O_DIRECTORY);
    bool has_packages = fstatat(files, PACKAGES, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(info.st_mode);
    if (has_packages && keep_packages(root, files, env) < 0)
        return -1;
    warn_of_leftovers(setup, files, has_packages);
    remove_mount_points(root);
    return remove_tree(root, FILES_DIR) < 0 ? fail("remove the set-up files: %m") : 0;
}
