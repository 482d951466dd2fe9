/* A file that appears whole or not at all. These set errno and record no message. */
#pragma once

#include <sys/stat.h>

#include "base/mem.h"

struct draft {
    int fd;
    int dir;    /* the caller's */
    char *name; /* NULL while it has none, and then even a killed writer leaves nothing */
};

/* `replaced` may be NULL. Otherwise the draft gets its permissions and, if that is allowed, its owner. */
int draft_open(struct draft *draft, int dir, const struct stat *replaced);
/* `dir` must be on the same filesystem. Follows no symlink at `name`. */
int draft_publish(struct draft *draft, int dir, const char *name);
void draft_drop(struct draft *draft);
#define scoped_draft __attribute__((cleanup(draft_drop))) struct draft
#define NO_DRAFT ((struct draft){.fd = -1})
