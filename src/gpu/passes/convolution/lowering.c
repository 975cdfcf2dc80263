// The pass. It first turns into dots the convolutions that cuBLAS does better, and puts the
// channels of the others last. When the transposes have cancelled, each becomes the hero of its
// family.
#include "gpu/passes/convolution/lowering.h"

#include <math.h>

#include "core/passes/pass.h"
#include "gpu/kernels/tensor/tensor.h"
#include "gpu/kernels/window/tiling.h"
#include "gpu/target/techniques.h"
#include "gpu/target/tuning.h"

enum {
  SHORT_DEPTH = XG_UNROLLED_FOLD,  // An elemental fold of so few steps has no loop.
  // Guesses, at their orders of magnitude.
  LEAST_MULTIPLICATIONS = 1 << 14,         // Less is over before a kernel of its own has started.
  LEAST_PADDED_MULTIPLICATIONS = 1 << 20,  // Less does not repay a launch that pads.
  LEAST_FOLDED_MULTIPLICATIONS = 1 << 27,  // Nor this one that gathers the whole input.
  MOST_PAIRS = 9,  // Of a channel and a feature, as from colours to colours, in a window kernel.
  MOST_PHASES = 1 << 10,  // Each takes blocks of its own.
};

static bool is_machine_float(xg_type type) {
  return xg_is_half(type) || type == XG_F32 || type == XG_F64;
}

static bool may_use_tensor_cores(const xg_target *target, const xg_convolution_problem *problem) {
  xg_type type = problem->input->type;
  bool allows_tf32 = xg_allows_reduced_precision(target, problem->numbers->precision);
  return type == problem->kernel->type && xg_has_tensor_cores_for(target, type) &&
         problem->output->type != XG_F64 && (type != XG_F32 || allows_tf32);
}

// Fragments would be mostly padding with narrower groups than these.
static bool fills_fragments(const xg_convolution_problem *problem) {
  bool is_wide = problem->columns >= XG_FRAGMENT_COLUMNS ||
                 (problem->groups == 1 && problem->depth.count > SHORT_DEPTH &&
                  xg_channel_count(problem) >= XG_FEW_CHANNELS);
  return is_wide && problem->depth.count >= XG_FRAGMENT_ROWS &&
         problem->depth.count <= INT32_MAX / 2 && problem->phases <= MOST_PHASES;
}

// Whether each result takes few channels, which are not last. Transposing would gain nothing that
// the window family does not, and that competes with the loop family for whatever stays elemental.
static bool suits_window_tiles(const xg_target *target, const xg_instruction *convolution,
                               const xg_convolution_problem *problem) {
  return problem->columns * xg_channel_count(problem) <= MOST_PAIRS &&
         !xg_is_weight_gradient(problem) && isfinite(xg_tiled_window_seconds(target, convolution));
}

// A wide filter over an image's few channels, which are too few for the direct kernel's vectors.
static bool filters_colours(const xg_target *target, const xg_instruction *convolution) {
  xg_convolution_problem problem = xg_describe_convolution(convolution, true);
  int64_t channels = xg_channel_count(&problem);
  return problem.groups * problem.columns < XG_FEW_CHANNELS &&
         problem.columns * channels <= MOST_PAIRS && problem.depth.count > SHORT_DEPTH * channels &&
         problem.phases == 1 && !xg_is_weight_gradient(&problem) &&
         xg_fastest_dimension(problem.input) == problem.numbers->input_feature &&
         xg_allows(target, XG_TECHNIQUE_WINDOW_TILES);
}

// NULL for one that stays elemental.
static const xg_family *choose_family(const xg_target *target, const xg_instruction *convolution) {
  int rank = convolution->attributes.convolution->input_spatial.count;
  if (rank == 0 || rank > XG_MAX_SPATIAL_RANK || !is_machine_float(xg_type_of(convolution)) ||
      !is_machine_float(xg_type_of(convolution->operands[0])) ||
      !is_machine_float(xg_type_of(convolution->operands[1])))
    return NULL;
  xg_convolution_problem phased = xg_describe_convolution(convolution, true);
  if (xg_multiplication_count(&phased) < LEAST_MULTIPLICATIONS) return NULL;
  if (may_use_tensor_cores(target, &phased) && fills_fragments(&phased))
    return &xg_tiled_convolution_family;
  bool is_stencil =
      phased.groups * phased.columns < XG_FEW_CHANNELS && phased.depth.count <= SHORT_DEPTH;
  return is_stencil || suits_window_tiles(target, convolution, &phased)
             ? NULL
             : &xg_direct_convolution_family;
}

static bool has_whole_vectors(const xg_convolution_problem *problem) {
  int64_t channels = xg_is_weight_gradient(problem) ? problem->rows.sizes[problem->rank]
                                                    : xg_channel_count(problem);
  return channels * xg_type_bytes(problem->input->type) % XG_VECTOR_BYTES == 0;
}

// Our kernel fuses consumers, which counts where memory is the limit. cuBLAS has faster products.
static bool prefers_library(const xg_target *target, const xg_instruction *convolution,
                            const xg_convolution_problem *problem, bool is_tiled) {
  double bytes = (double)xg_shape_bytes(problem->input) + (double)xg_shape_bytes(problem->kernel) +
                 (double)xg_shape_bytes(problem->output);
  double tensor_seconds = xg_multiplication_count(problem) * xg_type_bytes(problem->input->type) /
                          target->costs->tensor_operations_per_second;
  bool is_better = !is_tiled || !has_whole_vectors(problem) ||
                   tensor_seconds > bytes / target->costs->bytes_per_second;
  return xg_choose(target, "convolution in cuBLAS", convolution, 2, is_better);
}

