#include "core/passes/expand/loop.h"

static xg_instruction *build_state(xg_computation *computation, const xg_loop *loop,
                                   xg_instruction *step) {
  xg_instruction **elements =
      XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, 1 + loop->count);
  elements[0] = step;
  for (int i = 0; i < loop->count; i++) elements[1 + i] = loop->values[i];
  return xg_build_tuple(computation, 1 + loop->count, elements);
}

xg_loop xg_begin_loop(xg_computation *computation, const char *name, int count,
                      xg_instruction *const *initial) {
  xg_loop loop = {computation, xg_computation_create(computation->module, name), .count = count};
  loop.values = XG_COPY_ARRAY(xg_arena_of(computation), initial, count);
  loop.initial = build_state(computation, &loop, xg_build_integer(computation, XG_S32, 0));
  loop.body->origin = computation->origin;
  xg_instruction *state = xg_build_parameter(loop.body, loop.initial->shape);
  loop.step = xg_build_get_tuple_element(loop.body, state, 0);
  for (int i = 0; i < count; i++)
    loop.values[i] = xg_build_get_tuple_element(loop.body, state, 1 + i);
  return loop;
}

static void end_loop(xg_loop *loop, int64_t trips, bool may_stop) {
  xg_computation *body = loop->body;
  xg_instruction *one = xg_build_integer(body, XG_S32, 1);
  body->root = build_state(body, loop, xg_build_binary(body, XG_OPCODE_ADD, loop->step, one));
  body->origin = NULL;

  xg_computation *condition = xg_computation_create(body->module, "continues");
  xg_instruction *state = xg_build_parameter(condition, loop->initial->shape);
  xg_instruction *step = xg_build_get_tuple_element(condition, state, 0);
  condition->root =
      xg_build_compare(condition, XG_LT, step, xg_build_integer(condition, XG_S32, trips));
  if (may_stop)
    condition->root = xg_build_binary(condition, XG_OPCODE_AND, condition->root,
                                      xg_build_get_tuple_element(condition, state, loop->count));
  xg_instruction *results =
      xg_build_while(loop->outer, loop->initial, condition, body, may_stop ? -1 : trips);
  for (int i = 0; i < loop->count; i++)
    loop->values[i] = xg_build_get_tuple_element(loop->outer, results, 1 + i);
}

void xg_end_loop(xg_loop *loop, int64_t trips) { end_loop(loop, trips, false); }
void xg_end_loop_early(xg_loop *loop, int64_t most_trips) { end_loop(loop, most_trips, true); }

xg_instruction *xg_build_reversed_step(const xg_loop *loop, int64_t trips) {
  xg_instruction *last = xg_build_integer(loop->body, XG_S32, trips - 1);
  return xg_build_binary(loop->body, XG_OPCODE_SUBTRACT, last, loop->step);
}

typedef struct {
  int64_t sizes[XG_MAX_RANK];
  xg_instruction *starts[XG_MAX_RANK];
} part_bounds;

static part_bounds bound_part(xg_computation *computation, const xg_shape *shape, int dimension,
                              xg_instruction *position) {
  part_bounds bounds = {0};
  xg_instruction *zero = xg_build_integer(computation, XG_S32, 0);
  for (int i = 0; i < shape->rank; i++) {
    bounds.sizes[i] = i == dimension ? 1 : shape->dimensions[i];
    bounds.starts[i] = i == dimension ? position : zero;
  }
  return bounds;
}

xg_instruction *xg_build_part(xg_computation *computation, xg_instruction *array, int dimension,
                              xg_instruction *position) {
  xg_arena *arena = xg_arena_of(computation);
  int rank = array->shape->rank;
  part_bounds bounds = bound_part(computation, array->shape, dimension, position);
  xg_instruction *part =
      xg_build_dynamic_slice(computation, array, bounds.starts, (xg_list){rank, bounds.sizes});
  xg_list kept = xg_list_complement(arena, XG_LIST(dimension), rank);
  return xg_build_reshape(computation, part, xg_list_gather(arena, bounds.sizes, kept));
}

xg_instruction *xg_build_with_part(xg_computation *computation, xg_instruction *array,
                                   int dimension, xg_instruction *position, xg_instruction *part) {
  part_bounds bounds = bound_part(computation, array->shape, dimension, position);
  part = xg_build_reshape(computation, part, (xg_list){array->shape->rank, bounds.sizes});
  return xg_build_dynamic_update_slice(computation, array, part, bounds.starts);
}
