/* Derived images: a base, after a command has run in it once with network and a writable root. */
#pragma once

#include "setup/setup_files.h"

/* `base` is what kern-unpack prints. The first only looks, and loads no library. */
char *derive_find(const struct store *store, const char *base, const struct setup *setup);
char *derive_image(struct store *store, const char *base, const struct setup *setup);
