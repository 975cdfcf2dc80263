// What saves passes over the scores. Any region can be computed with one pass for each round of
// folds that need one another; these patterns make one pass of the softmax and its dot, and none of
// the sum in its gradient.
#include "gpu/passes/attention/region.h"

enum { MAX_CHAIN = 12 };  // Of views and conversions that a pattern sees through.

xg_instruction *xg_bare_member(xg_instruction *member) {
  while (xg_is_score_conversion(member) || xg_is_rearrangement(member))
    member = member->operands[0];
  return member;
}

static bool is_widening(const xg_instruction *instruction) {
  return xg_is_score_conversion(instruction) && xg_type_of(instruction) == XG_F32;
}

xg_instruction *xg_matrix_source(xg_instruction *matrix) {
  for (int i = 0; i < MAX_CHAIN && (xg_is_view(matrix) || is_widening(matrix)); i++)
    matrix = matrix->operands[0];
  return matrix;
}

// An element, in terms of the axes' variables.
typedef struct {
  const xg_instruction *array;
  xg_index index;
} element;

static element element_of(xg_region *region, xg_placed array, xg_expression along_rest) {
  return (element){array.value, xg_index_of_placed(&region->axes, array, along_rest)};
}

// The element that a view or an elementwise operation reads.
static element step_back(xg_region *region, element user, int operand) {
  if (xg_is_view(user.array))
    user.index = xg_view_operand_index(&region->axes.algebra, user.array, user.index);
  return (element){user.array->operands[operand], user.index};
}

static element origin_of(xg_region *region, element value) {
  for (int i = 0; i < MAX_CHAIN; i++)
    if (xg_is_view(value.array) || xg_is_score_conversion(value.array))
      value = step_back(region, value, 0);
  return value;
}

static bool same_element(element left, element right) {
  return left.array == right.array && xg_index_equal(left.index, right.index);
}

bool xg_same_matrix(xg_region *region, xg_placed left, xg_placed right) {
  const xg_instruction *source = xg_matrix_source(left.value);
  if (source != xg_matrix_source(right.value) || xg_rest_size(left) != xg_rest_size(right))
    return false;
  xg_expression column = xg_unknown(&region->axes.algebra, xg_rest_size(left), 0, NULL);
  element elements[] = {element_of(region, left, column), element_of(region, right, column)};
  for (int i = 0; i < 2; i++)
    while (elements[i].array != source) elements[i] = step_back(region, elements[i], 0);
  return same_element(elements[0], elements[1]);
}

// Whether the value is the reduction's result for the same query.
static bool is_result_of(xg_region *region, element value, const xg_fold *reduction) {
  return same_element(origin_of(region, value), element_of(region, reduction->result, NULL));
}

static bool is_reduction_of_keys(const xg_fold *fold, xg_opcode opcode) {
  return !fold->matrix.value && fold->folded == XG_ROLE_KEY &&
         xg_combiner_opcode(fold->instruction->called[0]) == opcode;
}

// sum(exp(scores - max(scores)))
static void match_softmax(xg_region *region, xg_fold *sum) {
  xg_instruction *exponential = xg_bare_member(sum->weights);
  if (!is_reduction_of_keys(sum, XG_OPCODE_ADD) || exponential->opcode != XG_OPCODE_EXPONENTIAL)
    return;
  xg_instruction *difference = xg_bare_member(exponential->operands[0]);
  if (difference->opcode != XG_OPCODE_SUBTRACT || !xg_is_member(region, difference)) return;
  element subtracted = element_of(region, xg_placed_operand(region, difference, 1), NULL);
  xg_fold *maximum = xg_info_of(region, origin_of(region, subtracted).array)->fold;
  if (!maximum || !is_reduction_of_keys(maximum, XG_OPCODE_MAXIMUM) ||
      !is_result_of(region, subtracted, maximum) ||
      !xg_is_member(region, difference->operands[0]) ||
      xg_bare_member(maximum->weights) != xg_bare_member(difference->operands[0]))
    return;
  region->exponential = exponential;
  region->softmax = (xg_launch){XG_SOFTMAX_OVER_KEYS, 2, {maximum, sum}};
}

static bool is_multiplicative(const xg_instruction *member) {
  return member->opcode == XG_OPCODE_MULTIPLY || member->opcode == XG_OPCODE_DIVIDE ||
         member->opcode == XG_OPCODE_NEGATE;
}

// Returns how often the exponential is a factor, or a large number if there are too many others.
static int collect_factors(xg_region *region, xg_placed array, bool divides, xg_monomial *terms) {
  bool is_member = xg_is_member(region, array.value);
  if (is_member) array = xg_placed_member(region, xg_bare_member(array.value));
  const xg_instruction *factor = array.value;
  if (!divides && factor == region->exponential) return 1;
  if (!divides && is_member && is_multiplicative(factor) && --region->budget >= 0) {
    if (factor->opcode == XG_OPCODE_NEGATE) terms->is_negated = !terms->is_negated;
    int count = 0;
    for (int i = 0; i < factor->operand_count; i++)
      count += collect_factors(region, xg_placed_operand(region, factor, i),
                               factor->opcode == XG_OPCODE_DIVIDE && i == 1, terms);
    return count;
  }
  if (terms->count == XG_MAX_FACTORS) return XG_MAX_FACTORS;
  terms->factors[terms->count].array = array;
  terms->factors[terms->count++].divides = divides;
  return 0;
}

static bool match_monomial(xg_region *region, xg_fold *fold) {
  xg_placed weights = xg_placed_member(region, fold->weights);
  return fold->folded == XG_ROLE_KEY && collect_factors(region, weights, false, &fold->terms) == 1;
}

