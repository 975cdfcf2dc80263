// Tiles of eight rows of 16 bytes, the unit in which tensor cores take their operands.
#ifndef XG_SIM_ENGINE_ARITHMETIC_TILES_H
#define XG_SIM_ENGINE_ARITHMETIC_TILES_H

#include "sim/engine/arithmetic/formats.h"
#include "sim/engine/program.h"

enum { TILE = 8, TILE_ROW_BYTES = 16, MOST_DEPTH = 32 };

// A row of registers holds an 8 by 8 tile of 16-bit elements in row-major order, as memory does.
XG_SIM_INLINE void copy_tile(void *destination, const void *source, bool transposes) {
  typedef uint16_t elements __attribute__((vector_size(TILE_ROW_BYTES)));
  elements rows[TILE], mixed[TILE];
  memcpy(rows, source, sizeof rows);
  // Interleaving the two halves rotates each index by a bit, so three rounds swap row and column.
#pragma GCC unroll 3
  for (int round = 0; round < 3; round++) {
    if (!transposes) break;
#pragma GCC unroll 4
    for (size_t row = 0; row < TILE / 2; row++) {
      elements x = rows[row], y = rows[TILE / 2 + row];
      mixed[2 * row] = (elements){x[0], y[0], x[1], y[1], x[2], y[2], x[3], y[3]};
      mixed[2 * row + 1] = (elements){x[4], y[4], x[5], y[5], x[6], y[6], x[7], y[7]};
    }
    memcpy(rows, mixed, sizeof rows);
  }
  memcpy(destination, rows, sizeof rows);
}

// Products of 8-bit integers are summed as floats too, which is exact at this depth.
XG_SIM_INLINE void unpack_as(xg_sim_type type, const uint32_t *restrict row, float *restrict tile) {
  int bits = xg_sim_bits(type), count = 32 / bits;
  for (int lane = 0; lane < XG_SIM_LANES; lane++)
    for (int element = 0; element < count; element++) {
      uint32_t word = row[lane] >> bits * element;
      tile[lane * count + element] = type == XG_SIM_S8   ? (float)(int8_t)word
                                     : type == XG_SIM_U8 ? (float)(uint8_t)word
                                                         : widen(type, word);
    }
}

XG_SIM_INLINE void unpack(xg_sim_type type, const uint32_t *row, float *tile) {
  switch (type) {
    case XG_SIM_F16: unpack_as(XG_SIM_F16, row, tile); break;
    case XG_SIM_BF16: unpack_as(XG_SIM_BF16, row, tile); break;
    case XG_SIM_TF32: unpack_as(XG_SIM_TF32, row, tile); break;
    case XG_SIM_E4M3: unpack_as(XG_SIM_E4M3, row, tile); break;
    case XG_SIM_E5M2: unpack_as(XG_SIM_E5M2, row, tile); break;
    case XG_SIM_S8: unpack_as(XG_SIM_S8, row, tile); break;
    default: unpack_as(XG_SIM_U8, row, tile);
  }
}

#endif
