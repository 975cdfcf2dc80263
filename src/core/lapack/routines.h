// The routines of LAPACK that factor matrices, and the arrays that each takes. cuSOLVER has those
// of the first kind. The compiler, the runtime, the evaluator and the simulator all read this.
#ifndef XG_CORE_LAPACK_ROUTINES_H
#define XG_CORE_LAPACK_ROUTINES_H

#include "core/base/macros.h"

// Saved executables hold their numbers, so rows are only appended.
// clang-format off
#define XG_LAPACK_ROUTINES(X) /* identifier, name, name for complex numbers, whether cuSOLVER has it */ \
  X(CHOLESKY,    "potrf", "potrf", true)   /* Of the lower triangle. */                          \
  X(LU,          "getrf", "getrf", true)                                                         \
  X(QR,          "geqrf", "geqrf", true)                                                         \
  X(Q,           "orgqr", "ungqr", true)                                                         \
  X(EIGH,        "syevd", "heevd", true)   /* Of the lower triangle. */                          \
  X(SVD,         "gesvd", "gesvd", true)   /* Thin, of a matrix that is not wide. */             \
  X(EIG,         "geev",  "geev",  false)                                                        \
  X(SCHUR,       "gees",  "gees",  false)                                                        \
  X(HESSENBERG,  "gehrd", "gehrd", false)                                                        \
  X(PIVOTED_QR,  "geqp3", "geqp3", false)
// clang-format on

#define XG_AS_ROUTINE(identifier, ...) XG_LAPACK_##identifier,
typedef enum { XG_LAPACK_ROUTINES(XG_AS_ROUTINE) XG_LAPACK_ROUTINE_COUNT } xg_lapack_routine;

typedef struct {
  const char *name, *complex_name;
  bool is_on_device;
} xg_lapack_description;
extern const xg_lapack_description xg_lapack_routines[XG_LAPACK_ROUTINE_COUNT];

// One routine, applied to each matrix of a batch.
typedef struct {
  xg_lapack_routine routine;
  bool is_complex, is_double;
  int64_t batch, rows, columns;
  int64_t reflections;  // Of XG_LAPACK_Q.
  // Which vectors to find. Only XG_LAPACK_EIG chooses its left ones apart.
  bool has_vectors, has_left_vectors;
} xg_factorization;

// What a routine may take. Matrices are column-major, and those of a batch lie one after another.
typedef enum {
  XG_ARRAY_MATRIX,  // Replaced by its factors, by its Hermitian eigenvectors, or by garbage.
  XG_ARRAY_VALUES,  // The scales of reflections, eigenvalues or singular values.
  XG_ARRAY_PIVOTS,  // Counted from one.
  XG_ARRAY_LEFT,    // U, left eigenvectors or Schur vectors.
  XG_ARRAY_RIGHT,   // The adjoint of V, or right eigenvectors.
  XG_ARRAY_STATUS,  // LAPACK's `info`: zero for success.
  XG_ARRAY_COUNT,
} xg_lapack_array;

typedef struct {
  bool is_read, is_written;  // Neither if the routine goes without it.
  bool is_integer, is_complex;
  int rank;
  int64_t sizes[2];  // A matrix has its columns first.
  int element_bytes;
  int64_t bytes;  // For one matrix of the batch.
} xg_array_use;

// As LAPACK has it, such as "zheevd".
typedef struct {
  char text[8];
} xg_lapack_name;
xg_lapack_name xg_name_routine(const xg_factorization *problem);

// Whether the routine takes matrices of those sizes. None is empty, and each has under 2^31
// elements, since the libraries count in 32 bits.
bool xg_is_valid_factorization(const xg_factorization *problem);
xg_array_use xg_array_use_of(const xg_factorization *problem, xg_lapack_array array);
// On reals, for one matrix. Iterations are counted as Golub and Van Loan do.
double xg_factorization_operations(const xg_factorization *problem);

#endif
