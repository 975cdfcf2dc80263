// Makes heroes of the factorizations and solves whose matrices fit shared memory.
#include "core/ir/lapack_call.h"
#include "core/passes/pipeline.h"
#include "core/passes/toolkit.h"
#include "gpu/kernels/algebra/config.h"
#include "gpu/passes/passes.h"

static xg_instruction *transposed(xg_computation *computation, xg_instruction *matrices) {
  return xg_build_transpose(computation, matrices, XG_LIST(0, 2, 1));
}

// The transposes outside the hero cancel those that core put around the call.
static xg_instruction *wrap_call(xg_computation *computation, const xg_instruction *call,
                                 const xg_factorization *problem) {
  xg_computation *body = xg_computation_create(computation->module, XG_BLOCK_MATRICES);
  xg_instruction *operands[] = {transposed(computation, call->operands[0]),
                                call->operands[call->operand_count - 1]};
  xg_lapack_arrays arrays = {{transposed(body, xg_build_parameter(body, operands[0]->shape))}};
  bool forms_q = problem->routine == XG_LAPACK_Q;
  if (forms_q) arrays.at[XG_ARRAY_VALUES] = xg_build_parameter(body, operands[1]->shape);
  arrays = xg_build_lapack_results(body, problem, xg_build_lapack_call(body, problem, arrays));
  xg_lapack_array steps = problem->routine == XG_LAPACK_LU ? XG_ARRAY_PIVOTS : XG_ARRAY_VALUES;
  body->root = transposed(body, arrays.at[XG_ARRAY_MATRIX]);
  if (!forms_q) body->root = xg_build_tuple(body, XG_OPERANDS(body->root, arrays.at[steps]));
  xg_remove_dead_instructions(body);

  xg_instruction *hero = xg_build_fusion(computation, body, operands,
                                         (xg_fusion_attributes){.family = XG_BLOCK_MATRICES});
  arrays.at[XG_ARRAY_MATRIX] = transposed(computation, xg_build_result(computation, hero, 0));
  if (!forms_q) arrays.at[steps] = xg_build_result(computation, hero, 1);
  arrays.at[XG_ARRAY_STATUS] = xg_build_zeros(computation, arrays.at[XG_ARRAY_STATUS]->shape);
  return xg_build_lapack_tuple(computation, problem, arrays);
}

static xg_instruction *give_to_blocks(xg_computation *computation, xg_instruction *instruction,
                                      void *target) {
  if (!xg_fits_block_matrices(target, instruction)) return NULL;
  xg_factorization problem;
  if (xg_match_lapack_call(instruction, &problem))
    return wrap_call(computation, instruction, &problem);
  return xg_build_hero(computation, instruction,
                       (xg_fusion_attributes){.family = XG_BLOCK_MATRICES});
}

xg_status xg_factor_within_blocks(xg_module *module, void *target) {
  if (!xg_rewrite_control_computations(module, give_to_blocks, target)) return XG_OK;
  XG_TRY(xg_flatten_tuples(module, NULL));
  return xg_simplify(module, NULL);
}
