// Products, solves and transforms. Inputs are small integers, so every type holds them exactly.
#include <complex.h>
#include <math.h>

#include "core/base/random.h"
#include "core/literal/element.h"
#include "streams/fixture.h"
#include "streams/libraries/blas.h"

static const xg_blas_library *whole_blas;
static bool has_few_algorithms;

// Plays a cuBLASLt that has no epilogues, and takes only rows in multiples of 16.
static cublasStatus_t set_plain_attribute(cublasLtMatmulDesc_t product,
                                          cublasLtMatmulDescAttributes_t attribute,
                                          const void *value, size_t size) {
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE &&
      *(const uint32_t *)value != CUBLASLT_EPILOGUE_DEFAULT)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return whole_blas->cublasLtMatmulDescSetAttribute(product, attribute, value, size);
}

static cublasStatus_t create_round_layout(cublasLtMatrixLayout_t *out_layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns,
                                          int64_t leading_dimension) {
  if (rows % 16) return CUBLAS_STATUS_NOT_SUPPORTED;
  return whole_blas->cublasLtMatrixLayoutCreate(out_layout, type, rows, columns, leading_dimension);
}

static void take_algorithms_away(xg_program *program) {
  whole_blas = program->libraries[XG_CUBLAS];
  xg_blas_library *lesser = XG_COPY_ARRAY(&test_arena, whole_blas, 1);
  lesser->cublasLtMatmulDescSetAttribute = set_plain_attribute;
  lesser->cublasLtMatrixLayoutCreate = create_round_layout;
  program->libraries[XG_CUBLAS] = lesser;
}

static xg_literal make_array(xg_type type, int64_t length, uint64_t seed) {
  xg_literal array;
  XG_ASSERT_OK(xg_literal_allocate(
      &test_arena, xg_array_shape(&test_arena, type, (xg_list){1, &length}), &array));
  xg_random random = {seed};
  for (int64_t i = 0; i < length; i++) {
    int64_t real = xg_random_below(&random, 5) - 2, imaginary = xg_random_below(&random, 3) - 1;
    xg_element value = {.real = (double)real, .imaginary = (double)imaginary};
    xg_element_store(&array, i, xg_is_integer(type) ? xg_integer_element(real) : value);
  }
  return array;
}

static double complex at(const xg_literal *array, int64_t offset) {
  if (!xg_is_complex(array->shape->type)) return xg_literal_get_double(array, offset);
  xg_element value = xg_element_load(array, offset);
  return value.real + value.imaginary * I;
}

static xg_slice whole(xg_space space, int index, const xg_literal *array) {
  return (xg_slice){space, index, 0, xg_shape_bytes(array->shape)};
}

// Runs twice. The result's buffer starts each time with the contents of `output`.
static xg_literal run_step(int setting_index, xg_step step, const xg_literal *inputs, int count,
                           const xg_literal *output) {
  open_device(setting_index);
  int64_t sizes[4], output_bytes = xg_shape_bytes(output->shape);
  xg_device_address arguments[4], result_address = upload(NULL, output_bytes);
  for (int i = 0; i < count; i++) {
    sizes[i] = xg_shape_bytes(inputs[i].shape);
    arguments[i] = upload(inputs[i].data, sizes[i]);
  }
  xg_plan *plan = make_plan(SEQUENCE(step));
  set_signature(plan, sizes, count, output_bytes);
  xg_program *program = load_plan(plan);
  if (has_few_algorithms) take_algorithms_away(program);
  for (int i = 0; i < 2; i++) {
    XG_ASSERT_OK(xg_transfer_to_device(executor, result_address, output->data, output_bytes, NULL));
    XG_ASSERT_OK(
        xg_program_run(program, &(xg_run_request){arguments, &result_address, NULL}, NULL));
  }
  xg_literal actual;
  XG_ASSERT_OK(xg_literal_allocate(&test_arena, output->shape, &actual));
  XG_ASSERT_OK(xg_transfer_to_host(executor, actual.data, result_address, output_bytes, NULL));
  ck_assert_pstr_eq(xg_program_graph_refusal(program), NULL);
  xg_program_unload(program);
  for (int i = 0; i < count; i++) release(arguments[i]);
  release(result_address);
  close_device();
  return actual;
}

