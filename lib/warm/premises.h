/* What an interpreter that has made its imports ahead of a cell has relied on. It says so in a
 * FRAME_PREMISES, whose fields are each a word, a space and the rest. Paths are the box's.
 *
 *   workspace DIR          is first on the import path
 *   searched DIR           is on a volume, and has been on the import path from the start
 *   asked NAME             an import has looked for this top-level module, or with "*-info" for metadata
 *   early NAME             the same, before the workspace was on the path; "*.pth" stands for such files
 *   absent PATH            on a volume, where it was looked for and not found
 *   unchanged CTIME DIR    modules come from there, and it had this time, in nanoseconds
 *   loaded NAME            is in sys.modules
 *   required NAME          a cell must import this module anyway
 *   standard NAME          is part of the standard library
 *
 * They are the word of the image's code. They only choose between a warm start and a cold one. */
#pragma once

#include "base/strmap.h"
#include "runner/frames.h"
#include "spec/volume.h"

enum {
    IS_ASKED = 1,
    IS_EARLY = 2,
    IS_LOADED = 4,
    IS_STANDARD = 8
};

struct premises {
    struct strmap names; /* each with those flags */
    size_t loaded_count, asked_count;
    struct strv workspace, searched, absent, unchanged, required;
};

struct premises premises_read(struct field fields);
void premises_free(struct premises *premises);
bool premises_have(const struct premises *premises, const char *name, int flag);
/* Whether a box with these mounts would import the same. */
bool premises_hold(const struct premises *premises, const struct volumes *mounts);
/* For the image "host": whether a package has been installed or removed there since. */
bool premises_are_outdated(const struct premises *premises);
/* The top-level modules that these mounts may add to the import path. */
struct strmap premises_local_modules(const struct premises *premises, const struct volumes *mounts);
