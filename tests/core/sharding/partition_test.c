// What the partitioner makes of small modules: which collectives, how large, and the same results.
#include "core/sharding/partition.h"

#include <string.h>

#include "core/passes/toolkit.h"
#include "core/text/devices.h"
#include "support/modules.h"
#include "support/sharded.h"

#define REDUCER(name, opcode) \
  name " { a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = " opcode "(a, b) }\n"
#define HEADER(count)                                                          \
  "HloModule m, num_partitions=" count                                         \
  ", allow_spmd_sharding_propagation_to_output={true}\n" REDUCER("sum", "add") \
      REDUCER("most", "maximum")
#define MODULE(body) HEADER("4") "ENTRY e { " body " }"
#define ROWS ", sharding={devices=[4,1]<=[4]} "
#define COLUMNS ", sharding={devices=[1,4]<=[4]} "
#define LINE ", sharding={devices=[4]<=[4]} "
#define BLOCKS ", sharding={devices=[2,2]<=[4]} "
#define X "x = f32[8,8] parameter(0)"
#define W "w = f32[8,8] parameter(1)"
#define PRODUCT "p = f32[8,8] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0} "
#define AS(value) "f32[8,8] custom-call(" value "), custom_call_target=\"Sharding\""
#define IMAGE "x = f32[1,16,2] parameter(0), sharding={devices=[1,4,1]<=[4]} "

// Such as "all-gather f32[8,8] all-reduce f32[]", callees first.
static const char *list_collectives(const xg_module *module) {
  const char *list = "";
  xg_computation_vector computations = xg_module_computations(&test_arena, module);
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      if (xg_has_trait(instruction->opcode, XG_COLLECTIVE))
        list = xg_arena_printf(&test_arena, "%s%s%s %s", list, *list ? " " : "",
                               xg_opcode_name(instruction->opcode),
                               xg_shape_string(&test_arena, instruction->shape));
    }
  }
  return list;
}

