// Honours `result_accuracy`, by computing in a wider type where the usual code might miss it.
#include <math.h>

#include "core/passes/expand/expanders.h"

// The greatest errors, in units of the last place. The CUDA Programming Guide gives libdevice's
// functions at most 4, and `logistic` adds a sum and a quotient to an exponential's 2. Rounding
// such a result to a type of half the digits is off by a little over half a unit.
enum { USUAL_ULPS = 5, WIDENED_ULPS = 1 };

// Whether the function stays within [-1, 1], so that an absolute bound is a relative one too.
static bool is_bounded(const xg_instruction *function) {
  switch (function->opcode) {
    case XG_OPCODE_COSINE:
    case XG_OPCODE_ERF:
    case XG_OPCODE_LOGISTIC:
    case XG_OPCODE_SINE:
    case XG_OPCODE_TANH: return xg_is_float(xg_type_of(function));
    default: return false;
  }
}

static double allowed_ulps(const xg_instruction *function) {
  const xg_accuracy *accuracy = function->attributes.accuracy;
  double fraction = fmax(accuracy->relative, is_bounded(function) ? accuracy->absolute : 0);
  int digits = xg_types[xg_component_type(xg_type_of(function))].mantissa_bits;
  return fmax((double)accuracy->ulps, ldexp(fraction, digits));
}

static xg_type wider_type(xg_type type) {
  if (xg_is_complex(type)) return XG_C128;
  return xg_type_bits(type) < 32 ? XG_F32 : XG_F64;
}

xg_status xg_expand_accuracy(xg_computation *computation, const xg_instruction *function,
                             xg_instruction **out_result) {
  xg_type type = xg_type_of(function), wide = wider_type(type);
  bool is_highest = function->attributes.accuracy->is_highest;
  bool is_usual_known = type == XG_F32 || type == XG_F64;  // Narrower ones take estimates.
  if (!is_highest && type == XG_C128)
    return xg_unsupported("result_accuracy cannot be promised for c128; ask for mode=highest");
  int best = wide == type ? USUAL_ULPS : WIDENED_ULPS;
  if (!is_highest && !(allowed_ulps(function) >= best))
    return xg_unsupported(
        "result_accuracy allows an error of %.3g ulp, and the least that can be promised for %s is "
        "%d; raise ulps or rtol, or ask for mode=highest",
        allowed_ulps(function), xg_type_name(type), best);
  if (!is_highest && is_usual_known && allowed_ulps(function) >= USUAL_ULPS) wide = type;
  xg_instruction *operand = xg_build_convert(computation, function->operands[0], wide);
  *out_result =
      xg_build_convert(computation, xg_build_unary(computation, function->opcode, operand), type);
  return XG_OK;
}
