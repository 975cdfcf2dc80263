// The operations of HLO. Parser, printer, verifier and passes all read this one table.
#ifndef XG_CORE_IR_OPCODE_H
#define XG_CORE_IR_OPCODE_H

#include "core/base/macros.h"

enum { XG_VARIADIC = -1 };

typedef enum {
  XG_ELEMENTWISE = 1 << 0,
  XG_COMMUTATIVE = 1 << 1,
  XG_EXPENSIVE = 1 << 2,  // Many machine instructions for each element.
  XG_EXPANDED = 1 << 3,   // Rewritten into other operations, unless the target keeps it.
  XG_COLLECTIVE = 1 << 4,
} xg_trait;

// clang-format off
#define XG_OPCODES(X) /* identifier, spelling, operand count, traits */ \
  X(ABS, "abs", 1, XG_ELEMENTWISE) \
  X(ACOS, "acos", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(ACOSH, "acosh", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(ASIN, "asin", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(ASINH, "asinh", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(ATANH, "atanh", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(CBRT, "cbrt", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(CEIL, "ceil", 1, XG_ELEMENTWISE) \
  X(CONVERT, "convert", 1, XG_ELEMENTWISE) \
  X(COPY, "copy", 1, XG_ELEMENTWISE) \
  X(COSH, "cosh", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(COSINE, "cosine", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(COUNT_LEADING_ZEROS, "count-leading-zeros", 1, XG_ELEMENTWISE) \
  X(ERF, "erf", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(EXP2, "exp2", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(EXPONENTIAL, "exponential", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(EXPONENTIAL_MINUS_ONE, "exponential-minus-one", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(FLOOR, "floor", 1, XG_ELEMENTWISE) \
  X(IMAG, "imag", 1, XG_ELEMENTWISE) \
  X(IS_FINITE, "is-finite", 1, XG_ELEMENTWISE) \
  X(LOG, "log", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(LOG2, "log2", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(LOG_PLUS_ONE, "log-plus-one", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(LOGISTIC, "logistic", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(NEGATE, "negate", 1, XG_ELEMENTWISE) \
  X(NOT, "not", 1, XG_ELEMENTWISE) \
  X(POPCNT, "popcnt", 1, XG_ELEMENTWISE) \
  X(REAL, "real", 1, XG_ELEMENTWISE) \
  X(REDUCE_PRECISION, "reduce-precision", 1, XG_ELEMENTWISE) \
  X(ROUND_NEAREST_AFZ, "round-nearest-afz", 1, XG_ELEMENTWISE) \
  X(ROUND_NEAREST_EVEN, "round-nearest-even", 1, XG_ELEMENTWISE) \
  X(RSQRT, "rsqrt", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(SIGN, "sign", 1, XG_ELEMENTWISE) \
  X(SINE, "sine", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(SINH, "sinh", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(SQRT, "sqrt", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(TAN, "tan", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(TANH, "tanh", 1, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(ADD, "add", 2, XG_ELEMENTWISE | XG_COMMUTATIVE) \
  X(AND, "and", 2, XG_ELEMENTWISE | XG_COMMUTATIVE) \
  X(ATAN2, "atan2", 2, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(COMPARE, "compare", 2, XG_ELEMENTWISE) \
  X(COMPLEX, "complex", 2, XG_ELEMENTWISE) \
  X(DIVIDE, "divide", 2, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(MAXIMUM, "maximum", 2, XG_ELEMENTWISE | XG_COMMUTATIVE) \
  X(MINIMUM, "minimum", 2, XG_ELEMENTWISE | XG_COMMUTATIVE) \
  X(MULTIPLY, "multiply", 2, XG_ELEMENTWISE | XG_COMMUTATIVE) \
  X(MULHI, "mulhi", 2, XG_ELEMENTWISE | XG_COMMUTATIVE) \
  X(OR, "or", 2, XG_ELEMENTWISE | XG_COMMUTATIVE) \
  X(POWER, "power", 2, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(REMAINDER, "remainder", 2, XG_ELEMENTWISE | XG_EXPENSIVE) \
  X(SHIFT_LEFT, "shift-left", 2, XG_ELEMENTWISE) \
  X(SHIFT_RIGHT_ARITHMETIC, "shift-right-arithmetic", 2, XG_ELEMENTWISE) \
  X(SHIFT_RIGHT_LOGICAL, "shift-right-logical", 2, XG_ELEMENTWISE) \
  X(SUBTRACT, "subtract", 2, XG_ELEMENTWISE) \
  X(XOR, "xor", 2, XG_ELEMENTWISE | XG_COMMUTATIVE) \
  X(CLAMP, "clamp", 3, XG_ELEMENTWISE) \
  X(FMA, "fma", 3, XG_ELEMENTWISE) \
  X(SELECT, "select", 3, XG_ELEMENTWISE) \
  X(PARAMETER, "parameter", 0, 0) \
  X(CONSTANT, "constant", 0, 0) \
  X(IOTA, "iota", 0, 0) \
  X(BITCAST, "bitcast", 1, 0) \
  X(BITCAST_CONVERT, "bitcast-convert", 1, 0) \
  X(BROADCAST, "broadcast", 1, 0) \
  X(CONCATENATE, "concatenate", XG_VARIADIC, 0) \
  X(DYNAMIC_SLICE, "dynamic-slice", XG_VARIADIC, 0) \
  X(DYNAMIC_UPDATE_SLICE, "dynamic-update-slice", XG_VARIADIC, 0) \
  X(GATHER, "gather", 2, 0) \
  X(PAD, "pad", 2, 0) \
  X(RESHAPE, "reshape", 1, 0) \
  X(REVERSE, "reverse", 1, 0) \
  X(SLICE, "slice", 1, 0) \
  X(TRANSPOSE, "transpose", 1, 0) \
  X(REDUCE, "reduce", XG_VARIADIC, 0) \
  X(REDUCE_WINDOW, "reduce-window", XG_VARIADIC, 0) \
  X(SCATTER, "scatter", XG_VARIADIC, 0) \
  X(SELECT_AND_SCATTER, "select-and-scatter", 3, 0) \
  X(SORT, "sort", XG_VARIADIC, 0) \
  X(TOPK, "topk", 1, 0) \
  X(DOT, "dot", 2, 0) \
  X(CONVOLUTION, "convolution", 2, 0) \
  X(FFT, "fft", 1, 0) \
  X(TRIANGULAR_SOLVE, "triangular-solve", 2, 0) \
  X(TUPLE, "tuple", XG_VARIADIC, 0) \
  X(GET_TUPLE_ELEMENT, "get-tuple-element", 1, 0) \
  X(WHILE, "while", 1, 0) \
  X(CONDITIONAL, "conditional", XG_VARIADIC, 0) \
  X(FUSION, "fusion", XG_VARIADIC, 0) \
  X(CUSTOM_CALL, "custom-call", XG_VARIADIC, 0) \
  X(CALL, "call", XG_VARIADIC, XG_EXPANDED) \
  X(MAP, "map", XG_VARIADIC, XG_EXPANDED) \
  X(SCAN, "scan", XG_VARIADIC, XG_EXPANDED) \
  X(RAGGED_DOT, "ragged-dot", 3, XG_EXPANDED) \
  X(CHOLESKY, "cholesky", 1, XG_EXPANDED) \
  X(BATCH_NORM_GRAD, "batch-norm-grad", 5, XG_EXPANDED) \
  X(BATCH_NORM_INFERENCE, "batch-norm-inference", 5, XG_EXPANDED) \
  X(BATCH_NORM_TRAINING, "batch-norm-training", 3, XG_EXPANDED) \
  X(RNG, "rng", XG_VARIADIC, XG_EXPANDED) \
  X(RNG_BIT_GENERATOR, "rng-bit-generator", 1, XG_EXPANDED) \
  X(RNG_GET_AND_UPDATE_STATE, "rng-get-and-update-state", 0, XG_EXPANDED) \
  X(STOCHASTIC_CONVERT, "stochastic-convert", 2, XG_EXPANDED) \
  X(GET_DIMENSION_SIZE, "get-dimension-size", 1, XG_EXPANDED) \
  X(SET_DIMENSION_SIZE, "set-dimension-size", 2, XG_EXPANDED) \
  X(AFTER_ALL, "after-all", XG_VARIADIC, XG_EXPANDED) \
  X(ADD_DEPENDENCY, "add-dependency", 2, XG_EXPANDED) \
  X(OPT_BARRIER, "opt-barrier", 1, XG_EXPANDED) \
  X(DOMAIN, "domain", 1, XG_EXPANDED) \
  X(COPY_START, "copy-start", 1, XG_EXPANDED) \
  X(COPY_DONE, "copy-done", 1, XG_EXPANDED) \
  X(REPLICA_ID, "replica-id", 0, XG_EXPANDED) \
  X(PARTITION_ID, "partition-id", 0, XG_EXPANDED) \
  X(ALL_GATHER, "all-gather", XG_VARIADIC, XG_EXPANDED | XG_COLLECTIVE) \
  X(ALL_GATHER_START, "all-gather-start", XG_VARIADIC, XG_EXPANDED | XG_COLLECTIVE) \
  X(ALL_GATHER_DONE, "all-gather-done", 1, XG_EXPANDED | XG_COLLECTIVE) \
  X(ALL_REDUCE, "all-reduce", XG_VARIADIC, XG_EXPANDED | XG_COLLECTIVE) \
  X(ALL_REDUCE_START, "all-reduce-start", XG_VARIADIC, XG_EXPANDED | XG_COLLECTIVE) \
  X(ALL_REDUCE_DONE, "all-reduce-done", 1, XG_EXPANDED | XG_COLLECTIVE) \
  X(ALL_TO_ALL, "all-to-all", XG_VARIADIC, XG_EXPANDED | XG_COLLECTIVE) \
  X(COLLECTIVE_BROADCAST, "collective-broadcast", XG_VARIADIC, XG_EXPANDED | XG_COLLECTIVE) \
  X(COLLECTIVE_PERMUTE, "collective-permute", XG_VARIADIC, XG_EXPANDED | XG_COLLECTIVE) \
  X(COLLECTIVE_PERMUTE_START, "collective-permute-start", XG_VARIADIC, XG_EXPANDED | XG_COLLECTIVE) \
  X(COLLECTIVE_PERMUTE_DONE, "collective-permute-done", 1, XG_EXPANDED | XG_COLLECTIVE) \
  X(RAGGED_ALL_TO_ALL, "ragged-all-to-all", 6, XG_EXPANDED | XG_COLLECTIVE) \
  X(REDUCE_SCATTER, "reduce-scatter", XG_VARIADIC, XG_EXPANDED | XG_COLLECTIVE)
// clang-format on

#define XG_AS_OPCODE_ENUMERATOR(identifier, ...) XG_OPCODE_##identifier,
typedef enum { XG_OPCODES(XG_AS_OPCODE_ENUMERATOR) XG_OPCODE_COUNT } xg_opcode;

typedef struct {
  const char *name;
  int operand_count;
  unsigned traits;
} xg_opcode_description;

extern const xg_opcode_description xg_opcodes[XG_OPCODE_COUNT];

static inline const char *xg_opcode_name(xg_opcode opcode) { return xg_opcodes[opcode].name; }
static inline bool xg_has_trait(xg_opcode opcode, xg_trait trait) {
  return (xg_opcodes[opcode].traits & trait) != 0;
}

// The unary functions that are approximated, and so may state a `result_accuracy`.
static inline bool xg_takes_accuracy(xg_opcode opcode) {
  return xg_has_trait(opcode, XG_EXPENSIVE) && xg_opcodes[opcode].operand_count == 1;
}

// Those of `select`, `clamp` and `fma`.
enum { XG_MAX_ELEMENTWISE_OPERANDS = 3 };

#endif
