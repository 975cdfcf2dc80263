// Products as networks have them, at sizes of their own, so that thin and tiled products, library
// epilogues and fused attention meet whatever comes before and after.
#include "random/generator/scope.h"

static xg_type any_layer_type(scope *self) {
  static const xg_type types[] = {XG_F32, XG_BF16, XG_BF16, XG_F16};
  return ANY_OF(self, types);
}

// Four bits from anywhere in an integer, at times about a zero point.
static value any_field(scope *self, xg_list sizes) {
  static const xg_type carriers[] = {XG_U8, XG_S8, XG_U32, XG_S32};
  xg_computation *body = self->computation;
  xg_instruction *bits = exact_operand_of(self, ANY_OF(self, carriers), sizes).instruction;
  xg_instruction *count = xg_build_like(body, bits, (double)below(self, 6));
  bits = xg_build_binary(
      body, one_in(self, 2) ? XG_OPCODE_SHIFT_RIGHT_LOGICAL : XG_OPCODE_SHIFT_RIGHT_ARITHMETIC,
      bits, count);
  bits = xg_build_binary(body, XG_OPCODE_AND, bits, xg_build_like(body, bits, 15));
  if (one_in(self, 2))
    bits = xg_build_binary(body, XG_OPCODE_SUBTRACT, bits, xg_build_like(body, bits, 8));
  return exact(bits, INFINITY, true);
}

// At times quantized, or one of a stack that an index picks from.
static value any_weights(scope *self, xg_type type, xg_list sizes) {
  static const xg_type quantized[] = {XG_S8, XG_S4, XG_U4, XG_F8E4M3FN};
  xg_computation *body = self->computation;
  if (one_in(self, 8)) return converted(self, any_field(self, sizes), type);
  xg_type stored = one_in(self, 3) ? ANY_OF(self, quantized) : type;
  if (self->depth > 0) return converted(self, exact_operand_of(self, stored, sizes), type);
  if (!one_in(self, 4)) return converted(self, new_parameter(self, stored, sizes), type);
  value stack = new_parameter(self, stored, with_inserted(self, sizes, 0, 2));
  xg_instruction *starts[3] = {indices_of(self, XG_S32, XG_EMPTY_LIST, 2)};
  starts[1] = starts[2] = xg_build_integer(body, XG_S32, 0);
  xg_instruction *picked =
      xg_build_dynamic_slice(body, stack.instruction, starts, with_inserted(self, sizes, 0, 1));
  return converted(self, moved(xg_build_reshape(body, picked, sizes), stack), type);
}

// A bias or a residual, and then perhaps a ReLU.
static value with_epilogue(scope *self, value product) {
  xg_computation *body = self->computation;
  xg_list sizes = sizes_of(product);
  if (!one_in(self, 3)) {
    bool is_bias = one_in(self, 2);
    value addend = limited(
        self, operand_of(self, type_of(product), is_bias ? XG_LIST(sizes.items[1]) : sizes), 16);
    if (is_bias)
      addend.instruction = xg_build_broadcast(body, addend.instruction, sizes, XG_LIST(1));
    product =
        computed(xg_build_binary(body, XG_OPCODE_ADD, product.instruction, addend.instruction),
                 product.bound + addend.bound, product.accuracy.error + addend.accuracy.error);
  }
  if (!one_in(self, 3)) return product;
  xg_instruction *zero = xg_build_like(body, product.instruction, 0);
  return moved(xg_build_binary(body, XG_OPCODE_MAXIMUM, product.instruction, zero), product);
}

// The weights are contracted along that dimension.
static value any_dense_product(scope *self, value vectors, int64_t width, int64_t along) {
  int64_t depth = sizes_of(vectors).items[1];
  value weights = limited(
      self,
      any_weights(self, type_of(vectors), along ? XG_LIST(width, depth) : XG_LIST(depth, width)),
      2);
  xg_instruction *dot = xg_build_dot(
      self->computation, any_product_type(self, vectors, weights, depth), vectors.instruction,
      weights.instruction,
      (xg_dot_attributes){.lhs_contracting = XG_LIST(1), .rhs_contracting = XG_LIST(along)});
  return product_of(dot, vectors, weights, depth);
}

