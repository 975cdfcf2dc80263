// Attention and its gradient against the reference. Each case says how many fused launches it
// takes.
#include <math.h>
#include <string.h>

#include "core/base/text.h"
#include "core/literal/literal.h"
#include "gpu/cost/table.h"
#include "gpu/target/tuning.h"
#include "support/run.h"
#include "support/test.h"

// Texts have $-names for these. Scores are [b,h,g,q,k]: h heads of keys, each shared by g of
// queries.
typedef struct {
  int batch, heads, group, queries, keys, depth;
} sizes;

typedef struct {
  const char *type;
  sizes size;
  const char *change;  // From `scaled` to `scores`.
  bool has_gradient;
  int launches;         // Default: usual_launches. NONE where nothing may be fused.
  const char *order;    // Of q, k and v in memory. Default: row-major.
  const char *finish;   // From `scores` to `out`. Default: SOFTMAX, then DOT.
  const char *pull;     // From `dout` to `dp`. Default: their product.
  const char *results;  // From the gradients to the root. Default: a tuple.
  bool has_statistics;  // A small kernel follows a lone launch.
  test_options options;
} attention_case;

enum { NONE = -1 };

// clang-format off
#define FILL(name, type, value)                   \
  name "0 = " type "[] constant(" value ")\n"     \
  name " = " type "[$S] broadcast(" name "0), dimensions={}\n"
#define POSITIONS                                 \
  "row = s32[$S] iota(), iota_dimension=3\n"      \
  "column = s32[$S] iota(), iota_dimension=4\n"
#define BELOW_DIAGONAL POSITIONS "keep = pred[$S] compare(row, column), direction=GE\n"
#define KEEP_ALL FILL("keep", "pred", "true")
#define MASK_WITH(value) FILL("low", "f32", value) "scores = f32[$S] select(keep, scaled, low)\n"

// Changes.
#define UNMASKED KEEP_ALL MASK_WITH("0")
#define CAUSAL BELOW_DIAGONAL MASK_WITH("-1e30")
#define SOFT_CAP KEEP_ALL "scores = f32[$S] tanh(scaled)\n"
#define HUGE_SCORES FILL("gain", "f32", "3e12") "scores = f32[$S] multiply(product, gain)\n"
// The scores outweigh the mask, which then rules out no tile.
#define WEAK_MASK BELOW_DIAGONAL FILL("gain", "f32", "3e12")               \
  FILL("low", "f32", "-1e9") FILL("none", "f32", "0")                      \
  "huge = f32[$S] multiply(product, gain)\n"                               \
  "mask = f32[$S] select(keep, none, low)\n"                               \
  "scores = f32[$S] add(huge, mask)\n"
// The first 70 queries see no key.
#define LATE_KEEP POSITIONS FILL("lag", "s32", "70")                       \
  "moved = s32[$S] subtract(row, lag)\n"                                   \
  "keep = pred[$S] compare(moved, column), direction=GE\n"
#define LATE_START(value) LATE_KEEP MASK_WITH(value)
#define WINDOW POSITIONS FILL("span", "s32", "40")                         \
  "distance = s32[$S] subtract(row, column)\n"                             \
  "near = pred[$S] compare(distance, span), direction=LT\n"                \
  "past = pred[$S] compare(row, column), direction=GE\n"                   \
  "keep = pred[$S] and(near, past)\n" MASK_WITH("-inf")
#define UP_TO(lengths) UP_TO_WITH(lengths, "-1e30")
#define UP_TO_WITH(lengths, value) POSITIONS                                   \
  "lengths = s32[2] constant(" lengths ")\n"                               \
  "limit = s32[$S] broadcast(lengths), dimensions={0}\n"                   \
  "keep = pred[$S] compare(column, limit), direction=LT\n" MASK_WITH(value)
#define GIVEN_MASK                                                         \
  "given = pred[$q,$k] parameter(4)\n"                                     \
  "keep = pred[$S] broadcast(given), dimensions={3,4}\n" MASK_WITH("-1e30")
#define KEY_MASK                                                           \
  "given = pred[$b,$k] parameter(4)\n"                                     \
  "keep = pred[$S] broadcast(given), dimensions={0,4}\n" MASK_WITH("-1e30")
#define BIAS KEEP_ALL                                                      \
  "given = f32[$h,$q,$k] parameter(4)\n"                                   \
  "bias = f32[$S] broadcast(given), dimensions={1,3,4}\n"                  \
  "scores = f32[$S] add(scaled, bias)\n"
// The scores rise along the keys, so a pivot never lasts.
#define SLOPE BELOW_DIAGONAL FILL("slope", "f32", "0.25")                  \
  FILL("low", "f32", "-1e9") FILL("none", "f32", "0")                      \
  "position = f32[$S] convert(column)\n"                                   \
  "rise = f32[$S] multiply(position, slope)\n"                             \
  "mask = f32[$S] select(keep, none, low)\n"                               \
  "sloped = f32[$S] add(scaled, rise)\n"                                   \
  "scores = f32[$S] add(sloped, mask)\n"
#define NUMERIC_MASK BELOW_DIAGONAL                                        \
  FILL("one", "f32", "1") FILL("low", "f32", "-1e9")                       \
  "kept = f32[$S] convert(keep)\n"                                         \
  "dropped = f32[$S] subtract(one, kept)\n"                                \
  "mask = f32[$S] multiply(dropped, low)\n"                                \
  "scores = f32[$S] add(scaled, mask)\n"
