// Sorts long rows by one digit after another, from the least significant.
//
// A pass counts the digits in each tile, scans the counts, and moves every record to its place
// (kernels/sort/distribution.h). Only the last is a kernel of its own kind, and no block of it
// waits for another. Keys are recomputed from the values, which keep their bits.
#include "gpu/kernels/sort/distribution.h"
#include "gpu/passes/lowering/digits.h"

// All are about where the clock's predictions for the two sorts cross.
enum {
  SHORTEST_ROW = 8192,  // Up to here one block sorts a row in shared memory.
  // Merging passes over memory once for each doubling of the row, and a radix sort once for each
  // digit. So the row must be this long, doubled for each digit, and once more for the bitonic
  // network that merges a lone array.
  EVEN_LENGTH = 1024,
  FEWEST_RECORDS_PER_MULTIPROCESSOR = 8192,  // With fewer, four launches a pass weigh too much.
};

// Where each tile's first record with each digit goes in its row.
static xg_instruction *build_starts(xg_computation *computation, xg_instruction *digits,
                                    int64_t tile) {
  int64_t rows = digits->shape->dimensions[0], length = digits->shape->dimensions[1];
  int64_t tiles = xg_ceil_divide(length, tile);
  xg_padding_dimension padding[] = {{0}, {.high = tiles * tile - length}};
  digits = xg_build_pad(computation, digits, xg_build_integer(computation, XG_S32, -1), padding);
  digits = xg_build_reshape(computation, digits, XG_LIST(rows, tiles, tile));
  xg_instruction *counts = xg_build_histogram(computation, digits, XG_RADIX);
  xg_instruction *through_tile = xg_build_running_sum(computation, counts, 1);
  xg_instruction *totals = xg_build_slice_along(computation, through_tile, 1, tiles - 1, tiles);
  totals = xg_build_reshape(computation, totals, XG_LIST(rows, XG_RADIX));
  xg_instruction *lesser = xg_build_binary(computation, XG_OPCODE_SUBTRACT,
                                           xg_build_running_sum(computation, totals, 1), totals);
  lesser = xg_build_broadcast(computation, lesser, xg_sizes_of(counts), XG_LIST(0, 2));
  return xg_build_binary(computation, XG_OPCODE_ADD, lesser,
                         xg_build_binary(computation, XG_OPCODE_SUBTRACT, through_tile, counts));
}

// Its body says what it computes: the arrays, sorted by the digits.
static xg_instruction *build_distribution(xg_computation *computation, int count,
                                          xg_instruction *const *operands) {
  xg_module *module = computation->module;
  xg_computation *body = xg_computation_create(module, XG_DISTRIBUTION);
  for (int i = 0; i < count; i++) xg_build_parameter(body, operands[i]->shape);
  xg_instruction *const *sorted = body->parameters.items + XG_DISTRIBUTION_DIGITS;
  xg_instruction *sort = xg_build_sort_by_first(body, count - XG_DISTRIBUTION_DIGITS, sorted);
  xg_instruction_vector results = {0};
  for (int i = 1; i < sort->operand_count; i++)
    XG_PUSH(module->arena, &results, xg_build_get_tuple_element(body, sort, i));
  body->root =
      results.count == 1 ? results.items[0] : xg_build_tuple(body, results.count, results.items);
  return xg_build_fusion(computation, body, operands,
                         (xg_fusion_attributes){.family = XG_DISTRIBUTION});
}

static bool pays(const xg_target *target, const xg_instruction *sort) {
  const xg_shape *shape = sort->operands[0]->shape;
  int64_t length = shape->dimensions[shape->rank - 1];
  int doublings = xg_type_bits(shape->type) / XG_RADIX_BITS + (sort->operand_count == 1);
  return length >= xg_max(SHORTEST_ROW, (int64_t)EVEN_LENGTH << doublings) &&
         length <= INT32_MAX / 2 &&
         xg_element_count(shape) >=
             (int64_t)target->multiprocessors * FEWEST_RECORDS_PER_MULTIPROCESSOR;
}

static xg_instruction *sort_by_radix(xg_computation *computation, xg_instruction *sort,
                                     void *target) {
  xg_key_order order;
  if (sort->opcode != XG_OPCODE_SORT || !xg_has_radix_order(sort, &order) || !pays(target, sort))
    return NULL;
  xg_arena *arena = xg_arena_of(computation);
  const xg_shape *shape = sort->operands[0]->shape;
  assert(sort->dimensions.items[0] == shape->rank - 1);
  int64_t length = shape->dimensions[shape->rank - 1];
  int64_t tile = xg_distribution_tile(xg_result_record_type(arena, sort));
  int count = sort->operand_count;
  xg_instruction **operands = XG_NEW_ARRAY(arena, xg_instruction *, XG_DISTRIBUTION_ARRAYS + count);
  xg_instruction **arrays = operands + XG_DISTRIBUTION_ARRAYS;
  for (int i = 0; i < count; i++)
    arrays[i] = xg_build_reshape(computation, sort->operands[i],
                                 XG_LIST(xg_element_count(shape) / length, length));
  for (int shift = 0; shift < xg_type_bits(shape->type); shift += XG_RADIX_BITS) {
    // Each kernel gets digits of its own, so that they fuse and are never stored.
    for (int i = XG_DISTRIBUTION_STARTS; i <= XG_DISTRIBUTION_DIGITS; i++)
      operands[i] = xg_build_digits(computation, xg_build_radix_keys(computation, arrays[0], order),
                                    shift, XG_RADIX_BITS);
    operands[XG_DISTRIBUTION_STARTS] =
        build_starts(computation, operands[XG_DISTRIBUTION_STARTS], tile);
    xg_instruction *moved =
        build_distribution(computation, XG_DISTRIBUTION_ARRAYS + count, operands);
    for (int i = 0; i < count; i++) arrays[i] = xg_build_result(computation, moved, i);
  }
  for (int i = 0; i < count; i++)
    arrays[i] = xg_build_reshape(computation, arrays[i], xg_dimensions(shape));
  return xg_build_results(computation, sort->shape, arrays);
}

xg_status xg_sort_by_radix(xg_module *module, void *target) {
  xg_rewrite_control_computations(module, sort_by_radix, target);
  return XG_OK;
}
