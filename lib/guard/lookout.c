#include "guard/lookout.h"

#include <inttypes.h>
#include <linux/openat2.h>

#include "base/path.h"
#include "base/session_root.h"
#include "base/stir.h"
#include "guard/round.h"
#include "spec/wording.h"

struct lookout *lookout_new(const char *source, const char *session, bool will_repeat)
{
    struct lookout *lookout = xcalloc(1, sizeof *lookout);
    if (!(lookout->source = path_absolute(source))) {
        free(lookout);
        return error_set("find %s: %m", source), error_concerns(KEY(volumes)), NULL;
    }
    lookout->marks = session ? path_join(session, "own") : NULL;
    lookout->sessions = session_root_pin(lookout->source);
    lookout->search =
        (struct search){path_base(lookout->source), lookout->sessions, will_repeat, .dirs = NULL};
    return lookout;
}

void lookout_free(struct lookout *lookout)
{
    if (!lookout)
        return;
    search_free(&lookout->search);
    strmap_free(&lookout->hosts);
    strmap_free(&lookout->examined);
    guards_free(&lookout->last);
    free(lookout->source);
    free(lookout->marks);
    free(lookout->sessions);
    free(lookout);
}

char *round_follow(const struct round *round, const char *path, struct strv *links)
{
    scoped_str reached = path_follow(round->lookout->source, path, links);
    const char *inside = reached ? path_below(reached, round->lookout->source) : path;
    return inside ? xstrdup(inside) : NULL;
}

static bool holds_hosts_files(const struct lookout *lookout, const char *path)
{
    for (size_t i = 0; i < lookout->hosts.room; i++)
        if (lookout->hosts.slots[i].key && path_within(lookout->hosts.slots[i].key, path))
            return true;
    return false;
}

