// Writes a launch as a fusion in the one form that the kernels take (see hero.h). Members become
// [batches, rows, columns] arrays of f32, so their reshapes, transposes and conversions vanish.
#include <math.h>

#include "core/base/map.h"
#include "gpu/kernels/attention/config.h"
#include "gpu/passes/attention/region.h"

enum { MAX_SIDE_DEPTH = 64 };  // Bounds the recursion. What lies deeper becomes an operand.

typedef struct {
  xg_placed array;
  xg_instruction *copy;
} known_matrix;

typedef struct {
  xg_region *region;
  xg_computation *body;
  xg_role rows, columns;
  xg_instruction_vector operands;
  xg_map copies;
  XG_VECTOR(known_matrix) matrices;
} outliner;

typedef enum { AS_OPERAND, AS_SIDE, AS_SCORES } copy_kind;

typedef struct {
  const xg_instruction *original;
  int64_t kind;
  xg_placement placement;
} copy_key;

static xg_instruction *recall(const outliner *outline, copy_key key) {
  return xg_map_find(&outline->copies, &key, sizeof key);
}

static xg_instruction *remember(outliner *outline, copy_key key, xg_instruction *copy) {
  return *xg_map_slot(outline->region->arena, &outline->copies, &key, sizeof key) = copy;
}

static xg_instruction *parameter_for(outliner *outline, xg_instruction *operand) {
  copy_key key = {.original = operand, .kind = AS_OPERAND};
  if (recall(outline, key)) return recall(outline, key);
  XG_PUSH(outline->region->arena, &outline->operands, operand);
  return remember(outline, key, xg_build_parameter(outline->body, operand->shape));
}

static xg_instruction *copy_view(outliner *outline, const xg_instruction *view,
                                 xg_instruction *operand) {
  xg_instruction *copy = xg_append_clone(outline->body, view, &operand);
  copy->shape = xg_shape_with_type(xg_arena_of(outline->body), view->shape, xg_type_of(operand));
  return copy;
}

// The views among the steps from `first` to `last`, applied to `value`.
static xg_instruction *copy_views(outliner *outline, const xg_instruction *last,
                                  const xg_instruction *first, xg_instruction *value) {
  if (last == first) return value;
  value = copy_views(outline, last->operands[0], first, value);
  return xg_is_view(last) ? copy_view(outline, last, value) : value;
}

static xg_instruction *copy_matrix(outliner *outline, xg_placed array, xg_role rows) {
  xg_region *region = outline->region;
  for (int i = 0; i < outline->matrices.count && rows == outline->columns; i++)
    if (xg_same_matrix(region, outline->matrices.items[i].array, array))
      return outline->matrices.items[i].copy;
  xg_instruction *source = xg_matrix_source(array.value);
  xg_instruction *copy = copy_views(outline, array.value, source, parameter_for(outline, source));
  copy = xg_build_canonical(outline->body, &region->axes, copy, array,
                            (xg_form){rows, XG_FORM_MATRIX});
  copy = xg_build_convert(outline->body, copy, region->type);
  if (rows == outline->columns)
    XG_PUSH(region->arena, &outline->matrices, (known_matrix){array, copy});
  return copy;
}

static xg_instruction *copy_side(outliner *outline, xg_instruction *side, int depth) {
  xg_region *region = outline->region;
  copy_key key = {.original = side, .kind = AS_SIDE};
  if (recall(outline, key)) return recall(outline, key);
  if (depth == MAX_SIDE_DEPTH || !xg_is_recomputed_side(region, side))
    return parameter_for(outline, xg_widen_statistic(region, side));
  if (side->opcode == XG_OPCODE_CONSTANT && side->shape->rank > 0)
    return remember(outline, key, xg_build_from_indices(outline->body, side));
  xg_instruction *operands[XG_MAX_ELEMENTWISE_OPERANDS] = {0};
  for (int i = 0; i < side->operand_count; i++)
    operands[i] = copy_side(outline, side->operands[i], depth + 1);
  return remember(outline, key,
                  xg_is_statistic(region, side) ? xg_build_widened(outline->body, side, operands)
                                                : xg_append_clone(outline->body, side, operands));
}

