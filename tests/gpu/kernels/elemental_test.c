// Everything that the elemental emitter indexes, in loop and transpose kernels with several lanes.
#include <fnmatch.h>
#include <string.h>

#include "support/run.h"

#define X "x = f32[96,128] parameter(0) zero = f32[] constant(0) "
#define ODD "x = f32[97,131] parameter(0) zero = f32[] constant(0) "
#define STARTS "i = s32[] parameter(1) j = u8[] parameter(2) k = s32[] convert(j) "

static const char *const expressions[] = {
    X "y = f32[96,128] reverse(x), dimensions={0,1}",
    ODD "y = f32[97,131] reverse(x), dimensions={1} z = add(x, y)",
    X "y = f32[94,126] slice(x), slice={[1:95], [1:127]}",
    X
    "y = f32[96,64] slice(x), slice={[0:96], [1:128:2]} z = f32[96,128] concatenate(y, negate(y)), "
    "dimensions={1}",
    ODD
    "fill = f32[97,3] broadcast(zero), dimensions={} y = f32[97,265] concatenate(x, fill, abs(x)), "
    "dimensions={1}",
    X "y = f32[200,128] pad(x, zero), padding=100_4x0_0",
    X "y = f32[189,258] pad(x, zero), padding=-3_1_1x5_-2_1",
    ODD
    "p = f32[99,133] pad(x, zero), padding=1_1x1_1 a = f32[97,131] slice(p), slice={[0:97], "
    "[2:133]} y = add(a, x)",
    X
    "p = f32[96,136] pad(x, zero), padding=0_0x4_4 r = f32[136,96] reshape(p) y = f32[136,96] "
    "reverse(r), dimensions={0}",
    X STARTS "y = f32[90,100] dynamic-slice(x, i, k), dynamic_slice_sizes={90,100}",
    X STARTS
    "u = f32[7,9] iota(), iota_dimension=1 y = f32[96,128] dynamic-update-slice(x, u, i, k)",
    X
    "at = s32[300,1] parameter(1) y = f32[300,128] gather(x, at), offset_dims={1}, "
    "collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1,128}",
    X
    "at = s64[9000,2] parameter(1) y = f32[9000] gather(x, at), offset_dims={}, "
    "collapsed_slice_dims={0,1}, start_index_map={1,0}, index_vector_dim=1, slice_sizes={1,1}",
    X "y = u8[96,128,4] bitcast-convert(x)",
    "x = u8[9000,8] parameter(0) y = s64[9000] bitcast-convert(x)",
    "x = u8[20000] parameter(0) y = s4[20000,2] bitcast-convert(x)",
    "x = f32[9000,3] parameter(0) a = f32[9000,1] slice(x), slice={[0:9000], [0:1]} b = "
    "f32[9000,1] slice(x), slice={[0:9000], [2:3]} y = multiply(a, b)",
    "x = bf16[67,515] parameter(0) b = bf16[515] parameter(1) c = bf16[67,515] broadcast(b), "
    "dimensions={1} y = add(x, c)",
    "x = f32[2304,1024] parameter(0) b = f32[1024] parameter(1) c = f32[2304,1024] broadcast(b), "
    "dimensions={1} y = add(x, c)",
    "x = c128[40,300] parameter(0) y = c128[40,300] reverse(x), dimensions={1}",
};

START_TEST(is_one_loop_kernel) {
  test_run run = run_text(expressions[_i], (test_options){0});
  ck_assert_int_eq(count_fusions(run.module, NULL), 1);
  ck_assert_int_eq(count_fusions(run.module, "loop"), 1);
}
END_TEST

static const char *const transposes[] = {
    "x = u8[144,272] parameter(0) y = u8[272,144] transpose(not(x)), dimensions={1,0}",
    "x = f32[256,384] parameter(0) y = f32[384,256] transpose(tanh(x)), dimensions={1,0}",
    "x = bf16[200,328] parameter(0) b = bf16[328,200] parameter(1) t = bf16[328,200] transpose(x), "
    "dimensions={1,0} y = add(t, b)",
    "x = f32[3,77,130] parameter(0) e = abs(x) t = f32[3,130,77] transpose(e), dimensions={0,2,1} "
    "y = tuple(e, t)",
    "x = f32[40,5,6,72] parameter(0) y = f32[6,72,5,40] transpose(x), dimensions={2,3,1,0}",
    "x = f32[256,256] parameter(0) t = f32[256,256] transpose(x), dimensions={1,0} y = add(x, t)",
};

START_TEST(goes_through_a_tile) {
  test_run run = run_text(transposes[_i], (test_options){0});
  ck_assert_int_eq(count_fusions(run.module, NULL), 1);
  ck_assert_int_eq(count_fusions(run.module, "transpose"), 1);
  ck_assert_int_le(run.work.worst_bank_conflict, 2);
}
END_TEST

START_TEST(accesses_are_sixteen_bytes_wide) {
  test_run run = compile_text(
      "x = bf16[512,4096] parameter(0) b = bf16[4096] parameter(1)\n"
      "c = bf16[512,4096] broadcast(b), dimensions={1} y = tanh(add(x, c))",
      (test_options){0}, XG_STAGE_JOINED_PTX);
  const char *ptx = run.plan->modules[0].ptx;
  int accesses = 0;
  // The words are b32 or u32, by LLVM's version.
  for (const char *next = ptx; (next = strstr(next, ".global.")); next++, accesses++)
    ck_assert_msg(fnmatch(".global.nc.v4.[bu]32*", next, 0) == 0 ||
                      fnmatch(".global.v4.[bu]32*", next, 0) == 0,
                  "%.40s", next);
  ck_assert_int_eq(accesses, 3);
}
END_TEST

// The array is never in memory: a few elements are picked from past 2^32.
START_TEST(indices_past_two_to_the_32_are_wide) {
  test_run run = compile_text(
      "i = s64[5000000000] iota(), iota_dimension=0 m = s64[50000,100000] reshape(i)\n"
      "at = s32[] parameter(0) y = s64[1,2] dynamic-slice(m, at, at), dynamic_slice_sizes={1,2}",
      (test_options){0}, XG_STAGE_PTX);
  int32_t at = 49999;
  XG_PUSH(&test_arena, &run.arguments, (xg_literal){xg_scalar_shape(XG_S32), &at});
  XG_ASSERT_OK(run_plan(&run, (test_options){0}));
  ck_assert_int_eq(xg_literal_get_integer(&run.results.items[0], 1), 4999950000);
}
END_TEST

XG_TEST_SUITE(elemental, cases) {
  tcase_add_loop_test(cases, is_one_loop_kernel, 0, XG_LENGTH(expressions));
  tcase_add_loop_test(cases, goes_through_a_tile, 0, XG_LENGTH(transposes));
  tcase_add_test(cases, accesses_are_sixteen_bytes_wide);
  tcase_add_test(cases, indices_past_two_to_the_32_are_wide);
}
