/* The catalog as kern-image shows it, on stdout. */
#pragma once

#include "image/removal.h"

void show_catalog(const struct catalog *catalog, bool json);
/* `asked` is the name whose digest and layers to show, or NULL for the first. */
void show_image(const struct catalog *catalog, const struct stored_image *image, const char *asked,
                bool json);
void show_removal(const struct removal *removal, bool json);
