// Gives each dot types that cuBLAS takes, the narrowest that change no operand's value:
//
//   operands    result           provided that
//   s8          s32              sizes are multiples of four, to which they are padded
//   fp8         f16, bf16, f32   sm_89 or later, sizes are multiples of 16, not both e5m2;
//                                a scale for a whole operand moves to the result
//   f16, bf16   the same, f32    for bf16, sm_80 or later
//   f32, f64, c64, c128: the same
//
// Other dots become reductions, as do those for which a matrix product is the wrong tool.
#include "gpu/passes/library/operations.h"

enum { INT8_MULTIPLE = 4, FP8_MULTIPLE = 16, FP8_ARCHITECTURE = 89, BF16_ARCHITECTURE = 80 };

static int largest_exponent(const xg_type_description *format) {
  return (1 << format->exponent_bits) - 1 - format->exponent_bias -
         (format->specials == XG_SPECIALS_IEEE);
}

static int smallest_exponent(const xg_type_description *format) {
  return 1 - format->exponent_bias - format->mantissa_bits;
}

static int magnitude_bits(xg_type type) {
  return type == XG_PRED ? 1 : xg_type_bits(type) - xg_is_signed(type);
}

// Whether converting from `narrow` to `wide` keeps every value.
static bool holds(xg_type wide, xg_type narrow) {
  if (wide == narrow) return true;
  if (xg_is_complex(wide) || xg_is_complex(narrow) || wide == XG_PRED) return false;
  if (xg_is_integer(wide))
    return !xg_is_float(narrow) && magnitude_bits(narrow) <= magnitude_bits(wide) &&
           (xg_is_signed(wide) || !xg_is_signed(narrow));
  const xg_type_description *to = &xg_types[wide], *from = &xg_types[narrow];
  if (to->specials != XG_SPECIALS_IEEE || to->bits < 16) return false;
  if (!xg_is_float(narrow)) return magnitude_bits(narrow) <= to->mantissa_bits + 1;
  return to->mantissa_bits >= from->mantissa_bits &&
         largest_exponent(to) >= largest_exponent(from) &&
         smallest_exponent(to) <= smallest_exponent(from);
}

xg_instruction *xg_before_widening(xg_instruction *operand) {
  while (operand->opcode == XG_OPCODE_CONVERT &&
         holds(xg_type_of(operand), xg_type_of(operand->operands[0])))
    operand = operand->operands[0];
  return operand;
}

typedef struct {
  xg_computation *computation;
  const xg_target *target;
  xg_instruction *dot;
  xg_instruction *sources[2];  // The operands before any exact widening.
  xg_matrix_dimensions dimensions[2];
  int64_t batch, free_sizes[2], depth;
} product;

static product analyze(xg_computation *computation, const xg_target *target, xg_instruction *dot) {
  xg_arena *arena = xg_arena_of(computation);
  product self = {.computation = computation, .target = target, .dot = dot};
  for (int side = 0; side < 2; side++) {
    const xg_shape *shape = dot->operands[side]->shape;
    self.sources[side] = xg_before_widening(dot->operands[side]);
    self.dimensions[side] = xg_operand_dimensions(arena, dot, side);
    self.free_sizes[side] = xg_axis_size(arena, shape, self.dimensions[side].rows);
    self.batch = xg_axis_size(arena, shape, self.dimensions[side].batch);
    self.depth = xg_axis_size(arena, shape, self.dimensions[side].columns);
  }
  return self;
}

static bool holds_both(const product *self, xg_type type) {
  return holds(type, xg_type_of(self->sources[0])) && holds(type, xg_type_of(self->sources[1]));
}

static xg_instruction *operand_as(const product *self, int side, xg_type type) {
  xg_instruction *operand = self->dot->operands[side];
  if (xg_type_of(operand) == type) return operand;
  return xg_build_convert(self->computation, self->sources[side], type);
}

static xg_instruction *retype(const product *self, xg_type left_type, xg_type right_type,
                              xg_type result_type) {
  const xg_instruction *dot = self->dot;
  xg_instruction *left = operand_as(self, 0, left_type), *right = operand_as(self, 1, right_type);
  if (left == dot->operands[0] && right == dot->operands[1] && result_type == xg_type_of(dot))
    return NULL;
  xg_instruction *retyped =
      xg_build_dot(self->computation, result_type, left, right, *dot->attributes.dot);
  return xg_build_convert(self->computation, retyped, xg_type_of(dot));
}

