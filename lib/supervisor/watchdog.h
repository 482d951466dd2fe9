/* Holds by sampling the memory, PID and CPU caps that no cgroup holds. It runs in the supervisor. */
#pragma once

#include "spec/caps.h"
#include "supervisor/memory_use.h"

struct watchdog {
    const struct caps *caps;
    pid_t top; /* it watches what is below this process */
    struct memory_stores stores;
    bool is_resting; /* the box has no program yet, so there is nothing to watch */
    /* The memory that a template's child was born with. A cgroup charges that to the template, and so does
     * this. */
    int64_t inherited;
    /* A template that only waits for orders, or 0. Once it is idle it is paused, which spares watching it. */
    pid_t sleeper;
    int64_t sleepers_cpu;
    bool has_orders; /* the sleeper has yet to carry some out */
    int64_t due, interval;

    int64_t peak, most_tasks, last_tasks;
    struct {
        int64_t count, tasks; /* since the box had so many */
        int64_t fewest_on_host;
    } births;
    int64_t last_estimate, measured_at_estimate, most_mapped, most_given_up;

    /* One that is under way. An exact count takes long, and is made in slices, so that no deadline waits. */
    struct sample {
        enum {
            SAMPLE_OVER,
            SAMPLE_FDS,
            SAMPLE_PAGES /* only if the estimate is not enough */
        } phase;
        struct procs procs;
        size_t counted; /* of those, in this phase */
        bool has_grown;
        /* Memory that moves during a count can show twice, so a count above the cap is made again with the
         * box at rest. */
        bool is_recount;
        struct procs paused;
        struct memory_use estimate;
        struct fd_memory fds;
        struct memory_tally tally;
        int64_t cost;
    } sample;

    struct procs paused;
    int64_t cpu_seen, cpu_seen_at, cpu_debt;
};

/* Call again whenever the caps change. */
void watchdog_arm(struct watchdog *dog);
/* For a box that has been idle, and is given work. */
void watchdog_hurry(struct watchdog *dog);
/* For one that goes on after it has passed a cap. */
void watchdog_start_over(struct watchdog *dog);
/* Before a sleeper is given work. */
void watchdog_wake(struct watchdog *dog);
/* Under Landlock, for each new task. Returns whether there are more than the cap allows. */
bool watchdog_hear_of_birth(struct watchdog *dog);
/* Call when `due` has come. Returns the cap that is exceeded, or CAP_COUNT. */
enum cap watchdog_sample(struct watchdog *dog);
/* After the run: whether memory went over the cap between two samples. */
bool watchdog_overshot(struct watchdog *dog, const struct process_usage *children);
void watchdog_free(struct watchdog *dog);
