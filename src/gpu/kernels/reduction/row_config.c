// Which reductions a row kernel folds in which pass, and how threads share the rows.
#include "gpu/kernels/reduction/row.h"

#include <math.h>

#include "gpu/target/techniques.h"

enum {
  MAX_THREADS = 1024,  // CUDA's limit. It leaves each thread 64 registers, and half as many 128.
  // With a vector or two in flight from each thread, four blocks make the 32 KiB that a
  // multiprocessor of an H200 needs for its full bandwidth.
  BLOCKS_PER_MULTIPROCESSOR = 4,
  LOADS_IN_FLIGHT = 4,          // From one thread: ptxas unrolls a short loop four times.
  FEW_BLOCKS = 48,              // Whose sums split.c merges without a second level.
  MAX_STAGED_BYTES = 40 << 10,  // Leaves room for the rest within the 48 KiB that every GPU gives.
  // The rest are guesses.
  MAX_PASSES = 6,  // Each repeats the code of its members. A layer norm takes three.
  MANY_INPUTS = 32,
  LONG_ROW = 2048,       // From here on, whole vectors repay a separate path for the ends.
  LONG_CODE = 60,        // Operations for one element, past which they need many registers.
  HELD_ELEMENTS = 16,    // Of a row, in one thread's registers. Half as many if the code is long.
  MAX_COLUMN_LANES = 8,  // Each lane has its own accumulators for the column heroes.
  // Of those accumulators in a thread: 64 registers at most, and 16 in a block of twice the size.
  MAX_COLUMN_BYTES = 256,
  FEW_COLUMN_BYTES = 64,
  ROW_GROUPS_PER_BLOCK = 4,  // A block's slot is as large as a row, so it should read several.
};

static xg_expression element_offset(xg_section *section, const xg_row_config *config) {
  return xg_folded_offset(&section->algebra, config->domain.representative, config->row,
                          config->column);
}

static bool runs_down_columns(xg_section *section, const xg_row_config *config,
                              const xg_node *node) {
  return config->domain.results > 1 &&
         xg_is_reduce_of(node, config->domain.positions, config->domain.results) &&
         xg_folded_offset(&section->algebra, node->instruction, config->column, config->row) ==
             element_offset(section, config);
}

static bool claim_row(xg_section *section, xg_node *node) {
  xg_row_config *config = section->config;
  if (node->instruction->opcode != XG_OPCODE_REDUCE) return false;
  if (xg_is_reduce_of(node, config->domain.results, config->domain.positions) &&
      xg_is_demanded_only_at(section, node, config->row)) {
    xg_demand_folded(section, node->instruction, config->row, config->column);
    return true;
  }
  if (!runs_down_columns(section, config, node) ||
      !xg_is_demanded_only_at(section, node, config->kept_column))
    return false;
  xg_demand_folded(section, node->instruction, config->column, config->row);
  XG_PUSH(section->arena, &config->column_heroes, node);
  return true;
}

static const bool *find_column_dependents(xg_section *section, const xg_row_config *config) {
  bool *depends = XG_NEW_ARRAY(section->arena, bool, section->node_count);
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    if (node->is_input) continue;
    depends[i] = runs_down_columns(section, config, node);
    for (int j = 0; j < node->instruction->operand_count; j++)
      depends[i] |= depends[xg_operand_node(section, node, j)->position];
  }
  return depends;
}

// Whether it only lengthens the rows, by less than a warp can store. A padded product asks for
// that.
static bool pads_rows(const xg_row_config *config, const xg_instruction *root) {
  if (root->opcode != XG_OPCODE_PAD || config->domain.positions < LONG_ROW ||
      root->operands[1]->opcode != XG_OPCODE_CONSTANT ||
      xg_same_dimensions(root->shape, root->operands[0]->shape))
    return false;
  const xg_shape *rows = root->operands[0]->shape;
  int last = rows->rank - 1;
  for (int i = 0; i <= last; i++) {
    xg_padding_dimension padding = root->attributes.padding[i];
    if (padding.low || padding.interior || padding.high < 0 ||
        padding.high > (i == last) * XG_WARP_SIZE)
      return false;
  }
  return last >= 0 && rows->dimensions[last] == config->domain.positions &&
         xg_minor_run(config->domain.representative, true) == config->domain.positions &&
         xg_element_count(rows) == config->domain.results * config->domain.positions;
}

