// Decides a predicate over a tile, through logic and through masks that are held as numbers.
#include <math.h>

#include "core/passes/toolkit.h"
#include "gpu/kernels/attention/prover.h"

// Instructions visited in one proof. A guess, many times what a causal or banded mask takes.
enum { SEARCH_BUDGET = 2000 };

xg_value xg_both_hold(const xg_prover *proof, xg_value left, xg_value right) {
  return left.handle && right.handle ? xg_and(proof->kernel, left, right) : XG_UNPROVED;
}

xg_value xg_either_holds(const xg_prover *proof, xg_value left, xg_value right) {
  if (!left.handle || !right.handle) return left.handle ? left : right;
  return xg_or(proof->kernel, left, right);
}

xg_value xg_holds_if(const xg_prover *proof, bool holds) {
  return holds ? xg_integer(proof->kernel, XG_PRED, true) : XG_UNPROVED;
}

static xg_tile_term look_through_views(const xg_prover *proof, const xg_instruction *instruction,
                                       xg_index index) {
  for (; xg_is_view(instruction) || xg_is_widening(instruction);
       instruction = instruction->operands[0])
    if (xg_is_view(instruction)) index = xg_view_operand_index(proof->algebra, instruction, index);
  return (xg_tile_term){instruction, index};
}

xg_tile_term xg_term_operand(const xg_prover *proof, xg_tile_term user, int position) {
  return look_through_views(proof, user.instruction->operands[position], user.index);
}

xg_prover xg_new_prover(const xg_attention_block *block, xg_expression column_tile) {
  xg_algebra *algebra = block->emitter->algebra;
  xg_prover proof = {block, block->emitter->kernel, algebra, .budget = SEARCH_BUDGET};
  proof.row = xg_unknown(algebra, block->config->rows, XG_TAG_ROW, NULL);
  proof.column = xg_unknown(algebra, block->config->columns, XG_TAG_COLUMN, NULL);
  proof.first_column = xg_affine(algebra, column_tile, xg_tile_columns(block->config), 0);
  return proof;
}

xg_tile_term xg_term_of_scores(const xg_prover *proof, const xg_instruction *scores) {
  xg_index index =
      xg_index_of_score(proof->algebra, proof->block->batch, proof->row, proof->column);
  return look_through_views(proof, scores, index);
}

static double apply(const xg_instruction *operation, double left, double right) {
  switch (operation->opcode) {
    case XG_OPCODE_SUBTRACT: return left - right;
    case XG_OPCODE_MULTIPLY: return left * right;
    default: return xg_compare_numbers(operation->attributes.comparison.direction, left, right);
  }
}

// Arithmetic is followed only on zeros and ones, where no type rounds it.
static bool is_exact_on(const xg_instruction *operation, double left, double right) {
  bool is_left_bit = left == 0 || left == 1, is_right_bit = right == 0 || right == 1;
  if (operation->opcode == XG_OPCODE_MULTIPLY) return is_left_bit || is_right_bit;
  if (operation->opcode == XG_OPCODE_SUBTRACT) return is_left_bit && is_right_bit && left >= right;
  return !operation->attributes.comparison.total_order;
}

// An operation on one mask and one constant.
static bool match_mask_with_constant(xg_prover *proof, xg_tile_term value,
                                     xg_numeric_mask *out_mask) {
  xg_numeric_mask left, right;
  if (!xg_match_numeric_mask(proof, xg_term_operand(proof, value, 0), &left) ||
      !xg_match_numeric_mask(proof, xg_term_operand(proof, value, 1), &right))
    return false;
  bool is_left_constant = !left.predicate.instruction,
       is_right_constant = !right.predicate.instruction;
  if (is_left_constant == is_right_constant) return false;
  out_mask->predicate = is_left_constant ? right.predicate : left.predicate;
  for (int i = 0; i < 2; i++) {
    if (!is_exact_on(value.instruction, left.values[i], right.values[i])) return false;
    out_mask->values[i] = apply(value.instruction, left.values[i], right.values[i]);
  }
  return true;
}

bool xg_match_numeric_mask(xg_prover *proof, xg_tile_term value, xg_numeric_mask *out_mask) {
  const xg_instruction *instruction = value.instruction;
  xg_opcode opcode = instruction->opcode;
  *out_mask = (xg_numeric_mask){0};
  double *values = out_mask->values;
  if (--proof->budget < 0) return false;
  if (xg_is_constant_view(instruction, &values[0])) {
    values[1] = values[0];
    return fabs(values[0]) <= INT32_MAX || xg_is_float(instruction->shape->type);
  }
  if (opcode == XG_OPCODE_CONVERT) {
    *out_mask = (xg_numeric_mask){xg_term_operand(proof, value, 0), {0, 1}};
    return instruction->operands[0]->shape->type == XG_PRED;
  }
  if (opcode == XG_OPCODE_SELECT) {
    out_mask->predicate = xg_term_operand(proof, value, 0);
    return xg_is_constant_view(instruction->operands[1], &values[1]) &&
           xg_is_constant_view(instruction->operands[2], &values[0]);
  }
  bool is_followed =
      opcode == XG_OPCODE_SUBTRACT || opcode == XG_OPCODE_MULTIPLY || opcode == XG_OPCODE_COMPARE;
  return is_followed && match_mask_with_constant(proof, value, out_mask);
}

xg_value xg_emit_always(xg_prover *proof, xg_tile_term predicate, bool outcome) {
  xg_opcode opcode = predicate.instruction->opcode;
  if (--proof->budget < 0) return XG_UNPROVED;
  xg_numeric_mask mask;
  if (xg_match_numeric_mask(proof, predicate, &mask) && mask.values[0] != mask.values[1])
    return xg_emit_always(proof, mask.predicate, outcome == (mask.values[1] != 0));
  if (opcode == XG_OPCODE_COMPARE) return xg_emit_always_compares(proof, predicate, outcome);
  if (opcode == XG_OPCODE_NOT)
    return xg_emit_always(proof, xg_term_operand(proof, predicate, 0), !outcome);
  if (opcode != XG_OPCODE_AND && opcode != XG_OPCODE_OR) return XG_UNPROVED;
  xg_value left = xg_emit_always(proof, xg_term_operand(proof, predicate, 0), outcome);
  xg_value right = xg_emit_always(proof, xg_term_operand(proof, predicate, 1), outcome);
  bool needs_both = (opcode == XG_OPCODE_AND) == outcome;
  return needs_both ? xg_both_hold(proof, left, right) : xg_either_holds(proof, left, right);
}