static xg_instruction *as_scores(outliner *outline, xg_instruction *copy, xg_placed side) {
  return xg_build_canonical(outline->body, &outline->region->axes, copy, side,
                            (xg_form){outline->rows, XG_FORM_SCORES});
}

// NULL unless the divisor is the softmax's sum. That is at least one, so its reciprocal is normal.
static xg_instruction *copy_reciprocal(outliner *outline, xg_placed divisor) {
  xg_region *region = outline->region;
  xg_computation *computation = region->analysis->computation;
  xg_instruction *source = divisor.value;
  if (!region->exponential || xg_is_member(region, source)) return NULL;
  while (xg_is_statistic(region, source) && (xg_is_view(source) || xg_is_score_conversion(source)))
    source = source->operands[0];
  const xg_fold *sum = region->softmax.folds[XG_SOFTMAX_SUM];
  if (source != sum->instruction) return NULL;
  if (!region->reciprocal)
    region->reciprocal = xg_build_binary(computation, XG_OPCODE_DIVIDE,
                                         xg_build_like(computation, sum->output, 1), sum->output);
  xg_instruction *reciprocal = parameter_for(outline, region->reciprocal);
  return as_scores(outline, copy_views(outline, divisor.value, source, reciprocal), divisor);
}

static xg_instruction *build_dot(outliner *outline, xg_instruction *left, xg_instruction *right,
                                 int64_t right_depth) {
  return xg_build_dot(outline->body, XG_F32, left, right,
                      (xg_dot_attributes){XG_LIST(0), XG_LIST(2), XG_LIST(0), XG_LIST(right_depth),
                                          XG_PRECISION_DEFAULT});
}

static xg_instruction *copy_product(outliner *outline, const xg_instruction *dot) {
  const xg_product *product = xg_product_of(outline->region, dot);
  xg_instruction *left = copy_matrix(outline, product->matrices[outline->rows], outline->rows);
  xg_instruction *right =
      copy_matrix(outline, product->matrices[outline->columns], outline->columns);
  return build_dot(outline, left, right, 2);
}

static xg_instruction *copy_member(outliner *outline, xg_instruction *member);

static xg_instruction *copy_operand(outliner *outline, xg_placed operand) {
  if (xg_is_member(outline->region, operand.value)) return copy_member(outline, operand.value);
  copy_key key = {operand.value, AS_SCORES, *operand.placement};
  if (recall(outline, key)) return recall(outline, key);
  return remember(outline, key, as_scores(outline, copy_side(outline, operand.value, 0), operand));
}

// A mask that is added in 16 bits may drown a score only because the sum is rounded, which then
// decides what a fully masked row gives. Masks of bf16 that are made from indices are exempt: they
// are large enough as a rule, and a rounding would stop their tiles from being skipped.
static bool keeps_its_rounding(xg_region *region, const xg_instruction *member) {
  if (member->opcode != XG_OPCODE_ADD || !xg_is_half(xg_type_of(member))) return false;
  const xg_instruction *side = member->operands[xg_is_member(region, member->operands[0])];
  return !xg_is_member(region, side) && !xg_is_statistic(region, side) &&
         (xg_type_of(member) == XG_F16 || region->analysis->index_costs[side->id] == 0);
}

// A constant divisor becomes a factor, which the kernels can merge into their exponentials. That
// may cost an ulp, where the exponential is off by two.
static xg_instruction *build_constant_reciprocal(outliner *outline, const xg_instruction *divisor) {
  const double largest = 0x1p64;
  double value = 0;
  if (!xg_is_float(xg_type_of(divisor)) || !xg_is_constant_view(divisor, &value) ||
      !(fabs(value) >= 1 / largest && fabs(value) <= largest))
    return NULL;
  xg_instruction *reciprocal = xg_build_scalar(outline->body, XG_F32, 1 / value);
  return xg_build_fill(outline->body, reciprocal, xg_sizes_of(divisor));
}

