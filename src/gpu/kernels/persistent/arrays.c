// Reads and writes of stored arrays, and the phases that go element by element.
#include "gpu/kernels/persistent/runner.h"

static xg_array_state *state_of(const xg_runner *runner, const xg_stored_array *array) {
  return &runner->arrays[array->number];
}

static bool is_carried(const xg_stored_array *array) {
  return array->element != XG_NO_ELEMENT && array->writer && !array->is_in_memory;
}

// Elements from one copy or plane in shared memory to the next.
static int64_t shared_pitch(const xg_stored_array *array) {
  int bytes = xg_type_bytes(array->shape->type);
  return xg_round_up(xg_tile_elements(&array->partition) * bytes, XG_VECTOR_BYTES) / bytes;
}

static xg_variable *declare_lanes(xg_kernel *kernel, const xg_stored_array *array) {
  xg_variable *lanes = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_variable, array->walk.lanes);
  for (int lane = 0; lane < array->walk.lanes; lane++)
    lanes[lane] = xg_declare(kernel, xg_integer(kernel, array->shape->type, 0));
  return lanes;
}

void xg_place_arrays(xg_runner *runner, const xg_pointer *operands) {
  xg_kernel *kernel = runner->kernel;
  for (int i = 0; i < runner->schedule->arrays.count; i++) {
    const xg_stored_array *array = runner->schedule->arrays.items[i];
    xg_homes *homes = &runner->arrays[i].first;
    xg_type type = array->shape->type;
    if (array->is_in_memory) homes->global = operands[array->element];
    runner->arrays[i].is_dropped = array->is_in_memory && !homes->global.address;
    if (array->in_registers && array->element != XG_NO_ELEMENT)
      homes->registers = declare_lanes(kernel, array);
    if (array->in_shared)
      homes->shared = xg_shared_array(
          kernel, type, (is_carried(array) ? 2 : array->planes) * shared_pitch(array));
    if (array->in_global)
      homes->global = xg_retype(xg_advance(kernel, runner->emitter.scratch,
                                           xg_integer(kernel, XG_S64, array->scratch_offset)),
                                type);
  }
}

static xg_homes homes_at(xg_kernel *kernel, const xg_stored_array *array, xg_homes homes,
                         xg_value parity, xg_value turn) {
  if (array->in_shared && is_carried(array))
    homes.shared =
        xg_advance(kernel, homes.shared, xg_multiply_integer(kernel, parity, shared_pitch(array)));
  if (array->in_global)
    homes.global =
        xg_advance(kernel, homes.global,
                   xg_multiply_integer(kernel, turn,
                                       xg_copy_bytes(array) / xg_type_bytes(array->shape->type)));
  return homes;
}

void xg_select_copies(xg_runner *runner, xg_value parity, xg_value turn) {
  xg_kernel *kernel = runner->kernel;
  xg_value next_parity = xg_xor_integer(kernel, parity, 1);
  xg_value next_turn =
      xg_remainder_integer(kernel, xg_add_integer(kernel, turn, 1), XG_GLOBAL_COPIES);
  runner->turn = turn;
  runner->emitter.cache = (xg_map){0};  // Its values were those of another trip.
  for (int i = 0; i < runner->schedule->arrays.count; i++) {
    const xg_stored_array *array = runner->schedule->arrays.items[i];
    xg_array_state *state = &runner->arrays[i];
    state->read = state->written = homes_at(kernel, array, state->first, parity, turn);
    if (is_carried(array))
      state->written = homes_at(kernel, array, state->first, next_parity, next_turn);
  }
}

static xg_lanes read_registers(xg_runner *runner, const xg_stored_array *array) {
  xg_value *values = NULL;
  xg_lanes lanes = xg_new_lanes(&runner->emitter, array->walk.lanes, &values);
  for (int lane = 0; lane < lanes.count; lane++)
    values[lane] = xg_read(runner->kernel, state_of(runner, array)->read.registers[lane]);
  return lanes;
}

