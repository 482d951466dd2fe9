/* A cell's code is a file of the workspace only if it looks for itself there, and only while it runs. */
#pragma once

#include "spec/volume.h"

struct cell_file {
    char stem[24]; /* "__cell__", or with a number where that is taken */
    int dir;       /* the workspace, while there are copies */
    size_t count;
    struct cell_copy {
        char *name;
        int lock;
    } * copies;
};

/* `wanted` is a language's `own_files`. If none can be made, the code finds none. */
struct cell_file cell_file_make(const struct volume *workspace, const struct buf *code,
                                const char *const *wanted);
void cell_file_remove(struct cell_file *file);
/* Whether a path of the workspace has such a name. */
bool is_cell_file(const char *path);
