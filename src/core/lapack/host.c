// Fortran takes every argument by address, and after them the length of each string. So one type
// of function stands for all routines in all four precisions, and spare arguments are ones.
#include "core/lapack/host.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/lapack/loader.h"

enum { MOST_ARGUMENTS = 18 };
#define SIX_ADDRESSES void *, void *, void *, void *, void *, void *
typedef void fortran_routine(SIX_ADDRESSES, SIX_ADDRESSES, SIX_ADDRESSES);

typedef enum {
  WORK,  // Of the matrix's type.
  REAL_WORK,
  INTEGER_WORK,
  // What geev and gees give for a real matrix: the two parts of the values, and packed vectors.
  REAL_PARTS,
  IMAGINARY_PARTS,
  PACKED_LEFT,
  PACKED_RIGHT,
  SCRATCH_COUNT,
} scratch_kind;

typedef struct {
  const xg_factorization *problem;
  fortran_routine *routine;
  void *arrays[XG_ARRAY_COUNT];  // Of the present matrix.
  void *scratch[SCRATCH_COUNT];
  int lengths[INTEGER_WORK + 1];  // Of the workspaces. -1 asks the routine what it needs.
} solver;

// An argument that is NULL is left out, as some are for real matrices and others for complex ones.
static void invoke(const solver *self, int count, const void *const *given) {
  void *arguments[MOST_ARGUMENTS];
  int taken = 0;
  for (int i = 0; i < count; i++)
    if (given[i]) arguments[taken++] = (void *)given[i];
  while (taken < MOST_ARGUMENTS) arguments[taken++] = (void *)1;  // NOLINT(*-no-int-to-ptr)
#define SIX(first)                                                                          \
  arguments[first], arguments[(first) + 1], arguments[(first) + 2], arguments[(first) + 3], \
      arguments[(first) + 4], arguments[(first) + 5]
  self->routine(SIX(0), SIX(6), SIX(12));
}

#define INVOKE(self, ...) \
  invoke(self, XG_LENGTH(((const void *[]){__VA_ARGS__})), (const void *[]){__VA_ARGS__})

// The names are LAPACK's.
static void call_routine(const solver *self) {
  const xg_factorization *problem = self->problem;
  bool is_complex = problem->is_complex;
  int m = (int)problem->rows, n = (int)problem->columns, k = (int)problem->reflections, one = 1;
  int unused = 0;
  void *const *arrays = self->arrays, *const *scratch = self->scratch;
  void *a = arrays[XG_ARRAY_MATRIX], *values = arrays[XG_ARRAY_VALUES];
  void *pivots = arrays[XG_ARRAY_PIVOTS], *info = arrays[XG_ARRAY_STATUS];
  void *left = arrays[XG_ARRAY_LEFT], *right = arrays[XG_ARRAY_RIGHT];
  void *work = scratch[WORK], *rwork = is_complex ? scratch[REAL_WORK] : NULL;
  void *w = is_complex ? values : scratch[REAL_PARTS];
  void *wi = is_complex ? NULL : scratch[IMAGINARY_PARTS];
  const int *lwork = &self->lengths[WORK], *lrwork = is_complex ? &self->lengths[REAL_WORK] : NULL;
  const char *job = problem->has_vectors ? "V" : "N", *thin = problem->has_vectors ? "S" : "N";
  switch (problem->routine) {
    case XG_LAPACK_CHOLESKY: INVOKE(self, "L", &n, a, &n, info); break;
    case XG_LAPACK_LU: INVOKE(self, &m, &n, a, &m, pivots, info); break;
    case XG_LAPACK_QR: INVOKE(self, &m, &n, a, &m, values, work, lwork, info); break;
    case XG_LAPACK_Q: INVOKE(self, &m, &n, &k, a, &m, values, work, lwork, info); break;
    case XG_LAPACK_EIGH:
      INVOKE(self, job, "L", &n, a, &n, values, work, lwork, rwork, lrwork, scratch[INTEGER_WORK],
             &self->lengths[INTEGER_WORK], info);
      break;
    case XG_LAPACK_SVD:
      INVOKE(self, thin, thin, &m, &n, a, &m, values, left, &m, right, &n, work, lwork, rwork,
             info);
      break;
    case XG_LAPACK_EIG:
      INVOKE(self, problem->has_left_vectors ? "V" : "N", job, &n, a, &n, w, wi,
             is_complex ? left : scratch[PACKED_LEFT], &n,
             is_complex ? right : scratch[PACKED_RIGHT], &n, work, lwork, rwork, info);
      break;
    case XG_LAPACK_SCHUR:
      INVOKE(self, job, "N", &unused, &n, a, &n, &unused, w, wi, left, &n, work, lwork, rwork,
             &unused, info);
      break;
    case XG_LAPACK_HESSENBERG: INVOKE(self, &n, &one, &n, a, &n, values, work, lwork, info); break;
    default: INVOKE(self, &m, &n, a, &m, pivots, values, work, lwork, rwork, info);
  }
}

