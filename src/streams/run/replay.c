// Replays sequences as graphs. A sequence starts with one graph, which is updated whenever a run
// brings other addresses. A set of addresses that keeps coming back, as when a caller alternates
// between buffers, earns another graph, so that such runs settle into pure replay.
#include <string.h>

#include "core/base/map.h"
#include "streams/run/graph.h"

enum {
  // Enough for double or triple buffering of a few arguments. Each graph holds device memory.
  MOST_GRAPHS = 8,
  // Capturing and instantiating a node is taken to cost ten updates of it. Once that much has gone
  // on one set of addresses, a graph for it at worst doubles the cost, whatever comes next.
  UPDATES_PER_INSTANTIATION = 10,
};

// A set of addresses that had no graph. A collision of hashes only makes a graph too early.
typedef struct {
  uint64_t hash;
  int count;
} cache_miss;

typedef struct xg_graph_cache {
  xg_graph graphs[MOST_GRAPHS];  // The most recently used first.
  int graph_count;
  cache_miss misses[MOST_GRAPHS];  // A ring.
  int oldest_miss;
} graph_cache;

static size_t address_bytes(const xg_run *run) {
  const xg_plan *plan = run->program->plan;
  return sizeof(xg_device_address) * ((size_t)plan->argument_count + (size_t)plan->result_count);
}

void xg_replay_prepare(xg_run *run) {
  const xg_placement *placement = &run->program->placement;
  xg_run_resources *resources = run->resources;
  resources->graphs = XG_NEW_ARRAY(&resources->arena, graph_cache, placement->sequence_count);
  resources->child_graphs = XG_NEW_ARRAY(&resources->arena, CUgraph, placement->steps.count);
}

// Launches in flight outlive the destruction of their graph.
static void release_graph(xg_run *run, xg_graph *graph) {
  XG_RELEASE(&run->scope, cuGraphExecDestroy, graph->executable);
  XG_RELEASE(&run->scope, cuGraphDestroy, graph->definition);
  xg_arena_release(&graph->arena);
  *graph = (xg_graph){0};
}

void xg_replay_release(xg_run *run) {
  for (int i = 0; i < run->program->placement.steps.count; i++)
    XG_RELEASE(&run->scope, cuGraphDestroy, run->resources->child_graphs[i]);
  for (int i = 0; i < run->program->placement.sequence_count; i++)
    for (int j = 0; j < MOST_GRAPHS; j++) release_graph(run, &run->resources->graphs[i].graphs[j]);
}

static bool matches(const xg_run *run, const xg_graph *graph) {
  return graph->executable &&
         memcmp(graph->arrays, run->resources->arrays, address_bytes(run)) == 0;
}

// Returns how often the run's addresses have lately had no graph, this time included.
static int count_miss(const xg_run *run, graph_cache *cache) {
  uint64_t hash = xg_hash_bytes(run->resources->arrays, address_bytes(run));
  for (int i = 0; i < MOST_GRAPHS; i++) {
    cache_miss *miss = &cache->misses[i];
    if (miss->hash == hash) return miss->count = miss->count % UPDATES_PER_INSTANTIATION + 1;
  }
  cache->misses[cache->oldest_miss] = (cache_miss){hash, 1};
  cache->oldest_miss = (cache->oldest_miss + 1) % MOST_GRAPHS;
  return 1;
}

// Moves the graph for this run to the front: the one that has its addresses, or an empty one if it
// has earned that, or else the least recently used.
static xg_graph *choose_graph(const xg_run *run, graph_cache *cache) {
  int chosen = 0;
  while (chosen < cache->graph_count && !matches(run, &cache->graphs[chosen])) chosen++;
  if (chosen == cache->graph_count) {
    bool grows = chosen == 0 || count_miss(run, cache) == UPDATES_PER_INSTANTIATION;
    if (grows && cache->graph_count < MOST_GRAPHS) cache->graph_count++;
    chosen = cache->graph_count - 1;
  }
  xg_graph graph = cache->graphs[chosen];
  memmove(&cache->graphs[1], &cache->graphs[0], sizeof graph * (size_t)chosen);
  cache->graphs[0] = graph;
  return &cache->graphs[0];
}

// The driver has copied what it needs of the child graphs. Those of collectives are kept, because
// one device alone may not capture them again.
static xg_status release_children(xg_run *run, xg_status status) {
  bool refused = run->scope.refused, had_failed = status != XG_OK;
  for (int i = 0; i < run->program->placement.steps.count; i++) {
    CUgraph *child = &run->resources->child_graphs[i];
    if (run->program->placement.steps.items[i]->step->kind == XG_STEP_COLLECTIVE) continue;
    if (*child) status = xg_status_first(status, XG_CUDA(&run->scope, cuGraphDestroy, *child));
    *child = NULL;
  }
  if (had_failed) run->scope.refused = refused;
  return status;
}

