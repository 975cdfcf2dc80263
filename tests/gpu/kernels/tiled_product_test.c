// Tiled products against the reference. A small device makes small products take every form that
// large ones take on a real one.
#include "gpu/kernels/product/product.h"
#include "support/small_device.h"
#include "support/test.h"

#define FORMAT(...) xg_arena_printf(&test_arena, __VA_ARGS__)

typedef enum { PLAIN, BIAS, RESIDUAL, GATE, COLUMNS, ROWS, ALL, CONSUMER_COUNT } consumer;

typedef struct {
  const char *type, *result_type;
  int batch, rows, columns, depth;
  bool has_rows_minor, has_depth_minor;  // Of the left operand, and of the right one.
  consumer consumers;
} product;

static const char *consumers_of(const product *self, const char *result, const char *right,
                                const char *numbers) {
  const char *wide = FORMAT("f32[%d,%d,%d]", self->batch, self->rows, self->columns);
  const char *masked = FORMAT(
      "y = %s parameter(2)\n f = %s convert(d)\n p = multiply(f, y)\n"
      " zero = f32[] constant(0)\n",
      wide, wide);
  switch (self->consumers) {
    case BIAS:
      return FORMAT(
          "v = %s[%d] parameter(2)\n b = %s broadcast(v), dimensions={2}\n"
          " p = maximum(d, b)\n ROOT r = tuple(d, p)",
          self->result_type, self->columns, result);
    case RESIDUAL:
      return FORMAT(
          "y = %s parameter(2)\n z = %s parameter(3)\n p = maximum(d, y)\n"
          " f = %s convert(p)\n ROOT r = multiply(f, z)",
          result, wide, wide);
    case GATE:
      return FORMAT("u = %s parameter(2)\n e = %s dot(x, u), %s\n ROOT r = maximum(d, e)", right,
                    result, numbers);
    case COLUMNS:
      return FORMAT(
          "%s s = f32[%d] reduce(p, zero), dimensions={0,1}, to_apply=add\n"
          " ROOT r = tuple(p, s)",
          masked, self->columns);
    case ROWS:
      return FORMAT("%s ROOT s = f32[%d,%d] reduce(p, zero), dimensions={2}, to_apply=add", masked,
                    self->batch, self->rows);
    case ALL:
      return FORMAT("%s ROOT s = f32[] reduce(p, zero), dimensions={0,1,2}, to_apply=add", masked);
    default: return "ROOT r = negate(d)";
  }
}

static const char *matrix(const product *self, int lines, bool is_depth_minor) {
  return FORMAT("%s[%d,%d,%d]", self->type, self->batch, is_depth_minor ? lines : self->depth,
                is_depth_minor ? self->depth : lines);
}

static const char *text_of(const product *self) {
  const char *result =
      FORMAT("%s[%d,%d,%d]", self->result_type, self->batch, self->rows, self->columns);
  const char *right = matrix(self, self->columns, self->has_depth_minor);
  const char *numbers = FORMAT(
      "lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={%d}, "
      "rhs_contracting_dims={%d}",
      self->has_rows_minor ? 1 : 2, self->has_depth_minor ? 2 : 1);
  return FORMAT(
      "add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = add(a, b) }\n"
      "ENTRY main { x = %s parameter(0)\n w = %s parameter(1)\n d = %s dot(x, w), %s\n %s }",
      matrix(self, self->rows, !self->has_rows_minor), right, result, numbers,
      consumers_of(self, result, right, numbers));
}

static test_run run_on(const char *text, small_device device) {
  static const char *const disabled[] = {"thin-products", "product-epilogues"};
  return run_on_small_device(text, device, XG_PRODUCT_RUNNER_CHOICE,
                             (xg_pass_options){disabled, .disabled_count = XG_LENGTH(disabled)});
}

#define HOPPER(multiprocessors) \
  { 90, multiprocessors, XG_RUN_BY_WARPGROUPS, NULL }
#define WARPS(architecture, multiprocessors) \
  { architecture, multiprocessors, XG_RUN_BY_WARPS, NULL }
#define SLICED "slice_rows"
#define IN_REGISTERS "\"right_in\":\"registers\""

