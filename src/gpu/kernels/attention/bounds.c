// Decides comparisons of integers over a tile, by interval arithmetic. It follows what is affine in
// iotas and in values that the whole tile shares, such as a length for each batch.
#include <math.h>

#include "gpu/kernels/attention/prover.h"

// Larger than any stride of positions in a mask, and small enough that bounds stay within s64.
enum { MAX_FACTOR = 1 << 20 };

static bool varies_along(xg_index index, uint64_t tags) {
  return (xg_index_tags(index) & tags) != 0;
}

// Inclusive, and NULL where there are none. They are true only if nothing wrapped around.
typedef struct {
  xg_expression low, high;
  xg_value is_exact;
} bounds;

static bool never_decreases(xg_expression value) {
  for (int i = 0; i < value->term_count; i++) {
    const xg_atom *atom = value->terms[i].atom;
    if (!(atom->tags & (XG_TAG_ROW | XG_TAG_COLUMN))) continue;
    bool rises = atom->kind == XG_ATOM_UNKNOWN ||
                 (atom->kind == XG_ATOM_QUOTIENT && never_decreases(atom->operand));
    if (!rises || value->terms[i].factor < 0) return false;
  }
  return true;
}

// The least or the largest that an index can be in the tile.
static xg_expression at_corner(const xg_prover *proof, xg_expression value, bool is_last) {
  xg_algebra *algebra = proof->algebra;
  const xg_attention_config *config = proof->block->config;
  if (!never_decreases(value)) return xg_number(algebra, is_last ? value->high : value->low);
  if (value->tags & XG_TAG_ROW)
    value = xg_substitute(algebra, value, proof->row,
                          xg_affine(algebra, proof->block->proved_row, 1,
                                    is_last ? proof->block->proved_rows - 1 : 0));
  if (value->tags & XG_TAG_COLUMN)
    value = xg_substitute(
        algebra, value, proof->column,
        xg_affine(algebra, proof->first_column, 1, is_last ? xg_tile_columns(config) - 1 : 0));
  return value;
}

static bounds exactly(const xg_prover *proof, xg_expression value) {
  return (bounds){value, value, xg_holds_if(proof, true)};
}

// Expressions bind only non-negative values, so an s32 is moved up and back down.
static bounds bounds_of_shared_value(const xg_prover *proof, xg_tile_term value) {
  xg_value wide =
      xg_cast(proof->kernel,
              xg_side_value_at(proof->block, value.instruction, value.index).values[0], XG_S64);
  xg_expression shifted =
      xg_bind(proof->block->emitter, xg_add_integer(proof->kernel, wide, -(int64_t)INT32_MIN),
              (int64_t)1 << 32);
  return exactly(proof, xg_affine(proof->algebra, shifted, 1, INT32_MIN));
}

// value * factor + addend
static bounds combine(const xg_prover *proof, bounds value, int64_t factor, bounds addend) {
  if (!value.low || !addend.low) return (bounds){0};
  return (bounds){
      xg_scale_add(proof->algebra, factor < 0 ? value.high : value.low, factor, addend.low),
      xg_scale_add(proof->algebra, factor < 0 ? value.low : value.high, factor, addend.high),
      xg_both_hold(proof, value.is_exact, addend.is_exact)};
}

static xg_value emit_is_negative(const xg_prover *proof, xg_expression value) {
  if (value->high < 0 || value->low >= 0) return xg_holds_if(proof, value->high < 0);
  xg_type type = value->low >= INT32_MIN && value->high <= INT32_MAX ? XG_S32 : XG_S64;
  return xg_compare_integer(proof->kernel, XG_LT,
                            xg_materialize(proof->block->emitter, value, 0, type), 0);
}

static xg_value emit_is_below(const xg_prover *proof, xg_expression value, int64_t limit) {
  return emit_is_negative(proof, xg_affine(proof->algebra, value, 1, -limit));
}

