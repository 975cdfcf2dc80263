#include "random/checking.h"

#include <string.h>

#include "support/reference.h"

static const char *find_difference(xg_literal actual, xg_literal expected, accuracy allowed) {
  xg_text difference = {0};
  xg_tolerance tolerance = {.is_explicit = true, .absolute = allowed.error};
  size_t bytes = (size_t)xg_shape_bytes(expected.shape);
  const char *found = NULL;
  if (!xg_literals_agree(&actual, &expected, tolerance, &difference))
    found = xg_arena_printf(&test_arena, "%s", xg_text_string(&difference));
  else if (allowed.is_bitwise && bytes && memcmp(actual.data, expected.data, bytes) != 0)
    found = "the sign of a zero, or the bits of a NaN, differ";
  xg_text_release(&difference);
  return found;
}

void check_bounds(const random_program *program, xg_literal_vector actual,
                  xg_literal_vector expected, const char *subject) {
  ck_assert_int_eq(actual.count, expected.count);
  for (int i = 0; i < expected.count; i++) {
    const char *difference =
        find_difference(actual.items[i], expected.items[i], program->results.items[i]);
    ck_assert_msg(!difference, "%s: result %d: %s", subject, i, difference);
  }
}

void check_results(const random_program *program, xg_literal_vector actual,
                   xg_literal_vector expected, bool allows_tf32, const char *subject) {
  check_bounds(program, actual, expected, subject);
  // The generator bounds whole arrays, by the worst case. This judges each element by itself.
  xg_checked_run checked = {program->module, &program->arguments, .allows_tf32 = allows_tf32};
  assert_only_rounding_differs(actual, expected, checked, subject);
}

void add_seeded_test(TCase *cases, const TTest *test, int usual_count) {
  const char *range = getenv("XLA_GPU_TEST_SEEDS");
  long first = 0, last = usual_count - 1;
  if (range) {
    char *rest;
    first = strtol(range, &rest, 10);
    last = *rest == '-' ? strtol(rest + 1, NULL, 10) : first;
  }
  tcase_add_loop_test(cases, test, (int)first, (int)last + 1);
}
