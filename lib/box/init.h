/* PID 1 of a box, once the box is built. */
#pragma once

#include "spec/spec.h"

/* What becomes of the program's process. It can exec nothing until PID 1 has confined itself. */
struct program {
    void (*start)(const void *context); /* execs or exits */
    const void *context;
};

/* While PID 1 can still open it: keeps its /proc/self/io, which has what the processes that it reaps wrote.
 */
void init_keep_counters(int proc);
/* Returns that fd, or -1 if it was not kept. */
int init_counters(void);
/* Sets `bytes_passed` to what it has counted so far. It keeps to the rules of bare.h. */
void init_read_counters(struct process_usage *usage);
/* In a program's process: moves into the cgroup. The second also makes the cgroup namespace. */
int init_pass_doors(const struct cgroup_doors *doors);
int init_enter_cgroup(const struct cgroup_doors *doors);
/* Starts the program, reaps, passes on signals, and tells the supervisor how the program ended. It then exits
 * as the program did. */
_Noreturn void init_start(const struct box_spec *spec, struct program program);
/* The same for a template's child, which names itself at the gate. */
_Noreturn void init_adopt(const struct box_spec *spec, int gate);
/* The same under Landlock, for a program that has been started. Returns the exit code, with any processes
 * that the program has left still there. */
int init_serve_as_subreaper(pid_t program, enum box_kind kind);