static xg_status build_graph(xg_run *run, const xg_placed_sequence *sequence, xg_graph *out_graph) {
  XG_TRY(release_children(run, xg_capture_graph(run, sequence, out_graph)));
  CUgraphExec executable = NULL;
  unsigned flags =
      xg_program_communicates(run->program) ? CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY : 0;
  XG_TRY(
      XG_CUDA(&run->scope, cuGraphInstantiateWithFlags, &executable, out_graph->definition, flags));
  out_graph->executable = executable;
  out_graph->arrays = xg_arena_allocate(&out_graph->arena, address_bytes(run));
  return XG_OK;
}

static xg_status update_or_build(xg_run *run, const xg_placed_sequence *sequence, xg_graph *graph) {
  if (graph->executable) {
    bool refused = false;
    XG_TRY(xg_catch_refusal(&run->scope, release_children(run, xg_relocate_graph(run, graph)),
                            &refused));
    if (!refused) return XG_OK;
    release_graph(run, graph);
  }
  return build_graph(run, sequence, graph);
}

// Leaves the graph with the run's addresses, or empty.
static xg_status bind_graph(xg_run *run, const xg_placed_sequence *sequence, xg_graph *graph) {
  if (matches(run, graph)) return XG_OK;
  XG_TRY(xg_scope_relax(&run->scope));
  xg_status status = update_or_build(run, sequence, graph);
  if (status)
    release_graph(run, graph);
  else
    memcpy(graph->arrays, run->resources->arrays, address_bytes(run));
  return status;
}

void xg_lower_graph_level(xg_program *program, xg_graph_level level, xg_status refusal) {
  pthread_mutex_lock(&program->lock);
  if (level < program->graph_level) program->graph_level = level;
  program->refusal = xg_status_first(program->refusal, refusal);
  pthread_mutex_unlock(&program->lock);
}

static bool is_graph(const xg_run *run, const xg_placed_sequence *sequence) {
  xg_graph_summary summary = run->program->summaries[sequence->index];
  return summary.nodes > 0 && summary.needs <= run->graph_level;
}

// Nothing has run when a graph is refused, so a plainer way can take over.
static xg_status give_way_if_refused(xg_run *run, xg_graph_level needed, xg_status status) {
  if (!status || !run->scope.refused) return status;
  run->graph_level = needed == XG_GRAPHS_STRAIGHT ? XG_GRAPHS_OFF : XG_GRAPHS_STRAIGHT;
  xg_lower_graph_level(run->program, run->graph_level, status);
  return XG_OK;
}

xg_status xg_replay_sequence(xg_run *run, const xg_placed_sequence *sequence, bool *out_launched) {
  if (!is_graph(run, sequence)) return XG_OK;
  xg_graph *graph = choose_graph(run, &run->resources->graphs[sequence->index]);
  run->scope.refused = false;
  xg_status status = bind_graph(run, sequence, graph);
  if (!status)
    status = XG_CUDA(&run->scope, cuGraphLaunch, graph->executable,
                     xg_run_stream(run, sequence->stream));
  *out_launched = !status;
  run->scope.counts.launches += !status;
  return give_way_if_refused(run, run->program->summaries[sequence->index].needs, status);
}

xg_status xg_replay_capture_ahead(xg_run *run) {
  const xg_placement *placement = &run->program->placement;
  XG_TRY(xg_scope_relax(&run->scope));
  run->scope.refused = false;
  for (int i = 0; i < placement->steps.count && run->graph_level != XG_GRAPHS_OFF; i++) {
    const xg_placed_step *placed = placement->steps.items[i];
    if (placed->step->kind != XG_STEP_COLLECTIVE || !xg_may_capture(placed->step)) continue;
    xg_status status = xg_capture_library_call(run, placed, &run->resources->child_graphs[i]);
    XG_TRY(give_way_if_refused(run, XG_GRAPHS_STRAIGHT, status));
  }
  const xg_placed_sequence *main = &placement->main;
  if (!is_graph(run, main)) return XG_OK;
  xg_graph *graph = choose_graph(run, &run->resources->graphs[main->index]);
  return give_way_if_refused(run, run->program->summaries[main->index].needs,
                             bind_graph(run, main, graph));
}
