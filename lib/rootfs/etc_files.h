/* The files of /etc that describe this box, not its image. */
#pragma once

#include "rootfs/identity.h"
#include "rootfs/layer.h"
#include "spec/spec.h"

int etc_files_write(struct layer *layer, const struct box_spec *spec, const struct identity *identity);
