#include "gpu/kernels/tensor/consumers.h"

#include "gpu/cost/operations.h"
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
                                int feature_dimension, int variant) {
  const xg_shape *shape = hero->instruction->shape;
  return (xg_consumers){.heroes = {hero->instruction},
                        .hero_count = 1,
                        .shape = *shape,
                        .feature_dimension = feature_dimension,
                        .order = variant ? find_transpose(section)->dimensions
                                         : xg_list_range(section->arena, 0, shape->rank)};
}

bool xg_stores_features_last(const xg_consumers *consumers) {
  const int64_t *order = consumers->order.items;
  int last = consumers->order.count - 1;
  while (last > 0 && consumers->shape.dimensions[order[last]] == 1) last--;
  return order[last] == consumers->feature_dimension;
}

static int64_t feature_count(const xg_consumers *consumers) {
  return consumers->shape.dimensions[consumers->feature_dimension];
}

static int64_t position_count(const xg_consumers *consumers) {
  return xg_element_count(&consumers->shape) / feature_count(consumers);
}

static int64_t kept_count(const xg_consumers *consumers) {
  if (consumers->kind == XG_KEEPS_NOTHING) return 1;
  return consumers->kind == XG_KEEPS_FEATURE ? feature_count(consumers) : position_count(consumers);
}

// Which result of a reduction an element goes to, and which of that result's elements it is.
typedef struct {
  xg_expression kept, folded;
} fold_place;

static fold_place place_in_fold(xg_algebra *algebra, const xg_consumers *consumers,
                                xg_expression position, xg_expression feature) {
  if (consumers->kind == XG_KEEPS_FEATURE) return (fold_place){feature, position};
  if (consumers->kind == XG_KEEPS_POSITION) return (fold_place){position, feature};
  xg_expression element = xg_scale_add(algebra, position, feature_count(consumers), feature);
  return (fold_place){xg_number(algebra, 0), element};
}

// The row-major offset in some of the dimensions.
static xg_expression offset_in(xg_algebra *algebra, const xg_consumers *consumers, xg_index index,
                               xg_list dimensions) {
  xg_expression offset = xg_number(algebra, 0);
  for (int i = 0; i < dimensions.count; i++) {
    int64_t dimension = dimensions.items[i];
    offset =
        xg_scale_add(algebra, offset, consumers->shape.dimensions[dimension], index.at[dimension]);
  }
  return offset;
}

xg_expression xg_result_offset(xg_algebra *algebra, const xg_consumers *consumers, xg_index index) {
  return offset_in(algebra, consumers, index, consumers->order);
}

static xg_list position_dimensions(xg_arena *arena, const xg_consumers *consumers) {
  return xg_list_complement(arena, XG_LIST(consumers->feature_dimension), consumers->order.count);
}

static xg_index analyzed_index(xg_section *section, const xg_consumers *consumers,
                               xg_list dimensions) {
  xg_index digits =
      xg_delinearize(&section->algebra, consumers->position,
                     xg_list_gather(section->arena, consumers->shape.dimensions, dimensions));
  xg_index index = xg_new_index(&section->algebra, consumers->order.count);
  for (int i = 0; i < dimensions.count; i++) index.at[dimensions.items[i]] = digits.at[i];
  index.at[consumers->feature_dimension] = consumers->feature;
  return index;
}

// By the last reduction that has an element for each result.
static xg_reduction_kind find_kind(const xg_section *section, const xg_consumers *consumers) {
  for (int i = section->node_count - 1; i >= 0; i--) {
    const xg_instruction *reduce = section->nodes[i].instruction;
    if (section->nodes[i].is_input || reduce->opcode != XG_OPCODE_REDUCE ||
        xg_element_count(reduce->operands[0]->shape) != xg_element_count(&consumers->shape))
      continue;
    if (xg_list_product(xg_index_space(reduce)) == 1) return XG_KEEPS_NOTHING;
    return xg_minor_run(reduce, true) > 1 ? XG_KEEPS_POSITION : XG_KEEPS_FEATURE;
  }
  return XG_KEEPS_FEATURE;
}

static bool claim_hero(xg_section *section, xg_node *node) {
  const xg_consumers *consumers = section->config;
  return node->instruction == consumers->heroes[0] || node->instruction == consumers->heroes[1];
}

static bool claim_hero_or_reduction(xg_section *section, xg_node *node) {
  xg_consumers *consumers = section->config;
  int64_t kept = kept_count(consumers);
  if (!xg_is_reduce_of(node, kept, xg_element_count(&consumers->shape) / kept))
    return claim_hero(section, node);
  fold_place place =
      place_in_fold(&section->algebra, consumers, consumers->position, consumers->feature);
  if (!xg_is_demanded_only_at(section, node, place.kept)) return false;
  xg_demand_folded(section, node->instruction, place.kept, place.folded);
  XG_PUSH(section->arena, &consumers->reductions, node);
  return true;
}

static bool demand_roots(xg_section *section, xg_consumers *consumers, xg_expression offset) {
  xg_expression kept =
      place_in_fold(&section->algebra, consumers, consumers->position, consumers->feature).kept;
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    bool is_element = xg_stored_count(root) == xg_element_count(&consumers->shape);
    if (!is_element && xg_stored_count(root) != kept_count(consumers)) return false;
    xg_demand_root(section, root, is_element ? offset : kept);
    xg_node_vector *roots = is_element ? &consumers->element_roots : &consumers->reduced_roots;
    XG_PUSH(section->arena, roots, root);
    root->may_overwrite = is_element;
  }
  return true;
}

