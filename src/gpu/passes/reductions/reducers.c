// There are two proofs. A reducer is commutative if it is the same expression either way round. And
// one that only compares and selects can tell apart just a few cases, which are all tried.
#include "gpu/passes/reductions/reducers.h"

#include <math.h>

#include "core/passes/expand/formula.h"
#include "core/passes/simplify/rules.h"

enum {
  MAX_TRIED_OPERANDS = 3,  // The cases multiply: three floats have 729.
  PREDICATE = -1,
  UNKNOWN = -2,
};

// Every way in which two values can compare. Integers and predicates have only the first four.
enum { INTEGER_CASES = 4 };
static const double cases[][2] = {{0, 1},    {1, 0},   {0, 0},   {1, 1},    {0, -0.0},
                                  {-0.0, 0}, {NAN, 1}, {1, NAN}, {NAN, NAN}};

static int arity_of(const xg_computation *reducer) { return reducer->parameters.count / 2; }

static xg_type operand_type(const xg_computation *reducer, int operand) {
  return xg_type_of(reducer->parameters.items[operand]);
}

static int count_cases(const xg_computation *reducer, int operand) {
  return xg_is_float(operand_type(reducer, operand)) ? XG_LENGTH(cases) : INTEGER_CASES;
}

static bool is_symmetric_expression(xg_arena *scratch, const xg_computation *reducer) {
  int arity = arity_of(reducer);
  xg_computation *both = xg_computation_create(reducer->module, "both_orders");
  xg_instruction **arguments = XG_NEW_ARRAY(scratch, xg_instruction *, 3 * arity);
  for (int i = 0; i < 2 * arity; i++)
    arguments[i] = xg_build_parameter(both, reducer->parameters.items[i]->shape);
  for (int i = 0; i < arity; i++) arguments[2 * arity + i] = arguments[i];
  xg_instruction *in_order = xg_append_body(both, reducer, arguments);
  xg_instruction *exchanged = xg_append_body(both, reducer, arguments + arity);
  for (int i = 0; i < arity; i++) {
    arguments[i] = xg_build_result(both, in_order, i);
    arguments[arity + i] = xg_build_result(both, exchanged, i);
  }
  both->root = xg_build_tuple(both, 2 * arity, arguments);
  xg_merge_equal_instructions(both);
  for (int i = 0; i < arity; i++)
    if (xg_output(both, i) != xg_output(both, arity + i)) return false;
  return true;
}

// XLA's GPU pipeline widens 16-bit reducers to f32, and narrows their results again.
static bool holds_exactly(xg_type type, xg_type original) {
  return type == original || (type == XG_F32 && xg_is_half(original));
}

// The operand of the reduce that an instruction is one of the two values of, or PREDICATE.
static int find_origin(const xg_computation *reducer, const xg_instruction *instruction,
                       const int *origins) {
  int count = instruction->operand_count;
  int last = count > 0 ? origins[instruction->operands[count - 1]->id] : UNKNOWN;
  int common = count > 1 && origins[instruction->operands[count - 2]->id] == last ? last : UNKNOWN;
  xg_type type = xg_type_of(instruction);
  switch (instruction->opcode) {
    case XG_OPCODE_PARAMETER:
      if (xg_is_complex(type)) return UNKNOWN;
      return type == XG_PRED ? PREDICATE
                             : (int)(instruction->attributes.number % arity_of(reducer));
    case XG_OPCODE_CONSTANT: return type == XG_PRED ? PREDICATE : UNKNOWN;
    case XG_OPCODE_COMPARE:
      return common == UNKNOWN || instruction->attributes.comparison.total_order ? UNKNOWN
                                                                                 : PREDICATE;
    case XG_OPCODE_AND:
    case XG_OPCODE_NOT:
    case XG_OPCODE_OR: return type == XG_PRED ? PREDICATE : UNKNOWN;
    case XG_OPCODE_MAXIMUM:
    case XG_OPCODE_MINIMUM:
    case XG_OPCODE_SELECT: return common;
    case XG_OPCODE_CONVERT:
      return last >= 0 && holds_exactly(type, operand_type(reducer, last)) ? last : UNKNOWN;
    default: return UNKNOWN;
  }
}

