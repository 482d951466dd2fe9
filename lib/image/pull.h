/* Brings an image's blobs into the store. */
#pragma once

#include "image/reference.h"
#include "image/store.h"

enum pull_policy {
    PULL_MISSING,
    PULL_ALWAYS,
    PULL_NEVER
};

struct pull_options {
    enum pull_policy policy;
    struct platform platform; /* "" for this machine's */
    bool quiet;
};
opt_parser opt_pull_policy;

/* Whether the store can serve the reference as it is, with no network. Loads no library. */
bool pull_find(const struct store *store, const struct reference *reference,
               const struct pull_options *options, struct record *record);
int pull_image(struct store *store, const struct reference *reference, const struct pull_options *options,
               struct record *record);
