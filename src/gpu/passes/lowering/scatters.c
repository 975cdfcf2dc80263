// Rewrites scatters whose updates must be applied in order, so that they still run in parallel.
//
// Each row of the updates has the number of its target as a key, and a stable sort brings equal
// keys together. Then an associative combiner is a segmented scan, of which the last row of each
// segment is scattered; an overwrite needs only that row; and any other combiner walks its segment
// serially.
#include "core/passes/toolkit.h"
#include "gpu/kernels/scan/scan.h"
#include "gpu/kernels/scatter/scatter.h"
#include "gpu/kernels/sort/sort.h"
#include "gpu/passes/lowering/rows.h"

// Gives the sorted keys, and where each came from.
static xg_instruction *sort_keys(const xg_row_view *view, xg_instruction *keys) {
  xg_instruction *operands[] = {
      keys, xg_build_iota(view->computation, view->rows < INT32_MAX ? XG_S32 : XG_S64,
                          XG_LIST(view->rows), 0)};
  return xg_build_sort_by_first(view->computation, 2, operands);
}

// (key, value), (key', value') => (key', key == key' ? value + value' : value'), which is
// associative over sorted keys.
static xg_computation *build_segmented(const xg_row_view *view, xg_opcode opcode, xg_type type) {
  xg_computation *combiner = xg_computation_create(view->computation->module, "within_segment");
  xg_instruction *arguments[4];
  for (int i = 0; i < 4; i++)
    arguments[i] = xg_build_parameter(combiner, xg_scalar_shape(i % 2 ? type : view->key_type));
  xg_instruction *is_same = xg_build_compare(combiner, XG_EQ, arguments[0], arguments[2]);
  xg_instruction *both = xg_build_binary(combiner, opcode, arguments[1], arguments[3]);
  xg_instruction *value = xg_build_select(combiner, is_same, both, arguments[3]);
  combiner->root = xg_build_tuple(combiner, XG_OPERANDS(arguments[2], value));
  return combiner;
}

static xg_instruction *scan_segments(const xg_row_view *view, xg_instruction *keys,
                                     xg_instruction *updates) {
  xg_computation *computation = view->computation;
  xg_type type = xg_type_of(updates), partial = xg_is_float(type) ? xg_partial_type(type) : type;
  xg_instruction *operands[4];
  operands[0] = xg_build_broadcast(computation, keys, xg_sizes_of(updates), XG_LIST(0));
  operands[1] = xg_build_convert(computation, updates, partial);
  operands[2] = xg_build_integer(computation, view->key_type, -1);
  operands[3] = xg_build_integer(computation, partial, 0);
  xg_instruction *scan =
      xg_build_scan(computation, 2, operands,
                    build_segmented(view, xg_scatter_operation(view->scatter), partial));
  return xg_build_convert(computation, xg_build_result(computation, scan, 1), type);
}

static xg_instruction *keep_last_of_segments(const xg_row_view *view, xg_instruction *keys) {
  xg_computation *computation = view->computation;
  xg_instruction *dropped = xg_build_integer(computation, view->key_type, view->targets);
  xg_instruction *next =
      xg_build_pad(computation, keys, dropped, &(xg_padding_dimension){-1, 1, 0});
  xg_instruction *is_last = xg_build_compare(computation, XG_NE, keys, next);
  return xg_build_select(computation, is_last, keys,
                         xg_build_fill(computation, dropped, xg_sizes_of(keys)));
}

// An operand is changed in place, so it must be an array of its own.
static void separate_operands(xg_computation *computation, int count, xg_instruction **operands) {
  for (int i = 0; i < count; i++) {
    bool is_shared =
        operands[i]->opcode == XG_OPCODE_CONSTANT && xg_element_count(operands[i]->shape) == 1;
    for (int other = i + 1; other < 2 * count + 1; other++)
      is_shared |= operands[other] == operands[i];
    if (is_shared) operands[i] = xg_build_unary(computation, XG_OPCODE_COPY, operands[i]);
  }
}

