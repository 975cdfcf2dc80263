// Matrix products. The operands are widened, after any rounding that the compute type asks for, to
// the type that CBLAS multiplies in: floats, or doubles for f64 and for int8, where they are exact.
// The epilogue then works in doubles, a column at a time, and rounds once to the result's type.
#include <math.h>

#include "core/base/arena.h"
#include "sim/driver/timing.h"
#include "sim/libraries/host_blas.h"

// Every pairing of types that cublasGemmEx documents. A and B have the same type.
static const struct {
  cublasComputeType_t compute;
  cudaDataType operand, result, scale;
} pairings[] = {
    {CUBLAS_COMPUTE_16F, CUDA_R_16F, CUDA_R_16F, CUDA_R_16F},
    {CUBLAS_COMPUTE_32I, CUDA_R_8I, CUDA_R_32I, CUDA_R_32I},
    {CUBLAS_COMPUTE_32F, CUDA_R_16F, CUDA_R_16F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, CUDA_R_16F, CUDA_R_32F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, CUDA_R_16BF, CUDA_R_16BF, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, CUDA_R_16BF, CUDA_R_32F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, CUDA_R_8I, CUDA_R_32F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, CUDA_C_32F, CUDA_C_32F, CUDA_C_32F},
    {CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_C_32F, CUDA_C_32F, CUDA_C_32F},
    {CUBLAS_COMPUTE_64F, CUDA_R_64F, CUDA_R_64F, CUDA_R_64F},
    {CUBLAS_COMPUTE_64F, CUDA_C_64F, CUDA_C_64F, CUDA_C_64F},
};

// The compute type in `pairings` that takes the same types.
static cublasComputeType_t family_of(cublasComputeType_t type) {
  switch (type) {
    case CUBLAS_COMPUTE_16F_PEDANTIC: return CUBLAS_COMPUTE_16F;
    case CUBLAS_COMPUTE_32I_PEDANTIC: return CUBLAS_COMPUTE_32I;
    case CUBLAS_COMPUTE_32F_PEDANTIC: return CUBLAS_COMPUTE_32F;
    case CUBLAS_COMPUTE_64F_PEDANTIC: return CUBLAS_COMPUTE_64F;
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF: return CUBLAS_COMPUTE_32F_FAST_TF32;
    default: return type;
  }
}

bool xg_sim_find_scale_type(cublasComputeType_t compute_type, cudaDataType operand_type,
                            cudaDataType result_type, cudaDataType *out_scale_type) {
  for (int i = 0; i < XG_LENGTH(pairings); i++) {
    if (pairings[i].compute != family_of(compute_type) || pairings[i].operand != operand_type ||
        pairings[i].result != result_type)
      continue;
    *out_scale_type = pairings[i].scale;
    return true;
  }
  return false;
}

CUresult xg_sim_refuse_types(const xg_sim_product *product) {
  return XG_SIM_REFUSE(CUDA_ERROR_NOT_SUPPORTED,
                       "compute type %d does not take the types A: %s, B: %s, C: %s, D: %s",
                       product->compute_type, xg_sim_data_name(product->a.type),
                       xg_sim_data_name(product->b.type), xg_sim_data_name(product->c.type),
                       xg_sim_data_name(product->d.type));
}

// One product while it runs. An operand that plays no part has no bytes.
typedef struct {
  const xg_sim_product *product;
  const xg_sim_cblas *blas;
  int64_t depth;
  cudaDataType working_type;
  double complex alpha, beta, d_scale;
  const char *a, *b, *c, *bias;
  char *d;
  void *wide_a, *wide_b, *sums;
  double *column, *addend;
  double largest_magnitude;
} computation;

static cudaDataType working_type_of(const xg_sim_product *product) {
  if (family_of(product->compute_type) == CUBLAS_COMPUTE_32I) return CUDA_R_64F;
  return xg_sim_data_bytes(product->a.type) >= 4 ? product->a.type : CUDA_R_32F;
}

static bool is_used_in_place(const computation *work) {
  return work->working_type == work->product->a.type &&
         family_of(work->product->compute_type) != CUBLAS_COMPUTE_32F_FAST_TF32;
}

