// Every case runs against the reference, and says which kernels it should take.
#include <math.h>

#include "core/literal/literal.h"
#include "support/run.h"

#define XW(vectors, weights) "x = " vectors " parameter(0)  w = " weights " parameter(1)\n"
#define OVER(left, right) ", lhs_contracting_dims={" left "}, rhs_contracting_dims={" right "}\n"
#define BATCH(left, right) ", lhs_batch_dims={" left "}, rhs_batch_dims={" right "}"
#define PLAIN OVER("1", "0")
#define SUMS "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }\nENTRY e {\n"

static int count_launches(const test_run *run) {
  return count_steps(&run->plan->main, XG_STEP_KERNEL) +
         count_steps(&run->plan->main, XG_STEP_GEMM);
}

// The second run shows that tickets are back at zero.
static test_run run_as_one_thin_kernel(const char *text, int architecture) {
  test_run run = run_text(text, (test_options){.architecture = architecture, .runs = 2});
  ck_assert_int_eq(count_fusions(run.module, "thin"), 1);
  ck_assert_int_eq(count_launches(&run), 1);
  return run;
}

static const struct {
  const char *type;
  int rows, depth, columns, architecture;
  bool uses_tensor_cores;
} sizes[] = {
    {"f32", 1, 300, 200, 90, false},  {"f32", 1, 257, 131, 90, false},
    {"f32", 3, 2052, 36, 90, false},  {"f32", 7, 132, 100, 90, true},
    {"f32", 8, 96, 128, 75, false},   {"f32", 29, 100, 72, 80, true},
    {"bf16", 1, 2560, 72, 90, false}, {"bf16", 2, 50, 1030, 90, false},
    {"bf16", 3, 264, 200, 90, true},  {"bf16", 16, 2056, 40, 86, true},
    {"bf16", 5, 131, 77, 90, false},  {"bf16", 4, 128, 128, 75, false},
    {"f16", 11, 136, 136, 75, true},  {"f16", 32, 64, 264, 90, true},
};

// Each size runs with the weights on either side, and lying either way.
START_TEST(products_of_any_size_and_layout) {
  int row = _i / 4, rows = sizes[row].rows, depth = sizes[row].depth, columns = sizes[row].columns;
  int weights_axis = _i % 2;
  const char *type = sizes[row].type;
  const char *dot = _i / 2 % 2 ? "dot(w, y), rhs_contracting_dims={1}, lhs_contracting_dims"
                               : "dot(y, w), lhs_contracting_dims={1}, rhs_contracting_dims";
  const char *text = xg_arena_printf(
      &test_arena, XW("%s[%d,%d]", "%s[%d,%d]") "y = abs(x)  z = %s={%d}  r = negate(z)", type,
      rows, depth, type, weights_axis ? columns : depth, weights_axis ? depth : columns, dot,
      weights_axis);
  test_run run = run_as_one_thin_kernel(text, sizes[row].architecture);
  ck_assert_int_eq(run.work.tensor_operations > 0, sizes[row].uses_tensor_cores);
}
END_TEST

// y = the root-mean-square norm of x
#define NORM(type, rows, depth)                                                  \
  "wide = f32[" rows "," depth                                                   \
  "] convert(x)  zero = f32[] constant(0)\n"                                     \
  "squares = reduce(multiply(wide, wide), zero), dimensions={1}, to_apply=sum\n" \
  "scale = rsqrt(squares)  scales = f32[" rows "," depth                         \
  "] broadcast(scale), dimensions={0}\n"                                         \
  "y = " type "[" rows "," depth "] convert(multiply(wide, scales))\n"
#define GATE(name, rows, from, to) name " = slice(z), slice={[0:" rows "], [" from ":" to "]}\n"
#define HALVES(head, half)                                \
  "low = slice(h), slice={[0:2], [0:4], [0:" half         \
  "]}\n"                                                  \
  "high = slice(h), slice={[0:2], [0:4], [" half ":" head \
  "]}\n"                                                  \
  "r = concatenate(subtract(low, high), add(high, low)), dimensions={2}"

