// A right operand that passes through registers, because wgmma cannot read it as it lies: f32
// whose depth is outermost, or bytes that the kernel expands to 16 bits, as quantized weights are.
//
// Only wgmma's first operand can be in registers, so the consumers compute the transposed product.
// Each *block* of 64 columns of the tile is one wgmma's rows, and all the tile's rows are its
// columns. Which of the 64 a thread takes is free. It takes two neighbours, so that it loads and
// stores them together.
#include "gpu/kernels/tensor/internal.h"

enum { LINE_CHUNKS = XG_SWIZZLE_BYTES / XG_VECTOR_BYTES, MOST_WORDS = 32 };

// Within a block. With f32, half a warp takes two chunks at once, from four lines. Those are in
// different halves of a line and differ in parity, so neither loads nor stores collide in banks.
static xg_expression first_column_of_thread(xg_elemental *emitter, xg_type stored) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  enum { PAIRS = XG_WARPGROUP_ROWS / 2 };
  if (stored != XG_F32) return xg_affine(algebra, xg_thread_digit(emitter, XG_QUAD, PAIRS), 2, 0);
  xg_value side = xg_materialize(emitter, xg_thread_digit(emitter, 2 * XG_QUAD, 2), 0, XG_S32);
  xg_value place = xg_materialize(emitter, xg_thread_digit(emitter, 4 * XG_QUAD, 4), 0, XG_S32);
  xg_value chunk = xg_xor(kernel, place, xg_multiply_integer(kernel, side, LINE_CHUNKS / 2 + 1));
  xg_expression chunks = xg_scale_add(algebra, xg_thread_digit(emitter, 2 * XG_WARP_SIZE, 2),
                                      LINE_CHUNKS, xg_bind(emitter, chunk, LINE_CHUNKS));
  return xg_affine(algebra, xg_scale_add(algebra, chunks, 2, xg_thread_digit(emitter, XG_QUAD, 2)),
                   2, 0);
}

static xg_expression column_in_tile(xg_elemental *emitter, xg_type stored, xg_expression block) {
  return xg_scale_add(emitter->algebra, block, XG_WARPGROUP_ROWS,
                      first_column_of_thread(emitter, stored));
}

// Undoes the swizzle. Eight lines on, an element is XG_SWIZZLE_PERIOD bytes further.
static xg_pointer locate(xg_elemental *emitter, xg_swizzled_tile tile, xg_expression line,
                         xg_expression place) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  int lanes = xg_chunk_elements(tile.pointer.type), length = lanes * LINE_CHUNKS;
  xg_value chunk = xg_materialize(
      emitter, xg_modulo(algebra, xg_quotient(algebra, place, lanes), LINE_CHUNKS), 0, XG_S32);
  chunk = xg_xor(kernel, chunk,
                 xg_materialize(emitter, xg_modulo(algebra, line, LINE_CHUNKS), 0, XG_S32));
  xg_expression lines = xg_scale_add(algebra, xg_quotient(algebra, place, length),
                                     tile.panel_bytes / XG_SWIZZLE_BYTES, line);
  xg_expression offset = xg_scale_add(
      algebra, xg_scale_add(algebra, lines, LINE_CHUNKS, xg_bind(emitter, chunk, LINE_CHUNKS)),
      lanes, xg_modulo(algebra, place, lanes));
  return xg_advance(kernel, tile.pointer, xg_materialize(emitter, offset, 0, XG_S32));
}

// A thread's stored values for one word of a fragment: one f32, or two bytes along the depth. Words
// alternate between its two columns, and go on by half a fragment's depth.
typedef struct {
  xg_value at[2];
} stored_word;

static void load_floats(xg_elemental *emitter, xg_swizzled_tile tile, xg_expression column,
                        stored_word *out_words) {
  for (int i = 0; i < tile.columns / XG_QUAD; i++) {
    xg_expression depth =
        xg_affine(emitter->algebra, xg_thread_digit(emitter, 1, XG_QUAD), 1, (int64_t)i * XG_QUAD);
    xg_pointer first = locate(emitter, tile, depth, column);
    xg_value pair[2];
    xg_load_vector(emitter->kernel, first, xg_s32(emitter->kernel, 0), 2, pair);
    for (int side = 0; side < 2; side++) out_words[2 * i + side].at[0] = pair[side];
  }
}

static void load_bytes_along_lines(xg_elemental *emitter, xg_swizzled_tile tile,
                                   xg_expression column, stored_word *out_words) {
  xg_algebra *algebra = emitter->algebra;
  for (int i = 0; i < tile.columns / XG_QUAD; i++) {
    xg_expression depth = xg_affine(algebra, xg_thread_digit(emitter, 1, XG_QUAD), 2,
                                    (int64_t)(i / 2) * XG_SQUARE_ROWS);
    xg_pointer first = locate(emitter, tile, xg_affine(algebra, column, 1, i % 2), depth);
    xg_load_vector(emitter->kernel, first, xg_s32(emitter->kernel, 0), 2, out_words[i].at);
  }
}

