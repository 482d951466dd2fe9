/* Brings an image's blobs into the store. */
#pragma once

#include "image/reference.h"
#include "image/store.h"
#include "spec/settings.h"

struct pull_options {
    enum pull_policy policy;
    struct platform platform; /* "" for this machine's */
    bool quiet;
};
int pull_options_from(struct pull_options *options, const struct settings *settings);

/* Whether the store can serve the reference as it is, with no network. Loads no library. */
bool pull_find(const struct store *store, const struct reference *reference,
               const struct pull_options *options, struct record *record);
int pull_image(struct store *store, const struct reference *reference, const struct pull_options *options,
               struct record *record);
/* Whether the store has the image, or all that it takes to unpack it. */
bool pull_is_complete(const struct store *store, const struct record *record);
