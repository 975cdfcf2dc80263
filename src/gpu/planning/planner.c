#include "gpu/planning/planner.h"

#include <math.h>

#include "gpu/planning/scheduling.h"

static xg_interface separate_buffers(xg_arena *arena, const xg_computation *computation) {
  xg_interface interface = {.output_count = xg_result_count(computation->root->shape)};
  for (int i = 0; i < computation->parameters.count; i++)
    interface.input_count += xg_result_count(computation->parameters.items[i]->shape);
  interface.donations = XG_NEW_ARRAY(arena, int, interface.input_count);
  for (int i = 0; i < interface.input_count; i++) interface.donations[i] = -1;
  interface.stays = XG_NEW_ARRAY(arena, bool, interface.output_count);
  return interface;
}

xg_routine *xg_routine_of(xg_planner *planner, xg_computation *computation) {
  void **slot = xg_map_slot(planner->arena, &planner->routines, &computation->id, sizeof(int));
  if (!*slot) {
    xg_routine routine = {computation, separate_buffers(planner->arena, computation), NULL};
    *slot = xg_arena_copy(planner->arena, &routine, sizeof routine);
  }
  return *slot;
}

int xg_first_input(const xg_instruction *control, int callee) {
  if (control->opcode == XG_OPCODE_WHILE) return 0;
  int first = 0;
  for (int i = 0; i <= callee; i++) first += xg_result_count(control->operands[i]->shape);
  return first;
}

static xg_step_facts describe_copy(const xg_target *target, const xg_instruction *copy) {
  double bytes = (double)xg_shape_bytes(copy->shape);
  double filling_bytes =
      (double)target->multiprocessors * target->threads_per_multiprocessor * XG_VECTOR_BYTES;
  xg_step_cost cost = {
      .seconds = xg_streaming_seconds(target, 2 * bytes),
      .bytes = 2 * bytes,
      .utilization = fmin(1, fmax(1.0 / target->multiprocessors, bytes / filling_bytes)),
  };
  return (xg_step_facts){.cost = cost, .destroyed_operand = -1};
}

// Callees never run at once, so they share one scratch block. Nothing overlaps with them.
static xg_step_facts describe_control(xg_planner *planner, const xg_instruction *control) {
  xg_step_facts facts = {.destroyed_operand = -1, .cost.utilization = 1};
  for (int i = 0; i < control->called_count; i++) {
    const xg_routine *callee = xg_routine_of(planner, control->called[i]);
    int first_input = xg_first_input(control, i);
    for (int input = 0; input < callee->interface.input_count; input++) {
      int output = callee->interface.donations[input];
      if (output < 0) continue;
      XG_PUSH(planner->arena, &facts.sharing,
              (xg_sharing_rule){output, first_input + input, XG_SHARING_REQUIRED});
    }
    if (!callee->scheduled) continue;
    facts.communicates |= xg_flow_communicates(callee->scheduled->flow);
    facts.scratch_bytes =
        xg_max(facts.scratch_bytes, callee->scheduled->assignment.temporary_bytes);
    facts.cost.seconds = fmax(facts.cost.seconds, callee->scheduled->schedule.seconds);
  }
  if (xg_is_counted_loop(control)) {
    facts.cost.seconds *= (double)control->attributes.number;
  } else if (control->opcode == XG_OPCODE_WHILE) {
    facts.cost.seconds += planner->target->costs->while_trip_seconds;
  }
  return facts;
}

// Describing a fusion is dear, and depends on its body alone, which trial copies of it share.
static const xg_step_facts *describe_step_once(xg_planner *planner, const xg_instruction *step) {
  const void *key = step->opcode == XG_OPCODE_FUSION ? (const void *)step->called[0] : step;
  void **slot = xg_map_slot(planner->arena, &planner->facts, &key, sizeof key);
  if (!*slot) {
    xg_step_facts facts = xg_describe_step(planner->arena, planner->target, step);
    *slot = xg_arena_copy(planner->arena, &facts, sizeof facts);
  }
  return *slot;
}

const xg_step_facts *xg_facts_of(xg_planner *planner, const xg_instruction *instruction) {
  bool is_copy = instruction->opcode == XG_OPCODE_COPY;
  if (!is_copy && !xg_is_control_flow(instruction)) return describe_step_once(planner, instruction);
  xg_step_facts facts = is_copy ? describe_copy(planner->target, instruction)
                                : describe_control(planner, instruction);
  return xg_arena_copy(planner->arena, &facts, sizeof facts);
}
