/* Finds the names in a tree that may need a guard. It goes breadth first, reads only directories, follows no
 * symlink, and leaves out dependency trees. When it is run again, it reads only those that have changed. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/mem.h"
#include "base/strmap.h"
#include "spec/guards.h"

struct lead {
    char *path;
    enum lead_kind {
        LEAD_CREDENTIALS,
        LEAD_SOCKET,
        LEAD_DOT_GIT,
        LEAD_GIT_DIR,
        LEAD_CLOSED /* a directory that could not be read */
    } kind;
};

struct searched_dir {
    char *path;
    uint64_t stamp; /* 0 if it must be read again in any case */
    size_t entries;
    struct lead *leads;
    size_t lead_count;
    enum {
        DIR_PLAIN,
        DIR_OF_GIT,  /* a .git, or a git directory in one */
        DIR_LIKE_GIT /* a bare repository, by its looks */
    } kind;
    struct buf
        below; /* the names of the directories in it, each with its NUL, until the search takes them on */
};

struct search {
    const char *name;    /* of the tree's own directory */
    const char *skipped; /* a directory to leave out, or NULL */
    bool will_repeat;

    struct searched_dir *dirs;
    size_t dir_count;
    atomic_size_t entries;
    struct strmap known; /* the paths of `dirs`, if it will repeat */
    atomic_bool is_partial;
};

/* Fails, with errno set, if a directory cannot be read for another cause than its mode. */
int search_run(struct search *search, int root);
void search_free(struct search *search);
/* Whether a resolved path has a component called .git. */
bool is_in_dot_git(const char *path);
