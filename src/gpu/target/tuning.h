// Choices that a measurement can make better than the cost model.
//
// A pass numbers its candidates for a problem, and asks which one to use:
//
//   int tile = xg_choose(target, "convolution", instruction, tile_count, cheapest_tile);
//
// Normally the answer is the cost model's own pick. The autotuner gives the target an xg_tuning,
// learns from one compilation which choices there are, and compiles again with other answers.
#ifndef XG_GPU_TARGET_TUNING_H
#define XG_GPU_TARGET_TUNING_H

#include "core/base/map.h"
#include "core/ir/graph.h"
#include "gpu/target/target.h"

typedef struct {
  uint64_t key;               // Equal for equal problems, in any module.
  const char *kind;           // NULL until a pass has asked.
  int count, estimated_best;  // Zero until a pass has asked.
  int chosen;                 // Or -1, for the estimate.
} xg_choice;

struct xg_tuning {
  xg_arena *arena;
  XG_VECTOR(xg_choice *) choices;  // In the order in which they first came up.
  xg_map by_key;
};

// Returns a candidate in [0, count). Every one must be legal and compute the same, rounding apart.
// A problem is its `kind`, a string constant, with the attributes and shapes of `subject` and the
// shapes of its operands; equal problems get one answer. For passes and plans, not for emitters.
int xg_choose(const xg_target *target, const char *kind, const xg_instruction *subject, int count,
              int estimated_best);

// For the tuner. Adds the choice if it is new.
xg_choice *xg_find_choice(xg_tuning *tuning, uint64_t key);

#endif
