#include "supervisor/watchdog.h"

#include <sys/param.h>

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

void watchdog_arm(struct watchdog *dog)
{
    bool needed = false;
    for (enum cap cap = CAP_MEMORY; cap <= CAP_CPU; cap++)
        needed |= caps_watched(dog->caps, cap);
    dog->interval = MIN(time_to_fill(dog, 0), THROTTLE_INTERVAL);
    dog->cpu_seen_at = now();
    dog->due = needed && !dog->is_resting ? now() + dog->interval : NEVER;
}

static void free_sample(struct sample *sample)
{
    procs_free(&sample->procs);
    procs_free(&sample->paused);
    strmap_free(&sample->fds.seen);
}

void watchdog_hurry(struct watchdog *dog)
{
    if (dog->due == NEVER || dog->paused.count)
        return;
    dog->interval = MIN(dog->interval, MIN(time_to_fill(dog, dog->last_estimate), THROTTLE_INTERVAL));
    dog->due = MIN(dog->due, now() + dog->interval);
    dog->most_tasks = dog->last_tasks;
}

void watchdog_start_over(struct watchdog *dog)
{
    procs_resume(&dog->sample.paused);
    dog->sample.phase = SAMPLE_OVER;
    dog->peak = dog->measured_at_estimate = dog->most_tasks = 0;
    dog->due = now() + (dog->interval = SHORTEST_INTERVAL);
}

/* Returns whether there are more tasks than the cap allows. */
static bool begin_sample(struct watchdog *dog, bool is_recount)
{
    struct sample *sample = &dog->sample;
    free_sample(sample);
    *sample = (struct sample){.is_recount = is_recount};
    if (is_recount)
        sample->paused = procs_pause((struct family){.top = dog->top});
    sample->procs = procs_from(dog->top);
    int64_t tasks = procs_tasks(&sample->procs);
    sample->has_grown = tasks > dog->most_tasks || is_recount;
    dog->most_tasks = MAX(dog->most_tasks, tasks);
    dog->last_tasks = tasks;
    if (caps_watched(dog->caps, CAP_MEMORY)) {
        sample->estimate = memory_estimate(&sample->procs);
        sample->phase = SAMPLE_FDS;
    }
    return caps_watched(dog->caps, CAP_PIDS) && tasks > dog->caps->limit[CAP_PIDS];
}

/* A count takes long, so it is made only when the cap could have been passed. The host's own figure also has
 * the tasks that are yet to be heard of. */
bool watchdog_hear_of_birth(struct watchdog *dog)
{
    if (dog->sleeper) /* they are on their way to boxes of their own */
        return false;
    int64_t on_host = host_load().tasks, room = dog->caps->limit[CAP_PIDS] - dog->births.tasks;
    dog->births.fewest_on_host = MIN(dog->births.fewest_on_host ?: on_host, on_host);
    if (++dog->births.count < room && on_host - dog->births.fewest_on_host < room)
        return false;
    scoped_procs procs = procs_from(dog->top);
    dog->births.count = 0;
    dog->births.tasks = procs_tasks(&procs);
    dog->births.fewest_on_host = on_host;
    return dog->births.tasks > dog->caps->limit[CAP_PIDS];
}

static void judge_estimate(struct watchdog *dog)
{
    struct sample *sample = &dog->sample;
    const struct memory_use *use = &sample->estimate;
    int64_t limit = dog->caps->limit[CAP_MEMORY];
    int64_t estimate = MAX(0, use->private - dog->inherited) + use->shared + memory_stored(&dog->stores) +
                       sample->fds.memfds + fd_memory_buffers(&sample->fds);
    sample->has_grown |= estimate > dog->last_estimate;
    dog->last_estimate = estimate;
    dog->most_mapped = MAX(dog->most_mapped, use->mapped);
    /* Nearer the cap it matters whether any of it has been given up. */
    bool is_enough = sample->procs.count <= 2 && !use->shared && estimate < limit / 4;
    sample->phase = SAMPLE_OVER;
    if (is_enough) {
        dog->peak = MAX(dog->peak, estimate);
    } else if (estimate > limit || estimate > dog->measured_at_estimate / 8 * 9) {
        sample->phase = SAMPLE_PAGES;
        dog->measured_at_estimate = estimate;
    }
}

static void judge_count(struct watchdog *dog)
{
    struct sample *sample = &dog->sample;
    const struct memory_tally *tally = &sample->tally;
    /* A process's share of the inherited pages is less than all of them, so the largest may tell more. */
    int64_t private = dog->inherited ? MAX(tally->private, tally->largest) : tally->private;
    /* A page can be both mapped and in a file. */
    int64_t shared =
        MAX(tally->shared, memory_stored(&dog->stores) + sample->fds.memfds + tally->only_mapped);
    int64_t held = MAX(0, private - dog->inherited) + shared + fd_memory_buffers(&sample->fds);
    int64_t limit = dog->caps->limit[CAP_MEMORY];
    dog->most_given_up = MAX(dog->most_given_up, tally->given_up);
    sample->phase = SAMPLE_OVER;
    if (held > limit && tally->largest - dog->inherited <= limit && !sample->is_recount) {
        begin_sample(dog, true);
        return;
    }
    dog->peak = MAX(dog->peak, held);
}

static void count_memory(struct watchdog *dog)
{
    struct sample *sample = &dog->sample;
    for (int64_t until = now() + SLICE; sample->phase != SAMPLE_OVER && now() < until;) {
        if (++sample->counted >= sample->procs.count) {
            sample->counted = 0;
            (sample->phase == SAMPLE_FDS ? judge_estimate : judge_count)(dog);
        } else if (sample->phase == SAMPLE_FDS) {
            fd_memory_add(&sample->fds, &sample->procs.items[sample->counted]);
        } else {
            memory_count(&sample->tally, &sample->procs.items[sample->counted], &sample->fds);
        }
    }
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
        dog->paused = procs_pause((struct family){.top = dog->top});
    return dog->cpu_debt / share * 1000;
}

static bool has_slept_on(struct watchdog *dog)
{
    int64_t before = dog->sleepers_cpu;
    dog->sleepers_cpu = dog->sleeper ? proc_own_cpu(dog->sleeper) : 0;
    return !dog->has_orders && before && before == dog->sleepers_cpu && dog->interval >= LONGEST_INTERVAL &&
           dog->sample.phase == SAMPLE_OVER;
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
        dog->paused = procs_pause((struct family){.top = dog->top});
        dog->due = NEVER;
        return CAP_COUNT;
    }
    int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    struct sample *sample = &dog->sample;
    if (sample->phase == SAMPLE_OVER && begin_sample(dog, false))
        return CAP_PIDS;
    count_memory(dog);
    if (caps_watched(caps, CAP_MEMORY) && dog->peak > caps->limit[CAP_MEMORY])
        return CAP_MEMORY;
    sample->cost += clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
    if (sample->phase != SAMPLE_OVER)
        return CAP_COUNT;
    procs_resume(&sample->paused);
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
    /* It also includes what was given up, and there is no telling how much that was just then. */
    if (dog->most_given_up > MIB)
        mark = MIN(mark, dog->peak);
    int64_t left = memory_stored(&dog->stores);
    dog->peak = MAX(dog->peak, MAX(mark, left));
    return watched && dog->peak > limit;
}

void watchdog_free(struct watchdog *dog)
{
    for (size_t i = 0; i < dog->stores.tmpfs_count; i++)
        close(dog->stores.tmpfs[i]);
    free(dog->stores.tmpfs);
    fd_drop(&dog->stores.segments);
    free_sample(&dog->sample);
    procs_free(&dog->paused);
}
