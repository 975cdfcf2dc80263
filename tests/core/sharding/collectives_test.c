// Collectives in each of XLA's forms, normalized and run in lock step, against values worked out
// from XLA's operation semantics. Device d holds x = {10d, 10d + 1}.
#include <string.h>

#include "core/evaluator/lock_step.h"
#include "core/text/devices.h"
#include "support/modules.h"
#include "support/sharded.h"

#define REDUCER(name, type, opcode) \
  name " { a = " type "[] parameter(0) b = " type "[] parameter(1) ROOT r = " opcode "(a, b) }\n"
#define ON(devices, helpers, body)                                                     \
  "HloModule m, is_scheduled=true, " devices "\n" REDUCER("sum", "s32", "add") helpers \
      "ENTRY e { "                                                                     \
      "x = s32[2] parameter(0) " body " }"
#define PARTITIONS(body) ON("num_partitions=4", "", body)
#define REPLICAS(body) ON("replica_count=4", "", body)
#define BOTH(body) ON("replica_count=2, num_partitions=2", "", body)
#define GLOBAL ", channel_id=1, use_global_device_ids=true, replica_groups="
#define STATE "s = (s32[], s32[2]) parameter(0) i = get-tuple-element(s), index=0 "

// clang-format off
static const struct {
  const char *text, *results;
} meanings[] = {
  {PARTITIONS("r = all-reduce(x)" GLOBAL "{{0,3},{2,1}}, to_apply=sum"), "30 32|30 32|30 32|30 32"},
  {PARTITIONS("r = s32[4] all-gather(x)" GLOBAL "[2,2]<=[2,2]T(1,0), dimensions={0}"), "0 1 20 21|10 11 30 31|0 1 20 21|10 11 30 31"},
  {PARTITIONS("r = s32[1] reduce-scatter(x)" GLOBAL "{{1,0},{2,3}}, dimensions={0}, to_apply=sum"), "12|10|50|52"},
  {PARTITIONS("r = s32[1] reduce-scatter(x)" GLOBAL "mesh['x'=2,'y'=2] {'x'}, dimensions={0}, to_apply=sum"), "20|40|22|42"},
  {PARTITIONS("r = all-reduce(x)" GLOBAL "mesh['x'=4], device_ids=([2,2]T(1,0)) {'x':(2)2}, to_apply=sum"), "20 22|40 42|20 22|40 42"},
  {PARTITIONS("r = all-to-all(x), channel_id=1, replica_groups={{0,1},{2,3}}, dimensions={0}"), "0 10|1 11|20 30|21 31"},
  {PARTITIONS("r = (s32[2], s32[2]) all-to-all(x, negate(x)), channel_id=1, replica_groups={{0,1},{2,3}}"), "0 1 10 11|0 -1 -10 -11|20 21 30 31|-20 -21 -30 -31"},
  {PARTITIONS("r = collective-permute(x), channel_id=1, source_target_pairs={{1,0},{2,2}}"), "10 11|0 0|20 21|0 0"},
  {PARTITIONS("r = collective-broadcast(x), channel_id=1, replica_groups={{3,1}}"), "0 0|30 31|0 0|30 31"},
  {PARTITIONS("s = (s32[2], s32[4]) all-gather-start(x)" GLOBAL "{{0,1},{2,3}}, dimensions={0} r = s32[4] all-gather-done(s)"), "0 1 10 11|0 1 10 11|20 21 30 31|20 21 30 31"},
  {PARTITIONS("o = s32[3] constant({7,7,7}) from = s32[2] constant({0,1}) size = s32[2] constant({1,1}) id = s32[] convert(u32[] partition-id()) "
              "to = s32[2] broadcast(remainder(id, s32[] constant(2))), dimensions={} "
              "r = ragged-all-to-all(x, o, from, size, to, size), channel_id=1, replica_groups={{0,1},{2,3}}"), "0 10 7|1 11 7|20 30 7|21 31 7"},
  // Without a channel, groups count replicas.
  {PARTITIONS("r = all-reduce(x), to_apply=sum"), "0 1|10 11|20 21|30 31"},
  {REPLICAS("r = all-reduce(x), to_apply=sum"), "60 64|60 64|60 64|60 64"},
  {BOTH("r = all-reduce(x), replica_groups={{0,1}}, to_apply=sum"), "20 22|40 42|20 22|40 42"},
  {BOTH("r = all-reduce(x), channel_id=1, replica_groups={{0},{1}}, to_apply=sum"), "10 12|10 12|50 52|50 52"},
  {BOTH("r = collective-permute(x), channel_id=1, source_target_pairs={{1,0}}"), "10 11|0 0|30 31|0 0"},
  {BOTH("r = tuple(u32[] replica-id(), u32[] partition-id())"), "0 0|0 1|1 0|1 1"},
  {ON("replica_count=4", REDUCER("times", "c64", "multiply"), "c = c64[2] convert(x) p = all-reduce(c), replica_groups={{0,1},{2,3}}, to_apply=times r = s32[2] convert(real(p))"), "0 11|0 11|600 651|600 651"},
  {ON("replica_count=4", REDUCER("plus", "c64", "add"), "c = c64[2] convert(x) p = all-reduce(c), to_apply=plus r = s32[2] convert(real(p))"), "60 64|60 64|60 64|60 64"},
  // Groups may make different numbers of trips, and take different branches.
  {ON("replica_count=4", "c { " STATE "r = compare(i, s32[] constant(2)), direction=LT }\n"
      "b { " STATE "x = get-tuple-element(s), index=1 y = all-reduce(x), replica_groups={{0,1},{2,3}}, to_apply=sum r = tuple(add(i, s32[] constant(1)), y) }\n",
      "half = divide(s32[] convert(u32[] replica-id()), s32[] constant(2)) w = while(tuple(half, x)), condition=c, body=b r = get-tuple-element(w), index=1"), "20 24|20 24|50 52|50 52"},
  {ON("replica_count=4", "t { x = s32[2] parameter(0) r = all-reduce(x), replica_groups={{0,1},{2,3}}, to_apply=sum }\n f { x = s32[2] parameter(0) r = negate(x) }\n",
      "low = compare(u32[] replica-id(), u32[] constant(2)), direction=LT r = conditional(low, x, x), true_computation=t, false_computation=f"), "10 12|10 12|-20 -21|-30 -31"},
};
// clang-format on

