#include "support/reference.h"

#include <string.h>

#include "core/passes/pass.h"
#include "core/text/parser.h"

xg_module *parse_text(const char *text) {
  xg_module *module = NULL;
  XG_ASSERT_OK(xg_module_parse(&test_arena, text, strlen(text), (xg_parse_options){0}, &module));
  return module;
}

xg_literal_vector random_arguments(const xg_module *module, uint64_t seed) {
  xg_literal_vector arguments = {0};
  XG_ASSERT_OK(xg_random_arguments(&test_arena, module->entry, seed, &arguments));
  return arguments;
}

static const xg_module *evaluable(const xg_module *module) {
  xg_module *plain = xg_module_clone(&test_arena, module);
  XG_ASSERT_OK(xg_expand_opaque_operations(plain, NULL));
  return plain;
}

xg_literal_vector evaluate_module(const xg_module *module, xg_literal_vector arguments) {
  xg_literal_vector results = {0};
  XG_ASSERT_OK(xg_evaluate(&test_arena, evaluable(module)->entry, arguments.items, &results));
  return results;
}

xg_literal_vector evaluate_text(const char *text, uint64_t seed) {
  const xg_module *module = parse_text(text);
  return evaluate_module(module, random_arguments(module, seed));
}

void assert_only_rounding_differs(xg_literal_vector actual, xg_literal_vector expected,
                                  xg_checked_run run, const char *subject) {
  ck_assert_int_eq(actual.count, expected.count);
  run.module = evaluable(run.module);
  xg_verdict verdict = xg_judge_results(&run, actual, expected);
  ck_assert_msg(!verdict.differences.length, "%.900s%.3000s", verdict.differences.data, subject);
  xg_verdict_release(&verdict);
}

void assert_results_agree(xg_literal_vector actual, xg_literal_vector expected, double tolerance,
                          const char *subject) {
  ck_assert_int_eq(actual.count, expected.count);
  for (int i = 0; i < expected.count; i++) {
    xg_text difference = {0};
    bool agrees = xg_literals_agree(&actual.items[i], &expected.items[i],
                                    (xg_tolerance){.least = tolerance}, &difference);
    ck_assert_msg(agrees, "result %d: %s\n%.3000s", i, xg_text_string(&difference), subject);
  }
}
