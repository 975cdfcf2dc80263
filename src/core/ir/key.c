// Structural keys, for finding equal instructions and equal kernels. Every variable-length part is
// preceded by its length, so different structures never give the same bytes.
#include <string.h>

#include "core/ir/devices.h"
#include "core/ir/rewrite.h"

static void append_integer(xg_text *key, int64_t value) {
  if (value >= 0 && value < UINT8_MAX) {
    xg_text_append_bytes(key, &(uint8_t){(uint8_t)value}, 1);
    return;
  }
  xg_text_append_bytes(key, &(uint8_t){UINT8_MAX}, 1);
  xg_text_append_bytes(key, &value, sizeof value);
}

static void append_list(xg_text *key, xg_list list) {
  append_integer(key, list.count);
  for (int i = 0; i < list.count; i++) append_integer(key, list.items[i]);
}

static void append_string(xg_text *key, const char *string) {
  xg_text_append_bytes(key, string ? string : "", string ? strlen(string) + 1 : 1);
}

static void append_shape(xg_text *key, const xg_shape *shape) {
  append_integer(key, shape->type);
  append_list(key, xg_dimensions(shape));
  append_list(key, (xg_list){shape->minor_to_major ? shape->rank : 0, shape->minor_to_major});
  append_integer(key, shape->tuple_count);
  for (int i = 0; i < shape->tuple_count; i++) append_shape(key, shape->tuple[i]);
}

static void append_dot(xg_text *key, const xg_dot_attributes *dot) {
  append_list(key, dot->lhs_batch);
  append_list(key, dot->lhs_contracting);
  append_list(key, dot->rhs_batch);
  append_list(key, dot->rhs_contracting);
  append_integer(key, dot->precision);
}

static void append_convolution(xg_text *key, const xg_convolution_attributes *convolution) {
  append_list(key, convolution->input_spatial);
  append_list(key, convolution->kernel_spatial);
  append_list(key, convolution->output_spatial);
  xg_text_append_bytes(key, convolution->window,
                       convolution->input_spatial.count * sizeof *convolution->window);
  append_list(key, XG_LIST(convolution->input_batch, convolution->input_feature,
                           convolution->kernel_input_feature, convolution->kernel_output_feature,
                           convolution->output_batch, convolution->output_feature,
                           convolution->feature_group_count, convolution->batch_group_count,
                           convolution->precision));
}

static void append_indexed(xg_text *key, const xg_indexed_attributes *indexed) {
  append_list(key, indexed->window_dimensions);
  append_list(key, indexed->collapsed_dimensions);
  append_list(key, indexed->index_map);
  append_list(key, indexed->operand_batching);
  append_list(key, indexed->indices_batching);
  append_list(key, indexed->slice_sizes);
  append_list(key, XG_LIST(indexed->index_vector_dimension, indexed->indices_are_sorted,
                           indexed->unique_indices));
}

static void append_custom_call(xg_text *key, const xg_custom_call_attributes *call) {
  append_string(key, call->target);
  append_string(key, call->backend_config);
  append_list(key, call->aliases);
  append_list(key, XG_LIST(call->has_side_effect, call->convolution != NULL));
  if (call->convolution) append_convolution(key, call->convolution);
}

static void append_fusion(xg_text *key, const xg_fusion_attributes *fusion) {
  if (!fusion) return;
  append_string(key, fusion->family);
  append_list(key, fusion->aliases);
  if (fusion->config) fusion->config->print(key, fusion->config);
  append_integer(key, 0);
}

static void append_accuracy(xg_text *key, const xg_accuracy *accuracy) {
  append_integer(key, accuracy != NULL);
  if (!accuracy) return;
  append_list(key, XG_LIST(accuracy->is_highest, accuracy->ulps));
  xg_text_append_bytes(key, (double[]){accuracy->absolute, accuracy->relative}, 2 * sizeof(double));
}

static void append_collective(xg_text *key, const xg_collective_attributes *collective) {
  xg_device_array groups = collective->groups ? *collective->groups : (xg_device_array){0};
  append_list(key, XG_LIST(collective->channel_id, collective->use_global_device_ids));
  append_list(key, groups.sizes);
  append_list(key, groups.reshape);
  append_list(key, groups.transpose);
  append_list(key, groups.listed);
}

