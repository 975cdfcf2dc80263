// The one table of how each operation's dimensions correspond. An operation that is not in it has
// no factors, so it is computed whole on every device, which is always right.
#include <string.h>

#include "core/sharding/annotations.h"
#include "core/sharding/rules/builder.h"

// ---- Operations that keep positions

static void elementwise(xg_rule_builder *builder) {
  int rank =
      (int)xg_min(xg_rule_shape(builder, 0)->rank, xg_rule_shape(builder, builder->result)->rank);
  for (int i = 0; i < rank; i++) xg_add_common(builder, XG_FACTOR_PARALLEL, i);
}

// The instruction needs all of the dimensions that it lists.
static void along_dimensions(xg_rule_builder *builder) {
  xg_list listed = builder->instruction->dimensions;
  for (int i = 0; i < xg_rule_shape(builder, 0)->rank; i++)
    xg_add_common(builder, xg_list_contains(listed, i) ? XG_FACTOR_WHOLE : XG_FACTOR_PARALLEL, i);
}

// Inside a manual region, along the axes that are still automatic.
static void collective(xg_rule_builder *builder) {
  for (int i = 0; i < xg_rule_shape(builder, 0)->rank; i++)
    if (!xg_list_contains(builder->instruction->dimensions, i))
      xg_add_common(builder, XG_FACTOR_PARALLEL, i);
}

static void add_batches(xg_rule_builder *builder, int batch_rank) {
  for (int i = 0; i < xg_rule_shape(builder, 0)->rank; i++)
    xg_add_common(builder, i < batch_rank ? XG_FACTOR_PARALLEL : XG_FACTOR_WHOLE, i);
}

static void fft(xg_rule_builder *builder) {
  add_batches(builder, xg_rule_shape(builder, 0)->rank - builder->instruction->dimensions.count);
}

static void cholesky(xg_rule_builder *builder) {
  add_batches(builder, xg_rule_shape(builder, 0)->rank - 2);
}

static void triangular_solve(xg_rule_builder *builder) {
  int rows = xg_rule_shape(builder, 0)->rank - 2;
  int independent = rows + builder->instruction->attributes.triangular.left_side;
  for (int i = 0; i < rows; i++) xg_add_common(builder, XG_FACTOR_PARALLEL, i);
  xg_add_passing(builder, 1, independent, independent);
}

static void top_k(xg_rule_builder *builder) {
  int last = xg_rule_shape(builder, 0)->rank - 1;
  for (int i = 0; i < last; i++) xg_add_common(builder, XG_FACTOR_PARALLEL, i);
  xg_factor *candidates = xg_add_factor(builder, XG_FACTOR_REDUCED, xg_rule_size(builder, 0, last));
  candidates->must_divide = true;
  candidates->least_tile = xg_rule_size(builder, builder->result, last);
  xg_use_factor(builder, 0, last);
}

// ---- Operations that rearrange dimensions

static void broadcast(xg_rule_builder *builder) {
  xg_list sources = builder->instruction->dimensions;
  for (int i = 0; i < xg_rule_shape(builder, 1)->rank; i++) {
    int source = xg_list_find(sources, i);
    xg_add_factor(builder, XG_FACTOR_PARALLEL, xg_rule_size(builder, 1, i));
    xg_use_factor(builder, 1, i);
    if (source >= 0 && xg_rule_size(builder, 0, source) == xg_rule_size(builder, 1, i))
      xg_use_factor(builder, 0, source);
  }
}

static void transpose(xg_rule_builder *builder) {
  xg_list sources = builder->instruction->dimensions;
  for (int i = 0; i < sources.count; i++) xg_add_passing(builder, 0, sources.items[i], i);
}

// One side of a reshape, read from its major end.
typedef struct {
  const xg_shape *shape;
  int dimension;
  int64_t left;  // Of that dimension.
} reshape_cursor;

