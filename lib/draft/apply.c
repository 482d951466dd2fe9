/* Each file is replaced whole, and the draft gives up nothing until the folder has it on the disk. A file
 * that is the same in both is no change, so after an interruption the draft is just what remains to be done.
 */
#include "draft/apply.h"

#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/spelling.h"
#include "draft/pruning.h"
#include "draft/review.h"
#include "spec/draft_link.h"
#include "workspace/whole_file.h"

/* Holds the paths that are between one type of file and another. */
#define IN_TRANSIT "applying"

struct job {
    const struct draft *draft;
    const struct strv *paths;
    struct draft_entries entries;
    struct treatment *treatments;
    bool *is_chosen;
    int changes, folder;
};

static void job_free(struct job *job)
{
    entries_free(&job->entries);
    free(job->treatments);
    free(job->is_chosen);
    fd_drop(&job->changes);
    fd_drop(&job->folder);
}
#define scoped_job __attribute__((cleanup(job_free))) struct job

/* A call that is about to end gets a moment. */
static int lock_out_calls(const struct draft *draft)
{
    for (int64_t give_up = now() + SECOND;; nap(5 * MS)) {
        int lock = draft_lock_writing(draft, LOCK_EX | LOCK_NB);
        if (lock >= 0)
            return lock;
        if (errno != EWOULDBLOCK)
            return fail("lock the draft of %s: %m", draft->folder);
        if (now() > give_up)
            return fail("code is running in the draft of %s; wait until it has ended", draft->folder);
    }
}

static int survey(struct job *job)
{
    if (entries_read(job->draft, READ_THOROUGHLY, &job->entries) < 0)
        return -1;
    free(job->treatments);
    free(job->is_chosen);
    job->treatments = review(job->draft, &job->entries);
    job->is_chosen = xcalloc(job->entries.count + 1, sizeof *job->is_chosen);
    return 0;
}

static int check_paths(const struct job *job)
{
    for (size_t i = 0; i < job->paths->count; i++) {
        bool has_change = false;
        for (size_t at = 0; at < job->entries.count; at++)
            has_change |= job->treatments[at].as != TREAT_AS_NOTHING &&
                          path_within(job->entries.items[at].path, job->paths->items[i]);
        if (!has_change)
            return fail("the draft of %s has no change at '%.300s'; kern draft ls lists them",
                        job->draft->folder, job->paths->items[i]);
    }
    return 0;
}

static bool is_named(const struct job *job, size_t index)
{
    return strv_has(job->paths, job->entries.items[job->treatments[index].name].path);
}

/* A directory comes with the first thing in it, and goes with the last. */
static void choose(struct job *job)
{
    for (size_t i = job->entries.count; i-- > 0;) {
        const struct draft_entry *entry = &job->entries.items[i];
        const struct treatment *treatment = &job->treatments[i];
        bool is_wanted = entry_is_among(entry, job->paths), holds_chosen = false;
        for (size_t inner = i + 1; inner < entry->end; inner = job->entries.items[inner].end)
            holds_chosen |= job->is_chosen[inner];
        if (treatment->as == TREAT_AS_WITHHELD)
            is_wanted =
                is_named(job, i) || (is_wanted && !entry->is_same && str_is(treatment->why, WHY_SETID));
        bool comes = S_ISDIR(entry->drafted.mode) && !S_ISDIR(entry->real.mode);
        bool goes = !entry->drafted.mode && treatment->as == TREAT_AS_CHANGE;
        job->is_chosen[i] =
            (is_wanted && treatment->as != TREAT_AS_NOTHING) || (holds_chosen && (comes || goes));
    }
}

static bool changes_type(const struct draft_entry *entry)
{
    return entry->real.mode && entry->drafted.mode &&
           S_ISDIR(entry->real.mode) != S_ISDIR(entry->drafted.mode);
}

static struct strv read_transit(const struct draft *draft)
{
    struct strv paths = {0};
    scoped_buf text = {0};
    read_regular(draft->dir, IN_TRANSIT, &text, SIZE_MAX);
    for (size_t at = 0; at < text.len; at += strlen(text.data + at) + 1)
        strv_add(&paths, text.data + at);
    return paths;
}

