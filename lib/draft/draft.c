#include "draft/draft.h"

#include <limits.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "base/chain.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/scratch_dir.h"
#include "draft/keeper.h"
#include "draft/review.h"
#include "image/digest.h"
#include "image/store.h"
#include "spec/draft_link.h"
#include "workspace/session.h"

#define FORMAT "1\n"

enum {
    TRIES_MAX = 5000
};

static bool is_private(const char *folder)
{
    scoped_fd dir = open(folder, O_PATH | O_CLOEXEC);
    return dir >= 0 && is_session_dir(dir);
}

/* That of a private workspace lies beside it, and goes with it. */
static char *place_of(const char *folder, bool may_make)
{
    if (is_private(folder))
        return xasprintf("%s.draft", folder);
    scoped_store store = {0};
    if (store_open(&store) < 0 || (may_make && store.dir < 0 && store_prepare(&store) < 0))
        return NULL;
    if (may_make && mkdirat(store.dir, "drafts", 0700) < 0 && errno != EEXIST)
        return store_write_failed(&store, "drafts"), NULL;
    struct digest name = digest_of(folder, strlen(folder));
    return xasprintf("%s/drafts/%.32s", store.path, digest_hex(&name));
}

static int check_folder(const char *folder, struct stat *info)
{
    if (stat(folder, info) < 0 || !S_ISDIR(info->st_mode))
        return fail("only a directory can have a draft, and %s is none", folder);
    scoped_str table = mountinfo_read();
    struct mount_line line;
    for (char *cursor = table; table && mountinfo_next(&cursor, &line);)
        if (path_within(line.point, folder) && !str_is(line.point, folder))
            return fail("%s cannot have a draft, as a filesystem is mounted at %s; name a folder below or "
                        "beside that",
                        folder, line.point);
    return 0;
}

