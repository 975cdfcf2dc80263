// Tries each dot as the start of a region, and fuses the regions where that is faster. The graph
// only grows until all are done; then readers are pointed to the new values, in one sweep.
#include "gpu/passes/passes.h"

#include "gpu/cost/operations.h"
#include "gpu/passes/attention/region.h"
#include "gpu/target/tuning.h"

enum {
  LARGEST_INDEX_COST = 1 << 20,  // Costs count paths, and so would overflow.
  UNFUSED_BYTES_PER_SCORE = 6,   // For each launch: about one f32 and one 16-bit value.
  MAX_SIZE = 1 << 28,            // Of batches, queries or keys, which kernels count in 32 bits.
};

static int measure_depth(const xg_attention_analysis *analysis, const xg_instruction *instruction) {
  int depth = 0;
  for (int i = 0; i < instruction->operand_count; i++)
    depth = (int)xg_max(depth, analysis->depths[instruction->operands[i]->id]);
  return depth + (instruction->opcode == XG_OPCODE_DOT || instruction->opcode == XG_OPCODE_REDUCE);
}

static int measure_index_cost(const xg_attention_analysis *analysis,
                              const xg_instruction *instruction) {
  xg_opcode opcode = instruction->opcode;
  if (opcode == XG_OPCODE_IOTA) return 1;
  if (opcode == XG_OPCODE_CONSTANT) return xg_follows_from_indices(instruction) ? 1 : 0;
  bool is_cheap = xg_has_trait(opcode, XG_ELEMENTWISE) && !xg_is_expensive(instruction);
  if (!is_cheap && !xg_is_view(instruction)) return 0;
  int cost = 0;
  for (int i = 0; i < instruction->operand_count; i++)
    cost += analysis->index_costs[instruction->operands[i]->id];
  if (cost > 0 && is_cheap) cost++;
  return (int)xg_min(cost, LARGEST_INDEX_COST);
}

static void analyze(xg_attention_analysis *analysis) {
  xg_arena *arena = &analysis->arena;
  int count = analysis->count = analysis->computation->instructions.count;
  analysis->users = xg_find_users(arena, analysis->computation);
  analysis->depths = XG_NEW_ARRAY(arena, int, count);
  analysis->index_costs = XG_NEW_ARRAY(arena, int, count);
  analysis->is_taken = XG_NEW_ARRAY(arena, bool, count);
  analysis->infos = XG_NEW_ARRAY(arena, xg_instruction_info, count);
  analysis->replacements = XG_NEW_ARRAY(arena, xg_instruction *, count);
  XG_EACH(instruction, analysis->computation) {
    analysis->depths[instruction->id] = measure_depth(analysis, instruction);
    analysis->index_costs[instruction->id] = measure_index_cost(analysis, instruction);
  }
}

// Each product and fold would be a launch that writes or reads the scores, with more in between.
// Each product, and the dot that consumes it, would be a call of cuBLAS.
static double estimate_unfused_seconds(const xg_region *region) {
  const xg_target *target = region->analysis->target;
  double bytes = (double)xg_element_count(region->products[0].dot->shape) * UNFUSED_BYTES_PER_SCORE;
  return (2 * region->product_count + region->fold_count) * xg_streaming_seconds(target, bytes) +
         2 * region->product_count * target->costs->library_start_seconds;
}

static bool outline_if_faster(xg_region *region) {
  const xg_target *target = region->analysis->target;
  double seconds = 0;
  for (int i = 0; i < region->launch_count; i++) {
    double latency = 0;
    if (!xg_estimate_attention(target, xg_outline_launch(region, &region->launches[i]), &latency))
      return false;
    seconds += latency;
  }
  return xg_choose(target, "fused attention", region->products[0].dot, 2,
                   seconds < estimate_unfused_seconds(region));
}

// Another region looks through views for its matrices, and so may read any of those that lead to
// `last`. Each needs a replacement, or it would keep the unfused scores alive.
static void replace_fold(xg_region *region, const xg_fold *fold) {
  xg_attention_analysis *analysis = region->analysis;
  xg_instruction *value =
      fold->matrix.value ? fold->output : xg_widen_statistic(region, fold->instruction);
  value = xg_build_convert(analysis->computation, value, xg_type_of(fold->last));
  analysis->is_taken[fold->instruction->id] = true;
  analysis->replacements[fold->last->id] = value;
  for (const xg_instruction *step = fold->last; xg_is_rearrangement(step);
       step = step->operands[0]) {
    value = xg_undo_rearrangement(analysis->computation, step, value);
    analysis->replacements[step->operands[0]->id] = value;
  }
}

static void fuse_region(xg_attention_analysis *analysis, xg_instruction *dot) {
  xg_region *region = XG_NEW(&analysis->arena, xg_region);
  region->analysis = analysis;
  region->arena = &analysis->arena;
  if (!xg_find_region(region, dot)) return;
  for (xg_role role = XG_ROLE_BATCH; role < XG_ROLE_NONE; role++)
    if (xg_role_size(&region->axes, role) > MAX_SIZE) return;
  xg_match_patterns(region);
  analysis->computation->origin = dot;
  if (!xg_form_launches(region) || !outline_if_faster(region)) return;
  for (int i = 0; i < region->fold_count; i++)
    if (region->folds[i].instruction) replace_fold(region, &region->folds[i]);
}

static void fuse_computation(xg_attention_analysis *analysis) {
  xg_computation *computation = analysis->computation;
  analyze(analysis);
  for (int id = 0; id < analysis->count; id++) {
    xg_instruction *instruction = computation->instructions.items[id];
    if (instruction->opcode == XG_OPCODE_DOT && !analysis->is_taken[id])
      fuse_region(analysis, instruction);
  }
  computation->origin = NULL;
  if (computation->instructions.count == analysis->count) return;
  xg_apply_replacements(computation, analysis->replacements, analysis->count);
  xg_sort_instructions(computation);
  xg_remove_dead_instructions(computation);
}

static bool is_exponential(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_EXPONENTIAL;
}

xg_status xg_fuse_attention(xg_module *module, void *target) {
  xg_computation_vector computations = xg_module_control_computations(module->arena, module);
  for (int i = 0; i < computations.count; i++) {
    xg_attention_analysis analysis = {.target = target, .computation = computations.items[i]};
    if (xg_contains(analysis.computation, is_exponential)) fuse_computation(&analysis);
    xg_arena_release(&analysis.arena);
  }
  return XG_OK;
}
