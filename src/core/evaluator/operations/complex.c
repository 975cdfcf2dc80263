// Elementwise operations on complex numbers, through the C library's double-precision functions.
#include <complex.h>
#include <math.h>

#include "core/evaluator/operations/operations.h"

static double complex number(double real, double imaginary) {
  return __builtin_complex(real, imaginary);
}

// The textbook formula, as in XLA: C's own product would turn some NaNs back into infinities.
static double complex multiply(double complex x, double complex y) {
  return number(creal(x) * creal(y) - cimag(x) * cimag(y),
                creal(x) * cimag(y) + cimag(x) * creal(y));
}

// Near zero, subtracting one from cexp would cancel every digit.
static double complex exponential_minus_one(double complex z) {
  if (!(cabs(z) < 1)) return cexp(z) - 1;
  double half_sine = sin(cimag(z) / 2);
  return number(expm1(creal(z)) * cos(cimag(z)) - 2 * half_sine * half_sine,
                exp(creal(z)) * sin(cimag(z)));
}

static double complex log_plus_one(double complex z) {
  double x = creal(z), y = cimag(z);
  if (!(cabs(z) < 0.5)) return clog(number(x + 1, y));
  return number(log1p(x * (x + 2) + y * y) / 2, atan2(y, x + 1));
}

// Scaled first, since the modulus may overflow or be subnormal.
static double complex direction(double complex z) {
  if (z == 0) return z;
  double larger = fmax(fabs(creal(z)), fabs(cimag(z)));
  if (isfinite(larger)) z /= larger;
  return z / cabs(z);
}

static double complex power(double complex base, double complex exponent) {
  if (exponent == 0 || base == 1) return 1;
  if (base == 0 && creal(exponent) > 0 && cimag(exponent) == 0) return 0;
  return cpow(base, exponent);
}

static double complex arc_tangent(double complex y, double complex x) {
  double complex angle = clog((x + number(-cimag(y), creal(y))) / csqrt(x * x + y * y));
  return number(cimag(angle), -creal(angle));
}

static double complex compute(xg_opcode opcode, double complex x, double complex y) {
  switch (opcode) {
    case XG_OPCODE_ADD: return x + y;
    case XG_OPCODE_SUBTRACT: return x - y;
    case XG_OPCODE_MULTIPLY: return multiply(x, y);
    case XG_OPCODE_DIVIDE: return x / y;
    case XG_OPCODE_POWER: return power(x, y);
    case XG_OPCODE_ATAN2: return arc_tangent(x, y);
    case XG_OPCODE_NEGATE: return -x;
    case XG_OPCODE_ABS: return cabs(x);
    case XG_OPCODE_REAL: return creal(x);
    case XG_OPCODE_IMAG: return cimag(x);
    case XG_OPCODE_SIGN: return direction(x);
    case XG_OPCODE_SQRT: return csqrt(x);
    case XG_OPCODE_RSQRT: return 1 / csqrt(x);
    case XG_OPCODE_CBRT: return power(x, 1.0 / 3);
    case XG_OPCODE_EXP2: return cexp(x * M_LN2);
    case XG_OPCODE_EXPONENTIAL: return cexp(x);
    case XG_OPCODE_EXPONENTIAL_MINUS_ONE: return exponential_minus_one(x);
    case XG_OPCODE_LOG: return clog(x);
    case XG_OPCODE_LOG2: return clog(x) / M_LN2;
    case XG_OPCODE_LOG_PLUS_ONE: return log_plus_one(x);
    case XG_OPCODE_LOGISTIC: return 1 / (1 + cexp(-x));
    case XG_OPCODE_SINE: return csin(x);
    case XG_OPCODE_COSINE: return ccos(x);
    case XG_OPCODE_TAN: return ctan(x);
    case XG_OPCODE_ASIN: return casin(x);
    case XG_OPCODE_ACOS: return cacos(x);
    case XG_OPCODE_SINH: return csinh(x);
    case XG_OPCODE_COSH: return ccosh(x);
    case XG_OPCODE_TANH: return ctanh(x);
    case XG_OPCODE_ASINH: return casinh(x);
    case XG_OPCODE_ACOSH: return cacosh(x);
    case XG_OPCODE_ATANH: return catanh(x);
    default: return number(NAN, NAN);  // The verifier admits no other.
  }
}

xg_element xg_compute_complex(const xg_instruction *instruction, const xg_element *operands) {
  double complex z = compute(instruction->opcode, number(operands[0].real, operands[0].imaginary),
                             number(operands[1].real, operands[1].imaginary));
  return (xg_element){.real = creal(z), .imaginary = cimag(z)};
}
