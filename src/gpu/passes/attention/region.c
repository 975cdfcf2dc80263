// Grows a region from one product, along its users. Anything that reads a member and is neither a
// member nor a fold would keep the scores in memory, and so ends the attempt.
#include "gpu/passes/attention/region.h"

#include <math.h>

// Several times what attention and its gradient take. They keep failed attempts cheap.
enum { MAX_MEMBERS = 160, SEARCH_BUDGET = 600, SEARCH_DEPTH = 12 };

// One operand of a dot, and where its dimensions go.
typedef struct {
  xg_instruction *operand;
  xg_list batch, contracting, free;
  xg_list batch_in_result, free_in_result;
} dot_side;

static dot_side side_of(xg_arena *arena, const xg_instruction *dot, int position) {
  const xg_dot_attributes *dimensions = dot->attributes.dot;
  dot_side side = {
      .operand = dot->operands[position],
      .batch = position ? dimensions->rhs_batch : dimensions->lhs_batch,
      .contracting = position ? dimensions->rhs_contracting : dimensions->lhs_contracting};
  side.free = xg_list_complement(arena, xg_list_concatenate(arena, side.batch, side.contracting),
                                 side.operand->shape->rank);
  int first = position ? dot->shape->rank - side.free.count : side.batch.count;
  side.batch_in_result = xg_list_range(arena, 0, side.batch.count);
  side.free_in_result = xg_list_range(arena, first, first + side.free.count);
  return side;
}

static xg_list with_batch(const xg_region *region, xg_list batch, xg_list others) {
  return xg_list_concatenate(region->arena, batch, others);
}

// The queries or the keys, if these dimensions of the array are just that.
static xg_role role_along(xg_region *region, xg_placed array, xg_list dimensions) {
  for (xg_role role = XG_ROLE_KEY; role >= XG_ROLE_QUERY; role--)
    if (xg_spans_role(&region->axes, array.placement, array.value->shape, dimensions, role))
      return role;
  return XG_ROLE_NONE;
}

static bool is_usable_matrix(xg_placed matrix) {
  return matrix.placement && xg_is_score_type(xg_type_of(matrix.value)) &&
         xg_rest_size(matrix) <= XG_MAX_HEAD_SIZE;
}

static bool add_member(xg_region *region, xg_instruction *instruction, xg_placement *placement) {
  xg_instruction_info *info = xg_info_of(region, instruction);
  if (!placement || info->fold) return false;
  if (info->placement) return xg_same_placement(info->placement, placement);
  xg_type type = xg_type_of(instruction);
  if (region->analysis->is_taken[instruction->id] || region->members.count == MAX_MEMBERS ||
      !(xg_is_score_type(type) || type == XG_PRED || xg_is_integer(type)))
    return false;
  region->analysis->is_taken[instruction->id] = true;
  info->placement = placement;
  XG_PUSH(region->arena, &region->members, instruction);
  return true;
}

static bool add_product(xg_region *region, xg_instruction *dot, xg_placement *placement) {
  if (region->product_count == XG_MAX_PRODUCTS || !xg_is_score_type(xg_type_of(dot))) return false;
  xg_product product = {.dot = dot};
  for (int position = 0; position < 2; position++) {
    dot_side side = side_of(region->arena, dot, position);
    xg_role role = role_along(region, (xg_placed){dot, placement, {0}}, side.free_in_result);
    if (role == XG_ROLE_NONE || product.matrices[role].value) return false;
    product.matrices[role] = (xg_placed){
        side.operand,
        xg_carry_placement(&region->axes, placement, dot->shape,
                           with_batch(region, side.batch_in_result, side.free_in_result),
                           side.operand->shape, with_batch(region, side.batch, side.free)),
        side.contracting};
    if (!is_usable_matrix(product.matrices[role])) return false;
  }
  if (!add_member(region, dot, placement)) return false;
  region->products[region->product_count++] = product;
  return true;
}

// From the operand of an instruction that keeps every element to its result, or backwards.
static xg_placement *carry_across(xg_region *region, const xg_instruction *instruction,
                                  xg_placement *placement, bool is_forwards) {
  if (instruction->opcode != XG_OPCODE_TRANSPOSE) return placement;
  const xg_shape *before = instruction->operands[0]->shape, *after = instruction->shape;
  xg_list in_order = xg_list_range(region->arena, 0, after->rank);
  return is_forwards ? xg_carry_placement(&region->axes, placement, before, instruction->dimensions,
                                          after, in_order)
                     : xg_carry_placement(&region->axes, placement, after, in_order, before,
                                          instruction->dimensions);
}

static bool keeps_every_element(const xg_instruction *instruction) {
  return xg_has_trait(instruction->opcode, XG_ELEMENTWISE) || xg_is_rearrangement(instruction);
}

// A gradient has a second product, which joins from the side.
static void seek_product(xg_region *region, xg_instruction *value, xg_placement *placement,
                         int depth) {
  if (!placement || xg_is_member(region, value) || depth == 0 || --region->budget < 0) return;
  if (value->opcode == XG_OPCODE_DOT) add_product(region, value, placement);
  if (!keeps_every_element(value)) return;
  placement = carry_across(region, value, placement, false);
  for (int i = 0; i < value->operand_count; i++)
    seek_product(region, value->operands[i], placement, depth - 1);
}

