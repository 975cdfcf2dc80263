// The second reference: the module in double precision, with noise wherever a device may round.
#ifndef XG_CORE_EVALUATOR_CHECKING_PERTURBATION_H
#define XG_CORE_EVALUATOR_CHECKING_PERTURBATION_H

#include "core/base/map.h"
#include "core/evaluator/checking/checking.h"

typedef struct {
  xg_module *module;
  bool allows_tf32;
  xg_map hidden_roundings;  // By dot.
  xg_literal *wide_arguments;
  xg_map trip_counts;  // By loop: the most that the reference made.
  int evaluations;     // So far.
  uint64_t seed;       // Of the current one.
} xg_perturbation;

// Runs the plain reference, and appends its results.
xg_status xg_perturbation_begin(xg_arena *arena, const xg_checked_run *run,
                                xg_perturbation *out_perturbation,
                                xg_literal_vector *out_reference);
// Each call draws other noise. The results are in their widest types.
xg_status xg_evaluate_perturbed(xg_arena *arena, xg_perturbation *perturbation,
                                xg_literal_vector *out_results);

#endif
