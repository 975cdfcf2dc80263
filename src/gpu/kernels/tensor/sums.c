// A warp's sums in registers: which thread holds which, and arithmetic along their lines.
#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/scalar/scalar.h"
#include "gpu/kernels/tensor/internal.h"

xg_sums xg_new_sums(xg_kernel *kernel, int rows, int columns) {
  int count = rows * columns / XG_WARP_SIZE;
  xg_sums sums = {rows, columns, XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_variable, count)};
  for (int i = 0; i < count; i++) sums.slots[i] = xg_declare(kernel, xg_float(kernel, XG_F32, 0));
  return sums;
}

xg_expression xg_thread_digit(xg_elemental *emitter, int divisor, int count) {
  return xg_modulo(emitter->algebra, xg_quotient(emitter->algebra, emitter->thread, divisor),
                   count);
}

xg_expression xg_row_of_line(xg_elemental *emitter, int line) {
  return xg_affine(emitter->algebra, xg_thread_digit(emitter, XG_QUAD, XG_SQUARE_ROWS), 1,
                   (int64_t)XG_SQUARE_ROWS * line);
}

xg_expression xg_columns_of_entries(xg_elemental *emitter, int entry) {
  xg_algebra *algebra = emitter->algebra;
  return xg_scale_add(algebra, xg_thread_digit(emitter, 1, XG_QUAD), 2,
                      xg_affine(algebra, xg_lane_number(algebra, 2), 1, (int64_t)XG_QUAD * entry));
}

xg_value xg_fold_entries(xg_kernel *kernel, xg_opcode opcode, xg_sums sums, int line) {
  xg_value total = xg_read(kernel, xg_sum_at(sums, line, 0));
  for (int entry = 1; entry < xg_entry_count(sums); entry++)
    total = xg_emit_binary(kernel, opcode, total, xg_read(kernel, xg_sum_at(sums, line, entry)));
  return total;
}

xg_value xg_fold_quad(xg_kernel *kernel, xg_opcode opcode, xg_value value) {
  for (int distance = 1; distance < XG_QUAD; distance *= 2)
    value = xg_emit_binary(kernel, opcode, value,
                           xg_shuffle(kernel, XG_SHUFFLE_XOR, value, xg_s32(kernel, distance)));
  return value;
}

void xg_combine_line(xg_kernel *kernel, xg_opcode opcode, xg_sums sums, int line, xg_value right) {
  for (int entry = 0; entry < xg_entry_count(sums); entry++) {
    xg_variable sum = xg_sum_at(sums, line, entry);
    xg_write(kernel, sum, xg_emit_binary(kernel, opcode, xg_read(kernel, sum), right));
  }
}

xg_value xg_rounded_pair(xg_kernel *kernel, xg_sums sums, int line, int entry, xg_type type) {
  xg_value low = xg_read(kernel, xg_sum_at(sums, line, entry));
  xg_value high = xg_read(kernel, xg_sum_at(sums, line, entry + 1));
  return xg_round_to(kernel, xg_pack_pair(kernel, low, high), type);
}

void xg_round_entries(xg_kernel *kernel, xg_sums sums, int line, int entry, xg_type type,
                      xg_value *out_values) {
  for (int i = 0; i < 2; i++) out_values[i] = xg_read(kernel, xg_sum_at(sums, line, entry + i));
  if (out_values->type == type) return;
  xg_value pair = xg_rounded_pair(kernel, sums, line, entry, type);
  for (int i = 0; i < 2; i++) out_values[i] = xg_pair_element(kernel, pair, i);
}

// stmatrix takes 2 x 2 squares, down first, and from each thread the address of one of their rows.
static void store_fragments(xg_elemental *emitter, xg_sums sums, xg_tile tile,
                            xg_expression first_row, xg_expression first_column) {
  enum { SQUARES = 4 };
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  xg_expression corner = xg_tile_offset(
      algebra, tile,
      xg_scale_add(algebra, xg_thread_digit(emitter, 1, XG_FRAGMENT_ROWS), 1, first_row),
      xg_scale_add(algebra, xg_thread_digit(emitter, XG_FRAGMENT_ROWS, 2), XG_FRAGMENT_COLUMNS,
                   first_column));
  xg_split_address address = xg_address_at(emitter, tile.pointer, corner);
  for (int line = 0; line < xg_line_count(sums); line += 2) {
    for (int entry = 0; entry < xg_entry_count(sums); entry += SQUARES) {
      xg_value operands[1 + SQUARES] = {address.base}, pair[2];
      for (int i = 0; i < SQUARES; i++) {
        xg_round_entries(kernel, sums, line + i % 2, entry + i / 2 * 2, tile.pointer.type, pair);
        operands[1 + i] = xg_pack_word(kernel, pair);
      }
      int elements = line * XG_SQUARE_ROWS * tile.pitch + entry * XG_QUAD;
      const char *text = xg_arena_printf(
          algebra->arena, "stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0+%d], {$1, $2, $3, $4};",
          address.bytes + elements * xg_type_bytes(tile.pointer.type));
      xg_emit_assembly(kernel, (xg_assembly){text, 0, NULL, 1 + SQUARES, operands, true}, NULL);
    }
  }
}

void xg_store_sums(xg_elemental *emitter, xg_sums sums, xg_tile tile, xg_expression first_row,
                   xg_expression first_column) {
  xg_algebra *algebra = emitter->algebra;
  if (emitter->section->family->is_architecture_specific && xg_is_half(tile.pointer.type) &&
      !tile.is_column_major && sums.columns % (2 * XG_FRAGMENT_COLUMNS) == 0) {
    store_fragments(emitter, sums, tile, first_row, first_column);
    return;
  }
  for (int line = 0; line < xg_line_count(sums); line++) {
    xg_expression row = xg_scale_add(algebra, xg_row_of_line(emitter, line), 1, first_row);
    for (int entry = 0; entry < xg_entry_count(sums); entry += 2) {
      xg_expression columns =
          xg_scale_add(algebra, xg_columns_of_entries(emitter, entry), 1, first_column);
      xg_value values[2];
      xg_round_entries(emitter->kernel, sums, line, entry, tile.pointer.type, values);
      xg_store_lanes(emitter, tile.pointer, xg_tile_offset(algebra, tile, row, columns),
                     (xg_lanes){2, values});
    }
  }
}
