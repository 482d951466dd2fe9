/* From what was seen to who is to blame. */
#pragma once

#include "supervisor/run.h"

/* The list is bounded. */
void evidence_add_once(struct strv *list, const char *text);
/* Stops the run. */
void evidence_blame_cap(struct run *run, enum cap cap);

void evidence_from_report(struct run *run, struct report *report);
void evidence_from_listener(struct run *run);
void evidence_from_hatch(struct run *run);
void evidence_from_cgroup(struct run *run);
/* Takes the samples that are due. */
void evidence_from_samples(struct run *run);
void evidence_from_deadline(struct run *run);
/* `cpu` is all that the box has used. Returns whether this request's part of it is too much. */
bool evidence_from_cpu_time(struct run *run, int64_t cpu);
/* When a request or the run is over: takes the last look at the volumes a step further. Returns whether it is
 * done. */
bool evidence_from_volumes(struct run *run);
/* While the box still runs, with the program's own `usage`: what the end of the run would bring to light. */
void evidence_so_far(struct run *run, const struct process_usage *usage);
/* The peak, and what there is to note about the PID cap. */
void evidence_add_figures(const struct run *run, struct verdict *verdict);
/* Once nothing is left that could run code: who ended it. The cgroup must still be there. */
void evidence_judge_ending(struct run *run);
/* After that, and the last look at the volumes. */
void evidence_conclude(struct run *run);
