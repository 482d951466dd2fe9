/* A file with a name of credentials is hidden, unless it has none or git has its contents anyway. If git has
 * other contents for it, the box gets those, so that git there sees no change. */
#include "base/path.h"
#include "base/stir.h"
#include "base/units.h"
#include "git/program.h"
#include "guard/names.h"
#include "guard/round.h"

#define FILE_MAX (4 * MIB)

/* The checkout that a path lies in, if the box can see its .git. */
struct checkout {
    int len; /* of its path from the root, or -1 */
    char *path;
    const char *inner; /* the rest */
    bool is_known;
    struct repository repository;
};

static void checkout_free(struct checkout *checkout)
{
    free(checkout->path);
    repository_free(&checkout->repository);
}

static struct checkout find_checkout(const struct round *round, const char *path)
{
    for (int len = (int)strlen(path) - 1; len >= 0; len--) {
        scoped_str dot_git =
            len && path[len] != '/' ? NULL : xasprintf("%.*s%s.git", len, path, len ? "/" : "");
        if (!dot_git || faccessat(round->root, dot_git, F_OK, 0) < 0)
            continue;
        const char *source = round->lookout->source;
        struct checkout found = {len, xasprintf("%s%s%.*s", source, len ? "/" : "", len, path),
                                 path + len + (len > 0), .is_known = false};
        found.is_known = repository_find(found.path, source, &found.repository);
        return found;
    }
    return (struct checkout){.len = -1};
}

static bool is_tracked(struct round *round, const struct checkout *checkout, struct git_id *id)
{
    if (!checkout->is_known)
        return false;
    if (!str_is(round->checkout, checkout->path)) {
        free(round->checkout);
        git_index_free(&round->index);
        round->checkout = xstrdup(checkout->path);
        round->index = git_index_read(&checkout->repository);
    }
    return git_index_find(&round->index, checkout->inner, id);
}

/* Git may have given its lines other ends. */
static bool is_blob(const struct buf *text, const struct git_id *id)
{
    scoped_buf plain = {0};
    for (size_t i = 0; i < text->len; i++)
        buf_add(&plain, text->data + i, text->data[i] != '\r' || text->data[i + 1] != '\n');
    struct git_id exact = git_id_of_blob(text, id->len), converted = git_id_of_blob(&plain, id->len);
    return git_id_equal(&exact, id) || git_id_equal(&converted, id);
}

/* Returns whether the file needs a guard, and then fills in its kind and text. */
static bool examine_file(struct round *round, const char *name, const struct checkout *checkout,
                         struct guard *guard)
{
    struct git_id id;
    scoped_buf text = {0};
    bool is_read = read_regular(round->root, guard->path, &text, FILE_MAX) == 0;
    if (is_read && credentials_are_absent(path_base(name), &text))
        return false;
    if (!is_tracked(round, checkout, &id))
        return true;
    if (is_read && is_blob(&text, &id))
        return false;
    bool has_blob =
        git_read_blob(&checkout->repository, &id, &guard->text) == 0 && is_blob(&guard->text, &id);
    guard->is.kind = has_blob ? GUARD_COMMITTED : GUARD_TRACKED;
    if (!has_blob)
        buf_free(&guard->text);
    return true;
}

/* An index can be large, so it is read again only when it or the file has changed. */
static void judge_file(struct round *round, const char *name, const char *path, const struct stat *info,
                       const struct checkout *checkout, const struct strv *links)
{
    struct lookout *lookout = round->lookout;
    scoped_str index = checkout->is_known ? path_join(checkout->repository.dir, "index") : NULL;
    uint64_t stamp = stir_contents(stir_status(0, info), AT_FDCWD, index ?: "", 0);
    bool is_settled = change_time(info) < clock_read(CLOCK_REALTIME_COARSE);
    const struct guard *last = guards_at(&lookout->last, path);
    struct strmap_entry *seen = strmap_put(&lookout->examined, name);
    struct guard found = {(char *)path, .is.kind = GUARD_CREDENTIALS};
    if ((uint64_t)seen->number != stamp || (seen->extra && !last)) {
        seen->extra = examine_file(round, name, checkout, &found);
        seen->number = is_settled ? (int64_t)stamp : 0;
    } else if (seen->extra) {
        found.is.kind = last->is.kind;
        buf_add(&found.text, last->text.data, last->text.len);
    }
    if (!seen->extra)
        return;
    struct guard *guard = round_add(round, path, found.is.kind, links);
    guard->text = found.text;
    guard->is.checkout_len = checkout->len;
}

static void judge_path(struct round *round, const char *name, const char *path, const struct strv *links);

static void judge_entries(struct round *round, const char *path, const struct strv *links)
{
    scoped_strv entries = {0};
    DIR *listing = dir_open(round->root, path);
    if (!listing)
        round_add(round, path, GUARD_CREDENTIALS, links);
    for (struct dirent *entry; (entry = dir_next(listing));)
        strv_add_owned(&entries, path_join(path, entry->d_name));
    dir_drop(&listing);
    for (size_t i = 0; i < entries.count && round->guards.count < GUARDS_MAX; i++)
        judge_path(round, entries.items[i], entries.items[i], links);
}

static void judge_path(struct round *round, const char *name, const char *path, const struct strv *links)
{
    struct stat info = {0};
    struct git_id id;
    /* One that cannot be examined is hidden. If its directory is closed, the box covers that. */
    if (fstatat(round->root, path, &info, AT_SYMLINK_NOFOLLOW) < 0
            ? is_missing(errno)
            : S_ISLNK(info.st_mode) || round_is_own(round, path, false))
        return;
    __attribute__((cleanup(checkout_free))) struct checkout checkout = find_checkout(round, path);
    if (S_ISREG(info.st_mode))
        judge_file(round, name, path, &info, &checkout, links);
    else if (S_ISDIR(info.st_mode) && is_tracked(round, &checkout, &id)) /* such as .docker/Dockerfile */
        judge_entries(round, path, links);
    else
        round_add(round, path, GUARD_CREDENTIALS, links)->is.checkout_len = checkout.len;
}

void judge_credentials(struct round *round, const char *name)
{
    scoped_strv links = {0};
    scoped_str path = round_follow(round, name, &links);
    struct stat info;
    if (!path || !*path || (links.count && round_is_own(round, name, false)))
        return;
    /* A link to a virtual environment. */
    if (links.count && is_dotenv(path_base(name)) && fstatat(round->root, path, &info, 0) == 0 &&
        S_ISDIR(info.st_mode))
        return;
    judge_path(round, name, path, &links);
}
