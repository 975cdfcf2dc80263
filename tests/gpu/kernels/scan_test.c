#include <string.h>

#include "core/ir/builder.h"
#include "support/ladders.h"
#include "support/modules.h"
#include "support/run.h"

#define COMBINER(type, operation) \
  "f { a = " type "[] parameter(0) b = " type "[] parameter(1) ROOT c = " operation "(a, b) }\n"
#define SCAN(type, operation, sizes, initial, window)                                  \
  COMBINER(type, operation)                                                            \
  "ENTRY main { x = " type "[" sizes "] parameter(0) i = " type "[] constant(" initial \
  ") ROOT y = " type "[" sizes "] reduce-window(x, i), window={" window "}, to_apply=f }"
// Composing x -> m * x + c is associative, but not commutative.
#define AFFINE(sizes, window)                                                           \
  "f { m = u32[] parameter(0) c = u64[] parameter(1) n = u32[] parameter(2) d = u64[] " \
  "parameter(3)"                                                                        \
  "  w = u64[] convert(n) s = add(multiply(c, w), d) k = u64[] constant(4294967295)"    \
  "  ROOT t = tuple(multiply(m, n), and(s, k)) }\n"                                     \
  "ENTRY main { x = u32[" sizes "] parameter(0) y = u64[" sizes                         \
  "] parameter(1)"                                                                      \
  "  one = u32[] constant(1) zero = u64[] constant(0) ones = u32[" sizes                \
  "] broadcast(one), dimensions={}"                                                     \
  "  odd = or(x, ones) ROOT r = (u32[" sizes "], u64[" sizes                            \
  "]) reduce-window(odd, y, one, zero), window={" window "}, to_apply=f }"

static const struct {
  const char *text;
  int scans;
} scans[] = {
    {SCAN("s32", "add", "9", "0", "size=9 pad=8_0"), 1},
    {SCAN("s32", "add", "37,20", "0", "size=1x20 pad=0_0x19_0"), 1},
    {SCAN("f32", "add", "3,1001", "0", "size=1x1001 pad=0_0x0_1000"), 1},
    {SCAN("bf16", "add", "5,264", "0", "size=1x264 pad=0_0x263_0"), 1},
    {SCAN("f64", "maximum", "2,2050", "-inf", "size=1x2050 pad=0_0x2049_0"), 1},
    {SCAN("pred", "or", "4,50", "false", "size=1x50 pad=0_0x0_49"), 1},
    {SCAN("s8", "minimum", "3,45,7", "127", "size=1x45x1 pad=0_0x44_0x0_0"), 1},
    {SCAN("s32", "add", "70,3", "0", "size=70x1 pad=0_69x0_0"), 1},
    {SCAN("u16", "xor", "100,70", "0", "size=100x1 pad=99_0x0_0"), 1},
    {SCAN("s32", "add", "1300,11", "0", "size=1300x1 pad=1299_0x0_0"), 1},
    {AFFINE("3,301", "size=1x301 pad=0_0x300_0"), 1},
    {AFFINE("3,301", "size=1x301 pad=0_0x0_300"), 1},
    {AFFINE("600,5", "size=600x1 pad=599_0x0_0"), 1},
    {AFFINE("600,5", "size=600x1 pad=0_599x0_0"), 1},
    // Exclusive, and with a window longer than the line.
    {SCAN("s32", "add", "40", "0", "size=40 pad=40_-1"), 1},
    {SCAN("s32", "add", "40", "0", "size=40 pad=-1_40"), 1},
    {SCAN("s32", "add", "40", "0", "size=50 pad=49_0"), 1},
    // Near misses: subtraction, a sliding window, one that looks both ways, and a very short line.
    {SCAN("s32", "subtract", "40", "0", "size=40 pad=39_0"), 0},
    {SCAN("s32", "add", "40", "0", "size=39 pad=38_0"), 0},
    {SCAN("s32", "add", "40", "0", "size=40 pad=20_19"), 0},
    {SCAN("s32", "add", "30,4", "0", "size=1x4 pad=0_0x3_0"), 0},
};

START_TEST(cumulative_windows_are_scans) {
  test_run run =
      run_text(scans[_i].text, (test_options){.architecture = _i % 2 ? 75 : 90, .runs = 2});
  ck_assert_int_eq(count_fusions(run.module, "scan"), scans[_i].scans);
}
END_TEST

#define SCAN_OPERATION(step, start, attributes)                   \
  "f { x = s32[3] parameter(0) c = s32[3] parameter(1) s = " step \
  " ROOT r = tuple(s, s) }\n"                                     \
  "ENTRY main { x = s32[3,700] parameter(0) c = " start           \
  " s = scan(x, c), dimensions={1}, "                             \
  "num_carries=1, is_associative=true, to_apply=f" attributes     \
  " y = get-tuple-element(s), index=0 }"
#define LAST_ODD "select(pred[3] convert(and(x, s32[3] broadcast(s32[] constant(1)))), x, c)"

static const char *const scan_operations[] = {
    SCAN_OPERATION("add(x, c)", "s32[3] broadcast(s32[] constant(0))", ""),
    SCAN_OPERATION("add(x, c)", "s32[3] parameter(1)", ", is_reverse=true"),
    SCAN_OPERATION("maximum(x, c)", "s32[3] parameter(1)", ""),
    SCAN_OPERATION(LAST_ODD, "s32[3] parameter(1)", ""),
    SCAN_OPERATION(LAST_ODD, "s32[3] parameter(1)", ", is_reverse=true"),
};

