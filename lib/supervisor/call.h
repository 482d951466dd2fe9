/* The part of a run that is one call in a lasting box. The run goes on after its verdict, for as long as a
 * process that the call has started does: so those are under the disk cap, and a forbidden syscall ends them.
 */
#pragma once

#include "spec/verdict.h"
#include "supervisor/lasting.h"

struct call {
    struct lasting *lasting; /* NULL unless the run is a call */
    struct run *run;
    struct call *next;
    struct family family;
    pid_t pid_in_box;
    int namespace; /* held, so that no other gets its inode; or -1 */
    size_t leaf;
    int sent_signal; /* by its caller, last */
    int64_t weight;  /* for lasting.c */

    bool has_own_listener, has_left_others, is_lingering;
    uint64_t orphan_reports; /* the box's, at the last look for those others */
    int64_t next_look;
};

/* Has PID 1 start a program with these four fds or, with the socket of a `template`, adopt that one's child.
 */
int call_start(struct run *run, struct lasting *lasting, const int *streams, int template);
/* Takes over `namespace`. */
void call_take_program(struct run *run, pid_t pid, pid_t pid_in_box, int namespace);
/* NULL if it is in none, as far as can be seen. */
struct call *call_of_thread(const struct lasting *lasting, pid_t thread);
void call_signal(struct run *run, int signal);
/* Takes what the cgroup has to say of this call. */
void call_consult_cgroup(struct run *run);
/* Moves what has happened in the box meanwhile to the verdict's notes. */
void call_add_news(const struct run *run, struct verdict *verdict);

/* Kills a call that is to stop. Returns whether it is ready for its verdict. */
bool call_is_over(struct run *run);
/* After that verdict. Returns whether nothing is left of it. */
bool call_is_gone(struct run *run);
/* When to ask either of those again. */
int64_t call_due(const struct run *run);
void call_free(struct run *run);