static bool demand_roots(xg_section *section, xg_row_config *config) {
  const bool *depends_on_columns = find_column_dependents(section, config);
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    root->leaves_padding = pads_rows(config, root->instruction);
    int64_t count = xg_stored_count(root);
    if (count == config->domain.positions && depends_on_columns[root->position]) {
      if (root->leaves_padding) return false;
      xg_demand_root(section, root, config->kept_column);
      XG_PUSH(section->arena, &config->column_roots, root);
    } else if (count == config->domain.results) {
      xg_demand_root(section, root, config->row);
      XG_PUSH(section->arena, &config->row_roots, root);
    } else if (count == config->domain.results * config->domain.positions) {
      xg_demand_root(section, root, element_offset(section, config));
      XG_PUSH(section->arena, &config->element_roots, root);
    } else {
      return false;
    }
  }
  return true;
}

static bool is_column_hero(const xg_row_config *config, const xg_node *hero) {
  for (int i = 0; i < config->column_heroes.count; i++)
    if (config->column_heroes.items[i] == hero) return true;
  return false;
}

// Column heroes and element roots all wait for the last pass that any of them needs.
static bool assign_passes(xg_section *section, xg_row_config *config) {
  if ((config->column_roots.count > 0) != (config->column_heroes.count > 0) ||
      section->heroes.count == config->column_heroes.count)
    return false;
  int64_t count = 1;
  for (int i = 0; i < section->heroes.count; i++)
    count = xg_max(count, section->heroes.items[i]->stage);
  for (int i = 0; i < config->element_roots.count; i++)
    count = xg_max(count, config->element_roots.items[i]->stage + 1);
  if (count > MAX_PASSES) return false;
  config->pass_count = (int)count;
  config->passes = XG_NEW_ARRAY(section->arena, xg_row_pass, count);
  config->passes[count - 1].roots = config->element_roots;
  for (int i = 0; i < section->heroes.count; i++) {
    xg_node *hero = section->heroes.items[i];
    assert(hero->stage >= 1 && hero->stage <= count);
    if (!is_column_hero(config, hero))
      XG_PUSH(section->arena, &config->passes[hero->stage - 1].heroes, hero);
  }
  return true;
}

static int64_t wanted_threads(const xg_section *section) {
  return (int64_t)section->target->multiprocessors * BLOCKS_PER_MULTIPROCESSOR * XG_BLOCK_THREADS;
}

// The row is loaded once. A guess puts the shuffles of a pass at a quarter of that wait.
static double steps_in_registers(const xg_row_config *config) {
  return 1 + 0.25 * config->pass_count;
}

static bool choose_registers(xg_section *section, xg_row_config *config) {
  int64_t vectors = config->domain.positions / config->lanes, rows = config->domain.results;
  bool is_heavy = section->code_size > LONG_CODE || config->column_heroes.count > 0;
  int64_t chunks = xg_clamp(HELD_ELEMENTS / (is_heavy ? 2 : 1) / config->lanes, 1,
                            LOADS_IN_FLIGHT * (config->lanes > 1 ? 1 : 2));
  // A row's threads read at least a cache line together.
  int64_t least = xg_min(xg_ceil_power_of_two(vectors), config->lanes >= 4 ? 8 : XG_WARP_SIZE);
  int64_t threads = xg_max(least, xg_ceil_power_of_two(xg_ceil_divide(vectors, chunks)));
  // Half the threads with a few more elements each may fit the row exactly.
  int64_t half = threads / 2;
  if (half >= least && vectors % threads != 0 && vectors % half == 0 &&
      vectors / half <= chunks + chunks / 2)
    threads = half;
  // With few rows, more threads take fewer elements each, until the device is half full.
  while (threads < xg_min(vectors, XG_BLOCK_THREADS) &&
         rows * threads < wanted_threads(section) / 2)
    threads *= 2;
  bool needs_row = config->pass_count > 1 || config->column_heroes.count > 0;
  // Large blocks leave each thread few registers.
  int64_t most = !needs_row ? XG_BLOCK_THREADS : is_heavy ? MAX_THREADS / 2 : MAX_THREADS;
  if (needs_row && is_heavy && threads == 2 * most) threads = most;
  if (threads > most) return false;
  config->row_threads = threads;
  config->split.splits.count = 1;
  config->chunks = (int)xg_ceil_divide(vectors, threads);
  // Fewer, larger blocks have fewer sums of columns to merge.
  bool merges_much =
      config->column_heroes.count > 0 && rows * threads > 4 * wanted_threads(section) &&
      xg_partial_bytes(config->column_heroes) * config->lanes * chunks <= FEW_COLUMN_BYTES;
  section->threads = xg_max(threads, merges_much ? 2 * XG_BLOCK_THREADS : XG_BLOCK_THREADS);
  section->copies = config->chunks * config->lanes;
  section->serial_steps += steps_in_registers(config);
  return true;
}

