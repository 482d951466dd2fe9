#include "base/id_map.h"

#include <sched.h>

#include "base/fd.h"

int map_ids(int proc, struct ids inner, struct ids outer)
{
    scoped_fd self = openat(proc, "self", O_PATH | O_CLOEXEC);
    /* The kernel wants setgroups denied first: shedding a group can lift a rule that denies it something. */
    if (self < 0 || write_small(self, "uid_map", "%u %u 1", inner.uid, outer.uid) < 0 ||
        write_small(self, "setgroups", "deny") < 0)
        return -1;
    return write_small(self, "gid_map", "%u %u 1", inner.gid, outer.gid);
}

int enter_user_namespace(int proc, struct ids inner)
{
    struct ids outer = {geteuid(), getegid()};
    return unshare(CLONE_NEWUSER) < 0 ? -1 : map_ids(proc, inner, outer);
}
