// Each instruction is copied for each device, and each collective is spelled out as the slices,
// concatenations and reductions that define it.
//
// Devices may disagree about a loop or a branch that holds a collective, as long as each group
// agrees. So all branches run, and a loop runs until its last device is done, while each device
// keeps only what it would itself have computed.
#include "core/evaluator/lock_step.h"

#include "core/ir/sharding.h"
#include "core/passes/expand/expanders.h"

// One instruction for each device.
typedef xg_instruction **everywhere;

typedef struct {
  xg_module *module;
  int count;                // Of devices.
  xg_computation **copies;  // By the original's id: of those that each device runs by itself.
} stepper;

typedef struct {
  const stepper *devices;
  xg_computation *computation;
  everywhere is_active;  // Whether each device would really be here.
  everywhere *values;    // By the original's id.
} frame;

static everywhere new_values(const stepper *devices) {
  return XG_NEW_ARRAY(devices->module->arena, xg_instruction *, devices->count);
}

static xg_computation *copy_of(const stepper *devices, const xg_computation *original) {
  xg_computation **copy = &devices->copies[original->id];
  if (!*copy) *copy = xg_computation_clone(devices->module, original);
  return *copy;
}

static xg_instruction **operands_on(const frame *at, const xg_instruction *original,
                                    int64_t device) {
  xg_instruction **operands =
      XG_NEW_ARRAY(at->devices->module->arena, xg_instruction *, original->operand_count);
  for (int i = 0; i < original->operand_count; i++)
    operands[i] = at->values[original->operands[i]->id][device];
  return operands;
}

// ---- Collectives

// A sum is one reduction, so that it is judged as one whose order is free.
static xg_instruction *combine(const frame *at, const xg_computation *reducer, int count,
                               xg_instruction **terms) {
  xg_computation *computation = at->computation;
  xg_list sizes = xg_sizes_of(terms[0]);
  if (xg_combiner_opcode(reducer) != XG_OPCODE_ADD) {
    for (int i = 1; i < count; i++)
      terms[i] = xg_build_applied(computation, reducer, &terms[i - 1], sizes);
    return terms[count - 1];
  }
  for (int i = 0; i < count; i++)
    terms[i] = xg_build_reshape(computation, terms[i], XG_LIST(1, xg_list_product(sizes)));
  xg_instruction *rows = xg_build_concatenate(computation, count, terms, 0);
  xg_instruction *zero = xg_build_scalar(computation, xg_type_of(rows), -0.0);
  xg_instruction *sum = xg_build_reduce(computation, XG_OPERANDS(rows, zero), XG_LIST(0),
                                        copy_of(at->devices, reducer));
  return xg_build_reshape(computation, sum, sizes);
}

static xg_instruction *piece_for(const frame *at, const xg_instruction *collective,
                                 xg_instruction *value, int rank, int size) {
  int64_t dimension = collective->dimensions.items[0];
  int64_t length = value->shape->dimensions[dimension] / size;
  return xg_build_slice_along(at->computation, value, dimension, rank * length,
                              (rank + 1) * length);
}

// What the member of a group with this rank gets. `shared` keeps what all members have in common.
static xg_instruction *receive(const frame *at, const xg_instruction *collective, xg_list group,
                               int rank, xg_instruction **shared) {
  xg_computation *computation = at->computation;
  xg_instruction **sent = XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, group.count);
  for (int i = 0; i < group.count; i++)
    sent[i] = at->values[collective->operands[0]->id][group.items[i]];
  if (!*shared && collective->called_count)
    *shared = combine(at, collective->called[0], group.count, sent);
  switch (collective->opcode) {
    case XG_OPCODE_COLLECTIVE_BROADCAST: return sent[0];
    case XG_OPCODE_ALL_REDUCE: return *shared;
    case XG_OPCODE_REDUCE_SCATTER: return piece_for(at, collective, *shared, rank, group.count);
    case XG_OPCODE_RAGGED_ALL_TO_ALL: {
      xg_instruction *output = operands_on(at, collective, group.items[rank])[1];
      for (int i = 0; i < group.count; i++)
        output = xg_build_ragged_delivery(computation, operands_on(at, collective, group.items[i]),
                                          rank, group.count, output);
      return output;
    }
    case XG_OPCODE_ALL_TO_ALL:
      for (int i = 0; i < group.count; i++)
        sent[i] = piece_for(at, collective, sent[i], rank, group.count);
      return xg_build_concatenate(computation, group.count, sent, collective->dimensions.items[0]);
    default:
      if (!*shared)
        *shared =
            xg_build_concatenate(computation, group.count, sent, collective->dimensions.items[0]);
      return *shared;
  }
}

