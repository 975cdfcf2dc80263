// Loops whose blocks share out their arrays, on a small device for which launches are hopeless.
#include <string.h>

#include "gpu/cost/table.h"
#include "support/modules.h"
#include "support/run.h"

// The state is a counter i, arrays x and y, and an invariant w. A body defines x2 and y2.
typedef struct {
  const char *x, *y, *w, *body;
  const char *expected;  // In the kernel's configuration.
  const char *goes_on;   // Beside the counter, or NULL.
  int multiprocessors;   // Default: 12.
  const char *disabled;  // A pass, or NULL.
  int architecture;
} example;

static const char *text_of(const example *loop, const char *limit) {
  const char *state = xg_arena_printf(
      &test_arena,
      "s = (s32[], %s, %s, %s) parameter(0) i = get-tuple-element(s), index=0\n"
      "x = get-tuple-element(s), index=1 y = get-tuple-element(s), index=2\n"
      "w = get-tuple-element(s), index=3 zero = f32[] constant(0) z = s32[] constant(0)\n",
      loop->x, loop->y, loop->w);
  return xg_arena_printf(
      &test_arena,
      "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = add(a, b) }\n"
      "most { a = f32[] parameter(0) p = s32[] parameter(1) b = f32[] parameter(2)\n"
      "  q = s32[] parameter(3) g = compare(a, b), direction=GE\n"
      "  ROOT t = tuple(select(g, a, b), select(g, p, q)) }\n"
      "more { %s left = compare(i, s32[] constant(%s)), direction=LT %s }\n"
      "step { %s %s\n ROOT next = tuple(add(i, s32[] constant(1)), x2, y2, w) }\n"
      "ENTRY main { start = tuple(s32[] constant(0), %s parameter(0), %s parameter(1),\n"
      "  %s parameter(2)) ROOT end = while(start), condition=more, body=step }",
      state, limit, loop->goes_on ? loop->goes_on : "", state, loop->body, loop->x, loop->y,
      loop->w);
}

static test_options options_for(const example *loop) {
  xg_compiler_options *compiler = XG_NEW(&test_arena, xg_compiler_options);
  xg_target *target = &compiler->target;
  XG_ASSERT_OK(xg_target_describe(
      runnable_architecture(loop->architecture ? loop->architecture : 90), target));
  xg_resize_target(&test_arena, target, loop->multiprocessors ? loop->multiprocessors : 12,
                   target->costs->bytes_per_second, target->cache_bytes);
  xg_cost_table *costs = XG_COPY_ARRAY(&test_arena, target->costs, 1);
  costs->launch_seconds = 1e-3;
  costs->grid_barrier_seconds = costs->cluster_barrier_seconds = 0;  // So small arrays spread too.
  target->costs = costs;
  compiler->passes =
      (xg_pass_options){.disabled = &loop->disabled, .disabled_count = loop->disabled != NULL};
  return (test_options){.compiler = compiler, .runs = 2};
}

#define CELL(type, rows, units, columns)                          \
  type "[" #rows "," #units "]", type "[5," #rows "," #units "]", \
      type "[" #units "," #columns "]",                           \
      "g = " type "[" #rows "," #columns                          \
      "] dot(x, w), lhs_contracting_dims={1}, "                   \
      "rhs_contracting_dims={0}\n"                                \
      "a = slice(g), slice={[0:" #rows "], [0:" #units            \
      "]}\n"                                                      \
      "b = slice(g), slice={[0:" #rows "], [" #units ":" #columns \
      "]}\n"                                                      \
      "x2 = multiply(tanh(a), logistic(b))\n"                     \
      "y2 = dynamic-update-slice(y, " type "[1," #rows "," #units "] reshape(x2), i, z, z)"
#define NORMALIZED(size)                                          \
  "f32[" #size "]", "f32[]", "f32[" #size "]",                    \
      "p = pad(x, zero), padding=1_-1 v = add(p, w)\n"            \
      "y2 = reduce(abs(v), zero), dimensions={0}, to_apply=sum\n" \
      "x2 = divide(v, f32[" #size "] broadcast(y2), dimensions={})"

