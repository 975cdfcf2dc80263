// JAX's calls into LAPACK and cuSOLVER, run on the device. Each result is judged by the identity
// that defines it, multiplied out here in double precision.
#include <complex.h>
#include <math.h>
#include <string.h>

#include "core/literal/element.h"
#include "gpu/cost/table.h"
#include "support/run.h"

// One matrix of a stack. A vector counts as one row.
typedef struct {
  int rows, columns;
  double complex *items;
} matrix;

static matrix new_matrix(int rows, int columns) {
  return (matrix){rows, columns, XG_NEW_ARRAY(&test_arena, double complex, rows *columns)};
}

static double complex *at(matrix of, int row, int column) {
  return &of.items[row * of.columns + column];
}

// Every stack here holds two matrices, of which the second is checked.
static matrix second_of(xg_literal stack) {
  const int64_t *sizes = stack.shape->dimensions;
  int rank = stack.shape->rank;
  matrix found = new_matrix(rank == 3 ? (int)sizes[1] : 1, (int)sizes[rank - 1]);
  for (int i = 0, count = found.rows * found.columns; i < count; i++) {
    found.items[i] = xg_literal_get_double(&stack, count + i);
    if (xg_is_complex(stack.shape->type))
      found.items[i] += I * xg_element_load(&stack, count + i).imaginary;
  }
  return found;
}

static matrix adjoint(matrix of) {
  matrix result = new_matrix(of.columns, of.rows);
  for (int i = 0; i < of.rows; i++)
    for (int j = 0; j < of.columns; j++) *at(result, j, i) = conj(*at(of, i, j));
  return result;
}

// Over as many terms as both have, each weighted if there are weights.
static matrix product(matrix left, const matrix *weights, matrix right) {
  matrix result = new_matrix(left.rows, right.columns);
  int64_t terms = weights ? weights->columns : xg_min(left.columns, right.rows);
  for (int i = 0; i < left.rows; i++)
    for (int j = 0; j < right.columns; j++)
      for (int k = 0; k < terms; k++)
        *at(result, i, j) += *at(left, i, k) * (weights ? weights->items[k] : 1) * *at(right, k, j);
  return result;
}

// The lower one has ones on its diagonal.
static matrix triangle(matrix of, bool is_lower) {
  matrix result = new_matrix(of.rows, of.columns);
  for (int i = 0; i < of.rows; i++)
    for (int j = 0; j < of.columns; j++)
      *at(result, i, j) = (i > j) == is_lower ? *at(of, i, j) : is_lower && i == j;
  return result;
}

static matrix identity_of(int order) { return triangle(new_matrix(order, order), true); }

static void assert_close(matrix actual, matrix expected, double tolerance) {
  for (int i = 0; i < expected.rows * expected.columns; i++)
    if (!(cabs(actual.items[i] - expected.items[i]) <= tolerance))
      ck_abort_msg("element %d is %g, not %g", i, creal(actual.items[i]), creal(expected.items[i]));
}

static void assert_orthonormal(matrix columns, double tolerance) {
  assert_close(product(adjoint(columns), NULL, columns), identity_of(columns.columns), tolerance);
}

// Whoever finds the vectors, a weighted sum of each is positive.
static void assert_usual_phases(matrix vectors, double tolerance) {
  for (int j = 0; j < vectors.columns; j++) {
    double complex sum = 0;
    for (int i = 0; i < vectors.rows; i++) sum += *at(vectors, i, j) / sqrt(i + 1);
    ck_assert_double_le(cabs(sum - cabs(sum)), tolerance);
  }
}

static void assert_ordered(matrix values, double direction) {
  for (int i = 1; i < values.columns; i++)
    ck_assert_double_ge(direction * creal(values.items[i] - values.items[i - 1]), 0);
}

#define ANY "a = T[2,M,N] parameter(0)"
#define SAME_ROWS "x = T[2,N] parameter(0) a = T[2,M,N] broadcast(x), dimensions={0,2}"
#define ALL_ONES \
  "x = T[] parameter(0) a = T[2,M,N] broadcast(T[] convert(compare(x, x), direction=EQ))"
#define SCALED(factor)                                                              \
  "x = T[2,M,N] parameter(0) a = multiply(x, T[2,M,N] broadcast(T[] convert(f64[] " \
  "constant(" #factor "))))"

