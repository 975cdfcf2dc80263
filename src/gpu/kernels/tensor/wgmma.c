// Swizzled tiles, and the products that read them.
//
// Within a panel, the 16-byte chunk c of line l lies at chunk c ^ l % 8. That is a pattern of
// address bits, which TMA and wgmma both apply, so nothing here computes it.
#include "gpu/kernels/tensor/internal.h"
#include "gpu/kernels/tensor/warpgroups.h"

static bool is_fp8(xg_type type) { return type == XG_F8E4M3FN || type == XG_F8E5M2; }

bool xg_warpgroups_multiply(xg_type left, xg_type right) {
  if (is_fp8(left)) return is_fp8(right);
  return left == right && (xg_is_half(left) || left == XG_F32 || left == XG_S8);
}

xg_swizzled_tile xg_new_swizzled_tile(xg_kernel *kernel, xg_type type, int rows, int columns,
                                      bool is_column_major, int stages) {
  int lines = is_column_major ? columns : rows, length = is_column_major ? rows : columns;
  assert(lines % XG_SQUARE_ROWS == 0 && length * xg_type_bytes(type) % XG_SWIZZLE_BYTES == 0);
  xg_align_shared_memory(kernel, XG_SWIZZLE_PERIOD);
  return (xg_swizzled_tile){
      .pointer = xg_shared_array(kernel, type, (int64_t)stages * lines * length),
      .rows = rows,
      .columns = columns,
      .is_column_major = is_column_major,
      .panel_bytes = lines * XG_SWIZZLE_BYTES,
      .stage_bytes = rows * columns * xg_type_bytes(type)};
}

static xg_swizzled_tile moved(xg_kernel *kernel, xg_swizzled_tile tile, xg_value count, int bytes) {
  int elements = bytes / xg_type_bytes(tile.pointer.type);
  tile.pointer = xg_advance(kernel, tile.pointer, xg_multiply_integer(kernel, count, elements));
  return tile;
}

xg_swizzled_tile xg_swizzled_stage(xg_kernel *kernel, xg_swizzled_tile first, xg_ring_slot slot) {
  return moved(kernel, first, slot.stage, first.stage_bytes);
}

xg_swizzled_tile xg_swizzled_rows(xg_elemental *emitter, xg_swizzled_tile tile, int rows,
                                  xg_expression number) {
  int panel_length = XG_SWIZZLE_BYTES / xg_type_bytes(tile.pointer.type);
  assert(rows % (tile.is_column_major ? panel_length : XG_SQUARE_ROWS) == 0);
  tile.rows = rows;
  return moved(
      emitter->kernel, tile, xg_materialize(emitter, number, 0, XG_S32),
      tile.is_column_major ? rows / panel_length * tile.panel_bytes : rows * XG_SWIZZLE_BYTES);
}

xg_swizzled_tile xg_swizzled_transpose(xg_swizzled_tile tile) {
  int rows = tile.rows;
  tile.rows = tile.columns;
  tile.columns = rows;
  tile.is_column_major = !tile.is_column_major;
  return tile;
}

// The swizzle keeps each chunk in its line.
void xg_clear_swizzled_lines(xg_kernel *kernel, xg_swizzled_tile tile, xg_value first) {
  enum {
    WORDS = XG_VECTOR_BYTES / sizeof(uint32_t),
    LINE_CHUNKS = XG_SWIZZLE_BYTES / XG_VECTOR_BYTES
  };
  xg_value zeros[WORDS];
  for (int i = 0; i < WORDS; i++) zeros[i] = xg_integer(kernel, XG_U32, 0);
  xg_value begin = xg_multiply_integer(kernel, first, LINE_CHUNKS);
  begin = xg_add(kernel, begin, xg_thread_index(kernel));
  XG_FOR(kernel, chunk, begin, xg_s32(kernel, tile.panel_bytes / XG_VECTOR_BYTES),
         xg_kernel_threads(kernel)) {
    xg_keep_rolled(kernel);
    xg_pointer words = xg_retype(tile.pointer, XG_U32);
    for (int done = 0; done < tile.stage_bytes;
         done += tile.panel_bytes, words.displacement += tile.panel_bytes)
      xg_store_vector(kernel, words, xg_multiply_integer(kernel, chunk, WORDS), WORDS, zeros);
  }
}

xg_registers xg_new_warpgroup_sums(xg_kernel *kernel, xg_type type, int columns) {
  xg_registers sums = xg_declare_registers(kernel, xg_is_float(type) ? XG_F32 : XG_S32,
                                           XG_WARPGROUP_ROWS * columns / XG_WARPGROUP_SIZE);
  xg_clear_warpgroup_sums(kernel, sums);
  return sums;
}

void xg_clear_warpgroup_sums(xg_kernel *kernel, xg_registers sums) {
  for (int i = 0; i < sums.count; i++) xg_write_register(kernel, sums, i, xg_s32(kernel, 0));
}

