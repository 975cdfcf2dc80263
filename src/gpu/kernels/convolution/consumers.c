#include "gpu/kernels/convolution/consumers.h"

#include "gpu/kernels/elemental/regions.h"
#include "gpu/kernels/reduction/domain.h"

// The first transpose of something that is shaped like the hero, and is computed from it.
static const xg_instruction *find_transpose(const xg_section *section) {
  const xg_instruction *hero = NULL;
  bool *follows_hero = XG_NEW_ARRAY(section->arena, bool, section->node_count);
  for (int i = 0; i < section->node_count; i++) {
    const xg_instruction *member = section->nodes[i].instruction;
    if (section->nodes[i].is_input) continue;
    if (xg_owning_family(member)) hero = member;
    follows_hero[i] = member == hero;
    for (int k = 0; k < member->operand_count; k++)
      follows_hero[i] |= follows_hero[xg_node_of(section, member->operands[k])->position];
    if (hero && follows_hero[i] && member->opcode == XG_OPCODE_TRANSPOSE &&
        xg_list_equal(xg_dimensions(member->operands[0]->shape), xg_dimensions(hero->shape)))
      return member;
  }
  return NULL;
}

int xg_count_root_orders(const xg_section *section) { return find_transpose(section) ? 2 : 1; }

xg_consumers xg_start_consumers(const xg_section *section, const xg_node *hero,
                                const xg_convolution_problem *problem, int variant) {
  return (xg_consumers){.hero = hero->instruction,
                        .feature_dimension = (int)problem->numbers->output_feature,
                        .order = variant ? find_transpose(section)->dimensions
                                         : xg_list_range(section->arena, 0, problem->output->rank)};
}

bool xg_stores_features_last(const xg_consumers *consumers) {
  const int64_t *order = consumers->order.items;
  int last = consumers->order.count - 1;
  while (last > 0 && consumers->hero->shape->dimensions[order[last]] == 1) last--;
  return order[last] == consumers->feature_dimension;
}

static int64_t feature_count(const xg_consumers *consumers) {
  return consumers->hero->shape->dimensions[consumers->feature_dimension];
}

static int64_t position_count(const xg_consumers *consumers) {
  return xg_element_count(consumers->hero->shape) / feature_count(consumers);
}

// The row-major offset in some of the hero's dimensions.
static xg_expression offset_in(xg_algebra *algebra, const xg_consumers *consumers, xg_index index,
                               xg_list dimensions) {
  xg_expression offset = xg_number(algebra, 0);
  for (int i = 0; i < dimensions.count; i++) {
    int64_t dimension = dimensions.items[i];
    offset = xg_scale_add(algebra, offset, consumers->hero->shape->dimensions[dimension],
                          index.at[dimension]);
  }
  return offset;
}

static xg_list position_dimensions(xg_arena *arena, const xg_consumers *consumers) {
  return xg_list_complement(arena, XG_LIST(consumers->feature_dimension), consumers->order.count);
}

static xg_index analyzed_index(xg_section *section, const xg_consumers *consumers,
                               xg_list dimensions) {
  xg_index digits = xg_delinearize(
      &section->algebra, consumers->position,
      xg_list_gather(section->arena, consumers->hero->shape->dimensions, dimensions));
  xg_index index = xg_new_index(&section->algebra, consumers->order.count);
  for (int i = 0; i < dimensions.count; i++) index.at[dimensions.items[i]] = digits.at[i];
  index.at[consumers->feature_dimension] = consumers->feature;
  return index;
}

static bool claim_hero(xg_section *section, xg_node *node) {
  return node->instruction == ((const xg_consumers *)section->config)->hero;
}

static bool claim_hero_or_reduction(xg_section *section, xg_node *node) {
  xg_consumers *consumers = section->config;
  if (!xg_is_reduce_of(node, feature_count(consumers), position_count(consumers)) ||
      !xg_is_demanded_only_at(section, node, consumers->feature))
    return claim_hero(section, node);
  xg_demand_folded(section, node->instruction, consumers->feature, consumers->position);
  XG_PUSH(section->arena, &consumers->reductions, node);
  return true;
}

