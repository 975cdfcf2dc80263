// Simplifies, recognizes and applies comparators.
//
// JAX sorts floats in the total order after making all zeros +0 and all NaNs +NaN. That is the
// ordinary order with NaNs last, which takes two comparisons in place of fifteen operations.
#include <math.h>

#include "core/literal/literal.h"
#include "core/passes/toolkit.h"
#include "gpu/kernels/sort/sort.h"

static bool is_plain_comparison(const xg_instruction *test, xg_direction direction,
                                const xg_instruction *left) {
  return test->opcode == XG_OPCODE_COMPARE && test->attributes.comparison.direction == direction &&
         !test->attributes.comparison.total_order && test->operands[0] == left;
}

static bool is_positive_nan(const xg_instruction *instruction) {
  const xg_literal *literal = xg_splat_of(instruction);
  return literal && isnan(xg_literal_get_double(literal, 0)) &&
         !signbit(xg_literal_get_double(literal, 0));
}

// The x of select(x != x, NaN, select(x == 0, 0, x)), or NULL.
static xg_instruction *canonicalized_value(const xg_instruction *key) {
  if (key->opcode != XG_OPCODE_SELECT || key->operands[2]->opcode != XG_OPCODE_SELECT) return NULL;
  xg_instruction *const *for_nan = key->operands, *const *for_zero = key->operands[2]->operands;
  xg_instruction *value = for_zero[2];
  bool matches = is_plain_comparison(for_nan[0], XG_NE, value) &&
                 for_nan[0]->operands[1] == value && is_positive_nan(for_nan[1]) &&
                 is_plain_comparison(for_zero[0], XG_EQ, value) &&
                 xg_is_splat_of(for_zero[0]->operands[1], 0) && xg_is_splat_of(for_zero[1], 0);
  return matches ? value : NULL;
}

static xg_instruction *build_precedes(xg_computation *computation, xg_instruction *first,
                                      xg_instruction *second) {
  xg_instruction *is_number = xg_build_compare(computation, XG_EQ, first, first);
  xg_instruction *follows = xg_build_compare(computation, XG_GE, first, second);
  return xg_build_binary(computation, XG_OPCODE_AND, is_number,
                         xg_build_unary(computation, XG_OPCODE_NOT, follows));
}

static xg_instruction *compare_directly(xg_computation *computation, xg_instruction *compare,
                                        void *state) {
  (void)state;
  if (compare->opcode != XG_OPCODE_COMPARE || !compare->attributes.comparison.total_order)
    return NULL;
  xg_instruction *left = canonicalized_value(compare->operands[0]),
                 *right = canonicalized_value(compare->operands[1]);
  if (!left || !right) return NULL;
  xg_direction direction = compare->attributes.comparison.direction;
  xg_instruction *less = build_precedes(computation, left, right),
                 *greater = build_precedes(computation, right, left);
  xg_instruction *differs = direction == XG_LT || direction == XG_GE ? less
                            : direction == XG_GT || direction == XG_LE
                                ? greater
                                : xg_build_binary(computation, XG_OPCODE_OR, less, greater);
  bool is_strict = direction == XG_LT || direction == XG_GT || direction == XG_NE;
  return is_strict ? differs : xg_build_unary(computation, XG_OPCODE_NOT, differs);
}

void xg_simplify_comparator(xg_computation *comparator) {
  xg_rewrite(comparator, compare_directly, NULL);
}

// Whether `test` compares the first fields of the two records, and whether the second's leads.
static bool compares_first_fields(const xg_computation *comparator, const xg_instruction *test,
                                  bool *out_is_swapped) {
  if (test->opcode != XG_OPCODE_COMPARE || xg_is_complex(xg_type_of(test->operands[0])))
    return false;
  bool is_swapped = *out_is_swapped = test->operands[0] == comparator->parameters.items[1];
  return test->operands[is_swapped] == comparator->parameters.items[0] &&
         test->operands[!is_swapped] == comparator->parameters.items[1];
}

// a < b or a > b, of integers or in the total order.
static bool is_exact_order(const xg_computation *comparator, xg_key_order *out_order) {
  const xg_instruction *root = comparator->root;
  bool is_swapped = false;
  if (!compares_first_fields(comparator, root, &is_swapped)) return false;
  xg_comparison comparison = root->attributes.comparison;
  *out_order = (xg_key_order){.descends = (comparison.direction == XG_GT) != is_swapped};
  return (comparison.direction == XG_LT || comparison.direction == XG_GT) &&
         (comparison.total_order || !xg_is_float(xg_type_of(root->operands[0])));
}

// a == a && !(a >= b), or the same with <=.
static bool is_order_with_classes(const xg_computation *comparator, xg_key_order *out_order) {
  const xg_instruction *root = comparator->root;
  if (root->opcode != XG_OPCODE_AND || root->operands[1]->opcode != XG_OPCODE_NOT) return false;
  const xg_instruction *is_number = root->operands[0], *follows = root->operands[1]->operands[0];
  bool is_swapped = false;
  if (!compares_first_fields(comparator, follows, &is_swapped)) return false;
  const xg_instruction *value = follows->operands[0];
  bool falls = is_plain_comparison(follows, XG_LE, value);
  *out_order =
      (xg_key_order){.descends = falls != is_swapped, .has_classes = true, .nans_lead = is_swapped};
  return xg_is_float(xg_type_of(value)) && (falls || is_plain_comparison(follows, XG_GE, value)) &&
         is_plain_comparison(is_number, XG_EQ, value) && is_number->operands[1] == value;
}

bool xg_find_key_order(const xg_instruction *hero, xg_key_order *out_order) {
  if (hero->opcode == XG_OPCODE_SORT)
    return is_exact_order(hero->called[0], out_order) ||
           is_order_with_classes(hero->called[0], out_order);
  *out_order = (xg_key_order){.descends = hero->attributes.largest};
  return true;
}

xg_value xg_sort_precedes(xg_kernel *kernel, const xg_sort_config *config, xg_record first,
                          xg_record second) {
  if (config->hero->opcode == XG_OPCODE_TOPK)
    return xg_compare(kernel, config->order.descends ? XG_GT : XG_LT, first.fields[0],
                      second.fields[0]);
  xg_record arguments = xg_new_record(kernel, 2 * first.count);
  for (int i = 0; i < arguments.count; i++)
    arguments.fields[i] = (i % 2 ? second : first).fields[i / 2];
  xg_value precedes = {0};
  xg_emit_scalar_call(kernel, config->hero->called[0], arguments.fields, &precedes);
  return precedes;
}
