/* One template, as kern-cell holds it: a box whose interpreter makes some imports, and then only forks.
 *
 * It has no volumes and no user namespace of its own. It stays in the supervisor's, with the two capabilities
 * that its children need for setns(2). A process can join only a PID namespace below its own, so the boxes of
 * the children are made inside the template's, whose PID 1 stays until the last of them is gone.
 *
 * One seccomp listener serves the template and all its children. If each child could have a listener, the
 * image's code could make one, and let forbidden calls through while it has the template's capabilities. */
#pragma once

#include <poll.h>

#include "sandbox/cell_box.h"
#include "warm/leading_imports.h"

struct lesson {
    struct import import;
    bool is_preload; /* any cell may have it; another is only for a cell that imports it anyway */
};

struct template
{
    uint32_t number;
    struct cell_box *box;
    struct lesson *lessons;
    size_t lesson_count, lessons_done;
    bool is_ready;
    bool has_served;          /* a child of its has been given a cell */
    struct premises premises; /* once it is ready */
    char *failure;            /* why it is of no use, or NULL */
    int64_t began, cost, last_used;
};

/* Takes over the lessons. If it cannot be ordered, it has its failure at once. */
struct template *template_new(struct supervisor *supervisor, struct lesson *lessons, size_t lesson_count);
void template_watch(const struct template *template, struct pollfd fds[BOX_FDS]);
/* Reads what it has said, and does not wait. It may then be ready, or have a failure. */
void template_advance(struct template *template);
void template_free(struct template *template);
