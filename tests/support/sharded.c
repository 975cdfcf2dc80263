#include "support/sharded.h"

#include "core/evaluator/lock_step.h"
#include "core/sharding/partition.h"
#include "core/sharding/shards.h"
#include "support/modules.h"

xg_module *partition_text(const char *text) {
  xg_module *module = parse_text(text);
  XG_ASSERT_OK(xg_partition(module));
  parse_module(print_module(module));
  return module;
}

xg_literal_vector cut_arguments(const xg_module *partitioned, xg_literal_vector wholes) {
  xg_sharded_array_vector arrays = partitioned->distribution->arguments;
  ck_assert_int_eq(wholes.count, arrays.count);
  xg_literal_vector shards = {0};
  for (int device = 0; device < xg_count_devices(partitioned); device++) {
    for (int i = 0; i < arrays.count; i++) {
      xg_literal shard;
      XG_ASSERT_OK(
          xg_literal_allocate(&test_arena, partitioned->entry->parameters.items[i]->shape, &shard));
      xg_cut_shard(&wholes.items[i], arrays.items[i].sharding, device, &shard);
      XG_PUSH(&test_arena, &shards, shard);
    }
  }
  return shards;
}

static xg_literal join_result(const xg_module *partitioned, xg_literal_vector shards, int index,
                              bool goes_backward) {
  xg_sharded_array_vector arrays = partitioned->distribution->results;
  int count = xg_count_devices(partitioned);
  xg_literal whole;
  XG_ASSERT_OK(xg_literal_allocate(&test_arena, arrays.items[index].whole, &whole));
  for (int i = 0; i < count; i++) {
    int device = goes_backward ? count - 1 - i : i;
    xg_place_shard(&whole, arrays.items[index].sharding, device,
                   &shards.items[device * arrays.count + index]);
  }
  return whole;
}

xg_literal_vector join_results(const xg_module *partitioned, xg_literal_vector shards) {
  xg_literal_vector wholes = {0};
  for (int i = 0; i < partitioned->distribution->results.count; i++) {
    xg_literal last = join_result(partitioned, shards, i, false);
    xg_literal first = join_result(partitioned, shards, i, true);
    xg_text difference = {0};
    ck_assert_msg(xg_literals_agree(&last, &first, (xg_tolerance){0}, &difference),
                  "replicas of result %d differ: %s", i, xg_text_string(&difference));
    XG_PUSH(&test_arena, &wholes, first);
  }
  return wholes;
}

xg_literal_vector evaluate_partitioned(const xg_module *partitioned, xg_literal_vector wholes) {
  const xg_module *lock_step = xg_build_lock_step(&test_arena, partitioned);
  return join_results(partitioned, evaluate_module(lock_step, cut_arguments(partitioned, wholes)));
}
