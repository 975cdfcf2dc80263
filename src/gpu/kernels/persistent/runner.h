// What the code of a persistent loop has at hand. Private to this folder.
#ifndef XG_GPU_KERNELS_PERSISTENT_RUNNER_H
#define XG_GPU_KERNELS_PERSISTENT_RUNNER_H

#include "gpu/kernels/persistent/schedule.h"

// Where reads of an array come from, or where writes go. For the state, those differ.
typedef struct {
  xg_variable *registers;  // By lane.
  xg_pointer shared, global;
} xg_homes;

typedef struct {
  xg_homes first;  // With the first of the copies that trips take in turn.
  xg_homes read, written;
  xg_lanes forwarded;
  bool is_dropped;  // It is a stack that nobody wants.
} xg_array_state;

// What a phase keeps from before the first trip.
typedef struct {
  xg_pointer *arrays;
  xg_value *words;
} xg_held_weights;

typedef struct {
  xg_kernel *kernel;
  const xg_loop_schedule *schedule;
  xg_elemental emitter;  // For the phase at hand.
  const xg_phase *phase;
  xg_grid_place place;
  xg_array_state *arrays;  // By number.
  xg_held_weights *held;   // By phase.
  xg_value turn;           // The copy in global memory that this trip uses, as s32.
  xg_variable sense;       // The top bit of the barrier's counter, while blocks gather there.
} xg_runner;

// arrays.c

void xg_place_arrays(xg_runner *runner, const xg_pointer *operands);
// Chooses the copies that a trip reads and writes. `parity` is s32.
void xg_select_copies(xg_runner *runner, xg_value parity, xg_value turn);
// From now on the emitter is for this phase.
void xg_enter_phase(xg_runner *runner, const xg_phase *phase);
// In the scope that xg_carry_registers will be in, before the phase writes its roots.
void xg_declare_roots(xg_runner *runner, const xg_phase *phase);
void xg_carry_registers(xg_runner *runner);  // From what this trip wrote to what the next reads.

// Computes the present phase's roots at an offset in the tile, and stores them.
void xg_finish_roots(xg_runner *runner, xg_expression local);
// Phases that share a walk.
void xg_emit_elements(xg_runner *runner, xg_phase *const *phases, int count);
// Copies a tile from shared to global memory.
void xg_publish_tile(xg_runner *runner, const xg_stored_array *array);

// Between the state and the hero's operands and results. `outer` is for the hero's own section.
void xg_load_state(xg_runner *runner, const xg_stored_array *array, xg_elemental *outer,
                   const xg_instruction *operand);
void xg_store_state(xg_runner *runner, const xg_stored_array *array, xg_pointer result);

// folds.c and products.c: what comes before the first trip, and what on each.

void xg_hold_factors(xg_runner *runner);
void xg_emit_fold(xg_runner *runner);
void xg_hold_weights(xg_runner *runner);
void xg_emit_product(xg_runner *runner);

// barriers.c: among the blocks of a group, for whole blocks. Other work may come between the two.

enum { XG_BARRIER_BYTES = 128 };  // Of the counters, for each group: a line of its own.

void xg_arrive_with_group(xg_runner *runner);
void xg_await_group(xg_runner *runner);
void xg_leave_group(xg_runner *runner);
// Whether the loop was cancelled. All blocks of a group get one answer, through `answers`.
xg_value xg_poll_with_group(xg_runner *runner, xg_pointer answers);

#endif
