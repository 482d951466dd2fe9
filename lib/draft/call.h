/* What is done around anything that may write to a draft: a run, a request or a file call. */
#pragma once

#include "draft/entries.h"
#include "workspace/changes.h"

struct draft_call {
    struct draft *draft; /* NULL unless it is under way */
    int lock;
    struct draft_entries before;
};

/* Waits for a person who is applying or discarding it. Then the view is up to date. */
int draft_call_begin(struct draft_call *call, struct draft *draft);
/* Adds what has changed in the view meanwhile to `changes`, unless that is NULL. */
void draft_call_end(struct draft_call *call, struct changes *changes);

/* For a single run: opens the draft of each volume that is to have one, and begins such a call in it. */
struct draft_call *run_drafts_begin(struct volumes *volumes);
void run_drafts_end(struct draft_call *calls, const struct volumes *volumes);
