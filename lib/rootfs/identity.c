#include "rootfs/identity.h"

#include "base/accounts.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "spec/wording.h"

/* Whether the image has no such file that the box could read. Any other error is the host's, and taking it
 * for an empty file would give the user another group and home. */
static bool is_absent(int cause)
{
    return cause == ENOENT || cause == ENOTDIR || cause == ELOOP || cause == ENAMETOOLONG ||
           cause == EACCES || cause == EINVAL || cause == ENXIO;
}

static int read_accounts(int root, const char *path, const char *builtin, struct buf *into)
{
    buf_add(into, builtin, root < 0 ? strlen(builtin) : 0);
    scoped_fd fd = root < 0 ? -1 : open_regular_in_root(root, path);
    if (root < 0 || (fd < 0 && is_absent(errno)))
        return 0;
    return fd < 0 || read_all(fd, into, ACCOUNTS_FILE_MAX) < 0 ? fail("read the image's %s: %m", path) : 0;
}

/* Returns 1 if the file has a line for it, and 0 for a number that it lacks. */
static int look_up(const char *file, const char *kind, const char *text, struct account *account)
{
    int64_t id = -1;
    bool numeric = *text && !text[strspn(text, "0123456789")];
    if (numeric && parse_count(text, ID_MAX, &id) < 0)
        return fail("%s %s: %s", kind, text, last_error());
    if (account_find(file, numeric ? NULL : text, id, account))
        return 1;
    account->id = id;
    return numeric ? 0
                   : fail_about(KEY(user),
                                "the image has no %s named '%s'; give %s a number, or a name that it has",
                                kind, text, WORD(user));
}

static void end_line(struct buf *file)
{
    /* The box gets the file as far as its first NUL, so a line added after that would be lost. */
    file->len = strlen(file->data);
    buf_add(file, "\n", file->len && file->data[file->len - 1] != '\n');
}

int identity_resolve(struct identity *identity, int root, const char *user)
{
    *identity = (struct identity){0};
    struct buf *passwd = &identity->passwd, *group = &identity->group;
    if (read_accounts(root, "/etc/passwd",
                      "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/sh\n",
                      passwd) < 0 ||
        read_accounts(root, "/etc/group", "root:x:0:\nnogroup:x:65534:\n", group) < 0)
        return -1;
    scoped_str words = xstrdup(user ? user : "0");
    char *group_word = words;
    const char *user_word = strsep(&group_word, ":");
    scoped_account account = {0};
    scoped_account team = {0};
    int known_user = look_up(passwd->data, "user", user_word, &account);
    if (known_user < 0)
        return -1;
    scoped_str primary = xasprintf("%lld", (long long)account.group);
    int known_group = look_up(group->data, "group", group_word ? group_word : primary, &team);
    if (known_group < 0)
        return -1;
    long long uid = identity->uid = account.id, gid = identity->gid = team.id;
    identity->home = xstrdup(known_user && *account.home ? account.home : uid ? "/tmp" : "/root");

    /* Many programs give up when getpwuid finds nothing. */
    end_line(passwd);
    end_line(group);
    if (!known_user)
        buf_printf(passwd, "%s:x:%lld:%lld::%s:/bin/sh\n", uid ? "kern" : "root", uid, gid, identity->home);
    else if (root >= 0)
        buf_free(passwd);
    if (!known_group)
        buf_printf(group, "%s:x:%lld:\n", gid ? "kern" : "root", gid);
    else if (root >= 0)
        buf_free(group);
    return 0;
}
