// What the GPU's passes make of one device's part of a sharded module.
#include <string.h>

#include "support/modules.h"
#include "support/run.h"

#define REDUCER(name, opcode) \
  name " { a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = " opcode "(a, b) }\n"
#define HEADER "HloModule m, num_partitions=2, allow_spmd_sharding_propagation_to_output={true}\n"

// By batches, and by positions.
static const char *const tilings[] = {"[2,1,1]", "[1,2,1]"};

START_TEST(attention_stays_one_kernel) {
  const char *format = HEADER REDUCER("sum", "add") REDUCER("most", "maximum")
      "ENTRY e { q = bf16[32,512,64] parameter(0), sharding={devices=%s<=[2]} "
      "k = bf16[32,512,64] parameter(1), sharding={devices=%s<=[2]} "
      "v = bf16[32,512,64] parameter(2), sharding={devices=%s<=[2]} "
      "s = f32[32,512,512] dot(q, k), lhs_batch_dims={0}, rhs_batch_dims={0}, "
      "lhs_contracting_dims={2}, rhs_contracting_dims={2} "
      "m = reduce(s, f32[] constant(-inf)), dimensions={2}, to_apply=most "
      "ms = f32[32,512,512] broadcast(m), dimensions={0,1} e = exponential(subtract(s, ms)) "
      "t = reduce(e, f32[] constant(0)), dimensions={2}, to_apply=sum "
      "ts = f32[32,512,512] broadcast(t), dimensions={0,1} "
      "p = bf16[32,512,512] convert(divide(e, ts)) "
      "r = bf16[32,512,64] dot(p, v), lhs_batch_dims={0}, rhs_batch_dims={0}, "
      "lhs_contracting_dims={2}, rhs_contracting_dims={1} }";
  const char *text = xg_arena_printf(&test_arena, format, tilings[_i], tilings[_i], tilings[_i]);
  const xg_module *module =
      compile_text(text, (test_options){.architecture = 80}, XG_STAGE_PLAN).module;
  ck_assert_int_eq(count_fusions(module, "attention"), 1);
  ck_assert_int_eq(count_opcode(module, XG_OPCODE_ALL_REDUCE), 0);
}
END_TEST

#define STATE                                                                               \
  "s = (s32[], f32[16,32], f32[32,32], f32[32,16]) parameter(0) i = get-tuple-element(s), " \
  "index=0 "

START_TEST(a_ring_keeps_one_product_and_one_permute_in_its_loop) {
  const char *text =
      HEADER "c { " STATE
             "r = compare(i, s32[] constant(5)), direction=LT }\n"
             "b { " STATE
             "t = get-tuple-element(s), index=1 a = get-tuple-element(s), index=2 "
             "w = get-tuple-element(s), index=3 "
             "p = dot(w, a), lhs_contracting_dims={0}, rhs_contracting_dims={0} "
             "n = collective-permute(a), channel_id=1, source_target_pairs={{0,1},{1,0}} "
             "r = tuple(add(i, s32[] constant(1)), add(t, p), n, w) }\n"
             "ENTRY e { t = f32[16,32] parameter(0) a = f32[32,32] parameter(1) w = f32[32,16] "
             "parameter(2) "
             "l = while(tuple(s32[] constant(0), t, a, w)), condition=c, body=b "
             "r = get-tuple-element(l), index=1 }";
  const char *printed = print_module(compile_text(text, (test_options){0}, XG_STAGE_PLAN).module);
  const xg_module *module = parse_module(printed);
  ck_assert_int_eq(count_opcode(module, XG_OPCODE_COLLECTIVE_PERMUTE), 1);
  ck_assert_int_eq(count_opcode(module, XG_OPCODE_DOT), 1);
  ck_assert_msg(strstr(printed, " dot(") < strstr(printed, "ENTRY"), "%.3000s", printed);
}
END_TEST

XG_TEST_SUITE(shards, cases) {
  tcase_add_loop_test(cases, attention_stays_one_kernel, 0, XG_LENGTH(tilings));
  tcase_add_test(cases, a_ring_keeps_one_product_and_one_permute_in_its_loop);
}
