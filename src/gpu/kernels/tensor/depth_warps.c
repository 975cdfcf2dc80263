// Warps that share the depth of each step. A small tile then still has enough warps to hide their
// waits, and each of them enough sums to repay its loads.
//
// In the end they exchange their sums through shared memory, and each adds up one *piece* of what
// they all hold, in a fixed order. A piece is whole fragments, so no value changes its lane.
#include "gpu/kernels/tensor/internal.h"

enum { FRAGMENT_SUMS = 4 };  // In one thread.

typedef struct {
  int rows, columns;
} piece_size;

static piece_size size_of_piece(const xg_tiling *tiling) {
  assert(tiling->depth_warps > 1);
  int down = (int)xg_gcd(tiling->depth_warps, tiling->warp_rows / XG_FRAGMENT_ROWS);
  piece_size size = {tiling->warp_rows / down, tiling->warp_columns * down / tiling->depth_warps};
  assert(size.columns % XG_FRAGMENT_COLUMNS == 0);
  return size;
}

static xg_variable sum_of_fragment(xg_sums sums, int row, int column, int number) {
  return xg_sum_at(sums, row / XG_SQUARE_ROWS + number / 2, column / XG_QUAD + number % 2);
}

// A warp's sums lie fragment by fragment, and within those lane by lane.
static xg_expression offset_of_fragment(xg_elemental *emitter, const xg_tiling *tiling,
                                        xg_expression warp, xg_expression row,
                                        xg_expression column) {
  xg_algebra *algebra = emitter->algebra;
  xg_expression offset =
      xg_scale_add(algebra, xg_scale_add(algebra, warp, tiling->warp_rows, row),
                   tiling->warp_columns, xg_affine(algebra, column, XG_FRAGMENT_ROWS, 0));
  offset = xg_scale_add(algebra, xg_thread_digit(emitter, 1, XG_WARP_SIZE), FRAGMENT_SUMS, offset);
  return xg_scale_add(algebra, xg_lane_number(algebra, FRAGMENT_SUMS), 1, offset);
}

static void publish_sums(xg_elemental *emitter, const xg_tiling *tiling, xg_sums sums,
                         xg_pointer exchange) {
  xg_algebra *algebra = emitter->algebra;
  xg_expression warp = xg_quotient(algebra, emitter->thread, XG_WARP_SIZE);
  for (int row = 0; row < sums.rows; row += XG_FRAGMENT_ROWS) {
    for (int column = 0; column < sums.columns; column += XG_FRAGMENT_COLUMNS) {
      xg_value values[FRAGMENT_SUMS];
      for (int i = 0; i < FRAGMENT_SUMS; i++)
        values[i] = xg_read(emitter->kernel, sum_of_fragment(sums, row, column, i));
      xg_expression offset = offset_of_fragment(emitter, tiling, warp, xg_number(algebra, row),
                                                xg_number(algebra, column));
      xg_store_lanes(emitter, exchange, offset, (xg_lanes){FRAGMENT_SUMS, values});
    }
  }
}

// `corner` is the piece's, among the sums of that warp.
static void add_piece(xg_elemental *emitter, const xg_tiling *tiling, xg_pointer exchange,
                      xg_expression warp, const xg_expression *corner, xg_sums totals) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  for (int row = 0; row < totals.rows; row += XG_FRAGMENT_ROWS) {
    for (int column = 0; column < totals.columns; column += XG_FRAGMENT_COLUMNS) {
      xg_lanes values = xg_load_lanes(
          emitter, exchange,
          offset_of_fragment(emitter, tiling, warp, xg_affine(algebra, corner[0], 1, row),
                             xg_affine(algebra, corner[1], 1, column)));
      for (int i = 0; i < FRAGMENT_SUMS; i++) {
        xg_variable total = sum_of_fragment(totals, row, column, i);
        xg_write(kernel, total, xg_add(kernel, xg_read(kernel, total), values.values[i]));
      }
    }
  }
}

int64_t xg_exchanged_bytes(const xg_tiling *tiling) {
  if (tiling->depth_warps <= 1) return 0;
  return (int64_t)tiling->depth_warps * tiling->rows * tiling->columns * xg_type_bytes(XG_F32);
}

xg_expression xg_depth_warp(xg_elemental *emitter, const xg_tiling *tiling) {
  return xg_thread_digit(emitter, XG_WARP_SIZE, tiling->depth_warps);
}

xg_sums xg_add_depth_warps(xg_elemental *emitter, const xg_tiling *tiling, xg_sums sums,
                           xg_expression *corners) {
  if (tiling->depth_warps == 1) return sums;
  xg_algebra *algebra = emitter->algebra;
  xg_pointer exchange =
      xg_shared_array(emitter->kernel, XG_F32, xg_exchanged_bytes(tiling) / xg_type_bytes(XG_F32));
  publish_sums(emitter, tiling, sums, exchange);
  xg_barrier(emitter->kernel);
  piece_size size = size_of_piece(tiling);
  xg_index piece = xg_delinearize(algebra, xg_depth_warp(emitter, tiling),
                                  XG_LIST(sums.rows / size.rows, sums.columns / size.columns));
  xg_expression corner[] = {xg_affine(algebra, piece.at[0], size.rows, 0),
                            xg_affine(algebra, piece.at[1], size.columns, 0)};
  xg_expression place =
      xg_quotient(algebra, emitter->thread, (int64_t)XG_WARP_SIZE * tiling->depth_warps);
  xg_sums totals = xg_new_sums(emitter->kernel, size.rows, size.columns);
  for (int i = 0; i < tiling->depth_warps; i++)
    add_piece(emitter, tiling, exchange, xg_affine(algebra, place, tiling->depth_warps, i), corner,
              totals);
  for (int i = 0; i < 2; i++) corners[i] = xg_scale_add(algebra, corner[i], 1, corners[i]);
  return totals;
}