// A row of three times a power of two vectors would leave a quarter of its threads idle. Half as
// many threads take three half vectors each instead, and so also shuffle half as often. That needs
// about 80 registers, and repays them only over many rows. By the clock, the gradient of a layer
// norm of 8,192 x 768 takes 21 us for 26, with every block traced.
static bool choose_exact_fit(xg_section *section, xg_row_config *config) {
  enum { LANES = MAX_COLUMN_LANES / 2, CHUNKS = 3, RESIDENT_BLOCKS = 3 };
  int64_t columns = config->domain.positions, threads = columns / LANES / CHUNKS;
  if (!xg_allows(section->target, XG_TECHNIQUE_EXACT_ROWS) || config->column_heroes.count == 0 ||
      config->lanes != MAX_COLUMN_LANES || section->code_size > LONG_CODE ||
      xg_partial_bytes(config->column_heroes) * MAX_COLUMN_LANES > FEW_COLUMN_BYTES)
    return false;
  if (threads < XG_WARP_SIZE || threads > XG_BLOCK_THREADS ||
      xg_ceil_power_of_two(threads) * LANES * CHUNKS != columns ||
      config->domain.results * threads < 2 * wanted_threads(section))
    return false;
  config->lanes = LANES;
  config->chunks = CHUNKS;
  config->row_threads = threads;
  section->copies = CHUNKS * LANES;
  section->resident_blocks = RESIDENT_BLOCKS;
  section->serial_steps += steps_in_registers(config);
  return true;
}

// A block that has its multiprocessor to itself needs all the threads that it can get.
static void choose_cache(xg_section *section, xg_row_config *config) {
  bool has_few_rows = config->domain.results <= section->target->multiprocessors;
  bool is_alone = xg_choose_row_cache(section, config) || has_few_rows;
  section->threads = is_alone ? MAX_THREADS : MAX_THREADS / 2;
  if (section->code_size > LONG_CODE) section->threads = MAX_THREADS / 2;
}

// As many as fill the device. The two limits are guesses: a loop of under eight trips is over
// before splits could be merged, and a split makes at least two.
static int64_t choose_splits(const xg_section *section, const xg_row_config *config) {
  enum { LEAST_TRIPS = 2, SHORT_LOOP = 8 };
  int64_t trips = config->domain.positions / config->lanes / XG_BLOCK_THREADS;
  if (config->pass_count > 1 || trips < SHORT_LOOP) return 1;
  return xg_clamp(wanted_threads(section) / XG_BLOCK_THREADS / config->domain.results, 1,
                  trips / LEAST_TRIPS);
}

static void choose_loop(xg_section *section, xg_row_config *config) {
  if (config->pass_count > 1) choose_cache(section, config);
  config->row_threads = section->threads;
  int64_t splits = choose_splits(section, config);
  config->split = xg_reserve_split_reduction(section, config->passes[0].heroes,
                                             config->domain.results, splits, 1);
  section->copies = (config->lanes + config->has_ragged_ends) * config->pass_count;
  double trips =
      (double)config->domain.positions / (double)(config->lanes * config->row_threads * splits);
  // Later passes over a cached row wait for their barriers, and not for memory.
  int memory_passes = config->cached.count > 0 ? 1 : config->pass_count;
  section->serial_steps += config->pass_count + trips / LOADS_IN_FLIGHT * memory_passes;
}