// clang-format off
static const struct {
  const char *text, *collectives;
} plans[] = {
  // Resharding.
  {MODULE(X " r = " AS("x") ROWS), ""},
  {MODULE(X ROWS "r = " AS("x") ", sharding={replicated}"), "all-gather f32[8,8]"},
  {MODULE(X ROWS "r = " AS("x") COLUMNS), "all-to-all f32[2,4,2]"},
  {MODULE(X BLOCKS "r = " AS("x") ", sharding={devices=[2,2]<=[2,2]T(1,0)}"), "collective-permute f32[4,4]"},
  {MODULE(X BLOCKS "r = " AS("x") COLUMNS), "all-to-all f32[4,2,2] collective-permute f32[8,2]"},
  {MODULE(X ", sharding={devices=[4,1]2,0,3,1} r = negate(x)"), "collective-permute f32[2,8]"},
  {MODULE(X ", sharding={maximal device=2} r = negate(x)"), "collective-broadcast f32[8,8]"},
  // Sums stay partial until they are needed.
  {MODULE(X ROWS W " " PRODUCT), ""},
  {MODULE(X COLUMNS W ROWS PRODUCT), "all-reduce f32[8,8]"},
  {MODULE(X COLUMNS W ROWS PRODUCT "r = " AS("p") ROWS), "reduce-scatter f32[2,8]"},
  {MODULE(X COLUMNS W ROWS PRODUCT "q = f32[8,8] dot(w, x), lhs_contracting_dims={0}, rhs_contracting_dims={1} "
          "t = transpose(q), dimensions={1,0} r = add(p, t)"), "all-reduce f32[8,8]"},
  {MODULE("x = f32[7,3] parameter(0)" ROWS "r = reduce(x, f32[] constant(5)), dimensions={0}, to_apply=sum"), "all-reduce f32[3]"},
  {MODULE("x = f32[7,3] parameter(0)" ROWS "r = reduce(x, f32[] constant(-inf)), dimensions={0}, to_apply=most"), "all-reduce f32[3]"},
  {MODULE(X COLUMNS W ROWS PRODUCT "i = s32[] parameter(2) z = f32[16,8] parameter(3) u = dynamic-update-slice(z, p, i, i), sharding={unreduced} "
          "s = dynamic-slice(u, i, i), dynamic_slice_sizes={2,8}, sharding={unreduced} r = negate(s)"), "all-reduce f32[2,8]"},
  // Where the batch and a weight want one axis, the weight is gathered.
  {MODULE("x = f32[64,8] parameter(0)" ROWS W COLUMNS "p = f32[64,8] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}"), "all-gather f32[8,8]"},
  // Halos.
  {MODULE(X ROWS "a = slice(x), slice={[7:8],[0:8]} b = slice(x), slice={[0:7],[0:8]} r = concatenate(a, b), dimensions={0}"), "collective-permute f32[1,8]"},
  {MODULE(X " " W " c = concatenate(x, w), dimensions={0} r = negate(c)" ROWS), ""},
  {MODULE(X ROWS "r = reverse(x), dimensions={0}"), "collective-permute f32[2,8]"},
  {MODULE(X ROWS "r = slice(x), slice={[5:6],[0:8]}"), "all-reduce f32[1,8]"},
  {MODULE(IMAGE "w = f32[3,2,2] parameter(1) r = convolution(x, w), window={size=3 pad=1_1}, dim_labels=b0f_0io->b0f"),
   "collective-permute f32[1,1,2] collective-permute f32[1,1,2]"},
  {MODULE(IMAGE "g = f32[1,16,2] parameter(1), sharding={devices=[1,4,1]<=[4]} r = convolution(x, g), window={size=16 pad=1_1}, dim_labels=f0b_i0o->0bf"),
   "collective-permute f32[1,1,2] collective-permute f32[1,1,2] all-reduce f32[3,2,2]"},
  {MODULE(X ROWS "r = reduce-window(x, f32[] constant(0)), window={size=8x1 pad=7_0x0_0}, to_apply=sum"), "all-gather f32[4,8]"},
  // Indices.
  {MODULE(X ROWS "i = s32[3] parameter(1) r = gather(x, i), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1,8}"), "all-reduce f32[3,8]"},
  {MODULE("x = f32[2,8] parameter(0) i = s32[16] parameter(1)" LINE "u = f32[16,8] parameter(2)" ROWS "r = scatter(x, i, u), update_window_dims={1}, "
          "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=most"), "all-reduce f32[2,8]"},
  {MODULE(X ROWS "u = f32[3,8] parameter(1) i = s32[] parameter(2) r = dynamic-update-slice(x, u, i, i)"), ""},
  {MODULE("x = f32[64] parameter(0)" LINE "r = topk(x), k=2"), "all-gather f32[8] all-gather s32[8]"},
  // A dimension that is needed whole gives its axes to another.
  {MODULE(X COLUMNS "r = c64[8,8] fft(c64[8,8] convert(x)), fft_type=FFT, fft_length={8}"), "all-to-all c64[4,2,2] all-to-all c64[2,4,2]"},
  {MODULE("x = f32[8,14] parameter(0)" ROWS "f = c64[8,8] fft(x), fft_type=RFFT, fft_length={8,14} r = f32[8,14] fft(f), fft_type=IRFFT, fft_length={8,14}"),
   "all-to-all c64[4,2,2] all-to-all c64[4,2,2]"},
  // Scores are cut by queries, although here the keys come first.
  {MODULE(X ROWS W ROWS "s = f32[8,8] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={1} "
          "r = reduce(exponential(s), f32[] constant(0)), dimensions={0}, to_apply=sum"), "all-gather f32[8,8]"},
  // Constants are made where they are needed, and loops keep their state's shardings.
  {MODULE(X ROWS W COLUMNS "i = f32[8,8] iota(), iota_dimension=0 r = tuple(add(x, i), add(w, i))"), ""},
  {HEADER("4") "c { s = (s32[], f32[8,8]) parameter(0) i = get-tuple-element(s), index=0 r = compare(i, s32[] constant(3)), direction=LT }\n"
   "b { s = (s32[], f32[8,8]) parameter(0) i = get-tuple-element(s), index=0 x = get-tuple-element(s), index=1 r = tuple(add(i, s32[] constant(1)), sine(x)) }\n"
   "ENTRY e { " X ROWS "r = while(tuple(s32[] constant(0), x)), condition=c, body=b }", ""},
};
// clang-format on