// Four registers hold two entries of the first line, and then of the second.
static xg_variable *slot_of_register(xg_sums values, int position) {
  return &values.slots[position / 2 % 2 * xg_entry_count(values) + position / 4 * 2 + position % 2];
}

xg_sums xg_read_sums(xg_kernel *kernel, xg_registers sums) {
  xg_sums values = {XG_FRAGMENT_ROWS, 2 * sums.count,
                    XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_variable, sums.count)};
  for (int i = 0; i < sums.count; i++)
    *slot_of_register(values, i) = xg_declare(kernel, xg_read_register(kernel, sums, i));
  return values;
}

void xg_write_sums(xg_kernel *kernel, xg_registers sums, xg_sums values) {
  for (int i = 0; i < sums.count; i++)
    xg_write_register(kernel, sums, i, xg_read(kernel, *slot_of_register(values, i)));
}

// The PTX ISA's matrix descriptor counts in units of 16 bytes.
enum { UNIT_BITS = 4, LEADING_OFFSET_BIT = 16, STRIDE_OFFSET_BIT = 32, SWIZZLE_128_BIT = 62 };

// For the tile's first slice. The leading offset leads to the next panel of a column-major tile.
static xg_value describe_tile(xg_kernel *kernel, xg_swizzled_tile tile) {
  enum { ADDRESS_MASK = 0x3ffff };
  int64_t leading = tile.is_column_major ? tile.panel_bytes >> UNIT_BITS : 1;
  int64_t fields = leading << LEADING_OFFSET_BIT |
                   (int64_t)(XG_SWIZZLE_PERIOD >> UNIT_BITS) << STRIDE_OFFSET_BIT |
                   (int64_t)1 << SWIZZLE_128_BIT;
  xg_value address = xg_and_integer(kernel, xg_swizzled_address(kernel, tile), ADDRESS_MASK);
  xg_value start = xg_cast(kernel, xg_shift_right_integer(kernel, address, UNIT_BITS), XG_U64);
  return xg_or_integer(kernel, start, fields);
}

// One wgmma's depth of a tile.
static xg_wgmma_operand slice_of(xg_kernel *kernel, xg_swizzled_tile tile, xg_value first,
                                 int slice) {
  int along = slice * XG_FRAGMENT_DEPTH_BYTES;
  int bytes = tile.is_column_major
                  ? slice * xg_fragment_depth(tile.pointer.type) * XG_SWIZZLE_BYTES
                  : along / XG_SWIZZLE_BYTES * tile.panel_bytes + along % XG_SWIZZLE_BYTES;
  return (xg_wgmma_operand){.type = tile.pointer.type,
                            .descriptor = xg_add_integer(kernel, first, bytes >> UNIT_BITS),
                            .is_transposed = tile.is_column_major};
}

void xg_start_product(xg_kernel *kernel, xg_registers sums, xg_swizzled_tile left,
                      xg_swizzled_tile right, xg_value accumulates) {
  assert(left.rows == XG_WARPGROUP_ROWS && right.rows == 2 * sums.count &&
         left.columns == right.columns);
  xg_value first_left = describe_tile(kernel, left), first_right = describe_tile(kernel, right);
  for (int i = 0; i < right.columns / xg_fragment_depth(right.pointer.type); i++) {
    xg_wgmma_operand left_slice = slice_of(kernel, left, first_left, i);
    xg_wgmma(kernel, sums, left_slice, slice_of(kernel, right, first_right, i),
             i == 0 ? accumulates : xg_s32(kernel, 1));
  }
}

xg_registers xg_new_left_registers(xg_kernel *kernel, int columns) {
  return xg_declare_registers(kernel, XG_U32, XG_WARPGROUP_ROWS * columns / XG_WARPGROUP_SIZE / 2);
}

// As for mma.sync, a left operand is held as sums are, two entries to a register.
void xg_round_into_registers(xg_kernel *kernel, xg_registers left, xg_sums values, xg_type type) {
  for (int i = 0; i < left.count; i++) {
    xg_value pair = xg_rounded_pair(kernel, values, i % 2, i / 2 * 2, type), halves[2];
    for (int half = 0; half < 2; half++) halves[half] = xg_pair_element(kernel, pair, half);
    xg_write_register(kernel, left, i, xg_pack_word(kernel, halves));
  }
}

void xg_start_chained_product(xg_kernel *kernel, xg_registers sums, xg_registers left,
                              xg_swizzled_tile right, xg_value accumulates) {
  int slices = right.columns / xg_fragment_depth(right.pointer.type);
  assert(right.rows == 2 * sums.count && left.count == slices * XG_LEFT_REGISTERS);
  xg_value first = describe_tile(kernel, right);
  for (int i = 0; i < slices; i++) {
    xg_wgmma_operand left_slice = {right.pointer.type, .registers = &left,
                                   .first_register = i * XG_LEFT_REGISTERS};
    xg_wgmma(kernel, sums, left_slice, slice_of(kernel, right, first, i),
             i == 0 ? accumulates : xg_s32(kernel, 1));
  }
}
