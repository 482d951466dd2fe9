/* An exact replacement in a file's text. */
#pragma once

#include "base/json.h"

enum {
    EDITED_MAX = 64 << 20
};

struct replacement {
    const struct json *old, *new; /* strings */
    bool is_for_all;
};

/* From {"old_string": …, "new_string": …, "replace_all": …}, into which the result points. */
int replacement_read(const struct json *object, struct replacement *replacement);
/* Returns how many places it has changed. Fails unless there is exactly one, or some and it is for all. */
int replace_text(struct buf *text, const struct replacement *replacement);
