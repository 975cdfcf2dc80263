#include "core/lapack/routines.h"

#include <stdio.h>

#define AS_DESCRIPTION(identifier, ...) [XG_LAPACK_##identifier] = {__VA_ARGS__},
const xg_lapack_description xg_lapack_routines[] = {XG_LAPACK_ROUTINES(AS_DESCRIPTION)};

xg_lapack_name xg_name_routine(const xg_factorization *problem) {
  const xg_lapack_description *routine = &xg_lapack_routines[problem->routine];
  xg_lapack_name name;
  (void)snprintf(name.text, sizeof name.text, "%c%s",
                 "sdcz"[2 * problem->is_complex + problem->is_double],
                 problem -> is_complex ? routine -> complex_name : routine -> name);
  return name;
}

bool xg_is_valid_factorization(const xg_factorization *problem) {
  int64_t rows = problem->rows, columns = problem->columns;
  if (problem->batch < 1 || rows < 1 || columns < 1 || rows > INT32_MAX / columns) return false;
  switch (problem->routine) {
    case XG_LAPACK_LU:
    case XG_LAPACK_QR:
    case XG_LAPACK_PIVOTED_QR: return true;
    case XG_LAPACK_Q:
      return rows >= columns && columns >= problem->reflections && problem->reflections >= 1;
    case XG_LAPACK_SVD: return rows >= columns;
    case XG_LAPACK_HESSENBERG: return rows == columns && rows >= 2;
    default: return rows == columns;
  }
}

static xg_array_use vector_of(int64_t length, bool is_complex) {
  return (xg_array_use){.is_written = true, .is_complex = is_complex, .rank = 1, .sizes = {length}};
}

static xg_array_use matrix_of(int64_t rows, int64_t columns, bool is_complex) {
  return (xg_array_use){
      .is_written = true, .is_complex = is_complex, .rank = 2, .sizes = {columns, rows}};
}

static xg_array_use use_of_values(const xg_factorization *problem) {
  int64_t order = xg_min(problem->rows, problem->columns);
  switch (problem->routine) {
    case XG_LAPACK_QR:
    case XG_LAPACK_PIVOTED_QR: return vector_of(order, problem->is_complex);
    case XG_LAPACK_HESSENBERG: return vector_of(order - 1, problem->is_complex);
    case XG_LAPACK_EIGH:
    case XG_LAPACK_SVD: return vector_of(order, false);
    case XG_LAPACK_EIG:
    case XG_LAPACK_SCHUR: return vector_of(order, true);
    case XG_LAPACK_Q:
      return (xg_array_use){.is_read = true,
                            .is_complex = problem->is_complex,
                            .rank = 1,
                            .sizes = {problem->reflections}};
    default: return (xg_array_use){0};
  }
}

// A pivoted QR first takes the columns whose pivot is not zero.
static xg_array_use use_of_pivots(const xg_factorization *problem) {
  bool of_columns = problem->routine == XG_LAPACK_PIVOTED_QR;
  return (xg_array_use){
      .is_read = of_columns,
      .is_written = of_columns || problem->routine == XG_LAPACK_LU,
      .is_integer = true,
      .rank = 1,
      .sizes = {of_columns ? problem->columns : xg_min(problem->rows, problem->columns)}};
}

// General eigenvectors are complex, also where LAPACK packs them into a real matrix.
static xg_array_use use_of_vectors(const xg_factorization *problem, bool is_left) {
  xg_lapack_routine routine = problem->routine;
  xg_array_use use = matrix_of(is_left ? problem->rows : problem->columns, problem->columns,
                               problem->is_complex || routine == XG_LAPACK_EIG);
  if (routine == XG_LAPACK_EIG)
    use.is_written = is_left ? problem->has_left_vectors : problem->has_vectors;
  else
    use.is_written = problem->has_vectors &&
                     (routine == XG_LAPACK_SVD || (routine == XG_LAPACK_SCHUR && is_left));
  return use;
}

xg_array_use xg_array_use_of(const xg_factorization *problem, xg_lapack_array array) {
  xg_array_use use = {.is_written = true, .is_integer = true};
  switch (array) {
    case XG_ARRAY_MATRIX:
      use = matrix_of(problem->rows, problem->columns, problem->is_complex);
      use.is_read = true;
      break;
    case XG_ARRAY_VALUES: use = use_of_values(problem); break;
    case XG_ARRAY_PIVOTS: use = use_of_pivots(problem); break;
    case XG_ARRAY_LEFT:
    case XG_ARRAY_RIGHT: use = use_of_vectors(problem, array == XG_ARRAY_LEFT); break;
    default: break;
  }
  use.element_bytes = use.is_integer ? 4 : 4 << (problem->is_double + use.is_complex);
  use.bytes = use.is_read || use.is_written ? use.element_bytes : 0;
  for (int i = 0; i < use.rank; i++) use.bytes *= use.sizes[i];
  return use;
}

static double real_operations(const xg_factorization *problem) {
  double order = (double)xg_min(problem->rows, problem->columns), cube = order * order * order;
  double elimination = (double)xg_max(problem->rows, problem->columns) * order * order - cube / 3;
  bool has_vectors = problem->has_vectors || problem->has_left_vectors;
  switch (problem->routine) {
    case XG_LAPACK_CHOLESKY: return cube / 3;
    case XG_LAPACK_LU: return elimination;
    case XG_LAPACK_EIGH: return has_vectors ? 4 * cube : 4 * cube / 3;
    case XG_LAPACK_SVD: return has_vectors ? 6 * elimination + 17 * cube : 4 * elimination;
    case XG_LAPACK_EIG:
    case XG_LAPACK_SCHUR: return has_vectors ? 25 * cube : 10 * cube;
    case XG_LAPACK_HESSENBERG: return 10 * cube / 3;
    default: return 2 * elimination;
  }
}

double xg_factorization_operations(const xg_factorization *problem) {
  return real_operations(problem) * (problem->is_complex ? 4 : 1);
}