static const char *const fused[] = {
    // Producers.
    SUMS XW("bf16[1,520]", "bf16[520,136]") NORM("bf16", "1", "520") "z = dot(y, w)" PLAIN "}",
    SUMS XW("f32[3,130]", "f32[77,130]") NORM("f32", "3", "130") "z = dot(y, w)" OVER("1", "1") "}",
    XW("bf16[2,256]", "s8[256,144]") "s = bf16[144] parameter(2)  v = bf16[256,144] convert(w)\n"
                                     "t = bf16[256,144] broadcast(s), dimensions={1}\n"
                                     "z = dot(x, multiply(v, t))" PLAIN,
    XW("f16[9,256]", "s4[80,4,64]") "s = f16[80,4] parameter(2)  v = f16[80,4,64] convert(w)\n"
                                    "t = f16[80,4,64] broadcast(s), dimensions={0,1}\n"
                                    "u = f16[80,256] reshape(multiply(v, t))\n"
                                    "z = dot(x, u)" OVER("1", "1"),
    XW("bf16[1,256]", "u8[96,128]") "four = u8[96,128] broadcast(u8[] constant(4)), dimensions={}\n"
    "high = shift-right-logical(w, four)  low = subtract(w, shift-left(high, four))\n"
    "a = u8[96,128,1] reshape(low)  b = u8[96,128,1] reshape(high)\n"
    "both = concatenate(a, b), dimensions={2}  v = u8[96,256] reshape(both)\n"
    "z = dot(x, bf16[96,256] convert(v))" OVER("1", "1"),
    XW("bf16[1,256]", "u32[96,32]") "i = u32[8] iota(), iota_dimension=0\n"
    "fours = u32[8] broadcast(u32[] constant(4)), dimensions={}\n"
    "counts = u32[96,32,8] broadcast(multiply(i, fours)), dimensions={2}\n"
    "words = u32[96,32,8] broadcast(w), dimensions={0,1}\n"
    "masks = u32[96,32,8] broadcast(u32[] constant(15)), dimensions={}\n"
    "v = u32[96,256] reshape(and(shift-right-logical(words, counts), masks))\n"
    "z = dot(x, bf16[96,256] convert(v))" OVER("1", "1"),
    XW("bf16[1,256]", "f8e4m3fn[256,96]") "z = f32[1,96] dot(x, w)" PLAIN "r = tanh(z)",
    XW("f32[2,128]", "f32[3,128,96]") "i = s32[] parameter(2)  o = s32[] constant(0)\n"
                                      "s = dynamic-slice(w, i, o, o), dynamic_slice_sizes={1,128,96}"
                                      "  v = f32[128,96] reshape(s)  z = dot(x, v)" PLAIN,
    // Several dimensions in each axis.
    XW("f32[3,2,2,96]", "f32[3,96,5,24]") "z = dot(x, w)" BATCH("0", "0")
        OVER("3", "1") "r = tanh(z)",
    XW("bf16[2,4,3,32]", "bf16[2,150,4,32]") "z = dot(x, w)" BATCH("0,1", "0,2")
        OVER("3", "3") "r = tanh(z)",
    XW("f32[8,32]", "f32[8,32,100]") "z = dot(x, w)" OVER("0,1", "0,1") "r = tanh(z)",
    // Two products, which share an operand or only a consumer.
    SUMS XW("bf16[1,1280]", "bf16[1280,72]") "u = bf16[1280,72] parameter(2)\n" NORM(
        "bf16", "1", "1280") "a = dot(y, w)" PLAIN "b = dot(y, u)" PLAIN
                             "r = multiply(logistic(a), b) }",
    XW("f32[6,100]", "f32[100,120]") "h = f32[6,60] parameter(2)  u = f32[60,120] parameter(3)\n"
                                     "a = dot(x, w)" PLAIN "b = dot(h, u)" PLAIN "r = add(a, b)",
    // Gates: two, three, and with the product itself as a result.
    XW("bf16[4,128]", "bf16[128,208]") "z = dot(x, w)" PLAIN GATE("a", "4", "0", "104")
        GATE("b", "4", "104", "208") "r = multiply(tanh(a), b)",
    XW("f32[2,128]", "f32[111,128]") "z = dot(x, w)" OVER("1", "1") GATE("a", "2", "0", "37")
        GATE("b", "2", "37", "74") GATE("c", "2", "74", "111") "r = multiply(add(a, b), c)",
    XW("f32[2,128]", "f32[128,120]") "z = dot(abs(x), w)" PLAIN GATE("a", "2", "0", "60")
        GATE("b", "2", "60", "120") "r = tuple(z, multiply(a, b))",
    // Halves of each head change places, as in a rotary embedding.
    XW("f32[2,128]", "f32[128,256]") "z = dot(x, w)" PLAIN
                                     "h = f32[2,4,64] reshape(z)\n" HALVES("64", "32"),
    XW("bf16[2,128]", "bf16[128,128]") "z = dot(x, w)" OVER(
        "1", "1") "h = bf16[2,4,32] reshape(z)\n" HALVES("32", "16"),
};

START_TEST(producers_and_consumers_join) { run_as_one_thin_kernel(fused[_i], 90); }
END_TEST

