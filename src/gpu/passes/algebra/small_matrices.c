// Writes out the factorizations and triangular solves of small matrices as elementwise arithmetic
// over the batch. That fuses with its neighbours, and the stack family gives a thread each matrix.
#include "core/passes/expand/expanders.h"
#include "core/passes/expand/factorizations/matrices.h"
#include "core/passes/pipeline.h"
#include "gpu/passes/algebra/elements.h"
#include "gpu/passes/passes.h"

// As large as the factors that are written out. A larger solve would have nothing to fuse with.
enum { LARGEST_ORDER = 8 };

// One coefficient of op(A) for each matrix, beside every element of a row of right-hand sides.
static xg_instruction *build_coefficient(xg_computation *computation, const xg_instruction *solve,
                                         int row, int column, xg_list sizes) {
  xg_instruction *value = solve->operands[0];
  int batch_rank = value->shape->rank - 2;
  value = xg_build_unstacked(computation, value, batch_rank, row);
  value = xg_build_unstacked(computation, value, batch_rank, column);
  if (solve->attributes.triangular.transpose_a == XG_ADJOINT)
    value = xg_build_conjugate(computation, value);
  value = xg_build_convert(computation, value, xg_working_type(xg_type_of(value)));
  return xg_build_broadcast(computation, value, sizes,
                            xg_list_range(xg_arena_of(computation), 0, batch_rank));
}

// X op(A) = B is solved as op(A)' X' = B'.
static xg_instruction *substitute(xg_computation *computation, const xg_instruction *solve) {
  xg_triangular_attributes options = solve->attributes.triangular;
  int dimension = solve->shape->rank - (options.left_side ? 2 : 1);
  int order = (int)solve->shape->dimensions[dimension];
  bool is_transposed = (options.transpose_a != XG_NO_TRANSPOSE) == options.left_side;
  bool descends = options.lower != is_transposed;
  xg_instruction *sides =
      xg_build_convert(computation, solve->operands[1], xg_working_type(xg_type_of(solve)));
  xg_instruction *unknowns[LARGEST_ORDER];
  for (int step = 0; step < order; step++) {
    int row = descends ? step : order - 1 - step;
    unknowns[row] = xg_build_unstacked(computation, sides, dimension, row);
    for (int earlier = 0; earlier <= step - options.unit_diagonal; earlier++) {
      int column = descends ? earlier : order - 1 - earlier;
      xg_formula formula = xg_formula_like(computation, unknowns[row]);
      xg_formula_bind(&formula, "rest", unknowns[row]);
      xg_formula_bind(&formula, "x", unknowns[column]);
      xg_formula_bind(&formula, "a",
                      build_coefficient(computation, solve, is_transposed ? column : row,
                                        is_transposed ? row : column, xg_sizes_of(unknowns[row])));
      unknowns[row] = xg_formula_build(&formula, column == row ? "rest / a" : "rest - a * x");
    }
  }
  return xg_build_convert(computation, xg_build_stack(computation, order, unknowns, dimension),
                          xg_type_of(solve));
}

static xg_instruction *write_out(xg_computation *computation, xg_instruction *instruction,
                                 void *unused) {
  (void)unused;
  if (instruction->opcode == XG_OPCODE_TRIANGULAR_SOLVE) {
    const xg_shape *triangle = instruction->operands[0]->shape;
    bool is_small = triangle->dimensions[triangle->rank - 1] <= LARGEST_ORDER;
    return is_small ? substitute(computation, instruction) : NULL;
  }
  xg_factorization problem;
  if (!xg_match_lapack_call(instruction, &problem) || !xg_is_small_factorization(&problem))
    return NULL;
  xg_lapack_arrays results =
      xg_write_out_factorization(computation, &problem, xg_lapack_operands(&problem, instruction));
  return xg_build_lapack_tuple(computation, &problem, results);
}

xg_status xg_write_out_small_matrices(xg_module *module, void *target) {
  (void)target;
  if (!xg_rewrite_control_computations(module, write_out, NULL)) return XG_OK;
  XG_TRY(xg_flatten_tuples(module, NULL));
  XG_TRY(xg_expand_complex(module, NULL));
  return xg_canonicalize(module, NULL);
}
