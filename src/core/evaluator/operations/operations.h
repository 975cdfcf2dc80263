// The operations that compute arrays from arrays. Each fills results that are already allocated.
#ifndef XG_CORE_EVALUATOR_OPERATIONS_OPERATIONS_H
#define XG_CORE_EVALUATOR_OPERATIONS_OPERATIONS_H

#include "core/ir/graph.h"
#include "core/literal/element.h"

typedef struct {
  const xg_instruction *instruction;
  const xg_literal *operands;
  // At least one is not empty. They start as zeros, except that those of a scatter or an update
  // start as the operands that they replace, whose data must then not be read.
  const xg_literal *results;
  int result_count;
  xg_arena *scratch;  // Released when the operation ends.
} xg_evaluation;

typedef xg_status xg_operation_evaluator(const xg_evaluation *evaluation);

xg_operation_evaluator xg_evaluate_elementwise, xg_evaluate_map;
xg_operation_evaluator xg_evaluate_iota, xg_evaluate_broadcast, xg_evaluate_transpose,
    xg_evaluate_reverse, xg_evaluate_slice, xg_evaluate_dynamic_slice,
    xg_evaluate_dynamic_update_slice, xg_evaluate_concatenate, xg_evaluate_pad, xg_evaluate_bitcast,
    xg_evaluate_bitcast_convert, xg_evaluate_dimension_size;
xg_operation_evaluator xg_evaluate_gather, xg_evaluate_scatter;
xg_operation_evaluator xg_evaluate_reduce, xg_evaluate_reduce_window, xg_evaluate_scan,
    xg_evaluate_select_and_scatter;
xg_operation_evaluator xg_evaluate_sort, xg_evaluate_topk;
xg_operation_evaluator xg_evaluate_dot, xg_evaluate_convolution;
xg_operation_evaluator xg_evaluate_triangular_solve, xg_evaluate_cholesky, xg_evaluate_fft;
xg_operation_evaluator xg_evaluate_lapack_call;
xg_operation_evaluator xg_evaluate_batch_norm, xg_evaluate_batch_norm_grad;

// An elementwise instruction at one index. The result is not yet narrowed to its type.
xg_element xg_compute_element(const xg_instruction *instruction, const xg_element *operands);
xg_element xg_compute_complex(const xg_instruction *instruction, const xg_element *operands);
// Negative, zero or positive. Floats are in their total order.
int xg_order_elements(xg_type type, xg_element left, xg_element right);

#endif
