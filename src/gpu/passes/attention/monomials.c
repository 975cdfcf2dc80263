// Follows elements back through views, and takes members apart into their factors.
#include "gpu/passes/attention/monomials.h"

#include "core/literal/literal.h"

xg_element xg_element_of(xg_region *region, xg_placed array, xg_expression along_rest) {
  return (xg_element){array.value, xg_index_of_placed(&region->axes, array, along_rest)};
}

xg_element xg_step_back(xg_region *region, xg_element user, int operand) {
  if (xg_is_view(user.array))
    user.index = xg_view_operand_index(&region->axes.algebra, user.array, user.index);
  return (xg_element){user.array->operands[operand], user.index};
}

xg_element xg_origin_of(xg_region *region, xg_element value) {
  for (int i = 0; i < XG_MAX_CHAIN; i++)
    if (xg_is_view(value.array) || xg_is_score_conversion(value.array))
      value = xg_step_back(region, value, 0);
  return value;
}

bool xg_same_element(xg_element left, xg_element right) {
  return left.array == right.array && xg_index_equal(left.index, right.index);
}

bool xg_is_result_of(xg_region *region, xg_element value, const xg_fold *reduction) {
  return xg_same_element(xg_origin_of(region, value),
                         xg_element_of(region, reduction->result, NULL));
}

static xg_element operand_of(xg_region *region, const xg_instruction *member, int operand) {
  return xg_element_of(region, xg_placed_operand(region, member, operand), NULL);
}

bool xg_same_origin(xg_region *region, xg_element left, xg_element right) {
  return xg_same_element(xg_origin_of(region, left), xg_origin_of(region, right));
}

bool xg_same_factor(xg_region *region, xg_factor left, xg_factor right) {
  return left.kind == right.kind && xg_same_origin(region, xg_element_of(region, left.array, NULL),
                                                   xg_element_of(region, right.array, NULL));
}

int xg_match_select(xg_region *region, const xg_instruction *member, double filling,
                    xg_factor *out_gate) {
  if (member->opcode != XG_OPCODE_SELECT || xg_is_member(region, member->operands[0])) return 0;
  for (int kept = 1; kept <= 2; kept++) {
    if (!xg_is_member(region, member->operands[kept]) ||
        !xg_is_splat_of(xg_origin_of(region, operand_of(region, member, 3 - kept)).array, filling))
      continue;
    *out_gate = (xg_factor){xg_placed_operand(region, member, 0),
                            kept == 1 ? XG_KEEPS_IF_TRUE : XG_KEEPS_IF_FALSE};
    return kept;
  }
  return 0;
}

xg_instruction *xg_match_shifted_exponential(xg_region *region, const xg_instruction *member,
                                             xg_element *out_subtracted) {
  if (member->opcode != XG_OPCODE_EXPONENTIAL) return NULL;
  const xg_instruction *difference = xg_bare_member(member->operands[0]);
  if (difference->opcode != XG_OPCODE_SUBTRACT || !xg_is_member(region, difference) ||
      !xg_is_member(region, difference->operands[0]))
    return NULL;
  *out_subtracted = xg_origin_of(region, operand_of(region, difference, 1));
  return xg_bare_member(difference->operands[0]);
}

bool xg_has_gated_sum(const xg_region *region) {
  return region->softmax.folds[XG_SOFTMAX_SUM]->terms.count > 0;
}

static bool is_log_of_sum(xg_region *region, xg_element value) {
  value = xg_origin_of(region, value);
  if (value.array->opcode != XG_OPCODE_LOG) return false;
  value = xg_origin_of(region, xg_step_back(region, value, 0));
  if (value.array->opcode == XG_OPCODE_ABS) value = xg_step_back(region, value, 0);
  return xg_is_result_of(region, value, region->softmax.folds[XG_SOFTMAX_SUM]);
}

