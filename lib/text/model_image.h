/* Whether some bytes are an image that a model can be sent. A model's API refuses the whole conversation over
 * one that is mislabelled, cut short or too large. */
#pragma once

#include <stdint.h>

#include "base/mem.h"

enum {
    MODEL_IMAGE_BYTES = 3750000, /* five million in base64 */
    /* Of all the images in a reply. Claude Desktop drops one of a million bytes, and the text can take a
     * quarter of that. */
    MCP_IMAGES_BYTES = 540000
};

struct picture {
    const char *mime, *format; /* "image/png", "PNG" */
    uint32_t width, height;
};

/* Whether it starts like a PNG, JPEG, GIF or WebP. */
bool picture_is(const char *data, size_t len);
/* Fails, with the reason and what to do, if it cannot be sent. */
int picture_check(const char *data, size_t len, size_t most_bytes, struct picture *picture);
/* The same, but it first shrinks one that has too many pixels, or more than `most_bytes`. */
int picture_fit(struct buf *bytes, size_t most_bytes, struct picture *picture);