static void assert_equals_one_device(const xg_module *partitioned, const char *text) {
  xg_module *alone = parse_text(text);
  alone->distribution = NULL;
  xg_literal_vector arguments = random_arguments(alone, 0);
  assert_results_agree(evaluate_partitioned(partitioned, arguments),
                       evaluate_module(alone, arguments), 1e-5, text);
}

START_TEST(uses_these_collectives) {
  const xg_module *partitioned = partition_text(plans[_i].text);
  ck_assert_str_eq(list_collectives(partitioned), plans[_i].collectives);
  assert_equals_one_device(partitioned, plans[_i].text);
}
END_TEST

#define ENTER(value, shape, outside, inside)                                              \
  "c" value " = f32[8,8] custom-call(" value "), custom_call_target=\"Sharding\"" outside \
  "m" value " = " shape " custom-call(c" value                                            \
  "), custom_call_target=\"SPMDFullToShardShape\"" inside
#define LEAVE(value, shape, whole, inside, outside)                                           \
  "d = " shape " custom-call(" value "), custom_call_target=\"Sharding\"" inside "r = " whole \
  " custom-call(d), custom_call_target=\"SPMDShardToFullShape\"" outside
#define MANUAL ", sharding={manual} "
#define HALF_MANUAL ", sharding={devices=[1,2,2]<=[2,2]T(1,0) last_tile_dims={manual}} "
#define SUM_OF_ROWS(count, rows)                      \
  REDUCER("sum", "add")                               \
  "ENTRY e { " X " y = f32[" count "," rows           \
  ",8] reshape(x) r = reduce(y, f32[] constant(0)), " \
  "dimensions={0}, to_apply=sum }"
#define SUM_OVER(groups)                                                                 \
  "s = all-reduce(mx), channel_id=1, use_global_device_ids=true, replica_groups=" groups \
  ", to_apply=sum "

// clang-format off
static const struct {
  const char *text, *same, *collectives;
} regions[] = {
  {MODULE(X ROWS ENTER("x", "f32[2,8]", ROWS, MANUAL) SUM_OVER("{{0,1,2,3}}") LEAVE("s", "f32[2,8]", "f32[2,8]", MANUAL, ", sharding={replicated}")),
   SUM_OF_ROWS("4", "2"), "all-reduce f32[2,8]"},
  // The other axis stays automatic, through the collective too.
  {MODULE(X BLOCKS ENTER("x", "f32[4,8]", BLOCKS, HALF_MANUAL) SUM_OVER("{{0,2},{1,3}}")
          LEAVE("s", "f32[4,8]", "f32[4,8]", HALF_MANUAL, ", sharding={devices=[1,2,2]<=[2,2]T(1,0) last_tile_dim_replicate}")),
   SUM_OF_ROWS("2", "4"), "all-reduce f32[4,4]"},
  // What each device leaves is one term.
  {MODULE(X ROWS ENTER("x", "f32[2,8]", ROWS, MANUAL) LEAVE("mx", "f32[2,8]", "f32[2,8]", MANUAL, ", sharding={unreduced} ") "n = copy(r)"),
   SUM_OF_ROWS("4", "2"), "all-reduce f32[2,8]"},
  {MODULE(X ROWS ENTER("x", "f32[2,8]", ", sharding={devices=[4,1]2,0,3,1} ", MANUAL) "i = f32[] convert(u32[] partition-id()) b = f32[2,8] broadcast(i), dimensions={} "
          "a = add(mx, b) " LEAVE("a", "f32[2,8]", "f32[8,8]", MANUAL, ", sharding={devices=[4,1]2,0,3,1}")),
   X " i = f32[8] constant({2,2,0,0,3,3,1,1}) b = f32[8,8] broadcast(i), dimensions={0} r = add(x, b)", "collective-permute f32[2,8] collective-permute f32[2,8]"},
};
// clang-format on

