// Reducers that are associative but not commutative, through every kernel that folds.
#include <math.h>

#include "core/literal/literal.h"
#include "support/run.h"

#define VALUES "a = f32[] parameter(0) b = f32[] parameter(1)\n"
#define PAIRS(type)                                              \
  "a = " type "[] parameter(0) i = s32[] parameter(1) b = " type \
  "[] parameter(2)\n"                                            \
  "j = s32[] parameter(3) same = compare(a, b), direction=EQ\n"
// As JAX writes them.
#define EXTREME(type, direction)                                 \
  PAIRS(type)                                                    \
  "better = compare(a, b), direction=" direction                 \
  " nan = compare(a, a), direction=NE\n"                         \
  "first = compare(i, j), direction=LT wins = or(better, nan)\n" \
  "ROOT r = tuple(select(wins, a, b), select(or(wins, and(same, first)), i, j))"
// As XLA's client library writes it, for TensorFlow and PyTorch.
#define PLAIN_ARGMAX                     \
  PAIRS("f32")                           \
  "wins = compare(a, b), direction=GE\n" \
  "ROOT r = tuple(select(wins, a, b), select(same, minimum(i, j), select(wins, i, j)))"
// The composition of x -> a x + i and x -> b x + j, in wrapping integers. The factors are made odd,
// or their product would soon be zero.
#define AFFINE                                 \
  PAIRS("s32")                                 \
  "one = s32[] constant(1) odd = or(b, one)\n" \
  "ROOT r = tuple(multiply(or(a, one), odd), add(multiply(i, odd), j))"

typedef enum { WITH_NANS, NUMBERS } data;

static const struct {
  const char *body, *type, *initial;
  data data;
  bool returns_value, stays_a_reduce;
} pair_reducers[] = {
    {EXTREME("f32", "GT"), "f32", "-inf", WITH_NANS, false, true},
    {EXTREME("bf16", "LT"), "bf16", "inf", WITH_NANS, false, true},
    {EXTREME("s32", "GT"), "s32", "-100", NUMBERS, true, true},
    {PLAIN_ARGMAX, "f32", "-inf", NUMBERS, true, true},
    // Its value is the last of several zeros, though its position is the first.
    {EXTREME("f32", "GT"), "f32", "-inf", WITH_NANS, true, false},
    {AFFINE, "s32", "1", NUMBERS, true, false},
};

// In registers, in a loop with ragged ends, split over blocks, and down the columns.
static const struct {
  int rows, columns, axis;
} shapes[] = {{5, 300, 1}, {6, 2051, 1}, {1, 20000, 1}, {1500, 12, 0}, {40, 3, 1}};

// Few distinct values, so that there are ties everywhere. The largest are the two zeros.
static xg_literal_vector draw(int rows, int columns, data kind) {
  static const float values[] = {-1, 0, -3, -0.0F, -5, -7, -1, -3};
  float *elements = XG_NEW_ARRAY(&test_arena, float, rows *columns);
  uint32_t state = 1;
  for (int i = 0; i < rows * columns; i++) {
    state = state * 1664525 + 1013904223;
    bool is_nan = kind == WITH_NANS && (state >> 16) % 97 == 0 && i / columns % 2 == 0;
    elements[i] = is_nan ? NAN : values[state >> 29];
  }
  xg_literal literal = {xg_array_shape(&test_arena, XG_F32, XG_LIST(rows, columns)), elements};
  return (xg_literal_vector){XG_COPY_ARRAY(&test_arena, &literal, 1), 1, 1};
}

static bool has_window(const xg_module *module) {
  xg_computation_vector computations = xg_module_computations(&test_arena, module);
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      if (instruction->opcode == XG_OPCODE_REDUCE_WINDOW) return true;
    }
  }
  return false;
}