static bool advance(reshape_cursor *cursor) {
  while (cursor->left == 1 && cursor->dimension + 1 < cursor->shape->rank)
    cursor->left = cursor->shape->dimensions[++cursor->dimension];
  return cursor->left > 1;
}

// Passes over sizes that have nothing in common, up to where both sides end a dimension.
static void skip_unrelated(reshape_cursor *from, reshape_cursor *to) {
  while (from->left != to->left) {
    reshape_cursor *behind = from->left < to->left ? from : to;
    behind->left *= behind->shape->dimensions[++behind->dimension];
  }
  from->left = to->left = 1;
}

static void reshape(xg_rule_builder *builder) {
  reshape_cursor from = {xg_rule_shape(builder, 0), -1, 1}, to = {xg_rule_shape(builder, 1), -1, 1};
  while (advance(&from) && advance(&to)) {
    int64_t size = xg_gcd(from.left, to.left);
    if (size == 1) {
      skip_unrelated(&from, &to);
      continue;
    }
    xg_factor *factor =
        xg_add_pair(builder, XG_FACTOR_PARALLEL, 0, from.dimension, 1, to.dimension);
    factor->must_divide = size != factor->size || size != xg_rule_size(builder, 0, from.dimension);
    factor->size = size;
    from.left /= size;
    to.left /= size;
    if (from.left > 1 && to.left > 1) skip_unrelated(&from, &to);
  }
}

// ---- Custom calls

// Outside, each dimension is the factor that is manual inside, and then the one that is left.
static void manual_edge(xg_rule_builder *builder) {
  xg_manual_edge edge = xg_manual_edge_of(builder->mesh, builder->instruction);
  int outer = edge.enters ? 0 : 1, inner = 1 - outer;
  builder->rule.manual = edge.inner.manual;
  for (int i = 0; i < xg_rule_shape(builder, outer)->rank; i++) {
    xg_mesh_axes manual = xg_get_axes(&edge.becoming_manual, i);
    if (manual.count) {
      xg_put_axes(&builder->rule.fixed, builder->rule.factors.count, manual);
      xg_add_factor(builder, XG_FACTOR_PARALLEL, xg_axes_size(builder->mesh, manual))->must_divide =
          true;
      xg_use_factor(builder, outer, i);
    }
    xg_add_pair(builder, XG_FACTOR_PARALLEL, outer, i, inner, i)->must_divide = manual.count > 0;
  }
}

// All but the last two dimensions of the largest array count matrices, if every array has them.
// Pivots have only one of their own.
static void batched_solver(xg_rule_builder *builder) {
  int largest = 0;
  for (int i = 0; i < builder->rule.array_count; i++)
    if (xg_rule_shape(builder, i)->rank > xg_rule_shape(builder, largest)->rank) largest = i;
  bool has_vectors = strstr(builder->instruction->attributes.custom_call->target, "pivots");
  xg_list batches = {xg_rule_shape(builder, largest)->rank - (has_vectors ? 1 : 2),
                     xg_rule_shape(builder, largest)->dimensions};
  for (int i = 0; i < builder->rule.array_count; i++) {
    const xg_shape *shape = xg_rule_shape(builder, i);
    if (batches.count <= 0 || shape->rank < batches.count ||
        !xg_list_equal(batches, (xg_list){batches.count, shape->dimensions}))
      return;
  }
  for (int i = 0; i < batches.count; i++) xg_add_common(builder, XG_FACTOR_PARALLEL, i);
}

static void custom_call(xg_rule_builder *builder) {
  if (xg_is_constraint(builder->instruction)) elementwise(builder);
  if (xg_is_manual_edge(builder->instruction)) manual_edge(builder);
  if (xg_is_batched_solver(builder->instruction)) batched_solver(builder);
}