static double real_at(const solver *self, const void *reals, int64_t index) {
  return self->problem->is_double ? ((const double *)reals)[index] : ((const float *)reals)[index];
}

static void set_complex(const solver *self, void *array, int64_t index, double real,
                        double imaginary) {
  if (self->problem->is_double)
    memcpy((double *)array + 2 * index, (double[]){real, imaginary}, 2 * sizeof(double));
  else
    memcpy((float *)array + 2 * index, (float[]){(float)real, (float)imaginary}, 2 * sizeof(float));
}

// Two neighbouring columns hold the real and the imaginary part of a conjugate pair's first vector.
static void unpack_vectors(const solver *self, const void *packed, void *out_vectors) {
  int64_t order = self->problem->rows;
  for (int64_t first = 0; first < order * order; first += order) {
    bool is_pair = real_at(self, self->scratch[IMAGINARY_PARTS], first / order) != 0 &&
                   first + order < order * order;
    for (int64_t i = first; i < first + order; i++) {
      double real = real_at(self, packed, i);
      double imaginary = is_pair ? real_at(self, packed, i + order) : 0;
      set_complex(self, out_vectors, i, real, imaginary);
      if (is_pair) set_complex(self, out_vectors, i + order, real, -imaginary);
    }
    if (is_pair) first += order;
  }
}

static void unpack_eigensystem(const solver *self) {
  for (int64_t i = 0; i < self->problem->rows; i++)
    set_complex(self, self->arrays[XG_ARRAY_VALUES], i, real_at(self, self->scratch[REAL_PARTS], i),
                real_at(self, self->scratch[IMAGINARY_PARTS], i));
  if (self->problem->routine != XG_LAPACK_EIG) return;
  if (self->problem->has_left_vectors)
    unpack_vectors(self, self->scratch[PACKED_LEFT], self->arrays[XG_ARRAY_LEFT]);
  if (self->problem->has_vectors)
    unpack_vectors(self, self->scratch[PACKED_RIGHT], self->arrays[XG_ARRAY_RIGHT]);
}

static bool is_finite(const solver *self) {
  const xg_factorization *problem = self->problem;
  int64_t count = problem->rows * problem->columns * (problem->is_complex ? 2 : 1);
  for (int64_t i = 0; i < count; i++)
    if (!isfinite(real_at(self, self->arrays[XG_ARRAY_MATRIX], i))) return false;
  return true;
}

// On NaNs, some of LAPACK's iterations do not end, and others print a complaint.
static void factor_one(const solver *self) {
  xg_lapack_routine routine = self->problem->routine;
  bool is_general = routine == XG_LAPACK_EIG || routine == XG_LAPACK_SCHUR;
  if ((is_general || routine == XG_LAPACK_EIGH || routine == XG_LAPACK_SVD) && !is_finite(self)) {
    *(int *)self->arrays[XG_ARRAY_STATUS] = 1;
    return;
  }
  call_routine(self);
  if (is_general && !self->problem->is_complex) unpack_eigensystem(self);
}

