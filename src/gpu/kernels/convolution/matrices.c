#include "gpu/kernels/convolution/matrices.h"

#include "gpu/kernels/convolution/tiled.h"

static xg_expression interleave(xg_algebra *algebra, xg_interleaving order, xg_expression line) {
  if (order.run == 1) return line;
  xg_expression pass = xg_quotient(algebra, line, order.lines_per_pass);
  xg_expression owner = xg_modulo(algebra, line, order.lines_per_pass);
  xg_expression run =
      xg_scale_add(algebra, xg_quotient(algebra, pass, order.run), order.lines_per_pass, owner);
  return xg_scale_add(algebra, run, order.run, xg_modulo(algebra, pass, order.run));
}

xg_index xg_row_digits(xg_algebra *algebra, const xg_implicit_product *product, xg_expression row) {
  const xg_operand_layout *layout = product->layout;
  return xg_split_digits(algebra, layout->problem, &layout->problem->rows,
                         interleave(algebra, layout->rows, row));
}

static xg_index depth_digits(xg_algebra *algebra, const xg_operand_layout *layout,
                             xg_expression depth) {
  return xg_split_digits(algebra, layout->problem, &layout->problem->depth,
                         interleave(algebra, layout->depth, depth));
}

static xg_padded_index locate_input(xg_algebra *algebra, const void *state, xg_expression row,
                                    xg_expression depth) {
  const xg_implicit_product *product = state;
  xg_index row_digits = xg_row_digits(algebra, product, row);
  return xg_part_input(algebra, &product->part, row_digits,
                       depth_digits(algebra, product->layout, depth));
}

static xg_padded_index locate_kernel(xg_algebra *algebra, const void *state, xg_expression column,
                                     xg_expression depth) {
  const xg_implicit_product *product = state;
  xg_index digits = depth_digits(algebra, product->layout, depth);
  return (xg_padded_index){.index = xg_part_kernel(algebra, &product->part, column, digits)};
}

static int64_t period_of(xg_interleaving order) { return order.run * order.lines_per_pass; }

xg_matrix xg_matrix_of(const xg_implicit_product *product, int operand) {
  const xg_operand_layout *layout = product->layout;
  const xg_convolution_problem *problem = layout->problem;
  bool is_input = operand == XG_INPUT_MATRIX;
  return (xg_matrix){.array = layout->hero->operands[operand],
                     .rows = is_input ? xg_round_up(problem->rows.count, period_of(layout->rows))
                                      : problem->columns,
                     .columns = problem->depth.count,
                     .locate = is_input ? locate_input : locate_kernel,
                     .state = product,
                     .is_reread = is_input && problem->depth.count > xg_channel_count(problem)};
}

// Whether the operand, were it in memory, would run in whole vectors along channels or features.
static bool is_aligned(const xg_convolution_problem *problem, int operand) {
  bool is_input = operand == XG_INPUT_MATRIX;
  const xg_shape *shape = is_input ? problem->input : problem->kernel;
  xg_list spatial = is_input ? problem->numbers->input_spatial : problem->numbers->kernel_spatial;
  int fastest = xg_fastest_dimension(shape);
  return !xg_list_contains(spatial, fastest) &&
         shape->dimensions[fastest] * xg_type_bytes(shape->type) % XG_VECTOR_BYTES == 0;
}

// Chooses between rows and columns, and returns whether the tile is then filled by plain copies.
static bool choose_order(xg_section *section, xg_operand_layout *layout, int operand) {
  const xg_convolution_problem *problem = layout->problem;
  xg_algebra *algebra = &section->algebra;
  xg_expression part = xg_unknown(algebra, problem->groups * problem->phases, 0, NULL);
  xg_implicit_product product = {layout, xg_part_of(algebra, problem, part)};
  xg_matrix matrix = xg_matrix_of(&product, operand);
  for (int order = 0; order < 2; order++) {
    layout->is_column_major[operand] = order;
    if (xg_is_copied_directly(algebra, section, &matrix, problem->input->type, order)) return true;
  }
  int fastest = xg_fastest_dimension(matrix.array->shape);
  layout->is_column_major[operand] = operand == XG_INPUT_MATRIX
                                         ? fastest != problem->numbers->input_feature
                                         : fastest == problem->numbers->kernel_output_feature;
  return false;
}

