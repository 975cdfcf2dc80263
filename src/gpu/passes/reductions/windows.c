// A window over several dimensions is a window along one of them, of windows over the rest. That
// takes the sum of their sizes in place of the product, and one more pass over memory.
//
// A narrow last dimension that a window does not slide along, such as a pixel's colours, joins the
// one before it, so that threads have long lines to lie along.
#include "gpu/passes/reductions/windows.h"

#include <string.h>

#include "gpu/cost/operations.h"
#include "gpu/kernels/window/tiling.h"

static const xg_window_dimension unit_window = {
    .size = 1, .stride = 1, .base_dilation = 1, .window_dilation = 1};

// A reduce-window that is in no computation yet.
typedef struct {
  xg_instruction instruction;
  xg_instruction *operands[2];
} draft;

static void start_draft(xg_arena *arena, const xg_instruction *whole, draft *part) {
  *part = (draft){*whole, {whole->operands[0], whole->operands[1]}};
  part->instruction.operands = part->operands;
  part->instruction.attributes.window =
      XG_COPY_ARRAY(arena, whole->attributes.window, whole->shape->rank);
}

// The first part slides along `dimension` alone, and the second takes its result.
static void separate(xg_arena *arena, const xg_instruction *whole, int dimension, draft *first,
                     draft *second) {
  start_draft(arena, whole, first);
  start_draft(arena, whole, second);
  const xg_shape *input = whole->operands[0]->shape;
  int64_t *sizes = XG_COPY_ARRAY(arena, input->dimensions, input->rank);
  sizes[dimension] = whole->shape->dimensions[dimension];
  for (int i = 0; i < input->rank; i++)
    ((xg_window_dimension *)(i == dimension ? second : first)->instruction.attributes.window)[i] =
        unit_window;
  first->instruction.shape = xg_array_shape(arena, input->type, (xg_list){input->rank, sizes});
  second->operands[0] = &first->instruction;
}

// Without tiles, a tap is a load with its index and bounds, and the fold.
static double sliding_seconds(const xg_target *target, const xg_instruction *fold) {
  double bytes =
      (double)xg_shape_bytes(fold->shape) + (double)xg_shape_bytes(fold->operands[0]->shape);
  double operations = xg_operation_weight(fold) * (double)xg_element_count(fold->shape);
  return fmin(xg_tiled_window_seconds(target, fold),
              xg_overlapped_seconds(target, xg_streaming_seconds(target, bytes),
                                    operations / target->costs->operations_per_second));
}

static double window_seconds(xg_arena *arena, const xg_target *target, const xg_instruction *fold) {
  return fmin(sliding_seconds(target, fold), xg_scanned_window_seconds(arena, target, fold));
}

static bool prefers_scans(xg_arena *arena, const xg_target *target, const xg_instruction *fold) {
  return xg_scanned_window_seconds(arena, target, fold) < sliding_seconds(target, fold);
}

// The dimension with the most taps, if another has several too. Otherwise -1.
static int widest_dimension(const xg_instruction *fold) {
  int widest = 0;
  for (int i = 1; i < fold->shape->rank; i++)
    if (fold->attributes.window[i].size >= fold->attributes.window[widest].size) widest = i;
  return xg_fold_length(fold) > fold->attributes.window[widest].size ? widest : -1;
}

// For the fold as it is, or in as many parts as are best.
static double least_seconds(xg_arena *arena, const xg_target *target, const xg_instruction *fold) {
  int dimension = widest_dimension(fold);
  double whole = window_seconds(arena, target, fold);
  if (dimension < 0) return whole;
  draft first, second;
  separate(arena, fold, dimension, &first, &second);
  return fmin(whole, window_seconds(arena, target, &first.instruction) +
                         least_seconds(arena, target, &second.instruction));
}

static bool gains(xg_arena *arena, const xg_target *target, const xg_instruction *fold) {
  return widest_dimension(fold) >= 0 &&
         least_seconds(arena, target, fold) < window_seconds(arena, target, fold);
}

static bool has_narrow_end(const xg_target *target, const xg_instruction *fold) {
  int last = fold->shape->rank - 1;
  const xg_window_dimension *window = fold->attributes.window;
  const xg_shape *input = fold->operands[0]->shape;
  return last > 0 && memcmp(&window[last], &unit_window, sizeof unit_window) == 0 &&
         input->dimensions[last] > 1 &&
         input->dimensions[last] * xg_type_bytes(input->type) < XG_SECTOR_BYTES &&
         window[last - 1].stride == 1 && window[last - 1].size < input->dimensions[last - 1] &&
         isfinite(xg_tiled_window_seconds(target, fold));
}

static xg_list with_joined_end(xg_arena *arena, const xg_shape *shape) {
  int64_t *sizes = XG_COPY_ARRAY(arena, shape->dimensions, shape->rank);
  sizes[shape->rank - 2] *= sizes[shape->rank - 1];
  return (xg_list){shape->rank - 1, sizes};
}

static xg_instruction *build_part(xg_computation *computation, const xg_target *target,
                                  const xg_instruction *fold) {
  xg_arena *arena = xg_arena_of(computation);
  if (prefers_scans(arena, target, fold)) return xg_build_window_of_scans(computation, fold);
  if (!has_narrow_end(target, fold)) return xg_append_clone(computation, fold, fold->operands);
  int last = fold->shape->rank - 1;
  xg_window_dimension *window = XG_COPY_ARRAY(arena, fold->attributes.window, last);
  int64_t width = fold->shape->dimensions[last];
  window[last - 1].window_dilation *= width;
  window[last - 1].padding_low *= width;
  window[last - 1].padding_high *= width;
  xg_instruction *operands[] = {fold->operands[0], fold->operands[1]};
  operands[0] =
      xg_build_reshape(computation, operands[0], with_joined_end(arena, operands[0]->shape));
  xg_instruction *joined =
      xg_build_resized(computation, fold, operands, with_joined_end(arena, fold->shape));
  joined->attributes.window = window;
  return xg_build_reshape(computation, joined, xg_sizes_of(fold));
}

static xg_instruction *build_parts(xg_computation *computation, const xg_target *target,
                                   const xg_instruction *fold) {
  xg_arena *arena = xg_arena_of(computation);
  if (!gains(arena, target, fold)) return build_part(computation, target, fold);
  draft first, second;
  separate(arena, fold, widest_dimension(fold), &first, &second);
  second.operands[0] = build_part(computation, target, &first.instruction);
  return build_parts(computation, target, &second.instruction);
}

static bool is_separable(const xg_instruction *fold) {
  if (fold->opcode != XG_OPCODE_REDUCE_WINDOW || !xg_is_array(fold->shape) ||
      fold->shape->rank == 0)
    return false;
  xg_opcode combiner = xg_combiner_opcode(fold->called[0]);
  return combiner != XG_OPCODE_COUNT && xg_has_trait(combiner, XG_COMMUTATIVE) &&
         xg_has_idempotent_start(fold);
}

static xg_instruction *separate_window(xg_computation *computation, xg_instruction *fold,
                                       void *target) {
  xg_arena *arena = xg_arena_of(computation);
  bool changes =
      is_separable(fold) && (gains(arena, target, fold) || has_narrow_end(target, fold) ||
                             prefers_scans(arena, target, fold));
  return changes ? build_parts(computation, target, fold) : NULL;
}

xg_status xg_separate_windows(xg_module *module, void *target) {
  xg_rewrite_control_computations(module, separate_window, target);
  return XG_OK;
}
