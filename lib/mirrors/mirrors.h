/* The package indexes and certificate authorities that the user has set up for pip, uv and npm, as a box with
 * a network is to have them. No credential is among it. */
#pragma once

#include "base/mem.h"

/* Where a box has the files that are made of this. */
#define MIRRORS_DIR "/etc/kern"
#define MIRRORS_NPMRC MIRRORS_DIR "/npmrc"
#define MIRRORS_OWN_AUTHORITIES MIRRORS_DIR "/user-ca.pem"
#define MIRRORS_ALL_AUTHORITIES MIRRORS_DIR "/ca.pem"

struct mirrors {
    struct strv variables; /* NAME=VALUE */
    struct strv urls;
    struct buf npmrc;
    struct strv authorities; /* files and directories of the host */
};

/* `given` has the variables that the box gets from its image and its options. These give way to those, and
 * npmrc may refer to them. */
struct mirrors mirrors_read(const struct strv *given);
/* The texts of the two files of authorities. `root` is an image's, or -1 for the host's. */
void mirrors_gather_authorities(const struct mirrors *mirrors, int root, struct buf *own, struct buf *all);
void mirrors_free(struct mirrors *mirrors);
#define scoped_mirrors __attribute__((cleanup(mirrors_free))) struct mirrors

/* The text with no user or password in any of its URLs. */
char *without_credentials(const char *text);