START_TEST(means_what_xla_says) {
  enum { DEVICES = 4 };
  static int32_t held[DEVICES][2] = {{0, 1}, {10, 11}, {20, 21}, {30, 31}};
  const xg_module *lock_step = xg_build_lock_step(&test_arena, partition_text(meanings[_i].text));
  xg_literal_vector arguments = {0};
  for (int i = 0; i < DEVICES; i++)
    XG_PUSH(&test_arena, &arguments,
            (xg_literal){lock_step->entry->parameters.items[i]->shape, held[i]});
  xg_literal_vector results = evaluate_module(parse_module(print_module(lock_step)), arguments);
  const char *printed = "";
  for (int i = 0; i < results.count; i++)
    for (int j = 0; j < xg_element_count(results.items[i].shape); j++)
      printed = xg_arena_printf(&test_arena, "%s%s%d", printed,
                                j || i % (results.count / DEVICES) ? " "
                                : i                                ? "|"
                                                                   : "",
                                (int)xg_literal_get_integer(&results.items[i], j));
  ck_assert_str_eq(printed, meanings[_i].results);
}
END_TEST

START_TEST(a_ragged_exchange_on_one_device_copies_rows) {
  const char *text =
      "x = s32[3] constant({1,2,3}) o = s32[3] constant({7,7,7}) from = s32[1] constant({1}) "
      "size = s32[1] constant({2}) to = s32[1] constant({0}) "
      "r = ragged-all-to-all(x, o, from, size, to, size)";
  assert_results_agree(evaluate_text(text, 0), evaluate_text("r = s32[3] constant({2,3,7})", 0), 0,
                       text);
}
END_TEST

