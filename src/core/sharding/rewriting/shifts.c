// Operations whose results lie elsewhere than the elements that they come from. Each device first
// collects the window of the operand that its shard of the result needs, a dimension at a time.
#include "core/sharding/rewriting/rewriter.h"

static int64_t floor_divide(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0);
}

static int64_t tile_size(const xg_local_operation *operation, int array, int64_t dimension) {
  return xg_local_size(operation->builder.mesh, &operation->shardings[array],
                       operation->rule->shapes[array], (int)dimension);
}

// The axes of the factor that an operand's dimension is, unless that is parallel.
static xg_mesh_axes shifting_axes(const xg_local_operation *operation, int operand,
                                  int64_t dimension) {
  xg_factor_use_vector uses = operation->rule->uses[operand];
  for (int i = 0; i < uses.count; i++)
    if (uses.items[i].dimension == dimension &&
        operation->rule->factors.items[uses.items[i].factor].kind != XG_FACTOR_PARALLEL)
      return xg_get_axes(&operation->factors, uses.items[i].factor);
  return (xg_mesh_axes){0};
}

// A dimension that every device already has whole needs no exchange.
static void prefer_whole(const xg_local_operation *operation, int operand, int64_t dimension) {
  if (!shifting_axes(operation, operand, dimension).count) return;
  xg_mesh_sharding whole = operation->shardings[operand];
  xg_put_axes(&whole, (int)dimension, (xg_mesh_axes){0});
  if (xg_fetching_cost(operation->rewriter, operation->original->operands[operand], &whole) == 0)
    operation->shardings[operand] = whole;
}

static xg_instruction **fetch_preferring_whole(const xg_local_operation *operation) {
  for (int i = 0; i < operation->original->operand_count; i++)
    for (int j = 0; j < operation->rule->shapes[i]->rank; j++) prefer_whole(operation, i, j);
  return xg_fetch_operands(operation);
}

static xg_halo_source source_of(const xg_local_operation *operation, int operand,
                                xg_instruction *shard, int64_t dimension) {
  return (xg_halo_source){
      .shard = shard,
      .is_cut = xg_get_axes(&operation->shardings[operand], (int)dimension).count > 0,
      .end = operation->rule->shapes[operand]->dimensions[dimension]};
}

// ---- Sliding windows, of which slices and pads are the simplest

// What devices read of an operand's dimension, in positions after its padding and dilation.
typedef struct {
  int64_t dimension;
  int64_t step;    // From one device to the next.
  int64_t extent;  // For each.
  int64_t end;     // For all. Beyond it only the padding of the result would read.
} reach;

static int64_t window_extent(const xg_window_dimension *window, int64_t positions, int64_t size) {
  return (positions - 1) * window->stride + (size - 1) * window->window_dilation + 1;
}

// For a device that computes one tile of a result's dimension.
static reach reach_of_tile(const xg_local_operation *operation, const xg_window_dimension *window,
                           int64_t operand_dimension, int64_t result_dimension) {
  int result = operation->rule->operand_count;
  int64_t tile = tile_size(operation, result, result_dimension);
  int64_t size = operation->rule->shapes[result]->dimensions[result_dimension];
  return (reach){operand_dimension, tile * window->stride,
                 window_extent(window, tile, window->size),
                 window_extent(window, size, window->size)};
}

// Collects the elements within reach, and sets the padding that they need on this device.
static xg_instruction *collect(const xg_local_operation *operation, int operand,
                               xg_instruction *shard, reach along, xg_window_dimension *window,
                               xg_instruction *fill) {
  int64_t dilation = window->base_dilation, low = window->padding_low;
  assert(along.step % dilation == 0);
  xg_halo_source source = source_of(operation, operand, shard, along.dimension);
  source.end = xg_min(source.end, floor_divide(along.end - 1 - low, dilation) + 1);
  xg_halo_windows windows = {.dimension = (int)along.dimension,
                             .axes = shifting_axes(operation, operand, along.dimension),
                             .start = -floor_divide(low, dilation),
                             .step = along.step / dilation,
                             .fill = fill};
  window->padding_low = windows.start * dilation + low;
  windows.width = xg_max(0, along.extent - window->padding_low - 1) / dilation + 1;
  window->padding_high = along.extent - window->padding_low - (windows.width - 1) * dilation - 1;
  return xg_build_halo_exchange(operation->builder, windows, &source, 1);
}