// Check's assertions are too slow to make for every element when they pass.
static void assert_near(double complex actual, double complex expected, int64_t offset) {
  if (cabs(actual - expected) <= 1e-4) return;
  ck_abort_msg("element %ld is %g%+gi, not %g%+gi", (long)offset, creal(actual), cimag(actual),
               creal(expected), cimag(expected));
}

typedef enum { NO_C, C_IS_D, C_APART } addend;
typedef struct {
  xg_type operands, output;
  int64_t m, n, k, batch;
  bool transposes_a, transposes_b;
  addend c;
  bool has_bias;
  xg_activation activation;
} product;

static const product products[] = {
    {XG_F32, XG_F32, 3, 5, 7, 1, false, false, NO_C, false, XG_ACTIVATION_NONE},
    {XG_F32, XG_F32, 3, 5, 7, 2, true, false, C_IS_D, false, XG_ACTIVATION_NONE},
    {XG_F32, XG_F32, 3, 5, 7, 3, false, true, C_APART, false, XG_ACTIVATION_NONE},
    {XG_F32, XG_F32, 3, 5, 7, 2, true, true, NO_C, true, XG_ACTIVATION_NONE},
    {XG_F32, XG_F32, 3, 5, 7, 1, false, false, C_APART, true, XG_ACTIVATION_GELU},
    {XG_F16, XG_F16, 4, 3, 5, 1, false, false, NO_C, true, XG_ACTIVATION_RELU},
    {XG_BF16, XG_BF16, 3, 3, 5, 2, true, false, C_APART, false, XG_ACTIVATION_RELU},
    {XG_BF16, XG_F32, 3, 4, 5, 2, false, true, NO_C, false, XG_ACTIVATION_NONE},
    {XG_F64, XG_F64, 3, 4, 5, 1, false, false, C_APART, false, XG_ACTIVATION_NONE},
    {XG_F64, XG_F64, 3, 4, 5, 2, false, false, C_IS_D, true, XG_ACTIVATION_RELU},
    {XG_C64, XG_C64, 3, 4, 5, 2, true, false, C_APART, false, XG_ACTIVATION_NONE},
    {XG_C128, XG_C128, 3, 4, 5, 1, false, true, NO_C, false, XG_ACTIVATION_NONE},
    {XG_S8, XG_S32, 4, 3, 8, 2, true, false, C_APART, false, XG_ACTIVATION_NONE},
    {XG_F8E4M3FN, XG_BF16, 16, 16, 16, 1, true, false, NO_C, true, XG_ACTIVATION_NONE},
    {XG_F8E4M3FN, XG_F32, 16, 16, 32, 1, true, false, NO_C, false, XG_ACTIVATION_NONE},
    {XG_F32, XG_F32, 2, 1, 2, 65537, false, false, NO_C, false, XG_ACTIVATION_NONE},
    {XG_F32, XG_F32, 2, 1, 2, 32770, false, false, C_APART, true, XG_ACTIVATION_RELU},
};

static xg_plan_matrix dense(xg_type type, bool transposed, int64_t rows, int64_t columns) {
  return (xg_plan_matrix){type, transposed, transposed ? columns : rows, rows * columns};
}

static int64_t locate(const xg_plan_matrix *matrix, int64_t batch, int64_t row, int64_t column) {
  int64_t minor = matrix->transposed ? column : row, major = matrix->transposed ? row : column;
  return batch * matrix->batch_stride + major * matrix->leading_dimension + minor;
}