START_TEST(crosses_manual_regions) {
  const xg_module *partitioned = partition_text(regions[_i].text);
  ck_assert_str_eq(list_collectives(partitioned), regions[_i].collectives);
  assert_equals_one_device(partitioned, regions[_i].same);
}
END_TEST

static const char *sharding_text(const xg_sharding *sharding) {
  xg_text text = {0};
  xg_print_sharding(&text, sharding);
  const char *copy = xg_arena_printf(&test_arena, "%s", xg_text_string(&text));
  xg_text_release(&text);
  return copy;
}

#define FREE(body)                                                                              \
  "HloModule m, num_partitions=4, allow_spmd_sharding_propagation_to_parameters={false,true}, " \
  "allow_spmd_sharding_propagation_to_output={true} ENTRY e { " X ROWS W " " body " }"

static const struct {
  const char *text, *argument, *result;
} choices[] = {
    {FREE("r = add(x, w)"), "{devices=[4,1]<=[4]}", "{devices=[4,1]<=[4]}"},
    {FREE("t = transpose(x), dimensions={1,0} r = add(t, w)"), "{devices=[1,4]<=[4]}",
     "{devices=[1,4]<=[4]}"},
    // Neither padding nor half of an axis is offered to the caller.
    {FREE("r = slice(x), slice={[0:7],[0:8]}"), "{replicated}", "{replicated}"},
    {FREE("r = f32[2,32] reshape(x)"), "{replicated}", "{replicated}"},
    {"HloModule m, num_partitions=4 ENTRY e { " X ROWS W " r = add(x, w) }", "{replicated}",
     "{replicated}"},
    {FREE("a = " AS("x") ", sharding={unknown shard_as 3} b = " AS(
         "w") ", sharding={unknown shard_as 3} r = f32[8,8] dot(a, b), lhs_contracting_dims={0}, "
              "rhs_contracting_dims={1}"),
     "{devices=[4,1]<=[4]}", "{devices=[1,4]<=[4]}"},
};

START_TEST(chooses_free_shardings) {
  const xg_distribution *chosen = partition_text(choices[_i].text)->distribution;
  ck_assert_str_eq(sharding_text(chosen->arguments.items[1].sharding), choices[_i].argument);
  ck_assert_str_eq(sharding_text(chosen->results.items[0].sharding), choices[_i].result);
}
END_TEST

START_TEST(lists_what_it_computes_whole) {
  const char *printed = print_module(partition_text(
      MODULE(X ROWS "\nunknown = f32[8,8] custom-call(x), custom_call_target=\"mine\"")));
  ck_assert_ptr_nonnull(strstr(
      printed, "// gathered and computed whole: \"line 5: custom-call 'unknown': f32[8,8]\""));
}
END_TEST

#define STATE "s = (s32[], f32[8,8], f32[8,8]) parameter(0) i = get-tuple-element(s), index=0 "

static void assert_reduces_after_loop(const char *text) {
  const xg_module *partitioned = partition_text(text);
  ck_assert_str_eq(list_collectives(partitioned), "all-reduce f32[8,8]");
  ck_assert_int_eq(xg_output(partitioned->entry, 1)->opcode, XG_OPCODE_ALL_REDUCE);
  assert_equals_one_device(partitioned, text);
}

START_TEST(a_loop_accumulates_partial_sums) {
  const char *text =
      HEADER("4") "c { " STATE
                  "r = compare(i, s32[] constant(3)), direction=LT }\n"
                  "b { " STATE
                  "t = get-tuple-element(s), index=1 x = get-tuple-element(s), index=2 "
                  "p = dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0} "
                  "r = tuple(add(i, s32[] constant(1)), add(t, p), sine(x)) }\n"
                  "ENTRY e { " X ROWS W
                  " r = while(tuple(s32[] constant(0), w, x)), condition=c, body=b }";
  assert_reduces_after_loop(text);
}
END_TEST

START_TEST(a_loop_carries_what_is_stated_to_be_unreduced) {
  const char *text =
      HEADER("4") "c { " STATE
                  "r = compare(i, s32[] constant(3)), direction=LT }\n"
                  "b { " STATE
                  "x = get-tuple-element(s), index=2 "
                  "p = dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}, "
                  "sharding={unreduced} "
                  "r = tuple(add(i, s32[] constant(1)), p, sine(x)) }\n"
                  "ENTRY e { " X ROWS W
                  " r = while(tuple(s32[] constant(0), w, x)), condition=c, body=b }";
  assert_reduces_after_loop(text);
}
END_TEST