static xg_instruction *copy_elementwise(outliner *outline, const xg_instruction *member) {
  xg_instruction *operands[XG_MAX_ELEMENTWISE_OPERANDS] = {0};
  for (int i = 0; i < member->operand_count; i++) {
    xg_placed operand = xg_placed_operand(outline->region, member, i);
    bool is_divisor = member->opcode == XG_OPCODE_DIVIDE && i == 1;
    xg_instruction *reciprocal = is_divisor ? copy_reciprocal(outline, operand) : NULL;
    if (!reciprocal) operands[i] = copy_operand(outline, operand);
    if (!reciprocal && is_divisor) reciprocal = build_constant_reciprocal(outline, operands[i]);
    if (reciprocal)
      return xg_build_binary(outline->body, XG_OPCODE_MULTIPLY,
                             xg_build_convert(outline->body, operands[0], XG_F32), reciprocal);
  }
  xg_instruction *copy = xg_build_widened(outline->body, member, operands);
  copy->shape =
      xg_shape_with_type(xg_arena_of(outline->body), operands[0]->shape, xg_type_of(copy));
  if (!keeps_its_rounding(outline->region, member)) return copy;
  copy = xg_build_convert(outline->body, copy, xg_type_of(member));
  return xg_build_convert(outline->body, copy, XG_F32);
}

static xg_instruction *copy_member(outliner *outline, xg_instruction *member) {
  member = xg_bare_member(member);
  copy_key key = {.original = member, .kind = AS_SCORES};
  if (recall(outline, key)) return recall(outline, key);
  return remember(outline, key,
                  member->opcode == XG_OPCODE_DOT ? copy_product(outline, member)
                                                  : copy_elementwise(outline, member));
}

static xg_instruction *build_fold(outliner *outline, const xg_fold *fold, xg_instruction *weights) {
  xg_computation *body = outline->body;
  if (fold->matrix.value) {
    xg_instruction *matrix = copy_matrix(outline, fold->matrix, outline->columns);
    return build_dot(outline, xg_build_convert(body, weights, outline->region->type), matrix, 1);
  }
  xg_opcode opcode = xg_combiner_opcode(fold->instruction->called[0]);
  xg_instruction *start = xg_build_scalar(body, XG_F32, opcode == XG_OPCODE_ADD ? 0 : -INFINITY);
  return xg_build_reduce(body, XG_OPERANDS(weights, start), XG_LIST(2),
                         xg_build_combiner(body->module, opcode, XG_F32));
}

static xg_instruction *combine_with_rows(xg_computation *body, xg_opcode opcode,
                                         xg_instruction *array, xg_instruction *rows) {
  return xg_build_binary(body, opcode, array,
                         xg_build_broadcast(body, rows, xg_sizes_of(array), XG_LIST(0, 1)));
}

static xg_instruction *apply_factors(outliner *outline, xg_instruction *weights,
                                     const xg_monomial *terms) {
  xg_computation *body = outline->body;
  for (int i = 0; i < terms->count; i++) {
    xg_factor factor = terms->factors[i];
    xg_instruction *side = copy_operand(outline, factor.array);
    if (!xg_is_gate(factor)) {
      bool divides = factor.kind == XG_DIVIDES;
      xg_instruction *reciprocal = divides ? build_constant_reciprocal(outline, side) : NULL;
      weights =
          xg_build_binary(body, divides && !reciprocal ? XG_OPCODE_DIVIDE : XG_OPCODE_MULTIPLY,
                          weights, reciprocal ? reciprocal : xg_build_convert(body, side, XG_F32));
      continue;
    }
    xg_instruction *zeros = xg_build_like(body, weights, 0);
    weights = factor.kind == XG_KEEPS_IF_TRUE ? xg_build_select(body, side, weights, zeros)
                                              : xg_build_select(body, side, zeros, weights);
  }
  return weights;
}

// Beside a huge maximum the logsumexp loses the sum, so its weights are not simply divided by that.
static xg_instruction *normalize(xg_computation *body, const xg_fold *dot, xg_instruction **folds) {
  xg_instruction *maximum = folds[XG_SOFTMAX_MAXIMUM], *sum = folds[XG_SOFTMAX_SUM];
  if (dot->terms.exponential != XG_BELOW_LOGSUMEXP)
    return combine_with_rows(body, XG_OPCODE_DIVIDE, folds[XG_SOFTMAX_DOT], sum);
  xg_instruction *logsumexp =
      xg_build_binary(body, XG_OPCODE_ADD, maximum, xg_build_unary(body, XG_OPCODE_LOG, sum));
  xg_instruction *factor = xg_build_unary(
      body, XG_OPCODE_EXPONENTIAL, xg_build_binary(body, XG_OPCODE_SUBTRACT, maximum, logsumexp));
  return combine_with_rows(body, XG_OPCODE_MULTIPLY, folds[XG_SOFTMAX_DOT], factor);
}