// Only the rounding of the sum makes the fully masked rows uniform.
#define HALF_MASK LATE_KEEP                                                \
  FILL("low", "f16", "-65000") FILL("none", "f16", "0")                    \
  "mask = f16[$S] select(keep, none, low)\n"                               \
  "narrow = f16[$S] convert(scaled)\n"                                     \
  "added = f16[$S] add(narrow, mask)\n"                                    \
  "scores = f32[$S] convert(added)\n"

// Parts of finishes.
#define SHIFT_BY_MAXIMUM(dimensions)                                       \
  "top = f32[$R] reduce(scores, lowest), dimensions={4}, to_apply=max\n"   \
  "tops = f32[$S] broadcast(top), dimensions=" dimensions "\n"             \
  "shifted = f32[$S] subtract(scores, tops)\n"
#define SUM                                                                \
  "sum = f32[$R] reduce(e, zero), dimensions={4}, to_apply=add\n"          \
  "sums = f32[$S] broadcast(sum), dimensions={0,1,2,3}\n"
#define EXPONENTIAL SHIFT_BY_MAXIMUM("{0,1,2,3}") "e = f32[$S] exponential(shifted)\n" SUM
#define DIVIDE "p = f32[$S] divide(e, sums)\n"
#define SOFTMAX EXPONENTIAL DIVIDE
#define OVER_KEYS                                                          \
  "lhs_batch_dims={0,1}, lhs_contracting_dims={4}, "                       \
  "rhs_batch_dims={0,2}, rhs_contracting_dims={1}\n"
#define DOT_OF(weights, name)                                              \
  "rounded = $t[$S] convert(" weights ")\n"                                \
  name " = $t[$R,$d] dot(rounded, v), " OVER_KEYS
#define DOT DOT_OF("p", "out")
#define MULTIPLIED_DOT                                                     \
  "factors = f32[$S] parameter(4)\n"                                       \
  "thinned = f32[$S] multiply(p, factors)\n" DOT_OF("thinned", "out")
#define PULL(name)                                                         \
  name " = f32[$S] dot(dout, v), lhs_batch_dims={0,1}, lhs_contracting_dims={4}, " \
  "rhs_batch_dims={0,2}, rhs_contracting_dims={3}\n"
#define DROPOUT(mask, from, to)                                            \
  to " = f32[$S] select(" mask ", divide(" from ", rate), none)\n"
#define DROPOUT_DOT FILL("none", "f32", "0") FILL("rate", "f32", "0.6")    \
  "stays = pred[$S] parameter(4)\n"                                        \
  DROPOUT("stays", "p", "thinned") DOT_OF("thinned", "out")
// These two are as JAX writes them.
#define SOFTMAX_WHERE(mask) SHIFT_BY_MAXIMUM("{0,1,2,3}") FILL("none", "f32", "0") \
  "all = f32[$S] exponential(shifted)\n"                                   \
  "e = f32[$S] select(" mask ", all, none)\n" SUM                          \
  "p = f32[$S] select(" mask ", divide(all, sums), none)\n"
#define LOGSUMEXP                                                          \
  "top = f32[$R] reduce(scores, lowest), dimensions={4}, to_apply=max\n"   \
  "none = f32[$R] broadcast(zero), dimensions={}\n"                        \
  "guarded = f32[$R] select(is-finite(top), top, none)\n"                  \
  "tops = f32[$S] broadcast(guarded), dimensions={0,1,2,3}\n"              \
  "e = f32[$S] exponential(subtract(scores, tops))\n" SUM                  \
  "logsumexp = f32[$R] add(log(abs(sum)), guarded)\n"                      \
  "logs = f32[$S] broadcast(logsumexp), dimensions={0,1,2,3}\n"            \
  "p = f32[$S] exponential(subtract(scores, logs))\n"
// clang-format on

static const char start[] =
    "add {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}\n"
    "max {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] maximum(a, b)\n}\n"
    "ENTRY main {\n"
    "q = $t[$b,$q,$h,$g,$d]$o parameter(0)\n"
    "k5 = $t[$b,$k,$h,1,$d]$o parameter(1)\n"
    "v5 = $t[$b,$k,$h,1,$d]$o parameter(2)\n"
    "dout = $t[$R,$d] parameter(3)\n"
    "k = $t[$b,$k,$h,$d] reshape(k5)\n"
    "v = $t[$b,$k,$h,$d] reshape(v5)\n"
    "zero = f32[] constant(0)\n"
    "lowest = f32[] constant(-inf)\n" FILL("scale", "f32", "0.3")
    "raw = f32[$b,$h,$q,$g,$k] dot(q, k), lhs_batch_dims={0,2}, lhs_contracting_dims={4}, "
    "rhs_batch_dims={0,2}, rhs_contracting_dims={3}\n"
    "product = f32[$S] transpose(raw), dimensions={0,1,3,2,4}\n"
    "scaled = f32[$S] multiply(product, scale)\n";

