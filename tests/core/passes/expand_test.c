// Normalization and expansion, against the evaluator's own understanding of each operation.
#include <math.h>
#include <string.h>

#include "core/passes/outline.h"
#include "core/passes/pipeline.h"
#include "core/text/parser.h"

#define SCALARS(name, type, root) \
#name " { a = " #type "[] parameter(0) b = " #type "[] parameter(1) ROOT r = " root " }\n"
#define SUM SCALARS(sum, f32, "add(a, b)")
#define POOL(input, source, window)                                                              \
  SUM SCALARS(                                                                                   \
      wins, f32,                                                                                 \
      "compare(a, b), direction=GE") "ENTRY e { x = f32[" input "] parameter(0) g = f32[" source \
                                     "] parameter(1) z = f32[] parameter(2) r = f32[" input      \
                                     "] select-and-scatter(floor(x), g, z), window={" window     \
                                     "}, select=wins, scatter=sum }"
#define NORM \
  "x = f32[6,3,5] parameter(0) s = f32[3] parameter(1) m = f32[3] parameter(2) v = abs(m) "

static const char *const modules[] = {
    // Structure.
    "p = ((f32[2], s32[]), f32[0], ()) parameter(0) t = token[] after-all() a = get-tuple-element(p), index=0 "
    "b = (f32[2], s32[]) add-dependency(a, t) r = ((f32[2], s32[]), ((f32[2], s32[]), f32[0], ())) tuple(b, opt-barrier(p))",
    "x = f32[3] parameter(0) s = (f32[3], f32[3], u32[]) copy-start(x) r = f32[3] copy-done(s)",
    SUM "ENTRY e { x = f32[3] parameter(0) a = f32[3] all-reduce(x), to_apply=sum "
        "b = f32[3] collective-permute(x), source_target_pairs={} r = tuple(a, b, u32[] replica-id()) }",
    "x = f32[3] parameter(0) h = bf16[3] parameter(1) p = pred[] parameter(2) l = f32[] parameter(3) "
    "r = f32[3] select(p, f32[3] add(x, f32[3] convert(h)), f32[3] clamp(l, x, l))",
    "up { a = f32[] parameter(0) ROOT r = f32[] reshape(negate(f32[1] reshape(a))) }\n"
    "down { a = f32[] parameter(0) ROOT r = abs(a) }\n"
    "pick { a = f32[] parameter(0) b = f32[] parameter(1) p = compare(a, b), direction=LT "
    "ROOT r = f32[] conditional(p, a, b), true_computation=up, false_computation=down }\n"
    "ENTRY e { x = f32[9] parameter(0) y = f32[9] parameter(1) r = f32[9] map(x, y), dimensions={0}, to_apply=pick }",
    // Empty arrays.
    SUM "ENTRY e { x = f32[0,3] parameter(0) z = f32[] parameter(1) y = f32[2,3] parameter(2) "
        "a = reduce(x, z), dimensions={0}, to_apply=sum b = pad(x, z), padding=1_1x0_0 "
        "c = concatenate(x, y, x), dimensions={0} d = f32[3,3] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0} "
        "r = tuple(a, b, c, d, negate(x)) }",
    SUM "ENTRY e { x = f32[5] parameter(0) i = s32[3,0] parameter(1) u = f32[3,2] parameter(2) "
        "a = f32[3,2] gather(x, i), offset_dims={1}, collapsed_slice_dims={}, start_index_map={}, index_vector_dim=1, slice_sizes={2} "
        "b = f32[5] scatter(x, i, u), update_window_dims={1}, inserted_window_dims={}, scatter_dims_to_operand_dims={}, "
        "index_vector_dim=1, to_apply=sum r = tuple(a, b) }",
    // Rare operations.
    NORM "r = (f32[6,3,5], f32[3], f32[3]) batch-norm-training(x, s, m), epsilon=0.01, feature_index=1",
    NORM "r = f32[6,3,5] batch-norm-inference(x, s, m, s, v), epsilon=0.01, feature_index=1",
    NORM "r = (f32[6,3,5], f32[3], f32[3]) batch-norm-grad(x, s, m, v, sine(x)), epsilon=0.5, feature_index=1",
    "a = f32[2,5,5] parameter(0) r = f32[2,5,5] cholesky(a), lower=false",
    "a = f64[100,100] parameter(0) r = f64[100,100] cholesky(a), lower=true",
    "a = c64[40,40] parameter(0) r = c64[40,40] cholesky(a), lower=false",
    "a = f32[2,2,2] constant({{{4, 2}, {2, 9}}, {{1, 2}, {2, 1}}}) r = f32[2,2,2] cholesky(a), lower=true",
    POOL("8,6", "4,3", "size=2x2 stride=2x2"),
    POOL("9,7", "5,4", "size=3x3 stride=2x2 pad=1_1x1_1"),
    POOL("11,4", "3,3", "size=2x2 stride=4x1 pad=0_0x0_0"),
    POOL("4", "6", "size=2 pad=3_0"),
    POOL("12,12", "6,6", "size=7x7"),
    // Complex numbers in structures.
    SCALARS(sum, c64, "add(a, b)") SCALARS(product, c64, "multiply(a, b)")
    "ENTRY e { z = c64[3,4] parameter(0) s = c64[] parameter(1) a = reduce(z, s), dimensions={1}, to_apply=sum "
    "b = reduce-window(z, s), window={size=2x2}, to_apply=product r = tuple(a, b) }",
    SCALARS(less, c64, "compare(abs(a), abs(b)), direction=LT") "ENTRY e { z = c64[9] parameter(0) r = sort(z), dimensions={0}, to_apply=less }",
    "z = c64[3] parameter(0) i = c64[3] iota(), iota_dimension=0 p = compare(z, i), direction=NE "
    "r = tuple(p, c128[3] convert(z), s32[3] convert(z), c64[3] convert(p), f32[6] bitcast(z), c64[3] bitcast(u32[6] bitcast(z)))",
};

