// cuBLAS and cuBLASLt, as products and solves share them. These signatures are the same in CUDA 12
// and 13.
#ifndef XG_STREAMS_LIBRARIES_BLAS_H
#define XG_STREAMS_LIBRARIES_BLAS_H

#include <cublasLt.h>
#include <cublas_v2.h>

#include "streams/run/run.h"

// clang-format off
#define XG_BLAS_FUNCTIONS(X)                                                           \
  X(cublasCreate) X(cublasDestroy) X(cublasGetStatusName) X(cublasSetMathMode)         \
  X(cublasSetStream) X(cublasSetWorkspace) X(cublasGemmEx) X(cublasGemmStridedBatchedEx) \
  X(cublasStrsm) X(cublasDtrsm) X(cublasCtrsm) X(cublasZtrsm)                          \
  X(cublasStrsmBatched) X(cublasDtrsmBatched) X(cublasCtrsmBatched) X(cublasZtrsmBatched) \
  X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtMatmul) X(cublasLtMatmulAlgoGetHeuristic) \
  X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute) \
  X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy)                         \
  X(cublasLtMatrixLayoutSetAttribute) X(cublasLtMatmulPreferenceCreate)                \
  X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulPreferenceSetAttribute)
// clang-format on

typedef struct {
  XG_BLAS_FUNCTIONS(XG_AS_LIBRARY_FIELD)
} xg_blas_library;

// The algorithm that cuBLASLt last chose for a step, and all that it was told and that may vary.
typedef struct {
  struct {
    uint32_t alignments[4];  // Of A, B, C and D. Zero until it has chosen.
    int batch;
    cublasLtEpilogue_t epilogue;
  } key;
  cublasLtMatmulAlgo_t algorithm;
} xg_blas_choice;

// One pair of handles serves all of a run's streams.
typedef struct {
  cublasHandle_t handle;
  cublasLtHandle_t lt_handle;
  CUstream stream;  // What `handle` is set to, with the workspace below.
  xg_device_address workspace;
  xg_blas_choice *choices;  // By step.
} xg_blas_state;

static inline const xg_blas_library *xg_blas_functions(const xg_run *run) {
  return run->program->libraries[XG_CUBLAS];
}

static inline xg_blas_state *xg_blas_of(const xg_run *run) {
  return run->resources->library_states[XG_CUBLAS];
}

xg_status xg_blas_check(xg_run *run, const char *function, cublasStatus_t result);
#define XG_BLAS(run, function, ...) \
  xg_blas_check(run, #function, xg_blas_functions(run)->function(__VA_ARGS__))

// Points the handle at a stream and that stream's workspace.
xg_status xg_blas_select_stream(xg_run *run, int stream);

// The types that every routine has, as S, D, C and Z.
static inline bool xg_is_blas_type(xg_type type) {
  return type == XG_F32 || type == XG_F64 || xg_is_complex(type);
}

// The most matrices in one call: below the grid's limit of 65,535, and a power of two, so that
// every part of a batch is as aligned as the first.
enum { XG_BATCH_LIMIT = 32768 };

#endif