static const struct {
  const char *type, *real_type;
  int rows, columns;
  double tolerance;
  const char *source;
  double scale;
  bool is_large;  // So that cuSOLVER takes it.
} cases[] = {
    {"f32", "f32", 9, 9, 2e-5, ANY, .scale = 1},
    {"f32", "f32", 12, 5, 2e-5, ANY, .scale = 1},
    {"c64", "f32", 3, 6, 2e-5, ANY, .scale = 1},
    {"f64", "f64", 1, 1, 1e-13, ANY, .scale = 1},
    {"c128", "f64", 4, 4, 1e-13, ANY, .scale = 1},
    {"f32", "f32", 6, 6, 2e-5, SAME_ROWS, .scale = 1},
    {"f32", "f32", 16, 16, 2e-5, ALL_ONES, .scale = 1},
    {"f32", "f32", 5, 5, 2e-5, SCALED(1e37), .scale = 1e37},
    // Its elements are subnormal, and so have few digits.
    {"c64", "f32", 4, 4, 2e-5, SCALED(1e-42), .scale = 1e-39},
    {"c64", "f32", 3, 2, 2e-5, ANY, .scale = 1},
    {"f32", "f32", 3, 3, 2e-5, ALL_ONES, .scale = 1},
    {"f32", "f32", 37, 34, 1e-4, ANY, .scale = 1, .is_large = true},
    {"c128", "f64", 33, 35, 1e-12, ANY, .scale = 1, .is_large = true},
    // These are only for LU and QR, in a block's shared memory and then as loops.
    {"f32", "f32", 9, 9, 2e-5, SCALED(1e37), .scale = 1e37},
    {"f32", "f32", 9, 9, 2e-5, SCALED(1e-42), .scale = 1e-39},
    {"f64", "f64", 35, 35, 1e-13, SCALED(1e-300), .scale = 1e-300},
    {"f32", "f32", 7, 18, 2e-5, ANY, .scale = 1},
    {"c64", "f32", 7, 7, 2e-5, SCALED(1e-42), .scale = 1e-39},
    // And these only for tridiagonal solves, by cyclic reduction.
    {"f64", "f64", 37, 2, 1e-13, ANY, .scale = 1},
    {"c64", "f32", 34, 1, 1e-4, ANY, .scale = 1},
};
enum { CASES_OF_FACTORS = XG_LENGTH(cases) - 2, CASES_OF_ITERATIONS = CASES_OF_FACTORS - 5 };

static double allowed_error(int index) { return cases[index].tolerance * cases[index].scale; }

// So that it takes every matrix that is large enough, even where our own code would be faster.
static const xg_compiler_options *favouring_cusolver(void) {
  static const char *const disabled[] = {"block-matrices"};
  xg_compiler_options *options = XG_NEW(&test_arena, xg_compiler_options);
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(90), &options->target));
  xg_cost_table *costs = xg_arena_copy(&test_arena, options->target.costs, sizeof *costs);
  costs->lu_column_seconds = costs->qr_column_seconds = costs->q_column_seconds = 0;
  costs->eigh_column_seconds = costs->svd_column_seconds = 0;
  options->target.costs = costs;
  options->passes = (xg_pass_options){.disabled = disabled, .disabled_count = 1};
  return options;
}

// The calls see the matrix `a`. In their text T and R stand for the types, and M, N and K for the
// sizes and the lesser of them, unless they are quoted.
static test_run run_module(int index, bool is_square, const char *calls) {
  int rows = cases[index].rows, columns = is_square ? rows : cases[index].columns;
  const char *source = cases[index].source;
  bool is_quoted = false;
  xg_text text = {0};
  for (const char *next = xg_arena_printf(&test_arena, "%s %s", source, calls); *next; next++) {
    is_quoted ^= *next == '"';
    if (is_quoted || !strchr("TRMNK", *next))
      xg_text_append_bytes(&text, next, 1);
    else if (*next == 'T' || *next == 'R')
      xg_text_append(&text, *next == 'T' ? cases[index].type : cases[index].real_type);
    else
      xg_text_printf(&text, "%d",
                     *next == 'M' || (*next == 'K' && rows < columns) ? rows : columns);
  }
  test_run run = compile_text(
      text.data, (test_options){.compiler = cases[index].is_large ? favouring_cusolver() : NULL},
      XG_STAGE_PTX);
  run.arguments = random_arguments(parse_text(text.data), 1);
  xg_text_release(&text);
  ck_assert((count_steps(&run.plan->main, XG_STEP_CUSOLVER) > 0) == cases[index].is_large);
  XG_ASSERT_OK(run_plan(&run, (test_options){0}));
  return run;
}

