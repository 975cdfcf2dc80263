// What the tests of random modules share.
#ifndef XG_TESTS_RANDOM_CHECKING_H
#define XG_TESTS_RANDOM_CHECKING_H

#include "random/generator/generator.h"
#include "support/test.h"

// By the generator's bounds. `subject` says how the results came about.
void check_bounds(const random_program *program, xg_literal_vector actual,
                  xg_literal_vector expected, const char *subject);
// By those, and as --check would.
void check_results(const random_program *program, xg_literal_vector actual,
                   xg_literal_vector expected, bool allows_tf32, const char *subject);

// The test's number is its seed: one of the first few, or of XLA_GPU_TEST_SEEDS=FIRST-LAST.
void add_seeded_test(TCase *cases, const TTest *test, int usual_count);

#endif