static bool choose_geometry(xg_section *section, xg_row_config *config) {
  int64_t columns = config->domain.positions,
          run = xg_minor_run(config->domain.representative, true);
  int preferred = (int)xg_min(xg_preferred_lanes(section),
                              config->column_heroes.count ? MAX_COLUMN_LANES : XG_MAX_LANES);
  config->lanes = (int)xg_gcd(preferred, run);
  config->has_ragged_ends = config->lanes < preferred && run == columns && columns >= LONG_ROW &&
                            config->column_heroes.count == 0;
  if (config->has_ragged_ends) config->pitch = xg_common_row_pitch(section, config);
  config->has_ragged_ends &= config->pitch > 0;
  if (config->has_ragged_ends) config->lanes = preferred;
  if (config->has_ragged_ends ||
      !(choose_exact_fit(section, config) || choose_registers(section, config))) {
    if (config->column_heroes.count > 0) return false;
    choose_loop(section, config);
  }
  int64_t lines = section->threads / config->row_threads;
  config->row_groups = xg_ceil_divide(config->domain.results, lines);
  if (config->column_heroes.count > 0) {
    int64_t blocks = xg_min(
        xg_max(config->row_groups / ROW_GROUPS_PER_BLOCK, xg_min(config->row_groups, FEW_BLOCKS)),
        section->resident_blocks
            ? (int64_t)section->resident_blocks * section->target->multiprocessors
            : wanted_threads(section) / section->threads);
    config->split = xg_reserve_split_reduction(section, config->column_heroes, 1, blocks, columns);
    section->serial_steps *= ceil((double)config->row_groups / (double)blocks);
    section->blocks = blocks;
    if (lines > 1)
      section->shared_bytes = lines * columns * xg_partial_bytes(config->column_heroes);
    if (section->shared_bytes > MAX_STAGED_BYTES) return false;
    if (xg_partial_bytes(config->column_heroes) * section->copies > MAX_COLUMN_BYTES) return false;
  } else {
    section->blocks = config->row_groups * config->split.splits.count;
  }
  section->shared_bytes += xg_partial_bytes(section->heroes) * XG_WARP_SIZE;
  if (section->shared_bytes > section->target->shared_bytes_per_block) return false;
  if (config->column_heroes.count > 0)
    config->prefetch = xg_choose_prefetch(
        section,
        (xg_streaming_loop){element_offset(section, config), config->domain.results * columns,
                            config->lanes, config->chunks, config->row_groups / section->blocks});
  double shuffles =
      2 * log2((double)config->row_threads) * (section->heroes.count - config->column_heroes.count);
  section->extra_operations = shuffles * (double)config->row_groups * (double)section->threads;
  return true;
}

// Threads past the end of a row or of the rows repeat another's reads, which rules out writing in
// place.
static bool has_idle_threads(const xg_section *section, const xg_row_config *config) {
  return config->chunks > 0 &&
         (config->chunks * config->row_threads * config->lanes != config->domain.positions ||
          config->domain.results % (section->threads / config->row_threads) != 0);
}

bool xg_configure_row(xg_section *section, xg_node *hero, int variant) {
  (void)hero;
  xg_row_config *config = section->config = XG_NEW(section->arena, xg_row_config);
  config->domain = xg_find_reduction_domain(section, variant);
  config->column = xg_fast_variable(section, config->domain.positions);
  config->row = xg_slow_variable(section, config->domain.results, config->domain.positions);
  config->kept_column = xg_fast_variable(section, config->domain.positions);
  double columns = (double)config->domain.positions;
  section->fast_sharing = fmax(fmin(columns / 2, 8), columns / MAX_THREADS);
  if (!demand_roots(section, config) || !xg_spread_demands(section, claim_row)) return false;
  if (!assign_passes(section, config) || !choose_geometry(section, config)) return false;
  // Told nothing, ptxas saves registers for other blocks, and spills those of many pointers.
  if (section->blocks == 1 && section->inputs.count > MANY_INPUTS) section->resident_blocks = 1;
  for (int i = 0; i < config->element_roots.count; i++)
    config->element_roots.items[i]->may_overwrite = !has_idle_threads(section, config);
  return true;
}
