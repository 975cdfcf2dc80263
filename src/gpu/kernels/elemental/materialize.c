// From index expressions to device integers, each in the narrowest width that its range allows.
#include "gpu/kernels/elemental/value_cache.h"

xg_lanes xg_new_lanes(xg_elemental *emitter, int count, xg_value **out_values) {
  *out_values = XG_NEW_ARRAY(emitter->algebra->arena, xg_value, count);
  return (xg_lanes){count, *out_values};
}

xg_lanes xg_uniform(xg_elemental *emitter, xg_value value) {
  return (xg_lanes){1, xg_arena_copy(emitter->algebra->arena, &value, sizeof value)};
}

xg_expression xg_bind(xg_elemental *emitter, xg_value value, int64_t size) {
  int64_t constant = 0;
  if (xg_is_constant_integer(value, &constant)) return xg_number(emitter->algebra, constant);
  return xg_unknown(emitter->algebra, size, 0,
                    xg_arena_copy(emitter->algebra->arena, &value, sizeof value));
}

// What one trip loads of the largest inputs.
static int64_t streamed_bytes(const xg_section *section) {
  int64_t largest = 0, bytes = 0;
  for (int i = 0; i < section->inputs.count; i++)
    largest = xg_max(largest, xg_element_count(section->inputs.items[i]->instruction->shape));
  for (int i = 0; i < section->inputs.count; i++) {
    const xg_shape *shape = section->inputs.items[i]->instruction->shape;
    if (xg_element_count(shape) == largest)
      bytes += xg_min((int64_t)section->copies * xg_type_bytes(shape->type), XG_VECTOR_BYTES);
  }
  return bytes;
}

// An H200 was measured to need about 32 KiB in flight on each multiprocessor, which is three
// vectors for each thread when a third of its 2,048 are resident. The length of a body that is not
// worth copying is a judgement: unrolled four times, it takes ptxas as long as several small
// kernels.
bool xg_keeps_loops_rolled(const xg_section *section) {
  enum { LONG_BODY = 160, ENOUGH_IN_FLIGHT = 3 * XG_VECTOR_BYTES };
  return section->code_size * section->copies > LONG_BODY ||
         streamed_bytes(section) >= ENOUGH_IN_FLIGHT;
}

void xg_limit_unrolling(xg_elemental *emitter) {
  if (xg_keeps_loops_rolled(emitter->section)) xg_keep_rolled(emitter->kernel);
}

xg_expression xg_lanes_of(xg_elemental *emitter, xg_expression vector, int lane_count,
                          int64_t size) {
  xg_algebra *algebra = emitter->algebra;
  return xg_define(algebra,
                   xg_scale_add(algebra, vector, lane_count, xg_lane_number(algebra, lane_count)),
                   size, 0);
}

xg_type xg_index_type(int64_t size) { return size < INT32_MAX - (1 << 28) ? XG_S32 : XG_S64; }

static xg_type type_for(xg_expression expression) {
  return expression->low >= INT32_MIN && expression->high <= INT32_MAX ? XG_S32 : XG_S64;
}

static xg_value emit_sum(xg_elemental *emitter, xg_expression sum, xg_type type);

// value / divisor = value * ceil(2^shift / divisor) >> shift, as long as the rounding of the
// multiplier adds less than 1 / divisor (Granlund and Montgomery, 1994). LLVM would allow for any
// 32 bits. With the range known, the product's upper half is mostly the quotient as it stands.
static xg_value divide_in_range(xg_kernel *kernel, xg_value value, int64_t high, int64_t divisor) {
  assert(value.type == XG_U32 && high <= INT32_MAX && divisor <= INT32_MAX);
  int shift = 32;
  while ((divisor - ((int64_t)1 << shift) % divisor) * high >= (int64_t)1 << shift) shift++;
  int64_t multiplier = ((int64_t)1 << shift) / divisor + 1;
  xg_value product = xg_multiply_integer(kernel, xg_cast(kernel, value, XG_U64), multiplier);
  xg_value upper_half = xg_cast(kernel, xg_shift_right_integer(kernel, product, 32), XG_U32);
  return xg_shift_right_integer(kernel, upper_half, shift - 32);
}

static xg_value emit_division(xg_kernel *kernel, const xg_atom *atom, xg_value dividend) {
  assert(atom->operand->low >= 0);
  bool is_quotient = atom->kind == XG_ATOM_QUOTIENT;
  if (dividend.type == XG_U64 || xg_ceil_power_of_two(atom->number) == atom->number)
    return (is_quotient ? xg_divide_integer : xg_remainder_integer)(kernel, dividend, atom->number);
  xg_value quotient = divide_in_range(kernel, dividend, atom->operand->high, atom->number);
  if (is_quotient) return quotient;
  return xg_subtract(kernel, dividend, xg_multiply_integer(kernel, quotient, atom->number));
}

