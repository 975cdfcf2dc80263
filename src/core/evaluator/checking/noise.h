// Noise that stands for rounding errors, on arrays of f64 or c128.
#ifndef XG_CORE_EVALUATOR_CHECKING_NOISE_H
#define XG_CORE_EVALUATOR_CHECKING_NOISE_H

#include "core/literal/literal.h"

typedef enum {
  // Only what the format cannot hold moves, and equal magnitudes move alike, as rounding has it.
  XG_NOISE_OF_ROUNDING,
  // All but zeros move. Equal values still move alike, so that equal rows have equal sums.
  XG_NOISE_BY_VALUE,
  XG_NOISE_BY_POSITION,  // All but zeros move, each by itself.
} xg_noise_kind;

typedef struct {
  xg_noise_kind kind;
  xg_type type;  // A float type, whose least normal number has the smallest last place.
  int mantissa_bits;
  double ulps;  // An element moves up or down, by between half of this and all of it.
} xg_noise;

// Returns whether anything moved. Both parts of a complex number move by the last place of the
// larger.
bool xg_add_noise(const xg_literal *array, xg_noise noise, uint64_t seed);

// Rounds to the float type what lies outside its normal numbers.
void xg_limit_range(const xg_literal *array, xg_type type, bool flushes_subnormals);

// How many bits a fixed-point number needs to hold every finite element of the arrays. Past the
// width of a double's mantissa, it is only a lower bound.
int xg_fixed_point_bits(const xg_literal *arrays, int count);

#endif
