// Turns a scatter of rows into a large filled array inside out, so that the array is written once
// or, where its consumers fuse, never.
//
// Each target has a few *slots*. Every row of the updates writes its number into one of its
// target's, and the greatest stays: that row is *elected*. The result then gathers its rows. Rows
// that lose still take atomics, so no target waits for a long list, however the indices fall:
//  - Few updates are first summed, in 32 bits or more, in a small array that has a row for each.
//  - Of many, the losers are added to the result afterwards.
#include "core/passes/pass.h"
#include "gpu/passes/lowering/rows.h"

enum {
  FEWEST_ROW_BYTES = 128,  // A cache line. Narrower rows would spend as much on their slots.
  // The election's two launches take as long as writing a quarter of an H200's L2 does.
  CACHE_PER_ARRAY = 4,
  // The small array is filled, summed into and read, and must cost less than the result would.
  RESULT_PER_SUMS = 2,
  // Even an empty one costs a load. With random indices and at most 1.5 rows for each target, under
  // 30% of the rows lose.
  SLOTS = 2,
};

// The row in each slot, or -1.
static xg_instruction *elect(const xg_row_view *view, xg_instruction *slots, int64_t slot_count) {
  xg_computation *computation = view->computation;
  xg_instruction *empty =
      xg_build_fill(computation, xg_build_integer(computation, XG_S32, -1), XG_LIST(slot_count));
  return xg_build_put(computation, empty, slots,
                      xg_build_iota(computation, XG_S32, XG_LIST(view->rows), 0),
                      xg_build_combiner(computation->module, XG_OPCODE_MAXIMUM, XG_S32));
}

// Combines each target's value with its elected row, if it has one.
static xg_instruction *combine_elected(xg_computation *computation, const xg_computation *combiner,
                                       xg_instruction *values, xg_instruction *rows,
                                       xg_instruction *elected) {
  xg_list sizes = xg_sizes_of(values);
  xg_instruction *arguments[] = {values, xg_build_take(computation, rows, elected)};
  xg_instruction *combined = xg_build_applied(computation, combiner, arguments, sizes);
  xg_instruction *exists =
      xg_build_compare(computation, XG_GE, elected, xg_build_integer_like(computation, elected, 0));
  return xg_build_select(computation, xg_build_broadcast(computation, exists, sizes, XG_LIST(0)),
                         combined, values);
}

// `indices` where `is_kept`, and elsewhere one that a scatter drops.
static xg_instruction *drop_unless(xg_computation *computation, xg_instruction *is_kept,
                                   xg_instruction *indices) {
  return xg_build_select(computation, is_kept, indices,
                         xg_build_integer_like(computation, indices, -1));
}

static xg_instruction *gather_only_rows(const xg_row_view *view, xg_instruction *fill,
                                        xg_instruction *updates, xg_instruction *keys) {
  return combine_elected(view->computation, view->scatter->called[0], fill, updates,
                         elect(view, keys, view->targets));
}

static xg_instruction *gather_sums(const xg_row_view *view, xg_instruction *fill,
                                   xg_instruction *updates, xg_instruction *keys) {
  xg_computation *computation = view->computation;
  xg_type partial = xg_partial_type(xg_type_of(fill));
  xg_computation *add = xg_build_combiner(computation->module, XG_OPCODE_ADD, partial);
  xg_instruction *elected = elect(view, keys, view->targets);
  xg_instruction *is_kept = xg_build_compare(
      computation, XG_LT, keys, xg_build_integer_like(computation, keys, view->targets));
  xg_instruction *places =
      drop_unless(computation, is_kept, xg_build_take(computation, elected, keys));
  updates = xg_build_convert(computation, updates, partial);
  xg_instruction *sums =
      xg_build_put(computation, xg_build_like(computation, updates, -0.0), places, updates, add);
  sums = combine_elected(computation, add, xg_build_convert(computation, fill, partial), sums,
                         elected);
  return xg_build_convert(computation, sums, xg_type_of(fill));
}

