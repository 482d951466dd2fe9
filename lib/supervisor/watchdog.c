#include "supervisor/watchdog.h"

#include <sys/param.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "base/units.h"

/* About as fast as a process can touch new pages. */
#define FILL_BYTES_PER_MS (4 * MIB)
#define SHORTEST_INTERVAL (2 * MS)
#define LONGEST_INTERVAL (100 * MS)
#define THROTTLE_INTERVAL (50 * MS)
#define SLICE MS

/* A sample may take this fraction of the time: little while nothing grows. */
enum {
    IDLE_DUTY = 250,
    BUSY_DUTY = 4
};

static int64_t time_to_fill(const struct watchdog *dog, int64_t used)
{
    if (!caps_watched(dog->caps, CAP_MEMORY))
        return LONGEST_INTERVAL;
    int64_t milliseconds = (dog->caps->limit[CAP_MEMORY] - used) / FILL_BYTES_PER_MS;
    return MAX(SHORTEST_INTERVAL, MIN(milliseconds, LONGEST_INTERVAL / MS) * MS);
}

static int64_t host_shared(void)
{
    struct sysinfo info;
    return sysinfo(&info) < 0 ? 0 : (int64_t)info.sharedram * info.mem_unit;
}

void watchdog_arm(struct watchdog *dog)
{
    bool needed = false;
    for (enum cap cap = CAP_MEMORY; cap <= CAP_CPU; cap++)
        needed |= caps_watched(dog->caps, cap);
    dog->interval = MIN(time_to_fill(dog, 0), THROTTLE_INTERVAL);
    dog->cpu_seen_at = now();
    dog->due = needed && !dog->is_resting ? now() + dog->interval : NEVER;
    dog->least_host_shared = host_shared();
}

static void estimate_memory(struct watchdog *dog)
{
    struct sample *sample = &dog->sample;
    const struct procs *procs = &sample->procs;
    struct memory_use use = memory_estimate(procs, &dog->stores);
    use.private = MAX(0, use.private - dog->inherited);
    /* An unmapped memfd or segment shows in no process's figures, but the host's total rises with it. */
    int64_t shared_now = host_shared();
    dog->least_host_shared = MIN(dog->least_host_shared, shared_now);
    int64_t estimate = use.private + MAX(use.shared, shared_now - dog->least_host_shared);
    sample->has_grown |= estimate > dog->last_estimate;
    dog->last_estimate = estimate;
    dog->most_mapped = MAX(dog->most_mapped, use.mapped);

    int64_t held = use.private + use.shared;
    if (procs->count <= 2 && held == estimate) {
        dog->peak = MAX(dog->peak, held);
    } else if (estimate > dog->caps->limit[CAP_MEMORY] || estimate > dog->measured_at_estimate / 4 * 5) {
        sample->is_counting = true;
        dog->measured_at_estimate = estimate;
    }
}

static void count_memory(struct watchdog *dog)
{
    struct sample *sample = &dog->sample;
    for (int64_t until = now() + SLICE; sample->is_counting && now() < until;)
        sample->is_counting = memory_count_next(&sample->tally, &sample->procs);
    if (!sample->is_counting) {
        /* A process's share of the inherited pages is less than all of them, so the largest may tell more. */
        int64_t private =
            dog->inherited ? MAX(sample->tally.private, sample->tally.largest) : sample->tally.private;
        sample->tally.private = MAX(0, private - dog->inherited);
        int64_t held = memory_total(&sample->tally, &dog->stores);
        dog->peak = MAX(dog->peak, held);
    }
}

/* Returns whether there are more tasks than the cap allows. */
static bool begin_sample(struct watchdog *dog)
{
    procs_free(&dog->sample.procs);
    dog->sample = (struct sample){.procs = procs_from(dog->top)};
    int64_t tasks = procs_tasks(&dog->sample.procs);
    dog->sample.has_grown = tasks > dog->most_tasks;
    dog->most_tasks = MAX(dog->most_tasks, tasks);
    if (caps_watched(dog->caps, CAP_MEMORY))
        estimate_memory(dog);
    return caps_watched(dog->caps, CAP_PIDS) && tasks > dog->caps->limit[CAP_PIDS];
}

