#include "draft/call.h"

#include <sys/file.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/strmap.h"
#include "draft/pruning.h"
#include "spec/wording.h"

/* The overlay copies a file up as soon as it is opened for writing. Such a copy would keep the host's later
 * changes from the code. Returns whether there was one. */
static bool drop_outdated_copies(const struct draft *draft, const struct draft_entries *entries)
{
    bool *is_outdated = xcalloc(entries->count + 1, sizeof *is_outdated), has_any = false;
    for (size_t i = 0; i < entries->count; i++) {
        const struct draft_entry *entry = &entries->items[i];
        bool is_needless = entry->is_same && !entry->drafted.mode && !entry->real.mode;
        has_any |= is_outdated[i] = is_needless || (entry->is_same && entry->real.stamp != entry->base);
    }
    if (has_any)
        entries_prune(draft, entries, is_outdated, false);
    free(is_outdated);
    return has_any;
}

/* A file that has changed in this tick of the clock could change again, and keep its stamp. */
static void await_next_tick(const struct draft_entries *entries)
{
    int64_t newest = 0;
    for (size_t i = 0; i < entries->count; i++)
        if (S_ISREG(entries->items[i].drafted.mode) && entries->items[i].drafted.changed > newest)
            newest = entries->items[i].drafted.changed;
    for (int64_t give_up = now() + 20 * MS; clock_read(CLOCK_REALTIME_COARSE) <= newest && now() < give_up;)
        nap(MS / 2);
}

/* With the writing lock held alone. */
static int tidy(struct draft *draft, struct draft_entries *entries)
{
    if (drop_outdated_copies(draft, entries) &&
        (draft_refresh(draft) < 0 || entries_read(draft, READ_QUICKLY, entries) < 0))
        return -1;
    return 0;
}

int draft_call_begin(struct draft_call *call, struct draft *draft)
{
    *call = (struct draft_call){.lock = -1};
    scoped_fd lock = draft_lock_writing(draft, LOCK_EX | LOCK_NB);
    bool is_alone = lock >= 0;
    if (!is_alone && (lock = draft_lock_writing(draft, LOCK_SH)) < 0)
        return fail("lock the draft of %s: %m", draft->folder);
    /* The view shows at least what the host has done before this time. The reading needs the one before it.
     */
    int64_t began = clock_read(CLOCK_REALTIME);
    if (draft_refresh(draft) < 0 || entries_read(draft, READ_QUICKLY, &call->before) < 0 ||
        (is_alone && tidy(draft, &call->before) < 0)) {
        entries_free(&call->before);
        return -1;
    }
    if (is_alone)
        entries_note_time(draft, began);
    TEMP_FAILURE_RETRY(flock(lock, LOCK_SH));
    await_next_tick(&call->before);
    call->draft = draft;
    call->lock = fd_take(&lock);
    return 0;
}

/* What the code finds at a path that the draft has not touched. */
static struct file_state shown_before(const struct draft *draft, const struct draft_entry *entry)
{
    const struct guard *cover = entry_cover(draft, entry);
    return cover && !guard_has_stand_in(cover) ? (struct file_state){0} : entry->real;
}

static void add_differences(const struct draft_call *call, const struct draft_entries *after,
                            struct changes *changes)
{
    scoped_strmap earlier = {0};
    for (size_t i = 0; i < call->before.count; i++)
        strmap_put(&earlier, call->before.items[i].path)->number = (int64_t)i;
    each_item (entry, after) {
        struct strmap_entry *known = strmap_find(&earlier, entry->path);
        struct file_state was = known ? call->before.items[known->number].drafted
                                      : shown_before(call->draft, entry),
                          is = entry->drafted;
        bool is_mere_copy = !known && entry->is_same && is.modified == was.modified;
        if (known)
            known->extra = true;
        if (S_ISREG(is.mode) && is.stamp != was.stamp && !is_mere_copy)
            changes_add(changes, entry->path, is.size, !S_ISREG(was.mode));
        else if (S_ISREG(was.mode) && !S_ISREG(is.mode))
            changes_add_deleted(changes, entry->path);
    }
    each_item (entry, &call->before)
        if (!after->is_partial && S_ISREG(entry->drafted.mode) && !strmap_find(&earlier, entry->path)->extra)
            changes_add_deleted(changes, entry->path);
    changes->incomplete |= call->before.is_partial || after->is_partial;
    changes_sort(changes);
}

void draft_call_end(struct draft_call *call, struct changes *changes)
{
    scoped_entries after = {0};
    if (!call->draft)
        return;
    struct error callers = *error_recorded();
    if (entries_read(call->draft, READ_QUICKLY, &after) < 0)
        after.is_partial = true;
    error_record(&callers);
    if (changes)
        add_differences(call, &after, changes);
    entries_free(&call->before);
    /* A process that was forked meanwhile may still have a copy of the fd. */
    flock(call->lock, LOCK_UN);
    fd_drop(&call->lock);
    call->draft = NULL;
}

struct draft_call *run_drafts_begin(struct volumes *volumes)
{
    struct draft_call *calls = xcalloc(volumes->count + 1, sizeof *calls);
    for (size_t i = 0; i < volumes->count; i++) {
        struct volume *volume = &volumes->items[i];
        if (!volume->is_draft)
            continue;
        struct draft *draft = xcalloc(1, sizeof *draft);
        if (draft_open(draft, volume->source, true) < 0 || draft_call_begin(&calls[i], draft) < 0) {
            draft_close(draft);
            free(draft);
            run_drafts_end(calls, volumes);
            return error_concerns(KEY(draft)), NULL;
        }
        draft_lend(draft, volume);
    }
    return calls;
}

void run_drafts_end(struct draft_call *calls, const struct volumes *volumes)
{
    for (size_t i = 0; i < volumes->count; i++) {
        struct draft *draft = calls[i].draft;
        draft_call_end(&calls[i], NULL);
        if (draft)
            draft_close_aloud(draft);
        free(draft);
    }
    free(calls);
}
