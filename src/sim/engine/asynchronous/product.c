// The sums are computed as the registers hold them. Of each tile of 8 columns, register 2h + c has,
// in lane l, row l / 4 + 8h and column l % 4 * 2 + c. So a vector of 8 lanes has two rows and four
// columns, and each factor is first spread out to match.
#include "sim/engine/asynchronous/product.h"

#include "sim/engine/arithmetic/tiles.h"
#include "sim/engine/arithmetic/vectors.h"
#include "sim/engine/asynchronous/asynchronous.h"

enum { VECTORS = XG_SIM_LANES / 8 };

typedef float vector __attribute__((vector_size(8 * sizeof(float)), aligned(4), may_alias));

// A warp's rows: for each half and depth, the element of A that each lane needs.
typedef struct {
  vector at[2][MOST_DEPTH][VECTORS];
} spread_rows;

// A tile's columns: for each depth, the even ones and the odd ones.
typedef struct {
  vector at[MOST_DEPTH][2];
} spread_columns;

XG_SIM_INLINE void widen_tile(xg_sim_type type, const void *rows, float out[TILE * MOST_DEPTH]) {
  uint32_t words[2][XG_SIM_LANES];
  memcpy(words, rows, sizeof words);
  for (size_t half = 0; half < 2; half++)
    unpack(type, words[half], out + half * XG_SIM_ROW_BYTES / (size_t)xg_sim_bytes(type));
}

XG_SIM_INLINE void spread_a(xg_sim_form form, const uint8_t (*rows)[XG_SIM_DEPTH_BYTES], float sign,
                            spread_rows *out) {
  size_t depth = form.depth;
  for (size_t half = 0; half < 2; half++) {
    float tile[TILE * MOST_DEPTH];
    widen_tile(form.source_type, rows + half * TILE, tile);
    for (size_t k = 0; k < depth; k++)
      for (size_t pair = 0; pair < VECTORS; pair++) {
        float x = sign * tile[2 * pair * depth + k], y = sign * tile[(2 * pair + 1) * depth + k];
        out->at[half][k][pair] = (vector){x, x, x, x, y, y, y, y};
      }
  }
}

XG_SIM_INLINE void spread_b(xg_sim_form form, const uint8_t (*columns)[XG_SIM_DEPTH_BYTES],
                            spread_columns *out) {
  size_t depth = form.depth;
  float tile[TILE * MOST_DEPTH];
  widen_tile(form.third_type, columns, tile);
  for (size_t k = 0; k < depth; k++)
    for (size_t odd = 0; odd < 2; odd++) {
      const float *first = tile + odd * depth + k;
      float x = first[0], y = first[2 * depth], z = first[4 * depth], w = first[6 * depth];
      out->at[k][odd] = (vector){x, y, z, w, x, y, z, w};
    }
}

// Each product is exact, so only the additions round.
XG_SIM_INLINE void multiply_half(vector (*rows)[VECTORS], const spread_columns *columns, int depth,
                                 float out[2][XG_SIM_LANES]) {
  vector sums[2 * VECTORS] = {0};
  for (int k = 0; k < depth; k++) {
#pragma GCC unroll 8
    for (int index = 0; index < 2 * VECTORS; index++)
      sums[index] += rows[k][index % VECTORS] * columns->at[k][index / VECTORS];
  }
#pragma GCC unroll 8
  for (int index = 0; index < 2 * VECTORS; index++) ((vector *)out)[index] = sums[index];
}

// `kept` has all bits set in the lanes that add to what they hold.
XG_SIM_INLINE void add_floats(uint32_t *restrict row, const float *restrict sums,
                              const uint32_t *restrict kept) {
  for (int lane = 0; lane < XG_SIM_LANES; lane++)
    row[lane] = f32_bits(as_f32(row[lane] & kept[lane]) + sums[lane]);
}

