// Reductions whose blocks make many trips, which on a device of one multiprocessor small ones do.
#include <string.h>

#include "support/modules.h"
#include "support/run.h"

#define REDUCERS                                                                   \
  "add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = add(a, b) }\n"     \
  "max { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = maximum(a, b) }\n" \
  "ENTRY main { zero = f32[] constant(0) lowest = f32[] constant(-inf) "
#define COLUMNS(type, rows, columns)                                                        \
  REDUCERS "p = " type "[" rows "," columns "] parameter(0) q = " type "[" rows "," columns \
           "] parameter(1) r = " type "[" rows "," columns                                  \
           "] parameter(2)"                                                                 \
           " x = f32[" rows "," columns                                                     \
           "] convert(maximum(minimum(p, q), r))"                                           \
           " ROOT s = f32[" columns "] reduce(x, zero), dimensions={0}, to_apply=add }"
#define CENTRED(type, rows, columns)                           \
  REDUCERS "p = " type "[" rows "," columns                    \
           "] parameter(0)"                                    \
           " x = f32[" rows "," columns                        \
           "] convert(p)"                                      \
           " m = f32[" rows                                    \
           "] reduce(x, lowest), dimensions={1}, to_apply=max" \
           " b = f32[" rows "," columns "] broadcast(m), dimensions={0} d = subtract(x, b)"
#define ROWS_AND_COLUMNS(type, rows, columns)       \
  CENTRED(type, rows, columns)                      \
  " s = f32[" columns                               \
  "] reduce(d, zero), dimensions={0}, to_apply=add" \
  " ROOT t = tuple(d, s) }"
#define HALF_ROWS_AND_COLUMNS(rows, columns)        \
  CENTRED("bf16", rows, columns)                    \
  " s = f32[" columns                               \
  "] reduce(d, zero), dimensions={0}, to_apply=add" \
  " ROOT t = tuple(bf16[" rows "," columns "] convert(d), s) }"
#define SOFTMAX(type, rows, columns)                \
  CENTRED(type, rows, columns)                      \
  " e = exponential(d) s = f32[" rows               \
  "] reduce(e, zero), dimensions={1}, to_apply=add" \
  " c = f32[" rows "," columns "] broadcast(s), dimensions={0} ROOT y = divide(e, c) }"
#define HALF_SOFTMAX(rows, columns)                 \
  CENTRED("bf16", rows, columns)                    \
  " e = exponential(d) s = f32[" rows               \
  "] reduce(e, zero), dimensions={1}, to_apply=add" \
  " c = f32[" rows "," columns                      \
  "] broadcast(s), dimensions={0}"                  \
  " y = bf16[" rows "," columns "] convert(divide(e, c)) ROOT t = tuple(y, s) }"
#define PAIRS(count)                                                  \
  REDUCERS "p = f32[" count "] parameter(0) a = f32[" count "," count \
           "] broadcast(p), dimensions={0}"                           \
           " b = f32[" count "," count                                \
           "] broadcast(p), dimensions={1} d = abs(subtract(a, b))"   \
           " ROOT s = f32[" count "] reduce(d, zero), dimensions={1}, to_apply=add }"

static const struct {
  const char *text, *technique, *sign;  // What the kernel's configuration then holds.
} reductions[] = {
    {COLUMNS("f32", "1601", "32"), "prefetch", "\"prefetch_stages\""},
    {COLUMNS("bf16", "2100", "24"), "prefetch", "\"prefetch_stages\""},
    {ROWS_AND_COLUMNS("f32", "801", "128"), "prefetch", "\"prefetch_stages\""},
    {ROWS_AND_COLUMNS("bf16", "101", "600"), "prefetch", "\"prefetch_stages\""},
    {HALF_ROWS_AND_COLUMNS("101", "384"), "exact-rows", "\"lanes\":4,\"row_threads\":32"},
    {HALF_SOFTMAX("5", "300"), "estimate-exponentials", "result_accuracy"},
    {PAIRS("512"), "register-tiles", "\"lanes\":8"},
};

static xg_compiler_options one_multiprocessor(void) {
  xg_compiler_options options = {0};
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(90), &options.target));
  xg_resize_target(&test_arena, &options.target, 1, options.target.costs->bytes_per_second / 100,
                   1024);
  return options;
}

START_TEST(techniques_apply_unless_disabled) {
  xg_compiler_options options = one_multiprocessor();
  test_run run = run_text(reductions[_i].text, (test_options){.compiler = &options});
  const char *final = print_module(run.module);
  ck_assert_msg(strstr(final, reductions[_i].sign), "%s", strstr(final, "ENTRY"));
  options.passes = (xg_pass_options){.disabled = &reductions[_i].technique, .disabled_count = 1};
  run = compile_text(reductions[_i].text, (test_options){.compiler = &options}, XG_STAGE_PLAN);
  ck_assert_ptr_null(strstr(print_module(run.module), reductions[_i].sign));
}
END_TEST

// Their bits would show in the result, or their operands have all the bits of an f32.
START_TEST(exponentials_stay_accurate_in_f32) {
  const char *text = _i ? SOFTMAX("bf16", "5", "300") : SOFTMAX("f32", "5", "300");
  test_run run = compile_text(text, (test_options){0}, XG_STAGE_PLAN);
  ck_assert_ptr_null(strstr(print_module(run.module), "result_accuracy"));
}
END_TEST

XG_TEST_SUITE(prefetch, cases) {
  tcase_add_loop_test(cases, techniques_apply_unless_disabled, 0, XG_LENGTH(reductions));
  tcase_add_loop_test(cases, exponentials_stay_accurate_in_f32, 0, 2);
}