static const struct {
  product product;
  small_device device;
  const char *form;  // Of the one kernel.
} cases[] = {
    {{"bf16", "bf16", 1, 100, 72, 88, .consumers = PLAIN}, HOPPER(8), ONE_TILE},
    {{"f16", "f32", 3, 136, 136, 72, true, true, BIAS}, HOPPER(2), PERSISTENT},
    {{"bf16", "bf16", 1, 520, 200, 24, true, false, RESIDUAL}, HOPPER(2), PERSISTENT},
    {{"bf16", "bf16", 1, 300, 136, 40, .consumers = GATE}, HOPPER(2), PERSISTENT},
    {{"bf16", "bf16", 5, 260, 64, 16, false, true, COLUMNS}, HOPPER(4), PERSISTENT},
    {{"f32", "f32", 2, 150, 132, 20, false, true, ROWS}, HOPPER(2), PERSISTENT},
    {{"f8e4m3fn", "bf16", 1, 400, 144, 48, false, true, ALL}, HOPPER(2), PERSISTENT},
    {{"s8", "s32", 1, 20, 28, 24000, false, true, RESIDUAL}, HOPPER(16), SLICED},
    {{"bf16", "bf16", 1, 72, 16, 9000, true, false, GATE}, HOPPER(22), SLICED},
    {{"f16", "f32", 1, 64, 64, 6000, true, false, ALL}, HOPPER(5), "\"splits\":2,\"scratch_bytes"},
    {{"bf16", "bf16", 1, 70, 57, 72, false, true, RESIDUAL}, HOPPER(8), ONE_TILE},
    {{"bf16", "bf16", 1, 1800, 56, 104, .consumers = COLUMNS}, HOPPER(2), "keeps_right_tiles"},
    {{"f32", "f32", 2, 70, 100, 72, .consumers = BIAS}, HOPPER(8), IN_REGISTERS},
    {{"f32", "f32", 5, 260, 120, 20, .consumers = COLUMNS}, HOPPER(4), PERSISTENT},
    {{"f32", "f32", 1, 72, 72, 40, .consumers = GATE}, HOPPER(4), IN_REGISTERS},
    {{"f32", "f32", 1, 24, 40, 6000, .consumers = RESIDUAL}, HOPPER(16), SLICED},
    {{"f32", "f32", 1, 40, 72, 260, true, false, BIAS}, WARPS(90, 8), "depth_warps"},
    {{"bf16", "f32", 1, 30, 62, 510, .consumers = ROWS}, WARPS(80, 2), "depth_warps"},
    {{"f32", "f32", 2, 50, 37, 45, .consumers = BIAS}, WARPS(90, 8), "warp_tile"},
    {{"f16", "f16", 1, 72, 40, 48, true, false, GATE}, WARPS(75, 2), "warp_tile"},
    {{"bf16", "f32", 1, 40, 24, 2000, true, false, COLUMNS}, WARPS(80, 16), SPLIT},
    {{"bf16", "bf16", 2, 72, 200, 32, false, true, ROWS}, WARPS(120, 4), SPLIT},
};

START_TEST(products_take_each_form) {
  test_run run = run_on(text_of(&cases[_i].product), cases[_i].device);
  if (run.plan->architecture != cases[_i].device.architecture) return;  // An older GPU ran it.
  assert_prints(&run, cases[_i].form);
  ck_assert_int_eq(run.plan->main.step_count, 1);
  ck_assert(run.plan->architecture_specific == (cases[_i].device.runner == XG_RUN_BY_WARPGROUPS));
}
END_TEST

static int below(xg_random *generator, int limit) { return (int)xg_random_below(generator, limit); }

START_TEST(random_products_match_the_reference) {
  static const char *const types[][2] = {
      {"bf16", "bf16"}, {"bf16", "bf16"}, {"f16", "f32"}, {"f32", "f32"}, {"s8", "s32"}};
  xg_random generator = {(uint64_t)_i};
  const char *const *type = types[below(&generator, XG_LENGTH(types))];
  int unit = below(&generator, 5) ? 16 : 1;
  product drawn = {type[0], type[1], .batch = 1 + below(&generator, 2)};
  drawn.rows = (int)xg_round_up(8 + below(&generator, 300), unit);
  drawn.columns = (int)xg_round_up(8 + below(&generator, 280), unit);
  drawn.depth = (int)xg_round_up(8 + below(&generator, 2000000 / drawn.rows / drawn.columns), unit);
  drawn.has_rows_minor = below(&generator, 3) == 0;
  drawn.has_depth_minor = below(&generator, 3) != 0;
  drawn.consumers = (consumer)below(&generator, CONSUMER_COUNT);
  small_device wanted = HOPPER(1 << below(&generator, 5));
  if (below(&generator, 4) == 0) wanted = (small_device)WARPS(80, wanted.multiprocessors);
  wanted.tiles = &generator;
  ck_assert_int_gt(run_on(text_of(&drawn), wanted).results.count, 0);
}
END_TEST

