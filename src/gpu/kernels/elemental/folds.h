// Folding many values into one: the accumulator that every reduction uses, and the operations that
// one thread folds serially when no family does it for them.
#ifndef XG_GPU_KERNELS_ELEMENTAL_FOLDS_H
#define XG_GPU_KERNELS_ELEMENTAL_FOLDS_H

#include "gpu/kernels/elemental/elemental.h"

// The running results of a reduce or reduce-window, for each of some lanes.
typedef struct {
  const xg_instruction *fold;
  int arity, lanes;
  xg_variable *variables;  // By lane, then by result.
} xg_accumulator;

// Starts from the identity. Where that is known, the initial value is left to xg_finish_fold, and
// so counts once; otherwise it must be an identity, as XLA requires.
xg_accumulator xg_start_fold(xg_elemental *emitter, const xg_instruction *fold, int lanes);
// Folds one value for each result into a lane.
void xg_fold_values(xg_elemental *emitter, const xg_accumulator *accumulator, int lane,
                    const xg_value *values);
// Folds `lanes` lanes of a reduce's inputs, lane by lane or all into the only one. If `is_valid` is
// given, does nothing where it is false.
void xg_fold_inputs(xg_elemental *emitter, const xg_accumulator *accumulator, xg_index index,
                    int lanes, const xg_value *is_valid);
// The same, where each element lies later along the fold than all that the accumulator has taken.
// That halves the work of an argmax.
void xg_fold_later_inputs(xg_elemental *emitter, const xg_accumulator *accumulator, xg_index index,
                          int lanes, const xg_value *is_valid);
// One result so far.
xg_lanes xg_folded(xg_elemental *emitter, const xg_accumulator *accumulator, int result);
// The final value of each result.
const xg_lanes *xg_finish_fold(xg_elemental *emitter, const xg_accumulator *accumulator);

// left * right + sum, as a convolution takes it, for any type.
xg_value xg_add_product(xg_kernel *kernel, xg_value left, xg_value right, xg_value sum);
// Each result of a reduce, reduce-window or convolution, by a loop in one thread.
const xg_lanes *xg_emit_serial_fold(xg_elemental *emitter, const xg_instruction *fold,
                                    xg_index index);

#endif
