// The form of an instruction: what the words after its name say, such as ".rn.ftz.f32".
#ifndef XG_SIM_ENGINE_FORM_H
#define XG_SIM_ENGINE_FORM_H

#include "core/base/macros.h"

#define XG_SIM_INLINE static inline __attribute__((always_inline))

#define XG_SIM_TYPES(X) /* identifier, spelling, bits, kind, element of a pair */ \
  X(NO_TYPE, "", 0, BITS, NO_TYPE)                                                \
  X(PRED, "pred", 1, BITS, PRED)                                                  \
  X(B8, "b8", 8, BITS, B8)                                                        \
  X(B16, "b16", 16, BITS, B16)                                                    \
  X(B32, "b32", 32, BITS, B32)                                                    \
  X(B64, "b64", 64, BITS, B64)                                                    \
  X(B128, "b128", 128, BITS, B128)                                                \
  X(U8, "u8", 8, BITS, U8)                                                        \
  X(U16, "u16", 16, BITS, U16)                                                    \
  X(U32, "u32", 32, BITS, U32)                                                    \
  X(U64, "u64", 64, BITS, U64)                                                    \
  X(S8, "s8", 8, SIGNED, S8)                                                      \
  X(S16, "s16", 16, SIGNED, S16)                                                  \
  X(S32, "s32", 32, SIGNED, S32)                                                  \
  X(S64, "s64", 64, SIGNED, S64)                                                  \
  X(E4M3, "e4m3", 8, FLOAT, E4M3)                                                 \
  X(E5M2, "e5m2", 8, FLOAT, E5M2)                                                 \
  X(F16, "f16", 16, FLOAT, F16)                                                   \
  X(BF16, "bf16", 16, FLOAT, BF16)                                                \
  X(TF32, "tf32", 32, FLOAT, TF32)                                                \
  X(F32, "f32", 32, FLOAT, F32)                                                   \
  X(F64, "f64", 64, FLOAT, F64)                                                   \
  X(U16X2, "u16x2", 32, BITS, U16)                                                \
  X(S16X2, "s16x2", 32, SIGNED, S16)                                              \
  X(E4M3X2, "e4m3x2", 16, FLOAT, E4M3)                                            \
  X(E5M2X2, "e5m2x2", 16, FLOAT, E5M2)                                            \
  X(F16X2, "f16x2", 32, FLOAT, F16)                                               \
  X(BF16X2, "bf16x2", 32, FLOAT, BF16)                                            \
  X(F32X2, "f32x2", 64, FLOAT, F32)

#define XG_SIM_AS_TYPE(identifier, ...) XG_SIM_##identifier,
typedef enum { XG_SIM_TYPES(XG_SIM_AS_TYPE) XG_SIM_TYPE_COUNT } xg_sim_type;

