/* From a reference to an image that is ready to run: pulled, unpacked and set up. */
#pragma once

#include "image/pull.h"
#include "setup/derive.h"

struct wanted_image {
    struct reference reference;
    struct pull_options pull;
    struct setup setup; /* whose files are yet to be listed */
};

/* Checks the settings that say which image. They must outlast it. */
int wanted_image_from(struct wanted_image *wanted, const struct settings *settings);
/* With no network and no library loaded. `*location` is NULL if there is work to do first. */
int obtain_find(const struct wanted_image *wanted, char **location);
/* Does that work. `*has_base` says whether it got as far as the set-up. */
char *obtain_make(const struct wanted_image *wanted, bool *has_base);
