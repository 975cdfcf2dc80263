// A variance needs the mean first, and the sum in a softmax needs the maximum. A row kernel makes
// such passes on chip. Where it cannot, because the array is folded down its columns or its rows
// are too long for shared memory, each pass would read the array again. There the second sum is
// rewritten so that it no longer waits for the first, and one pass serves both.
#include <math.h>

#include "core/literal/literal.h"
#include "core/passes/expand/formula.h"
#include "gpu/indexing/index.h"
#include "gpu/passes/passes.h"

enum {
  // Guesses: a smaller array is read again from the cache, in less time than a launch takes, and a
  // shorter fold is held in registers.
  LEAST_ELEMENTS = 1 << 16,
  SHORTEST_FOLD = 64,
  SEARCH_DEPTH = 4,  // JAX's centres are at most three operations away from their reductions.
  MAX_PARTS = 5,
};

// The operand of a sum is made from `values` minus `spread`, a broadcast of their centre.
typedef struct {
  const xg_instruction *sum, *values, *spread;
  const xg_instruction *first;  // The reduction that the centre comes from.
} centred_sum;

static xg_type stored_type(const xg_instruction *values) {
  return xg_type_of(values->opcode == XG_OPCODE_CONVERT ? values->operands[0] : values);
}

static bool is_read_in_each_pass(centred_sum match, const xg_target *target) {
  const xg_instruction *reduce = match.sum;
  const xg_shape *input = reduce->operands[0]->shape;
  int64_t length = xg_fold_length(reduce);
  if (xg_element_count(input) < LEAST_ELEMENTS || length < SHORTEST_FOLD) return false;
  int last = input->rank - 1;
  while (input->dimensions[last] == 1) last--;
  if (!xg_list_contains(reduce->dimensions, last)) return true;
  return length > target->shared_bytes_per_block / xg_type_bytes(stored_type(match.values));
}

static bool is_reduce_with(const xg_instruction *instruction, xg_opcode combiner) {
  return instruction->opcode == XG_OPCODE_REDUCE &&
         xg_combiner_opcode(instruction->called[0]) == combiner;
}

// Whether the result is NaN or infinite whenever the first operand is, with the same sign. The
// formulas for a variance rely on that to tell what the program as written gives for such data.
static bool is_scaling(const xg_instruction *instruction) {
  xg_type type = xg_type_of(instruction);
  if (instruction->opcode == XG_OPCODE_CONVERT) return type == XG_F32 || xg_is_half(type);
  if (instruction->opcode != XG_OPCODE_MULTIPLY && instruction->opcode != XG_OPCODE_DIVIDE)
    return false;
  const xg_literal *splat = xg_splat_of(instruction->operands[1]);
  double factor = splat ? xg_literal_get_double(splat, 0) : 0;
  return factor > 0 && isfinite(factor);
}

