// How many registers each kernel of a module takes, which only ptxas knows.
#ifndef XG_SIM_CLOCK_REGISTERS_H
#define XG_SIM_CLOCK_REGISTERS_H

#include "core/base/map.h"
#include "core/base/status.h"

// Adds an int for each kernel, under its name.
xg_status xg_sim_count_registers(xg_arena *arena, const char *ptx, int architecture,
                                 xg_map *out_counts);

#endif
