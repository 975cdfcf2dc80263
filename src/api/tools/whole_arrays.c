// Modules of several devices, seen from the host: their arguments and results are whole arrays.
// Where each device has an array of its own, as with replicas, the host's array is a *stack* of
// those along a new first dimension.
#include <string.h>

#include "api/tools/tools.h"
#include "core/evaluator/lock_step.h"
#include "core/passes/toolkit.h"
#include "core/sharding/annotations.h"
#include "core/sharding/partition.h"
#include "core/sharding/shards.h"

static bool is_private(int64_t kind) {
  return kind == XG_SHARDING_MANUAL || kind == XG_SHARDING_UNREDUCED;
}

static bool is_stacked(const xg_sharding *sharding) {
  for (int i = 0; i < sharding->subgroups.count; i++)
    if (is_private(sharding->subgroups.items[i])) return true;
  return is_private(sharding->kind);
}

static xg_status find_host_shape(xg_arena *arena, xg_sharded_array array, int devices,
                                 const xg_shape **out_shape) {
  *out_shape = array.whole;
  if (!is_stacked(array.sharding)) return XG_OK;
  if (array.whole->rank == XG_MAX_RANK ||
      xg_shape_bytes(array.whole) > ((int64_t)1 << 62) / devices)
    return xg_unsupported("the devices' arrays have too many dimensions or bytes to be stacked");
  xg_list sizes = xg_dimensions(xg_shard_shape(arena, array.sharding, array.whole));
  *out_shape =
      xg_array_shape(arena, array.whole->type, xg_list_concatenate(arena, XG_LIST(devices), sizes));
  return XG_OK;
}

// Of the devices that hold one tile, the first stands for them all.
static bool is_first_holder(xg_sharded_array array, int device) {
  const xg_sharding *sharding = array.sharding;
  if (is_stacked(sharding)) return true;
  if (sharding->kind != XG_SHARDING_TILED)
    return device == (sharding->kind == XG_SHARDING_MAXIMAL ? sharding->device : 0);
  for (int i = 0; i < sharding->subgroups.count; i++)
    if (xg_tile_index(sharding, device, array.whole->rank + i) > 0) return false;
  return true;
}

// ---- The module for the reference evaluator

static xg_instruction *build_cut(xg_computation *computation, xg_instruction *host,
                                 xg_sharded_array array, int device) {
  const xg_shape *shard = xg_shard_shape(xg_arena_of(computation), array.sharding, array.whole);
  if (is_stacked(array.sharding))
    return xg_build_reshape(computation,
                            xg_build_slice_along(computation, host, 0, device, device + 1),
                            xg_dimensions(shard));
  xg_slice_dimension cuts[XG_MAX_RANK];
  xg_padding_dimension padding[XG_MAX_RANK];
  for (int i = 0; i < shard->rank; i++) {
    int64_t size = array.whole->dimensions[i],
            start = xg_min(xg_shard_start(array.sharding, array.whole, device, i), size);
    cuts[i] = (xg_slice_dimension){start, xg_min(start + shard->dimensions[i], size), 1};
    padding[i] = (xg_padding_dimension){.high = shard->dimensions[i] - (cuts[i].limit - start)};
  }
  xg_instruction *tile = xg_build_slice(computation, host, cuts);
  return xg_build_pad(computation, tile, xg_build_integer(computation, shard->type, 0), padding);
}

static xg_instruction *build_placement(xg_computation *computation, xg_instruction *host,
                                       xg_sharded_array array, int device, xg_instruction *shard) {
  xg_instruction *starts[XG_MAX_RANK];
  bool stacks = is_stacked(array.sharding);
  if (stacks)
    shard = xg_build_reshape(
        computation, shard,
        xg_list_concatenate(xg_arena_of(computation), XG_LIST(1), xg_sizes_of(shard)));
  for (int i = 0; i < host->shape->rank; i++) {
    int64_t start =
        stacks ? (i == 0 ? device : 0) : xg_shard_start(array.sharding, array.whole, device, i);
    int64_t size = xg_min(shard->shape->dimensions[i], host->shape->dimensions[i] - start);
    if (size <= 0) return host;
    shard = xg_build_slice_along(computation, shard, i, 0, size);
    starts[i] = xg_build_integer(computation, XG_S64, start);
  }
  return host->shape->rank ? xg_build_dynamic_update_slice(computation, host, shard, starts)
                           : shard;
}

