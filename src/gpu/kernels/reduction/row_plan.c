// Which reductions a row kernel folds in which pass, and how threads share the rows.
#include "gpu/kernels/reduction/row.h"

#include <math.h>

enum {
  MAX_THREADS = 1024,
  MAX_PASSES = 6,
  LONG_ROW = 2048,
  FEW_BLOCKS = 48,  // Whose sums one block merges at once.
  BLOCKS_PER_MULTIPROCESSOR = 4,
  MAX_STAGED_BYTES = 40 << 10,
};

static xg_expression element_offset(xg_section *section, const xg_row_plan *plan) {
  return xg_folded_offset(&section->algebra, plan->domain.lead, plan->row, plan->column);
}

static bool runs_down_columns(xg_section *section, const xg_row_plan *plan, const xg_node *node) {
  return plan->domain.results > 1 &&
         xg_is_reduce_of(node, plan->domain.positions, plan->domain.results) &&
         xg_folded_offset(&section->algebra, node->instruction, plan->column, plan->row) ==
             element_offset(section, plan);
}

static bool claim_row(xg_section *section, xg_node *node) {
  xg_row_plan *plan = section->config;
  if (node->instruction->opcode != XG_OPCODE_REDUCE) return false;
  if (xg_is_reduce_of(node, plan->domain.results, plan->domain.positions) &&
      xg_is_demanded_only_at(section, node, plan->row)) {
    xg_demand_folded(section, node->instruction, plan->row, plan->column);
    return true;
  }
  if (!runs_down_columns(section, plan, node) ||
      !xg_is_demanded_only_at(section, node, plan->kept_column))
    return false;
  xg_demand_folded(section, node->instruction, plan->column, plan->row);
  XG_PUSH(section->arena, &plan->column_heroes, node);
  return true;
}

static const bool *find_column_dependents(xg_section *section, const xg_row_plan *plan) {
  bool *depends = XG_NEW_ARRAY(section->arena, bool, section->node_count);
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    if (node->is_input) continue;
    depends[i] = runs_down_columns(section, plan, node);
    for (int j = 0; j < node->instruction->operand_count; j++)
      depends[i] |= depends[xg_operand_node(section, node, j)->position];
  }
  return depends;
}

static bool demand_roots(xg_section *section, xg_row_plan *plan) {
  const bool *depends_on_columns = find_column_dependents(section, plan);
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    int64_t count = xg_stored_count(root);
    if (count == plan->domain.positions && depends_on_columns[root->position]) {
      xg_demand_root(section, root, plan->kept_column);
      XG_PUSH(section->arena, &plan->column_roots, root);
    } else if (count == plan->domain.results) {
      xg_demand_root(section, root, plan->row);
      XG_PUSH(section->arena, &plan->row_roots, root);
    } else if (count == plan->domain.results * plan->domain.positions) {
      xg_demand_root(section, root, element_offset(section, plan));
      XG_PUSH(section->arena, &plan->element_roots, root);
    } else {
      return false;
    }
  }
  return true;
}

static bool is_column_hero(const xg_row_plan *plan, const xg_node *hero) {
  for (int i = 0; i < plan->column_heroes.count; i++)
    if (plan->column_heroes.items[i] == hero) return true;
  return false;
}

// Column heroes and element roots all wait for the last pass that any of them needs.
static bool assign_passes(xg_section *section, xg_row_plan *plan) {
  if ((plan->column_roots.count > 0) != (plan->column_heroes.count > 0) ||
      section->heroes.count == plan->column_heroes.count)
    return false;
  int64_t count = 1;
  for (int i = 0; i < section->heroes.count; i++)
    count = xg_max(count, section->heroes.items[i]->stage);
  for (int i = 0; i < plan->element_roots.count; i++)
    count = xg_max(count, plan->element_roots.items[i]->stage + 1);
  if (count > MAX_PASSES) return false;
  plan->pass_count = (int)count;
  plan->passes = XG_NEW_ARRAY(section->arena, xg_row_pass, count);
  plan->passes[count - 1].roots = plan->element_roots;
  for (int i = 0; i < section->heroes.count; i++) {
    xg_node *hero = section->heroes.items[i];
    if (!is_column_hero(plan, hero))
      XG_PUSH(section->arena, &plan->passes[hero->stage - 1].heroes, hero);
  }
  return true;
}