// In the header, so that the compiler folds every question about a constant type.
#define XG_SIM_AS_DESCRIPTION(identifier, spelling, bits, kind, element) \
  {spelling, bits, XG_SIM_KIND_##kind, XG_SIM_##element},
enum { XG_SIM_KIND_BITS, XG_SIM_KIND_SIGNED, XG_SIM_KIND_FLOAT };
static const struct {
  const char *spelling;
  uint8_t bits, kind, element;
} xg_sim_types[] = {XG_SIM_TYPES(XG_SIM_AS_DESCRIPTION)};

XG_SIM_INLINE int xg_sim_bits(xg_sim_type type) { return xg_sim_types[type].bits; }
XG_SIM_INLINE int xg_sim_bytes(xg_sim_type type) { return xg_sim_types[type].bits / 8; }
XG_SIM_INLINE xg_sim_type xg_sim_element(xg_sim_type type) { return xg_sim_types[type].element; }
XG_SIM_INLINE bool xg_sim_is_pair(xg_sim_type type) { return xg_sim_element(type) != type; }

XG_SIM_INLINE bool xg_sim_is_signed(xg_sim_type type) {
  return xg_sim_types[type].kind == XG_SIM_KIND_SIGNED;
}

XG_SIM_INLINE bool xg_sim_is_float(xg_sim_type type) {
  return xg_sim_types[type].kind == XG_SIM_KIND_FLOAT;
}

enum {  // Flags. Rounding to nearest even is the absence of the first four.
  XG_SIM_RZ = 1 << 0,
  XG_SIM_RM = 1 << 1,
  XG_SIM_RP = 1 << 2,
  XG_SIM_RNA = 1 << 3,
  XG_SIM_INTEGRAL = 1 << 4,
  XG_SIM_FTZ = 1 << 5,
  XG_SIM_SAT = 1 << 6,
  XG_SIM_SATFINITE = 1 << 7,
  XG_SIM_RELU = 1 << 8,
  XG_SIM_NAN = 1 << 9,
  XG_SIM_XORSIGN = 1 << 10,
  XG_SIM_FULL = 1 << 11,
  XG_SIM_HI = 1 << 12,
  XG_SIM_CARRY_OUT = 1 << 13,
  XG_SIM_CLAMP = 1 << 14,
  XG_SIM_LEFT = 1 << 15,
  XG_SIM_SHIFT_AMOUNT = 1 << 16,
  XG_SIM_NONCOHERENT = 1 << 17,
  XG_SIM_ACQUIRE = 1 << 18,
  XG_SIM_RELEASE = 1 << 19,
  XG_SIM_SKIPS_L1 = 1 << 20,
  XG_SIM_TRANSPOSE = 1 << 21,
  XG_SIM_ALIGNED = 1 << 22,
  XG_SIM_ARRIVE = 1 << 23,
  XG_SIM_UPPER_HALF = 1 << 24,  // The second result of a comparison of pairs.
  XG_SIM_INVERT = 1 << 25,      // The second result of any other comparison.
  XG_SIM_GUESS = 1 << 26,       // A load that only gives a compare-and-swap loop its first guess.
  XG_SIM_IN_CLUSTER = 1 << 27,  // A shared address may be one of another block.
  XG_SIM_RELAXED = 1 << 28,
  XG_SIM_IM2COL = 1 << 29,
  XG_SIM_DIRECTED = XG_SIM_RZ | XG_SIM_RM | XG_SIM_RP,
};

// A comparison is the set of outcomes that make it true.
enum { XG_SIM_LESS = 1, XG_SIM_EQUAL = 2, XG_SIM_GREATER = 4, XG_SIM_UNORDERED = 8 };

typedef enum {
  XG_SIM_GENERIC,
  XG_SIM_GLOBAL,  // Constant memory too.
  XG_SIM_SHARED,
  XG_SIM_LOCAL,  // The parameters of calls too.
  XG_SIM_PARAMETER,
} xg_sim_space;

// The threads for which an access is atomic, or a fence orders. With one device, .sys is .gpu.
typedef enum {
  XG_SIM_WEAK,
  XG_SIM_BLOCK_SCOPE,
  XG_SIM_CLUSTER_SCOPE,
  XG_SIM_GRID_SCOPE
} xg_sim_scope;

// clang-format off
typedef enum {
  XG_SIM_NO_MODE,
  XG_SIM_AND, XG_SIM_OR, XG_SIM_XOR, XG_SIM_ADD, XG_SIM_MIN, XG_SIM_MAX,
  XG_SIM_INC, XG_SIM_DEC, XG_SIM_EXCH, XG_SIM_CAS, XG_SIM_POPC,
  XG_SIM_UP, XG_SIM_DOWN, XG_SIM_BFLY, XG_SIM_IDX,
  XG_SIM_ALL, XG_SIM_ANY, XG_SIM_UNI, XG_SIM_BALLOT,
  XG_SIM_F4E, XG_SIM_B4E, XG_SIM_RC8, XG_SIM_ECL, XG_SIM_ECR, XG_SIM_RC16,
  XG_SIM_FINITE, XG_SIM_INFINITE, XG_SIM_NUMBER, XG_SIM_NOTANUMBER, XG_SIM_NORMAL, XG_SIM_SUBNORMAL,
} xg_sim_mode;
// clang-format on

typedef struct {
  uint32_t flags;
  uint8_t type, source_type, third_type, fourth_type;  // In the order written.
  uint8_t comparison, mode, space, scope;
  uint8_t count;         // Of vector elements, of matrices, or of a tensor's dimensions.
  uint8_t rows, depth;   // The m and k of a matrix product.
  uint8_t column_tiles;  // The n of a wgmma, in eights.
} xg_sim_form;

// How many registers of each lane hold B in a matrix product. A takes rows / 8 times as many.
static inline int xg_sim_depth_tiles(xg_sim_form form) {
  return form.depth * (int)xg_min(xg_sim_bits(form.source_type), 32) / 128;
}

static inline int xg_sim_accumulator_registers(xg_sim_form form) {
  if (form.column_tiles) return form.column_tiles * (form.type == XG_SIM_F16 ? 2 : 4);
  return form.rows / (form.type == XG_SIM_F16 ? 8 : 4);
}

#endif
