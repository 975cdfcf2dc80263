// What collectives ask of a plan: one order, tables of their groups, and addresses that never move.
//
// A collective is captured once, by all devices together, so it cannot follow the caller's buffers
// as a kernel does. Buffer assignment keeps its arrays out of those where it has the choice. An
// argument or a result itself is copied through a staging area, which all collectives share.
#include "core/text/devices.h"
#include "gpu/kernels/library/library.h"
#include "gpu/planning/scheduling.h"

bool xg_flow_communicates(const xg_flow *flow) {
  for (int i = 0; i < flow->nodes.count; i++)
    if (flow->nodes.items[i]->facts->communicates) return true;
  return false;
}

static bool is_captured_collective(const xg_flow_node *node) {
  const xg_instruction *step = node->instruction;
  return step && xg_is_collective(step) && step->opcode != XG_OPCODE_RAGGED_ALL_TO_ALL;
}

// A loop's scratch is the temporary memory of the collectives inside it.
bool xg_is_communicated(const xg_flow_value *value) {
  const xg_flow_node *producer = value->producer;
  bool is_used = is_captured_collective(producer) ||
                 (producer->facts->communicates && value == producer->scratch);
  for (int i = 0; !is_used && i < value->uses.count; i++)
    is_used = is_captured_collective(value->uses.items[i]->node);
  return is_used;
}

void xg_order_collectives(const xg_flow *flow, const xg_schedule *schedule) {
  xg_flow_node *last = NULL;
  for (int i = 0; i < flow->nodes.count; i++) {
    xg_flow_node *node = schedule->order[i];
    if (!node->facts->communicates) continue;
    if (last) xg_add_edge(flow, last, node);
    last = node;
  }
}

static int64_t bytes_if_callers(const xg_flow *flow, const xg_flow_value *value) {
  bool is_callers = value->first->input >= 0 || xg_last_access(value->first->last) == flow->exit;
  return is_callers ? xg_round_up(value->bytes, XG_BUFFER_ALIGNMENT) : 0;
}

int64_t xg_staging_bytes(const xg_flow *flow) {
  int64_t most = 0;
  for (int i = 0; i < flow->nodes.count; i++) {
    const xg_flow_node *node = flow->nodes.items[i];
    int64_t bytes = 0;
    for (int j = 0; is_captured_collective(node) && j < node->operand_count; j++)
      bytes += bytes_if_callers(flow, node->operands[j].value) +
               bytes_if_callers(flow, node->outputs.items[j]);
    most = xg_max(most, bytes);
  }
  return most ? most + XG_BUFFER_ALIGNMENT : 0;
}

static xg_plan_sharding *describe_shardings(xg_arena *arena, xg_sharded_array_vector arrays) {
  xg_plan_sharding *shardings = XG_NEW_ARRAY(arena, xg_plan_sharding, arrays.count);
  for (int i = 0; i < arrays.count; i++) {
    xg_text text = {0};
    xg_print_sharding(&text, arrays.items[i].sharding);
    const xg_shape *whole = arrays.items[i].whole;
    shardings[i] = (xg_plan_sharding){xg_array_shape(arena, whole->type, xg_dimensions(whole)),
                                      xg_arena_printf(arena, "%s", xg_text_string(&text))};
    xg_text_release(&text);
  }
  return shardings;
}

xg_plan_distribution *xg_describe_distribution(const xg_module *module) {
  if (xg_count_devices(module) == 1) return NULL;
  const xg_distribution *devices = module->distribution;
  assert(devices->arguments.count == module->entry->parameters.count &&
         devices->results.count == xg_result_count(module->entry->root->shape));
  xg_plan_distribution distribution = {
      devices->replica_count, devices->partition_count,
      .arguments = describe_shardings(module->arena, devices->arguments),
      .results = describe_shardings(module->arena, devices->results)};
  return xg_arena_copy(module->arena, &distribution, sizeof distribution);
}

static xg_plan_grouping list_ranks(xg_arena *arena, const xg_instruction *collective) {
  const xg_device_array *groups = collective->attributes.collective.groups;
  bool is_permute = collective->opcode == XG_OPCODE_COLLECTIVE_PERMUTE;
  xg_plan_grouping grouping = {
      .rank_count = is_permute ? collective->dimensions.count : (int)xg_devices_in(groups),
      .group_size = is_permute ? 2 : (int)groups->sizes.items[1]};
  grouping.ranks = XG_NEW_ARRAY(arena, int, grouping.rank_count);
  for (int i = 0; i < grouping.rank_count; i++)
    grouping.ranks[i] =
        (int)(is_permute ? collective->dimensions.items[i] : xg_device_at(groups, i));
  return grouping;
}

// Groups are known by their text, which stays short however many devices there are.
static int find_grouping(xg_collective_writer *writer, const xg_instruction *collective) {
  xg_text key = {0};
  if (collective->opcode == XG_OPCODE_COLLECTIVE_PERMUTE)
    xg_print_pairs(&key, collective->dimensions);
  else
    xg_print_groups(&key, collective->attributes.collective.groups);
  void **slot = xg_map_slot(writer->arena, &writer->groupings_by_key, key.data, key.length);
  xg_text_release(&key);
  if (*slot) return *(const int *)*slot;
  *slot = xg_arena_copy(writer->arena, &writer->groupings.count, sizeof(int));
  XG_PUSH(writer->arena, &writer->groupings, list_ranks(writer->arena, collective));
  writer->plan->distribution->groupings = writer->groupings.items;
  writer->plan->distribution->grouping_count = writer->groupings.count;
  return writer->groupings.count - 1;
}

// Its time is part of the collective's.
static xg_step copy_step(xg_arena *arena, const xg_step *collective, xg_slice from, xg_slice to) {
  xg_slice buffers[] = {from, to};
  return (xg_step){
      .kind = XG_STEP_COPY,
      .stream = collective->stream,
      .name = xg_arena_printf(arena, "%s_staging", collective->name),
      .source = collective->source,
      .buffers = XG_COPY_ARRAY(arena, buffers, 2),
      .buffer_count = 2,
      .cost = {.bytes = 2 * (double)from.size, .utilization = collective->cost.utilization}};
}

void xg_write_collective(xg_collective_writer *writer, const xg_instruction *collective,
                         xg_step step, xg_step_vector *steps) {
  step.collective.grouping = find_grouping(writer, collective);
  xg_step_vector copies_out = {0};
  int64_t offset = writer->staging_offset;
  for (int i = 0; collective->opcode != XG_OPCODE_RAGGED_ALL_TO_ALL && i < step.buffer_count; i++) {
    xg_slice callers = step.buffers[i];
    if (callers.space != XG_SPACE_ARGUMENT && callers.space != XG_SPACE_RESULT) continue;
    xg_slice staged = step.buffers[i] =
        (xg_slice){.space = XG_SPACE_TEMPORARY, .offset = offset, .size = callers.size};
    writer->plan->temporary_bytes = xg_max(writer->plan->temporary_bytes, offset + staged.size);
    offset += xg_round_up(staged.size, XG_BUFFER_ALIGNMENT);
    if (i < collective->operand_count)
      XG_PUSH(writer->arena, steps, copy_step(writer->arena, &step, callers, staged));
    else
      XG_PUSH(writer->arena, &copies_out, copy_step(writer->arena, &step, staged, callers));
  }
  XG_PUSH(writer->arena, steps, step);
  for (int i = 0; i < copies_out.count; i++) XG_PUSH(writer->arena, steps, copies_out.items[i]);
}
