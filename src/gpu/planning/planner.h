// What the stages of planning share.
//
// A *routine* is a computation that runs as a sequence of steps: the entry, a loop part or a
// branch. Each is planned on its own, callees first, and to its caller it is one more step: it
// updates some operands in place, and its temporary memory is that step's scratch.
#ifndef XG_GPU_PLANNING_PLANNER_H
#define XG_GPU_PLANNING_PLANNER_H

#include "core/base/map.h"
#include "core/passes/toolkit.h"
#include "gpu/kernels/launch/step.h"

// How a routine's arrays lie in its caller's memory. Both sides count arrays depth first.
typedef struct {
  int input_count, output_count;
  int *donations;  // For each input, the output in whose buffer it arrives, or -1 if read-only.
  bool *stays;     // For each output, whether it is left where it lies and so has no buffer.
} xg_interface;

typedef struct xg_scheduled_routine xg_scheduled_routine;

typedef struct {
  xg_computation *computation;
  xg_interface interface;
  xg_scheduled_routine *scheduled;  // NULL until it is scheduled.
} xg_routine;

typedef struct {
  xg_arena *arena;  // Lasts as long as planning does.
  xg_module *module;
  const xg_target *target;
  xg_map routines, facts;
  // While set, only collectives overlap with other steps, and a routine may spend no more on that.
  const int64_t *spare_bytes;
} xg_planner;

// Creates the routine on first use, with read-only inputs and a buffer for every output.
xg_routine *xg_routine_of(xg_planner *planner, xg_computation *computation);

// Of a step, a copy, a loop or a conditional. Those last two count their operands flattened.
const xg_step_facts *xg_facts_of(xg_planner *planner, const xg_instruction *instruction);
// Which of a loop's or a conditional's flattened operands is a callee's first input.
int xg_first_input(const xg_instruction *control, int callee);

// A counted loop's condition is printed but never run.
static inline bool xg_is_counted_loop(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_WHILE && instruction->attributes.number >= 0;
}

// interfaces.c: settles every routine's interface, and gives each root, loop and branch a tuple of
// its own, so that one use of an array can be changed without touching another.
void xg_settle_interfaces(xg_planner *planner);
// Likewise for a loop body alone. State that it passes on unchanged is read-only.
void xg_settle_loop_body(xg_planner *planner, xg_computation *body);

// double_buffering.c: returns a loop that does two trips at a time if that saves copies, or NULL.
xg_instruction *xg_double_buffer(xg_planner *planner, xg_computation *caller, xg_instruction *loop);

// copies.c: adds the copies without which in-place steps and the interface cannot be honoured.
// Returns their estimated time.
double xg_insert_copies(xg_planner *planner, const xg_routine *routine);
// copy_merging.c: spares small copies their launches, by running them within kernels.
enum { XG_SMALL_COPY_BYTES = 1 << 20 };
void xg_merge_copies(xg_planner *planner, const xg_routine *routine);

#endif
