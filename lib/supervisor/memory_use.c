#include "supervisor/memory_use.h"

#include <stdio.h>
#include <sys/param.h>
#include <sys/statfs.h>

#include "base/fd.h"
#include "base/units.h"

static int64_t kib_of(const char *text, const char *key)
{
    int64_t value = keyed_number(text, key);
    return value < 0 ? 0 : value * KIB;
}

static int64_t tmpfs_use(const struct memory_stores *stores)
{
    int64_t total = 0;
    struct statfs info;
    /* tmpfs itself reckons an inode at 1 KiB of kernel memory. */
    for (size_t i = 0; i < stores->tmpfs_count; i++)
        if (fstatfs(stores->tmpfs[i], &info) == 0)
            total += (int64_t)(info.f_blocks - info.f_bfree) * info.f_bsize +
                     (int64_t)(info.f_files - info.f_ffree) * KIB;
    return total;
}

static struct memory_use resident(const struct proc *proc)
{
    char text[8192];
    proc_read(proc->thread, "status", text, sizeof text);
    return (struct memory_use){kib_of(text, "RssAnon:") + kib_of(text, "VmSwap:"), kib_of(text, "RssShmem:"),
                               kib_of(text, "RssFile:")};
}

struct memory_use memory_estimate(const struct procs *procs)
{
    struct memory_use sum = {0};
    for (size_t i = 1; i < procs->count; i++) {
        struct memory_use one = resident(&procs->items[i]);
        sum.private += one.private;
        sum.shared += one.shared;
        sum.mapped = MAX(sum.mapped, one.mapped);
    }
    return sum;
}

static int64_t segment_use(int segments)
{
    enum {
        RSS_COLUMN = 15
    };
    scoped_buf table = {0};
    if (segments < 0 || lseek(segments, 0, SEEK_SET) < 0 || read_all(segments, &table, 4 * MIB) < 0)
        return 0;
    int64_t total = 0;
    for (char *at = table.data; (at = strchr(at, '\n')) && *++at;)
        for (int column = 1; column <= RSS_COLUMN + 1; column++) { /* the next one is swap */
            int64_t value = strtoll(at, &at, 10);
            total += column >= RSS_COLUMN ? value : 0;
        }
    return total;
}

int64_t memory_stored(const struct memory_stores *stores)
{
    return tmpfs_use(stores) + segment_use(stores->segments);
}

/* `heading` is a mapping's first line in smaps. */
static bool is_only_mapped(const char *heading, const struct fd_memory *fds)
{
    char *at = (char *)heading;
    const char *access = strchrnul(heading, ' ');
    for (int column = 0; column < 4; column++)
        at = strchrnul(at + (*at != '\0'), ' ');
    uint64_t inode = strtoull(at, &at, 10);
    const char *name = at + strspn(at, " ");
    return strlen(access) > 4 && access[4] == 's' &&
           (str_after(name, "/dev/zero") || str_after(name, "[anon_shmem:") ||
            (str_after(name, "/memfd:") && !fd_memory_has_memfd(fds, inode)));
}

static int64_t only_mapped(const struct proc *proc, const struct fd_memory *fds)
{
    scoped_str path = xasprintf("/proc/%d/smaps", proc->thread);
    scoped_str line = NULL;
    FILE *list = fopen(path, "re");
    int64_t total = 0;
    bool counts = false;
    for (size_t room = 0; list && getline(&line, &room, list) > 0;) {
        if (line[strspn(line, "0123456789abcdef")] == '-')
            counts = is_only_mapped(line, fds);
        else if (counts)
            total += kib_of(line, "Pss:");
    }
    if (list)
        fclose(list);
    return total;
}

void memory_count(struct memory_tally *tally, const struct proc *proc, const struct fd_memory *fds)
{
    char text[4096];
    if (proc_borrows_memory(proc->pid))
        return;
    /* A process that made itself undumpable must not hide its memory that way. */
    if (proc_read(proc->thread, "smaps_rollup", text, sizeof text) <= 0) {
        tally->private += resident(proc).private;
        return;
    }
    int64_t given_up = kib_of(text, "LazyFree:"), shared = kib_of(text, "Pss_Shmem:");
    tally->private += MAX(0, kib_of(text, "Pss_Anon:") - given_up) + kib_of(text, "SwapPss:");
    tally->largest = MAX(tally->largest, kib_of(text, "Anonymous:") - given_up);
    tally->given_up += given_up;
    tally->shared += shared;
    tally->only_mapped += shared > MIB ? only_mapped(proc, fds) : 0;
}

pid_t memory_stores_free_apart(struct memory_stores *stores)
{
    int gate[2];
    if (tmpfs_use(stores) < 4 * MIB || pipe2(gate, O_CLOEXEC) < 0)
        return 0;
    pid_t child = fork();
    if (child == 0) {
        *array_push(stores->tmpfs, stores->tmpfs_count) = gate[0];
        close_others(stores->tmpfs, stores->tmpfs_count);
        _exit(read(gate[0], &(char){0}, 1) < 0);
    }
    while (stores->tmpfs_count)
        close(stores->tmpfs[--stores->tmpfs_count]);
    close(gate[0]);
    close(gate[1]);
    return MAX(0, child);
}