static void demand_operands(xg_section *section, const xg_consumers *consumers,
                            xg_consumer_usage usage) {
  for (int number = 0; number < consumers->hero_count; number++) {
    const xg_instruction *hero = consumers->heroes[number];
    for (int i = number > 0; i < hero->operand_count; i++) {
      int64_t count = xg_element_count(hero->operands[i]->shape);
      xg_demand_offset(section, hero->operands[i], xg_fast_variable(section, count),
                       (i < XG_LENGTH(usage.reads) ? usage.reads[i] : 1) * (double)count);
    }
  }
}

// Element roots and reductions may read the heroes, each at `offset`, but only reduced roots may
// read a reduction.
static bool is_one_pass(xg_section *section, const xg_consumers *consumers, xg_expression offset) {
  for (int i = 0; i < consumers->hero_count; i++) {
    const xg_node *hero = xg_node_of(section, consumers->heroes[i]);
    if (hero->stage != 1 || !xg_is_demanded_only_at(section, hero, offset)) return false;
  }
  for (int i = 0; i < consumers->reductions.count; i++)
    if (consumers->reductions.items[i]->stage != 2) return false;
  for (int i = 0; i < consumers->element_roots.count; i++)
    if (consumers->element_roots.items[i]->stage > 1) return false;
  return consumers->reductions.count > 0 || consumers->reduced_roots.count == 0;
}

static void find_streamed(xg_section *section, xg_consumers *consumers, xg_expression offset) {
  for (int i = 0; i < section->inputs.count; i++) {
    xg_node *input = section->inputs.items[i];
    if (input->demands.count > 0 &&
        xg_element_count(input->instruction->shape) == xg_element_count(&consumers->shape) &&
        xg_is_demanded_only_at(section, input, offset))
      XG_PUSH(section->arena, &consumers->streamed, input);
  }
}

static bool is_broadcast_over_positions(const xg_section *section, const xg_node *value) {
  for (int i = value->position + 1; i < section->node_count; i++) {
    const xg_instruction *user = section->nodes[i].instruction;
    if (!section->nodes[i].is_input && user->opcode == XG_OPCODE_BROADCAST &&
        user->operands[0] == value->instruction &&
        xg_element_count(user->shape) > xg_element_count(value->instruction->shape))
      return true;
  }
  return false;
}

static void find_feature_values(xg_section *section, xg_consumers *consumers) {
  for (int i = 0; i < section->node_count && feature_count(consumers) > 1; i++) {
    xg_node *node = &section->nodes[i];
    if (node->stage == 0 && node->demands.count > 0 && !xg_is_tuple(node->instruction->shape) &&
        xg_element_count(node->instruction->shape) == feature_count(consumers) &&
        xg_is_demanded_only_at(section, node, consumers->feature) &&
        is_broadcast_over_positions(section, node))
      XG_PUSH(section->arena, &consumers->feature_values, node);
  }
}

bool xg_analyze_consumers(xg_section *section, xg_consumers *consumers, xg_consumer_usage usage) {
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
  if (usage.folds_features) consumers->kind = find_kind(section, consumers);
  xg_index index = analyzed_index(section, consumers, dimensions);
  xg_expression offset = xg_result_offset(algebra, consumers, index);
  if (!demand_roots(section, consumers, offset)) return false;
  demand_operands(section, consumers, usage);
  if (!xg_spread_demands(section, usage.folds_positions ? claim_hero_or_reduction : claim_hero))
    return false;
  find_streamed(section, consumers, offset);
  find_feature_values(section, consumers);
  return is_one_pass(section, consumers,
                     xg_linearize(algebra, index, xg_dimensions(&consumers->shape)));
}

double xg_operand_bytes(const xg_consumers *consumers) {
  xg_instruction *const *operands = consumers->heroes[0]->operands;
  return (double)xg_shape_bytes(operands[0]->shape) +
         (double)xg_shape_bytes(operands[1]->shape) * consumers->hero_count;
}

double xg_consumer_operations(const xg_section *section, const xg_consumers *consumers) {
  double operations = 0;
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    if (node->is_input || xg_owning_family(node->instruction)) continue;
    for (int j = 0; j < node->demands.count; j++)
      operations += xg_operation_weight(node->instruction) *
                    (node->is_hero ? (double)kept_count(consumers) / node->demands.count
                                   : node->demands.items[j].executions);
  }
  return operations / (double)xg_element_count(&consumers->shape);
}

xg_index xg_checked_result(xg_algebra *algebra, const xg_consumers *consumers, xg_index index) {
  const int64_t *sizes = consumers->shape.dimensions;
  xg_index inside = xg_new_index(algebra, index.rank);
  for (int i = 0; i < index.rank; i++)
    inside.at[i] = xg_is_within(index.at[i], sizes[i])
                       ? index.at[i]
                       : xg_define(algebra, index.at[i], sizes[i], 0);
  return inside;
}

void xg_consume_results(xg_elemental *emitter, const xg_consumers *consumers, xg_padded_index index,
                        const xg_lanes *results, xg_accumulators folds) {
  xg_algebra *algebra = emitter->algebra;
  XG_IF(emitter->kernel, xg_emit_exists(emitter, &consumers->shape, index).values[0]) {
    xg_index inside = xg_checked_result(algebra, consumers, index.index);
    for (int i = 0; i < consumers->hero_count; i++)
      xg_provide(emitter, consumers->heroes[i], 0, results[i]);
    xg_expression position =
        offset_in(algebra, consumers, inside, position_dimensions(algebra->arena, consumers));
    fold_place place =
        place_in_fold(algebra, consumers, position, inside.at[consumers->feature_dimension]);
    for (int i = 0; i < folds.count; i++)
      xg_fold_inputs(emitter, &folds.items[i],
                     xg_folded_index(algebra, folds.items[i].fold, place.kept, place.folded),
                     results->count, NULL);
    xg_emit_roots(emitter, consumers->element_roots, xg_result_offset(algebra, consumers, inside));
  }
}
