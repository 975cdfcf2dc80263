// Matrix products. Plain ones go to cuBLAS. Those with a bias or an activation, with fp8 operands
// or with C apart from D go to cuBLASLt.
// NVIDIA does not promise one for every such product, so a refused one is done in simpler steps.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "streams/format/checks.h"
#include "streams/libraries/blas.h"

static void code_matrix(xg_codec *codec, xg_plan_matrix *matrix) {
  xg_code_type(codec, &matrix->type);
  xg_code_bool(codec, &matrix->transposed);
  xg_code_int64(codec, &matrix->leading_dimension);
  xg_code_int64(codec, &matrix->batch_stride);
}

static void code_gemm(xg_codec *codec, xg_step *step) {
  static const int activations[] = {XG_ACTIVATION_NONE, XG_ACTIVATION_RELU, XG_ACTIVATION_GELU};
  xg_plan_gemm *gemm = &step->gemm;
  xg_code_int64(codec, &gemm->m);
  xg_code_int64(codec, &gemm->n);
  xg_code_int64(codec, &gemm->k);
  xg_code_int64(codec, &gemm->batch);
  code_matrix(codec, &gemm->a);
  code_matrix(codec, &gemm->b);
  code_matrix(codec, &gemm->d);
  xg_code_double(codec, &gemm->alpha);
  xg_code_double(codec, &gemm->beta);
  XG_CODE_CHOICE(codec, gemm->activation, activations);
  xg_code_bool(codec, &gemm->allow_tf32);
}

// From the first element to the last, of a matrix that is `rows` by `columns` once transposed.
static int64_t matrix_bytes(const xg_plan_matrix *matrix, int64_t rows, int64_t columns,
                            int64_t batch) {
  if (rows == 0 || columns == 0 || batch == 0) return 0;
  int64_t run = matrix->transposed ? columns : rows, runs = matrix->transposed ? rows : columns;
  if (!xg_within(matrix->leading_dimension, run, INT32_MAX) || matrix->batch_stride < 0)
    return INT64_MAX;
  int64_t elements = xg_saturating_add(xg_saturating_multiply(batch - 1, matrix->batch_stride),
                                       (runs - 1) * matrix->leading_dimension + run);
  return xg_saturating_multiply(elements, xg_type_bytes(matrix->type));
}

static bool is_fp8(xg_type type) { return type == XG_F8E4M3FN || type == XG_F8E5M2; }

static bool has_product_types(const xg_plan_gemm *gemm, bool has_bias) {
  xg_type a = gemm->a.type, b = gemm->b.type, d = gemm->d.type;
  // With fp8 operands and an f32 result, cuBLASLt wants a bias of another type than D's.
  if (is_fp8(a)) return is_fp8(b) && (xg_is_half(d) || (d == XG_F32 && !has_bias));
  if (a != b) return false;
  if (!xg_is_float(a) && (has_bias || gemm->activation != XG_ACTIVATION_NONE)) return false;
  if (a == XG_S8) return d == XG_S32 || d == XG_F32;
  return xg_is_half(a) ? d == a || d == XG_F32 : xg_is_blas_type(a) && d == a;
}

static xg_status check_gemm(const xg_step *step) {
  const xg_plan_gemm *gemm = &step->gemm;
  const xg_slice *c = &step->buffers[XG_GEMM_C];
  bool has_bias = step->buffers[XG_GEMM_BIAS].space != XG_SPACE_NONE;
  XG_VALIDATE(xg_within(gemm->m, 0, INT32_MAX) && xg_within(gemm->n, 0, INT32_MAX) &&
                  xg_within(gemm->k, 0, INT32_MAX) && gemm->batch >= 0,
              "a product's size is out of range");
  XG_VALIDATE(has_product_types(gemm, has_bias) && !gemm->d.transposed,
              "cuBLAS has no such product");
  XG_VALIDATE(
      gemm->d.type != XG_S32 || (fabs(gemm->alpha) <= INT32_MAX && fabs(gemm->beta) <= INT32_MAX),
      "an integer product's scale is out of range");
  int64_t d_bytes = matrix_bytes(&gemm->d, gemm->m, gemm->n, gemm->batch);
  XG_TRY(xg_check_holds(step, XG_GEMM_A, matrix_bytes(&gemm->a, gemm->m, gemm->k, gemm->batch)));
  XG_TRY(xg_check_holds(step, XG_GEMM_B, matrix_bytes(&gemm->b, gemm->k, gemm->n, gemm->batch)));
  if (c->space != XG_SPACE_NONE) XG_TRY(xg_check_holds(step, XG_GEMM_C, d_bytes));
  if (has_bias) XG_TRY(xg_check_holds(step, XG_GEMM_BIAS, gemm->m * xg_type_bytes(gemm->d.type)));
  return xg_check_written(step, XG_GEMM_D, xg_max(d_bytes, c->size));
}

