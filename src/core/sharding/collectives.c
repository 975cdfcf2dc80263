#include "core/sharding/collectives.h"

#include "core/passes/toolkit.h"

// With one replica, any channel makes groups and pairs count all devices.
static xg_instruction *append_collective(xg_computation *computation, xg_opcode opcode,
                                         const xg_shape *shape, const xg_device_array *groups,
                                         int count, xg_instruction *const *operands) {
  xg_instruction *collective = xg_append(computation, opcode, shape, count, operands);
  collective->attributes.collective = (xg_collective_attributes){.groups = groups, .channel_id = 1};
  collective->attributes.collective.use_global_device_ids =
      xg_group_mode_of(collective) == XG_CROSS_REPLICA_AND_PARTITION;
  return collective;
}

static xg_instruction *build_plain(xg_computation *computation, xg_collective collective,
                                   xg_instruction *operand) {
  xg_arena *arena = xg_arena_of(computation);
  xg_opcode opcode = collective.opcode;
  int64_t *sizes = XG_COPY_ARRAY(arena, operand->shape->dimensions, operand->shape->rank);
  int64_t size = collective.groups->sizes.items[1];
  if (opcode == XG_OPCODE_ALL_GATHER) sizes[collective.dimension] *= size;
  if (opcode == XG_OPCODE_REDUCE_SCATTER) sizes[collective.dimension] /= size;
  const xg_shape *shape =
      xg_array_shape(arena, xg_type_of(operand), (xg_list){operand->shape->rank, sizes});
  xg_instruction *result =
      append_collective(computation, opcode, shape, collective.groups, 1, &operand);
  if (opcode != XG_OPCODE_ALL_REDUCE && opcode != XG_OPCODE_COLLECTIVE_BROADCAST)
    result->dimensions = xg_list_copy(arena, XG_LIST(collective.dimension));
  if (collective.reducer) xg_set_called(arena, result, 1, &collective.reducer);
  return result;
}

static xg_instruction *sum_parts(xg_computation *computation, xg_collective sum,
                                 xg_instruction *operand) {
  sum.reducer =
      xg_build_combiner(computation->module, XG_OPCODE_ADD, xg_component_type(xg_type_of(operand)));
  xg_instruction *real =
      build_plain(computation, sum, xg_build_unary(computation, XG_OPCODE_REAL, operand));
  xg_instruction *imaginary =
      build_plain(computation, sum, xg_build_unary(computation, XG_OPCODE_IMAG, operand));
  return xg_build_binary(computation, XG_OPCODE_COMPLEX, real, imaginary);
}

// Fetches what every device of the group has for this one, and combines it here.
static xg_instruction *reduce_locally(xg_computation *computation, xg_collective reduction,
                                      xg_instruction *operand) {
  bool scatters = reduction.opcode == XG_OPCODE_REDUCE_SCATTER;
  xg_collective fetch = {scatters ? XG_OPCODE_ALL_TO_ALL : XG_OPCODE_ALL_GATHER, reduction.groups,
                         scatters ? reduction.dimension : 0, NULL};
  xg_instruction *terms =
      scatters ? operand
               : xg_build_reshape(computation, operand, XG_LIST(xg_element_count(operand->shape)));
  terms = build_plain(computation, fetch, terms);
  int64_t count = reduction.groups->sizes.items[1];
  int64_t length = terms->shape->dimensions[fetch.dimension] / count;
  xg_instruction *pair[2] = {xg_build_slice_along(computation, terms, fetch.dimension, 0, length)};
  for (int64_t i = 1; i < count; i++) {
    pair[1] =
        xg_build_slice_along(computation, terms, fetch.dimension, i * length, (i + 1) * length);
    pair[0] = xg_build_applied(computation, reduction.reducer, pair, xg_sizes_of(pair[1]));
  }
  return scatters ? pair[0] : xg_build_reshape(computation, pair[0], xg_sizes_of(operand));
}

xg_instruction *xg_build_collective(xg_computation *computation, xg_collective collective,
                                    xg_instruction *operand) {
  assert(collective.groups->sizes.items[1] > 1);
  if (!collective.reducer || !xg_is_complex(xg_type_of(operand)))
    return build_plain(computation, collective, operand);
  return xg_combiner_opcode(collective.reducer) == XG_OPCODE_ADD
             ? sum_parts(computation, collective, operand)
             : reduce_locally(computation, collective, operand);
}

xg_instruction *xg_build_permute(xg_computation *computation, xg_instruction *operand,
                                 xg_list pairs) {
  if (pairs.count == 0) return xg_build_zeros(computation, operand->shape);
  xg_instruction *permute = append_collective(computation, XG_OPCODE_COLLECTIVE_PERMUTE,
                                              operand->shape, NULL, 1, &operand);
  permute->dimensions = pairs;
  return permute;
}

xg_instruction *xg_build_device_id(xg_computation *computation) {
  return xg_append(computation, XG_OPCODE_PARTITION_ID, xg_scalar_shape(XG_U32), 0, NULL);
}

// ---- Normalization

// Rows of replicas or partitions, as rows of global ids.
static xg_list make_global(const xg_module *module, xg_group_mode mode, xg_list rows, int width) {
  int64_t partitions = module->distribution->partition_count;
  int copies = (int)(xg_count_devices(module) / xg_count_numbered(module, mode));
  if (copies == 1) return rows;
  int64_t *ids = XG_NEW_ARRAY(module->arena, int64_t, (int64_t)rows.count * copies);
  for (int copy = 0; copy < copies; copy++) {
    for (int i = 0; i < rows.count; i++) {
      int place = mode == XG_CROSS_REPLICA_AND_PARTITION
                      ? i * copies + copy
                      : (i / width * copies + copy) * width + i % width;
      ids[place] = mode == XG_CROSS_PARTITION ? copy * partitions + rows.items[i]
                                              : rows.items[i] * partitions + copy;
    }
  }
  return (xg_list){rows.count * copies, ids};
}