/* Pauses the processes until the time that they took beyond their share is made up. Returns for how long. */
static int64_t throttle(struct watchdog *dog, const struct procs *procs)
{
    int64_t share = dog->caps->limit[CAP_CPU], cpu = procs_cpu(procs), time = now();
    dog->cpu_debt += MAX(0, cpu - dog->cpu_seen) - (time - dog->cpu_seen_at) / 1000 * share;
    dog->cpu_debt = MAX(dog->cpu_debt, 0);
    dog->cpu_seen = cpu;
    dog->cpu_seen_at = time;
    if (dog->cpu_debt)
        dog->paused = procs_pause(dog->top);
    return dog->cpu_debt / share * 1000;
}

static bool has_slept_on(struct watchdog *dog)
{
    int64_t before = dog->sleepers_cpu;
    dog->sleepers_cpu = dog->sleeper ? proc_own_cpu(dog->sleeper) : 0;
    return !dog->has_orders && before && before == dog->sleepers_cpu && dog->interval >= LONGEST_INTERVAL &&
           !dog->sample.is_counting;
}

void watchdog_wake(struct watchdog *dog)
{
    if (dog->due != NEVER || !dog->paused.count)
        return;
    procs_resume(&dog->paused);
    dog->due = now() + dog->interval;
}

enum cap watchdog_sample(struct watchdog *dog)
{
    const struct caps *caps = dog->caps;
    if (dog->paused.count) {
        procs_resume(&dog->paused);
        dog->due = now() + MIN(dog->interval, THROTTLE_INTERVAL);
        return CAP_COUNT;
    }
    if (has_slept_on(dog)) {
        dog->paused = procs_pause(dog->top);
        dog->due = NEVER;
        return CAP_COUNT;
    }
    int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    struct sample *sample = &dog->sample;
    if (!sample->is_counting && begin_sample(dog))
        return CAP_PIDS;
    if (sample->is_counting)
        count_memory(dog);
    if (caps_watched(caps, CAP_MEMORY) && dog->peak > caps->limit[CAP_MEMORY])
        return CAP_MEMORY;
    sample->cost += clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
    if (sample->is_counting)
        return CAP_COUNT;
    bool busy = sample->has_grown;
    int64_t wanted = busy ? time_to_fill(dog, dog->last_estimate) : MIN(dog->interval * 2, LONGEST_INTERVAL);
    int64_t affordable = MIN(sample->cost * (busy ? BUSY_DUTY : IDLE_DUTY), dog->interval * 2);
    dog->interval = MIN(MAX(wanted, affordable), SECOND / 2);

    int64_t pause = caps_watched(caps, CAP_CPU) ? throttle(dog, &sample->procs) : 0;
    dog->due = now() + (dog->paused.count ? pause : dog->interval);
    return CAP_COUNT;
}

static bool huge_pages_always(void)
{
    char setting[64];
    read_small(AT_FDCWD, "/sys/kernel/mm/transparent_hugepage/enabled", setting, sizeof setting);
    return strstr(setting, "[always]");
}

bool watchdog_overshot(struct watchdog *dog, const struct process_usage *children)
{
    /* The kernel's high-water mark includes mapped files, which are not the box's memory. So take off those
     * that were seen, and believe no more than the page faults can account for: one fault maps many pages of
     * a file, but one anonymous page, unless those are huge. */
    int64_t limit = dog->caps->limit[CAP_MEMORY],
            mark = children->largest_resident - dog->most_mapped - dog->inherited;
    int64_t faulted = children->page_faults * sysconf(_SC_PAGESIZE);
    bool watched = caps_watched(dog->caps, CAP_MEMORY);
    if (mark > faulted && !(watched && mark > limit && dog->most_mapped < limit / 2 && huge_pages_always()))
        mark = faulted;
    int64_t left = memory_total(&(struct memory_tally){0}, &dog->stores);
    dog->peak = MAX(dog->peak, MAX(mark, left));
    return watched && dog->peak > limit;
}

void watchdog_free(struct watchdog *dog)
{
    for (size_t i = 0; i < dog->stores.tmpfs_count; i++)
        close(dog->stores.tmpfs[i]);
    free(dog->stores.tmpfs);
    fd_drop(&dog->stores.segments);
    procs_free(&dog->sample.procs);
    strmap_free(&dog->sample.tally.memfds);
    procs_free(&dog->paused);
}
