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

struct memory_use memory_estimate(const struct procs *procs, const struct memory_stores *stores)
{
    struct memory_use sum = {0};
    for (size_t i = 1; i < procs->count; i++) {
        struct memory_use one = resident(&procs->items[i]);
        sum.private += one.private;
        sum.shared += one.shared;
        sum.mapped = MAX(sum.mapped, one.mapped);
    }
    int64_t stored = tmpfs_use(stores);
    sum.shared = MAX(sum.shared, stored);
    return sum;
}

static int64_t memfd_use(const struct proc *proc, struct strmap *seen)
{
    int64_t total = 0;
    scoped_dir fds = proc_list(proc->thread, "fd");
    for (struct dirent *entry; (entry = dir_next(fds));) {
        char text[32] = "";
        struct stat info;
        if (readlinkat(dirfd(fds), entry->d_name, text, sizeof text - 1) < 0 || !str_after(text, "/memfd:") ||
            fstatat(dirfd(fds), entry->d_name, &info, 0) < 0)
            continue;
        snprintf(text, sizeof text, "%llx", (unsigned long long)info.st_ino);
        if (strmap_put(seen, text)->number++ == 0)
            total += info.st_blocks * 512;
    }
    return total;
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

bool memory_count_next(struct memory_tally *tally, const struct procs *procs)
{
    char text[4096];
    if (tally->counted + 1 >= procs->count)
        return false;
    const struct proc *proc = &procs->items[++tally->counted];
    if (proc_read(proc->thread, "smaps_rollup", text, sizeof text) > 0) {
        tally->private += kib_of(text, "Pss_Anon:") + kib_of(text, "SwapPss:");
        tally->largest = MAX(tally->largest, kib_of(text, "Anonymous:"));
        tally->mapped += kib_of(text, "Pss_Shmem:");
    } else { /* a process that made itself undumpable must not hide its memory that way */
        tally->private += resident(proc).private;
    }
    tally->in_memfds += memfd_use(proc, &tally->memfds);
    return true;
}

int64_t memory_total(struct memory_tally *tally, const struct memory_stores *stores)
{
    int64_t stored = tally->in_memfds + tmpfs_use(stores) + segment_use(stores->segments);
    /* A page can be both mapped and in a file. */
    int64_t total = tally->private + MAX(tally->mapped, stored);
    strmap_free(&tally->memfds);
    *tally = (struct memory_tally){0};
    return total;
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
