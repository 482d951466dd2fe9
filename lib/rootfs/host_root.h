/* The built-in "host" image: the host's /usr, and no more of its /etc than programs need. */
#pragma once

#include <stdint.h>

#include "rootfs/layer.h"

/* Lays out the directories and links. The host's parts come later, once the root is mounted. */
int host_root_lay_out(struct layer *layer, struct strv *borrowed);
int host_root_mount(int root, int layer, int empty_file, const struct strv *borrowed);
/* Stirs in what those two go by. */
uint64_t host_root_state(uint64_t state);
