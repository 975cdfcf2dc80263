// Element types. In memory, on the host and on the device, a type narrower than a byte takes a
// whole byte: its low bits hold the value, and the rest are written as zero and ignored when read.
#ifndef XG_CORE_IR_TYPE_H
#define XG_CORE_IR_TYPE_H

#include "core/base/macros.h"

typedef enum {
  XG_CLASS_PREDICATE,
  XG_CLASS_SIGNED,
  XG_CLASS_UNSIGNED,
  XG_CLASS_FLOAT,
  XG_CLASS_COMPLEX,
  XG_CLASS_OTHER,
} xg_type_class;

// Which special values a floating-point format has.
typedef enum {
  XG_SPECIALS_IEEE,      // Infinities and NaNs under the largest exponent.
  XG_SPECIALS_NAN_ONLY,  // No infinity; NaN has every exponent and mantissa bit set.
  XG_SPECIALS_NAN_ZERO,  // No infinity and no negative zero, whose encoding is the NaN.
  XG_SPECIALS_NONE,
} xg_specials;

// clang-format off
#define XG_TYPES(X) /* identifier, spelling, class, bits, exponent bits, mantissa bits, bias */ \
  X(PRED,          "pred",          XG_CLASS_PREDICATE, 8,   0,  0,  0,    XG_SPECIALS_NONE)     \
  X(S2,            "s2",            XG_CLASS_SIGNED,    2,   0,  0,  0,    XG_SPECIALS_NONE)     \
  X(S4,            "s4",            XG_CLASS_SIGNED,    4,   0,  0,  0,    XG_SPECIALS_NONE)     \
  X(S8,            "s8",            XG_CLASS_SIGNED,    8,   0,  0,  0,    XG_SPECIALS_NONE)     \
  X(S16,           "s16",           XG_CLASS_SIGNED,    16,  0,  0,  0,    XG_SPECIALS_NONE)     \
  X(S32,           "s32",           XG_CLASS_SIGNED,    32,  0,  0,  0,    XG_SPECIALS_NONE)     \
  X(S64,           "s64",           XG_CLASS_SIGNED,    64,  0,  0,  0,    XG_SPECIALS_NONE)     \
  X(U2,            "u2",            XG_CLASS_UNSIGNED,  2,   0,  0,  0,    XG_SPECIALS_NONE)     \
  X(U4,            "u4",            XG_CLASS_UNSIGNED,  4,   0,  0,  0,    XG_SPECIALS_NONE)     \
  X(U8,            "u8",            XG_CLASS_UNSIGNED,  8,   0,  0,  0,    XG_SPECIALS_NONE)     \
  X(U16,           "u16",           XG_CLASS_UNSIGNED,  16,  0,  0,  0,    XG_SPECIALS_NONE)     \
  X(U32,           "u32",           XG_CLASS_UNSIGNED,  32,  0,  0,  0,    XG_SPECIALS_NONE)     \
  X(U64,           "u64",           XG_CLASS_UNSIGNED,  64,  0,  0,  0,    XG_SPECIALS_NONE)     \
  X(F4E2M1FN,      "f4e2m1fn",      XG_CLASS_FLOAT,     4,   2,  1,  1,    XG_SPECIALS_NONE)     \
  X(F8E3M4,        "f8e3m4",        XG_CLASS_FLOAT,     8,   3,  4,  3,    XG_SPECIALS_IEEE)     \
  X(F8E4M3,        "f8e4m3",        XG_CLASS_FLOAT,     8,   4,  3,  7,    XG_SPECIALS_IEEE)     \
  X(F8E4M3FN,      "f8e4m3fn",      XG_CLASS_FLOAT,     8,   4,  3,  7,    XG_SPECIALS_NAN_ONLY) \
  X(F8E4M3FNUZ,    "f8e4m3fnuz",    XG_CLASS_FLOAT,     8,   4,  3,  8,    XG_SPECIALS_NAN_ZERO) \
  X(F8E4M3B11FNUZ, "f8e4m3b11fnuz", XG_CLASS_FLOAT,     8,   4,  3,  11,   XG_SPECIALS_NAN_ZERO) \
  X(F8E5M2,        "f8e5m2",        XG_CLASS_FLOAT,     8,   5,  2,  15,   XG_SPECIALS_IEEE)     \
  X(F8E5M2FNUZ,    "f8e5m2fnuz",    XG_CLASS_FLOAT,     8,   5,  2,  16,   XG_SPECIALS_NAN_ZERO) \
  X(F8E8M0FNU,     "f8e8m0fnu",     XG_CLASS_FLOAT,     8,   8,  0,  127,  XG_SPECIALS_NAN_ONLY) \
  X(F16,           "f16",           XG_CLASS_FLOAT,     16,  5,  10, 15,   XG_SPECIALS_IEEE)     \
  X(BF16,          "bf16",          XG_CLASS_FLOAT,     16,  8,  7,  127,  XG_SPECIALS_IEEE)     \
  X(F32,           "f32",           XG_CLASS_FLOAT,     32,  8,  23, 127,  XG_SPECIALS_IEEE)     \
  X(F64,           "f64",           XG_CLASS_FLOAT,     64,  11, 52, 1023, XG_SPECIALS_IEEE)     \
  X(C64,           "c64",           XG_CLASS_COMPLEX,   64,  0,  0,  0,    XG_SPECIALS_IEEE)     \
  X(C128,          "c128",          XG_CLASS_COMPLEX,   128, 0,  0,  0,    XG_SPECIALS_IEEE)     \
  X(TOKEN,         "token",         XG_CLASS_OTHER,     0,   0,  0,  0,    XG_SPECIALS_NONE)     \
  X(TUPLE,         "tuple",         XG_CLASS_OTHER,     0,   0,  0,  0,    XG_SPECIALS_NONE)
