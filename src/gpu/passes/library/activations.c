// Recognizes the tanh form of GELU by its value, since front ends spell it in many ways:
//
//   x/2 + x/2 tanh(sqrt(2/pi) (x + 0.044715 x^3))
//
// Everything that depends on x is evaluated as a polynomial in x and in that one tanh.
#include <math.h>

#include "core/literal/literal.h"
#include "gpu/passes/library/operations.h"

enum { X_POWERS = 4, TANH_POWERS = 2, MOST_TERMS = 16 };

typedef struct {
  double coefficients[TANH_POWERS][X_POWERS];
} polynomial;

static const polynomial TANH_ARGUMENT = {{{0, 0.7978845608028654, 0, 0.035677408136300125}}};
static const polynomial TANH = {{{0}, {1}}}, GELU = {{{0, 0.5}, {0, 0.5}}}, X = {{{0, 1}}};

typedef struct {
  const xg_instruction *instructions[MOST_TERMS];
  polynomial values[MOST_TERMS];
  int count;
  double tolerance;  // Constants were rounded to the type.
} evaluation;

static int find_term(const evaluation *known, const xg_instruction *instruction) {
  for (int i = 0; i < known->count; i++)
    if (known->instructions[i] == instruction) return i;
  return -1;
}

static bool is_near(const polynomial *value, const polynomial *wanted, double tolerance) {
  for (int t = 0; t < TANH_POWERS; t++)
    for (int x = 0; x < X_POWERS; x++)
      if (!(fabs(value->coefficients[t][x] - wanted->coefficients[t][x]) <=
            tolerance * wanted->coefficients[t][x]))
        return false;
  return true;
}

static bool multiply(const polynomial *left, const polynomial *right, polynomial *out_product) {
  for (int i = 0; i < TANH_POWERS * X_POWERS; i++) {
    for (int j = 0; j < TANH_POWERS * X_POWERS; j++) {
      int t = i / X_POWERS + j / X_POWERS, x = i % X_POWERS + j % X_POWERS;
      double term = left->coefficients[i / X_POWERS][i % X_POWERS] *
                    right->coefficients[j / X_POWERS][j % X_POWERS];
      if (term == 0) continue;
      if (t >= TANH_POWERS || x >= X_POWERS) return false;
      out_product->coefficients[t][x] += term;
    }
  }
  return true;
}

static bool look_up(const evaluation *known, const xg_instruction *operand, polynomial *out_value) {
  int term = find_term(known, operand);
  const xg_literal *splat = xg_splat_of(operand);
  if (term >= 0) *out_value = known->values[term];
  if (splat) *out_value = (polynomial){{{xg_literal_get_double(splat, 0)}}};
  return term >= 0 || splat;
}

static bool evaluate(const evaluation *known, const xg_instruction *term, polynomial *out_value) {
  polynomial operands[2] = {0};
  if (term->operand_count > 2) return false;
  for (int i = 0; i < term->operand_count; i++)
    if (!look_up(known, term->operands[i], &operands[i])) return false;
  *out_value = (polynomial){0};
  switch (term->opcode) {
    case XG_OPCODE_MULTIPLY: return multiply(&operands[0], &operands[1], out_value);
    case XG_OPCODE_TANH:
      *out_value = TANH;
      return is_near(&operands[0], &TANH_ARGUMENT, known->tolerance);
    case XG_OPCODE_ADD:
      for (int t = 0; t < TANH_POWERS; t++)
        for (int x = 0; x < X_POWERS; x++)
          out_value->coefficients[t][x] =
              operands[0].coefficients[t][x] + operands[1].coefficients[t][x];
      return true;
    default: return false;
  }
}

// The earliest reader of a known term that is not known itself, or NULL.
static xg_instruction *next_term(const evaluation *known, int term_count,
                                 const xg_instruction_vector *users) {
  xg_instruction *next = NULL;
  for (int i = 0; i < term_count; i++) {
    const xg_instruction_vector *readers = &users[known->instructions[i]->id];
    for (int j = 0; j < readers->count && j <= MOST_TERMS; j++)
      if (find_term(known, readers->items[j]) < 0 && (!next || readers->items[j]->id < next->id))
        next = readers->items[j];
  }
  return next;
}

xg_instruction *xg_match_gelu(xg_arena *arena, const xg_instruction_vector *users,
                              const xg_instruction *input, xg_instruction_vector *members) {
  evaluation known = {{input}, {X}, 1, ldexp(1, -xg_types[xg_type_of(input)].mantissa_bits)};
  while (known.count < MOST_TERMS) {
    xg_instruction *term = next_term(&known, known.count, users);
    if (!term || !evaluate(&known, term, &known.values[known.count])) return NULL;
    known.instructions[known.count++] = term;
    XG_PUSH(arena, members, term);
    if (is_near(&known.values[known.count - 1], &GELU, 0))
      return next_term(&known, known.count - 1, users) ? NULL : term;
  }
  return NULL;
}
