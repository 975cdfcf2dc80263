// Calls of LAPACK's routines, by the host's own, in the precision in which the operands are held.
#include "core/evaluator/operations/operations.h"
#include "core/evaluator/view.h"
#include "core/ir/lapack_call.h"
#include "core/lapack/host.h"

xg_status xg_evaluate_lapack_call(const xg_evaluation *evaluation) {
  xg_factorization problem;
  if (!xg_match_lapack_call(evaluation->instruction, &problem)) XG_UNREACHABLE();
  problem.is_double = xg_component_type(evaluation->operands->shape->type) == XG_F64;
  xg_literal arrays[XG_ARRAY_COUNT] = {0};
  void *addresses[XG_ARRAY_COUNT] = {0};
  for (int i = 0; i < XG_ARRAY_COUNT; i++) {
    if (xg_array_use_of(&problem, i).bytes == 0) continue;
    const xg_shape *shape = xg_lapack_array_shape(evaluation->scratch, &problem, i);
    XG_TRY(xg_literal_allocate(evaluation->scratch, shape, &arrays[i]));
    addresses[i] = arrays[i].data;
    int operand = xg_lapack_operand(&problem, i);
    if (operand >= 0) xg_copy_converted(&arrays[i], &evaluation->operands[operand]);
  }
  XG_TRY(xg_factor_on_host(&problem, addresses));
  for (int i = 0; i < XG_ARRAY_COUNT; i++) {
    int result = xg_lapack_result(&problem, i);
    if (result >= 0) xg_copy_converted(&evaluation->results[result], &arrays[i]);
  }
  return XG_OK;
}