// Whether it only compares the two values of each operand, and selects between them.
static bool only_compares(xg_arena *scratch, const xg_computation *reducer) {
  if (arity_of(reducer) > MAX_TRIED_OPERANDS) return false;
  int *origins = XG_NEW_ARRAY(scratch, int, reducer->instructions.count);
  XG_EACH(instruction, reducer) {
    if (instruction == reducer->root && instruction->opcode == XG_OPCODE_TUPLE) continue;
    origins[instruction->id] = find_origin(reducer, instruction, origins);
    if (origins[instruction->id] == UNKNOWN) return false;
  }
  for (int i = 0; i < arity_of(reducer); i++)
    if (origins[xg_output(reducer, i)->id] != origins[reducer->parameters.items[i]->id])
      return false;
  return true;
}

// A NaN wins, and +0 is above -0.
static double maximum(double left, double right) {
  return isnan(left) || left > right || (left == right && signbit(right)) ? left : right;
}

static double interpret(const xg_instruction *instruction, const double *values) {
  double operands[XG_MAX_ELEMENTWISE_OPERANDS] = {0};
  for (int i = 0; i < instruction->operand_count; i++)
    operands[i] = values[instruction->operands[i]->id];
  switch (instruction->opcode) {
    case XG_OPCODE_CONSTANT: return xg_is_splat_of(instruction, 1);
    case XG_OPCODE_COMPARE:
      return xg_compare_numbers(instruction->attributes.comparison.direction, operands[0],
                                operands[1]);
    case XG_OPCODE_AND: return operands[0] != 0 && operands[1] != 0;
    case XG_OPCODE_OR: return operands[0] != 0 || operands[1] != 0;
    case XG_OPCODE_NOT: return operands[0] == 0;
    case XG_OPCODE_MAXIMUM: return maximum(operands[0], operands[1]);
    case XG_OPCODE_MINIMUM: return -maximum(-operands[0], -operands[1]);
    case XG_OPCODE_SELECT: return operands[operands[0] != 0 ? 1 : 2];
    case XG_OPCODE_CONVERT: return operands[0];
    default: XG_UNREACHABLE();
  }
}

// One value for each operand of a reduce.
typedef struct {
  double at[MAX_TRIED_OPERANDS];
} element;

// For a reducer that only compares.
static element apply(xg_arena *scratch, const xg_computation *reducer, element left,
                     element right) {
  int arity = arity_of(reducer);
  double *values = XG_NEW_ARRAY(scratch, double, reducer->instructions.count);
  for (int i = 0; i < arity; i++) {
    values[reducer->parameters.items[i]->id] = left.at[i];
    values[reducer->parameters.items[arity + i]->id] = right.at[i];
  }
  XG_EACH(instruction, reducer) {
    if (instruction->opcode != XG_OPCODE_PARAMETER && instruction->opcode != XG_OPCODE_TUPLE)
      values[instruction->id] = interpret(instruction, values);
  }
  element result = {0};
  for (int i = 0; i < arity; i++) result.at[i] = values[xg_output(reducer, i)->id];
  return result;
}

static bool is_identical(double left, double right) {
  return isnan(left) ? isnan(right) : left == right && !signbit(left) == !signbit(right);
}

// The operands before `operand` have their values already.
static bool commutes_in_every_case(xg_arena *scratch, const xg_computation *reducer, int operand,
                                   element first, element second) {
  if (operand == arity_of(reducer)) {
    element in_order = apply(scratch, reducer, first, second);
    element exchanged = apply(scratch, reducer, second, first);
    for (int i = 0; i < operand; i++)
      if (!is_identical(in_order.at[i], exchanged.at[i])) return false;
    return true;
  }
  for (int i = 0; i < count_cases(reducer, operand); i++) {
    first.at[operand] = cases[i][0];
    second.at[operand] = cases[i][1];
    if (!commutes_in_every_case(scratch, reducer, operand + 1, first, second)) return false;
  }
  return true;
}

