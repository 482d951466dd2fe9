/* The files of /etc that describe this box, not its image. */
#pragma once

#include "box/identity.h"
#include "box/layer.h"
#include "box/spec.h"

int etc_files_write(struct layer *layer, const struct box_spec *spec, const struct identity *identity);
