/* Brings a file index up to date with the workspace, and looks at as little of it as it can. */
#pragma once

#include "workspace/file_index.h"

/* Which entries get a watch. Each level needs fewer than the one before. */
enum watch_level {
    WATCH_ALL_FILES,
    WATCH_LINKED_FILES, /* directories, and files with more than one name */
    WATCH_DIRS,
    WATCH_NOTHING
};

struct survey {
    struct file_index index;
    char *path;
    int root;            /* the directory that was at `path` when last seen, or -1 */
    uint64_t root_stamp; /* of that directory */
    bool local;          /* whether it is on a local filesystem */
    int64_t empty_at;    /* while it has this tick_end, it is empty; 0 if that is not known */
    bool incomplete;     /* the last survey could not read everything */
    int64_t began;       /* when the last survey did, by the clock that stamps files */

    struct entry_list waiting; /* what the next survey will look at */
    struct watches *watches;   /* NULL while the tree is walked */
    enum watch_level level;
    size_t watches_max;
    int64_t retry_at;     /* when to leave WATCH_NOTHING */
    bool events_lost;     /* anything may have happened */
    bool links_in_doubt;  /* a file may have been changed through a name that it did not have before */
    uint32_t moving_name; /* the cookie of a `new_name` that was renamed and has not arrived, or 0 */
    uint64_t news;        /* counts the events other than an open, and the directories that were read */
    size_t names_added;   /* by events since the last survey */

    /* These are estimates, in the unit of STAT_COST. */
    int64_t walking_cost; /* spent on walks */
    int64_t polling_cost; /* spent since the last search of /proc on files that may be open */
    int64_t search_cost;  /* of that search */
};

enum survey_purpose {
    FOR_A_BEGINNING, /* any later change must show, also one in this tick of the clock */
    FOR_AN_END
};

void survey_init(struct survey *survey, const char *path);
void survey_free(struct survey *survey);
void survey_run(struct survey *survey, enum survey_purpose purpose);
