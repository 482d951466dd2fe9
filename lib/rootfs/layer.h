/* The box's own layer: a directory on a tmpfs that lies over the image. It holds the mount points that the
 * image lacks and the generated files of /etc, so the image itself is never written. */
#pragma once

#include <sys/types.h>

#include "base/mem.h"

struct layer {
    int dir;
    int image;         /* the same as `dir` when there is no image beneath */
    struct strv files; /* resolved paths of the generated files */
};

/* Makes sure that the merged root has a directory, or a file to mount on, at `path`. Returns where that is
 * once the image's symlinks are followed, as path_resolve does. */
char *layer_provide(struct layer *layer, const char *path, bool is_dir);
/* Makes a top-level directory, even if the image has a symlink there. */
int layer_claim(struct layer *layer, const char *name);
/* Puts a file over whatever the image has at `path`. */
int layer_put(struct layer *layer, const char *path, const char *text);
