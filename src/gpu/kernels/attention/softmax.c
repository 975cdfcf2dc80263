// Online softmax, after Milakov and Gimelshein: each row keeps its sum and dot relative to a
// *pivot*. To rescale is to make the largest score so far the pivot, and shrink both to match.
//
// That costs as much as the exponentials, so a warp only does it when a score has risen well above
// its pivot. Other tiles take the fast path: if they are also unmasked, a score goes from the
// tensor cores to its exponential by a single multiply-add.
//
// A row whose maximum is still -infinity has no weight yet, so there its exponentials are taken
// relative to zero. If the final maximum is not finite, the results are NaN, as in the plain form.
#include <math.h>

#include "gpu/kernels/attention/block.h"

// Weights of up to exp(5) are far from overflowing f16.
static const double largest_rise = 5;

static xg_value number(xg_kernel *kernel, double value) { return xg_float(kernel, XG_F32, value); }

static xg_value or_zero(xg_kernel *kernel, xg_value maximum) {
  return xg_select(kernel, xg_compare(kernel, XG_EQ, maximum, number(kernel, -INFINITY)),
                   number(kernel, 0), maximum);
}

xg_value xg_emit_rescale_factor(xg_kernel *kernel, xg_value old, xg_value maximum) {
  xg_value drop = xg_subtract(kernel, old, or_zero(kernel, maximum));
  return xg_emit_power_of_two(kernel, xg_multiply(kernel, drop, number(kernel, M_LOG2E)));
}

static void raise_maximum(const xg_attention_block *block, int line, xg_value score) {
  xg_kernel *kernel = block->emitter->kernel;
  xg_variable maximum = block->by_line[XG_SOFTMAX_MAXIMUM][line];
  xg_write(kernel, maximum, xg_maximum(kernel, xg_read(kernel, maximum), score));
}

// Gives the four threads of a line one maximum, and makes it the pivot. Returns the rescale factor.
static xg_value move_pivot(const xg_attention_block *block, int line) {
  xg_kernel *kernel = block->emitter->kernel;
  xg_variable maximum = block->by_line[XG_SOFTMAX_MAXIMUM][line];
  xg_value old = xg_read(kernel, block->pivots[line]);
  xg_value risen = xg_fold_quad(kernel, XG_OPCODE_MAXIMUM, xg_read(kernel, maximum));
  xg_write(kernel, maximum, risen);
  xg_write(kernel, block->pivots[line], risen);
  xg_value rescale_factor = xg_emit_rescale_factor(kernel, old, risen);
  xg_variable sum = block->by_line[XG_SOFTMAX_SUM][line];
  xg_write(kernel, sum, xg_multiply(kernel, xg_read(kernel, sum), rescale_factor));
  return rescale_factor;
}

// Also subtracts the pivot from the scores, which is exact for the largest, however large.
static void rescale(const xg_attention_block *block, xg_expression column_tile, xg_sums scores) {
  xg_kernel *kernel = block->emitter->kernel;
  xg_fill_overhang(block, column_tile, scores, -INFINITY);
  if (block->deferred) xg_write(kernel, block->deferred->is_due, xg_integer(kernel, XG_PRED, true));
  for (int line = 0; line < xg_line_count(scores); line++) {
    raise_maximum(block, line, xg_fold_entries(kernel, XG_OPCODE_MAXIMUM, scores, line));
    xg_value rescale_factor = move_pivot(block, line);
    if (block->deferred)
      xg_write(kernel, block->deferred->factors[line], rescale_factor);
    else if (xg_has_dot(block->config))
      xg_combine_line(kernel, XG_OPCODE_MULTIPLY, block->dots[XG_SOFTMAX_DOT], line,
                      rescale_factor);
    xg_combine_line(kernel, XG_OPCODE_SUBTRACT, scores, line,
                    or_zero(kernel, xg_read(kernel, block->pivots[line])));
  }
}

// Each weight is 2 ^ (value * factor + offset), for what the first product's sums then hold.
typedef struct {
  xg_variable factor, offsets[XG_MAX_LINES];
} exponents;

static xg_value emit_stays_near_pivot(const xg_attention_block *block, int line, xg_value peak) {
  xg_kernel *kernel = block->emitter->kernel;
  xg_value pivot = xg_read(kernel, block->pivots[line]);
  xg_value is_near =
      xg_compare(kernel, XG_LE, peak, xg_add(kernel, pivot, number(kernel, largest_rise)));
  return xg_and(kernel, is_near, xg_emit_is_moderate(kernel, pivot));
}

