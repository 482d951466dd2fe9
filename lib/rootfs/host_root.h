/* The built-in "host" image: the host's /usr, and no more of its /etc than programs need. */
#pragma once

#include <stdint.h>

#include "rootfs/layer.h"

/* The host's paths that it has, of which some may be missing. `more_of_etc` has patterns to add, or is NULL.
 */
int host_root_list(struct strv *shown, const char *const *more_of_etc);
/* Those below them that it lacks. */
void host_root_list_hidden(struct strv *hidden);
/* Lays out the directories and links. The host's parts come later, once the root is mounted. */
int host_root_lay_out(struct layer *layer, struct strv *borrowed);
int host_root_mount(int root, int layer, int empty_file, const struct strv *borrowed);
/* Stirs in what those two go by. */
uint64_t host_root_state(uint64_t state);