static int64_t wanted_threads(const xg_section *section) {
  return (int64_t)section->target->multiprocessors * BLOCKS_PER_MULTIPROCESSOR * XG_BLOCK_THREADS;
}

static bool choose_registers(xg_section *section, xg_row_plan *plan) {
  int64_t vectors = plan->domain.positions / plan->lanes, rows = plan->domain.results;
  bool is_heavy = section->code_size > 60 || plan->column_heroes.count > 0;
  int64_t chunks = xg_clamp((is_heavy ? 8 : 16) / plan->lanes, 1, plan->lanes > 1 ? 4 : 8);
  int64_t least = xg_min(xg_ceil_power_of_two(vectors), plan->lanes >= 4 ? 8 : XG_WARP_SIZE);
  int64_t threads = xg_max(least, xg_ceil_power_of_two(xg_ceil_divide(vectors, chunks)));
  // Half the threads with a few more elements each may fit the row exactly.
  int64_t half = threads / 2;
  if (half >= least && vectors % threads != 0 && vectors % half == 0 &&
      vectors / half <= chunks + chunks / 2)
    threads = half;
  while (threads < xg_min(vectors, XG_BLOCK_THREADS) &&
         rows * threads < wanted_threads(section) / 2)
    threads *= 2;
  bool needs_row = plan->pass_count > 1 || plan->column_heroes.count > 0;
  // Large blocks leave each thread few registers.
  int64_t most = !needs_row ? XG_BLOCK_THREADS : is_heavy ? MAX_THREADS / 2 : MAX_THREADS;
  if (needs_row && is_heavy && threads == 2 * most) threads = most;
  if (threads > most) return false;
  plan->row_threads = threads;
  plan->split.splits.count = 1;
  plan->chunks = (int)xg_ceil_divide(vectors, threads);
  // Fewer, larger blocks have fewer sums of columns to merge.
  bool merges_much = plan->column_heroes.count > 0 &&
                     rows * threads > 4 * wanted_threads(section) &&
                     xg_partial_bytes(plan->column_heroes) * plan->lanes * chunks <= 64;
  section->threads = xg_max(threads, merges_much ? 2 * XG_BLOCK_THREADS : XG_BLOCK_THREADS);
  section->copies = plan->chunks * plan->lanes;
  section->serial_steps += 1 + 0.25 * plan->pass_count;
  return true;
}

static void choose_cache(xg_section *section, xg_row_plan *plan) {
  bool is_alone = xg_choose_row_cache(section, plan) ||
                  plan->domain.results <= section->target->multiprocessors;
  section->threads = is_alone ? MAX_THREADS : MAX_THREADS / 2;
  if (section->code_size > 60) section->threads = MAX_THREADS / 2;
}

static int64_t choose_splits(const xg_section *section, const xg_row_plan *plan) {
  enum { LEAST_TRIPS = 2, SHORT_LOOP = 8 };
  int64_t trips = plan->domain.positions / plan->lanes / XG_BLOCK_THREADS;
  if (plan->pass_count > 1 || trips < SHORT_LOOP) return 1;
  return xg_clamp(wanted_threads(section) / XG_BLOCK_THREADS / plan->domain.results, 1,
                  trips / LEAST_TRIPS);
}

static void choose_loop(xg_section *section, xg_row_plan *plan) {
  if (plan->pass_count > 1) choose_cache(section, plan);
  plan->row_threads = section->threads;
  int64_t splits = choose_splits(section, plan);
  plan->split =
      xg_reserve_split_reduction(section, plan->passes[0].heroes, plan->domain.results, splits, 1);
  section->copies = (plan->lanes + plan->has_ragged_ends) * plan->pass_count;
  double trips =
      (double)plan->domain.positions / (double)(plan->lanes * plan->row_threads * splits);
  section->serial_steps += (1 + trips / 4) * plan->pass_count;
}

