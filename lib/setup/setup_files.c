/* Reads what --setup-file names. */
#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "setup/derive.h"
#include "spec/wording.h"

#define fail_file(format, ...) fail_about(KEY(setup_files), "%s " format, WORD(setup_files), __VA_ARGS__)
#define SETUP_FILES_MAX (256 * MIB)
enum {
    DEPTH_MAX = 32
};

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int add(struct setup *setup, const char *path, const char *name, int64_t *room, int depth);

/* In a fixed order, as the key depends on it. */
static int add_children(struct setup *setup, const char *path, const char *name, int64_t *room, int depth)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, by_bytes), result = 0;
    if (count < 0)
        return fail_file("%s: %m", path);
    for (int i = 0; i < count; i++) {
        const char *child = entries[i]->d_name;
        scoped_str child_path = xasprintf("%s/%s", path, child);
        scoped_str child_name = path_join(name, child);
        if (result == 0 && !str_in(child, (const char *[]){".", "..", ".git", NULL}))
            result = add(setup, child_path, child_name, room, depth + 1);
        free(entries[i]);
    }
    free(entries);
    return result;
}

static int add(struct setup *setup, const char *path, const char *name, int64_t *room, int depth)
{
    struct stat info;
    if (fstatat(AT_FDCWD, path, &info, depth ? AT_SYMLINK_NOFOLLOW : 0) < 0)
        return fail_file("%s: %m", path);
    if (S_ISLNK(info.st_mode))
        return fail_file("%s is a symlink, which could lead anywhere; name its target instead", path);
    if ((!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)) || depth > DEPTH_MAX)
        return fail_file("%s: expected a file, or a directory at most %d deep", path, DEPTH_MAX);
    struct setup_file *file = array_push(setup->contents, setup->count);
    *file = (struct setup_file){xstrdup(name), .is_dir = S_ISDIR(info.st_mode),
                                .executable = info.st_mode & S_IXUSR};
    if (file->is_dir)
        return add_children(setup, path, name, room, depth);
    if (read_file(AT_FDCWD, path, &file->data, (size_t)*room) < 0)
        return errno == EFBIG ? fail_file("%s: the files add up to more than %s; name only what the "
                                          "command reads",
                                          path, size_label(SETUP_FILES_MAX).text)
                              : fail_file("%s: %m", path);
    *room -= (int64_t)file->data.len;
    return 0;
}

int setup_read_files(struct setup *setup)
{
    int64_t room = SETUP_FILES_MAX;
    for (size_t i = 0; i < setup->settings->setup_files.count; i++) {
        /* A path below the current directory keeps its place; any other goes by its last component. */
        const char *path = setup->settings->setup_files.items[i];
        scoped_str clean = path_clean(path);
        if (add(setup, path, path[0] == '/' || strstr(path, "../") ? path_base(clean) : clean, &room, 0) < 0)
            return -1;
    }
    return 0;
}
