// What a kernel or a library call asks of buffer assignment, and the memory that it gets.
#ifndef XG_GPU_KERNELS_ANALYSIS_STEP_FACTS_H
#define XG_GPU_KERNELS_ANALYSIS_STEP_FACTS_H

#include "core/ir/graph.h"
#include "gpu/cost/kernel.h"

typedef enum {
  XG_SHARING_FORBIDDEN,  // The output must not overlap the operand.
  XG_SHARING_ALLOWED,    // The output may take exactly the operand's buffer, if that is now dead.
  XG_SHARING_REQUIRED,   // The step updates the operand in place. Copy it first if it is live.
} xg_sharing;

typedef struct {
  int output, operand;
  xg_sharing sharing;
} xg_sharing_rule;

typedef struct {
  bool is_kernel;
  bool communicates;  // It is a collective, or a loop or a conditional with one inside.
  xg_step_cost cost;
  // Pairs that are not listed are forbidden. An output may share a buffer that the step takes
  // several times (through bitcasts, say) only if each of those operands is listed for it.
  XG_VECTOR(xg_sharing_rule) sharing;
  int destroyed_operand;  // Left with garbage in it, or -1.
  int64_t scratch_bytes;  // Temporary memory for the length of the step.
  int64_t counter_bytes;  // Memory of XG_SPACE_COUNTER, not shared with a concurrent step.
} xg_step_facts;

// Where planning put a step's memory.
typedef struct {
  const xg_slice *operands, *outputs;
  xg_slice scratch, counters;
} xg_step_buffers;

#endif
