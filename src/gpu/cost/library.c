#include "gpu/cost/library.h"

#include <math.h>

static bool uses_tensor_cores(const xg_plan_gemm *gemm) {
  return xg_type_bits(gemm->a.type) <= 16 || gemm->allow_tf32;
}

static double operations_per_second(const xg_target *target, const xg_plan_gemm *gemm) {
  int bits = xg_type_bits(xg_component_type(gemm->a.type));
  return target->costs->library_share *
         (uses_tensor_cores(gemm) ? target->costs->tensor_operations_per_second * 16 / bits
                                  : 2 * target->costs->operations_per_second * 32 / bits);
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

// Enough of cuBLAS's good tiles keep tensor cores or memory at their full rate.
static bool runs_at_full_rate(const xg_target *target, const xg_plan_gemm *gemm) {
  enum { SMALLEST_GOOD_TILE = 128 * 64, LEAST_SIDE = 32 };
  return uses_tensor_cores(gemm) && xg_min(gemm->m, gemm->n) > LEAST_SIDE &&
         (double)gemm->batch * (double)gemm->m * (double)gemm->n >=
             (double)target->multiprocessors * SMALLEST_GOOD_TILE;
}

// Its kernels for TF32 walk a contraction slowly, however few the tiles are.
static double contraction_seconds(const xg_target *target, const xg_plan_gemm *gemm) {
  enum { STEP_BYTES = 128 };
  const xg_cost_table *costs = target->costs;
  double tensor = xg_gemm_tensor_seconds(target, gemm);
  if (xg_type_bits(gemm->a.type) <= 16 || tensor == 0) return 0;
  double steps = (double)gemm->k * xg_type_bytes(gemm->a.type) / STEP_BYTES;
  return fmin(steps * costs->library_wide_step_seconds,
              costs->library_split_seconds + tensor / costs->library_split_share);
}

// cuBLAS gives a block to each tile of the result. Where that leaves the device idle it may split
// the contraction, and then adds the parts in a second launch.
xg_step_cost xg_gemm_cost(const xg_target *target, const xg_plan_gemm *gemm) {
  enum { TILE = 64, BYTES_FOR_ONE_BLOCK = 64 << 10, RESIDENT_BLOCKS = 8 };
  double m = (double)gemm->m, n = (double)gemm->n, k = (double)gemm->k, batch = (double)gemm->batch;
  double results = m * n * (gemm->beta != 0 ? 2 : 1);
  xg_step_cost cost = {
      .bytes = batch *
               ((m + n) * k * xg_type_bytes(gemm->a.type) + results * xg_type_bytes(gemm->d.type)),
      .operations = batch * m * n * k * (xg_is_complex(gemm->a.type) ? 8 : 2),
  };
  double arithmetic = padded_operations(gemm) / operations_per_second(target, gemm);
  double memory = cost.bytes / xg_memory_rate(target->costs);
  double busy_seconds = runs_at_full_rate(target, gemm)
                            ? fmax(arithmetic, memory)
                            : xg_overlapped_seconds(target, arithmetic, memory);
  double rounds = batch * ceil(m / TILE) * ceil(n / TILE) / target->multiprocessors;
  // However small the matrices of a batch are, each keeps a block for a while.
  busy_seconds = fmax(busy_seconds, floor(batch / target->multiprocessors / RESIDENT_BLOCKS) *
                                        target->costs->library_block_seconds);
  double whole = fmin(1, rounds);
  double split = fmin(1, cost.bytes / BYTES_FOR_ONE_BLOCK / target->multiprocessors);
  double split_seconds = xg_streaming_seconds(target, 0) + busy_seconds / split;
  cost.utilization = split_seconds < busy_seconds / whole ? split : whole;
  cost.seconds = target->costs->launch_seconds + target->costs->library_start_seconds +
                 fmax(fmin(split_seconds, busy_seconds / whole), contraction_seconds(target, gemm));
  return cost;
}

double xg_gemm_tensor_seconds(const xg_target *target, const xg_plan_gemm *gemm) {
  if (!uses_tensor_cores(gemm) || xg_min(gemm->m, gemm->n) == 1) return 0;
  return padded_operations(gemm) / operations_per_second(target, gemm);
}