// Zeros at the end of an axis's last dimension make its size a multiple of four.
static void pad_axis(xg_arena *arena, const xg_shape *shape, xg_list axis,
                     xg_padding_dimension *padding) {
  if (xg_axis_size(arena, shape, axis) % INT8_MULTIPLE == 0) return;
  int64_t last = axis.items[axis.count - 1], size = shape->dimensions[last];
  padding[last].high = xg_round_up(size, INT8_MULTIPLE) - size;
}

static xg_instruction *padded_int8_operand(const product *self, int side) {
  xg_arena *arena = xg_arena_of(self->computation);
  xg_instruction *operand = operand_as(self, side, XG_S8);
  xg_padding_dimension padding[XG_MAX_RANK] = {0};
  pad_axis(arena, operand->shape, self->dimensions[side].rows, padding);
  pad_axis(arena, operand->shape, self->dimensions[side].columns, padding);
  return xg_build_pad(self->computation, operand, xg_build_integer(self->computation, XG_S8, 0),
                      padding);
}

xg_instruction *xg_build_leading_part(xg_computation *computation, xg_instruction *array,
                                      xg_list sizes) {
  xg_slice_dimension slice[XG_MAX_RANK];
  for (int i = 0; i < sizes.count; i++) slice[i] = (xg_slice_dimension){0, sizes.items[i], 1};
  return xg_build_slice(computation, array, slice);
}

// Sums wrap, so any result of up to 32 bits is the low part of the s32 one.
static xg_instruction *multiply_int8(const product *self) {
  const xg_instruction *dot = self->dot;
  xg_instruction *left = padded_int8_operand(self, 0), *right = padded_int8_operand(self, 1);
  xg_instruction *padded =
      xg_build_dot(self->computation, XG_S32, left, right, *dot->attributes.dot);
  xg_instruction *result = xg_build_leading_part(self->computation, padded, xg_sizes_of(dot));
  return xg_build_convert(self->computation, result, xg_type_of(dot));
}

static bool takes_int8(const product *self) {
  xg_type result = xg_type_of(self->dot);
  return xg_is_integer(result) && xg_type_bits(result) <= 32 && holds_both(self, XG_S8) &&
         self->free_sizes[0] > 1 && self->free_sizes[1] > 1;
}

static bool takes_fp8(const product *self) {
  xg_type left = xg_type_of(self->sources[0]), right = xg_type_of(self->sources[1]);
  bool are_fp8 = (left == XG_F8E4M3FN && (right == XG_F8E4M3FN || right == XG_F8E5M2)) ||
                 (left == XG_F8E5M2 && right == XG_F8E4M3FN);
  bool is_aligned = (self->free_sizes[0] | self->free_sizes[1] | self->depth) % FP8_MULTIPLE == 0;
  // Tensor cores keep fewer bits of an fp8 sum than f32 has.
  bool may_round = xg_allows_reduced_precision(self->target, self->dot->attributes.dot->precision);
  return are_fp8 && is_aligned && self->batch == 1 && may_round &&
         self->target->architecture >= FP8_ARCHITECTURE;
}

// Takes a source that is fp8 times one number as that fp8 array, and returns the number.
static xg_instruction *take_scale(product *self, int side) {
  const xg_instruction *scaled = self->sources[side];
  for (int i = 0; scaled->opcode == XG_OPCODE_MULTIPLY && i < 2; i++) {
    xg_instruction *scale = xg_filling_of(scaled->operands[i]);
    xg_instruction *values = xg_before_widening(scaled->operands[1 - i]);
    if (!scale || xg_type_bits(xg_type_of(values)) != 8) continue;
    self->sources[side] = values;
    return scale;
  }
  return NULL;
}

