#include "gpu/kernels/window/tiling.h"

#include <math.h>

#include "core/ir/builder.h"
#include "gpu/target/techniques.h"

enum {
  // With 16 sums, a window of 31 taps takes one load for every ten multiply-adds, and L1 has time
  // for one in four. More would only cost registers.
  LONG_RUN = 16,
  // Three vectors: an odd number, so the threads of a quarter warp meet in no bank.
  LONG_MINOR_RUN = 3 * XG_WINDOW_VECTOR,
  // A line that ends within the array costs as much as so many more bytes: memory is read and
  // written in pairs of sectors, and fastest in long runs.
  LINE_END_BYTES = 2 * XG_SECTOR_BYTES,
  LOAD_SLOTS = 4,  // A warp's pass through L1 takes as long as four instructions.
  // Counted in the machine code, for each element: its place, its bounds and two accesses.
  STAGING_OPERATIONS = 6,
};

static bool add_axis(xg_window_tiling *tiling, xg_tile_axis axis,
                     const xg_window_dimension *window) {
  axis.size = tiling->fold->shape->dimensions[axis.result_dimension];
  axis.taps = window->size;
  axis.stride = window->stride;
  axis.dilation = window->window_dilation;
  axis.padding = window->padding_low;
  axis.threads = axis.run = 1;
  bool is_trivial = axis.size == 1 && axis.taps == 1 &&
                    tiling->fold->operands[0]->shape->dimensions[axis.input_dimension] == 1;
  if (is_trivial) return window->base_dilation == 1;
  bool keeps_order =
      tiling->rank == 0 || tiling->axes[tiling->rank - 1].result_dimension < axis.result_dimension;
  tiling->axes[tiling->rank++] = axis;
  // Within these bounds, no product of sizes below overflows.
  return keeps_order && window->base_dilation == 1 && axis.taps <= UINT16_MAX &&
         axis.stride <= UINT16_MAX && axis.dilation <= UINT16_MAX;
}

static bool describe_reduce_window(xg_window_tiling *tiling) {
  const xg_instruction *fold = tiling->fold;
  xg_opcode combiner = xg_combiner_opcode(fold->called[0]);
  if (combiner == XG_OPCODE_COUNT || !xg_has_trait(combiner, XG_COMMUTATIVE)) return false;
  tiling->type = fold->shape->type;
  for (int i = 0; i < fold->shape->rank; i++)
    if (!add_axis(tiling, (xg_tile_axis){.input_dimension = i, .result_dimension = i},
                  &fold->attributes.window[i]))
      return false;
  return true;
}

static bool add_convolution_axis(xg_window_tiling *tiling, int dimension) {
  const xg_convolution_attributes *numbers = tiling->fold->attributes.convolution;
  int64_t channels = tiling->fold->operands[1]->shape->dimensions[numbers->kernel_input_feature];
  xg_tile_axis axis = {.input_dimension = dimension, .tap_step = 1};
  int spatial = (int)xg_list_find(numbers->input_spatial, dimension);
  if (spatial >= 0) {
    axis.result_dimension = (int)numbers->output_spatial.items[spatial];
    axis.tap_step = channels;
    for (int i = spatial + 1; i < numbers->input_spatial.count; i++)
      axis.tap_step *= numbers->window[i].size;
    return add_axis(tiling, axis, &numbers->window[spatial]);
  }
  axis.is_feature = dimension == numbers->input_feature;
  axis.result_dimension = (int)(axis.is_feature ? numbers->output_feature : numbers->output_batch);
  xg_window_dimension window = {.size = axis.is_feature ? channels : 1,
                                .stride = 1,
                                .base_dilation = 1,
                                .window_dilation = 1};
  return add_axis(tiling, axis, &window);
}

static bool describe_convolution(xg_window_tiling *tiling) {
  xg_type type = tiling->fold->shape->type;
  tiling->type = xg_is_float(type) && type != XG_F64 ? XG_F32 : type;
  for (int i = 0; i < tiling->fold->shape->rank; i++)
    if (!add_convolution_axis(tiling, i)) return false;
  return true;
}

