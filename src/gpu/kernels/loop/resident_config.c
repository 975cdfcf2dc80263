// Where each array of a resident loop lives, and what the block does on each trip.
#include <inttypes.h>

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/elemental/elemental.h"
#include "gpu/kernels/library/library.h"
#include "gpu/kernels/loop/resident.h"

enum {
  // Within the 48 KiB that any block may have, and so that four blocks share an H200's 227.
  MAX_SHARED_BYTES = 44 << 10,
  BLOCKS_PER_MULTIPROCESSOR = 4,
  // The rest are judgements, which no GPU has checked.
  LARGEST_CONSTANT = 256,  // Elements, each stored by an instruction.
  BLOCKS_PER_LAUNCH = 6,   // What one block gets through in the time of a launch.
  MAX_WEIGHT = 6000,       // Of all sections together: the budget of code that one has elsewhere.
  // One block fills the arrays that stay in global memory, so they must not dwarf the loop. It was
  // measured to move under 100 GB/s on an H200, so these take at least 40 ns and 2.6 us.
  FILLED_BYTES_PER_TRIP = 4 << 10,
  LEAST_FILLED_BYTES = 256 << 10,
};

typedef struct {
  xg_arena *arena;
  xg_resident_config *config;
  xg_resident_tasks *tasks;
  int **results;  // By id: the storage of each result.
  int64_t shared_bytes;
} assigner;

const xg_shape *xg_tile_shape(xg_arena *arena, const xg_tiled_loop *loop, const xg_shape *whole,
                              const int *cuts) {
  int64_t sizes[XG_MAX_RANK];
  for (int i = 0; i < whole->rank; i++)
    sizes[i] = cuts[i] == XG_NO_CUT ? whole->dimensions[i] : loop->cuts.items[cuts[i]].tile;
  return xg_array_shape(arena, whole->type, (xg_list){whole->rank, sizes});
}

const xg_shape *xg_state_tile(xg_arena *arena, const xg_tiled_loop *loop, int element) {
  const xg_shape *whole = loop->whole_state->tuple[element];
  return loop->cuts.count ? xg_tile_shape(arena, loop, whole, loop->state_cuts[element]) : whole;
}

static int add_storage(assigner *self, const xg_shape *shape, const xg_literal *constant) {
  XG_PUSH(self->arena, &self->config->storages, (xg_storage){shape, XG_STORAGE_SHARED, constant});
  return self->config->storages.count - 1;
}

static int add_copy(assigner *self, int source, int destination) {
  xg_resident_task task = {0};
  if (destination < 0)
    destination = add_storage(self, self->config->storages.items[source].shape, NULL);
  XG_PUSH(self->arena, &task.storages, source);
  XG_PUSH(self->arena, &task.storages, destination);
  XG_PUSH(self->arena, self->tasks, task);
  return destination;
}

static void add_barrier(assigner *self) {
  if (self->tasks->count > 0) self->tasks->items[self->tasks->count - 1].needs_barrier = true;
}

static int storage_of(const assigner *self, const xg_instruction *array) {
  return self->results[array->id][0];
}

// Whether an array has a name that this step does not consume. Steps come in any order here.
static bool has_other_users(const xg_instruction *array) {
  while (array->opcode == XG_OPCODE_BITCAST && array->use_count == 1) array = array->operands[0];
  return array->use_count > 1 || array->opcode == XG_OPCODE_CONSTANT;
}

static int output_storage(assigner *self, const xg_instruction *fusion, int output,
                          bool may_update) {
  xg_list aliases = fusion->attributes.fusion->aliases;
  if (aliases.count == 0 || aliases.items[output] < 0)
    return add_storage(self, xg_result_shape(fusion->shape, output), NULL);
  const xg_instruction *base = fusion->operands[aliases.items[output]];
  if (may_update && !has_other_users(base)) return storage_of(self, base);
  int copy = add_copy(self, storage_of(self, base), -1);
  add_barrier(self);
  return copy;
}