static void print_gemm(xg_text *text, const xg_step *step) {
  const xg_plan_gemm *gemm = &step->gemm;
  static const char *const activations[] = {
      [XG_ACTIVATION_NONE] = "", [XG_ACTIVATION_RELU] = " relu", [XG_ACTIVATION_GELU] = " gelu"};
  xg_text_printf(text, " %s>%s %c%c m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " batch=%" PRId64,
                 xg_type_name(gemm->a.type), xg_type_name(gemm->d.type),
                 gemm->a.transposed ? 'T' : 'N', gemm->b.transposed ? 'T' : 'N', gemm->m, gemm->n,
                 gemm->k, gemm->batch);
  if (gemm->alpha != 1) xg_text_printf(text, " alpha=%g", gemm->alpha);
  if (gemm->beta != 0) xg_text_printf(text, " beta=%g", gemm->beta);
  bool rounds = gemm->allow_tf32 && xg_component_type(gemm->a.type) == XG_F32;
  xg_text_printf(text, "%s%s", activations[gemm->activation], rounds ? " tf32" : "");
}

typedef union {
  int32_t integer;
  cuComplex single_precision;  // A real scalar is the first half of a complex one.
  cuDoubleComplex double_precision;
} scalar;

// One library call: the step's product, or a part of its batch.
typedef struct {
  const xg_plan_gemm *gemm;
  xg_blas_choice *choice;
  int stream, batch;
  xg_activation activation;
  xg_device_address a, b, c, bias, d;
  cublasComputeType_t compute_type;
  cudaDataType scalar_type;
  scalar alpha, beta;
} product;

static cudaDataType data_type(xg_type type) {
  switch (type) {
    case XG_S8: return CUDA_R_8I;
    case XG_S32: return CUDA_R_32I;
    case XG_F8E4M3FN: return CUDA_R_8F_E4M3;
    case XG_F8E5M2: return CUDA_R_8F_E5M2;
    case XG_F16: return CUDA_R_16F;
    case XG_BF16: return CUDA_R_16BF;
    case XG_F32: return CUDA_R_32F;
    case XG_F64: return CUDA_R_64F;
    case XG_C64: return CUDA_C_32F;
    case XG_C128: return CUDA_C_64F;
    default: XG_UNREACHABLE();
  }
}

