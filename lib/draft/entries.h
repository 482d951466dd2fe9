/* Each path that a draft has touched, as it is in the draft and in the folder.
 *
 * The overlay keeps only what a file is now. To tell whether the host has changed it as well, kern notes what
 * the folder had when the draft first touched it. That is done after each call, and kept in a table. */
#pragma once

#include <sys/stat.h>

#include "draft/draft.h"

/* What a file is called while apply writes it. It is always the same, so that a second try finds what a first
 * has left. */
#define UNFINISHED ".kern-draft-unfinished"
#define OPAQUE_ATTRIBUTE "user.overlay.opaque"

struct file_state {
    mode_t mode; /* 0 if there is no such file */
    int64_t size, changed, modified;
    uint64_t stamp; /* 0 if there is no such file */
};

struct draft_entry {
    char *path;
    struct file_state drafted, real;
    uint64_t base;  /* the real one's stamp when the draft first touched it */
    bool is_same;   /* the draft has not changed it after all, whatever the host has done since */
    bool masks;     /* the draft has removed or replaced the real directory */
    bool is_stored; /* it is in the upper directory, and not only a real file beneath one that masks */
    size_t end;     /* the index of the first entry that does not lie beneath it */
};

struct draft_entries {
    struct draft_entry *items; /* each directory straight before what it holds */
    size_t count;
    bool is_partial; /* something could not be read, and the cause is recorded */
};

enum reading {
    READ_QUICKLY,
    READ_THOROUGHLY /* no file is taken to be the same for having been so */
};

/* Also brings the table up to date. */
int entries_read(const struct draft *draft, enum reading reading, struct draft_entries *entries);
void entries_free(struct draft_entries *entries);
#define scoped_entries __attribute__((cleanup(entries_free))) struct draft_entries

/* After a reading, and before code can write: what the host changes from `time` on, the code may not see. */
void entries_note_time(const struct draft *draft, int64_t time);

/* The guard that hides the real file, or NULL. */
const struct guard *entry_cover(const struct draft *draft, const struct draft_entry *entry);
