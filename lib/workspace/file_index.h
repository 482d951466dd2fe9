/* A workspace's regular files and directories as last seen, and what the files were at each open mark.
 * All marks share one log of former states, so a mark costs nothing until a file changes. No system calls. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "workspace/entry_set.h"

/* A file and a directory of the same name are two entries. There is one for each file, so keep it small. */
struct entry {
    struct entry *parent;
    union {
        int64_t size;               /* of a file */
        struct entry_set *children; /* of a directory */
    };
    uint64_t stamp;       /* a hash of its status, or 0 while it does not exist */
    uint32_t contents;    /* a hash of them while they could change under the same stamp, or else 0 */
    uint32_t last_record; /* its place in the log, counted from 1, or 0 */
    int watch;            /* inotify's number, or 0 */
    bool is_dir : 1;
    bool discarded : 1; /* it is in the index's list of that name */
    /* The rest is for survey.c. */
    bool waiting : 1;    /* the next survey will look at it */
    bool queued : 1;     /* this survey will */
    bool listed : 1;     /* the listing under way has come across it */
    bool must_list : 1;  /* all beneath this directory is to be read again */
    bool stirred : 1;    /* an event has named this file since it was last looked at */
    bool maybe_open : 1; /* so it could be written through a mapping, which raises no event */
    bool known_open : 1; /* the last search of /proc found it so */
    bool new_name : 1;   /* it may be a new hard link to another file */
    char name[];
};

struct entry_list {
    struct entry **items;
    size_t count;
};

/* What a file was before it changed. */
struct record {
    struct entry *file;
    uint64_t stamp;
    uint32_t contents;
    uint32_t previous; /* the `last_record` that the file had before this one */
};

struct index_mark {
    struct index_mark *older, *newer;
    size_t start; /* the length of the log when it was opened */
};

struct file_index {
    struct entry *root;
    size_t files, dirs; /* that exist */
    struct record *log;
    size_t log_len, compacted_len;
    struct index_mark *oldest, *newest;
    struct entry_list discarded; /* those that index_sweep may be able to free */
};

void entry_list_add(struct entry_list *list, struct entry *entry);
/* Writes its path from the root, and returns the length. Whoever adds an entry sees to it that this fits. */
size_t entry_path(const struct entry *entry, char path[PATH_MAX]);
size_t entry_path_len(const struct entry *entry);

void index_init(struct file_index *index);
void index_free(struct file_index *index);
struct entry *index_find(const struct entry *dir, const char *name, bool is_dir);
/* The same, but adds an entry, for something that does not exist yet, if there is none. */
struct entry *index_get(struct entry *dir, const char *name, bool is_dir);
/* Gives the entry a new state, and keeps the old one for the marks that need it. */
void index_change(struct file_index *index, struct entry *entry, uint64_t stamp, uint32_t contents);
/* Frees the entries that do not exist, unless a mark or the next survey needs them. */
void index_sweep(struct file_index *index);

void index_open_mark(struct file_index *index, struct index_mark *mark);
/* Start `*cursor` at 0. For each file that has changed since the mark, this gives what it was then. */
const struct record *index_next_change(const struct file_index *index, const struct index_mark *mark,
                                       size_t *cursor);
void index_close_mark(struct file_index *index, struct index_mark *mark);