static void build_softmax(outliner *outline, const xg_launch *launch, xg_instruction **out_folds) {
  xg_computation *body = outline->body;
  xg_instruction *weights = copy_member(outline, launch->folds[XG_SOFTMAX_MAXIMUM]->weights);
  out_folds[XG_SOFTMAX_MAXIMUM] = build_fold(outline, launch->folds[XG_SOFTMAX_MAXIMUM], weights);
  weights = combine_with_rows(body, XG_OPCODE_SUBTRACT, weights, out_folds[XG_SOFTMAX_MAXIMUM]);
  weights = xg_build_unary(body, XG_OPCODE_EXPONENTIAL, weights);
  for (int i = XG_SOFTMAX_SUM; i < launch->count; i++) {
    const xg_fold *fold = launch->folds[i];
    out_folds[i] = build_fold(outline, fold, apply_factors(outline, weights, &fold->terms));
    if (fold->is_normalized) out_folds[i] = normalize(body, fold, out_folds);
  }
}

static xg_instruction *build_result(outliner *outline, const xg_fold *fold, xg_instruction *value) {
  xg_region *region = outline->region;
  if (!fold->instruction) return xg_build_convert(outline->body, value, region->type);
  xg_form form = {outline->rows, fold->matrix.value ? XG_FORM_MATRIX : XG_FORM_VECTOR};
  if (fold->matrix.value) value = xg_build_convert(outline->body, value, xg_type_of(fold->last));
  value = xg_build_placed(outline->body, &region->axes, value, fold->result, form);
  return copy_views(outline, fold->last, fold->instruction, value);
}

// The launch gives NaN where the maximum is not finite. With zero subtracted instead, such a row's
// sum is the exponential of its maximum: zero, infinity or NaN.
static void guard_sum(xg_computation *computation, const xg_launch *softmax) {
  xg_instruction *maximum = softmax->folds[XG_SOFTMAX_MAXIMUM]->output;
  xg_instruction *is_finite = xg_build_unary(computation, XG_OPCODE_IS_FINITE, maximum);
  xg_fold *sum = softmax->folds[XG_SOFTMAX_SUM];
  sum->output = xg_build_select(computation, is_finite, sum->output,
                                xg_build_unary(computation, XG_OPCODE_EXPONENTIAL, maximum));
}

xg_instruction *xg_outline_launch(xg_region *region, const xg_launch *launch) {
  xg_computation *computation = region->analysis->computation;
  xg_role columns = launch->folds[0]->folded;
  outliner outline = {.region = region,
                      .body = xg_computation_create(computation->module, "scores"),
                      .rows = xg_opposite_role(columns),
                      .columns = columns};
  xg_instruction *results[XG_MAX_FOLDS] = {0};
  if (launch->kind == XG_SOFTMAX_OVER_KEYS) build_softmax(&outline, launch, results);
  for (int i = 0; i < launch->count; i++) {
    const xg_fold *fold = launch->folds[i];
    if (!results[i]) results[i] = build_fold(&outline, fold, copy_member(&outline, fold->weights));
    results[i] = build_result(&outline, fold, results[i]);
  }
  outline.body->root =
      launch->count > 1 ? xg_build_tuple(outline.body, launch->count, results) : results[0];

  xg_fusion_attributes attributes = {.family = XG_ATTENTION_HERO_FAMILY,
                                     .config = xg_attention_hero_config(launch->kind)};
  xg_instruction *fusion =
      xg_build_fusion(computation, outline.body, outline.operands.items, attributes);
  for (int i = 0; i < launch->count; i++)
    launch->folds[i]->output = xg_build_result(computation, fusion, i);
  if (launch->kind == XG_SOFTMAX_OVER_KEYS && region->guards_maximum)
    guard_sum(computation, launch);
  return fusion;
}
