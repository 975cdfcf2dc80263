// Shows that a tile adds nothing to any fold: its scores are *masked*, which is far below any that
// count, and so its weights are zero.
#include <math.h>

#include "gpu/kernels/attention/prover.h"

// A score is masked if it is replaced by at most the first of these: exp of half of that is zero in
// f32. A term that is added to a score has to outweigh it, and be at most the second: a hundred
// times the largest safe maximum of skipping.c, and within the -1e9 that programs commonly add.
static const double replacing_ceiling = -1e3, added_ceiling = -1e8;

// Whether a select has a property, given whether each of its choices has.
static xg_value emit_for_select(xg_prover *proof, xg_tile_term select, xg_value on_true,
                                xg_value on_false) {
  xg_value holds = xg_both_hold(proof, on_true, on_false);
  for (int outcome = 0; outcome < 2; outcome++) {
    xg_value choice = outcome ? on_true : on_false;
    if (!choice.handle) continue;
    xg_value is_chosen = xg_emit_always(proof, xg_term_operand(proof, select, 0), outcome);
    holds = xg_either_holds(proof, holds, xg_both_hold(proof, is_chosen, choice));
  }
  return holds;
}

// Whether all values are masked: at most `ceiling`, but for the scores that were added to it.
typedef struct {
  xg_value holds;
  double ceiling;
} upper_bound;

static const upper_bound not_low = {{0}, -INFINITY};

static upper_bound at_most(upper_bound value, double ceiling) {
  return value.holds.handle && value.ceiling <= ceiling ? value : not_low;
}

static upper_bound emit_is_low(xg_prover *proof, xg_tile_term value) {
  const xg_instruction *instruction = value.instruction;
  double number = 0;
  if (--proof->budget < 0) return not_low;
  if (xg_is_constant_view(instruction, &number))
    return at_most((upper_bound){xg_holds_if(proof, true), number}, replacing_ceiling);
  xg_numeric_mask mask;
  if (xg_match_numeric_mask(proof, value, &mask)) {
    bool lower = mask.values[1] < mask.values[0];
    return at_most((upper_bound){xg_emit_always(proof, mask.predicate, lower), mask.values[lower]},
                   replacing_ceiling);
  }
  if (instruction->opcode == XG_OPCODE_SELECT) {
    upper_bound on_true = emit_is_low(proof, xg_term_operand(proof, value, 1));
    upper_bound on_false = emit_is_low(proof, xg_term_operand(proof, value, 2));
    return at_most((upper_bound){emit_for_select(proof, value, on_true.holds, on_false.holds),
                                 fmax(on_true.ceiling, on_false.ceiling)},
                   replacing_ceiling);
  }
  if (instruction->opcode == XG_OPCODE_ADD) {
    upper_bound left = at_most(emit_is_low(proof, xg_term_operand(proof, value, 0)), added_ceiling);
    upper_bound right =
        at_most(emit_is_low(proof, xg_term_operand(proof, value, 1)), added_ceiling);
    return (upper_bound){xg_either_holds(proof, left.holds, right.holds),
                         fmax(left.ceiling, right.ceiling)};
  }
  if (instruction->opcode != XG_OPCODE_MULTIPLY ||
      !xg_is_constant_view(instruction->operands[1], &number) || !(number > 0))
    return not_low;
  upper_bound factor = emit_is_low(proof, xg_term_operand(proof, value, 0));
  return at_most((upper_bound){factor.holds, factor.ceiling * number}, replacing_ceiling);
}

// Given that the scores are masked and the maxima safe, so that the exponential is zero.
static xg_value emit_vanishes(xg_prover *proof, xg_tile_term value) {
  double number = 0;
  if (--proof->budget < 0) return XG_UNPROVED;
  if (xg_is_constant_view(value.instruction, &number)) return xg_holds_if(proof, number == 0);
  switch (value.instruction->opcode) {
    case XG_OPCODE_EXPONENTIAL:
      return xg_holds_if(proof, value.instruction == proof->block->config->exponential);
    case XG_OPCODE_DIVIDE:
    case XG_OPCODE_NEGATE: return emit_vanishes(proof, xg_term_operand(proof, value, 0));
    case XG_OPCODE_ADD:
    case XG_OPCODE_MULTIPLY:
    case XG_OPCODE_SELECT:
    case XG_OPCODE_SUBTRACT: break;
    default: return XG_UNPROVED;
  }
  int last = value.instruction->operand_count - 1;
  xg_value left = emit_vanishes(proof, xg_term_operand(proof, value, last - 1));
  xg_value right = emit_vanishes(proof, xg_term_operand(proof, value, last));
  if (value.instruction->opcode == XG_OPCODE_SELECT)
    return emit_for_select(proof, value, left, right);
  if (value.instruction->opcode == XG_OPCODE_MULTIPLY) return xg_either_holds(proof, left, right);
  return xg_both_hold(proof, left, right);
}

// Zero weights alone would not do: in a row with no real score they may be divided by zero.
xg_masking xg_emit_masking(const xg_attention_block *block, xg_expression column_tile) {
  const xg_attention_config *config = block->config;
  if (!config->exponential) return (xg_masking){XG_UNPROVED, -INFINITY};
  xg_prover proof = xg_new_prover(block, column_tile);
  upper_bound low =
      emit_is_low(&proof, xg_term_of_scores(&proof, config->exponential->operands[0]->operands[0]));
  for (int i = 0; i < config->fold_count && config->kind != XG_SOFTMAX_OVER_KEYS; i++) {
    xg_value is_zero = emit_vanishes(&proof, xg_term_of_scores(&proof, config->folds[i].weights));
    low.holds =
        xg_is_maximum_fold(config, i) ? XG_UNPROVED : xg_both_hold(&proof, low.holds, is_zero);
  }
  return (xg_masking){low.holds, low.ceiling / 2};
}