/* The old file must go before the new can come, and a second try must not take that for the host's doing. */
static int note_transit(const struct job *job)
{
    scoped_fd file = openat(job->draft->dir, IN_TRANSIT, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    for (size_t i = 0; i < job->entries.count; i++) {
        const struct draft_entry *entry = &job->entries.items[i];
        if (job->is_chosen[i] && changes_type(entry) &&
            write_all(file, entry->path, strlen(entry->path) + 1) < 0)
            return fail("write %s/" IN_TRANSIT ": %m", job->draft->path);
    }
    return 0;
}

/* A directory that the host has removed, or whose mode it has changed, stands in nobody's way. */
static void find_conflicts(const struct job *job, struct strv *conflicts)
{
    scoped_strv in_transit = read_transit(job->draft);
    for (size_t i = 0; i < job->entries.count; i++) {
        const struct draft_entry *entry = &job->entries.items[i];
        bool is_made = S_ISDIR(entry->drafted.mode) && (!entry->real.mode || S_ISDIR(entry->real.mode));
        bool is_in_transit = !entry->real.mode && strv_has(&in_transit, entry->path);
        if (job->is_chosen[i] && entry->real.stamp != entry->base && !is_made && !is_in_transit &&
            !is_cache(entry->path))
            strv_add_owned(conflicts, name_spell(entry->path, true));
    }
}

static int place_file(const struct job *job, const struct draft_entry *entry, int dir, mode_t mode)
{
    struct stat old;
    const char *name = path_base(entry->path);
    bool replaces = fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode);
    scoped_fd source = open_resolved(job->changes, entry->path, O_RDONLY | O_NONBLOCK);
    scoped_whole_file whole = NO_WHOLE_FILE;
    if (source < 0 || whole_file_open_as(&whole, dir, UNFINISHED, replaces ? &old : NULL) < 0 ||
        copy_rest(source, whole.fd) < 0 || fchmod(whole.fd, mode) < 0)
        return -1;
    return whole_file_publish(&whole, dir, name);
}

static int place_symlink(const struct job *job, const struct draft_entry *entry, int dir)
{
    char target[PATH_MAX + 1] = "";
    scoped_fd link = open_resolved(job->changes, entry->path, O_PATH | O_NOFOLLOW);
    if (link < 0 || readlinkat(link, "", target, PATH_MAX) < 0 || symlinkat(target, dir, UNFINISHED) < 0)
        return -1;
    return renameat(dir, UNFINISHED, dir, path_base(entry->path));
}

/* Objects come before the refs that need them, and a directory gets its mode when it is filled. */
enum step {
    STEP_OBJECTS,
    STEP_REMOVE,
    STEP_PLACE,
    STEP_MODES,
    STEP_COUNT
};

static bool is_part_of(enum step step, const struct draft_entry *entry, const struct treatment *treatment)
{
    mode_t mode = entry->drafted.mode;
    bool stays = S_ISREG(mode) || S_ISLNK(mode) || S_ISDIR(mode);
    bool is_object = treatment->as == TREAT_AS_GIT_DATA && !entry->real.mode && S_ISREG(mode) &&
                     strstr(entry->path, "/objects/");
    return step == STEP_OBJECTS  ? is_object
           : step == STEP_REMOVE ? !stays || changes_type(entry)
           : step == STEP_PLACE  ? stays && !is_object
                                 : S_ISDIR(mode);
}

static int take_step(const struct job *job, enum step step, size_t index)
{
    const struct draft_entry *entry = &job->entries.items[index];
    const char *name = path_base(entry->path);
    mode_t mode = entry->drafted.mode;
    scoped_str parent = path_parent(entry->path);
    scoped_fd dir = make_dirs(job->folder, step == STEP_MODES ? entry->path : parent, 0777);
    if (dir < 0)
        return -1;
    if (step == STEP_MODES)
        return chmod(fd_link(dir).path,
                     (mode & 01777) | (S_ISDIR(entry->real.mode) ? entry->real.mode & S_ISGID : 0));
    /* A directory stays for what is withheld in it. */
    if (step == STEP_REMOVE && mode && S_ISDIR(entry->real.mode) && is_named(job, index))
        return remove_tree(dir, name);
    if (step == STEP_REMOVE)
        return unlinkat(dir, name, S_ISDIR(entry->real.mode) ? AT_REMOVEDIR : 0) < 0 && errno != ENOENT &&
                       errno != ENOTEMPTY
                   ? -1
                   : 0;
    if (S_ISDIR(mode))
        return mkdirat(dir, name, 0700) < 0 && errno != EEXIST ? -1 : 0;
    unlinkat(dir, UNFINISHED, 0);
    return S_ISLNK(mode) ? place_symlink(job, entry, dir)
                         : place_file(job, entry, dir, mode & (is_named(job, index) ? 07777 : 01777));
}