// As JAX writes it for a select, which is all that a test of the kernels needs of any change.
static const char gradient[] = FILL("zeros", "f32", "0")
    "square = f32[$R] multiply(sum, sum)\n"
    "squares = f32[$S] broadcast(square), dimensions={0,1,2,3}\n"
    "over_square = f32[$S] divide(dp, squares)\n"
    "weighted = f32[$S] multiply(over_square, e)\n"
    "total = f32[$R] reduce(weighted, zero), dimensions={4}, to_apply=add\n"
    "dsum = f32[$R] negate(total)\n"
    "dsums = f32[$S] broadcast(dsum), dimensions={0,1,2,3}\n"
    "over_sum = f32[$S] divide(dp, sums)\n"
    "de = f32[$S] add(over_sum, dsums)\n"
    "dscores = f32[$S] multiply(de, e)\n"
    "dscaled = f32[$S] select(keep, dscores, zeros)\n"
    "dproduct = f32[$S] multiply(dscaled, scale)\n"
    "ds = $t[$S] convert(dproduct)\n"
    "dq = $t[$R,$d] dot(ds, k), " OVER_KEYS
    "dk = $t[$b,$h,$k,$d] dot(ds, q), lhs_batch_dims={0,1}, lhs_contracting_dims={2,3}, "
    "rhs_batch_dims={0,2}, rhs_contracting_dims={3,1}\n"
    "dv = $t[$b,$h,$d,$k] dot(dout, rounded), lhs_batch_dims={0,1}, lhs_contracting_dims={2,3}, "
    "rhs_batch_dims={0,1}, rhs_contracting_dims={2,3}\n";
static const char separate_gradients[] =
    "ROOT all = ($t[$R,$d], $t[$R,$d], $t[$b,$h,$k,$d], $t[$b,$h,$d,$k]) tuple(out, dq, dk, dv)\n";

static void append_expanded(xg_text *text, const attention_case *row, const char *pattern) {
  static const char names[] = "bhgqkd";
  sizes size = row->size;
  int values[] = {size.batch, size.heads, size.group, size.queries, size.keys, size.depth};
  for (; *pattern; pattern++) {
    if (*pattern != '$') {
      xg_text_append_bytes(text, pattern, 1);
      continue;
    }
    switch (*++pattern) {
      case 'S': append_expanded(text, row, "$R,$k"); break;
      case 'R': append_expanded(text, row, "$b,$h,$g,$q"); break;
      case 't': xg_text_append(text, row->type); break;
      case 'o': xg_text_append(text, row->order ? row->order : ""); break;
      default: xg_text_printf(text, "%d", values[strchr(names, *pattern) - names]);
    }
  }
}

static const char *text_of(const attention_case *row) {
  const char *parts[] = {start,
                         row->change,
                         row->finish ? row->finish : SOFTMAX DOT,
                         !row->has_gradient ? ""
                         : row->pull        ? row->pull
                                            : PULL("dp"),
                         row->has_gradient ? gradient : "",
                         !row->has_gradient ? ""
                         : row->results     ? row->results
                                            : separate_gradients,
                         "}\n"};
  xg_text text = {0};
  for (int i = 0; i < XG_LENGTH(parts); i++) append_expanded(&text, row, parts[i]);
  const char *kept = xg_arena_printf(&test_arena, "%.*s", (int)text.length, text.data);
  xg_text_release(&text);
  return kept;
}

static test_run run_case(const attention_case *row, test_options options) {
  return run_text(text_of(row), options);
}

static int count_on_warpgroups(const xg_module *module) {
  return count_fusions(module, "warpgroup_attention");
}

static int count_launches(const xg_module *module) {
  return count_fusions(module, "attention") + count_on_warpgroups(module);
}

