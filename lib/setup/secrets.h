/* Keeps the values of the variables in --setup-env out of what kern stores and prints. Of a URL, the secret
 * is its password. One of fewer than eight characters would turn up by chance, and is not looked for. */
#pragma once

#include <stdint.h>

#include "base/mem.h"

void secrets_blot_out(const struct strv *names, struct buf *text);
/* Fails if a file below `root` that has changed since then, on the wall clock, holds one. */
int secrets_check_tree(const struct strv *names, int root, int64_t since);
