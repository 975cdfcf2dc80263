// Groups a region's folds into as few launches as their dependences allow.
//
// A launch waits for the inputs of all its folds. It is formed only if each of those is less deep
// than each of its folds, so depth still orders the graph afterwards, and no cycle can arise.
#include "gpu/kernels/tensor/tensor.h"
#include "gpu/passes/attention/region.h"

enum {
  MAX_SIDE_DEPTH = 24,    // Bounds the recursion. A side that lies deeper counts as an input.
  MAX_INDEX_COST = 32,    // Masks take a few operations, and random bits many more.
  MAX_JOINT_WIDTH = 256,  // Of a launch's dots, whose sums have to fit in registers.
};

static xg_needs join(xg_needs left, xg_needs right) {
  return (xg_needs){left.folds | right.folds, (int)xg_max(left.depth, right.depth)};
}

static xg_needs needs_of_input(const xg_region *region, const xg_instruction *input) {
  return (xg_needs){0, region->analysis->depths[input->id]};
}

static xg_needs find_needs(xg_region *region, const xg_instruction *value, int side_depth) {
  xg_instruction_info *info = xg_info_of(region, value);
  if (info->has_needs) return info->needs;
  xg_needs needs = {0};
  bool is_followed = xg_is_view(value) || xg_has_trait(value->opcode, XG_ELEMENTWISE);
  if (info->fold && !info->fold->matrix.value) {
    needs.folds = 1U << (info->fold - region->folds);
  } else if (info->placement && value->opcode == XG_OPCODE_DOT) {
    for (int i = 0; i < 2; i++) needs = join(needs, needs_of_input(region, value->operands[i]));
  } else if (info->placement || (is_followed && side_depth < MAX_SIDE_DEPTH)) {
    for (int i = 0; i < value->operand_count; i++)
      needs = join(needs, find_needs(region, value->operands[i], side_depth + !info->placement));
  } else {
    needs = needs_of_input(region, value);
  }
  info->has_needs = true;
  return info->needs = needs;
}

bool xg_is_statistic(const xg_region *region, const xg_instruction *side) {
  return xg_info_of(region, side)->needs.folds != 0;
}

bool xg_is_recomputed_side(xg_region *region, const xg_instruction *side) {
  int cost = region->analysis->index_costs[side->id];
  if (side->opcode == XG_OPCODE_CONSTANT) return side->shape->rank == 0 || cost > 0;
  if (xg_is_view(side) || side->opcode == XG_OPCODE_IOTA) return true;
  if (!xg_has_trait(side->opcode, XG_ELEMENTWISE)) return false;
  if (xg_is_statistic(region, side))
    return xg_element_count(side->shape) == xg_element_count(region->products[0].dot->shape);
  return cost > 0 && cost <= MAX_INDEX_COST;
}

// Whether the tensor cores may round the dot's f32 operands.
static bool may_round(const xg_region *region, const xg_instruction *dot) {
  return xg_allows_reduced_precision(region->analysis->target, dot->attributes.dot->precision);
}

// TF32 holds either 16-bit type exactly.
static bool is_exact_in(xg_type type, xg_instruction *operand) {
  xg_type own = xg_type_of(xg_matrix_source(operand));
  return type == XG_F32 ? xg_is_half(own) : own == type;
}

// Weights of f32 may lose more bits than TF32 would take only if the result loses them too. They
// fit the range of f16 only in a softmax.
static bool may_narrow_weights(const xg_region *region, xg_type type, const xg_fold *fold) {
  return xg_type_of(fold->last) == type &&
         (type == XG_BF16 || fold == region->softmax.folds[XG_SOFTMAX_DOT]);
}

static bool suits_dot(const xg_region *region, xg_type type, const xg_instruction *dot) {
  const xg_fold *fold = xg_info_of(region, dot)->fold;
  for (int i = 0; i < 2; i++) {
    if (is_exact_in(type, dot->operands[i])) continue;
    bool may_narrow =
        fold && dot->operands[i] == fold->weights && may_narrow_weights(region, type, fold);
    if (!may_round(region, dot) || (type != XG_F32 && !may_narrow)) return false;
  }
  return true;
}

static bool suits_region(const xg_region *region, xg_type type) {
  bool suits = xg_has_tensor_cores_for(region->analysis->target, type);
  for (int i = 0; i < region->product_count; i++)
    suits &= suits_dot(region, type, region->products[i].dot);
  for (int i = 0; i < region->fold_count; i++)
    if (region->folds[i].matrix.value)
      suits &= suits_dot(region, type, region->folds[i].instruction);
  return suits;
}

