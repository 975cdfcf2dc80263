// Persistent loops: a whole `while` in one kernel, whose blocks share out its arrays.
//
// Each block computes a tile of every array, and keeps it in registers or shared memory from trip
// to trip, as it does its share of the weights. Where a block needs more than its own tile, the
// owners also store theirs in global memory, and a barrier among the blocks comes between. So a
// batch of independent recurrences has no such barrier, a wide one has one on each trip, and a
// solver has one for each inner product.
//
// schedule.h describes the analysis, and runner.h the code.
#ifndef XG_GPU_KERNELS_PERSISTENT_PERSISTENT_H
#define XG_GPU_KERNELS_PERSISTENT_PERSISTENT_H

#include "core/ir/graph.h"
#include "gpu/target/target.h"

#define XG_PERSISTENT_LOOP "persistent_loop"

// The hero takes the body's state as its operands.
typedef struct {
  // It reads each element of the state once, and has no constants but scalars. Its dots are
  // f32[m,n] = [m,k] * [n,k], of one type that tensor cores take. An element's next value is the
  // element itself, a copy that nothing else uses, or an update that xg_is_stacked accepts.
  xg_computation *body;
  int64_t trip_count;       // Or -1.
  const bool *is_replaced;  // By element: it is a stack, of which the trips write every slice.
  int verdict;              // Without a count, the element that says whether there is another trip.
} xg_persistent_loop;

// Whether an element's next value replaces whole slices of it, and nothing else reads either.
// Those are a scan's outputs, and stay in global memory. Uses must have been counted.
bool xg_is_stacked(const xg_instruction *next, int element);

// NULL if the loop does not fit on chip, or would be faster as launches.
const xg_backend_config *xg_configure_persistent_loop(const xg_target *target,
                                                      xg_persistent_loop loop);
// Whether the kernel updates that operand in place.
bool xg_is_stack_operand(const xg_instruction *hero, int operand);

#endif
