// Finds operands: an earlier value where one can be made to fit, and otherwise a new parameter.
#include "core/literal/element.h"
#include "random/generator/scope.h"

void offer(scope *self, value result) { XG_PUSH(self->arena, &self->values, result); }

static xg_element wild_element(scope *self, xg_type type) {
  static const double specials[] = {0, -0.0, INFINITY, -INFINITY, NAN, 0.5, -2.5, 3e9, -3e9, 1e-40};
  if (type == XG_PRED) return xg_integer_element(below(self, 2));
  if (xg_is_integer(type))
    return xg_integer_element(one_in(self, 2) ? between(self, -9, 9)
                                              : (int64_t)xg_random_bits(&self->generator->random));
  return xg_real_element(one_in(self, 24) ? ANY_OF(self, specials)
                                          : (double)between(self, -4000, 4000) / 320);
}

static value new_literal(scope *self, xg_type type, xg_list sizes, xg_literal *out_literal) {
  const xg_shape *shape = xg_array_shape(self->arena, type, sizes);
  *out_literal = (xg_literal){shape, xg_arena_allocate(self->arena, xg_shape_bytes(shape) + 1)};
  bool is_wild = !is_inexact(type) || (xg_is_float(type) && one_in(self, 7));
  for (int64_t i = 0, count = xg_element_count(shape); i < count; i++) {
    xg_element element =
        is_wild ? wild_element(self, type) : xg_real_element((double)between(self, -2, 2));
    if (xg_is_complex(type)) element.imaginary = (double)between(self, -2, 2);
    xg_element_store(out_literal, i, element);
  }
  double bound = is_wild ? INFINITY : xg_is_complex(type) ? 3 : 2;
  return (value){NULL, bound, {0, true}};
}

value new_parameter(scope *self, xg_type type, xg_list sizes) {
  xg_literal argument;
  value result = new_literal(self, type, sizes, &argument);
  XG_PUSH(self->arena, &self->generator->program.arguments, argument);
  xg_shape *shape = xg_arena_copy(self->arena, argument.shape, sizeof *shape);
  if (sizes.count > 1 && one_in(self, 6))
    shape->minor_to_major = any_permutation(self, sizes.count).items;
  result.instruction = xg_build_parameter(self->computation, shape);
  offer(self, result);
  return result;
}

value new_constant(scope *self, xg_type type, xg_list sizes) {
  xg_literal literal;
  value result = new_literal(self, type, sizes, &literal);
  return moved(xg_build_constant(self->computation, literal), result);
}

// A value that has lost most of its digits would hide faults in whatever used it.
static bool is_usable(value candidate, bool must_be_exact) {
  return is_exact(candidate) || (!must_be_exact && candidate.accuracy.error < 0.25);
}

static int64_t count_of(value operand) { return xg_list_product(sizes_of(operand)); }

// Recent values are likelier, which makes chains long, and so are large ones, which keeps them from
// dwindling to scalars.
static value draw_value(scope *self) {
  int count = self->values.count;
  value recent = self->values.items[count - 1 - below(self, xg_min(count, 2))];
  value other = self->values.items[below(self, count)];
  return one_in(self, 4) || count_of(other) > 4 * count_of(recent) ? other : recent;
}

static value find_value(scope *self, bool must_be_exact) {
  for (int attempt = 0; attempt < 8 && self->values.count; attempt++) {
    value candidate = draw_value(self);
    if (is_usable(candidate, must_be_exact)) return candidate;
  }
  xg_list sizes = any_sizes(self);
  xg_type type = self->generator->usual_type;
  if (self->depth == 0) return new_parameter(self, type, sizes);
  return new_constant(self, type, XG_LIST(between(self, 1, 5)));
}

value any_value(scope *self) {
  value found = find_value(self, false);
  self->subject = found.instruction;
  return found;
}

value any_exact_value(scope *self) { return find_value(self, true); }

value any_array(scope *self) {
  value found = any_value(self);
  if (rank_of(found) == 0) found = any_value(self);
  if (rank_of(found) > 0) return found;
  int64_t extent = any_extent(self, self->generator->element_limit);
  return moved(xg_build_fill(self->computation, found.instruction, XG_LIST(extent)), found);
}