// clang-format off
static const attention_case cases[] = {
    // Types, architectures and head sizes.
    {"bf16", {1, 2, 1, 200, 200, 32}, CAUSAL, .has_gradient = true},
    {"f16", {1, 1, 1, 131, 197, 16}, UNMASKED, .has_gradient = true, .options.architecture = 80},
    {"f16", {1, 1, 1, 150, 150, 32}, CAUSAL, .has_gradient = true, .options.architecture = 75},
    {"f32", {1, 1, 1, 150, 150, 24}, CAUSAL, .has_gradient = true},
    {"f32", {1, 1, 1, 40, 70, 128}, .change = UNMASKED, .options.architecture = 80},
    {"bf16", {1, 1, 1, 35, 50, 256}, CAUSAL, .has_gradient = true, .launches = 4},
    {"bf16", {2, 1, 1, 33, 21, 19}, CAUSAL, .has_gradient = true},
    {"bf16", {3, 2, 1, 5, 3, 16}, UNMASKED, .has_gradient = true},
    {"f16", {1, 1, 1, 256, 256, 16}, CAUSAL, .has_gradient = true, .launches = 4,
     .options.highest_precision = true},
    // Grouped heads, and other orders in memory.
    {"bf16", {1, 2, 3, 70, 70, 16}, CAUSAL, .has_gradient = true},
    {"bf16", {2, 2, 2, 40, 72, 16}, CAUSAL, .has_gradient = true, .order = "{1,4,3,2,0}"},
    {"f32", {2, 2, 1, 40, 72, 16}, CAUSAL, .has_gradient = true, .order = "{1,4,3,2,0}"},
    {"f16", {2, 3, 1, 30, 45, 16}, UNMASKED, .order = "{2,0,1,4,3}"},
    // Changes to the scores.
    {"f16", {1, 1, 1, 260, 260, 16}, WINDOW, .has_gradient = true},
    {"f16", {2, 1, 1, 70, 210, 16}, UP_TO("{3, 140}"), .has_gradient = true},
    {"f16", {2, 1, 1, 70, 141, 16}, GIVEN_MASK, .has_gradient = true},
    {"f16", {1, 2, 1, 70, 150, 16}, BIAS, .has_gradient = true},
    {"f16", {1, 1, 1, 260, 260, 16}, SLOPE, .has_gradient = true},
    {"f16", {1, 1, 1, 70, 150, 16}, SOFT_CAP, .has_gradient = true},
    {"f16", {1, 1, 1, 200, 200, 16}, NUMERIC_MASK, .has_gradient = true},
    {"bf16", {1, 1, 1, 40, 260, 16}, .change = HUGE_SCORES},
    {"bf16", {1, 1, 1, 100, 200, 16}, .change = WEAK_MASK},
    // Fully masked rows, which are uniform or NaN.
    {"f16", {1, 1, 1, 200, 200, 16}, LATE_START("-1e30"), .has_gradient = true},
    {"f16", {1, 1, 1, 200, 200, 16}, .change = LATE_START("-inf")},
    {"f16", {2, 1, 1, 70, 210, 16}, UP_TO("{0, 210}"), .has_gradient = true},
    {"f16", {1, 1, 1, 90, 200, 16}, .change = HALF_MASK},
    // Decoding. The second run shows that the counters were reset.
    {"f16", {2, 2, 4, 1, 700, 64}, UP_TO("{1, 613}"), .options.runs = 2},
    {"f16", {2, 1, 1, 1, 700, 32}, UP_TO("{0, 700}"), .options.runs = 2},
    {"f32", {1, 1, 3, 7, 531, 20}, .change = UNMASKED},
    {"f32", {1, 1, 3, 5, 75, 20}, UNMASKED, .has_gradient = true},
    {"bf16", {1, 1, 1, 2, 90, 256}, .change = UNMASKED},
    // Values that are computed on their way into the tiles.
    {"f16", {1, 2, 4, 1, 300, 32}, UNMASKED, .finish =
     SOFTMAX
     "stored = s8[$b,$k,$h,$d] parameter(4)\n"
     "values = $t[$b,$k,$h,$d] convert(stored)\n"
     "rounded = $t[$S] convert(p)\n"
     "out = $t[$R,$d] dot(rounded, values), " OVER_KEYS},
    // Division after the dot, or none.
    {"bf16", {1, 2, 1, 70, 150, 16}, CAUSAL, .finish =
     EXPONENTIAL DOT_OF("e", "heavy")
     "wide = f32[$R,$d] convert(heavy)\n"
     "divisor = f32[$R,$d] broadcast(sum), dimensions={0,1,2,3}\n"
     "out = f32[$R,$d] divide(wide, divisor)\n"},
    {"f16", {1, 2, 1, 70, 150, 16}, CAUSAL, .finish =
     EXPONENTIAL DOT_OF("e", "out")
     "both = ($t[$R,$d], f32[$R]) tuple(out, sum)\n"},
    // No maximum; the logarithm of the softmax; dropout.
    {"f16", {1, 2, 1, 70, 150, 16}, CAUSAL, .launches = 2, .finish =
     "e = f32[$S] exponential(scores)\n" SUM DIVIDE DOT},
    {"f16", {1, 2, 1, 70, 150, 16}, CAUSAL, .finish =
     EXPONENTIAL
     "logs = f32[$S] log(sums)\n"
     "log_p = f32[$S] subtract(shifted, logs)\n"
     "p = f32[$S] exponential(log_p)\n" DOT},
    {"f16", {1, 2, 1, 70, 150, 16}, CAUSAL, .finish =
     SOFTMAX FILL("none", "f32", "0")
     "stays = pred[$S] parameter(4)\n"
     "thinned = f32[$S] select(stays, p, none)\n" DOT_OF("thinned", "out")},
    // The gradient's sum comes from the forward result only if both drop the same weights.
    {"bf16", {1, 1, 1, 128, 128, 16}, CAUSAL, .has_gradient = true, .finish = SOFTMAX DROPOUT_DOT,
     .pull = PULL("pulled") DROPOUT("stays", "pulled", "dp")},
    {"f16", {1, 1, 1, 40, 50, 16}, CAUSAL, .has_gradient = true, .launches = 4,
     .finish = SOFTMAX DROPOUT_DOT, .pull = PULL("pulled") DROPOUT("not(stays)", "pulled", "dp")},
    // A row whose weights are all dropped is still NaN if its sum is, and divides them afterwards.
    {"bf16", {1, 1, 1, 100, 3, 16}, LATE_START("-inf"), .launches = 2, .finish =
     EXPONENTIAL FILL("none", "f32", "0")
     "p = f32[$S] divide(select(keep, e, none), sums)\n" DOT},
    // Multipliers might take weights past the range of f16.
    {"bf16", {1, 1, 1, 70, 150, 16}, CAUSAL, .finish = SOFTMAX MULTIPLIED_DOT},
    {"f16", {1, 1, 1, 40, 50, 16}, CAUSAL, .launches = 2, .finish = SOFTMAX MULTIPLIED_DOT},
    // Rows with no key give zeros under `where=`, and NaN if only their scores are -infinity.
    {"bf16", {1, 1, 1, 140, 150, 16}, LATE_START("-inf"), .finish = SOFTMAX_WHERE("keep") DOT},
    {"f32", {2, 1, 1, 1, 300, 16}, UP_TO_WITH("{0, 170}", "-inf"), .finish = SOFTMAX_WHERE("keep") DOT},
    {"f16", {1, 1, 1, 90, 40, 16}, LATE_KEEP FILL("low", "f32", "-inf")
     "inner = f32[$S] select(keep, scaled, low)\n" FILL("few", "s32", "10")
     "outer = pred[$S] compare(row, few), direction=GE\n"
     "scores = f32[$S] select(outer, inner, low)\n", .finish = SOFTMAX_WHERE("outer") DOT},
    // A logsumexp of such rows is -infinity, and beside a huge maximum it loses the sum.
    {"bf16", {1, 1, 1, 100, 150, 16}, LATE_START("-1e30"), .finish = LOGSUMEXP DOT},
    {"f32", {1, 1, 1, 100, 50, 16}, LATE_START("-inf"), .launches = 1, .has_statistics = true, .finish =
     LOGSUMEXP DOT "both = ($t[$R,$d], f32[$R]) tuple(out, logsumexp)\n"},
    // Masking after the exponential leaves 0 / 0 in whole tiles, though the maxima are real.
    {"f16", {1, 1, 1, 140, 100, 16}, LATE_KEEP, .launches = 3, .finish =
     "scores = f32[$S] copy(scaled)\n"
     SHIFT_BY_MAXIMUM("{0,1,2,3}") FILL("none", "f32", "0")
     "unmasked = f32[$S] exponential(shifted)\n"
     "e = f32[$S] select(keep, unmasked, none)\n" SUM DIVIDE DOT},
    // Weights beyond the range of f16, though the values and the result are within it.
    {"f16", {1, 1, 1, 40, 40, 16}, UNMASKED, .launches = 2, .finish =
     "e = f32[$S] exponential(scores)\n" SUM DIVIDE FILL("gain", "f32", "4e6")
     "heavy = f32[$S] multiply(p, gain)\n"
     "small = $t[$b,$k,$h,$d] broadcast($t[] constant(0.001)), dimensions={}\n"
     "values = f32[$b,$k,$h,$d] convert(multiply(v, small))\n"
     "wide = f32[$R,$d] dot(heavy, values), " OVER_KEYS
     "out = $t[$R,$d] convert(wide)\n"},
    // Batches that are merged for the second dot.
    {"f16", {2, 3, 1, 20, 50, 16}, CAUSAL, .finish =
     SOFTMAX
     "flat = f32[6,$q,$k] reshape(p)\n"
     "rounded = $t[6,$q,$k] convert(flat)\n"
     "values = $t[6,$k,40] parameter(4)\n"
     "out = $t[6,$q,40] dot(rounded, values), lhs_batch_dims={0}, lhs_contracting_dims={2}, "
     "rhs_batch_dims={0}, rhs_contracting_dims={1}\n"},
    // A maximum that only looks like the softmax's: it belongs to another query.
    {"f16", {1, 1, 1, 48, 48, 16}, UNMASKED, .launches = 3, .finish =
     SHIFT_BY_MAXIMUM("{0,1,2,4}") "e = f32[$S] exponential(shifted)\n" SUM DIVIDE DOT},
    // The values depend on the softmax, so they cannot be in its launch.
    {"f16", {1, 1, 1, 48, 48, 16}, UNMASKED, .launches = 2, .finish =
     SOFTMAX
     "wide = f32[$b,$k,$h,$d] convert(v)\n"
     "flat = f32[$k] reshape(sum)\n"
     "factors = f32[$b,$k,$h,$d] broadcast(flat), dimensions={1}\n"
     "values = f32[$b,$k,$h,$d] multiply(wide, factors)\n"
     "out = f32[$R,$d] dot(p, values), " OVER_KEYS},
    // Near misses.
    {"f32", {1, 1, 1, 40, 40, 16}, CAUSAL, .launches = NONE,
     .options = {.highest_precision = true, .tolerance = 1e-5}},
    {"bf16", {1, 1, 1, 40, 40, 16}, CAUSAL, .launches = NONE, .options.architecture = 75},
    {"bf16", {1, 1, 1, 40, 40, 16}, CAUSAL, .launches = NONE, .options.fusion = "priority"},
    {"bf16", {1, 1, 1, 40, 40, 16}, CAUSAL, .launches = NONE, .options.disabled_pass = "attention"},
    {"bf16", {1, 1, 1, 20, 20, 272}, CAUSAL, .launches = NONE},
    {"bf16", {1, 1, 1, 40, 40, 16}, CAUSAL, .launches = NONE, .finish = DOT_OF("scaled", "out")},
    {"bf16", {1, 1, 1, 40, 40, 16}, CAUSAL, .launches = NONE, .finish =
     SOFTMAX DOT "both = ($t[$R,$d], f32[$S]) tuple(out, p)\n"},
    {"bf16", {1, 1, 1, 40, 40, 16}, CAUSAL, .launches = NONE, .finish =
     SOFTMAX
     "mirrored = f32[$S] transpose(p), dimensions={0,1,2,4,3}\n"
     "symmetric = f32[$S] add(p, mirrored)\n" DOT_OF("symmetric", "out")},
    {"bf16", {1, 2, 1, 40, 40, 16}, UNMASKED, .launches = NONE, .finish =
     "e = f32[$S] exponential(scores)\n"
     "sum = f32[$b,$g,$q] reduce(e, zero), dimensions={1,4}, to_apply=add\n"
     "sums = f32[$S] broadcast(sum), dimensions={0,2,3}\n" DIVIDE DOT},
};
// clang-format on

