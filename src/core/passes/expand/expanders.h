// Expansions of rare operations into common ones. Each returns what replaces the instruction.
#ifndef XG_CORE_PASSES_EXPAND_EXPANDERS_H
#define XG_CORE_PASSES_EXPAND_EXPANDERS_H

#include "core/passes/expand/formula.h"
#include "core/passes/pass.h"

xg_instruction *xg_expand_batch_norm(xg_computation *computation, const xg_instruction *norm);
xg_instruction *xg_expand_cholesky(const xg_core_context *context, xg_computation *computation,
                                   const xg_instruction *cholesky);
xg_instruction *xg_expand_select_and_scatter(const xg_core_context *context,
                                             xg_computation *computation,
                                             const xg_instruction *original);
xg_instruction *xg_expand_stochastic_convert(xg_computation *computation,
                                             const xg_instruction *convert);
xg_status xg_expand_ragged_dot(xg_computation *computation, const xg_instruction *ragged,
                               xg_instruction **out_result);
xg_status xg_expand_bit_generator(xg_computation *computation, const xg_instruction *generator,
                                  xg_instruction **out_result);
xg_status xg_expand_accuracy(xg_computation *computation, const xg_instruction *function,
                             xg_instruction **out_result);
// The output, after the device whose operands these are has sent it the slices for this rank.
xg_instruction *xg_build_ragged_delivery(xg_computation *computation, xg_instruction *const *sender,
                                         int receiver, int group_size, xg_instruction *output);
// Unsigned random bits, from a u64 key.
xg_instruction *xg_build_random_bits(xg_computation *computation, xg_instruction *key, xg_type type,
                                     xg_list sizes);
// Threefry-2x32: two u32 words from the two of a key and the two of a counter.
void xg_build_threefry(xg_computation *computation, xg_instruction *const *key_and_counter,
                       xg_instruction **out_words);
// Expands the operations that draw on a hidden state, by passing a seed down to each.
xg_status xg_expand_stateful_random(xg_module *module);

// Of f32 or f64.
xg_instruction *xg_build_log_gamma(xg_computation *computation, xg_instruction *operand);
xg_instruction *xg_build_digamma(xg_computation *computation, xg_instruction *operand);
xg_instruction *xg_build_zeta(xg_computation *computation, xg_instruction *exponent,
                              xg_instruction *offset);
xg_instruction *xg_build_polygamma(xg_computation *computation, xg_instruction *order,
                                   xg_instruction *operand);
xg_instruction *xg_build_erfc(xg_computation *computation, xg_instruction *operand);
xg_instruction *xg_build_inverse_erf(xg_computation *computation, xg_instruction *operand);
xg_instruction *xg_build_scaled_bessel_i1(xg_computation *computation, xg_instruction *operand);
// Of any floats.
xg_instruction *xg_build_next_after(xg_computation *computation, xg_instruction *from,
                                    xg_instruction *towards);

// Turns JAX's formulas for a complex sine and cosine back into those operations.
void xg_restore_complex_sines(xg_module *module);

// A complex value as two real ones.
typedef struct {
  xg_instruction *real, *imaginary;
} xg_parts;

// An elementwise operation with a complex result. A unary one ignores `right`.
xg_parts xg_build_complex_function(xg_computation *computation, xg_opcode opcode, xg_parts left,
                                   xg_parts right);
xg_instruction *xg_build_modulus(xg_computation *computation, xg_parts value);

// The type in which to compute: f32 for narrower floats, and otherwise the type itself.
static inline xg_type xg_working_type(xg_type type) {
  return xg_is_float(type) && xg_type_bits(type) < 32 ? XG_F32 : type;
}

#endif
