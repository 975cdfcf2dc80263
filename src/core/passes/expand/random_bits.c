// rng-bit-generator, with the bits that XLA gives. Threefry-2x32 and Philox-4x32 are from Salmon
// et al., "Parallel Random Numbers: As Easy as 1, 2, 3". Each turns a counter into a few words.
// Here every element works out its own counter and picks its own word, so the result is one
// elementwise expression that fuses into its user.
#include "core/passes/expand/expanders.h"

enum { THREEFRY_ROUNDS = 20, PHILOX_ROUNDS = 10 };

// The u64 scalars of a generator's state. Threefry's counter has no high half.
typedef struct {
  xg_instruction *key, *low, *high;
} generator_state;

static void bind_halves(xg_formula *words, const char *low, const char *high,
                        xg_instruction *wide) {
  xg_computation *computation = words->computation;
  xg_instruction *upper = xg_build_binary(computation, XG_OPCODE_SHIFT_RIGHT_LOGICAL, wide,
                                          xg_build_integer_like(computation, wide, 32));
  xg_formula_bind(words, low, xg_build_convert(computation, wide, XG_U32));
  xg_formula_bind(words, high, xg_build_convert(computation, upper, XG_U32));
}

static xg_instruction *join_halves(xg_formula *words, const char *low, const char *high) {
  xg_computation *computation = words->computation;
  xg_instruction *lower = xg_build_convert(computation, xg_formula_build(words, low), XG_U64);
  xg_formula wide = xg_formula_like(computation, lower);
  xg_formula_bind(&wide, "low", lower);
  xg_formula_bind(&wide, "high",
                  xg_build_convert(computation, xg_formula_build(words, high), XG_U64));
  return xg_formula_build(&wide, "low | high << 32");
}

// A formula over the u64 `offset` of each element, which also knows the state's counter.
static xg_formula count_elements(xg_computation *computation, generator_state state,
                                 xg_list sizes) {
  xg_instruction *offsets = xg_build_iota(computation, XG_U64, XG_LIST(xg_list_product(sizes)), 0);
  xg_formula counters = xg_formula_like(computation, xg_build_reshape(computation, offsets, sizes));
  xg_formula_bind(&counters, "offset", (xg_instruction *)counters.model);
  xg_formula_bind(&counters, "low", state.low);
  xg_formula_bind(&counters, "high", state.high);
  return counters;
}

static xg_formula start_words(xg_computation *computation, generator_state state,
                              xg_instruction *counter) {
  xg_formula words = xg_formula_like(computation, xg_build_convert(computation, counter, XG_U32));
  bind_halves(&words, "k0", "k1", state.key);
  bind_halves(&words, "x0", "x1", counter);
  return words;
}

// Encrypts x0 and x1 in place, under the key k0 and k1.
static void encrypt_threefry(xg_formula *words) {
  static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  xg_formula_build(words, "k2 = k0 ^ k1 ^ 0x1bd11bda; x0 = x0 + k0; x1 = x1 + k1");
  for (int round = 1; round <= THREEFRY_ROUNDS; round++) {
    xg_formula_bind_number(words, "turn", rotations[(round - 1) % XG_LENGTH(rotations)]);
    xg_formula_build(words, "x0 = x0 + x1; x1 = x0 ^ (x1 << turn | x1 >> 32 - turn)");
    if (round % 4 != 0) continue;
    xg_formula_bind_number(words, "injection", round >> 2);
    xg_formula_build(words,
                     "k = k0; k0 = k1; k1 = k2; k2 = k; x0 = x0 + k0; x1 = x1 + (k1 + injection)");
  }
}

void xg_build_threefry(xg_computation *computation, xg_instruction *const *key_and_counter,
                       xg_instruction **out_words) {
  static const char *const names[] = {"k0", "k1", "x0", "x1"};
  xg_formula words = xg_formula_like(computation, key_and_counter[0]);
  for (int i = 0; i < XG_LENGTH(names); i++) xg_formula_bind(&words, names[i], key_and_counter[i]);
  encrypt_threefry(&words);
  for (int i = 0; i < 2; i++) out_words[i] = xg_formula_build(&words, names[2 + i]);
}

// Leaves its words in x0 and x1.
static xg_formula threefry(xg_computation *computation, generator_state state,
                           xg_instruction *counter) {
  xg_formula words = start_words(computation, state, counter);
  encrypt_threefry(&words);
  return words;
}

// The first even dimension, or else the first of the largest.
static int halved_dimension(xg_list sizes) {
  int largest = 0;
  for (int i = 0; i < sizes.count; i++) {
    if (sizes.items[i] % 2 == 0) return i;
    if (sizes.items[i] > sizes.items[largest]) largest = i;
  }
  return largest;
}

