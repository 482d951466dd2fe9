/* One output stream of a request, as events: its head as it comes, its tail at the end. */
#pragma once

#include "cell/events.h"

struct capture {
    const char *name;
    int64_t head_left;
    size_t tail_max;
    struct buf held; /* the start of a character, or once the head is full, the tail */
    int64_t skipped;
};

struct capture capture_new(const char *name, int64_t limit);
void capture_add(struct capture *capture, const struct events *events, const char *data, size_t len);
/* Sends what is held, and frees it. Returns whether anything was left out. */
bool capture_end(struct capture *capture, const struct events *events);