START_TEST(one_device_makes_a_maximal_call) {
  const xg_module *module = partition_text(
      MODULE(X ROWS "r = f32[8,8] custom-call(x), custom_call_target=\"mine\", "
                    "custom_call_has_side_effect=true, sharding={maximal device=1}"));
  ck_assert_str_eq(list_collectives(module), "all-gather f32[8,8] collective-broadcast f32[8,8]");
  ck_assert_int_eq(count_opcode(module, XG_OPCODE_CONDITIONAL), 1);
}
END_TEST

START_TEST(its_text_says_that_it_is_partitioned) {
  const char *printed = print_module(partition_text(MODULE(X COLUMNS W ROWS PRODUCT)));
  const xg_module *again = partition_text(printed);
  ck_assert_str_eq(list_collectives(again), "all-reduce f32[8,8]");
  const xg_sharded_array *argument = again->distribution->arguments.items;
  ck_assert_str_eq(xg_shape_string(&test_arena, argument->whole), "f32[8,8]");
  ck_assert_str_eq(sharding_text(argument->sharding), "{devices=[1,4]<=[4]}");
}
END_TEST

START_TEST(its_result_does_not_grow_with_the_devices) {
  const char *format = HEADER("%d") "ENTRY e { x = f32[8192,4096] parameter(0), sharding={devices=[%d,1]<=[%d]} "
      "w = f32[4096,4096] parameter(1), sharding={devices=[%d,1]<=[%d]} "
      "p = dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0} "
      "g = dot(x, p), lhs_contracting_dims={0}, rhs_contracting_dims={0} r = add(w, g) }";
  size_t lengths[2];
  for (int i = 0; i < 2; i++) {
    int count = i ? 1024 : 8;
    lengths[i] = strlen(print_module(
        partition_text(xg_arena_printf(&test_arena, format, count, count, count, count, count))));
  }
  ck_assert_uint_lt(lengths[1], lengths[0] + 100);
}
END_TEST

static const struct {
  const char *text, *message;
} refusals[] = {
    {MODULE(X ENTER("x", "f32[4,8]", ROWS, MANUAL)), "do not cut dimension 0"},
    {MODULE(X " r = f32[2,8] custom-call(x), custom_call_target=\"SPMDFullToShardShape\""),
     "needs a sharding"},
    {MODULE(X ENTER("x", "f32[4,8]", ", sharding={devices=[2,2]3,0,2,1} ", HALF_MANUAL)),
     "partly manual"},
    {"HloModule m, num_partitions=2, replica_count=2 ENTRY e { " X " }", "both replicas"},
    {"HloModule m, num_partitions=2, allow_spmd_sharding_propagation_to_output={true,false} "
     "ENTRY e { " X " }",
     "2 flags for 1 arrays"},
};

START_TEST(refuses) {
  XG_ASSERT_FAILS(xg_partition(parse_text(refusals[_i].text)), refusals[_i].message);
}
END_TEST

XG_TEST_SUITE(partitioner, cases) {
  tcase_add_loop_test(cases, uses_these_collectives, 0, XG_LENGTH(plans));
  tcase_add_loop_test(cases, crosses_manual_regions, 0, XG_LENGTH(regions));
  tcase_add_loop_test(cases, chooses_free_shardings, 0, XG_LENGTH(choices));
  tcase_add_test(cases, lists_what_it_computes_whole);
  tcase_add_test(cases, a_loop_accumulates_partial_sums);
  tcase_add_test(cases, a_loop_carries_what_is_stated_to_be_unreduced);
  tcase_add_test(cases, one_device_makes_a_maximal_call);
  tcase_add_test(cases, its_text_says_that_it_is_partitioned);
  tcase_add_test(cases, its_result_does_not_grow_with_the_devices);
  tcase_add_loop_test(cases, refuses, 0, XG_LENGTH(refusals));
}