static xg_window_dimension single_element_window(void) {
  return (xg_window_dimension){.size = 1, .stride = 1, .base_dilation = 1, .window_dilation = 1};
}

// One position of a dimension that is cut, as a partial sum: zeros but on the device that has it.
static xg_instruction *pick_position(const xg_local_operation *operation, xg_instruction *shard,
                                     int dimension, int64_t position) {
  xg_computation *computation = operation->builder.computation;
  int64_t tile = shard->shape->dimensions[dimension];
  shard = xg_build_slice_along(computation, shard, dimension, position % tile, position % tile + 1);
  return xg_build_only_at(operation->builder, xg_get_axes(&operation->shardings[0], dimension),
                          position / tile, shard, xg_build_neutral(computation, xg_type_of(shard)));
}

xg_instruction *xg_partition_slice(xg_local_operation *operation) {
  const xg_shape *result = operation->original->shape;
  for (int i = 0; i < result->rank; i++)
    if (result->dimensions[i] > 1) prefer_whole(operation, 0, i);
  xg_instruction *shard = xg_fetch_operands(operation)[0];
  xg_slice_dimension ranges[XG_MAX_RANK];
  for (int i = 0; i < result->rank; i++) {
    ranges[i] = operation->original->attributes.slice[i];
    xg_window_dimension window = single_element_window();
    window.stride = ranges[i].stride;
    window.padding_low = -ranges[i].start;
    if (shifting_axes(operation, 0, i).count)
      shard = result->dimensions[i] == 1
                  ? pick_position(operation, shard, i, ranges[i].start)
                  : collect(operation, 0, shard, reach_of_tile(operation, &window, i, i), &window,
                            NULL);
    else if (!xg_get_axes(xg_result_sharding(operation), i).count)
      continue;
    ranges[i].start = 0;
    ranges[i].limit = shard->shape->dimensions[i];
  }
  return xg_build_slice(operation->builder.computation, shard, ranges);
}

xg_instruction *xg_partition_pad(xg_local_operation *operation) {
  xg_instruction **operands = fetch_preferring_whole(operation), *shard = operands[0];
  xg_padding_dimension padding[XG_MAX_RANK];
  for (int i = 0; i < shard->shape->rank; i++) {
    padding[i] = operation->original->attributes.padding[i];
    if (!shifting_axes(operation, 0, i).count) continue;
    xg_window_dimension window = single_element_window();
    window.base_dilation = padding[i].interior + 1;
    window.padding_low = padding[i].low;
    shard =
        collect(operation, 0, shard, reach_of_tile(operation, &window, i, i), &window, operands[1]);
    padding[i].low = window.padding_low;
    padding[i].high = window.padding_high;
  }
  return xg_build_pad(operation->builder.computation, shard, operands[1], padding);
}

xg_instruction *xg_partition_reduce_window(xg_local_operation *operation) {
  const xg_instruction *original = operation->original;
  const xg_shape *input = original->operands[0]->shape;
  int count = original->operand_count / 2;
  xg_window_dimension *windows = XG_COPY_ARRAY(xg_arena_of(operation->builder.computation),
                                               original->attributes.window, input->rank);
  for (int i = 0; i < input->rank; i++)
    if (shifting_axes(operation, 0, i).count &&
        xg_is_cumulative_window(&windows[i], input->dimensions[i]))
      return xg_partition_cumulative(operation, i);
  xg_instruction **operands = fetch_preferring_whole(operation);
  for (int i = 0; i < input->rank; i++) {
    for (int j = 0; j < count && shifting_axes(operation, 0, i).count; j++) {
      windows[i] = original->attributes.window[i];
      operands[j] = collect(operation, j, operands[j], reach_of_tile(operation, &windows[i], i, i),
                            &windows[i], operands[count + j]);
    }
  }
  xg_instruction *local = xg_build_on_shards(operation, operands);
  local->attributes.window = windows;
  return local;
}

