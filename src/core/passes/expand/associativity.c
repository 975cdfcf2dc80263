// Both groupings of three symbolic elements are brought to a normal form, which must be the same.
//
// A *form* is a polynomial in *atoms*, or a set of forms under a maximum, a minimum or a bitwise
// operation. Whatever has no rule here becomes an atom, one for each operation and operands. A pred
// is always a constant: where one is unknown, the proof is made once for each of its values.
#include "core/passes/expand/associativity.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/map.h"
#include "core/literal/literal.h"
#include "core/passes/toolkit.h"

// The proof gives up past these. Products of 2 x 2 complex matrices, as pairs, need 32 terms.
enum { MOST_TERMS = 256, MOST_ATOMS = UINT8_MAX, MOST_ASSUMPTIONS = 10 };
static const double exact_integers = 0x1p53;

// A monomial has a byte for each factor, the largest atom lowest. In a set it is a member's number.
typedef struct {
  uint64_t monomial;
  double coefficient;
} term;

// Interned, so equal forms are one pointer.
typedef struct {
  int number;
  xg_opcode opcode;  // That joins the terms. A polynomial's is add.
  int count;
  term *terms;
} form;

typedef XG_VECTOR(term) term_vector;

typedef struct {
  xg_arena *arena;
  xg_map by_content, atoms;
  XG_VECTOR(form *) forms;
  int atom_count;
  bool has_given_up;
  // The unknown preds in the order in which they came up, and a bit of `truths` for each.
  const form *assumed[MOST_ASSUMPTIONS];
  int assumption_count;
  unsigned truths;
} prover;

static int compare_terms(const void *left, const void *right) {
  uint64_t first = ((const term *)left)->monomial, second = ((const term *)right)->monomial;
  return (first > second) - (first < second);
}

// Adds up like terms. A set holds a member once, or under xor once or not at all.
static int collect_terms(xg_opcode opcode, term_vector terms) {
  if (terms.count > 1) qsort(terms.items, terms.count, sizeof(term), compare_terms);
  int count = 0;
  for (int i = 0; i < terms.count;) {
    term sum = {terms.items[i].monomial, 0};
    for (; i < terms.count && terms.items[i].monomial == sum.monomial; i++)
      sum.coefficient += terms.items[i].coefficient;
    if (opcode != XG_OPCODE_ADD)
      sum.coefficient = opcode == XG_OPCODE_XOR ? fmod(sum.coefficient, 2) : 1;
    if (sum.coefficient != 0) terms.items[count++] = sum;
  }
  return count;
}

static form *make_form(prover *self, xg_opcode opcode, term_vector terms) {
  for (int i = 0; i < terms.count; i++)
    self->has_given_up |= !(fabs(terms.items[i].coefficient) * terms.count < exact_integers);
  terms.count = collect_terms(opcode, terms);
  self->has_given_up |= terms.count > MOST_TERMS;
  if (self->has_given_up) terms.count = 0;
  if (terms.count == 0) opcode = XG_OPCODE_ADD;
  if (terms.count == 1 && opcode != XG_OPCODE_ADD) return self->forms.items[terms.items->monomial];
  XG_PUSH(self->arena, &terms, ((term){opcode, 0}));
  void **slot =
      xg_map_slot(self->arena, &self->by_content, terms.items, terms.count * sizeof(term));
  if (*slot) return *slot;
  form made = {self->forms.count, opcode, terms.count - 1, terms.items};
  *slot = XG_COPY_ARRAY(self->arena, &made, 1);
  XG_PUSH(self->arena, &self->forms, (form *)*slot);
  return *slot;
}

static form *make_term(prover *self, uint64_t monomial, double coefficient) {
  term_vector terms = {0};
  XG_PUSH(self->arena, &terms, ((term){monomial, coefficient}));
  return make_form(self, XG_OPCODE_ADD, terms);
}

static form *new_atom(prover *self) {
  self->has_given_up |= self->atom_count == MOST_ATOMS;
  return make_term(self, self->has_given_up ? 0 : ++self->atom_count, 1);
}

