// The rules of operations that take positions from data.
#include "core/sharding/rules/builder.h"

void xg_dynamic_slice_rule(xg_rule_builder *builder) {
  for (int i = 0; i < xg_rule_shape(builder, 0)->rank; i++) {
    if (xg_rule_size(builder, 0, i) == xg_rule_size(builder, builder->result, i))
      xg_add_passing(builder, 0, i, i);
    else
      xg_add_searched(builder, i);
  }
}

bool xg_places_update(const xg_instruction *update, int dimension) {
  int64_t size = update->operands[1]->shape->dimensions[dimension];
  return size > 1 && size < update->shape->dimensions[dimension] &&
         xg_match_integer(update->operands[2 + dimension], &(int64_t){0});
}

void xg_dynamic_update_slice_rule(xg_rule_builder *builder) {
  for (int i = 0; i < xg_rule_shape(builder, 0)->rank; i++) {
    if (xg_rule_size(builder, 0, i) == xg_rule_size(builder, 1, i))
      xg_add_common(builder, XG_FACTOR_PARALLEL, i);
    else if (xg_places_update(builder->instruction, i))
      xg_add_common(builder, XG_FACTOR_SHIFTED, i);
    else
      xg_add_pair(builder, XG_FACTOR_SHIFTED, 0, i, builder->result, i);
  }
}

// The dimension of the slices that an operand's dimension is, or -1 if they have none for it.
static int64_t window_dimension(const xg_indexed_attributes *numbers, int dimension) {
  int position = 0;
  for (int i = 0; i <= dimension; i++) {
    bool is_absent = xg_list_contains(numbers->collapsed_dimensions, i) ||
                     xg_list_contains(numbers->operand_batching, i);
    if (i == dimension && is_absent) return -1;
    position += !is_absent;
  }
  return numbers->window_dimensions.items[position - 1];
}

// The dimension of the slices that one of the indices' is.
static int64_t batch_dimension(const xg_rule_builder *builder, int slices, int dimension) {
  const xg_indexed_attributes *numbers = builder->instruction->attributes.indexed;
  xg_list batches = xg_list_complement(builder->arena, numbers->window_dimensions,
                                       xg_rule_shape(builder, slices)->rank);
  return batches.items[dimension - (dimension > numbers->index_vector_dimension)];
}

void xg_gather_rule(xg_rule_builder *builder) {
  const xg_indexed_attributes *numbers = builder->instruction->attributes.indexed;
  for (int i = 0; i < xg_rule_shape(builder, 1)->rank; i++) {
    if (i == numbers->index_vector_dimension) continue;
    xg_add_passing(builder, 1, i, batch_dimension(builder, 2, i));
    int batching = xg_list_find(numbers->indices_batching, i);
    if (batching >= 0) xg_use_factor(builder, 0, numbers->operand_batching.items[batching]);
  }
  for (int i = 0; i < xg_rule_shape(builder, 0)->rank; i++) {
    int64_t window = window_dimension(numbers, i), size = numbers->slice_sizes.items[i];
    if (window >= 0 && size == xg_rule_size(builder, 0, i))
      xg_add_passing(builder, 0, i, window);
    else if (size == 1 && xg_list_contains(numbers->index_map, i))
      xg_add_searched(builder, i);
  }
}

static void use_in_targets(xg_rule_builder *builder, int count, int64_t dimension) {
  xg_use_in_each(builder, 0, count, dimension);
  xg_use_in_each(builder, builder->result, builder->rule.array_count, dimension);
}

static bool is_idempotent(xg_opcode combiner) {
  return combiner == XG_OPCODE_MAXIMUM || combiner == XG_OPCODE_MINIMUM ||
         combiner == XG_OPCODE_AND || combiner == XG_OPCODE_OR;
}

// Updates can be dealt among devices if they are added, or if it does no harm that each device
// also combines the operand in. Only sums mask their padding.
void xg_scatter_rule(xg_rule_builder *builder) {
  const xg_indexed_attributes *numbers = builder->instruction->attributes.indexed;
  int count = builder->result / 2, updates = count + 1;
  xg_opcode combiner = xg_combiner_opcode(builder->instruction->called[0]);
  bool adds = combiner == XG_OPCODE_ADD && xg_can_hold_terms(xg_rule_shape(builder, 0)->type);
  for (int i = 0; i < xg_rule_shape(builder, count)->rank; i++) {
    int batching = xg_list_find(numbers->indices_batching, i);
    if (i == numbers->index_vector_dimension || (batching < 0 && !adds && !is_idempotent(combiner)))
      continue;
    xg_add_factor(builder, batching < 0 ? XG_FACTOR_REDUCED : XG_FACTOR_PARALLEL,
                  xg_rule_size(builder, count, i))
        ->must_divide = batching < 0 && !adds;
    xg_use_factor(builder, count, i);
    xg_use_in_each(builder, updates, builder->result, batch_dimension(builder, updates, i));
    if (batching >= 0) use_in_targets(builder, count, numbers->operand_batching.items[batching]);
  }
  for (int i = 0; i < xg_rule_shape(builder, 0)->rank; i++) {
    if (xg_list_contains(numbers->operand_batching, i)) continue;
    int64_t window = window_dimension(numbers, i), size = xg_rule_size(builder, 0, i);
    int64_t extent = window < 0 ? 1 : xg_rule_size(builder, updates, window);
    bool is_full = window >= 0 && extent == size;
    bool is_indexed = extent == 1 && xg_list_contains(numbers->index_map, i);
    xg_add_factor(builder,
                  is_full      ? XG_FACTOR_PARALLEL
                  : is_indexed ? XG_FACTOR_SHIFTED
                               : XG_FACTOR_WHOLE,
                  size);
    use_in_targets(builder, count, i);
    if (is_full) xg_use_in_each(builder, updates, builder->result, window);
  }
}
