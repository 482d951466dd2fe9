/* Makes an image smaller. The code in a box chose its bytes, so they are decoded in a child that has no
 * system call but to get memory and to write the result. */
#pragma once

#include "base/mem.h"

/* Replaces a PNG, JPEG or GIF by a JPEG of at most so many bytes, and so many pixels a side. Returns whether
 * it could. */
bool picture_shrink(struct buf *bytes, size_t most_bytes, int most_side);