START_TEST(an_associative_scan_takes_one_launch) {
  test_run run = run_text(scan_operations[_i], (test_options){0});
  ck_assert_int_eq(count_fusions(run.module, "scan"), 1);
  ck_assert_int_eq(count_fusions(run.module, NULL), 1);
}
END_TEST

// The reference would take quadratic time, so the sums are checked here.
static const struct {
  int outer, length, inner;
  bool is_reversed;
} long_lines[] = {
    {1, 140000, 1, false}, {1, 70001, 1, true}, {2, 20002, 1, false}, {2, 9000, 5, true}};

// With one multiprocessor, tiles are plenty, and so wait in shared memory.
START_TEST(long_lines_take_one_launch) {
  bool is_small = _i % 2;
  _i /= 2;
  int outer = long_lines[_i].outer, length = long_lines[_i].length, inner = long_lines[_i].inner;
  bool is_reversed = long_lines[_i].is_reversed;
  const char *text = xg_arena_printf(
      &test_arena,
      COMBINER("u32", "add") "ENTRY main { x = u32[%d,%d,%d] parameter(0) i = u32[] constant(0) s = multiply(x, x)"
      " y = u32[%d,%d,%d] reduce-window(s, i), window={size=1x%dx1 pad=0_0x%d_%dx0_0}, to_apply=f ROOT z = xor(y, x) }",
      outer, length, inner, outer, length, inner, length, is_reversed ? 0 : length - 1, is_reversed ? length - 1 : 0);
  xg_compiler_options compiler = {0};
  xg_target *target = &compiler.target;
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(90), target));
  if (is_small)
    xg_resize_target(&test_arena, target, 1, target->costs->bytes_per_second, target->cache_bytes);
  test_options options = {.runs = 2, .compiler = &compiler};
  test_run run = compile_text(text, options, XG_STAGE_PTX);
  run.arguments = random_arguments(parse_text(text), 1);
  XG_ASSERT_OK(run_plan(&run, options));
  ck_assert_int_eq(count_fusions(run.module, NULL), 1);
  ck_assert_int_gt(run.plan->counter_bytes, 0);
  ck_assert_int_eq(run.plan->kernels[0].dynamic_shared_bytes >= 16 << 10, is_small);
  const uint32_t *input = run.arguments.items[0].data, *output = run.results.items[0].data;
  for (int line = 0; line < outer * inner; line++) {
    uint32_t sum = 0;
    for (int i = 0; i < length; i++) {
      int at = (line / inner * length + (is_reversed ? length - 1 - i : i)) * inner + line % inner;
      sum += input[at] * input[at];
      if (output[at] != (sum ^ input[at])) ck_abort_msg("line %d is wrong at %d", line, i);
    }
  }
}
END_TEST

#define STEP(type, results)                                                                       \
  "m = " type "[] parameter(0) c = " type "[] parameter(1) n = " type "[] parameter(2) d = " type \
  "[] parameter(3) ROOT r = tuple(" results ")"
#define COMPOSE(type) STEP(type, "multiply(m, n), add(multiply(n, c), d)")

static const struct {
  const char *step;
  int length, width, first_result;
  int scans;
} ladders[] = {{COMPOSE("u32"), 101, 3, 1, 1},
               {COMPOSE("s8"), 64, 1, 0, 1},
               {COMPOSE("c64"), 18, 2, 1, 1},
               {STEP("s32", "add(m, n), add(c, multiply(d, n))"), 40, 2, 1, 0},  // Not associative.
               {STEP("u32", "add(m, n), add(c, d)"), 200, 1, 0, 2},
               {COMPOSE("u32"), 20000, 1, 1, 1}};

START_TEST(ladders_become_scans) {
  const xg_computation *step = parse_text(ladders[_i].step)->entry;
  xg_module *module = xg_module_create(&test_arena, "ladder");
  xg_computation *entry = module->entry = xg_computation_create(module, "main");
  xg_list sizes = XG_LIST(ladders[_i].length, ladders[_i].width);
  xg_instruction *arrays[2];
  for (int i = 0; i < 2; i++)
    arrays[i] = xg_build_parameter(
        entry, xg_array_shape(&test_arena, step->parameters.items[i]->shape->type, sizes));
  build_ladder(entry, step, arrays, 0);
  entry->root =
      xg_build_tuple(entry, 2 - ladders[_i].first_result, arrays + ladders[_i].first_result);
  test_run run = run_text(print_module(module), (test_options){0});
  int scans = 0;
  for (const char *at = print_module(run.module); (at = strstr(at, " reduce-window(")); at++)
    scans++;
  ck_assert_int_eq(scans, ladders[_i].scans);
}
END_TEST

XG_TEST_SUITE(scan, cases) {
  tcase_add_loop_test(cases, ladders_become_scans, 0, XG_LENGTH(ladders));
  tcase_add_loop_test(cases, cumulative_windows_are_scans, 0, XG_LENGTH(scans));
  tcase_add_loop_test(cases, an_associative_scan_takes_one_launch, 0, XG_LENGTH(scan_operations));
  tcase_add_loop_test(cases, long_lines_take_one_launch, 0, 2 * XG_LENGTH(long_lines));
}