// The second is NULL where it prints as it was written.
static const char *const spellings[][2] = {
    {"{replicated}"},
    {"{maximal device=3}"},
    {"{unknown shard_as 2}"},
    {"{devices=[2,1,2]<=[2,2]T(1,0) last_tile_dim_replicate}"},
    {"{devices=[1,2,2]<=[4] last_tile_dims={manual, unreduced}}"},
    {"{devices=[4]3,0,2,1}"},
    {"{{manual}, {devices=[4]<=[4]}}"},
    {"{devices=[2,3]0,2,4,1,3,5}", "{devices=[2,3]<=[3,2]T(1,0)}"},
    {"{devices=[8]<=[2,1,2,2]T(3,1,0,2) metadata={op_name=\"}\"}}", "{devices=[8]<=[4,2]T(1,0)}"},
};

START_TEST(a_sharding_prints_in_its_simplest_form) {
  const xg_sharding *sharding = NULL;
  XG_ASSERT_OK(xg_parse_sharding(&test_arena, spellings[_i][0], &sharding));
  xg_text text = {0};
  xg_print_sharding(&text, sharding);
  ck_assert_str_eq(xg_text_string(&text), spellings[_i][spellings[_i][1] != NULL]);
  xg_text_release(&text);
}
END_TEST

// clang-format off
static const char *const faults[][2] = {
  {PARTITIONS("r = negate(x), sharding={devices=[2]<=[2]}"), "2 of the 4 devices"},
  {PARTITIONS("r = negate(x), sharding={devices=[2,2]<=[4]}"), "tiles 2 dimensions of s32[2]"},
  {PARTITIONS("r = negate(x), sharding={devices=[4]0,1,1,2}"), "device 1 twice"},
  {PARTITIONS("r = negate(x), sharding={devices=[4]<=[2,3]}"), "as many devices"},
  {PARTITIONS("r = negate(x), sharding={devices=[4]<=[2,2]T(0,0)}"), "each dimension once"},
  {PARTITIONS("r = negate(x), sharding={maximal device=4}"), "names device 4"},
  {PARTITIONS("r = negate(x), sharding={tiled}"), "no field 'tiled'"},
  {PARTITIONS("r = tuple(x, x), sharding={{replicated}}"), "1 shardings for 2 arrays"},
  {REPLICAS("r = all-reduce(x), replica_groups={{0,1}}, to_apply=sum"), "2 of the 4 devices"},
  {REPLICAS("r = all-reduce(x), replica_groups={{0},{1,2,3}}, to_apply=sum"), "different sizes"},
  {REPLICAS("r = all-reduce(x), replica_groups=mesh['x'=4] {'x','x'}, to_apply=sum"), "overlap"},
  {REPLICAS("r = s32[2] all-to-all(x), dimensions={0}"), "cannot be divided among 4"},
  {REPLICAS("r = s32[4] all-gather(x), dimensions={0}"), "s32[8]"},
  {REPLICAS("r = collective-permute(x), source_target_pairs={{0,1},{2,1}}"), "device 1 twice"},
  {ON("replica_count=2048, num_partitions=1024", "", ""), "limit of 2^20 devices"},
};
// clang-format on

START_TEST(refuses_devices_that_do_not_fit) {
  xg_module *module = NULL;
  XG_ASSERT_FAILS(try_parse_module(faults[_i][0], &module), faults[_i][1]);
}
END_TEST

XG_TEST_SUITE(normal_collectives, cases) {
  tcase_add_loop_test(cases, means_what_xla_says, 0, XG_LENGTH(meanings));
  tcase_add_test(cases, a_ragged_exchange_on_one_device_copies_rows);
  tcase_add_loop_test(cases, a_sharding_prints_in_its_simplest_form, 0, XG_LENGTH(spellings));
  tcase_add_loop_test(cases, refuses_devices_that_do_not_fit, 0, XG_LENGTH(faults));
}
