/* The input is what a workspace holds, "|", and an archive to restore into it, both as tar_from_lines takes.
 */
#include "workspace/snapshot.h"

#include <linux/openat2.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "fuzz.h"
#include "image/digest.h"
#include "image/tree.h"

/* Of names, inodes, modes, sizes and the times of files, in any order. */
static uint64_t fingerprint(int dir, const char *name)
{
    struct stat info;
    if (fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    bool is_dir = S_ISDIR(info.st_mode);
    uint64_t below = 0;
    scoped_dir listing = is_dir ? dir_open(dir, name) : NULL;
    for (struct dirent *entry; listing && (entry = dir_next(listing));)
        below += fingerprint(dirfd(listing), entry->d_name);
    scoped_str text = is_dir ? xasprintf("%s %o %llx", name, info.st_mode, (unsigned long long)below)
                             : xasprintf("%s %o %lld %lld %lld", name, info.st_mode, (long long)info.st_ino,
                                         (long long)info.st_size, (long long)info.st_mtime);
    return strtoull(digest_of(text, strlen(text)).text + strlen(DIGEST_PREFIX) + DIGEST_HEX - 16, NULL, 16);
}

/* Where no symlink was before, the kernel finds that none leads out. */
static void require_links_inside(int root, const char *path)
{
    scoped_fd found = open_restricted(root, path, O_PATH, RESOLVE_BENEATH);
    REQUIRE(found >= 0 || errno != EXDEV);
    scoped_dir listing = dir_open(root, *path ? path : ".");
    for (struct dirent *entry; (entry = dir_next(listing));) {
        scoped_str below = path_join(path, entry->d_name);
        require_links_inside(root, below);
    }
}

void fuzz_one(const char *text, size_t len)
{
    (void)len;
    static bool loaded;
    if (!loaded)
        load_isal();
    loaded = true;
    REQUIRE(load_archive() == 0 && load_crypto() == 0);
    scoped_str held = xstrndup(text, strcspn(text, "|"));
    scoped_buf tar = {0};
    tar_from_lines(&tar, text + strlen(held) + (text[strlen(held)] == '|'));
    const char *archive = as_file(tar.data, tar.len);

    struct tree tree = {.root = jail_enter(), .entries_left = 100, .bytes_left = MIB};
    scoped_workspace workspace = {.root = -1};
    if (tree_apply_lines(&tree, held) == 0 && tree_finish(&tree) == 0 &&
        workspace_open(&workspace, fd_link(tree.root).path, NULL, false) == 0) {
        int root = tree.root;
        uint64_t all = fingerprint(root, "."), keys = fingerprint(root, ".ssh"),
                 git = fingerprint(root, ".git");
        bool restored = SUCCEEDS(snapshot_restore(&workspace, archive, MIB));
        REQUIRE(restored || fingerprint(root, ".") == all);
        /* Where there is none, a box could make either, and so may its snapshot. */
        REQUIRE((!keys || fingerprint(root, ".ssh") == keys) && (!git || fingerprint(root, ".git") == git));
        jail_inspect(root);
        if (!strchr(held, '2'))
            require_links_inside(root, "");
    }
    tree_free(&tree);
    jail_leave(tree.root);
}
