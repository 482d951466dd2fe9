/* One output stream of a request, as events: its head as it comes, its tail at the end. */
#pragma once

#include "protocol/events.h"

struct capture {
    const char *name;
    int64_t head_left;
    size_t tail_max;
    struct buf held; /* the start of a character, or once the head is full, the tail */
    int64_t skipped;
    bool was_cut; /* ahead of its head */
    bool is_live; /* what follows the head also goes out as it comes, marked as passing */
};

struct capture capture_new(const char *name, int64_t limit);
void capture_add(struct capture *capture, const struct events *events, const char *data, size_t len);
/* One that sends nothing, and only holds a tail. */
struct capture capture_new_tail(int64_t limit);
/* Ahead of adding such a tail to `capture`: cuts it to its size, and sends word of what it has lost. */
void capture_note_cut(struct capture *capture, struct capture *tail, const struct events *events);
/* Sends what is held, and frees it. Returns whether anything was left out. */
bool capture_end(struct capture *capture, const struct events *events);