// For 32 bits, neighbors along one dimension share a counter.
static xg_instruction *threefry_bits(xg_computation *computation, generator_state state,
                                     xg_type type, xg_list sizes, int64_t *out_counters_used) {
  *out_counters_used = xg_list_product(sizes);
  if (type == XG_U64 || *out_counters_used <= 1) {
    xg_formula counters = count_elements(computation, state, sizes);
    xg_formula words = threefry(computation, state, xg_formula_build(&counters, "low + offset"));
    return type == XG_U64 ? join_halves(&words, "x0", "x1") : xg_formula_build(&words, "x0");
  }
  int halved = halved_dimension(sizes);
  int64_t outer = xg_list_product((xg_list){halved, sizes.items}), length = sizes.items[halved];
  int64_t inner = *out_counters_used / outer / length, pairs = xg_ceil_divide(length, 2);
  *out_counters_used = outer * pairs * inner;
  xg_formula counters = count_elements(computation, state, sizes);
  static const char *const axes[] = {"before", "along", "after"};
  for (int i = 0; i < XG_LENGTH(axes); i++) {
    xg_instruction *position = xg_build_iota(computation, XG_U64, XG_LIST(outer, length, inner), i);
    xg_formula_bind(&counters, axes[i], xg_build_reshape(computation, position, sizes));
  }
  xg_formula_bind(&counters, "pairs", xg_build_integer(computation, XG_U64, pairs));
  xg_formula_bind(&counters, "inner", xg_build_integer(computation, XG_U64, inner));
  xg_formula words = threefry(
      computation, state,
      xg_formula_build(&counters, "low + (before * pairs + (along >> 1)) * inner + after"));
  xg_formula_bind(&words, "is_first", xg_formula_build(&counters, "(along & 1) == 0"));
  return xg_formula_build(&words, "is_first ? x0 : x1");
}

static xg_instruction *philox_bits(xg_computation *computation, generator_state state, xg_type type,
                                   xg_list sizes, int64_t *out_counters_used) {
  bool is_wide = type == XG_U64;
  *out_counters_used = xg_ceil_divide(xg_list_product(sizes), is_wide ? 2 : 4);
  xg_formula counters = count_elements(computation, state, sizes);
  xg_formula_build(&counters, is_wide ? "word = offset << 1" : "word = offset");
  xg_formula words =
      start_words(computation, state, xg_formula_build(&counters, "sum = low + (word >> 2)"));
  bind_halves(&words, "x2", "x3", xg_formula_build(&counters, "sum < low ? high + 1 : high"));
  xg_formula_build(&words, "m0 = 0xd2511f53; m1 = 0xcd9e8d57");
  for (int round = 0; round < PHILOX_ROUNDS; round++)
    xg_formula_build(&words,
                     "y0 = mulhi(x2, m1) ^ x1 ^ k0; y2 = mulhi(x0, m0) ^ x3 ^ k1;"
                     "x1 = x2 * m1; x3 = x0 * m0; x0 = y0; x2 = y2;"
                     "k0 = k0 + 0x9e3779b9; k1 = k1 + 0xbb67ae85");
  xg_formula_bind(&words, "is_early", xg_formula_build(&counters, "(word & 2) == 0"));
  xg_formula_bind(&words, "is_even", xg_formula_build(&counters, "(word & 1) == 0"));
  xg_formula_build(&words, "even = is_early ? x0 : x2; odd = is_early ? x1 : x3");
  return is_wide ? join_halves(&words, "even", "odd")
                 : xg_formula_build(&words, "is_even ? even : odd");
}

xg_instruction *xg_build_random_bits(xg_computation *computation, xg_instruction *key, xg_type type,
                                     xg_list sizes) {
  xg_instruction *zero = xg_build_integer(computation, XG_U64, 0);
  return philox_bits(computation, (generator_state){key, zero, zero}, type, sizes, &(int64_t){0});
}

static xg_instruction *element_of(xg_computation *computation, xg_instruction *vector,
                                  int64_t index) {
  return xg_build_reshape(
      computation, xg_build_slice_along(computation, vector, 0, index, index + 1), XG_EMPTY_LIST);
}

static xg_instruction *advance(xg_computation *computation, generator_state state, int64_t used,
                               int length) {
  xg_formula formula = xg_formula_like(computation, state.low);
  xg_formula_bind(&formula, "low", state.low);
  xg_formula_bind(&formula, "high", state.high);
  xg_formula_bind(&formula, "used", xg_build_integer(computation, XG_U64, used));
  xg_instruction *next[3] = {state.key};
  next[1] = xg_formula_build(&formula, "sum = low + used");
  next[2] = xg_formula_build(&formula, "sum < low ? high + 1 : high");
  for (int i = 0; i < length; i++) next[i] = xg_build_reshape(computation, next[i], XG_LIST(1));
  return xg_build_concatenate(computation, length, next, 0);
}

// Philox is XLA:GPU's default. Given only two words of state, it counts on with the key on top.
xg_status xg_expand_bit_generator(xg_computation *computation, const xg_instruction *generator,
                                  xg_instruction **out_result) {
  xg_instruction *words = generator->operands[0];
  const xg_shape *output = generator->shape->tuple[1];
  bool is_threefry = generator->attributes.rng_algorithm == XG_RNG_THREE_FRY;
  int64_t length = words->shape->rank == 1 ? words->shape->dimensions[0] : 0;
  if (xg_type_of(words) != XG_U64 || (length != 2 && (is_threefry || length != 3)))
    return xg_invalid("the state must be u64[2], or for Philox u64[3]");
  if (!xg_is_integer(output->type) && !xg_is_float(output->type))
    return xg_unsupported("random bits must have an integer or floating-point type");
  generator_state state;
  state.key = element_of(computation, words, 0);
  state.low = element_of(computation, words, 1);
  state.high = length == 3 ? element_of(computation, words, 2) : state.key;
  int width = xg_type_bits(output->type);
  int64_t used = 0;
  xg_instruction *bits = (is_threefry ? threefry_bits : philox_bits)(
      computation, state, width == 64 ? XG_U64 : XG_U32, xg_dimensions(output), &used);
  bits = xg_build_convert(computation, bits, xg_integer_type(width, false));
  bits = xg_build_bitcast_convert(computation, bits, output->type);
  xg_instruction *next = advance(computation, state, used, (int)length);
  *out_result = xg_build_tuple(computation, XG_OPERANDS(next, bits));
  return XG_OK;
}
