// Most operations run on shards just as they would on whole arrays. This builds those, and the few
// that depend on which device they run on.
#include "core/sharding/annotations.h"
#include "core/sharding/collectives.h"
#include "core/sharding/rewriting/rewriter.h"

xg_instruction **xg_fetch_operands(const xg_local_operation *operation) {
  const xg_instruction *original = operation->original;
  xg_instruction **shards =
      XG_NEW_ARRAY(operation->rewriter->scratch, xg_instruction *, original->operand_count);
  for (int i = 0; i < original->operand_count; i++)
    shards[i] =
        xg_fetch_shard(operation->rewriter, original->operands[i], &operation->shardings[i]);
  return shards;
}

xg_instruction *xg_build_on_shards(const xg_local_operation *operation,
                                   xg_instruction *const *operands) {
  xg_computation *computation = operation->builder.computation;
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction *local = xg_append_clone(computation, operation->original, operands);
  local->sharding = NULL;
  int count = xg_result_count(local->shape);
  const xg_shape **shapes = XG_NEW_ARRAY(operation->rewriter->scratch, const xg_shape *, count);
  for (int i = 0; i < count; i++)
    shapes[i] = xg_local_shape(arena, operation->builder.mesh, &xg_result_sharding(operation)[i],
                               xg_result_shape(local->shape, i));
  local->shape = xg_is_tuple(local->shape) ? xg_tuple_shape(arena, count, shapes) : shapes[0];
  return local;
}

xg_instruction *xg_mask_reduced(const xg_local_operation *operation, int operand,
                                xg_instruction *shard, xg_instruction *fill) {
  const xg_sharding_rule *rule = operation->rule;
  for (int i = 0; i < rule->uses[operand].count; i++) {
    xg_factor_use use = rule->uses[operand].items[i];
    if (rule->factors.items[use.factor].kind != XG_FACTOR_REDUCED) continue;
    shard = xg_build_masked(operation->builder, shard, use.dimension,
                            xg_get_axes(&operation->shardings[operand], use.dimension),
                            rule->shapes[operand]->dimensions[use.dimension], fill);
  }
  return shard;
}

static xg_instruction *partition_iota(xg_local_operation *operation) {
  xg_computation *computation = operation->builder.computation;
  const xg_instruction *original = operation->original;
  xg_instruction *iota = xg_build_on_shards(operation, NULL);
  int dimension = (int)original->dimensions.items[0];
  xg_mesh_axes axes = xg_get_axes(xg_result_sharding(operation), dimension);
  if (axes.count == 0) return iota;
  xg_type type = xg_position_type(original->shape->dimensions[dimension]);
  xg_list sizes = xg_sizes_of(iota);
  iota->shape = xg_shape_with_type(xg_arena_of(computation), iota->shape, type);
  xg_instruction *start =
      xg_build_tile_start(operation->builder, axes, sizes.items[dimension], type);
  iota =
      xg_build_binary(computation, XG_OPCODE_ADD, iota, xg_build_fill(computation, start, sizes));
  return xg_build_convert(computation, iota, xg_type_of(original));
}

// Each term of an array that is unreduced along a manual axis is one device's array inside.
static xg_instruction *cross_manual_edge(xg_local_operation *operation) {
  xg_manual_edge edge = xg_manual_edge_of(operation->builder.mesh, operation->original);
  xg_axis_set partial = edge.outer.sharding.partial;
  operation->shardings[!edge.enters].partial = partial;
  operation->shardings[edge.enters].partial = partial & ~edge.inner.manual;
  return xg_build_reordering(operation->builder, xg_fetch_operands(operation)[0], edge.outer_text,
                             !edge.enters);
}

static xg_instruction *build_zero_results(xg_computation *computation, const xg_shape *shape) {
  int count = xg_result_count(shape);
  xg_instruction **zeros = XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, count);
  for (int i = 0; i < count; i++) zeros[i] = xg_build_zeros(computation, xg_result_shape(shape, i));
  return xg_build_results(computation, shape, zeros);
}