// A layer of stacked weights, half of whose columns are taken, meets heads that lie between rows.
START_TEST(tensor_maps_read_views_in_place) {
  test_run run = run_on(
      "ENTRY main { x = bf16[72,3,40] parameter(0)\n w = bf16[4,3,40,128] parameter(1)\n"
      " i = s32[] parameter(2)\n z = s32[] constant(0)\n"
      " l = bf16[1,3,40,128] dynamic-slice(w, i, z, z, z), dynamic_slice_sizes={1,3,40,128}\n"
      " m = bf16[3,40,128] reshape(l)\n h = bf16[3,40,56] slice(m), slice={[0:3],[0:40],[64:120]}\n"
      " ROOT d = bf16[3,72,56] dot(x, h), lhs_batch_dims={1}, rhs_batch_dims={0}, "
      "lhs_contracting_dims={2}, rhs_contracting_dims={1} }",
      (small_device)HOPPER(4));
  if (run.plan->architecture == 90) ck_assert_int_eq(run.plan->main.step_count, 1);
}
END_TEST

START_TEST(weights_are_dequantized_on_the_way_to_their_tile) {
  test_run run = run_on(
      "ENTRY main { x = bf16[48,96] parameter(0)\n q = s8[96,80] parameter(1)\n"
      " s = bf16[80] parameter(2)\n b = bf16[96,80] broadcast(s), dimensions={1}\n"
      " c = bf16[96,80] convert(q)\n w = multiply(c, b)\n"
      " ROOT d = bf16[48,80] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",
      (small_device)WARPS(80, 4));
  if (run.plan->architecture == 80) ck_assert_int_eq(run.plan->main.step_count, 1);
}
END_TEST

// Each has weights `v` that are made from bytes, which `over` contracts.
static const struct {
  const char *weights, *over;
  int rows, depth, multiprocessors;
} quantized[] = {
    {"q = s8[200,144] parameter(1)  s = bf16[144] parameter(2)\n"
     "v = multiply(bf16[200,144] convert(q), bf16[200,144] broadcast(s), dimensions={1})",
     "0", 70, 200, 8},
    {"q = s4[72,5,32] parameter(1)  s = bf16[72,5] parameter(2)\n"
     "t = bf16[72,5,32] broadcast(s), dimensions={0,1}\n"
     "v = bf16[72,160] reshape(multiply(bf16[72,5,32] convert(q), t))",
     "1", 40, 160, 8},
    {"q = f8e4m3fn[2,40,256] parameter(1)  i = s32[] parameter(2)  z = s32[] constant(0)\n"
     "l = dynamic-slice(q, i, z, z), dynamic_slice_sizes={1,40,256}\n"
     "v = bf16[40,256] convert(f8e4m3fn[40,256] reshape(l))",
     "0", 300, 40, 2},
    // Past the depth it would be infinite.
    {"q = u8[40,128] parameter(1)  i = s32[40,128] iota(), iota_dimension=0\n"
     "last = s32[40,128] broadcast(s32[] constant(39)), dimensions={}\n"
     "c = bf16[40,128] convert(q)  is_last = compare(i, last), direction=EQ\n"
     "v = select(is_last, log(c), c)",
     "0", 40, 40, 4},
};

START_TEST(bytes_are_expanded_on_the_way_through_registers) {
  test_run run = run_on(
      FORMAT("x = bf16[%d,%d] parameter(0)\n %s\n"
             "d = dot(x, v), lhs_contracting_dims={1}, rhs_contracting_dims={%s}  r = negate(d)",
             quantized[_i].rows, quantized[_i].depth, quantized[_i].weights, quantized[_i].over),
      (small_device)HOPPER(quantized[_i].multiprocessors));
  if (run.plan->architecture != 90) return;
  assert_prints(&run, IN_REGISTERS);
  ck_assert_int_eq(run.plan->main.step_count, 1);
}
END_TEST

#define RAGGED_ROWS(type, right, depth_dimension)                                   \
  "x = " type "[300,40] parameter(0)\n w = " type right " parameter(1)\n d = " type \
  "[300,72] ragged-dot(x, w, g), "                                                  \
  "lhs_contracting_dims={1}, rhs_contracting_dims={" depth_dimension                \
  "}, lhs_ragged_dims={0}, rhs_group_dims={0}"
