// Column kernels: neighbouring threads hold neighbouring results, so reads are coalesced when the
// fastest dimension is kept. A block covers a tile of results with several lines of threads, each
// line folding every so many positions; with few tiles, several blocks share one.
//
// The heroes are independent of each other. Roots are either computed from the results, or have
// one element for each input element and are written on the way.
#include "gpu/kernels/reduction/domain.h"
#include "gpu/kernels/reduction/split.h"

enum { BLOCKS_PER_MULTIPROCESSOR = 4, LEAST_TRIPS = 4, MAX_STAGED_BYTES = 48 << 10 };
// Of partial results: enough for a variance's four f32 values in each of a vector's eight lanes.
enum { PREFERRED_THREAD_BYTES = 128 };

typedef struct {
  xg_reduction_domain domain;
  xg_expression result, position;
  xg_node_vector result_roots, element_roots;
  int lanes;
  int64_t line_threads, lines;
  xg_split_reduction split;
} column_plan;

static bool claim_column(xg_section *section, xg_node *node) {
  const column_plan *plan = section->config;
  if (!xg_is_reduce_of(node, plan->domain.results, plan->domain.positions) ||
      !xg_is_demanded_only_at(section, node, plan->result))
    return false;
  xg_demand_folded(section, node->instruction, plan->result, plan->position);
  return true;
}

static bool demand_roots(xg_section *section, column_plan *plan) {
  xg_expression element =
      xg_folded_offset(&section->algebra, plan->domain.lead, plan->result, plan->position);
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    bool is_result = xg_stored_count(root) == plan->domain.results;
    if (!is_result && xg_stored_count(root) != plan->domain.results * plan->domain.positions)
      return false;
    xg_demand_root(section, root, is_result ? plan->result : element);
    xg_node_vector *roots = is_result ? &plan->result_roots : &plan->element_roots;
    XG_PUSH(section->arena, roots, root);
    root->may_overwrite = !is_result;
  }
  return true;
}

static bool is_one_pass(const xg_section *section, const column_plan *plan) {
  for (int i = 0; i < section->heroes.count; i++)
    if (section->heroes.items[i]->stage > 1) return false;
  for (int i = 0; i < plan->element_roots.count; i++) {
    const xg_node *root = plan->element_roots.items[i];
    if (xg_node_of(section, xg_stored_value(root))->stage > 0 || root->stage > 0) return false;
  }
  return section->heroes.count > 0;
}

// Narrower tiles give more blocks without a split, down to one cache line.
static int64_t choose_line_threads(const xg_section *section, int64_t vectors, int lanes) {
  if (vectors <= XG_WARP_SIZE && vectors != xg_ceil_power_of_two(vectors)) return vectors;
  int64_t threads = xg_min(vectors, XG_WARP_SIZE), least = lanes >= 4 ? 8 : 16;
  while (threads > least &&
         xg_ceil_divide(vectors, threads) < (int64_t)2 * section->target->multiprocessors)
    threads /= 2;
  return threads;
}

static bool choose_geometry(xg_section *section, column_plan *plan) {
  int64_t partial_bytes = xg_partial_bytes(section->heroes), positions = plan->domain.positions;
  int lanes =
      (int)xg_gcd(xg_min(xg_preferred_lanes(section), 8), xg_minor_run(plan->domain.lead, false));
  while (lanes > 1 && partial_bytes * lanes > PREFERRED_THREAD_BYTES) lanes /= 2;
  int64_t vectors = plan->domain.results / lanes;
  plan->lanes = section->copies = lanes;
  plan->line_threads = choose_line_threads(section, vectors, lanes);
  plan->lines = xg_min(section->threads / plan->line_threads, positions);
  int64_t tiles = xg_ceil_divide(vectors, plan->line_threads),
          trips = xg_ceil_divide(positions, plan->lines);
  int64_t splits =
      xg_min((int64_t)BLOCKS_PER_MULTIPROCESSOR * section->target->multiprocessors / tiles,
             trips / LEAST_TRIPS);
  if (splits < 2 || trips < (int64_t)4 * LEAST_TRIPS) splits = 1;
  plan->split = xg_reserve_split_reduction(section, section->heroes, tiles, splits,
                                           plan->line_threads * lanes);
  section->blocks = tiles * splits;
  section->serial_steps += 2 + (double)trips / (double)splits / 4;
  section->extra_operations =
      4.0 * (double)section->blocks * (double)section->threads * lanes * section->heroes.count;
  section->shared_bytes = partial_bytes * lanes * section->threads;
  return section->shared_bytes <= MAX_STAGED_BYTES;
}