// What a routine leaves unwritten, when it fails, is zero.
static void choose_matrix(solver *self, void *const *arrays, int64_t position) {
  for (int i = 0; i < XG_ARRAY_COUNT; i++) {
    xg_array_use use = xg_array_use_of(self->problem, i);
    self->arrays[i] = use.bytes ? (char *)arrays[i] + position * use.bytes : (void *)self;
    if (use.bytes && !use.is_read) memset(self->arrays[i], 0, (size_t)use.bytes);
  }
}

// A length comes back as a float, which may have been rounded down.
static int read_length(const solver *self, const void *answer) {
  return (int)fmin(real_at(self, answer, 0) * (1 + 0x1p-20) + 1, INT32_MAX);
}

static xg_status allocate_scratch(solver *self) {
  enum { REALS_PER_COLUMN = 5 };  // The most of a routine that cannot be asked: gesvd.
  const xg_factorization *problem = self->problem;
  double answers[SCRATCH_COUNT][2] = {0};
  solver query = *self;
  for (int i = 0; i < SCRATCH_COUNT; i++) query.scratch[i] = answers[i];
  for (int i = 0; i < XG_LENGTH(query.lengths); i++) query.lengths[i] = -1;
  if (problem->routine != XG_LAPACK_CHOLESKY && problem->routine != XG_LAPACK_LU)
    call_routine(&query);
  self->lengths[WORK] = read_length(self, answers[WORK]);
  self->lengths[REAL_WORK] = read_length(self, answers[REAL_WORK]);
  memcpy(&self->lengths[INTEGER_WORK], answers[INTEGER_WORK], sizeof(int));
  bool packs = problem->routine == XG_LAPACK_EIG && !problem->is_complex;
  int64_t order = problem->columns, packed = packs ? order * order : 0;
  int64_t reals[SCRATCH_COUNT] = {
      [WORK] = (int64_t)self->lengths[WORK] * (problem->is_complex ? 2 : 1),
      [REAL_WORK] = xg_max(self->lengths[REAL_WORK], REALS_PER_COLUMN * order),
      [INTEGER_WORK] = self->lengths[INTEGER_WORK],
      [REAL_PARTS] = order,
      [IMAGINARY_PARTS] = order,
      [PACKED_LEFT] = problem->has_left_vectors ? packed : 0,
      [PACKED_RIGHT] = problem->has_vectors ? packed : 0};
  for (int i = 0; i < SCRATCH_COUNT; i++) {
    self->scratch[i] = calloc((size_t)reals[i] + 1, problem->is_double ? 8 : 4);
    if (!self->scratch[i]) return xg_fail(XG_CAUSE_MEMORY, "the host has no memory for LAPACK");
  }
  return XG_OK;
}

static xg_status find_routine(const xg_factorization *problem, fortran_routine **out_routine) {
  char name[16];
  (void)snprintf(name, sizeof name, "%s_", xg_name_routine(problem).text);
  *out_routine = (fortran_routine *)xg_find_lapack_symbol(name);
  if (*out_routine) return XG_OK;
  return xg_fail(XG_CAUSE_DEVICE,
                 "this module needs LAPACK on the host, which was not found: " XG_LAPACK_REMEDY);
}

xg_status xg_require_lapack(void) {
  return find_routine(&(xg_factorization){.routine = XG_LAPACK_EIG}, &(fortran_routine *){NULL});
}

xg_status xg_factor_on_host(const xg_factorization *problem, void *const *arrays) {
  assert(xg_is_valid_factorization(problem));
  solver self = {.problem = problem};
  XG_TRY(find_routine(problem, &self.routine));
  choose_matrix(&self, arrays, 0);
  xg_status status = allocate_scratch(&self);
  for (int64_t i = 0; i < problem->batch && !status; i++) {
    choose_matrix(&self, arrays, i);
    factor_one(&self);
  }
  for (int i = 0; i < SCRATCH_COUNT; i++) free(self.scratch[i]);
  return status;
}
