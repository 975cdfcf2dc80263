// Shows that a tile is unmasked: its masks keep every score, so its code can leave them out.
#include <math.h>

#include "gpu/kernels/attention/prover.h"

// Which choice keeps the score: the one that is not a constant, or of two constants the larger.
// Zero if neither is a constant.
static int score_operand(const xg_instruction *select) {
  double on_true = INFINITY, on_false = INFINITY;
  bool is_filled = xg_is_constant_view(select->operands[1], &on_true);
  is_filled |= xg_is_constant_view(select->operands[2], &on_false);
  if (!is_filled) return 0;
  return on_true > on_false ? 1 : 2;
}

// A select that is reached at several indices is kept only if each of them can be decided.
static void decide_selects(xg_prover *proof, xg_tile_term value, xg_index *visited,
                           xg_unmasked_tile *unmasked) {
  const xg_instruction *instruction = value.instruction;
  if (!xg_has_trait(instruction->opcode, XG_ELEMENTWISE) ||
      (visited[instruction->id].at && xg_index_equal(visited[instruction->id], value.index)) ||
      --proof->budget < 0)
    return;
  visited[instruction->id] = value.index;
  int *kept = &unmasked->kept_operands[instruction->id];
  if (instruction->opcode == XG_OPCODE_SELECT && *kept >= 0 && score_operand(instruction) > 0) {
    xg_value holds =
        xg_emit_always(proof, xg_term_operand(proof, value, 0), score_operand(instruction) == 1);
    *kept = holds.handle ? score_operand(instruction) : -1;
    if (holds.handle) unmasked->holds = xg_both_hold(proof, unmasked->holds, holds);
  }
  for (int i = 0; i < instruction->operand_count; i++)
    decide_selects(proof, xg_term_operand(proof, value, i), visited, unmasked);
}

xg_unmasked_tile xg_emit_unmasked_tile(const xg_attention_block *block, xg_expression column_tile) {
  const xg_attention_config *config = block->config;
  xg_prover proof = xg_new_prover(block, column_tile);
  int count = config->body->instructions.count;
  xg_index *visited = XG_NEW_ARRAY(proof.algebra->arena, xg_index, count);
  xg_unmasked_tile unmasked = {xg_holds_if(&proof, true),
                               XG_NEW_ARRAY(proof.algebra->arena, int, count)};
  // All the folds of a softmax derive from the scores that its first one takes.
  int fold_count = config->kind == XG_SOFTMAX_OVER_KEYS ? 1 : config->fold_count;
  for (int i = 0; i < fold_count; i++)
    decide_selects(&proof, xg_term_of_scores(&proof, config->folds[i].weights), visited, &unmasked);
  if (proof.budget < 0) unmasked.holds = xg_integer(proof.kernel, XG_PRED, false);
  return unmasked;
}

static const xg_instruction *after_selects(const xg_instruction *value,
                                           const xg_unmasked_tile *unmasked) {
  while (unmasked->kept_operands[value->id] > 0)
    value = value->operands[unmasked->kept_operands[value->id]];
  return value;
}

// A mask that is added is zero where it keeps the score.
static bool adds_nothing(const xg_instruction *value, const xg_unmasked_tile *unmasked) {
  while (xg_is_view(value) || xg_is_widening(value)) value = value->operands[0];
  double constant = 1;
  return xg_is_constant_view(after_selects(value, unmasked), &constant) && constant == 0;
}

// With one factor at most, the largest product times the scale is exactly the largest score.
const xg_instruction *xg_strip_scale(const xg_instruction *value, const xg_unmasked_tile *unmasked,
                                     double *out_scale) {
  *out_scale = 1;
  for (;; value = value->operands[0]) {
    value = after_selects(value, unmasked);
    if (value->opcode == XG_OPCODE_ADD && adds_nothing(value->operands[1], unmasked)) continue;
    if (*out_scale != 1 || !xg_is_scaling(value, out_scale)) return value;
  }
}
