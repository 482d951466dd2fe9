#include "base/scratch_dir.h"

#include "scratch.h"

TEST(only_a_scratch_directory_is_removed_as_one)
{
    scoped_scratch scratch = scratch_make();
    CHECK(create_file(scratch.dir, "file", 0600, "", 0) == 0 && mkdirat(scratch.dir, "dir", 0700) == 0 &&
          mkdirat(scratch.dir, "kern-root.mine", 0700) == 0);
    for (const char *const *name = LIST("file", "dir", "kern-root.mine"); *name; name++) {
        int fd = openat(scratch.dir, *name, O_RDONLY | O_CLOEXEC);
        scratch_dir_remove(&fd);
        CHECK((faccessat(scratch.dir, *name, F_OK, 0) < 0) == str_is(*name, "kern-root.mine"));
    }
}
