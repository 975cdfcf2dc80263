// Where each array of a resident loop lives, and what the block does on each trip.
#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/elemental/elemental.h"
#include "gpu/kernels/library/library.h"
#include "gpu/kernels/loop/resident.h"

enum {

  MAX_SHARED_BYTES = 44 << 10,
  LARGEST_CONSTANT = 256,  // Elements, each stored by an instruction.
  BLOCKS_PER_LAUNCH = 6,   // What one block gets through in the time of a launch.
  MAX_WEIGHT = 6000,
  BLOCKS_PER_MULTIPROCESSOR = 4,
  // One block fills the arrays that stay in global memory, so they must not dwarf the loop.
  FILLED_BYTES_PER_TRIP = 4 << 10,
  LEAST_FILLED_BYTES = 256 << 10,
};

static const double task_seconds = 0.1e-6;

typedef struct {
  xg_arena *arena;
  xg_resident_plan *plan;
  xg_resident_tasks *tasks;
  int **results;  // By id: the storage of each result.
  int64_t shared_bytes;
} planner;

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

static int add_storage(planner *self, const xg_shape *shape, const xg_literal *constant) {
  XG_PUSH(self->arena, &self->plan->storages, (xg_storage){shape, XG_STORAGE_SHARED, constant});
  return self->plan->storages.count - 1;
}

static int add_copy(planner *self, int source, int destination) {
  xg_resident_task task = {0};
  if (destination < 0)
    destination = add_storage(self, self->plan->storages.items[source].shape, NULL);
  XG_PUSH(self->arena, &task.storages, source);
  XG_PUSH(self->arena, &task.storages, destination);
  XG_PUSH(self->arena, self->tasks, task);
  return destination;
}

static void add_barrier(planner *self) {
  if (self->tasks->count > 0) self->tasks->items[self->tasks->count - 1].needs_barrier = true;
}

static int storage_of(const planner *self, const xg_instruction *array) {
  return self->results[array->id][0];
}

// Whether an array has a name that this step does not consume. Steps come in any order here.
static bool has_other_users(const xg_instruction *array) {
  while (array->opcode == XG_OPCODE_BITCAST && array->use_count == 1) array = array->operands[0];
  return array->use_count > 1 || array->opcode == XG_OPCODE_CONSTANT;
}

static int output_storage(planner *self, const xg_instruction *fusion, int output,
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

static bool add_fusion(planner *self, const xg_instruction *fusion, bool may_update) {
  int *outputs = self->results[fusion->id];
  for (int i = 0; i < xg_result_count(fusion->shape); i++)
    outputs[i] = output_storage(self, fusion, i, may_update);
  xg_section_vector sections = xg_plan_fusion(self->arena, self->plan->loop.share, fusion);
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
    self->plan->blocks += section->blocks;
    self->plan->weight += xg_section_weight(section);
    self->shared_bytes += section->shared_bytes;
  }
  add_barrier(self);
  self->plan->launches++;
  return true;
}