static bool plan_column(xg_section *section, xg_node *hero, int variant) {
  (void)hero;
  column_plan *plan = section->config = XG_NEW(section->arena, column_plan);
  plan->domain = xg_find_reduction_domain(section, variant);
  if (plan->domain.results == 1) return false;
  plan->result = xg_fast_variable(section, plan->domain.results);
  plan->position = xg_slow_variable(section, plan->domain.positions, plan->domain.results);
  section->slow_sharing = LEAST_TRIPS;
  return demand_roots(section, plan) && xg_spread_demands(section, claim_column) &&
         is_one_pass(section, plan) && choose_geometry(section, plan);
}

static void emit_results(xg_elemental *emitter, xg_expression tile, xg_expression column) {
  const column_plan *plan = emitter->section->config;
  xg_expression result = xg_scale_add(emitter->algebra, tile, plan->split.width, column);
  XG_IF(emitter->kernel, xg_emit_is_within(emitter, result, plan->domain.results).values[0]) {
    xg_emit_roots(emitter, plan->result_roots,
                  xg_define(emitter->algebra, result, plan->domain.results, 0));
  }
}

static void fold_positions(xg_elemental *emitter, xg_accumulators folds, xg_expression result,
                           xg_expression first) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const column_plan *plan = emitter->section->config;
  int64_t positions = plan->domain.positions;
  xg_type type = xg_index_type(positions);
  XG_FOR(kernel, trip, xg_materialize(emitter, first, 0, type), xg_integer(kernel, type, positions),
         plan->lines * plan->split.splits.count) {
    xg_limit_unrolling(emitter);
    xg_expression position = xg_bind(emitter, trip, positions);
    for (int i = 0; i < folds.count; i++)
      xg_fold_later_inputs(emitter, &folds.items[i],
                           xg_folded_index(algebra, folds.items[i].fold, result, position),
                           plan->lanes, NULL);
    xg_emit_roots(emitter, plan->element_roots,
                  xg_folded_offset(algebra, plan->domain.lead, result, position));
  }
}

static void emit_column(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const column_plan *plan = section->config;
  int64_t tiles = plan->split.splits.tiles, width = plan->split.width;
  // Tiles vary fastest, so that blocks which run together read neighbouring memory.
  xg_expression block = xg_bind(emitter, emitter->block, section->blocks), thread = emitter->thread;
  xg_reduction_split self = {&plan->split, NULL, xg_quotient(algebra, block, tiles), emit_results};
  self.tile = xg_modulo(algebra, block, tiles);
  xg_expression line = xg_quotient(algebra, thread, plan->line_threads);
  xg_expression place = xg_modulo(algebra, thread, plan->line_threads);
  xg_expression vector = xg_scale_add(algebra, self.tile, plan->line_threads, place);

  xg_partials staged = xg_shared_partials(emitter, section->heroes, plan->lines * width);
  XG_IF(kernel, xg_emit_is_within(emitter, line, plan->lines).values[0]) {
    xg_accumulators folds = xg_start_folds(emitter, section->heroes, plan->lanes);
    XG_IF(kernel,
          xg_emit_is_within(emitter, vector, plan->domain.results / plan->lanes).values[0]) {
      xg_expression result = xg_lanes_of(emitter, vector, plan->lanes, plan->domain.results);
      fold_positions(emitter, folds, result, xg_scale_add(algebra, self.number, plan->lines, line));
    }
    xg_store_partials(emitter, staged,
                      xg_lanes_of(emitter, thread, plan->lanes, plan->lines * width), folds);
  }
  xg_finish_staged_columns(emitter, &self, staged, plan->lines);
  xg_merge_reduction(emitter, &self);
}

const xg_family xg_column_family = {.name = "column",
                                    .configure = plan_column,
                                    .count_variants = xg_count_reduction_domains,
                                    .emit = emit_column};
