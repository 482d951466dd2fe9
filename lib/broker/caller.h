/* Between the files of lib/broker: a thread whose call waits for its answer. */
#pragma once

#include <limits.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "broker/broker.h"

struct caller {
    const struct broker *broker;
    pid_t init;
    int listener;
    const struct seccomp_notif *notice;
    int number;
    const __u64 *args;
    int process; /* its directory in /proc, or -1 until that is needed */
};

/* An answer is the call's result, minus an errno, or one of these. */
#define LET_THROUGH LONG_MIN
#define NOT_MINE (LONG_MIN + 1)

long answer_on_attributes(struct caller *caller);
long answer_on_private_files(struct caller *caller);
long answer_on_processes(struct caller *caller);
long answer_on_sockets(struct caller *caller);

/* What a call that sets errno has returned, as an answer. */
static inline long as_answer(long result)
{
    return result < 0 ? -errno : result;
}

/* These set errno. */

/* Its directory in /proc, which stays the caller's to close. */
int caller_process(struct caller *caller);
int caller_read(struct caller *caller, uint64_t address, void *into, size_t size);
int caller_write(struct caller *caller, uint64_t address, const void *from, size_t size);
int caller_read_text(struct caller *caller, uint64_t address, char *into, size_t size);
/* The number after `key` in what /proc says of one of its fds, read in that base. */
long caller_fd_fact(struct caller *caller, int fd, const char *key, int base);
/* Opens as O_PATH what `path` leads to from its fd `at`. "" is `at` itself. */
int caller_find(struct caller *caller, int at, const char *path, bool follows);
/* Gives it a copy of `fd`, and returns that one's number. With a `place` other than -1, the copy replaces the
 * fd of that number. Of `flags`, O_CLOEXEC counts. */
int caller_give(const struct caller *caller, int fd, int place, int flags);

/* Whether an open file lies where its box may write. */
bool caller_may_change(const struct caller *caller, int file);
/* Runs `act` with none of this process's capabilities, as root could get through what is closed to the box.
 */
long caller_act_as(struct caller *caller, long (*act)(struct caller *caller, void *context), void *context);
