// Bytecode stores an operation's own attributes without their names, in alphabetical order. So
// each version of each operation needs its list. A name after '?' is optional.
#include "core/stablehlo/bytecode/decoder.h"

// clang-format off
#define NAMES(...) (const char *const[]){__VA_ARGS__, NULL}
#define ACCURACY NAMES("result_accuracy")
#define BATCH_NORM NAMES("epsilon", "feature_index")
#define CUSTOM_CALL "api_version", "backend_config", "call_target_name", "called_computations", \
  "has_side_effect", "operand_layouts", "output_operand_aliases", "result_layouts"

// An operation that is not listed has no attributes, and only a first version.
static const struct {
  const char *spellings;  // Each ends in a space.
  const char *const *properties;
} operations[] = {
  {"builtin.module ", NAMES("?sym_name")},
  {"vhlo.all_gather_v1 vhlo.all_gather_v2 ",
   NAMES("all_gather_dim", "channel_id", "replica_groups", "use_global_device_ids")},
  {"vhlo.all_reduce_v1 vhlo.all_reduce_v2 ",
   NAMES("channel_id", "replica_groups", "use_global_device_ids")},
  {"vhlo.all_to_all_v1 vhlo.all_to_all_v2 ",
   NAMES("channel_id", "concat_dimension", "replica_groups", "split_count", "split_dimension")},
  {"vhlo.batch_norm_grad_v1 vhlo.batch_norm_inference_v1 vhlo.batch_norm_training_v1 ", BATCH_NORM},
  {"vhlo.broadcast_in_dim_v1 vhlo.dynamic_broadcast_in_dim_v1 ", NAMES("broadcast_dimensions")},
  {"vhlo.broadcast_v1 ", NAMES("broadcast_sizes")},
  {"vhlo.call_v1 ", NAMES("callee")},
  {"vhlo.cbrt_v2 vhlo.cosine_v2 vhlo.exp2_v1 vhlo.exponential_v2 vhlo.exponential_minus_one_v2 "
   "vhlo.log_v2 vhlo.log2_v1 vhlo.log_plus_one_v2 vhlo.logistic_v2 vhlo.rsqrt_v2 vhlo.sine_v2 "
   "vhlo.sqrt_v2 vhlo.tan_v2 vhlo.tanh_v2 ", ACCURACY},
  {"vhlo.cholesky_v1 ", NAMES("lower")},
  {"vhlo.collective_broadcast_v1 ", NAMES("channel_id", "replica_groups")},
  {"vhlo.collective_broadcast_v2 ", NAMES("channel_id", "has_dynamic_root", "replica_groups")},
  {"vhlo.collective_permute_v1 ", NAMES("channel_id", "source_target_pairs")},
  {"vhlo.compare_v1 ", NAMES("compare_type", "comparison_direction")},
  {"vhlo.composite_v1 vhlo.composite_v2 ", NAMES("composite_attributes", "decomposition", "name")},
  {"vhlo.concatenate_v1 vhlo.get_dimension_size_v1 vhlo.set_dimension_size_v1 ", NAMES("dimension")},
  {"vhlo.constant_v1 sdy.constant ", NAMES("value")},
  {"vhlo.convolution_v1 ",
   NAMES("batch_group_count", "feature_group_count", "input_batch_dimension",
         "input_feature_dimension", "input_spatial_dimensions", "kernel_input_feature_dimension",
         "kernel_output_feature_dimension", "kernel_spatial_dimensions", "lhs_dilation",
         "output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions",
         "padding", "precision_config", "rhs_dilation", "window_reversal", "window_strides")},
  {"vhlo.custom_call_v1 vhlo.custom_call_v2 ", NAMES(CUSTOM_CALL)},
  {"vhlo.dot_general_v1 ",
   NAMES("lhs_batching_dimensions", "lhs_contracting_dimensions", "precision_config",
         "rhs_batching_dimensions", "rhs_contracting_dimensions")},
  {"vhlo.dot_general_v2 ",
   NAMES("accumulation_type", "allow_imprecise_accumulation", "lhs_batching_dimensions",
         "lhs_component_count", "lhs_contracting_dimensions", "lhs_precision_type",
         "num_primitive_operations", "precision_config", "rhs_batching_dimensions",
         "rhs_component_count", "rhs_contracting_dimensions", "rhs_precision_type")},
  {"vhlo.dot_v1 ", NAMES("precision_config")},
  {"vhlo.dynamic_slice_v1 ", NAMES("slice_sizes")},
  {"vhlo.fft_v1 ", NAMES("fft_length", "fft_type")},
  {"vhlo.func_v1 ", NAMES("arg_attrs", "function_type", "res_attrs", "sym_name", "sym_visibility")},
  {"vhlo.gather_v1 ",
   NAMES("collapsed_slice_dims", "index_vector_dim", "indices_are_sorted", "offset_dims",
         "slice_sizes", "start_index_map")},
  {"vhlo.gather_v2 ",
   NAMES("collapsed_slice_dims", "index_vector_dim", "indices_are_sorted", "offset_dims",
         "operand_batching_dims", "slice_sizes", "start_index_map", "start_indices_batching_dims")},
  {"vhlo.get_tuple_element_v1 ", NAMES("index")},
  {"vhlo.iota_v1 vhlo.dynamic_iota_v1 ", NAMES("iota_dimension")},
  {"vhlo.map_v1 vhlo.reduce_v1 vhlo.reverse_v1 ", NAMES("dimensions")},
  {"vhlo.pad_v1 ", NAMES("edge_padding_high", "edge_padding_low", "interior_padding")},
  {"vhlo.reduce_precision_v1 ", NAMES("exponent_bits", "mantissa_bits")},
  {"vhlo.reduce_scatter_v1 ",
   NAMES("channel_id", "replica_groups", "scatter_dimension", "use_global_device_ids")},
  {"vhlo.reduce_window_v1 ",
   NAMES("base_dilations", "padding", "window_dilations", "window_dimensions", "window_strides")},
  {"vhlo.rng_bit_generator_v1 ", NAMES("rng_algorithm")},
  {"vhlo.rng_v1 ", NAMES("rng_distribution")},
  {"vhlo.scatter_v1 ",
   NAMES("index_vector_dim", "indices_are_sorted", "inserted_window_dims",
         "scatter_dims_to_operand_dims", "unique_indices", "update_window_dims")},
  {"vhlo.scatter_v2 ",
   NAMES("index_vector_dim", "indices_are_sorted", "input_batching_dims", "inserted_window_dims",
         "scatter_dims_to_operand_dims", "scatter_indices_batching_dims", "unique_indices",
         "update_window_dims")},
  {"vhlo.select_and_scatter_v1 ", NAMES("padding", "window_dimensions", "window_strides")},
  {"vhlo.slice_v1 ", NAMES("limit_indices", "start_indices", "strides")},
  {"vhlo.sort_v1 ", NAMES("dimension", "is_stable")},
  {"vhlo.transpose_v1 ", NAMES("permutation")},
  {"vhlo.triangular_solve_v1 ", NAMES("left_side", "lower", "transpose_a", "unit_diagonal")},
  {"sdy.all_gather ", NAMES("gathering_axes", "out_sharding")},
  {"sdy.all_reduce sdy.all_slice sdy.all_to_all sdy.collective_permute sdy.reduce_scatter ",
   NAMES("out_sharding")},
  {"sdy.manual_computation ", NAMES("in_shardings", "manual_axes", "out_shardings")},
  {"sdy.mesh ", NAMES("mesh", "sym_name")},
  {"sdy.named_computation ", NAMES("?in_shardings", "name", "?out_shardings")},
  {"sdy.replicated_to_unreduced sdy.sharded_to_unreduced ", NAMES("axes", "out_sharding")},
  {"sdy.reshard sdy.sharding_constraint ", NAMES("sharding")},
  {"sdy.sharding_group ", NAMES("group_id")},
};
// clang-format on

