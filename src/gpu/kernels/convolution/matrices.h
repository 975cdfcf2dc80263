// The two matrices that the warps multiply. They exist only as index arithmetic in the
// fills, with zeros for the padding.
#ifndef XG_GPU_KERNELS_CONVOLUTION_MATRICES_H
#define XG_GPU_KERNELS_CONVOLUTION_MATRICES_H

#include "gpu/kernels/convolution/problem.h"
#include "gpu/kernels/tensor/tensor.h"
#include "gpu/kernels/tensor/tiling.h"

enum { XG_INPUT_MATRIX, XG_KERNEL_MATRIX, XG_MATRIX_COUNT };

// The order of rows, or of depths, is free. This one gives each thread *runs* of neighbouring
// positions in its lines of the input's tile, so that they share their address and most of their
// bounds checks. A run of one is the plain order.
typedef struct {
  int64_t run, lines_per_pass;
} xg_interleaving;

typedef struct {
  const xg_instruction *hero;
  const xg_convolution_problem *problem;
  const xg_tiling *tiling;
  bool keeps_row_order;

  // What xg_lay_out_operands chooses.
  bool is_column_major[XG_MATRIX_COUNT];
  xg_interleaving rows, depth;
} xg_operand_layout;

// Also says how often each element of the operands is evaluated. Fails if the section's producers
// would stand in the way of plain copies.
bool xg_lay_out_operands(xg_section *section, xg_operand_layout *layout, double *out_reads);

typedef struct {
  const xg_operand_layout *layout;
  xg_convolution_part part;
} xg_implicit_product;

// The input's may have more rows than the problem. Their results lie past the output.
xg_matrix xg_matrix_of(const xg_implicit_product *product, int operand);
xg_index xg_row_digits(xg_algebra *algebra, const xg_implicit_product *product, xg_expression row);

// A phase may leave out the steps of the taps that it lacks. These say how many it keeps, and which
// among all steps one of those is.
xg_value xg_count_steps(xg_elemental *emitter, const xg_implicit_product *product);
xg_expression xg_renumber_step(xg_elemental *emitter, const xg_implicit_product *product,
                               xg_expression kept);

#endif
