// A computation under construction, and the values that its next operation may use.
//
// Comparisons are sharp because most floats hold small whole numbers, whose sums and products are
// exact in any order and at any precision. Each value carries a bound on its magnitude, and an
// operand that could make a result round is first folded into a small range. Operations that must
// round give values with an error, which never decide a comparison, an index or a branch.
//
// So that a seed means the same under every compiler, at most one argument of a call draws.
#ifndef XG_TESTS_RANDOM_GENERATOR_SCOPE_H
#define XG_TESTS_RANDOM_GENERATOR_SCOPE_H

#include <math.h>

#include "core/base/random.h"
#include "core/passes/toolkit.h"
#include "random/generator/generator.h"

enum { MOST_RANK = 5, SMALL_BOUND = 4 };

typedef struct {
  xg_instruction *instruction;
  // Of a float or complex value's magnitude. If it is finite and there is no error, the elements
  // are whole numbers. Infinity admits fractions, infinities and NaNs, and is every integer's.
  double bound;
  accuracy accuracy;
} value;

typedef struct {
  xg_arena *arena;
  xg_random random;
  random_program program;
  int64_t extents[4];     // Sizes come from these few, so that shapes meet.
  int64_t element_limit;  // Of any one array, roughly.
  xg_type usual_type;
} generator;

typedef struct {
  generator *generator;
  xg_arena *arena;
  xg_computation *computation;
  XG_VECTOR(value) values;
  const xg_instruction *subject;  // The last of any_value, which is seldom its own partner.
  int depth;                      // Only the entry, at zero, can take new parameters.
} scope;

// ---- Choices (choices.c)

int64_t below(scope *self, int64_t limit);
static inline int64_t between(scope *self, int64_t low, int64_t high) {
  return low + below(self, high - low + 1);
}
static inline bool one_in(scope *self, int64_t odds) { return below(self, odds) == 0; }
#define ANY_OF(self, array) ((array)[below(self, XG_LENGTH(array))])

xg_type any_type(scope *self);
xg_type any_index_type(scope *self);
int64_t any_extent(scope *self, int64_t most);  // Positive.
xg_list any_sizes(scope *self);
xg_list any_permutation(scope *self, int count);
xg_list any_subset(scope *self, int limit, int count);  // Increasing, and below the limit.
// A vector of `count` elements that can be changed, and read as a list.
int64_t *new_numbers(scope *self, int count);
xg_list with_inserted(scope *self, xg_list list, int position, int64_t item);
bool fits(const scope *self, xg_list sizes);

// ---- Values (values.c)

static inline xg_type type_of(value operand) { return xg_type_of(operand.instruction); }
static inline xg_list sizes_of(value operand) { return xg_sizes_of(operand.instruction); }
static inline int rank_of(value operand) { return sizes_of(operand).count; }
static inline bool is_inexact(xg_type type) { return xg_is_float(xg_component_type(type)); }
static inline bool is_exact(value operand) { return operand.accuracy.error == 0; }
double rounding_unit(xg_type type);
double whole_number_limit(xg_type type);  // Every whole number up to it has a representation.

// A result that no device may round differently.
value exact(xg_instruction *instruction, double bound, bool is_bitwise);
// A result whose elements are among those of the sources.
value moved(xg_instruction *instruction, value source);
value merged(xg_instruction *instruction, value first, value second);
// A result of arithmetic, given its operands' contribution to the error. Adds its own rounding.
value computed(xg_instruction *instruction, double bound, double error);
// The same for an operation that rounds whatever its operands, by this many units.
value approximated(xg_instruction *instruction, double bound, double error, double units);

// An array whose magnitude is at most SMALL_BOUND and which depends on all of the operand.
value tamed(scope *self, value operand);
value limited(scope *self, value operand, double bound);  // Tames only what exceeds the bound.
// Prepares for a sum of so many elements, in a wider type if need be.
value summable(scope *self, value operand, double terms);
value converted(scope *self, value operand, xg_type type);
value as_real(scope *self, value operand);   // Not complex.
value as_float(scope *self, value operand);  // Real, and of 16 bits or more.
value filled(scope *self, xg_type type, xg_list sizes, double number);

// ---- Operands (operands.c)

void offer(scope *self, value result);
value any_value(scope *self);
value any_exact_value(scope *self);
value any_array(scope *self);  // Exact or not, of rank one or more.
// These reuse a value where they can. The result is exact if the name says so.
value operand_of(scope *self, xg_type type, xg_list sizes);
value exact_operand_of(scope *self, xg_type type, xg_list sizes);
// Mostly in [0, limit), with some on either side.
xg_instruction *indices_of(scope *self, xg_type type, xg_list sizes, int64_t limit);
value new_parameter(scope *self, xg_type type, xg_list sizes);
value new_constant(scope *self, xg_type type, xg_list sizes);  // It is not offered.

// ---- Operations. Each offers its results, or adds nothing if its draw does not fit.

typedef void operation(scope *self);
operation add_arithmetic, add_fma, add_special_arithmetic, add_exact_function, add_transcendental,
    add_selection, add_conversion, add_bitcast_convert;
operation add_broadcast, add_reshape, add_transpose, add_reverse, add_slice, add_pad,
    add_concatenate, add_dynamic_slice, add_dynamic_update_slice, add_bitcast;
operation add_reduce, add_argmax, add_centering, add_softmax, add_statistics, add_reduce_window,
    add_scan, add_scan_operation, add_ladder, add_select_and_scatter, add_sort, add_long_sort,
    add_top_k;
operation add_gather, add_scatter, add_row_scatter;
operation add_chain, add_pooling, add_long_window, add_streamed_reductions, add_pairs;
operation add_layer, add_wide_layer, add_attention;
operation add_dot, add_integer_dot, add_packed_weights, add_convolution, add_fft, add_linear_solve;
operation add_cell, add_stencil;
operation add_while, add_recurrence, add_ragged_loop, add_conditional, add_call;
void add_operations(scope *self, int count);

// An associative and commutative operation, for reductions and scatters.
typedef struct {
  xg_computation *computation;
  xg_instruction *identity;
  bool is_sum;
} combiner;

// Chooses a combiner for at most so many terms, and makes the operand safe for it.
combiner combiner_for(scope *self, value *operand, int64_t terms);
value combined(xg_instruction *instruction, combiner how, value operand, int64_t terms);
value softmax_of(scope *self, value scores, int dimension);  // The scores have no error.

// Keeps a factor exact in TF32, and a sum of its products exact in f32.
value as_factor(scope *self, value operand, int64_t terms);
xg_type any_product_type(scope *self, value left, value right, int64_t terms);
value product_of(xg_instruction *instruction, value left, value right, int64_t terms);

int64_t windowed_size(int64_t size, xg_window_dimension window);
xg_window_dimension any_window(scope *self, bool may_dilate);
void offer_reduce_window(scope *self, value operand, const xg_window_dimension *dimensions,
                         xg_list result_sizes, bool may_be_all_padding);
// Fills in the attributes, and the sizes of the input, the kernel and the result.
void draw_planar_convolution(scope *self, xg_convolution_attributes *numbers, xg_list *out_sizes);
void draw_colour_filter(scope *self, xg_convolution_attributes *numbers, xg_list *out_sizes);

#endif
