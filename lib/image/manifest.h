#pragma once

#include "image/source.h"

/* Follows indexes down to the manifest for `platform`, verifying each step, and fills in digest, config and
 * layers. `pinned` is the digest that the reference gives, or NULL. */
int manifest_resolve(struct source *source, const struct digest *pinned, const struct platform *platform,
                     struct record *record);
/* How well an entry of an index fits: 0 is not at all, and more is better. */
int manifest_fit(const struct json *entry, const struct platform *platform);
/* The entry of an index that fits best. If none does, the error lists what there is. */
const struct json *manifest_choose(const struct json *entries, const struct platform *platform);
