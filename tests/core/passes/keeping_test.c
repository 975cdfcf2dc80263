// What survives the core pipeline: operations that the target keeps, annotations, and the place in
// the text that a refusal names.
#include <string.h>

#include "core/passes/outline.h"
#include "core/passes/pass.h"
#include "support/modules.h"

#define SUM "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = add(a, copy(b)) }\n"
#define X "x = f32[3,3]{0,1} parameter(0) "

static bool keeps_opcode(const xg_instruction *instruction, const void *target) {
  return instruction->opcode == *(const xg_opcode *)target;
}

static const struct {
  const char *text;
  xg_opcode opcode;
  const char *printed;
} keepable[] = {
    {X "r = (f32[3,3], s32[3], s32[]) custom-call(x), custom_call_target=\"cusolver_getrf_ffi\"",
     XG_OPCODE_CUSTOM_CALL, "cusolver_getrf_ffi"},
    {X "r = f32[3,3] custom-call(x), custom_call_target=\"cusolver_potrf_ffi\"", XG_OPCODE_CHOLESKY,
     "cholesky(%x)"},
    {X "r = f32[3,3] custom-call(x), custom_call_target=\"Sharding\", sharding={replicated}",
     XG_OPCODE_CUSTOM_CALL, "sharding={replicated}"},
    {SUM "f { " X "r = all-reduce(x), channel_id=7, use_global_device_ids=true, to_apply=sum }\n"
         "ENTRY e { " X "r = f32[3,3] call(x), to_apply=f }",
     XG_OPCODE_ALL_REDUCE,
     "all-reduce(%x), channel_id=7, replica_groups={}, use_global_device_ids=true"},
    {X "s = (f32[3,3], f32[3,3]) all-gather-start(x), dimensions={0}, channel_id=0 r = f32[3,3] "
       "all-gather-done(s)",
     XG_OPCODE_ALL_GATHER, "all-gather(%x), channel_id=0"},
    {"r = u32[] partition-id()", XG_OPCODE_PARTITION_ID, "partition-id()"},
};

START_TEST(core_expands_unless_the_target_keeps) {
  for (int keeps = 0; keeps < 2; keeps++) {
    xg_opcode kept = keeps ? keepable[_i].opcode : XG_OPCODE_COUNT;
    xg_module *module = parse_text(keepable[_i].text);
    XG_ASSERT_OK(xg_run_passes(module, xg_core_pipeline, NULL,
                               &(xg_core_context){keeps_opcode, .target = &kept}));
    ck_assert_int_eq(count_opcode(module, keepable[_i].opcode), keeps);
    const char *printed = print_module(parse_module(print_module(module)));
    ck_assert_msg((strstr(printed, keepable[_i].printed) != NULL) == keeps, "%s", printed);
  }
}
END_TEST

START_TEST(shardings_survive_cloning_and_inlining) {
  xg_module *module = xg_module_clone(
      &test_arena,
      parse_text(
          "f { y = f32[4] parameter(0) s = sine(y), sharding={devices=[1]<=[1]} r = tan(s) }\n"
          "ENTRY e { x = f32[4] parameter(0), sharding={replicated}\n"
          "r = f32[4] call(x), to_apply=f, sharding={maximal device=0} }"));
  XG_ASSERT_OK(xg_run_passes(module, xg_core_pipeline, NULL, NULL));
  const char *printed = print_module(parse_module(print_module(module)));
  ck_assert_ptr_nonnull(strstr(printed, "parameter(0), sharding={replicated}"));
  ck_assert_ptr_nonnull(strstr(printed, "sine(%x), sharding={devices=[1]<=[1]}"));
  ck_assert_ptr_nonnull(strstr(printed, "tan(%s), sharding={maximal device=0}"));
}
END_TEST

#define RESIZE                                                    \
  "f { x = f32[6] parameter(0) k = s32[] parameter(1)\n"          \
  "    y.3 = f32[6] set-dimension-size(x, k), dimensions={0} }\n" \
  "ENTRY e { x = f32[6] parameter(0) ROOT r = f32[6] call(negate(x), k), to_apply=f k = "

