/* A child that kern-mcp can poll for. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct child {
    pid_t pid; /* 0 if there is none */
    int pidfd;
};

/* Like fork: returns 0 in the child, whose stdio is `streams`, and which has no other fd but `kept`. */
pid_t child_start(struct child *child, const char *title, const int streams[3], int kept);
/* Gives it `patience` to end, then as much again after SIGTERM, and then kills it. Returns its exit code. */
int child_finish(struct child *child, int64_t patience);
