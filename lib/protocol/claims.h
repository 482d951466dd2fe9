/* What a runner has said about its cell. It is untrusted, so every part is checked and bounded. */
#pragma once

#include "protocol/events.h"
#include "runner/frames.h"
#include "text/model_text.h"

struct claims {
    struct frame_reader reader;
    size_t result_count, result_bytes;
    bool results_cut;
    struct buf error; /* the fields of a FRAME_ERROR, if one came */
    bool completed, done;
    int exit_code;
    int64_t child_peak; /* in bytes */
};

/* Takes the frame that the reader has just completed. A result goes out as an event, and to any transcript.
 */
void claims_take(struct claims *claims, int kind, const struct events *events, struct transcript *transcript);
/* The verdict's "error". */
void claims_put_error(const struct claims *claims, struct json_out *out);
void claims_free(struct claims *claims);
