// What instructions carry besides operands. Names follow XLA's operation semantics.
// Attributes are immutable once built, so copies of an instruction share them.
#ifndef XG_CORE_IR_ATTRIBUTES_H
#define XG_CORE_IR_ATTRIBUTES_H

#include "core/ir/shape.h"

// An array's values, row-major whatever the shape's layout says. It does not own its data.
typedef struct {
  const xg_shape *shape;
  void *data;
} xg_literal;

typedef enum { XG_EQ, XG_NE, XG_LT, XG_LE, XG_GT, XG_GE } xg_direction;

typedef struct {
  xg_direction direction;
  bool total_order;  // For floats: -NaN < -Inf < -0 < +0 < +Inf < +NaN.
} xg_comparison;

typedef struct {
  int64_t start, limit, stride;
} xg_slice_dimension;

typedef struct {
  int64_t low, high, interior;
} xg_padding_dimension;

typedef struct {
  int64_t size, stride, padding_low, padding_high, base_dilation, window_dilation, reversed;
} xg_window_dimension;

// HIGHEST forbids rounding f32 operands to TF32. The parser maps dot algorithms onto these.
typedef enum { XG_PRECISION_DEFAULT, XG_PRECISION_HIGHEST } xg_precision;

typedef struct {
  xg_list lhs_batch, lhs_contracting, rhs_batch, rhs_contracting;
  xg_precision precision;
} xg_dot_attributes;

// One dimension of the left operand is cut into groups, whose sizes the third operand gives.
typedef struct {
  xg_dot_attributes dot;
  xg_list lhs_ragged, rhs_group;
} xg_ragged_dot_attributes;

typedef struct {
  const xg_window_dimension *window;  // One for each spatial dimension.
  xg_list input_spatial, kernel_spatial, output_spatial;
  int64_t input_batch, input_feature, kernel_input_feature, kernel_output_feature;
  int64_t output_batch, output_feature, feature_group_count, batch_group_count;
  xg_precision precision;
} xg_convolution_attributes;

// Gather and scatter mirror each other, so they share one description.
typedef struct {
  xg_list window_dimensions;     // offset_dims, update_window_dims
  xg_list collapsed_dimensions;  // collapsed_slice_dims, inserted_window_dims
  xg_list index_map;             // start_index_map, scatter_dims_to_operand_dims
  xg_list operand_batching;      // operand_batching_dims, input_batching_dims
  xg_list indices_batching;      // start_indices_batching_dims, scatter_indices_batching_dims
  xg_list slice_sizes;           // Gather only.
  int64_t index_vector_dimension;
  bool indices_are_sorted, unique_indices;
} xg_indexed_attributes;

typedef enum { XG_FFT, XG_IFFT, XG_RFFT, XG_IRFFT } xg_fft_type;
typedef enum { XG_NO_TRANSPOSE, XG_TRANSPOSE, XG_ADJOINT } xg_transposition;
typedef enum { XG_RNG_UNIFORM, XG_RNG_NORMAL } xg_rng_distribution;
typedef enum { XG_RNG_DEFAULT, XG_RNG_THREE_FRY, XG_RNG_PHILOX } xg_rng_algorithm;

// A scan takes inputs and then initial carries, and gives outputs and then final carries. So does
// its body, for one position along the dimension.
typedef struct {
  int carry_count;
  bool is_reverse, is_associative;
} xg_scan_attributes;

enum { XG_NO_CHANNEL = -1 };

typedef struct {
  // Of sizes [how many, how large]. NULL, in text `{}`, is one group of all. See devices.h.
  const struct xg_device_array *groups;
  int64_t channel_id;
  bool use_global_device_ids;
} xg_collective_attributes;

// What `result_accuracy` asks for: the best there is, or an error within one of three bounds.
typedef struct {
  bool is_highest;
  double absolute, relative;
  int64_t ulps;
} xg_accuracy;

// Also for cholesky, which has `lower` alone.
typedef struct {
  bool left_side, lower, unit_diagonal;
  xg_transposition transpose_a;
} xg_triangular_attributes;

typedef struct {
  const char *target;
  const char *backend_config;  // Unquoted; never NULL.
  // For each array of the result, the operand whose buffer it takes over, or -1. May be empty.
  xg_list aliases;
  bool has_side_effect;
  const xg_convolution_attributes *convolution;  // Where the call has a window and dim_labels.
} xg_custom_call_attributes;

// What a target has decided about a fusion. It is the first member of a struct of the target's own.
typedef struct xg_backend_config xg_backend_config;
// Appends members of a JSON object, each after a comma. Two that print alike must mean the same.
typedef void xg_config_printer(xg_text *text, const xg_backend_config *config);
struct xg_backend_config {
  xg_config_printer *print;
};

typedef struct {
  const char *family;  // Which of a target's emitters runs it. NULL in a module that was parsed.
  xg_list aliases;     // As for a custom call.
  const xg_backend_config *config;  // Or NULL.
} xg_fusion_attributes;

// The struct that a fusion's configuration begins. Its printer tells its type.
static inline const void *xg_config_of(const xg_fusion_attributes *fusion,
                                       xg_config_printer *print) {
  assert(fusion->config && fusion->config->print == print);
  (void)print;
  return fusion->config;
}

// Which factor of an add or subtract is a multiply that is not rounded on its own.
typedef enum { XG_CONTRACT_NEITHER, XG_CONTRACT_LEFT, XG_CONTRACT_RIGHT } xg_contraction;

typedef union {
  // parameter: its number. get-tuple-element: the index. while: the trip count, or -1.
  // rng-get-and-update-state: the delta.
  int64_t number;
  const xg_literal *literal;
  xg_comparison comparison;
  xg_contraction contraction;
  const xg_slice_dimension *slice;      // One for each dimension of the operand.
  const xg_padding_dimension *padding;  // Likewise.
  const xg_window_dimension *window;    // Likewise: reduce-window and select-and-scatter.
  const xg_dot_attributes *dot;
  const xg_ragged_dot_attributes *ragged_dot;
  const xg_convolution_attributes *convolution;
  const xg_indexed_attributes *indexed;
  const xg_custom_call_attributes *custom_call;
  const xg_fusion_attributes *fusion;
  const xg_accuracy *accuracy;  // See xg_takes_accuracy. NULL is the default.
  xg_triangular_attributes triangular;
  xg_scan_attributes scan;
  xg_collective_attributes collective;
  xg_fft_type fft_type;
  xg_rng_distribution rng_distribution;
  xg_rng_algorithm rng_algorithm;
  bool is_stable;  // sort
  bool largest;    // topk, whose k is the last dimension of its results
  float epsilon;   // batch-norm
  struct {
    int exponent_bits, mantissa_bits;
  } precision;  // reduce-precision
} xg_attributes;

#endif