static int write_back(const struct job *job)
{
    for (enum step step = 0; step < STEP_COUNT; step++)
        for (size_t n = 0; n < job->entries.count; n++) {
            size_t i = step == STEP_REMOVE || step == STEP_MODES ? job->entries.count - 1 - n : n;
            const struct draft_entry *entry = &job->entries.items[i];
            if (job->is_chosen[i] && is_part_of(step, entry, &job->treatments[i]) &&
                take_step(job, step, i) < 0)
                return fail(
                    "apply %.300s: %m; the rest is still in the draft, so see to that and apply again",
                    entry->path);
        }
    scoped_fd folder = openat(job->folder, ".", O_RDONLY | O_CLOEXEC);
    return syncfs(folder) < 0 ? fail("write %s to the disk: %m", job->draft->folder) : 0;
}

static int drop_applied(struct job *job, struct strv *left)
{
    if (survey(job) < 0)
        return -1;
    for (size_t i = 0; i < job->entries.count; i++) {
        const struct draft_entry *entry = &job->entries.items[i];
        const struct treatment *treatment = &job->treatments[i];
        job->is_chosen[i] = treatment->as == TREAT_AS_NOTHING;
        scoped_str path = treatment->why && treatment->is_listed && entry_is_among(entry, job->paths)
                              ? name_spell(entry->path, true)
                              : NULL;
        if (path)
            strv_add_owned(left, xasprintf("%s (%s)", path, treatment->why));
    }
    if (entries_prune(job->draft, &job->entries, job->is_chosen, false) < 0)
        return fail("clear the draft of %s: %m", job->draft->folder);
    unlinkat(job->draft->dir, IN_TRANSIT, 0);
    return survey(job);
}

int draft_apply(const struct draft *draft, const struct strv *paths, bool by_force, struct strv *conflicts,
                struct strv *left)
{
    scoped_job job = {draft, paths, .changes = openat(draft->dir, DRAFT_CHANGES, O_PATH | O_CLOEXEC),
                      open_restricted(AT_FDCWD, draft->folder, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS)};
    if (job.folder < 0)
        return fail("open %s: %m; put the folder back there, or discard its draft", draft->folder);
    scoped_fd lock = lock_out_calls(draft);
    if (lock < 0 || survey(&job) < 0 || job.entries.is_partial || check_paths(&job) < 0)
        return -1;
    choose(&job);
    if (!by_force)
        find_conflicts(&job, conflicts);
    if (conflicts->count)
        return fail(
            "nothing was applied, as these have changed in %s too; discard them, or apply with --force",
            draft->folder);
    return note_transit(&job) < 0 || write_back(&job) < 0 ? -1 : drop_applied(&job, left);
}

static int check_not_masked(const struct job *job)
{
    each_item (dir, &job->entries)
        for (size_t i = 0; dir->masks && !entry_is_among(dir, job->paths) && i < job->paths->count; i++)
            if (path_within(job->paths->items[i], dir->path))
                return fail("the draft has removed or replaced %.300s as a whole; discard that", dir->path);
    return 0;
}

int draft_discard(const struct draft *draft, const struct strv *paths)
{
    scoped_job job = {draft, paths, .changes = -1, .folder = -1};
    scoped_fd lock = lock_out_calls(draft);
    if (lock < 0 || survey(&job) < 0 || check_paths(&job) < 0 || check_not_masked(&job) < 0)
        return -1;
    for (size_t i = 0; i < job.entries.count; i++)
        job.is_chosen[i] = entry_is_among(&job.entries.items[i], paths);
    if (entries_prune(draft, &job.entries, job.is_chosen, true) < 0)
        return fail("discard the draft of %s: %m", draft->folder);
    return survey(&job);
}
