// Every elementwise operation in every type, on all pairs of values from the type's edges.
#include <math.h>
#include <string.h>

#include "core/literal/literal.h"
#include "support/run.h"

static const double float_edges[] = {0,
                                     1,
                                     0.5,
                                     1.5,
                                     2.5,
                                     3,
                                     0.1,
                                     0.75,
                                     1.0625,
                                     1.1875,
                                     7,
                                     17,
                                     127.5,
                                     255.9,
                                     464,
                                     465,
                                     61440,
                                     65520,
                                     0x1p31,
                                     0x1p32,
                                     0x1p63,
                                     0x1p64,
                                     0x1.8p-10,
                                     0x1p-17,
                                     0x1.8p-25,
                                     0x1.8p-127,
                                     0x1p-140,
                                     3.4e38,
                                     1e300,
                                     0x1.01000000001p0,
                                     0x1.10000000001p0,
                                     INFINITY,
                                     NAN};
static const int64_t integer_edges[] = {0,
                                        1,
                                        2,
                                        3,
                                        4,
                                        7,
                                        8,
                                        15,
                                        16,
                                        31,
                                        32,
                                        63,
                                        64,
                                        127,
                                        128,
                                        257,
                                        32767,
                                        32768,
                                        65535,
                                        0x1010001,
                                        INT32_MAX,
                                        0x80000000,
                                        0x101000000000001,
                                        INT64_MAX};

static const char *const exact_for_all[] = {"add(x, y)",
                                            "multiply(x, y)",
                                            "maximum(x, y)",
                                            "minimum(x, y)",
                                            "compare(x, y), direction=LT",
                                            "compare(x, y), direction=NE",
                                            NULL};
static const char *const exact_for_bits[] = {"and(x, y)", "or(x, y)", "xor(x, y)", "not(x)", NULL};
static const char *const exact_for_integers[] = {"subtract(x, y)",
                                                 "divide(x, y)",
                                                 "remainder(x, y)",
                                                 "power(x, y)",
                                                 "negate(x)",
                                                 "popcnt(x)",
                                                 "count-leading-zeros(x)",
                                                 "shift-left(x, y)",
                                                 "shift-right-logical(x, y)",
                                                 "shift-right-arithmetic(x, y)",
                                                 "mulhi(x, y)",
                                                 NULL};
static const char *const exact_for_signed[] = {"abs(x)", "sign(x)", NULL};
static const char *const exact_for_floats[] = {
    "subtract(x, y)",
    "negate(x)",
    "floor(x)",
    "ceil(x)",
    "round-nearest-afz(x)",
    "round-nearest-even(x)",
    "is-finite(x)",
    "remainder(x, y)",
    "clamp(y, x, abs(y))",
    "fma(x, x, y)",
    "fma(x, y, negate(multiply(x, y)))",
    "reduce-precision(x), exponent_bits=4, mantissa_bits=2",
    "compare(x, y), direction=GE, type=TOTALORDER",
    NULL};
static const char *const approximate[] = {"divide(x, y)",   "sqrt(x)",
                                          "rsqrt(x)",       "cbrt(x)",
                                          "exponential(x)", "exponential-minus-one(x)",
                                          "log(x)",         "log-plus-one(x)",
                                          "logistic(x)",    "tanh(x)",
                                          "sine(x)",        "cosine(x)",
                                          "tan(x)",         "erf(x)",
                                          "asin(x)",        "acos(x)",
                                          "sinh(x)",        "cosh(x)",
                                          "asinh(x)",       "acosh(x)",
                                          "atanh(x)",       "atan2(x, y)",
                                          "power(x, y)",    "exp2(x)",
                                          "log2(x)",        NULL};

typedef XG_VECTOR(const char *) expression_vector;

static void add_expressions(expression_vector *expressions, const char *const *more) {
  for (; *more; more++) XG_PUSH(&test_arena, expressions, *more);
}

static int edge_count(xg_type type) {
  if (type == XG_PRED) return 2;
  int listed = 2 * (xg_is_float(type) ? XG_LENGTH(float_edges) : XG_LENGTH(integer_edges));
  return xg_type_bits(type) < 8 ? 1 << xg_type_bits(type) : listed;
}

