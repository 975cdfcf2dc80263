#include "gpu/compiler.h"

#include "core/ir/sharding.h"
#include "gpu/kernels/launch/overlap.h"
#include "gpu/passes/passes.h"
#include "gpu/planning/planning.h"
#include "gpu/target/techniques.h"

enum { HOPPER = 90 };
static const char tiled_products[] = "tiled-products", resident_loops[] = "resident-loops";

// The context of every pass below. Most need only the target, so it comes first.
typedef struct {
  xg_target target;
  const char *strategy;
  bool runs_all_passes;
  int replica_count, device_count;  // As the module had them, before it became one device's.
  const xg_pass_options *pass_options;
  xg_kernel_set kernels;
  xg_compilation *compilation;
} pass_context;

static xg_status fuse(xg_module *module, void *context) {
  pass_context *state = context;
  XG_TRY(xg_fuse(module, &state->target, state->strategy));
  xg_restore_library_products(module);
  return XG_OK;
}

// The other strategies stand for other compilers, so as a rule they go without what those lack.
static bool runs_all(const void *context) {
  return ((const pass_context *)context)->runs_all_passes;
}

// Changes only the target, for the passes after it.
static xg_status allow_warpgroups(xg_module *module, void *target) {
  (void)module;
  ((xg_target *)target)->has_warpgroups = ((xg_target *)target)->architecture == HOPPER;
  return XG_OK;
}

// Without that pass, Hopper keeps to cuBLAS and the kernels that have run on one.
static bool tiles_products(const void *context) {
  const pass_context *state = context;
  bool is_proven_only = state->target.architecture == HOPPER &&
                        xg_is_pass_disabled(state->pass_options, XG_HOPPER_PASS);
  return runs_all(context) && !is_proven_only &&
         !xg_is_pass_disabled(state->pass_options, tiled_products);
}

// Without resident loops, no loop of any kind is one kernel.
static bool keeps_loops_on_chip(const void *context) {
  return runs_all(context) &&
         !xg_is_pass_disabled(((const pass_context *)context)->pass_options, resident_loops);
}

// What core leaves unexpanded.
static bool keeps(const xg_instruction *instruction, const void *context) {
  const xg_pass_options *options = ((const pass_context *)context)->pass_options;
  return (tiles_products(context) && xg_keeps_ragged_dot(context, instruction)) ||
         xg_keeps_factorization(context, options, runs_all(context), instruction);
}

static xg_status plan(xg_module *module, void *context) {
  pass_context *state = context;
  XG_TRY(xg_plan_module_steps(module, &state->target, &state->kernels, state->compilation->plan));
  xg_plan_distribution *distribution = state->compilation->plan->distribution;
  if (!distribution) return XG_OK;
  distribution->replica_count = state->replica_count;
  distribution->partition_count = state->device_count / state->replica_count;
  return XG_OK;
}

static bool is_distributed(const void *context) {
  return ((const pass_context *)context)->device_count > 1;
}

// The plan for later GPUs, which goes without Hopper's kernels, is also the most cautious one.
static bool has_dependent_launch(const void *context) {
  const pass_context *state = context;
  return runs_all(context) && state->target.architecture >= HOPPER &&
         !xg_is_pass_disabled(state->pass_options, XG_HOPPER_PASS);
}

static xg_status overlap_launches(xg_module *module, void *context) {
  (void)module;
  pass_context *state = context;
  xg_overlap_launches(&state->kernels, state->compilation->plan);
  return XG_OK;
}

// A technique is a pass in name only: it has nothing to run.
static bool never(const void *context) {
  (void)context;
  return false;
}
#define XG_AS_PASS(identifier, name) {name, NULL, .applies = never},
#define XG_AS_NAME(identifier, name) name,

static uint32_t find_disabled_techniques(const xg_pass_options *options) {
  static const char *const names[] = {XG_TECHNIQUES(XG_AS_NAME)};
  uint32_t disabled = 0;
  for (int i = 0; i < XG_TECHNIQUE_COUNT; i++)
    disabled |= (uint32_t)xg_is_pass_disabled(options, names[i]) << i;
  return disabled;
}

