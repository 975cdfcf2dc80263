#include <fenv.h>
#include <inttypes.h>
#include <math.h>

#include "core/base/random.h"
#include "sim/engine/arithmetic/formats.h"
#include "sim/engine/harness.h"
#include "sim/engine/program.h"

// Each leaves its result in %r0, %h0, %d0 or %p0, as its first word says.
static const struct {
  char result;
  const char *statements;
  uint64_t expected;
} rows[] = {
    {'r', "add.sat.s32 %r0, 0x7fffffff, 1;", 0x7fffffff},
    {'r', "sub.sat.s32 %r0, 0, 0x80000000;", 0x7fffffff},
    {'r', "add.u16x2 %r0, 0x1ffff, 0x10001;", 0x20000},
    {'r', "mul.hi.s32 %r0, -2, 0x40000000;", 0xffffffff},
    {'r', "mul.hi.u32 %r0, -2, 0x40000000;", 0x3fffffff},
    {'d', "mul.hi.u64 %d0, -1, -1;", 0xfffffffffffffffe},
    {'d', "mad.wide.s32 %d0, -3, 5, 1;", (uint64_t)-14},
    {'r', "mul.wide.u16 %r0, 0xffff, 2;", 0x1fffe},
    {'r', "mul24.hi.s32 %r0, 0x800000, 0x100;", 0xffff8000},
    {'r', "sad.s32 %r0, -5, 3, 10;", 18},
    {'r', "div.s32 %r0, -7, 2;", (uint32_t)-3},
    {'r', "rem.s32 %r0, -7, 2;", (uint32_t)-1},
    {'d', "div.s64 %d0, 0x8000000000000000, -1;", 0x8000000000000000},
    {'h', "min.s16 %h0, -1, 1;", 0xffff},
    {'r', "max.relu.s32 %r0, -1, -2;", 0},
    {'r', "add.cc.u32 %r1, -1, 1; addc.cc.u32 %r1, -1, 0; addc.u32 %r0, 5, 0;", 6},
    {'r', "sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 1;", 3},
    {'r', "sub.cc.u32 %r1, 1, 1; subc.u32 %r0, 5, 1;", 4},
    {'r', "mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0;", 0xffffffff},
    {'r', "dp4a.s32.u32 %r0, 0xff020304, 0xff010101, 1;", (uint32_t)-245},
    {'r', "dp2a.hi.s32.s32 %r0, 0xffff0002, 0x03040000, 0;", 5},
    {'r', "lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x96;", 0x96},
    {'r', "shl.b32 %r0, 1, 32;", 0},
    {'r', "shr.s32 %r0, -8, 99;", 0xffffffff},
    {'h', "shl.b16 %h1, 0x1234, 8; shr.u16 %h0, %h1, 8;", 0x34},
    {'d', "shr.s64 %d0, -16, 2;", (uint64_t)-4},
    {'r', "shf.l.wrap.b32 %r0, 0x80000000, 1, 33;", 3},
    {'r', "shf.r.clamp.b32 %r0, 1, 2, 40;", 2},
    {'r', "clz.b64 %r0, 1;", 63},
    {'r', "clz.b32 %r0, 0;", 32},
    {'r', "bfind.s32 %r0, -8;", 2},
    {'r', "bfind.shiftamt.u32 %r0, 0;", 0xffffffff},
    {'r', "fns.b32 %r0, 0xaaaaaaaa, 3, -2;", 1},
    {'r', "brev.b32 %r0, 3;", 0xc0000000},
    {'r', "bfe.s32 %r0, 0x80, 4, 4;", 0xfffffff8},
    {'r', "bfe.s32 %r0, 0x80000000, 28, 8;", 0xfffffff8},
    {'r', "bfe.s32 %r0, -1, 4, 0;", 0},
    {'r', "bfi.b32 %r0, 0xff, 0, 28, 8;", 0xf0000000},
    {'r', "bmsk.clamp.b32 %r0, 4, 40;", 0xfffffff0},
    {'r', "szext.wrap.s32 %r0, 0x1f, 5;", 0xffffffff},
    {'r', "prmt.b32 %r0, 0x83020100, 0x07060504, 0xb740;", 0xff070400},
    {'r', "prmt.b32.b4e %r0, 0x03020100, 0x07060504, 1;", 0x06070001},
    {'d', "mov.b64 %d0, {1, 2};", 0x200000001},
    {'h', "mov.b64 %d1, 0x0004000300020001; mov.b64 {_, _, _, %h0}, %d1;", 4},
    {'d', ".reg .b128 q; mov.b128 q, {5, 6}; mov.b128 {%d1, %d0}, q;", 6},
    {'p', "setp.lo.u32 %p0, 1, -1;", 1},
    {'p', "setp.lt.s32 %p1|%p0, 1, -1;", 1},
    {'p', "setp.eq.and.u32 %p0, 1, 1, !%first;", 0},
    {'p', "setp.ne.f32 %p0, 0f7fc00000, 1.0;", 0},
    {'p', "setp.neu.f32 %p0, 0f7fc00000, 1.0;", 1},
    {'p', "setp.gt.f16x2 %p1|%p0, 0x40000000, 0x3c003c00;", 1},
    {'p', "testp.subnormal.f32 %p0, 0f00000001;", 1},
    {'r', "set.lt.f32.s32 %r0, -1, 0;", 0x3f800000},
    {'r', "set.eq.u32.bf16x2 %r0, 0x3f800000, 0x3f804000;", 0xffff0000},
    {'r', "slct.u32.f32 %r0, 1, 2, 0f80000000;", 1},
    {'r', "add.rz.f32 %r0, 1.0, -1e-30;", 0x3f7fffff},
    {'r', "sub.rm.f32 %r0, 1.0, 1.0;", 0x80000000},
    {'r', "mul.rz.f32 %r0, 1e30, 1e30;", 0x7f7fffff},
    {'r', "mul.ftz.f32 %r0, 0f80000001, 4.0;", 0x80000000},
    {'r', "add.sat.f32 %r0, 0f7fc00000, 1.0;", 0},
    {'d', "div.rp.f64 %d0, 1.0, 3.0;", 0x3fd5555555555556},
    {'r', "min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000},
    {'r', "max.f32 %r0, 0f7fc00000, 2.0;", 0x40000000},
    {'r', "max.NaN.f32 %r0, 2.0, 0f7fc00000;", 0x7fffffff},
    {'r', "max.xorsign.abs.f32 %r0, -3.0, -2.0;", 0x40400000},
    {'r', "copysign.f32 %r0, -1.0, 2.0;", 0xc0000000},
    {'h', "add.rn.f16 %h0, 0x3c00, 0x1000;", 0x3c00},
    {'h', "fma.rn.bf16 %h0, 0x3f88, 0x3f88, 0x0001;", 0x3f91},
    {'r', "fma.rn.relu.f16x2 %r0, 0xbc003c00, 0x40004000, 0;", 0x00004000},
    {'r', "neg.bf16x2 %r0, 0x3f80bf80;", 0xbf803f80},
    {'r', "cvt.s8.s32 %r0, 0x180;", 0xffffff80},
    {'d', "cvt.s32.s16 %d0, -2;", (uint64_t)-2},
    {'d', "cvt.u64.s32 %d0, -1;", UINT64_MAX},
    {'r', "cvt.sat.u8.s32 %r0, -4;", 0},
    {'r', "cvt.rni.s32.f32 %r0, 2.5;", 2},
    {'r', "cvt.rzi.s32.f32 %r0, 3e9;", 0x7fffffff},
    {'r', "cvt.rzi.s32.f32 %r0, 0f7fc00000;", 0},
    {'d', "cvt.rzi.s64.f32 %d0, 0f7fc00000;", 0x8000000000000000},
    {'d', "cvt.rzi.u64.f64 %d0, 1e19;", 10000000000000000000U},
    {'r', "cvt.rn.f32.u64 %r0, 0x8000008000000001;", 0x5f000001},
    {'d', "cvt.rz.f64.u64 %d0, -1;", 0x43efffffffffffff},
    {'r', "cvt.rpi.f32.f32 %r0, -0.5;", 0x80000000},
    {'h', "cvt.rn.f16.f32 %h0, 65520.0;", 0x7c00},
    {'h', "cvt.rn.f16.f64 %h0, 1.000488281250001;", 0x3c01},
    {'h', "cvt.rn.satfinite.bf16.f32 %h0, 0fff800000;", 0xff7f},
    {'r', "cvt.rn.bf16x2.f32 %r0, 1.0, 2.0;", 0x3f804000},
    {'r', "cvt.rna.tf32.f32 %r0, 0f3f801000;", 0x3f802000},
    {'h', "cvt.rn.satfinite.e4m3x2.f32 %h0, 1e9, -0.001953125;", 0x7e81},
    {'h', "cvt.rn.satfinite.e5m2x2.f16x2 %h0, 0x7c007e00;", 0x7b7f},
    {'r', "cvt.rn.f16x2.e4m3x2 %r0, 0x7e38;", 0x5f003c00},
    {'r', "ex2.approx.f32 %r0, 0f80000000;", 0x3f800000},
    {'r', "ex2.approx.ftz.f32 %r0, 0fff800000;", 0},
    {'r', "ex2.approx.f32 %r0, 0f7f800000;", 0x7f800000},
    {'r', "lg2.approx.f32 %r0, 0.0;", 0xff800000},
    {'r', "rsqrt.approx.f32 %r0, 0f80000000;", 0xff800000},
    {'r', "sqrt.approx.f32 %r0, -1.0;", 0x7fffffff},
    {'r', "tanh.approx.f32 %r0, 0fff800000;", 0xbf800000},
    {'r', "div.approx.f32 %r0, 1e38, 2e38;", 0},
    {'r', "div.full.f32 %r0, 7.0, 2.0;", 0x40600000},
    {'d', "rcp.approx.ftz.f64 %d0, 3.0;", 0x3fd5555500000000},
};

START_TEST(computes_as_the_isa_says) {
  const char *store = rows[_i].result == 'r'   ? "st.global.u32 [%out], %r0;"
                      : rows[_i].result == 'h' ? "st.global.u16 [%out], %h0;"
                      : rows[_i].result == 'd' ? "st.global.u64 [%out], %d0;"
                                               : "@%p0 st.global.u32 [%out], 1;";
  const char *body = xg_arena_printf(&test_arena, "%s %s", rows[_i].statements, store);
  const uint32_t *out = run_cleanly((engine_case){.body = body, .threads = 1})->out;
  uint64_t actual = out[0] | (uint64_t)out[1] << 32;
  ck_assert_msg(actual == rows[_i].expected, "%s gave 0x%" PRIx64, rows[_i].statements, actual);
}
END_TEST

START_TEST(mixes_precisions_from_sm_100) {
  const char *body =
      "mov.b16 %h0, 0x3c01; add.rn.f32.f16 %r0, %h0, 2.0; st.global.u32 [%out], %r0;"
      "mov.b16 %h1, 0x3f80; sub.rz.f32.bf16 %r0, %h1, 1e-30; st.global.u32 [%out+4], %r0;"
      "fma.rn.f32.f16 %r0, %h0, %h0, -1.0; st.global.u32 [%out+8], %r0;";
  const uint32_t *out =
      run_cleanly((engine_case){.body = body, .threads = 1, .architecture = 100, .ptx = 86})->out;
  ck_assert_uint_eq(out[0], f32_bits(3 + 0x1p-10F));
  ck_assert_uint_eq(out[1], f32_bits(1 - 0x1p-24F));
  ck_assert_uint_eq(out[2], f32_bits(0x1p-9F + 0x1p-20F));
}
END_TEST

// Often a special value, a small number or a near miss of a rounding boundary.
static uint32_t awkward_word(xg_random *random) {
  static const uint32_t special[] = {0,          0x80000000, 0x7f800000, 0xff800000,
                                     0x7fc00000, 0x3f800000, 0x7f7fffff, 0xffffffff};
  uint64_t bits = xg_random_bits(random);
  switch (bits >> 61) {
    case 0: return special[bits % 8];
    case 1: return (uint32_t)(bits % 70);
    case 2: return (uint32_t)bits & 0xffff8001;
    case 3: return ((uint32_t)bits & 0x83ffffff) | 0x3e000000;
    default: return (uint32_t)bits;
  }
}

static void compare_with_general_function(xg_sim_instruction *instruction, xg_random *random) {
  xg_sim_form form = instruction->form;
  xg_sim_operand operands[5];
  for (int index = 0; index < 5; index++) {
    char letter = xg_sim_operations[instruction->operation].signature[index];
    operands[index] = xg_sim_bits(xg_sim_operand_type(letter, form)) == 64 ? XG_SIM_WIDE : 0;
  }
  instruction->operands = operands;
  xg_sim_type type =
      xg_sim_operand_type(xg_sim_operations[instruction->operation].signature[0], form);
  uint32_t in[4][2 * XG_SIM_LANES], fast[2 * XG_SIM_LANES] = {0}, general[2 * XG_SIM_LANES] = {0};
  for (int index = 0; index < 8 * XG_SIM_LANES; index++)
    in[index % 4][index / 4] = awkward_word(random);
  instruction->form.comparison = (uint8_t)xg_random_below(random, 16);
  instruction->compute(instruction, XG_SIM_ALL_LANES, fast, in[0], in[1], in[2], in[3]);
  xg_sim_compute_each_lane(instruction, XG_SIM_ALL_LANES, general, in[0], in[1], in[2], in[3]);
  for (int lane = 0; lane < XG_SIM_LANES; lane++) {
    uint64_t left = fast[lane] | (uint64_t)fast[XG_SIM_LANES + lane] << 32;
    uint64_t right = general[lane] | (uint64_t)general[XG_SIM_LANES + lane] << 32;
    if (type == XG_SIM_F64 && isnan(as_f64(left)) && isnan(as_f64(right))) continue;
    if ((left ^ right) << (64 - xg_sim_bits(type)))
      ck_abort_msg("operation %d on .%s of 0x%x, 0x%x: 0x%" PRIx64 ", not 0x%" PRIx64,
                   instruction->operation, xg_sim_types[form.type].spelling, in[0][lane],
                   in[1][lane], left, right);
  }
}

START_TEST(vectorized_forms_agree_with_the_general_one) {
  static const uint32_t flags[] = {0,
                                   XG_SIM_HI,
                                   XG_SIM_FTZ,
                                   XG_SIM_SAT,
                                   XG_SIM_FULL,
                                   XG_SIM_NAN,
                                   XG_SIM_LEFT,
                                   XG_SIM_RZ,
                                   XG_SIM_RM,
                                   XG_SIM_RNA,
                                   XG_SIM_INTEGRAL,
                                   XG_SIM_INTEGRAL | XG_SIM_RZ,
                                   XG_SIM_INTEGRAL | XG_SIM_RM};
  xg_random random = {1};
  for (int operation = 0; operation < XG_SIM_OPERATION_COUNT; operation++)
    for (int types = XG_SIM_TYPE_COUNT; types < XG_SIM_TYPE_COUNT * XG_SIM_TYPE_COUNT; types++)
      for (int index = 0; index < XG_LENGTH(flags); index++) {
        xg_sim_form form = {flags[index], .type = types / XG_SIM_TYPE_COUNT,
                            .source_type = types % XG_SIM_TYPE_COUNT};
        bool has_source_type = strchr(xg_sim_operations[operation].signature, 's');
        if (form.type == XG_SIM_B128 || has_source_type != (form.source_type != XG_SIM_NO_TYPE))
          continue;
        xg_sim_instruction instruction = {xg_sim_choose_lanes_function(operation, form),
                                          .form = form, .operation = (uint8_t)operation};
        for (int trial = 0; instruction.compute != xg_sim_compute_each_lane && trial < 20; trial++)
          compare_with_general_function(&instruction, &random);
      }
}
END_TEST

static const struct {
  uint32_t flag;
  int host_mode;
} roundings[] = {{0, FE_TONEAREST},
                 {XG_SIM_RZ, FE_TOWARDZERO},
                 {XG_SIM_RM, FE_DOWNWARD},
                 {XG_SIM_RP, FE_UPWARD}};

START_TEST(rounds_f32_as_the_host_does) {
  static const xg_sim_operation operations[] = {XG_SIM_OP_float_add, XG_SIM_OP_float_multiply,
                                                XG_SIM_OP_float_multiply_add,
                                                XG_SIM_OP_float_divide, XG_SIM_OP_float_root};
  xg_random random = {2};
  xg_sim_form form = {roundings[_i].flag, .type = XG_SIM_F32};
  for (int trial = 0; trial < 20000; trial++) {
    xg_sim_sources in = {0};
    in.a = awkward_word(&random);
    in.b = awkward_word(&random);
    in.c = awkward_word(&random);
    volatile float a = as_f32(in.a), b = as_f32(in.b), c = as_f32(in.c);
    fesetround(roundings[_i].host_mode);
    volatile float expected[] = {a + b, a * b, fmaf(a, b, c), a / b, sqrtf(a)};
    fesetround(FE_TONEAREST);
    for (int index = 0; index < XG_LENGTH(operations); index++) {
      uint64_t actual = xg_sim_evaluate(operations[index], form, in);
      if (actual != (isnan(expected[index]) ? 0x7fffffff : f32_bits(expected[index])))
        ck_abort_msg("operation %d of %a, %a, %a: %a, not %a", index, a, b, c, as_f32(actual),
                     expected[index]);
    }
  }
}
END_TEST

static const struct {
  xg_sim_type type;
  uint32_t largest;
} narrow_formats[] = {
    {XG_SIM_F16, 0x7bff}, {XG_SIM_BF16, 0x7f7f}, {XG_SIM_E4M3, 0x7e}, {XG_SIM_E5M2, 0x7b}};

// Between every two neighbours: at each, just off each, and around the tie.
START_TEST(rounds_to_narrow_formats) {
  xg_sim_type type = narrow_formats[_i].type;
  for (uint32_t low = 0, high = 1; low < narrow_formats[_i].largest; low++, high++) {
    double below = widen(type, low), above = widen(type, high), tie = (below + above) / 2;
    bool holds = encode(type, XG_SIM_RP, below) == low &&
                 encode(type, 0, tie) == (low % 2 ? high : low) &&
                 encode(type, 0, nextafter(tie, 0)) == low &&
                 encode(type, 0, nextafter(tie, above)) == high &&
                 encode(type, XG_SIM_RZ, nextafter(above, 0)) == low &&
                 encode(type, XG_SIM_RM, -nextafter(below, above)) == (high | sign_bit(type));
    if (!holds) ck_abort_msg(".%s is wrong after 0x%x", xg_sim_types[type].spelling, low);
  }
}
END_TEST

static double reciprocal(double x) { return 1 / x; }
static double reciprocal_root(double x) { return 1 / sqrt(x); }
static double three_over(double x) { return 3 / x; }

static const struct {
  xg_sim_operation operation;
  double (*exact)(double);
  double ulps, relative, absolute;  // The ISA's bound is one of these.
} approximations[] = {
    {XG_SIM_OP_approximate_divide, three_over, .ulps = 2},
    {XG_SIM_OP_approximate_reciprocal, reciprocal, .ulps = 1},
    {XG_SIM_OP_approximate_exp2, exp2, .ulps = 2},
    {XG_SIM_OP_approximate_root, sqrt, .relative = 0x1p-23},
    {XG_SIM_OP_approximate_reciprocal_root, reciprocal_root, .relative = 1.2777e-7},
    {XG_SIM_OP_approximate_tanh, tanh, .relative = 0x1p-11},
    {XG_SIM_OP_approximate_log2, log2, .absolute = 0x1p-22},
    {XG_SIM_OP_approximate_sine, sin, .absolute = 6.744e-7},
    {XG_SIM_OP_approximate_cosine, cos, .absolute = 6.744e-7},
};

START_TEST(approximations_use_their_bound_and_keep_to_it) {
  xg_random random = {3};
  double worst = 0;
  for (int trial = 0; trial < 20000; trial++) {
    float x = (float)(0.51 + 1.48 * xg_random_fraction(&random));
    bool divides = approximations[_i].operation == XG_SIM_OP_approximate_divide;
    xg_sim_sources in = {.a = f32_bits(divides ? 3 : x), .b = f32_bits(x)};
    double exact = approximations[_i].exact(x);
    double actual = as_f32(
        xg_sim_evaluate(approximations[_i].operation, (xg_sim_form){.type = XG_SIM_F32}, in));
    double bound = approximations[_i].absolute + approximations[_i].relative * fabs(exact) +
                   ldexp(approximations[_i].ulps, ilogb(exact) - 23);
    worst = fmax(worst, fabs(actual - exact) / bound);
  }
  ck_assert_msg(worst > 0.8 && worst <= 1, "the worst error is %g of the bound", worst);
}
END_TEST

START_TEST(a_value_over_itself_is_not_always_one) {
  int misses = 0;
  for (int x = 3; x < 200; x += 2) {
    xg_sim_sources in = {.a = f32_bits((float)x), .b = f32_bits((float)x)};
    xg_sim_form form = {.type = XG_SIM_F32, .flags = XG_SIM_FULL};
    double quotient = as_f32(xg_sim_evaluate(XG_SIM_OP_approximate_divide, form, in));
    ck_assert(quotient >= 1 - 0x1p-23 && quotient <= 1 + 0x1p-22);
    misses += quotient < 1;
  }
  ck_assert_int_gt(misses, 10);
}
END_TEST

XG_TEST_SUITE(engine_arithmetic, cases) {
  tcase_add_test(cases, a_value_over_itself_is_not_always_one);
  tcase_add_loop_test(cases, computes_as_the_isa_says, 0, XG_LENGTH(rows));
  tcase_add_test(cases, mixes_precisions_from_sm_100);
  tcase_add_test(cases, vectorized_forms_agree_with_the_general_one);
  tcase_add_loop_test(cases, rounds_f32_as_the_host_does, 0, XG_LENGTH(roundings));
  tcase_add_loop_test(cases, rounds_to_narrow_formats, 0, XG_LENGTH(narrow_formats));
  tcase_add_loop_test(cases, approximations_use_their_bound_and_keep_to_it, 0,
                      XG_LENGTH(approximations));
}