static xg_rule_writer *const rules[XG_OPCODE_COUNT] = {
    [XG_OPCODE_ALL_GATHER] = collective,
    [XG_OPCODE_ALL_REDUCE] = collective,
    [XG_OPCODE_ALL_TO_ALL] = collective,
    [XG_OPCODE_BITCAST_CONVERT] = elementwise,
    [XG_OPCODE_BROADCAST] = broadcast,
    [XG_OPCODE_CHOLESKY] = cholesky,
    [XG_OPCODE_COLLECTIVE_BROADCAST] = elementwise,
    [XG_OPCODE_COLLECTIVE_PERMUTE] = elementwise,
    [XG_OPCODE_CONCATENATE] = xg_shifting_rule,
    [XG_OPCODE_CONVOLUTION] = xg_convolution_rule,
    [XG_OPCODE_CUSTOM_CALL] = custom_call,
    [XG_OPCODE_DOT] = xg_dot_rule,
    [XG_OPCODE_DYNAMIC_SLICE] = xg_dynamic_slice_rule,
    [XG_OPCODE_DYNAMIC_UPDATE_SLICE] = xg_dynamic_update_slice_rule,
    [XG_OPCODE_FFT] = fft,
    [XG_OPCODE_GATHER] = xg_gather_rule,
    [XG_OPCODE_IOTA] = elementwise,
    [XG_OPCODE_PAD] = xg_pad_rule,
    [XG_OPCODE_RAGGED_DOT] = xg_ragged_dot_rule,
    [XG_OPCODE_REDUCE] = xg_reduce_rule,
    [XG_OPCODE_REDUCE_SCATTER] = collective,
    [XG_OPCODE_REDUCE_WINDOW] = xg_reduce_window_rule,
    [XG_OPCODE_RESHAPE] = reshape,
    [XG_OPCODE_REVERSE] = xg_shifting_rule,
    [XG_OPCODE_SCATTER] = xg_scatter_rule,
    [XG_OPCODE_SLICE] = xg_slice_rule,
    [XG_OPCODE_SORT] = along_dimensions,
    [XG_OPCODE_TOPK] = top_k,
    [XG_OPCODE_TRANSPOSE] = transpose,
    [XG_OPCODE_TRIANGULAR_SOLVE] = triangular_solve,
};

static xg_rule_builder begin_rule(xg_arena *arena, int operand_count, int result_count) {
  int count = operand_count + result_count;
  xg_sharding_rule rule = {.operand_count = operand_count, .array_count = count};
  rule.shapes = XG_NEW_ARRAY(arena, const xg_shape *, count);
  rule.uses = XG_NEW_ARRAY(arena, xg_factor_use_vector, count);
  return (xg_rule_builder){.arena = arena, .rule = rule, .result = operand_count};
}

xg_sharding_rule xg_sharding_rule_of(xg_arena *arena, const xg_mesh *mesh,
                                     const xg_instruction *instruction) {
  int count = instruction->operand_count;
  xg_rule_builder builder = begin_rule(arena, count, xg_result_count(instruction->shape));
  builder.mesh = mesh;
  builder.instruction = instruction;
  bool has_empty_array = builder.rule.array_count == count;
  for (int i = 0; i < builder.rule.array_count; i++) {
    builder.rule.shapes[i] = i < count ? instruction->operands[i]->shape
                                       : xg_result_shape(instruction->shape, i - count);
    has_empty_array |= xg_is_empty_array(builder.rule.shapes[i]);
  }
  if (has_empty_array) return builder.rule;
  if (xg_has_trait(instruction->opcode, XG_ELEMENTWISE)) elementwise(&builder);
  if (rules[instruction->opcode]) rules[instruction->opcode](&builder);
  return builder.rule;
}

xg_sharding_rule xg_identity_rule(xg_arena *arena, const xg_shape *shape) {
  xg_rule_builder builder = begin_rule(arena, 1, 1);
  builder.rule.shapes[0] = builder.rule.shapes[1] = shape;
  elementwise(&builder);
  return builder.rule;
}