START_TEST(expansions_agree_with_the_evaluator) { optimize_and_check(modules[_i], false); }
END_TEST

START_TEST(normal_form_needs_no_optional_pass) {
  const char *optional[32];
  xg_pass_options options = {.disabled = optional};
  for (int i = 0; i < xg_core_pipeline.count; i++)
    if (!xg_core_pipeline.passes[i].required)
      optional[options.disabled_count++] = xg_core_pipeline.passes[i].name;
  xg_module *module = parse_text(modules[_i]);
  XG_ASSERT_OK(xg_run_passes(module, xg_core_pipeline, &options, NULL));
}
END_TEST

static const char *const complex_functions[] = {
    "add(z, w)",
    "subtract(z, w)",
    "multiply(z, w)",
    "divide(z, w)",
    "power(z, w)",
    "atan2(z, w)",
    "negate(z)",
    "abs(z)",
    "sign(z)",
    "sqrt(z)",
    "rsqrt(z)",
    "exponential(z)",
    "exponential-minus-one(z)",
    "exp2(z)",
    "log2(z)",
    "log(z)",
    "log-plus-one(z)",
    "logistic(z)",
    "sine(z)",
    "cosine(z)",
    "tan(z)",
    "tanh(z)",
    "sinh(z)",
    "cosh(z)",
    "asin(z)",
    "acos(z)",
    "asinh(z)",
    "acosh(z)",
    "atanh(z)",
};

START_TEST(complex_functions_agree_with_the_c_library) {
  static const char *const types[] = {"c64", "c128"};
  for (int i = 0; i < XG_LENGTH(types); i++)
    optimize_and_check(
        xg_arena_printf(&test_arena, "z = %s[200] parameter(0) w = %s[200] parameter(1) r = %s",
                        types[i], types[i], complex_functions[_i]),
        false);
}
END_TEST

