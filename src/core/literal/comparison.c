#include "core/literal/comparison.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/literal/element.h"

double xg_type_tolerance(xg_type type) {
  switch (xg_component_type(type)) {
    case XG_F64: return 1e-10;
    case XG_F32: return 2e-5;
    case XG_F16: return 4e-3;
    case XG_BF16: return 2e-2;
    default: return 0;
  }
}

// It is finite wherever both parts are, since limits are multiples of it.
static double magnitude(xg_element value) {
  double size = value.imaginary == 0 ? fabs(value.real) : hypot(value.real, value.imaginary);
  return isinf(size) && isfinite(value.real) && isfinite(value.imaginary) ? DBL_MAX : size;
}

double xg_element_magnitude(xg_type type, xg_element value) {
  return xg_element_distance(type, value, (xg_element){0});
}

xg_finiteness xg_finiteness_of(xg_type type, xg_element value) {
  if (!xg_is_inexact(type) || (isfinite(value.real) && isfinite(value.imaginary))) return XG_FINITE;
  if (xg_is_complex(type) || isnan(value.real)) return XG_NOT_A_NUMBER;
  return value.real > 0 ? XG_POSITIVE_INFINITY : XG_NEGATIVE_INFINITY;
}

double xg_element_distance(xg_type type, xg_element left, xg_element right) {
  if (!xg_is_inexact(type)) {
    uint64_t x = (uint64_t)left.integer, y = (uint64_t)right.integer;
    bool is_less = xg_is_signed(type) ? left.integer < right.integer : x < y;
    return (double)(is_less ? y - x : x - y);
  }
  xg_finiteness kind = xg_finiteness_of(type, left);
  if (kind != xg_finiteness_of(type, right)) return INFINITY;
  if (kind != XG_FINITE) return 0;
  return magnitude(
      (xg_element){.real = left.real - right.real, .imaginary = left.imaginary - right.imaginary});
}

// The largest magnitude, if several elements have it: a mask's or a padding's. Otherwise zero.
static double filler_magnitude(const xg_literal *literal) {
  double largest = 0;
  int64_t copies = 0;
  for (int64_t i = 0, count = xg_element_count(literal->shape); i < count; i++) {
    double size = magnitude(xg_element_load(literal, i));
    if (!isfinite(size) || size < largest) continue;
    copies = size == largest ? copies + 1 : 1;
    largest = size;
  }
  return copies > 1 ? largest : 0;
}

// Positive doubles order as their bits do, so a histogram of the leading bits finds a quantile to
// within a percent, with no sorting and no copy.
static double typical_magnitude(const xg_literal *literal) {
  enum { BUCKET_SHIFT = 45, BUCKETS = 1 << (63 - BUCKET_SHIFT) };
  int64_t *histogram = calloc(BUCKETS, sizeof *histogram), total = 0;
  if (!histogram) abort();
  uint64_t bucket = BUCKETS;
  double filler = filler_magnitude(literal);
  for (int64_t i = 0, count = xg_element_count(literal->shape); i < count; i++) {
    double size = magnitude(xg_element_load(literal, i));
    if (size == 0 || size == filler || !isfinite(size)) continue;
    uint64_t own = xg_float_encode(XG_F64, size) >> BUCKET_SHIFT;
    bucket = own < bucket ? own : bucket;
    histogram[own]++;
    total++;
  }
  for (int64_t rest = (total - 1) * 3 / 4; total && rest >= histogram[bucket]; bucket++)
    rest -= histogram[bucket];
  free(histogram);
  if (total) return xg_float_decode(XG_F64, bucket << BUCKET_SHIFT);
  return filler > 0 ? fmin(filler, 1) : 1;
}

// How many times its allowance the element is off by.
static double excess(xg_type type, xg_element actual, xg_element expected, xg_tolerance tolerance) {
  double error = xg_element_distance(type, actual, expected);
  if (error == 0) return 0;
  if (!xg_is_inexact(type) || isinf(error)) return INFINITY;
  return error / (tolerance.absolute + tolerance.relative * magnitude(expected));
}

static void print_element(xg_text *text, xg_type type, xg_element value, int digits) {
  if (type == XG_PRED)
    xg_text_append(text, value.integer ? "true" : "false");
  else if (xg_is_signed(type))
    xg_text_printf(text, "%" PRId64, value.integer);
  else if (xg_is_unsigned(type))
    xg_text_printf(text, "%" PRIu64, (uint64_t)value.integer);
  else if (xg_is_float(type))
    xg_text_printf(text, "%.*g", digits, isnan(value.real) ? NAN : value.real);
  else
    xg_text_printf(text, "%.*g%+.*gi", digits, value.real, digits, value.imaginary);
}