static void run_collective(const frame *at, const xg_instruction *collective, everywhere results) {
  const xg_device_array *groups = collective->attributes.collective.groups;
  xg_list pairs = groups ? XG_EMPTY_LIST : collective->dimensions;
  for (int i = 0; i < pairs.count; i += 2)
    results[pairs.items[i + 1]] = at->values[collective->operands[0]->id][pairs.items[i]];
  int size = groups ? (int)groups->sizes.items[1] : 0;
  int64_t *members = XG_NEW_ARRAY(at->devices->module->arena, int64_t, size);
  for (int64_t group = 0; groups && group < groups->sizes.items[0]; group++) {
    xg_instruction *shared = NULL;
    for (int i = 0; i < size; i++) members[i] = xg_device_at(groups, group * size + i);
    for (int i = 0; i < size; i++)
      results[members[i]] = receive(at, collective, (xg_list){size, members}, i, &shared);
  }
  for (int i = 0; i < at->devices->count; i++)
    if (!results[i]) results[i] = xg_build_zeros(at->computation, collective->shape);
}

// ---- Control flow

static bool involves_devices(const xg_instruction *instruction) {
  for (int i = 0; i < instruction->called_count; i++)
    if (xg_contains(instruction->called[i], involves_devices)) return true;
  return xg_has_trait(instruction->opcode, XG_COLLECTIVE) ||
         instruction->opcode == XG_OPCODE_PARTITION_ID;
}

static everywhere run_computation(frame at, const xg_computation *original,
                                  const everywhere *arguments);

static everywhere run_callee(frame at, everywhere is_active, const xg_computation *callee,
                             everywhere argument) {
  at.is_active = is_active;
  return run_computation(at, callee, &argument);
}

static xg_instruction *choose(xg_computation *computation, xg_instruction *predicate,
                              xg_instruction *on_true, xg_instruction *on_false) {
  int count = xg_result_count(on_true->shape);
  xg_instruction **chosen = XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, count);
  for (int i = 0; i < count; i++) {
    xg_instruction *first = xg_build_result(computation, on_true, i);
    xg_instruction *second = xg_build_result(computation, on_false, i);
    chosen[i] = xg_build_select(
        computation, xg_build_fill(computation, predicate, xg_sizes_of(first)), first, second);
  }
  return xg_build_results(computation, on_true->shape, chosen);
}

// A selector that is out of range takes the last branch.
static xg_instruction *takes_branch(xg_computation *computation, xg_instruction *selector,
                                    int branch, int count) {
  if (xg_type_of(selector) == XG_PRED)
    return branch ? xg_build_unary(computation, XG_OPCODE_NOT, selector) : selector;
  selector = xg_build_convert(computation, selector, XG_U32);
  return xg_build_compare(computation, branch + 1 < count ? XG_EQ : XG_GE, selector,
                          xg_build_integer(computation, XG_U32, branch));
}

static void run_conditional(const frame *at, const xg_instruction *conditional,
                            everywhere results) {
  for (int branch = 0; branch < conditional->called_count; branch++) {
    everywhere takes = new_values(at->devices);
    for (int i = 0; i < at->devices->count; i++)
      takes[i] =
          xg_build_binary(at->computation, XG_OPCODE_AND, at->is_active[i],
                          takes_branch(at->computation, at->values[conditional->operands[0]->id][i],
                                       branch, conditional->called_count));
    everywhere own = run_callee(*at, takes, conditional->called[branch],
                                at->values[conditional->operands[branch + 1]->id]);
    for (int i = 0; i < at->devices->count; i++)
      results[i] = branch ? choose(at->computation, takes[i], own[i], results[i]) : own[i];
  }
}

// The joint state of a loop: each device's state, and then whether each goes on.
static xg_instruction *build_joint_state(const frame *at, const xg_instruction *loop,
                                         everywhere states, everywhere is_active) {
  int count = at->devices->count;
  everywhere holds = run_callee(*at, is_active, loop->called[0], states);
  xg_instruction **parts = XG_NEW_ARRAY(at->devices->module->arena, xg_instruction *, 2 * count);
  for (int i = 0; i < count; i++) {
    parts[i] = states[i];
    parts[count + i] = xg_build_binary(at->computation, XG_OPCODE_AND, is_active[i], holds[i]);
  }
  return xg_build_tuple(at->computation, 2 * count, parts);
}

static everywhere read_joint_state(const frame *at, xg_instruction *joint, int first) {
  everywhere parts = new_values(at->devices);
  for (int i = 0; i < at->devices->count; i++)
    parts[i] = xg_build_get_tuple_element(at->computation, joint, first + i);
  return parts;
}