static xg_value emit_is_above(const xg_prover *proof, xg_expression value, int64_t limit) {
  return emit_is_negative(proof, xg_affine(proof->algebra, value, -1, limit));
}

// The bounds are exact only while they lie within s32. Those that could come near overflowing our
// own arithmetic are given up.
static bounds unless_wrapped(const xg_prover *proof, bounds value) {
  const int64_t largest = INT64_MAX / MAX_FACTOR / 4;
  if (!value.low || value.low->low < -largest || value.high->high > largest) return (bounds){0};
  value.is_exact =
      xg_both_hold(proof, value.is_exact, emit_is_above(proof, value.low, (int64_t)INT32_MIN - 1));
  value.is_exact =
      xg_both_hold(proof, value.is_exact, emit_is_below(proof, value.high, (int64_t)INT32_MAX + 1));
  return value;
}

static bounds bounds_of(xg_prover *proof, xg_tile_term value) {
  const xg_instruction *instruction = value.instruction;
  xg_type type = instruction->shape->type;
  bounds zero = exactly(proof, xg_number(proof->algebra, 0));
  double number = 0;
  if (--proof->budget < 0 || (type != XG_S32 && type != XG_S64)) return (bounds){0};
  if (xg_is_constant_view(instruction, &number) && fabs(number) <= INT32_MAX)
    return exactly(proof, xg_number(proof->algebra, (int64_t)number));
  if (instruction->opcode == XG_OPCODE_IOTA) {
    xg_expression position = value.index.at[instruction->dimensions.items[0]];
    xg_expression low = at_corner(proof, position, false);
    return unless_wrapped(proof, (bounds){low, at_corner(proof, position, true), zero.is_exact});
  }
  if (type == XG_S32 && !varies_along(value.index, XG_TAG_ROW | XG_TAG_COLUMN))
    return bounds_of_shared_value(proof, value);
  if (instruction->opcode == XG_OPCODE_CONVERT)
    return bounds_of(proof, xg_term_operand(proof, value, 0));
  if (instruction->opcode == XG_OPCODE_ADD || instruction->opcode == XG_OPCODE_SUBTRACT) {
    bounds left = bounds_of(proof, xg_term_operand(proof, value, 0));
    bounds right = bounds_of(proof, xg_term_operand(proof, value, 1));
    return unless_wrapped(
        proof, combine(proof, right, instruction->opcode == XG_OPCODE_ADD ? 1 : -1, left));
  }
  if (instruction->opcode != XG_OPCODE_MULTIPLY ||
      !xg_is_constant_view(instruction->operands[1], &number) || fabs(number) > MAX_FACTOR)
    return (bounds){0};
  return unless_wrapped(proof, combine(proof, bounds_of(proof, xg_term_operand(proof, value, 0)),
                                       (int64_t)number, zero));
}

xg_value xg_emit_always_compares(xg_prover *proof, xg_tile_term compare, bool outcome) {
  static const xg_direction opposites[] = {[XG_EQ] = XG_NE, [XG_NE] = XG_EQ, [XG_LT] = XG_GE,
                                           [XG_LE] = XG_GT, [XG_GT] = XG_LE, [XG_GE] = XG_LT};
  bounds left = bounds_of(proof, xg_term_operand(proof, compare, 0));
  bounds difference =
      combine(proof, bounds_of(proof, xg_term_operand(proof, compare, 1)), -1, left);
  xg_direction direction = compare.instruction->attributes.comparison.direction;
  if (!outcome) direction = opposites[direction];
  if (!difference.low || direction == XG_EQ) return XG_UNPROVED;
  xg_value holds = XG_UNPROVED;
  if (direction != XG_GT && direction != XG_GE)
    holds = emit_is_below(proof, difference.high, direction == XG_LE);
  if (direction != XG_LT && direction != XG_LE)
    holds =
        xg_either_holds(proof, holds, emit_is_above(proof, difference.low, -(direction == XG_GE)));
  return xg_both_hold(proof, holds, difference.is_exact);
}
