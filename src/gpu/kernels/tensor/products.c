// Fragments and mma.sync.
//
// Everything is made of *squares*: eight rows by 16 bytes of depth, one register in each thread.
// An mma takes 2 x 2 squares on the left and 1 x 2 on the right. In a square, a thread holds row
// lane / 4 and the word lane % 4 of the depth. For 16-bit types that is also how sums are held, so
// they become fragments without moving. For TF32 a thread's sums are depths 2t and 2t + 1 rather
// than t and t + 4; the order of a sum is free, so the right operand is then read in that order.
#include "gpu/kernels/tensor/internal.h"

static xg_value round_to_tf32(xg_kernel *kernel, xg_value word) {
  xg_value value = xg_reinterpret(kernel, word, XG_F32);
  // Rounding ties to even takes one machine instruction instead of two, where it exists.
  bool has_even = xg_kernel_target(kernel)->architecture >= 90;
  return xg_emit_instruction(kernel, has_even ? "cvt.rn.tf32.f32" : "cvt.rna.tf32.f32", XG_U32, 1,
                             &value);
}

xg_value xg_fragment_word(xg_kernel *kernel, const xg_value *values) {
  return values->type == XG_F32 ? round_to_tf32(kernel, *values) : xg_pack_word(kernel, values);
}

// Squares of a tile whose depth runs along its columns: two deep, and one or two high.
typedef struct {
  xg_expression row, depth;
  int height;
  bool is_left;         // Its registers go down first, and a right operand's along the depth.
  bool has_sums_order;  // For TF32.
} patch;

void xg_load_squares(xg_kernel *kernel, xg_split_address address, int count, bool transposes,
                     xg_value *out_words) {
  const char *text = xg_arena_printf(
      xg_kernel_arena(kernel), "ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16 %s+%d];", count,
      transposes ? ".trans" : "", count == 4 ? "{$0, $1, $2, $3}, [$4" : "{$0, $1}, [$2",
      address.bytes);
  static const xg_type types[] = {XG_U32, XG_U32, XG_U32, XG_U32};
  xg_emit_assembly(kernel, (xg_assembly){text, count, types, 1, &address.base, true}, out_words);
}

static void load_with_ldmatrix(xg_elemental *emitter, xg_tile tile, patch part,
                               xg_value *out_words) {
  xg_algebra *algebra = emitter->algebra;
  xg_expression down =
      xg_thread_digit(emitter, part.is_left ? XG_SQUARE_ROWS : 2 * XG_SQUARE_ROWS, part.height);
  xg_expression deep =
      xg_thread_digit(emitter, part.is_left ? 2 * XG_SQUARE_ROWS : XG_SQUARE_ROWS, 2);
  xg_expression corner = xg_tile_offset(
      algebra, tile, xg_scale_add(algebra, down, XG_SQUARE_ROWS, part.row),
      xg_scale_add(algebra, deep, xg_fragment_depth(tile.pointer.type) / 2, part.depth));
  xg_split_address address = xg_address_at(
      emitter, tile.pointer,
      xg_scale_add(algebra, xg_thread_digit(emitter, 1, XG_SQUARE_ROWS), tile.pitch, corner));
  xg_load_squares(emitter->kernel, address, 2 * part.height, tile.is_column_major, out_words);
}

static void load_word_by_word(xg_elemental *emitter, xg_tile tile, patch part,
                              xg_value *out_words) {
  xg_algebra *algebra = emitter->algebra;
  xg_expression lane = xg_lane_number(algebra, 2), word = xg_thread_digit(emitter, 1, XG_QUAD);
  xg_expression depths = part.has_sums_order ? xg_scale_add(algebra, word, 2, lane)
                                             : xg_scale_add(algebra, lane, XG_QUAD, word);
  for (int down = 0; down < part.height; down++) {
    xg_expression row = xg_scale_add(algebra, xg_row_of_line(emitter, down), 1, part.row);
    xg_lanes values = xg_load_lanes(
        emitter, tile.pointer,
        xg_tile_offset(algebra, tile, row, xg_scale_add(algebra, depths, 1, part.depth)));
    for (int deep = 0; deep < 2; deep++)
      out_words[part.is_left ? 2 * deep + down : 2 * down + deep] = values.values[deep];
  }
}

static void load_patch(xg_elemental *emitter, xg_tile tile, patch part, xg_value *out_words) {
  bool is_wide = tile.pointer.type == XG_F32;
  if (is_wide && (tile.is_column_major || part.has_sums_order))
    load_word_by_word(emitter, tile, part, out_words);
  else
    load_with_ldmatrix(emitter, tile, part, out_words);
  for (int i = 0; i < 2 * part.height && is_wide; i++)
    out_words[i] = round_to_tf32(emitter->kernel, out_words[i]);
}

enum { MMA_SUMS = 4, MMA_LEFT_WORDS = 4, MMA_RIGHT_WORDS = 2 };

static const char *mma_form(xg_type type) {
  switch (type) {
    case XG_F32: return "m16n8k8.row.col.f32.tf32.tf32";
    case XG_S8: return "m16n8k32.row.col.s32.s8.s8";
    case XG_F16: return "m16n8k16.row.col.f32.f16.f16";
    default: return "m16n8k16.row.col.f32.bf16.bf16";
  }
}

