// Fourier transforms for cuFFT, which differs from HLO in two ways. Its inverse transforms do not
// divide by the number of points. And where HLO ignores the part of an IRFFT's input that no real
// signal could have produced, cuFFT leaves the result undefined.
#include "gpu/passes/library/operations.h"

typedef struct {
  xg_instruction *real, *imaginary;
} parts;

static parts split(xg_computation *computation, xg_instruction *complex) {
  xg_instruction *real = xg_build_unary(computation, XG_OPCODE_REAL, complex);
  return (parts){real, xg_build_unary(computation, XG_OPCODE_IMAG, complex)};
}

static xg_instruction *scale_real(xg_computation *computation, xg_instruction *real,
                                  double factor) {
  return xg_build_binary(computation, XG_OPCODE_MULTIPLY, real,
                         xg_build_like(computation, real, factor));
}

static xg_instruction *scale(xg_computation *computation, xg_instruction *array, double factor) {
  if (!xg_is_complex(xg_type_of(array))) return scale_real(computation, array, factor);
  parts given = split(computation, array);
  xg_instruction *real = scale_real(computation, given.real, factor);
  xg_instruction *imaginary = scale_real(computation, given.imaginary, factor);
  return xg_build_binary(computation, XG_OPCODE_COMPLEX, real, imaginary);
}

// Element i moves to -i, modulo the size, in each dimension from `first` on but the last.
static xg_instruction *mirror(xg_computation *computation, xg_instruction *array, int first) {
  for (int dimension = first; dimension < array->shape->rank - 1; dimension++) {
    int64_t size = array->shape->dimensions[dimension];
    if (size <= 2) continue;
    xg_instruction *head = xg_build_slice_along(computation, array, dimension, 0, 1);
    xg_instruction *tail = xg_build_slice_along(computation, array, dimension, 1, size);
    tail = xg_build_reverse(computation, tail, XG_LIST(dimension));
    array = xg_build_concatenate(computation, XG_OPERANDS(head, tail), dimension);
  }
  return array;
}

// A plane that is its own mirror image in a real signal's spectrum keeps only its Hermitian part.
static xg_instruction *hermitian_plane(xg_computation *computation, const xg_instruction *fft,
                                       int64_t index) {
  int rank = fft->shape->rank, first = rank - fft->dimensions.count;
  xg_instruction *plane =
      xg_build_slice_along(computation, fft->operands[0], rank - 1, index, index + 1);
  if (fft->dimensions.count == 1) {
    xg_instruction *real = xg_build_unary(computation, XG_OPCODE_REAL, plane);
    return xg_build_binary(computation, XG_OPCODE_COMPLEX, real,
                           xg_build_like(computation, real, 0));
  }
  parts half = split(computation, plane);
  half.real = scale_real(computation, half.real, 0.5);
  half.imaginary = scale_real(computation, half.imaginary, 0.5);
  xg_instruction *real =
      xg_build_binary(computation, XG_OPCODE_ADD, half.real, mirror(computation, half.real, first));
  xg_instruction *imaginary = xg_build_binary(computation, XG_OPCODE_SUBTRACT, half.imaginary,
                                              mirror(computation, half.imaginary, first));
  return xg_build_binary(computation, XG_OPCODE_COMPLEX, real, imaginary);
}

// Those planes are the first and, for an even length, the last.
static xg_instruction *hermitian_input(xg_computation *computation, const xg_instruction *fft) {
  int last = fft->shape->rank - 1, count = 0;
  int64_t length = fft->shape->dimensions[last], free_limit = (length + 1) / 2;
  xg_instruction *pieces[3];
  pieces[count++] = hermitian_plane(computation, fft, 0);
  if (free_limit > 1)
    pieces[count++] = xg_build_slice_along(computation, fft->operands[0], last, 1, free_limit);
  if (length % 2 == 0) pieces[count++] = hermitian_plane(computation, fft, length / 2);
  return xg_build_concatenate(computation, count, pieces, last);
}

// The fusion's body multiplies HLO's inverse transform up again, to say what cuFFT computes.
static xg_instruction *build_unnormalized(xg_computation *computation, const xg_instruction *fft,
                                          xg_instruction *input, double points) {
  int first = computation->instructions.count;
  xg_instruction *result = scale(computation, xg_append_clone(computation, fft, &input), points);
  int count = computation->instructions.count - first;
  xg_instruction **built =
      XG_COPY_ARRAY(xg_arena_of(computation), computation->instructions.items + first, count);
  return xg_outline_fusion(computation, XG_FFT_FAMILY, (xg_instruction_vector){built, count, count},
                           (xg_instruction_vector){&result, 1, 1});
}

xg_instruction *xg_legalize_fft(xg_computation *computation, xg_instruction *fft) {
  double points = (double)xg_list_product(fft->dimensions);
  switch (fft->attributes.fft_type) {
    case XG_IFFT:
      return scale(computation, build_unnormalized(computation, fft, fft->operands[0], points),
                   1 / points);
    case XG_IRFFT: {
      // The kernel that prepares the input also scales it, and leaves cuFFT a copy to destroy.
      xg_instruction *input = scale(computation, hermitian_input(computation, fft), 1 / points);
      return build_unnormalized(computation, fft, input, points);
    }
    default: return NULL;
  }
}