START_TEST(constant_nibbles_take_half_a_byte) {
  enum { DEPTH = 64, COLUMNS = 1040 };  // Too many to be folded.
  xg_text values = {0};
  for (int i = 0; i < DEPTH * COLUMNS; i++)
    xg_text_printf(&values, "%s%d", i ? "," : "", (i * 7 + i / 16) % 16 - 8 * _i);
  const char *text =
      xg_arena_printf(&test_arena,
                      "x = bf16[1,64] parameter(0)  w = %1$s[66560] constant({%2$s})\n"
                      "z = dot(x, bf16[64,1040] convert(%1$s[64,1040] reshape(w)))" PLAIN,
                      _i ? "s4" : "u4", xg_text_string(&values));
  xg_text_release(&values);
  ck_assert_int_eq(run_text(text, (test_options){0}).plan->constant_bytes, DEPTH * COLUMNS / 2);
}
END_TEST

// Each of these reads columns of another tile.
static const char *const kept_apart[] = {
    XW("f32[2,128]", "f32[128,600]") "z = dot(abs(x), w)" PLAIN "r = reverse(z), dimensions={1}",
    XW("f32[2,128]", "f32[128,192]") "z = dot(abs(x), w)" PLAIN
                                     "h = f32[2,4,48] reshape(z)\n" HALVES("48", "24"),
    XW("f32[2,128]", "f32[128,600]") "z = dot(abs(x), w)" PLAIN GATE("a", "2", "0", "300")
        GATE("b", "2", "1", "301") "r = multiply(a, b)",
    XW("f32[1,200]", "f32[200,200]") "y = dot(abs(x), w)" PLAIN "z = dot(tanh(y), w)" PLAIN,
    SUMS XW("f32[2,128]", "f32[128,600]") "z = dot(abs(x), w)" PLAIN
                                          "r = reduce(z, f32[] constant(0)), dimensions={1}, "
                                          "to_apply=sum }",
};

START_TEST(consumers_of_other_tiles_stay_apart) {
  test_run run = run_text(kept_apart[_i], (test_options){0});
  ck_assert_int_ge(count_fusions(run.module, "thin"), 1);
  ck_assert_int_eq(count_launches(&run), 2);
}
END_TEST

START_TEST(projections_share_a_launch_and_update_their_cache_in_place) {
  const char *text = "HloModule m, input_output_alias={ {1}: (3, {}) }\n" SUMS XW(
      "bf16[1,256]", "bf16[256,256]") "u = bf16[256,128] parameter(2)\n"
                                      "cache = bf16[50,128] parameter(3)  at = s32[] parameter(4)\n"
      NORM("bf16", "1", "256") "q = dot(y, w)" PLAIN "v = dot(y, u)" PLAIN
                               "new = dynamic-update-slice(cache, v, at, s32[] constant(0))\n"
                               "r = tuple(q, new) }";
  test_run run = run_as_one_thin_kernel(text, 90);
  ck_assert_int_le(run.work.bytes_written, (256 + 128) * 2);
}
END_TEST

// Threads past the last depth repeat a weight, which must count as zero even if it is infinite.
START_TEST(infinities_stay_infinite) {
  const char *text = XW("bf16[4,136]", "bf16[136,64]") "inf = bf16[] constant(inf)\n"
                                                       "all = bf16[4,136] broadcast(inf), dimensions={}\n"
                                                       "z = dot(add(x, all), abs(w))" PLAIN;
  test_run run = run_as_one_thin_kernel(text, 90);
  ck_assert_int_gt(run.work.tensor_operations, 0);
  ck_assert(xg_literal_get_double(&run.results.items[0], 0) == INFINITY);
}
END_TEST

static const struct {
  const char *text;
  bool uses_tensor_cores;
} integers[] = {
    {XW("s8[5,2088]", "s8[2088,48]") "z = s32[5,48] dot(x, w)" PLAIN, true},
    {XW("s8[12,272]", "s8[70,272]") "a = s32[12,272] convert(x)  b = s32[70,272] convert(w)\n"
                                    "z = dot(a, b)" OVER("1", "1") "r = negate(z)",
     true},
    {XW("s8[1,300]", "s8[300,100]") "z = s32[1,100] dot(x, w)" PLAIN, false},
    {XW("u8[3,128]", "s8[128,96]") "z = s16[3,96] dot(x, w)" PLAIN, false},
};

START_TEST(integers_are_summed_exactly) {
  test_run run = run_as_one_thin_kernel(integers[_i].text, 90);
  ck_assert_int_eq(run.work.tensor_operations > 0, integers[_i].uses_tensor_cores);
}
END_TEST

START_TEST(highest_precision_keeps_off_tensor_cores) {
  const char *text = XW("f32[8,128]", "f32[128,128]") "z = dot(abs(x), w)" PLAIN;
  test_run run = run_text(text, (test_options){.highest_precision = true});
  ck_assert_int_eq(count_fusions(run.module, "thin"), 1);
  ck_assert_int_eq(run.work.tensor_operations, 0);
}
END_TEST

