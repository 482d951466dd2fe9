/* An applet in a process of its own. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct child {
    pid_t pid; /* 0 if there is none */
    int pidfd;
};

/* It starts in `dir`, unless that is -1. `streams` become its fds 0, 1 and 2; it gets no other, and the
 * default signal mask. */
int child_start(struct child *child, char **argv, int dir, const int streams[3]);
/* Gives it `patience` to end, then as much again after SIGTERM, and then kills it. Returns its exit code. */
int child_finish(struct child *child, int64_t patience);