// For a device that multiplies by one tile of the kernel, at all the result's positions.
static reach reach_of_kernel_tile(const xg_local_operation *operation, xg_window_dimension *window,
                                  int spatial) {
  const xg_convolution_attributes *numbers = operation->original->attributes.convolution;
  int64_t positions =
      operation->original->shape->dimensions[numbers->output_spatial.items[spatial]];
  int64_t end = window_extent(window, positions, window->size);
  window->size = tile_size(operation, 1, numbers->kernel_spatial.items[spatial]);
  return (reach){numbers->input_spatial.items[spatial], window->size * window->window_dilation,
                 window_extent(window, positions, window->size), end};
}

xg_instruction *xg_partition_convolution(xg_local_operation *operation) {
  xg_computation *computation = operation->builder.computation;
  xg_arena *arena = xg_arena_of(computation);
  xg_convolution_attributes *numbers =
      XG_COPY_ARRAY(arena, operation->original->attributes.convolution, 1);
  xg_list spatial = numbers->input_spatial;
  xg_window_dimension *windows = XG_COPY_ARRAY(arena, numbers->window, spatial.count);
  for (int i = 0; i < spatial.count; i++) prefer_whole(operation, 0, spatial.items[i]);
  xg_instruction **operands = xg_fetch_operands(operation), *zeros[2];
  for (int i = 0; i < 2; i++) {
    zeros[i] = xg_build_scalar(computation, xg_type_of(operands[i]), 0);
    operands[i] = xg_mask_reduced(operation, i, operands[i], zeros[i]);
  }
  for (int i = 0; i < spatial.count; i++) {
    if (!shifting_axes(operation, 0, spatial.items[i]).count) continue;
    reach along = xg_cuts_kernel(operation->original, i)
                      ? reach_of_kernel_tile(operation, &windows[i], i)
                      : reach_of_tile(operation, &windows[i], spatial.items[i],
                                      numbers->output_spatial.items[i]);
    operands[0] = collect(operation, 0, operands[0], along, &windows[i], zeros[0]);
  }
  int64_t tiles = xg_tiles_along(operation->builder.mesh, xg_result_sharding(operation),
                                 (int)numbers->output_feature);
  if (numbers->feature_group_count > 1) numbers->feature_group_count /= tiles;
  if (numbers->batch_group_count > 1) numbers->batch_group_count /= tiles;
  numbers->window = windows;
  xg_instruction *local = xg_build_on_shards(operation, operands);
  local->attributes.convolution = numbers;
  return local;
}

// ---- Concatenations, updates and reversals

static xg_halo_windows result_tiles(const xg_local_operation *operation, int dimension) {
  int64_t tile = tile_size(operation, operation->rule->operand_count, dimension);
  return (xg_halo_windows){.dimension = dimension,
                           .axes = xg_get_axes(xg_result_sharding(operation), dimension),
                           .step = tile,
                           .width = tile};
}

static bool slices_only(const xg_instruction *instruction, int dimension) {
  if (instruction->opcode != XG_OPCODE_SLICE || instruction->attributes.slice[dimension].stride > 1)
    return false;
  for (int i = 0; i < instruction->shape->rank; i++)
    if (i != dimension &&
        instruction->shape->dimensions[i] != instruction->operands[0]->shape->dimensions[i])
      return false;
  return true;
}

// A slice's elements come straight from its operand, so that a roll moves each of them once.
static xg_halo_source concatenated_source(const xg_local_operation *operation, int operand,
                                          int dimension) {
  xg_shard_rewriter *rewriter = operation->rewriter;
  const xg_instruction *part = operation->original->operands[operand];
  const xg_mesh_sharding *sharding = &operation->shardings[operand];
  if (slices_only(part, dimension)) {
    xg_mesh_sharding computed = xg_computed_sharding(rewriter, part->operands[0]);
    xg_slice_dimension range = part->attributes.slice[dimension];
    if (xg_same_sharding(&computed, sharding))
      return (xg_halo_source){.shard = xg_fetch_shard(rewriter, part->operands[0], sharding),
                              .is_cut = true,
                              .begin = range.start,
                              .end = range.limit};
  }
  prefer_whole(operation, operand, dimension);
  return source_of(operation, operand, xg_fetch_shard(rewriter, part, sharding), dimension);
}

