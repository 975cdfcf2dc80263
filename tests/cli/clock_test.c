// The simulator's clock against a sample of what an H200 measured, and as the command shows it.
#include <math.h>
#include <string.h>

#include "support/scratch.h"

static const char *run_with_clock(const char *model, const char *arguments) {
  const char *printed = scratch_path("printed");
  int ending = system(xg_arena_printf(  // NOLINT(cert-env33-c): the commands are this file's.
      &test_arena, "XLA_GPU_SIM_MODEL='%s' '%s' --device=sim --no-cache %s >'%s' 2>&1", model,
      build_product("xla-gpu-run"), arguments, printed));
  ck_assert_int_ne(ending, -1);
  return read_whole_file(printed, NULL);
}

static void assert_contains(const char *text, const char *fragment) {
  ck_assert_msg(strstr(text, fragment), "\"%s\" is not in:\n%.2000s", fragment, text);
}

static double number_after(const char *text, const char *key) {
  const char *quoted = xg_arena_printf(&test_arena, "\"%s\":", key);
  assert_contains(text, quoted);
  return strtod(strstr(text, quoted) + strlen(quoted), NULL);
}

static void assert_within(double predicted, double measured, double factor) {
  ck_assert_msg(fmax(predicted / measured, measured / predicted) <= factor,
                "predicted %g, but measured %g", predicted, measured);
}

// Release 1.0.0's executables, with the median span of a run, and Nsight Compute's count of
// instructions for the first kernel, where there is one.
static const struct {
  const char *name;
  double microseconds, instructions;
  int registers;
  const char *bound;
} measured[] = {
    {"softmax", 131.46, 0, 32, "memory"},
    {"batchnorm_relu", 180.16, 31841552, 32, "memory"},
    {"dropout_residual", 62.59, 46792704, 0, "logic"},
    {"embedding_grad", 196.03, 3618516, 0, NULL},
    {"kmeans_step", 348.57, 154641224, 0, NULL},
    {"layernorm_grad", 77.41, 39677840, 0, NULL},
    {"lstm_scan", 1850.17, 462675, 0, NULL},
    {"cumsum", 257.63, 32320785, 48, NULL},
    {"packed_int4_decode", 18.3, 0, 0, NULL},
};

// These are among the nine in ten of the measured runs that are within 1.25.
START_TEST(predicts_what_was_measured) {
  const char *statistics = run_with_clock(
      "h200", xg_arena_printf(&test_arena, "tests/data/clock/%s.xge --bench --sample=8 --stats=-",
                              measured[_i].name));
  assert_within(1e3 * number_after(statistics, "predicted_ms"), measured[_i].microseconds, 1.25);
  if (measured[_i].instructions)
    assert_within(number_after(statistics, "instructions"), measured[_i].instructions, 1.25);
  if (measured[_i].registers)  // Another version of ptxas may differ a little.
    assert_within(number_after(statistics, "registers"), measured[_i].registers, 1.3);
  if (measured[_i].bound)
    assert_contains(statistics, xg_arena_printf(&test_arena, "\"%s\"", measured[_i].bound));
}
END_TEST

static const char *write_text(const char *name, const char *text) {
  return write_scratch(name, text, strlen(text));
}

static const char product[] =
    "x = bf16[8,256] parameter(0) w = bf16[256,256] parameter(1)\n"
    "y = bf16[8,256] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n";
static const char endless_loop[] =
    "c { x = u32[99999] parameter(0) ROOT y = pred[] constant(true) }\n"
    "b { x = u32[99999] parameter(0) ROOT y = reverse(x), dimensions={0} }\n"
    "ENTRY main { x = u32[99999] parameter(0) ROOT y = u32[99999] while(x), condition=c, body=b }";

static const struct {
  const char *module, *flags, *fragment;
} uses[] = {
    {product, "--bench", "predicted by the simulator's clock for the H200, not measured"},
    {product, "--bench --check", "results match"},
    {product, "--trace=-", "predicted, not measured on a GPU"},
    {product, "--compare-fusion", "Run times are predicted"},
    {product, "--report=- --sample=2", "\"predicted_for\""},
    {product, "--autotune --bench --sample=2", "--autotune: the times are predicted"},
    {product, "--arch=sm_80 --bench", "the H200 is an sm_90, but the simulator is to be an sm_80"},
    {endless_loop, "--bench --sample=2 --disable-pass=resident-loops", "(predicted)"},
};

START_TEST(says_that_times_are_predicted) {
  const char *module = write_text("module.hlo", uses[_i].module);
  assert_contains(
      run_with_clock("h200", xg_arena_printf(&test_arena, "'%s' %s", module, uses[_i].flags)),
      uses[_i].fragment);
}
END_TEST

START_TEST(a_file_describes_another_gpu) {
  const char *model = write_text("model", "name Slow\n\n# Half.\nmemory_bandwidth 2320 GB/s\n");
  const char *statistics =
      run_with_clock(model, "tests/data/clock/softmax.xge --bench --sample=8 --stats=-");
  assert_contains(statistics, "\"Slow\"");
  assert_within(1e3 * number_after(statistics, "predicted_ms"), 2 * measured[0].microseconds, 1.1);
}
END_TEST

static const struct {
  const char *text, *fragment;
} bad_models[] = {
    {"frequency 1\nspeed 3\n", "line 2: there is no parameter speed"},
    {"frequency\n", "frequency has no value"},
    {"frequency 0\n", "frequency must be a number from"},
    {"frequency 2GHz\n", "not 2GHz"},
    {"l2_lost_bytes 5\n", "l2_lost_bytes must be more than"},
    {NULL, "neither h200 nor a file"},
};

START_TEST(refuses_a_bad_model) {
  const char *text = bad_models[_i].text, *model = text ? write_text("model", text) : "h2000";
  assert_contains(run_with_clock(model, "tests/data/clock/softmax.xge --bench --sample=1"),
                  bad_models[_i].fragment);
}
END_TEST

XG_TEST_SUITE(clock, cases) {
  tcase_add_loop_test(cases, predicts_what_was_measured, 0, XG_LENGTH(measured));
  tcase_add_loop_test(cases, says_that_times_are_predicted, 0, XG_LENGTH(uses));
  tcase_add_test(cases, a_file_describes_another_gpu);
  tcase_add_loop_test(cases, refuses_a_bad_model, 0, XG_LENGTH(bad_models));
}
