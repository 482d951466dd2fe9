/* A request's rich results as a model gets them: a few images, and text. */
#pragma once

#include "base/json.h"
#include "text/model_excerpt.h"

struct shown_results {
    bool without_images; /* the caller will not pass them on */
    struct excerpt text;
    struct shown_image {
        const char *mime;
        char *data; /* base64 */
    } * images;
    size_t count, bytes;
};

/* `data` is that of a result event. */
void results_add(struct shown_results *results, const struct json *data);
/* Writes the key "images". */
void results_put_images(const struct shown_results *results, struct json_out *out);
void results_free(struct shown_results *results);
