/* The processes that the model has started, and what it has yet to hear of each. Nothing here does any I/O.
 */
#pragma once

#include "base/json.h"
#include "text/model_excerpt.h"

enum {
    /* With one write to each, what waits in kern-cell stays below the amount at which it stops reading, and
     * would miss a cancel. */
    PROCESSES_MAX = 32
};

struct process {
    int64_t number; /* the model's, which holds when kern-cell is replaced */
    int64_t ticket;
    int64_t in_cell, pid; /* 0 until it has started */
    char *command;        /* its start, fit to show */
    struct excerpt out, err;
    int64_t heard; /* when the last unread output came, or 0 */
    char *ending;  /* the advice and the status line; NULL while it runs */
    bool failed;
};

struct processes {
    struct process *items; /* in the order of their numbers */
    size_t count;
    int64_t last_number;
};

/* To make room, it forgets the oldest that has ended. The errors of these two are for the model, and what
 * they return holds until the next is added. */
struct process *processes_add(struct processes *processes, const char *command);
struct process *processes_find(struct processes *processes, int64_t number);
/* Takes an event of kern-cell's, if it is about one of them, or NULL for the end of that kern-cell. */
void processes_take_event(struct processes *processes, const struct json *event);
void processes_list(const struct processes *processes, struct buf *text);
void processes_free(struct processes *processes);

/* Appends the unread output, then `remark` unless that is NULL, and last a line that says how it stands. */
void process_report(struct process *process, const char *remark, struct buf *text);