static const example examples[] = {
    // A recurrent cell with two gates. Its tiles overlap, and its depth ends within a chunk.
    {CELL("f32", 10, 88, 176), .expected = "\"grid_barriers\":1", .disabled = "cluster-loops"},
    {CELL("f32", 8, 128, 256), .expected = "\"cluster_barriers\":1", .multiprocessors = 8},
    {CELL("bf16", 16, 96, 192), .expected = "_barriers\":1"},
    {CELL("f16", 3, 72, 144), .expected = "_barriers\":1", .architecture = 75},
    // Weights too many for registers, and then too many for shared memory.
    {CELL("f32", 4, 144, 288), .expected = "_barriers\":0", .multiprocessors = 1},
    {CELL("f32", 2, 176, 352), .expected = "_barriers\":0", .multiprocessors = 1},
    // A batch is cut alone.
    {CELL("f32", 200, 16, 32), .expected = "_barriers\":0"},
    // A shift and a total, with a count and with a condition.
    {NORMALIZED(3001), .expected = "\"grid_barriers\":2"},
    {NORMALIZED(3000), .expected = "\"grid_barriers\":2",
     .goes_on = "ROOT go = and(left, compare(abs(y), f32[] constant(-1)), direction=GT)"},
    {NORMALIZED(3000), .expected = "\"cluster_barriers\":2", .disabled = "cooperative-loops"},
    // A matrix and its transpose times vectors.
    {"f32[90]", "f32[70]", "f32[70,90]",
     "y2 = tanh(f32[70] dot(w, x), lhs_contracting_dims={1}, rhs_contracting_dims={0})\n"
     "x2 = tanh(f32[90] dot(w, y2), lhs_contracting_dims={0}, rhs_contracting_dims={0})",
     .expected = "_barriers\":2"},
    // A product that other blocks read, of factors that both change.
    {"f32[48,48]", "f32[48,48]", "f32[]",
     "p = f32[48,48] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
     "x2 = tanh(transpose(p), dimensions={1,0}) y2 = sine(add(p, f32[48,48] broadcast(w), "
     "dimensions={}))",
     .expected = "\"grid\""},
    // Rows that mix only within themselves, with a table of constants and a fold of two results.
    {"f32[300,12]", "s32[300]", "f32[12]",
     "c = f32[12] constant({1,2,3,4,5,6,7,8,9,10,11,12}) p = pad(x, zero), padding=0_0x-1_1\n"
     "x2 = add(p, f32[300,12] broadcast(multiply(c, w)), dimensions={1})\n"
     "k = s32[300,12] iota(), iota_dimension=1\n"
     "r = reduce(x2, k, f32[] constant(-inf), z), dimensions={1}, to_apply=most\n"
     "y2 = add(y, get-tuple-element(r), index=1)",
     .expected = "_barriers\":0"},
    // State that trades places, in more tiles than the device has room for.
    {"f32[30000]", "f32[30000]", "f32[]", "x2 = copy(y) y2 = sine(x)", .expected = "_barriers\":0",
     .goes_on = "ROOT go = and(left, compare(i, s32[] constant(4)), direction=NE)",
     .multiprocessors = 2},
};

START_TEST(runs_as_one_kernel) {
  const example *loop = &examples[_i];
  test_run run = run_text(text_of(loop, "5"), options_for(loop));
  ck_assert_int_eq(count_fusions(run.module, "persistent"), 1);
  const char *config = strstr(print_module(run.module), "\"grid\"");
  if (!tests_run_on_gpu()) ck_assert_msg(strstr(config, loop->expected), "%.70s", config);
}
END_TEST

START_TEST(either_switch_leaves_launches) {
  example loop = {NORMALIZED(3000), .disabled = _i ? "persistent-loops" : "resident-loops"};
  test_run run = compile_text(text_of(&loop, "5"), options_for(&loop), XG_STAGE_PLAN);
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_REPEAT), 1);
}
END_TEST

// The blocks ask whether they have been cancelled after 1,023 trips, and must then go on in step.
START_TEST(blocks_poll_together) {
  example loop = {"f32[64]",
                  "f32[]",
                  "f32[]",
                  "x2 = reverse(sine(cosine(x))), dimensions={0} y2 = add(y, w)",
                  .goes_on = "ROOT go = and(left, compare(i, s32[] constant(-1)), direction=NE)",
                  .multiprocessors = 2,
                  .disabled = _i ? "cluster-loops" : NULL};
  test_options options = options_for(&loop);
  options.runs = 1;
  ck_assert_int_eq(count_fusions(run_text(text_of(&loop, "1030"), options).module, "persistent"),
                   1);
}
END_TEST

XG_TEST_SUITE(persistent, cases) {
  tcase_add_loop_test(cases, runs_as_one_kernel, 0, XG_LENGTH(examples));
  tcase_add_loop_test(cases, either_switch_leaves_launches, 0, 2);
  tcase_add_loop_test(cases, blocks_poll_together, 0, 2);
}