static xg_computation *build_branch(const xg_local_operation *operation, const xg_shape *arguments,
                                    bool calls) {
  xg_computation *outer = operation->builder.computation;
  xg_computation *branch = xg_computation_create(outer->module, calls ? "call" : "skip");
  branch->origin = operation->original;
  xg_instruction *parameter = xg_build_parameter(branch, arguments);
  xg_instruction **operands =
      XG_NEW_ARRAY(operation->rewriter->scratch, xg_instruction *, arguments->tuple_count);
  for (int i = 0; calls && i < arguments->tuple_count; i++)
    operands[i] = xg_build_get_tuple_element(branch, parameter, i);
  branch->root = calls ? xg_append_clone(branch, operation->original, operands)
                       : build_zero_results(branch, operation->original->shape);
  branch->root->sharding = NULL;
  branch->origin = NULL;
  return branch;
}

// All devices gather its operands and get its results, but only one makes the call.
static xg_instruction *call_on_one_device(xg_local_operation *operation) {
  xg_computation *computation = operation->builder.computation;
  const xg_instruction *call = operation->original;
  xg_instruction *arguments =
      xg_build_tuple(computation, call->operand_count, xg_fetch_operands(operation));
  xg_instruction *id = xg_build_device_id(computation);
  xg_instruction *is_chosen = xg_build_compare(
      computation, XG_EQ, id, xg_build_integer(computation, XG_U32, call->sharding->device));
  xg_instruction *choice = xg_append(computation, XG_OPCODE_CONDITIONAL, call->shape,
                                     XG_OPERANDS(is_chosen, arguments, arguments));
  xg_computation *branches[2];
  for (int i = 0; i < 2; i++) branches[i] = build_branch(operation, arguments->shape, i == 0);
  xg_set_called(xg_arena_of(computation), choice, 2, branches);
  int count = xg_result_count(call->shape);
  xg_instruction **results = XG_NEW_ARRAY(operation->rewriter->scratch, xg_instruction *, count);
  for (int i = 0; i < count; i++)
    results[i] = xg_build_broadcast_from(
        operation->builder, xg_build_result(computation, choice, i), call->sharding->device);
  return xg_build_results(computation, call->shape, results);
}

static xg_instruction *partition_custom_call(xg_local_operation *operation) {
  if (xg_is_manual_edge(operation->original)) return cross_manual_edge(operation);
  if (xg_runs_on_one_device(operation->original)) return call_on_one_device(operation);
  return xg_build_on_shards(operation, xg_fetch_operands(operation));
}

static xg_local_builder *const builders[XG_OPCODE_COUNT] = {
    [XG_OPCODE_CONCATENATE] = xg_partition_concatenate,
    [XG_OPCODE_CONVOLUTION] = xg_partition_convolution,
    [XG_OPCODE_CUSTOM_CALL] = partition_custom_call,
    [XG_OPCODE_DOT] = xg_partition_dot,
    [XG_OPCODE_DYNAMIC_SLICE] = xg_partition_dynamic_slice,
    [XG_OPCODE_DYNAMIC_UPDATE_SLICE] = xg_partition_dynamic_update_slice,
    [XG_OPCODE_GATHER] = xg_partition_gather,
    [XG_OPCODE_IOTA] = partition_iota,
    [XG_OPCODE_PAD] = xg_partition_pad,
    [XG_OPCODE_RAGGED_DOT] = xg_partition_dot,
    [XG_OPCODE_REDUCE] = xg_partition_reduce,
    [XG_OPCODE_REDUCE_WINDOW] = xg_partition_reduce_window,
    [XG_OPCODE_REVERSE] = xg_partition_reverse,
    [XG_OPCODE_SCATTER] = xg_partition_scatter,
    [XG_OPCODE_SLICE] = xg_partition_slice,
    [XG_OPCODE_TOPK] = xg_partition_top_k,
};

xg_instruction *xg_build_local_operation(xg_local_operation *operation) {
  xg_opcode opcode = operation->original->opcode;
  bool is_divided = xg_cutting_axes(&operation->factors) || operation->factors.partial;
  if (builders[opcode] && (is_divided || opcode == XG_OPCODE_CUSTOM_CALL))
    return builders[opcode](operation);
  return xg_build_on_shards(operation, xg_fetch_operands(operation));
}
