// Evaluates the elementwise part of a hero's body on the sums that a thread holds, two neighbouring
// columns at a time. Parameters come from the elemental emitter, which shares their loads.
#include <math.h>

#include "gpu/kernels/attention/block.h"

typedef struct {
  xg_index index;
  xg_lanes value;
} known_value;

typedef struct {
  const xg_attention_block *block;
  const xg_unmasked_tile *unmasked;
  known_value *known;  // By id: the last that was computed. Products are put here beforehand.
} evaluator;

// Scaling a maximum of this size rounds off no more than computing its score did.
static const double moderate_maximum = 4096;

static evaluator new_evaluator(const xg_attention_block *block, const xg_unmasked_tile *unmasked) {
  return (evaluator){block, unmasked,
                     XG_NEW_ARRAY(block->emitter->algebra->arena, known_value,
                                  block->config->body->instructions.count)};
}

xg_value xg_emit_power_of_two(xg_kernel *kernel, xg_value exponent) {
  return xg_emit_instruction(kernel, "ex2.approx.ftz.f32", XG_F32, 1, &exponent);
}

xg_value xg_emit_is_moderate(xg_kernel *kernel, xg_value maximum) {
  return xg_compare(kernel, XG_LT, xg_apply(kernel, XG_PRIMITIVE_ABS, maximum),
                    xg_float(kernel, XG_F32, moderate_maximum));
}

static xg_lanes emit_iota(xg_elemental *emitter, xg_type type, xg_expression position) {
  xg_value *values = NULL;
  xg_lanes lanes = xg_new_lanes(emitter, xg_resolve(emitter->algebra, position)->lanes, &values);
  for (int i = 0; i < lanes.count; i++)
    values[i] = xg_emit_convert(
        emitter->kernel, xg_materialize(emitter, position, i, xg_index_type(position->high)), type);
  return lanes;
}

static xg_lanes value_at(const evaluator *state, const xg_instruction *instruction, xg_index index);

// exp(score - maximum)
static xg_lanes emit_exponential(const evaluator *state, const xg_instruction *difference,
                                 xg_index index) {
  xg_kernel *kernel = state->block->emitter->kernel;
  const xg_instruction *maximum = difference->operands[1];
  const xg_attention_config *config = state->block->config;
  bool is_fast = state->unmasked && maximum == config->maximum &&
                 !xg_keeps_softmax_exact(xg_kernel_target(kernel), config->type);
  double scale = 1;
  xg_lanes scores = value_at(
      state,
      is_fast ? xg_strip_scale(difference->operands[0], state->unmasked, &scale) : difference,
      index);
  xg_lanes maxima = value_at(state, maximum, index);
  xg_value *values = NULL, factor = xg_float(kernel, XG_F32, scale * M_LOG2E);
  xg_lanes lanes =
      xg_new_lanes(state->block->emitter, (int)xg_max(scores.count, maxima.count), &values);
  for (int i = 0; i < lanes.count; i++) {
    xg_value offset =
        is_fast ? xg_multiply(kernel, xg_lane(maxima, i), xg_float(kernel, XG_F32, -M_LOG2E))
                : xg_float(kernel, XG_F32, 0);
    values[i] = xg_emit_power_of_two(
        kernel, xg_fused_multiply_add(kernel, xg_lane(scores, i), factor, offset));
  }
  return lanes;
}

// Only the operands' opcodes decide on this, so every launch rounds a score alike.
static int find_contracted_operand(const xg_instruction *sum) {
  for (int i = 0; i < 2 && sum->opcode == XG_OPCODE_ADD && sum->shape->type == XG_F32; i++)
    if (sum->operands[i]->opcode == XG_OPCODE_MULTIPLY) return i;
  return -1;
}

// Within two ulp, like the exponentials. An exact quotient calls a subroutine for each score.
static xg_lanes emit_quotients(xg_elemental *emitter, xg_lanes dividends, xg_lanes divisors) {
  xg_value *values = NULL;
  xg_lanes lanes = xg_new_lanes(emitter, (int)xg_max(dividends.count, divisors.count), &values);
  for (int i = 0; i < lanes.count; i++)
    values[i] = xg_emit_instruction(emitter->kernel, "div.full.f32", XG_F32, 2,
                                    (xg_value[]){xg_lane(dividends, i), xg_lane(divisors, i)});
  return lanes;
}

static bool is_bit_test(const xg_instruction *instruction) {
  double right = 1;
  return instruction->opcode == XG_OPCODE_COMPARE &&
         instruction->attributes.comparison.direction == XG_NE &&
         instruction->operands[0]->opcode == XG_OPCODE_AND &&
         instruction->operands[0]->shape->type == XG_U32 &&
         xg_is_constant_view(instruction->operands[1], &right) && right == 0;
}

// LLVM would shift each bit down before it tests it. ptxas takes seven of these in one instruction.
static xg_lanes emit_bit_tests(xg_elemental *emitter, xg_lanes bits) {
  xg_value *values = NULL;
  xg_lanes lanes = xg_new_lanes(emitter, bits.count, &values);
  for (int i = 0; i < lanes.count; i++)
    xg_emit_assembly(
        emitter->kernel,
        (xg_assembly){"setp.ne.b32 $0, $1, 0;", 1, (xg_type[]){XG_PRED}, 1, &bits.values[i], false},
        &values[i]);
  return lanes;
}

