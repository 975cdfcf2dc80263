// XLA:GPU's library calls, turned back into plain HLO. The verifier knows nothing about a custom
// call's operands or configuration, so each expander checks whatever it is about to index by.
#ifndef XG_CORE_PASSES_EXPAND_LIBRARY_LIBRARY_H
#define XG_CORE_PASSES_EXPAND_LIBRARY_LIBRARY_H

#include "core/files/json.h"
#include "core/passes/expand/expanders.h"

typedef struct {
  xg_computation *computation;
  const xg_instruction *call;
  const xg_core_context *context;
  // The expander adds the leading results. Any that follow are workspace, and become zeros.
  xg_instruction_vector results;
} xg_library_call;

typedef xg_status xg_library_expander(xg_library_call *site);

// NULL for anything but a custom call of XLA's own.
xg_library_expander *xg_find_library_expander(const xg_instruction *instruction);

xg_library_expander xg_expand_matmul_call, xg_expand_forward_convolution_call,
    xg_expand_input_gradient_call, xg_expand_filter_gradient_call, xg_expand_attention_call;
xg_library_expander xg_expand_triangular_call, xg_expand_cholesky_call, xg_expand_lu_call,
    xg_expand_permutation_call, xg_expand_qr_call, xg_expand_q_call, xg_expand_eigensystem_call,
    xg_expand_svd_call, xg_expand_jacobi_svd_call, xg_expand_q_product_call,
    xg_expand_tridiagonal_form_call, xg_expand_tridiagonal_solve_call,
    xg_expand_cholesky_update_call, xg_expand_symmetric_product_call;
xg_library_expander xg_expand_eig_call, xg_expand_packed_eig_call, xg_expand_schur_call,
    xg_expand_hessenberg_call, xg_expand_pivoted_qr_call;

// Checks that the call has from `least` to `most` operands, all arrays, and an array as first
// result.
xg_status xg_check_call_arrays(const xg_library_call *site, int least, int most);
// The part of a JSON backend_config under `key`, or all of it in dumps from before it had parts.
xg_status xg_read_configuration(const xg_library_call *site, const char *key,
                                const xg_json **out_part);
// What follows a key in a flat configuration, whether it is written in JSON or as MLIR attributes.
const char *xg_call_setting(const xg_library_call *site, const char *key);
bool xg_call_setting_is(const xg_library_call *site, const char *key, const char *value);
// Converts a value to the type of the next result, and adds it. Narrow types saturate.
xg_status xg_add_result(xg_library_call *site, xg_instruction *value);
// Leaves the next result as zeros.
xg_status xg_skip_result(xg_library_call *site);

#endif