START_TEST(a_size_may_be_set_to_its_bound) {
  ck_assert_str_eq(outline(optimize_and_check(RESIZE "s32[] constant(6) }", true)->entry),
                   "negate(x)");
  optimize_and_check(RESIZE "s32[] get-dimension-size(x), dimensions={0} }", true);
}
END_TEST

static const struct {
  const char *text, *message;
} refusals[] = {
    {RESIZE "s32[] constant(5) }", "line 2: set-dimension-size 'y.3': dynamic shapes"},
    {RESIZE "s32[] parameter(1) }", "the size must be the constant 6"},
    {"x = f32[] parameter(0)\ny = log(x), result_accuracy={tolerance={atol=1,rtol=1e-9,ulps=0}}",
     "line 2: log 'y': result_accuracy allows an error of 0.00839 ulp"},
    {"x = f64[] parameter(0) y = tan(x), result_accuracy={tolerance={ulps=1}}",
     "promised for f64 is 5"},
    {"x = c128[] parameter(0) y = tan(x), result_accuracy={tolerance={ulps=99}}", "c128"},
    // The loop that is refused is the expansion of an instruction that was inlined.
    {"g { x = f32[] parameter(0) c = f32[] parameter(1) r = subtract(x, c) }\n"
     "f { a = f32[] parameter(0) b = f32[] parameter(1)\n"
     "    s = scan(f32[1] reshape(a), b), dimensions={0}, num_carries=1, to_apply=g }\n"
     "h { a = f32[] parameter(0) b = f32[] parameter(1) r = f32[] call(a, b), to_apply=f }\n"
     "ENTRY e { x = f32[4] parameter(0) r = map(x, x), dimensions={0}, to_apply=h }",
     "line 3: scan 's': 'h' is applied to each element"},
};

START_TEST(a_refusal_names_what_the_text_says) {
  XG_ASSERT_FAILS(xg_run_passes(parse_text(refusals[_i].text), xg_core_pipeline, NULL, NULL),
                  refusals[_i].message);
}
END_TEST

static const struct {
  const char *type, *accuracy;
  xg_type computed_in;
} accuracies[] = {
    {"f32", "{mode=default}", XG_F32},
    {"f32", "{mode=highest}", XG_F64},
    {"f32", "{tolerance={atol=0,rtol=0,ulps=1}}", XG_F64},
    {"f32", "{tolerance={atol=0,rtol=0,ulps=8}}", XG_F32},
    {"f32", "{tolerance={atol=0,rtol=1e-05,ulps=0}}", XG_F32},
    {"f32", "{tolerance={atol=2e-07,rtol=0,ulps=0}}", XG_F64},
    {"bf16", "{mode=highest}", XG_F32},
    {"f64", "{mode=highest}", XG_F64},
};

START_TEST(result_accuracy_widens_where_it_must) {
  const char *text =
      xg_arena_printf(&test_arena, "x = %s[9] parameter(0) y = tanh(x), result_accuracy=%s",
                      accuracies[_i].type, accuracies[_i].accuracy);
  const xg_module *module = optimize_and_check(print_module(parse_module(text)), false);
  ck_assert_int_eq(find_opcode(module->entry, XG_OPCODE_TANH)->shape->type,
                   accuracies[_i].computed_in);
}
END_TEST

XG_TEST_SUITE(keeping, cases) {
  tcase_add_loop_test(cases, core_expands_unless_the_target_keeps, 0, XG_LENGTH(keepable));
  tcase_add_test(cases, shardings_survive_cloning_and_inlining);
  tcase_add_test(cases, a_size_may_be_set_to_its_bound);
  tcase_add_loop_test(cases, a_refusal_names_what_the_text_says, 0, XG_LENGTH(refusals));
  tcase_add_loop_test(cases, result_accuracy_widens_where_it_must, 0, XG_LENGTH(accuracies));
}