static xg_lanes compute(const evaluator *state, const xg_instruction *instruction, xg_index index) {
  xg_elemental *emitter = state->block->emitter;
  switch (instruction->opcode) {
    case XG_OPCODE_PARAMETER:
      return xg_value_at(
          emitter, state->block->config->hero->operands[instruction->attributes.number], index);
    case XG_OPCODE_CONSTANT:
      return xg_uniform(emitter, xg_constant(emitter->kernel, instruction->attributes.literal, 0));
    case XG_OPCODE_IOTA:
      return emit_iota(emitter, instruction->shape->type,
                       index.at[instruction->dimensions.items[0]]);
    default: break;
  }
  if (xg_is_view(instruction))
    return value_at(state, instruction->operands[0],
                    xg_view_operand_index(emitter->algebra, instruction, index));
  int kept = state->unmasked ? state->unmasked->kept_operands[instruction->id] : 0;
  if (kept > 0) return value_at(state, instruction->operands[kept], index);
  if (xg_is_shifted_exponential(instruction))
    return emit_exponential(state, instruction->operands[0], index);
  if (is_bit_test(instruction))
    return emit_bit_tests(emitter, value_at(state, instruction->operands[0], index));
  xg_lanes operands[XG_MAX_ELEMENTWISE_OPERANDS] = {0};
  int contracted = find_contracted_operand(instruction);
  if (contracted >= 0) {
    for (int i = 0; i < 2; i++)
      operands[i] = value_at(state, instruction->operands[contracted]->operands[i], index);
    operands[2] = value_at(state, instruction->operands[!contracted], index);
    return xg_emit_multiply_add(emitter->kernel, operands[0], operands[1], operands[2], false,
                                false);
  }
  for (int i = 0; i < instruction->operand_count; i++)
    operands[i] = value_at(state, instruction->operands[i], index);
  if (instruction->opcode == XG_OPCODE_DIVIDE && instruction->shape->type == XG_F32 &&
      xg_same_dimensions(instruction->shape, state->block->config->products[0].instruction->shape))
    return emit_quotients(emitter, operands[0], operands[1]);
  return xg_emit_elementwise(emitter->kernel, instruction, operands);
}

static xg_lanes value_at(const evaluator *state, const xg_instruction *instruction,
                         xg_index index) {
  known_value *known = &state->known[instruction->id];
  if (known->value.count == 0 || !xg_index_equal(known->index, index))
    *known = (known_value){index, compute(state, instruction, index)};
  return known->value;
}

xg_lanes xg_side_value_at(const xg_attention_block *block, const xg_instruction *instruction,
                          xg_index index) {
  evaluator state = new_evaluator(block, NULL);
  return value_at(&state, instruction, index);
}

static xg_expression columns_of(const xg_attention_block *block, xg_expression column_tile,
                                int entry) {
  xg_algebra *algebra = block->emitter->algebra;
  return xg_scale_add(
      algebra, column_tile, xg_tile_columns(block->config),
      xg_scale_add(algebra, block->warp_column, 1, xg_columns_of_entries(block->emitter, entry)));
}

xg_expression xg_row_of_thread(const xg_attention_block *block, int line) {
  xg_algebra *algebra = block->emitter->algebra;
  xg_expression row =
      xg_scale_add(algebra, block->warp_row, 1, xg_row_of_line(block->emitter, line));
  return xg_clamp_below(algebra, xg_scale_add(algebra, block->first_row, 1, row),
                        block->config->rows);
}

// Past the edges it repeats the last row or column, whose scores are then ignored.
static xg_index index_of(const xg_attention_block *block, xg_expression column_tile, int line,
                         int entry) {
  xg_algebra *algebra = block->emitter->algebra;
  xg_expression row = xg_row_of_thread(block, line);
  xg_expression columns =
      xg_clamp_lanes(algebra, columns_of(block, column_tile, entry), block->config->columns);
  return xg_index_of_score(algebra, block->batch, row, columns);
}

void xg_preload_vectors(const xg_attention_block *block, xg_expression column_tile) {
  const xg_attention_config *config = block->config;
  const xg_attention_vectors *vectors = column_tile ? &config->along_columns : &config->along_rows;
  int steps = column_tile ? config->warp_columns / XG_FRAGMENT_COLUMNS : xg_lines_of(config);
  for (int i = 0; i < vectors->count; i++)
    for (int step = 0; step < steps; step++)
      xg_side_value_at(block, vectors->items[i],
                       column_tile
                           ? index_of(block, column_tile, 0, 2 * step)
                           : index_of(block, xg_number(block->emitter->algebra, 0), step, 0));
}

static xg_lanes read_pair(xg_elemental *emitter, xg_sums sums, int line, int entry) {
  xg_value *values = NULL;
  xg_lanes lanes = xg_new_lanes(emitter, 2, &values);
  for (int i = 0; i < 2; i++)
    values[i] = xg_read(emitter->kernel, xg_sum_at(sums, line, entry + i));
  return lanes;
}