// Values come back as their bits, so that the comparison sees the sign of a zero.
START_TEST(pairs_keep_their_order) {
  static const char text[] =
      "reducer { %1$s }\n"
      "ENTRY main { input = f32[%4$d,%5$d] parameter(0) x = %2$s[%4$d,%5$d] convert(input)\n"
      "k = s32[%4$d,%5$d] iota(), iota_dimension=%6$d start = %2$s[] constant(%3$s)\n"
      "both = (%2$s[%7$d], s32[%7$d]) reduce(x, k, start, s32[] constant(0)), dimensions={%6$d},"
      "to_apply=reducer\n"
      "value = get-tuple-element(both), index=0 position = get-tuple-element(both), index=1\n"
      "%8$s }";
  int which = _i / XG_LENGTH(shapes), shape = _i % XG_LENGTH(shapes);
  int rows = shapes[shape].rows, columns = shapes[shape].columns, axis = shapes[shape].axis;
  int results = axis ? rows : columns;
  const char *root =
      pair_reducers[which].returns_value
          ? xg_arena_printf(&test_arena,
                            "bits = s32[%d] bitcast-convert(value) ROOT r = tuple(bits, position)",
                            results)
          : "ROOT r = tuple(position)";
  test_run run = run_text(
      xg_arena_printf(&test_arena, text, pair_reducers[which].body, pair_reducers[which].type,
                      pair_reducers[which].initial, rows, columns, axis, results, root),
      (test_options){.arguments = draw(rows, columns, pair_reducers[which].data)});
  ck_assert_int_eq(has_window(run.module), !pair_reducers[which].stays_a_reduce);
  if (pair_reducers[which].stays_a_reduce) ck_assert_int_eq(run.work.launches, 1);
}
END_TEST

static const struct {
  const char *body, *initial;
  bool stays_a_reduce;
} value_reducers[] = {
    {VALUES "c = compare(a, b), direction=GT ROOT r = select(c, a, b)", "-inf", true},
    {VALUES "c = compare(a, b), direction=GE ROOT r = select(c, a, b)", "-inf", true},
    {VALUES "ROOT r = maximum(abs(b), abs(a))", "0", true},
    // The last that is not zero, and one that is not even associative.
    {VALUES "c = compare(b, f32[] constant(0)), direction=NE ROOT r = select(c, b, a)", "0", false},
    {VALUES "ROOT r = subtract(a, b)", "3", false},
};

static const char *const dimensions[][2] = {
    {"7,9", "2"}, {"9,50", "0"}, {"9", "2,0"}, {"7", "1,2"}, {"", "0,1,2"}};

START_TEST(values_keep_their_order) {
  static const char text[] =
      "reducer { %1$s }\n"
      "ENTRY main { input = f32[63,50] parameter(0) x = f32[7,9,50] reshape(input)\n"
      "y = f32[%3$s] reduce(x, f32[] constant(%2$s)), dimensions={%4$s}, to_apply=reducer\n"
      "ROOT bits = s32[%3$s] bitcast-convert(y) }";
  int which = _i / XG_LENGTH(dimensions);
  const char *const *along = dimensions[_i % XG_LENGTH(dimensions)];
  test_run run = run_text(xg_arena_printf(&test_arena, text, value_reducers[which].body,
                                          value_reducers[which].initial, along[0], along[1]),
                          (test_options){.arguments = draw(63, 50, NUMBERS)});
  ck_assert_int_eq(has_window(run.module), !value_reducers[which].stays_a_reduce);
}
END_TEST

// Forwards and backwards, within a block and across blocks.
START_TEST(scans_keep_their_order) {
  static const char text[] =
      "reducer { " AFFINE
      " }\n"
      "ENTRY main { x = s32[%1$d] parameter(0) y = s32[%1$d] parameter(1) one = s32[] constant(1)\n"
      "ROOT r = (s32[%1$d], s32[%1$d]) reduce-window(x, y, one, s32[] constant(0)),"
      "window={size=%1$d pad=%2$d_%3$d}, to_apply=reducer }";
  int length = _i < 2 ? 700 : 20000, before = _i % 2 ? length - 1 : 0;
  test_run run = run_text(xg_arena_printf(&test_arena, text, length, before, length - 1 - before),
                          (test_options){0});
  ck_assert_int_eq(count_fusions(run.module, "scan"), 1);
}
END_TEST

XG_TEST_SUITE(ordering, cases) {
  tcase_add_loop_test(cases, pairs_keep_their_order, 0,
                      XG_LENGTH(pair_reducers) * XG_LENGTH(shapes));
  tcase_add_loop_test(cases, values_keep_their_order, 0,
                      XG_LENGTH(value_reducers) * XG_LENGTH(dimensions));
  tcase_add_loop_test(cases, scans_keep_their_order, 0, 4);
}
