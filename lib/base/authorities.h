/* Files of certificate authorities. */
#pragma once

#include "base/mem.h"
#include "base/strmap.h"

/* Adds the bundle that the system in `root` has, if any. -1 stands for the host. */
void authorities_add_system(int root, struct buf *into);
/* Adds the certificates in a file, or below a directory, and nothing else of it, such as a private key.
 * `seen` keeps out those that were added before. */
void authorities_add(const char *path, struct strmap *seen, struct buf *into);