static bool describe(xg_window_tiling *tiling) {
  const xg_instruction *fold = tiling->fold;
  bool is_convolution = fold->opcode == XG_OPCODE_CONVOLUTION;
  if ((!is_convolution && fold->opcode != XG_OPCODE_REDUCE_WINDOW) || !xg_is_array(fold->shape) ||
      xg_is_complex(fold->shape->type) || xg_element_count(fold->shape) == 0 ||
      xg_element_count(fold->operands[0]->shape) == 0)
    return false;
  return (is_convolution ? describe_convolution : describe_reduce_window)(tiling) &&
         tiling->rank > 0 && !tiling->axes[tiling->rank - 1].is_feature;
}

// The axis whose windows overlap most, or -1. Along the minor one, a run is shorter and the tile
// less square, so it must overlap twice as much as any other.
static int choose_run_axis(const xg_window_tiling *tiling) {
  int best = -1;
  double most = 0;
  for (int i = 0; i < tiling->rank; i++) {
    const xg_tile_axis *axis = &tiling->axes[i];
    if (axis->is_feature || axis->size == 1 || axis->taps <= axis->stride) continue;
    double overlap = (double)axis->taps / (double)xg_max(axis->stride, axis->dilation);
    if (i == tiling->rank - 1) overlap /= 2;
    if (overlap < most) continue;
    best = i;
    most = overlap;
  }
  return best;
}

static int64_t choose_run(const xg_window_tiling *tiling, xg_run_length length) {
  if (length == XG_SHORT_RUNS) return XG_WINDOW_VECTOR;
  if (tiling->run_axis == tiling->rank - 1) return LONG_MINOR_RUN;
  int64_t size = tiling->axes[tiling->run_axis].size;
  return xg_ceil_divide(size, xg_ceil_divide(size, LONG_RUN));
}

static int64_t wanted_threads(const xg_tile_axis *axis) {
  return axis->is_feature ? 1 : xg_ceil_divide(axis->size, axis->run);
}

// As few as cover the axis with no more tiles than `most` threads would.
static int64_t balanced_threads(const xg_tile_axis *axis, int64_t most) {
  return xg_ceil_divide(wanted_threads(axis), xg_ceil_divide(wanted_threads(axis), most));
}

// Several tiles along the minor axis must each begin at an aligned element.
static int64_t minor_threads(const xg_window_tiling *tiling, int64_t most) {
  const xg_tile_axis *minor = &tiling->axes[tiling->rank - 1];
  int64_t threads = balanced_threads(minor, most);
  if (threads == wanted_threads(minor)) return threads;
  return xg_round_up(threads, tiling->alignment / xg_gcd(tiling->alignment, minor->run));
}

static void give_threads(xg_window_tiling *tiling, xg_tile_axis *axis) {
  if (axis->threads > 1) return;
  axis->threads = balanced_threads(axis, XG_BLOCK_THREADS / tiling->threads);
  tiling->threads *= axis->threads;
}

static void distribute_threads(xg_window_tiling *tiling, int64_t most_minor_threads) {
  tiling->threads = tiling->axes[tiling->rank - 1].threads =
      minor_threads(tiling, most_minor_threads);
  give_threads(tiling, &tiling->axes[tiling->run_axis]);
  for (int i = tiling->rank - 2; i >= 0; i--)
    if (tiling->axes[i].taps > 1) give_threads(tiling, &tiling->axes[i]);
  for (int i = tiling->rank - 2; i >= 0; i--) give_threads(tiling, &tiling->axes[i]);
}

