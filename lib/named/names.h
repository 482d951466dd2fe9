/* The names of a user's sandboxes and runs. Each is a file in the store, which no box is shown. A name is
 * taken for as long as a process has a lock on that file, so one whose holder was killed is free. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* For this process, which can have one. It fails with the errno EEXIST if another has it. */
int name_claim(const char *name);
bool name_is_held(void);
/* Says where a sandbox takes connections or, with NULL, that this is a single run. */
int name_point_at(const char *socket);
/* Unless it has none. */
void name_release(void);

/* A holder must not call the rest, as closing the file would drop its lock. */

/* Returns the holder, or 0 with an error that says that there is none. */
pid_t name_holder(const char *name);
/* Returns a connection to that sandbox. It fails with the errno ESRCH if nobody has the name. */
int name_connect(const char *name);
/* Ends the holder, and returns when it is gone. */
int name_stop(const char *name);
/* Removes the files that killed holders have left. */
void names_sweep(void);