static xg_literal *run_calls(int index, bool is_square, const char *calls) {
  return run_module(index, is_square, calls).results.items;
}

START_TEST(lu_multiplies_back) {
  xg_literal *results = run_calls(
      _i, false,
      "lu = (T[2,M,N], s32[2,K], s32[2]) custom-call(a), custom_call_target=\"cusolver_getrf_ffi\" "
      "pivots = get-tuple-element(lu), index=1 "
      "ones = s32[2,K] broadcast(s32[] constant(1)), dimensions={} "
      "order = s32[2,M] custom-call(subtract(pivots, ones)), "
      "custom_call_target=\"cu_lu_pivots_to_permutation\" "
      "packed = get-tuple-element(lu), index=0 r = tuple(a, order, packed)");
  matrix original = second_of(results[0]), order = second_of(results[1]);
  matrix packed = second_of(results[2]), permuted = new_matrix(original.rows, original.columns);
  for (int i = 0; i < original.rows; i++) {
    for (int j = 0; j < original.columns; j++) {
      *at(permuted, i, j) = *at(original, (int)creal(order.items[i]), j);
      if (i > j) ck_assert_double_le(cabs(*at(packed, i, j)), 1.5);
    }
  }
  assert_close(product(triangle(packed, true), NULL, triangle(packed, false)), permuted,
               allowed_error(_i));
}
END_TEST

#define QR(target)                                                       \
  "qr = (T[2,M,N], T[2,K]) custom-call(a), custom_call_target=\"" target \
  "\" "                                                                  \
  "packed = get-tuple-element(qr), index=0 taus = get-tuple-element(qr), index=1 "
#define Q(target)                                                         \
  "vectors = slice(packed), slice={[0:2], [0:M], [0:K]} "                 \
  "q = T[2,M,K] custom-call(vectors, taus), custom_call_target=\"" target \
  "\" r = tuple(a, q, packed)"

START_TEST(qr_multiplies_back) {
  xg_literal *results = run_calls(_i, false,
                                  _i % 2 ? QR("Qr") Q("ProductOfElementaryHouseholderReflectors")
                                         : QR("cusolver_geqrf_ffi") Q("cusolver_orgqr_ffi"));
  matrix q = second_of(results[1]), r = triangle(second_of(results[2]), false);
  assert_orthonormal(q, cases[_i].tolerance);
  assert_close(product(q, NULL, r), second_of(results[0]), allowed_error(_i));
}
END_TEST

START_TEST(svd_multiplies_back) {
  bool is_lapack = _i % 2;
  xg_literal *results = run_calls(
      _i, false,
      is_lapack ? "svd = (T[2,M,N], R[2,K], T[2,M,M], T[2,N,N], s32[2]) custom-call(a), "
                  "custom_call_target=\"lapack_sgesdd_ffi\", backend_config={mode = 65 : ui8}"
                : "svd = (T[2,M,N], R[2,K], T[2,M,K], T[2,N,K], s32[2]) custom-call(a), "
                  "custom_call_target=\"cusolver_gesvdj_ffi\", "
                  "backend_config={compute_uv = true, full_matrices = false}");
  matrix values = second_of(results[1]), left = second_of(results[2]);
  matrix right = is_lapack ? adjoint(second_of(results[3])) : second_of(results[3]);
  assert_ordered(values, -1);
  assert_usual_phases(left.rows < right.rows ? left : right, cases[_i].tolerance);
  assert_orthonormal(left, cases[_i].tolerance);
  assert_orthonormal(right, cases[_i].tolerance);
  assert_close(product(left, &values, adjoint(right)), second_of(results[0]), allowed_error(_i));
}
END_TEST