static int put_text(int dir, const char *name, const char *text)
{
    scoped_fd file = openat(dir, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return file < 0 || write_all(file, text, strlen(text)) < 0 ? -1 : 0;
}

/* The version comes last. Two processes that do this at once write the same. */
static int lay_out(const struct draft *draft, mode_t mode)
{
    if (!can_hold_changes(draft->dir))
        return fail("the filesystem of %s cannot hold a draft, as it is an overlay or has no user "
                    "attributes; set %s to a directory on a disk",
                    draft->path, is_private(draft->folder) ? "TMPDIR" : "KERN_HOME");
    if ((mkdirat(draft->dir, DRAFT_CHANGES, 0700) < 0 && errno != EEXIST) ||
        fchmodat(draft->dir, DRAFT_CHANGES, (mode & 01777) | 0700, 0) < 0 ||
        put_text(draft->dir, "folder", draft->folder) < 0 || put_text(draft->dir, "version", FORMAT) < 0)
        return fail("make the draft %s: %m", draft->path);
    return 0;
}

/* Returns whether it is laid out. A version is empty if the power was cut before it reached the disk. */
static int check_format(const struct draft *draft)
{
    char format[32] = "";
    if (read_small(draft->dir, "version", format, sizeof format) < 0 && errno != ENOENT)
        return fail("read %s/version: %m", draft->path);
    if (*format && !str_is(format, FORMAT))
        return fail("the draft of %s, in %s, has format %.*s, which this kern does not know; upgrade kern",
                    draft->folder, draft->path, (int)strcspn(format, "\n"), format);
    return *format && faccessat(draft->dir, DRAFT_CHANGES, F_OK, 0) == 0;
}

static int hold(struct draft *draft, const char *folder, bool may_make)
{
    struct stat info = {.st_mode = 0755};
    if (!(draft->folder = path_absolute(folder)))
        return fail("find %s: %m", folder);
    if ((may_make && check_folder(draft->folder, &info) < 0) ||
        !(draft->path = place_of(draft->folder, may_make)))
        return -1;
    /* Its last user may be removing it just now. */
    for (int tries = 0; draft->dir < 0; tries++) {
        if (may_make && mkdir(draft->path, 0700) < 0 && errno != EEXIST)
            return fail("make the draft %s: %m", draft->path);
        draft->dir = lock_named_dir(AT_FDCWD, draft->path, LOCK_SH);
        if (draft->dir < 0 && (errno != ENOENT || !may_make || tries == TRIES_MAX))
            return errno == ENOENT && !may_make ? 0 : fail("open the draft %s: %m", draft->path);
    }
    return check_format(draft) ?: lay_out(draft, info.st_mode) < 0 ? -1 : 1;
}

static void let_go(struct draft *draft)
{
    fd_drop(&draft->dir);
    free(draft->folder);
    free(draft->path);
    guards_free(&draft->guards);
    *draft = NO_DRAFT;
}

int draft_open(struct draft *draft, const char *folder, bool may_make)
{
    *draft = NO_DRAFT;
    int result = hold(draft, folder, may_make);
    if (result < 0 && draft->dir >= 0)
        rmdir(draft->path); /* if it has only just been made */
    if (result <= 0)
        let_go(draft);
    return result;
}

static int take_guards(struct draft *draft)
{
    scoped_fd file = draft_link_ask(draft->keeper, ASK_REFRESH);
    scoped_buf packed = {0};
    if (file < 0 || read_all(file, &packed, SIZE_MAX) < 0)
        return -1;
    guards_free(&draft->guards);
    draft->guards = guards_unpack(&(const char *){packed.data});
    return 0;
}

int draft_refresh(struct draft *draft)
{
    /* A keeper ends when its last user has left, and another process may be starting the next. */
    for (int tries = 0; tries < TRIES_MAX; nap(tries++ ? MS : 0)) {
        if (draft->keeper < 0 && (draft->keeper = draft_link_connect(draft->path)) < 0 &&
            draft_keeper_start(draft) < 0)
            return -1;
        if (draft->keeper < 0)
            continue;
        if (take_guards(draft) == 0 &&
            (draft->view >= 0 || (draft->view = draft_link_ask(draft->keeper, ASK_MOUNT)) >= 0))
            return 0;
        if (errno != ECONNRESET && errno != EPIPE)
            break;
        fd_drop(&draft->keeper);
        fd_drop(&draft->view);
    }
    return fail("mount the draft of %s: %m", draft->folder);
}

void draft_lend(const struct draft *draft, struct volume *volume)
{
    volume->draft = draft->path;
    volume->view = draft->view;
    guards_free(&volume->guards);
    volume->guards = guards_copy(&draft->guards);
}

bool draft_is_mounted(const struct draft *draft)
{
    scoped_fd lock = lock_file(draft->dir, KEEPER_LOCK, LOCK_SH | LOCK_NB);
    return lock < 0;
}

int draft_lock_writing(const struct draft *draft, int how)
{
    return lock_file(draft->dir, WRITING_LOCK, how);
}

/* The keeper closes its end at once if it has other users, and otherwise by ending. */
static void leave_keeper(struct draft *draft)
{
    fd_drop(&draft->view);
    if (draft->keeper >= 0 && shutdown(draft->keeper, SHUT_WR) == 0)
        wait_readable(draft->keeper, 5 * SECOND);
    fd_drop(&draft->keeper);
}

/* Returns how many changes it is left with, if that is asked for or it has no other user. */
static size_t leave(struct draft *draft, bool counts)
{
    if (draft->dir < 0)
        return 0;
    struct error callers = *error_recorded();
    leave_keeper(draft);
    /* Of two who leave at once, each has let go before it asks, so one of them is the last. */
    flock(draft->dir, LOCK_UN);
    scoped_fd alone = lock_named_dir(AT_FDCWD, draft->path, LOCK_EX | LOCK_NB);
    scoped_entries entries = {0};
    bool is_read = (alone >= 0 || counts) &&
                   entries_read(draft, alone >= 0 ? READ_THOROUGHLY : READ_QUICKLY, &entries) == 0;
    size_t count = review_count(draft, &entries);
    if (alone >= 0 && is_read && !entries.is_partial && !count)
        remove_tree(AT_FDCWD, draft->path);
    let_go(draft);
    error_record(&callers);
    return count;
}

void draft_close(struct draft *draft)
{
    leave(draft, false);
}

void draft_close_aloud(struct draft *draft)
{
    scoped_buf folder = {0};
    if (draft->dir >= 0 && !is_private(draft->folder))
        shell_quote(&folder, draft->folder);
    size_t count = leave(draft, folder.len);
    if (!count || !folder.len)
        return;
    say_as("kern");
    say("the draft of %s has %zu change%s; see kern draft diff %s, then apply or discard", folder.data, count,
        count > 1 ? "s" : "", folder.data);
}

int drafts_list(struct strv *folders)
{
    scoped_store store = {0};
    if (store_open(&store) < 0)
        return -1;
    scoped_dir listing = store.dir < 0 ? NULL : dir_open(store.dir, "drafts");
    for (struct dirent *entry; (entry = dir_next(listing));) {
        scoped_buf folder = {0};
        scoped_str file = xasprintf("drafts/%s/folder", entry->d_name);
        if (read_file(store.dir, file, &folder, PATH_MAX) == 0 && folder.len)
            strv_add(folders, folder.data);
    }
    return 0;
}