static int64_t offset_of(const xg_sim_matrix *matrix, int64_t batch, int64_t column) {
  return (batch * matrix->batch_stride + column * matrix->leading) *
         xg_sim_data_bytes(matrix->type);
}

typedef struct {
  const void *elements;
  int leading;
} host_matrix;

static host_matrix widen_operand(const computation *work, const xg_sim_matrix *matrix,
                                 const char *bytes, int64_t batch, char *wide) {
  if (is_used_in_place(work))
    return (host_matrix){bytes + offset_of(matrix, batch, 0), (int)matrix->leading};
  bool is_already_wide = batch > 0 && matrix->batch_stride == 0;
  for (int64_t column = 0; column < matrix->columns && !is_already_wide; column++) {
    const char *source = bytes + offset_of(matrix, batch, column);
    void *destination = wide + column * matrix->rows * xg_sim_data_bytes(work->working_type);
    if (work->working_type == CUDA_R_64F)
      xg_sim_load_doubles(matrix->type, source, matrix->rows, destination);
    else
      xg_sim_load_floats(matrix->type, work->product->compute_type, source, matrix->rows,
                         destination);
  }
  return (host_matrix){wide, (int)matrix->rows};
}

static void multiply(const computation *work, int64_t batch) {
  const xg_sim_product *product = work->product;
  host_matrix a = widen_operand(work, &product->a, work->a, batch, work->wide_a);
  host_matrix b = widen_operand(work, &product->b, work->b, batch, work->wide_b);
  int rows = (int)product->d.rows, columns = (int)product->d.columns, depth = (int)work->depth;
#define GEMM(name, one, zero)                                                              \
  work->blas->name(CblasColMajor, xg_sim_host_operation(product->a_operation),             \
                   xg_sim_host_operation(product->b_operation), rows, columns, depth, one, \
                   a.elements, a.leading, b.elements, b.leading, zero, work->sums, rows)
  switch (work->working_type) {
    case CUDA_R_32F: GEMM(sgemm, 1, 0); break;
    case CUDA_R_64F: GEMM(dgemm, 1, 0); break;
    case CUDA_C_32F: GEMM(cgemm, &(float complex){1}, &(float complex){0}); break;
    default: GEMM(zgemm, &(double complex){1}, &(double complex){0});
  }
#undef GEMM
}

static uint32_t wrapped(double value) { return (uint32_t)(int64_t)value; }

// column = alpha * column + beta * addend. Integers wrap around.
static void scale_and_add(const computation *work, int64_t rows) {
  double *column = work->column;
  const double *addend = work->addend;
  double alpha = creal(work->alpha), beta = creal(work->beta);
  if (xg_sim_is_complex_data(work->working_type)) {
    double complex *values = (double complex *)column;
    for (int64_t i = 0; i < rows; i++) {
      if (work->alpha != 1) values[i] *= work->alpha;
      if (work->c) values[i] += work->beta * ((const double complex *)addend)[i];
    }
  } else if (work->product->d.type == CUDA_R_32I) {
    for (int64_t i = 0; i < rows; i++)
      column[i] =
          (int32_t)(wrapped(alpha) * wrapped(column[i]) + wrapped(beta) * wrapped(addend[i]));
  } else {
    for (int64_t i = 0; i < rows; i++)
      column[i] = work->c ? alpha * column[i] + beta * addend[i] : alpha * column[i];
  }
}

