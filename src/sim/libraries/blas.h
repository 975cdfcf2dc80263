// What the simulated cuBLAS and cuBLASLt share: statuses, element types, matrices and products.
// Calls are checked when they are made, and become tasks like any kernel.
#ifndef XG_SIM_LIBRARIES_BLAS_H
#define XG_SIM_LIBRARIES_BLAS_H

#include "sim/libraries/region.h"

#pragma GCC visibility push(default)
#include <cublasLt.h>
#include <cublas_v2.h>
#pragma GCC visibility pop

#include <complex.h>

// Inside, the libraries fail with the driver's errors.
cublasStatus_t xg_sim_blas_status(CUresult error);
#define XG_SIM_ENTER_BLAS(needs) XG_SIM_ENTER_AS(xg_sim_blas_status, needs)
int xg_sim_blas_version(void);

// Element types.

int xg_sim_data_bytes(cudaDataType type);  // Zero for a type that no product takes.
const char *xg_sim_data_name(cudaDataType type);

static inline bool xg_sim_is_complex_data(cudaDataType type) {
  return type == CUDA_C_32F || type == CUDA_C_64F;
}
static inline bool xg_sim_is_fp8_data(cudaDataType type) {
  return type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2;
}

// Between elements and doubles, of which a complex element takes two. Integers and fp8 saturate.
void xg_sim_load_doubles(cudaDataType type, const void *elements, int64_t count,
                         double *out_values);
void xg_sim_store_doubles(cudaDataType type, const double *values, int64_t count,
                          void *out_elements);
// For types of up to 32 bits a part. Rounds f32 parts as the compute type does.
void xg_sim_load_floats(cudaDataType type, cublasComputeType_t compute_type, const void *elements,
                        int64_t count, float *out_values);

// Operands.

// A batch of column-major matrices.
typedef struct {
  uint64_t address;
  cudaDataType type;
  int64_t rows, columns, leading, batch_stride;
} xg_sim_matrix;

xg_sim_region xg_sim_matrix_region(const char *name, const xg_sim_matrix *matrix,
                                   int64_t batch_count);
CUresult xg_sim_check_matrix(const char *name, const xg_sim_matrix *matrix);
// Of its distinct matrices.
double xg_sim_matrix_bytes(const xg_sim_matrix *matrix, int64_t batch_count);
// Whether every column of every matrix starts at a multiple of so many bytes.
bool xg_sim_is_aligned_matrix(const xg_sim_matrix *matrix, int64_t bytes);
CUresult xg_sim_take_workspace(const void *pointer, size_t size, xg_sim_range *out_workspace);

// A host scalar is read when the call is made, and one on the device when the call runs.
typedef struct {
  cudaDataType type;
  uint64_t address;  // Or zero, and then `value` holds it.
  double complex value;
} xg_sim_scalar;

CUresult xg_sim_take_scalar(const char *name, const void *pointer, cudaDataType type,
                            bool on_device, xg_sim_scalar *out_scalar);
bool xg_sim_read_scalar(xg_sim_execution *execution, const xg_sim_scalar *scalar,
                        double complex *out_value);

// Products.

typedef enum {
  XG_SIM_NO_ACTIVATION,
  XG_SIM_RELU_ACTIVATION,
  XG_SIM_GELU_ACTIVATION
} xg_sim_activation;

// d = d_scale * activation(alpha * a_scale * b_scale * op(a) * op(b) + beta * c + bias)
typedef struct {
  xg_sim_matrix a, b, c, d;
  cublasOperation_t a_operation, b_operation;
  int64_t batch_count;
  cublasComputeType_t compute_type;
  xg_sim_scalar alpha, beta;
  xg_sim_matrix bias;  // One column. Its address is zero if there is none.
  xg_sim_activation activation;
  uint64_t a_scale, b_scale, d_scale;  // Of floats on the device. Zero stands for a factor of 1.
  uint64_t largest_magnitude;          // Where to put that of d before d_scale, or zero.
  xg_sim_range workspace;
} xg_sim_product;

// The type of alpha and beta where cublasGemmEx takes these types, or else false.
bool xg_sim_find_scale_type(cublasComputeType_t compute_type, cudaDataType operand_type,
                            cudaDataType result_type, cudaDataType *out_scale_type);
CUresult xg_sim_refuse_types(const xg_sim_product *product);
// For a product whose types and sizes have been checked, and whose result is not empty.
xg_sim_task *xg_sim_make_product_task(const char *label, const xg_sim_product *product);

// Triangular solves: op(a) * x = alpha * b, or with a on the right. The solution replaces b.

typedef struct {
  xg_sim_matrix a, b;
  cublasSideMode_t side;
  cublasFillMode_t triangle;
  cublasOperation_t operation;
  cublasDiagType_t diagonal;
  xg_sim_scalar alpha;
  bool is_batched;  // Then the two addresses are those of arrays of pointers.
  int64_t batch_count;
  xg_sim_range workspace;
} xg_sim_solve;

xg_sim_task *xg_sim_make_solve_task(const char *label, const xg_sim_solve *solve);

#endif
