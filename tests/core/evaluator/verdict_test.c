// The comparison behind --check and behind most other tests. Each row is a module with a hole, and
// two ways to fill it: as written, and as a device computes it, rightly or wrongly.
#include <string.h>

#include "support/reference.h"

typedef struct {
  const char *text, *written, *computed;
  bool allows_tf32;
  const char *remark;
} variation;

#define FILL(shape, value) shape " broadcast(f32[] constant(" value ")), dimensions={} "
#define X "x = f32[256] parameter(0) y = f32[256] parameter(1) "
#define K "k = " FILL("f32[256]", "%s")
#define HALVES "x = bf16[256] parameter(0) y = bf16[256] parameter(1) "
#define ADD "add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = add(a, b) } "
#define HALF_ADD "add { a = bf16[] parameter(0) b = bf16[] parameter(1) ROOT c = add(a, b) } "
#define MASKED                                                                            \
  X K "i = s32[256] iota(), iota_dimension=0 n = s32[256] broadcast(s32[] constant(9)), " \
      "dimensions={} keeps = compare(i, n), direction=LT low = " FILL(                    \
          "f32[256]", "-1e30") "z = select(keeps, multiply(x, k), low)"
#define BESIDE_BF16 X K "h = bf16[] parameter(2) z = tuple(multiply(x, k), add(h, h))"
#define DOT(left, more)                                           \
  "x = f32[32,32] parameter(0) y = f32[32,32] parameter(1) " left \
  " z = f32[32,32] "                                              \
  "dot(l, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}" more
#define CUT_TO(bits) "l = reduce-precision(x), exponent_bits=8, mantissa_bits=" bits
#define NEWTON(scale)                                                                         \
  "c { s = (f32[], f32[]) parameter(0) a = f32[] get-tuple-element(s), index=0 "              \
  "b = f32[] get-tuple-element(s), index=1 ROOT d = compare(a, b), direction=NE } "           \
  "b { s = (f32[], f32[]) parameter(0) a = f32[] get-tuple-element(s), index=0 "              \
  "ROOT t = tuple(multiply(add(a, divide(f32[] constant(3), a)), f32[] constant(0.5)), a) } " \
  "ENTRY main { w = (f32[], f32[]) while(tuple(f32[] constant(1), f32[] constant(0))), "      \
  "condition=c, body=b r = f32[] get-tuple-element(w), index=0 ROOT z = multiply(r, f32[] "   \
  "constant(" scale ")) }"

