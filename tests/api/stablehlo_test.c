// StableHLO through the public API: what is saved, and what the cache takes for the same program.
#include <string.h>

#include "api/client.h"

// sum_and_product, written on the given line, beside a constant of `size` bytes that nothing uses.
static const char *make_program(int line, size_t size) {
  char *digits = memset(xg_arena_allocate(&test_arena, 2 * size + 1), '1', 2 * size);
  return xg_arena_printf(
      &test_arena,
      "func.func @main(%%x: tensor<4xf32> {tf.aliasing_output = 0}, %%y: tensor<4xf32>) {"
      "  %%table = stablehlo.constant dense<\"0x%s\"> : tensor<%zuxi8>"
      "  %%sum = stablehlo.add %%x, %%y : tensor<4xf32> loc(\"add\"(\"model.py\":%d:1))"
      "  %%product = stablehlo.multiply %%x, %%y : tensor<4xf32>"
      "  return %%sum, %%product : tensor<4xf32>, tensor<4xf32> }",
      digits, size, line);
}

START_TEST(a_saved_executable_compiles_again) {
  bool has_large_constant = _i;
  xg_executable *first =
      compile_with(make_program(1, has_large_constant ? 20000 : 2), plain_options());
  assert_computes_sum_and_product(first);
  void *bytes = NULL;
  size_t size = 0;
  XG_ASSERT_OK(xg_executable_serialize(first, &bytes, &size));
  ck_assert_int_eq(memmem(bytes, size, "HloModule", strlen("HloModule")) == NULL,
                   has_large_constant);
  xg_compile_options options = plain_options();
  xg_executable *second = NULL;
  XG_ASSERT_OK(xg_compile(bytes, size, &options, &second));
  assert_computes_sum_and_product(second);
  xg_free(bytes);
  xg_executable_destroy(first);
  xg_executable_destroy(second);
}
END_TEST

START_TEST(moving_a_line_keeps_the_cached_executable) {
  xg_compile_options options = plain_options();
  options.flags |= XG_COMPILE_CACHE;
  options.cache_directory = scratch_path("cache");
  for (int line = 1; line <= 2; line++) {
    xg_executable *executable = compile_with(make_program(line, 2), options);
    ck_assert_int_eq(describe(executable).from_cache, line == 2);
    xg_executable_destroy(executable);
  }
}
END_TEST

XG_TEST_SUITE(stablehlo_input, cases) {
  tcase_add_loop_test(cases, a_saved_executable_compiles_again, 0, 2);
  tcase_add_test(cases, moving_a_line_keeps_the_cached_executable);
}
