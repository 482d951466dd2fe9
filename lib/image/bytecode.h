/* Python bytecode for an image that ships none. It is compiled once, in a box and in the background, into
 * images/ID/bytecode/, which kern-ns lays over the root. */
#pragma once

#include "base/image_dir.h"

/* Starts that job unless it has been done or is under way. It never fails the run, nor waits for the job. */
void bytecode_start(const char *location, const struct image_dir *image);