static form *atom_for(prover *self, const void *key, size_t size) {
  void **slot = xg_map_slot(self->arena, &self->atoms, key, size);
  if (!*slot) *slot = new_atom(self);
  return *slot;
}

static const form *as_polynomial(prover *self, const form *value) {
  return value->opcode == XG_OPCODE_ADD ? value : atom_for(self, &value->number, sizeof(int));
}

static uint64_t multiply_monomials(prover *self, uint64_t left, uint64_t right) {
  uint64_t product = 0;
  for (int shift = 0; (left | right) && shift < 64; shift += 8) {
    uint64_t *larger = (uint8_t)left >= (uint8_t)right ? &left : &right;
    product |= (*larger & UINT8_MAX) << shift;
    *larger >>= 8;
  }
  self->has_given_up |= (left | right) != 0;
  return product;
}

static form *multiply(prover *self, const form *left, const form *right) {
  left = as_polynomial(self, left);
  right = as_polynomial(self, right);
  term_vector terms = {0};
  for (int i = 0; i < left->count * right->count; i++) {
    term one = left->terms[i / right->count], other = right->terms[i % right->count];
    uint64_t monomial = multiply_monomials(self, one.monomial, other.monomial);
    XG_PUSH(self->arena, &terms, ((term){monomial, one.coefficient * other.coefficient}));
  }
  return make_form(self, XG_OPCODE_ADD, terms);
}

// For add, and for the operations of sets.
static form *join(prover *self, xg_opcode opcode, const form *left, const form *right) {
  term_vector terms = {0};
  for (int side = 0; side < 2; side++) {
    const form *part = side ? right : left;
    if (opcode == XG_OPCODE_ADD) part = as_polynomial(self, part);
    if (part->opcode != opcode) XG_PUSH(self->arena, &terms, ((term){part->number, 1}));
    for (int i = 0; part->opcode == opcode && i < part->count; i++)
      XG_PUSH(self->arena, &terms, part->terms[i]);
  }
  return make_form(self, opcode, terms);
}

static bool is_extremum(const form *value) {
  return value->opcode == XG_OPCODE_MAXIMUM || value->opcode == XG_OPCODE_MINIMUM;
}

// maximum(a, b) + c = maximum(a + c, b + c), which integers break when they wrap.
static form *add(prover *self, xg_type type, const form *left, const form *right) {
  if (!xg_is_float(type) || (!is_extremum(left) && !is_extremum(right)))
    return join(self, XG_OPCODE_ADD, left, right);
  if (!is_extremum(left)) return add(self, type, right, left);
  form *all = NULL;
  for (int i = 0; i < left->count; i++) {
    form *sum = add(self, type, self->forms.items[left->terms[i].monomial], right);
    all = all ? join(self, left->opcode, all, sum) : sum;
  }
  return all;
}

static form *assume(prover *self, const form *unknown) {
  int i = 0;
  while (i < self->assumption_count && self->assumed[i] != unknown) i++;
  self->has_given_up |= i == MOST_ASSUMPTIONS;
  if (i == self->assumption_count && !self->has_given_up)
    self->assumed[self->assumption_count++] = unknown;
  return make_term(self, 0, self->truths >> i & 1);
}

static bool is_true(const form *pred) { return pred->count > 0; }

static form *apply_opaquely(prover *self, const xg_instruction *instruction,
                            form *const *operands) {
  xg_text key = {0};
  xg_append_instruction_key(&key, instruction);
  for (int i = 0; i < instruction->operand_count; i++)
    xg_text_printf(&key, " %d", operands[i]->number);
  form *atom = atom_for(self, key.data, key.length);
  xg_text_release(&key);
  return xg_type_of(instruction) == XG_PRED ? assume(self, atom) : atom;
}

static form *apply_to_preds(prover *self, const xg_instruction *instruction,
                            form *const *operands) {
  bool left = is_true(operands[0]), right = is_true(operands[instruction->operand_count - 1]);
  switch (instruction->opcode) {
    case XG_OPCODE_SELECT: return operands[left ? 1 : 2];
    case XG_OPCODE_CONVERT: return operands[0];
    case XG_OPCODE_NOT: return make_term(self, 0, !left);
    case XG_OPCODE_AND: return make_term(self, 0, left && right);
    case XG_OPCODE_OR: return make_term(self, 0, left || right);
    case XG_OPCODE_XOR: return make_term(self, 0, left != right);
    default: return apply_opaquely(self, instruction, operands);
  }
}

