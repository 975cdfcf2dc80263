// Which of a program's accesses go through indices that it has loaded, as gathers and scatters do.
#ifndef XG_SIM_CLOCK_INDIRECTION_H
#define XG_SIM_CLOCK_INDIRECTION_H

#include "core/base/arena.h"
#include "sim/engine/program.h"

enum { XG_SIM_LOADS_INDEX = 1, XG_SIM_USES_INDEX = 2 };

// A set of those two for each instruction.
const uint8_t *xg_sim_find_indirections(xg_arena *arena, const xg_sim_program *program);

#endif
