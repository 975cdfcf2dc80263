// The walk over a computation: who holds each array, control flow, and what passes arrays along.
//
// Arrays are counted references. One is freed after its last use, and an update whose operand has
// no other holder happens in place, so a loop costs what its body writes. Every function here that
// takes arrays sets the references that it takes over to NULL; the caller releases the rest.
#include "core/evaluator/evaluator.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "core/base/map.h"
#include "core/evaluator/hooks.h"
#include "core/evaluator/slots.h"
#include "core/evaluator/view.h"
#include "core/ir/lapack_call.h"
#include "core/ir/sharding.h"

typedef struct {
  int references;
  void *data;
  int64_t owned_bytes;  // Zero where the data is an argument's or a constant's.
  _Alignas(16) char storage[];
} array;

// One instruction's operands and results, flattened.
typedef struct {
  const xg_instruction *instruction;
  int operand_count, result_count;
  array **operands, **results;
  xg_literal *literals;  // The operands' and then the results'.
} invocation;

// Calls never recurse, so each computation needs only one.
typedef struct {
  xg_slot_table table;
  array **slots;
  invocation *invocations;  // By instruction id.
} frame;

typedef struct {
  xg_arena arena;
  xg_map frames;  // By computation.
  int64_t live_bytes;
  xg_evaluator_hooks hooks;
} evaluator;

static xg_status run_computation(evaluator *state, const xg_computation *computation,
                                 array **arguments, array **out_results);

static array *borrow(void *data) {
  array *borrowed = malloc(sizeof *borrowed);
  if (!borrowed) abort();
  *borrowed = (array){.references = 1, .data = data};
  return borrowed;
}

// A host that overcommits would grant far more than it has, and then kill the process.
static bool fits_host(int64_t live_bytes, int64_t bytes) {
  return bytes < 1 << 26 || bytes / sysconf(_SC_PAGESIZE) + live_bytes / sysconf(_SC_PAGESIZE) <
                                sysconf(_SC_PHYS_PAGES);
}

static xg_status allocate(evaluator *state, const xg_shape *shape, array **out_array) {
  int64_t bytes = xg_shape_bytes(shape);
  array *fresh = fits_host(state->live_bytes, bytes) ? calloc(1, sizeof *fresh + bytes) : NULL;
  if (!fresh)
    return xg_fail(XG_CAUSE_MEMORY,
                   "the host has too little memory to evaluate %s (%" PRId64 " bytes)",
                   xg_shape_string(&state->arena, shape), bytes);
  *fresh = (array){.references = 1, .data = fresh->storage, .owned_bytes = bytes};
  state->live_bytes += bytes;
  *out_array = fresh;
  return XG_OK;
}

static array *retain(array *shared) {
  shared->references++;
  return shared;
}

static array *take(array **holder) {
  array *taken = *holder;
  *holder = NULL;
  return taken;
}

static void release(evaluator *state, array **holders, int count) {
  for (int i = 0; i < count; i++) {
    array *released = take(&holders[i]);
    if (!released || --released->references > 0) continue;
    state->live_bytes -= released->owned_bytes;
    free(released);
  }
}

// ---- Operations on arrays

static xg_operation_evaluator *const operations[XG_OPCODE_COUNT] = {
    [XG_OPCODE_BATCH_NORM_GRAD] = xg_evaluate_batch_norm_grad,
    [XG_OPCODE_BATCH_NORM_INFERENCE] = xg_evaluate_batch_norm,
    [XG_OPCODE_BATCH_NORM_TRAINING] = xg_evaluate_batch_norm,
    [XG_OPCODE_BITCAST] = xg_evaluate_bitcast,
    [XG_OPCODE_BITCAST_CONVERT] = xg_evaluate_bitcast_convert,
    [XG_OPCODE_BROADCAST] = xg_evaluate_broadcast,
    [XG_OPCODE_CHOLESKY] = xg_evaluate_cholesky,
    [XG_OPCODE_CONCATENATE] = xg_evaluate_concatenate,
    [XG_OPCODE_CONVOLUTION] = xg_evaluate_convolution,
    [XG_OPCODE_CUSTOM_CALL] = xg_evaluate_lapack_call,
    [XG_OPCODE_DOT] = xg_evaluate_dot,
    [XG_OPCODE_DYNAMIC_SLICE] = xg_evaluate_dynamic_slice,
    [XG_OPCODE_DYNAMIC_UPDATE_SLICE] = xg_evaluate_dynamic_update_slice,
    [XG_OPCODE_FFT] = xg_evaluate_fft,
    [XG_OPCODE_GATHER] = xg_evaluate_gather,
    [XG_OPCODE_GET_DIMENSION_SIZE] = xg_evaluate_dimension_size,
    [XG_OPCODE_IOTA] = xg_evaluate_iota,
    [XG_OPCODE_MAP] = xg_evaluate_map,
    [XG_OPCODE_PAD] = xg_evaluate_pad,
    [XG_OPCODE_REDUCE] = xg_evaluate_reduce,
    [XG_OPCODE_REDUCE_WINDOW] = xg_evaluate_reduce_window,
    [XG_OPCODE_REVERSE] = xg_evaluate_reverse,
    [XG_OPCODE_SCAN] = xg_evaluate_scan,
    [XG_OPCODE_SCATTER] = xg_evaluate_scatter,
    [XG_OPCODE_SELECT_AND_SCATTER] = xg_evaluate_select_and_scatter,
    [XG_OPCODE_SLICE] = xg_evaluate_slice,
    [XG_OPCODE_SORT] = xg_evaluate_sort,
    [XG_OPCODE_STOCHASTIC_CONVERT] = xg_evaluate_elementwise,
    [XG_OPCODE_TOPK] = xg_evaluate_topk,
    [XG_OPCODE_TRANSPOSE] = xg_evaluate_transpose,
    [XG_OPCODE_TRIANGULAR_SOLVE] = xg_evaluate_triangular_solve,
};