bool xg_is_commutative_reducer(const xg_computation *reducer) {
  xg_opcode opcode = xg_combiner_opcode(reducer);
  if (opcode != XG_OPCODE_COUNT) return xg_has_trait(opcode, XG_COMMUTATIVE);
  xg_arena scratch = {0};
  bool commutes = is_symmetric_expression(&scratch, reducer) ||
                  (only_compares(&scratch, reducer) &&
                   commutes_in_every_case(&scratch, reducer, 0, (element){0}, (element){0}));
  xg_arena_release(&scratch);
  return commutes;
}

// Whether the earlier of two values, x, is kept rather than the later, y.
static const char *const selection_rules[] = {
    // The first NaN wins, as in JAX, or else the last.
    "x >= y | x != x", "x <= y | x != x", "x > y | x != x", "x < y | x != x", "!(x < y | y != y)",
    "!(x > y | y != y)", "!(x <= y | y != y)", "!(x >= y | y != y)",
    // NaNs are not provided for, as in XLA's own argmax.
    "x >= y", "x <= y", "x > y", "x < y", "!(x < y)", "!(x > y)", "!(x <= y)", "!(x >= y)"};

static xg_instruction *build_rule(xg_formula *formula, const char *rule, xg_instruction *earlier,
                                  xg_instruction *later) {
  xg_formula_bind(formula, "x", earlier);
  xg_formula_bind(formula, "y", later);
  return xg_formula_build(formula, rule);
}

static xg_computation *build_selection(const xg_computation *reducer, xg_selection selection,
                                       const char *rule) {
  xg_computation *result = xg_computation_create(reducer->module, "select_by_position");
  xg_type type = operand_type(reducer, selection.value);
  xg_instruction *pairs[2][2];
  for (int i = 0; i < 4; i++)
    pairs[i / 2][i % 2] = xg_build_parameter(
        result, xg_scalar_shape(i % 2 == selection.value ? type : selection.position_type));
  xg_instruction *left = pairs[0][selection.value], *right = pairs[1][selection.value];
  xg_formula formula = xg_formula_like(result, left);
  xg_formula_bind(
      &formula, "is_first",
      xg_build_compare(result, XG_LE, pairs[0][selection.position], pairs[1][selection.position]));
  xg_formula_bind(&formula, "holds", build_rule(&formula, rule, left, right));
  xg_formula_bind(&formula, "other_holds", build_rule(&formula, rule, right, left));
  xg_instruction *keeps = xg_formula_build(&formula, "is_first & holds | !is_first & !other_holds");
  xg_instruction *kept[2];
  for (int i = 0; i < 2; i++) kept[i] = xg_build_select(result, keeps, pairs[0][i], pairs[1][i]);
  result->root = xg_build_tuple(result, 2, kept);
  return result;
}

// Whether the two give the same results wherever the left operand has the earlier position.
static bool agree_in_order(xg_arena *scratch, const xg_computation *reducer,
                           const xg_computation *candidate, xg_selection selection) {
  for (int i = 0; i < count_cases(reducer, selection.value); i++) {
    element earlier = {0}, later = {0};
    earlier.at[selection.value] = cases[i][0];
    later.at[selection.value] = cases[i][1];
    later.at[selection.position] = 1;
    element wanted = apply(scratch, reducer, earlier, later);
    element found = apply(scratch, candidate, earlier, later);
    if (arity_of(reducer) > 1 && found.at[selection.position] != wanted.at[selection.position])
      return false;
    double value = found.at[selection.value];
    if (!is_identical(value, wanted.at[selection.value]) &&
        (selection.is_value_used || value != wanted.at[selection.value]))
      return false;
  }
  return true;
}

xg_computation *xg_build_commutative_selection(const xg_computation *reducer,
                                               xg_selection selection) {
  assert(arity_of(reducer) <= 2 && selection.value + selection.position == 1);
  xg_arena scratch = {0};
  xg_computation *found = NULL;
  int count = only_compares(&scratch, reducer) ? XG_LENGTH(selection_rules) : 0;
  for (int i = 0; i < count && !found; i++) {
    xg_computation *candidate = build_selection(reducer, selection, selection_rules[i]);
    if (agree_in_order(&scratch, reducer, candidate, selection)) found = candidate;
  }
  xg_arena_release(&scratch);
  return found;
}
