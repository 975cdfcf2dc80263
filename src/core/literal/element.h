// One array element on the host, widened so that every type of a class shares its arithmetic.
// Widening is exact, a NaN's sign and payload included, so a load and a store change no bit.
#ifndef XG_CORE_LITERAL_ELEMENT_H
#define XG_CORE_LITERAL_ELEMENT_H

#include "core/literal/literal.h"

// The largest member comes first, so that {0} clears all of it.
typedef union {
  struct {
    double real, imaginary;  // A float has no imaginary part.
  };
  int64_t integer;  // A pred or an integer, extended as its type says. A u64 may look negative.
} xg_element;

static inline xg_element xg_integer_element(int64_t value) {
  return (xg_element){.integer = value};
}
static inline xg_element xg_real_element(double value) { return (xg_element){.real = value}; }

// From and to the bits that memory holds, for types that are not complex.
xg_element xg_element_from_bits(xg_type type, uint64_t bits);
uint64_t xg_element_to_bits(xg_type type, xg_element element);

xg_element xg_element_load(const xg_literal *literal, int64_t offset);
// Rounds or wraps, as xg_element_narrow does.
void xg_element_store(const xg_literal *literal, int64_t offset, xg_element element);

// The same for `count` consecutive elements, and several times faster for the common types.
void xg_elements_load(const xg_literal *literal, int64_t offset, int count,
                      xg_element *out_elements);
void xg_elements_store(const xg_literal *literal, int64_t offset, int count,
                       const xg_element *elements);

// The nearest value of a float or complex type; an integer wraps.
xg_element xg_element_narrow(xg_type type, xg_element element);
// HLO's `convert`: rounds once, and floats saturate to integers, with NaN as zero.
xg_element xg_element_convert(xg_type from, xg_type to, xg_element element);

#endif