bool round_is_own(struct round *round, const char *path, bool by_birth)
{
    const struct lookout *lookout = round->lookout;
    struct stat info;
    if (!lookout->marks || fstatat(round->root, path, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    uint64_t stamp = by_birth ? stir_birth(info.st_dev, round->root, path) : stir_status(info.st_dev, &info);
    scoped_str mark = xasprintf("%s/%" PRIx64, lookout->marks, stamp);
    if (access(mark, F_OK) == 0)
        return true;
    int64_t changed = change_time(&info) + (info.st_ctim.tv_nsec ? 0 : 2 * SECOND);
    if (!round->busy_since || changed < round->busy_since || holds_hosts_files(lookout, path))
        return false;
    mkdir(lookout->marks, 0700);
    return mknod(mark, S_IFREG | 0600, 0) == 0 || errno == EEXIST;
}

struct guard *round_add(struct round *round, const char *path, enum guard_kind kind, const struct strv *links)
{
    for (size_t i = 0; links && i < links->count; i++)
        if (path_within(links->items[i], round->lookout->source))
            round_add(round, path_below(links->items[i], round->lookout->source), GUARD_LINK, NULL);
    struct stat info = {0};
    fstatat(round->root, path, &info, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
    /* A mount is lost when the host unlinks its name, even if the same file is back there. These directories
     * change all the time, and cannot be unlinked while they hold anything. */
    bool is_busy = S_ISDIR(info.st_mode) && kind >= GUARD_SESSIONS;
    struct guard *guard = array_push(round->guards.items, round->guards.count);
    *guard = (struct guard){
        xstrdup(path),
        .is = {kind, info.st_mode, -1, is_busy ? stir_birth(0, round->root, path) : stir_status(0, &info)}};
    return guard;
}

static void judge_closed(struct round *round, const char *path)
{
    struct stat info;
    if (fstatat(round->root, path, &info, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0 &&
        info.st_uid == geteuid() && !round_is_own(round, path, false))
        round_add(round, path, GUARD_CLOSED, NULL);
}

static void judge(struct round *round, const struct lead *lead)
{
    if (lead->kind == LEAD_CREDENTIALS)
        judge_credentials(round, lead->path);
    else if (lead->kind == LEAD_DOT_GIT)
        judge_dot_git(round, lead->path);
    else if (lead->kind == LEAD_GIT_DIR)
        judge_git_dir(round, lead->path);
    else if (lead->kind == LEAD_CLOSED)
        judge_closed(round, lead->path);
    else if (!round_is_own(round, lead->path, true))
        round_add(round, lead->path, GUARD_SOCKET, NULL);
}

static int guard_order(const void *a, const void *b)
{
    const struct guard *left = a, *right = b;
    int by_path = strcmp(left->path, right->path), by_kind = (int)left->is.kind - (int)right->is.kind;
    return by_path ? by_path : by_kind ? by_kind : (int)right->text.len - (int)left->text.len;
}

/* Keeps the strictest for each path, and none that one above it makes needless. */
static struct guards take_needed(struct guards *all)
{
    struct guards needed = {.is_partial = all->is_partial};
    if (all->count)
        qsort(all->items, all->count, sizeof *all->items, guard_order);
    each_item (guard, all) {
        const struct guard *above = guards_find(&needed, guard->path);
        if (guards_at(&needed, guard->path) || (above && (guard_hides(above) || !guard_hides(guard))))
            continue;
        *array_push(needed.items, needed.count) =
            (struct guard){str_take(&guard->path), buf_take(&guard->text), guard->is};
    }
    guards_free(all);
    return needed;
}

static void remember(struct lookout *lookout, const struct guards *guards, bool is_idle)
{
    guards_free(&lookout->last);
    lookout->last = guards_copy(guards);
    if (is_idle)
        strmap_free(&lookout->hosts);
    for (size_t i = 0; i < guards->count; i++)
        strmap_put(&lookout->hosts, guards->items[i].path);
}

int lookout_look(struct lookout *lookout, int64_t busy_since, struct guards *guards)
{
    struct search *search = &lookout->search;
    scoped_fd root = open_restricted(AT_FDCWD, lookout->source, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    struct round round = {lookout, root, busy_since, .checkout = NULL};
    /* If it is a file, there is nothing to guard. A sandbox's box says why its volume cannot be had. */
    bool is_no_matter =
        root < 0 && (errno == ENOTDIR || errno == ENOENT || (errno == ELOOP && search->will_repeat));
    if (root < 0 ? !is_no_matter : search_run(search, root) < 0)
        return fail_about(KEY(volumes), "search %s for credentials: %m", lookout->source);
    for (size_t i = 0; root >= 0 && i < search->dir_count; i++)
        for (size_t lead = 0; lead < search->dirs[i].lead_count; lead++)
            if (!(round.guards.is_partial = round.guards.count >= GUARDS_MAX))
                judge(&round, &search->dirs[i].leads[lead]);
    if (root >= 0)
        judge_outer_checkout(&round);
    if (root >= 0 && lookout->sessions) {
        free(session_root_pin(lookout->source)); /* it may have been removed */
        round_add(&round, lookout->sessions, GUARD_SESSIONS, NULL);
    }
    round.guards.is_partial |= search->is_partial;
    free(round.checkout);
    git_index_free(&round.index);
    guards_free(guards);
    *guards = take_needed(&round.guards);
    if (search->will_repeat)
        remember(lookout, guards, !busy_since);
    return 0;
}

bool volume_is_searched(const struct volume *volume)
{
    return volume->source && !volume->is_private && !volume->is_draft && !volume->is_installation;
}

int guards_search(const char *source, struct guards *guards)
{
    struct lookout *lookout = lookout_new(source, NULL, false);
    int result = lookout ? lookout_look(lookout, 0, guards) : -1;
    lookout_free(lookout);
    return result;
}

int volumes_guard(struct volumes *volumes)
{
    each_item (volume, volumes)
        if (volume_is_searched(volume) && guards_search(volume->source, &volume->guards) < 0)
            return -1;
    return 0;
}
