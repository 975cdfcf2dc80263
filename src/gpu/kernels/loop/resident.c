#include "gpu/kernels/loop/resident.h"

#include <string.h>

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/loop/cancellation.h"

static bool owns_loop(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_FUSION &&
         strcmp(instruction->attributes.fusion->family, XG_RESIDENT_LOOP) == 0;
}

static bool claim_loop(xg_section *section, xg_node *node) {
  (void)section;
  return owns_loop(node->instruction);
}

static bool is_needed(const xg_section *section, int64_t result) {
  for (int i = 0; i < section->roots.count; i++)
    if (section->roots.items[i]->instruction->attributes.number == result) return true;
  return false;
}

static bool has_cancellable_task(xg_resident_tasks tasks) {
  for (int i = 0; i < tasks.count; i++)
    if (tasks.items[i].section && tasks.items[i].section->is_cancellable) return true;
  return false;
}

static bool configure_resident(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  const xg_instruction *fusion = hero->instruction;
  for (int i = 0; i < section->roots.count; i++) {
    const xg_instruction *root = section->roots.items[i]->instruction;
    if (root->opcode != XG_OPCODE_GET_TUPLE_ELEMENT || root->operands[0] != fusion) return false;
  }
  const xg_resident_config *config = xg_resident_config_of(fusion);
  for (int i = 0; i < fusion->operand_count; i++) {
    const xg_storage *storage = &config->storages.items[i];
    int64_t count = xg_element_count(fusion->operands[i]->shape);
    if (storage->place == XG_STORAGE_OPERAND &&
        !xg_input_behind_reshapes(section, fusion->operands[i]))
      return false;
    if (storage->place == XG_STORAGE_RESULT && !is_needed(section, i))
      section->scratch_bytes += xg_round_up(xg_shape_bytes(storage->shape), XG_VECTOR_BYTES);
    xg_demand_offset(section, fusion->operands[i], xg_fast_variable(section, count), (double)count);
  }
  if (!xg_spread_demands(section, claim_loop)) return false;
  section->code_size += config->weight / 2;  // An operation weighs two (xg_section_weight).
  section->shared_bytes = config->shared_bytes;
  section->blocks = config->tiles;
  xg_time_trips(section, config->loop.trip_count, config->trip_seconds);
  section->is_cancellable |= has_cancellable_task(config->body);
  return true;
}

typedef struct {
  xg_elemental *emitter;
  const xg_resident_config *config;
  xg_pointer *pointers;   // By storage.
  xg_expression *starts;  // Of the block's tile, by cut.
} runner;

#define FOR_EACH_ELEMENT(kernel, offset, count)                                          \
  XG_FOR(kernel, offset, xg_cast(kernel, xg_thread_index(kernel), xg_index_type(count)), \
         xg_integer(kernel, xg_index_type(count), count), XG_BLOCK_THREADS)

static void emit_copy(xg_kernel *kernel, xg_pointer source, xg_pointer destination,
                      const xg_shape *shape) {
  FOR_EACH_ELEMENT(kernel, offset, xg_element_count(shape)) {
    xg_keep_rolled(kernel);
    xg_store(kernel, destination, offset, xg_load(kernel, source, offset));
  }
}

static void emit_section(const runner *self, const xg_resident_task *task) {
  xg_kernel *kernel = self->emitter->kernel;
  xg_pointer *buffers = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_pointer, task->storages.count + 1);
  for (int i = 0; i < task->storages.count; i++)
    buffers[i] = self->pointers[task->storages.items[i]];
  buffers[task->storages.count] = self->emitter->cancellation;  // For a loop within this one.
  XG_FOR(kernel, block, xg_s32(kernel, 0), xg_s32(kernel, task->section->blocks), 1) {
    xg_keep_rolled(kernel);
    xg_emit_section(kernel, task->section, block, buffers);
    // The next block reuses this one's shared memory.
    if (task->section->blocks > 1 && task->section->heroes.count > 0) xg_barrier(kernel);
  }
}