static bool choose_geometry(xg_section *section, xg_row_plan *plan) {
  int64_t columns = plan->domain.positions, run = xg_minor_run(plan->domain.lead, true);
  int preferred =
      (int)xg_min(xg_preferred_lanes(section), plan->column_heroes.count ? 8 : XG_MAX_LANES);
  plan->lanes = (int)xg_gcd(preferred, run);
  plan->has_ragged_ends = plan->lanes < preferred && run == columns && columns >= LONG_ROW &&
                          plan->column_heroes.count == 0;
  if (plan->has_ragged_ends) plan->pitch = xg_common_row_pitch(section, plan);
  plan->has_ragged_ends &= plan->pitch > 0;
  if (plan->has_ragged_ends) plan->lanes = preferred;
  if (plan->has_ragged_ends || !choose_registers(section, plan)) {
    if (plan->column_heroes.count > 0) return false;
    choose_loop(section, plan);
  }
  int64_t lines = section->threads / plan->row_threads;
  plan->row_groups = xg_ceil_divide(plan->domain.results, lines);
  if (plan->column_heroes.count > 0) {
    // Each block should fold several rows before it stores as many partial results as one has.
    int64_t blocks = xg_clamp(plan->row_groups / 4, xg_min(plan->row_groups, FEW_BLOCKS),
                              wanted_threads(section) / section->threads);
    plan->split = xg_reserve_split_reduction(section, plan->column_heroes, 1, blocks, columns);
    section->serial_steps *= ceil((double)plan->row_groups / (double)blocks);
    section->blocks = blocks;
    if (lines > 1) section->shared_bytes = lines * columns * xg_partial_bytes(plan->column_heroes);
    if (section->shared_bytes > MAX_STAGED_BYTES) return false;
    if (xg_partial_bytes(plan->column_heroes) * section->copies > 256) return false;  // Registers.
  } else {
    section->blocks = plan->row_groups * plan->split.splits.count;
  }
  section->shared_bytes += xg_partial_bytes(section->heroes) * XG_WARP_SIZE;
  if (section->shared_bytes > section->target->shared_bytes_per_block) return false;
  double shuffles =
      2 * log2((double)plan->row_threads) * (section->heroes.count - plan->column_heroes.count);
  section->extra_operations = shuffles * (double)plan->row_groups * (double)section->threads;
  return true;
}

// Threads past the end of a row or of the rows repeat another's reads, which rules out writing in
// place.
static bool has_idle_threads(const xg_section *section, const xg_row_plan *plan) {
  return plan->chunks > 0 &&
         (plan->chunks * plan->row_threads * plan->lanes != plan->domain.positions ||
          plan->domain.results % (section->threads / plan->row_threads) != 0);
}

bool xg_plan_row(xg_section *section, xg_node *hero, int variant) {
  (void)hero;
  xg_row_plan *plan = section->config = XG_NEW(section->arena, xg_row_plan);
  plan->domain = xg_find_reduction_domain(section, variant);
  plan->column = xg_fast_variable(section, plan->domain.positions);
  plan->row = xg_slow_variable(section, plan->domain.results, plan->domain.positions);
  plan->kept_column = xg_fast_variable(section, plan->domain.positions);
  double columns = (double)plan->domain.positions;
  section->fast_sharing = fmax(fmin(columns / 2, 8), columns / MAX_THREADS);
  if (!demand_roots(section, plan) || !xg_spread_demands(section, claim_row)) return false;
  if (!assign_passes(section, plan) || !choose_geometry(section, plan)) return false;
  for (int i = 0; i < plan->element_roots.count; i++)
    plan->element_roots.items[i]->may_overwrite = !has_idle_threads(section, plan);
  return true;
}