// At the parameter, so that other views of it find the value too.
static void provide_parameter(const evaluator *state, const xg_instruction *view, xg_index index,
                              xg_lanes value) {
  for (; view->operand_count > 0; view = view->operands[0])
    index = xg_view_operand_index(state->block->emitter->algebra, view, index);
  state->known[view->id] = (known_value){index, value};
}

// Arrays of the body, and the sums that hold a tile of each.
typedef struct {
  int count;
  const xg_instruction *arrays[XG_MAX_FOLDS];
  const xg_sums *sums;
} held_arrays;

static void evaluate_tile(const xg_attention_block *block, xg_expression column_tile,
                          const xg_unmasked_tile *unmasked, held_arrays given, held_arrays wanted) {
  const xg_attention_config *config = block->config;
  int staged_count = block->staged_vectors ? config->along_columns.count : 0;
  for (int entry = 0; entry < xg_entry_count(given.sums[0]); entry += 2) {
    xg_lanes staged[XG_MAX_VECTORS];
    for (int i = 0; i < staged_count; i++)
      staged[i] = xg_load_lanes(block->emitter, block->staged_vectors[i],
                                xg_columns_of_entries(block->emitter, entry));
    for (int line = 0; line < xg_line_count(given.sums[0]); line++) {
      evaluator state = new_evaluator(block, unmasked);
      xg_index index = index_of(block, column_tile, line, entry);
      for (int i = 0; i < given.count; i++)
        state.known[given.arrays[i]->id] =
            (known_value){index, read_pair(block->emitter, given.sums[i], line, entry)};
      for (int i = 0; i < staged_count; i++)
        provide_parameter(&state, config->along_columns.items[i], index, staged[i]);
      if (block->mask.operand)
        xg_provide(
            block->emitter, block->mask.operand, 0,
            xg_uniform(block->emitter, block->mask.words[line][entry * XG_QUAD / XG_MASK_CHUNK]));
      for (int i = 0; i < wanted.count; i++) {
        xg_lanes pair = value_at(&state, wanted.arrays[i], index);
        for (int lane = 0; lane < 2; lane++)
          xg_write(block->emitter->kernel, xg_sum_at(wanted.sums[i], line, entry + lane),
                   xg_lane(pair, lane));
      }
    }
  }
  if (block->mask.operand) xg_provide(block->emitter, block->mask.operand, 0, (xg_lanes){0});
}

void xg_emit_weights(const xg_attention_block *block, xg_expression column_tile,
                     const xg_sums *products, const xg_unmasked_tile *unmasked, int count,
                     const xg_sums *out_weights) {
  const xg_attention_config *config = block->config;
  held_arrays given = {config->product_count, .sums = products},
              wanted = {count, .sums = out_weights};
  for (int i = 0; i < given.count; i++) given.arrays[i] = config->products[i].instruction;
  for (int i = 0; i < count; i++) wanted.arrays[i] = config->folds[i].weights;
  evaluate_tile(block, column_tile, unmasked, given, wanted);
}

void xg_weigh_exponentials(const xg_attention_block *block, xg_expression column_tile,
                           xg_sums exponentials) {
  const xg_attention_config *config = block->config;
  const xg_instruction *weights = config->folds[XG_SOFTMAX_DOT].weights;
  if (weights == config->exponential) return;
  evaluate_tile(block, column_tile, NULL, (held_arrays){1, {config->exponential}, &exponentials},
                (held_arrays){1, {weights}, &exponentials});
  xg_fill_overhang(block, column_tile, exponentials, 0);
}

xg_value xg_weigh_exponential(const xg_attention_block *block, int fold, xg_index index,
                              xg_value exponential) {
  evaluator state = new_evaluator(block, NULL);
  state.known[block->config->exponential->id] =
      (known_value){index, xg_uniform(block->emitter, exponential)};
  return value_at(&state, block->config->folds[fold].weights, index).values[0];
}

void xg_fill_overhang(const xg_attention_block *block, xg_expression column_tile, xg_sums weights,
                      double filling) {
  xg_elemental *emitter = block->emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_attention_config *config = block->config;
  if (config->columns % xg_tile_columns(config) == 0) return;
  xg_expression tiles_left = xg_affine(emitter->algebra, column_tile, -1, config->column_tiles - 1);
  XG_IF(kernel, xg_emit_is_zero(emitter, tiles_left)) {
    xg_expression last = xg_number(emitter->algebra, config->column_tiles - 1);
    for (int entry = 0; entry < xg_entry_count(weights); entry++) {
      xg_lanes exist =
          xg_emit_is_within(emitter, columns_of(block, last, entry - entry % 2), config->columns);
      for (int line = 0; line < xg_line_count(weights); line++) {
        xg_variable weight = xg_sum_at(weights, line, entry);
        xg_write(kernel, weight,
                 xg_select(kernel, xg_lane(exist, entry % 2), xg_read(kernel, weight),
                           xg_float(kernel, XG_F32, filling)));
      }
    }
  }
}
