// What ptxas probably makes of each instruction of a program, and what that costs a warp.
#ifndef XG_SIM_CLOCK_LOWERING_H
#define XG_SIM_CLOCK_LOWERING_H

#include "core/base/arena.h"
#include "core/base/device_parameters.h"
#include "sim/engine/program.h"

// Each quarter of a multiprocessor has its own of all but the last.
typedef enum {
  XG_SIM_ISSUE_PIPE,
  XG_SIM_FMA_PIPE,
  XG_SIM_LOGIC_PIPE,
  XG_SIM_SPECIAL_PIPE,
  XG_SIM_DOUBLE_PIPE,
  XG_SIM_TENSOR_PIPE,
  XG_SIM_L1_PIPE,  // Shared memory and shuffles too.
  XG_SIM_PIPE_COUNT,
} xg_sim_pipe;

enum { XG_SIM_QUARTERS = 4 };

typedef struct {
  float issues;  // Machine instructions. Zero if it is folded into another.
  float issue_cycles;
  float cycles;   // That it occupies its pipe for. A request of memory adds its own.
  float latency;  // In cycles. For global memory the multiprocessor's model has it instead.
  xg_sim_operand branch_guard;  // Of a branch over it that has become a guard, or XG_SIM_SINK.
  uint8_t pipe;
  uint8_t operand_count, first_result, result_count;  // The other operands are sources.
  bool polls;            // A load that is repeated until another block has stored.
  bool ends_block;       // ptxas moves nothing past it: a branch that it keeps, or a wait.
  bool is_unrolled;      // A loop's branch, which ends a block only once in several trips.
  bool is_asynchronous;  // It ends a block too, in its own way.
} xg_sim_lowered;

// One for each of the program's instructions.
const xg_sim_lowered *xg_sim_lower(xg_arena *arena, const xg_sim_program *program,
                                   const xg_device_parameters *device);

static inline bool xg_sim_is_register(xg_sim_operand operand) {
  return !(operand & XG_SIM_CONSTANT) && operand >= XG_SIM_SINK_ROWS * XG_SIM_ROW_BYTES;
}

#endif
