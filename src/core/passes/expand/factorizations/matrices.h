// What the factorizations build with. Every array here leads with the batch dimension: a "number"
// has only that, a vector one more and a matrix two.
#ifndef XG_CORE_PASSES_EXPAND_FACTORIZATIONS_MATRICES_H
#define XG_CORE_PASSES_EXPAND_FACTORIZATIONS_MATRICES_H

#include "core/passes/expand/factorizations/factorizations.h"
#include "core/passes/expand/formula.h"
#include "core/passes/expand/loop.h"

enum { XG_ROWS = 1, XG_COLUMNS = 2 };

static inline int64_t xg_size_along(const xg_instruction *array, int dimension) {
  return array->shape->dimensions[dimension];
}

// A formula over the elements of a vector, which knows their `index`.
xg_formula xg_vector_formula(xg_computation *computation, xg_instruction *vector);
// One over those of a `matrix` with any number of batch dimensions, by `row` and `column`.
xg_formula xg_matrix_formula(xg_computation *computation, xg_instruction *matrix);
// Binds a number, or a vector that runs along the given dimension of the formula's model.
void xg_bind_number(xg_formula *formula, const char *name, xg_instruction *number);
void xg_bind_vector(xg_formula *formula, const char *name, xg_instruction *vector, int dimension);

// The rows at a vector of positions.
xg_instruction *xg_build_rows(xg_computation *computation, xg_instruction *matrix,
                              xg_instruction *positions);
xg_instruction *xg_build_identity_matrix(xg_computation *computation, xg_type type, xg_list sizes);
xg_instruction *xg_build_conjugate(xg_computation *computation, xg_instruction *value);
xg_instruction *xg_build_squared_modulus(xg_computation *computation, xg_instruction *value);
xg_instruction *xg_build_rough_modulus(xg_computation *computation,
                                       xg_instruction *value);  // |real| + |imaginary|
// The greater of those two, which cannot overflow.
xg_instruction *xg_build_larger_part(xg_computation *computation, xg_instruction *value);
// The whole matrix, from one of its triangles.
xg_instruction *xg_build_hermitian(xg_computation *computation, xg_instruction *matrix, bool lower);
// The greatest larger part over all but the batch dimension, or one in place of zero.
xg_instruction *xg_build_scale(xg_computation *computation, xg_instruction *array);
// Each element times or over a real number, which has the array's leading dimensions.
xg_instruction *xg_build_scaled(xg_computation *computation, xg_opcode opcode,
                                xg_instruction *array, xg_instruction *factor);
xg_instruction *xg_build_extremum(xg_computation *computation, xg_opcode opcode,
                                  xg_instruction *array, xg_list dimensions);

#endif
