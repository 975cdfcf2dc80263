// One rule for each opcode. A rule checks operands and attributes, and ends by stating the shape
// that they determine: that is compared with the declared shape, or becomes it if there is none.
// A rule may assume only that operands have valid shapes, and that their number suits the opcode.
#ifndef XG_CORE_VERIFIER_RULES_H
#define XG_CORE_VERIFIER_RULES_H

#include <inttypes.h>

#include "core/base/status.h"
#include "core/ir/graph.h"

typedef struct {
  xg_arena *arena;  // For messages, and for shapes that are inferred.
  const xg_instruction *instruction;
  const xg_shape *shape;    // The declared one, or NULL until it is inferred.
  const xg_module *module;  // NULL while a shape is inferred.
} xg_check;

typedef xg_status xg_shape_rule(xg_check *check);

#define XG_REQUIRE(condition, ...)                    \
  do {                                                \
    if (!(condition)) return xg_invalid(__VA_ARGS__); \
  } while (0)

// No size, padding or offset, nor what a window spans, may exceed this.
#define XG_MAX_EXTENT ((int64_t)1 << 62)
typedef __int128 xg_wide_integer;
static inline bool xg_is_extent(xg_wide_integer value) {
  return value >= -XG_MAX_EXTENT && value <= XG_MAX_EXTENT;
}

static inline const xg_shape *xg_operand_shape(const xg_check *check, int index) {
  return check->instruction->operands[index]->shape;
}
const char *xg_describe_shape(const xg_check *check, const xg_shape *shape);  // Cut if long.

// Sets of element types.
typedef enum {
  XG_PREDICATES = 1 << XG_CLASS_PREDICATE,
  XG_UNSIGNED_INTEGERS = 1 << XG_CLASS_UNSIGNED,
  XG_INTEGERS = 1 << XG_CLASS_SIGNED | XG_UNSIGNED_INTEGERS,
  XG_FLOATS = 1 << XG_CLASS_FLOAT,
  XG_COMPLEXES = 1 << XG_CLASS_COMPLEX,
  XG_LOGICALS = XG_PREDICATES | XG_INTEGERS,
  XG_REALS = XG_INTEGERS | XG_FLOATS,
  XG_INEXACTS = XG_FLOATS | XG_COMPLEXES,
  XG_NUMBERS = XG_INTEGERS | XG_INEXACTS,
  XG_ELEMENTS = XG_PREDICATES | XG_NUMBERS,
} xg_type_set;

xg_status xg_require_operand_type(const xg_check *check, int index, xg_type_set allowed);
xg_status xg_require_operand(const xg_check *check, int index, xg_type type, xg_list sizes);
xg_status xg_require_arrays(const xg_check *check);  // All operands, and at least one.
// For operations whose operands do not determine the result.
xg_status xg_require_declared_array(const xg_check *check, xg_type_set allowed);
// Adds distinct dimensions below `rank`, none of which is in the set yet, to a set of bits.
xg_status xg_claim_dimensions(const char *name, xg_list dimensions, int rank, uint64_t *claimed);
xg_status xg_require_dimensions(const char *name, xg_list dimensions, int rank);
xg_status xg_require_one_dimension(const xg_check *check, int rank);  // In `dimensions`.

xg_status xg_expect_shape(xg_check *check, const xg_shape *shape);
xg_status xg_expect_array(xg_check *check, xg_type type, xg_list sizes);
// One array, or a tuple if there are several.
xg_status xg_expect_arrays(xg_check *check, int count, const xg_type *types, xg_list sizes);

// How many positions a window takes in a dimension of this size.
xg_status xg_window_positions(const xg_window_dimension *window, int64_t size, int64_t *out_count);

// elementwise.c
xg_shape_rule xg_check_elementwise, xg_check_stochastic_convert, xg_check_rng,
    xg_check_rng_bit_generator, xg_check_rng_state;
// movement.c
xg_shape_rule xg_check_iota, xg_check_bitcast, xg_check_bitcast_convert, xg_check_broadcast,
    xg_check_concatenate, xg_check_dynamic_slice, xg_check_dynamic_update_slice, xg_check_pad,
    xg_check_reshape, xg_check_reverse, xg_check_slice, xg_check_transpose, xg_check_dimension_size;
// reductions.c
xg_shape_rule xg_check_reduce, xg_check_reduce_window, xg_check_select_and_scatter, xg_check_map,
    xg_check_sort, xg_check_topk;
// Checks a reducer of `count` inputs, the first operands, and gives the types that it returns.
xg_status xg_check_reducer(const xg_check *check, const xg_computation *reducer, int count,
                           xg_type **out_types);
xg_status xg_require_accumulable(const xg_check *check, int index, xg_type accumulator);
// scan.c
xg_shape_rule xg_check_scan;
// indexed.c
xg_shape_rule xg_check_gather, xg_check_scatter;
// algebra.c
xg_shape_rule xg_check_dot, xg_check_ragged_dot, xg_check_convolution, xg_check_fft,
    xg_check_triangular_solve, xg_check_cholesky, xg_check_batch_norm;
// structure.c
xg_shape_rule xg_check_parameter, xg_check_constant, xg_check_identity, xg_check_tuple,
    xg_check_get_tuple_element, xg_check_while, xg_check_conditional, xg_check_call,
    xg_check_custom_call, xg_check_after_all, xg_check_copy_start, xg_check_done,
    xg_check_device_number;
// An asynchronous start gives its source, its result, and perhaps u32 scalars.
xg_status xg_expect_started(xg_check *check, const xg_shape *source, const xg_shape *result);
// collectives.c
xg_shape_rule xg_check_collective, xg_check_ragged_all_to_all, xg_check_sharding;

#endif
