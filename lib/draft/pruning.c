#include "draft/pruning.h"

#include <signal.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/path.h"
#include "spec/draft_link.h"

struct pruning {
    const struct draft_entry *entries;
    const bool *unwanted;
    int changes;
    bool by_force, is_mounted;
};

/* What it writes later would go to a file that has no name. Only a file's sole user gets this lease. */
static bool is_open(int dir, const char *name)
{
    scoped_fd file = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    /* Whoever opens it just now has a signal sent here, and this one does nothing. */
    return file >= 0 && fcntl(file, F_SETSIG, SIGURG) == 0 && fcntl(file, F_SETLEASE, F_WRLCK) < 0 &&
           errno == EAGAIN;
}

static bool is_all_unwanted(const struct pruning *pruning, size_t index)
{
    for (size_t i = index; i < pruning->entries[index].end; i++)
        if (!pruning->unwanted[i])
            return false;
    return true;
}

static int prune_range(const struct pruning *pruning, size_t first, size_t end);

static int remove_file(const struct pruning *pruning, const struct draft_entry *entry)
{
    scoped_str parent = path_parent(entry->path);
    scoped_fd dir = open_resolved(pruning->changes, parent, O_PATH | O_DIRECTORY);
    const char *name = path_base(entry->path);
    if (dir >= 0 && !pruning->by_force && pruning->is_mounted && S_ISREG(entry->drafted.mode) &&
        is_open(dir, name))
        return 0;
    if (dir < 0 || (S_ISDIR(entry->drafted.mode) && !pruning->by_force ? unlinkat(dir, name, AT_REMOVEDIR)
                                                                       : remove_tree(dir, name)) < 0)
        return errno == ENOENT || errno == ENOTEMPTY ? 0 : -1;
    return 0;
}

/* A box may have the directory as its own, and could make nothing in it once it is gone from here. */
static int remove_dir(const struct pruning *pruning, size_t index)
{
    const struct draft_entry *entry = &pruning->entries[index];
    scoped_fd dir = open_resolved(pruning->changes, entry->path, O_PATH | O_DIRECTORY);
    bool stays = pruning->is_mounted && S_ISDIR(entry->real.mode);
    if (!stays && pruning->by_force)
        return remove_file(pruning, entry);
    chmod(fd_link(dir).path, 0700);
    if (removexattr(fd_link(dir).path, OPAQUE_ATTRIBUTE) < 0 && errno != ENODATA)
        return -1;
    if (prune_range(pruning, index + 1, entry->end) < 0)
        return -1;
    chmod(fd_link(dir).path, (S_ISDIR(entry->real.mode) ? entry->real.mode : entry->drafted.mode) & 01777);
    return stays ? 0 : remove_file(pruning, entry);
}

static int prune_range(const struct pruning *pruning, size_t first, size_t end)
{
    for (size_t i = first; i < end; i = pruning->entries[i].end) {
        const struct draft_entry *entry = &pruning->entries[i];
        bool is_dir = S_ISDIR(entry->drafted.mode);
        int result = 0;
        if (entry->is_stored && is_all_unwanted(pruning, i))
            result = is_dir ? remove_dir(pruning, i) : remove_file(pruning, entry);
        else if (is_dir && !entry->masks)
            result = prune_range(pruning, i + 1, entry->end);
        if (result < 0)
            return -1;
    }
    return 0;
}

int entries_prune(const struct draft *draft, const struct draft_entries *entries, const bool *unwanted,
                  bool by_force)
{
    scoped_fd changes = openat(draft->dir, DRAFT_CHANGES, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct pruning pruning = {entries->items, unwanted, changes, by_force, draft_is_mounted(draft)};
    return changes < 0 ? -1 : prune_range(&pruning, 0, entries->count);
}