static xg_status prepare_result(evaluator *state, const invocation *call, int index) {
  xg_literal *result = &call->literals[call->operand_count + index];
  xg_opcode opcode = call->instruction->opcode;
  bool updates = opcode == XG_OPCODE_SCATTER || opcode == XG_OPCODE_DYNAMIC_UPDATE_SLICE;
  if (updates && call->operands[index]->references == 1 && call->operands[index]->owned_bytes &&
      call->literals[index].shape->type == result->shape->type)
    call->results[index] = take(&call->operands[index]);
  else
    XG_TRY(allocate(state, result->shape, &call->results[index]));
  result->data = call->results[index]->data;
  if (updates && xg_element_count(result->shape)) xg_copy_converted(result, &call->literals[index]);
  return XG_OK;
}

static xg_status run_operation(evaluator *state, const invocation *call) {
  const xg_instruction *instruction = call->instruction;
  xg_operation_evaluator *operation = xg_has_trait(instruction->opcode, XG_ELEMENTWISE)
                                          ? xg_evaluate_elementwise
                                          : operations[instruction->opcode];
  if (instruction->opcode == XG_OPCODE_CUSTOM_CALL && !xg_is_lapack_call(instruction))
    return xg_unsupported("the reference evaluator cannot run the custom call \"%s\"",
                          instruction->attributes.custom_call->target);
  if (!operation)
    return xg_unsupported("the reference evaluator cannot run %s",
                          xg_opcode_name(instruction->opcode));
  for (int i = 0; i < call->operand_count; i++) call->literals[i].data = call->operands[i]->data;
  xg_arena scratch = {0};
  xg_evaluation evaluation = {instruction, call->literals, call->literals + call->operand_count,
                              call->result_count, &scratch};
  bool is_empty = true;
  for (int i = 0; i < call->result_count; i++) {
    XG_TRY(prepare_result(state, call, i));
    is_empty &= xg_element_count(evaluation.results[i].shape) == 0;
  }
  const xg_evaluator_hooks *hooks = &state->hooks;
  xg_status status = is_empty         ? XG_OK
                     : hooks->operate ? hooks->operate(hooks->context, operation, &evaluation)
                                      : operation(&evaluation);
  xg_arena_release(&scratch);
  return status;
}

// ---- Operations that pass arrays along

// The first `count` results are the operands, repeated as often as needed; the rest are zeros.
static xg_status forward(evaluator *state, const invocation *call, int count) {
  for (int i = 0; i < call->result_count; i++) {
    if (i < count)
      call->results[i] = retain(call->operands[i % call->operand_count]);
    else
      XG_TRY(allocate(state, call->literals[call->operand_count + i].shape, &call->results[i]));
  }
  return XG_OK;
}

static xg_status run_constant(evaluator *state, const invocation *call) {
  const xg_literal *literal = call->instruction->attributes.literal;
  const xg_shape *held = call->literals->shape;
  if (held->type == literal->shape->type) {
    call->results[0] = borrow(literal->data);
    return XG_OK;
  }
  XG_TRY(allocate(state, held, &call->results[0]));
  xg_copy_converted(&(xg_literal){held, call->results[0]->data}, literal);
  return XG_OK;
}

static xg_status run_while(evaluator *state, const invocation *call) {
  const xg_evaluator_hooks *hooks = &state->hooks;
  int count = call->result_count;
  for (int64_t trip = 1;; trip++) {
    for (int i = 0; i < count; i++) call->results[i] = retain(call->operands[i]);
    array *predicate = NULL;
    XG_TRY(run_computation(state, call->instruction->called[0], call->results, &predicate));
    bool continues = *(const uint8_t *)predicate->data;
    release(state, &predicate, 1);
    if (continues && hooks->allows_trip)
      continues = hooks->allows_trip(hooks->context, call->instruction, trip);
    if (!continues) return forward(state, call, count);
    XG_TRY(run_computation(state, call->instruction->called[1], call->operands, call->operands));
  }
}

