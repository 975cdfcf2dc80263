#include "core/literal/element.h"

#include <math.h>
#include <string.h>

static int64_t wrap(xg_type type, uint64_t bits) {
  int spare = 64 - xg_type_bits(type);
  return xg_is_signed(type) ? (int64_t)(bits << spare) >> spare : (int64_t)(bits << spare >> spare);
}

xg_element xg_element_from_bits(xg_type type, uint64_t bits) {
  if (xg_is_float(type)) return xg_real_element(xg_float_decode(type, bits));
  return xg_integer_element(type == XG_PRED ? (bits & UINT8_MAX) != 0 : wrap(type, bits));
}

uint64_t xg_element_to_bits(xg_type type, xg_element element) {
  if (xg_is_float(type)) return xg_float_encode(type, element.real);
  if (type == XG_PRED) return element.integer != 0;
  int spare = 64 - xg_type_bits(type);
  return (uint64_t)element.integer << spare >> spare;
}

static uint64_t load_bits(const void *data, int64_t offset, int bytes) {
  switch (bytes) {
    case 1: return ((const uint8_t *)data)[offset];
    case 2: return ((const uint16_t *)data)[offset];
    case 4: return ((const uint32_t *)data)[offset];
    default: return ((const uint64_t *)data)[offset];
  }
}

static void store_bits(void *data, int64_t offset, int bytes, uint64_t bits) {
  switch (bytes) {
    case 1: ((uint8_t *)data)[offset] = (uint8_t)bits; break;
    case 2: ((uint16_t *)data)[offset] = (uint16_t)bits; break;
    case 4: ((uint32_t *)data)[offset] = (uint32_t)bits; break;
    default: ((uint64_t *)data)[offset] = bits;
  }
}

static inline float float_from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// The nearest bf16, given the nearest f32. Only at a tie could that first rounding have mattered.
static inline uint16_t round_to_bfloat16(double value) {
  float nearest = (float)value;
  uint32_t bits;
  memcpy(&bits, &nearest, sizeof bits);
  if ((bits & 0xffff) == 0x8000) return (uint16_t)xg_float_encode(XG_BF16, value);
  return (uint16_t)((bits + 0x8000) >> 16);
}

// The host's own conversions serve f32 and bf16, except that they would quiet a signalling NaN.
__attribute__((always_inline)) static inline xg_element load_real(xg_type type, const void *data,
                                                                  int64_t offset) {
  if (type == XG_S32) return xg_integer_element(((const int32_t *)data)[offset]);
  if (type == XG_F64) return xg_real_element(((const double *)data)[offset]);
  float value = type == XG_F32 ? ((const float *)data)[offset]
                : type == XG_BF16
                    ? float_from_bits((uint32_t)((const uint16_t *)data)[offset] << 16)
                    : NAN;
  if (!isnan(value)) return xg_real_element(value);
  return xg_element_from_bits(type, load_bits(data, offset, xg_type_bytes(type)));
}

__attribute__((always_inline)) static inline void store_real(xg_type type, void *data,
                                                             int64_t offset, xg_element element) {
  if (type == XG_S32)
    ((uint32_t *)data)[offset] = (uint32_t)element.integer;
  else if (type == XG_F64)
    ((double *)data)[offset] = element.real;
  else if (type == XG_F32 && !isnan(element.real))
    ((float *)data)[offset] = (float)element.real;
  else if (type == XG_BF16 && !isnan(element.real))
    ((uint16_t *)data)[offset] = round_to_bfloat16(element.real);
  else
    store_bits(data, offset, xg_type_bytes(type), xg_element_to_bits(type, element));
}

xg_element xg_element_load(const xg_literal *literal, int64_t offset) {
  xg_type type = literal->shape->type, part = xg_component_type(type);
  if (part == type) return load_real(type, literal->data, offset);
  return (xg_element){.real = load_real(part, literal->data, 2 * offset).real,
                      .imaginary = load_real(part, literal->data, 2 * offset + 1).real};
}

void xg_element_store(const xg_literal *literal, int64_t offset, xg_element element) {
  xg_type type = literal->shape->type, part = xg_component_type(type);
  store_real(part, literal->data, part == type ? offset : 2 * offset, element);
  if (part != type)
    store_real(part, literal->data, 2 * offset + 1, xg_real_element(element.imaginary));
}

void xg_elements_load(const xg_literal *literal, int64_t offset, int count,
                      xg_element *out_elements) {
  xg_type type = literal->shape->type;
  const void *data = literal->data;
  for (int i = 0; i < count; i++)
    out_elements[i] = xg_is_complex(type) ? xg_element_load(literal, offset + i)
                                          : load_real(type, data, offset + i);
}

void xg_elements_store(const xg_literal *literal, int64_t offset, int count,
                       const xg_element *elements) {
  xg_type type = literal->shape->type;
  void *data = literal->data;
  for (int i = 0; i < count; i++) {
    if (xg_is_complex(type))
      xg_element_store(literal, offset + i, elements[i]);
    else
      store_real(type, data, offset + i, elements[i]);
  }
}

static double round_to(xg_type type, double value) {
  if (type == XG_F32 && !isnan(value)) return (float)value;
  if (type == XG_BF16 && !isnan(value))
    return float_from_bits((uint32_t)round_to_bfloat16(value) << 16);
  return type == XG_F64 ? value : xg_float_decode(type, xg_float_encode(type, value));
}

xg_element xg_element_narrow(xg_type type, xg_element element) {
  if (xg_is_float(type)) return xg_real_element(round_to(type, element.real));
  if (type == XG_PRED) return xg_integer_element(element.integer != 0);
  if (xg_is_integer(type)) return xg_integer_element(wrap(type, (uint64_t)element.integer));
  return (xg_element){.real = round_to(xg_component_type(type), element.real),
                      .imaginary = round_to(xg_component_type(type), element.imaginary)};
}

// For a narrower format the bits that a double cannot hold leave a sticky bit, so that the later
// rounding is the only one.
static double integer_to_double(xg_type from, xg_type to, int64_t value) {
  bool negative = xg_is_signed(from) && value < 0;
  uint64_t magnitude = negative ? -(uint64_t)value : (uint64_t)value, excess = (1 << 11) - 1;
  if (to != XG_F64 && magnitude >> 53 && (magnitude & excess))
    magnitude = (magnitude & ~excess) | (excess + 1);
  return negative ? -(double)magnitude : (double)magnitude;
}

static int64_t saturate(xg_type type, double value) {
  uint64_t largest = UINT64_MAX >> (64 - xg_type_bits(type) + xg_is_signed(type));
  int64_t smallest = xg_is_signed(type) ? -(int64_t)largest - 1 : 0;
  if (isnan(value)) return 0;
  if (value <= (double)smallest) return smallest;
  if (value >= (double)largest) return (int64_t)largest;
  return value < 0 ? (int64_t)value : (int64_t)(uint64_t)value;
}

static bool is_exact(xg_type type) { return type == XG_PRED || xg_is_integer(type); }

xg_element xg_element_convert(xg_type from, xg_type to, xg_element element) {
  if (is_exact(from)) {
    if (!is_exact(to))
      element = xg_real_element(integer_to_double(from, xg_component_type(to), element.integer));
    return xg_element_narrow(to, element);
  }
  if (!xg_is_complex(from)) element.imaginary = 0;
  if (to == XG_PRED) return xg_integer_element(element.real != 0 || element.imaginary != 0);
  if (is_exact(to)) return xg_integer_element(saturate(to, element.real));
  return xg_element_narrow(to, element);
}
