/* The files of /etc that describe this box, not its image. */
#pragma once

#include "rootfs/identity.h"
#include "rootfs/layer.h"
#include "spec/spec.h"

int etc_files_write(struct layer *layer, const struct box_spec *spec, const struct identity *identity);
/* Stirs in the files of the host that they are made from. */
uint64_t etc_files_state(const struct settings *settings, uint64_t state);
