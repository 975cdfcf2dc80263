// Kernels deal the elements of a reduce to lanes, warps and blocks in whatever order reads memory
// best, which only a commutative reducer allows. After this pass every reduce has one.
//
// A reducer like argmax's is made commutative by consulting positions, and stays in one kernel. Any
// other reduce becomes a tree of reduce-windows, since one thread folds a window in order.
#include "core/passes/toolkit.h"
#include "gpu/passes/passes.h"
#include "gpu/passes/reductions/reducers.h"

// Long enough that the elemental emitter folds a window in a loop. Shorter windows are unrolled,
// and two levels of them in one kernel come to a thousand copies of the reducer.
enum { TREE_WIDTH = 64 };

static int arity_of(const xg_instruction *reduce) { return reduce->operand_count / 2; }

static bool depends_on_order(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_REDUCE &&
         !xg_is_commutative_reducer(instruction->called[0]);
}

// Whether an operand rises along the elements of each result, taken in row-major order.
static bool holds_positions(const xg_instruction *reduce, const xg_instruction *operand) {
  bool is_flat = operand->opcode == XG_OPCODE_RESHAPE && operand->operands[0]->shape->rank == 1;
  const xg_instruction *iota = is_flat ? operand->operands[0] : operand;
  if (iota->opcode != XG_OPCODE_IOTA || !xg_is_integer(xg_type_of(iota))) return false;
  int64_t axis = iota->dimensions.items[0];
  for (int i = 0; i < reduce->dimensions.count && !is_flat; i++) {
    int64_t dimension = reduce->dimensions.items[i];
    if (dimension != axis && iota->shape->dimensions[dimension] > 1) return false;
  }
  return iota->shape->dimensions[axis] - 1 <= xg_highest_integer(xg_type_of(iota));
}

static bool uses_result(xg_instruction_vector users, int result) {
  for (int i = 0; i < users.count; i++)
    if (users.items[i]->opcode != XG_OPCODE_GET_TUPLE_ELEMENT ||
        users.items[i]->attributes.number == result)
      return true;
  return users.count == 0;  // Then it is the root.
}

static xg_instruction *select_by_own_positions(xg_computation *computation, xg_instruction *reduce,
                                               xg_instruction_vector users) {
  int position = holds_positions(reduce, reduce->operands[1]);
  if (!holds_positions(reduce, reduce->operands[position])) return NULL;
  xg_selection selection = {!position, position, xg_type_of(reduce->operands[position]),
                            uses_result(users, !position)};
  xg_computation *reducer = xg_build_commutative_selection(reduce->called[0], selection);
  return reducer ? xg_build_reduce(computation, 4, reduce->operands, reduce->dimensions, reducer)
                 : NULL;
}

// For a maximum that is written as `a > b ? a : b`, which tells NaNs and zeros by their order.
static xg_instruction *select_by_added_positions(xg_computation *computation,
                                                 xg_instruction *reduce) {
  xg_instruction *values = reduce->operands[0];
  int64_t count = xg_element_count(values->shape);
  xg_selection selection = {0, 1, count <= INT32_MAX ? XG_S32 : XG_S64, true};
  xg_computation *reducer = xg_build_commutative_selection(reduce->called[0], selection);
  if (!reducer) return NULL;
  bool is_flat = reduce->dimensions.count != 1;
  xg_instruction *positions = xg_build_iota(computation, selection.position_type,
                                            is_flat ? XG_LIST(count) : xg_sizes_of(values),
                                            is_flat ? 0 : reduce->dimensions.items[0]);
  positions = xg_build_reshape(computation, positions, xg_sizes_of(values));
  xg_instruction *before_all = xg_build_integer(computation, selection.position_type, -1);
  xg_instruction *both =
      xg_build_reduce(computation, XG_OPERANDS(values, positions, reduce->operands[1], before_all),
                      reduce->dimensions, reducer);
  return xg_build_get_tuple_element(computation, both, 0);
}

