// Column kernels: neighbouring threads hold neighbouring results, so reads are coalesced when the
// fastest dimension is kept. A block covers a tile of results with several lines of threads, each
// line folding every so many positions; with few tiles, several blocks share one.
//
// The heroes are independent of each other. Roots are either computed from the results, or have
// one element for each input element and are written on the way.
#include "gpu/kernels/reduction/domain.h"
#include "gpu/kernels/reduction/prefetch.h"
#include "gpu/kernels/reduction/split.h"
#include "gpu/target/techniques.h"

enum {
  // With a vector or two in flight from each thread, four blocks make the 32 KiB that a
  // multiprocessor of an H200 needs for its full bandwidth.
  BLOCKS_PER_MULTIPROCESSOR = 4,
  LOADS_IN_FLIGHT = 4,  // From one thread: ptxas unrolls a short loop four times.
  // Guesses: a split has to make a few trips to repay its slot, and a loop of under 16 is over
  // before splits could be merged.
  LEAST_TRIPS = 4,
  LEAST_TRIPS_TO_SPLIT = 16,
  MAX_LANES = 8,  // A vector of 16-bit values. More would only multiply the accumulators.
  // Of partial results: enough for a variance's four f32 values in each of those lanes.
  PREFERRED_THREAD_BYTES = 128,
  MAX_STAGED_BYTES = 48 << 10,  // The shared memory that every GPU gives a block.
  // Guesses, for a register tile. Each element of an input is in so many terms, at least.
  LEAST_PAIRS = 32,
  MOST_TILE_BYTES = 64,    // Of partial results. With more, four blocks would lack the registers.
  MOST_TILE_CODE = 800,    // Operations of all its lanes.
  STAGING_OPERATIONS = 4,  // Roughly, to store, load and fold one partial result.
};

typedef struct {
  xg_reduction_domain domain;
  xg_expression result, position;
  xg_node_vector result_roots, element_roots;
  int lanes;
  int64_t line_threads, lines;
  xg_split_reduction split;
  xg_prefetch prefetch;
} column_config;

static bool claim_column(xg_section *section, xg_node *node) {
  const column_config *config = section->config;
  if (!xg_is_reduce_of(node, config->domain.results, config->domain.positions) ||
      !xg_is_demanded_only_at(section, node, config->result))
    return false;
  xg_demand_folded(section, node->instruction, config->result, config->position);
  return true;
}

static xg_expression element_offset(xg_section *section, const column_config *config) {
  return xg_folded_offset(&section->algebra, config->domain.representative, config->result,
                          config->position);
}

static bool demand_roots(xg_section *section, column_config *config) {
  xg_expression element = element_offset(section, config);
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    bool is_result = xg_stored_count(root) == config->domain.results;
    if (!is_result && xg_stored_count(root) != config->domain.results * config->domain.positions)
      return false;
    xg_demand_root(section, root, is_result ? config->result : element);
    xg_node_vector *roots = is_result ? &config->result_roots : &config->element_roots;
    XG_PUSH(section->arena, roots, root);
    root->may_overwrite = !is_result;
  }
  return true;
}

static bool is_one_pass(const xg_section *section, const column_config *config) {
  for (int i = 0; i < section->heroes.count; i++)
    if (section->heroes.items[i]->stage > 1) return false;
  for (int i = 0; i < config->element_roots.count; i++) {
    const xg_node *root = config->element_roots.items[i];
    if (xg_node_of(section, xg_stored_value(root))->stage > 0 || root->stage > 0) return false;
  }
  return section->heroes.count > 0;
}

static const xg_shape *largest_input(const xg_section *section) {
  const xg_shape *largest = xg_scalar_shape(XG_F32);
  for (int i = 0; i < section->inputs.count; i++) {
    const xg_shape *shape = section->inputs.items[i]->instruction->shape;
    if (xg_shape_bytes(shape) > xg_shape_bytes(largest)) largest = shape;
  }
  return largest;
}