// NVIDIA documents GELU as this approximation. Its ReLU is a maximum, which turns NaN into zero.
static double activate(xg_sim_activation activation, double x) {
  if (activation == XG_SIM_RELU_ACTIVATION) return x > 0 ? x : 0;
  return 0.5 * x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static void finish_column(computation *work, int64_t batch, int64_t index) {
  const xg_sim_product *product = work->product;
  int64_t rows = product->d.rows;
  double *column = work->column;
  xg_sim_load_doubles(work->working_type,
                      (char *)work->sums + index * rows * xg_sim_data_bytes(work->working_type),
                      rows, column);
  if (work->c)
    xg_sim_load_doubles(product->c.type, work->c + offset_of(&product->c, batch, index), rows,
                        work->addend);
  scale_and_add(work, rows);
  if (work->bias) {
    xg_sim_load_doubles(product->bias.type, work->bias + offset_of(&product->bias, batch, 0), rows,
                        work->addend);
    for (int64_t i = 0; i < rows; i++) column[i] += work->addend[i];
  }
  for (int64_t i = 0; i < rows && product->activation; i++)
    column[i] = activate(product->activation, column[i]);
  for (int64_t i = 0; i < rows && product->largest_magnitude; i++)
    work->largest_magnitude = fmax(work->largest_magnitude, fabs(column[i]));
  for (int64_t i = 0; i < rows && product->d_scale; i++) column[i] *= creal(work->d_scale);
  xg_sim_store_doubles(product->d.type, column, rows,
                       work->d + offset_of(&product->d, batch, index));
}

static bool compute(computation *work, xg_sim_execution *execution) {
  const xg_sim_product *product = work->product;
  work->blas = xg_sim_host_blas(execution);
  if (!work->blas) return false;
  size_t element_bytes = xg_sim_data_bytes(work->working_type), rows = product->d.rows,
         columns = product->d.columns;
  size_t depth = work->a && !is_used_in_place(work) ? work->depth : 0;
  xg_arena arena = {0};
  work->wide_a = xg_arena_try_allocate(&arena, rows * depth * element_bytes);
  work->wide_b = xg_arena_try_allocate(&arena, columns * depth * element_bytes);
  work->sums = xg_arena_try_allocate(&arena, rows * columns * element_bytes);
  work->column = xg_arena_try_allocate(&arena, rows * sizeof(double complex));
  work->addend = xg_arena_try_allocate(&arena, rows * sizeof(double complex));
  bool fits = work->wide_a && work->wide_b && work->sums && work->column && work->addend;
  for (int64_t batch = 0; batch < product->batch_count && fits; batch++) {
    if (work->a) multiply(work, batch);
    for (int64_t column = 0; column < product->d.columns; column++)
      finish_column(work, batch, column);
  }
  xg_arena_release(&arena);
  return fits || xg_sim_lack_memory(execution);
}

static bool read_factor(xg_sim_execution *execution, uint64_t address, double complex *out_value) {
  return xg_sim_read_scalar(execution, &(xg_sim_scalar){CUDA_R_32F, address, 1}, out_value);
}

static bool read_scalars(computation *work, xg_sim_execution *execution) {
  const xg_sim_product *product = work->product;
  double complex a_scale, b_scale;
  if (!xg_sim_read_scalar(execution, &product->alpha, &work->alpha) ||
      !xg_sim_read_scalar(execution, &product->beta, &work->beta) ||
      !read_factor(execution, product->a_scale, &a_scale) ||
      !read_factor(execution, product->b_scale, &b_scale) ||
      !read_factor(execution, product->d_scale, &work->d_scale))
    return false;
  work->alpha *= creal(a_scale) * creal(b_scale);
  return true;
}

double xg_sim_matrix_bytes(const xg_sim_matrix *matrix, int64_t batch_count) {
  return (double)matrix->rows * (double)matrix->columns * xg_sim_data_bytes(matrix->type) *
         (double)(matrix->batch_stride ? batch_count : 1);
}

static bool is_same_matrix(const xg_sim_matrix *first, const xg_sim_matrix *second) {
  return first->address == second->address && first->type == second->type &&
         first->leading == second->leading && first->batch_stride == second->batch_stride;
}

// Only C may share memory with D, and only by being the same matrix.
static bool read_operand(const xg_sim_product *product, xg_sim_execution *execution,
                         const char *name, const xg_sim_matrix *matrix, const char **out_bytes) {
  xg_sim_region region = xg_sim_matrix_region(name, matrix, product->batch_count);
  xg_sim_region result = xg_sim_matrix_region("the result", &product->d, product->batch_count);
  bool is_result = matrix == &product->c && is_same_matrix(matrix, &product->d);
  if (!is_result && !xg_sim_check_apart(execution, &region, &result)) return false;
  if (!xg_sim_check_outside_workspace(execution, &region, product->workspace)) return false;
  *out_bytes = xg_sim_read_region(execution, &region);
  return *out_bytes != NULL;
}

static bool reach_operands(computation *work, xg_sim_execution *execution) {
  const xg_sim_product *product = work->product;
  if (work->depth > 0 && work->alpha != 0 &&
      !(read_operand(product, execution, "A", &product->a, &work->a) &&
        read_operand(product, execution, "B", &product->b, &work->b)))
    return false;
  if (work->beta != 0 && !read_operand(product, execution, "C", &product->c, &work->c))
    return false;
  if (product->bias.address &&
      !read_operand(product, execution, "the bias", &product->bias, &work->bias))
    return false;
  xg_sim_region result = xg_sim_matrix_region("the result", &product->d, product->batch_count);
  if (!xg_sim_check_outside_workspace(execution, &result, product->workspace)) return false;
  work->d = xg_sim_write_region(execution, &result);
  return work->d && xg_sim_use_workspace(execution, product->workspace);
}

typedef struct {
  xg_sim_task task;
  xg_sim_product product;
} product_task;

static xg_sim_visit reading(const xg_sim_product *product, const xg_sim_matrix *matrix,
                            bool is_read) {
  return xg_sim_reading(matrix->address,
                        is_read ? xg_sim_matrix_bytes(matrix, product->batch_count) : 0);
}

static xg_sim_call describe_call(const computation *work) {
  const xg_sim_product *product = work->product;
  const xg_sim_matrix *d = &product->d;
  int parts = xg_sim_is_complex_data(product->a.type) ? 2 : 1;
  int element_bytes = xg_sim_data_bytes(product->a.type) / parts;
  double results = (double)d->rows * (double)d->columns * (double)product->batch_count;
  return (xg_sim_call){
      .kind = XG_SIM_PRODUCT_CALL,
      .operands = {reading(product, &product->a, work->a),
                   reading(product, &product->b, work->b),
                   reading(product, &product->c, work->c && product->c.address != d->address),
                   {d->address, xg_sim_matrix_bytes(d, product->batch_count),
                    reading(product, d, work->c && product->c.address == d->address).read_bytes,
                    xg_sim_matrix_bytes(d, product->batch_count), 0, 0}},
      .operations = 2 * parts * parts * results * (double)work->depth,
      .element_bytes = element_bytes,
      .uses_tensor_cores =
          element_bytes != 4 || family_of(product->compute_type) != CUBLAS_COMPUTE_32F,
      .depth = (double)work->depth};
}

static bool run_product(const xg_sim_task *task, xg_sim_execution *execution) {
  const xg_sim_product *product = &((const product_task *)task)->product;
  computation work = {
      .product = product,
      .depth = product->a_operation == CUBLAS_OP_N ? product->a.columns : product->a.rows,
      .working_type = working_type_of(product),
  };
  xg_sim.totals.library_calls++;
  if (!read_scalars(&work, execution) || !reach_operands(&work, execution)) return false;
  xg_sim_charge_call(execution, describe_call(&work));
  if (!xg_sim_is_sampling() && !compute(&work, execution)) return false;
  if (!product->largest_magnitude) return true;
  void *largest = xg_sim_write_bytes(execution, product->largest_magnitude, sizeof(float));
  if (largest) xg_sim_store_doubles(CUDA_R_32F, &work.largest_magnitude, 1, largest);
  return largest != NULL;
}

xg_sim_task *xg_sim_make_product_task(const char *label, const xg_sim_product *product) {
  product_task *made = xg_sim_new_library_task(sizeof *made, label, run_product);
  made->product = *product;
  // Without tensor cores for a fast type, cuBLAS computes in full f32.
  bool needs_ampere = product->compute_type == CUBLAS_COMPUTE_32F_FAST_TF32 ||
                      product->compute_type == CUBLAS_COMPUTE_32F_FAST_16BF;
  if (needs_ampere && xg_sim.settings.compute_capability < 80)
    made->product.compute_type = CUBLAS_COMPUTE_32F;
  return &made->task;
}