static bool describe_reduction(xg_region *region, xg_placed weights, xg_fold *fold) {
  xg_instruction *reduce = fold->instruction;
  if (reduce->operand_count != 2) return false;
  xg_opcode opcode = xg_combiner_opcode(reduce->called[0]);
  if ((opcode != XG_OPCODE_ADD && opcode != XG_OPCODE_MAXIMUM) ||
      !xg_is_splat_of(reduce->operands[1], opcode == XG_OPCODE_ADD ? 0 : -INFINITY))
    return false;
  const xg_shape *shape = weights.value->shape;
  fold->folded = role_along(region, weights, reduce->dimensions);
  fold->result.placement =
      xg_carry_placement(&region->axes, weights.placement, shape,
                         xg_list_complement(region->arena, reduce->dimensions, shape->rank),
                         reduce->shape, xg_list_range(region->arena, 0, reduce->shape->rank));
  return true;
}

static bool describe_dot(xg_region *region, xg_placed weights, xg_fold *fold) {
  xg_instruction *dot = fold->instruction;
  int position = dot->operands[1] == weights.value;
  dot_side own = side_of(region->arena, dot, position);
  dot_side other = side_of(region->arena, dot, !position);
  const xg_shape *shape = weights.value->shape;
  if (other.operand == weights.value ||
      !xg_spans_role(&region->axes, weights.placement, shape, own.batch, XG_ROLE_BATCH))
    return false;
  fold->folded = role_along(region, weights, own.contracting);
  fold->matrix = (xg_placed){
      other.operand,
      xg_carry_placement(&region->axes, weights.placement, shape,
                         with_batch(region, own.batch, own.contracting), other.operand->shape,
                         with_batch(region, other.batch, other.contracting)),
      other.free};
  fold->result.rest = other.free_in_result;
  fold->result.placement = xg_carry_placement(
      &region->axes, weights.placement, shape, with_batch(region, own.batch, own.free), dot->shape,
      with_batch(region, own.batch_in_result, own.free_in_result));
  return is_usable_matrix(fold->matrix);
}

static bool add_fold(xg_region *region, xg_instruction *user, xg_placed weights) {
  xg_instruction_info *info = xg_info_of(region, user);
  if (info->fold || info->placement || region->fold_count == XG_MAX_REGION_FOLDS ||
      !xg_is_score_type(xg_type_of(weights.value)) || !xg_is_score_type(xg_type_of(user)))
    return false;
  xg_fold *fold = info->fold = &region->folds[region->fold_count++];
  *fold =
      (xg_fold){.instruction = user, .weights = weights.value, .result.value = user, .last = user};
  bool is_described =
      (user->opcode == XG_OPCODE_REDUCE && describe_reduction(region, weights, fold)) ||
      (user->opcode == XG_OPCODE_DOT && describe_dot(region, weights, fold));
  return is_described && fold->folded != XG_ROLE_NONE && fold->result.placement;
}

static bool follow_users(xg_region *region, xg_instruction *member) {
  xg_placed array = xg_placed_member(region, member);
  xg_instruction_vector users = region->analysis->users[member->id];
  for (int i = 0; i < users.count; i++) {
    xg_instruction *user = users.items[i];
    bool fits = keeps_every_element(user)
                    ? add_member(region, user, carry_across(region, user, array.placement, true))
                    : add_fold(region, user, array);
    if (!fits) return false;
  }
  for (int i = 0; i < member->operand_count && xg_has_trait(member->opcode, XG_ELEMENTWISE); i++)
    seek_product(region, member->operands[i], array.placement, SEARCH_DEPTH);
  return member != region->analysis->computation->root;
}

static void exchange_queries_and_keys(xg_region *region) {
  for (int axis = 0; axis < region->axes.count; axis++)
    if (region->axes.roles[axis] != XG_ROLE_BATCH)
      region->axes.roles[axis] = xg_opposite_role(region->axes.roles[axis]);
  for (int i = 0; i < region->product_count; i++) {
    xg_placed *matrices = region->products[i].matrices, queries = matrices[XG_ROLE_KEY];
    matrices[XG_ROLE_KEY] = matrices[XG_ROLE_QUERY];
    matrices[XG_ROLE_QUERY] = queries;
  }
  for (int i = 0; i < region->fold_count; i++)
    region->folds[i].folded = xg_opposite_role(region->folds[i].folded);
}

static int compare_folds(const void *left, const void *right) {
  return ((const xg_fold *)left)->instruction->id - ((const xg_fold *)right)->instruction->id;
}

// Attention has an exponential, a reduction and a dot. The first reduction runs over the keys. A
// gradient that is given its statistics has a second product instead, and the queries on the left.
static bool orient(xg_region *region) {
  qsort(region->folds, region->fold_count, sizeof(xg_fold), compare_folds);
  const xg_fold *first_reduction = NULL;
  bool has_dot = false, has_exponential = false;
  for (int i = region->fold_count - 1; i >= 0; i--) {
    xg_fold *fold = xg_info_of(region, region->folds[i].instruction)->fold = &region->folds[i];
    has_dot |= fold->matrix.value != NULL;
    if (!fold->matrix.value) first_reduction = fold;
  }
  for (int i = 0; i < region->members.count; i++)
    has_exponential |= region->members.items[i]->opcode == XG_OPCODE_EXPONENTIAL;
  if (!(first_reduction || region->product_count > 1) || !has_dot || !has_exponential) return false;
  if (first_reduction && first_reduction->folded != XG_ROLE_KEY) exchange_queries_and_keys(region);
  return true;
}

bool xg_find_region(xg_region *region, xg_instruction *dot) {
  region->budget = SEARCH_BUDGET;
  region->axes.algebra.arena = region->arena;
  xg_placement *placement = xg_start_axes(&region->axes, dot);
  if (!placement || !add_product(region, dot, placement)) return false;
  for (int i = 0; i < region->members.count; i++)
    if (!follow_users(region, region->members.items[i])) return false;
  if (!orient(region)) return false;
  xg_freeze_axes(&region->axes);
  return true;
}
