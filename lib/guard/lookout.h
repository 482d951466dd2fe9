/* Finds the guards of one directory, and keeps up with it.
 *
 * Linux does not tell who made a file. What appears or changes while the sandbox's code runs, and was not
 * guarded before, counts as the sandbox's own, and gets no guard. That code could have read it anyway. */
#pragma once

#include "spec/volume.h"

struct lookout;

/* `session` is the sandbox's directory, in which its own files are noted for all its processes to see. With
 * NULL, all is the host's. */
struct lookout *lookout_new(const char *source, const char *session, bool will_repeat);
/* Replaces `*guards`. If the sandbox may have written since the last look, `busy_since` says from when, by
 * CLOCK_REALTIME_COARSE; otherwise it is 0. */
int lookout_look(struct lookout *lookout, int64_t busy_since, struct guards *guards);
void lookout_free(struct lookout *lookout);
/* A single look, at a directory where all is the host's. */
int guards_search(const char *source, struct guards *guards);

/* Whether a volume needs guards of its own. A draft's keeper sees to those of a draft. */
bool volume_is_searched(const struct volume *volume);
/* For a single run: fills in the guards of each such volume. */
int volumes_guard(struct volumes *volumes);