static void print_exactly(xg_text *text, const xg_literal *literal, int64_t offset) {
  xg_type type = literal->shape->type;
  print_element(text, type, xg_element_load(literal, offset),
                xg_component_type(type) == XG_F64 ? 17 : 9);
}

void xg_describe_element(xg_text *text, const xg_literal *literal, int64_t offset) {
  const xg_shape *shape = literal->shape;
  int64_t strides[XG_MAX_RANK];
  xg_shape_strides(shape, strides);
  xg_text_append(text, "element [");
  for (int i = 0; i < shape->rank; i++)
    xg_text_printf(text, "%s%" PRId64, i ? "," : "", offset / strides[i] % shape->dimensions[i]);
  xg_text_append(text, "] is ");
  print_exactly(text, literal, offset);
}

void xg_describe_difference(xg_text *text, const xg_literal *actual, const xg_literal *expected,
                            int64_t differing, int64_t offset) {
  xg_shape_print(text, expected->shape);
  xg_text_printf(text, ": %" PRId64 " of %" PRId64 " elements differ; ", differing,
                 xg_element_count(expected->shape));
  xg_describe_element(text, actual, offset);
  xg_text_append(text, ", expected ");
  print_exactly(text, expected, offset);
}

static bool elements_agree(const xg_literal *actual, const xg_literal *expected,
                           xg_tolerance tolerance, xg_text *text) {
  xg_type type = expected->shape->type;
  int64_t count = xg_element_count(expected->shape), wrong = 0, worst = 0;
  double worst_excess = 1;
  for (int64_t i = 0; i < count; i++) {
    double own = excess(type, xg_element_load(actual, i), xg_element_load(expected, i), tolerance);
    wrong += own > 1;
    if (own <= worst_excess) continue;
    worst_excess = own;
    worst = i;
  }
  if (wrong == 0) return true;
  xg_describe_difference(text, actual, expected, wrong, worst);
  if (xg_is_inexact(type))
    xg_text_printf(text, " (allowed: %.3g + %.3g * |expected|)", tolerance.absolute,
                   tolerance.relative);
  return false;
}

bool xg_literals_agree(const xg_literal *actual, const xg_literal *expected, xg_tolerance tolerance,
                       xg_text *out_difference) {
  if (!xg_shape_equal(actual->shape, expected->shape)) {
    xg_shape_print(out_difference, actual->shape);
    xg_text_append(out_difference, ", expected ");
    xg_shape_print(out_difference, expected->shape);
    return false;
  }
  size_t bytes = (size_t)xg_shape_bytes(expected->shape);
  if (bytes == 0 || memcmp(actual->data, expected->data, bytes) == 0) return true;
  if (!tolerance.is_explicit && xg_is_inexact(expected->shape->type)) {
    tolerance.relative = fmax(tolerance.least, xg_type_tolerance(expected->shape->type));
    tolerance.absolute = tolerance.relative * typical_magnitude(expected);
  }
  return elements_agree(actual, expected, tolerance, out_difference);
}

static void summarize_range(xg_text *text, const xg_literal *literal) {
  int64_t count = xg_element_count(literal->shape), nans = 0;
  double least = INFINITY, greatest = -INFINITY, sum = 0;
  for (int64_t i = 0; i < count; i++) {
    double value = xg_literal_get_double(literal, i);
    nans += isnan(value) != 0;
    if (isnan(value)) continue;
    least = value < least ? value : least;
    greatest = value > greatest ? value : greatest;
    sum += value;
  }
  if (nans < count)
    xg_text_printf(text, "  min %.6g  max %.6g  mean %.6g", least, greatest,
                   sum / (double)(count - nans));
  if (nans) xg_text_printf(text, "  %" PRId64 " NaN", nans);
}

void xg_literal_summarize(xg_text *text, const xg_literal *literal) {
  enum { SHOWN_WHOLE = 8, SHOWN_OF_MANY = 3, DIGITS = 6 };
  const xg_shape *shape = literal->shape;
  int64_t count = xg_element_count(shape), shown = count > SHOWN_WHOLE ? SHOWN_OF_MANY : count;
  xg_shape_print(text, shape);
  xg_text_append(text, shape->rank ? " {" : " ");
  for (int64_t i = 0; i < shown; i++) {
    if (i) xg_text_append(text, ", ");
    print_element(text, shape->type, xg_element_load(literal, i), DIGITS);
  }
  if (shape->rank) xg_text_append(text, shown < count ? ", ...}" : "}");
  if (shown < count && !xg_is_complex(shape->type)) summarize_range(text, literal);
}