static xg_status run_conditional(evaluator *state, const invocation *call) {
  const xg_instruction *conditional = call->instruction;
  xg_literal selector = {call->literals[0].shape, call->operands[0]->data};
  int64_t branch = xg_literal_get_integer(&selector, 0);
  if (selector.shape->type == XG_PRED) branch = !branch;
  if (branch < 0 || branch >= conditional->called_count) branch = conditional->called_count - 1;
  int first = 0;
  for (int i = 0; i <= branch; i++) first += xg_count_arrays(conditional->operands[i]->shape);
  return run_computation(state, conditional->called[branch], call->operands + first, call->results);
}

// On one device a collective returns its operands. Its `start` returns them twice, as its input
// and its output, and may add contexts; so does copy-start. A permute with no pair gives zeros.
static xg_status run_instruction(evaluator *state, const invocation *call) {
  const xg_instruction *instruction = call->instruction;
  switch (instruction->opcode) {
    case XG_OPCODE_CONSTANT: return run_constant(state, call);
    case XG_OPCODE_CALL:
    case XG_OPCODE_FUSION:
      return run_computation(state, instruction->called[0], call->operands, call->results);
    case XG_OPCODE_WHILE: return run_while(state, call);
    case XG_OPCODE_CONDITIONAL: return run_conditional(state, call);
    case XG_OPCODE_AFTER_ALL:
    case XG_OPCODE_REPLICA_ID:
    case XG_OPCODE_PARTITION_ID: return forward(state, call, 0);
    case XG_OPCODE_COLLECTIVE_PERMUTE:
    case XG_OPCODE_COLLECTIVE_PERMUTE_START:
      return forward(state, call, instruction->dimensions.count ? 2 * call->operand_count : 0);
    case XG_OPCODE_TUPLE:
    case XG_OPCODE_RESHAPE:
    case XG_OPCODE_COPY:
    case XG_OPCODE_COPY_START:
    case XG_OPCODE_COPY_DONE:
    case XG_OPCODE_ADD_DEPENDENCY:
    case XG_OPCODE_OPT_BARRIER:
    case XG_OPCODE_SET_DIMENSION_SIZE:
    case XG_OPCODE_DOMAIN: return forward(state, call, 2 * call->operand_count);
    default:
      if (!xg_has_trait(instruction->opcode, XG_COLLECTIVE)) return run_operation(state, call);
      return forward(state, call, 2 * call->operand_count);
  }
}

// ---- Computations

static const xg_shape *held_shape(const evaluator *state, xg_arena *arena, const xg_shape *shape) {
  xg_type type = state->hooks.operate ? xg_widest_type(shape->type) : shape->type;
  return type == shape->type ? shape : xg_shape_with_type(arena, shape, type);
}

static invocation prepare_invocation(evaluator *state, const xg_instruction *instruction) {
  xg_arena *arena = &state->arena;
  xg_shape_vector shapes = {0};
  for (int i = 0; i < instruction->operand_count; i++)
    xg_flatten_to_arrays(arena, instruction->operands[i]->shape, &shapes);
  invocation call = {.instruction = instruction, .operand_count = shapes.count};
  xg_flatten_to_arrays(arena, instruction->shape, &shapes);
  call.result_count = shapes.count - call.operand_count;
  call.operands = XG_NEW_ARRAY(arena, array *, shapes.count);
  call.results = call.operands + call.operand_count;
  call.literals = XG_NEW_ARRAY(arena, xg_literal, shapes.count);
  for (int i = 0; i < shapes.count; i++)
    call.literals[i].shape = held_shape(state, arena, shapes.items[i]);
  return call;
}

static const frame *frame_of(evaluator *state, const xg_computation *computation) {
  xg_arena *arena = &state->arena;
  void **known = xg_map_slot(arena, &state->frames, (const void *)&computation, sizeof(void *));
  if (*known) return *known;
  frame *fresh = *known = XG_NEW(arena, frame);
  fresh->table = xg_number_slots(arena, computation);
  fresh->slots = XG_NEW_ARRAY(arena, array *, fresh->table.shapes.count);
  fresh->invocations = XG_NEW_ARRAY(arena, invocation, computation->instructions.count);
  XG_EACH(instruction, computation) {
    if (!xg_only_names_slots(instruction))
      fresh->invocations[instruction->id] = prepare_invocation(state, instruction);
  }
  return fresh;
}