// clang-format off
static const variation wrong[] = {
    // Huge elements beside small ones.
    {MASKED, "1", .computed = "1e6"},
    {MASKED, "1", .computed = "1.00001"},
    {X K "z = multiply(exponential(multiply(x, " FILL("f32[256]", "40") ")), maximum(k, sign(x)))", "1", .computed = "0.99"},
    {X K "z = add(multiply(maximum(y, subtract(y, y)), " FILL("f32[256]", "1e12") "), multiply(x, k))", "1", .computed = "1.001"},
    // Another type, or TF32, elsewhere in the module or in the same array.
    {BESIDE_BF16, "1", .computed = "1.08"},
    {BESIDE_BF16, "1", .computed = "1.00001"},
    {X K "h = bf16[256] parameter(2) z = f32[512] concatenate(multiply(x, k), f32[256] convert(tanh(h))), dimensions={0}", "1", .computed = "1.001"},
    {HALVES K "z = multiply(f32[256] convert(x), k)", "1", .computed = "1.001"},
    {DOT("k = " FILL("f32[32,32]", "%s") "l = copy(x)", " t = tuple(z, multiply(x, k))"), "1", "1.0001", .allows_tf32 = true},
    // Less precision than was asked for.
    {DOT("%s", ""), "l = copy(x)", .computed = CUT_TO("10")},
    {DOT("%s", ", operand_precision={highest,highest}"), "l = copy(x)", CUT_TO("10"), .allows_tf32 = true},
    {DOT("%s", ""), "l = copy(x)", CUT_TO("5"), .allows_tf32 = true},
    {"x = f64[99] parameter(0) z = sine(%s)", "x", .computed = "f64[99] convert(f32[99] convert(x))"},
    {HALVES "z = multiply(tanh(x), bf16[256] broadcast(bf16[] constant(%s)), dimensions={})", "1", .computed = "1.04"},
    {X "z = f8e4m3fn[256] convert(multiply(x, " FILL("f32[256]", "%s") "))", "1.1", .computed = "1.11"},
    // Cancellation that the module did not ask for, or too much for what it did.
    {X "s = multiply(x, " FILL("f32[256]", "1e-5") ") z = %s", "exponential-minus-one(s)", .computed = "subtract(exponential(s), " FILL("f32[256]", "1") ")"},
    {X K "big = " FILL("f32[256]", "100") "z = subtract(add(multiply(x, k), big), big)", "1", .computed = "1.01"},
    // Zeros for small results, and small results for zeros.
    {X K "z = multiply(x, k)", "1e-30", .computed = "0"},
    {X K "z = multiply(x, k)", "0", .computed = "1e-30"},
    {X K "e = exponential(multiply(x, " FILL("f32[256]", "30") ")) z = maximum(e, k)", "0", .computed = "1e-9"},
    // A term that is lost from a long sum, and a count that is off by one.
    {ADD "ENTRY main { x = f32[9999] parameter(0) s = f32[9998] slice(x), slice={[1:9999]} ROOT z = f32[] reduce(%s, f32[] constant(0)), dimensions={0}, to_apply=add }", "x", .computed = "s"},
    {ADD "ENTRY main { x = " FILL("f32[99999]", "1") "ROOT z = f32[] reduce(x, f32[] constant(%s)), dimensions={0}, to_apply=add }", "0", .computed = "1"},
    // A long sum that stalls in bf16.
    {HALF_ADD "ENTRY main { x = bf16[300] broadcast(bf16[] constant(1)), dimensions={} s = bf16[] reduce(x, bf16[] constant(0)), dimensions={0}, to_apply=add ROOT z = %s }",
     "copy(s)", .computed = "bf16[] constant(256)"},
    // A maximum that equals none of its elements.
    {"most { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = maximum(a, b) } ENTRY main { " X K "t = multiply(x, y) "
     "m = f32[] reduce(t, f32[] constant(-inf)), dimensions={0}, to_apply=most e = compare(t, f32[256] broadcast(m)), direction=EQ "
     "ROOT z = multiply(f32[256] convert(e), k) }", "1", .computed = "0"},
    // NaNs and infinities.
    {X K "z = multiply(x, k)", "1.1", .computed = "nan"},
    {X K "z = multiply(x, k)", "nan", .computed = "1.1"},
    {X K "z = multiply(x, k)", "inf", .computed = "-inf"},
    {X K "z = multiply(x, k)", "inf", .computed = "nan"},
    {X K "z = multiply(x, k)", "3e38", .computed = "inf"},
    {X K "z = multiply(multiply(k, k), x)", "1e30", .computed = "1e19"},
    // Integers, complex numbers and loops.
    {"x = s64[] constant(%s)", "9007199254740992", .computed = "9007199254740993"},
    {X "z = s32[256] convert(multiply(x, " FILL("f32[256]", "%s") "))", "100", .computed = "100.1"},
    {X K "z = exponential(complex(x, multiply(y, k)))", "1", .computed = "1.0001"},
    {"x = c128[] constant((1.5e308, %s)) z = multiply(x, c128[] constant((1.1, 0)))", "1.5e308", .computed = "1.5000001e308"},
    {NEWTON("%s"), "1", .computed = "1.0001"},
};

static const variation right[] = {
    // A fused multiply-add, another order, TF32, and 16-bit floats kept in f32.
    {X "p = multiply(x, y) a = f64[256] convert(x) b = f64[256] convert(y) c = reduce-precision(p), exponent_bits=8, mantissa_bits=12 z = %s",
     "subtract(p, c)", "f32[256] convert(subtract(multiply(a, b), f64[256] convert(c)))", .remark = "second reference"},
    {ADD "ENTRY main { x = f32[3] constant({1e8, 1, -1e8}) s = f32[] reduce(x, f32[] constant(0)), dimensions={0}, to_apply=add ROOT z = %s }",
     "copy(s)", "f32[] constant(0)", .remark = "changes result 0 by"},
    {DOT("%s", ""), "l = copy(x)", CUT_TO("10"), .allows_tf32 = true},
    {HALVES "a = f32[256] convert(x) b = f32[256] convert(y) z = %s",
     "subtract(multiply(x, y), tanh(x))", .computed = "bf16[256] convert(subtract(multiply(a, b), tanh(a)))"},
    {"x = f16[] constant(300) z = %s", "divide(multiply(x, x), x)", .computed = "copy(x)"},
    {HALF_ADD "ENTRY main { x = bf16[3] constant({256, 1, -256}) s = bf16[] reduce(x, bf16[] constant(0)), dimensions={0}, to_apply=add ROOT z = %s }",
     "copy(s)", .computed = "bf16[] constant(0)"},
    // Near ties.
    {HALVES "a = f32[256] convert(x) z = compare(%s), direction=GT", "multiply(multiply(x, y), x), multiply(multiply(x, x), y)",
     "multiply(multiply(x, x), y), multiply(multiply(x, y), x)", .remark = "near ties change"},
    // Zeros in theory, which hold only rounding errors, beside ones.
    {X "c = cosine(x) s = sine(x) one = " FILL("f32[256]", "1") "z = f32[512] concatenate(one, %s), dimensions={0}",
     "subtract(add(multiply(c, c), multiply(s, s)), one)", .computed = "add(subtract(multiply(c, c), one), multiply(s, s))"},
    {NEWTON("%s"), "1", "1.0000008", .remark = "second reference"},
    // A modulus past the largest number.
    {"x = c128[] constant((1.5e308, %s)) z = multiply(x, c128[] constant((1.1, 0)))", "1.5e308", .computed = "1.50000000000001e308"},
    // Agreement that says little.
    {X K "z = multiply(x, k)", "nan", "-nan", .remark = "result 0 is all NaN"},
    {"x = f32[3] constant({%s})", "nan, 1, nan", "nan, 1, nan", .remark = "result 0 is mostly NaN"},
    {X K "z = multiply(x, k)", "inf", "inf", .remark = "result 0 is nowhere finite"},
};
// clang-format on

