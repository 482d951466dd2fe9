/* A box that lasts, and its calls. The box's own run holds the caps, and each call has a run for its deadline
 * and its verdict. When the box passes a cap, one call pays for that, and the box goes on. */
#pragma once

#include "base/procs.h"
#include "cgroup/leaf.h"

struct run;

struct lasting {
    struct run *box;
    struct call *calls; /* also those that are over, while a process of theirs lives on */
    struct pooled_leaf {
        struct cgroup_leaf leaf;
        bool is_taken;
    } * leaves;
    size_t leaf_count;

    bool has_run_out; /* of memory, by its cgroup's word */
    /* That word comes ahead of the kill, so the calls are asked in turn until then. */
    int64_t next_asking, ask_until;
    int orphan_overruns; /* of the disk cap, since a call was last blamed for it */
    uint64_t orphan_reports;
    struct strv news; /* notes for the next verdict */
};

/* Gives the box's run a `lasting`. */
void lasting_begin(struct run *box);
/* After the box's run has advanced. */
void lasting_advance(struct lasting *lasting);
int64_t lasting_due(const struct lasting *lasting);
/* For a cap that the box has passed: ends the call that is most to blame. */
void lasting_shed(struct lasting *lasting, enum cap cap);
/* Once it has no calls. Takes NULL. */
void lasting_free(struct lasting *lasting);