static xg_convolution_form choose_form(const xg_target *target, const xg_instruction *convolution,
                                       const xg_family *family) {
  xg_convolution_problem problem = xg_describe_convolution(convolution, true);
  bool is_tiled = family == &xg_tiled_convolution_family;
  if (xg_is_plain_product(convolution) && prefers_library(target, convolution, &problem, is_tiled))
    return XG_CONVOLUTION_DOT;
  bool is_large = xg_multiplication_count(&problem) >= LEAST_PADDED_MULTIPLICATIONS;
  return is_tiled && is_large && problem.groups == 1 ? XG_CONVOLUTION_PADDED : XG_CONVOLUTION_PLAIN;
}

// wgmma transposes only 16-bit weights. A small convolution would not repay a launch that does.
static bool warpgroups_need_depth_last(const xg_target *target,
                                       const xg_convolution_problem *problem) {
  return target->has_warpgroups && problem->kernel->type == XG_F32 &&
         !xg_is_weight_gradient(problem) && xg_channel_count(problem) >= XG_FEW_CHANNELS &&
         xg_multiplication_count(problem) >= LEAST_PADDED_MULTIPLICATIONS;
}

// Only wgmma is fast enough to repay the larger input.
static bool folds_taps(const xg_target *target, const xg_instruction *convolution) {
  xg_convolution_problem problem = xg_describe_convolution(convolution, false);
  return target->has_warpgroups && xg_can_fold_taps(&problem) &&
         !xg_is_plain_product(convolution) &&
         xg_choose(target, XG_FOLDED_TAPS_CHOICE, convolution, 2,
                   xg_multiplication_count(&problem) >= LEAST_FOLDED_MULTIPLICATIONS);
}

typedef struct {
  const xg_target *target;
  xg_arena arena;
  xg_map sinking;  // The transposes that lead back to the module's own order, by address.
  bool has_convolutions;
} lowering;

// Marks a transpose as one that moves on through its readers.
static xg_instruction *keep_sinking(lowering *self, xg_instruction *value) {
  if (value && value->opcode == XG_OPCODE_TRANSPOSE)
    *xg_map_slot(&self->arena, &self->sinking, (const void *)&value, sizeof(void *)) = value;
  return value;
}

static xg_instruction *sink(lowering *self, xg_computation *computation,
                            const xg_instruction *instruction) {
  for (int i = 0; i < instruction->operand_count && self->has_convolutions; i++) {
    const xg_instruction *transpose =
        xg_map_find(&self->sinking, (const void *)&instruction->operands[i], sizeof(void *));
    if (transpose)
      return keep_sinking(self, xg_sink_transpose(computation, instruction, transpose));
  }
  return NULL;
}

static xg_instruction *lay_out(xg_computation *computation, const xg_target *target,
                               const xg_instruction *convolution, const xg_family *family) {
  xg_convolution_problem problem = xg_describe_convolution(convolution, true);
  xg_convolution_form form = choose_form(target, convolution, family);
  bool needs_depth_last = family == &xg_tiled_convolution_family && form != XG_CONVOLUTION_DOT &&
                          warpgroups_need_depth_last(target, &problem);
  return xg_build_channels_last(computation, convolution, form, needs_depth_last);
}

// A weight gradient meets weights and optimizer state, which are best left in their own order.
static xg_instruction *rearrange(xg_computation *computation, xg_instruction *instruction,
                                 void *state) {
  lowering *self = state;
  if (instruction->opcode != XG_OPCODE_CONVOLUTION) return sink(self, computation, instruction);
  const xg_family *family = choose_family(self->target, instruction);
  if (!family) return NULL;
  if (family == &xg_direct_convolution_family && xg_is_planar_depthwise_gradient(instruction) &&
      xg_allows(self->target, XG_TECHNIQUE_WINDOW_TILES))
    return xg_build_gradient_as_sums(computation, instruction);
  self->has_convolutions = true;
  if (family == &xg_direct_convolution_family && filters_colours(self->target, instruction))
    return xg_build_positions_last(computation, instruction);
  bool folds = family == &xg_tiled_convolution_family && folds_taps(self->target, instruction);
  xg_instruction *result =
      lay_out(computation, self->target,
              folds ? xg_fold_taps(computation, instruction) : instruction, family);
  if (folds) result = xg_unfold_result(computation, instruction, result);
  xg_convolution_problem problem = xg_describe_convolution(instruction, true);
  return xg_is_weight_gradient(&problem) ? result : keep_sinking(self, result);
}

static xg_instruction *build_hero(xg_computation *computation, xg_instruction *convolution,
                                  void *target) {
  if (convolution->opcode != XG_OPCODE_CONVOLUTION) return NULL;
  const xg_family *family = choose_family(target, convolution);
  if (!family) return NULL;
  return xg_build_hero(computation, convolution, (xg_fusion_attributes){.family = family->name});
}

xg_status xg_lower_convolutions(xg_module *module, void *target) {
  lowering state = {.target = target};
  xg_rewrite_control_computations(module, rearrange, &state);
  xg_arena_release(&state.arena);
  if (!state.has_convolutions) return XG_OK;
  XG_TRY(xg_simplify(module, NULL));
  XG_TRY(xg_eliminate_common_subexpressions(module, NULL));
  xg_rewrite_control_computations(module, build_hero, target);
  return XG_OK;
}
