// An executable's arguments and results, and the shards of them that each device holds.
#include "api/runtime/handles.h"
#include "core/text/devices.h"

typedef enum { ARGUMENT, RESULT } role;

static xg_status find_array(const xg_executable *executable, role side, int index,
                            xg_plan_array *out_array, xg_plan_sharding *out_sharding) {
  const xg_plan *plan = executable->contents.plan;
  int count = side == RESULT ? plan->result_count : plan->argument_count;
  if (index < 0 || index >= count)
    return xg_invalid("there is no %s %d: the executable has %d",
                      side == RESULT ? "result" : "argument", index, count);
  *out_array = (side == RESULT ? plan->results : plan->arguments)[index];
  const xg_plan_distribution *distribution = plan->distribution;
  *out_sharding = distribution
                      ? (side == RESULT ? distribution->results : distribution->arguments)[index]
                      : (xg_plan_sharding){out_array->shape, "{replicated}"};
  return XG_OK;
}

static xg_status describe_array(const xg_executable *executable, role side, int index,
                                xg_array_info *out_info) {
  xg_plan_array array = {0};
  xg_plan_sharding sharding = {0};
  XG_TRY(find_array(executable, side, index, &array, &sharding));
  xg_array_info info = {.name = array.name ? array.name : "",
                        .type = xg_public_type(array.shape),
                        .donation = array.donation,
                        .whole_type = xg_public_type(sharding.whole),
                        .sharding = sharding.sharding};
  return xg_write_versioned(out_info, &info, sizeof info);
}

xg_status xg_executable_argument(const xg_executable *executable, int index,
                                 xg_array_info *out_info) {
  XG_REQUIRE(executable);
  XG_REQUIRE(out_info);
  return describe_array(executable, ARGUMENT, index, out_info);
}

xg_status xg_executable_result(const xg_executable *executable, int index,
                               xg_array_info *out_info) {
  XG_REQUIRE(executable);
  XG_REQUIRE(out_info);
  return describe_array(executable, RESULT, index, out_info);
}

// The text comes from a file, which may be damaged.
static xg_status read_sharding(xg_arena *arena, const xg_plan_array *array, xg_plan_sharding stated,
                               int rank_count, const xg_sharding **out_sharding) {
  XG_TRY(xg_parse_sharding(arena, stated.sharding, out_sharding));
  const xg_sharding *sharding = *out_sharding;
  bool fits = sharding->kind != XG_SHARDING_TUPLE;
  if (sharding->kind == XG_SHARDING_TILED) {
    fits = sharding->tiles.sizes.count - sharding->subgroups.count == stated.whole->rank &&
           xg_devices_in(&sharding->tiles) == rank_count;
    for (int i = 0; fits && sharding->tiles.listed.count && i < rank_count; i++)
      fits = xg_within_ranks(sharding->tiles.listed.items[i], rank_count);
  }
  if (fits && xg_shape_equal(xg_shard_shape(arena, sharding, stated.whole), array->shape))
    return XG_OK;
  return xg_invalid("the executable is damaged: %s does not fit its array", stated.sharding);
}

xg_status xg_executable_sharding(xg_arena *arena, const xg_executable *executable, bool is_result,
                                 int index, xg_sharded_array *out_array) {
  xg_plan_array array = {0};
  xg_plan_sharding stated = {0};
  XG_TRY(find_array(executable, is_result ? RESULT : ARGUMENT, index, &array, &stated));
  out_array->whole = stated.whole;
  return read_sharding(arena, &array, stated, xg_plan_rank_count(executable->contents.plan),
                       &out_array->sharding);
}

static xg_status locate_shard(const xg_executable *executable, role side, int index, int rank,
                              int64_t *out_starts) {
  int rank_count = xg_plan_rank_count(executable->contents.plan);
  if (!xg_within_ranks(rank, rank_count))
    return xg_invalid("there is no rank %d: the executable is for %d devices", rank, rank_count);
  xg_arena scratch = {0};
  xg_sharded_array array = {0};
  xg_status status = xg_executable_sharding(&scratch, executable, side == RESULT, index, &array);
  if (!status && array.whole->rank > 0 && !out_starts) status = xg_invalid("`out_starts` is NULL");
  for (int i = 0; !status && i < array.whole->rank; i++)
    out_starts[i] = xg_shard_start(array.sharding, array.whole, rank, i);
  xg_arena_release(&scratch);
  return status;
}

xg_status xg_executable_argument_shard(const xg_executable *executable, int index, int rank,
                                       int64_t *out_starts) {
  XG_REQUIRE(executable);
  return locate_shard(executable, ARGUMENT, index, rank, out_starts);
}

xg_status xg_executable_result_shard(const xg_executable *executable, int index, int rank,
                                     int64_t *out_starts) {
  XG_REQUIRE(executable);
  return locate_shard(executable, RESULT, index, rank, out_starts);
}
