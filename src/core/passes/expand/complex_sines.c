// JAX does not print `sine` or `cosine` for a complex number, but a formula in expm1, which
// overflows before the function does. This finds exactly that formula and puts the operation back.
#include "core/literal/literal.h"
#include "core/passes/expand/expanders.h"

#define PARTS                                                                     \
  "b = imag(z); up = exponential_minus_one(b); down = exponential_minus_one(-b);" \
  "odd = (up - down) / 2; even = (up + down + 2) / 2;"

static const struct {
  xg_opcode opcode;
  const char *formula;
} spellings[] = {
    {XG_OPCODE_SINE,
     PARTS "im = cosine(a) * odd; a == 0 ? complex(0, im) : complex(sine(a) * even, im)"},
    {XG_OPCODE_COSINE,
     PARTS "re = cosine(a) * even; a == 0 ? complex(re, 0) : complex(re, -sine(a) * odd)"},
};

// Recurses only as deep as the pattern, which ends in instructions that both share.
static bool matches(const xg_instruction *pattern, const xg_instruction *value) {
  if (pattern == value) return true;
  const xg_literal *splat = xg_splat_of(pattern);
  if (splat) return xg_is_splat_of(value, xg_literal_get_double(splat, 0));
  if (pattern->opcode != value->opcode || !xg_has_trait(pattern->opcode, XG_ELEMENTWISE))
    return false;
  if (pattern->opcode == XG_OPCODE_REAL || pattern->opcode == XG_OPCODE_IMAG)
    return pattern->operands[0] == value->operands[0];
  for (int i = 0; i < pattern->operand_count; i++)
    if (!matches(pattern->operands[i], value->operands[i])) return false;
  return true;
}

// A choice between complex numbers, by whether a real part equals something.
static bool may_be_formula(const xg_instruction *instruction) {
  if (instruction->opcode != XG_OPCODE_SELECT || !xg_is_complex(xg_type_of(instruction)))
    return false;
  const xg_instruction *test = instruction->operands[0];
  return test->opcode == XG_OPCODE_COMPARE && test->attributes.comparison.direction == XG_EQ &&
         test->operands[0]->opcode == XG_OPCODE_REAL &&
         xg_shape_equal(test->operands[0]->operands[0]->shape, instruction->shape);
}

static xg_instruction *restore(xg_computation *computation, xg_instruction *instruction,
                               void *state) {
  (void)state;
  if (!may_be_formula(instruction)) return NULL;
  xg_instruction *real = instruction->operands[0]->operands[0], *argument = real->operands[0];
  xg_formula formula = xg_formula_like(computation, real);
  xg_formula_bind(&formula, "a", real);
  xg_formula_bind(&formula, "z", argument);
  for (int i = 0; i < XG_LENGTH(spellings); i++)
    if (matches(xg_formula_build(&formula, spellings[i].formula), instruction))
      return xg_append(computation, spellings[i].opcode, instruction->shape, 1, &argument);
  return NULL;
}

void xg_restore_complex_sines(xg_module *module) {
  xg_computation_vector computations = xg_module_computations(module->arena, module);
  for (int i = 0; i < computations.count; i++)
    if (xg_contains(computations.items[i], may_be_formula))
      xg_rewrite(computations.items[i], restore, NULL);
}