XG_SIM_INLINE void add_integers(uint32_t *restrict row, const float *restrict sums,
                                const uint32_t *restrict kept, bool saturates) {
  for (int lane = 0; lane < XG_SIM_LANES; lane++) {
    int64_t sum = (int64_t)(int32_t)(row[lane] & kept[lane]) + (int32_t)sums[lane];
    row[lane] = (uint32_t)(saturates ? xg_clamp(sum, INT32_MIN, INT32_MAX) : sum);
  }
}

XG_SIM_INLINE void add_halves(uint32_t *restrict row, float sums[2][XG_SIM_LANES],
                              const uint32_t *restrict kept) {
  for (int lane = 0; lane < XG_SIM_LANES; lane++) {
    uint32_t old = row[lane] & kept[lane];
    row[lane] = narrow(XG_SIM_F16, 0, widen(XG_SIM_F16, old) + sums[0][lane]) |
                narrow(XG_SIM_F16, 0, widen(XG_SIM_F16, old >> 16) + sums[1][lane]) << 16;
  }
}

// `place` counts halves of tiles.
XG_SIM_INLINE void add_sums(const xg_sim_warp *warp, const xg_sim_instruction *instruction,
                            int place, float sums[2][XG_SIM_LANES], const uint32_t *kept) {
  const xg_sim_operand *registers = instruction->operands + XG_SIM_WGMMA_SUMS;
  xg_sim_form form = instruction->form;
  if (form.type == XG_SIM_F16) {
    add_halves(xg_sim_row(warp, registers[place]), sums, kept);
    return;
  }
  for (int odd = 0; odd < 2; odd++) {
    uint32_t *row = xg_sim_row(warp, registers[2 * place + odd]);
    if (form.type == XG_SIM_F32)
      add_floats(row, sums[odd], kept);
    else
      add_integers(row, sums[odd], kept, form.flags & XG_SIM_SATFINITE);
  }
}

XG_SIM_INLINE void multiply(xg_sim_warp *warps, const xg_sim_instruction *instruction,
                            const xg_sim_factors *factors) {
  xg_sim_form form = instruction->form;
  _Alignas(32) spread_rows rows[XG_SIM_WARPGROUP_WARPS];
  uint32_t kept[XG_SIM_WARPGROUP_WARPS][XG_SIM_LANES];
  for (size_t warp = 0; warp < XG_SIM_WARPGROUP_WARPS; warp++) {
    spread_a(form, factors->a + warp * XG_SIM_WARP_ROWS,
             instruction->immediate & XG_SIM_NEGATES ? -1.0F : 1.0F, &rows[warp]);
    const uint32_t *adds =
        xg_sim_row(&warps[warp], instruction->operands[XG_SIM_WGMMA_ACCUMULATES]);
    for (int lane = 0; lane < XG_SIM_LANES; lane++) kept[warp][lane] = -(adds[lane] & 1);
  }
  for (int tile = 0; tile < form.column_tiles; tile++) {
    _Alignas(32) spread_columns columns;
    spread_b(form, factors->b + (size_t)tile * TILE, &columns);
    for (int part = 0; part < 2 * XG_SIM_WARPGROUP_WARPS; part++) {
      _Alignas(32) float sums[2][XG_SIM_LANES];
      multiply_half(rows[part / 2].at[part % 2], &columns, form.depth, sums);
      add_sums(&warps[part / 2], instruction, 2 * tile + part % 2, sums, kept[part / 2]);
    }
  }
}

XG_SIM_VECTORIZED static void multiply_in_vectors(xg_sim_warp *warps,
                                                  const xg_sim_instruction *instruction,
                                                  const xg_sim_factors *factors) {
  multiply(warps, instruction, factors);
}

void xg_sim_multiply_factors(xg_sim_warp *warps, const xg_sim_instruction *instruction,
                             const xg_sim_factors *factors) {
  if (xg_sim_has_vectors())
    multiply_in_vectors(warps, instruction, factors);
  else
    multiply(warps, instruction, factors);
}
