// A product step as one cuBLAS call. cuBLAS is column-major, so the axis of the result that is
// contiguous becomes its rows, and the operand that has that axis becomes its A.
#include <math.h>

#include "core/passes/toolkit.h"
#include "gpu/kernels/analysis/demand.h"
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

static const xg_instruction *find_in_body(const xg_instruction *step, xg_opcode opcode) {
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
  return !target->highest_precision && dot->attributes.dot->precision != XG_PRECISION_HIGHEST &&
         target->architecture >= 80 && xg_component_type(xg_type_of(dot->operands[0])) == XG_F32;
}

static gemm_call describe_call(xg_arena *arena, const xg_target *target,
                               const xg_instruction *step) {
  const xg_instruction *dot = find_in_body(step, XG_OPCODE_DOT);
  const xg_instruction *transpose = find_in_body(step, XG_OPCODE_TRANSPOSE);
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

static bool uses_tensor_cores(const xg_plan_gemm *gemm) {
  return xg_type_bits(gemm->a.type) <= 16 || gemm->allow_tf32;
}

static double operations_per_second(const xg_target *target, const xg_plan_gemm *gemm) {
  const double efficiency = 0.7;
  int bits = xg_type_bits(xg_component_type(gemm->a.type));
  return efficiency * (uses_tensor_cores(gemm) ? target->tensor_operations_per_second * 16 / bits
                                               : 2 * target->operations_per_second * 32 / bits);
}

// Tiles are computed whole, except by the plain kernels that take one vector.
static double padded_operations(const xg_plan_gemm *gemm) {
  enum { SMALLEST_TILE = 32, SMALLEST_DEPTH = 16 };
  bool is_tiled = xg_min(gemm->m, gemm->n) > 1 || xg_type_bits(gemm->a.type) <= 16;
  int64_t tile = is_tiled ? SMALLEST_TILE : 1;
  return (double)gemm->batch * (double)xg_round_up(gemm->m, tile) *
         (double)xg_round_up(gemm->n, tile) * (double)xg_round_up(gemm->k, SMALLEST_DEPTH) *
         (xg_is_complex(gemm->a.type) ? 8 : 2);
}

// cuBLAS gives a block to each tile of the result. Where that leaves the device idle it may split
// the contraction, and then adds the parts in a second launch.
static xg_step_cost estimate(const xg_target *target, const xg_plan_gemm *gemm) {
  enum { TILE = 64, BYTES_FOR_ONE_BLOCK = 64 << 10, RESIDENT_BLOCKS = 8 };
  const double least_block_seconds = 2e-6;
  double m = (double)gemm->m, n = (double)gemm->n, k = (double)gemm->k, batch = (double)gemm->batch;
  double results = m * n * (gemm->beta != 0 ? 2 : 1);
  xg_step_cost cost = {
      .bytes = batch *
               ((m + n) * k * xg_type_bytes(gemm->a.type) + results * xg_type_bytes(gemm->d.type)),
      .operations = batch * m * n * k * (xg_is_complex(gemm->a.type) ? 8 : 2),
  };
  double busy_seconds =
      xg_overlapped_seconds(padded_operations(gemm) / operations_per_second(target, gemm),
                            cost.bytes / target->bytes_per_second);
  double rounds = batch * ceil(m / TILE) * ceil(n / TILE) / target->multiprocessors;
  // However small the matrices of a batch are, each keeps a block for a while.
  busy_seconds = fmax(
      busy_seconds, floor(batch / target->multiprocessors / RESIDENT_BLOCKS) * least_block_seconds);
  double whole = fmin(1, rounds);
  double split = fmin(1, cost.bytes / BYTES_FOR_ONE_BLOCK / target->multiprocessors);
  double split_seconds = target->launch_seconds + busy_seconds / split;
  cost.utilization = split_seconds < busy_seconds / whole ? split : whole;
  cost.seconds = target->launch_seconds + fmin(split_seconds, busy_seconds / whole);
  return cost;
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
  return estimate(target, &gemm).seconds;
}

double xg_tensor_core_seconds(xg_arena *arena, const xg_target *target, const xg_instruction *dot) {
  xg_plan_gemm gemm = sketch_call(arena, target, dot);
  if (!uses_tensor_cores(&gemm) || xg_min(gemm.m, gemm.n) == 1) return 0;
  return padded_operations(&gemm) / operations_per_second(target, &gemm);
}

xg_step_facts xg_describe_gemm(xg_arena *arena, const xg_target *target,
                               const xg_instruction *step) {
  gemm_call call = describe_call(arena, target, step);
  xg_step_facts facts = {.cost = estimate(target, &call.gemm), .destroyed_operand = -1};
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