// In f32, the gradient's sum takes a launch over the scores.
static int usual_launches(const attention_case *row) {
  return !row->has_gradient ? 1 : strcmp(row->type, "f32") == 0 ? 4 : 3;
}

// Returns how many launches ran on warpgroups.
static int check_case(const attention_case *row, test_options options) {
  int launches = row->launches ? row->launches : usual_launches(row);
  test_run run = run_case(row, options);
  ck_assert_int_eq(count_launches(run.module), launches == NONE ? 0 : launches);
  if (launches == 1) ck_assert_int_eq(count_fusions(run.module, NULL), 1 + row->has_statistics);
  return count_on_warpgroups(run.module);
}

START_TEST(attention_matches_the_reference) {
  test_options options = cases[_i].options;
  if (check_case(&cases[_i], options) == 0) return;
  options.disabled_pass = "hopper";
  ck_assert_int_eq(check_case(&cases[_i], options), 0);
}
END_TEST

// clang-format off
static const struct {
  attention_case row;
  int on_warpgroups;
} warpgroup_cases[] = {
    // Heads that end within a panel, and those whose sums leave no room to overlap.
    {{"bf16", {1, 1, 1, 130, 140, 80}, CAUSAL, .has_gradient = true}, 3},
    {{"f16", {1, 1, 1, 70, 130, 256}, .change = CAUSAL}, 1},
    // Grouped heads that TMA takes as two dimensions, and others, whose queries are computed.
    {{"bf16", {1, 2, 4, 40, 140, 16}, CAUSAL, .has_gradient = true}, 3},
    {{"bf16", {1, 2, 7, 20, 140, 16}, CAUSAL, .has_gradient = true}, 2},
    // Positions that are neighbours in memory, and rows that are not aligned.
    {{"f16", {1, 2, 1, 136, 136, 16}, CAUSAL, .has_gradient = true, .order = "{1,4,3,2,0}"}, 3},
    {{"f16", {1, 1, 1, 130, 130, 20}, .change = CAUSAL}, 0},
    // The rings go round, and again when a block starts over.
    {{"f16", {1, 1, 1, 130, 500, 16}, LATE_START("-1e30"), .has_gradient = true}, 3},
    {{"f16", {2, 1, 1, 70, 400, 16}, .change = KEY_MASK}, 1},
};
// clang-format on

