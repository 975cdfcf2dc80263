// Writes the plan's sequences from the schedules, callers first, since only the caller knows where
// a routine's inputs, outputs and temporary memory really lie.
#include <string.h>

#include "gpu/planning/scheduling.h"

typedef struct pooled_constant {
  const void *data;
  int64_t offset, size;
  struct pooled_constant *next;  // With the same hash.
} pooled_constant;

typedef struct {
  xg_planner *planner;
  xg_arena *arena;  // The plan's.
  xg_kernel_set *kernels;
  xg_plan *plan;
  xg_map constants_by_hash;
  XG_VECTOR(pooled_constant *) constants;
  xg_collective_writer collectives;
} plan_writer;

// What the caller provides.
typedef struct {
  const xg_slice *inputs, *outputs;
  xg_slice temporary;
} frame;

static xg_slice reserve(xg_space space, int64_t *used_bytes, int64_t size) {
  int64_t offset = xg_round_up(*used_bytes, XG_BUFFER_ALIGNMENT);
  *used_bytes = offset + size;
  return (xg_slice){.space = space, .offset = offset, .size = size};
}

static xg_slice pool_constant(plan_writer *writer, const void *data, int64_t size) {
  xg_arena *arena = writer->planner->arena;
  uint64_t hash = xg_hash_bytes(data, (size_t)size);
  void **first = xg_map_slot(arena, &writer->constants_by_hash, &hash, sizeof hash);
  for (const pooled_constant *known = *first; known; known = known->next)
    if (known->size == size && memcmp(known->data, data, (size_t)size) == 0)
      return (xg_slice){.space = XG_SPACE_CONSTANT, .offset = known->offset, .size = size};
  xg_slice slice = reserve(XG_SPACE_CONSTANT, &writer->plan->constant_bytes, size);
  pooled_constant added = {data, slice.offset, size, *first};
  *first = xg_arena_copy(arena, &added, sizeof added);
  XG_PUSH(arena, &writer->constants, *first);
  return slice;
}

static xg_slice reserve_rank(xg_plan *plan) {
  xg_slice *rank = &plan->distribution->rank;
  if (rank->size == 0) *rank = reserve(XG_SPACE_CONSTANT, &plan->constant_bytes, sizeof(uint32_t));
  return *rank;
}

static xg_status write_constants(plan_writer *writer) {
  xg_plan *plan = writer->plan;
  if (plan->constant_bytes == 0) return XG_OK;
  char *pool = xg_arena_try_allocate(writer->arena, (size_t)plan->constant_bytes);
  if (!pool)
    return xg_fail(XG_CAUSE_MEMORY, "the host lacks memory for %lld bytes of constants",
                   (long long)plan->constant_bytes);
  for (int i = 0; i < writer->constants.count; i++) {
    const pooled_constant *constant = writer->constants.items[i];
    memcpy(pool + constant->offset, constant->data, (size_t)constant->size);
  }
  plan->constants = pool;
  return XG_OK;
}

// A stretch of a routine's address space, and the caller's memory behind it.
typedef struct {
  int64_t address;
  xg_slice slice;
} region;

static int by_address(const void *left, const void *right) {
  int64_t difference = ((const region *)left)->address - ((const region *)right)->address;
  return (difference > 0) - (difference < 0);
}

static const region *map_regions(xg_arena *arena, const xg_scheduled_routine *scheduled,
                                 frame memory) {
  const xg_flow *flow = scheduled->flow;
  region *regions = XG_NEW_ARRAY(arena, region, flow->slots.count + 1);
  for (int i = 0; i < flow->slots.count; i++)
    regions[i] = (region){scheduled->assignment.slot_addresses[i],
                          memory.outputs[xg_output_of_slot(flow, &flow->slots.items[i])]};
  regions[flow->slots.count] = (region){scheduled->assignment.temporary_address, memory.temporary};
  qsort(regions, (size_t)flow->slots.count, sizeof *regions, by_address);
  return regions;
}

