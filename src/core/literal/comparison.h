// Whether two arrays agree, and a few words about one.
#ifndef XG_CORE_LITERAL_COMPARISON_H
#define XG_CORE_LITERAL_COMPARISON_H

#include "core/literal/element.h"

// A complex number that is not finite counts as a NaN, whatever its parts.
typedef enum {
  XG_FINITE,
  XG_NOT_A_NUMBER,
  XG_POSITIVE_INFINITY,
  XG_NEGATIVE_INFINITY
} xg_finiteness;

xg_finiteness xg_finiteness_of(xg_type type, xg_element value);
// Zero between two NaNs or equal infinities, and infinite between those and anything else.
double xg_element_distance(xg_type type, xg_element left, xg_element right);
double xg_element_magnitude(xg_type type, xg_element value);

// Integers and predicates must be equal, and NaNs and infinities must be in the same places.
// By default, each |actual - expected| is measured against |expected| plus the upper quartile of
// the array's nonzero magnitudes, so that an element near zero need not be relatively accurate.
// Repeats of the largest magnitude, as a mask leaves, are left out of that.
typedef struct {
  double least;  // What that measure may always reach. Otherwise the element type decides.
  // Use |actual - expected| <= absolute + relative * |expected| instead.
  bool is_explicit;
  double relative, absolute;
} xg_tolerance;

double xg_type_tolerance(xg_type type);

// Appends what differs, if anything does, and returns whether the arrays agree.
bool xg_literals_agree(const xg_literal *actual, const xg_literal *expected, xg_tolerance tolerance,
                       xg_text *out_difference);

// As in "element [1,2] is 0.5".
void xg_describe_element(xg_text *text, const xg_literal *literal, int64_t offset);
// Says how many elements differ, and shows the one at `offset`.
void xg_describe_difference(xg_text *text, const xg_literal *actual, const xg_literal *expected,
                            int64_t differing, int64_t offset);

// One line, with no newline: the shape, the first elements, and the range of the rest.
void xg_literal_summarize(xg_text *text, const xg_literal *literal);

#endif