// x / sum, or x * (1 / sum)
static bool normalizes(xg_region *region, element factor, bool divides) {
  if (!divides) {
    factor = origin_of(region, factor);
    if (factor.array->opcode != XG_OPCODE_DIVIDE || !xg_is_splat_of(factor.array->operands[0], 1))
      return false;
    factor = step_back(region, factor, 1);
  }
  return is_result_of(region, factor, region->softmax.folds[XG_SOFTMAX_SUM]);
}

// The softmax's launch then waits for the values too, so they must not wait for it.
static bool can_join_softmax(const xg_region *region, xg_placed values) {
  const int *depths = region->analysis->depths;
  return region->softmax.count == XG_SOFTMAX_DOT &&
         depths[values.value->id] < depths[region->softmax.folds[0]->instruction->id];
}

// dot(exp / sum, values), or dot(exp, values)
static void match_softmax_dot(xg_region *region, xg_fold *dot) {
  if (!dot->matrix.value || !can_join_softmax(region, dot->matrix) || !match_monomial(region, dot))
    return;
  const xg_monomial *terms = &dot->terms;
  if (terms->is_negated || terms->count > 1) return;
  if (terms->count == 1 && !normalizes(region, element_of(region, terms->factors[0].array, NULL),
                                       terms->factors[0].divides))
    return;
  dot->is_normalized = terms->count == 1;
  region->softmax.folds[region->softmax.count++] = dot;
}

static xg_instruction *only_user(const xg_region *region, const xg_instruction *value) {
  xg_instruction_vector users = region->analysis->users[value->id];
  return users.count == 1 && value != region->analysis->computation->root ? users.items[0] : NULL;
}

static bool divides_by_sum_late(xg_region *region, const xg_fold *dot, element value,
                                const xg_instruction *user) {
  bool divides = user->opcode == XG_OPCODE_DIVIDE;
  return dot == region->softmax.folds[XG_SOFTMAX_DOT] && !dot->is_normalized &&
         (divides || user->opcode == XG_OPCODE_MULTIPLY) && user->operands[0] == value.array &&
         normalizes(region, (element){user->operands[1], value.index}, divides);
}

// Moves the dot's `last` along its only readers, for as long as its kernel can do their work. It
// stops at the narrowest type on the way, unless the division by the sum follows that.
static void extend_result(xg_region *region, xg_fold *dot) {
  element value = element_of(region, dot->result,
                             xg_unknown(&region->axes.algebra, xg_rest_size(dot->result), 0, NULL));
  for (int i = 0; i < MAX_CHAIN; i++) {
    xg_instruction *user = only_user(region, value.array);
    if (!user) return;
    bool divides = divides_by_sum_late(region, dot, value, user);
    if (!divides && !xg_is_rearrangement(user) && !xg_is_score_conversion(user)) return;
    dot->is_normalized |= divides;
    if (divides || xg_type_of(dot->last) == XG_F32 || xg_type_of(dot->last) == xg_type_of(user))
      dot->last = user;
    value = (element){user, xg_index_in_user(&region->axes.algebra, user, value.index)};
  }
}

// The product among the factors, if the others are the same for all keys.
static const xg_product *find_lone_product(xg_region *region, const xg_monomial *terms) {
  const xg_product *found = NULL;
  for (int i = 0; i < terms->count; i++) {
    xg_placed factor = terms->factors[i].array;
    if (!xg_is_member(region, factor.value)) {
      element side = origin_of(region, element_of(region, factor, NULL));
      if (xg_index_tags(side.index) & 1U << XG_ROLE_KEY) return NULL;
      continue;
    }
    if (found || terms->factors[i].divides || factor.value->opcode != XG_OPCODE_DOT) return NULL;
    found = xg_product_of(region, factor.value);
  }
  return found;
}

// sum(exp * dot(x, values)) = sum * (x . dot(exp / sum, values)), as Dao et al. observe.
static void match_shortcut(xg_region *region, xg_fold *sum) {
  if (!is_reduction_of_keys(sum, XG_OPCODE_ADD) || !match_monomial(region, sum)) return;
  const xg_product *product = find_lone_product(region, &sum->terms);
  if (!product) return;
  xg_placed values = product->matrices[XG_ROLE_KEY];
  if (can_join_softmax(region, values)) {
    assert(region->fold_count < XG_LENGTH(region->folds));
    xg_fold *dot = &region->folds[region->fold_count++];
    region->softmax.folds[region->softmax.count++] = dot;
    *dot = (xg_fold){.weights = region->exponential,
                     .folded = XG_ROLE_KEY,
                     .matrix = values,
                     .is_normalized = true};
  }
  const xg_fold *dot = region->softmax.folds[XG_SOFTMAX_DOT];
  if (dot && dot->is_normalized && xg_same_matrix(region, dot->matrix, values))
    sum->shortcut = product;
}

void xg_match_patterns(xg_region *region) {
  int count = region->fold_count;
  for (int i = 0; i < count && !region->exponential; i++) match_softmax(region, &region->folds[i]);
  for (int i = 0; i < count && region->exponential; i++)
    match_softmax_dot(region, &region->folds[i]);
  for (int i = 0; i < count; i++)
    if (region->folds[i].matrix.value) extend_result(region, &region->folds[i]);
}

// Where one key has nearly all the weight, the gradient subtracts this sum from that key's own
// term, and the two must cancel. They do for 16-bit matrices, which both products read exactly.
// TF32 would round x in one and not in the other, and leave 2^-11 of the term in place of zero.
void xg_match_shortcuts(xg_region *region) {
  if (!region->exponential || xg_keeps_softmax_exact(region->analysis->target, region->type))
    return;
  for (int i = 0, count = region->fold_count; i < count; i++)
    match_shortcut(region, &region->folds[i]);
}