static form *apply_to_constant(prover *self, const xg_instruction *constant) {
  double value = xg_is_complex(xg_type_of(constant))
                     ? NAN
                     : xg_literal_get_double(constant->attributes.literal, 0);
  return fabs(value) <= INT32_MAX ? make_term(self, 0, value)
                                  : apply_opaquely(self, constant, NULL);
}

static form *apply(prover *self, const xg_instruction *instruction, form *const *operands) {
  xg_type type = xg_type_of(instruction);
  if (instruction->opcode == XG_OPCODE_CONSTANT) return apply_to_constant(self, instruction);
  if (xg_type_of(instruction->operands[0]) == XG_PRED)
    return apply_to_preds(self, instruction, operands);
  switch (instruction->opcode) {
    case XG_OPCODE_ADD: return add(self, type, operands[0], operands[1]);
    case XG_OPCODE_MULTIPLY: return multiply(self, operands[0], operands[1]);
    case XG_OPCODE_NEGATE: return multiply(self, operands[0], make_term(self, 0, -1));
    case XG_OPCODE_SUBTRACT:
      return add(self, type, operands[0], multiply(self, operands[1], make_term(self, 0, -1)));
    case XG_OPCODE_AND:
    case XG_OPCODE_OR:
    case XG_OPCODE_XOR:
    case XG_OPCODE_MAXIMUM:
    case XG_OPCODE_MINIMUM: return join(self, instruction->opcode, operands[0], operands[1]);
    case XG_OPCODE_CONVERT:
      if (xg_type_of(instruction->operands[0]) == type) return operands[0];
      break;
    default: break;
  }
  return apply_opaquely(self, instruction, operands);
}

static form **run_step(prover *self, const xg_computation *step, form **first, form **second) {
  int fields = step->parameters.count / 2;
  form **values = XG_NEW_ARRAY(self->arena, form *, step->instructions.count);
  XG_EACH(instruction, step) {
    form **operands = XG_NEW_ARRAY(self->arena, form *, instruction->operand_count);
    for (int i = 0; i < instruction->operand_count; i++)
      operands[i] = values[instruction->operands[i]->id];
    if (instruction == step->root) return operands;
    int64_t number = instruction->attributes.number;
    values[instruction->id] = instruction->opcode != XG_OPCODE_PARAMETER
                                  ? apply(self, instruction, operands)
                                  : (number < fields ? first : second)[number % fields];
  }
  assert(false && "the root is among the instructions");
  return NULL;
}

static bool holds_as_assumed(prover *self, const xg_computation *step) {
  int fields = step->parameters.count / 2;
  form **a = XG_NEW_ARRAY(self->arena, form *, 3 * fields), **b = a + fields, **c = b + fields;
  for (int i = 0; i < 3 * fields; i++) {
    a[i] = new_atom(self);
    if (xg_type_of(step->parameters.items[i % fields]) == XG_PRED) a[i] = assume(self, a[i]);
  }
  form **left = run_step(self, step, run_step(self, step, a, b), c);
  form **right = run_step(self, step, a, run_step(self, step, b, c));
  return memcmp((void *)left, (void *)right, fields * sizeof(form *)) == 0 && !self->has_given_up;
}

// Cases are the leaves of a tree. The next makes the last false assumption true, and forgets those
// after it.
bool xg_is_associative(const xg_computation *step) {
  assert(step->root->opcode == XG_OPCODE_TUPLE);
  for (unsigned truths = 0;;) {
    xg_arena arena = {0};
    prover self = {.arena = &arena, .truths = truths};
    bool holds = holds_as_assumed(&self, step);
    xg_arena_release(&arena);
    int last = self.assumption_count - 1;
    while (last >= 0 && truths >> last & 1) last--;
    if (!holds || last < 0) return holds;
    truths = (truths & ((1U << last) - 1)) | 1U << last;
  }
}