static const xg_instruction *find_first(const centred_sum *match, const xg_instruction *value,
                                        xg_opcode combiner, int depth) {
  bool is_sum = combiner == XG_OPCODE_ADD;
  if (is_reduce_with(value, combiner)) {
    bool is_alike = value->operands[0] == match->values &&
                    xg_list_equal(value->dimensions, match->sum->dimensions);
    return is_alike && xg_is_splat_of(value->operands[1], is_sum ? 0 : -INFINITY) ? value : NULL;
  }
  const xg_instruction *found = NULL;
  if (depth > 0 && (is_sum ? is_scaling(value) : xg_has_trait(value->opcode, XG_ELEMENTWISE)))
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

// A running statistic, as formulas. Its merger is commutative, up to rounding.
typedef struct {
  int count;
  struct {
    const char *names[2];  // In the two statistics that are merged.
    double empty;
    const char *of_value;  // For one value, x. If NULL, `constant`.
    double constant;
    const char *merged;
  } parts[MAX_PARTS];
  const char *before_merging;
  const char *first, *second;  // The two reductions. The second may read `centre`.
} statistic;

// The squares are taken about the running mean, and merge as in Chan, Golub and LeVeque's
// "Algorithms for computing the sample variance". `gap` is the distance between two means, times
// both counts.
#define MERGED_SQUARES                                       \
  "scaled = gap * rsqrt(maximum(count * count2 * both, 1));" \
  "fma(scaled, scaled, squares + squares2)"
// As written, the squares are NaN if the centre is, or if some value is infinite, since the centre
// then is too. Whatever else is not finite has overflowed. `gap` is the mean minus the centre.
#define SQUARES_ABOUT_CENTRE           \
  "all = squares + count * gap * gap;" \
  "centre != centre | abs(largest) == inf ? centre - centre : is_finite(all) ? all : inf"

// A sum in f32 has lost the digits in which values like 10,000.01 differ. So the means come from
// the sum of `offsets` from one of the values. That is the one of largest magnitude, which also
// shows whether any is infinite. Where the offsets are that small, they give the better sum too.
static const statistic moments = {
    5,
    {{{"sum", "sum2"}, 0, "x", 0, "sum + sum2"},
     {{"count", "count2"}, 0, NULL, 1, "both"},
     {{"squares", "squares2"}, 0, NULL, -0.0, MERGED_SQUARES},
     {{"largest", "largest2"}, 0, "x", 0, "origin"},
     {{"offsets", "offsets2"}, 0, NULL, -0.0, "left + right"}},
    "both = count + count2; origin = abs(largest2) > abs(largest) ? largest2 : largest;"
    "left = fma(count, largest - origin, offsets); right = offsets2 + count2 * (largest2 - origin);"
    "gap = left * count2 - right * count",
    "4096 * abs(offsets) < abs(sum) ? count * largest + offsets : sum",
    "gap = largest - centre + offsets / count;" SQUARES_ABOUT_CENTRE};

// Values of 16 bits leave a sum in f32 enough spare digits, which saves half the arithmetic. Huge
// values that are all equal may overflow in `gap`, though they have no variance.
static const statistic moments_of_halves = {
    4,
    {{{"sum", "sum2"}, 0, "x", 0, "sum + sum2"},
     {{"count", "count2"}, 0, NULL, 1, "both"},
     {{"squares", "squares2"}, 0, NULL, -0.0, MERGED_SQUARES},
     {{"largest", "largest2"}, 0, "abs(x)", 0, "maximum(largest, largest2)"}},
    "both = count + count2; gap = sum * count2 - sum2 * count",
    "sum",
    "squares = !is_finite(squares) & abs(sum) == count * largest ? 0 : squares;"
    "gap = (sum - centre * count) / count;" SQUARES_ABOUT_CENTRE};

// Milakov and Gimelshein's online softmax. Equal infinities count as no distance apart.
static const statistic exponentials = {
    2,
    {{{"top", "top2"}, -INFINITY, "x", 0, "maximum(top, top2)"},
     {{"sum", "sum2"}, 0, NULL, 1, "(leads ? sum : sum2) + (leads ? sum2 : sum) * scale"}},
    "scale = exponential(top == top2 ? 0 : -abs(top - top2)); leads = top > top2",
    "top",
    "sum * exponential(top - centre)"};

// Any release of XLA can read a contracted sum in the final module, but only the newest an fma.
static xg_instruction *spell_as_sum(xg_computation *merger, xg_instruction *fma, void *state) {
  (void)state;
  if (fma->opcode != XG_OPCODE_FMA) return NULL;
  xg_instruction *product =
      xg_build_binary(merger, XG_OPCODE_MULTIPLY, fma->operands[0], fma->operands[1]);
  xg_instruction *sum = xg_build_binary(merger, XG_OPCODE_ADD, product, fma->operands[2]);
  sum->attributes.contraction = XG_CONTRACT_LEFT;
  return sum;
}

static xg_computation *build_merger(xg_module *module, const statistic *kind) {
  xg_computation *merger = xg_computation_create(module, "merge_statistics");
  for (int i = 0; i < 2 * kind->count; i++) xg_build_parameter(merger, xg_scalar_shape(XG_F32));
  xg_formula formula = xg_formula_like(merger, merger->parameters.items[0]);
  for (int i = 0; i < 2 * kind->count; i++)
    xg_formula_bind(&formula, kind->parts[i % kind->count].names[i / kind->count],
                    merger->parameters.items[i]);
  xg_formula_build(&formula, kind->before_merging);
  xg_instruction *parts[MAX_PARTS];
  for (int i = 0; i < kind->count; i++)
    parts[i] = xg_formula_build(&formula, kind->parts[i].merged);
  merger->root = xg_build_tuple(merger, kind->count, parts);
  xg_rewrite(merger, spell_as_sum, NULL);
  return merger;
}

// What becomes of a pair of reductions. Both find it by their ids.
typedef struct {
  const statistic *kind;
  centred_sum match;
  xg_instruction *parts[MAX_PARTS];  // The results of the one reduce that replaces them.
} pairing;

static pairing *find_pairing(xg_arena *arena, xg_instruction *sum, const xg_target *target) {
  if (!is_reduce_with(sum, XG_OPCODE_ADD) || xg_type_of(sum) != XG_F32 ||
      !xg_is_splat_of(sum->operands[1], 0))
    return NULL;
  const xg_instruction *term = sum->operands[0];
  pairing pair = {0};
  if (term->opcode == XG_OPCODE_MULTIPLY && term->operands[0] == term->operands[1] &&
      match_difference(arena, sum, term->operands[0], XG_OPCODE_ADD, &pair.match))
    pair.kind = xg_is_half(stored_type(pair.match.values)) ? &moments_of_halves : &moments;
  if (term->opcode == XG_OPCODE_EXPONENTIAL &&
      match_difference(arena, sum, term->operands[0], XG_OPCODE_MAXIMUM, &pair.match))
    pair.kind = &exponentials;
  return pair.kind && is_read_in_each_pass(pair.match, target) ? XG_COPY_ARRAY(arena, &pair, 1)
                                                               : NULL;
}

static xg_instruction *build_statistic(xg_computation *computation, const statistic *kind,
                                       const xg_instruction *first) {
  xg_instruction *operands[2 * MAX_PARTS], *values = first->operands[0];
  xg_formula formula = xg_formula_like(computation, values);
  xg_formula_bind(&formula, "x", values);
  for (int i = 0; i < kind->count; i++) {
    operands[i] = kind->parts[i].of_value
                      ? xg_formula_build(&formula, kind->parts[i].of_value)
                      : xg_build_like(computation, values, kind->parts[i].constant);
    operands[kind->count + i] = xg_build_scalar(computation, XG_F32, kind->parts[i].empty);
  }
  xg_computation *merger = build_merger(computation->module, kind);
  return xg_build_reduce(computation, 2 * kind->count, operands, first->dimensions, merger);
}

static xg_instruction *rewrite_reduction(xg_computation *computation, xg_instruction *reduce,
                                         void *pairings) {
  pairing *pair = ((pairing **)pairings)[reduce->id];
  if (!pair) return NULL;
  bool is_first = reduce == pair->match.first;
  if (is_first) {
    xg_instruction *all = build_statistic(computation, pair->kind, reduce);
    for (int i = 0; i < pair->kind->count; i++)
      pair->parts[i] = xg_build_get_tuple_element(computation, all, i);
  }
  xg_formula formula = xg_formula_like(computation, reduce);
  for (int i = 0; i < pair->kind->count; i++)
    xg_formula_bind(&formula, pair->kind->parts[i].names[0], pair->parts[i]);
  if (!is_first) xg_formula_bind(&formula, "centre", pair->match.spread->operands[0]);
  return xg_formula_build(&formula, is_first ? pair->kind->first : pair->kind->second);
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