static void emit_tasks(const runner *self, xg_resident_tasks tasks) {
  xg_kernel *kernel = self->emitter->kernel;
  for (int i = 0; i < tasks.count; i++) {
    const xg_resident_task *task = &tasks.items[i];
    const int *storages = task->storages.items;
    if (task->section) {
      emit_section(self, task);
    } else {
      emit_copy(kernel, self->pointers[storages[0]], self->pointers[storages[1]],
                self->config->storages.items[storages[0]].shape);
    }
    if (task->needs_barrier) xg_barrier(kernel);
  }
}

// Every thread must have read the predicate before any changes it.
static xg_value emit_condition(const runner *self) {
  xg_kernel *kernel = self->emitter->kernel;
  emit_tasks(self, self->config->condition);
  xg_value predicate = xg_load(kernel, self->pointers[self->config->predicate], xg_s32(kernel, 0));
  xg_barrier(kernel);
  return predicate;
}

// Whether to make the trip of this number.
static xg_value emit_goes_on(const runner *self, xg_value trip) {
  xg_kernel *kernel = self->emitter->kernel;
  const xg_tiled_loop *loop = &self->config->loop;
  xg_variable goes_on = xg_declare(
      kernel, loop->condition ? emit_condition(self)
                              : xg_compare_integer(kernel, XG_LT, trip, loop->trip_count));
  XG_IF(kernel, xg_is_time_to_poll(kernel, trip)) {
    XG_IF(kernel, xg_poll_host_flag(kernel, self->emitter->cancellation)) {
      xg_write(kernel, goes_on, xg_integer(kernel, XG_PRED, 0));
    }
  }
  return xg_read(kernel, goes_on);
}

static void emit_cancellable_trips(const runner *self) {
  xg_kernel *kernel = self->emitter->kernel;
  xg_variable trip = xg_declare(kernel, xg_first_trip(kernel, self->config->loop.trip_count));
  XG_WHILE(kernel, emit_goes_on(self, xg_read(kernel, trip))) {
    emit_tasks(self, self->config->body);
    xg_write(kernel, trip, xg_add_integer(kernel, xg_read(kernel, trip), 1));
  }
}

static void emit_counted_trips(const runner *self) {
  xg_kernel *kernel = self->emitter->kernel;
  int64_t count = self->config->loop.trip_count;
  xg_type type = xg_index_type(count);
  XG_FOR(kernel, trip, xg_integer(kernel, type, 0), xg_integer(kernel, type, count), 1) {
    (void)trip;
    xg_keep_rolled(kernel);
    emit_tasks(self, self->config->body);
  }
}

static xg_pointer place_storage(xg_elemental *emitter, const xg_instruction *fusion, int number,
                                const xg_storage *storage, int64_t *scratch_used) {
  xg_kernel *kernel = emitter->kernel;
  if (storage->place == XG_STORAGE_SHARED)
    return xg_shared_array(kernel, storage->shape->type, xg_element_count(storage->shape));
  if (storage->place == XG_STORAGE_OPERAND)
    return xg_buffer_of(
        emitter, xg_input_behind_reshapes(emitter->section, fusion->operands[number])->instruction);
  const xg_pointer *result = xg_result_buffer(emitter, fusion, number);
  if (result) return *result;
  xg_pointer scratch =
      xg_advance(kernel, emitter->scratch, xg_integer(kernel, XG_S64, *scratch_used));
  *scratch_used += xg_round_up(xg_shape_bytes(storage->shape), XG_VECTOR_BYTES);
  return xg_retype(scratch, storage->shape->type);
}

// The first cut is the innermost, so that neighbouring blocks touch neighbouring memory.
static xg_expression *find_starts(xg_elemental *emitter, const xg_resident_config *config) {
  xg_algebra *algebra = emitter->algebra;
  xg_expression *starts = XG_NEW_ARRAY(algebra->arena, xg_expression, config->loop.cuts.count);
  xg_expression rest = xg_bind(emitter, emitter->block, config->tiles);
  for (int i = 0; i < config->loop.cuts.count; i++) {
    xg_loop_cut cut = config->loop.cuts.items[i];
    int64_t count = xg_ceil_divide(cut.size, cut.tile);
    starts[i] =
        xg_clamp_below(algebra, xg_affine(algebra, xg_modulo(algebra, rest, count), cut.tile, 0),
                       cut.size - cut.tile + 1);
    rest = xg_quotient(algebra, rest, count);
  }
  return starts;
}