static void set_edge(const xg_literal *literal, int64_t offset, int edge) {
  xg_type type = literal->shape->type;
  if (type == XG_PRED || xg_type_bits(type) < 8)
    ((uint8_t *)literal->data)[offset] = (uint8_t)edge;
  else if (xg_is_float(type))
    xg_literal_set_double(literal, offset, copysign(float_edges[edge / 2], edge % 2 ? -1 : 1));
  else
    xg_literal_set_integer(literal, offset,
                           edge % 2 ? ~integer_edges[edge / 2] : integer_edges[edge / 2]);
}

// One-byte types also see every encoding as `x`.
static xg_literal_vector edge_pairs(xg_type type) {
  int edges = edge_count(type), encodings = xg_type_bits(type) == 8 && type != XG_PRED ? 256 : 0;
  const xg_shape *shape =
      xg_array_shape(&test_arena, type, XG_LIST((int64_t)edges * edges + encodings));
  xg_literal_vector arguments = {0};
  for (int side = 0; side < 2; side++) {
    xg_literal literal;
    XG_ASSERT_OK(xg_literal_allocate(&test_arena, shape, &literal));
    for (int i = 0; i < edges * edges; i++) set_edge(&literal, i, side ? i / edges : i % edges);
    for (int i = 0; i < encodings; i++)
      ((uint8_t *)literal.data)[edges * edges + i] = (uint8_t)(side ? i * 37 : i);
    XG_PUSH(&test_arena, &arguments, literal);
  }
  return arguments;
}

static const char *module_of(const xg_shape *shape, expression_vector expressions) {
  const char *array = xg_shape_string(&test_arena, shape), *names = "";
  const char *text =
      xg_arena_printf(&test_arena, "x = %s parameter(0)\ny = %s parameter(1)\n", array, array);
  for (int i = 0; i < expressions.count; i++) {
    text = xg_arena_printf(&test_arena, "%sr%d = %s\n", text, i, expressions.items[i]);
    names = xg_arena_printf(&test_arena, "%s%sr%d", names, i ? ", " : "", i);
  }
  return xg_arena_printf(&test_arena, "%sROOT all = tuple(%s)", text, names);
}

static bool is_identical(const xg_literal *actual, const xg_literal *expected, int64_t offset) {
  // A NaN becomes a zero in f4, whose sign is as unspecified as the NaN's was.
  if (actual->shape->type == XG_F4E2M1FN)
    return xg_literal_get_double(actual, offset) == xg_literal_get_double(expected, offset);
  int bytes = xg_type_bytes(actual->shape->type);
  return memcmp((char *)actual->data + offset * bytes, (char *)expected->data + offset * bytes,
                bytes) == 0 ||
         (isnan(xg_literal_get_double(actual, offset)) &&
          isnan(xg_literal_get_double(expected, offset)));
}

// Within `places` units in the last place, or of the least normal number.
static bool is_close(const xg_literal *actual, const xg_literal *expected, int64_t offset,
                     int places) {
  const xg_type_description *format = &xg_types[actual->shape->type];
  double value = xg_literal_get_double(actual, offset),
         wanted = xg_literal_get_double(expected, offset);
  double bound = places * ldexp(fabs(wanted), -format->mantissa_bits);
  return isfinite(wanted) &&
         fabs(value - wanted) <= fmax(bound, ldexp(1, 1 - format->exponent_bias));
}

static void check_expressions(xg_type type, int architecture, expression_vector expressions,
                              int places) {
  xg_literal_vector arguments = edge_pairs(type);
  const char *text = module_of(arguments.items[0].shape, expressions);
  test_options options = {.architecture = architecture};
  test_run run = compile_text(text, options, XG_STAGE_PTX);
  run.arguments = arguments;
  XG_ASSERT_OK(run_plan(&run, options));
  xg_literal_vector expected = evaluate_module(parse_text(text), arguments);
  for (int i = 0; i < expressions.count; i++) {
    const xg_literal *result = &run.results.items[i], *wanted = &expected.items[i];
    for (int64_t at = 0; at < xg_element_count(wanted->shape); at++) {
      if (is_identical(result, wanted, at) || (places > 0 && is_close(result, wanted, at, places)))
        continue;
      ck_abort_msg("%s on %s x = %a, y = %a gives %a, not %a", expressions.items[i],
                   xg_type_name(type), xg_literal_get_double(&arguments.items[0], at),
                   xg_literal_get_double(&arguments.items[1], at),
                   xg_literal_get_double(result, at), xg_literal_get_double(wanted, at));
    }
  }
}

