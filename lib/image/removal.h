/* Takes things out of the store. The catalog must have been read after store_take_over. */
#pragma once

#include "image/catalog.h"

struct removal {
    struct strv names, images; /* that went; images by their IDs */
    struct strv in_use;        /* images that had to stay */
    int64_t freed;
};

/* Removes a name, or with an ID all of the image's names. An image goes with its last name, and takes along
 * the blobs that no other name refers to. Fails if that image is in use. */
int remove_selection(struct catalog *catalog, struct selection selection, struct removal *removal);
/* Removes what no name refers to or, with `all`, everything that is not in use. */
int remove_unused(struct catalog *catalog, bool all, struct removal *removal);
void removal_free(struct removal *removal);
#define scoped_removal __attribute__((cleanup(removal_free))) struct removal
