// A variance needs the mean first, and the sum in a softmax needs the maximum. A row kernel makes
// such passes on chip. Where it cannot, because the array is folded down its columns or its rows
// are too long for shared memory, each pass would read the array again. There the second sum is
// rewritten so that it no longer waits for the first, and one pass serves both.
#include <math.h>

#include "core/passes/expand/formula.h"
#include "gpu/indexing/index.h"
#include "gpu/passes/passes.h"

enum { LEAST_ELEMENTS = 1 << 16, SHORTEST_FOLD = 64, SEARCH_DEPTH = 4 };

// The operand of a sum is made from `values` minus `spread`, a broadcast of their centre.
typedef struct {
  const xg_instruction *sum, *values, *spread;
  const xg_instruction *first;  // The reduction that the centre comes from.
} centred_sum;

static bool is_read_in_each_pass(centred_sum match, const xg_target *target) {
  const xg_instruction *reduce = match.sum, *stored = match.values;
  if (stored->opcode == XG_OPCODE_CONVERT) stored = stored->operands[0];
  const xg_shape *input = reduce->operands[0]->shape;
  int64_t length = xg_fold_length(reduce);
  if (xg_element_count(input) < LEAST_ELEMENTS || length < SHORTEST_FOLD) return false;
  int last = input->rank - 1;
  while (input->dimensions[last] == 1) last--;
  if (!xg_list_contains(reduce->dimensions, last)) return true;
  return length > target->shared_bytes_per_block / xg_type_bytes(xg_type_of(stored));
}

static bool is_reduce_with(const xg_instruction *instruction, xg_opcode combiner) {
  return instruction->opcode == XG_OPCODE_REDUCE &&
         xg_combiner_opcode(instruction->called[0]) == combiner;
}

static const xg_instruction *find_first(const centred_sum *match, const xg_instruction *value,
                                        xg_opcode combiner, int depth) {
  if (is_reduce_with(value, combiner)) {
    bool is_alike = value->operands[0] == match->values &&
                    xg_list_equal(value->dimensions, match->sum->dimensions);
    return is_alike && xg_is_splat_of(value->operands[1], combiner == XG_OPCODE_ADD ? 0 : -INFINITY)
               ? value
               : NULL;
  }
  const xg_instruction *found = NULL;
  if (depth > 0 && xg_has_trait(value->opcode, XG_ELEMENTWISE))
    for (int i = 0; i < value->operand_count && !found; i++)
      found = find_first(match, value->operands[i], combiner, depth - 1);
  return found;
}

// Matches values - centre, where the centre comes from folding the same values with `combiner`.
static bool match_difference(xg_arena *arena, xg_instruction *sum, const xg_instruction *difference,
                             xg_opcode combiner, centred_sum *out_match) {
  if (difference->opcode != XG_OPCODE_SUBTRACT) return false;
  const xg_instruction *spread = difference->operands[1];
  xg_list kept = xg_list_complement(arena, sum->dimensions, difference->shape->rank);
  if (spread->opcode != XG_OPCODE_BROADCAST || !xg_list_equal(spread->dimensions, kept))
    return false;
  *out_match = (centred_sum){sum, difference->operands[0], spread, NULL};
  out_match->first = find_first(out_match, spread->operands[0], combiner, SEARCH_DEPTH);
  return out_match->first != NULL;
}

// A running statistic, whose first part is the first reduction. Formulas merge two of them, and at
// last work out the sum.
typedef struct {
  int count;
  struct {
    const char *names[2];
    double empty, of_one_value;  // The first part of one value is that value.
    const char *merged;
  } parts[3];
  const char *merge_preparation, *sum;
} statistic;

// The squares are taken about the running mean, as Youngs and Cramer do. Finite values give a NaN
// only by overflowing.
static const statistic moments = {
    3,
    {{{"sum", "sum2"}, 0, 0, "sum + sum2"},
     {{"count", "count2"}, 0, 1, "both"},
     {{"squares", "squares2"}, 0, -0.0, "squares + squares2 + gap * weight * gap"}},
    "both = count + count2; gap = sum * count2 - sum2 * count; weight = 1 / maximum(count * count2 "
    "* both, 1)",
    "gap = sum / count - centre; all = squares + count * gap * gap; (all != all) & "
    "is_finite(centre) ? inf : all"};

