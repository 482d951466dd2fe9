/* What kern says of the guards in a box's volumes, to a person or a model. */
#pragma once

#include "spec/volume.h"

enum guard_topic {
    TOPIC_HIDDEN = 1 << 0,    /* credentials, sockets and private workspaces */
    TOPIC_READ_ONLY = 1 << 1, /* repositories and hooks */
    TOPIC_MISSING_GIT = 1 << 2,
    TOPIC_LIMIT = 1 << 3, /* of the search */
    TOPIC_GIT_CONFIG = 1 << 4,
    TOPIC_ALL = (1 << 5) - 1
};

/* Adds a note for each kind of guard that there is among those topics. Each names a few of its paths. With
 * `mentions`, only the paths count whose last names occur in that text. */
void guard_notes(const struct volumes *volumes, unsigned topics, const char *mentions, struct strv *into);
/* The topics for the verdict on a program. Git's come up only if its text has that word. */
unsigned guard_topics_for(char *const *texts);
