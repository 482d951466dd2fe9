/* Which core a process runs on. All of this is only for speed, and may fail. */
#pragma once

#include <sys/types.h>

/* For a child that was made just now, to work beside this process. Linux often queues it behind its parent,
 * with another core idle. This keeps to the rules of bare.h. */
void send_to_another_core(pid_t child);
/* Looks at how busy the machine is, for that call in this process and its later children. */
void notice_load(void);
/* In its place, where the work counts and not the wait: nothing is then moved. */
void assume_full_load(void);
/* Has a process wait for this one's core, which leaves the others free. */
void queue_behind_self(pid_t pid);