static xg_slice slice_at(const region *regions, int last_region, int64_t address, int64_t size) {
  int low = 0, high = last_region;
  while (low < high) {
    int middle = high - (high - low) / 2;
    if (regions[middle].address <= address)
      low = middle;
    else
      high = middle - 1;
  }
  xg_slice slice = regions[low].slice;
  assert(address - regions[low].address + size <= slice.size);
  slice.offset += address - regions[low].address;
  slice.size = size;
  return slice;
}

// By value.
static const xg_slice *locate_values(plan_writer *writer, const xg_scheduled_routine *scheduled,
                                     frame memory) {
  const xg_flow *flow = scheduled->flow;
  const region *regions = map_regions(writer->planner->arena, scheduled, memory);
  xg_slice *slices = XG_NEW_ARRAY(writer->planner->arena, xg_slice, flow->values.count);
  for (int i = 0; i < flow->values.count; i++) {
    const xg_flow_value *value = flow->values.items[i];
    if (value->bytes == 0) continue;
    if (value->constant)
      slices[i] = pool_constant(writer, value->constant->data, value->bytes);
    else if (value->is_rank)
      slices[i] = reserve_rank(writer->plan);
    else if (value->is_read_only)
      slices[i] = memory.inputs[value->input];
    else
      slices[i] =
          slice_at(regions, flow->slots.count, scheduled->assignment.addresses[i], value->bytes);
  }
  return slices;
}

static xg_step_buffers gather_buffers(plan_writer *writer, const xg_flow_node *node,
                                      const xg_slice *slices) {
  xg_slice *operands = XG_NEW_ARRAY(writer->arena, xg_slice, node->operand_count);
  xg_slice *outputs = XG_NEW_ARRAY(writer->arena, xg_slice, node->outputs.count);
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = slices[node->operands[i].value->index];
  for (int i = 0; i < node->outputs.count; i++) outputs[i] = slices[node->outputs.items[i]->index];
  xg_step_buffers buffers = {.operands = operands, .outputs = outputs};
  if (node->scratch) buffers.scratch = slices[node->scratch->index];
  if (node->facts->counter_bytes > 0)
    buffers.counters =
        reserve(XG_SPACE_COUNTER, &writer->plan->counter_bytes, node->facts->counter_bytes);
  return buffers;
}

static void set_buffers(xg_arena *arena, xg_step *step, int count, const xg_slice *buffers) {
  step->buffers = XG_COPY_ARRAY(arena, buffers, count);
  step->buffer_count = count;
}

static xg_sequence write_sequence(plan_writer *writer, const xg_scheduled_routine *scheduled,
                                  const xg_slice *slices);

static void write_control(plan_writer *writer, const xg_instruction *control,
                          const xg_step_buffers *buffers, xg_step *step) {
  int first_callee = xg_is_counted_loop(control) ? 1 : 0;
  if (control->opcode == XG_OPCODE_CONDITIONAL) {
    step->kind = XG_STEP_CONDITIONAL;
    set_buffers(writer->arena, step, 1, buffers->operands);
  } else if (xg_is_counted_loop(control)) {
    step->kind = XG_STEP_REPEAT;
    step->trip_count = control->attributes.number;
  } else {
    step->kind = XG_STEP_WHILE;
  }
  step->sequences = XG_NEW_ARRAY(writer->arena, xg_sequence, control->called_count);
  for (int i = first_callee; i < control->called_count; i++) {
    const xg_scheduled_routine *callee =
        xg_routine_of(writer->planner, control->called[i])->scheduled;
    frame memory = {buffers->operands + xg_first_input(control, i), buffers->outputs,
                    buffers->scratch};
    const xg_slice *slices = locate_values(writer, callee, memory);
    step->sequences[step->sequence_count++] = write_sequence(writer, callee, slices);
    if (step->kind == XG_STEP_WHILE && i == 0)
      set_buffers(writer->arena, step, 1, &slices[callee->flow->exit->operands[0].value->index]);
  }
}

static xg_step write_step(plan_writer *writer, const xg_flow_node *node, const xg_slice *slices) {
  const xg_instruction *instruction = node->instruction;
  xg_step_buffers buffers = gather_buffers(writer, node, slices);
  xg_step step = {0};
  if (xg_is_control_flow(instruction)) {
    write_control(writer, instruction, &buffers, &step);
  } else if (instruction->opcode == XG_OPCODE_COPY) {
    step.kind = XG_STEP_COPY;
    set_buffers(writer->arena, &step, 2, (xg_slice[]){buffers.operands[0], buffers.outputs[0]});
  } else {
    xg_lower_step(writer->arena, writer->kernels, instruction, &buffers, &step);
  }
  step.name = instruction->name;
  step.source = instruction->source ? instruction->source : "";
  step.cost = node->facts->cost;
  return step;
}