// The attributes that fit one integer.
static int64_t small_attribute(const xg_instruction *instruction) {
  const xg_attributes *attributes = &instruction->attributes;
  const xg_triangular_attributes *triangular = &attributes->triangular;
  switch (instruction->opcode) {
    case XG_OPCODE_PARAMETER:
    case XG_OPCODE_GET_TUPLE_ELEMENT:
    case XG_OPCODE_WHILE:
    case XG_OPCODE_RNG_GET_AND_UPDATE_STATE: return attributes->number;
    case XG_OPCODE_COMPARE:
      return 2 * (int)attributes->comparison.direction + attributes->comparison.total_order;
    case XG_OPCODE_ADD:
    case XG_OPCODE_SUBTRACT: return attributes->contraction;
    case XG_OPCODE_CHOLESKY:
    case XG_OPCODE_TRIANGULAR_SOLVE:
      return 8 * (int)triangular->transpose_a + 4 * triangular->left_side + 2 * triangular->lower +
             triangular->unit_diagonal;
    case XG_OPCODE_SCAN:
      return 4 * (int64_t)attributes->scan.carry_count + 2 * attributes->scan.is_reverse +
             attributes->scan.is_associative;
    case XG_OPCODE_FFT: return attributes->fft_type;
    case XG_OPCODE_RNG: return attributes->rng_distribution;
    case XG_OPCODE_RNG_BIT_GENERATOR: return attributes->rng_algorithm;
    case XG_OPCODE_SORT: return attributes->is_stable;
    case XG_OPCODE_TOPK: return attributes->largest;
    case XG_OPCODE_REDUCE_PRECISION:
      return ((int64_t)attributes->precision.exponent_bits << 32) +
             attributes->precision.mantissa_bits;
    default: return 0;
  }
}

static void append_attributes(xg_text *key, const xg_instruction *instruction) {
  const xg_attributes *attributes = &instruction->attributes;
  size_t rank = instruction->operand_count ? instruction->operands[0]->shape->rank : 0;
  switch (instruction->opcode) {
    case XG_OPCODE_CONSTANT:
      xg_text_append_bytes(key, attributes->literal->data, xg_shape_bytes(instruction->shape));
      break;
    case XG_OPCODE_SLICE:
      xg_text_append_bytes(key, attributes->slice, rank * sizeof *attributes->slice);
      break;
    case XG_OPCODE_PAD:
      xg_text_append_bytes(key, attributes->padding, rank * sizeof *attributes->padding);
      break;
    case XG_OPCODE_REDUCE_WINDOW:
    case XG_OPCODE_SELECT_AND_SCATTER:
      xg_text_append_bytes(key, attributes->window, rank * sizeof *attributes->window);
      break;
    case XG_OPCODE_BATCH_NORM_GRAD:
    case XG_OPCODE_BATCH_NORM_INFERENCE:
    case XG_OPCODE_BATCH_NORM_TRAINING:
      xg_text_append_bytes(key, &attributes->epsilon, sizeof attributes->epsilon);
      break;
    case XG_OPCODE_DOT: append_dot(key, attributes->dot); break;
    case XG_OPCODE_RAGGED_DOT:
      append_dot(key, &attributes->ragged_dot->dot);
      append_list(key, attributes->ragged_dot->lhs_ragged);
      append_list(key, attributes->ragged_dot->rhs_group);
      break;
    case XG_OPCODE_CONVOLUTION: append_convolution(key, attributes->convolution); break;
    case XG_OPCODE_GATHER:
    case XG_OPCODE_SCATTER: append_indexed(key, attributes->indexed); break;
    case XG_OPCODE_CUSTOM_CALL: append_custom_call(key, attributes->custom_call); break;
    case XG_OPCODE_FUSION: append_fusion(key, attributes->fusion); break;
    default: append_integer(key, small_attribute(instruction));
  }
}

void xg_append_instruction_key(xg_text *key, const xg_instruction *instruction) {
  append_integer(key, instruction->opcode);
  append_integer(key, instruction->operand_count);
  append_shape(key, instruction->shape);
  append_list(key, instruction->dimensions);
  append_attributes(key, instruction);
  if (xg_takes_accuracy(instruction->opcode))
    append_accuracy(key, instruction->attributes.accuracy);
  if (xg_has_trait(instruction->opcode, XG_COLLECTIVE))
    append_collective(key, &instruction->attributes.collective);
  append_integer(key, instruction->called_count);
  for (int i = 0; i < instruction->called_count; i++)
    xg_append_computation_key(key, instruction->called[i]);
}

void xg_append_computation_key(xg_text *key, const xg_computation *computation) {
  append_integer(key, computation->instructions.count);
  append_integer(key, computation->root->id);
  XG_EACH(instruction, computation) {
    xg_append_instruction_key(key, instruction);
    for (int i = 0; i < instruction->operand_count; i++)
      append_integer(key, instruction->operands[i]->id);
  }
}
