/* Applies layers to a root directory. Every path is resolved inside the root, so nothing is written outside
 * it. */
#pragma once

#include <stdbool.h>

#include "base/strmap.h"
#include "image/libs.h"

struct tree {
    int root;
    int64_t entries_left, bytes_left;
    /* Directories stay open to their owner until the end. Then each gets its mode, in `a`, and mtime, in `b`.
     */
    struct strmap dirs;
    struct strmap written; /* by the current layer, which its own whiteouts spare */
    struct strmap devices; /* skipped, as are hard links to them */
    bool has_lower;
    struct {
        char *asked, *resolved;
        int fd;
    } parent; /* of the last entry, as the next one usually has the same */
};

int tree_apply(struct tree *tree, struct archive *tar);
int tree_finish(struct tree *tree);
void tree_free(struct tree *tree);
