// A call of linear algebra, whose arrays all begin with the same batch dimensions. Those are joined
// into one on the way in, and split again on the way out.
#ifndef XG_CORE_PASSES_EXPAND_LIBRARY_BATCHES_H
#define XG_CORE_PASSES_EXPAND_LIBRARY_BATCHES_H

#include "core/passes/expand/factorizations/solver.h"
#include "core/passes/expand/library/library.h"

typedef struct {
  xg_library_call *site;
  xg_list batch;
  xg_instruction *first;  // The first operand, so joined.
} xg_batched_call;

xg_status xg_open_batch(xg_library_call *site, int operand_count, int inner_rank,
                        xg_batched_call *out_call);
// These two also widen narrow floats.
xg_status xg_open_matrices(xg_library_call *site, int operand_count, xg_batched_call *out_call);
xg_status xg_open_square_matrices(xg_library_call *site, int operand_count,
                                  xg_batched_call *out_call);
// Another operand, joined likewise, which must have the first one's type and batch dimensions.
xg_status xg_join_operand(const xg_batched_call *call, int index, int inner_rank,
                          xg_instruction **out_joined);
xg_status xg_add_batched(const xg_batched_call *call, xg_instruction *array);

// The results are then left as zeros.
static inline bool xg_is_empty_batch(const xg_batched_call *call) {
  return xg_is_empty_array(call->first->shape);
}

static inline xg_solver xg_solver_of(const xg_library_call *site) {
  return (xg_solver){site->computation, site->context};
}

// LAPACK's options are letters, printed as their codes.
static inline bool xg_letter_is(const xg_library_call *site, const char *key, char letter) {
  return strtol(xg_call_setting(site, key), NULL, 10) == letter;
}

#endif
