/* The box's home, which is read-only but in a project, and where its caches go. */
#pragma once

#include "rootfs/identity.h"
#include "spec/spec.h"

struct home {
    const char *dir, *temporary;
    /* In the home, if the image or a volume has something there. Otherwise NULL, and caches go to
     * `temporary`. */
    char *cache;
    char *writable; /* that or the whole home, if it needs a mount to be so; or NULL */
    int kept;       /* what the image has there, or -1 */
};

/* `image` is -1 for the host image. */
struct home home_find(const struct box_spec *spec, int image, const struct identity *identity);
/* The mount for `writable`. What is written there goes to `tmpfs`. */
int home_make_writable(const struct home *home, int tmpfs);
/* The same, with the changes in that directory of the host's. */
int home_make_lasting(const struct home *home, int changes);
