// NCCL's arithmetic. Every partial result is rounded to the element's type, as it is when it passes
// from one device to the next. NVIDIA promises nothing of NaNs in a minimum or a maximum, so here
// they are lost, as they are by CUDA's fmin and fmax.
#include <math.h>
#include <string.h>

#include "sim/libraries/blas.h"
#include "sim/libraries/nccl/communicator.h"

static double combine_reals(ncclRedOp_t reduction, double left, double right) {
  switch (reduction) {
    case ncclSum: return left + right;
    case ncclProd: return left * right;
    case ncclMax: return fmax(left, right);
    default: return fmin(left, right);
  }
}

static void reduce_reals(const xg_sim_envelope *call, cudaDataType type, const char *operand,
                         char *total) {
  enum { BATCH = 256 };
  double left[BATCH], right[BATCH];
  int64_t bytes = xg_sim_data_bytes(type);
  for (int64_t done = 0; done < (int64_t)call->count; done += BATCH) {
    int64_t count = xg_min(BATCH, (int64_t)call->count - done);
    xg_sim_load_doubles(type, total + done * bytes, count, left);
    xg_sim_load_doubles(type, operand + done * bytes, count, right);
    for (int64_t i = 0; i < count; i++) left[i] = combine_reals(call->reduction, left[i], right[i]);
    xg_sim_store_doubles(type, left, count, total + done * bytes);
  }
}

// Flipping the sign bit makes signed numbers compare as unsigned ones.
static uint64_t combine_integers(ncclRedOp_t reduction, uint64_t sign, uint64_t left,
                                 uint64_t right) {
  if (reduction == ncclSum) return left + right;
  if (reduction == ncclProd) return left * right;
  return ((left ^ sign) > (right ^ sign)) == (reduction == ncclMax) ? left : right;
}

static void reduce_integers(const xg_sim_envelope *call, const char *operand, char *total) {
  size_t bytes = (size_t)xg_sim_nccl_type_bytes(call->type);
  bool is_signed = call->type == ncclInt8 || call->type == ncclInt32 || call->type == ncclInt64;
  uint64_t sign = (uint64_t)is_signed << (8 * bytes - 1);
  for (size_t i = 0; i < call->count; i++) {
    uint64_t left = 0, right = 0;
    memcpy(&left, total + i * bytes, bytes);
    memcpy(&right, operand + i * bytes, bytes);
    left = combine_integers(call->reduction, sign, left, right);
    memcpy(total + i * bytes, &left, bytes);
  }
}

void xg_sim_nccl_reduce(const xg_sim_envelope *call, const void *operand, void *total) {
  switch (call->type) {
    case ncclFloat16: reduce_reals(call, CUDA_R_16F, operand, total); break;
    case ncclBfloat16: reduce_reals(call, CUDA_R_16BF, operand, total); break;
    case ncclFloat32: reduce_reals(call, CUDA_R_32F, operand, total); break;
    case ncclFloat64: reduce_reals(call, CUDA_R_64F, operand, total); break;
    default: reduce_integers(call, operand, total);
  }
}
