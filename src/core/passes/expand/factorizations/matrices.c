#include "core/passes/expand/factorizations/matrices.h"

#include <math.h>

xg_formula xg_vector_formula(xg_computation *computation, xg_instruction *vector) {
  xg_formula formula = xg_formula_like(computation, vector);
  xg_formula_bind(&formula, "vector", vector);
  xg_formula_bind(&formula, "index", xg_build_iota(computation, XG_S32, xg_sizes_of(vector), 1));
  return formula;
}

xg_formula xg_matrix_formula(xg_computation *computation, xg_instruction *matrix) {
  xg_list sizes = xg_sizes_of(matrix);
  xg_formula formula = xg_formula_like(computation, matrix);
  xg_formula_bind(&formula, "matrix", matrix);
  xg_formula_bind(&formula, "row", xg_build_iota(computation, XG_S32, sizes, sizes.count - 2));
  xg_formula_bind(&formula, "column", xg_build_iota(computation, XG_S32, sizes, sizes.count - 1));
  return formula;
}

void xg_bind_number(xg_formula *formula, const char *name, xg_instruction *number) {
  xg_list sizes = xg_sizes_of(formula->model);
  xg_formula_bind(formula, name,
                  xg_build_broadcast(formula->computation, number, sizes, XG_LIST(0)));
}

void xg_bind_vector(xg_formula *formula, const char *name, xg_instruction *vector, int dimension) {
  xg_list sizes = xg_sizes_of(formula->model);
  xg_formula_bind(formula, name,
                  xg_build_broadcast(formula->computation, vector, sizes, XG_LIST(0, dimension)));
}

xg_instruction *xg_build_rows(xg_computation *computation, xg_instruction *matrix,
                              xg_instruction *positions) {
  xg_arena *arena = xg_arena_of(computation);
  xg_list length = XG_LIST(xg_size_along(matrix, XG_COLUMNS));
  xg_indexed_attributes *numbers = XG_NEW(arena, xg_indexed_attributes);
  numbers->window_dimensions = xg_list_copy(arena, XG_LIST(XG_COLUMNS));
  numbers->collapsed_dimensions = numbers->index_map = xg_list_copy(arena, XG_LIST(XG_ROWS));
  numbers->operand_batching = numbers->indices_batching = xg_list_copy(arena, XG_LIST(0));
  numbers->slice_sizes = xg_list_concatenate(arena, XG_LIST(1, 1), length);
  numbers->index_vector_dimension = 2;
  xg_list sizes = xg_list_concatenate(arena, xg_sizes_of(positions), length);
  xg_instruction *gather =
      xg_append(computation, XG_OPCODE_GATHER, xg_array_shape(arena, xg_type_of(matrix), sizes),
                XG_OPERANDS(matrix, positions));
  gather->attributes.indexed = numbers;
  return gather;
}

xg_instruction *xg_build_identity_matrix(xg_computation *computation, xg_type type, xg_list sizes) {
  xg_instruction *zero = xg_build_integer(computation, type, 0);
  xg_formula formula = xg_matrix_formula(computation, xg_build_fill(computation, zero, sizes));
  return xg_formula_build(&formula, "row == column ? 1 : matrix");
}

// One of two formulas in `z`, by whether it is real or complex.
static xg_instruction *build_function(xg_computation *computation, xg_instruction *value,
                                      const char *of_real, const char *of_complex) {
  xg_formula formula = xg_formula_like(computation, value);
  xg_formula_bind(&formula, "z", value);
  return xg_formula_build(&formula, xg_is_complex(xg_type_of(value)) ? of_complex : of_real);
}

xg_instruction *xg_build_conjugate(xg_computation *computation, xg_instruction *value) {
  return build_function(computation, value, "z", "complex(real(z), -imag(z))");
}

xg_instruction *xg_build_squared_modulus(xg_computation *computation, xg_instruction *value) {
  return build_function(computation, value, "z * z", "real(z) * real(z) + imag(z) * imag(z)");
}

xg_instruction *xg_build_rough_modulus(xg_computation *computation, xg_instruction *value) {
  return build_function(computation, value, "abs(z)", "abs(real(z)) + abs(imag(z))");
}

xg_instruction *xg_build_larger_part(xg_computation *computation, xg_instruction *value) {
  return build_function(computation, value, "abs(z)", "maximum(abs(real(z)), abs(imag(z)))");
}

xg_instruction *xg_build_adjoint(xg_computation *computation, xg_instruction *matrix) {
  matrix = xg_build_conjugate(computation, matrix);
  return xg_build_transpose(computation, matrix, XG_LIST(0, XG_COLUMNS, XG_ROWS));
}

xg_instruction *xg_build_hermitian(xg_computation *computation, xg_instruction *matrix,
                                   bool lower) {
  xg_instruction *adjoint = xg_build_adjoint(computation, matrix);
  xg_formula formula = xg_matrix_formula(computation, lower ? matrix : adjoint);
  xg_formula_bind(&formula, "adjoint", lower ? adjoint : matrix);
  xg_instruction *real = xg_build_unary(computation, XG_OPCODE_REAL, matrix);
  xg_formula_bind(&formula, "diagonal", xg_build_convert(computation, real, xg_type_of(matrix)));
  return xg_formula_build(&formula, "row > column ? matrix : row == column ? diagonal : adjoint");
}

xg_instruction *xg_build_diagonal(xg_computation *computation, xg_instruction *matrix) {
  xg_formula formula = xg_matrix_formula(computation, matrix);
  return xg_build_sum(computation, xg_formula_build(&formula, "row == column ? matrix : 0"),
                      XG_LIST(XG_COLUMNS));
}

xg_instruction *xg_build_extremum(xg_computation *computation, xg_opcode opcode,
                                  xg_instruction *array, xg_list dimensions) {
  xg_type type = xg_type_of(array);
  xg_instruction *start =
      xg_build_scalar(computation, type, opcode == XG_OPCODE_MAXIMUM ? -INFINITY : INFINITY);
  return xg_build_reduce(computation, XG_OPERANDS(array, start), dimensions,
                         xg_build_combiner(computation->module, opcode, type));
}

xg_instruction *xg_build_scale(xg_computation *computation, xg_instruction *array) {
  xg_list within = xg_list_range(xg_arena_of(computation), 1, array->shape->rank);
  xg_instruction *sizes = xg_build_larger_part(computation, array);
  xg_instruction *largest = xg_build_extremum(computation, XG_OPCODE_MAXIMUM, sizes, within);
  return build_function(computation, largest, "z == 0 ? 1 : z", NULL);
}

xg_instruction *xg_build_scaled(xg_computation *computation, xg_opcode opcode,
                                xg_instruction *array, xg_instruction *factor) {
  xg_list leading = xg_list_range(xg_arena_of(computation), 0, factor->shape->rank);
  factor = xg_build_broadcast(computation, factor, xg_sizes_of(array), leading);
  if (!xg_is_complex(xg_type_of(array))) return xg_build_binary(computation, opcode, array, factor);
  xg_instruction *parts[2];
  for (int i = 0; i < 2; i++) {
    xg_instruction *part = xg_build_unary(computation, i ? XG_OPCODE_IMAG : XG_OPCODE_REAL, array);
    parts[i] = xg_build_binary(computation, opcode, part, factor);
  }
  return xg_build_binary(computation, XG_OPCODE_COMPLEX, parts[0], parts[1]);
}
