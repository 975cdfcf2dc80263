// Walks the module, checks the graph's own invariants, and hands each instruction to its rule.
#include "core/verifier/verifier.h"

#include "core/verifier/rules.h"

typedef struct {
  xg_shape_rule *check;  // Elementwise if NULL.
  int called_count;
} opcode_rule;

static const opcode_rule rules[XG_OPCODE_COUNT] = {
    [XG_OPCODE_ADD_DEPENDENCY] = {xg_check_identity, 0},
    [XG_OPCODE_AFTER_ALL] = {xg_check_after_all, 0},
    [XG_OPCODE_ALL_GATHER] = {xg_check_collective, 0},
    [XG_OPCODE_ALL_GATHER_DONE] = {xg_check_done, 0},
    [XG_OPCODE_ALL_GATHER_START] = {xg_check_collective, 0},
    [XG_OPCODE_ALL_REDUCE] = {xg_check_collective, 1},
    [XG_OPCODE_ALL_REDUCE_DONE] = {xg_check_identity, 0},
    [XG_OPCODE_ALL_REDUCE_START] = {xg_check_collective, 1},
    [XG_OPCODE_ALL_TO_ALL] = {xg_check_collective, 0},
    [XG_OPCODE_BATCH_NORM_GRAD] = {xg_check_batch_norm, 0},
    [XG_OPCODE_BATCH_NORM_INFERENCE] = {xg_check_batch_norm, 0},
    [XG_OPCODE_BATCH_NORM_TRAINING] = {xg_check_batch_norm, 0},
    [XG_OPCODE_BITCAST] = {xg_check_bitcast, 0},
    [XG_OPCODE_BITCAST_CONVERT] = {xg_check_bitcast_convert, 0},
    [XG_OPCODE_BROADCAST] = {xg_check_broadcast, 0},
    [XG_OPCODE_CALL] = {xg_check_call, 1},
    [XG_OPCODE_CHOLESKY] = {xg_check_cholesky, 0},
    [XG_OPCODE_COLLECTIVE_BROADCAST] = {xg_check_collective, 0},
    [XG_OPCODE_COLLECTIVE_PERMUTE] = {xg_check_collective, 0},
    [XG_OPCODE_COLLECTIVE_PERMUTE_DONE] = {xg_check_done, 0},
    [XG_OPCODE_COLLECTIVE_PERMUTE_START] = {xg_check_collective, 0},
    [XG_OPCODE_CONCATENATE] = {xg_check_concatenate, 0},
    [XG_OPCODE_CONDITIONAL] = {xg_check_conditional, XG_VARIADIC},
    [XG_OPCODE_CONSTANT] = {xg_check_constant, 0},
    [XG_OPCODE_CONVOLUTION] = {xg_check_convolution, 0},
    [XG_OPCODE_COPY] = {xg_check_identity, 0},
    [XG_OPCODE_COPY_DONE] = {xg_check_done, 0},
    [XG_OPCODE_COPY_START] = {xg_check_copy_start, 0},
    [XG_OPCODE_CUSTOM_CALL] = {xg_check_custom_call, XG_VARIADIC},
    [XG_OPCODE_DOMAIN] = {xg_check_identity, 0},
    [XG_OPCODE_DOT] = {xg_check_dot, 0},
    [XG_OPCODE_RAGGED_DOT] = {xg_check_ragged_dot, 0},
    [XG_OPCODE_DYNAMIC_SLICE] = {xg_check_dynamic_slice, 0},
    [XG_OPCODE_DYNAMIC_UPDATE_SLICE] = {xg_check_dynamic_update_slice, 0},
    [XG_OPCODE_FFT] = {xg_check_fft, 0},
    [XG_OPCODE_FUSION] = {xg_check_call, 1},
    [XG_OPCODE_GATHER] = {xg_check_gather, 0},
    [XG_OPCODE_GET_DIMENSION_SIZE] = {xg_check_dimension_size, 0},
    [XG_OPCODE_GET_TUPLE_ELEMENT] = {xg_check_get_tuple_element, 0},
    [XG_OPCODE_IOTA] = {xg_check_iota, 0},
    [XG_OPCODE_MAP] = {xg_check_map, 1},
    [XG_OPCODE_OPT_BARRIER] = {xg_check_identity, 0},
    [XG_OPCODE_PAD] = {xg_check_pad, 0},
    [XG_OPCODE_PARAMETER] = {xg_check_parameter, 0},
    [XG_OPCODE_PARTITION_ID] = {xg_check_device_number, 0},
    [XG_OPCODE_RAGGED_ALL_TO_ALL] = {xg_check_ragged_all_to_all, 0},
    [XG_OPCODE_REDUCE] = {xg_check_reduce, 1},
    [XG_OPCODE_REDUCE_SCATTER] = {xg_check_collective, 1},
    [XG_OPCODE_REDUCE_WINDOW] = {xg_check_reduce_window, 1},
    [XG_OPCODE_REPLICA_ID] = {xg_check_device_number, 0},
    [XG_OPCODE_RESHAPE] = {xg_check_reshape, 0},
    [XG_OPCODE_REVERSE] = {xg_check_reverse, 0},
    [XG_OPCODE_RNG] = {xg_check_rng, 0},
    [XG_OPCODE_RNG_BIT_GENERATOR] = {xg_check_rng_bit_generator, 0},
    [XG_OPCODE_RNG_GET_AND_UPDATE_STATE] = {xg_check_rng_state, 0},
    [XG_OPCODE_SCAN] = {xg_check_scan, 1},
    [XG_OPCODE_SCATTER] = {xg_check_scatter, 1},
    [XG_OPCODE_SELECT_AND_SCATTER] = {xg_check_select_and_scatter, 2},
    [XG_OPCODE_SET_DIMENSION_SIZE] = {xg_check_dimension_size, 0},
    [XG_OPCODE_SLICE] = {xg_check_slice, 0},
    [XG_OPCODE_SORT] = {xg_check_sort, 1},
    [XG_OPCODE_STOCHASTIC_CONVERT] = {xg_check_stochastic_convert, 0},
    [XG_OPCODE_TOPK] = {xg_check_topk, 0},
    [XG_OPCODE_TRANSPOSE] = {xg_check_transpose, 0},
    [XG_OPCODE_TRIANGULAR_SOLVE] = {xg_check_triangular_solve, 0},
    [XG_OPCODE_TUPLE] = {xg_check_tuple, 0},
    [XG_OPCODE_WHILE] = {xg_check_while, 2},
};

