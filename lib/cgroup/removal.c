#include "cgroup/removal.h"

#include <signal.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/procs.h"

#define PATIENCE (10 * SECOND)

/* Lists the cgroups below one. A DIR would need the heap. */
struct children {
    int dir;
    size_t at, len;
    _Alignas(uint64_t) char entries[4096];
};

static const char *next_child(struct children *list)
{
    struct entry {
        uint64_t inode, offset;
        unsigned short len;
        unsigned char type;
        char name[];
    };
    for (;;) {
        if (list->at == list->len) {
            long got = syscall(SYS_getdents64, list->dir, list->entries, sizeof list->entries);
            if (got <= 0)
                return NULL;
            list->at = 0;
            list->len = (size_t)got;
        }
        const struct entry *entry = (const void *)(list->entries + list->at);
        list->at += entry->len;
        if (entry->type == DT_DIR && entry->name[0] != '.')
            return entry->name;
    }
}

static int open_cgroup(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* v1 has only the list, which races with fork: callers repeat until the cgroup is empty. */
static void kill_members(int dir)
{
    char list[4096];
    if (write_small(dir, "cgroup.kill", "1") == 0 || read_small(dir, "cgroup.procs", list, sizeof list) <= 0)
        return;
    long pid;
    for (char *at = list; (pid = strtol(at, &at, 10)) > 0 && *at == '\n';)
        kill((pid_t)pid, SIGKILL);
}

/* A run inside this one makes its cgroup beneath, so this goes down. */
static int remove_once(int parent, const char *name, bool by_force)
{
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return 0;
    scoped_fd dir = open_cgroup(parent, name);
    struct children below = {.dir = dir};
    if (by_force)
        kill_members(dir);
    for (const char *child; (child = next_child(&below));)
        remove_once(dir, child, by_force);
    return unlinkat(parent, name, AT_REMOVEDIR);
}

static int remove_patiently(int parent, const char *name)
{
    int64_t give_up = now() + PATIENCE;
    for (int64_t pause = MS / 10; remove_once(parent, name, true) < 0; pause += pause / 4) {
        if (errno != EBUSY || now() > give_up)
            return -1;
        nap(pause);
    }
    return 0;
}

bool cgroup_try_remove(struct cgroup *cgroup)
{
    for (; cgroup->dir_count; cgroup->dir_count--) {
        struct cgroup_dir *dir = &cgroup->dirs[cgroup->dir_count - 1];
        if (remove_once(dir->parent, cgroup->name, true) < 0)
            return false;
        fd_drop(&dir->fd);
    }
    fd_drop(&cgroup->oom_events);
    return true;
}

int cgroup_abandon(struct cgroup *cgroup)
{
    while (cgroup->dir_count)
        fd_drop(&cgroup->dirs[--cgroup->dir_count].fd);
    fd_drop(&cgroup->oom_events);
    return fail("remove cgroup %s: %m; the next run tries again", cgroup->name);
}

int cgroup_remove(struct cgroup *cgroup)
{
    while (!cgroup_try_remove(cgroup))
        if (remove_patiently(cgroup->dirs[cgroup->dir_count - 1].parent, cgroup->name) < 0)
            return cgroup_abandon(cgroup);
    return 0;
}

static void visit_site(const struct cgroup_site *site, enum cap cap,
                       void (*visit)(const struct cgroup_site *site, int parent, const char *name))
{
    scoped_fd parent = open_cgroup(site->parents[cap], ".");
    struct children cgroups = {.dir = parent};
    for (const char *name; (name = next_child(&cgroups));)
        visit(site, parent, name);
}

static void remove_if_own(const struct cgroup_site *site, int parent, const char *name)
{
    if (str_after(name, site->prefix))
        remove_patiently(parent, name);
}

void cgroup_site_clear(const struct cgroup_site *site)
{
    for (enum cap cap = 0; (int)cap < CGROUP_CAPS; cap++)
        if (cgroup_site_has_new_parent(site, cap))
            visit_site(site, cap, remove_if_own);
}

/* The pid in the name covers the moment between its maker's mkdir and its lock. The lock covers a maker in
 * another PID namespace. One that was killed can stay a zombie for long, which its pidfd shows. */
static void remove_if_abandoned(const struct cgroup_site *site, int parent, const char *name)
{
    const char *number = str_after(name, CGROUP_NAME_PREFIX);
    char *end = NULL;
    long maker = number && !str_after(name, site->prefix) ? strtol(number, &end, 10) : 0;
    if (maker <= 0 || *end != '-' || end[1 + strspn(end + 1, "0123456789abcdef")])
        return;
    scoped_fd pidfd = pidfd_of((pid_t)maker);
    bool dead = pidfd < 0 ? errno == ESRCH : wait_readable(pidfd, 0) > 0;
    scoped_fd dir = dead ? open_cgroup(parent, name) : -1;
    if (dir >= 0 && flock(dir, LOCK_EX | LOCK_NB) == 0)
        remove_once(parent, name, false);
}

void cgroup_site_sweep(const struct cgroup_site *site, unsigned own_count)
{
    struct stat info;
    /* A directory has two links, and one for each directory in it. Most often there is nothing to list. */
    for (enum cap cap = 0; (int)cap < CGROUP_CAPS; cap++)
        if (cgroup_site_has_new_parent(site, cap) &&
            (fstat(site->parents[cap], &info) < 0 || info.st_nlink != 2 + own_count))
            visit_site(site, cap, remove_if_abandoned);
}

void cgroup_sweep(void)
{
    struct cgroup_site site;
    cgroup_site_find(&site);
    cgroup_site_sweep(&site, 0);
}
