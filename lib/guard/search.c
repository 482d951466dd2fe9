#include "guard/search.h"

#include <limits.h>
#include <strings.h>

#include "base/name_reader.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/stir.h"
#include "guard/names.h"

/* They go by their names alone: code could put a marker file anywhere, to blind the next search. */
static const char *const dependency_trees[] = {
    "node_modules", "bower_components", "site-packages", "dist-packages", "__pycache__", ".mypy_cache",
    ".ruff_cache",  ".pnpm-store",      ".fingerprint",  ".tox",          ".nox",        NULL};

/* So many directories take longer than a thread's start. */
enum {
    READS_FOR_A_THREAD = 40,
    STATS_FOR_A_THREAD = 400
};

/* The entries by which a git directory is known. */
enum {
    HAS_HEAD = 1 << 0,
    HAS_OBJECTS = 1 << 1
};

bool is_in_dot_git(const char *path)
{
    for (const char *at = path; (at = strchr(at, '.')); at++)
        if ((at == path || at[-1] == '/') && strncasecmp(at, ".git", 4) == 0 && (!at[4] || at[4] == '/'))
            return true;
    return false;
}

static void add_lead(struct searched_dir *dir, const char *name, enum lead_kind kind)
{
    *array_push(dir->leads, dir->lead_count) =
        (struct lead){*name ? path_join(dir->path, name) : xstrdup(dir->path), kind};
}

static void forget_leads(struct searched_dir *dir)
{
    while (dir->lead_count)
        free(dir->leads[--dir->lead_count].path);
    free(dir->leads);
    dir->leads = NULL;
}

/* Takes over the path. */
static void add_dir(struct search *search, char *path)
{
    bool is_known = search->will_repeat && strmap_find(&search->known, path);
    bool is_wanted = !is_known && !str_is(path, search->skipped);
    bool fits = search->dir_count < SEARCH_DIRS_MAX && strlen(path) < PATH_MAX - NAME_MAX;
    if (is_wanted && !fits)
        search->is_partial = true;
    if (!is_wanted || !fits) {
        free(path);
        return;
    }
    if (search->will_repeat)
        strmap_put(&search->known, path);
    array_push(search->dirs, search->dir_count)->path = path;
}

/* Returns whether the entry is to be hidden whole, if at all, so that there is nothing to find in it. */
static bool add_credentials(struct searched_dir *dir, const char *name, bool is_dir)
{
    scoped_strv names = {0};
    credentials_named(name, is_dir, &names);
    for (size_t i = 0; i < names.count; i++)
        add_lead(dir, names.items[i], LEAD_CREDENTIALS);
    return strv_has(&names, name);
}

/* A volume such as ~/.cargo has only the second half of a name. */
static void add_credentials_of_root(struct searched_dir *root, const char *name)
{
    scoped_strv names = {0};
    credentials_named(name, true, &names);
    for (size_t i = 0; i < names.count; i++)
        if (strchr(names.items[i], '/'))
            add_lead(root, path_base(names.items[i]), LEAD_CREDENTIALS);
}

static unsigned char type_of(const struct name_reader *reader, const char *name)
{
    struct stat info;
    bool must_ask = reader->type == DT_UNKNOWN && fstatat(reader->dir, name, &info, AT_SYMLINK_NOFOLLOW) == 0;
    return must_ask ? IFTODT(info.st_mode) : reader->type;
}

/* This is asked of every entry, and the first letter settles nearly all. */
static unsigned sign_of(const char *name)
{
    if (name[0] != 'H' && name[0] != 'o' && name[0] != 'c')
        return 0;
    return str_is(name, "HEAD") ? HAS_HEAD : str_in(name, LIST("objects", "commondir")) ? HAS_OBJECTS : 0;
}

/* Returns the signs of a git directory that it has. */
static unsigned read_entries(struct search *search, struct searched_dir *dir, struct name_reader *reader,
                             bool is_gits)
{
    unsigned signs = 0;
    size_t entries_before = search->entries;
    for (const char *name; (name = name_reader_next(reader));) {
        if (entries_before + dir->entries >= SEARCH_ENTRIES_MAX) {
            search->is_partial = true;
            break;
        }
        dir->entries++;
        unsigned char type = type_of(reader, name);
        signs |= sign_of(name);
        if (type == DT_SOCK)
            add_lead(dir, name, LEAD_SOCKET);
        else if (name[0] == '.' && strcasecmp(name, ".git") == 0)
            add_lead(dir, name, LEAD_DOT_GIT);
        else if (!is_gits && add_credentials(dir, name, type == DT_DIR))
            continue;
        if (type == DT_DIR && (is_gits || !str_in(name, dependency_trees)))
            buf_add(&dir->below, name, strlen(name) + 1);
    }
    search->entries += dir->entries;
    return signs;
}

