// Gathers and scatters, which share the drawing of their dimension numbers.
#include "random/generator/scope.h"

typedef struct {
  xg_indexed_attributes *numbers;
  xg_list batch_sizes;    // Those of the indices, less the index vector.
  xg_list indices_sizes;  // With it.
  xg_list windows_sizes;  // Of a gather's result, or a scatter's updates.
} geometry;

// A dimension of the operand is batching, collapsed, or spanned by the window.
static void draw_window(scope *self, xg_list sizes, xg_indexed_attributes *numbers) {
  xg_list order = any_permutation(self, sizes.count);
  int batching = sizes.count > 1 && one_in(self, 4);
  int indexed = one_in(self, 2) ? 1 : (int)between(self, 1, sizes.count - batching);
  numbers->operand_batching = (xg_list){batching, order.items};
  numbers->index_map = (xg_list){indexed, order.items + batching};
  int64_t *slice = new_numbers(self, sizes.count), *collapsed = new_numbers(self, sizes.count);
  numbers->collapsed_dimensions.items = collapsed;
  for (int i = 0; i < sizes.count; i++) {
    bool is_indexed = xg_list_contains(numbers->index_map, i);
    slice[i] = 1;
    if (xg_list_contains(numbers->operand_batching, i)) continue;
    if (is_indexed ? !one_in(self, 4) : one_in(self, 12))
      collapsed[numbers->collapsed_dimensions.count++] = i;
    else
      slice[i] = is_indexed || one_in(self, 5) ? between(self, 1, sizes.items[i]) : sizes.items[i];
  }
  numbers->slice_sizes = (xg_list){sizes.count, slice};
}

static void draw_indices(scope *self, xg_list sizes, int64_t room, geometry *drawn) {
  xg_indexed_attributes *numbers = drawn->numbers;
  for (int64_t rank = one_in(self, 2) ? 1 : below(self, 3); rank > 0; rank--) {
    int64_t extent = any_extent(self, room);
    room /= extent;
    drawn->batch_sizes = with_inserted(self, drawn->batch_sizes, 0, extent);
  }
  int batching = (int)below(self, drawn->batch_sizes.count + 1);
  if (numbers->operand_batching.count)
    drawn->batch_sizes = with_inserted(self, drawn->batch_sizes, batching,
                                       sizes.items[numbers->operand_batching.items[0]]);
  int rank = drawn->batch_sizes.count, vector = one_in(self, 3) ? (int)below(self, rank + 1) : rank;
  numbers->index_vector_dimension = vector;
  if (numbers->operand_batching.count)
    numbers->indices_batching = xg_list_copy(self->arena, XG_LIST(batching + (batching >= vector)));
  bool is_implicit = vector == rank && numbers->index_map.count == 1 && one_in(self, 2);
  drawn->indices_sizes =
      is_implicit ? drawn->batch_sizes
                  : with_inserted(self, drawn->batch_sizes, vector, numbers->index_map.count);
}

static geometry any_geometry(scope *self, xg_list sizes) {
  geometry drawn = {.numbers = XG_NEW(self->arena, xg_indexed_attributes)};
  xg_indexed_attributes *numbers = drawn.numbers;
  draw_window(self, sizes, numbers);
  xg_list absent =
      xg_list_concatenate(self->arena, numbers->collapsed_dimensions, numbers->operand_batching);
  xg_list window = xg_list_gather(self->arena, numbers->slice_sizes.items,
                                  xg_list_complement(self->arena, absent, sizes.count));
  draw_indices(self, sizes, self->generator->element_limit / xg_list_product(window), &drawn);
  int batch_rank = drawn.batch_sizes.count, rank = batch_rank + window.count;
  numbers->window_dimensions = one_in(self, 2) ? xg_list_range(self->arena, batch_rank, rank)
                                               : any_subset(self, rank, window.count);
  drawn.windows_sizes = drawn.batch_sizes;
  for (int i = 0; i < window.count; i++)
    drawn.windows_sizes = with_inserted(self, drawn.windows_sizes,
                                        (int)numbers->window_dimensions.items[i], window.items[i]);
  return drawn;
}

static xg_instruction *any_indices(scope *self, const geometry *drawn, xg_list sizes) {
  return indices_of(self, any_index_type(self), drawn->indices_sizes,
                    sizes.items[drawn->numbers->index_map.items[0]]);
}

void add_gather(scope *self) {
  value operand = any_array(self);
  if (xg_list_product(sizes_of(operand)) == 0) return;
  geometry drawn = any_geometry(self, sizes_of(operand));
  if (!fits(self, drawn.windows_sizes)) return;
  xg_instruction *indices = any_indices(self, &drawn, sizes_of(operand));
  xg_instruction *gather =
      xg_append(self->computation, XG_OPCODE_GATHER,
                xg_array_shape(self->arena, type_of(operand), drawn.windows_sizes),
                XG_OPERANDS(operand.instruction, indices));
  gather->attributes.indexed = drawn.numbers;
  offer(self, moved(gather, operand));
}

