#include "sandbox/own_dirs.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/random.h"

char *own_dirs_path(const char *source, uint32_t number)
{
    return xasprintf("%s-%x", source, number);
}

struct own_dirs *own_dirs_new(const struct sandbox *sandbox)
{
    /* A kern-cell that was killed may have left some. */
    static uint32_t last;
    last = last + 1 > 1 ? last + 1 : (uint32_t)random_number() | 1;
    struct own_dirs *dirs = xcalloc(1, sizeof *dirs);
    dirs->number = last;
    for (size_t i = 0; i < sandbox->mounts.count; i++) {
        struct volume mount = sandbox->mounts.items[i];
        if (mount.is_private && mkdir(mount.source = own_dirs_path(mount.source, last), 0700) < 0) {
            error_set("make %s: %m", mount.source);
            free(mount.source);
            own_dirs_free(dirs);
            return NULL;
        }
        *array_push(dirs->mounts.items, dirs->mounts.count) = mount;
    }
    return dirs;
}

void own_dirs_free(struct own_dirs *dirs)
{
    if (!dirs)
        return;
    /* What a box still writes meanwhile goes with the session. */
    for (size_t i = 0; i < dirs->mounts.count; i++) {
        char *source = dirs->mounts.items[i].source;
        if (!dirs->mounts.items[i].is_private)
            continue;
        if (rmdir(source) < 0)
            remove_tree(AT_FDCWD, source);
        free(source);
    }
    free(dirs->mounts.items);
    free(dirs);
}