static void release_dead(evaluator *state, const frame *current, xg_int_vector slots, int id) {
  for (int i = 0; i < slots.count; i++)
    if (current->table.last_uses.items[slots.items[i]] == id)
      release(state, &current->slots[slots.items[i]], 1);
}

static xg_status run_in_frame(evaluator *state, const frame *current, int id) {
  const invocation *call = &current->invocations[id];
  xg_int_vector inputs = current->table.inputs[id], outputs = current->table.outputs[id];
  for (int i = 0; i < inputs.count; i++)
    call->operands[i] = retain(current->slots[inputs.items[i]]);
  release_dead(state, current, inputs, id);
  xg_status status = run_instruction(state, call);
  release(state, call->operands, call->operand_count);
  for (int i = 0; i < outputs.count; i++)
    current->slots[outputs.items[i]] = take(&call->results[i]);
  release_dead(state, current, outputs, id);
  return status;
}

// The results may be written over the arguments.
static xg_status run_computation(evaluator *state, const xg_computation *computation,
                                 array **arguments, array **out_results) {
  const frame *current = frame_of(state, computation);
  for (int i = 0; i < current->table.arguments.count; i++)
    current->slots[current->table.arguments.items[i]] = take(&arguments[i]);
  xg_status status = XG_OK;
  for (int id = 0; id < computation->instructions.count && !status; id++)
    if (current->invocations[id].instruction) status = run_in_frame(state, current, id);
  xg_int_vector results = current->table.outputs[computation->root->id];
  for (int i = 0; i < results.count && !status; i++)
    out_results[i] = retain(current->slots[results.items[i]]);
  release(state, current->slots, current->table.shapes.count);
  return status;
}

static xg_status copy_out(xg_arena *arena, const xg_shape *shape, const void *data,
                          xg_literal_vector *out_results) {
  xg_literal result;
  XG_TRY(xg_literal_allocate(arena, shape, &result));
  if (xg_shape_bytes(shape)) memcpy(result.data, data, (size_t)xg_shape_bytes(shape));
  XG_PUSH(arena, out_results, result);
  return XG_OK;
}

// Evaluates the computation if there is one, and else the instruction.
static xg_status evaluate(xg_arena *arena, const xg_computation *computation,
                          const xg_instruction *instruction, const xg_literal *arguments,
                          xg_evaluator_hooks hooks, xg_literal_vector *out_results) {
  evaluator state = {.hooks = hooks};
  xg_shape_vector shapes = {0};
  xg_flatten_to_arrays(arena, instruction->shape, &shapes);
  invocation call = {0};
  if (computation) {
    call.operand_count = frame_of(&state, computation)->table.arguments.count;
    call.operands = XG_NEW_ARRAY(&state.arena, array *, call.operand_count + shapes.count);
    call.results = call.operands + call.operand_count;
  } else {
    call = prepare_invocation(&state, instruction);
  }
  for (int i = 0; i < call.operand_count; i++) call.operands[i] = borrow(arguments[i].data);
  xg_status status = computation ? run_computation(&state, computation, call.operands, call.results)
                                 : run_instruction(&state, &call);
  release(&state, call.operands, call.operand_count);
  for (int i = 0; i < shapes.count; i++) {
    const xg_shape *shape = held_shape(&state, arena, shapes.items[i]);
    if (!status) status = copy_out(arena, shape, call.results[i]->data, out_results);
    release(&state, &call.results[i], 1);
  }
  xg_arena_release(&state.arena);
  return status;
}

xg_status xg_evaluate_with_hooks(xg_arena *arena, const xg_computation *computation,
                                 const xg_literal *arguments, xg_evaluator_hooks hooks,
                                 xg_literal_vector *out_results) {
  if (computation == computation->module->entry && xg_count_devices(computation->module) > 1)
    return xg_unsupported("the reference evaluator runs several devices only in lock step");
  return evaluate(arena, computation, computation->root, arguments, hooks, out_results);
}

xg_status xg_evaluate(xg_arena *arena, const xg_computation *computation,
                      const xg_literal *arguments, xg_literal_vector *out_results) {
  return xg_evaluate_with_hooks(arena, computation, arguments, (xg_evaluator_hooks){0},
                                out_results);
}

xg_status xg_evaluate_instruction(xg_arena *arena, const xg_instruction *instruction,
                                  const xg_literal *operands, xg_literal_vector *out_results) {
  if (instruction->opcode != XG_OPCODE_GET_TUPLE_ELEMENT)
    return evaluate(arena, NULL, instruction, operands, (xg_evaluator_hooks){0}, out_results);
  for (int i = 0; i < instruction->attributes.number; i++)
    operands += xg_count_arrays(instruction->operands[0]->shape->tuple[i]);
  for (int i = 0; i < xg_count_arrays(instruction->shape); i++)
    XG_TRY(copy_out(arena, operands[i].shape, operands[i].data, out_results));
  return XG_OK;
}
