/* Lists of files for a model. What git and package managers keep takes one line, so that it crowds out
 * nothing.
 */
#pragma once

#include "base/json.h"
#include "text/model_excerpt.h"

/* The length of a path up to the end of such a directory above it, with the slash; or 0. */
size_t model_bulk_len(const char *path);
/* A verdict's "deleted" and "files". */
void model_list_changes(const struct json *verdict, struct excerpt *into);