static bool demand_roots(xg_section *section, xg_consumers *consumers, xg_expression offset) {
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    bool is_element = xg_stored_count(root) == xg_element_count(consumers->hero->shape);
    if (!is_element && xg_stored_count(root) != feature_count(consumers)) return false;
    xg_demand_root(section, root, is_element ? offset : consumers->feature);
    xg_node_vector *roots = is_element ? &consumers->element_roots : &consumers->feature_roots;
    XG_PUSH(section->arena, roots, root);
    root->may_overwrite = is_element;
  }
  return true;
}

// Element roots and reductions may read the hero, but only feature roots may read a reduction.
static bool is_one_pass(const xg_section *section, const xg_consumers *consumers) {
  if (xg_node_of(section, consumers->hero)->stage != 1) return false;
  for (int i = 0; i < consumers->reductions.count; i++)
    if (consumers->reductions.items[i]->stage != 2) return false;
  for (int i = 0; i < consumers->element_roots.count; i++)
    if (consumers->element_roots.items[i]->stage > 1) return false;
  return consumers->reductions.count > 0 || consumers->feature_roots.count == 0;
}

bool xg_analyze_consumers(xg_section *section, xg_consumers *consumers,
                          xg_convolution_usage usage) {
  xg_algebra *algebra = &section->algebra;
  int64_t features = feature_count(consumers), positions = position_count(consumers);
  xg_list dimensions = usage.thread_dimensions;
  if (dimensions.count == 0) {
    dimensions = position_dimensions(section->arena, consumers);
    consumers->feature = xg_fast_variable(section, features);
    consumers->position = xg_slow_variable(section, positions, features);
  } else {
    consumers->position = xg_fast_variable(section, positions);
    consumers->feature = xg_slow_variable(section, features, positions);
  }
  xg_index index = analyzed_index(section, consumers, dimensions);
  if (!demand_roots(section, consumers, offset_in(algebra, consumers, index, consumers->order)))
    return false;
  const xg_instruction *hero = consumers->hero;
  for (int i = 0; i < hero->operand_count; i++) {
    int64_t count = xg_element_count(hero->operands[i]->shape);
    xg_demand_offset(section, hero->operands[i], xg_fast_variable(section, count),
                     usage.reads[i] * (double)count);
  }
  return xg_spread_demands(section, usage.has_reductions ? claim_hero_or_reduction : claim_hero) &&
         xg_is_demanded_only_at(section, xg_node_of(section, hero),
                                xg_linearize(algebra, index, xg_dimensions(hero->shape))) &&
         is_one_pass(section, consumers);
}

void xg_consume_results(xg_elemental *emitter, const xg_consumers *consumers, xg_index index,
                        xg_lanes results, xg_accumulators folds) {
  xg_algebra *algebra = emitter->algebra;
  const xg_shape *shape = consumers->hero->shape;
  XG_IF(emitter->kernel,
        xg_emit_exists(emitter, shape, (xg_padded_index){.index = index}).values[0]) {
    xg_index inside = xg_new_index(algebra, index.rank);
    for (int i = 0; i < index.rank; i++)
      inside.at[i] = xg_is_within(index.at[i], shape->dimensions[i])
                         ? index.at[i]
                         : xg_define(algebra, index.at[i], shape->dimensions[i], 0);
    xg_provide(emitter, consumers->hero, 0, results);
    xg_expression position =
        offset_in(algebra, consumers, inside, position_dimensions(algebra->arena, consumers));
    for (int i = 0; i < folds.count; i++)
      xg_fold_inputs(emitter, &folds.items[i],
                     xg_folded_index(algebra, folds.items[i].fold,
                                     inside.at[consumers->feature_dimension], position),
                     results.count, NULL);
    xg_emit_roots(emitter, consumers->element_roots,
                  offset_in(algebra, consumers, inside, consumers->order));
  }
}