static bool add_fusion(assigner *self, const xg_instruction *fusion, bool may_update) {
  int *outputs = self->results[fusion->id];
  for (int i = 0; i < xg_result_count(fusion->shape); i++)
    outputs[i] = output_storage(self, fusion, i, may_update);
  xg_section_vector sections = xg_sections_of(fusion);
  for (int i = 0; i < sections.count; i++) {
    const xg_section *section = sections.items[i];
    if (section->threads != XG_BLOCK_THREADS || section->scratch_bytes || section->counter_bytes)
      return false;
    if (section->family->owns && section->family != &xg_resident_family) return false;
    xg_resident_task task = {.section = section};
    for (int j = 0; j < section->inputs.count; j++)
      XG_PUSH(
          self->arena, &task.storages,
          storage_of(self,
                     fusion->operands[section->inputs.items[j]->instruction->attributes.number]));
    for (int j = 0; j < section->roots.count; j++) XG_PUSH(self->arena, &task.storages, *outputs++);
    XG_PUSH(self->arena, self->tasks, task);
    self->config->blocks += section->blocks;
    self->config->weight += xg_section_weight(section);
    self->shared_bytes += section->shared_bytes;
  }
  add_barrier(self);
  self->config->launches++;
  return true;
}

static bool add_instruction(assigner *self, const xg_instruction *instruction, bool may_update) {
  int count = xg_result_count(instruction->shape);
  int *results = self->results[instruction->id] = XG_NEW_ARRAY(self->arena, int, count);
  switch (instruction->opcode) {
    case XG_OPCODE_PARAMETER:
      for (int i = 0; i < count; i++) results[i] = i;
      return true;
    case XG_OPCODE_CONSTANT:
      results[0] = add_storage(self, instruction->shape, instruction->attributes.literal);
      return xg_element_count(instruction->shape) <= LARGEST_CONSTANT;
    case XG_OPCODE_GET_TUPLE_ELEMENT:
      results[0] = self->results[instruction->operands[0]->id][instruction->attributes.number];
      return true;
    case XG_OPCODE_BITCAST:
    case XG_OPCODE_TUPLE:
      for (int i = 0; i < count; i++) results[i] = storage_of(self, instruction->operands[i]);
      return true;
    case XG_OPCODE_FUSION:
      return !xg_is_library_step(instruction) && add_fusion(self, instruction, may_update);
    default: return false;
  }
}

// Returns the storage of each result, or NULL.
static int *add_part(assigner *self, const xg_computation *part, xg_resident_tasks *tasks) {
  self->tasks = tasks;
  self->results = XG_NEW_ARRAY(self->arena, int *, part->instructions.count);
  xg_count_uses(part);
  XG_EACH(instruction, part) {
    if (!add_instruction(self, instruction, tasks == &self->config->body)) return NULL;
  }
  return self->results[part->root->id];
}

// A value that sits in another element's place is set aside first, since that may be overwritten.
static void carry_state(assigner *self, int *next, int count) {
  for (int i = 0; i < count; i++)
    if (next[i] != i && next[i] < count) next[i] = add_copy(self, next[i], -1);
  add_barrier(self);
  for (int i = 0; i < count; i++)
    if (next[i] != i) add_copy(self, next[i], i);
  add_barrier(self);
}

static bool is_written(const xg_resident_config *config, int storage, bool *out_by_copy) {
  bool written = false;
  for (int i = 0; i < config->body.count; i++) {
    const xg_resident_task *task = &config->body.items[i];
    for (int j = task->section ? task->section->inputs.count : 1; j < task->storages.count; j++) {
      written |= task->storages.items[j] == storage;
      *out_by_copy |= task->storages.items[j] == storage && !task->section;
    }
  }
  return written;
}

// Each block fills its share of a large array before it updates it, so no two may have the same.
static bool can_update_in_memory(assigner *self, int element) {
  const xg_resident_config *config = self->config;
  int64_t bytes = xg_shape_bytes(xg_state_tile(self->arena, &config->loop, element));
  if (xg_shape_bytes(config->storages.items[element].shape) / bytes != config->tiles) return false;
  return bytes <= LEAST_FILLED_BYTES || bytes / FILLED_BYTES_PER_TRIP <= config->loop.trip_count;
}