static bool is_launched(const xg_flow_node *node) {
  const xg_instruction *instruction = node->instruction;
  return instruction && (xg_shape_bytes(instruction->shape) > 0 || xg_has_side_effect(instruction));
}

static xg_step event_step(xg_step_kind kind, int stream, int event) {
  const char *name = kind == XG_STEP_WAIT ? "wait" : "record";
  return (xg_step){.kind = kind, .stream = stream, .name = name, .source = "", .event = event};
}

// By position: the event that is recorded after it, or -1.
static const int *number_events(xg_arena *arena, const xg_scheduled_routine *scheduled,
                                int *out_count) {
  int count = scheduled->flow->nodes.count;
  int *events = XG_NEW_ARRAY(arena, int, count);
  for (int position = 0; position < count; position++)
    for (int i = 0; i < scheduled->waits[position].count; i++)
      events[scheduled->waits[position].items[i]] = true;
  for (int i = 0; i < count; i++) events[i] = events[i] ? (*out_count)++ : -1;
  return events;
}

static xg_sequence write_sequence(plan_writer *writer, const xg_scheduled_routine *scheduled,
                                  const xg_slice *slices) {
  xg_sequence sequence = {.stream_count = scheduled->schedule.stream_count};
  const int *events = number_events(writer->planner->arena, scheduled, &sequence.event_count);
  xg_step_vector steps = {0};
  for (int position = 0; position < scheduled->flow->nodes.count; position++) {
    const xg_flow_node *node = scheduled->schedule.order[position];
    int stream = scheduled->schedule.streams[node->index];
    const xg_int_vector *waits = &scheduled->waits[position];
    for (int i = 0; i < waits->count; i++)
      XG_PUSH(writer->arena, &steps, event_step(XG_STEP_WAIT, stream, events[waits->items[i]]));
    if (is_launched(node)) {
      xg_step step = write_step(writer, node, slices);
      step.stream = stream;
      if (step.kind == XG_STEP_COLLECTIVE)
        xg_write_collective(&writer->collectives, node->instruction, step, &steps);
      else
        XG_PUSH(writer->arena, &steps, step);
    }
    if (events[position] >= 0)
      XG_PUSH(writer->arena, &steps, event_step(XG_STEP_RECORD, stream, events[position]));
  }
  sequence.steps = steps.items;
  sequence.step_count = steps.count;
  return sequence;
}

static const xg_slice *whole_arrays(xg_arena *arena, xg_space space, const xg_plan_array *arrays,
                                    int count) {
  xg_slice *slices = XG_NEW_ARRAY(arena, xg_slice, count);
  for (int i = 0; i < count; i++)
    slices[i] = (xg_slice){.space = space, .index = i, .size = xg_shape_bytes(arrays[i].shape)};
  return slices;
}

xg_status xg_lower_schedules(xg_planner *planner, xg_kernel_set *kernels, xg_plan *plan) {
  plan_writer writer = {planner, planner->module->arena, kernels, .plan = plan};
  const xg_scheduled_routine *entry = xg_routine_of(planner, planner->module->entry)->scheduled;
  plan->temporary_bytes = entry->assignment.temporary_bytes;
  writer.collectives = (xg_collective_writer){
      writer.arena, plan,
      .staging_offset = xg_round_up(plan->temporary_bytes, XG_BUFFER_ALIGNMENT)};
  frame memory = {
      whole_arrays(planner->arena, XG_SPACE_ARGUMENT, plan->arguments, plan->argument_count),
      whole_arrays(planner->arena, XG_SPACE_RESULT, plan->results, plan->result_count),
      {.space = XG_SPACE_TEMPORARY, .size = plan->temporary_bytes}};
  plan->main = write_sequence(&writer, entry, locate_values(&writer, entry, memory));
  return write_constants(&writer);
}
