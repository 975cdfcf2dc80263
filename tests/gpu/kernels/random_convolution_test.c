// Seeded random convolutions against the reference: any order, window, grouping, type and tiling.
#include <string.h>

#include "gpu/kernels/convolution/convolution.h"
#include "support/small_device.h"
#include "support/test.h"

enum {
  SEEDS = 50,
  WARPGROUP_SEEDS = 40,
  FIRST_LAYER_SEEDS = 16,
  MOST_SPATIAL = 3,
  MOST_WEIGHTS = 1000
};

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

typedef enum { SECOND_NAME_LAST, SHUFFLED, FIRST_NAME_LAST } order_kind;
static order_kind any_order(void) { return below(2) ? SECOND_NAME_LAST : SHUFFLED; }

static void lay_out(array *self, const char *names, int rank, const char *type, order_kind kind) {
  int order[2 + MOST_SPATIAL];
  for (int i = 0; i < rank + 2; i++) order[i] = i == 0 ? 0 : i == rank + 1 ? 1 : i + 1;
  if (kind == FIRST_NAME_LAST) order[0] = 1, order[rank + 1] = 0;
  for (int i = kind == SHUFFLED ? rank + 1 : 0; i > 0; i--) {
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

typedef struct {
  const char *type;
  int rank, groups, batch, channels, features;  // The last three are those of one group.
  bool groups_batch;
  bool is_gradient;  // Its window is nearly the whole input.
  bool suits_tma, has_many_taps;
  order_kind input_order, kernel_order;
} convolution;

// Also sets the spatial sizes.
static const char *random_window(const convolution *drawn, array *input, array *kernel,
                                 array *output) {
  static const char *const keys[] = {"size",       "stride",     "pad",
                                     "lhs_dilate", "rhs_dilate", "rhs_reversal"};
  const char *values[XG_LENGTH(keys)] = {"", "", "", "", "", ""}, *window = "";
  int rank = drawn->rank;
  bool is_gradient = drawn->is_gradient, sums_pixels = drawn->suits_tma && is_gradient;
  for (int i = 0; i < rank; i++) {
    int length = rank == 1 ? PICK(17, 40, 64) : rank == 2 ? PICK(4, 7, 8, 12) : PICK(3, 4);
    int stride = seldom() ? PICK(2, 3) : 1, spread = seldom() ? PICK(2, 2, 3) : 1;
    int dilation = seldom() ? 2 : 1, low = PICK(-1, 0, 0, 1, 2), high = PICK(0, 0, 1, 2);
    if (drawn->suits_tma && (stride > 1 || dilation > 1 || is_gradient)) spread = 1;
    int reach = (length - 1) * spread + low + high, most = reach / dilation + 1;
    int size = (int)(is_gradient ? xg_max(1, most - below(3)) : xg_min(most, PICK(1, 2, 3, 3, 6)));
    if (drawn->has_many_taps)
      size = (int)xg_clamp(is_gradient ? most - PICK(3, 4, 6) : PICK(4, 5, 7), 1, most);
    input->sizes[2 + i] = length;
    kernel->sizes[2 + i] = size;
    output->sizes[2 + i] = (reach - (size - 1) * dilation) / stride + 1;
    int numbers[] = {size, stride, low, spread, dilation, !sums_pixels && seldom()};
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

static const char *random_module(convolution drawn) {
  int rank = drawn.rank, features = drawn.groups * drawn.features;
  int batch_groups = drawn.groups_batch ? drawn.groups : 1,
      feature_groups = drawn.groups / batch_groups;
  array input = {.sizes = {drawn.batch * batch_groups, drawn.channels * feature_groups}};
  array kernel = {.sizes = {drawn.channels, features}}, output = {.sizes = {drawn.batch, features}};
  const char *type = drawn.type;
  const char *window = random_window(&drawn, &input, &kernel, &output);
  lay_out(&input, "bf012", rank, type, drawn.input_order);
  lay_out(&kernel, "io012", rank, type, drawn.kernel_order);
  lay_out(&output, "bf012", rank, type, any_order());
  return xg_arena_printf(
      &test_arena,
      "max { a = %s[] parameter(0) b = %s[] parameter(1) ROOT c = maximum(a, b) }\n"
      "ENTRY main { x = %s parameter(0) w = %s parameter(1)\n"
      " y = %s convolution(x, w), window={%s}, dim_labels=%s_%s->%s, feature_group_count=%d, "
      "batch_group_count=%d\n %s }",
      type, type, input.shape, kernel.shape, output.shape, window, input.labels, kernel.labels,
      output.labels, feature_groups, batch_groups, random_consumers(&output, rank, type));
}

static convolution start_drawing(int seed) {
  static const char *const types[] = {"bf16", "f16", "f32"};
  generator = (xg_random){(uint64_t)seed};
  convolution drawn = {.type = types[below(XG_LENGTH(types))]};
  drawn.rank = PICK(1, 2, 2, 2, 3);
  drawn.batch = PICK(1, 2, 3, 8);
  drawn.groups_batch = below(2);
  drawn.input_order = any_order();
  drawn.kernel_order = any_order();
  return drawn;
}

static test_run run_on(convolution drawn, int architecture, xg_convolution_runner runner) {
  small_device device = {architecture, PICK(1, 2, 4, 100), (int)runner, &generator};
  return run_on_small_device(random_module(drawn), device, XG_CONVOLUTION_RUNNER_CHOICE,
                             (xg_pass_options){0});
}

START_TEST(random_convolutions_match_the_reference) {
  convolution drawn = start_drawing(_i);
  drawn.groups = seldom() ? PICK(2, 3, 8) : 1;
  drawn.channels = drawn.groups == 8 ? PICK(1, 2) : PICK(3, 8, 12, 16, 32);
  drawn.features = drawn.groups == 8 ? PICK(1, 2) : PICK(5, 8, 24, 36, 72);
  drawn.is_gradient = seldom();
  test_run run = run_on(drawn, PICK(75, 80, 90, 90, 120), XG_CONVOLVE_BY_WARPS);
  ck_assert_int_gt(run.results.count, 0);
}
END_TEST

START_TEST(warpgroups_take_all_that_tma_can_load) {
  convolution drawn = start_drawing(_i);
  int channels = PICK(8, 16, 16, 72);
  drawn.suits_tma = true;
  drawn.groups = seldom() ? 2 : 1;
  drawn.features = PICK(8, 24, 72);
  drawn.is_gradient = below(3) == 0;
  drawn.groups_batch |= drawn.is_gradient || drawn.rank == MOST_SPATIAL;
  if (drawn.is_gradient) {
    drawn.type = "bf16";
    drawn.input_order = FIRST_NAME_LAST;
    drawn.batch = channels;
    drawn.channels = PICK(2, 5);
  } else {
    drawn.input_order = SECOND_NAME_LAST;
    if (strcmp(drawn.type, "f32") == 0) drawn.kernel_order = FIRST_NAME_LAST;
    drawn.batch = channels * drawn.features > MOST_WEIGHTS ? 1 : PICK(2, 3, 7);
    drawn.channels = channels;
  }
  test_run run = run_on(drawn, 90, XG_CONVOLVE_BY_WARPGROUPS);
  if (run.plan->architecture == 90) ck_assert_int_eq(count_fusions(run.module, "convolution"), 0);
}
END_TEST

// The device's draw decides whether their taps are folded into their channels.
START_TEST(first_layers_match_the_reference) {
  convolution drawn = start_drawing(_i);
  drawn.suits_tma = drawn.has_many_taps = true;
  drawn.groups = 1;
  drawn.rank = PICK(1, 2, 2);
  drawn.features = PICK(24, 64);
  drawn.is_gradient = below(2);
  drawn.batch = PICK(1, 3, 4);
  drawn.channels = PICK(1, 3, 4);
  if (drawn.is_gradient) drawn.input_order = FIRST_NAME_LAST;
  ck_assert_int_gt(run_on(drawn, 90, XG_CONVOLVE_BY_WARPGROUPS).results.count, 0);
}
END_TEST

XG_TEST_SUITE(random_convolution, cases) {
  tcase_add_loop_test(cases, random_convolutions_match_the_reference, 0, SEEDS);
  tcase_add_loop_test(cases, warpgroups_take_all_that_tma_can_load, SEEDS, SEEDS + WARPGROUP_SEEDS);
  tcase_add_loop_test(cases, first_layers_match_the_reference, 0, FIRST_LAYER_SEEDS);
}