static const char *const *find_properties(const char *word) {
  for (int i = 0; i < XG_LENGTH(operations); i++) {
    const char *spellings = operations[i].spellings, *found = strstr(spellings, word);
    if (found && (found == spellings || found[-1] == ' ')) return operations[i].properties;
  }
  return NULL;
}

// One of a version that is not known keeps its whole spelling, which no translation has.
xg_operation_kind xg_find_operation_kind(xg_arena *arena, const char *dialect, const char *name) {
  const char *spelling = xg_arena_printf(arena, "%.100s.%.100s", dialect, name);
  xg_operation_kind kind = {spelling, spelling,
                            find_properties(xg_arena_printf(arena, "%s ", spelling))};
  const char *own_name = strchr(spelling, '.') + 1, *version = strrchr(own_name, '_');
  if (strcmp(dialect, "builtin") == 0) kind.name = own_name;
  if (strcmp(dialect, "vhlo") == 0 && version && (kind.properties || strcmp(version, "_v1") == 0))
    kind.name = xg_span_copy(arena, (xg_span){own_name, (size_t)(version - own_name)});
  return kind;
}

void xg_decode_properties(xg_cursor *cursor, const xg_operation_kind *kind,
                          xg_mlir_attribute *attributes) {
  for (const char *const *name = kind->properties; name && *name; name++) {
    bool is_optional = **name == '?';
    xg_mlir_add(cursor->decoder->arena, attributes, *name + is_optional,
                is_optional ? xg_decode_optional_attribute(cursor) : xg_decode_attribute(cursor));
  }
}