// Where the textbook formula overflows, cancels or falls on the wrong side of a cut.
static const char *const complex_corners[] = {
    "abs(c64[] constant((3e30, 4e30)))",
    "abs(c64[] constant((inf, nan)))",
    "divide(c64[] constant((1e30, 2e30)), c64[] constant((3e30, 1e30)))",
    "divide(c64[] constant((1, 2)), c64[] constant((inf, inf)))",
    "imag(divide(c64[] constant((1, -2)), c64[] constant((0, 0))))",
    "sqrt(c64[] constant((-4, -0)))",
    "sqrt(c64[] constant((0, 0)))",
    "real(sqrt(c64[] constant((-1, 1e-20))))",
    "log(c64[] constant((1e30, 1e30)))",
    "real(log(c64[] constant((1, 1e-5))))",
    "log-plus-one(c64[] constant((1e-10, 1e-10)))",
    "exponential-minus-one(c64[] constant((1e-10, 1e-10)))",
    "imag(exponential(c64[] constant((100, 0))))",
    "exponential(c64[] constant((88.9, 0.8)))",
    "sine(c64[] constant((0.8, 89.7)))",
    "real(sine(c64[] constant((1e-30, -150))))",
    "cosine(c64[] constant((0.8, -89.7)))",
    "real(sinh(c128[] constant((-710.7, 0.8))))",
    "imag(cosh(c128[] constant((710.7, 0.8))))",
    "exp2(c64[] constant((128.4, 1.1)))",
    "sqrt(c64[] constant((3e38, -3e38)))",
    "sqrt(c64[] constant((1e-45, 0)))",
    "sign(c64[] constant((3e38, -3e38)))",
    "sign(c128[] constant((1.5e308, 1.5e308)))",
    "sign(c64[] constant((1e-45, 1e-45)))",
    "divide(c64[] constant((3e38, 3e38)), c64[] constant((3e38, 2e38)))",
    "asin(c64[] constant((3e38, -3e38)))",
    "acos(c64[] constant((-3e38, -3e38)))",
    "acosh(c64[] constant((3e38, 3e38)))",
    "tanh(c64[] constant((-100, 1)))",
    "power(c64[] constant((0, 0)), c64[] constant((2, 0)))",
    "power(c64[] constant((0, 0)), c64[] constant((0, 0)))",
};

START_TEST(complex_corners_agree_with_the_c_library) {
  optimize_and_check(xg_arena_printf(&test_arena, "r = %s", complex_corners[_i]), false);
}
END_TEST

START_TEST(stochastic_rounding_agrees_with_the_evaluator) {
  const char *text =
      "x = f32[500] parameter(0) u = u32[500] parameter(1) "
      "r = s8[500] stochastic-convert(multiply(x, exponential(multiply(x, x))), multiply(u, "
      "not(u)))";
  const xg_module *module = parse_text(text);
  xg_literal_vector arguments = random_arguments(module, 1), expected = {0};
  XG_ASSERT_OK(xg_evaluate(&test_arena, module->entry, arguments.items, &expected));
  assert_results_agree(evaluate_module(module, arguments), expected, 0, text);
}
END_TEST

#define WRAPPING_STATE "u64[2] constant({81985529216486895, 18446744073709551615})"

// The first two are the known answers that Random123 publishes. The rest come from XLA:CPU.
static const struct {
  const char *state, *shape, *algorithm, *values, *next_state;
} random_bits[] = {
    {"u64[2] constant({0, 0})", "u32[2]", "three_fry", "{1797259609, 2579123966}",
     "u64[2] constant({0, 1})"},
    {"u64[3] constant({0, 0, 0})", "u32[4]", "philox",
     "{1713891541, 3781805453, 3159862348, 2600524760}", "u64[3] constant({0, 1, 0})"},
    {WRAPPING_STATE, "u32[3,3]", "three_fry",
     "{{188576916, 2862930057, 1973758215}, {2901984476, 1798685940, 3554510355}, {902882801, "
     "2083461592, 3732519869}}",
     "u64[2] constant({81985529216486895, 5})"},
    {WRAPPING_STATE, "u16[3,2]", "three_fry", "{{29844, 50396}, {55433, 50420}, {10503, 34323}}",
     "u64[2] constant({81985529216486895, 2})"},
    {WRAPPING_STATE, "u8[1,5]", "three_fry", "{{148, 220, 137, 244, 7}}",
     "u64[2] constant({81985529216486895, 2})"},
    {WRAPPING_STATE, "u64[2]", "three_fry", "{12463928418108273812, 7725297290937948297}",
     "u64[2] constant({81985529216486895, 1})"},
    {WRAPPING_STATE, "u32[]", "three_fry", "188576916", "u64[2] constant({81985529216486895, 0})"},
    {WRAPPING_STATE, "u32[2,3]", "philox",
     "{{1105943027, 812877280, 1535849353}, {2724394620, 1879495268, 3609187550}}",
     "u64[2] constant({81985529216486895, 1})"},
    {WRAPPING_STATE, "u8[5]", "philox", "{243, 224, 137, 124, 100}",
     "u64[2] constant({81985529216486895, 1})"},
    {WRAPPING_STATE, "u64[3]", "philox",
     "{3491281334367377907, 11701185795834196873, 15501342494259860068}",
     "u64[2] constant({81985529216486895, 1})"},
};

