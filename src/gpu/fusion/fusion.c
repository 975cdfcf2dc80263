#include "gpu/fusion/fusion.h"

#include <string.h>

#include "gpu/fusion/strategy.h"

// The last is the default.
static const xg_fusion_strategy *const strategies[] = {&xg_none_strategy, &xg_greedy_strategy,
                                                       &xg_priority_strategy, &xg_stitch_strategy};

const char *xg_fusion_strategy_name(int index) {
  return index >= 0 && index < XG_LENGTH(strategies) ? strategies[index]->name : NULL;
}

static const xg_fusion_strategy *find_strategy(const char *name) {
  if (!name) return strategies[XG_LENGTH(strategies) - 1];
  for (int i = 0; i < XG_LENGTH(strategies); i++)
    if (strcmp(strategies[i]->name, name) == 0) return strategies[i];
  return NULL;
}

static xg_status fuse_with(const xg_fusion_strategy *strategy, xg_computation *computation,
                           const xg_target *target) {
  xg_legalize_for_kernels(computation);
  xg_fusion_graph graph = {.target = target, .computation = computation};
  xg_status status = xg_build_fusion_graph(&graph, strategy->starts_from_clusters);
  if (status == XG_OK) {
    strategy->fuse(&graph);
    xg_add_remarks(&graph);
    xg_outline_groups(&graph);
  }
  xg_arena_release(&graph.trials);
  xg_arena_release(&graph.arena);
  return status;
}

xg_status xg_fuse_computation(xg_computation *computation, const xg_target *target) {
  return fuse_with(find_strategy(NULL), computation, target);
}

bool xg_is_default_strategy(const char *name) { return find_strategy(name) == find_strategy(NULL); }

xg_status xg_fuse(xg_module *module, const xg_target *target, const char *strategy_name) {
  const xg_fusion_strategy *strategy = find_strategy(strategy_name);
  if (!strategy)
    return xg_invalid("unknown fusion strategy '%s'; choose none, greedy, priority or stitch",
                      strategy_name);
  xg_computation_vector computations = xg_module_control_computations(module->arena, module);
  for (int i = 0; i < computations.count; i++)
    XG_TRY(fuse_with(strategy, computations.items[i], target));
  return XG_OK;
}
