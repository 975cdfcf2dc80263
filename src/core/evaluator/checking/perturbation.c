// Monte Carlo arithmetic (Parker, 1997). Each operation is computed in double, and then moved by
// somewhat more than a correct device may be off. The module itself carries that noise to its
// results, through cancellation, masks, branches and loops, so no operation needs an error bound.
//
// What is exact gets no noise: moving data, selecting, and arithmetic whose result its type holds.
#include "core/evaluator/checking/perturbation.h"

#include <math.h>

#include "core/base/random.h"
#include "core/evaluator/checking/attention.h"
#include "core/evaluator/checking/noise.h"
#include "core/evaluator/checking/roundings.h"
#include "core/evaluator/hooks.h"
#include "core/evaluator/view.h"
#include "core/passes/pipeline.h"
#include "core/passes/toolkit.h"

static bool is_inexact(const xg_literal *array) { return xg_is_inexact(array->shape->type); }

static xg_type at_least_f32(xg_type type) { return type == XG_F64 ? XG_F64 : XG_F32; }

// A 16-bit result is rounded once or not at all, which is half a last place. In f32, libdevice's
// functions are up to 4 off. In f64 the noise is itself rounded, and needs room to vary.
static xg_noise noise_of(xg_type type) {
  if (!xg_is_half(type)) type = at_least_f32(type);
  double ulps = type == XG_F64 ? 32 : type == XG_F32 ? 8 : 1;
  return (xg_noise){XG_NOISE_OF_ROUNDING, type, xg_types[type].mantissa_bits, ulps};
}

// Tensor cores may truncate, which is a whole last place.
static const xg_noise tf32_noise = {XG_NOISE_OF_ROUNDING, XG_F32, .mantissa_bits = 10, .ulps = 1};

// Hopper's tensor cores keep about 14 bits of a sum of fp8 products.
static const xg_noise fp8_sum_noise = {XG_NOISE_BY_VALUE, XG_F32, .mantissa_bits = 13, .ulps = 2};

// Adding n terms one by one, the worst order in use, leaves about sqrt(n) / 5 last places.
static xg_noise noise_of_sum(xg_type type, int64_t terms, xg_noise_kind kind) {
  xg_noise noise = noise_of(type);
  noise.kind = kind;
  noise.ulps = hypot(noise.ulps, sqrt((double)terms) / (xg_is_half(type) ? 2 : 1));
  return noise;
}

// Evaluations take turns at what a device may or may not do: keep f16 in f32, whose range is wider,
// and flush subnormal numbers. Floats of 8 bits and fewer are always rounded.
static void round_result(const xg_perturbation *self, const xg_literal *result, xg_type type) {
  xg_add_noise(result, noise_of(type), self->seed);
  if (xg_type_bits(type) <= 8) {
    for (int64_t i = 0, count = xg_element_count(result->shape); i < count; i++)
      xg_element_store(result, i, xg_element_narrow(type, xg_element_load(result, i)));
    return;
  }
  if (type == XG_F16 && self->evaluations % 2) type = XG_F32;
  bool flushes = (type == XG_F32 || type == XG_BF16) && self->evaluations % 3 == 0;
  xg_limit_range(result, type, flushes);
}

static xg_type result_type(const xg_evaluation *evaluation, int index) {
  return xg_component_type(xg_result_shape(evaluation->instruction->shape, index)->type);
}

// ---- Operations that combine many elements

static bool adds(const xg_instruction *instruction) {
  return instruction->called_count == 1 &&
         xg_combiner_opcode(instruction->called[0]) == XG_OPCODE_ADD;
}

// Sums of narrow floats are kept in f32, except in a scatter, whose atomics add in memory. A sum as
// short as a pooling window may round at each step too, as the module says and as XLA does.
static xg_type accumulator_type(const xg_evaluation *evaluation, int64_t terms) {
  enum { LONGEST_NARROW_SUM = 9 };
  const xg_instruction *instruction = evaluation->instruction;
  xg_type type = XG_F32;
  for (int i = 0; i < evaluation->result_count; i++)
    if (is_inexact(&evaluation->results[i])) type = result_type(evaluation, i);
  bool widens = xg_is_product(instruction) || (adds(instruction) && terms > LONGEST_NARROW_SUM);
  return widens && instruction->opcode != XG_OPCODE_SCATTER ? at_least_f32(type) : type;
}