static void rescale_unless_fast(const xg_attention_block *block, xg_expression column_tile,
                                const xg_sums *products, const exponents *out_form) {
  xg_kernel *kernel = block->emitter->kernel;
  const xg_attention_config *config = block->config;
  xg_unmasked_tile unmasked = xg_emit_unmasked_tile(block, column_tile);
  double scale = 1;
  bool is_bare = xg_strip_scale(config->folds[XG_SOFTMAX_MAXIMUM].weights, &unmasked, &scale) ==
                 config->products[0].instruction;
  xg_value is_fast =
      xg_emit_is_within(block->emitter, column_tile, config->columns / xg_tile_columns(config))
          .values[0];
  if (is_bare) {
    is_fast = xg_and(kernel, is_fast, unmasked.holds);
  } else {
    xg_emit_weights(block, column_tile, products, NULL, 1, products);
    scale = 1;
  }
  xg_value peaks[XG_MAX_LINES];
  for (int line = 0; line < xg_lines_of(config); line++) {
    peaks[line] = xg_multiply(kernel, xg_fold_entries(kernel, XG_OPCODE_MAXIMUM, products[0], line),
                              number(kernel, scale));
    is_fast = xg_and(kernel, is_fast, emit_stays_near_pivot(block, line, peaks[line]));
  }
  XG_IF(kernel, xg_compare_integer(kernel, XG_EQ, xg_ballot(kernel, xg_not(kernel, is_fast)), 0)) {
    xg_write(kernel, out_form->factor, number(kernel, scale * M_LOG2E));
    for (int line = 0; line < xg_lines_of(config); line++) {
      raise_maximum(block, line, peaks[line]);
      xg_write(kernel, out_form->offsets[line],
               xg_multiply(kernel, xg_read(kernel, block->pivots[line]), number(kernel, -M_LOG2E)));
    }
    xg_else(kernel);
    if (is_bare) xg_emit_weights(block, column_tile, products, NULL, 1, products);
    rescale(block, column_tile, products[0]);
  }
}

static void exponentiate(const xg_attention_block *block, xg_sums scores, const exponents *form) {
  xg_kernel *kernel = block->emitter->kernel;
  xg_value factor = xg_read(kernel, form->factor);
  for (int line = 0; line < xg_line_count(scores); line++) {
    xg_value offset = xg_read(kernel, form->offsets[line]);
    for (int entry = 0; entry < xg_entry_count(scores); entry++) {
      xg_variable score = xg_sum_at(scores, line, entry);
      xg_value exponent = xg_fused_multiply_add(kernel, xg_read(kernel, score), factor, offset);
      xg_write(kernel, score, xg_emit_power_of_two(kernel, exponent));
    }
    xg_variable sum = block->by_line[XG_SOFTMAX_SUM][line];
    xg_value added = xg_fold_entries(kernel, XG_OPCODE_ADD, scores, line);
    xg_write(kernel, sum, xg_add(kernel, xg_read(kernel, sum), added));
  }
}

void xg_advance_softmax(const xg_attention_block *block, xg_expression column_tile,
                        const xg_sums *products) {
  xg_kernel *kernel = block->emitter->kernel;
  const xg_attention_config *config = block->config;
  exponents form = {.factor = xg_declare(kernel, number(kernel, M_LOG2E))};
  for (int line = 0; line < xg_lines_of(config); line++)
    form.offsets[line] = xg_declare(kernel, number(kernel, 0));
  if (xg_has_fast_path(config)) {
    rescale_unless_fast(block, column_tile, products, &form);
  } else {
    xg_emit_weights(block, column_tile, products, NULL, 1, products);
    rescale(block, column_tile, products[0]);
  }
  exponentiate(block, products[0], &form);
}

// x - x is zero for a finite x, and otherwise NaN.
static xg_value nan_unless_finite(xg_kernel *kernel, xg_value maximum, xg_value value) {
  return xg_add(kernel, value, xg_subtract(kernel, maximum, maximum));
}

