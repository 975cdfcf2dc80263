// A product step as one cuBLAS call. cuBLAS is column-major, so the axis of the result that is
// contiguous becomes its rows, and the operand that has that axis becomes its A.
#include "core/passes/toolkit.h"
#include "gpu/cost/library.h"
#include "gpu/kernels/library/library.h"

void xg_print_gemm_config(xg_text *text, const xg_backend_config *base) {
  const xg_gemm_config *config = (const xg_gemm_config *)base;
  if (config->alpha != 1) xg_text_printf(text, ",\"alpha\":%.17g", config->alpha);
  if (config->residual >= 0)
    xg_text_printf(text, ",\"beta\":%.17g,\"residual_operand\":%d", config->beta, config->residual);
  if (config->bias >= 0) xg_text_printf(text, ",\"bias_operand\":%d", config->bias);
  if (config->activation != XG_ACTIVATION_NONE)
    xg_text_printf(text, ",\"activation\":\"%s\"",
                   config->activation == XG_ACTIVATION_GELU ? "gelu" : "relu");
}

// A slice's elements where they lie in its operand. Returns the offset of the first, in bytes.
static int64_t view_slice(const xg_instruction *slice, xg_strided_array *out_array) {
  *out_array = xg_dense_array(xg_sizes_of(slice->operands[0]));
  out_array->sizes = xg_sizes_of(slice);
  int64_t offset = 0;
  for (int i = 0; i < slice->shape->rank; i++) {
    offset += slice->attributes.slice[i].start * out_array->strides[i];
    if (slice->shape->dimensions[i] > 1) out_array->strides[i] *= slice->attributes.slice[i].stride;
  }
  return offset * xg_type_bytes(xg_type_of(slice));
}

int64_t xg_offset_of_sliced_operand(xg_arena *arena, const xg_instruction *dot, int side) {
  const xg_instruction *slice = dot->operands[side];
  if (slice->opcode != XG_OPCODE_SLICE || xg_is_8_bit_product(dot)) return -1;
  xg_strided_array array;
  int64_t offset = view_slice(slice, &array);
  xg_blas_matrix matrix;
  bool fits = xg_view_as_matrix(&array, xg_operand_dimensions(arena, dot, side), &matrix);
  return fits && offset % XG_ARGUMENT_ALIGNMENT == 0 ? offset : -1;
}

typedef struct {
  xg_plan_gemm gemm;
  int operands[XG_GEMM_D];  // For each buffer but the result: the step's operand, or -1.
  int64_t offsets[XG_GEMM_D];
} gemm_call;

const xg_instruction *xg_find_in_step(const xg_instruction *step, xg_opcode opcode) {
  if (step->opcode != XG_OPCODE_FUSION) return step->opcode == opcode ? step : NULL;
  XG_EACH(instruction, step->called[0]) {
    if (instruction->opcode == opcode) return instruction;
  }
  return NULL;
}

static xg_blas_matrix view(const xg_strided_array *array, xg_matrix_dimensions dimensions,
                           xg_type type) {
  xg_blas_matrix matrix = {0};
  if (!xg_view_as_matrix(array, dimensions, &matrix)) XG_UNREACHABLE();
  matrix.layout.type = type;
  return matrix;
}

// A has the free axis as its rows, and B as its columns.
static xg_blas_matrix view_operand(xg_arena *arena, const xg_instruction *step,
                                   const xg_instruction *dot, int side, int buffer,
                                   gemm_call *call) {
  const xg_instruction *operand = dot->operands[side];
  xg_strided_array array = xg_dense_array(xg_sizes_of(operand));
  if (step != dot && operand->opcode == XG_OPCODE_SLICE) {
    call->offsets[buffer] = view_slice(operand, &array);
    operand = operand->operands[0];
  }
  call->operands[buffer] = step == dot ? side : (int)operand->attributes.number;
  xg_matrix_dimensions dimensions = xg_operand_dimensions(arena, dot, side);
  return view(&array, buffer == XG_GEMM_A ? dimensions : xg_swap_axes(dimensions),
              xg_type_of(operand));
}

static void read_epilogue(const xg_instruction *step, gemm_call *call) {
  if (step->opcode != XG_OPCODE_FUSION) return;
  const xg_gemm_config *config = xg_config_of(step->attributes.fusion, xg_print_gemm_config);
  call->gemm.alpha = config->alpha;
  call->gemm.beta = config->beta;
  call->gemm.activation = config->activation;
  call->operands[XG_GEMM_C] = config->residual;
  call->operands[XG_GEMM_BIAS] = config->bias;
}