#define EIGENSYSTEM(call)                                                                        \
  "system = (T[2,M,M], R[2,M]) custom-call(a), custom_call_target=" call                         \
  " v = get-tuple-element(system), index=0 w = get-tuple-element(system), index=1 r = tuple(a, " \
  "v, w)"

START_TEST(eigensystem_gives_the_triangle_back) {
  xg_literal *results =
      run_calls(_i, true,
                _i % 2 ? EIGENSYSTEM("\"Eigh\", backend_config=\"1,1,15,0.000001\"")
                       : EIGENSYSTEM("\"lapack_ssyevd_ffi\", backend_config={uplo = 76 : ui8}"));
  matrix vectors = second_of(results[1]), values = second_of(results[2]);
  assert_ordered(values, 1);
  assert_usual_phases(vectors, cases[_i].tolerance);
  assert_orthonormal(vectors, cases[_i].tolerance);
  matrix original = second_of(results[0]), rebuilt = product(vectors, &values, adjoint(vectors));
  assert_close(triangle(rebuilt, true), triangle(original, true), allowed_error(_i));
  for (int i = 0; i < original.rows; i++)
    ck_assert_double_eq_tol(creal(*at(rebuilt, i, i)), creal(*at(original, i, i)),
                            allowed_error(_i));
}
END_TEST

// These take the first few cases, which are of full rank and unit scale.
enum { REGULAR_CASES = 5 };

// Q* A is R, and so is the adjoint of A* Q.
START_TEST(reflections_apply_from_either_side) {
  xg_literal *results = run_calls(
      _i, false,
      QR("Qr") "left = T[2,M,N] custom-call(packed, taus, a), custom_call_target=\"cusolver_ormqr_ffi\", "
      "backend_config={left = true, transpose = true} "
      "b = T[2,N,M] transpose(a), dimensions={0,2,1} c = subtract(T[2,N,M] convert(add(real(b), real(b))), b) "
      "right = T[2,N,M] custom-call(packed, taus, c), custom_call_target=\"lapack_sormqr_ffi\", "
      "backend_config={left = false, transpose = false} r = tuple(packed, left, right)");
  matrix r = triangle(second_of(results[0]), false);
  assert_close(second_of(results[1]), r, allowed_error(_i));
  assert_close(adjoint(second_of(results[2])), r, allowed_error(_i));
}
END_TEST

static matrix from_diagonals(matrix lower, matrix middle, matrix upper) {
  matrix result = new_matrix(middle.columns, middle.columns);
  for (int i = 0; i < result.rows; i++) {
    *at(result, i, i) = middle.items[i];
    if (i == 0) continue;
    *at(result, i, i - 1) = lower.items[lower.columns - result.rows + i];
    *at(result, i - 1, i) = upper.items[i - 1];
  }
  return result;
}

// A main diagonal that starts with a zero needs pivoting.
START_TEST(a_tridiagonal_solution_multiplies_back) {
  xg_literal *results = run_calls(
      _i, false,
      "l = T[2,M] parameter(1) u = T[2,M] parameter(2) i = s32[2,M] iota(), iota_dimension=1 "
      "first = compare(i, s32[2,M] broadcast(s32[] constant(0))), direction=EQ "
      "d = select(first, subtract(l, l), T[2,M] parameter(3)) "
      "x = T[2,M,N] custom-call(l, d, u, a), custom_call_target=\"cusparse_gtsv2_ffi\" r = "
      "tuple(l, d, u, x, a)");
  matrix system =
      from_diagonals(second_of(results[0]), second_of(results[1]), second_of(results[2]));
  if (system.rows == 1)
    ck_assert(!isfinite(cabs(second_of(results[3]).items[0])));
  else
    assert_close(product(system, NULL, second_of(results[3])), second_of(results[4]),
                 10 * allowed_error(_i));
}
END_TEST

static double complex trace_of_power(matrix of, int exponent) {
  matrix power = of;
  for (int i = 1; i < exponent; i++) power = product(power, NULL, of);
  double complex trace = 0;
  for (int i = 0; i < of.rows; i++) trace += *at(power, i, i);
  return trace;
}

