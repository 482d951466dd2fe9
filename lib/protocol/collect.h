/* The files that a request wants back from its workspace, which may be gone soon after the verdict. */
#pragma once

#include "protocol/events.h"
#include "spec/volume.h"

/* Checks a request's list of paths. */
int collect_check(const struct json *paths);
/* Sends each file as events. For one that is there and is left out, it adds a line to `notes`. Returns
 * whether one was left out for its size. */
bool collect_send(const struct json *paths, const struct volume *workspace, const struct events *events,
                  struct strv *notes);
