/* Monotonic time, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MS INT64_C(1000000)
#define SECOND (1000 * MS)
#define NEVER INT64_MAX

static inline int64_t from_timespec(struct timespec time)
{
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline int64_t clock_read(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return from_timespec(time);
}

static inline int64_t now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* A negative span counts as none. */
static inline struct timespec to_timespec(int64_t span)
{
    return span > 0 ? (struct timespec){span / SECOND, span % SECOND} : (struct timespec){0};
}

static inline void nap(int64_t span)
{
    struct timespec time = to_timespec(span);
    nanosleep(&time, NULL);
}