// Similar matrices have the same traces in every power.
START_TEST(the_tridiagonal_form_is_similar) {
  int size = cases[_i].rows;
  bool is_lower = _i / 2 % 2;
  xg_literal *results = run_calls(
      _i, true,
      xg_arena_printf(
          &test_arena,
          "f = (T[2,M,M], R[2,M], R[2,%d], T[2,%d], s32[2]) custom-call(a), "
          "custom_call_target=\"cusolver_sytrd_ffi\", backend_config={lower = %s} "
          "d = get-tuple-element(f), index=1 e = get-tuple-element(f), index=2 r = tuple(a, d, e)",
          size - 1, size - 1, is_lower ? "true" : "false"));
  matrix whole = is_lower ? second_of(results[0]) : adjoint(second_of(results[0]));
  for (int i = 0; i < size; i++)
    for (int j = i; j < size; j++)
      *at(whole, i, j) = i == j ? creal(*at(whole, i, i)) : conj(*at(whole, j, i));
  matrix form = from_diagonals(second_of(results[2]), second_of(results[1]), second_of(results[2]));
  for (int exponent = 1; exponent <= 3; exponent++)
    ck_assert_double_le(cabs(trace_of_power(form, exponent) - trace_of_power(whole, exponent)),
                        pow(size, exponent) * allowed_error(_i));
}
END_TEST

// U* U grows by v v*, which the symmetric product adds too.
START_TEST(a_cholesky_update_adds_an_outer_product) {
  xg_literal *results = run_calls(
      0, true,
      "i = s32[2,M,M] iota(), iota_dimension=1 j = s32[2,M,M] iota(), iota_dimension=2 "
      "p = compare(i, j), direction=gt u = select(p, subtract(a, a), a) v = T[2,M] parameter(1) "
      "one = T[] constant(1) g = dot(u, u), lhs_batch_dims={0}, rhs_batch_dims={0}, "
      "lhs_contracting_dims={1}, "
      "rhs_contracting_dims={1}, operand_precision={highest,highest} "
      "s = T[2,M,M] custom-call(T[2,M,1] reshape(v), g, one, one), "
      "custom_call_target=\"cusolver_syrk_ffi\" "
      "w = T[2,M,M] custom-call(u, v), custom_call_target=\"cu_cholesky_update_ffi\" r = tuple(s, "
      "w)");
  matrix updated = second_of(results[1]);
  assert_close(updated, triangle(updated, false), 0);
  assert_close(product(adjoint(updated), NULL, updated), second_of(results[0]), allowed_error(0));
}
END_TEST

// A V is V W, and U* A is W U*.
START_TEST(general_eigenvectors_are_only_scaled) {
  bool is_complex = cases[_i].type[0] == 'c';
  const char *vectors = cases[_i].real_type[1] == '3' ? "c64[2,M,M]" : "c128[2,M,M]";
  test_run run = run_module(
      _i, true,
      xg_arena_printf(
          &test_arena,
          "e = (%s, %s, %s, s32[2]) custom-call(a), custom_call_target=\"lapack_sgeev_ffi\", "
          "backend_config={compute_left = 86 : ui8, compute_right = 86 : ui8}",
          is_complex ? "T[2,M]" : "T[2,M], T[2,M]", vectors, vectors));
  matrix original = second_of(run.arguments.items[0]), values = second_of(run.results.items[0]);
  for (int i = 0; i < values.columns && !is_complex; i++)
    values.items[i] += I * second_of(run.results.items[1]).items[i];
  matrix left = adjoint(second_of(run.results.items[2 - is_complex])),
         right = second_of(run.results.items[3 - is_complex]);
  matrix identity = identity_of(original.rows);
  assert_close(product(original, NULL, right), product(right, &values, identity),
               allowed_error(_i));
  assert_close(product(left, NULL, original), product(identity, &values, left), allowed_error(_i));
  ck_assert_double_eq_tol(creal(*product(adjoint(right), NULL, right).items), 1, allowed_error(_i));
}
END_TEST

static void assert_hessenberg(matrix form) {
  for (int i = 2; i < form.rows; i++)
    for (int j = 0; j < i - 1; j++) ck_assert(*at(form, i, j) == 0);
}