// Equal infinities count as no distance apart.
static const statistic exponentials = {
    2,
    {{{"top", "top2"}, -INFINITY, 0, "maximum(top, top2)"},
     {{"sum", "sum2"}, 0, 1, "(leads ? sum : sum2) + (leads ? sum2 : sum) * scale"}},
    "scale = exponential(top == top2 ? 0 : -abs(top - top2)); leads = top > top2",
    "sum * exponential(top - centre)"};

static xg_computation *build_merger(xg_module *module, const statistic *kind) {
  xg_computation *merger = xg_computation_create(module, "merge_statistics");
  for (int i = 0; i < 2 * kind->count; i++) xg_build_parameter(merger, xg_scalar_shape(XG_F32));
  xg_formula formula = xg_formula_like(merger, merger->parameters.items[0]);
  for (int i = 0; i < 2 * kind->count; i++)
    xg_formula_bind(&formula, kind->parts[i % kind->count].names[i / kind->count],
                    merger->parameters.items[i]);
  xg_formula_build(&formula, kind->merge_preparation);
  xg_instruction *parts[3];
  for (int i = 0; i < kind->count; i++)
    parts[i] = xg_formula_build(&formula, kind->parts[i].merged);
  merger->root = xg_build_tuple(merger, kind->count, parts);
  return merger;
}

// What becomes of a pair of reductions. Both find it by their ids.
typedef struct {
  const statistic *kind;
  centred_sum match;
  xg_instruction *reduce;
} pairing;

static pairing *find_pairing(xg_arena *arena, xg_instruction *sum, const xg_target *target) {
  if (!is_reduce_with(sum, XG_OPCODE_ADD) || xg_type_of(sum) != XG_F32 ||
      !xg_is_splat_of(sum->operands[1], 0))
    return NULL;
  const xg_instruction *term = sum->operands[0];
  pairing pair = {0};
  if (term->opcode == XG_OPCODE_MULTIPLY && term->operands[0] == term->operands[1] &&
      match_difference(arena, sum, term->operands[0], XG_OPCODE_ADD, &pair.match))
    pair.kind = &moments;
  if (term->opcode == XG_OPCODE_EXPONENTIAL &&
      match_difference(arena, sum, term->operands[0], XG_OPCODE_MAXIMUM, &pair.match))
    pair.kind = &exponentials;
  return pair.kind && is_read_in_each_pass(pair.match, target) ? XG_COPY_ARRAY(arena, &pair, 1)
                                                               : NULL;
}

static xg_instruction *build_statistic(xg_computation *computation, const statistic *kind,
                                       const xg_instruction *first) {
  xg_instruction *operands[6], *values = first->operands[0];
  for (int i = 0; i < kind->count; i++) {
    operands[i] = i == 0 ? values : xg_build_like(computation, values, kind->parts[i].of_one_value);
    operands[kind->count + i] = xg_build_scalar(computation, XG_F32, kind->parts[i].empty);
  }
  xg_computation *merger = build_merger(computation->module, kind);
  return xg_build_reduce(computation, 2 * kind->count, operands, first->dimensions, merger);
}

static xg_instruction *rewrite_reduction(xg_computation *computation, xg_instruction *reduce,
                                         void *pairings) {
  pairing *pair = ((pairing **)pairings)[reduce->id];
  if (!pair) return NULL;
  if (reduce == pair->match.first) {
    pair->reduce = build_statistic(computation, pair->kind, reduce);
    return xg_build_get_tuple_element(computation, pair->reduce, 0);
  }
  xg_formula formula = xg_formula_like(computation, reduce);
  xg_formula_bind(&formula, "centre", pair->match.spread->operands[0]);
  for (int i = 0; i < pair->kind->count; i++)
    xg_formula_bind(&formula, pair->kind->parts[i].names[0],
                    xg_build_get_tuple_element(computation, pair->reduce, i));
  return xg_formula_build(&formula, pair->kind->sum);
}

xg_status xg_take_statistics_in_one_pass(xg_module *module, void *target) {
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  for (int i = 0; i < computations.count; i++) {
    pairing **pairings =
        XG_NEW_ARRAY(&scratch, pairing *, computations.items[i]->instructions.count);
    XG_EACH(sum, computations.items[i]) {
      pairing *pair = find_pairing(&scratch, sum, target);
      if (pair && !pairings[pair->match.first->id])
        pairings[pair->match.first->id] = pairings[sum->id] = pair;
    }
    xg_rewrite(computations.items[i], rewrite_reduction, pairings);
  }
  xg_arena_release(&scratch);
  return XG_OK;
}
