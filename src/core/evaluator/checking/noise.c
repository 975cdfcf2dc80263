// The noise is a hash of the seed and the value, so a value that is computed twice moves alike both
// times, and one that is repeated many times leaves a bias, as it would on a device.
#include "core/evaluator/checking/noise.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "core/base/random.h"
#include "core/literal/element.h"

enum { DOUBLE_MANTISSA_BITS = DBL_MANT_DIG - 1 };

static uint64_t bits_of(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static double power_of_two_below(double magnitude) {
  uint64_t bits = bits_of(magnitude) >> DOUBLE_MANTISSA_BITS << DOUBLE_MANTISSA_BITS;
  memcpy(&magnitude, &bits, sizeof bits);
  return magnitude;
}

static double least_normal(xg_type type) { return ldexp(1, 1 - xg_types[type].exponent_bias); }

static int parts_of(const xg_literal *array) { return xg_is_complex(array->shape->type) ? 2 : 1; }

// From 0.5 to 1 in magnitude, of either sign. Never near zero, so that one draw says something.
static double draw(uint64_t key) {
  int64_t bits = (int64_t)xg_random_bits(&(xg_random){key});
  double fraction = (double)bits * 0x1p-64;
  return fraction + copysign(0.5, fraction);
}

// A double does not show whether an f64 operation was exact. One that f32 holds almost surely was.
static uint64_t inexact_bits(xg_noise noise) {
  if (noise.kind != XG_NOISE_OF_ROUNDING) return UINT64_MAX;
  int kept = (int)xg_min(noise.mantissa_bits, xg_types[XG_F32].mantissa_bits);
  return ((uint64_t)1 << (DOUBLE_MANTISSA_BITS - kept)) - 1;
}

static double displacement(xg_noise_kind kind, double value, int64_t position, uint64_t seed) {
  if (kind == XG_NOISE_OF_ROUNDING) return copysign(1, value) * draw(seed ^ bits_of(fabs(value)));
  return draw(seed ^ (kind == XG_NOISE_BY_VALUE ? bits_of(value) : (uint64_t)position));
}

bool xg_add_noise(const xg_literal *array, xg_noise noise, uint64_t seed) {
  double *values = array->data;
  double scale = ldexp(noise.ulps, -noise.mantissa_bits), floor = least_normal(noise.type);
  uint64_t inexact = inexact_bits(noise);
  int parts = parts_of(array);
  bool has_moved = false;
  for (int64_t i = 0, count = parts * xg_element_count(array->shape); i < count; i += parts) {
    double first = fabs(values[i]), last = fabs(values[i + parts - 1]);
    if (!((bits_of(first) | bits_of(last)) & inexact) || !isfinite(first) || !isfinite(last))
      continue;
    double size = first > last ? first : last;
    double reach = scale * power_of_two_below(size > floor ? size : floor);
    if (reach > size) reach = size;  // Rounding changes no sign.
    for (int64_t k = i; k < i + parts; k++)
      values[k] += reach * displacement(noise.kind, values[k], k, seed);
    has_moved = true;
  }
  return has_moved;
}

void xg_limit_range(const xg_literal *array, xg_type type, bool flushes_subnormals) {
  double *values = array->data, low = least_normal(type);
  double high = ldexp(2 - ldexp(1, -xg_types[type].mantissa_bits), xg_types[type].exponent_bias);
  for (int64_t i = 0, count = parts_of(array) * xg_element_count(array->shape); i < count; i++) {
    double size = fabs(values[i]);
    if (size < low && (flushes_subnormals || size == 0))
      values[i] = copysign(0, values[i]);
    else if (size < low || size > high)
      values[i] = xg_element_narrow(type, xg_real_element(values[i])).real;
  }
}

int xg_fixed_point_bits(const xg_literal *arrays, int count) {
  int highest = INT_MIN, lowest = INT_MAX, needed = 0;
  for (const xg_literal *array = arrays; array < arrays + count; array++) {
    if (!xg_is_inexact(array->shape->type)) continue;
    const double *values = array->data;
    int64_t total = parts_of(array) * xg_element_count(array->shape);
    for (int64_t i = 0; i < total && needed <= DBL_MANT_DIG; i++) {
      if (values[i] == 0 || !isfinite(values[i])) continue;
      uint64_t bits = bits_of(fabs(values[i]));
      int exponent = (int)(bits >> DOUBLE_MANTISSA_BITS);
      int zeros = __builtin_ctzll(bits | (uint64_t)1 << DOUBLE_MANTISSA_BITS);
      highest = (int)xg_max(highest, exponent + DBL_MANT_DIG);
      lowest = (int)xg_min(lowest, exponent + zeros);
      needed = highest - lowest;
    }
  }
  return needed;
}
