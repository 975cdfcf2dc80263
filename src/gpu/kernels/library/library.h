// The work that NVIDIA's libraries do: matrix products, transforms and triangular solves.
//
// A library step is a dot, an fft, a triangular-solve, a custom call, a collective, or a fusion of
// family "cublaslt" or "cufft", whose body is the plain HLO that one library call stands for.
#ifndef XG_GPU_KERNELS_LIBRARY_LIBRARY_H
#define XG_GPU_KERNELS_LIBRARY_LIBRARY_H

#include "gpu/indexing/matrices.h"
#include "gpu/kernels/analysis/step_facts.h"

#define XG_GEMM_FAMILY "cublaslt"
#define XG_FFT_FAMILY "cufft"

// Products of 8-bit types want both operands contiguous along the contraction, and aligned.
static inline bool xg_is_8_bit_product(const xg_instruction *dot) {
  return xg_type_bits(dot->operands[0]->shape->type) == 8;
}

// What the body of a fusion of XG_GEMM_FAMILY does to its product, as cuBLASLt's epilogue.
typedef struct {
  xg_backend_config base;
  double alpha, beta;
  int residual, bias;  // The fusion's operands, or -1.
  xg_activation activation;
} xg_gemm_config;
xg_config_printer xg_print_gemm_config;

bool xg_is_library_step(const xg_instruction *instruction);
// The step itself, or the first in its body, if it has that opcode. Otherwise NULL.
const xg_instruction *xg_find_in_step(const xg_instruction *step, xg_opcode opcode);
xg_step_facts xg_describe_library_step(xg_arena *arena, const xg_target *target,
                                       const xg_instruction *step);
// Fills in a plan step's kind, buffers and payload.
void xg_lower_library_step(xg_arena *arena, const xg_target *target, const xg_instruction *step,
                           const xg_step_buffers *buffers, xg_step *out_step);

xg_step_facts xg_describe_gemm(xg_arena *arena, const xg_target *target,
                               const xg_instruction *step);
// What a call would take for any dot, were its types and layouts fit for one.
double xg_gemm_seconds(xg_arena *arena, const xg_target *target, const xg_instruction *dot);
// The time of a legal dot's arithmetic on tensor cores, or zero if it cannot use them.
double xg_tensor_core_seconds(xg_arena *arena, const xg_target *target, const xg_instruction *dot);
void xg_lower_gemm(xg_arena *arena, const xg_target *target, const xg_instruction *step,
                   const xg_step_buffers *buffers, xg_step *out_step);
// Where a dot's operand starts, in bytes, if it is a slice that cuBLAS can read in place. Else -1.
int64_t xg_offset_of_sliced_operand(xg_arena *arena, const xg_instruction *dot, int side);

static inline bool xg_is_collective(const xg_instruction *instruction) {
  return xg_has_trait(instruction->opcode, XG_COLLECTIVE);
}
// What a link moves in the time of the least collective. A smaller one's time is mostly latency.
static inline double xg_collective_latency_bytes(const xg_target *target) {
  return target->costs->collective_seconds * target->costs->link_bytes_per_second;
}
// False if NCCL lacks this reduction. It has the minimum and maximum of floats, but loses NaNs.
bool xg_find_nccl_reduction(xg_opcode combiner, xg_type type,
                            xg_collective_reduction *out_reduction);
xg_step_facts xg_describe_collective(xg_arena *arena, const xg_target *target,
                                     const xg_instruction *step);
// Leaves its grouping for the plan's writer.
void xg_lower_collective(xg_arena *arena, const xg_target *target, const xg_instruction *step,
                         const xg_step_buffers *buffers, xg_step *out_step);

#endif
