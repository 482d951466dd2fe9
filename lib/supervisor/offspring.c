#include "supervisor/offspring.h"

#include <signal.h>

#include "base/clock.h"

void offspring_note(struct offspring *offspring, struct family box)
{
    long newest = host_load().newest_pid;
    if (newest && newest == offspring->newest_pid)
        return;
    offspring->newest_pid = newest;
    procs_free(&offspring->earlier);
    offspring->earlier = procs_of(box);
}

/* The time of a birth is too coarse to tell by itself. It serves for what a thread began between requests. */
static bool is_earlier(const struct offspring *offspring, pid_t pid, const struct proc_origin *origin)
{
    return procs_have(&offspring->earlier, pid) ||
           origin->born + SECOND / sysconf(_SC_CLK_TCK) <= offspring->began;
}

struct search {
    const struct offspring *offspring;
    struct family box;
    pid_t program;
};

/* They follow the program. What an earlier process starts is its own, also where it has become an orphan in
 * that process's group. */
static struct procs find(const void *context)
{
    const struct search *search = context;
    const struct offspring *offspring = search->offspring;
    pid_t init = search->box.top, program = search->program;
    scoped_procs box = procs_of(search->box);
    struct procs own = {0};
    array_push(own.items, own.count)->pid = program;
    for (size_t i = 1; i < box.count; i++) {
        pid_t pid = box.items[i].pid;
        struct proc_origin origin = proc_origin(pid);
        bool is_stray = origin.parent == init &&
                        (origin.group == program || !procs_have(&offspring->earlier, origin.group));
        if (pid != program && !is_earlier(offspring, pid, &origin) &&
            (is_stray || procs_have(&own, origin.parent)))
            *array_push(own.items, own.count) = box.items[i];
    }
    return own;
}

void offspring_signal(const struct offspring *offspring, struct family box, pid_t program, int signal)
{
    scoped_procs own = find(&(struct search){offspring, box, program});
    for (size_t i = 1; i < own.count; i++)
        kill(own.items[i].pid, signal);
}

void offspring_kill(const struct offspring *offspring, struct family box, pid_t program)
{
    procs_kill(find, &(struct search){offspring, box, program});
}