static xg_status allocate_like(const xg_evaluation *evaluation, const xg_literal *model,
                               xg_literal *out_array) {
  return xg_literal_allocate(evaluation->scratch, model->shape, out_array);
}

// The most updates that one element takes, found by adding ones.
static xg_status count_collisions(const xg_evaluation *scatter, int64_t *out_count) {
  xg_literal operands[] = {scatter->operands[0], scatter->operands[1], {0}}, counts;
  XG_TRY(allocate_like(scatter, &scatter->operands[2], &operands[2]));
  XG_TRY(allocate_like(scatter, scatter->results, &counts));
  for (int64_t i = 0, count = xg_element_count(operands[2].shape); i < count; i++)
    xg_literal_set_double(&operands[2], i, 1);
  XG_TRY(xg_evaluate_scatter(
      &(xg_evaluation){scatter->instruction, operands, &counts, 1, scatter->scratch}));
  *out_count = 1;
  for (int64_t i = 0, count = xg_element_count(counts.shape); i < count; i++)
    *out_count = xg_max(*out_count, xg_literal_get_integer(&counts, i));
  return XG_OK;
}

static int64_t window_size(const xg_instruction *instruction) {
  int64_t size = 1;
  for (int i = 0; i < instruction->operands[0]->shape->rank; i++)
    size *= xg_min(instruction->attributes.window[i].size,
                   instruction->operands[0]->shape->dimensions[i]);
  return size;
}

// About how many terms make one element of the result, or more.
static int64_t count_terms(const xg_evaluation *evaluation) {
  const xg_instruction *instruction = evaluation->instruction;
  const xg_shape *first = evaluation->operands->shape, *result = evaluation->results->shape;
  switch (instruction->opcode) {
    case XG_OPCODE_DOT:
      return xg_list_product(xg_list_gather(evaluation->scratch, first->dimensions,
                                            instruction->attributes.dot->lhs_contracting));
    case XG_OPCODE_CONVOLUTION:
      return xg_element_count(evaluation->operands[1].shape) /
             result->dimensions[instruction->attributes.convolution->output_feature];
    case XG_OPCODE_REDUCE: return xg_element_count(first) / xg_element_count(result);
    case XG_OPCODE_REDUCE_WINDOW:
    case XG_OPCODE_SELECT_AND_SCATTER: return window_size(instruction);
    case XG_OPCODE_SCATTER:
      if (instruction->attributes.indexed->unique_indices) return 1;
      return xg_element_count(evaluation->operands[evaluation->result_count].shape);
    // A factorization transforms each element once for each column, by sums as long as a column.
    case XG_OPCODE_CUSTOM_CALL: return first->dimensions[1] * first->dimensions[2];
    case XG_OPCODE_CHOLESKY:
    case XG_OPCODE_TRIANGULAR_SOLVE: return first->dimensions[first->rank - 1];
    default: return 1;
  }
}

static bool is_fp8(const xg_instruction *operand) {
  if (operand->opcode == XG_OPCODE_CONVERT && xg_type_bits(xg_type_of(operand)) > 8)
    operand = operand->operands[0];
  return xg_is_float(xg_type_of(operand)) && xg_type_bits(xg_type_of(operand)) == 8;
}

static bool multiplies_fp8(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_DOT && is_fp8(instruction->operands[0]) &&
         is_fp8(instruction->operands[1]);
}