START_TEST(the_schur_form_multiplies_back) {
  test_run run =
      run_module(_i, true,
                 xg_arena_printf(&test_arena,
                                 "s = (T[2,M,M], T[2,M,M], %s, s32[2], s32[2]) custom-call(a), "
                                 "custom_call_target=\"lapack_sgees_ffi\", "
                                 "backend_config={mode = 86 : ui8, sort = 78 : ui8}",
                                 cases[_i].type[0] == 'c' ? "T[2,M]" : "T[2,M], T[2,M]"));
  matrix form = second_of(run.results.items[0]), vectors = second_of(run.results.items[1]);
  assert_hessenberg(form);
  assert_orthonormal(vectors, cases[_i].tolerance);
  assert_close(product(product(vectors, NULL, form), NULL, adjoint(vectors)),
               second_of(run.arguments.items[0]), allowed_error(_i));
}
END_TEST

START_TEST(the_hessenberg_form_is_similar) {
  int size = cases[_i].rows;
  test_run run = run_module(_i, true,
                            xg_arena_printf(&test_arena,
                                            "h = (T[2,M,M], T[2,%d], s32[2]) custom-call(a), "
                                            "custom_call_target=\"lapack_sgehrd_ffi\", "
                                            "backend_config={high = M : i32, low = 1 : i32}",
                                            size - 1));
  matrix form = second_of(run.results.items[0]);
  for (int i = 2; i < size; i++)
    for (int j = 0; j < i - 1; j++) *at(form, i, j) = 0;
  for (int power = 1; power <= 3; power++)
    ck_assert_double_le(cabs(trace_of_power(form, power) -
                             trace_of_power(second_of(run.arguments.items[0]), power)),
                        pow(size, power) * allowed_error(_i));
}
END_TEST

START_TEST(pivoted_qr_multiplies_back) {
  xg_literal *results = run_calls(
      _i, false,
      "qr = (T[2,M,N], s32[2,N], T[2,K]) custom-call(a, s32[2,N] broadcast(s32[] constant(0))), "
      "custom_call_target=\"cuhybrid_geqp3\" packed = get-tuple-element(qr), index=0 "
      "order = get-tuple-element(qr), index=1 taus = get-tuple-element(qr), index=2 " Q(
          "cusolver_orgqr_ffi") " all = tuple(a, q, packed, order)");
  matrix original = second_of(results[0]), r = triangle(second_of(results[2]), false);
  matrix permuted = new_matrix(original.rows, original.columns), order = second_of(results[3]);
  for (int i = 0; i < original.rows; i++)
    for (int j = 0; j < original.columns; j++)
      *at(permuted, i, j) = *at(original, i, (int)creal(order.items[j]) - 1);
  assert_close(product(second_of(results[1]), NULL, r), permuted, allowed_error(_i));
  for (int i = 1; i < xg_min(r.rows, r.columns); i++)
    ck_assert_double_le(cabs(*at(r, i, i)), cabs(*at(r, i - 1, i - 1)));
}
END_TEST

XG_TEST_SUITE(factorizations, tests) {
  tcase_add_loop_test(tests, lu_multiplies_back, 0, CASES_OF_FACTORS);
  tcase_add_loop_test(tests, qr_multiplies_back, 0, CASES_OF_FACTORS);
  tcase_add_loop_test(tests, svd_multiplies_back, 0, CASES_OF_ITERATIONS);
  tcase_add_loop_test(tests, eigensystem_gives_the_triangle_back, 0, CASES_OF_ITERATIONS);
  tcase_add_loop_test(tests, reflections_apply_from_either_side, 1, REGULAR_CASES);
  tcase_add_loop_test(tests, a_tridiagonal_solution_multiplies_back, 1, REGULAR_CASES);
  tcase_add_loop_test(tests, a_tridiagonal_solution_multiplies_back, CASES_OF_FACTORS,
                      XG_LENGTH(cases));
  tcase_add_loop_test(tests, the_tridiagonal_form_is_similar, 1, REGULAR_CASES);
  tcase_add_test(tests, a_cholesky_update_adds_an_outer_product);
  tcase_add_loop_test(tests, general_eigenvectors_are_only_scaled, 1, REGULAR_CASES);
  tcase_add_loop_test(tests, the_schur_form_multiplies_back, 1, REGULAR_CASES);
  tcase_add_loop_test(tests, the_hessenberg_form_is_similar, 1, REGULAR_CASES);
  tcase_add_loop_test(tests, pivoted_qr_multiplies_back, 1, REGULAR_CASES);
}