// ldmatrix transposes pairs of bytes, so each word that it gives has two depths of both columns.
static void load_bytes_across_lines(xg_elemental *emitter, xg_swizzled_tile tile,
                                    xg_expression column, stored_word *out_words) {
  enum { SQUARES = 4 };
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  xg_expression chunk =
      xg_affine(algebra, xg_quotient(algebra, column, XG_VECTOR_BYTES), XG_VECTOR_BYTES, 0);
  for (int first = 0; first < tile.columns; first += XG_WARP_SIZE) {
    xg_expression line = xg_affine(algebra, xg_thread_digit(emitter, 1, XG_WARP_SIZE), 1, first);
    xg_value squares[SQUARES];
    xg_load_squares(
        kernel, xg_address_at(emitter, locate(emitter, tile, line, chunk), xg_number(algebra, 0)),
        SQUARES, true, squares);
    for (int square = 0; square < SQUARES; square++, out_words += 2) {
      xg_value bytes[sizeof(uint32_t)];
      xg_unpack_word(kernel, squares[square], tile.pointer.type, bytes);
      for (int i = 0; i < XG_LENGTH(bytes); i++) out_words[i % 2].at[i / 2] = bytes[i];
    }
  }
}

static xg_value expand_word(xg_elemental *emitter, const xg_register_block *block,
                            xg_expression column, int number, stored_word stored) {
  xg_algebra *algebra = emitter->algebra;
  const xg_tiling *tiling = &((const xg_pipeline_config *)emitter->section->config)->tiling;
  xg_expression pair = xg_affine(algebra, xg_thread_digit(emitter, 1, XG_QUAD), 2,
                                 (int64_t)(number / 2) * XG_SQUARE_ROWS);
  xg_expression depths = xg_scale_add(algebra, block->step, tiling->depth,
                                      xg_scale_add(algebra, xg_lane_number(algebra, 2), 1, pair));
  column =
      xg_affine(algebra, xg_modulo(algebra, column, xg_columns_per_right(tiling)), 1, number % 2);
  column = xg_scale_add(algebra, column, 1, block->work->first_column);
  xg_lanes values = block->code->expand(
      emitter, block->work, block->operand, xg_clamp_below(algebra, column, tiling->extent.columns),
      xg_clamp_lanes(algebra, depths, tiling->extent.depth), (xg_lanes){2, stored.at});
  // The left operand is zero past the depth, but a scale could make this one infinite.
  xg_lanes exist = xg_emit_is_within(emitter, depths, tiling->extent.depth);
  xg_value zero = xg_float(emitter->kernel, tiling->extent.type, 0), kept[2];
  for (int i = 0; i < 2; i++)
    kept[i] = xg_select(emitter->kernel, xg_lane(exist, i), xg_lane(values, i), zero);
  return xg_pack_word(emitter->kernel, kept);
}

int xg_count_register_words(const xg_tiling *tiling) {
  return tiling->depth / xg_fragment_depth(tiling->extent.type) * XG_LEFT_REGISTERS;
}

void xg_load_register_block(xg_elemental *emitter, const xg_register_block *block,
                            xg_registers into) {
  xg_swizzled_tile tile = block->tile;
  assert(into.count <= MOST_WORDS);
  stored_word stored[MOST_WORDS] = {0};
  xg_expression column = column_in_tile(emitter, tile.pointer.type, block->number);
  bool is_expanded = tile.pointer.type != XG_F32;
  (!is_expanded           ? load_floats
   : tile.is_column_major ? load_bytes_across_lines
                          : load_bytes_along_lines)(emitter, tile, column, stored);
  for (int i = 0; i < into.count; i++)  // TMA has rounded an f32 already.
    xg_write_register(emitter->kernel, into, i,
                      is_expanded ? expand_word(emitter, block, column, i, stored[i])
                                  : xg_pack_word(emitter->kernel, stored[i].at));
}

void xg_store_transposed_sums(xg_elemental *emitter, xg_sums sums, xg_tile tile,
                              xg_expression block) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_pipeline_config *config = emitter->section->config;
  xg_expression columns =
      xg_scale_add(algebra, xg_lane_number(algebra, 2), 1,
                   column_in_tile(emitter, config->types[XG_RIGHT_OPERAND], block));
  for (int entry = 0; entry < xg_entry_count(sums); entry++) {
    xg_expression row =
        xg_at_lane(algebra, xg_columns_of_entries(emitter, entry - entry % 2), entry % 2);
    xg_variable pair[] = {xg_sum_at(sums, 0, entry), xg_sum_at(sums, 1, entry)};
    xg_value values[2];
    xg_round_entries(kernel, (xg_sums){XG_SQUARE_ROWS, 2 * XG_QUAD, pair}, 0, 0, tile.pointer.type,
                     values);
    xg_store_lanes(emitter, tile.pointer, xg_tile_offset(algebra, tile, row, columns),
                   (xg_lanes){2, values});
  }
}