static const xg_module *filled(const char *text, const char *filling) {
  const char *hole = strstr(text, "%s");
  return parse_text(
      xg_arena_printf(&test_arena, "%.*s%s%s", (int)(hole - text), text, filling, hole + 2));
}

static xg_verdict judge(const variation *row, bool knows_arguments) {
  const xg_module *module = filled(row->text, row->written);
  xg_literal_vector arguments = random_arguments(module, 1);
  xg_checked_run run = {module, knows_arguments ? &arguments : NULL,
                        .allows_tf32 = row->allows_tf32};
  return xg_judge_results(&run, evaluate_module(filled(row->text, row->computed), arguments),
                          evaluate_module(module, arguments));
}

START_TEST(wrong_results_fail) {
  xg_verdict verdict = judge(&wrong[_i], true);
  ck_assert_msg(verdict.differences.length, "%s passes for %s", wrong[_i].computed,
                wrong[_i].written);
  ck_assert_str_eq(xg_text_string(&verdict.remarks), "");
  xg_verdict_release(&verdict);
}
END_TEST

START_TEST(right_results_pass) {
  xg_verdict verdict = judge(&right[_i], true);
  ck_assert_str_eq(xg_text_string(&verdict.differences), "");
  const char *remarks = xg_text_string(&verdict.remarks);
  ck_assert_msg(strstr(remarks, right[_i].remark ? right[_i].remark : "second reference"), "%s",
                remarks);
  xg_verdict_release(&verdict);
}
END_TEST

START_TEST(types_alone_hide_nothing_behind_a_mask_or_another_result) {
  static const variation rows[] = {{MASKED, "1", .computed = "1.001"},
                                   {BESIDE_BF16, "1", .computed = "1.001"}};
  xg_verdict verdict = judge(&rows[_i], false);
  ck_assert_ptr_nonnull(strstr(xg_text_string(&verdict.differences), "result 0"));
  ck_assert_ptr_nonnull(strstr(xg_text_string(&verdict.remarks), "narrowest type"));
  xg_verdict_release(&verdict);
}
END_TEST

START_TEST(types_decide_where_the_reference_cannot_run) {
  xg_literal_vector none = {0};
  xg_checked_run run = {parse_text("y = f32[] custom-call(), custom_call_target=\"mine\""),
                        .arguments = &none};
  xg_verdict verdict = xg_judge_results(&run, evaluate_text("y = f32[] constant(1.00001)", 0),
                                        evaluate_text("y = f32[] constant(1)", 0));
  ck_assert_str_eq(xg_text_string(&verdict.differences), "");
  ck_assert_ptr_nonnull(strstr(xg_text_string(&verdict.remarks), "\"mine\""));
  xg_verdict_release(&verdict);
}
END_TEST

XG_TEST_SUITE(verdict, cases) {
  tcase_add_loop_test(cases, wrong_results_fail, 0, XG_LENGTH(wrong));
  tcase_add_loop_test(cases, right_results_pass, 0, XG_LENGTH(right));
  tcase_add_loop_test(cases, types_alone_hide_nothing_behind_a_mask_or_another_result, 0, 2);
  tcase_add_test(cases, types_decide_where_the_reference_cannot_run);
}