static bool choose_type(xg_region *region) {
  static const xg_type types[] = {XG_BF16, XG_F16, XG_F32};
  for (int i = 0; i < XG_LENGTH(types); i++) {
    region->type = types[i];
    if (suits_region(region, types[i])) return true;
  }
  return false;
}

static bool holds_fold(const xg_launch *launch, const xg_fold *fold) {
  for (int i = 0; i < launch->count; i++)
    if (launch->folds[i] == fold) return true;
  return false;
}

// Folds that no other needs, as is true of every dot, can all go last.
static void find_levels(xg_region *region) {
  unsigned needed = 0;
  for (int i = 0; i < region->fold_count; i++) {
    xg_fold *fold = &region->folds[i];
    fold->needs = find_needs(region, fold->weights, 0);
    if (fold->matrix.value)
      fold->needs = join(fold->needs, needs_of_input(region, fold->matrix.value));
    needed |= fold->needs.folds;
  }
  for (int i = 0; i < region->fold_count; i++) {
    xg_fold *fold = &region->folds[i];
    for (int j = 0; j < i; j++)
      if (fold->needs.folds >> j & 1)
        fold->level = (int)xg_max(fold->level, region->folds[j].level + 1);
    if (!(needed >> i & 1)) fold->level = XG_MAX_REGION_FOLDS;
    if (holds_fold(&region->softmax, fold)) fold->level = region->softmax.folds[0]->level;
  }
}

static int input_depth(const xg_launch *launch) {
  int depth = 0;
  for (int i = 0; i < launch->count; i++) depth = (int)xg_max(depth, launch->folds[i]->needs.depth);
  return depth;
}

// What needs a fold needs the inputs of its whole launch.
static void inherit_depths(const xg_region *region, xg_fold *fold) {
  for (int i = 0; i < region->fold_count; i++) {
    const xg_fold *needed = &region->folds[i];
    if (!(fold->needs.folds >> i & 1)) continue;
    fold->needs.depth = (int)xg_max(fold->needs.depth, needed->needs.depth);
    for (int j = 0; j < region->launch_count; j++)
      if (holds_fold(&region->launches[j], needed))
        fold->needs.depth = (int)xg_max(fold->needs.depth, input_depth(&region->launches[j]));
  }
}

static bool is_feasible(const xg_region *region, const xg_launch *launch) {
  int64_t width = 0;
  for (int i = 0; i < launch->count; i++) {
    const xg_fold *fold = launch->folds[i];
    if (fold->instruction && region->analysis->depths[fold->instruction->id] <= input_depth(launch))
      return false;
    if (fold->matrix.value) width += xg_rest_size(fold->matrix);
  }
  return width <= MAX_JOINT_WIDTH;
}

static void place_fold(xg_region *region, xg_fold *fold) {
  xg_attention_kind kind = fold->folded == XG_ROLE_KEY ? XG_FOLDS_OVER_KEYS : XG_FOLDS_OVER_QUERIES;
  for (int i = 0; i < region->launch_count; i++) {
    xg_launch joined = region->launches[i];
    if (joined.kind != kind || joined.count == XG_MAX_FOLDS ||
        joined.folds[0]->level != fold->level)
      continue;
    joined.folds[joined.count++] = fold;
    if (!is_feasible(region, &joined)) continue;
    region->launches[i] = joined;
    return;
  }
  assert(region->launch_count < XG_MAX_REGION_FOLDS);
  region->launches[region->launch_count++] = (xg_launch){kind, 1, {fold}};
}

bool xg_form_launches(xg_region *region) {
  if (!choose_type(region)) return false;
  xg_match_shortcuts(region);
  find_levels(region);
  for (int level = 0; level <= XG_MAX_REGION_FOLDS; level++) {
    for (int i = 0; i < region->fold_count; i++) {
      xg_fold *fold = &region->folds[i];
      if (fold->level != level) continue;
      for (int j = 0; j < region->fold_count && !holds_fold(&region->softmax, fold); j++)
        assert(!(fold->needs.folds >> j & 1) || region->folds[j].level < level);
      inherit_depths(region, fold);
      if (fold == region->softmax.folds[0])
        region->launches[region->launch_count++] = region->softmax;
      if (!fold->shortcut && !holds_fold(&region->softmax, fold)) place_fold(region, fold);
    }
  }
  for (int i = 0; i < region->launch_count; i++)
    if (!is_feasible(region, &region->launches[i])) return false;
  return true;
}
