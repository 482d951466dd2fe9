/* The lines of /proc/self/mountinfo. */
#pragma once

#include <stdbool.h>

struct mount_line {
    const char *root;  /* the part of the filesystem that is shown */
    const char *point; /* where */
    const char *type;
    const char *options; /* of the filesystem, comma-separated */
};

char *mountinfo_read(void);
/* Cuts the next line out of the text at `*cursor`. */
bool mountinfo_next(char **cursor, struct mount_line *line);
/* Whether `word` is in a list separated by commas or white space. */
bool list_has_word(const char *list, const char *word);
