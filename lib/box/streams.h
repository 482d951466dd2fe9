/* The box's stdin, stdout and stderr.
 *
 * An fd is more than a stream: through /proc/self/fd it can be opened again with any access that its owner
 * has, and a socket cannot be opened again at all, which breaks /dev/stdout. So only pipes and terminals pass
 * as they are. */
#pragma once

#include <stdbool.h>

/* Before the pivot. Sets `is_null` for the streams that streams_finish must open again from inside. */
int streams_prepare(bool is_null[3], bool can_mount);
int streams_finish(const bool is_null[3]);
/* After the pivot, in the session's leader: a new pty in place of all three. */
int streams_open_terminal(void);