// One level of the tree: replaces the inputs among `operands` by the folds of disjoint windows of
// the given sizes. The first window is filled up with the initial value, which belongs in front.
static void fold_windows(xg_computation *computation, const xg_instruction *reduce,
                         xg_instruction **operands, const int64_t *window_sizes) {
  xg_arena *arena = xg_arena_of(computation);
  const xg_shape *input = operands[0]->shape;
  xg_window_dimension *window = XG_NEW_ARRAY(arena, xg_window_dimension, input->rank);
  int64_t counts[XG_MAX_RANK];
  for (int i = 0; i < input->rank; i++) {
    counts[i] = xg_ceil_divide(input->dimensions[i], window_sizes[i]);
    window[i] =
        (xg_window_dimension){.size = window_sizes[i],
                              .stride = window_sizes[i],
                              .padding_low = counts[i] * window_sizes[i] - input->dimensions[i],
                              .base_dilation = 1,
                              .window_dilation = 1};
  }
  const xg_shape **results = XG_NEW_ARRAY(arena, const xg_shape *, arity_of(reduce));
  for (int i = 0; i < arity_of(reduce); i++)
    results[i] = xg_array_shape(arena, xg_type_of(operands[i]), (xg_list){input->rank, counts});
  const xg_shape *shape =
      arity_of(reduce) == 1 ? results[0] : xg_tuple_shape(arena, arity_of(reduce), results);
  xg_instruction *level =
      xg_append(computation, XG_OPCODE_REDUCE_WINDOW, shape, reduce->operand_count, operands);
  level->attributes.window = window;
  xg_set_called(arena, level, 1, reduce->called);
  for (int i = 0; i < arity_of(reduce); i++) operands[i] = xg_build_result(computation, level, i);
}

// A window that holds consecutive elements of one result: whole minor dimensions, and at most one
// part of a dimension. Returns whether anything is left to fold.
static bool choose_window(const xg_instruction *reduce, const xg_shape *input, int64_t room,
                          int64_t *out_sizes) {
  bool has_work = false;
  for (int i = input->rank - 1; i >= 0; i--) {
    int64_t length = xg_list_contains(reduce->dimensions, i) ? input->dimensions[i] : 1;
    out_sizes[i] = xg_min(length, room);
    room /= out_sizes[i];
    has_work |= length > 1;
  }
  return has_work;
}

static xg_instruction *build_tree(xg_computation *computation, const xg_instruction *reduce) {
  // A lone operation that does not commute, such as subtraction, is not associative either.
  bool is_serial = xg_combiner_opcode(reduce->called[0]) != XG_OPCODE_COUNT;
  int64_t room = is_serial ? INT64_MAX : TREE_WIDTH, sizes[XG_MAX_RANK];
  xg_instruction **operands =
      XG_COPY_ARRAY(xg_arena_of(computation), reduce->operands, reduce->operand_count);
  choose_window(reduce, operands[0]->shape, room, sizes);
  do {
    fold_windows(computation, reduce, operands, sizes);
  } while (choose_window(reduce, operands[0]->shape, room, sizes));
  for (int i = 0; i < arity_of(reduce); i++)
    operands[i] = xg_build_reshape(computation, operands[i],
                                   xg_dimensions(xg_result_shape(reduce->shape, i)));
  return xg_build_results(computation, reduce->shape, operands);
}

static xg_instruction *keep_order(xg_computation *computation, xg_instruction *reduce,
                                  void *users) {
  if (!depends_on_order(reduce)) return NULL;
  assert(xg_element_count(reduce->operands[0]->shape) > 0);  // The normal form has no empty arrays.
  xg_instruction *selection = NULL;
  if (arity_of(reduce) == 1 && xg_is_array(reduce->shape))
    selection = select_by_added_positions(computation, reduce);
  if (arity_of(reduce) == 2)
    selection =
        select_by_own_positions(computation, reduce, ((xg_instruction_vector *)users)[reduce->id]);
  return selection ? selection : build_tree(computation, reduce);
}

// What reads a result of a replaced reduce then reads it directly.
static xg_instruction *forward_element(xg_computation *computation, xg_instruction *element,
                                       void *unused) {
  (void)computation, (void)unused;
  bool reads_tuple = element->opcode == XG_OPCODE_GET_TUPLE_ELEMENT &&
                     element->operands[0]->opcode == XG_OPCODE_TUPLE;
  return reads_tuple ? element->operands[0]->operands[element->attributes.number] : NULL;
}

void xg_order_reductions_in(xg_computation *computation) {
  if (!xg_contains(computation, depends_on_order)) return;
  xg_arena scratch = {0};
  xg_rewrite(computation, keep_order, xg_find_users(&scratch, computation));
  xg_rewrite(computation, forward_element, NULL);
  xg_arena_release(&scratch);
}

xg_status xg_order_reductions(xg_module *module, void *target) {
  (void)target;
  xg_computation_vector computations = xg_module_control_computations(module->arena, module);
  for (int i = 0; i < computations.count; i++) xg_order_reductions_in(computations.items[i]);
  return XG_OK;
}