// (a * s) . (b * t) => (a . b) * s * t + 0, which is how fp8 training means it. The zero keeps
// the sign that a sum of zeros has. Equal up to rounding, for finite scales. The raw sums need the
// range of bf16 or f32.
static xg_instruction *multiply_scaled_fp8(product self) {
  xg_computation *computation = self.computation;
  xg_instruction *scales[] = {take_scale(&self, 0), take_scale(&self, 1)};
  if ((!scales[0] && !scales[1]) || !takes_fp8(&self)) return NULL;
  xg_type result = xg_type_of(self.dot);
  xg_instruction *sums = xg_build_dot(computation, result == XG_BF16 ? XG_BF16 : XG_F32,
                                      self.sources[0], self.sources[1], *self.dot->attributes.dot);
  sums = xg_build_convert(computation, sums, XG_F32);
  for (int side = 0; side < 2; side++) {
    if (!scales[side]) continue;
    xg_instruction *scale = xg_build_convert(computation, scales[side], XG_F32);
    sums = xg_build_binary(computation, XG_OPCODE_MULTIPLY, sums,
                           xg_build_fill(computation, scale, xg_sizes_of(sums)));
  }
  sums = xg_build_binary(computation, XG_OPCODE_ADD, sums, xg_build_like(computation, sums, 0));
  return xg_build_convert(computation, sums, result);
}

static bool has_operand_of(const product *self, xg_type component) {
  return xg_component_type(xg_type_of(self->sources[0])) == component ||
         xg_component_type(xg_type_of(self->sources[1])) == component;
}

static xg_instruction *multiply_floats(const product *self) {
  xg_type result = xg_type_of(self->dot);
  if (result == XG_F64 || has_operand_of(self, XG_F64)) return retype(self, XG_F64, XG_F64, XG_F64);
  if (takes_fp8(self))
    return retype(self, xg_type_of(self->sources[0]), xg_type_of(self->sources[1]),
                  xg_is_half(result) ? result : XG_F32);
  xg_instruction *scaled = multiply_scaled_fp8(*self);
  if (scaled) return scaled;
  xg_type narrow_types[] = {xg_is_half(result) ? result : XG_BF16, XG_BF16, XG_F16};
  for (int i = 0; i < XG_LENGTH(narrow_types); i++) {
    xg_type type = narrow_types[i];
    if (type == XG_BF16 && self->target->architecture < BF16_ARCHITECTURE) continue;
    if (holds_both(self, type)) return retype(self, type, type, result == type ? type : XG_F32);
  }
  return retype(self, XG_F32, XG_F32, XG_F32);
}

static bool suits_cublas(const product *self) {
  int64_t largest =
      xg_max(xg_max(self->batch, self->depth), xg_max(self->free_sizes[0], self->free_sizes[1]));
  bool is_inner_product = self->free_sizes[0] == 1 && self->free_sizes[1] == 1;
  bool leaves_room_to_pad = largest <= INT32_MAX / (takes_int8(self) ? INT8_MULTIPLE : 1);
  return leaves_room_to_pad && self->depth > 1 && !is_inner_product;
}

xg_instruction *xg_legalize_dot_types(xg_computation *computation, const xg_target *target,
                                      xg_instruction *dot) {
  product self = analyze(computation, target, dot);
  xg_type result = xg_type_of(dot);
  if (suits_cublas(&self)) {
    if (xg_is_float(result)) return multiply_floats(&self);
    if (takes_int8(&self)) return multiply_int8(&self);
    xg_type complex = has_operand_of(&self, XG_F64) ? XG_C128 : result;
    if (xg_is_complex(result)) return retype(&self, complex, complex, complex);
  }
  return xg_build_dot_as_reduction(computation, dot);
}

// cuBLAS sums in f32 and rounds once, as the convert does.
xg_instruction *xg_fold_result_convert(xg_computation *computation, const xg_instruction *convert) {
  const xg_instruction *dot = convert->operands[0];
  xg_type type = xg_type_of(convert);
  if (dot->opcode != XG_OPCODE_DOT || dot->use_count != 1 || xg_type_of(dot) != XG_F32 ||
      !xg_is_half(type))
    return NULL;
  if (xg_type_of(dot->operands[0]) != type && !xg_is_8_bit_product(dot)) return NULL;
  computation->origin = dot;
  return xg_build_dot(computation, type, dot->operands[0], dot->operands[1], *dot->attributes.dot);
}
