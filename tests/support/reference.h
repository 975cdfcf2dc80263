// Modules and their reference results, for tests. Everything lives in `test_arena`, and any
// failure fails the test.
#ifndef XG_TESTS_SUPPORT_REFERENCE_H
#define XG_TESTS_SUPPORT_REFERENCE_H

#include "core/evaluator/checking/checking.h"
#include "core/literal/comparison.h"
#include "support/test.h"

xg_module *parse_text(const char *text);
xg_literal_vector random_arguments(const xg_module *module, uint64_t seed);
// Leaves the module as it is.
xg_literal_vector evaluate_module(const xg_module *module, xg_literal_vector arguments);
// On the random arguments of that seed.
xg_literal_vector evaluate_text(const char *text, uint64_t seed);

// Judges two lists of a module's results as --check does. `subject` names the case.
void assert_only_rounding_differs(xg_literal_vector actual, xg_literal_vector expected,
                                  xg_checked_run run, const char *subject);
// By a fixed tolerance, which applies where it is looser than a result's own type's.
void assert_results_agree(xg_literal_vector actual, xg_literal_vector expected, double tolerance,
                          const char *subject);

#endif