// A broadcast, a transpose or both, if the operand's sizes are among those wanted. Otherwise NULL.
static xg_instruction *spread(scope *self, xg_instruction *operand, xg_list sizes) {
  int rank = operand->shape->rank;
  int64_t *places = new_numbers(self, rank);
  xg_list order = one_in(self, 2) ? any_permutation(self, sizes.count)
                                  : xg_list_range(self->arena, 0, sizes.count);
  for (int i = 0; i < rank; i++) {
    int next = 0;
    while (next < sizes.count && (sizes.items[order.items[next]] != operand->shape->dimensions[i] ||
                                  xg_list_contains((xg_list){i, places}, order.items[next])))
      next++;
    if (next == sizes.count) return NULL;
    places[i] = order.items[next];
  }
  return xg_build_ordered_broadcast(self->computation, operand, sizes, (xg_list){rank, places});
}

// Repeats or cuts a nonempty array, in row-major order.
static xg_instruction *resized(scope *self, xg_instruction *operand, xg_list sizes) {
  xg_computation *body = self->computation;
  int64_t have = xg_element_count(operand->shape), want = xg_list_product(sizes);
  int64_t copies = xg_max(1, xg_ceil_divide(want, have));
  xg_instruction *flat = xg_build_reshape(body, operand, XG_LIST(have));
  if (copies > 1) flat = xg_build_broadcast(body, flat, XG_LIST(copies, have), XG_LIST(1));
  flat = xg_build_reshape(body, flat, XG_LIST(copies * have));
  int64_t start = between(self, 0, copies * have - want);
  return xg_build_reshape(body, xg_build_slice_along(body, flat, 0, start, start + want), sizes);
}

static value new_source(scope *self, xg_type type, xg_list sizes) {
  if (xg_list_product(sizes) <= 6 && (one_in(self, 2) || self->depth > 0))
    return new_constant(self, type, sizes);
  if (one_in(self, 10)) return filled(self, type, sizes, (double)below(self, 3));
  if (self->depth == 0 && (sizes.count == 0 || !one_in(self, 10)))
    return new_parameter(self, type, sizes);
  xg_instruction *iota = xg_build_iota(self->computation, XG_S32, sizes, below(self, sizes.count));
  return converted(self, exact(iota, INFINITY, true), type);
}

static value find_operand(scope *self, xg_type type, xg_list sizes, bool must_be_exact) {
  must_be_exact |= !is_inexact(type) || xg_type_bits(type) < 16;
  for (int attempt = 0, limit = self->depth ? 6 : 3; attempt < limit; attempt++) {
    value candidate = find_value(self, must_be_exact);
    bool is_dull =
        candidate.instruction == self->subject || (rank_of(candidate) == 0 && sizes.count > 0);
    if ((is_dull || type_of(candidate) != type) && !one_in(self, 4)) continue;
    xg_instruction *fitted = spread(self, candidate.instruction, sizes);
    int64_t count = count_of(candidate);
    bool may_resize = count == xg_list_product(sizes) || one_in(self, self->depth ? 2 : 8);
    if (!fitted && count > 0 && may_resize) fitted = resized(self, candidate.instruction, sizes);
    if (fitted) return converted(self, moved(fitted, candidate), type);
  }
  return new_source(self, type, sizes);
}

value operand_of(scope *self, xg_type type, xg_list sizes) {
  return find_operand(self, type, sizes, false);
}

value exact_operand_of(scope *self, xg_type type, xg_list sizes) {
  return find_operand(self, type, sizes, true);
}

xg_instruction *indices_of(scope *self, xg_type type, xg_list sizes, int64_t limit) {
  xg_computation *body = self->computation;
  if (one_in(self, 8)) return exact_operand_of(self, type, sizes).instruction;
  xg_instruction *indices = exact_operand_of(self, XG_S32, sizes).instruction;
  indices = xg_build_binary(body, XG_OPCODE_REMAINDER, indices,
                            xg_build_like(body, indices, (double)limit + 1));
  if (!one_in(self, 4)) indices = xg_build_unary(body, XG_OPCODE_ABS, indices);
  return xg_build_convert(body, indices, type);
}
