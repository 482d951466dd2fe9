/* Builds an image's directory from its blobs. */
#pragma once

#include "base/image_dir.h"
#include "base/units.h"
#include "image/store.h"

/* Nothing larger is downloaded, whatever the limits say. */
#define UNPACK_SIZE_CEILING (1024 * GIB)

struct unpack_limits {
    int64_t entries, bytes;
};
#define UNPACK_DEFAULT_LIMITS                                                                                \
    {                                                                                                        \
        5000000, 128 * GIB                                                                                   \
    }

/* Where kern-ns finds the image, if it is ready. Loads no library. */
char *unpack_find(const struct store *store, const struct record *record);
char *unpack_image(struct store *store, const struct record *record, struct unpack_limits limits);

/* The verified configuration. */
struct json *unpack_read_config(const struct store *store, const struct record *record);
