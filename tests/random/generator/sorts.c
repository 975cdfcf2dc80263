// Stable sorts with payloads, and top-k in both of its spellings.
#include "random/generator/scope.h"

enum { MOST_OPERANDS = 3 };

// NaNs are ordered only by their bits, so those must be certain.
static value sortable(scope *self, value keys) {
  keys = as_real(self, keys);
  return keys.accuracy.is_bitwise ? keys : tamed(self, keys);
}

// Orders by the first key and, if there are two, by the second among equals.
static xg_computation *build_comparator(scope *self, const value *operands, int count, int keys) {
  xg_computation *comparator = xg_computation_create(self->computation->module, "comparator");
  for (int i = 0; i < 2 * count; i++)
    xg_build_parameter(comparator, xg_scalar_shape(type_of(operands[i / 2])));
  for (int i = keys - 1; i >= 0; i--) {
    xg_instruction *const *pair = comparator->parameters.items + 2 * i;
    bool is_total =
        xg_is_float(type_of(operands[i])) && (isinf(operands[i].bound) || one_in(self, 2));
    xg_instruction *before =
        xg_build_compare(comparator, one_in(self, 2) ? XG_LT : XG_GT, pair[0], pair[1]);
    before->attributes.comparison.total_order = is_total;
    if (comparator->root) {
      xg_instruction *equal = xg_build_compare(comparator, XG_EQ, pair[0], pair[1]);
      equal->attributes.comparison.total_order = is_total;
      before = xg_build_select(comparator, equal, comparator->root, before);
    }
    comparator->root = before;
  }
  return comparator;
}

static value any_payload(scope *self, xg_list sizes, int64_t dimension) {
  if (one_in(self, 2))
    return exact(xg_build_iota(self->computation, XG_S32, sizes, dimension), INFINITY, true);
  return exact_operand_of(self, any_type(self), sizes);
}

// All of it, its head, or a few ranks that are known only at run time.
static xg_instruction *any_part(scope *self, xg_instruction *sorted, int64_t dimension,
                                int64_t kept, bool is_dynamic) {
  xg_computation *body = self->computation;
  if (!is_dynamic) return xg_build_slice_along(body, sorted, dimension, 0, kept);
  xg_instruction *starts[XG_MAX_RANK];
  int64_t *sizes = new_numbers(self, sorted->shape->rank);
  for (int i = 0; i < sorted->shape->rank; i++) {
    sizes[i] = i == dimension ? kept : sorted->shape->dimensions[i];
    starts[i] = indices_of(self, XG_S32, XG_EMPTY_LIST, sorted->shape->dimensions[i]);
  }
  return xg_build_dynamic_slice(body, sorted, starts, (xg_list){sorted->shape->rank, sizes});
}

static void sort_array(scope *self, value array) {
  xg_computation *body = self->computation;
  value operands[MOST_OPERANDS] = {array};
  xg_list sizes = sizes_of(operands[0]);
  int count = (int)between(self, 1, MOST_OPERANDS), keys = count > 1 && one_in(self, 4) ? 2 : 1;
  int64_t dimension = one_in(self, 2) ? sizes.count - 1 : below(self, sizes.count);
  xg_instruction *inputs[MOST_OPERANDS];
  const xg_shape *shapes[MOST_OPERANDS];
  for (int i = 0; i < count; i++) {
    if (i > 0) operands[i] = any_payload(self, sizes, dimension);
    if (i < keys) operands[i] = sortable(self, operands[i]);
    inputs[i] = operands[i].instruction;
    shapes[i] = inputs[i]->shape;
  }
  xg_computation *comparator = build_comparator(self, operands, count, keys);
  const xg_shape *shape = count == 1 ? shapes[0] : xg_tuple_shape(self->arena, count, shapes);
  xg_instruction *sort = xg_append(body, XG_OPCODE_SORT, shape, count, inputs);
  sort->dimensions = xg_list_copy(self->arena, XG_LIST(dimension));
  sort->attributes.is_stable = true;
  xg_set_called(self->arena, sort, 1, &comparator);
  int64_t kept = sizes.items[dimension];
  bool is_cut = kept > 0 && one_in(self, 2), is_dynamic = is_cut && one_in(self, 2);
  if (is_cut) kept = between(self, 1, xg_min(kept, is_dynamic ? 5 : 20));
  for (int i = (int)below(self, count); i < count; i++) {
    xg_instruction *result = xg_build_result(body, sort, i);
    offer(self, moved(any_part(self, result, dimension, kept, is_dynamic), operands[i]));
  }
}

void add_sort(scope *self) {
  value array = any_array(self);
  if (is_exact(array)) sort_array(self, array);
}

static void take_top(scope *self, value rows, int64_t count) {
  xg_instruction *top =
      xg_build_top_k(self->computation, rows.instruction, count, !one_in(self, 4));
  offer(self, moved(xg_build_get_tuple_element(self->computation, top, 0), rows));
  offer(self, exact(xg_build_get_tuple_element(self->computation, top, 1), INFINITY, true));
}

// Long enough for radix sort and selection on a miniature device. That is slow, and so rare.
void add_long_sort(scope *self) {
  if (self->depth > 0 || !one_in(self, 3)) return;
  int64_t length = between(self, 32768, 34000), kept = between(self, 1024, 2000);
  value row = exact_operand_of(self, any_type(self), XG_LIST(length));
  if (type_of(row) != XG_PRED && one_in(self, 4))
    take_top(self, sortable(self, row), kept);
  else
    sort_array(self, row);
}

void add_top_k(scope *self) {
  value rows = any_array(self);
  int64_t length = sizes_of(rows).items[rank_of(rows) - 1];
  if (!is_exact(rows) || length == 0 || type_of(rows) == XG_PRED) return;
  rows = sortable(self, rows);
  take_top(self, rows, between(self, 1, one_in(self, 3) ? length : xg_min(length, 8)));
}