static xg_value emit_derived_atom(xg_elemental *emitter, const xg_atom *atom) {
  assert(atom->kind == XG_ATOM_QUOTIENT || atom->kind == XG_ATOM_MODULO ||
         atom->kind == XG_ATOM_CLAMP);
  xg_kernel *kernel = emitter->kernel;
  xg_type type = atom->number > INT32_MAX ? XG_S64 : type_for(atom->operand);
  xg_value operand = emit_sum(emitter, atom->operand, type);
  if (atom->kind == XG_ATOM_CLAMP) {
    if (atom->operand->low < 0) operand = xg_maximum(kernel, operand, xg_integer(kernel, type, 0));
    if (atom->operand->high < atom->number) return operand;
    return xg_minimum(kernel, operand, xg_integer(kernel, type, atom->number - 1));
  }
  if (atom->number == 1) return operand;
  return emit_division(kernel, atom, xg_cast(kernel, operand, type == XG_S32 ? XG_U32 : XG_U64));
}

static xg_value emit_atom(xg_elemental *emitter, const xg_atom *atom) {
  if (atom->kind == XG_ATOM_UNKNOWN) return *(const xg_value *)atom->binding;
  xg_value_key key = {.subject = atom};
  const xg_value *known = xg_cached_value(emitter, key);
  if (known) return *known;
  xg_value value = emit_derived_atom(emitter, atom);
  xg_cache_value(emitter, key, &value, sizeof value);
  return value;
}

// Arithmetic wraps, so only the total has to fit the type.
static xg_value emit_terms(xg_elemental *emitter, xg_expression terms, xg_type type) {
  xg_kernel *kernel = emitter->kernel;
  if (type == XG_S64 && type_for(terms) == XG_S32)
    return xg_cast(kernel, emit_sum(emitter, terms, XG_S32), type);
  xg_value total = {0};
  for (int i = 0; i < terms->term_count; i++) {
    xg_value term = xg_cast(kernel, emit_atom(emitter, terms->terms[i].atom), type);
    if (terms->terms[i].factor != 1)
      term = xg_multiply(kernel, term, xg_integer(kernel, type, terms->terms[i].factor));
    total = i ? xg_add(kernel, total, term) : term;
  }
  return total;
}

static xg_value emit_sum(xg_elemental *emitter, xg_expression sum, xg_type type) {
  xg_kernel *kernel = emitter->kernel;
  if (sum->term_count == 0) return xg_integer(kernel, type, sum->constant);
  xg_value_key key = {.subject = sum, .detail = type};
  const xg_value *known = xg_cached_value(emitter, key);
  if (known) return *known;
  xg_value value = sum->constant
                       ? emit_sum(emitter, xg_without_constant(emitter->algebra, sum), type)
                       : emit_terms(emitter, sum, type);
  if (sum->constant) value = xg_add(kernel, value, xg_integer(kernel, type, sum->constant));
  xg_cache_value(emitter, key, &value, sizeof value);
  return value;
}

xg_value xg_materialize(xg_elemental *emitter, xg_expression expression, int lane, xg_type type) {
  assert(type == XG_S32 || type == XG_S64);
  return emit_sum(
      emitter, xg_at_lane(emitter->algebra, xg_resolve(emitter->algebra, expression), lane), type);
}

static xg_value emit_one_is_within(xg_elemental *emitter, xg_expression value, int64_t size) {
  xg_kernel *kernel = emitter->kernel;
  if (xg_is_within(value, size)) return xg_integer(kernel, XG_PRED, true);
  if (value->high < 0 || value->low >= size) return xg_integer(kernel, XG_PRED, false);
  // Read as unsigned, a negative value is too large.
  xg_type type = size > INT32_MAX ? XG_S64 : type_for(value);
  xg_value bits = xg_cast(kernel, emit_sum(emitter, value, type), type == XG_S32 ? XG_U32 : XG_U64);
  return xg_compare(kernel, XG_LT, bits, xg_integer(kernel, bits.type, size));
}

xg_lanes xg_emit_is_within(xg_elemental *emitter, xg_expression expression, int64_t size) {
  xg_algebra *algebra = emitter->algebra;
  if (xg_is_within(expression, size))
    return xg_uniform(emitter, xg_integer(emitter->kernel, XG_PRED, true));
  expression = xg_resolve(algebra, expression);
  // Lanes agree where the bounds fall between whole vectors.
  if (expression->lanes > 1 && size % expression->lanes == 0) {
    xg_expression vector = xg_quotient(algebra, expression, expression->lanes);
    if (vector->lanes == 1)
      return xg_uniform(emitter, emit_one_is_within(emitter, vector, size / expression->lanes));
  }
  xg_value *values = NULL;
  xg_lanes lanes = xg_new_lanes(emitter, expression->lanes, &values);
  for (int lane = 0; lane < lanes.count; lane++)
    values[lane] = emit_one_is_within(emitter, xg_at_lane(algebra, expression, lane), size);
  return lanes;
}
