#include "cgroup/leaf.h"

#include "base/fd.h"

/* The OOM killer then takes the whole of one call, and not the whole box. */
static int group_by_leaf(int box, int leaf)
{
    return write_small(box, "memory.oom.group", "0") < 0 ||
                   write_small(box, "cgroup.subtree_control", "+memory") < 0
               ? -1
               : write_small(leaf, "memory.oom.group", "1");
}

static int make(struct cgroup_leaf *leaf, const struct cgroup *box, size_t number)
{
    int memory = box->by_cap[CAP_MEMORY];
    bool is_v2 = box->driver == &cgroup2_driver;
    scoped_str name = xasprintf("call-%zu", number);
    if (memory >= 0 && ((mkdirat(memory, name, 0755) < 0 && errno != EEXIST) ||
                        (leaf->dir = openat(memory, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
                        (is_v2 && group_by_leaf(memory, leaf->dir) < 0)))
        return -1;
    for (size_t i = 0; i < box->dir_count; i++) {
        int dir = box->dirs[i].fd == memory ? leaf->dir : box->dirs[i].fd;
        int door = openat(dir, box->driver->members_file, O_WRONLY | O_CLOEXEC);
        if (door < 0)
            return -1;
        leaf->doors.fds[leaf->doors.count++] = door;
        leaf->birthplace = is_v2 ? dir : -1;
    }
    return 0;
}

int cgroup_leaf_open(struct cgroup_leaf *leaf, const struct cgroup *box, size_t number)
{
    *leaf = (struct cgroup_leaf){.dir = -1, .birthplace = -1};
    if (make(leaf, box, number) == 0)
        return 0;
    cgroup_leaf_close(leaf);
    return fail("make the call's cgroup: %m");
}

bool cgroup_leaf_has_lost_one(struct cgroup_leaf *leaf, const struct cgroup *box)
{
    int64_t before = leaf->kills,
            kills = cgroup_number(leaf->dir,
                                  box->driver == &cgroup2_driver ? "memory.events" : "memory.oom_control",
                                  "oom_kill");
    leaf->kills = kills > before ? kills : before;
    return kills > before;
}

void cgroup_leaf_close(struct cgroup_leaf *leaf)
{
    fd_drop(&leaf->dir);
    while (leaf->doors.count)
        fd_drop(&leaf->doors.fds[--leaf->doors.count]);
}
