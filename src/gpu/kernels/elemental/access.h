// How the elemental emitter reads a section's inputs. Private to this folder.
#ifndef XG_GPU_KERNELS_ELEMENTAL_ACCESS_H
#define XG_GPU_KERNELS_ELEMENTAL_ACCESS_H

#include "gpu/kernels/elemental/elemental.h"

// Tags a variable that an unrolled loop steps through: its other values are about to be needed.
enum { XG_TAG_UNROLLED = 1 };

// Any offset is safe: one outside the array reads some element inside it.
xg_lanes xg_load_input(xg_elemental *emitter, const xg_node *input, xg_expression offset);

#endif
