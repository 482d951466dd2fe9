/* A draft's changes as a patch that git apply takes. The host's git makes it. */
#pragma once

#include <stdio.h>

#include "draft/review.h"

/* Leaves out what lies in a .git or would replace a hidden file, unless that is among `paths`. Lines ahead of
 * the patch name all that apply withholds. One that is only for reading has no binary data. */
int draft_write_patch(const struct draft *draft, const struct strv *paths, bool is_for_reading, FILE *out);
/* A sentence on the git data that goes along, or NULL if there is none. */
char *draft_git_summary(const struct draft_entries *entries, const struct treatment *treatments);