// From an offset in the block's share of an element of the state to one in the whole array.
static xg_expression whole_offset(const runner *self, int element, const xg_shape *tile,
                                  xg_value offset) {
  xg_algebra *algebra = self->emitter->algebra;
  const xg_tiled_loop *loop = &self->config->loop;
  xg_index index = xg_delinearize(algebra, xg_bind(self->emitter, offset, xg_element_count(tile)),
                                  xg_dimensions(tile));
  for (int i = 0; i < index.rank && loop->cuts.count > 0; i++) {
    int cut = loop->state_cuts[element][i];
    if (cut != XG_NO_CUT) index.at[i] = xg_scale_add(algebra, self->starts[cut], 1, index.at[i]);
  }
  return xg_linearize(algebra, index, xg_dimensions(loop->whole_state->tuple[element]));
}

// Fills the block's share of an element from the operand, or with `result`, copies it there.
static void emit_transfer(const runner *self, const xg_instruction *fusion, int element,
                          const xg_pointer *result) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_shape *tile = xg_state_tile(xg_kernel_arena(kernel), &self->config->loop, element);
  FOR_EACH_ELEMENT(kernel, offset, xg_element_count(tile)) {
    xg_keep_rolled(kernel);
    xg_expression whole = whole_offset(self, element, tile, offset);
    xg_value outside = xg_materialize(emitter, whole, 0, xg_index_type(whole->high + 1));
    xg_value inside =
        self->config->storages.items[element].place == XG_STORAGE_SHARED ? offset : outside;
    if (result) {
      xg_store(kernel, *result, outside, xg_load(kernel, self->pointers[element], inside));
    } else {
      xg_store(kernel, self->pointers[element], inside,
               xg_value_at_offset(emitter, fusion->operands[element], whole).values[0]);
    }
  }
}

static void emit_constants(const runner *self, int first_start) {
  xg_kernel *kernel = self->emitter->kernel;
  for (int i = 0; i < self->config->loop.cuts.count; i++)
    xg_store(kernel, self->pointers[first_start + i], xg_s32(kernel, 0),
             xg_materialize(self->emitter, self->starts[i], 0, XG_S64));
  for (int i = 0; i < self->config->storages.count; i++) {
    const xg_literal *constant = self->config->storages.items[i].constant;
    for (int64_t j = 0; constant && j < xg_element_count(constant->shape); j++)
      xg_store(kernel, self->pointers[i], xg_s32(kernel, j), xg_constant(kernel, constant, j));
  }
}

static void emit_initial_state(const runner *self, const xg_instruction *fusion) {
  xg_elemental *emitter = self->emitter;
  int64_t scratch_used = 0;
  for (int i = 0; i < self->config->storages.count; i++) {
    const xg_storage *storage = &self->config->storages.items[i];
    self->pointers[i] = place_storage(emitter, fusion, i, storage, &scratch_used);
    if (i < fusion->operand_count && storage->place != XG_STORAGE_OPERAND)
      emit_transfer(self, fusion, i, NULL);
  }
  XG_IF(emitter->kernel, xg_emit_is_zero(emitter, emitter->thread)) {
    emit_constants(self, fusion->operand_count);
  }
  xg_barrier(emitter->kernel);
}

static void emit_resident(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  const xg_instruction *fusion = section->heroes.items[0]->instruction;
  const xg_resident_config *config = xg_resident_config_of(fusion);
  runner self = {emitter, config,
                 XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_pointer, config->storages.count),
                 find_starts(emitter, config)};
  emit_initial_state(&self, fusion);
  if (section->is_cancellable)
    emit_cancellable_trips(&self);
  else
    emit_counted_trips(&self);
  for (int i = 0; i < fusion->operand_count; i++) {
    const xg_pointer *result = xg_result_buffer(emitter, fusion, i);
    if (result && config->storages.items[i].place != XG_STORAGE_RESULT)
      emit_transfer(&self, fusion, i, result);
  }
}

const xg_family xg_resident_family = {.name = "resident",
                                      .owns = owns_loop,
                                      .configure = configure_resident,
                                      .emit = emit_resident,
                                      .stands_alone = true};
