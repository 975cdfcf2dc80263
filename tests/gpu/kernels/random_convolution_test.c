// Seeded random convolutions against the reference: any order, window, grouping, type and tiling.
#include "core/base/random.h"
#include "gpu/target/tuning.h"
#include "support/run.h"
#include "support/test.h"

enum { SEEDS = 60, MOST_SPATIAL = 3 };

static xg_random generator;

static int below(int limit) { return (int)xg_random_below(&generator, limit); }
static bool seldom(void) { return below(4) == 0; }
#define PICK(...) (((int[]){__VA_ARGS__})[below(XG_LENGTH(((int[]){__VA_ARGS__})))])

// Two named dimensions and then the spatial ones.
typedef struct {
  int sizes[2 + MOST_SPATIAL];
  const char *labels, *shape;
  int second_place;
} array;

static void lay_out(array *self, const char *names, int rank, const char *type) {
  int order[2 + MOST_SPATIAL];
  for (int i = 0; i < rank + 2; i++) order[i] = i == 0 ? 0 : i == rank + 1 ? 1 : i + 1;
  for (int i = below(2) ? 0 : rank + 1; i > 0; i--) {
    int other = below(i + 1), moved = order[other];
    order[other] = order[i];
    order[i] = moved;
  }
  self->labels = self->shape = "";
  for (int i = 0; i < rank + 2; i++) {
    self->labels = xg_arena_printf(&test_arena, "%s%c", self->labels, names[order[i]]);
    self->shape =
        xg_arena_printf(&test_arena, "%s%s%d", self->shape, i ? "," : "", self->sizes[order[i]]);
    if (order[i] == 1) self->second_place = i;
  }
  self->shape = xg_arena_printf(&test_arena, "%s[%s]", type, self->shape);
}

// Also sets the spatial sizes.
static const char *random_window(int rank, array *input, array *kernel, array *output) {
  static const char *const keys[] = {"size",       "stride",     "pad",
                                     "lhs_dilate", "rhs_dilate", "rhs_reversal"};
  const char *values[XG_LENGTH(keys)] = {"", "", "", "", "", ""}, *window = "";
  bool is_gradient = seldom();
  for (int i = 0; i < rank; i++) {
    int length = rank == 1 ? PICK(17, 40, 64) : rank == 2 ? PICK(4, 7, 8, 12) : PICK(3, 4);
    int stride = seldom() ? PICK(2, 3) : 1, spread = seldom() ? PICK(2, 2, 3) : 1;
    int dilation = seldom() ? 2 : 1, low = PICK(-1, 0, 0, 1, 2), high = PICK(0, 0, 1, 2);
    int reach = (length - 1) * spread + low + high, most = reach / dilation + 1;
    int size = (int)(is_gradient ? xg_max(1, most - below(3)) : xg_min(most, PICK(1, 2, 3, 3, 6)));
    input->sizes[2 + i] = length;
    kernel->sizes[2 + i] = size;
    output->sizes[2 + i] = (reach - (size - 1) * dilation) / stride + 1;
    int numbers[] = {size, stride, low, spread, dilation, seldom()};
    for (int key = 0; key < XG_LENGTH(keys); key++)
      values[key] = xg_arena_printf(&test_arena, "%s%s%d", values[key], i ? "x" : "", numbers[key]);
    values[2] = xg_arena_printf(&test_arena, "%s_%d", values[2], high);
  }
  for (int key = 0; key < XG_LENGTH(keys); key++)
    window = xg_arena_printf(&test_arena, "%s %s=%s", window, keys[key], values[key]);
  return window;
}

// Half of them also take the greatest value of each feature.
static const char *random_consumers(const array *output, int rank, const char *type) {
  if (below(2)) return "ROOT z = negate(y)";
  const char *others = "";
  for (int i = 0; i < rank + 2; i++)
    if (i != output->second_place)
      others = xg_arena_printf(&test_arena, "%s%s%d", others, *others ? "," : "", i);
  return xg_arena_printf(&test_arena,
                         "low = %s[] constant(-inf)\n m = %s[%d] reduce(y, low), dimensions={%s}, "
                         "to_apply=max\n ROOT z = tuple(y, m)",
                         type, type, output->sizes[1], others);
}

static const char *random_module(void) {
  static const char *const types[] = {"bf16", "f16", "f32"};
  const char *type = types[below(XG_LENGTH(types))];
  int rank = PICK(1, 2, 2, 2, 3), groups = seldom() ? PICK(2, 3, 8) : 1;
  int batch = PICK(1, 2, 3, 8), channels = groups == 8 ? PICK(1, 2) : PICK(3, 8, 12, 16, 32);
  int features = groups * (groups == 8 ? PICK(1, 2) : PICK(5, 8, 24, 36, 72));
  int batch_groups = below(2) ? groups : 1, feature_groups = groups / batch_groups;
  array input = {.sizes = {batch * batch_groups, channels * feature_groups}};
  array kernel = {.sizes = {channels, features}}, output = {.sizes = {batch, features}};
  const char *window = random_window(rank, &input, &kernel, &output);
  lay_out(&input, "bf012", rank, type);
  lay_out(&kernel, "io012", rank, type);
  lay_out(&output, "bf012", rank, type);
  return xg_arena_printf(
      &test_arena,
      "max { a = %s[] parameter(0) b = %s[] parameter(1) ROOT c = maximum(a, b) }\n"
      "ENTRY main { x = %s parameter(0) w = %s parameter(1)\n"
      " y = %s convolution(x, w), window={%s}, dim_labels=%s_%s->%s, feature_group_count=%d, "
      "batch_group_count=%d\n %s }",
      type, type, input.shape, kernel.shape, output.shape, window, input.labels, kernel.labels,
      output.labels, feature_groups, batch_groups, random_consumers(&output, rank, type));
}

// Fewer multiprocessors make large tiles, and depths that are not split, worth offering.
START_TEST(random_convolutions_match_the_reference) {
  generator = (xg_random){(uint64_t)_i};
  const char *text = random_module();
  xg_tuning tuning = {.arena = &test_arena};
  xg_compiler_options compiler = {0};
  XG_ASSERT_OK(xg_target_describe(PICK(75, 80, 90, 90, 120), &compiler.target));
  compiler.target.multiprocessors = PICK(1, 1, 4, 100);
  compiler.target.tuning = &tuning;
  test_options options = {.architecture = compiler.target.architecture, .compiler = &compiler};
  compile_text(text, options, XG_STAGE_PLAN);
  for (int i = 0; i < tuning.choices.count; i++)
    tuning.choices.items[i]->chosen = below(tuning.choices.items[i]->count);
  ck_assert_int_gt(run_text(text, options).results.count, 0);
}
END_TEST

XG_TEST_SUITE(random_convolution, cases) {
  tcase_add_loop_test(cases, random_convolutions_match_the_reference, 0, SEEDS);
}
