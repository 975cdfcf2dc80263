// The *ladder* that JAX's associative_scan unrolls into. Level zero holds the inputs, and along one
// axis, for each array (a *field*):
//
//   elements[l + 1] = f(elements[l][0::2], elements[l][1::2])
//   scan[l] = interleave(concatenate(elements[l][:1], f(scan[l + 1], elements[l][2::2])), scan[l +
//   1])
//
// until one element is left, which is its own scan. Interleaving adds two arrays padded with zeros.
#ifndef XG_CORE_PASSES_EXPAND_LADDERS_H
#define XG_CORE_PASSES_EXPAND_LADDERS_H

#include "core/passes/toolkit.h"

enum { XG_MOST_LADDER_FIELDS = 8, XG_MOST_LADDER_LEVELS = 48, XG_LARGEST_LADDER_STEP = 256 };

typedef struct {
  int axis, fields;
  int64_t length;
  // NULL for what no result needs. The instructions that compute elements[1] spell out f.
  xg_instruction *elements[XG_MOST_LADDER_LEVELS][XG_MOST_LADDER_FIELDS];
  xg_instruction *scans[XG_MOST_LADDER_LEVELS][XG_MOST_LADDER_FIELDS];
} xg_ladder;
typedef XG_VECTOR(xg_ladder) xg_ladder_vector;

// Those of which nothing but scans[0] is used elsewhere, and that can all be replaced at once.
xg_ladder_vector xg_find_ladders(xg_arena *arena, const xg_computation *computation);

// expand/scan.c: a window that scans `count` inputs by an associative body, which needs no
// identity. The body takes the later elements and then the earlier ones, and gives a tuple.
xg_instruction *xg_build_window_of_body(xg_computation *computation, const xg_computation *body,
                                        int count, xg_instruction *const *inputs, int dimension,
                                        bool is_reverse);

#endif
