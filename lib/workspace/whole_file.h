/* A file that appears whole or not at all. These set errno and record no message. */
#pragma once

#include <sys/stat.h>

#include "base/mem.h"

struct whole_file {
    int fd;
    int dir;                /* the caller's */
    char *name;             /* NULL while it has none, and then even a killed writer leaves nothing */
    const char *name_to_be; /* NULL for a random one */
};

/* `replaced` may be NULL. Otherwise the new file gets its permissions and, if that is allowed, its owner. */
int whole_file_open_as(struct whole_file *file, int dir, const char *temporary, const struct stat *replaced);
#define whole_file_open(file, dir, replaced) whole_file_open_as(file, dir, NULL, replaced)
/* `dir` must be on the same filesystem. Follows no symlink at `name`. */
int whole_file_publish(struct whole_file *file, int dir, const char *name);
void whole_file_drop(struct whole_file *file);
#define scoped_whole_file __attribute__((cleanup(whole_file_drop))) struct whole_file
#define NO_WHOLE_FILE ((struct whole_file){.fd = -1})