static bool place_storages(assigner *self, int state_count) {
  xg_resident_config *config = self->config;
  for (int i = 0; i < config->storages.count; i++) {
    xg_storage *storage = &config->storages.items[i];
    int64_t bytes = xg_shape_bytes(storage->shape);
    if (bytes == 0) return false;
    if (bytes <= XG_LARGEST_SHARED_STATE) {
      self->shared_bytes += xg_round_up(bytes, XG_VECTOR_BYTES);
      continue;
    }
    bool is_copied = false, is_changed = is_written(config, i, &is_copied);
    if (i >= state_count || is_copied) return false;
    storage->place = is_changed ? XG_STORAGE_RESULT : XG_STORAGE_OPERAND;
    if (is_changed && !can_update_in_memory(self, i)) return false;
  }
  config->shared_bytes = self->shared_bytes;
  return config->shared_bytes <= MAX_SHARED_BYTES;
}

// As launches, a trip would move through memory all that its sections read and write.
static bool beats_launches(const xg_target *target, const xg_resident_config *config) {
  if (config->tiles == 1)
    return config->blocks <=
           (int64_t)BLOCKS_PER_LAUNCH * config->launches + config->loop.whole_state->tuple_count;
  double bytes = 0;
  for (int i = 0; i < config->body.count; i++)
    if (config->body.items[i].section)
      bytes += config->body.items[i].section->cost.bytes * (double)config->tiles;
  return config->trip_seconds <
         (config->launches - 1) * xg_streaming_seconds(target, 0) +
             xg_streaming_seconds(target, bytes) +
             (config->loop.condition ? target->costs->while_trip_seconds : 0);
}

static void print_config(xg_text *text, const xg_backend_config *base) {
  const xg_resident_config *config = (const xg_resident_config *)base;
  xg_text_printf(text, ",\"tiles\":%" PRId64 ",\"tile\":[", config->tiles);
  for (int i = 0; i < config->loop.cuts.count; i++)
    xg_text_printf(text, "%s%" PRId64, i ? "," : "", config->loop.cuts.items[i].tile);
  xg_text_append(text, "]");
}

const xg_resident_config *xg_resident_config_of(const xg_instruction *hero) {
  return xg_config_of(hero->attributes.fusion, print_config);
}

xg_resident_config *xg_configure_resident_loop(xg_arena *arena, const xg_target *target,
                                               xg_tiled_loop loop) {
  xg_resident_config *config = XG_NEW(arena, xg_resident_config);
  *config = (xg_resident_config){.base = {print_config}, .loop = loop, .tiles = 1};
  for (int i = 0; i < loop.cuts.count; i++)
    config->tiles *= xg_ceil_divide(loop.cuts.items[i].size, loop.cuts.items[i].tile);
  assigner self = {.arena = arena, .config = config};
  const xg_shape *state = loop.body->root->shape;
  for (int i = 0; i < state->tuple_count; i++) add_storage(&self, state->tuple[i], NULL);
  if (loop.condition) {
    const int *predicate = add_part(&self, loop.condition, &config->condition);
    if (!predicate) return NULL;
    config->predicate = predicate[0];
  }
  int *next = add_part(&self, loop.body, &config->body);
  if (!next) return NULL;
  carry_state(&self, next, state->tuple_count);
  int64_t waves =
      xg_ceil_divide(config->tiles, (int64_t)BLOCKS_PER_MULTIPROCESSOR * target->multiprocessors);
  config->trip_seconds =
      (double)waves * (double)(config->blocks + 1) * target->costs->block_phase_seconds;
  bool fits = config->tiles <= INT32_MAX && config->weight <= MAX_WEIGHT &&
              place_storages(&self, state->tuple_count);
  return fits && beats_launches(target, config) ? config : NULL;
}
