#include "supervisor/offspring.h"

#include <signal.h>

#include "base/clock.h"

void offspring_note(struct offspring *offspring, pid_t init)
{
    char load[96];
    const char *last =
        read_small(AT_FDCWD, "/proc/loadavg", load, sizeof load) > 0 ? strrchr(load, ' ') : NULL;
    long newest = last ? strtol(last, NULL, 10) : 0;
    if (newest && newest == offspring->newest_pid)
        return;
    offspring->newest_pid = newest;
    procs_free(&offspring->earlier);
    offspring->earlier = procs_from(init);
}

static bool is_among(const struct procs *procs, pid_t pid)
{
    for (size_t i = 0; i < procs->count; i++)
        if (procs->items[i].pid == pid)
            return true;
    return false;
}

/* The time of a birth is too coarse to tell by itself. It serves for what a thread began between requests. */
static bool is_earlier(const struct offspring *offspring, pid_t pid, const struct proc_origin *origin)
{
    return is_among(&offspring->earlier, pid) ||
           origin->born + SECOND / sysconf(_SC_CLK_TCK) <= offspring->began;
}

/* What an earlier process starts is its own, also where it has become an orphan in that process's group. */
static struct procs find(const struct offspring *offspring, pid_t init, pid_t program)
{
    scoped_procs box = procs_from(init);
    struct procs own = {0};
    for (size_t i = 1; i < box.count; i++) {
        pid_t pid = box.items[i].pid;
        struct proc_origin origin = proc_origin(pid);
        bool is_stray = origin.parent == init &&
                        (origin.group == program || !is_among(&offspring->earlier, origin.group));
        if (pid != program && !is_earlier(offspring, pid, &origin) &&
            (origin.parent == program || is_stray || is_among(&own, origin.parent)))
            *array_push(own.items, own.count) = box.items[i];
    }
    return own;
}

void offspring_signal(const struct offspring *offspring, pid_t init, pid_t program, int signal)
{
    scoped_procs own = find(offspring, init, program);
    for (size_t i = 0; i < own.count; i++)
        kill(own.items[i].pid, signal);
}

void offspring_kill(const struct offspring *offspring, pid_t init, pid_t program)
{
    enum {
        ROUNDS_MAX = 100
    };
    scoped_procs stopped = {0};
    size_t before;
    int rounds = 0;
    do {
        scoped_procs own = find(offspring, init, program);
        before = stopped.count;
        for (size_t i = 0; i < own.count; i++)
            if (!is_among(&stopped, own.items[i].pid) && kill(own.items[i].pid, SIGSTOP) == 0)
                *array_push(stopped.items, stopped.count) = own.items[i];
    } while (stopped.count > before && ++rounds < ROUNDS_MAX);
    for (size_t i = 0; i < stopped.count; i++)
        kill(stopped.items[i].pid, SIGKILL);
}