static xg_computation *build_joint_condition(const stepper *devices, const xg_shape *shape) {
  frame at = {.devices = devices, .computation = xg_computation_create(devices->module, "any")};
  everywhere goes_on =
      read_joint_state(&at, xg_build_parameter(at.computation, shape), devices->count);
  at.computation->root = goes_on[0];
  for (int i = 1; i < devices->count; i++)
    at.computation->root =
        xg_build_binary(at.computation, XG_OPCODE_OR, at.computation->root, goes_on[i]);
  return at.computation;
}

static xg_computation *build_joint_body(const stepper *devices, const xg_instruction *loop,
                                        const xg_shape *shape) {
  frame at = {.devices = devices, .computation = xg_computation_create(devices->module, "trip")};
  xg_instruction *joint = xg_build_parameter(at.computation, shape);
  everywhere states = read_joint_state(&at, joint, 0);
  everywhere goes_on = read_joint_state(&at, joint, devices->count);
  everywhere next = run_callee(at, goes_on, loop->called[1], states);
  for (int i = 0; i < devices->count; i++)
    states[i] = choose(at.computation, goes_on[i], next[i], states[i]);
  at.computation->root = build_joint_state(&at, loop, states, goes_on);
  return at.computation;
}

static everywhere run_loop(const frame *at, const xg_instruction *loop) {
  xg_instruction *joint =
      build_joint_state(at, loop, at->values[loop->operands[0]->id], at->is_active);
  xg_computation *condition = build_joint_condition(at->devices, joint->shape);
  xg_computation *body = build_joint_body(at->devices, loop, joint->shape);
  return read_joint_state(at, xg_build_while(at->computation, joint, condition, body, -1), 0);
}

// ---- Computations

static xg_instruction *run_alone(const frame *at, const xg_instruction *original, int device) {
  if (original->opcode == XG_OPCODE_PARTITION_ID)
    return xg_build_integer(at->computation, XG_U32, device);
  xg_instruction *copy =
      xg_append_clone(at->computation, original, operands_on(at, original, device));
  for (int i = 0; i < copy->called_count; i++)
    copy->called[i] = copy_of(at->devices, original->called[i]);
  return copy;
}

static everywhere run_instruction(const frame *at, const xg_instruction *original) {
  bool is_joint = xg_is_control_flow(original) && involves_devices(original);
  if (is_joint && original->opcode == XG_OPCODE_WHILE) return run_loop(at, original);
  everywhere results = new_values(at->devices);
  if (is_joint)
    run_conditional(at, original, results);
  else if (xg_has_trait(original->opcode, XG_COLLECTIVE))
    run_collective(at, original, results);
  else
    for (int i = 0; i < at->devices->count; i++) results[i] = run_alone(at, original, i);
  return results;
}

static everywhere run_computation(frame at, const xg_computation *original,
                                  const everywhere *arguments) {
  const xg_instruction *caller = at.computation->origin;
  at.values = XG_NEW_ARRAY(at.devices->module->arena, everywhere, original->instructions.count);
  XG_EACH(instruction, original) {
    at.computation->origin = instruction;
    at.values[instruction->id] = instruction->opcode == XG_OPCODE_PARAMETER
                                     ? arguments[instruction->attributes.number]
                                     : run_instruction(&at, instruction);
  }
  at.computation->origin = caller;
  return at.values[original->root->id];
}

xg_module *xg_build_lock_step(xg_arena *arena, const xg_module *partitioned) {
  const xg_computation *original = partitioned->entry;
  stepper devices = {xg_module_create(arena, partitioned->name), xg_count_devices(partitioned),
                     XG_NEW_ARRAY(arena, xg_computation *, partitioned->computation_count)};
  xg_computation *entry = xg_computation_create(devices.module, original->name);
  frame at = {&devices, entry, new_values(&devices), NULL};
  everywhere *arguments = XG_NEW_ARRAY(arena, everywhere, original->parameters.count);
  for (int i = 0; i < original->parameters.count; i++) arguments[i] = new_values(&devices);
  for (int device = 0; device < devices.count; device++) {
    at.is_active[device] = xg_build_integer(entry, XG_PRED, 1);
    for (int i = 0; i < original->parameters.count; i++)
      arguments[i][device] = xg_build_parameter(entry, original->parameters.items[i]->shape);
  }
  everywhere roots = run_computation(at, original, arguments);
  xg_instruction_vector results = {0};
  for (int device = 0; device < devices.count; device++)
    for (int i = 0; i < xg_result_count(original->root->shape); i++)
      XG_PUSH(arena, &results, xg_build_result(entry, roots[device], i));
  entry->root = xg_build_tuple(entry, results.count, results.items);
  xg_remove_dead_instructions(entry);
  devices.module->entry = entry;
  return devices.module;
}
