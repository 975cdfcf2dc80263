// The family that stands for cuBLAS while fusion chooses. It emits nothing.
#include "gpu/kernels/library/library.h"

#include "gpu/cost/kernel.h"
#include "gpu/kernels/product/internal.h"
#include "gpu/target/tuning.h"

static const double last_resort_seconds = 1;  // Far more than any product of ours takes.

static xg_product_runner runner_of(const xg_target *target, const xg_instruction *dot) {
  int count = 1 + (target->has_warpgroups ? XG_RUN_BY_WARPGROUPS : XG_RUN_BY_WARPS);
  return (xg_product_runner)xg_choose(target, XG_PRODUCT_RUNNER_CHOICE, dot, count,
                                      XG_RUN_BY_CHEAPEST);
}

bool xg_may_run_by(const xg_target *target, const xg_instruction *hero, xg_product_runner runner) {
  xg_product_runner chosen = runner_of(target, hero->called[0]->root);
  // Warps are the last resort of a ragged dot.
  if (xg_is_ragged(hero->called[0]->root) && runner == XG_RUN_BY_WARPS) return true;
  return chosen == XG_RUN_BY_CHEAPEST || chosen == runner;
}

double xg_warp_handicap_seconds(const xg_target *target, const xg_instruction *hero) {
  return runner_of(target, hero->called[0]->root) == XG_RUN_BY_WARPGROUPS ? last_resort_seconds : 0;
}

double xg_library_product_seconds(const xg_target *target, const xg_instruction *dot) {
  if (runner_of(target, dot) > XG_RUN_BY_LIBRARY) return last_resort_seconds;
  xg_arena scratch = {0};
  double seconds = xg_gemm_seconds(&scratch, target, dot);
  xg_arena_release(&scratch);
  return seconds;
}

bool xg_may_leave_library(xg_section *section) {
  const xg_product_config *config = section->config;
  const xg_instruction *hero = config->pipeline.consumers.heroes[0];
  if (xg_is_ragged(config->dot) || section->roots.count > 1 ||
      section->roots.items[0]->instruction != hero)
    return true;
  double seconds = xg_library_product_seconds(section->target, config->dot);
  for (int side = 0; side < 2; side++)
    if (!xg_input_behind_reshapes(section, hero->operands[side]))
      seconds += xg_streaming_seconds(section->target,
                                      2 * (double)xg_shape_bytes(hero->operands[side]->shape));
  xg_estimate_cost(section);
  return section->cost.seconds <= seconds;
}

static bool configure(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    if (!node->is_input && node != hero && node->instruction->opcode != XG_OPCODE_RESHAPE)
      return false;
  }
  if (section->roots.count > 1 || xg_is_ragged(hero->instruction->called[0]->root)) return false;
  const xg_target *target = section->target;
  section->blocks =
      (int64_t)target->multiprocessors * target->threads_per_multiprocessor / section->threads;
  section->overlapped_seconds =
      xg_library_product_seconds(section->target, hero->instruction->called[0]->root) -
      target->costs->launch_seconds;
  return true;
}

const xg_family xg_library_product_family = {.name = "library_product",
                                             .owns = xg_is_tiled_product,
                                             .configure = configure,
                                             .joins_heroes = true,
                                             .stands_alone = true};
