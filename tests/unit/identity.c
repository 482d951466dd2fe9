#include "rootfs/identity.h"

#include <stdio.h>

#include "base/fd.h"
#include "base/path.h"
#include "check.h"

TEST(an_added_account_survives_a_nul_in_the_images_file)
{
    static const char passwd[] = "root:x:0:0::/root:/bin/sh\n\0\0";
    scoped_str top = xasprintf("%s/identity.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir);
    scoped_fd root = open(mkdtemp(top), O_PATH | O_CLOEXEC);
    scoped_fd etc = make_dirs(root, "etc", 0755);
    CHECK(create_file(etc, "passwd", 0644, passwd, sizeof passwd) == 0);
    struct identity identity;
    CHECK(identity_resolve(&identity, root, "7") == 0);
    CHECK_TEXT(identity.passwd.data, "root:x:0:0::/root:/bin/sh\nkern:x:7:0::/tmp:/bin/sh\n");
    free(identity.home);
    buf_free(&identity.passwd);
    buf_free(&identity.group);
    CHECK(remove_tree(AT_FDCWD, top) == 0);
}
