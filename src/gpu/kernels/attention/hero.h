// The hero of an attention kernel: a fusion whose [batches, rows, columns] arrays never exist.
//
// Its body is plain HLO in one form:
//  - *Products* are f32 dots of a [batches, rows, depth] and a [batches, columns, depth] matrix. A
//    matrix is a view of a parameter, perhaps converted, and all have one type.
//  - Elementwise operations combine them with views of iotas, constants and other parameters.
//  - *Folds* consume such *weights* along the columns: a sum, a maximum, or a dot with a
//    [batches, columns, width] matrix.
//  - Each result is a fold, perhaps converted, reshaped and transposed.
//  - Or all of those are *placed* in one result, by updates at constant positions. The array that
//    they update is a parameter, which changes in place, or else a constant that is never stored,
//    since later launches overwrite all the rest.
// No fold depends on another, except in a *softmax*. Its results are the maximum of the scores, the
// sum of exp(scores - maximum), and perhaps their dot, which may be divided by that sum, or
// multiplied by exp(maximum - logsumexp). Before the dot, parameters may multiply the exponentials
// or *gate* them: select between them and zero. Before the sum, a gate drops only zeros and NaNs.
#ifndef XG_GPU_KERNELS_ATTENTION_HERO_H
#define XG_GPU_KERNELS_ATTENTION_HERO_H

#include "core/ir/graph.h"
#include "gpu/cost/kernel.h"

#define XG_ATTENTION_HERO_FAMILY "scores"

// A gradient has two products, q k and dout v, and a softmax three folds. The sums of a wider head
// would not fit a thread's registers.
enum { XG_MAX_PRODUCTS = 2, XG_MAX_FOLDS = 3, XG_MAX_HEAD_SIZE = 256 };
enum { XG_SOFTMAX_MAXIMUM, XG_SOFTMAX_SUM, XG_SOFTMAX_DOT };

typedef enum {
  XG_SOFTMAX_OVER_KEYS,
  XG_FOLDS_OVER_KEYS,
  XG_FOLDS_OVER_QUERIES,
} xg_attention_kind;

// Whether a gradient is computed as written, so that it cancels exactly where one key has all the
// weight: its sum comes from the scores, and the largest score's exponential is exactly one.
static inline bool xg_keeps_softmax_exact(const xg_target *target, xg_type matrix_type) {
  return matrix_type == XG_F32 || target->highest_precision;
}

const xg_backend_config *xg_attention_hero_config(xg_attention_kind kind);  // For a hero.
xg_attention_kind xg_attention_kind_of(const xg_instruction *hero);
static inline bool xg_attention_places_results(const xg_instruction *hero) {
  return hero->called[0]->root->opcode == XG_OPCODE_DYNAMIC_UPDATE_SLICE;
}

// How long one block takes, launch included. Fails if no tiling fits the target's shared memory.
bool xg_estimate_attention(const xg_target *target, const xg_instruction *hero,
                           double *out_seconds);

#endif