static bool has_cut_operand(const xg_local_operation *operation, int dimension) {
  for (int i = 0; i < operation->original->operand_count; i++) {
    xg_mesh_sharding computed =
        xg_computed_sharding(operation->rewriter, operation->original->operands[i]);
    if (computed.partial || xg_get_axes(&computed, dimension).count) return true;
  }
  return false;
}

// Joins the operands whole, and then takes this device's tile.
static xg_instruction *concatenate_whole(xg_local_operation *operation, xg_halo_windows windows) {
  int count = operation->original->operand_count;
  for (int i = 0; i < count; i++)
    xg_put_axes(&operation->shardings[i], windows.dimension, (xg_mesh_axes){0});
  xg_halo_source whole = {.end = operation->original->shape->dimensions[windows.dimension]};
  whole.shard = xg_build_concatenate(operation->builder.computation, count,
                                     xg_fetch_operands(operation), windows.dimension);
  return xg_build_halo_exchange(operation->builder, windows, &whole, 1);
}

// Each source costs a select over the whole tile, so many of them would take quadratic work.
xg_instruction *xg_partition_concatenate(xg_local_operation *operation) {
  enum { MOST_SOURCES = 16 };
  int dimension = (int)operation->original->dimensions.items[0];
  int count = operation->original->operand_count;
  xg_halo_windows windows = result_tiles(operation, dimension);
  if (!windows.axes.count) return xg_build_on_shards(operation, xg_fetch_operands(operation));
  if (count > MOST_SOURCES || !has_cut_operand(operation, dimension))
    return concatenate_whole(operation, windows);
  xg_halo_source sources[MOST_SOURCES];
  int64_t position = 0;
  for (int i = 0; i < count; i++) {
    sources[i] = concatenated_source(operation, i, dimension);
    sources[i].offset = position - sources[i].begin;
    position += sources[i].end - sources[i].begin;
  }
  return xg_build_halo_exchange(operation->builder, windows, sources, count);
}

xg_instruction *xg_fetch_placed_update(xg_local_operation *operation) {
  const xg_instruction *original = operation->original;
  for (int i = 0; i < original->shape->rank; i++) prefer_whole(operation, 1, i);
  xg_instruction *update =
      xg_fetch_shard(operation->rewriter, original->operands[1], &operation->shardings[1]);
  for (int i = 0; i < original->shape->rank; i++) {
    if (!shifting_axes(operation, 1, i).count) continue;
    xg_halo_source source = source_of(operation, 1, update, i);
    xg_match_integer(original->operands[2 + i], &source.offset);
    source.offset = xg_clamp(source.offset, 0, original->shape->dimensions[i] - source.end);
    update = xg_build_halo_exchange(operation->builder, result_tiles(operation, i), &source, 1);
  }
  return update;
}

// Reversing every shard leaves the tiles in mirrored order, with the padding in front.
xg_instruction *xg_partition_reverse(xg_local_operation *operation) {
  xg_list dimensions = operation->original->dimensions;
  xg_instruction *shard = xg_build_reverse(operation->builder.computation,
                                           fetch_preferring_whole(operation)[0], dimensions);
  for (int i = 0; i < dimensions.count; i++) {
    xg_halo_windows windows = result_tiles(operation, (int)dimensions.items[i]);
    if (!windows.axes.count) continue;
    xg_halo_source source = source_of(operation, 0, shard, windows.dimension);
    if (source.is_cut) {
      source.is_mirrored = true;
      source.begin =
          windows.step * xg_axes_size(operation->builder.mesh, windows.axes) - source.end;
      source.end += source.begin;
      source.offset = -source.begin;
    }
    shard = xg_build_halo_exchange(operation->builder, windows, &source, 1);
  }
  return shard;
}
