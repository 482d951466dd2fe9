#include "draft/review.h"

#include <fnmatch.h>
#include <limits.h>
#include <strings.h>

#include "base/fd.h"
#include "base/path.h"
#include "spec/draft_link.h"
#include "workspace/workspace.h"

#define WHY_GIT_OBEYS "the host's git would run or obey it"

/* Paths in a git directory, as patterns in which * also fits a slash. All else there is withheld. */
/* clang-format off */
static const char *const git_data[] = {
    "objects", "objects/[0-9a-f][0-9a-f]", "objects/[0-9a-f][0-9a-f]/*", "objects/pack", "objects/pack/pack-*",
    "lfs", "lfs/objects", "lfs/objects/*", "shallow",
    "refs", "refs/*", "logs", "logs/*", "reftable", "reftable/*", "packed-refs",
    "HEAD", "MERGE_*", "CHERRY_PICK_HEAD", "REVERT_HEAD", "index", "sharedindex.*", NULL};
/* Git does without these, or makes them again. */
static const char *const git_scratch[] = {
    "*.lock", "*_EDITMSG", "SQUASH_MSG", "ORIG_HEAD", "FETCH_HEAD", "REBASE_HEAD", "AUTO_MERGE", "gc.*",
    "description", "branches", "hooks/*.sample", "info/refs", "info/exclude", "lfs/tmp*",
    "objects/info/packs", "objects/info/commit-graph*", "objects/pack/multi-pack-index*", "objects/pack/tmp_*", NULL};
/* clang-format on */

static bool fits(const char *path, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, path, 0) != 0)
        patterns++;
    return *patterns;
}

static bool has_head(const struct draft *draft, const char *dir, size_t len)
{
    struct stat info;
    scoped_str drafted = xasprintf(DRAFT_CHANGES "/%.*s/HEAD", (int)len, dir);
    scoped_str real = xasprintf("%s/%.*s/HEAD", draft->folder, (int)len, dir);
    return fstatat(draft->dir, drafted, &info, AT_SYMLINK_NOFOLLOW) == 0 || lstat(real, &info) == 0;
}

/* The part of a path after the git directory that it lies in, which may be that of a submodule. */
static const char *within_git_dir(const struct draft *draft, const char *path, const char *dot_git)
{
    const char *rest = path_below(path, dot_git);
    for (const char *slash = rest; str_after(rest, "modules/") && (slash = strchr(slash + 1, '/'));)
        if (has_head(draft, path, (size_t)(slash - path)))
            rest = slash + 1;
    return rest;
}

static struct treatment withheld(const char *why)
{
    return (struct treatment){TREAT_AS_WITHHELD, why, .is_listed = true};
}

static struct treatment treat_in_git(const struct draft *draft, const struct draft_entry *entry,
                                     const char *dot_git)
{
    const char *rest = within_git_dir(draft, entry->path, dot_git);
    /* A submodule's name could make its hooks look like another's refs. */
    bool is_in_submodule = rest != path_below(entry->path, dot_git);
    if (S_ISLNK(entry->drafted.mode) ||
        (is_in_submodule && fits(rest, LIST("*/hooks/*", "*/config", "*/config.worktree", "*/commondir"))))
        return withheld(WHY_GIT_OBEYS);
    /* The host's commits may need an object that the draft has pruned. */
    if (fits(rest, git_scratch) ||
        (entry->real.mode && fits(rest, LIST("objects/[0-9a-f][0-9a-f]*", "objects/pack*", "lfs/objects*"))))
        return (struct treatment){TREAT_AS_NOTHING, .why = NULL};
    if (fits(rest, git_data) || (S_ISDIR(entry->drafted.mode) && !entry->real.mode))
        return (struct treatment){TREAT_AS_GIT_DATA, .why = NULL};
    return withheld(WHY_GIT_OBEYS);
}