static xg_status build_arguments(xg_computation *entry, const xg_module *partitioned,
                                 xg_instruction **out_shards) {
  xg_sharded_array_vector arrays = partitioned->distribution->arguments;
  int devices = xg_count_devices(partitioned);
  for (int i = 0; i < arrays.count; i++) {
    const xg_shape *shape = NULL;
    XG_TRY(find_host_shape(xg_arena_of(entry), arrays.items[i], devices, &shape));
    xg_instruction *host = xg_build_parameter(entry, shape);
    host->name = partitioned->entry->parameters.items[i]->name;
    host->source = partitioned->entry->parameters.items[i]->source;
    for (int device = 0; device < devices; device++)
      out_shards[device * arrays.count + i] = build_cut(entry, host, arrays.items[i], device);
  }
  return XG_OK;
}

static xg_status build_results(xg_computation *entry, const xg_module *partitioned,
                               xg_instruction *shards) {
  xg_sharded_array_vector arrays = partitioned->distribution->results;
  int devices = xg_count_devices(partitioned);
  xg_instruction **results = XG_NEW_ARRAY(xg_arena_of(entry), xg_instruction *, arrays.count);
  for (int i = 0; i < arrays.count; i++) {
    const xg_shape *shape = NULL;
    XG_TRY(find_host_shape(xg_arena_of(entry), arrays.items[i], devices, &shape));
    results[i] = xg_build_zeros(entry, shape);
    for (int device = 0; device < devices; device++)
      if (is_first_holder(arrays.items[i], device))
        results[i] =
            build_placement(entry, results[i], arrays.items[i], device,
                            xg_build_get_tuple_element(entry, shards, device * arrays.count + i));
  }
  entry->root = xg_build_tuple(entry, arrays.count, results);
  return XG_OK;
}

static xg_status build_whole_lock_step(xg_arena *arena, const xg_module *partitioned,
                                       xg_module **out_module) {
  enum {
    MOST_DEVICES = 256
  };  // The module grows with them, and some collectives with their square.
  if (xg_count_devices(partitioned) > MOST_DEVICES)
    return xg_unsupported("the reference evaluator's limit is %d devices", MOST_DEVICES);
  xg_module *module = xg_build_lock_step(arena, partitioned);
  xg_computation *entry = xg_computation_create(module, module->entry->name);
  xg_instruction **shards = XG_NEW_ARRAY(arena, xg_instruction *, module->entry->parameters.count);
  XG_TRY(build_arguments(entry, partitioned, shards));
  XG_TRY(build_results(entry, partitioned, xg_append_body(entry, module->entry, shards)));
  xg_remove_dead_instructions(entry);
  module->entry = entry;
  *out_module = module;
  return XG_OK;
}

static bool has_stack(xg_sharded_array_vector arrays) {
  for (int i = 0; i < arrays.count; i++)
    if (is_stacked(arrays.items[i].sharding)) return true;
  return false;
}

// Whether shardings are all that it says of devices. They do not change what a module computes.
static bool is_only_annotated(const xg_module *module, const xg_distribution *found) {
  if (module->distribution->is_partitioned || has_stack(found->arguments) ||
      has_stack(found->results))
    return false;
  xg_computation_vector computations = xg_module_computations(module->arena, module);
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      if (xg_needs_devices(module, instruction) || xg_is_manual_edge(instruction)) return false;
    }
  }
  return true;
}

// Where it can, the reference leaves the partitioner out, so that it checks that too.
xg_status xg_join_devices(xg_module *module, xg_module **out_module) {
  *out_module = module;
  if (xg_count_devices(module) == 1) return XG_OK;
  xg_module *partitioned = xg_module_clone(module->arena, module);
  XG_TRY(xg_partition(partitioned));
  if (!is_only_annotated(module, partitioned->distribution))
    return build_whole_lock_step(module->arena, partitioned, out_module);
  module->distribution = NULL;
  return XG_OK;
}

// ---- Arrays