static const xg_pass passes[] = {
    {XG_HOPPER_PASS, allow_warpgroups, .required = false},
    {"batch-loop-products", xg_batch_loop_products, .applies = runs_all},
    {"lower-collectives", xg_lower_collectives, .required = true, .applies = is_distributed},
    {XG_SMALL_MATRICES_PASS, xg_write_out_small_matrices, .applies = runs_all},
    {XG_BLOCK_MATRICES_PASS, xg_factor_within_blocks, .applies = runs_all},
    {XG_CUSOLVER_PASS, xg_fit_cusolver_calls, .required = false},
    {"attention", xg_fuse_attention, .applies = runs_all},
    {"pack-masks", xg_pack_masks, .applies = runs_all},
    {"join-gradients", xg_join_attention_results, .applies = runs_all},
    {"reuse-activations", xg_reuse_activations, .required = false},
    {"lower-convolutions", xg_lower_convolutions, .required = false},
    {"unroll-short-loops", xg_unroll_short_loops, .applies = runs_all},
    {"pipeline-gathers", xg_pipeline_gathers, .applies = is_distributed},
    {"split-integer-products", xg_split_integer_products, .required = false},
    {"stencil-loops", xg_tile_stencil_loops, .applies = keeps_loops_on_chip},
    {"persistent-loops", xg_make_loops_persistent, .applies = keeps_loops_on_chip},
    {"pack-nibbles", xg_pack_nibbles, .applies = runs_all},
    {"thin-products", xg_take_thin_products, .applies = runs_all},
    {"library-calls", xg_lower_library_operations, .required = true},
    {"align-products", xg_align_products, .required = false},
    {"product-epilogues", xg_fold_gemm_epilogues, .required = false},
    {"select-updates", xg_select_updates, .applies = runs_all},
    {"combine-collisions", xg_combine_collisions, .required = false},
    {"gather-scatters", xg_gather_scatters, .applies = runs_all},
    {"select-ranks", xg_select_ranks, .applies = runs_all},
    {"order-reductions", xg_order_reductions, .required = true},
    {"one-pass-statistics", xg_take_statistics_in_one_pass, .applies = runs_all},
    {"align-reductions", xg_align_reductions, .applies = runs_all},
    {"split-narrow-reductions", xg_split_narrow_reductions, .required = false},
    {"write-out-tiny-reductions", xg_write_out_tiny_reductions, .applies = runs_all},
    {"separate-windows", xg_separate_windows, .required = false},
    {"lower-scatters", xg_lower_scatters, .required = true},
    {"lower-scans", xg_lower_scans, .required = false},
    {"lower-sorts", xg_lower_sorts, .required = true},
    {"radix-sorts", xg_sort_by_radix, .required = false},
    {"block-scatters", xg_scatter_within_blocks, .applies = runs_all},
    {"hoist-gathers", xg_hoist_gathers, .required = false},
    {resident_loops, xg_make_loops_resident, .applies = runs_all},
    {"rotate-loops", xg_rotate_loops, .required = false},
    {"speculate-iterations", xg_speculate_iterations, .applies = runs_all},
    {"estimate-exponentials", xg_estimate_exponentials, .applies = runs_all},
    {tiled_products, xg_offer_tiled_products, .applies = tiles_products},
    XG_TECHNIQUES(XG_AS_PASS)  // These say what the kernels that fusion weighs may do.
    {"fuse", fuse, .required = true},
    {"combine-collectives", xg_combine_collectives, .applies = is_distributed},
    {"plan", plan, .required = true},
    {"dependent-launch", overlap_launches, .applies = has_dependent_launch},
};

const char *xg_compiler_pass_name(int index, bool *out_required) {
  if (index < 0 || index >= xg_core_pipeline.count + XG_LENGTH(passes)) return NULL;
  const xg_pass *pass = index < xg_core_pipeline.count ? &xg_core_pipeline.passes[index]
                                                       : &passes[index - xg_core_pipeline.count];
  if (out_required) *out_required = pass->required;
  return pass->name;
}

static xg_status compile(xg_module *module, const xg_compiler_options *options,
                         pass_context *context) {
  xg_core_context core = {
      keeps, context,
      .needs_whole_offsets = !xg_allows(&context->target, XG_TECHNIQUE_SHORT_OFFSETS)};
  XG_TRY(xg_run_passes(module, xg_core_pipeline, &options->passes, &core));
  XG_TRY(
      xg_run_passes(module, (xg_pipeline){passes, XG_LENGTH(passes)}, &options->passes, context));
  return xg_build_kernels(module->arena, &context->target, context->kernels.sources.items,
                          context->kernels.sources.count, options->stage, context->compilation);
}

xg_status xg_compile_module(xg_module *module, const xg_compiler_options *options,
                            xg_compilation *out_compilation) {
  *out_compilation = (xg_compilation){.plan = XG_NEW(module->arena, xg_plan)};
  xg_arena analyses = {0};
  pass_context context = {
      .target = options->target,
      .strategy = options->fusion,
      .runs_all_passes = options->runs_all_passes || xg_is_default_strategy(options->fusion),
      .replica_count = module->distribution ? module->distribution->replica_count : 1,
      .device_count = xg_count_devices(module),
      .pass_options = &options->passes,
      .compilation = out_compilation};
  context.target.disabled_techniques = find_disabled_techniques(&options->passes);
  context.kernels = (xg_kernel_set){.arena = &analyses, .target = &context.target};
  xg_status status = compile(module, options, &context);
  xg_arena_release(&analyses);
  return status;
}
