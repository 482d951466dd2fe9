/* What the one mapped id is called in the box. */
#pragma once

#include <stdint.h>

#include "base/mem.h"

struct identity {
    int64_t uid, gid;
    char *home;
    /* The image's files with a line added, if they lack the id; otherwise empty. */
    struct buf passwd, group;
};

/* `user` is "USER[:GROUP]", each a name or a number, or NULL for 0. `root` is -1 for an image with no
 * accounts. */
int identity_resolve(struct identity *identity, int root, const char *user);