#define RAGGED_DEPTH(type)                                                            \
  "x = " type "[300,40] parameter(0)\n w = " type "[300,72] parameter(1)\n d = " type \
  "[5,40,72] ragged-dot(x, w, g), "                                                   \
  "lhs_contracting_dims={0}, rhs_contracting_dims={0}, lhs_ragged_dims={0}"

static const struct {
  const char *product, *sizes;
  small_device device;
} ragged[] = {
    {RAGGED_ROWS("bf16", "[5,40,72]", "1"), "3, 0, 140, 64, 21", HOPPER(2)},
    {RAGGED_ROWS("f16", "[5,72,40]", "2"), "0, -7, 129, 1000, 5", HOPPER(3)},
    {RAGGED_ROWS("bf16", "[5,72,40]", "2"), "0, 0, 0, 0, 0", HOPPER(2)},
    {RAGGED_ROWS("f32", "[5,40,72]", "1"), "90, 0, 130, 7, 1", HOPPER(2)},
    {RAGGED_ROWS("f32", "[5,40,72]", "1"), "100, 1, 99, 0, 100", WARPS(90, 4)},
    {RAGGED_ROWS("f16", "[5,40,72]", "1"), "7, 200, 0, 30, 1", WARPS(75, 4)},
    {RAGGED_DEPTH("bf16"), "3, 0, 140, 64, 21", HOPPER(2)},
    {RAGGED_DEPTH("f16"), "129, 1, 0, 63, 900", HOPPER(1)},
    {RAGGED_DEPTH("bf16"), "3, 0, 140, 64, 21", WARPS(80, 4)},
    {RAGGED_DEPTH("f32"), "33, -1, 1, 500, 9", WARPS(80, 4)},
};

START_TEST(a_ragged_dot_is_one_launch) {
  test_run run = run_on(FORMAT("g = s32[5] constant({%s})\n %s\n ROOT r = tanh(d)",
                               ragged[_i].sizes, ragged[_i].product),
                        ragged[_i].device);
  if (run.plan->architecture != ragged[_i].device.architecture) return;
  ck_assert_int_eq(run.plan->main.step_count, 1);
  ck_assert(run.plan->architecture_specific == (ragged[_i].device.runner == XG_RUN_BY_WARPGROUPS));
}
END_TEST

static const struct {
  consumer consumers;
  const char *disabled_pass;
  int calls;  // Of cuBLAS.
} choices[] = {
    {RESIDUAL, NULL, 0}, {COLUMNS, NULL, 0}, {GATE, "hopper", 2}, {GATE, "tiled-products", 2}};

START_TEST(large_products_leave_cublas_for_their_consumers) {
  product large = {"bf16", "bf16", 1, 8192, 3072, 768, .consumers = choices[_i].consumers};
  test_options options = {.disabled_pass = choices[_i].disabled_pass};
  const xg_plan *plan = compile_text(text_of(&large), options, XG_STAGE_PLAN).plan;
  ck_assert_int_eq(count_steps(&plan->main, XG_STEP_GEMM), choices[_i].calls);
  ck_assert(plan->architecture_specific == (choices[_i].calls == 0));
}
END_TEST

START_TEST(a_large_product_alone_stays_with_cublas) {
  const xg_plan *plan =
      compile_text(
          "ENTRY main { x = bf16[4096,4096] parameter(0)\n ROOT d = bf16[4096,4096] "
          "dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",
          (test_options){.architecture = _i ? 90 : 80}, XG_STAGE_PLAN)
          .plan;
  ck_assert_int_eq(count_steps(&plan->main, XG_STEP_GEMM), 1);
  ck_assert_int_eq(plan->kernel_count, 0);
}
END_TEST

XG_TEST_SUITE(tiled_product, tests) {
  enum { SEEDS = 14 };
  tcase_add_loop_test(tests, products_take_each_form, 0, XG_LENGTH(cases));
  tcase_add_loop_test(tests, random_products_match_the_reference, 0, SEEDS);
  tcase_add_loop_test(tests, a_ragged_dot_is_one_launch, 0, XG_LENGTH(ragged));
  tcase_add_loop_test(tests, bytes_are_expanded_on_the_way_through_registers, 0,
                      XG_LENGTH(quantized));
  tcase_add_test(tests, tensor_maps_read_views_in_place);
  tcase_add_test(tests, weights_are_dequantized_on_the_way_to_their_tile);
  tcase_add_loop_test(tests, large_products_leave_cublas_for_their_consumers, 0,
                      XG_LENGTH(choices));
  tcase_add_loop_test(tests, a_large_product_alone_stays_with_cublas, 0, 2);
}
