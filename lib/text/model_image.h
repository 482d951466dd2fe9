/* Whether some bytes are an image that a model can be sent. A model's API refuses the whole conversation over
 * one that is mislabelled, cut short or too large. */
#pragma once

#include <stdint.h>

#include "base/mem.h"

enum {
    MODEL_IMAGE_BYTES = 3750000 /* five million in base64 */
};

struct picture {
    const char *mime, *format; /* "image/png", "PNG" */
    uint32_t width, height;
};

/* Whether it starts like a PNG, JPEG, GIF or WebP. */
bool picture_is(const char *data, size_t len);
/* Fails, with the reason and what to do, if it cannot be sent. */
int picture_check(const char *data, size_t len, struct picture *picture);