static int read_dir(struct search *search, struct searched_dir *dir, int root)
{
    search->entries -= dir->entries;
    dir->entries = 0;
    forget_leads(dir);
    scoped_fd fd = open_resolved(root, dir->path, O_RDONLY | O_DIRECTORY);
    if (fd < 0 && is_missing(errno))
        return 0;
    if (fd < 0 && errno != EACCES && errno != EPERM && errno != ENOTCONN)
        return -1;
    if (fd < 0) { /* or it is a FUSE mount of another user's, or one whose server is gone */
        add_lead(dir, "", LEAD_CLOSED);
        return 0;
    }
    bool is_dot_git = strcasecmp(*dir->path ? path_base(dir->path) : search->name, ".git") == 0;
    bool is_gits = is_dot_git || is_in_dot_git(dir->path) || str_is(search->name, ".git");
    struct name_reader reader;
    name_reader_start(&reader, fd);
    bool is_git_dir = read_entries(search, dir, &reader, is_gits) == (HAS_HEAD | HAS_OBJECTS) || is_dot_git;
    if (reader.failed)
        return -1;
    if (is_git_dir)
        add_lead(dir, "", LEAD_GIT_DIR);
    if (!*dir->path)
        add_credentials_of_root(dir, search->name);
    dir->kind = !is_git_dir ? DIR_PLAIN : is_gits ? DIR_OF_GIT : DIR_LIKE_GIT;
    return 0;
}

/* One that has changed in this tick of the clock can change again under the same time. */
static uint64_t stamp_of(int root, const char *path, int64_t tick)
{
    struct stat info;
    if (fstatat(root, path, &info, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT) < 0)
        return 0;
    return change_time(&info) + (info.st_ctim.tv_nsec ? 0 : 2 * SECOND) >= tick
               ? 0
               : stir_status(info.st_dev, &info);
}

/* Directories that are gone stay in the list, until there are too many of them. */
static void start_anew_if_sparse(struct search *search)
{
    enum {
        SLACK = 1000
    };
    size_t gone = 0;
    for (size_t i = 0; i < search->dir_count; i++)
        gone += !search->dirs[i].stamp && !search->dirs[i].entries;
    if (gone > search->dir_count / 2 + SLACK || (search->is_partial && gone > SLACK))
        search_free(search);
}

struct pass {
    struct search *search;
    int root;
    int64_t tick;
    atomic_int cause; /* of a failure */
};

static void visit(void *context, size_t index)
{
    struct pass *pass = context;
    struct searched_dir *dir = &pass->search->dirs[index];
    uint64_t stamp = pass->search->will_repeat ? stamp_of(pass->root, dir->path, pass->tick) : 0;
    if ((!stamp || stamp != dir->stamp) && read_dir(pass->search, dir, pass->root) < 0) {
        pass->cause = errno;
        stamp = 0;
    }
    dir->stamp = stamp;
}

/* Code can make any directory look like a git directory, but cannot give one of the host's that name. */
static void add_dirs_below(struct search *search, size_t index)
{
    const struct searched_dir dir = search->dirs[index];
    scoped_buf below = buf_take(&search->dirs[index].below);
    for (size_t at = 0; at < below.len; at += strlen(below.data + at) + 1) {
        const char *name = below.data + at;
        if (dir.kind == DIR_OF_GIT ? str_in(name, LIST("modules", "worktrees"))
                                   : dir.kind == DIR_PLAIN || !str_is(name, "objects"))
            add_dir(search, path_join(dir.path, name));
    }
}

int search_run(struct search *search, int root)
{
    struct pass pass = {search, root, clock_read(CLOCK_REALTIME_COARSE), 0};
    start_anew_if_sparse(search);
    if (!search->dir_count)
        add_dir(search, xstrdup(""));
    size_t share = search->dir_count > 1 ? STATS_FOR_A_THREAD : READS_FOR_A_THREAD;
    /* One level at a time, as the list must not move while threads work in it. */
    for (size_t first = 0, end; first < search->dir_count; first = end, share = READS_FOR_A_THREAD) {
        in_parallel(first, end = search->dir_count, share, visit, &pass);
        for (size_t i = first; i < end; i++)
            add_dirs_below(search, i);
    }
    errno = pass.cause;
    return errno ? -1 : 0;
}

void search_free(struct search *search)
{
    for (size_t i = 0; i < search->dir_count; i++) {
        forget_leads(&search->dirs[i]);
        free(search->dirs[i].path);
    }
    free(search->dirs);
    strmap_free(&search->known);
    *search = (struct search){search->name, search->skipped, search->will_repeat, .dirs = NULL};
}