START_TEST(random_bits_are_xlas) {
  const char *state = random_bits[_i].state, *shape = random_bits[_i].shape;
  const char *text =
      xg_arena_printf(&test_arena, "s = %s r = (%.6s, %s) rng-bit-generator(s), algorithm=rng_%s",
                      state, state, shape, random_bits[_i].algorithm);
  const char *expected = xg_arena_printf(&test_arena, "r = tuple(%s, %s constant(%s))",
                                         random_bits[_i].next_state, shape, random_bits[_i].values);
  assert_results_agree(evaluate_text(text, 1), evaluate_text(expected, 1), 0, text);
  optimize_and_check(text, false);
}
END_TEST

static const struct {
  const char *draw;
  double mean, deviation;
} distributions[] = {
    {"f32[4000] rng(f32[] constant(2), f32[] constant(5)), distribution=rng_uniform", 3.5, 0.866},
    {"s32[4000] rng(s32[] constant(-3), s32[] constant(1)), distribution=rng_uniform", -1.5, 1.118},
    {"f64[4000] rng(f64[] constant(7), f64[] constant(2)), distribution=rng_normal", 7, 2},
};

START_TEST(rng_has_its_distribution) {
  xg_literal values =
      evaluate_text(xg_arena_printf(&test_arena, "r = %s", distributions[_i].draw), 1).items[0];
  double sum = 0, squares = 0, count = (double)xg_element_count(values.shape);
  for (int64_t i = 0; i < xg_element_count(values.shape); i++) {
    double deviation = xg_literal_get_double(&values, i) - distributions[_i].mean;
    sum += deviation;
    squares += deviation * deviation;
  }
  ck_assert_double_eq_tol(sum / count, 0, 0.1);
  ck_assert_double_eq_tol(sqrt(squares / count), distributions[_i].deviation, 0.1);
}
END_TEST

START_TEST(rng_differs_between_calls_and_trips) {
  const char *text =
      "draw { ROOT r = f32[1] rng(f32[] constant(1), f32[] constant(2)), distribution=rng_uniform "
      "}\n"
      "test { s = (s32[], f32[4]) parameter(0) i = get-tuple-element(s), index=0 ROOT r = "
      "compare(i, s32[] constant(4)), direction=LT }\n"
      "body { s = (s32[], f32[4]) parameter(0) i = get-tuple-element(s), index=0 a = "
      "get-tuple-element(s), index=1 "
      "u = f32[1] call(), to_apply=draw v = f32[1] call(), to_apply=draw both = concatenate(u, v), "
      "dimensions={0} "
      "ROOT r = tuple(add(i, s32[] constant(2)), dynamic-update-slice(a, both, i)) }\n"
      "ENTRY e { x = f32[4] parameter(0) w = while(tuple(s32[] constant(0), x)), condition=test, "
      "body=body "
      "ROOT r = get-tuple-element(w), index=1 }";
  optimize_and_check(text, false);
  xg_literal values = evaluate_text(text, 1).items[0];
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < i; j++)
      ck_assert_double_ne(xg_literal_get_double(&values, i), xg_literal_get_double(&values, j));
}
END_TEST

START_TEST(refuses_arrays_inside_a_reducer) {
  xg_module *module = parse_text(
      SUM
      "wide { a = f32[] parameter(0) b = f32[] parameter(1) c = f32[2] broadcast(a), dimensions={} "
      "ROOT r = reduce(c, b), dimensions={0}, to_apply=sum }\n"
      "ENTRY e { x = f32[4] parameter(0) r = reduce(x, f32[] constant(0)), dimensions={0}, "
      "to_apply=wide }");
  XG_ASSERT_FAILS(xg_run_passes(module, xg_core_pipeline, NULL, NULL),
                  "line 2: broadcast 'c': 'wide' is applied to each element");
}
END_TEST

START_TEST(refuses_to_inline_without_end) {
  const char *text = "f0 { ROOT x = f32[] parameter(0) }\n";
  for (int i = 1; i <= 40; i++)
    text = xg_arena_printf(&test_arena,
                           "%sf%d { x = f32[] parameter(0) a = f32[] call(x), to_apply=f%d ROOT b "
                           "= f32[] call(a), to_apply=f%d }\n",
                           text, i, i - 1, i - 1);
  xg_module *module = NULL;
  xg_status status =
      xg_module_parse(&test_arena, text, strlen(text), (xg_parse_options){0}, &module);
  XG_ASSERT_FAILS(status ? status : xg_run_passes(module, xg_core_pipeline, NULL, NULL),
                  "after inlining");
}
END_TEST

