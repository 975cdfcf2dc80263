// What saves passes over the scores. Any region can be computed with one pass for each round of
// folds that need one another; these patterns make one pass of the softmax and its dot, and none of
// the sum in its gradient.
#include <math.h>

#include "gpu/passes/attention/monomials.h"

xg_instruction *xg_bare_member(xg_instruction *member) {
  while (xg_is_score_conversion(member) || xg_is_rearrangement(member))
    member = member->operands[0];
  return member;
}

static bool is_widening(const xg_instruction *instruction) {
  return xg_is_score_conversion(instruction) && xg_type_of(instruction) == XG_F32;
}

xg_instruction *xg_matrix_source(xg_instruction *matrix) {
  for (int i = 0; i < XG_MAX_CHAIN && (xg_is_view(matrix) || is_widening(matrix)); i++)
    matrix = matrix->operands[0];
  return matrix;
}

bool xg_same_matrix(xg_region *region, xg_placed left, xg_placed right) {
  const xg_instruction *source = xg_matrix_source(left.value);
  if (source != xg_matrix_source(right.value) || xg_rest_size(left) != xg_rest_size(right))
    return false;
  xg_expression column = xg_unknown(&region->axes.algebra, xg_rest_size(left), 0, NULL);
  xg_element elements[] = {xg_element_of(region, left, column),
                           xg_element_of(region, right, column)};
  for (int i = 0; i < 2; i++)
    while (elements[i].array != source) elements[i] = xg_step_back(region, elements[i], 0);
  return xg_same_element(elements[0], elements[1]);
}

static bool is_reduction_of_keys(const xg_fold *fold, xg_opcode opcode) {
  return !fold->matrix.value && fold->folded == XG_ROLE_KEY &&
         xg_combiner_opcode(fold->instruction->called[0]) == opcode;
}

// is_finite(x) ? x : 0, which JAX's logsumexp subtracts, gives x. Anything else gives itself.
static xg_element without_guard(xg_region *region, xg_element value) {
  if (value.array->opcode != XG_OPCODE_SELECT || !xg_is_splat_of(value.array->operands[2], 0))
    return value;
  xg_element test = xg_origin_of(region, xg_step_back(region, value, 0));
  xg_element kept = xg_origin_of(region, xg_step_back(region, value, 1));
  bool is_guard = test.array->opcode == XG_OPCODE_IS_FINITE &&
                  xg_same_origin(region, xg_step_back(region, test, 0), kept);
  return is_guard ? kept : value;
}

// sum(exp(scores - max(scores))). With `where=` a gate drops the terms whose scores are -infinity,
// which matters only in a row that has no others.
static void match_softmax(xg_region *region, xg_fold *sum) {
  if (!is_reduction_of_keys(sum, XG_OPCODE_ADD)) return;
  xg_instruction *exponential = xg_bare_member(sum->weights);
  xg_factor gate, mask;
  int kept = xg_match_select(region, exponential, 0, &gate);
  if (kept) exponential = xg_bare_member(exponential->operands[kept]);
  xg_element subtracted;
  xg_instruction *scores = xg_match_shifted_exponential(region, exponential, &subtracted);
  if (!scores) return;
  if (kept &&
      !(xg_match_select(region, scores, -INFINITY, &mask) && xg_same_factor(region, gate, mask)))
    return;
  xg_element unguarded = without_guard(region, subtracted);
  xg_fold *maximum = xg_info_of(region, unguarded.array)->fold;
  if (!maximum || !is_reduction_of_keys(maximum, XG_OPCODE_MAXIMUM) ||
      !xg_is_result_of(region, unguarded, maximum) || xg_bare_member(maximum->weights) != scores)
    return;
  bool is_guarded = unguarded.array != subtracted.array;
  if (is_guarded &&
      (kept || !xg_same_dimensions(maximum->instruction->shape, sum->instruction->shape) ||
       !xg_same_placement(maximum->result.placement, sum->result.placement)))
    return;
  if (kept) sum->terms.factors[sum->terms.count++] = gate;
  region->guards_maximum = is_guarded;
  region->exponential = exponential;
  region->softmax = (xg_launch){XG_SOFTMAX_OVER_KEYS, 2, {maximum, sum}};
}

// x / sum, or x * (1 / sum)
static bool normalizes(xg_region *region, xg_element factor, bool divides) {
  if (!divides) {
    factor = xg_origin_of(region, factor);
    if (factor.array->opcode != XG_OPCODE_DIVIDE || !xg_is_splat_of(factor.array->operands[0], 1))
      return false;
    factor = xg_step_back(region, factor, 1);
  }
  return xg_is_result_of(region, factor, region->softmax.folds[XG_SOFTMAX_SUM]);
}

// The softmax's launch then waits for the values too, so they must not wait for it.
static bool can_join_softmax(const xg_region *region, xg_placed values) {
  const int *depths = region->analysis->depths;
  return region->softmax.count == XG_SOFTMAX_DOT &&
         depths[values.value->id] < depths[region->softmax.folds[0]->instruction->id];
}

// Removes the division by the sum, and returns whether there was one.
static bool remove_normalization(xg_region *region, xg_monomial *terms) {
  for (int i = 0; i < terms->count; i++) {
    xg_factor factor = terms->factors[i];
    if (xg_is_gate(factor) ||
        !normalizes(region, xg_element_of(region, factor.array, NULL), factor.kind == XG_DIVIDES))
      continue;
    xg_remove_factor(terms, i);
    return true;
  }
  return false;
}