// For a tile of so many lines of that length, whose lines count these digits.
static xg_interleaving longest_runs(const xg_operand_layout *layout, const xg_digits *digits,
                                    int lines, int length) {
  const xg_convolution_problem *problem = layout->problem;
  int apart = xg_lines_per_pass(problem->input->type, length, layout->tiling->epilogue_threads);
  int64_t run =
      lines > apart ? xg_gcd(lines / apart, digits->sizes[digits->order[problem->rank]]) : 1;
  return (xg_interleaving){run, run > 1 ? apart : 1};
}

// The kernel's tile follows another order of depths only if those are its lines too.
static void choose_interleaving(xg_operand_layout *layout) {
  const xg_convolution_problem *problem = layout->problem;
  const xg_tiling *tiling = layout->tiling;
  if (!layout->is_column_major[XG_INPUT_MATRIX]) {
    if (!layout->keeps_row_order)
      layout->rows = longest_runs(layout, &problem->rows, tiling->rows, tiling->depth);
  } else if (layout->is_column_major[XG_KERNEL_MATRIX]) {
    xg_interleaving order = longest_runs(layout, &problem->depth, tiling->depth, tiling->rows);
    if (problem->depth.count % period_of(order) == 0) layout->depth = order;
  }
}

// A producer is fused only into an operand that could not be copied anyway: the pipeline is worth
// more than a trip through memory.
bool xg_lay_out_operands(xg_section *section, xg_operand_layout *layout, double *out_reads) {
  const xg_convolution_problem *problem = layout->problem;
  bool is_copied[XG_MATRIX_COUNT];
  layout->rows = layout->depth = (xg_interleaving){1, 1};
  for (int operand = 0; operand < XG_MATRIX_COUNT; operand++) {
    const xg_instruction *array = layout->hero->operands[operand];
    out_reads[operand] = 1;
    is_copied[operand] = choose_order(section, layout, operand);
    if (is_copied[operand]) continue;
    if (is_aligned(problem, operand) && !xg_node_of(section, array)->is_input) return false;
    double uses = xg_multiplication_count(problem) / (double)xg_element_count(array->shape);
    out_reads[operand] +=
        uses / (operand == XG_INPUT_MATRIX ? layout->tiling->columns : layout->tiling->rows);
  }
  if (is_copied[XG_INPUT_MATRIX]) choose_interleaving(layout);
  return true;
}

// Whether phases leave out the taps that they lack. No step may then straddle two taps.
static bool skips_steps(const xg_operand_layout *layout) {
  const xg_convolution_problem *problem = layout->problem;
  return problem->phases > 1 && layout->tiling->splits == 1 && layout->depth.run == 1 &&
         problem->depth.order[problem->rank] == problem->rank &&
         xg_channel_count(problem) % layout->tiling->depth == 0;
}

static int64_t steps_per_tap(const xg_operand_layout *layout) {
  return xg_channel_count(layout->problem) / layout->tiling->depth;
}

xg_value xg_count_steps(xg_elemental *emitter, const xg_implicit_product *product) {
  const xg_operand_layout *layout = product->layout;
  return skips_steps(layout) ? xg_count_kept_steps(emitter, &product->part, steps_per_tap(layout))
                             : xg_s32(emitter->kernel, layout->tiling->steps);
}

xg_expression xg_renumber_step(xg_elemental *emitter, const xg_implicit_product *product,
                               xg_expression kept) {
  const xg_operand_layout *layout = product->layout;
  if (!skips_steps(layout)) return kept;
  return xg_renumber_kept_step(emitter, &product->part, steps_per_tap(layout), kept);
}
