// Collectives and shardings: what they say must suit the module's devices.
#include "core/ir/sharding.h"
#include "core/verifier/rules.h"

static xg_status refuse_device(const xg_check *check, int64_t device, int64_t limit) {
  if (xg_count_devices(check->module) > 1)
    return xg_invalid("it names device %" PRId64 ", but only %" PRId64 " are numbered here", device,
                      limit);
  return xg_unsupported(
      "it takes more than one device, but the module's header states neither replica_count nor "
      "num_partitions");
}

// Checks every `step`th number.
static xg_status require_distinct(const xg_check *check, xg_list devices, int first, int step,
                                  int64_t limit) {
  xg_arena scratch = {0};
  bool *is_seen = XG_NEW_ARRAY(&scratch, bool, limit);
  xg_status status = XG_OK;
  for (int i = first; i < devices.count && !status; i += step) {
    int64_t device = devices.items[i];
    if (device < 0 || device >= limit)
      status = refuse_device(check, device, limit);
    else if (is_seen[device])
      status = xg_invalid("it names device %" PRId64 " twice", device);
    else
      is_seen[device] = true;
  }
  xg_arena_release(&scratch);
  return status;
}

static xg_status check_devices(const xg_check *check, const xg_device_array *array, int64_t limit,
                               bool needs_all) {
  int64_t count = xg_devices_in(array);
  if (count > limit) return refuse_device(check, count - 1, limit);
  XG_TRY(require_distinct(check, array->listed, 0, 1, limit));
  XG_REQUIRE(count == limit || !needs_all, "it names %" PRId64 " of the %" PRId64 " devices", count,
             limit);
  return XG_OK;
}

static bool is_permute(xg_opcode opcode) {
  return opcode == XG_OPCODE_COLLECTIVE_PERMUTE || opcode == XG_OPCODE_COLLECTIVE_PERMUTE_START;
}

static xg_status check_participants(const xg_check *check) {
  const xg_instruction *collective = check->instruction;
  const xg_device_array *groups = collective->attributes.collective.groups;
  int64_t limit = xg_count_numbered(check->module, xg_group_mode_of(collective));
  if (groups)
    return check_devices(check, groups, limit,
                         collective->opcode != XG_OPCODE_COLLECTIVE_BROADCAST);
  if (!is_permute(collective->opcode)) return XG_OK;
  XG_REQUIRE(collective->dimensions.count % 2 == 0, "a source lacks its target");
  XG_TRY(require_distinct(check, collective->dimensions, 0, 2, limit));
  return require_distinct(check, collective->dimensions, 1, 2, limit);
}

// What one operand becomes in a group of `size` devices.
static xg_status infer_result(const xg_check *check, int index, int64_t size,
                              const xg_shape **out_shape) {
  const xg_instruction *collective = check->instruction;
  const xg_shape *shape = *out_shape = xg_operand_shape(check, index);
  xg_opcode opcode = collective->opcode;
  if (size == 1 || is_permute(opcode) || collective->dimensions.count == 0) return XG_OK;
  XG_TRY(xg_require_one_dimension(check, shape->rank));
  int64_t *sizes = XG_COPY_ARRAY(check->arena, shape->dimensions, shape->rank);
  int64_t *changed = &sizes[collective->dimensions.items[0]];
  if (opcode == XG_OPCODE_ALL_GATHER || opcode == XG_OPCODE_ALL_GATHER_START) {
    XG_REQUIRE(xg_is_extent((xg_wide_integer)*changed * size), "its result is too large");
    *changed *= size;
  } else {
    XG_REQUIRE(*changed % size == 0,
               "a dimension of %" PRId64 " cannot be divided among %" PRId64 " devices", *changed,
               size);
    if (opcode == XG_OPCODE_REDUCE_SCATTER) *changed /= size;
  }
  *out_shape = xg_array_shape(check->arena, shape->type, (xg_list){shape->rank, sizes});
  return XG_OK;
}

static xg_status check_operands(const xg_check *check, int64_t size) {
  const xg_instruction *collective = check->instruction;
  xg_opcode opcode = collective->opcode;
  if (size == 1) return XG_OK;
  if (opcode == XG_OPCODE_ALL_GATHER || opcode == XG_OPCODE_ALL_GATHER_START ||
      opcode == XG_OPCODE_REDUCE_SCATTER)
    XG_REQUIRE(collective->dimensions.count == 1, "it needs one dimension");
  if (collective->called_count) {
    xg_type *types = NULL;
    XG_TRY(xg_check_reducer(check, collective->called[0], 1, &types));
  }
  if (opcode != XG_OPCODE_ALL_TO_ALL) return XG_OK;
  int64_t needed = collective->dimensions.count ? 1 : size;
  XG_REQUIRE(collective->operand_count == needed, "it needs %" PRId64 " operands, but has %d",
             needed, collective->operand_count);
  const xg_shape *first = xg_operand_shape(check, 0);
  for (int i = 1; i < needed; i++)
    XG_TRY(xg_require_operand(check, i, first->type, xg_dimensions(first)));
  return XG_OK;
}