static xg_value emit_final_factor(xg_kernel *kernel, const xg_attention_config *config,
                                  xg_value maximum, xg_value sum) {
  const xg_instruction *step = config->folds[XG_SOFTMAX_DOT].result;
  while (step->operand_count == 1) step = step->operands[0];
  if (step->opcode == XG_OPCODE_DOT) return nan_unless_finite(kernel, maximum, number(kernel, 1));
  if (step->opcode == XG_OPCODE_DIVIDE) return xg_emit_reciprocal(kernel, sum);
  xg_value logsumexp = xg_add(kernel, maximum, xg_call_math(kernel, "log", 1, &sum));
  xg_value drop = xg_subtract(kernel, maximum, logsumexp);
  return xg_call_math(kernel, "exp", 1, &drop);
}

static bool is_gated(const xg_attention_config *config, int fold) {
  const xg_instruction *step = config->folds[fold].weights;
  while (step != config->exponential && step->opcode != XG_OPCODE_SELECT) step = step->operands[0];
  return step != config->exponential;
}

// Where the maximum is not finite, the fold is NaN unless its gates drop every weight. That is
// rare, so one thread may walk the whole row.
static xg_value emit_gated_remains(const xg_attention_block *block, int fold, xg_expression row,
                                   xg_value is_finite) {
  xg_kernel *kernel = block->emitter->kernel;
  int64_t columns = block->config->columns;
  xg_variable remains = xg_declare(kernel, number(kernel, 0));
  xg_value end = xg_select(kernel, is_finite, xg_s32(kernel, 0), xg_s32(kernel, columns));
  XG_FOR(kernel, column, xg_s32(kernel, 0), end, 1) {
    xg_keep_rolled(kernel);
    xg_index index = xg_index_of_score(block->emitter->algebra, block->batch, row,
                                       xg_bind(block->emitter, column, columns));
    xg_value weight = xg_weigh_exponential(block, fold, index, number(kernel, NAN));
    xg_write(kernel, remains, xg_add(kernel, xg_read(kernel, remains), weight));
  }
  return xg_read(kernel, remains);
}

xg_row_ending xg_end_row(const xg_attention_block *block, xg_expression row, xg_value maximum,
                         xg_value sum) {
  xg_kernel *kernel = block->emitter->kernel;
  const xg_attention_config *config = block->config;
  xg_row_ending ending = {.sum = nan_unless_finite(kernel, maximum, sum)};
  xg_value is_finite = xg_compare(kernel, XG_LT, xg_apply(kernel, XG_PRIMITIVE_ABS, maximum),
                                  number(kernel, INFINITY));
  if (xg_has_dot(config)) ending.factor = emit_final_factor(kernel, config, maximum, ending.sum);
  if (xg_has_dot(config) && is_gated(config, XG_SOFTMAX_DOT)) {
    ending.is_finite = is_finite;
    ending.filling = emit_gated_remains(block, XG_SOFTMAX_DOT, row, is_finite);
  }
  if (is_gated(config, XG_SOFTMAX_SUM))
    ending.sum = xg_select(kernel, is_finite, sum,
                           emit_gated_remains(block, XG_SOFTMAX_SUM, row, is_finite));
  return ending;
}

xg_value xg_end_dot(xg_kernel *kernel, xg_row_ending ending, xg_value running) {
  xg_value dot = xg_multiply(kernel, running, ending.factor);
  return ending.filling.handle ? xg_select(kernel, ending.is_finite, dot, ending.filling) : dot;
}

void xg_finish_softmax(const xg_attention_block *block) {
  xg_kernel *kernel = block->emitter->kernel;
  const xg_attention_config *config = block->config;
  for (int line = 0; line < xg_lines_of(config); line++) {
    xg_value rescale_factor =
        xg_has_fast_path(config) ? move_pivot(block, line) : number(kernel, 1);
    xg_variable sum = block->by_line[XG_SOFTMAX_SUM][line];
    xg_value maximum = xg_read(kernel, block->by_line[XG_SOFTMAX_MAXIMUM][line]);
    xg_row_ending ending =
        xg_end_row(block, xg_row_of_thread(block, line), maximum, xg_read(kernel, sum));
    xg_write(kernel, sum, ending.sum);
    if (!xg_has_dot(config)) continue;
    ending.factor = xg_multiply(kernel, rescale_factor, ending.factor);
    for (int entry = 0; entry < xg_entry_count(block->dots[XG_SOFTMAX_DOT]); entry++) {
      xg_variable dot = xg_sum_at(block->dots[XG_SOFTMAX_DOT], line, entry);
      xg_write(kernel, dot, xg_end_dot(kernel, ending, xg_read(kernel, dot)));
    }
  }
}
