// Autotuning on the simulator, with a clock that the tests control.
#include "api/compiler/tuning.h"

#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "api/client.h"
#include "gpu/target/tuning.h"

#define CONVOLUTION                                                       \
  "x = bf16[2,8,8,8] parameter(0) w = bf16[3,3,8,64] parameter(1)\n"      \
  "y = bf16[2,8,8,64] convolution(x, w), window={size=3x3 pad=1_1x1_1}, " \
  "dim_labels=b01f_01io->b01f\n"

static xg_device *device;
static int readings;

static void set_up(void) {
  device = open_simulator();
  readings = 0;
}

static void tear_down(void) {
  xg_device_close(device);
  ck_assert_int_eq(simulator_totals().live_allocations, 0);
}

static int64_t blocks_of(const xg_executable *executable) {
  return executable->contents.plan->kernels[0].blocks;
}

static double favours_few_blocks(const xg_executable *executable) {
  readings++;
  return (double)blocks_of(executable);
}

// Each side of a race wins in turn.
static double only_noise(const xg_executable *executable) {
  (void)executable;
  readings++;
  return readings % 4 < 2;
}

static xg_compile_options tuning_options(void) {
  xg_compile_options options = plain_options();
  options.flags |= XG_COMPILE_AUTOTUNE | XG_COMPILE_CACHE;
  options.cache_directory = scratch_path("cache");
  options.device = device;
  return options;
}

// Returns the blocks of the tuned kernel. Without a clock, it is not tuned.
static int64_t tuned_blocks(const char *text, xg_compile_options options,
                            xg_stand_in_clock *clock) {
  xg_compile_job job;
  xg_executable *executable = NULL;
  XG_ASSERT_OK(xg_compile_job_create(&test_arena, text, strlen(text), &options, &job));
  readings = 0;
  if (clock) XG_ASSERT_OK(xg_tune_job(&test_arena, &job, clock));
  XG_ASSERT_OK(xg_compile_afresh(&test_arena, &job, false, &executable));
  int64_t blocks = blocks_of(executable);
  xg_executable_destroy(executable);
  return blocks;
}

// NULL if there is none.
static const char *record_path(void) {
  glob_t found = {0};
  glob(scratch_path("cache/*.xgt"), 0, NULL, &found);
  const char *path = found.gl_pathc ? xg_arena_printf(&test_arena, "%s", found.gl_pathv[0]) : NULL;
  globfree(&found);
  return path;
}

START_TEST(keeps_the_fastest_candidate) {
  xg_compile_options options = tuning_options();
  int64_t blocks = tuned_blocks(CONVOLUTION, options, favours_few_blocks);
  ck_assert_int_gt(readings, 0);
  ck_assert_int_lt(blocks, tuned_blocks(CONVOLUTION, options, NULL));
  ck_assert_int_eq(tuned_blocks(CONVOLUTION, options, favours_few_blocks), blocks);
  ck_assert_int_eq(readings, 0);

  off_t length = (off_t)strlen(read_whole_file(record_path(), NULL));
  ck_assert_int_eq(truncate(record_path(), length - 2), 0);
  ck_assert_int_eq(tuned_blocks(CONVOLUTION, options, favours_few_blocks), blocks);
  ck_assert_int_gt(readings, 0);

  options.compute_capability = 80;
  tuned_blocks(CONVOLUTION, options, only_noise);
  ck_assert_int_gt(readings, 0);
}
END_TEST

START_TEST(noise_changes_nothing) {
  xg_compile_options options = tuning_options();
  options.flags &= ~(uint64_t)XG_COMPILE_CACHE;
  ck_assert_int_eq(tuned_blocks(CONVOLUTION, options, only_noise),
                   tuned_blocks(CONVOLUTION, options, NULL));
  ck_assert_ptr_null(record_path());
}
END_TEST

static xg_status count_calls(const xg_custom_call_frame *frame, void *calls) {
  ++*(int32_t *)calls;
  return xg_buffer_write(frame->results[0], calls, sizeof(int32_t), frame->stream);
}

START_TEST(a_candidate_that_disagrees_is_not_even_timed) {
  static const char text[] =
      CONVOLUTION "c = s32[] custom-call(), custom_call_target=\"count\"\n ROOT both = tuple(y, c)";
  int32_t calls = 0;
  XG_ASSERT_OK(xg_register_custom_call("count", count_calls, &calls));
  int64_t estimated = tuned_blocks(text, tuning_options(), NULL);
  ck_assert_int_eq(tuned_blocks(text, tuning_options(), favours_few_blocks), estimated);
  ck_assert_int_gt(calls, 1);
  ck_assert_int_eq(readings, 0);
  XG_ASSERT_OK(xg_register_custom_call("count", NULL, NULL));
}
END_TEST

static double always_a_tie(const xg_executable *executable) {
  (void)executable;
  readings++;
  return 1;
}

static const char *const models[] = {"bench/small/attention_bf16.hlo", "bench/small/lstm_scan.hlo",
                                     "bench/small/llama_decode_bf16.hlo"};

// A candidate that agrees loses two races, of two readings each.
START_TEST(the_candidates_of_other_passes_agree) {
  size_t size = 0;
  const char *text = read_whole_file(models[_i], &size);
  xg_compile_options options = tuning_options();
  options.disabled_passes = (const char *const[]){"persistent-loops", NULL};
  xg_compile_job job;
  XG_ASSERT_OK(xg_compile_job_create(&test_arena, text, size, &options, &job));
  XG_ASSERT_OK(xg_tune_job(&test_arena, &job, always_a_tie));
  const xg_tuning *tuning = job.compiler.target.tuning;
  int challengers = 0;
  for (int i = 0; i < tuning->choices.count; i++)
    challengers += tuning->choices.items[i]->count - 1;
  ck_assert_int_gt(challengers, 0);
  ck_assert_int_eq(readings, 4 * challengers);
}
END_TEST

START_TEST(the_simulator_is_never_timed) {
  xg_compile_options options = tuning_options();
  xg_executable *executable = NULL;
  XG_ASSERT_FAILS(xg_compile(CONVOLUTION, strlen(CONVOLUTION), &options, &executable),
                  "nothing can be timed");
  ck_assert_ptr_null(record_path());
}
END_TEST

XG_TEST_SUITE(tuning, cases) {
  tcase_add_checked_fixture(cases, set_up, tear_down);
  tcase_add_test(cases, keeps_the_fastest_candidate);
  tcase_add_test(cases, noise_changes_nothing);
  tcase_add_test(cases, a_candidate_that_disagrees_is_not_even_timed);
  tcase_add_loop_test(cases, the_candidates_of_other_passes_agree, 0, XG_LENGTH(models));
  tcase_add_test(cases, the_simulator_is_never_timed);
}