// Narrower tiles give more blocks without a split. They narrow until each multiprocessor has two,
// but not below a cache line, which eight threads fill with whole vectors.
static int64_t choose_line_threads(const xg_section *section, int64_t vectors, int lanes) {
  if (vectors <= XG_WARP_SIZE && vectors != xg_ceil_power_of_two(vectors)) return vectors;
  bool has_whole_vectors = lanes * xg_type_bytes(largest_input(section)->type) >= XG_VECTOR_BYTES;
  int64_t threads = xg_min(vectors, XG_WARP_SIZE), least = has_whole_vectors ? 8 : 16;
  while (threads > least &&
         xg_ceil_divide(vectors, threads) < (int64_t)2 * section->target->multiprocessors)
    threads /= 2;
  return threads;
}

// Whether the terms come from pairs of elements of far smaller arrays, as forces between bodies do.
static bool is_pairwise(const xg_section *section, const column_config *config) {
  return xg_allows(section->target, XG_TECHNIQUE_REGISTER_TILES) &&
         config->element_roots.count == 0 &&
         xg_element_count(largest_input(section)) * LEAST_PAIRS <=
             config->domain.results * config->domain.positions;
}

// There a thread's results are a register tile: what a position loads serves them all, wherever
// they lie in memory.
static int choose_lanes(const xg_section *section, const column_config *config) {
  int64_t partial_bytes = xg_partial_bytes(section->heroes);
  int64_t lanes = xg_gcd(xg_min(xg_preferred_lanes(section), MAX_LANES),
                         xg_minor_run(config->domain.representative, false));
  while (lanes > 1 && partial_bytes * lanes > PREFERRED_THREAD_BYTES) lanes /= 2;
  int64_t tile = is_pairwise(section, config) ? xg_gcd(MAX_LANES, config->domain.results) : 1;
  while (tile > 1 &&
         (partial_bytes * tile > MOST_TILE_BYTES || section->code_size * tile > MOST_TILE_CODE))
    tile /= 2;
  return (int)xg_max(lanes, tile);
}

static bool choose_geometry(xg_section *section, column_config *config) {
  int64_t partial_bytes = xg_partial_bytes(section->heroes), positions = config->domain.positions;
  int lanes = choose_lanes(section, config);
  int64_t vectors = config->domain.results / lanes;
  assert(vectors * lanes == config->domain.results);
  config->lanes = section->copies = lanes;
  config->line_threads = choose_line_threads(section, vectors, lanes);
  assert(config->line_threads > 0);
  config->lines = xg_min(section->threads / config->line_threads, positions);
  int64_t tiles = xg_ceil_divide(vectors, config->line_threads),
          trips = xg_ceil_divide(positions, config->lines);
  int64_t splits =
      xg_min((int64_t)BLOCKS_PER_MULTIPROCESSOR * section->target->multiprocessors / tiles,
             trips / LEAST_TRIPS);
  if (splits < 2 || trips < LEAST_TRIPS_TO_SPLIT) splits = 1;
  config->split = xg_reserve_split_reduction(section, section->heroes, tiles, splits,
                                             config->line_threads * lanes);
  section->blocks = tiles * splits;
  section->extra_operations = STAGING_OPERATIONS * (double)section->blocks *
                              (double)section->threads * lanes * section->heroes.count;
  section->shared_bytes = partial_bytes * lanes * section->threads;
  if (section->shared_bytes > MAX_STAGED_BYTES) return false;
  if (xg_keeps_loops_rolled(section))
    config->prefetch = xg_choose_prefetch(
        section, (xg_streaming_loop){element_offset(section, config),
                                     config->domain.results * positions, lanes, 1, trips / splits});
  // The first load and the last store overlap with nothing.
  section->serial_steps += 2 + (double)trips / (double)splits / LOADS_IN_FLIGHT;
  return true;
}

static bool configure_column(xg_section *section, xg_node *hero, int variant) {
  (void)hero;
  column_config *config = section->config = XG_NEW(section->arena, column_config);
  config->domain = xg_find_reduction_domain(section, variant);
  if (config->domain.results == 1) return false;
  config->result = xg_fast_variable(section, config->domain.results);
  config->position = xg_slow_variable(section, config->domain.positions, config->domain.results);
  section->slow_sharing = LEAST_TRIPS;
  return demand_roots(section, config) && xg_spread_demands(section, claim_column) &&
         is_one_pass(section, config) && choose_geometry(section, config);
}

static void emit_results(xg_elemental *emitter, xg_expression tile, xg_expression column) {
  const column_config *config = emitter->section->config;
  xg_expression result = xg_scale_add(emitter->algebra, tile, config->split.width, column);
  XG_IF(emitter->kernel, xg_emit_is_within(emitter, result, config->domain.results).values[0]) {
    xg_emit_roots(emitter, config->result_roots,
                  xg_define(emitter->algebra, result, config->domain.results, 0));
  }
}

