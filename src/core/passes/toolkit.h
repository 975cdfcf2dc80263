// What many passes ask of the graph, or build in it, beyond the IR's own builder.
#ifndef XG_CORE_PASSES_TOOLKIT_H
#define XG_CORE_PASSES_TOOLKIT_H

#include "core/base/status.h"
#include "core/ir/builder.h"
#include "core/ir/rewrite.h"

static inline xg_list xg_sizes_of(const xg_instruction *instruction) {
  return xg_dimensions(instruction->shape);
}
static inline xg_type xg_type_of(const xg_instruction *instruction) {
  return instruction->shape->type;
}
static inline bool xg_is_empty_array(const xg_shape *shape) {
  return xg_is_array(shape) && xg_element_count(shape) == 0;
}
static inline bool xg_is_control_flow(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_WHILE || instruction->opcode == XG_OPCODE_CONDITIONAL;
}
// The dimensions from the most major to the most minor.
xg_list xg_physical_order(xg_arena *arena, const xg_shape *shape);
// Whether the computations that it calls take and give scalars.
bool xg_applies_to_scalars(const xg_instruction *instruction);

// The scalar that fills an array, or the instruction itself if it is a scalar. Otherwise NULL.
xg_instruction *xg_filling_of(xg_instruction *instruction);
// The same, but only for a constant, and giving its value.
const xg_literal *xg_splat_of(const xg_instruction *instruction);
// Whether every element is this real number. The two zeros of a floating-point type differ.
bool xg_is_splat_of(const xg_instruction *instruction, double value);
// Unsigned values beyond the range of int64_t saturate.
bool xg_match_integer(const xg_instruction *instruction, int64_t *out_value);
// Whether it does not matter how often a reduction's initial value is combined in.
bool xg_has_idempotent_start(const xg_instruction *reduce);
// The extremes of an integer type, that of u64 saturated.
int64_t xg_lowest_integer(xg_type type);
int64_t xg_highest_integer(xg_type type);

xg_instruction *xg_build_zeros(xg_computation *computation, const xg_shape *shape);
xg_instruction *xg_build_integer_like(xg_computation *computation, const xg_instruction *model,
                                      int64_t value);
// A copy of an instruction with other operands and other sizes.
xg_instruction *xg_build_resized(xg_computation *computation, const xg_instruction *original,
                                 xg_instruction *const *operands, xg_list sizes);
// Like xg_build_broadcast, for dimensions in any order.
xg_instruction *xg_build_ordered_broadcast(xg_computation *computation, xg_instruction *operand,
                                           xg_list sizes, xg_list dimensions);
// The value in the layout of `shape`, for a bitcast that may follow.
xg_instruction *xg_build_with_layout(xg_computation *computation, xg_instruction *value,
                                     const xg_shape *shape);
// The same bits in the same order, as elements of another type. The sizes are left open.
xg_instruction *xg_build_reinterpret(xg_computation *computation, xg_instruction *value,
                                     xg_type type);
// The values and s32 positions of each row's `count` largest or smallest elements.
xg_instruction *xg_build_top_k(xg_computation *computation, xg_instruction *rows, int64_t count,
                               bool largest);
// A reduce-window that combines each element with all before it along an axis, or all after it.
// `operands` holds `count` inputs and then as many initial values.
xg_instruction *xg_build_cumulative(xg_computation *computation, int count,
                                    xg_instruction *const *operands, xg_computation *combiner,
                                    int axis, bool is_reversed);
// rows[..., positions[..., j]], for positions that are in range.
xg_instruction *xg_build_pick_from_rows(xg_computation *computation, xg_instruction *rows,
                                        xg_instruction *positions);
// A tuple of the results if `shape` is one, or else the only result.
xg_instruction *xg_build_results(xg_computation *computation, const xg_shape *shape,
                                 xg_instruction *const *results);
// Inlines a computation of scalars so that it works on arrays of the given sizes, element by
// element, and returns its root. Inside it, an array of one element counts as a scalar.
xg_instruction *xg_build_applied(xg_computation *computation, const xg_computation *applied,
                                 xg_instruction *const *arguments, xg_list sizes);

bool xg_contains(const xg_computation *computation, bool (*matches)(const xg_instruction *));
// Every computation but the bodies of fusions, callees first.
xg_computation_vector xg_unfused_computations(xg_arena *arena, const xg_module *module);
// Like xg_rewrite_module, but only over those.
bool xg_rewrite_unfused(xg_module *module, xg_rewriter *rewriter, void *state);

// Consumes an error, and returns it behind the line and the instruction of the parsed text that
// this one came from.
xg_status xg_blame(const xg_instruction *instruction, xg_status status);

// As a compare instruction does, in the partial order.
bool xg_compare_numbers(xg_direction direction, double left, double right);

#endif
