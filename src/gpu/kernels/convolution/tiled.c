#include "gpu/kernels/convolution/tiled.h"

#include "gpu/target/tuning.h"

bool xg_is_tiled_convolution(const xg_instruction *instruction) {
  return xg_has_family(instruction, xg_tiled_convolution_family.name);
}

xg_convolution_runner xg_runner_of_convolution(const xg_target *target,
                                               const xg_instruction *hero) {
  if (!target->has_warpgroups) return XG_CONVOLVE_BY_WARPS;
  return (xg_convolution_runner)xg_choose(target, XG_CONVOLUTION_RUNNER_CHOICE,
                                          hero->called[0]->root, XG_CONVOLUTION_RUNNER_COUNT,
                                          XG_CONVOLVE_BY_CHEAPEST);
}

xg_product_extent xg_extent_of_convolution(const xg_convolution_problem *problem) {
  return (xg_product_extent){.type = problem->input->type,
                             .result_type = problem->output->type,
                             .batch = 1,
                             .parts = problem->groups * problem->phases,
                             .rows = problem->rows.count,
                             .columns = problem->columns,
                             .depth = problem->depth.count,
                             .rights = 1};
}

xg_consumer_usage xg_start_convolution(const xg_section *section, const xg_node *hero, int variant,
                                       const xg_convolution_problem *problem,
                                       xg_pipeline_config *pipeline) {
  *pipeline =
      (xg_pipeline_config){.consumers = xg_start_consumers(
                               section, hero, (int)problem->numbers->output_feature, variant),
                           .types = {problem->input->type, problem->kernel->type},
                           .parts_per_group = problem->phases};
  pipeline->drains_columns = !xg_stores_features_last(&pipeline->consumers) && problem->phases == 1;
  xg_consumer_usage usage = {.reads = {1, 1}, .folds_positions = !pipeline->drains_columns};
  if (pipeline->drains_columns)
    usage.thread_dimensions = xg_row_dimensions(section->arena, problem);
  return usage;
}

static xg_value has_last_tap(xg_elemental *emitter, const xg_convolution_part *part, int spatial) {
  const xg_convolution_problem *problem = part->problem;
  int64_t last = (problem->depth.sizes[spatial] - 1) * problem->phases_along[spatial];
  int64_t phases = problem->numbers->window[spatial].size - last;
  return xg_emit_is_within(emitter, part->phase.at[spatial], phases).values[0];
}

xg_value xg_count_kept_steps(xg_elemental *emitter, const xg_convolution_part *part,
                             int64_t steps_per_tap) {
  xg_kernel *kernel = emitter->kernel;
  xg_value count = xg_s32(kernel, steps_per_tap);
  for (int i = 0; i < part->problem->rank; i++) {
    xg_value last = xg_cast(kernel, has_last_tap(emitter, part, i), XG_S32);
    count =
        xg_multiply(kernel, count, xg_add_integer(kernel, last, part->problem->depth.sizes[i] - 1));
  }
  return count;
}

// Puts the missing taps back in, from the fastest dimension on. The slowest just ends early.
xg_expression xg_renumber_kept_step(xg_elemental *emitter, const xg_convolution_part *part,
                                    int64_t steps_per_tap, xg_expression kept) {
  xg_kernel *kernel = emitter->kernel;
  const xg_digits *depth = &part->problem->depth;
  xg_value step = xg_materialize(emitter, kept, 0, XG_S32);
  int64_t tap_steps = steps_per_tap;
  for (int i = part->problem->rank - 1; i > 0; i--) {
    int64_t taps = depth->sizes[depth->order[i]];
    if (taps == 1) continue;
    xg_value is_whole = has_last_tap(emitter, part, depth->order[i]);
    xg_value gaps = xg_divide_integer(kernel, step, (taps - 1) * tap_steps);
    xg_value later = xg_add(kernel, step, xg_multiply_integer(kernel, gaps, tap_steps));
    step = xg_select(kernel, is_whole, step, later);
    tap_steps *= taps;
  }
  return xg_bind(emitter, step, tap_steps * depth->sizes[depth->order[0]]);
}