// Whether the softmax's launch can apply these factors to its weights, before it knows their sum. A
// side that is no deeper than the products derives from none of the region's reductions.
static bool can_apply_early(xg_region *region, const xg_fold *dot, const xg_monomial *terms) {
  const int *depths = region->analysis->depths;
  int multipliers = 0, constants = 0;
  for (int i = 0; i < terms->count; i++) {
    xg_factor factor = terms->factors[i];
    if (xg_is_member(region, factor.array.value) || (xg_is_gate(factor) && region->guards_maximum))
      return false;
    for (int j = 0; j < region->product_count; j++)
      if (depths[factor.array.value->id] > depths[region->products[j].dot->id]) return false;
    multipliers += !xg_is_gate(factor);
    constants += !xg_is_gate(factor) && xg_is_moderate_constant(region, factor.array);
  }
  return xg_type_of(xg_matrix_source(dot->matrix.value)) != XG_F16 ||
         (multipliers == constants && constants <= 1);
}

// dot(exp / sum, values), or dot(exp, values), perhaps with dropout's factors.
static void match_softmax_dot(xg_region *region, xg_fold *dot) {
  xg_monomial terms;
  if (!dot->matrix.value || !can_join_softmax(region, dot->matrix) ||
      !xg_match_monomial(region, dot, &terms) || terms.is_negated || terms.has_factor_outside_gate)
    return;
  bool is_normalized =
      terms.exponential != XG_BELOW_MAXIMUM || remove_normalization(region, &terms);
  if ((region->guards_maximum && !is_normalized) || !can_apply_early(region, dot, &terms)) return;
  dot->is_normalized = is_normalized;
  dot->terms = terms;
  region->softmax.folds[region->softmax.count++] = dot;
}

static xg_instruction *only_user(const xg_region *region, const xg_instruction *value) {
  xg_instruction_vector users = region->analysis->users[value->id];
  return users.count == 1 && value != region->analysis->computation->root ? users.items[0] : NULL;
}

static bool divides_by_sum_late(xg_region *region, const xg_fold *dot, xg_element value,
                                const xg_instruction *user) {
  bool divides = user->opcode == XG_OPCODE_DIVIDE;
  return dot == region->softmax.folds[XG_SOFTMAX_DOT] && !dot->is_normalized &&
         !dot->terms.gates_exponential && (divides || user->opcode == XG_OPCODE_MULTIPLY) &&
         user->operands[0] == value.array &&
         normalizes(region, (xg_element){user->operands[1], value.index}, divides);
}

// Moves the dot's `last` along its only readers, for as long as its kernel can do their work. It
// stops at the narrowest type on the way, unless the division by the sum follows that.
static void extend_result(xg_region *region, xg_fold *dot) {
  xg_element value = xg_element_of(
      region, dot->result, xg_unknown(&region->axes.algebra, xg_rest_size(dot->result), 0, NULL));
  for (int i = 0; i < XG_MAX_CHAIN; i++) {
    xg_instruction *user = only_user(region, value.array);
    if (!user) return;
    bool divides = divides_by_sum_late(region, dot, value, user);
    if (!divides && !xg_is_rearrangement(user) && !xg_is_score_conversion(user)) return;
    dot->is_normalized |= divides;
    if (divides || xg_type_of(dot->last) == XG_F32 || xg_type_of(dot->last) == xg_type_of(user))
      dot->last = user;
    value = (xg_element){user, xg_index_in_user(&region->axes.algebra, user, value.index)};
  }
}

// Removes the factors that the softmax's dot has applied. Fails if one of them is missing.
static bool remove_applied_factors(xg_region *region, xg_monomial *terms) {
  const xg_fold *dot = region->softmax.folds[XG_SOFTMAX_DOT];
  for (int i = 0; dot && i < dot->terms.count; i++) {
    int position = 0;
    while (position < terms->count &&
           !xg_same_factor(region, terms->factors[position], dot->terms.factors[i]))
      position++;
    if (position == terms->count) return false;
    xg_remove_factor(terms, position);
  }
  return !dot || dot->terms.exponential != XG_BELOW_LOGSUMEXP;
}

// The product among the factors, if the others are the same for all keys.
static const xg_product *find_lone_product(xg_region *region, const xg_monomial *terms) {
  const xg_product *found = NULL;
  for (int i = 0; i < terms->count; i++) {
    xg_factor factor = terms->factors[i];
    if (xg_is_gate(factor)) return NULL;
    if (!xg_is_member(region, factor.array.value)) {
      xg_element side = xg_origin_of(region, xg_element_of(region, factor.array, NULL));
      if (xg_index_tags(side.index) & 1U << XG_ROLE_KEY) return NULL;
      continue;
    }
    if (found || factor.kind == XG_DIVIDES || factor.array.value->opcode != XG_OPCODE_DOT)
      return NULL;
    found = xg_product_of(region, factor.array.value);
  }
  return found;
}

// sum(exp * dot(x, values)) = sum * (x . dot(exp / sum, values)), as Dao et al. observe. It holds
// with dropout's factors in both, but not where a gate would hide an exponential that is NaN.
static void match_shortcut(xg_region *region, xg_fold *sum) {
  if (!is_reduction_of_keys(sum, XG_OPCODE_ADD) || sum == region->softmax.folds[XG_SOFTMAX_SUM] ||
      !xg_match_monomial(region, sum, &sum->terms) || sum->terms.exponential != XG_BELOW_MAXIMUM ||
      sum->terms.gates_exponential || !remove_applied_factors(region, &sum->terms))
    return;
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
  if (!region->exponential || region->guards_maximum || xg_has_gated_sum(region) ||
      xg_keeps_softmax_exact(region->analysis->target, region->type))
    return;
  for (int i = 0, count = region->fold_count; i < count; i++)
    match_shortcut(region, &region->folds[i]);
}