static cublasOperation_t operation(const xg_plan_matrix *matrix) {
  return matrix->transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

// Floats narrower than 32 bits are accumulated in f32.
static cublasComputeType_t compute_type(const xg_plan_gemm *gemm) {
  if (gemm->d.type == XG_S32) return CUBLAS_COMPUTE_32I;
  xg_type operand = xg_component_type(gemm->a.type);
  if (operand == XG_F64) return CUBLAS_COMPUTE_64F;
  return operand == XG_F32 && gemm->allow_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

static scalar make_scalar(cublasComputeType_t type, double value) {
  if (type == CUBLAS_COMPUTE_32I) return (scalar){.integer = (int32_t)value};
  if (type == CUBLAS_COMPUTE_64F) return (scalar){.double_precision = {value, 0}};
  return (scalar){.single_precision = {(float)value, 0}};
}

static xg_status call_plain(xg_run *run, const product *call) {
  const xg_plan_gemm *gemm = call->gemm;
  const xg_plan_matrix *a = &gemm->a, *b = &gemm->b, *d = &gemm->d;
  XG_TRY(xg_blas_select_stream(run, call->stream));
#define SIZES \
  xg_blas_of(run)->handle, operation(a), operation(b), (int)gemm->m, (int)gemm->n, (int)gemm->k
#define MATRIX(name) \
  xg_as_pointer(call->name), data_type((name)->type), (int)(name)->leading_dimension
  if (call->batch == 1)
    return XG_BLAS(run, cublasGemmEx, SIZES, &call->alpha, MATRIX(a), MATRIX(b), &call->beta,
                   MATRIX(d), call->compute_type, CUBLAS_GEMM_DEFAULT);
  return XG_BLAS(run, cublasGemmStridedBatchedEx, SIZES, &call->alpha, MATRIX(a), a->batch_stride,
                 MATRIX(b), b->batch_stride, &call->beta, MATRIX(d), d->batch_stride, call->batch,
                 call->compute_type, CUBLAS_GEMM_DEFAULT);
}

typedef struct {
  cublasLtMatmulDesc_t product;
  cublasLtMatrixLayout_t a, b, d;
  cublasLtMatmulPreference_t preference;
} descriptors;

// cuBLASLt checks the size of each attribute, so every use spells the documented type.
#define SET(run, function, descriptor, attribute, type, value) \
  XG_BLAS(run, function, descriptor, attribute, (const void *)&(type){value}, sizeof(type))

static cublasLtEpilogue_t epilogue(const product *call) {
  switch (call->activation) {
    case XG_ACTIVATION_RELU:
      return call->bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case XG_ACTIVATION_GELU:
      return call->bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    default: return call->bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

static xg_status describe_product(xg_run *run, const product *call, cublasLtMatmulDesc_t *out) {
  XG_TRY(XG_BLAS(run, cublasLtMatmulDescCreate, out, call->compute_type, call->scalar_type));
#define SET_PRODUCT(attribute, type, value) \
  SET(run, cublasLtMatmulDescSetAttribute, *out, CUBLASLT_MATMUL_DESC_##attribute, type, value)
  XG_TRY(SET_PRODUCT(TRANSA, int32_t, operation(&call->gemm->a)));
  XG_TRY(SET_PRODUCT(TRANSB, int32_t, operation(&call->gemm->b)));
  XG_TRY(SET_PRODUCT(EPILOGUE, uint32_t, epilogue(call)));
  return call->bias ? SET_PRODUCT(BIAS_POINTER, xg_device_address, call->bias) : XG_OK;
}

// `rows` and `columns` are those of the matrix after its transposition.
static xg_status describe_matrix(xg_run *run, const xg_plan_matrix *matrix, int64_t rows,
                                 int64_t columns, int batch, cublasLtMatrixLayout_t *out) {
  XG_TRY(XG_BLAS(run, cublasLtMatrixLayoutCreate, out, data_type(matrix->type),
                 matrix->transposed ? columns : rows, matrix->transposed ? rows : columns,
                 matrix->leading_dimension));
  if (batch == 1) return XG_OK;
#define SET_LAYOUT(attribute, type, value) \
  SET(run, cublasLtMatrixLayoutSetAttribute, *out, CUBLASLT_MATRIX_LAYOUT_##attribute, type, value)
  XG_TRY(SET_LAYOUT(BATCH_COUNT, int32_t, batch));
  return SET_LAYOUT(STRIDED_BATCH_OFFSET, int64_t, matrix->batch_stride);
}

// Of every matrix in the batch. Unless told, cuBLASLt picks algorithms that need 256 bytes.
static uint32_t alignment(const product *call, const xg_plan_matrix *matrix,
                          xg_device_address address) {
  uint64_t bits = address | XG_BUFFER_ALIGNMENT;
  if (call->batch > 1) bits |= (uint64_t)matrix->batch_stride * xg_type_bytes(matrix->type);
  return (uint32_t)(bits & -bits);
}

static xg_status describe_preference(xg_run *run, const uint32_t alignments[4],
                                     cublasLtMatmulPreference_t *out) {
  XG_TRY(XG_BLAS(run, cublasLtMatmulPreferenceCreate, out));
#define PREFER(attribute, type, value)                                                         \
  SET(run, cublasLtMatmulPreferenceSetAttribute, *out, CUBLASLT_MATMUL_PREF_##attribute, type, \
      value)
  XG_TRY(PREFER(MAX_WORKSPACE_BYTES, uint64_t,
                xg_blas_workspace_bytes(run->program->plan->architecture)));
  // The other schemes add up the parts of a split product in the output's type.
  XG_TRY(PREFER(REDUCTION_SCHEME_MASK, uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
  XG_TRY(PREFER(MIN_ALIGNMENT_A_BYTES, uint32_t, alignments[0]));
  XG_TRY(PREFER(MIN_ALIGNMENT_B_BYTES, uint32_t, alignments[1]));
  XG_TRY(PREFER(MIN_ALIGNMENT_C_BYTES, uint32_t, alignments[2]));
  return PREFER(MIN_ALIGNMENT_D_BYTES, uint32_t, alignments[3]);
}

// A step is issued again for every new set of buffers, and NVIDIA advises against asking the
// heuristic each time. The answer holds for any addresses that are aligned alike.
static xg_status choose_algorithm(xg_run *run, const product *call, descriptors *made) {
  const xg_plan_gemm *gemm = call->gemm;
  // The bias has no preference of its own, and kernels read it as widely as they write D.
  xg_blas_choice fresh = {
      .key = {{alignment(call, &gemm->a, call->a), alignment(call, &gemm->b, call->b),
               alignment(call, &gemm->d, call->c), alignment(call, &gemm->d, call->d | call->bias)},
              call->batch,
              epilogue(call)}};
  if (memcmp(&fresh.key, &call->choice->key, sizeof fresh.key) == 0) return XG_OK;
  XG_TRY(describe_preference(run, fresh.key.alignments, &made->preference));
  cublasLtMatmulHeuristicResult_t best = {0};
  int found = 0;
  XG_TRY(XG_BLAS(run, cublasLtMatmulAlgoGetHeuristic, xg_blas_of(run)->lt_handle, made->product,
                 made->a, made->b, made->d, made->d, made->preference, 1, &best, &found));
  if (found == 0) return xg_refusal(&run->scope, "cuBLASLt has no algorithm for this product");
  fresh.algorithm = best.algo;
  *call->choice = fresh;
  return XG_OK;
}

static xg_status describe_and_multiply(xg_run *run, const product *call, descriptors *made) {
  const xg_plan_gemm *gemm = call->gemm;
  XG_TRY(describe_product(run, call, &made->product));
  XG_TRY(describe_matrix(run, &gemm->a, gemm->m, gemm->k, call->batch, &made->a));
  XG_TRY(describe_matrix(run, &gemm->b, gemm->k, gemm->n, call->batch, &made->b));
  XG_TRY(describe_matrix(run, &gemm->d, gemm->m, gemm->n, call->batch, &made->d));
  XG_TRY(choose_algorithm(run, call, made));
  return XG_BLAS(run, cublasLtMatmul, xg_blas_of(run)->lt_handle, made->product, &call->alpha,
                 xg_as_pointer(call->a), made->a, xg_as_pointer(call->b), made->b, &call->beta,
                 xg_as_pointer(call->c), made->d, xg_as_pointer(call->d), made->d,
                 &call->choice->algorithm, xg_as_pointer(run->resources->workspaces[call->stream]),
                 (size_t)xg_blas_workspace_bytes(run->program->plan->architecture),
                 xg_run_stream(run, call->stream));
}

static xg_status call_extended(xg_run *run, const product *call) {
  descriptors made = {0};
  xg_status status = describe_and_multiply(run, call, &made);
#define DESTROY(function, descriptor) \
  if (descriptor) status = xg_status_first(status, XG_BLAS(run, function, descriptor))
  DESTROY(cublasLtMatmulPreferenceDestroy, made.preference);
  DESTROY(cublasLtMatrixLayoutDestroy, made.d);
  DESTROY(cublasLtMatrixLayoutDestroy, made.b);
  DESTROY(cublasLtMatrixLayoutDestroy, made.a);
  DESTROY(cublasLtMatmulDescDestroy, made.product);
  return status;
}

static xg_status call_library(xg_run *run, const product *call) {
  bool is_plain = !is_fp8(call->gemm->a.type) && call->c == call->d &&
                  epilogue(call) == CUBLASLT_EPILOGUE_DEFAULT;
  return is_plain ? call_plain(run, call) : call_extended(run, call);
}

static bool can_take_in_steps(const product *call) {
  const xg_plan_gemm *gemm = call->gemm;
  bool is_dense = gemm->d.leading_dimension == gemm->m &&
                  (call->batch == 1 || gemm->d.batch_stride == gemm->m * gemm->n);
  bool has_steps = call->c != call->d || epilogue(call) != CUBLASLT_EPILOGUE_DEFAULT;
  return is_dense && has_steps &&
         (gemm->d.type != XG_F64 || call->activation != XG_ACTIVATION_GELU);
}

// Copies C to D, multiplies onto that, and applies the bias and the activation in place.
static xg_status call_in_steps(xg_run *run, const product *call) {
  static const xg_helper finishers[XG_TYPE_COUNT] = {[XG_F16] = XG_HELPER_FINISH_F16,
                                                     [XG_BF16] = XG_HELPER_FINISH_BF16,
                                                     [XG_F32] = XG_HELPER_FINISH_F32,
                                                     [XG_F64] = XG_HELPER_FINISH_F64};
  const xg_plan_gemm *gemm = call->gemm;
  int64_t count = gemm->m * gemm->n * call->batch;
  if (call->c != call->d)
    XG_TRY(XG_CUDA(&run->scope, cuMemcpyDtoDAsync, call->d, call->c,
                   (size_t)(count * xg_type_bytes(gemm->d.type)),
                   xg_run_stream(run, call->stream)));
  product bare = *call;
  bare.c = bare.d;
  bare.bias = 0;
  bare.activation = XG_ACTIVATION_NONE;
  XG_TRY(call_library(run, &bare));
  if (epilogue(call) == CUBLASLT_EPILOGUE_DEFAULT) return XG_OK;
  XG_TRY(xg_load_epilogue_helpers(&run->scope, run->program));
  xg_helper_call finish = {finishers[gemm->d.type],
                           {count, call->d, call->bias, gemm->m, call->activation}};
  return xg_launch_helper(run, finish, call->stream, count);
}

static xg_status multiply(xg_run *run, const product *call) {
  xg_status status = call_library(run, call);
  if (!status || !can_take_in_steps(call)) return status;
  bool refused = false;
  XG_TRY(xg_catch_refusal(&run->scope, status, &refused));
  return call_in_steps(run, call);
}

static product describe_step(const xg_run *run, const xg_placed_step *placed) {
  const xg_plan_gemm *gemm = &placed->step->gemm;
  const xg_slice *buffers = placed->step->buffers;
  cublasComputeType_t computed = compute_type(gemm);
  bool adds_c = gemm->beta != 0 && buffers[XG_GEMM_C].space != XG_SPACE_NONE;
  return (product){
      .gemm = gemm,
      .choice = &xg_blas_of(run)->choices[placed->index],
      .stream = placed->stream,
      .activation = gemm->activation,
      .a = xg_run_address(run, &buffers[XG_GEMM_A]),
      .b = xg_run_address(run, &buffers[XG_GEMM_B]),
      .c = xg_run_address(run, &buffers[adds_c ? XG_GEMM_C : XG_GEMM_D]),
      .bias = xg_run_address(run, &buffers[XG_GEMM_BIAS]),
      .d = xg_run_address(run, &buffers[XG_GEMM_D]),
      .compute_type = computed,
      .scalar_type = data_type(xg_type_bits(gemm->d.type) < 32 ? XG_F32 : gemm->d.type),
      .alpha = make_scalar(computed, gemm->alpha),
      .beta = make_scalar(computed, adds_c ? gemm->beta : 0),
  };
}

static xg_device_address skip(xg_device_address address, const xg_plan_matrix *matrix, int count) {
  return address + (uint64_t)count * matrix->batch_stride * xg_type_bytes(matrix->type);
}

static xg_status issue_gemm(xg_run *run, const xg_placed_step *placed) {
  const xg_step *step = placed->step;
  const xg_plan_gemm *gemm = &step->gemm;
  if (gemm->m == 0 || gemm->n == 0) return XG_OK;
  product call = describe_step(run, placed);
  // cuBLASLt has few algorithms for integers and complex numbers, so those add in place.
  if (call.c != call.d && !xg_is_float(gemm->a.type)) {
    XG_TRY(xg_issue_copy(run, placed, &step->buffers[XG_GEMM_C], &step->buffers[XG_GEMM_D]));
    call.c = call.d;
  }
  for (int64_t done = 0; done < gemm->batch; done += call.batch) {
    call.batch = (int)xg_min(gemm->batch - done, XG_BATCH_LIMIT);
    XG_TRY(multiply(run, &call));
    call.a = skip(call.a, &gemm->a, call.batch);
    call.b = skip(call.b, &gemm->b, call.batch);
    call.c = skip(call.c, &gemm->d, call.batch);
    call.d = skip(call.d, &gemm->d, call.batch);
  }
  return XG_OK;
}

const xg_library_call xg_gemm_call = {
    .library = XG_CUBLAS,
    .buffer_count = XG_GEMM_BUFFERS,
    .code = code_gemm,
    .check = check_gemm,
    .print = print_gemm,
    .issue = issue_gemm,
};