static void copy_shard(const xg_literal *host, xg_sharded_array array, int device,
                       const xg_literal *shard, bool is_to_host) {
  if (!is_stacked(array.sharding)) {
    (is_to_host ? xg_place_shard : xg_cut_shard)(host, array.sharding, device, shard);
    return;
  }
  size_t bytes = (size_t)xg_shape_bytes(shard->shape);
  char *place = (char *)host->data + bytes * (size_t)device;
  if (bytes) memcpy(is_to_host ? place : shard->data, is_to_host ? shard->data : place, bytes);
}

static xg_status cut_argument(xg_arrays *shards, const xg_executable *executable,
                              const xg_literal *host, int index, int rank) {
  const xg_plan *plan = executable->contents.plan;
  xg_sharded_array array = {0};
  const xg_shape *shape = NULL;
  XG_TRY(xg_executable_sharding(&shards->arena, executable, false, index, &array));
  XG_TRY(find_host_shape(&shards->arena, array, xg_plan_rank_count(plan), &shape));
  if (!xg_shape_equal(shape, host->shape))
    return xg_invalid("argument %d is %s, but the executable takes %s", index,
                      xg_shape_string(&shards->arena, host->shape),
                      xg_shape_string(&shards->arena, shape));
  xg_literal shard = {plan->arguments[index].shape, NULL};
  if (host->data) XG_TRY(xg_literal_allocate(&shards->arena, shard.shape, &shard));
  if (host->data) copy_shard(host, array, rank, &shard, false);
  XG_PUSH(&shards->arena, &shards->list, shard);
  return XG_OK;
}

xg_status xg_arrays_shard(const xg_executable *executable, const xg_arrays *arguments, int rank,
                          xg_arrays **out_shards) {
  XG_REQUIRE(executable);
  XG_REQUIRE(arguments);
  const xg_plan *plan = executable->contents.plan;
  if (arguments->list.count != plan->argument_count ||
      !xg_within_ranks(rank, xg_plan_rank_count(plan)))
    return xg_invalid(
        "given %d arrays for rank %d, but the executable has %d arguments and %d ranks",
        arguments->list.count, rank, plan->argument_count, xg_plan_rank_count(plan));
  xg_arrays *shards = xg_allocate_handle(sizeof *shards);
  xg_status status = XG_OK;
  for (int i = 0; i < plan->argument_count && !status; i++)
    status = cut_argument(shards, executable, &arguments->list.items[i], i, rank);
  return xg_arrays_finish(shards, status, out_shards);
}

static xg_status join_result(xg_arrays *wholes, const xg_executable *executable,
                             const xg_arrays *shards, int index) {
  const xg_plan *plan = executable->contents.plan;
  xg_sharded_array array = {0};
  xg_literal host = {0};
  XG_TRY(xg_executable_sharding(&wholes->arena, executable, true, index, &array));
  XG_TRY(find_host_shape(&wholes->arena, array, xg_plan_rank_count(plan), &host.shape));
  XG_TRY(xg_literal_allocate(&wholes->arena, host.shape, &host));
  for (int rank = 0; rank < xg_plan_rank_count(plan); rank++) {
    const xg_literal *shard = &shards->list.items[rank * plan->result_count + index];
    if (!shard->data || !xg_shape_equal(shard->shape, plan->results[index].shape))
      return xg_invalid("result %d of rank %d is not the executable's", index, rank);
    if (is_first_holder(array, rank)) copy_shard(&host, array, rank, shard, true);
  }
  XG_PUSH(&wholes->arena, &wholes->list, host);
  return XG_OK;
}

xg_status xg_arrays_join(const xg_executable *executable, const xg_arrays *shards,
                         xg_arrays **out_results) {
  XG_REQUIRE(executable);
  XG_REQUIRE(shards);
  const xg_plan *plan = executable->contents.plan;
  if (shards->list.count != (int64_t)plan->result_count * xg_plan_rank_count(plan))
    return xg_invalid("given %d arrays, but the executable has %d results on each of %d ranks",
                      shards->list.count, plan->result_count, xg_plan_rank_count(plan));
  xg_arrays *wholes = xg_allocate_handle(sizeof *wholes);
  xg_status status = XG_OK;
  for (int i = 0; i < plan->result_count && !status; i++)
    status = join_result(wholes, executable, shards, i);
  return xg_arrays_finish(wholes, status, out_results);
}