static const struct {
  const char *text;
  int64_t weight_bytes;
} streams[] = {
    {XW("bf16[1,2048]", "bf16[2048,256]") "z = dot(abs(x), w)" PLAIN, 2048 * 256 * 2},
    {XW("bf16[1,2048]", "bf16[256,2048]") "z = dot(abs(x), w)" OVER("1", "1"), 2048 * 256 * 2},
    {XW("bf16[8,1024]", "bf16[1024,256]") "z = dot(abs(x), w)" PLAIN, 1024 * 256 * 2},
    {XW("bf16[8,1024]", "bf16[256,1024]") "z = dot(abs(x), w)" OVER("1", "1"), 1024 * 256 * 2},
    {XW("f16[1,1024]", "s8[1024,512]") "z = dot(x, f16[1024,512] convert(w))" PLAIN, 1024 * 512},
};

START_TEST(weights_are_read_once_in_whole_sectors) {
  xg_sim_work work = run_as_one_thin_kernel(streams[_i].text, 90).work;
  ck_assert_int_le(work.sectors_read * XG_SECTOR_BYTES, streams[_i].weight_bytes * 13 / 10);
  ck_assert_int_le(work.worst_bank_conflict, 2);
}
END_TEST

static const struct {
  const char *text;
  const char *family;  // NULL for cuBLAS.
} choices[] = {
    {XW("bf16[1,4096]", "bf16[4096,4096]") "z = dot(x, w)" PLAIN "r = tanh(z)", "thin"},
    {XW("bf16[16,4096]", "bf16[4096,4096]") "z = dot(abs(x), w)" PLAIN "r = tanh(z)", "thin"},
    {XW("f32[100000,3,3]", "f32[100000,3,3]") "z = dot(x, w)" BATCH("0", "0") OVER("2", "1"),
     "loop"},
    {XW("f32[1000000,3]", "f32[3,3]") "z = dot(x, w)" PLAIN "r = tanh(z)", "loop"},
    {XW("f32[20000,32,32]", "f32[20000,32]") "z = dot(x, w)" BATCH("0", "0")
         OVER("2", "1") "r = tanh(z)",
     "row"},
    {XW("f32[6,6]", "f32[6,6]") "z = dot(x, w)" PLAIN, "loop"},
    {XW("bf16[1,4096]", "bf16[4096,32768]") "z = dot(x, w)" PLAIN, NULL},  // Nothing to gain.
    {XW("bf16[64,4096]", "bf16[4096,4096]") "z = dot(x, w)" PLAIN "r = tanh(z)", NULL},
    {XW("f64[2,4096]", "f64[4096,4096]") "z = dot(x, w)" PLAIN "r = tanh(z)", NULL},
    {XW("f32[8,4000000]", "f32[4000000,8]") "z = dot(x, w)" PLAIN "r = tanh(z)", NULL},
};

START_TEST(cublas_keeps_what_is_large_or_in_doubt) {
  test_run run =
      compile_text(choices[_i].text, (test_options){.keeps_cublas = true}, XG_STAGE_PLAN);
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_GEMM), choices[_i].family == NULL);
  if (choices[_i].family) ck_assert_int_eq(count_fusions(run.module, choices[_i].family), 1);
  run = compile_text(choices[_i].text,
                     (test_options){.disabled_pass = "thin-products", .keeps_cublas = true},
                     XG_STAGE_PLAN);
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_GEMM), 1);
}
END_TEST

XG_TEST_SUITE(thin, cases) {
  tcase_add_loop_test(cases, products_of_any_size_and_layout, 0, 4 * XG_LENGTH(sizes));
  tcase_add_loop_test(cases, producers_and_consumers_join, 0, XG_LENGTH(fused));
  tcase_add_loop_test(cases, consumers_of_other_tiles_stay_apart, 0, XG_LENGTH(kept_apart));
  tcase_add_test(cases, projections_share_a_launch_and_update_their_cache_in_place);
  tcase_add_loop_test(cases, constant_nibbles_take_half_a_byte, 0, 2);
  tcase_add_test(cases, infinities_stay_infinite);
  tcase_add_loop_test(cases, integers_are_summed_exactly, 0, XG_LENGTH(integers));
  tcase_add_test(cases, highest_precision_keeps_off_tensor_cores);
  tcase_add_loop_test(cases, weights_are_read_once_in_whole_sectors, 0, XG_LENGTH(streams));
  tcase_add_loop_test(cases, cublas_keeps_what_is_large_or_in_doubt, 0, XG_LENGTH(choices));
}