// `operands` holds the sums, which it updates, and then the words that `fragments` names.
static void emit_one_mma(xg_kernel *kernel, const char *form, const char *fragments, int words,
                         xg_value *operands) {
  xg_type sum = operands->type, types[] = {sum, sum, sum, sum};
  const char *text = xg_arena_printf(
      xg_kernel_arena(kernel), "mma.sync.aligned.%s.%s {$0, $1, $2, $3}, %s, {$4, $5, $6, $7};",
      form, xg_type_name(sum), fragments);
  xg_emit_assembly(kernel, (xg_assembly){text, MMA_SUMS, types, MMA_SUMS + words, operands, true},
                   operands);
}

void xg_emit_mma(xg_kernel *kernel, xg_type type, xg_sums sums, int line, int entry,
                 const xg_value *left, const xg_value *right) {
  xg_value operands[MMA_SUMS + MMA_LEFT_WORDS + MMA_RIGHT_WORDS], *words = operands + MMA_SUMS;
  for (int i = 0; i < MMA_SUMS; i++)
    operands[i] = xg_read(kernel, xg_sum_at(sums, line + i / 2, entry + i % 2));
  if (xg_kernel_target(kernel)->architecture < 80) {  // It takes half the depth at a time.
    for (int half = 0; half < 2; half++, left += 2) {
      words[0] = left[0], words[1] = left[1], words[2] = right[half];
      emit_one_mma(kernel, "m16n8k8.row.col.f32.f16.f16", "{$8, $9}, {$10}", 3, operands);
    }
  } else {
    for (int i = 0; i < MMA_LEFT_WORDS; i++) words[i] = left[i];
    for (int i = 0; i < MMA_RIGHT_WORDS; i++) words[MMA_LEFT_WORDS + i] = right[i];
    emit_one_mma(kernel, mma_form(type), "{$8, $9, $10, $11}, {$12, $13}",
                 MMA_LEFT_WORDS + MMA_RIGHT_WORDS, operands);
  }
  for (int i = 0; i < MMA_SUMS; i++)
    xg_write(kernel, xg_sum_at(sums, line + i / 2, entry + i % 2), operands[i]);
}

// One fragment's depth. `left` has four words for every sixteen rows of the sums.
static void multiply_slice(xg_elemental *emitter, xg_sums sums, const xg_value *left, xg_tile right,
                           patch corner) {
  for (int column = 0; column < sums.columns; column += 2 * XG_FRAGMENT_COLUMNS) {
    patch part = corner;
    part.row = xg_affine(emitter->algebra, corner.row, 1, column);
    part.height = column + XG_FRAGMENT_COLUMNS < sums.columns ? 2 : 1;
    xg_value words[4];
    load_patch(emitter, right, part, words);
    for (int row = 0; row < sums.rows; row += XG_FRAGMENT_ROWS)
      for (int word = 0; word < 2 * part.height; word += 2)
        xg_emit_mma(emitter->kernel, right.pointer.type, sums, row / XG_SQUARE_ROWS,
                    column / XG_QUAD + word, &left[row / XG_QUAD], &words[word]);
  }
}

static xg_value *new_words(xg_elemental *emitter, int count) {
  return XG_NEW_ARRAY(emitter->algebra->arena, xg_value, count);
}

static void load_left_slice(xg_elemental *emitter, xg_tile left, xg_expression first_row, int rows,
                            int depth, xg_value *out_words) {
  for (int row = 0; row < rows; row += XG_FRAGMENT_ROWS)
    load_patch(emitter, left,
               (patch){xg_affine(emitter->algebra, first_row, 1, row),
                       xg_number(emitter->algebra, depth), 2, .is_left = true},
               &out_words[row / XG_QUAD]);
}

void xg_multiply_tiles(xg_elemental *emitter, xg_sums sums, xg_tile left, xg_expression first_row,
                       xg_tile right, xg_expression first_column) {
  xg_value *words = new_words(emitter, sums.rows / XG_QUAD);
  for (int depth = 0; depth < left.columns; depth += xg_fragment_depth(left.pointer.type)) {
    load_left_slice(emitter, left, first_row, sums.rows, depth, words);
    multiply_slice(emitter, sums, words, right,
                   (patch){.row = first_column, .depth = xg_number(emitter->algebra, depth)});
  }
}

// The square of sums that is `deep` squares along a line.
static xg_value square_of_sums(xg_kernel *kernel, xg_sums sums, int line, int deep, xg_type type) {
  if (type == XG_F32) return round_to_tf32(kernel, xg_read(kernel, xg_sum_at(sums, line, deep)));
  xg_value pair = xg_rounded_pair(kernel, sums, line, 2 * deep, type), halves[2];
  for (int i = 0; i < 2; i++) halves[i] = xg_pair_element(kernel, pair, i);
  return xg_pack_word(kernel, halves);
}

void xg_multiply_sums(xg_elemental *emitter, xg_sums sums, xg_sums left, xg_tile right,
                      xg_expression first_row) {
  xg_type type = right.pointer.type;
  xg_tile flipped = {right.pointer, right.columns, right.rows, !right.is_column_major, right.pitch};
  xg_value *words = new_words(emitter, sums.rows / XG_QUAD);
  for (int slice = 0; slice < left.columns / xg_fragment_depth(type); slice++) {
    for (int i = 0; i < sums.rows / XG_QUAD; i++) {
      int fragment = i / MMA_LEFT_WORDS, down = i % 2, deep = i / 2 % 2;
      words[i] = square_of_sums(emitter->kernel, left, 2 * fragment + down, 2 * slice + deep, type);
    }
    xg_expression depth =
        xg_affine(emitter->algebra, first_row, 1, (int64_t)slice * xg_fragment_depth(type));
    multiply_slice(emitter, sums, words, flipped,
                   (patch){xg_number(emitter->algebra, 0), depth, .has_sums_order = true});
  }
}