// Types take turns between the oldest architecture and one with every instruction that we use.
// Those whose code differs between the two get both.
static const struct {
  xg_type type;
  int architecture;
} cases_by_type[] = {
    {XG_PRED, 90},     {XG_S2, 75},         {XG_S4, 90},         {XG_S8, 75},
    {XG_S16, 90},      {XG_S32, 75},        {XG_S64, 90},        {XG_U2, 90},
    {XG_U4, 75},       {XG_U8, 90},         {XG_U16, 75},        {XG_U32, 90},
    {XG_U64, 75},      {XG_F4E2M1FN, 90},   {XG_F8E3M4, 75},     {XG_F8E4M3, 90},
    {XG_F8E4M3FN, 75}, {XG_F8E4M3FN, 90},   {XG_F8E4M3FNUZ, 75}, {XG_F8E4M3B11FNUZ, 90},
    {XG_F8E5M2, 75},   {XG_F8E5M2FNUZ, 90}, {XG_F8E8M0FNU, 90},  {XG_F16, 75},
    {XG_F16, 90},      {XG_BF16, 75},       {XG_BF16, 80},       {XG_BF16, 90},
    {XG_F32, 75},      {XG_F32, 90},        {XG_F64, 75},        {XG_F64, 90}};

START_TEST(exact_operations_give_the_reference_bits) {
  xg_type type = cases_by_type[_i].type;
  expression_vector expressions = {0};
  add_expressions(&expressions, exact_for_all);
  add_expressions(&expressions, xg_is_float(type) ? exact_for_floats : exact_for_bits);
  if (xg_is_integer(type)) add_expressions(&expressions, exact_for_integers);
  if (xg_is_signed(type) || xg_is_float(type)) add_expressions(&expressions, exact_for_signed);
  check_expressions(type, cases_by_type[_i].architecture, expressions, 0);
}
END_TEST

START_TEST(conversions_round_once_and_saturate) {
  xg_type type = cases_by_type[_i].type;
  long long count = xg_element_count(edge_pairs(type).items[0].shape);
  expression_vector expressions = {0};
  // f8e8m0fnu has no zero for an imaginary part.
  for (int to = 0; to <= (type == XG_F8E8M0FNU ? XG_F64 : XG_C128); to++)
    XG_PUSH(&test_arena, &expressions,
            xg_arena_printf(&test_arena, "%s[%lld] convert(x)", xg_type_name((xg_type)to), count));
  check_expressions(type, cases_by_type[_i].architecture, expressions, 0);
}
END_TEST

// "#4" stands for an array of fours.
static const char *with_constants(const char *expression, const char *array, xg_type type) {
  const char *mark = strchr(expression, '#');
  if (!mark) return expression;
  char *rest = NULL;
  long number = strtol(mark + 1, &rest, 10);
  return xg_arena_printf(&test_arena, "%.*s%s broadcast(%s[] constant(%ld)), dimensions={}%s",
                         (int)(mark - expression), expression, array, xg_type_name(type), number,
                         with_constants(rest, array, type));
}

static const char *const fields[] = {
    "and(x, #15)",
    "and(x, #14)",
    "shift-right-logical(x, #4)",
    "shift-right-arithmetic(x, #5)",
    "shift-right-arithmetic(shift-left(x, #4), #4)",
    "shift-right-arithmetic(shift-left(x, #3), #2)",
    "shift-right-arithmetic(shift-left(and(x, #7), #2), #3)",
    "shift-right-logical(shift-right-arithmetic(x, #3), #2)",
    "shift-right-logical(and(x, #7), #3)",
    "and(shift-right-arithmetic(x, #6), #7)",
    "subtract(and(shift-right-logical(x, #3), #15), #8)",
    "add(and(x, #127), #100)",
    "add(and(x, #3), #127)",
};
static const char *const fields_of_words[] = {
    "and(shift-right-logical(x, #13), #4095)", "and(shift-right-logical(x, #20), #15)",
    "shift-right-arithmetic(shift-left(x, #8), #28)", "shift-right-logical(x, #16)",
    "subtract(shift-right-arithmetic(x, #28), #1000)"};