xg_status xg_shape_verify(const xg_shape *shape) {
  for (int i = 0; i < shape->tuple_count; i++) XG_TRY(xg_shape_verify(shape->tuple[i]));
  if (shape->rank > XG_MAX_RANK)
    return xg_unsupported("this array exceeds the rank limit of %d dimensions", XG_MAX_RANK);
  // An empty array's other sizes count too, so that no product of some of them overflows.
  int64_t bytes = xg_type_bytes(shape->type);
  for (int i = 0; i < shape->rank; i++) {
    XG_REQUIRE(shape->dimensions[i] >= 0, "the size of dimension %d is negative", i);
    if (__builtin_mul_overflow(bytes, xg_max(shape->dimensions[i], 1), &bytes) ||
        !xg_is_extent(bytes))
      return xg_unsupported("this array exceeds the size limit of 2^62 bytes");
  }
  return XG_OK;
}

static xg_status apply_rule(xg_check *check) {
  const xg_instruction *instruction = check->instruction;
  opcode_rule rule = rules[instruction->opcode];
  int operand_count = xg_opcodes[instruction->opcode].operand_count;
  XG_REQUIRE(operand_count == XG_VARIADIC || instruction->operand_count == operand_count,
             "it takes %d operand%s, but has %d", operand_count, operand_count == 1 ? "" : "s",
             instruction->operand_count);
  XG_REQUIRE(rule.called_count == XG_VARIADIC || instruction->called_count == rule.called_count,
             "it calls %d computations, but must call %d", instruction->called_count,
             rule.called_count);
  return rule.check ? rule.check(check) : xg_check_elementwise(check);
}

xg_status xg_infer_shape(xg_arena *arena, const xg_instruction *instruction,
                         const xg_shape **out_shape) {
  bool is_ready = true;
  for (int i = 0; i < instruction->operand_count; i++)
    is_ready &= instruction->operands[i]->shape != NULL;
  for (int i = 0; i < instruction->called_count; i++)
    is_ready &= instruction->called[i]->root != NULL;
  XG_REQUIRE(is_ready,
             "this instruction needs a shape, since it uses a name that is not defined yet");
  xg_check check = {arena, instruction, NULL, NULL};
  XG_TRY(xg_status_annotate(apply_rule(&check), "%s", xg_opcode_name(instruction->opcode)));
  XG_TRY(xg_shape_verify(check.shape));
  *out_shape = check.shape;
  return XG_OK;
}