static xg_status break_a_shape(xg_module *module, void *context) {
  (void)context;
  module->entry->root->shape = xg_scalar_shape(XG_S8);
  return XG_OK;
}

START_TEST(the_runner_names_a_faulty_pass) {
  const xg_pass passes[] = {{"vandal", break_a_shape, .required = true}};
  xg_module *module = parse_text("x = f32[2] parameter(0) r = negate(x)");
  xg_pass_options without = {.disabled = (const char *[]){"vandal"}, .disabled_count = 1};
  XG_ASSERT_FAILS(xg_run_passes(module, (xg_pipeline){passes, 1}, &without, NULL),
                  "cannot be disabled");
  XG_ASSERT_FAILS(xg_run_passes(module, (xg_pipeline){passes, 1}, NULL, NULL),
                  "pass 'vandal' left an invalid module");
}
END_TEST

START_TEST(a_lapse_from_normal_form_is_reported) {
  XG_ASSERT_FAILS(
      xg_check_normal_form(parse_text("z = c64[2] parameter(0) r = tuple(negate(z))"), NULL),
      "complex");
  XG_ASSERT_FAILS(
      xg_check_normal_form(parse_text("x = f32[2] parameter(0) r = tuple(copy(x))"), NULL),
      "not expanded");
}
END_TEST

// The groups are row 0, none, and rows 1 and 2. Row 3 is in no group.
static const struct {
  const char *ragged, *expected;
} ragged_dots[] = {
    {"w = s32[3,1,2] constant({{{1, 2}}, {{7, 7}}, {{10, 20}}}) r = s32[4,2] ragged-dot(x, w, g), "
     "lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={0}, rhs_group_dims={0}",
     "r = s32[4,2] constant({{1, 2}, {20, 40}, {30, 60}, {0, 0}})"},
    {"w = s32[4,2] constant({{5, 1}, {10, 1}, {100, 1}, {7, 7}}) r = s32[3,1,2] ragged-dot(x, w, "
     "g), "
     "lhs_contracting_dims={0}, rhs_contracting_dims={0}, lhs_ragged_dims={0}",
     "r = s32[3,1,2] constant({{{5, 1}}, {{0, 0}}, {{320, 5}}})"},
};

START_TEST(a_ragged_dot_keeps_its_groups_apart) {
  const char *text = xg_arena_printf(
      &test_arena, "x = s32[4,1] constant({{1}, {2}, {3}, {4}}) g = s32[3] constant({1, 0, 2}) %s",
      ragged_dots[_i].ragged);
  assert_results_agree(evaluate_text(text, 0), evaluate_text(ragged_dots[_i].expected, 0), 0, text);
}
END_TEST

XG_TEST_SUITE(expansion, cases) {
  tcase_add_loop_test(cases, expansions_agree_with_the_evaluator, 0, XG_LENGTH(modules));
  tcase_add_loop_test(cases, normal_form_needs_no_optional_pass, 0, XG_LENGTH(modules));
  tcase_add_loop_test(cases, complex_functions_agree_with_the_c_library, 0,
                      XG_LENGTH(complex_functions));
  tcase_add_loop_test(cases, complex_corners_agree_with_the_c_library, 0,
                      XG_LENGTH(complex_corners));
  tcase_add_test(cases, stochastic_rounding_agrees_with_the_evaluator);
  tcase_add_loop_test(cases, random_bits_are_xlas, 0, XG_LENGTH(random_bits));
  tcase_add_loop_test(cases, rng_has_its_distribution, 0, XG_LENGTH(distributions));
  tcase_add_loop_test(cases, a_ragged_dot_keeps_its_groups_apart, 0, XG_LENGTH(ragged_dots));
  tcase_add_test(cases, rng_differs_between_calls_and_trips);
  tcase_add_test(cases, refuses_arrays_inside_a_reducer);
  tcase_add_test(cases, refuses_to_inline_without_end);
  tcase_add_test(cases, the_runner_names_a_faulty_pass);
  tcase_add_test(cases, a_lapse_from_normal_form_is_reported);
}
