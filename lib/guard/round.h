/* One look at a directory: what lookout.c shares with the rules for credentials and for repositories. */
#pragma once

#include "git/index.h"
#include "guard/search.h"

struct lookout {
    char *source; /* with no symlink in it */
    char *marks, *sessions;
    struct search search;
    struct strmap hosts;    /* the paths that have had a guard since the sandbox was last idle */
    struct strmap examined; /* files of credentials: a stamp, and whether they needed a guard then */
    struct guards last;
};

struct round {
    struct lookout *lookout;
    int root;
    int64_t busy_since;
    struct guards guards;
    /* That of the checkout which was asked about last. */
    char *checkout;
    struct git_index index;
};

/* Where a path leads in the directory; NULL if that is elsewhere. */
char *round_follow(const struct round *round, const char *path, struct strv *links);
/* Whether the sandbox has made what is at that path. A file that the host changes is the host's from then on.
 * With `by_birth` it stays the sandbox's, as a repository does. */
bool round_is_own(struct round *round, const char *path, bool by_birth);
/* `links` may be NULL. Those that lie in the directory get a guard too. */
struct guard *round_add(struct round *round, const char *path, enum guard_kind kind,
                        const struct strv *links);

void judge_credentials(struct round *round, const char *name);
void judge_git_dir(struct round *round, const char *path);
void judge_dot_git(struct round *round, const char *path);
/* For a repository that the whole directory lies in. */
void judge_outer_checkout(struct round *round);
