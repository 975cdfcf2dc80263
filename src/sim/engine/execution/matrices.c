// The tensor-core instructions. A lane is thread `lane % 4` of group `lane / 4`. The group picks a
// row of an 8-row tile (for B, a column), and the thread a quarter of it: one register's worth.
#include "sim/engine/arithmetic/tiles.h"
#include "sim/engine/arithmetic/vectors.h"
#include "sim/engine/execution/requests.h"

enum { MOST_ROWS = 16 };

void xg_sim_require_whole_warp(const xg_sim_warp *warp, uint32_t mask) {
  if (mask != XG_SIM_ALL_LANES)
    xg_sim_raise(warp, xg_sim_first_lane(mask), XG_SIM_FAULT_DEADLOCK,
                 "a matrix instruction needs all 32 lanes, but lane %u never reaches it",
                 xg_sim_first_lane(~mask));
}

// Each tile takes the addresses of its rows from the next eight lanes.
static void request_tiles(xg_sim_request *request, xg_sim_warp *warp,
                          const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_require_whole_warp(warp, mask);
  uint32_t lanes = XG_SIM_ALL_LANES >> (XG_SIM_LANES - TILE * instruction->form.count);
  xg_sim_prepare_request(request, warp, instruction->form, instruction->operands[1],
                         instruction->immediate, TILE_ROW_BYTES, lanes);
}

void xg_sim_load_matrix(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_request request;
  request_tiles(&request, warp, instruction, mask);
  xg_sim_read(warp, &request);
  for (size_t tile = 0; tile < instruction->form.count; tile++)
    copy_tile(xg_sim_row(warp, instruction->operands[2 + tile]),
              request.data + tile * XG_SIM_ROW_BYTES, instruction->form.flags & XG_SIM_TRANSPOSE);
}

void xg_sim_store_matrix(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_request request;
  request_tiles(&request, warp, instruction, mask);
  for (size_t tile = 0; tile < instruction->form.count; tile++)
    copy_tile(request.data + tile * XG_SIM_ROW_BYTES,
              xg_sim_row(warp, instruction->operands[2 + tile]),
              instruction->form.flags & XG_SIM_TRANSPOSE);
  xg_sim_write(warp, &request);
}

void xg_sim_move_matrix(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_require_whole_warp(warp, mask);
  copy_tile(xg_sim_row(warp, instruction->operands[1]), xg_sim_row(warp, instruction->operands[2]),
            true);
}

// The operands of D = A * B + C. Registers go down the rows first, then along the depth.
typedef struct {
  xg_sim_warp *warp;
  xg_sim_form form;
  int row_tiles, depth_tiles;
  const xg_sim_operand *d, *a, *b, *c;
} product;

static product describe_product(xg_sim_warp *warp, const xg_sim_instruction *instruction) {
  xg_sim_form form = instruction->form;
  product it = {warp, form, form.rows / TILE, xg_sim_depth_tiles(form),
                .d = instruction->operands + 1};
  it.a = it.d + xg_sim_accumulator_registers(form);
  it.b = it.a + (ptrdiff_t)it.row_tiles * it.depth_tiles;
  it.c = it.b + it.depth_tiles;
  return it;
}

typedef float tile_row __attribute__((vector_size(TILE * sizeof(float)), aligned(4), may_alias));

// Adds the product of two tiles to eight rows. Each product is exact, so only the additions round.
XG_SIM_INLINE void add_tile_product(tile_row *sums, const float *a, float (*b)[TILE], int width) {
  tile_row rows[TILE];
#pragma GCC unroll 8
  for (int row = 0; row < TILE; row++) rows[row] = sums[row];
  for (int k = 0; k < width; k++) {
#pragma GCC unroll 8
    for (int row = 0; row < TILE; row++) rows[row] += *(tile_row *)b[k] * a[row * width + k];
  }
#pragma GCC unroll 8
  for (int row = 0; row < TILE; row++) sums[row] = rows[row];
}

// Adds A * B to row-major sums. A tile is `width` elements deep.
XG_SIM_INLINE void accumulate(const product *it, float *sums, int width) {
  for (int step = 0; step < it->depth_tiles; step++) {
    float tile[TILE * MOST_DEPTH / 2], b[MOST_DEPTH / 2][TILE];
    const uint32_t *columns = xg_sim_row(it->warp, it->b[step]);
    if (width == TILE) {  // Transposing is cheaper before the elements are widened.
      uint32_t rows[XG_SIM_LANES];
      copy_tile(rows, columns, true);
      unpack(it->form.third_type, rows, (float *)b);
    } else {
      unpack(it->form.third_type, columns, tile);
    }
    for (int k = 0; width != TILE && k < width; k++)
      for (int column = 0; column < TILE; column++) b[k][column] = tile[column * width + k];
    for (int upper = 0; upper < it->row_tiles; upper++) {
      unpack(it->form.source_type, xg_sim_row(it->warp, it->a[step * it->row_tiles + upper]), tile);
      add_tile_product((tile_row *)sums + (ptrdiff_t)upper * TILE, tile, b, width);
    }
  }
}