static double complex activate(xg_activation activation, double complex value) {
  double x = creal(value);
  if (activation == XG_ACTIVATION_RELU) return fmax(x, 0);
  if (activation == XG_ACTIVATION_NONE) return value;
  return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

START_TEST(multiplies) {
  int rerun = _i - XG_LENGTH(products);  // Without graphs, and then with few algorithms.
  const product *row = &products[rerun < 0 ? _i : rerun / 2];
  has_few_algorithms = rerun % 2 == 1;
  int64_t m = row->m, n = row->n, k = row->k, batch = row->batch;
  xg_literal inputs[] = {
      [XG_GEMM_A] = make_array(row->operands, batch * m * k, 1),
      [XG_GEMM_B] = make_array(row->operands, batch * k * n, 2),
      [XG_GEMM_C] = make_array(row->output, batch * m * n, 3),
      [XG_GEMM_BIAS] = make_array(row->output, m, 4),
  };
  xg_literal before = make_array(row->output, batch * m * n, row->c == C_IS_D ? 3 : 5);
  xg_step step = STEP(XG_STEP_GEMM, {0}, {0}, {0}, {0}, whole(XG_SPACE_RESULT, 0, &before));
  for (int i = 0; i < XG_LENGTH(inputs); i++)
    step.buffers[i] = whole(XG_SPACE_ARGUMENT, i, &inputs[i]);
  if (row->c != C_APART) step.buffers[XG_GEMM_C] = row->c ? step.buffers[XG_GEMM_D] : (xg_slice){0};
  if (!row->has_bias) step.buffers[XG_GEMM_BIAS] = (xg_slice){0};
  step.gemm = (xg_plan_gemm){m,
                             n,
                             k,
                             batch,
                             dense(row->operands, row->transposes_a, m, k),
                             dense(row->operands, row->transposes_b, k, n),
                             dense(row->output, false, m, n),
                             2,
                             row->c ? 3 : 0,
                             row->activation,
                             true};
  xg_literal actual = run_step(rerun < 0 || has_few_algorithms ? DEFAULT_SETTING : NO_GRAPHS, step,
                               inputs, 4, &before);
  for (int64_t i = 0; i < batch * m * n; i++) {
    double complex sum = step.gemm.beta * at(&inputs[XG_GEMM_C], i);
    for (int64_t j = 0; j < k; j++)
      sum += 2 * at(&inputs[XG_GEMM_A], locate(&step.gemm.a, i / (m * n), i % m, j)) *
             at(&inputs[XG_GEMM_B], locate(&step.gemm.b, i / (m * n), j, i / m % n));
    if (row->has_bias) sum += at(&inputs[XG_GEMM_BIAS], i % m);
    assert_near(at(&actual, i), activate(row->activation, sum), i);
  }
}
END_TEST

static const xg_plan_solve solves[] = {
    {XG_F32, 3, 2, 1, {true, true, false, XG_NO_TRANSPOSE}},
    {XG_F64, 3, 2, 5, {false, false, true, XG_TRANSPOSE}},
    {XG_C64, 2, 3, 1, {false, true, false, XG_ADJOINT}},
    {XG_C128, 3, 3, 130, {true, false, false, XG_ADJOINT}},
    {XG_F32, 2, 1, 33000, {true, true, true, XG_NO_TRANSPOSE}},
};

static int64_t order_of(const xg_plan_solve *solve) {
  return solve->attributes.left_side ? solve->m : solve->n;
}

// An element of op(A).
static double complex coefficient(const xg_plan_solve *solve, const xg_literal *a, int64_t batch,
                                  int64_t row, int64_t column) {
  const xg_triangular_attributes *attributes = &solve->attributes;
  int64_t order = order_of(solve);
  bool transposed = attributes->transpose_a != XG_NO_TRANSPOSE;
  if (row == column && attributes->unit_diagonal) return 1;
  if (row != column && ((row > column) != transposed) != attributes->lower) return 0;
  xg_plan_matrix layout = dense(solve->type, transposed, order, order);
  double complex value = at(a, locate(&layout, batch, row, column));
  return attributes->transpose_a == XG_ADJOINT ? conj(value) : value;
}

START_TEST(solves_triangles) {
  const xg_plan_solve *solve = &solves[_i % XG_LENGTH(solves)];
  int64_t m = solve->m, n = solve->n, order = order_of(solve);
  xg_literal a = make_array(solve->type, solve->batch * order * order, 1);
  xg_literal b = make_array(solve->type, solve->batch * m * n, 2);
  for (int64_t i = 0; i < solve->batch * order; i++)
    xg_literal_set_double(&a, i * order + i % order, 2);
  xg_step step =
      STEP(XG_STEP_SOLVE, whole(XG_SPACE_ARGUMENT, 0, &a), whole(XG_SPACE_RESULT, 0, &b));
  step.solve = *solve;
  xg_literal x = run_step(_i < XG_LENGTH(solves) ? DEFAULT_SETTING : NO_GRAPHS, step, &a, 1, &b);
  for (int64_t i = 0; i < solve->batch * m * n; i++) {
    int64_t batch = i / (m * n), row = i % m, column = i / m % n, first = batch * m * n;
    double complex sum = 0;
    for (int64_t j = 0; j < order; j++)
      sum += solve->attributes.left_side
                 ? coefficient(solve, &a, batch, row, j) * at(&x, first + column * m + j)
                 : at(&x, first + j * m + row) * coefficient(solve, &a, batch, j, column);
    assert_near(sum, at(&b, i), i);
  }
}
END_TEST

// Batches of 2 by 4, against the definition. Going back from a real transform gives 8 times the
// input.
START_TEST(transforms) {
  enum { BATCH = 3, ROWS = 2, COLUMNS = 4, SIZE = ROWS * COLUMNS };
  xg_fft_type type = (xg_fft_type[]){XG_FFT, XG_IFFT, XG_RFFT}[_i / 2];
  bool is_double = _i % 2;
  xg_type complex_type = is_double ? XG_C128 : XG_C64;
  int64_t kept = type == XG_RFFT ? COLUMNS / 2 + 1 : COLUMNS;
  xg_literal input = make_array(type == XG_RFFT ? xg_component_type(complex_type) : complex_type,
                                (int64_t)BATCH * SIZE, 1);
  xg_literal output = make_array(complex_type, kept * BATCH * ROWS, 2);
  xg_step step =
      STEP(XG_STEP_FFT, whole(XG_SPACE_ARGUMENT, 0, &input), whole(XG_SPACE_RESULT, 0, &output));
  step.fft = (xg_plan_fft){type, is_double, 2, {ROWS, COLUMNS}, BATCH};
  output = run_step(is_double ? NO_GRAPHS : DEFAULT_SETTING, step, &input, 1, &output);
  for (int64_t i = 0; i < kept * BATCH * ROWS; i++) {
    int64_t batch = i / kept / ROWS, row = i / kept % ROWS, column = i % kept;
    double complex sum = 0;
    for (int64_t j = 0; j < SIZE; j++) {
      int64_t input_row = j / COLUMNS, input_column = j % COLUMNS;
      double turns = (double)(row * input_row) / ROWS + (double)(column * input_column) / COLUMNS;
      sum += at(&input, batch * SIZE + j) * cexp((type == XG_IFFT ? 2 : -2) * M_PI * turns * I);
    }
    assert_near(at(&output, i), sum, i);
  }
  if (type != XG_RFFT) return;
  xg_slice spectrum = whole(XG_SPACE_TEMPORARY, 0, &output);
  xg_step inverse = STEP(XG_STEP_FFT, spectrum, whole(XG_SPACE_RESULT, 0, &input));
  inverse.fft = step.fft;
  inverse.fft.type = XG_IRFFT;
  step = repeat(1, SEQUENCE(copy(whole(XG_SPACE_ARGUMENT, 0, &output), spectrum), inverse));
  xg_literal back = run_step(DEFAULT_SETTING, step, &output, 1, &input);
  for (int i = 0; i < BATCH * SIZE; i++) assert_near(at(&back, i), SIZE * at(&input, i), i);
}
END_TEST

XG_TEST_SUITE(libraries, cases) {
  // The tables end with their huge batches, which run only once.
  tcase_add_loop_test(cases, multiplies, 0, 3 * XG_LENGTH(products) - 4);
  tcase_add_loop_test(cases, solves_triangles, 0, 2 * XG_LENGTH(solves) - 1);
  tcase_add_loop_test(cases, transforms, 0, 6);
}
