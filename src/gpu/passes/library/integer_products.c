// Tensor cores multiply no integer wider than a byte. So a wider one is written in base 256, with
// digits in [-128, 127], and the product is put together from those of the digits:
//
//   a . b = sum over w of 256^w * (sum over i + j = w of a_i . b_j)
//
// Each inner sum is one product of bytes, with the digits side by side along its depth. Sums wrap,
// so only as many count as the result has bytes, and the result is exact.
//
// A product of preds asks whether the sum of its ones is zero.
#include "gpu/cost/library.h"
#include "gpu/passes/library/operations.h"

enum {
  DIGIT_BITS = 8,
  MOST_DIGITS = 8,
  // So many products of two digits cannot overflow an s32. A deeper sum is taken in pieces, which
  // this number keeps aligned.
  MOST_EXACT_TERMS = (1 << 17) - 128,
  MOST_PIECES = 64,  // A guess that bounds the launches.
  // Of a product as a reduction: two loads and the multiply-add, which issues at half the rate.
  OPERATIONS_PER_TERM = 4,
};

typedef struct {
  xg_computation *computation;
  const xg_instruction *dot;
  xg_instruction *sources[2];  // The operands before any exact widening.
  int counts[2];               // Of their digits.
  int weights;                 // How many of the inner sums count.
  xg_instruction *digits[2][MOST_DIGITS];
} split_product;

// The largest value of n digits is below 2^(8n - 1), so only s8 fits as many as it has bytes.
static int count_digits(xg_type source, xg_type result) {
  if (source == XG_S8 || source == XG_PRED || xg_type_bits(source) < DIGIT_BITS) return 1;
  return (int)xg_min(xg_type_bytes(source) + 1, xg_type_bytes(result));
}

// The left digits that have a partner for this weight.
static int first_digit(const split_product *self, int weight) {
  return (int)xg_max(0, weight - (self->counts[1] - 1));
}
static int count_pairs(const split_product *self, int weight) {
  return (int)xg_min(weight + 1, self->counts[0]) - first_digit(self, weight);
}

// Of the first contracting dimension. Zero if even one of its positions has too many terms.
static int64_t piece_length(const split_product *self) {
  const xg_shape *left = self->dot->operands[0]->shape;
  xg_list contracting = self->dot->attributes.dot->lhs_contracting;
  int64_t length = MOST_EXACT_TERMS;
  for (int i = 1; i < contracting.count; i++) length /= left->dimensions[contracting.items[i]];
  return length;
}

static bool gains(const xg_target *target, const split_product *self) {
  xg_arena *arena = xg_arena_of(self->computation);
  const xg_shape *left = self->dot->operands[0]->shape, *right = self->dot->operands[1]->shape;
  xg_matrix_dimensions dimensions = xg_operand_dimensions(arena, self->dot, 0);
  xg_plan_gemm gemm = {.a.type = XG_S8, .d.type = XG_S32, .beta = 1};
  gemm.batch = xg_axis_size(arena, left, dimensions.batch);
  gemm.m = xg_axis_size(arena, left, dimensions.rows);
  gemm.n = xg_axis_size(arena, right, xg_operand_dimensions(arena, self->dot, 1).rows);
  int64_t depth = xg_axis_size(arena, left, dimensions.columns);
  int64_t length = left->dimensions[self->dot->attributes.dot->lhs_contracting.items[0]];
  if (gemm.m == 1 || gemm.n == 1 || length > MOST_PIECES * piece_length(self) / self->counts[0])
    return false;
  double bytes = (double)xg_shape_bytes(left) + (double)xg_shape_bytes(right), seconds = 0;
  for (int weight = 0; weight < self->weights; weight++) {
    int64_t pieces = xg_ceil_divide(length * count_pairs(self, weight), piece_length(self));
    gemm.k = depth * count_pairs(self, weight) / pieces;
    seconds +=
        xg_streaming_seconds(target, bytes) + (double)pieces * xg_gemm_cost(target, &gemm).seconds;
  }
  double terms = (double)xg_element_count(self->dot->shape) * (double)depth;
  return seconds < xg_streaming_seconds(target, bytes) +
                       OPERATIONS_PER_TERM * terms / target->costs->operations_per_second;
}

static xg_instruction *with_integer(xg_computation *computation, xg_opcode opcode,
                                    xg_instruction *left, int64_t right) {
  if (right == 0) return left;
  return xg_build_binary(computation, opcode, left,
                         xg_build_integer_like(computation, left, right));
}