static bool is_member(const xg_computation *computation, const xg_instruction *instruction) {
  return instruction && instruction->id >= 0 && instruction->id < computation->instructions.count &&
         computation->instructions.items[instruction->id] == instruction;
}

static bool is_numbered_parameter(const xg_computation *computation,
                                  const xg_instruction *instruction) {
  int64_t number = instruction->attributes.number;
  return instruction->opcode == XG_OPCODE_PARAMETER && number >= 0 &&
         number < computation->parameters.count &&
         computation->parameters.items[number] == instruction;
}

static xg_status verify_instruction(xg_arena *scratch, const xg_computation *computation,
                                    const xg_instruction *instruction) {
  XG_REQUIRE(is_member(computation, instruction), "its id is not its position");
  bool shares_shape = false;
  for (int i = 0; i < instruction->operand_count; i++) {
    const xg_instruction *operand = instruction->operands[i];
    XG_REQUIRE(is_member(computation, operand) && operand->id < instruction->id,
               "operand %d does not come before it in its computation", i);
    shares_shape |= operand->shape == instruction->shape;
  }
  XG_REQUIRE(
      instruction->opcode != XG_OPCODE_PARAMETER || is_numbered_parameter(computation, instruction),
      "its computation does not list it under its number");
  XG_REQUIRE(instruction->shape, "it has no shape");
  if (!shares_shape) XG_TRY(xg_shape_verify(instruction->shape));
  xg_check check = {scratch, instruction, instruction->shape, computation->module};
  XG_TRY(apply_rule(&check));
  return xg_check_sharding(&check);
}

static xg_status verify_computation(xg_arena *scratch, const xg_computation *computation,
                                    const xg_instruction **out_culprit) {
  XG_REQUIRE(is_member(computation, computation->root), "its root is not one of its instructions");
  for (int i = 0; i < computation->parameters.count; i++)
    XG_REQUIRE(is_member(computation, computation->parameters.items[i]),
               "parameter %d is not one of its instructions", i);
  XG_EACH(instruction, computation) {
    xg_status fault = verify_instruction(scratch, computation, instruction);
    if (!fault) continue;
    *out_culprit = instruction;
    const char *opcode = xg_opcode_name(instruction->opcode);
    if (!instruction->name) return xg_status_annotate(fault, "%s", opcode);
    return xg_status_annotate(fault, "%s '%.100s'", opcode, instruction->name);
  }
  return XG_OK;
}

static xg_status verify_donations(xg_arena *scratch, const xg_module *module) {
  if (module->donations.count == 0) return XG_OK;
  xg_shape_vector arguments = {0}, results = {0};
  for (int i = 0; i < module->entry->parameters.count; i++)
    xg_shape_flatten(scratch, module->entry->parameters.items[i]->shape, &arguments);
  xg_shape_flatten(scratch, module->entry->root->shape, &results);
  for (int i = 0; i < module->donations.count; i++) {
    xg_donation donation = module->donations.items[i];
    XG_REQUIRE(donation.argument >= 0 && donation.argument < arguments.count &&
                   donation.result >= 0 && donation.result < results.count,
               "input_output_alias names an array that the entry lacks");
    const xg_shape **argument = &arguments.items[donation.argument],
                   **result = &results.items[donation.result];
    XG_REQUIRE(*argument && *result, "input_output_alias names an array twice");
    XG_REQUIRE(xg_shape_bytes(*argument) == xg_shape_bytes(*result),
               "input_output_alias pairs the result %s with the argument %s, which differ in size",
               xg_shape_string(scratch, *result), xg_shape_string(scratch, *argument));
    *argument = *result = NULL;
  }
  return XG_OK;
}

xg_status xg_module_find_fault(const xg_module *module, const xg_instruction **out_culprit) {
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_module_computations(&scratch, module);
  xg_status fault = XG_OK;
  *out_culprit = NULL;
  for (int i = 0; i < computations.count && !fault; i++) {
    const xg_computation *computation = computations.items[i];
    fault = verify_computation(&scratch, computation, out_culprit);
    if (fault)
      fault = xg_status_annotate(fault, "in '%.100s'", computation->name ? computation->name : "");
  }
  if (!fault) fault = verify_donations(&scratch, module);
  xg_arena_release(&scratch);
  return fault;
}

xg_status xg_module_verify(const xg_module *module) {
  const xg_instruction *culprit = NULL;
  return xg_module_find_fault(module, &culprit);
}