// Whether every partial sum fits the accumulator, as those of small whole numbers do.
static bool is_exact_in_any_order(const xg_evaluation *evaluation, int64_t terms,
                                  int mantissa_bits) {
  const xg_instruction *instruction = evaluation->instruction;
  const xg_literal *operands = evaluation->operands;
  if (!xg_is_product(instruction) && !adds(instruction)) return false;
  bool is_product = xg_is_product(instruction);
  if (is_product && (!is_inexact(&operands[0]) || !is_inexact(&operands[1]))) return false;
  int bits = is_product
                 ? xg_fixed_point_bits(&operands[0], 1) + xg_fixed_point_bits(&operands[1], 1)
                 : xg_fixed_point_bits(operands, instruction->operand_count);
  return bits + log2((double)terms + 1) <= mantissa_bits + 1;
}

// The operands whose elements are terms. A scatter's targets are already in its results, and the
// first operand of a select-and-scatter is only compared.
static int first_term_operand(const xg_evaluation *evaluation) {
  xg_opcode opcode = evaluation->instruction->opcode;
  if (opcode == XG_OPCODE_SCATTER) return evaluation->result_count + 1;
  return opcode == XG_OPCODE_SELECT_AND_SCATTER;
}

static void add_hidden_rounding(const xg_perturbation *self, const xg_instruction *instruction,
                                const xg_literal *operands) {
  const xg_hidden_rounding *hidden =
      xg_map_find(&self->hidden_roundings, (const void *)&instruction, sizeof(void *));
  if (!hidden) return;
  xg_noise noise = noise_of(hidden->type);
  noise.kind = XG_NOISE_BY_VALUE;
  xg_add_noise(&operands[hidden->operand], noise, self->seed);
}

// A sum in any order is the exact sum of slightly other terms, and likewise for a transform or a
// solve. So the operands get noise, which shows where terms cancel. The results get it too, for
// errors that all have one sign.
static xg_status run_on_noisy_terms(const xg_perturbation *self, xg_operation_evaluator *operation,
                                    const xg_evaluation *evaluation) {
  const xg_instruction *instruction = evaluation->instruction;
  int64_t terms = count_terms(evaluation);
  if (instruction->opcode == XG_OPCODE_SCATTER && terms > 1 && adds(instruction))
    XG_TRY(count_collisions(evaluation, &terms));
  bool keeps_ties = xg_is_product(instruction) || instruction->called_count;
  xg_noise noise = noise_of_sum(accumulator_type(evaluation, terms), terms,
                                keeps_ties ? XG_NOISE_BY_VALUE : XG_NOISE_BY_POSITION);
  if (self->allows_tf32 && multiplies_fp8(instruction)) noise = fp8_sum_noise;
  bool is_exact = is_exact_in_any_order(evaluation, terms, noise.mantissa_bits), uses_tf32 = false;
  xg_evaluation noisy = *evaluation;
  xg_literal *operands =
      XG_COPY_ARRAY(evaluation->scratch, evaluation->operands, instruction->operand_count);
  noisy.operands = operands;
  for (int i = first_term_operand(evaluation); i < instruction->operand_count; i++) {
    if (!is_inexact(&operands[i])) continue;
    XG_TRY(allocate_like(evaluation, &evaluation->operands[i], &operands[i]));
    xg_copy_converted(&operands[i], &evaluation->operands[i]);
    if (self->allows_tf32 && xg_may_round_to_tf32(instruction, i))
      uses_tf32 |= xg_add_noise(&operands[i], tf32_noise, self->seed);
    if (!is_exact) xg_add_noise(&operands[i], noise, self->seed);
  }
  add_hidden_rounding(self, instruction, operands);
  XG_TRY(operation(&noisy));
  noise.kind = XG_NOISE_OF_ROUNDING;
  for (int i = 0; i < evaluation->result_count; i++)
    if (is_inexact(&evaluation->results[i]) && (uses_tf32 || !is_exact))
      xg_add_noise(&evaluation->results[i], uses_tf32 ? tf32_noise : noise, self->seed);
  return XG_OK;
}

// ---- The hooks

// For the operations that look at bits.
static xg_status run_in_own_types(xg_operation_evaluator *operation,
                                  const xg_evaluation *evaluation) {
  const xg_instruction *instruction = evaluation->instruction;
  xg_arena *scratch = evaluation->scratch;
  xg_literal operand, result;
  XG_TRY(xg_widen(scratch, evaluation->operands, xg_type_of(instruction->operands[0]), &operand));
  XG_TRY(xg_widen(scratch, evaluation->results, xg_type_of(instruction), &result));
  XG_TRY(operation(&(xg_evaluation){instruction, &operand, &result, 1, scratch}));
  xg_copy_converted(evaluation->results, &result);
  return XG_OK;
}