// A digit is a byte read as signed. One that is negative borrows from the next, which adding 128 to
// every lower byte makes up for.
static void build_digits(split_product *self, int side) {
  xg_computation *computation = self->computation;
  xg_instruction *whole = self->sources[side];
  if (self->counts[side] > 1) whole = xg_build_convert(computation, whole, xg_type_of(self->dot));
  for (int i = 0; i < self->counts[side]; i++) {
    int64_t carries = 0;
    for (int lower = 0; lower < i; lower++) carries = carries << DIGIT_BITS | 0x80;
    xg_instruction *digit = with_integer(computation, XG_OPCODE_ADD, whole, carries);
    digit =
        with_integer(computation, XG_OPCODE_SHIFT_RIGHT_LOGICAL, digit, (int64_t)DIGIT_BITS * i);
    self->digits[side][i] = xg_build_convert(computation, digit, XG_S8);
  }
}

// The product of two arrays of digits, in the result's type.
static xg_instruction *build_in_pieces(const split_product *self, xg_instruction *left,
                                       xg_instruction *right) {
  xg_computation *computation = self->computation;
  const xg_dot_attributes *numbers = self->dot->attributes.dot;
  int axes[] = {(int)numbers->lhs_contracting.items[0], (int)numbers->rhs_contracting.items[0]};
  int64_t length = left->shape->dimensions[axes[0]], step = piece_length(self);
  xg_opcode join_opcode = xg_type_of(self->dot) == XG_PRED ? XG_OPCODE_OR : XG_OPCODE_ADD;
  xg_instruction *total = NULL;
  for (int64_t start = 0; start < length; start += step) {
    xg_instruction *pieces[] = {left, right};
    for (int side = 0; side < 2 && length > step; side++)
      pieces[side] = xg_build_slice_along(computation, pieces[side], axes[side], start,
                                          xg_min(start + step, length));
    xg_instruction *sum = xg_build_dot(computation, XG_S32, pieces[0], pieces[1], *numbers);
    sum = xg_build_convert(computation, sum, xg_type_of(self->dot));
    total = total ? xg_build_binary(computation, join_opcode, total, sum) : sum;
  }
  return total;
}

static xg_instruction *build_inner_sum(const split_product *self, int weight) {
  const xg_dot_attributes *numbers = self->dot->attributes.dot;
  int first = first_digit(self, weight), count = count_pairs(self, weight);
  xg_instruction *partners[MOST_DIGITS];
  for (int i = 0; i < count; i++) partners[i] = self->digits[1][weight - first - i];
  xg_instruction *left = xg_build_concatenate(self->computation, count, &self->digits[0][first],
                                              numbers->lhs_contracting.items[0]);
  xg_instruction *right =
      xg_build_concatenate(self->computation, count, partners, numbers->rhs_contracting.items[0]);
  return build_in_pieces(self, left, right);
}

static xg_instruction *build_product(split_product *self) {
  xg_computation *computation = self->computation;
  for (int side = 0; side < 2; side++) build_digits(self, side);
  xg_instruction *total = NULL;
  for (int weight = 0; weight < self->weights; weight++) {
    xg_instruction *sum = build_inner_sum(self, weight);
    sum = with_integer(computation, XG_OPCODE_SHIFT_LEFT, sum, (int64_t)DIGIT_BITS * weight);
    total = total ? xg_build_binary(computation, XG_OPCODE_ADD, total, sum) : sum;
  }
  return total;
}

static bool is_whole_number(xg_type type) { return type == XG_PRED || xg_is_integer(type); }

static xg_instruction *split(xg_computation *computation, xg_instruction *dot, void *target) {
  if (dot->opcode != XG_OPCODE_DOT || dot->attributes.dot->lhs_contracting.count == 0) return NULL;
  if (xg_element_count(dot->operands[0]->shape) == 0) return NULL;
  xg_type result = xg_type_of(dot);
  if (result != XG_PRED && (!xg_is_integer(result) || xg_type_bits(result) < DIGIT_BITS))
    return NULL;
  split_product self = {.computation = computation, .dot = dot};
  bool is_taken_as_it_is = result != XG_PRED && xg_type_bits(result) <= 32;
  for (int side = 0; side < 2; side++) {
    self.sources[side] = xg_before_widening(dot->operands[side]);
    xg_type source = xg_type_of(self.sources[side]);
    if (!is_whole_number(source) || (result == XG_PRED && source != XG_PRED)) return NULL;
    self.counts[side] = count_digits(source, result);
    is_taken_as_it_is &= count_digits(source, XG_S64) == 1;
  }
  self.weights = (int)xg_min(self.counts[0] + self.counts[1] - 1, xg_type_bytes(result));
  return !is_taken_as_it_is && gains(target, &self) ? build_product(&self) : NULL;
}

xg_status xg_split_integer_products(xg_module *module, void *target) {
  xg_rewrite_control_computations(module, split, target);
  return XG_OK;
}
