#include "sandbox/oversight.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/stir.h"
#include "spec/wording.h"

int oversight_open(struct oversight *oversight, struct volumes *mounts, const char *session)
{
    *oversight =
        (struct oversight){mounts, xcalloc(mounts->count, sizeof *oversight->items), .tracker = NULL};
    for (size_t i = 0; i < mounts->count; i++)
        oversight->items[i].draft = NO_DRAFT;
    for (size_t i = 0; i < mounts->count; i++) {
        struct volume *volume = &mounts->items[i];
        struct overseen *overseen = &oversight->items[i];
        if (volume_is_searched(volume) && !(overseen->lookout = lookout_new(volume->source, session, true)))
            return -1;
        if (volume->is_draft &&
            (draft_open(&overseen->draft, volume->source, true) < 0 || draft_refresh(&overseen->draft) < 0))
            return error_concerns(KEY(draft)), -1;
        if (volume->is_draft)
            draft_lend(&overseen->draft, volume);
    }
    return 0;
}

void oversight_close(struct oversight *oversight, bool is_aloud)
{
    for (size_t i = 0; oversight->items && i < oversight->mounts->count; i++) {
        lookout_free(oversight->items[i].lookout);
        (is_aloud ? draft_close_aloud : draft_close)(&oversight->items[i].draft);
    }
    free(oversight->items);
    oversight->items = NULL;
}

/* The tracker follows the directory at the workspace's path only when it is next asked for changes. */
static bool is_workspace_as_it_was(struct oversight *oversight)
{
    uint64_t before = oversight->news;
    oversight->news = oversight->tracker ? stir_identity(tracker_news(oversight->tracker), AT_FDCWD,
                                                         oversight->mounts->items[0].source)
                                         : 0;
    return before && before == oversight->news;
}

static void note_version(struct oversight *oversight)
{
    oversight->version = 0;
    for (size_t i = 0; i < oversight->mounts->count; i++)
        if (oversight->mounts->items[i].guards.count)
            oversight->version = guards_stir(oversight->version + i, &oversight->mounts->items[i].guards);
}

int oversight_look(struct oversight *oversight)
{
    for (size_t i = 0; i < oversight->mounts->count; i++) {
        struct volume *volume = &oversight->mounts->items[i];
        struct lookout *lookout = oversight->items[i].lookout;
        int64_t busy_since = oversight->calls && !volume->read_only ? oversight->busy_since : 0;
        if (lookout && (i || !is_workspace_as_it_was(oversight)) &&
            lookout_look(lookout, busy_since, &volume->guards) < 0) {
            oversight->news = 0;
            return -1;
        }
    }
    note_version(oversight);
    return 0;
}

int overseen_call_begin(struct overseen_call *call, struct oversight *oversight)
{
    if (oversight_look(oversight) < 0)
        return -1;
    if (!oversight->calls++)
        oversight->busy_since = clock_read(CLOCK_REALTIME_COARSE);
    *call = (struct overseen_call){oversight, xcalloc(oversight->mounts->count, sizeof *call->drafts)};
    for (size_t i = 0; i < oversight->mounts->count; i++) {
        struct volume *volume = &oversight->mounts->items[i];
        int result = volume->is_draft ? draft_call_begin(&call->drafts[i], &oversight->items[i].draft) : 0;
        if (volume->is_draft)
            draft_lend(&oversight->items[i].draft, volume);
        if (result < 0)
            return -1;
    }
    note_version(oversight);
    return 0;
}

void overseen_call_end(struct overseen_call *call, struct changes *changes)
{
    struct oversight *oversight = call->oversight;
    if (!oversight)
        return;
    for (size_t i = 0; i < oversight->mounts->count; i++)
        draft_call_end(&call->drafts[i], i ? NULL : changes);
    /* If this fails, what the call has made counts as the host's. */
    oversight_look(oversight);
    oversight->calls--;
    free(call->drafts);
    *call = (struct overseen_call){0};
}