static xg_lanes read_shared(xg_runner *runner, const xg_stored_array *array, xg_expression local) {
  xg_elemental *emitter = &runner->emitter;
  xg_pointer tile = state_of(runner, array)->read.shared;
  xg_lanes total = xg_load_lanes(emitter, tile, local);
  for (int plane = 1; plane < array->planes; plane++) {
    xg_lanes part = xg_load_lanes(
        emitter, tile, xg_affine(emitter->algebra, local, 1, plane * shared_pitch(array)));
    xg_value *values = NULL;
    xg_lanes sums = xg_new_lanes(emitter, total.count, &values);
    for (int lane = 0; lane < sums.count; lane++)
      values[lane] = xg_add(runner->kernel, total.values[lane], part.values[lane]);
    total = sums;
  }
  return total;
}

static xg_lanes look_up_input(void *state, const xg_node *input, xg_index index) {
  xg_runner *runner = state;
  const xg_stored_array *array = xg_array_at(runner->schedule, input);
  switch (runner->phase->paths[input->buffer]) {
    case XG_PATH_FORWARDED: return state_of(runner, array)->forwarded;
    case XG_PATH_REGISTERS: return read_registers(runner, array);
    case XG_PATH_SHARED: {
      xg_expression whole = xg_wrapped_offset(runner->emitter.algebra, index, array->shape);
      return read_shared(runner, array, xg_local_offset(&runner->place, &array->partition, whole));
    }
    default: return (xg_lanes){0};
  }
}

void xg_enter_phase(xg_runner *runner, const xg_phase *phase) {
  xg_elemental *emitter = &runner->emitter;
  xg_arena *arena = emitter->algebra->arena;
  const xg_section *section = phase->section;
  runner->phase = phase;
  emitter->section = section;
  emitter->look_up_input = look_up_input;
  emitter->look_up_state = runner;
  emitter->provided = XG_NEW_ARRAY(arena, xg_lanes *, section->node_count);
  emitter->buffers = XG_NEW_ARRAY(arena, xg_pointer, section->inputs.count + section->roots.count);
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    if (node->is_input || node->is_root)
      emitter->buffers[node->buffer] =
          state_of(runner, xg_array_at(runner->schedule, node))->read.global;
  }
}

void xg_declare_roots(xg_runner *runner, const xg_phase *phase) {
  for (int i = 0; i < phase->section->roots.count; i++) {
    const xg_stored_array *array = xg_array_at(runner->schedule, phase->section->roots.items[i]);
    xg_array_state *state = state_of(runner, array);
    if (!array->in_registers) continue;
    state->written.registers = declare_lanes(runner->kernel, array);
    if (!is_carried(array)) state->read.registers = state->written.registers;
  }
}

void xg_carry_registers(xg_runner *runner) {
  for (int i = 0; i < runner->schedule->arrays.count; i++) {
    const xg_stored_array *array = runner->schedule->arrays.items[i];
    const xg_array_state *state = &runner->arrays[i];
    for (int lane = 0; lane < array->walk.lanes && array->in_registers && is_carried(array); lane++)
      xg_write(runner->kernel, state->read.registers[lane],
               xg_read(runner->kernel, state->written.registers[lane]));
  }
}

// Every thread has a scalar, and the first of them owns it.
static xg_value emit_owns(xg_runner *runner, const xg_stored_array *array, xg_expression whole) {
  xg_elemental *emitter = &runner->emitter;
  xg_value owns = xg_emit_owns(emitter, &runner->place, &array->partition, whole);
  if (array->partition.count > 1) return owns;
  return xg_and(runner->kernel, owns, xg_emit_is_zero(emitter, emitter->thread));
}

static void store_owned(xg_runner *runner, const xg_stored_array *array, xg_pointer pointer,
                        xg_expression local, xg_lanes values) {
  xg_expression whole = xg_whole_offset(&runner->place, &array->partition, local);
  XG_IF(runner->kernel, emit_owns(runner, array, whole)) {
    xg_store_lanes(&runner->emitter, pointer, whole, values);
  }
}