START_TEST(warpgroups_take_what_tma_can_stream) {
  const attention_case *row = &warpgroup_cases[_i].row;
  ck_assert_int_eq(check_case(row, row->options), warpgroup_cases[_i].on_warpgroups);
}
END_TEST

// clang-format off
static const struct {
  attention_case row;
  int architecture, packed;  // Masks, each in one direction.
} packed_cases[] = {
    {{"bf16", {2, 1, 1, 128, 192, 16}, GIVEN_MASK, .has_gradient = true}, 90, 2},
    {{"f16", {1, 2, 1, 70, 128, 16}, GIVEN_MASK, .has_gradient = true}, 80, 1},
    {{"bf16", {1, 1, 1, 72, 256, 16}, CAUSAL, .finish = SOFTMAX DROPOUT_DOT}, 90, 1},
    {{"f16", {2, 1, 1, 70, 128, 16}, .change = KEY_MASK}, 90, 0},
};
// clang-format on

// Where launches are nearly free, even small masks repay their packing.
START_TEST(masks_are_packed_into_bits) {
  xg_compiler_options compiler = {0};
  XG_ASSERT_OK(
      xg_target_describe(runnable_architecture(packed_cases[_i].architecture), &compiler.target));
  xg_cost_table costs = *compiler.target.costs;
  costs.launch_seconds = costs.memory_latency_seconds = costs.extra_kernel_seconds = 1e-12;
  compiler.target.costs = &costs;
  test_run run = run_case(&packed_cases[_i].row, (test_options){.compiler = &compiler});
  int packed = 0;
  XG_EACH(step, run.module->entry) {
    for (int i = 0; step->opcode == XG_OPCODE_FUSION && i < xg_result_count(step->shape); i++)
      packed += xg_result_shape(step->shape, i)->type == XG_U16;
  }
  ck_assert_int_eq(packed, packed_cases[_i].packed);
}
END_TEST

static int64_t tensor_operations(attention_case row) {
  return run_case(&row, row.options).work.tensor_operations;
}

static const char *const causal_masks[] = {CAUSAL, NUMERIC_MASK, SLOPE, WINDOW};

START_TEST(masked_tiles_are_skipped) {
  attention_case row = {"f16", {1, 1, 1, 256, 256, 16}, causal_masks[_i], .has_gradient = true};
  row.options.disabled_pass = "hopper";
  int64_t products = 2 + 3 + 4, whole = products * 2 * 256 * 256 * 16;
  ck_assert_int_le(tensor_operations(row), whole * 10 / 16);
}
END_TEST

START_TEST(warpgroups_skip_masked_tiles) {
  attention_case row = {"f16", {1, 1, 1, 256, 256, 16}, UNMASKED, .has_gradient = true};
  int64_t whole = tensor_operations(row);
  row.change = CAUSAL;
  ck_assert_int_eq(tensor_operations(row), whole * 3 / 4);
}
END_TEST