static bool add_instruction(planner *self, const xg_instruction *instruction, bool may_update) {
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
static int *add_part(planner *self, const xg_computation *part, xg_resident_tasks *tasks) {
  self->tasks = tasks;
  self->results = XG_NEW_ARRAY(self->arena, int *, part->instructions.count);
  xg_count_uses(part);
  XG_EACH(instruction, part) {
    if (!add_instruction(self, instruction, tasks == &self->plan->body)) return NULL;
  }
  return self->results[part->root->id];
}

// A value that sits in another element's place is set aside first, since that may be overwritten.
static void carry_state(planner *self, int *next, int count) {
  for (int i = 0; i < count; i++)
    if (next[i] != i && next[i] < count) next[i] = add_copy(self, next[i], -1);
  add_barrier(self);
  for (int i = 0; i < count; i++)
    if (next[i] != i) add_copy(self, next[i], i);
  add_barrier(self);
}

static bool is_written(const xg_resident_plan *plan, int storage, bool *out_by_copy) {
  bool written = false;
  for (int i = 0; i < plan->body.count; i++) {
    const xg_resident_task *task = &plan->body.items[i];
    for (int j = task->section ? task->section->inputs.count : 1; j < task->storages.count; j++) {
      written |= task->storages.items[j] == storage;
      *out_by_copy |= task->storages.items[j] == storage && !task->section;
    }
  }
  return written;
}

// Each block fills its share of a large array before it updates it, so no two may have the same.
static bool can_update_in_memory(planner *self, int element) {
  const xg_resident_plan *plan = self->plan;
  int64_t bytes = xg_shape_bytes(xg_state_tile(self->arena, &plan->loop, element));
  if (xg_shape_bytes(plan->storages.items[element].shape) / bytes != plan->tiles) return false;
  return bytes <= LEAST_FILLED_BYTES || bytes / FILLED_BYTES_PER_TRIP <= plan->loop.trip_count;
}

static bool place_storages(planner *self, int state_count) {
  xg_resident_plan *plan = self->plan;
  for (int i = 0; i < plan->storages.count; i++) {
    xg_storage *storage = &plan->storages.items[i];
    int64_t bytes = xg_shape_bytes(storage->shape);
    if (bytes == 0) return false;
    if (bytes <= XG_LARGEST_SHARED_STATE) {
      self->shared_bytes += xg_round_up(bytes, XG_VECTOR_BYTES);
      continue;
    }
    bool is_copied = false, is_changed = is_written(plan, i, &is_copied);
    if (i >= state_count || is_copied) return false;
    storage->place = is_changed ? XG_STORAGE_RESULT : XG_STORAGE_OPERAND;
    if (is_changed && !can_update_in_memory(self, i)) return false;
  }
  plan->shared_bytes = self->shared_bytes;
  return plan->shared_bytes <= MAX_SHARED_BYTES;
}

// As launches, a trip would read and write all the state that it changes.
static bool beats_launches(const xg_target *target, const xg_resident_plan *plan) {
  const xg_shape *state = plan->loop.whole_state;
  if (plan->tiles == 1)
    return plan->blocks <= (int64_t)BLOCKS_PER_LAUNCH * plan->launches + state->tuple_count;
  double bytes = 0;
  for (int i = 0; i < state->tuple_count; i++) {
    bool is_copied = false;
    if (plan->storages.items[i].place == XG_STORAGE_SHARED)
      bytes += (1 + is_written(plan, i, &is_copied)) * (double)xg_shape_bytes(state->tuple[i]);
  }
  return plan->trip_seconds <
         plan->launches * target->launch_seconds + bytes / target->bytes_per_second;
}

xg_resident_plan *xg_plan_resident_loop(xg_arena *arena, const xg_target *target,
                                        xg_tiled_loop loop) {
  xg_resident_plan *plan = XG_NEW(arena, xg_resident_plan);
  *plan = (xg_resident_plan){.loop = loop, .tiles = 1};
  for (int i = 0; i < loop.cuts.count; i++)
    plan->tiles *= xg_ceil_divide(loop.cuts.items[i].size, loop.cuts.items[i].tile);
  planner self = {.arena = arena, .plan = plan};
  const xg_shape *state = loop.body->root->shape;
  for (int i = 0; i < state->tuple_count; i++) add_storage(&self, state->tuple[i], NULL);
  if (loop.condition) {
    const int *verdict = add_part(&self, loop.condition, &plan->condition);
    if (!verdict) return NULL;
    plan->verdict = verdict[0];
  }
  int *next = add_part(&self, loop.body, &plan->body);
  if (!next) return NULL;
  carry_state(&self, next, state->tuple_count);
  int64_t waves =
      xg_ceil_divide(plan->tiles, (int64_t)BLOCKS_PER_MULTIPROCESSOR * target->multiprocessors);
  plan->trip_seconds = (double)waves * (double)(plan->blocks + 1) * task_seconds;
  bool fits = plan->tiles <= INT32_MAX && plan->weight <= MAX_WEIGHT &&
              place_storages(&self, state->tuple_count);
  return fits && beats_launches(target, plan) ? plan : NULL;
}