// One thread's results.
typedef struct {
  xg_elemental *emitter;
  const column_config *config;
  xg_accumulators folds;
  xg_expression result;
} column_thread;

static xg_expression locate(void *state, xg_expression position, int vector) {
  (void)vector;
  const column_thread *self = state;
  return xg_folded_offset(self->emitter->algebra, self->config->domain.representative, self->result,
                          position);
}

static void fold_position(void *state, xg_expression position, const xg_lanes *fetched) {
  const column_thread *self = state;
  xg_elemental *emitter = self->emitter;
  xg_provide_prefetched(emitter, &self->config->prefetch, fetched, 0);
  for (int i = 0; i < self->folds.count; i++) {
    const xg_accumulator *fold = &self->folds.items[i];
    xg_fold_later_inputs(emitter, fold,
                         xg_folded_index(emitter->algebra, fold->fold, self->result, position),
                         self->config->lanes, NULL);
  }
  xg_emit_roots(emitter, self->config->element_roots, locate(state, position, 0));
}

static void fold_positions(xg_elemental *emitter, xg_accumulators folds, xg_expression result,
                           xg_expression first) {
  xg_kernel *kernel = emitter->kernel;
  const column_config *config = emitter->section->config;
  column_thread self = {emitter, config, folds, result};
  int64_t positions = config->domain.positions, step = config->lines * config->split.splits.count;
  xg_type type = xg_index_type(positions);
  xg_value begin = xg_materialize(emitter, first, 0, type);
  if (config->prefetch.stages) {
    xg_emit_prefetched_loop(emitter, (xg_prefetched_loop){&config->prefetch, begin, positions, step,
                                                          locate, fold_position, &self});
    return;
  }
  XG_FOR(kernel, trip, begin, xg_integer(kernel, type, positions), step) {
    xg_limit_unrolling(emitter);
    fold_position(&self, xg_bind(emitter, trip, positions), NULL);
  }
}

static void emit_column(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const column_config *config = section->config;
  int64_t tiles = config->split.splits.tiles, width = config->split.width;
  // Tiles vary fastest, so that blocks which run together read neighbouring memory.
  xg_expression block = xg_bind(emitter, emitter->block, section->blocks), thread = emitter->thread;
  xg_reduction_split self = {&config->split, NULL, xg_quotient(algebra, block, tiles),
                             emit_results};
  self.tile = xg_modulo(algebra, block, tiles);
  xg_expression line = xg_quotient(algebra, thread, config->line_threads);
  xg_expression place = xg_modulo(algebra, thread, config->line_threads);
  xg_expression vector = xg_scale_add(algebra, self.tile, config->line_threads, place);

  xg_partials staged = xg_shared_partials(emitter, section->heroes, config->lines * width);
  XG_IF(kernel, xg_emit_is_within(emitter, line, config->lines).values[0]) {
    xg_accumulators folds = xg_start_folds(emitter, section->heroes, config->lanes);
    XG_IF(kernel,
          xg_emit_is_within(emitter, vector, config->domain.results / config->lanes).values[0]) {
      xg_expression result = xg_lanes_of(emitter, vector, config->lanes, config->domain.results);
      fold_positions(emitter, folds, result,
                     xg_scale_add(algebra, self.number, config->lines, line));
    }
    xg_store_partials(emitter, staged,
                      xg_lanes_of(emitter, thread, config->lanes, config->lines * width), folds);
  }
  xg_finish_staged_columns(emitter, &self, staged, config->lines);
  xg_merge_reduction(emitter, &self);
}

static void print_column(xg_text *text, const xg_section *section) {
  const column_config *config = section->config;
  xg_text_printf(text, ",\"lanes\":%d,\"tile\":[%d,%d]", config->lanes, (int)config->lines,
                 (int)config->split.width);
  xg_print_prefetch(text, &config->prefetch);
  xg_print_splits(text, &config->split.splits);
}

const xg_family xg_column_family = {.name = "column",
                                    .configure = configure_column,
                                    .count_variants = xg_count_reduction_domains,
                                    .emit = emit_column,
                                    .print = print_column};