static bool allows_tf32(const xg_target *target, const xg_instruction *dot) {
  return xg_allows_reduced_precision(target, dot->attributes.dot->precision) &&
         target->architecture >= 80 && xg_component_type(xg_type_of(dot->operands[0])) == XG_F32;
}

static gemm_call describe_call(xg_arena *arena, const xg_target *target,
                               const xg_instruction *step) {
  const xg_instruction *dot = xg_find_in_step(step, XG_OPCODE_DOT);
  const xg_instruction *transpose = xg_find_in_step(step, XG_OPCODE_TRANSPOSE);
  xg_strided_array result =
      transpose ? xg_array_stored_transposed(arena, xg_sizes_of(dot), transpose->dimensions)
                : xg_dense_array(xg_sizes_of(dot));
  xg_matrix_dimensions left = xg_operand_dimensions(arena, dot, 0);
  xg_matrix_dimensions axes = xg_product_dimensions(
      arena, left.batch.count, left.rows.count, xg_operand_dimensions(arena, dot, 1).rows.count);
  xg_blas_matrix d = view(&result, xg_swap_axes(axes), xg_type_of(dot));
  int side_of_a = d.layout.transposed ? 0 : 1;
  if (d.layout.transposed) d = view(&result, axes, xg_type_of(dot));

  gemm_call call = {.operands = {-1, -1, -1, -1}};
  xg_blas_matrix a = view_operand(arena, step, dot, side_of_a, XG_GEMM_A, &call);
  xg_blas_matrix b = view_operand(arena, step, dot, 1 - side_of_a, XG_GEMM_B, &call);
  call.gemm = (xg_plan_gemm){
      .m = d.rows,
      .n = d.columns,
      .k = a.columns,
      .batch = d.batch,
      .a = a.layout,
      .b = b.layout,
      .d = d.layout,
      .alpha = 1,
      .allow_tf32 = allows_tf32(target, dot),
  };
  read_epilogue(step, &call);
  return call;
}

static xg_plan_gemm sketch_call(xg_arena *arena, const xg_target *target,
                                const xg_instruction *dot) {
  xg_product_sizes sizes = xg_sizes_of_product(arena, dot);
  return (xg_plan_gemm){.m = sizes.left,
                        .n = sizes.right,
                        .k = sizes.depth,
                        .batch = sizes.batch,
                        .a.type = xg_type_of(dot->operands[sizes.right >= sizes.left]),
                        .d.type = xg_type_of(dot),
                        .allow_tf32 = allows_tf32(target, dot)};
}

double xg_gemm_seconds(xg_arena *arena, const xg_target *target, const xg_instruction *dot) {
  xg_plan_gemm gemm = sketch_call(arena, target, dot);
  return xg_gemm_cost(target, &gemm).seconds;
}

double xg_tensor_core_seconds(xg_arena *arena, const xg_target *target, const xg_instruction *dot) {
  xg_plan_gemm gemm = sketch_call(arena, target, dot);
  return xg_gemm_tensor_seconds(target, &gemm);
}

xg_step_facts xg_describe_gemm(xg_arena *arena, const xg_target *target,
                               const xg_instruction *step) {
  gemm_call call = describe_call(arena, target, step);
  xg_step_facts facts = {.cost = xg_gemm_cost(target, &call.gemm), .destroyed_operand = -1};
  int residual = call.operands[XG_GEMM_C];
  bool has_other_role = residual == call.operands[XG_GEMM_A] ||
                        residual == call.operands[XG_GEMM_B] ||
                        residual == call.operands[XG_GEMM_BIAS];
  if (residual >= 0 && !has_other_role)
    XG_PUSH(arena, &facts.sharing, (xg_sharing_rule){0, residual, XG_SHARING_ALLOWED});
  return facts;
}

void xg_lower_gemm(xg_arena *arena, const xg_target *target, const xg_instruction *step,
                   const xg_step_buffers *buffers, xg_step *out_step) {
  gemm_call call = describe_call(arena, target, step);
  out_step->kind = XG_STEP_GEMM;
  out_step->gemm = call.gemm;
  out_step->buffers = XG_NEW_ARRAY(arena, xg_slice, XG_GEMM_BUFFERS);
  out_step->buffer_count = XG_GEMM_BUFFERS;
  for (int i = 0; i < XG_GEMM_D; i++) {
    if (call.operands[i] < 0) continue;
    xg_slice *slice = &out_step->buffers[i];
    *slice = buffers->operands[call.operands[i]];
    slice->offset += call.offsets[i];
    slice->size -= call.offsets[i];
  }
  out_step->buffers[XG_GEMM_D] = buffers->outputs[0];
}