static xg_instruction *gather_most_rows(const xg_row_view *view, xg_instruction *fill,
                                        xg_instruction *updates, xg_instruction *keys) {
  xg_computation *computation = view->computation;
  xg_computation *combiner = view->scatter->called[0];
  xg_instruction *rows = xg_build_iota(computation, XG_S32, XG_LIST(view->rows), 0);
  xg_instruction *slots = xg_build_with_integer(computation, XG_OPCODE_MULTIPLY, keys, SLOTS);
  slots = xg_build_binary(computation, XG_OPCODE_ADD, slots,
                          xg_build_with_integer(computation, XG_OPCODE_AND, rows, SLOTS - 1));
  xg_instruction *elected = elect(view, slots, view->targets * SLOTS), *result = fill;
  for (int i = 0; i < SLOTS; i++) {
    xg_slice_dimension one_slot = {i, view->targets * SLOTS, SLOTS};
    result = combine_elected(computation, combiner, result, updates,
                             xg_build_slice(computation, elected, &one_slot));
  }
  xg_instruction *has_lost =
      xg_build_compare(computation, XG_GT, xg_build_take(computation, elected, slots), rows);
  return xg_build_put(computation, result, drop_unless(computation, has_lost, keys), updates,
                      combiner);
}

typedef xg_instruction *gathering(const xg_row_view *view, xg_instruction *fill,
                                  xg_instruction *updates, xg_instruction *keys);

static gathering *choose_gathering(const xg_target *target, const xg_row_view *view,
                                   bool has_consumer) {
  const xg_instruction *scatter = view->scatter;
  xg_type type = xg_type_of(scatter);
  int64_t bytes = xg_shape_bytes(scatter->shape);
  if (view->width * xg_type_bytes(type) < FEWEST_ROW_BYTES || view->key_type != XG_S32 ||
      view->rows > INT32_MAX || bytes < target->cache_bytes / CACHE_PER_ARRAY)
    return NULL;
  xg_scatter_method method = xg_choose_scatter_method(target, scatter);
  if (method == XG_SCATTER_UNIQUE || xg_scatter_overwrites(scatter)) return gather_only_rows;
  if (method != XG_SCATTER_ATOMIC) return NULL;
  int64_t sum_bytes = view->rows * view->width * xg_type_bytes(xg_partial_type(type));
  if (xg_scatter_operation(scatter) == XG_OPCODE_ADD && sum_bytes * RESULT_PER_SUMS <= bytes)
    return has_consumer ? gather_sums : NULL;
  // Atomics are as fast while the result stays in the cache.
  bool suits_slots = 2 * view->rows >= view->targets && 2 * view->rows <= 3 * view->targets;
  return suits_slots && bytes > target->cache_bytes ? gather_most_rows : NULL;
}

typedef struct {
  const xg_target *target;
  const xg_instruction_vector *users;
} pass_state;

static bool has_elementwise_user(xg_instruction_vector users) {
  for (int i = 0; i < users.count; i++)
    if (xg_has_trait(users.items[i]->opcode, XG_ELEMENTWISE)) return true;
  return false;
}

static xg_instruction *gather_scatter(xg_computation *computation, xg_instruction *scatter,
                                      void *context) {
  const pass_state *state = context;
  if (scatter->opcode != XG_OPCODE_SCATTER || xg_scattered_count(scatter) > 1 ||
      xg_is_complex(xg_type_of(scatter)) || !xg_filling_of(scatter->operands[0]))
    return NULL;
  xg_row_view view = xg_view_as_rows(computation, scatter);
  gathering *gather =
      choose_gathering(state->target, &view, has_elementwise_user(state->users[scatter->id]));
  if (!gather) return NULL;
  xg_instruction *fill = xg_build_as_rows(&view, scatter->operands[0]);
  xg_instruction *updates = xg_build_as_rows(&view, xg_scatter_updates(scatter, 0));
  xg_instruction *result = gather(&view, fill, updates, xg_build_row_keys(&view));
  return xg_build_reshape(computation, result, xg_sizes_of(scatter));
}

xg_status xg_gather_scatters(xg_module *module, void *target) {
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  bool changed = false;
  for (int i = 0; i < computations.count; i++) {
    pass_state state = {target, xg_find_users(&scratch, computations.items[i])};
    changed |= xg_rewrite(computations.items[i], gather_scatter, &state);
  }
  xg_arena_release(&scratch);
  return changed ? xg_simplify(module, NULL) : XG_OK;
}
