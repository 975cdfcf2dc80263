#include "core/sharding/partition.h"

#include "core/ir/donations.h"
#include "core/passes/pipeline.h"
#include "core/sharding/annotations.h"
#include "core/sharding/collectives.h"
#include "core/sharding/rewriting/rewriter.h"
#include "core/sharding/transforms.h"
#include "core/verifier/verifier.h"

// What has a rule of its own stays whole, for the target to keep or expand on each shard.
static bool has_rule(const xg_instruction *instruction, const void *target) {
  (void)target;
  return xg_is_constraint(instruction) || xg_is_manual_edge(instruction) ||
         xg_is_batched_solver(instruction) || instruction->opcode == XG_OPCODE_CHOLESKY ||
         instruction->opcode == XG_OPCODE_RAGGED_DOT ||
         xg_has_trait(instruction->opcode, XG_COLLECTIVE);
}

static xg_status normalize_collectives(xg_module *module, void *context) {
  (void)context;
  xg_normalize_collectives(module);
  return XG_OK;
}

// The start of the core pipeline, which leaves few kinds of operation and only flat tuples. Sums
// are widened before they are cut, so that partial ones are as accurate as the whole.
static xg_status prepare(xg_module *module) {
  static xg_status (*const steps[])(xg_module * module, void *context) = {
      xg_expand_opaque_operations,
      xg_normalize_layouts,
      xg_inline_calls,
      xg_expand_scans,
      xg_flatten_applied_computations,
      xg_expand_operations,
      normalize_collectives,
      xg_flatten_tuples,
      xg_normalize_operands,
      xg_remove_empty_arrays,
      xg_simplify_indexing,
      xg_widen_sums,
  };
  for (int i = 0; i < XG_LENGTH(steps); i++)
    XG_TRY(steps[i](module, &(xg_core_context){.keeps = has_rule}));
  return XG_OK;
}

// A program is sharded to divide its work, and with it the memory of its activations. So repeating
// a tenth of the products is not worth any saving in communication.
static bool is_cheaper(xg_device_cost left, xg_device_cost right) {
  const double margin = 1.1;
  if (left.multiplications > margin * right.multiplications) return false;
  return right.multiplications > margin * left.multiplications || left.bytes < right.bytes;
}

// Which of two conflicting shardings should spread shows only in what the whole program then
// costs. So where there is a conflict, each order of propagation gets its rewrite.
static xg_rewritten_module find_cheapest_rewrite(xg_module *module, xg_mesh mesh) {
  xg_arena scratch = {0};
  xg_sharding_graph graph = xg_build_sharding_graph(&scratch, module, mesh);
  bool has_conflict = xg_propagate_shardings(&graph, XG_ALL_AT_ONCE);
  if (xg_split_cut_transforms(module, &graph)) {
    graph = xg_build_sharding_graph(&scratch, module, mesh);
    has_conflict = xg_propagate_shardings(&graph, XG_ALL_AT_ONCE);
  }
  xg_rewritten_module best = xg_rewrite_for_one_device(module, &graph);
  for (int order = XG_ALL_AT_ONCE + 1; has_conflict && order < XG_PROPAGATION_ORDER_COUNT;
       order++) {
    xg_propagate_shardings(&graph, (xg_propagation_order)order);
    xg_rewritten_module next = xg_rewrite_for_one_device(module, &graph);
    if (is_cheaper(next.cost, best.cost)) best = next;
  }
  xg_arena_release(&scratch);
  return best;
}

// A donation was made for whole arrays, whose shards may differ. Another result may then fit.
static void match_donations(xg_module *module) {
  xg_int_vector unmatched = {0};
  int kept = 0;
  for (int i = 0; i < module->donations.count; i++) {
    xg_donation donation = module->donations.items[i];
    if (xg_shape_bytes(module->entry->parameters.items[donation.argument]->shape) ==
        xg_shape_bytes(xg_output(module->entry, donation.result)->shape))
      module->donations.items[kept++] = donation;
    else
      XG_PUSH(module->arena, &unmatched, donation.argument);
  }
  module->donations.count = kept;
  xg_pair_donors(module, unmatched);
}

static xg_status partition_by_shardings(xg_module *module) {
  if (module->distribution->replica_count > 1)
    return xg_unsupported(
        "a module with both replicas and partitions must already be partitioned. Make the replicas "
        "one more axis of the mesh");
  XG_TRY(xg_collect_annotations(module));
  XG_TRY(prepare(module));
  xg_mesh mesh = xg_find_mesh(module);
  XG_TRY(xg_check_manual_edges(&mesh, module));
  xg_rewritten_module rewritten = find_cheapest_rewrite(module, mesh);
  module->entry = rewritten.entry;
  *module->distribution = rewritten.distribution;
  match_donations(module);
  return XG_OK;
}

xg_status xg_partition(xg_module *module) {
  xg_distribution *distribution = module->distribution;
  if (xg_count_devices(module) == 1 || distribution->arguments.count || distribution->results.count)
    return XG_OK;
  // The number of devices may have been set after the shardings were read.
  XG_TRY(xg_module_verify(module));
  if (distribution->is_partitioned || distribution->partition_count == 1) {
    xg_describe_partitioned_entry(module);
    XG_TRY(prepare(module));
  } else {
    XG_TRY(partition_by_shardings(module));
  }
  distribution->is_partitioned = true;
  return XG_OK;
}
