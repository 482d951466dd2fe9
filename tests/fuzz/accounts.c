/* The input is --user on its first line, and then an image's /etc/passwd, which is its /etc/group too. */
#include "base/accounts.h"

#include "base/fd.h"
#include "base/path.h"
#include "fuzz.h"
#include "rootfs/identity.h"

/* getpwuid in the box must find the one id that is mapped. */
static void require_listed(const struct buf *generated, const char *own, int64_t id)
{
    scoped_account account = {0};
    REQUIRE(id >= 0 && id <= ID_MAX &&
            account_find(generated->len ? generated->data : own, NULL, id, &account));
}

void fuzz_one(const char *text, size_t len)
{
    scoped_str user = xstrndup(text, strcspn(text, "\n"));
    const char *file = text + strlen(user);
    int root = jail_enter();
    scoped_fd etc = make_dirs(root, "etc", 0755);
    REQUIRE(create_file(etc, "passwd", 0644, file, len - strlen(user)) == 0 &&
            symlinkat("/etc/passwd", etc, "group") == 0);
    struct identity identity;
    if (SUCCEEDS(identity_resolve(&identity, root, user))) {
        require_listed(&identity.passwd, file, identity.uid);
        require_listed(&identity.group, file, identity.gid);
        REQUIRE(*identity.home);
    }
    free(identity.home);
    buf_free(&identity.passwd);
    buf_free(&identity.group);
    jail_leave(root);
}
