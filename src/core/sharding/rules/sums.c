// The rules of reductions and products.
#include "core/sharding/rules/builder.h"

void xg_reduce_rule(xg_rule_builder *builder) {
  const xg_instruction *instruction = builder->instruction;
  xg_opcode combiner = xg_combiner_opcode(instruction->called[0]);
  bool can_split = xg_starts_from_identity(instruction) || combiner == XG_OPCODE_ADD ||
                   combiner == XG_OPCODE_MULTIPLY || combiner == XG_OPCODE_XOR;
  for (int i = 0, kept = 0; i < xg_rule_shape(builder, 0)->rank; i++) {
    bool is_reduced = xg_list_contains(instruction->dimensions, i);
    if (is_reduced && !(can_split && xg_has_zero(xg_rule_shape(builder, 0)->type))) continue;
    xg_add_factor(builder, is_reduced ? XG_FACTOR_REDUCED : XG_FACTOR_PARALLEL,
                  xg_rule_size(builder, 0, i));
    xg_use_in_each(builder, 0, builder->result, i);
    if (!is_reduced) xg_use_in_each(builder, builder->result, builder->rule.array_count, kept++);
  }
}

// Returns the result's next dimension. Those in `whole` get no factor.
static int add_free_dimensions(xg_rule_builder *builder, int operand, xg_list taken, xg_list whole,
                               int next) {
  for (int i = 0; i < xg_rule_shape(builder, operand)->rank; i++) {
    if (xg_list_contains(taken, i)) continue;
    if (!xg_list_contains(whole, i)) xg_add_passing(builder, operand, i, next);
    next++;
  }
  return next;
}

// The result's dimensions from `first` on are the batches, and then each operand's free ones.
static void add_product(xg_rule_builder *builder, const xg_ragged_dot_attributes *numbers,
                        int first) {
  const xg_dot_attributes *dot = &numbers->dot;
  for (int i = 0; i < dot->lhs_batch.count; i++) {
    xg_add_passing(builder, 0, dot->lhs_batch.items[i], first + i);
    xg_use_factor(builder, 1, dot->rhs_batch.items[i]);
  }
  for (int i = 0; i < dot->lhs_contracting.count; i++)
    if (!xg_list_contains(numbers->lhs_ragged, dot->lhs_contracting.items[i]))
      xg_add_contraction(builder, dot->lhs_contracting.items[i], dot->rhs_contracting.items[i]);
  xg_arena *arena = builder->arena;
  xg_list left = xg_list_concatenate(arena, dot->lhs_batch, dot->lhs_contracting);
  xg_list right = xg_list_concatenate(arena, dot->rhs_batch, dot->rhs_contracting);
  int next =
      add_free_dimensions(builder, 0, left, numbers->lhs_ragged, first + dot->lhs_batch.count);
  add_free_dimensions(builder, 1, xg_list_concatenate(arena, right, numbers->rhs_group),
                      XG_EMPTY_LIST, next);
}

void xg_dot_rule(xg_rule_builder *builder) {
  add_product(builder, &(xg_ragged_dot_attributes){.dot = *builder->instruction->attributes.dot},
              0);
}

// Only where one list of group sizes serves the whole product. If it is the contraction that is
// ragged, the result begins with a dimension of groups.
void xg_ragged_dot_rule(xg_rule_builder *builder) {
  const xg_ragged_dot_attributes *numbers = builder->instruction->attributes.ragged_dot;
  if (numbers->dot.lhs_batch.count || xg_rule_shape(builder, 2)->rank != 1) return;
  add_product(builder, numbers,
              xg_list_contains(numbers->dot.lhs_contracting, numbers->lhs_ragged.items[0]));
}