static bool measure(const xg_target *target, xg_window_tiling *tiling) {
  tiling->shift = -tiling->axes[tiling->rank - 1].padding & (tiling->alignment - 1);
  tiling->tiles = tiling->tile_elements = tiling->box_elements = tiling->steps = 1;
  for (int i = 0; i < tiling->rank; i++) {
    xg_tile_axis *axis = &tiling->axes[i];
    axis->tile = axis->threads * axis->run;
    axis->box = (axis->tile - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
    if (i == tiling->rank - 1)
      axis->box = xg_round_up(tiling->shift + axis->box, tiling->alignment);
    tiling->tiles *= xg_ceil_divide(axis->size, axis->tile);
    tiling->tile_elements *= axis->tile;
    tiling->box_elements *= axis->box;
    if (tiling->box_elements > target->shared_bytes_per_block) return false;
    if (i != tiling->run_axis) tiling->steps *= axis->taps;
  }
  if (tiling->fold->opcode == XG_OPCODE_CONVOLUTION)
    tiling->step_weights = xg_round_up(tiling->axes[tiling->run_axis].taps, XG_WINDOW_VECTOR);
  int bytes = xg_type_bytes(tiling->type);
  tiling->shared_bytes = xg_round_up(tiling->box_elements * bytes, XG_VECTOR_BYTES) +
                         tiling->steps * tiling->step_weights * bytes;
  return tiling->shared_bytes <= target->shared_bytes_per_block;
}

// Of one thread, for one step: its instructions, or the time of its loads if that is more.
static double step_operations(const xg_window_tiling *tiling) {
  const xg_tile_axis *axis = &tiling->axes[tiling->run_axis];
  double run = (double)axis->run, taps = (double)axis->taps;
  double loads =
      fmin(run * taps, (run - 1) * (double)axis->stride + (taps - 1) * (double)axis->dilation + 1);
  double folds = xg_shares_taps(tiling) ? taps + 3 * run : run * taps;
  double conflicts = (double)xg_gcd(tiling->axes[tiling->rank - 1].stride, XG_WARP_SIZE);
  double weights = (double)tiling->step_weights / XG_WINDOW_VECTOR;
  return fmax(folds + loads + weights, LOAD_SLOTS * (loads * conflicts + weights));
}

static double count_operations(const xg_window_tiling *tiling) {
  const xg_tile_axis *minor = &tiling->axes[tiling->rank - 1];
  double line_end = minor->tile < minor->size
                        ? (double)LINE_END_BYTES / xg_type_bytes(tiling->fold->shape->type)
                        : 0;
  double staged = (double)tiling->box_elements * (1 + line_end / (double)minor->box) +
                  (double)tiling->tile_elements * (1 + line_end / (double)minor->tile);
  double threads = (double)xg_round_up(tiling->threads, XG_WARP_SIZE);
  return (double)tiling->tiles *
         (STAGING_OPERATIONS * staged + threads * (double)tiling->steps * step_operations(tiling));
}

// A square tile has the least margin, and a wide one the longest lines, so it wins near ties.
static bool choose_width(const xg_target *target, xg_window_tiling *tiling) {
  const double clear_lead = 0.95;
  const xg_window_tiling blank = *tiling;
  tiling->operations = INFINITY;
  for (int64_t most = XG_BLOCK_THREADS; most >= XG_WARP_SIZE; most /= 2) {
    xg_window_tiling candidate = blank;
    distribute_threads(&candidate, most);
    assert(candidate.threads <= XG_BLOCK_THREADS);
    if (!measure(target, &candidate)) continue;
    candidate.operations = count_operations(&candidate);
    if (candidate.operations < clear_lead * tiling->operations) *tiling = candidate;
  }
  return isfinite(tiling->operations);
}

bool xg_tile_window(const xg_target *target, const xg_instruction *fold, xg_run_length length,
                    xg_window_tiling *out_tiling) {
  xg_window_tiling *tiling = out_tiling;
  *tiling = (xg_window_tiling){.fold = fold};
  if (!xg_allows(target, XG_TECHNIQUE_WINDOW_TILES) || !describe(tiling)) return false;
  tiling->run_axis = choose_run_axis(tiling);
  if (tiling->run_axis < 0) return false;
  tiling->axes[tiling->run_axis].run = choose_run(tiling, length);
  bool is_narrow = xg_type_bits(fold->operands[0]->shape->type) <= 16;
  tiling->alignment = is_narrow ? 2 * XG_WINDOW_VECTOR : XG_WINDOW_VECTOR;
  return choose_width(target, tiling);
}

double xg_tiled_window_seconds(const xg_target *target, const xg_instruction *fold) {
  double least = INFINITY;
  for (xg_run_length length = 0; length < XG_RUN_LENGTH_COUNT; length++) {
    xg_window_tiling tiling;
    if (!xg_tile_window(target, fold, length, &tiling)) continue;
    xg_kernel_usage usage = {
        .blocks = tiling.tiles,
        .threads = XG_BLOCK_THREADS,
        .resident_blocks = xg_blocks_per_multiprocessor(target, XG_BLOCK_THREADS,
                                                        XG_WINDOW_REGISTERS, tiling.shared_bytes),
        .memory_bytes =
            (double)xg_shape_bytes(fold->shape) + (double)xg_shape_bytes(fold->operands[0]->shape),
        .operations = tiling.operations};
    least = fmin(least, xg_kernel_cost(target, &usage).seconds);
  }
  return least;
}
