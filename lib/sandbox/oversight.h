/* Keeps up with a sandbox's volumes around each request: with their guards, and with their drafts. */
#pragma once

#include "draft/call.h"
#include "guard/lookout.h"

struct oversight {
    struct volumes *mounts;
    struct overseen {
        struct lookout *lookout; /* or NULL */
        struct draft draft;      /* open if the volume has one */
    } * items;
    struct tracker *tracker; /* of the workspace, which can say that nothing has happened there; or NULL */
    uint64_t news;           /* the tracker's, at the last look */
    size_t calls;            /* under way */
    int64_t busy_since;
    uint64_t version; /* it changes with the guards */
};

/* `mounts` get their guards and drafts. */
int oversight_open(struct oversight *oversight, struct volumes *mounts, const char *session);
/* With `is_aloud`, it says where each draft is. */
void oversight_close(struct oversight *oversight, bool is_aloud);
/* Brings the guards up to date. */
int oversight_look(struct oversight *oversight);

struct overseen_call {
    struct oversight *oversight; /* NULL unless it is under way */
    struct draft_call *drafts;   /* one for each mount */
};

int overseen_call_begin(struct overseen_call *call, struct oversight *oversight);
/* If the workspace has a draft, this adds the call's changes to `changes`, which may be NULL. */
void overseen_call_end(struct overseen_call *call, struct changes *changes);
