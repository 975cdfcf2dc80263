// What the rules of operations are written with.
#ifndef XG_CORE_SHARDING_RULES_BUILDER_H
#define XG_CORE_SHARDING_RULES_BUILDER_H

#include "core/passes/toolkit.h"
#include "core/sharding/rules/rule.h"

typedef struct {
  xg_arena *arena;
  const xg_mesh *mesh;
  const xg_instruction *instruction;
  xg_sharding_rule rule;
  int result;  // The number of the first result among the arrays.
} xg_rule_builder;

static inline const xg_shape *xg_rule_shape(const xg_rule_builder *builder, int array) {
  return builder->rule.shapes[array];
}

static inline int64_t xg_rule_size(const xg_rule_builder *builder, int array, int64_t dimension) {
  return xg_rule_shape(builder, array)->dimensions[dimension];
}

// The new factor is the one that xg_use_factor then speaks of.
static inline xg_factor *xg_add_factor(xg_rule_builder *builder, xg_factor_kind kind,
                                       int64_t size) {
  XG_PUSH(builder->arena, &builder->rule.factors, (xg_factor){.kind = kind, .size = size});
  return &builder->rule.factors.items[builder->rule.factors.count - 1];
}

static inline void xg_use_factor(xg_rule_builder *builder, int array, int64_t dimension) {
  XG_PUSH(builder->arena, &builder->rule.uses[array],
          (xg_factor_use){(int)dimension, builder->rule.factors.count - 1});
}

// In each array from `first` up to `limit` that is not a scalar.
static inline void xg_use_in_each(xg_rule_builder *builder, int first, int limit,
                                  int64_t dimension) {
  for (int i = first; i < limit; i++)
    if (xg_rule_shape(builder, i)->rank > dimension) xg_use_factor(builder, i, dimension);
}

// A factor that is the same dimension of every array.
static inline xg_factor *xg_add_common(xg_rule_builder *builder, xg_factor_kind kind,
                                       int64_t dimension) {
  xg_factor *factor =
      xg_add_factor(builder, kind, xg_rule_size(builder, builder->result, dimension));
  xg_use_in_each(builder, 0, builder->rule.array_count, dimension);
  return factor;
}

// A factor that is one dimension in each of two arrays.
static inline xg_factor *xg_add_pair(xg_rule_builder *builder, xg_factor_kind kind, int first,
                                     int64_t first_dimension, int second,
                                     int64_t second_dimension) {
  xg_factor *factor = xg_add_factor(builder, kind, xg_rule_size(builder, second, second_dimension));
  xg_use_factor(builder, first, first_dimension);
  xg_use_factor(builder, second, second_dimension);
  return factor;
}

static inline void xg_add_passing(xg_rule_builder *builder, int operand, int64_t from, int64_t to) {
  xg_add_pair(builder, XG_FACTOR_PARALLEL, operand, from, builder->result, to);
}

// Only a type that has a zero can be summed from pieces.
static inline bool xg_has_zero(xg_type type) { return type != XG_F8E8M0FNU; }

// Floats narrower than 16 bits would round each term of a sum too coarsely.
static inline bool xg_can_hold_terms(xg_type type) {
  return xg_is_integer(type) || xg_type_bits(type) >= 16;
}

// XLA asks that a reduction's initial value be an identity. Where we can see that it is not, the
// value is still counted only once.
static inline bool xg_starts_from_identity(const xg_instruction *reduction) {
  return xg_combiner_opcode(reduction->called[0]) == XG_OPCODE_COUNT ||
         xg_has_idempotent_start(reduction);
}

// Each device contributes what it holds of the slice, and zeros for the rest.
static inline void xg_add_searched(xg_rule_builder *builder, int dimension) {
  if (!xg_has_zero(xg_rule_shape(builder, 0)->type)) return;
  xg_add_factor(builder, XG_FACTOR_REDUCED, xg_rule_size(builder, 0, dimension));
  xg_use_factor(builder, 0, dimension);
}

static inline bool xg_can_sum_products(const xg_rule_builder *builder) {
  return xg_has_zero(xg_rule_shape(builder, 0)->type) &&
         xg_has_zero(xg_rule_shape(builder, 1)->type) &&
         xg_can_hold_terms(xg_rule_shape(builder, builder->result)->type);
}

static inline void xg_add_contraction(xg_rule_builder *builder, int64_t left, int64_t right) {
  if (xg_can_sum_products(builder)) xg_add_pair(builder, XG_FACTOR_REDUCED, 0, left, 1, right);
}

typedef void xg_rule_writer(xg_rule_builder *builder);
// windows.c
xg_rule_writer xg_shifting_rule, xg_slice_rule, xg_pad_rule, xg_reduce_window_rule,
    xg_convolution_rule;
// sums.c
xg_rule_writer xg_reduce_rule, xg_dot_rule, xg_ragged_dot_rule;
// indices.c
xg_rule_writer xg_dynamic_slice_rule, xg_dynamic_update_slice_rule, xg_gather_rule, xg_scatter_rule;

#endif