/* Git takes any directory with a HEAD for a repository. */
static bool is_of_bare_repository(const struct draft *draft, const char *path)
{
    const char *name = path_base(path);
    if (str_in(name, LIST("config", "config.worktree", "commondir")))
        return has_head(draft, path, (size_t)(name - path));
    size_t dir_len = (size_t)(name - path), hooks_len = strlen("hooks/");
    return fits(path, LIST("hooks/*", "*/hooks/*")) && strncmp(name - hooks_len, "hooks/", hooks_len) == 0 &&
           has_head(draft, path, dir_len - hooks_len);
}

/* It may also lead out by way of a symlink that the folder has. */
static bool leads_out(const struct draft *draft, const char *path)
{
    char text[PATH_MAX + 1] = "";
    scoped_str link = path_join(DRAFT_CHANGES, path);
    if (readlinkat(draft->dir, link, text, PATH_MAX) < 0)
        return true;
    const char *inside = text[0] == '/' ? path_below(text, draft->folder) : text;
    scoped_str plain =
        inside && *inside ? workspace_link_target(text[0] == '/' ? "link" : path, inside) : NULL;
    scoped_str whole = path_join(draft->folder, path);
    scoped_str dir = path_parent(whole);
    scoped_str reached = path_follow(dir, text, NULL);
    return !inside || (*inside && !plain) || (reached && !path_within(reached, draft->folder));
}

static bool holds_guard(const struct draft *draft, const char *path, bool (*counts)(const struct guard *))
{
    for (size_t i = 0; i < draft->guards.count; i++)
        if (path_within(draft->guards.items[i].path, path) && (!counts || counts(&draft->guards.items[i])))
            return true;
    return false;
}

bool is_cache(const char *path)
{
    return fits(path, LIST("__pycache__", "*/__pycache__", "__pycache__/*.pyc", "*/__pycache__/*.pyc"));
}

static struct treatment treat(const struct draft *draft, const struct draft_entry *entry, const char *dot_git)
{
    mode_t mode = entry->drafted.mode;
    const struct guard *guard =
        guards_find(&draft->guards, entry->path) ?: guards_at(&draft->guards, entry->path);
    bool gains_setid =
        S_ISREG(mode) && mode & (S_ISUID | S_ISGID) && (!entry->is_same || mode != entry->real.mode);
    bool is_ordinary_file = !mode || S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
    /* The code did not see that such a directory holds anything. */
    bool holds_hidden = !mode && S_ISDIR(entry->real.mode) && holds_guard(draft, entry->path, guard_hides);
    if ((entry->is_same && !gains_setid) || (!is_ordinary_file && !entry->real.mode) ||
        (mode && is_cache(entry->path)) || holds_hidden)
        return (struct treatment){TREAT_AS_NOTHING, .why = NULL};
    if (guard && guard_hides(guard))
        return withheld("the real one may hold credentials, which the code has not seen");
    if (dot_git)
        return gains_setid ? withheld(WHY_GIT_OBEYS) : treat_in_git(draft, entry, dot_git);
    if (guard || is_of_bare_repository(draft, entry->path))
        return withheld(guard && guard->is.kind == GUARD_LINK ? "it leads to a protected file"
                                                              : WHY_GIT_OBEYS);
    if (mode && !S_ISDIR(mode) && holds_guard(draft, entry->path, NULL))
        return withheld("it would replace protected files");
    if (S_ISLNK(mode) && leads_out(draft, entry->path))
        return withheld("it is a symlink that may lead out");
    return gains_setid ? withheld(WHY_SETID) : (struct treatment){TREAT_AS_CHANGE, .is_listed = true};
}

/* Whether the draft has done more to a .git than work in it, or make one. */
static bool is_replaced(const struct draft_entries *entries, size_t index)
{
    const struct draft_entry *dot_git = &entries->items[index];
    if (dot_git->masks || !S_ISDIR(dot_git->drafted.mode) ||
        (dot_git->real.mode && !S_ISDIR(dot_git->real.mode)))
        return dot_git->masks || !dot_git->is_same;
    for (const struct draft_entry *part = dot_git + 1; part < entries->items + dot_git->end;
         part = entries->items + part->end)
        if (str_in(path_base(part->path), LIST("HEAD", "objects", "refs")) && !part->drafted.mode &&
            part->real.mode)
            return true;
    return false;
}

