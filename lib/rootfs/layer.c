#include "rootfs/layer.h"

#include "base/fd.h"
#include "base/path.h"

/* A directory of the layer lends its mode to the merged one, so it copies the image's. */
static int mirror_dirs(const struct layer *layer, const char *resolved)
{
    scoped_buf prefix = {0};
    while (path_next_prefix(resolved, &prefix)) {
        struct stat info;
        bool in_image = fstatat(layer->image, prefix.data, &info, AT_SYMLINK_NOFOLLOW) == 0;
        errno = ENOTDIR;
        if (in_image && !S_ISDIR(info.st_mode))
            return -1;
        if (mkdirat(layer->dir, prefix.data, in_image ? info.st_mode & 01777 : 0755) < 0 && errno != EEXIST)
            return -1;
    }
    return 0;
}

char *layer_provide(struct layer *layer, const char *path, bool is_dir)
{
    struct stat info;
    scoped_str resolved = path_resolve(layer->image, path);
    if (!resolved)
        return fail_null("resolve %s in the image: %m", path);
    if (fstatat(layer->image, resolved, &info, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0) {
        if (S_ISDIR(info.st_mode) != is_dir)
            return fail_null("%s is a %s in the image, where a %s is needed", path,
                             is_dir ? "file" : "directory", is_dir ? "directory" : "file");
        return str_take(&resolved);
    }
    scoped_str parent = is_dir ? xstrdup(resolved) : path_parent(resolved);
    if (mirror_dirs(layer, parent) < 0 ||
        (!is_dir && mknodat(layer->dir, resolved, S_IFREG | 0644, 0) < 0 && errno != EEXIST))
        return fail_null("make %s in the box: %m", path);
    return str_take(&resolved);
}

int layer_claim(struct layer *layer, const char *name)
{
    return mkdirat(layer->dir, name, 0755) < 0 && errno != EEXIST ? fail("make /%s in the box: %m", name) : 0;
}

int layer_put(struct layer *layer, const char *path, const char *text)
{
    scoped_str parent = path_parent(path);
    scoped_str dir = path_resolve(layer->image, parent);
    scoped_str resolved = dir ? path_join(dir, path_base(path)) : NULL;
    if (!dir || mirror_dirs(layer, dir) < 0 ||
        create_file(layer->dir, resolved, 0644, text, strlen(text)) < 0)
        return fail("write %s in the box: %m", path);
    strv_add_owned(&layer->files, str_take(&resolved));
    return 0;
}