// While a shape is inferred for the parser there is no module, and no groups then mean one device.
static xg_status find_group_size(const xg_check *check, int64_t *out_size) {
  const xg_module alone = {0};
  if (check->module) XG_TRY(check_participants(check));
  *out_size = xg_group_size(check->module ? check->module : &alone, check->instruction);
  return XG_OK;
}

xg_status xg_check_collective(xg_check *check) {
  const xg_instruction *collective = check->instruction;
  int count = collective->operand_count;
  int64_t size = 0;
  XG_TRY(xg_require_arrays(check));
  XG_TRY(find_group_size(check, &size));
  XG_TRY(check_operands(check, size));
  const xg_shape **sources = XG_NEW_ARRAY(check->arena, const xg_shape *, 2 * count);
  const xg_shape **results = sources + count;
  for (int i = 0; i < count; i++) {
    sources[i] = xg_operand_shape(check, i);
    XG_TRY(infer_result(check, i, size, &results[i]));
  }
  bool is_start = collective->opcode == XG_OPCODE_ALL_GATHER_START ||
                  collective->opcode == XG_OPCODE_COLLECTIVE_PERMUTE_START;
  const xg_shape *stated = check->shape && is_start && check->shape->tuple_count > 0
                               ? check->shape->tuple[0]
                               : check->shape;
  bool is_tuple = count > 1 || (stated && xg_is_tuple(stated));
  const xg_shape *source = is_tuple ? xg_tuple_shape(check->arena, count, sources) : sources[0];
  const xg_shape *result = is_tuple ? xg_tuple_shape(check->arena, count, results) : results[0];
  xg_status mismatch =
      is_start ? xg_expect_started(check, source, result) : xg_expect_shape(check, result);
  bool is_alone = check->module && xg_count_devices(check->module) == 1;
  if (!mismatch || !is_alone || collective->dimensions.count != 1) return mismatch;
  return xg_status_first(refuse_device(check, 1, 1), mismatch);
}

// Its operands are the input, the output to update, and then the offsets and sizes of what is
// sent, the offsets that it lands at, and the sizes of what is received.
xg_status xg_check_ragged_all_to_all(xg_check *check) {
  int64_t size = 0;
  XG_TRY(xg_require_arrays(check));
  XG_TRY(find_group_size(check, &size));
  const xg_shape *input = xg_operand_shape(check, 0), *output = xg_operand_shape(check, 1);
  XG_REQUIRE(input->rank > 0 && input->type == output->type && input->rank == output->rank &&
                 xg_list_equal((xg_list){input->rank - 1, input->dimensions + 1},
                               (xg_list){output->rank - 1, output->dimensions + 1}),
             "its input and output may differ only in their first dimension");
  const xg_shape *offsets = xg_operand_shape(check, 2);
  XG_REQUIRE(offsets->rank == 1 && offsets->dimensions[0] % size == 0,
             "it needs a list of offsets, with as many for each of the %" PRId64 " devices", size);
  for (int i = 2; i < check->instruction->operand_count; i++) {
    XG_TRY(xg_require_operand_type(check, i, XG_INTEGERS));
    XG_TRY(xg_require_operand(check, i, xg_operand_shape(check, i)->type, xg_dimensions(offsets)));
  }
  return xg_expect_shape(check, output);
}

static xg_status check_leaf_sharding(const xg_check *check, const xg_sharding *sharding,
                                     const xg_shape *shape) {
  int64_t limit = check->module->distribution->partition_count;
  if (sharding->kind == XG_SHARDING_MAXIMAL && (sharding->device < 0 || sharding->device >= limit))
    return refuse_device(check, sharding->device, limit);
  if (sharding->kind != XG_SHARDING_TILED) return XG_OK;
  int rank = sharding->tiles.sizes.count - sharding->subgroups.count;
  XG_REQUIRE(rank == shape->rank, "it tiles %d dimensions of %s", rank,
             xg_describe_shape(check, shape));
  return check_devices(check, &sharding->tiles, limit, true);
}

xg_status xg_check_sharding(xg_check *check) {
  const xg_sharding *sharding = check->instruction->sharding;
  if (!sharding || xg_count_numbered(check->module, XG_CROSS_PARTITION) == 1) return XG_OK;
  xg_shape_vector leaves = {0};
  xg_shape_flatten(check->arena, check->shape, &leaves);
  // XLA gives an empty tuple one sharding.
  XG_REQUIRE(sharding->kind != XG_SHARDING_TUPLE || sharding->leaf_count == leaves.count ||
                 leaves.count == 0,
             "it has %d shardings for %d arrays", sharding->leaf_count, leaves.count);
  for (int i = 0; i < leaves.count; i++)
    XG_TRY(xg_status_annotate(
        check_leaf_sharding(check, xg_leaf_sharding(sharding, i), leaves.items[i]), "sharding"));
  return XG_OK;
}
