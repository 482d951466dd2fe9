/* The Python runner's bytecode, which is kept with a stored image. Compiling it takes as long as Python's
 * start. It comes only from a template, which has run no cell, and goes only to boxes of the same image. */
#pragma once

#include "base/image_dir.h"
#include "runner/frames.h"

/* Empty if there is none. It lasts until the next call of the other. */
struct field runner_cache_get(const struct image_dir *image);
/* This is only for speed, so it may fail. */
void runner_cache_put(const struct image_dir *image, struct field bytecode);