// One or two products of the same vectors.
void add_layer(scope *self) {
  static const int64_t counts[] = {1, 1, 2, 3, 4, 8, 13, 16, 24, 40};
  static const int64_t widths[] = {16, 24, 32, 50, 64, 72, 128, 129, 256};
  xg_type type = any_layer_type(self);
  int64_t count = ANY_OF(self, counts), depth = ANY_OF(self, widths), width = ANY_OF(self, widths);
  value vectors = limited(self, exact_operand_of(self, type, XG_LIST(count, depth)), 2);
  for (int64_t siblings = 1 + one_in(self, 3); siblings > 0; siblings--)
    offer(self, with_epilogue(self, any_dense_product(self, vectors, width, one_in(self, 3))));
}

// Its groups may be empty, negative, or reach past the rows. Either the rows are ragged, or for the
// weights' gradient the depth.
static void add_ragged_layer(scope *self, value vectors, int64_t width) {
  xg_arena *arena = self->arena;
  int64_t rows = sizes_of(vectors).items[0], depth = sizes_of(vectors).items[1];
  int64_t groups = between(self, 1, 4), along = 1 + one_in(self, 2);
  bool is_gradient = one_in(self, 3);
  xg_list sizes = is_gradient  ? XG_LIST(rows, width)
                  : along == 1 ? XG_LIST(groups, depth, width)
                               : XG_LIST(groups, width, depth);
  value right = limited(self, exact_operand_of(self, type_of(vectors), sizes), 2);
  xg_instruction *counts = indices_of(self, XG_S32, XG_LIST(groups), rows / 2);
  int64_t terms = is_gradient ? rows : depth;
  const xg_shape *shape =
      xg_array_shape(arena, any_product_type(self, vectors, right, terms),
                     is_gradient ? XG_LIST(groups, depth, width) : XG_LIST(rows, width));
  xg_instruction *dot = xg_append(self->computation, XG_OPCODE_RAGGED_DOT, shape,
                                  XG_OPERANDS(vectors.instruction, right.instruction, counts));
  xg_ragged_dot_attributes numbers = {
      .dot = {.lhs_contracting = xg_list_copy(arena, XG_LIST(!is_gradient)),
              .rhs_contracting = xg_list_copy(arena, XG_LIST(is_gradient ? 0 : along))},
      .lhs_ragged = xg_list_range(arena, 0, 1),
      .rhs_group = xg_list_range(arena, 0, !is_gradient)};
  dot->attributes.ragged_dot = xg_arena_copy(arena, &numbers, sizeof numbers);
  value product = product_of(dot, vectors, right, terms);
  offer(self, is_gradient ? product : with_epilogue(self, product));
}

// More rows than a thin product has, in several tiles. Siblings may be joined, as a gate is.
void add_wide_layer(scope *self) {
  static const int64_t counts[] = {33, 64, 70, 200, 600}, widths[] = {8, 16, 24, 40, 72, 136};
  xg_type type = any_layer_type(self);
  int64_t count = ANY_OF(self, counts), depth = ANY_OF(self, widths), width = ANY_OF(self, widths);
  value vectors = limited(self, exact_operand_of(self, type, XG_LIST(count, depth)), 2);
  if (one_in(self, 4)) {
    add_ragged_layer(self, vectors, width);
    return;
  }
  int64_t along = one_in(self, 2);
  value result = with_epilogue(self, any_dense_product(self, vectors, width, along));
  if (one_in(self, 3)) {
    value gate = converted(self, any_dense_product(self, vectors, width, along), type_of(result));
    result = computed(xg_build_binary(self->computation, XG_OPCODE_SUBTRACT, result.instruction,
                                      gate.instruction),
                      result.bound + gate.bound, result.accuracy.error + gate.accuracy.error);
  }
  offer(self, result);
}

