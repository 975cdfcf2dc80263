// A precedence-climbing parser that builds instructions as it reads, from left to right.
#include "core/passes/expand/formula.h"

#include <math.h>
#include <string.h>

typedef struct {
  const char *spelling;
  int precedence;
  xg_opcode opcode;
  xg_direction direction;
} binary_operator;

// A spelling comes before any that it begins with.
static const binary_operator operators[] = {
    {"<<", 6, XG_OPCODE_SHIFT_LEFT, XG_EQ}, {">>", 6, XG_OPCODE_SHIFT_RIGHT_LOGICAL, XG_EQ},
    {"<=", 5, XG_OPCODE_COMPARE, XG_LE},    {">=", 5, XG_OPCODE_COMPARE, XG_GE},
    {"<", 5, XG_OPCODE_COMPARE, XG_LT},     {">", 5, XG_OPCODE_COMPARE, XG_GT},
    {"==", 4, XG_OPCODE_COMPARE, XG_EQ},    {"!=", 4, XG_OPCODE_COMPARE, XG_NE},
    {"*", 8, XG_OPCODE_MULTIPLY, XG_EQ},    {"/", 8, XG_OPCODE_DIVIDE, XG_EQ},
    {"+", 7, XG_OPCODE_ADD, XG_EQ},         {"-", 7, XG_OPCODE_SUBTRACT, XG_EQ},
    {"&", 3, XG_OPCODE_AND, XG_EQ},         {"^", 2, XG_OPCODE_XOR, XG_EQ},
    {"|", 1, XG_OPCODE_OR, XG_EQ},
};

static bool looking_at(xg_formula *formula, const char *token) {
  formula->next += strspn(formula->next, " ");
  return strncmp(formula->next, token, strlen(token)) == 0;
}

static bool accept(xg_formula *formula, const char *token) {
  if (!looking_at(formula, token)) return false;
  formula->next += strlen(token);
  return true;
}

static void expect(xg_formula *formula, const char *token) {
  if (!accept(formula, token)) XG_UNREACHABLE();
}

typedef struct xg_formula_variable variable;

static variable read_name(xg_formula *formula) {
  formula->next += strspn(formula->next, " ");
  variable name = {formula->next, strspn(formula->next, "abcdefghijklmnopqrstuvwxyz_0123456789"),
                   0};
  formula->next += name.length;
  return name;
}

static variable *find(xg_formula *formula, variable name) {
  for (int i = 0; i < formula->count; i++) {
    variable *known = &formula->variables[i];
    if (known->length == name.length && memcmp(known->name, name.name, name.length) == 0)
      return known;
  }
  return NULL;
}

static void assign(xg_formula *formula, variable assigned) {
  variable *known = find(formula, assigned);
  assert(known || formula->count < XG_MAX_FORMULA_VARIABLES);
  *(known ? known : &formula->variables[formula->count++]) = assigned;
}

static xg_opcode opcode_named(variable name) {
  for (xg_opcode opcode = 0; opcode < XG_OPCODE_COUNT; opcode++) {
    const char *spelling = xg_opcode_name(opcode);
    size_t i = 0;
    while (i < name.length && name.name[i] == (spelling[i] == '-' ? '_' : spelling[i])) i++;
    if (i == name.length && spelling[i] == '\0') return opcode;
  }
  XG_UNREACHABLE();
}

static xg_instruction *read_expression(xg_formula *formula);

static xg_instruction *read_call(xg_formula *formula, xg_opcode opcode) {
  xg_instruction *first = read_expression(formula);
  xg_instruction *second = accept(formula, ",") ? read_expression(formula) : NULL;
  xg_instruction *third = accept(formula, ",") ? read_expression(formula) : NULL;
  expect(formula, ")");
  if (third)
    return xg_append(formula->computation, opcode, first->shape, XG_OPERANDS(first, second, third));
  return second ? xg_build_binary(formula->computation, opcode, first, second)
                : xg_build_unary(formula->computation, opcode, first);
}

static xg_instruction *read_operand(xg_formula *formula) {
  xg_computation *computation = formula->computation;
  if (accept(formula, "-"))
    return xg_build_unary(computation, XG_OPCODE_NEGATE, read_operand(formula));
  if (accept(formula, "!"))
    return xg_build_unary(computation, XG_OPCODE_NOT, read_operand(formula));
  if (accept(formula, "(")) {
    xg_instruction *value = read_expression(formula);
    expect(formula, ")");
    return value;
  }
  variable name = read_name(formula);
  if (accept(formula, "(")) return read_call(formula, opcode_named(name));
  const variable *known = find(formula, name);
  if (known) return known->value;
  if (name.length == 3 && memcmp(name.name, "inf", 3) == 0)
    return xg_build_like(computation, formula->model, INFINITY);
  assert(name.name[0] >= '0' && name.name[0] <= '9');
  return xg_build_integer_like(computation, formula->model, (int64_t)strtoull(name.name, NULL, 0));
}

static xg_instruction *read_operations(xg_formula *formula, int lowest_precedence) {
  xg_instruction *left = read_operand(formula);
  for (;;) {
    const binary_operator *found = NULL;
    for (int i = 0; !found && i < XG_LENGTH(operators); i++)
      if (looking_at(formula, operators[i].spelling)) found = &operators[i];
    if (!found || found->precedence < lowest_precedence) return left;
    expect(formula, found->spelling);
    xg_instruction *right = read_operations(formula, found->precedence + 1);
    left = found->opcode == XG_OPCODE_COMPARE
               ? xg_build_compare(formula->computation, found->direction, left, right)
               : xg_build_binary(formula->computation, found->opcode, left, right);
  }
}

static xg_instruction *read_expression(xg_formula *formula) {
  xg_instruction *value = read_operations(formula, 1);
  if (!accept(formula, "?")) return value;
  xg_instruction *on_true = read_expression(formula);
  expect(formula, ":");
  return xg_build_select(formula->computation, value, on_true, read_expression(formula));
}

static xg_instruction *read_statement(xg_formula *formula) {
  const char *start = formula->next;
  variable target = read_name(formula);
  if (!accept(formula, "= ")) {
    formula->next = start;
    return read_expression(formula);
  }
  target.value = read_expression(formula);
  assign(formula, target);
  return target.value;
}

void xg_formula_bind(xg_formula *formula, const char *name, xg_instruction *value) {
  if (value->shape->rank == 0)
    value = xg_build_fill(formula->computation, value, xg_sizes_of(formula->model));
  assign(formula, (variable){name, strlen(name), value});
}

void xg_formula_bind_number(xg_formula *formula, const char *name, double value) {
  xg_formula_bind(formula, name, xg_build_like(formula->computation, formula->model, value));
}

xg_instruction *xg_formula_build(xg_formula *formula, const char *text) {
  formula->next = text;
  xg_instruction *value = read_statement(formula);
  while (accept(formula, ";") && *formula->next) value = read_statement(formula);
  assert(*formula->next == '\0');
  return value;
}