// Each vector's components are its own number times a window's extent, so no two windows meet.
static xg_instruction *disjoint_indices(scope *self, const geometry *drawn) {
  xg_computation *body = self->computation;
  const xg_indexed_attributes *numbers = drawn->numbers;
  xg_list flat = XG_LIST(xg_list_product(drawn->batch_sizes));
  xg_instruction *indices = xg_build_iota(body, XG_S32, flat, 0);
  xg_instruction *shuffle = xg_build_fill(body, indices_of(self, XG_S32, XG_EMPTY_LIST, 3), flat);
  indices =
      xg_build_binary(body, XG_OPCODE_XOR, indices, xg_build_unary(body, XG_OPCODE_ABS, shuffle));
  int64_t extent = numbers->slice_sizes.items[numbers->index_map.items[0]];
  indices = xg_build_binary(body, XG_OPCODE_MULTIPLY, indices,
                            xg_build_like(body, indices, (double)extent));
  xg_list placed = xg_list_complement(self->arena, XG_LIST(numbers->index_vector_dimension),
                                      drawn->indices_sizes.count);
  return xg_build_broadcast(body, xg_build_reshape(body, indices, drawn->batch_sizes),
                            drawn->indices_sizes, placed);
}

static xg_computation *build_overwrite(scope *self, xg_type type) {
  xg_computation *overwrite = xg_computation_create(self->computation->module, "overwrite");
  xg_build_parameter(overwrite, xg_scalar_shape(type));
  overwrite->root = xg_build_parameter(overwrite, xg_scalar_shape(type));
  return overwrite;
}

// As a conditional under vmap leaves it: each batch keeps either the old array or the new one.
static value updated_in_some_batches(scope *self, value old, value updated, xg_list batching) {
  xg_list sizes = xg_list_gather(self->arena, sizes_of(old).items, batching);
  xg_instruction *condition =
      xg_build_broadcast(self->computation, exact_operand_of(self, XG_PRED, sizes).instruction,
                         sizes_of(old), batching);
  return merged(xg_build_select(self->computation, condition, old.instruction, updated.instruction),
                old, updated);
}

static void scatter_into(scope *self, value array, geometry drawn) {
  value updates = operand_of(self, type_of(array), drawn.windows_sizes);
  bool overwrites = one_in(self, 3), is_disjoint = overwrites || one_in(self, 6);
  int64_t terms = 1 + xg_list_product(drawn.batch_sizes);
  combiner how = {.computation = build_overwrite(self, type_of(array))};
  if (!overwrites) how = combiner_for(self, &array, terms);
  if (how.is_sum) {
    updates = summable(self, converted(self, updates, type_of(array)), (double)terms);
    if (type_of(updates) != type_of(array)) return;
  }
  xg_instruction *indices =
      is_disjoint ? disjoint_indices(self, &drawn) : any_indices(self, &drawn, sizes_of(array));
  drawn.numbers->unique_indices = is_disjoint && one_in(self, 2);
  drawn.numbers->slice_sizes = XG_EMPTY_LIST;
  xg_instruction *scatter =
      xg_append(self->computation, XG_OPCODE_SCATTER, array.instruction->shape,
                XG_OPERANDS(array.instruction, indices, updates.instruction));
  scatter->attributes.indexed = drawn.numbers;
  xg_set_called(self->arena, scatter, 1, &how.computation);
  value either = merged(scatter, array, updates);
  value result = overwrites ? either : combined(scatter, how, either, terms);
  if (one_in(self, 4))
    result = updated_in_some_batches(self, array, result, drawn.numbers->operand_batching);
  offer(self, result);
}

void add_scatter(scope *self) {
  value array = any_array(self);
  if (xg_list_product(sizes_of(array)) == 0) return;
  geometry drawn = any_geometry(self, sizes_of(array));
  if (fits(self, drawn.windows_sizes)) scatter_into(self, array, drawn);
}

// Whole rows into a filled table, as in an embedding's gradient. The larger tables pass the cache
// of a miniature device.
void add_row_scatter(scope *self) {
  static const int64_t tables[] = {2, 4, 9, 70, 260}, counts[] = {16, 64, 200, 300};
  if (self->depth > 0) return;
  int64_t targets = ANY_OF(self, tables), rows = ANY_OF(self, counts);
  int64_t width = one_in(self, 2) ? 64 : between(self, 1, 40);
  geometry drawn = {.numbers = XG_NEW(self->arena, xg_indexed_attributes)};
  drawn.numbers->collapsed_dimensions = drawn.numbers->index_map = xg_list_range(self->arena, 0, 1);
  drawn.numbers->window_dimensions = xg_list_range(self->arena, 1, 2);
  drawn.numbers->slice_sizes = xg_list_copy(self->arena, XG_LIST(1, width));
  drawn.numbers->index_vector_dimension = 1;
  drawn.batch_sizes = drawn.indices_sizes = xg_list_copy(self->arena, XG_LIST(rows));
  drawn.windows_sizes = xg_list_copy(self->arena, XG_LIST(rows, width));
  scatter_into(self, filled(self, any_type(self), XG_LIST(targets, width), 1), drawn);
}