static void write_homes(xg_runner *runner, const xg_stored_array *array, xg_homes homes,
                        xg_expression local, xg_lanes values) {
  for (int lane = 0; lane < array->walk.lanes && array->in_registers; lane++)
    xg_write(runner->kernel, homes.registers[lane], xg_lane(values, lane));
  if (array->in_global) store_owned(runner, array, homes.global, local, values);
  if (array->in_shared) xg_store_lanes(&runner->emitter, homes.shared, local, values);
}

void xg_finish_roots(xg_runner *runner, xg_expression local) {
  xg_elemental *emitter = &runner->emitter;
  xg_node_vector roots = emitter->section->roots;
  xg_expression whole = xg_whole_offset(&runner->place, &runner->phase->partition, local);
  for (int i = 0; i < roots.count; i++) {
    const xg_stored_array *array = xg_array_at(runner->schedule, roots.items[i]);
    xg_array_state *state = state_of(runner, array);
    if (state->is_dropped) continue;
    if (array->is_in_memory) {
      XG_IF(runner->kernel, emit_owns(runner, array, whole)) {
        xg_emit_roots(emitter, roots, whole);
      }
      continue;
    }
    state->forwarded = xg_value_at_offset(emitter, roots.items[i]->instruction, whole);
    write_homes(runner, array, state->written, local, state->forwarded);
  }
}

// The first vector of a thread. A scalar is a vector that all threads take.
static xg_value first_vector(xg_runner *runner, xg_tile_walk walk) {
  xg_kernel *kernel = runner->kernel;
  int threads = runner->schedule->threads;
  if (walk.number == 0) return xg_s32(kernel, 0);
  if (walk.first_thread == 0) return xg_thread_index(kernel);
  return xg_and_integer(
      kernel, xg_add_integer(kernel, xg_thread_index(kernel), threads - walk.first_thread),
      threads - 1);
}

#define FOR_EACH_VECTOR(runner, vector, walk)                  \
  XG_FOR((runner)->kernel, vector, first_vector(runner, walk), \
         xg_s32((runner)->kernel, (walk).vectors), (runner)->schedule->threads)

// Unlike xg_lanes_of, this lets the offset's digits simplify.
static xg_expression offset_of_vector(xg_runner *runner, xg_tile_walk walk, xg_value vector) {
  xg_algebra *algebra = runner->emitter.algebra;
  xg_keep_rolled(runner->kernel);
  return xg_scale_add(algebra, xg_bind(&runner->emitter, vector, walk.vectors), walk.lanes,
                      xg_lane_number(algebra, walk.lanes));
}

void xg_emit_elements(xg_runner *runner, xg_phase *const *phases, int count) {
  FOR_EACH_VECTOR(runner, vector, phases[0]->walk) {
    xg_expression local = offset_of_vector(runner, phases[0]->walk, vector);
    for (int i = 0; i < count; i++) {
      xg_enter_phase(runner, phases[i]);
      xg_finish_roots(runner, local);
    }
  }
}

void xg_publish_tile(xg_runner *runner, const xg_stored_array *array) {
  xg_barrier(runner->kernel);
  FOR_EACH_VECTOR(runner, vector, array->walk) {
    xg_expression local = offset_of_vector(runner, array->walk, vector);
    store_owned(runner, array, state_of(runner, array)->written.global, local,
                read_shared(runner, array, local));
  }
}

void xg_load_state(xg_runner *runner, const xg_stored_array *array, xg_elemental *outer,
                   const xg_instruction *operand) {
  FOR_EACH_VECTOR(runner, vector, array->walk) {
    xg_expression local = offset_of_vector(runner, array->walk, vector);
    xg_expression whole = xg_whole_offset(&runner->place, &array->partition, local);
    write_homes(runner, array, state_of(runner, array)->read, local,
                xg_value_at_offset(outer, operand, whole));
  }
}

void xg_store_state(xg_runner *runner, const xg_stored_array *array, xg_pointer result) {
  FOR_EACH_VECTOR(runner, vector, array->walk) {
    xg_expression local = offset_of_vector(runner, array->walk, vector);
    store_owned(
        runner, array, result, local,
        array->in_registers ? read_registers(runner, array) : read_shared(runner, array, local));
  }
}