// A constant mask for 70 queries and 260 keys, which has a hole in it unless that is negative.
static const char *constant_band(int first, int last, int hole) {
  xg_text text = {0};
  for (int row = 0; row < 70; row++) {
    for (int column = 0; column < 260; column++) {
      bool keeps = column - row >= first && column - row <= last && row * 260 + column != hole;
      xg_text_printf(&text, "%s%d", column ? "," : row ? "},{" : "{", keeps);
    }
  }
  const char *change =
      xg_arena_printf(&test_arena, "band = pred[$q,$k] constant({%s}})\n%s", text.data,
                      "keep = pred[$S] broadcast(band), dimensions={3,4}\n" MASK_WITH("-1e30"));
  xg_text_release(&text);
  return change;
}

static const char *constant_positions(int start, int step) {
  const char *items = "";
  for (int i = 0; i < 260; i++)
    items = xg_arena_printf(&test_arena, "%s%s%d", items, i ? "," : "", start + i * step);
  return xg_arena_printf(&test_arena, "positions = s32[$k] constant({%s})\n%s", items,
                         "row = s32[$S] iota(), iota_dimension=3\n"
                         "column = s32[$S] broadcast(positions), dimensions={4}\n"
                         "keep = pred[$S] compare(row, column), direction=GE\n" MASK_WITH("-1e30"));
}

static int64_t work_under(const char *mask) {
  return tensor_operations(
      (attention_case){"f16", {1, 1, 1, 70, 260, 16}, mask, .options.disabled_pass = "hopper"});
}

START_TEST(constant_masks_skip_tiles_only_if_they_are_regular) {
  int64_t whole = work_under(UNMASKED);
  ck_assert_int_lt(work_under(constant_band(-100, 0, -1)), whole / 2);
  ck_assert_int_lt(work_under(constant_band(130, 150, -1)), whole / 2);
  ck_assert_int_eq(work_under(constant_band(-100, 0, 5 * 260 + 2)), whole);
  ck_assert_int_le(work_under(constant_positions(-3, 1)), whole / 2);
  ck_assert_int_le(work_under(constant_positions(500, -2)), whole / 2);
}
END_TEST

static const attention_case tuned_cases[] = {
    {"f16", {1, 1, 1, 260, 200, 64}, CAUSAL, .has_gradient = true},
    {"f32", {1, 1, 1, 130, 140, 32}, CAUSAL, .has_gradient = true},
    {"bf16", {1, 1, 4, 1, 300, 64}, .change = UNMASKED},
    {"bf16", {1, 1, 1, 190, 390, 16}, .change = LATE_START("-1e30")},  // Three warpgroups.
};

// On a device this small, even these fill it, and get the tiles of long sequences.
START_TEST(every_offered_tiling_is_right_and_free_of_conflicts) {
  xg_tuning tuning = {.arena = &test_arena};
  xg_compiler_options compiler = {0};
  XG_ASSERT_OK(xg_target_describe(90, &compiler.target));
  compiler.target.multiprocessors = 1;
  compiler.target.tuning = &tuning;
  test_options options = {.compiler = &compiler};
  compile_text(text_of(&tuned_cases[_i]), options, XG_STAGE_PLAN);
  for (int candidate = 0; candidate < 4; candidate++) {
    for (int i = 0; i < tuning.choices.count; i++) {
      xg_choice *choice = tuning.choices.items[i];
      bool is_tiling = choice->estimated_best == 0;  // The other choice is whether to fuse.
      if (is_tiling) choice->chosen = candidate % choice->count;
    }
    test_run run = run_case(&tuned_cases[_i], options);
    ck_assert_int_gt(count_launches(run.module), 0);
    ck_assert_int_eq(run.work.bank_conflicts, 0);
  }
}
END_TEST

START_TEST(training_keeps_no_scores) {
  attention_case row = {"bf16", {8, 16, 1, 2048, 2048, 64}, CAUSAL, .has_gradient = true};
  test_run run = compile_text(text_of(&row), row.options, XG_STAGE_PLAN);
  ck_assert_int_eq(count_fusions(run.module, NULL), 4);
  ck_assert_int_le(run.plan->temporary_bytes, 8 << 20);
}
END_TEST

START_TEST(attention_on_attention_keeps_no_scores) {
  attention_case row = {
      "f16",
      {1, 2, 1, 40, 70, 16},
      UNMASKED,
      .finish = SOFTMAX DOT
      "moved = $t[$b,$g,$q,$h,$d] transpose(out), dimensions={0,2,3,1,4}\n"
      "queries = $t[$q,32] reshape(moved)\n"
      "memory = $t[$k,32] parameter(4)\n"
      "s2 = f32[$q,$k] dot(queries, memory), lhs_contracting_dims={1}, rhs_contracting_dims={1}\n"
      "e2 = f32[$q,$k] exponential(s2)\n"
      "sum2 = f32[$q] reduce(e2, zero), dimensions={1}, to_apply=add\n"
      "out2 = $t[$q,32] dot($t[$q,$k] convert(e2), memory), lhs_contracting_dims={1}, "
      "rhs_contracting_dims={0}\n"
      "both = ($t[$q,32], f32[$q]) tuple(out2, sum2)\n"};
  test_run run = run_case(&row, row.options);
  ck_assert_int_eq(count_launches(run.module), 2);
  ck_assert_int_eq(count_fusions(run.module, NULL), 2);
}
END_TEST