static xg_instruction *order_updates(xg_computation *computation, const xg_instruction *scatter) {
  xg_row_view view = xg_view_as_rows(computation, scatter);
  int count = xg_scattered_count(scatter);
  xg_instruction *sort = sort_keys(&view, xg_build_row_keys(&view));
  xg_instruction *keys = xg_build_result(computation, sort, 0),
                 *order = xg_build_result(computation, sort, 1);
  xg_instruction **operands = XG_NEW_ARRAY(view.arena, xg_instruction *, scatter->operand_count);
  const xg_shape **shapes = XG_NEW_ARRAY(view.arena, const xg_shape *, count);
  for (int i = 0; i < count; i++) {
    operands[i] = xg_build_as_rows(&view, scatter->operands[i]);
    operands[count + 1 + i] =
        xg_build_take(computation, xg_build_as_rows(&view, xg_scatter_updates(scatter, i)), order);
    shapes[i] = operands[i]->shape;
  }
  bool is_associative = xg_scatter_operation(scatter) != XG_OPCODE_COUNT;
  if (is_associative) operands[2] = scan_segments(&view, keys, operands[2]);
  xg_indexed_attributes *numbers = xg_index_first_dimension(view.arena, 2);
  numbers->unique_indices = is_associative || xg_scatter_overwrites(scatter);
  numbers->indices_are_sorted = !numbers->unique_indices;
  operands[count] = numbers->unique_indices ? keep_last_of_segments(&view, keys) : keys;
  separate_operands(computation, count, operands);

  xg_instruction *ordered = xg_append_clone(computation, scatter, operands);
  ordered->shape =
      xg_is_tuple(scatter->shape) ? xg_tuple_shape(view.arena, count, shapes) : shapes[0];
  ordered->attributes.indexed = numbers;
  xg_instruction **results = XG_NEW_ARRAY(view.arena, xg_instruction *, count);
  for (int i = 0; i < count; i++)
    results[i] = xg_build_reshape(computation, xg_build_result(computation, ordered, i),
                                  xg_sizes_of(scatter->operands[i]));
  return xg_build_results(computation, scatter->shape, results);
}

// x - y is x + (-y) exactly, and sums can be atomic.
static xg_instruction *add_negated(xg_computation *computation, const xg_instruction *scatter) {
  xg_instruction *negated = xg_build_unary(computation, XG_OPCODE_NEGATE, scatter->operands[2]);
  xg_instruction *sum =
      xg_append_clone(computation, scatter,
                      (xg_instruction *[]){scatter->operands[0], scatter->operands[1], negated});
  sum->called[0] = xg_build_combiner(computation->module, XG_OPCODE_ADD, xg_type_of(negated));
  return sum;
}

static xg_instruction *lower_scatter(xg_computation *computation, xg_instruction *scatter,
                                     void *target) {
  if (scatter->opcode != XG_OPCODE_SCATTER) return NULL;
  xg_type type = xg_type_of(scatter);
  if (xg_combiner_opcode(scatter->called[0]) == XG_OPCODE_SUBTRACT &&
      (xg_is_integer(type) || xg_type_bits(type) >= 16))
    scatter = add_negated(computation, scatter);
  if (xg_choose_scatter_method(target, scatter) == XG_SCATTER_ORDERED)
    return order_updates(computation, scatter);
  xg_instruction **operands =
      XG_COPY_ARRAY(xg_arena_of(computation), scatter->operands, scatter->operand_count);
  separate_operands(computation, xg_scattered_count(scatter), operands);
  xg_instruction *separated = xg_append_clone(computation, scatter, operands);
  separated->name = scatter->name;
  return separated;
}

xg_status xg_lower_scatters(xg_module *module, void *target) {
  xg_rewrite_unfused(module, lower_scatter, target);
  return XG_OK;
}

static xg_instruction *give_to_blocks(xg_computation *computation, xg_instruction *scatter,
                                      void *target) {
  if (scatter->opcode != XG_OPCODE_SCATTER || !xg_suits_block_scatter(target, scatter)) return NULL;
  return xg_build_hero(computation, scatter, (xg_fusion_attributes){.family = XG_BLOCK_SCATTER});
}

xg_status xg_scatter_within_blocks(xg_module *module, void *target) {
  xg_rewrite_control_computations(module, give_to_blocks, target);
  return XG_OK;
}