static xg_status operate(void *context, xg_operation_evaluator *operation,
                         const xg_evaluation *evaluation) {
  const xg_perturbation *self = context;
  const xg_instruction *instruction = evaluation->instruction;
  xg_opcode opcode = instruction->opcode;
  if (opcode == XG_OPCODE_BITCAST || opcode == XG_OPCODE_BITCAST_CONVERT)
    return run_in_own_types(operation, evaluation);
  bool only_orders = opcode == XG_OPCODE_SORT, rounds = !only_orders && xg_may_round(instruction);
  if (opcode == XG_OPCODE_CONVERT && is_inexact(evaluation->results))
    xg_copy_converted(evaluation->results, evaluation->operands);
  else if (rounds && !xg_has_trait(opcode, XG_ELEMENTWISE))
    XG_TRY(run_on_noisy_terms(self, operation, evaluation));
  else
    XG_TRY(operation(evaluation));
  for (int i = 0; rounds && i < evaluation->result_count; i++)
    if (is_inexact(&evaluation->results[i]))
      round_result(self, &evaluation->results[i], result_type(evaluation, i));
  return XG_OK;
}

static int64_t *trip_count_of(xg_perturbation *self, const xg_instruction *loop) {
  xg_arena *arena = self->module->arena;
  void **slot = xg_map_slot(arena, &self->trip_counts, (const void *)&loop, sizeof(void *));
  if (!*slot) *slot = XG_NEW(arena, int64_t);
  return *slot;
}

static bool count_trip(void *context, const xg_instruction *loop, int64_t trip) {
  int64_t *most = trip_count_of(context, loop);
  *most = xg_max(*most, trip);
  return true;
}

// A loop that iterates until nothing changes might never end under noise. When it is stopped here,
// it has long been circling its answer.
static bool limit_trips(void *context, const xg_instruction *loop, int64_t trip) {
  enum { SPARE_TRIPS = 4 };
  return trip <= 2 * *trip_count_of(context, loop) + SPARE_TRIPS;
}

xg_status xg_perturbation_begin(xg_arena *arena, const xg_checked_run *run,
                                xg_perturbation *out_perturbation,
                                xg_literal_vector *out_reference) {
  xg_literal_vector arguments = *run->arguments;
  xg_literal *wide = XG_NEW_ARRAY(arena, xg_literal, arguments.count);
  xg_module *module = xg_module_clone(arena, run->module);
  XG_TRY(xg_normalize_layouts(module, NULL));
  XG_TRY(xg_inline_calls(module, NULL));
  XG_TRY(xg_expand_scans(module, NULL));  // The hooks do not reach into a scan's body.
  *out_perturbation = (xg_perturbation){.module = module,
                                        .allows_tf32 = run->allows_tf32,
                                        .wide_arguments = wide,
                                        .hidden_roundings = xg_expose_attention_roundings(module)};
  for (int i = 0; i < arguments.count; i++)
    XG_TRY(xg_widen(arena, &arguments.items[i], xg_widest_type(arguments.items[i].shape->type),
                    &wide[i]));
  xg_evaluator_hooks hooks = {.allows_trip = count_trip, .context = out_perturbation};
  return xg_evaluate_with_hooks(arena, module->entry, arguments.items, hooks, out_reference);
}

xg_status xg_evaluate_perturbed(xg_arena *arena, xg_perturbation *perturbation,
                                xg_literal_vector *out_results) {
  perturbation->seed = xg_random_bits(&(xg_random){(uint64_t)++perturbation->evaluations});
  xg_evaluator_hooks hooks = {operate, limit_trips, perturbation};
  return xg_evaluate_with_hooks(arena, perturbation->module->entry, perturbation->wide_arguments,
                                hooks, out_results);
}