// clang-format on

#define XG_AS_TYPE_ENUMERATOR(identifier, ...) XG_##identifier,
typedef enum { XG_TYPES(XG_AS_TYPE_ENUMERATOR) XG_TYPE_COUNT } xg_type;

typedef struct {
  const char *name;
  xg_type_class type_class;
  int bits, exponent_bits, mantissa_bits, exponent_bias;
  xg_specials specials;
} xg_type_description;

extern const xg_type_description xg_types[XG_TYPE_COUNT];

static inline const char *xg_type_name(xg_type type) { return xg_types[type].name; }
static inline int xg_type_bits(xg_type type) { return xg_types[type].bits; }
static inline int xg_type_bytes(xg_type type) { return (xg_types[type].bits + 7) / 8; }
static inline bool xg_is_signed(xg_type type) {
  return xg_types[type].type_class == XG_CLASS_SIGNED;
}
static inline bool xg_is_unsigned(xg_type type) {
  return xg_types[type].type_class == XG_CLASS_UNSIGNED;
}
static inline bool xg_is_integer(xg_type type) {
  return xg_is_signed(type) || xg_is_unsigned(type);
}
static inline bool xg_is_float(xg_type type) { return xg_types[type].type_class == XG_CLASS_FLOAT; }
static inline bool xg_is_half(xg_type type) { return type == XG_F16 || type == XG_BF16; }
static inline bool xg_is_complex(xg_type type) {
  return xg_types[type].type_class == XG_CLASS_COMPLEX;
}

// The type of a complex number's parts. Any other type is returned as it is.
static inline xg_type xg_component_type(xg_type type) {
  return type == XG_C64 ? XG_F32 : type == XG_C128 ? XG_F64 : type;
}

static inline bool xg_is_inexact(xg_type type) { return xg_is_float(xg_component_type(type)); }

// The integer type of 2, 4, 8, 16, 32 or 64 bits.
xg_type xg_integer_type(int bits, bool is_signed);

#endif