// Scores are [heads, queries, keys]. A row that -infinity could cover whole gets a finite mask.
static xg_instruction *any_masking(scope *self, xg_instruction *scores) {
  xg_computation *body = self->computation;
  xg_list sizes = xg_sizes_of(scores);
  if (one_in(self, 3)) {
    int first = (int)below(self, 3);
    xg_list own = {3 - first, sizes.items + first};
    xg_instruction *mask = exact_operand_of(self, XG_PRED, own).instruction;
    mask = xg_build_broadcast(body, mask, sizes, xg_list_range(self->arena, first, 3));
    return xg_build_select(body, mask, scores, xg_build_like(body, scores, -8192));
  }
  xg_instruction *query = xg_build_iota(body, XG_S32, sizes, 1);
  xg_instruction *key = xg_build_iota(body, XG_S32, sizes, 2);
  xg_instruction *distance = xg_build_binary(body, XG_OPCODE_SUBTRACT, query, key);
  bool is_banded = one_in(self, 2);
  if (is_banded) distance = xg_build_unary(body, XG_OPCODE_ABS, distance);
  xg_instruction *limit = xg_build_like(body, distance, is_banded ? (double)below(self, 40) : 0);
  xg_instruction *is_visible = xg_build_compare(body, is_banded ? XG_LE : XG_GE, distance, limit);
  return xg_build_select(body, is_visible, scores,
                         xg_build_like(body, scores, is_banded ? -8192 : -INFINITY));
}

// An input whose heads, positions and features lie in any order, which `out_places` gives.
static xg_instruction *any_attention_input(scope *self, xg_type type, xg_list sizes,
                                           const int64_t **out_places) {
  xg_list order = one_in(self, 2) ? any_permutation(self, 3) : xg_list_range(self->arena, 0, 3);
  *out_places = xg_list_invert_permutation(self->arena, order).items;
  xg_list stored = xg_list_gather(self->arena, sizes.items, order);
  return limited(self, exact_operand_of(self, type, stored), 2).instruction;
}

// Drops a random half of the weights, by a select or by a product.
static xg_instruction *with_dropout(scope *self, xg_instruction *weights) {
  xg_computation *body = self->computation;
  xg_instruction *stays = exact_operand_of(self, XG_PRED, xg_sizes_of(weights)).instruction;
  if (one_in(self, 2))
    return xg_build_select(body, stays, weights, xg_build_like(body, weights, 0));
  return xg_build_binary(body, XG_OPCODE_MULTIPLY, weights,
                         xg_build_convert(body, stays, xg_type_of(weights)));
}

// Scores are multiples of an eighth up to 16, which every type holds, as it does their differences.
void add_attention(scope *self) {
  static const int64_t lengths[] = {1, 7, 16, 33, 64, 70, 130, 136, 192, 264};
  xg_computation *body = self->computation;
  xg_type type = any_layer_type(self);
  int64_t heads = between(self, 1, 2), queries = ANY_OF(self, lengths);
  int64_t keys = ANY_OF(self, lengths) * (queries == 1 ? 5 : 1), width = 8 * between(self, 2, 4);
  const int64_t *q, *k, *v;
  xg_instruction *query = any_attention_input(self, type, XG_LIST(heads, queries, width), &q);
  xg_instruction *key = any_attention_input(self, type, XG_LIST(heads, keys, width), &k);
  xg_instruction *values =
      any_attention_input(self, type, XG_LIST(heads, keys, 8 * between(self, 2, 5)), &v);
  xg_instruction *scores = xg_build_dot(
      body, type, query, key,
      (xg_dot_attributes){XG_LIST(q[0]), XG_LIST(q[2]), XG_LIST(k[0]), XG_LIST(k[2]), 0});
  scores = xg_build_binary(body, XG_OPCODE_MULTIPLY, scores, xg_build_like(body, scores, 0.125));
  if (one_in(self, 2)) scores = xg_build_convert(body, scores, XG_F32);
  if (!one_in(self, 3)) scores = any_masking(self, scores);
  value weights = softmax_of(self, exact(scores, INFINITY, false), 2);
  if (one_in(self, 10)) offer(self, weights);
  if (one_in(self, 4)) weights.instruction = with_dropout(self, weights.instruction);
  xg_instruction *result =
      xg_build_dot(body, type, xg_build_convert(body, weights.instruction, type), values,
                   (xg_dot_attributes){XG_LIST(0), XG_LIST(2), XG_LIST(v[0]), XG_LIST(v[1]), 0});
  offer(self, approximated(result, 2, 4 * rounding_unit(XG_F16), 8));
}