static void treat_replaced(const struct draft_entries *entries, size_t index, struct treatment *all)
{
    const struct draft_entry *dot_git = &entries->items[index];
    bool has_change = false;
    for (size_t i = index; i < dot_git->end; i++) {
        has_change |= !entries->items[i].is_same;
        if (!entries->items[i].is_same)
            all[i] = (struct treatment){TREAT_AS_WITHHELD, .name = index};
    }
    if (has_change)
        all[index] = (struct treatment){TREAT_AS_WITHHELD,
                                        S_ISDIR(dot_git->real.mode) ? "it would remove a repository's history"
                                                                    : WHY_GIT_OBEYS,
                                        index, true};
}

/* A directory is listed only if nothing in it is, or its mode has changed. What lies in one that cannot be
 * made or removed yet waits for it. */
static void settle_directory(const struct draft_entries *entries, size_t index, struct treatment *all)
{
    const struct draft_entry *dir = &entries->items[index];
    bool holds_change = false, holds_withheld = false;
    for (size_t i = index + 1; i < dir->end; i++) {
        holds_change |= all[i].as != TREAT_AS_NOTHING;
        holds_withheld |= all[i].as == TREAT_AS_WITHHELD;
        if (all[index].as == TREAT_AS_WITHHELD && all[i].as != TREAT_AS_NOTHING && dir->real.mode &&
            dir->drafted.mode && (dir->drafted.mode ^ dir->real.mode) & S_IFMT)
            all[i] = (struct treatment){TREAT_AS_WITHHELD, .name = index};
    }
    bool only_comes_or_goes = !dir->drafted.mode || !dir->real.mode;
    if (holds_change && only_comes_or_goes)
        all[index].is_listed = false;
    if (holds_withheld && dir->drafted.mode && !S_ISDIR(dir->drafted.mode) &&
        all[index].as == TREAT_AS_CHANGE)
        all[index] = (struct treatment){TREAT_AS_WITHHELD, "it would replace protected files", index, true};
}

struct treatment *review(const struct draft *draft, const struct draft_entries *entries)
{
    struct treatment *all = xcalloc(entries->count + 1, sizeof *all);
    const struct draft_entry *dot_git = NULL;
    for (size_t i = 0; i < entries->count; i++) {
        const struct draft_entry *entry = &entries->items[i];
        if (dot_git && i >= dot_git->end)
            dot_git = NULL;
        if (!dot_git && strcasecmp(path_base(entry->path), ".git") == 0)
            dot_git = entry;
        if (entry == dot_git && is_replaced(entries, i)) {
            treat_replaced(entries, i, all);
            i = entry->end - 1;
            continue;
        }
        all[i] = treat(draft, entry, dot_git ? dot_git->path : NULL);
        all[i].name = i;
    }
    for (size_t i = entries->count; i-- > 0;)
        if (all[i].is_listed && entries->items[i].end > i + 1 &&
            strcasecmp(path_base(entries->items[i].path), ".git") != 0)
            settle_directory(entries, i, all);
    return all;
}

size_t review_count(const struct draft *draft, const struct draft_entries *entries)
{
    scoped_treatments all = review(draft, entries);
    size_t count = 0;
    bool has_git_data = false;
    for (size_t i = 0; i < entries->count; i++) {
        count += all[i].is_listed;
        has_git_data |= all[i].as == TREAT_AS_GIT_DATA;
    }
    return count + has_git_data;
}

const char *entry_change(const struct draft *draft, const struct draft_entry *entry)
{
    const struct guard *cover = entry_cover(draft, entry);
    bool was_there = entry->real.mode && (!cover || guard_has_stand_in(cover));
    return !entry->drafted.mode ? "deleted" : was_there ? "modified" : "created";
}

bool entry_is_among(const struct draft_entry *entry, const struct strv *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_within(entry->path, paths->items[i]))
            return true;
    return !paths->count;
}