// Whether a member is the softmax's exponential, or one that stands for that divided by the sum.
static bool match_exponential(xg_region *region, const xg_instruction *member,
                              xg_exponential_kind *out_kind) {
  *out_kind = XG_BELOW_MAXIMUM;
  if (member == region->exponential) return true;
  xg_element subtracted, maximum;
  const xg_instruction *scores = xg_match_shifted_exponential(region, member, &subtracted);
  if (!scores || xg_has_gated_sum(region)) return false;
  *out_kind = XG_OF_LOG_SOFTMAX;
  if (scores == xg_bare_member(region->exponential->operands[0]))
    return is_log_of_sum(region, subtracted);
  *out_kind = XG_BELOW_LOGSUMEXP;
  if (scores != xg_match_shifted_exponential(region, region->exponential, &maximum)) return false;
  for (int i = 0; i < 2 && subtracted.array->opcode == XG_OPCODE_ADD; i++)
    if (is_log_of_sum(region, xg_step_back(region, subtracted, i)) &&
        xg_same_origin(region, xg_step_back(region, subtracted, !i), maximum))
      return true;
  return false;
}

static bool is_multiplicative(const xg_instruction *member) {
  return member->opcode == XG_OPCODE_MULTIPLY || member->opcode == XG_OPCODE_DIVIDE ||
         member->opcode == XG_OPCODE_NEGATE;
}

bool xg_is_moderate_constant(xg_region *region, xg_placed side) {
  const xg_instruction *origin = xg_origin_of(region, xg_element_of(region, side, NULL)).array;
  if (origin->opcode != XG_OPCODE_CONSTANT || origin->shape->rank > 0) return false;
  double value = xg_literal_get_double(origin->attributes.literal, 0);
  return value >= 1.0 / 16 && value <= 16;
}

static int add_factor(xg_monomial *terms, xg_factor factor) {
  if (terms->count == XG_MAX_FACTORS) return XG_MAX_FACTORS;
  terms->factors[terms->count++] = factor;
  return 0;
}

// Returns how often an exponential is a factor, or a large number if there are too many others.
static int collect_factors(xg_region *region, xg_factor factor, xg_monomial *terms) {
  if (!xg_is_member(region, factor.array.value)) return add_factor(terms, factor);
  factor.array = xg_placed_member(region, xg_bare_member(factor.array.value));
  const xg_instruction *member = factor.array.value;
  if (factor.kind == XG_DIVIDES || --region->budget < 0) return add_factor(terms, factor);
  xg_exponential_kind kind;
  if (match_exponential(region, member, &kind)) {
    terms->exponential = kind;
    return 1;
  }
  xg_factor gate;
  int kept = xg_match_select(region, member, 0, &gate), count = 0;
  if (kept) {
    count = collect_factors(
        region, (xg_factor){xg_placed_operand(region, member, kept), XG_MULTIPLIES}, terms);
    terms->gates_exponential |= count > 0;
    return count + add_factor(terms, gate);
  }
  if (!is_multiplicative(member)) return add_factor(terms, factor);
  if (member->opcode == XG_OPCODE_NEGATE) terms->is_negated = !terms->is_negated;
  bool was_gated = terms->gates_exponential, has_constant = false;
  for (int i = 0; i < member->operand_count; i++) {
    bool divides = member->opcode == XG_OPCODE_DIVIDE && i == 1;
    factor =
        (xg_factor){xg_placed_operand(region, member, i), divides ? XG_DIVIDES : XG_MULTIPLIES};
    count += collect_factors(region, factor, terms);
    has_constant |=
        !xg_is_member(region, factor.array.value) && xg_is_moderate_constant(region, factor.array);
  }
  terms->has_factor_outside_gate |= !was_gated && terms->gates_exponential && !has_constant;
  return count;
}

bool xg_match_monomial(xg_region *region, const xg_fold *fold, xg_monomial *out_terms) {
  *out_terms = (xg_monomial){0};
  xg_factor weights = {xg_placed_member(region, fold->weights), XG_MULTIPLIES};
  return fold->folded == XG_ROLE_KEY && collect_factors(region, weights, out_terms) == 1;
}

void xg_remove_factor(xg_monomial *terms, int position) {
  for (int i = position + 1; i < terms->count; i++) terms->factors[i - 1] = terms->factors[i];
  terms->count--;
}
