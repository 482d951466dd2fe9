/* A request's rich results as a model gets them: a few images, and text. */
#pragma once

#include "base/json.h"
#include "text/model_excerpt.h"

struct shown_results {
    bool without_images; /* the caller will not pass them on */
    struct excerpt text;
    struct shown_image {
        const char *mime;
        struct buf bytes; /* none if it had to be left out after all */
    } * images;
    size_t count;
};

/* `data` is that of a result event. */
void results_add(struct shown_results *results, const struct json *data);
/* After the last: shrinks the largest images until all together have at most so many bytes. */
void results_fit(struct shown_results *results, size_t most_bytes);
/* Writes the key "images". */
void results_put_images(const struct shown_results *results, struct json_out *out);
void results_free(struct shown_results *results);