START_TEST(fields_of_integers_convert_exactly) {
  static const xg_type types[] = {XG_S8, XG_U8, XG_S16, XG_S32, XG_U32};
  static const xg_type floats[] = {XG_F16, XG_BF16, XG_F32};
  xg_type type = types[_i];
  const xg_shape *shape = edge_pairs(type).items[0].shape;
  int count = XG_LENGTH(fields) + (xg_type_bits(type) == 32 ? XG_LENGTH(fields_of_words) : 0);
  for (int to = 0; to < XG_LENGTH(floats); to++) {
    expression_vector expressions = {0};
    for (int i = 0; i < count; i++) {
      const char *field =
          i < XG_LENGTH(fields) ? fields[i] : fields_of_words[i - XG_LENGTH(fields)];
      XG_PUSH(&test_arena, &expressions,
              xg_arena_printf(&test_arena, "%s[%d] convert(%s)", xg_type_name(floats[to]),
                              (int)xg_element_count(shape),
                              with_constants(field, xg_shape_string(&test_arena, shape), type)));
    }
    check_expressions(type, 90, expressions, 0);
  }
}
END_TEST

static const struct {
  xg_type type;
  int architecture, places;
} math_cases[] = {{XG_F8E4M3FN, 90, 1}, {XG_F16, 90, 1}, {XG_BF16, 75, 1},
                  {XG_BF16, 90, 1},     {XG_F32, 90, 5}, {XG_F64, 75, 4}};

START_TEST(math_is_within_a_few_places) {
  expression_vector expressions = {0};
  add_expressions(&expressions, approximate);
  check_expressions(math_cases[_i].type, math_cases[_i].architecture, expressions,
                    math_cases[_i].places);
}
END_TEST

// The square lies halfway between two numbers, and the addend, which a first rounding to a wider
// type would lose, decides.
static const struct {
  xg_type type;
  int architecture;
  double factor, addend, expected;
} ties[] = {{XG_F32, 90, 0x1.001p0, 0x1p-100, 0x1.002002p0},
            {XG_BF16, 90, 0x1.1p0, 0x1p-100, 0x1.22p0},
            {XG_BF16, 75, 0x1.1p0, 0x1p-100, 0x1.22p0},
            {XG_F8E4M3FN, 90, 0x1.4p3, 0x1p-9, 0x1.ap6}};

START_TEST(fma_rounds_once) {
  const char *type = xg_type_name(ties[_i].type);
  const char *text = xg_arena_printf(
      &test_arena, "x = %s[] parameter(0) y = %s[] parameter(1) r = fma(x, x, y)", type, type);
  test_options options = {.architecture = ties[_i].architecture,
                          .arguments = random_arguments(parse_text(text), 1)};
  xg_literal_set_double(&options.arguments.items[0], 0, ties[_i].factor);
  xg_literal_set_double(&options.arguments.items[1], 0, ties[_i].addend);
  xg_literal_vector reference = evaluate_module(parse_text(text), options.arguments);
  ck_assert_double_eq(xg_literal_get_double(reference.items, 0), ties[_i].expected);
  ck_assert_double_eq(xg_literal_get_double(run_text(text, options).results.items, 0),
                      ties[_i].expected);
}
END_TEST

XG_TEST_SUITE(scalar, cases) {
  tcase_add_loop_test(cases, exact_operations_give_the_reference_bits, 0, XG_LENGTH(cases_by_type));
  tcase_add_loop_test(cases, fields_of_integers_convert_exactly, 0, 5);
  tcase_add_loop_test(cases, conversions_round_once_and_saturate, 0, XG_LENGTH(cases_by_type));
  tcase_add_loop_test(cases, fma_rounds_once, 0, XG_LENGTH(ties));
  tcase_add_loop_test(cases, math_is_within_a_few_places, 0, XG_LENGTH(math_cases));
}