static const xg_device_array *global_groups(const xg_module *module,
                                            const xg_instruction *collective) {
  xg_arena *arena = module->arena;
  xg_group_mode mode = xg_group_mode_of(collective);
  int64_t numbered = xg_count_numbered(module, mode), size = xg_group_size(module, collective);
  const xg_device_array *stated = collective->attributes.collective.groups;
  xg_device_array groups =
      stated ? *stated
             : xg_iota_devices(arena, XG_LIST(1, numbered), XG_LIST(numbered), XG_EMPTY_LIST);
  if (numbered < xg_count_devices(module)) {
    int count = (int)xg_devices_in(&groups);
    int64_t *rows = XG_NEW_ARRAY(arena, int64_t, count);
    for (int i = 0; i < count; i++) rows[i] = xg_device_at(&groups, i);
    xg_list ids = make_global(module, mode, (xg_list){count, rows}, (int)groups.sizes.items[1]);
    groups = xg_listed_devices(arena, XG_LIST(ids.count / size, size), ids);
  }
  return xg_arena_copy(arena, &groups, sizeof groups);
}

// What the devices that are groups of their own keep, which is all but for a broadcast.
static xg_instruction *keep_own(xg_computation *computation, const xg_device_array *groups,
                                xg_instruction *operand) {
  int count = (int)xg_devices_in(groups);
  if (count == xg_count_devices(computation->module)) return operand;
  int64_t *pairs = XG_NEW_ARRAY(xg_arena_of(computation), int64_t, 2 * count);
  for (int i = 0; i < 2 * count; i++) pairs[i] = xg_device_at(groups, i / 2);
  return xg_build_permute(computation, operand, (xg_list){2 * count, pairs});
}

// The form with an operand for each device of the group.
static void exchange_operands(xg_computation *computation, const xg_instruction *original,
                              xg_collective exchange, xg_instruction **out_results) {
  int count = original->operand_count;
  xg_list sizes = xg_sizes_of(original->operands[0]);
  int64_t length = xg_list_product(sizes);
  for (int i = 0; i < count; i++)
    out_results[i] = xg_build_reshape(computation, original->operands[i], XG_LIST(length));
  xg_instruction *pieces = xg_build_concatenate(computation, count, out_results, 0);
  pieces = build_plain(computation, exchange, pieces);
  for (int i = 0; i < count; i++) {
    out_results[i] = xg_build_slice_along(computation, pieces, 0, i * length, (i + 1) * length);
    out_results[i] = xg_build_reshape(computation, out_results[i], sizes);
  }
}

// XLA lets the floats that are reduced have another precision than the reducer's.
static xg_instruction *normalize_one(xg_computation *computation, xg_collective collective,
                                     xg_instruction *operand) {
  if (collective.groups->sizes.items[1] == 1)
    return keep_own(computation, collective.groups, operand);
  xg_type type = xg_type_of(operand);
  if (collective.reducer)
    operand = xg_build_convert(computation, operand, xg_type_of(collective.reducer->root));
  return xg_build_convert(computation, xg_build_collective(computation, collective, operand), type);
}

static xg_instruction *normalize_collective(xg_computation *computation,
                                            const xg_instruction *original) {
  const xg_module *module = computation->module;
  int count = original->operand_count;
  xg_instruction **results = XG_NEW_ARRAY(module->arena, xg_instruction *, count);
  if (original->opcode == XG_OPCODE_COLLECTIVE_PERMUTE) {
    xg_list pairs = make_global(module, xg_group_mode_of(original), original->dimensions, 2);
    for (int i = 0; i < count; i++)
      results[i] = xg_build_permute(computation, original->operands[i], pairs);
    return xg_build_results(computation, original->shape, results);
  }
  xg_collective collective = {original->opcode, global_groups(module, original),
                              original->dimensions.count ? (int)original->dimensions.items[0] : 0,
                              original->called_count ? original->called[0] : NULL};
  if (original->opcode == XG_OPCODE_RAGGED_ALL_TO_ALL)
    return append_collective(computation, original->opcode, original->shape, collective.groups,
                             count, original->operands);
  if (original->opcode == XG_OPCODE_ALL_TO_ALL && count > 1 &&
      collective.groups->sizes.items[1] > 1)
    exchange_operands(computation, original, collective, results);
  else
    for (int i = 0; i < count; i++)
      results[i] = normalize_one(computation, collective, original->operands[i]);
  return xg_build_results(computation, original->shape, results);
}

static xg_instruction *normalize(xg_computation *computation, xg_instruction *instruction,
                                 void *state) {
  (void)state;
  if (xg_has_trait(instruction->opcode, XG_COLLECTIVE))
    return normalize_collective(computation, instruction);
  const xg_distribution *distribution = computation->module->distribution;
  bool is_replica = instruction->opcode == XG_OPCODE_REPLICA_ID;
  if (!is_replica && instruction->opcode != XG_OPCODE_PARTITION_ID) return NULL;
  if (distribution->replica_count == 1)
    return is_replica ? xg_build_zeros(computation, instruction->shape) : NULL;
  xg_instruction *id = xg_build_device_id(computation);
  return xg_build_binary(computation, is_replica ? XG_OPCODE_DIVIDE : XG_OPCODE_REMAINDER, id,
                         xg_build_integer(computation, XG_U32, distribution->partition_count));
}

void xg_normalize_collectives(xg_module *module) {
  xg_rewrite_control_computations(module, normalize, NULL);
  module->distribution->partition_count = xg_count_devices(module);
  module->distribution->replica_count = 1;
}
