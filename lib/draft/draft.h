/* A draft of a folder: the changes that code has made to it, kept apart until a person applies them.
 *
 * It is the upper directory of an overlay on the folder. kern-store(5) has the format. A keeper process holds
 * the one mount that all its users share, for as long as it has any. */
#pragma once

#include "spec/volume.h"

/* Its time of modification is when code last began to write. */
#define WRITING_LOCK "writing"

struct draft {
    char *folder; /* with no symlink in it */
    char *path;   /* of the draft's own directory */
    int dir;      /* that, with a shared lock: the last to leave removes a draft that has no changes */
    int keeper;   /* or -1 */
    int view;     /* the folder as the draft shows it, or -1 */
    struct guards guards; /* of the folder */
};
#define NO_DRAFT ((struct draft){.dir = -1, .keeper = -1, .view = -1})

/* Without `may_make`, this returns 0 if the folder has none, and otherwise 1. */
int draft_open(struct draft *draft, const char *folder, bool may_make);
/* Leaves the recorded error as it is, so that it can follow a failure. So does draft_call_end. */
void draft_close(struct draft *draft);
/* Also says where its changes are, if there are any that outlive their sandbox. */
void draft_close_aloud(struct draft *draft);
/* The folders that have one in the store. */
int drafts_list(struct strv *folders);

/* Has the view show what the host has changed by now, and brings `guards` up to date. */
int draft_refresh(struct draft *draft);
/* After that: gives a volume what its boxes need of the draft. */
void draft_lend(const struct draft *draft, struct volume *volume);
bool draft_is_mounted(const struct draft *draft);

/* Whoever may write to the view holds this lock shared. Applying and discarding hold it alone. `how` is as
 * for flock(2). Returns an fd, and sets errno. */
int draft_lock_writing(const struct draft *draft, int how);
