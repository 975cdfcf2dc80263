// Transforms and solves against the reference. Random spectra are not Hermitian, as cuFFT wants.
#include "support/run.h"

static const struct {
  const char *input, *output, *type, *lengths;
} transforms[] = {
    {"c64[3,12]", "c64[3,12]", "FFT", "12"},
    {"c64[2,5,6]", "c64[2,5,6]", "IFFT", "5,6"},
    {"c128[3,4,5]", "c128[3,4,5]", "IFFT", "3,4,5"},
    {"f32[3,9]", "c64[3,5]", "RFFT", "9"},
    {"f64[2,4,6]", "c128[2,4,4]", "RFFT", "4,6"},
    {"c64[3,5]", "f32[3,8]", "IRFFT", "8"},
    {"c64[3,5]", "f32[3,9]", "IRFFT", "9"},
    {"c64[3,2]", "f32[3,2]", "IRFFT", "2"},
    {"c64[2,5,4]", "f32[2,5,6]", "IRFFT", "5,6"},
    {"c128[4,3,3]", "f64[4,3,5]", "IRFFT", "4,3,5"},
};

START_TEST(transforms_match_the_reference) {
  const char *text = xg_arena_printf(
      &test_arena, "x = %s parameter(0)  y = %s fft(x), fft_type=%s, fft_length={%s}",
      transforms[_i].input, transforms[_i].output, transforms[_i].type, transforms[_i].lengths);
  ck_assert_int_eq(count_steps(&run_text(text, (test_options){.runs = 2}).plan->main, XG_STEP_FFT),
                   1);
}
END_TEST

// In a thread, in a block with a thread for each system or for each unknown, and by cuBLAS.
static const struct {
  const char *type;
  int order, systems, heroes, calls;
} solves[] = {{"c128", 4, 3, 0, 0}, {"f64", 9, 4, 1, 0}, {"f32", 17, 2, 1, 0}, {"c64", 9, 3, 0, 1}};

START_TEST(solves_match_the_reference) {
  static const char *const operations[] = {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"};
  int form = _i / XG_LENGTH(solves), row = _i % XG_LENGTH(solves), order = solves[row].order;
  bool left_side = form % 2, lower = form / 2 % 2, unit_diagonal = form % 5 == 0;
  const char *text = xg_arena_printf(
      &test_arena,
      "a = %s[2,%d,%d] parameter(0)  b = %s[2,%d,%d] parameter(1)\n"
      "x = triangular-solve(a, b), left_side=%s, lower=%s, unit_diagonal=%s, transpose_a=%s",
      solves[row].type, order, order, solves[row].type, left_side ? order : solves[row].systems,
      left_side ? solves[row].systems : order, left_side ? "true" : "false",
      lower ? "true" : "false", unit_diagonal ? "true" : "false", operations[form / 4]);
  test_run run = run_text(text, (test_options){0});
  ck_assert_int_eq(count_fusions(run.module, "block_matrix"), solves[row].heroes);
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_SOLVE), solves[row].calls);
}
END_TEST

XG_TEST_SUITE(library_transforms, cases) {
  tcase_add_loop_test(cases, transforms_match_the_reference, 0, XG_LENGTH(transforms));
  tcase_add_loop_test(cases, solves_match_the_reference, 0, 12 * XG_LENGTH(solves));
}
