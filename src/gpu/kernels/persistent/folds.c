// A persistent loop's long reductions. A run of threads takes each result of the block's tile.
//
// Where blocks share what is folded, each stores its partial results in global memory. After a
// barrier every one of them merges those, in one order, so all get the same bits.
#include "gpu/kernels/persistent/runner.h"
#include "gpu/kernels/reduction/combine.h"
#include "gpu/kernels/reduction/domain.h"
#include "gpu/kernels/scalar/record.h"

enum { MOST_LANES = 4, LEAST_WIDTH = 8 };  // Together they read one whole line of f32.

// The blocks along an axis whose partial results are merged.
static int64_t merged_blocks(const xg_phase *phase, int axis) {
  return xg_max(1, phase->fold.positions.cuts[axis].blocks);
}

static int64_t partial_count(const xg_loop_schedule *schedule, const xg_phase *phase) {
  return xg_tile_elements(&phase->partition) * xg_grid_blocks(schedule);
}

int64_t xg_partials_bytes(const xg_loop_schedule *schedule, const xg_phase *phase) {
  xg_record_type type = xg_result_record_type(schedule->arena, phase->anchor);
  return xg_round_up(xg_record_array_bytes(type, partial_count(schedule, phase)),
                     XG_BUFFER_ALIGNMENT);
}

// Invariant arrays that are read element for element with what is folded, as a matrix is when it
// multiplies a vector.
static void find_factors(const xg_loop_schedule *schedule, xg_phase *phase, xg_node *node) {
  const xg_instruction *instruction = node->instruction;
  if (node->demands.count != 1 || node->user_count != 1) return;
  if (schedule->body->is_invariant[instruction->id]) {
    const xg_node *source = node;
    while (!source->is_input && source->instruction->operand_count > 0)
      source = xg_operand_node(phase->section, source, 0);
    if (source->is_input &&
        xg_element_count(source->instruction->shape) >= phase->fold.positions.count)
      XG_PUSH(schedule->arena, &phase->fold.held, node);
  } else if (!node->is_input && xg_has_trait(instruction->opcode, XG_ELEMENTWISE)) {
    for (int i = 0; i < instruction->operand_count; i++)
      find_factors(schedule, phase, xg_operand_node(phase->section, node, i));
  }
}

void xg_arrange_fold(const xg_loop_schedule *schedule, xg_phase *phase) {
  xg_fold_phase *fold = &phase->fold;
  int64_t room =
      xg_max(1, schedule->threads / xg_ceil_power_of_two(xg_tile_elements(&phase->partition)));
  fold->lanes = 1;
  fold->length = merged_blocks(phase, 0) * merged_blocks(phase, 1);
  if (phase->kind == XG_PHASE_FOLD) {
    fold->length = xg_tile_elements(&fold->positions);
    find_factors(schedule, phase, xg_node_of(phase->section, phase->anchor->operands[0]));
    int64_t run = fold->held.count ? fold->length : xg_minor_run(phase->anchor, true);
    if (run > 1) room = xg_max(room, LEAST_WIDTH);
    // Lanes are folded faster than threads are, whose shuffles wait for one another.
    fold->lanes = (int)xg_gcd(xg_gcd(MOST_LANES, run), xg_tile_run(&fold->positions));
  }
  fold->width = xg_min(room, xg_ceil_power_of_two(fold->length / fold->lanes));
}

static xg_partials partials_of(xg_runner *runner) {
  xg_kernel *kernel = runner->kernel;
  const xg_phase *phase = runner->phase;
  xg_record_type type = xg_result_record_type(xg_kernel_arena(kernel), phase->anchor);
  int64_t count = partial_count(runner->schedule, phase);
  int64_t bytes = xg_round_up(xg_record_array_bytes(type, count), XG_BUFFER_ALIGNMENT);
  xg_value copy = xg_multiply_integer(kernel, xg_cast(kernel, runner->turn, XG_S64), bytes);
  xg_pointer memory = xg_advance(kernel, runner->emitter.scratch,
                                 xg_add_integer(kernel, copy, phase->fold.scratch_offset));
  return (xg_partials){xg_place_records(kernel, memory, type, count).fields};
}

// The partial results of all blocks for one result are neighbours.
static xg_expression partial_offset(xg_runner *runner, xg_expression result,
                                    const xg_expression *block) {
  const xg_loop_grid *grid = &runner->schedule->grid;
  xg_algebra *algebra = runner->emitter.algebra;
  return xg_scale_add(algebra, xg_scale_add(algebra, result, grid->blocks[0], block[0]),
                      grid->blocks[1], block[1]);
}

static void merge_partial(xg_runner *runner, xg_accumulators folds, xg_expression result,
                          xg_expression position) {
  const xg_phase *phase = runner->phase;
  xg_index other = xg_delinearize(runner->emitter.algebra, position,
                                  XG_LIST(merged_blocks(phase, 0), merged_blocks(phase, 1)));
  for (int axis = 0; axis < XG_GRID_AXES; axis++)
    if (merged_blocks(phase, axis) == 1) other.at[axis] = runner->place.at[axis];
  xg_fold_partials(&runner->emitter, partials_of(runner), partial_offset(runner, result, other.at),
                   folds);
}

