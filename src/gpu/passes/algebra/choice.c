// Which factorizations core leaves to this folder's passes. It expands the others into loops.
#include "gpu/cost/factorization.h"
#include "gpu/kernels/algebra/config.h"
#include "gpu/passes/algebra/elements.h"
#include "gpu/passes/passes.h"

// A cholesky that is not kept is offered again, as a call.
static bool is_small(const xg_instruction *instruction) {
  xg_factorization problem = {.routine = XG_LAPACK_CHOLESKY};
  const xg_shape *shape = instruction->shape;
  if (instruction->opcode == XG_OPCODE_CHOLESKY)
    problem.rows = problem.columns = shape->dimensions[shape->rank - 1];
  else if (!xg_match_lapack_call(instruction, &problem))
    return false;
  return xg_is_small_factorization(&problem);
}

bool xg_keeps_factorization(const xg_target *target, const xg_pass_options *options,
                            bool has_kernels, const xg_instruction *instruction) {
  if (has_kernels && !xg_is_pass_disabled(options, XG_SMALL_MATRICES_PASS) && is_small(instruction))
    return instruction->opcode != XG_OPCODE_CHOLESKY;
  if (has_kernels && !xg_is_pass_disabled(options, XG_BLOCK_MATRICES_PASS) &&
      xg_fits_block_matrices(target, instruction))
    return true;
  xg_factorization problem;
  return !xg_is_pass_disabled(options, XG_CUSOLVER_PASS) &&
         xg_match_lapack_call(instruction, &problem) && xg_prefers_cusolver(target, &problem);
}