// Register 2t + c of an accumulator holds, for each lane, column c of its pair in tile t.
XG_SIM_INLINE void multiply_floats(const product *it) {
  float sums[MOST_ROWS * TILE] = {0};
  xg_sim_type type = it->form.type;
  for (size_t tile = 0; tile < (size_t)it->row_tiles && type != XG_SIM_S32; tile++) {
    float *pairs = sums + tile * TILE * TILE;
    if (type == XG_SIM_F16) {
      unpack_as(XG_SIM_F16, xg_sim_row(it->warp, it->c[tile]), pairs);
      continue;
    }
    const uint32_t *even = xg_sim_row(it->warp, it->c[2 * tile]);
    const uint32_t *odd = xg_sim_row(it->warp, it->c[2 * tile + 1]);
    for (size_t lane = 0; lane < XG_SIM_LANES; lane++) {
      pairs[2 * lane] = as_f32(even[lane]);
      pairs[2 * lane + 1] = as_f32(odd[lane]);
    }
  }
  switch (xg_sim_bits(it->form.source_type)) {
    case 8: accumulate(it, sums, 16); break;
    case 16: accumulate(it, sums, 8); break;
    default: accumulate(it, sums, 4);
  }
  uint32_t results[4][XG_SIM_LANES];
  size_t count = (size_t)xg_sim_accumulator_registers(it->form);
  for (size_t index = 0; index < count; index++) {
    const float *first = sums + (type == XG_SIM_F16 ? index : index / 2) * TILE * TILE;
    const uint32_t *addends = xg_sim_row(it->warp, it->c[index]);
    for (size_t lane = 0; type == XG_SIM_F32 && lane < XG_SIM_LANES; lane++)
      results[index][lane] = f32_bits(first[2 * lane + index % 2]);
    for (size_t lane = 0; type == XG_SIM_F16 && lane < XG_SIM_LANES; lane++)
      results[index][lane] =
          narrow(XG_SIM_F16, 0, first[2 * lane]) | narrow(XG_SIM_F16, 0, first[2 * lane + 1]) << 16;
    for (size_t lane = 0; type == XG_SIM_S32 && lane < XG_SIM_LANES; lane++) {
      int64_t sum = (int64_t)(int32_t)first[2 * lane + index % 2] + (int32_t)addends[lane];
      bool saturates = it->form.flags & XG_SIM_SATFINITE;
      results[index][lane] = (uint32_t)(saturates ? xg_clamp(sum, INT32_MIN, INT32_MAX) : sum);
    }
  }
  for (size_t index = 0; index < count; index++)
    memcpy(xg_sim_row(it->warp, it->d[index]), results[index], XG_SIM_ROW_BYTES);
}

XG_SIM_VECTORIZED static void multiply_floats_in_vectors(const product *it) { multiply_floats(it); }

static void multiply_doubles(const product *it) {
  uint64_t results[4][XG_SIM_LANES];
  for (int index = 0; index < 2 * it->row_tiles; index++)
    for (uint32_t lane = 0; lane < XG_SIM_LANES; lane++) {
      uint32_t row = lane / 4, column = lane % 4 * 2 + (uint32_t)index % 2;
      double sum = as_f64(xg_sim_get(it->warp, it->c[index], lane));
      for (uint32_t k = 0; k < it->form.depth; k++) {
        xg_sim_operand a = it->a[(int)k / 4 * it->row_tiles + index / 2];
        sum = fma(as_f64(xg_sim_get(it->warp, a, row * 4 + k % 4)),
                  as_f64(xg_sim_get(it->warp, it->b[k / 4], column * 4 + k % 4)), sum);
      }
      results[index][lane] = f64_bits(sum);
    }
  for (int index = 0; index < 2 * it->row_tiles; index++)
    for (uint32_t lane = 0; lane < XG_SIM_LANES; lane++)
      xg_sim_set(it->warp, it->d[index], lane, results[index][lane]);
}

void xg_sim_multiply_matrix(xg_sim_warp *warp, const xg_sim_instruction *instruction,
                            uint32_t mask) {
  xg_sim_require_whole_warp(warp, mask);
  product it = describe_product(warp, instruction);
  warp->machine->counters.tensor_operations += (uint64_t)2 * TILE * it.form.rows * it.form.depth;
  if (it.form.type == XG_SIM_F64)
    multiply_doubles(&it);
  else if (xg_sim_has_vectors())
    multiply_floats_in_vectors(&it);
  else
    multiply_floats(&it);
}