// Without accumulators, it fills the held factors there instead.
static void fold_position(xg_runner *runner, xg_accumulators folds, xg_expression result,
                          xg_expression local) {
  xg_elemental *emitter = &runner->emitter;
  const xg_phase *phase = runner->phase;
  const xg_fold_phase *fold = &phase->fold;
  xg_expression position = xg_whole_offset(&runner->place, &fold->positions, local);
  xg_index index =
      xg_folded_index(emitter->algebra, phase->anchor,
                      xg_whole_offset(&runner->place, &phase->partition, result), position);
  xg_expression slot = xg_scale_add(emitter->algebra, result, fold->length, local);
  for (int i = 0; i < fold->held.count; i++) {
    const xg_instruction *factor = fold->held.items[i]->instruction;
    xg_pointer held = runner->held[phase->number].arrays[i];
    if (folds.count)
      xg_provide(emitter, factor, 0, xg_load_lanes(emitter, held, slot));
    else
      xg_store_lanes(emitter, held, slot, xg_value_at(emitter, factor, index));
  }
  if (!folds.count) return;
  xg_value counts = xg_emit_is_first_with(emitter, &runner->place, &fold->positions, position);
  xg_fold_inputs(emitter, folds.items, index, fold->lanes, &counts);
}

// Loads from other blocks take long, so a few of them go out together.
static void walk_positions(xg_runner *runner, xg_accumulators folds, xg_expression result) {
  enum { UNROLLED = 4, SMALL_BODY = 40 };
  xg_elemental *emitter = &runner->emitter;
  xg_kernel *kernel = runner->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_fold_phase *fold = &runner->phase->fold;
  int64_t vectors = fold->length / fold->lanes;
  bool unrolls =
      folds.count && vectors % fold->width == 0 && emitter->section->code_size < SMALL_BODY;
  int64_t steps = unrolls ? xg_gcd(vectors / fold->width, UNROLLED) : 1;
  xg_value member = xg_and_integer(kernel, xg_thread_index(kernel), fold->width - 1);
  XG_FOR(kernel, first, member, xg_s32(kernel, vectors / steps), fold->width) {
    if (runner->phase->kind == XG_PHASE_FOLD) xg_keep_rolled(kernel);
    xg_expression start = xg_bind(emitter, first, vectors / steps);
    for (int64_t step = 0; step < steps; step++) {
      xg_expression local =
          xg_scale_add(algebra, xg_affine(algebra, start, 1, step * vectors / steps), fold->lanes,
                       xg_lane_number(algebra, fold->lanes));
      (runner->phase->kind == XG_PHASE_FOLD ? fold_position : merge_partial)(runner, folds, result,
                                                                             local);
    }
  }
}

static void finish_result(xg_runner *runner, xg_accumulators folds, xg_expression result) {
  if (xg_is_partial_fold(runner->phase)) {
    xg_store_partials(&runner->emitter, partials_of(runner),
                      partial_offset(runner, result, runner->place.at), folds);
    return;
  }
  xg_provide_folds(&runner->emitter, folds);
  xg_finish_roots(runner, result);
}

// Threads past the last result repeat it, since shuffles and barriers need them.
static void walk_results(xg_runner *runner, bool only_fills) {
  xg_elemental *emitter = &runner->emitter;
  xg_kernel *kernel = runner->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_phase *phase = runner->phase;
  int64_t results = xg_tile_elements(&phase->partition), width = phase->fold.width;
  int64_t at_once = runner->schedule->threads / width, sweeps = xg_ceil_divide(results, at_once);
  XG_FOR(kernel, sweep, xg_s32(kernel, 0), xg_s32(kernel, sweeps), 1) {
    xg_keep_rolled(kernel);
    xg_expression place = xg_scale_add(algebra, xg_bind(emitter, sweep, sweeps), at_once,
                                       xg_quotient(algebra, emitter->thread, width));
    xg_expression result = xg_clamp_below(algebra, place, results);
    xg_accumulators folds = {0};
    if (!only_fills) folds = xg_start_folds(emitter, phase->section->heroes, 1);
    walk_positions(runner, folds, result);
    if (only_fills) continue;
    xg_combine_threads(emitter, folds, width);
    xg_value finishes = xg_integer(kernel, XG_PRED, true);
    if (phase->partition.count > 1 || xg_is_partial_fold(phase)) {
      finishes = xg_emit_is_zero(emitter, xg_modulo(algebra, emitter->thread, width));
      finishes = xg_and(kernel, finishes, xg_emit_is_within(emitter, place, results).values[0]);
    }
    XG_IF(kernel, finishes) {
      finish_result(runner, folds, result);
    }
  }
}

void xg_hold_factors(xg_runner *runner) {
  const xg_phase *phase = runner->phase;
  xg_node_vector held = phase->fold.held;
  if (held.count == 0) return;
  xg_pointer *arrays = XG_NEW_ARRAY(xg_kernel_arena(runner->kernel), xg_pointer, held.count);
  for (int i = 0; i < held.count; i++)
    arrays[i] = xg_shared_array(runner->kernel, held.items[i]->instruction->shape->type,
                                xg_tile_elements(&phase->partition) * phase->fold.length);
  runner->held[phase->number].arrays = arrays;
  walk_results(runner, true);
}

void xg_emit_fold(xg_runner *runner) { walk_results(runner, false); }
