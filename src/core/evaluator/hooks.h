// Evaluating a module in other arithmetic than its own.
#ifndef XG_CORE_EVALUATOR_HOOKS_H
#define XG_CORE_EVALUATOR_HOOKS_H

#include "core/evaluator/operations/operations.h"

// Either function may be NULL.
typedef struct {
  // Runs each operation. With it, every array is held in its widest type, arguments and results
  // too, and nothing is rounded to the instruction's own type unless this does it.
  xg_status (*operate)(void *context, xg_operation_evaluator *operation,
                       const xg_evaluation *evaluation);
  // Whether a loop whose condition holds may make this trip. The first is 1.
  bool (*allows_trip)(void *context, const xg_instruction *loop, int64_t trip);
  void *context;
} xg_evaluator_hooks;

// Integers and predicates stay as they are.
static inline xg_type xg_widest_type(xg_type type) {
  return xg_is_float(type) ? XG_F64 : xg_is_complex(type) ? XG_C128 : type;
}

xg_status xg_evaluate_with_hooks(xg_arena *arena, const xg_computation *computation,
                                 const xg_literal *arguments, xg_evaluator_hooks hooks,
                                 xg_literal_vector *out_results);

#endif
