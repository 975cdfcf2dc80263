// What checking a module against the reference needs: arguments, and a verdict on its results.
#ifndef XG_CORE_EVALUATOR_CHECKING_CHECKING_H
#define XG_CORE_EVALUATOR_CHECKING_CHECKING_H

#include "core/evaluator/evaluator.h"
#include "core/literal/comparison.h"

// Appends one array for each of xg_argument_shapes. The values keep the promises that the module
// makes of them (unique or sorted indices), and where they can, keep its results meaningful:
// indices in range, logarithms of positive numbers, matrices that can be factored.
xg_status xg_random_arguments(xg_arena *arena, const xg_computation *computation, uint64_t seed,
                              xg_literal_vector *out_arguments);
// For a sampled run. The keys of a long sort fit, and a network's weights, slow to draw, do not.
enum { XG_SAMPLED_ARGUMENT_BYTES = 80 << 20 };
// As xg_random_arguments, but past a budget of bytes, large arrays other than indices have no data.
xg_status xg_random_arguments_within(xg_arena *arena, const xg_computation *computation,
                                     uint64_t seed, int64_t budget,
                                     xg_literal_vector *out_arguments);

// For each result, the tolerance of the narrowest arithmetic that it depends on. `allows_tf32`
// counts TF32 for f32 products that do not forbid it.
const double *xg_result_tolerances(xg_arena *arena, const xg_module *module, bool allows_tf32);

// How some results came about.
typedef struct {
  const xg_module *module;  // With its opaque operations expanded.
  // NULL if they are unknown, or if the reference would take too long. Only xg_result_tolerances is
  // then left to judge by, which is much coarser.
  const xg_literal_vector *arguments;
  bool allows_tf32;
  const xg_tolerance *tolerance;  // If set, it alone decides.
} xg_checked_run;

// Both are whole lines. The results agree if there are no differences, and then the remarks say
// what that rests on, and where it means little.
typedef struct {
  xg_text differences, remarks;
} xg_verdict;

// Whether rounding explains every difference between two lists of the module's results. Neither
// need be the reference's. The caller releases the verdict.
xg_verdict xg_judge_results(const xg_checked_run *run, xg_literal_vector actual,
                            xg_literal_vector expected);
void xg_verdict_release(xg_verdict *verdict);

#endif
