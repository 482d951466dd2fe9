/* Holds the cap on how much the boxes of one run or sandbox make their volumes grow. It runs in the
 * supervisor.
 *
 *   when to look      free space, which costs next to nothing to watch, has fallen far enough
 *   how much          the volumes' size now, less their size at the last look
 *   whose it is       no more than the kernel's counters say that the boxes can have written. The rest is the
 *                     caller's, and is not held against them
 *   whom to stop      the boxes that wrote a real share of it
 *
 * A small cap can be used up in the time of one look, so there a program waits until the volumes are
 * measured. Under a large one, the first look comes when there is a reason, and free space tells what went
 * before. */
#pragma once

#include "supervisor/disk_look.h"

/* What boxes have done that could take up disk space. Each figure only rises. */
struct disk_effort {
    int64_t written;
    int64_t mapped; /* off a disk, a write through a mapping is counted only as a page fault */
    int64_t cpu;
};

/* One box. */
struct disk_writer {
    struct diskwatch *watch;
    struct disk_writer *next;
    pid_t top;                  /* its PID 1, or 0 */
    const struct family *call;  /* if it is only one call in that box; otherwise NULL */
    struct process_usage ended; /* of the processes that PID 1 has reaped */
    bool has_begun, is_busy;    /* it has had a request; it has one now */
    bool is_blamed;

    struct disk_effort effort, effort_at_look, answered_for;
    int64_t cpu_seen;      /* at the last count; unlike `effort`, it can fall */
    uint64_t awaited_look; /* or 0 */
    int64_t give_up;
    struct procs held; /* paused, so that they do not outrun a look */
    int64_t held_since;
    int64_t time_lost; /* in pauses that are over, until its run has taken note */
};

struct diskwatch {
    int64_t limit;
    struct watched_volumes volumes;
    bool is_off_disk; /* a volume's filesystem is not one whose writes the kernel counts by the page */
    struct disk_writer *writers;
    int64_t due;
    int64_t grown;      /* as of the last look */
    int64_t found_over; /* the least that it has been since it was last found over the cap, or 0 */

    struct disk_effort effort; /* of all the boxes there have been */
    int64_t cleared_cpu; /* of that, what requests have used that ended within the cap since the last look */
    int64_t counted_at;
    bool has_hidden_effort; /* a process has run whose counters cannot be trusted */
    /* In free space, whoever caused it: every fall added up, with the rises between requests, which call for
     * a look as well; and the net fall during requests. */
    int64_t fallen, net_fall;
    uint64_t busy_samples; /* it stands still while no request runs */

    /* How things stood when a look began: the one under way, the last, and the last that left nothing open.
     */
    struct disk_mark {
        struct disk_effort effort;
        int64_t fallen, net_fall, time, wall_time;
        uint64_t busy_samples;
    } begun, last, settled;
    bool has_size;
    int64_t settled_size, settled_grown;

    struct disk_look *look; /* or NULL */
    uint64_t looks_begun, looks_done;
    bool holds_writers; /* from the start of this look, as the one before was not enough to blame them */
    int64_t last_cost;  /* the time that the last one took; 0 if it met only a few files */
};

void diskwatch_join(struct diskwatch *watch, struct disk_writer *writer);
/* Takes over `fd`. `free` is its filesystem's free bytes before the program could write. */
void diskwatch_add(struct diskwatch *watch, int fd, int64_t free);
/* For a request that began that long ago. */
void diskwatch_begin(struct disk_writer *writer, int64_t late);
/* Reads the counters of its processes. Call before any is killed. */
void diskwatch_count(struct disk_writer *writer);

/* When to call diskwatch_sample for this writer, and to see to its `is_blamed` and `time_lost`. */
int64_t diskwatch_due(const struct disk_writer *writer);
void diskwatch_sample(struct diskwatch *watch);
/* Ahead of a request, and for the last word on one. Call each until it returns true. */
bool diskwatch_measure(struct disk_writer *writer);
bool diskwatch_settle(struct disk_writer *writer);

void diskwatch_leave(struct disk_writer *writer);
void diskwatch_free(struct diskwatch *watch);