// clang-format off
#define JOINED(parts, dimension, other)                                    \
  "a = $t[$b,$h,$q,$d] reshape(dq)\n"                                      \
  "c = $t[$b,$h,$k,$d] transpose(dv), dimensions={0,1,3,2}\n"              \
  "joined = concatenate(" parts "), dimensions={" dimension "}\n"          \
  "ROOT all = tuple(" other ", joined)\n"
static const struct {
  attention_case row;
  int saved_launches;
} joined_cases[] = {
    {{"bf16", {1, 2, 1, 136, 136, 16}, CAUSAL, true, .results = JOINED("a, dk, c", "3", "out")}, 1},
    {{"f32", {2, 1, 1, 33, 21, 19}, CAUSAL, true, .results = JOINED("c, a, dk", "2", "out")}, 1},
    {{"bf16", {1, 1, 1, 20, 20, 256}, CAUSAL, true, .results = JOINED("a, c, dk", "0", "out")}, 1},
    // One of a launch's results is needed by itself.
    {{"f16", {1, 1, 1, 20, 20, 16}, CAUSAL, true, .results = JOINED("a, dk, c", "3", "out, dk")}, 0},
};
// clang-format on

START_TEST(gradients_are_written_into_their_concatenation) {
  const attention_case *row = &joined_cases[_i].row;
  test_run joined = run_case(row, (test_options){.runs = 2});
  test_run apart =
      compile_text(text_of(row), (test_options){.disabled_pass = "join-gradients"}, XG_STAGE_PLAN);
  ck_assert_int_eq(count_fusions(apart.module, NULL) - count_fusions(joined.module, NULL),
                   joined_cases[_i].saved_launches);
}
END_TEST

// Only a block that streams early has to start over for its fully masked rows.
START_TEST(a_gradient_may_read_its_maxima_first) {
  attention_case row = {"f16", {1, 1, 1, 130, 260, 16}, LATE_START("-1e30"), .has_gradient = true};
  int64_t early = tensor_operations(row);
  row.options.disabled_pass = "early-streams";
  ck_assert_int_lt(tensor_operations(row), early);
}
END_TEST

// Each run of the simulator starts the blocks in another order.
START_TEST(split_keys_give_the_same_bits) {
  attention_case row = {"f32", {1, 1, 2, 1, 1500, 16}, .change = UNMASKED};
  test_run first = run_text(text_of(&row), (test_options){.deterministic = true});
  test_run later = run_text(text_of(&row), (test_options){.deterministic = true, .runs = 3});
  ck_assert_int_gt(first.work.blocks, 4);
  ck_assert_mem_eq(first.results.items[0].data, later.results.items[0].data,
                   xg_shape_bytes(first.results.items[0].shape));
}
END_TEST

// Each query is a multiple of one key, which gets all its weight but e^-20 or less. So the
// gradients of queries and keys are differences that cancel to almost nothing.
START_TEST(a_peaked_softmax_has_no_gradient) {
  enum { LENGTH = 200, DEPTH = 64 };
  attention_case row = {
      _i ? "bf16" : "f32", {1, 1, 1, LENGTH, LENGTH, DEPTH}, UNMASKED, .has_gradient = true};
  const char *text = text_of(&row);
  xg_literal_vector arguments = random_arguments(parse_text(text), 1);
  for (int i = 0; i < LENGTH * DEPTH; i++) {
    double key = xg_literal_get_double(&arguments.items[1], i) < 0 ? -1 : 1;
    xg_literal_set_double(&arguments.items[0], i, 3.3 * key);
    xg_literal_set_double(&arguments.items[1], i, 1.1 * key);
  }
  test_run run = compile_text(text, row.options, XG_STAGE_PTX);
  run.arguments = arguments;
  XG_ASSERT_OK(run_plan(&run, row.options));
  ck_assert_int_eq(count_launches(run.module), usual_launches(&row));
  for (int result = 1; result <= 2; result++)
    for (int i = 0; i < LENGTH * DEPTH; i++)
      ck_assert_double_le(fabs(xg_literal_get_double(&run.results.items[result], i)),
                          _i ? 1e-4 : 1e-6);
}
END_TEST

XG_TEST_SUITE(attention, tests) {
  tcase_add_loop_test(tests, attention_matches_the_reference, 0, XG_LENGTH(cases));
  tcase_add_loop_test(tests, warpgroups_take_what_tma_can_stream, 0, XG_LENGTH(warpgroup_cases));
  tcase_add_test(tests, warpgroups_skip_masked_tiles);
  tcase_add_loop_test(tests, masks_are_packed_into_bits, 0, XG_LENGTH(packed_cases));
  tcase_add_loop_test(tests, masked_tiles_are_skipped, 0, XG_LENGTH(causal_masks));
  tcase_add_loop_test(tests, every_offered_tiling_is_right_and_free_of_conflicts, 0,
                      XG_LENGTH(tuned_cases));
  tcase_add_test(tests, constant_masks_skip_tiles_only_if_they_are_regular);
  tcase_add_loop_test(tests, a_peaked_softmax_has_no_gradient, 0, 2);
  tcase_add_loop_test(tests, gradients_are_written_into_their_concatenation, 0,
                      XG_LENGTH(joined_cases));
  tcase_add_test(tests, a_gradient_may_read_its_maxima_first);
  tcase_add_test(tests, training_keeps_no_scores);
  tcase_add_test(tests, attention_on_attention_keeps_no_scores);
  tcase_add_test(tests, split_keys_give_the_same_bits);
}
