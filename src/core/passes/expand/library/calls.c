// Which custom calls are XLA's own, and the expansions of the simpler ones. Any other call is left
// for the host program to register.
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "core/literal/literal.h"
#include "core/passes/expand/library/library.h"

xg_status xg_check_call_arrays(const xg_library_call *site, int least, int most) {
  const xg_instruction *call = site->call;
  if (call->operand_count < least || call->operand_count > most)
    return xg_invalid("it has %d operands, but takes from %d to %d", call->operand_count, least,
                      most);
  for (int i = 0; i < call->operand_count; i++)
    if (!xg_is_array(call->operands[i]->shape)) return xg_invalid("operand %d is not an array", i);
  bool has_array = xg_result_count(call->shape) > 0 && xg_is_array(xg_result_shape(call->shape, 0));
  return has_array ? XG_OK : xg_invalid("its first result is not an array");
}

xg_status xg_read_configuration(const xg_library_call *site, const char *key,
                                const xg_json **out_part) {
  const char *text = site->call->attributes.custom_call->backend_config;
  *out_part = NULL;
  if (*text == '\0') return XG_OK;
  XG_TRY(xg_status_annotate(
      xg_json_parse(xg_arena_of(site->computation), text, strlen(text), out_part),
      "backend_config"));
  if (xg_json_member(*out_part, key)) *out_part = xg_json_member(*out_part, key);
  return XG_OK;
}

static double largest_finite(xg_type type) {
  double largest = 0;
  for (uint64_t bits = 0; bits < (uint64_t)1 << xg_type_bits(type); bits++) {
    double value = xg_float_decode(type, bits);
    if (isfinite(value) && value > largest) largest = value;
  }
  return largest;
}

xg_status xg_add_result(xg_library_call *site, xg_instruction *value) {
  xg_computation *computation = site->computation;
  int index = site->results.count;
  const xg_shape *declared = site->call->shape;
  if (index >= xg_result_count(declared) || !xg_is_array(xg_result_shape(declared, index)) ||
      !xg_same_dimensions(xg_result_shape(declared, index), value->shape))
    return xg_invalid("result %d should be %s", index,
                      xg_shape_string(xg_arena_of(computation), value->shape));
  xg_type from = xg_type_of(value), to = xg_result_shape(declared, index)->type;
  if (xg_is_float(from) && xg_is_integer(to))
    value = xg_build_unary(computation, XG_OPCODE_ROUND_NEAREST_EVEN, value);
  if (from == XG_F32 && xg_is_float(to) && xg_type_bits(to) <= 8) {
    xg_instruction *high = xg_build_like(computation, value, largest_finite(to));
    value = xg_build_clamp(computation, xg_build_unary(computation, XG_OPCODE_NEGATE, high), value,
                           high);
  }
  XG_PUSH(xg_arena_of(computation), &site->results, xg_build_convert(computation, value, to));
  return XG_OK;
}

xg_status xg_skip_result(xg_library_call *site) {
  const xg_shape *declared = site->call->shape;
  int index = site->results.count;
  if (index >= xg_result_count(declared) || !xg_is_array(xg_result_shape(declared, index)))
    return xg_invalid("result %d should be an array", index);
  return xg_add_result(site, xg_build_zeros(site->computation, xg_result_shape(declared, index)));
}

const char *xg_call_setting(const xg_library_call *site, const char *key) {
  const char *text = site->call->attributes.custom_call->backend_config;
  for (const char *found = strstr(text, key); found; found = strstr(found + 1, key)) {
    const char *after = found + strlen(key);
    size_t punctuation = strspn(after, "\": =");
    if (punctuation > 0 && (found == text || strchr("\"{, ", found[-1])))
      return after + punctuation;
  }
  return "";
}

bool xg_call_setting_is(const xg_library_call *site, const char *key, const char *value) {
  return strncmp(xg_call_setting(site, key), value, strlen(value)) == 0;
}

// Each scale stands for a block of neighbours along the last dimension.
static xg_status dequantize(xg_computation *computation, xg_instruction *values,
                            xg_instruction *scales, xg_instruction **out_values) {
  xg_arena *arena = xg_arena_of(computation);
  xg_list sizes = xg_sizes_of(values), blocks = xg_sizes_of(scales);
  int last = sizes.count - 1;
  if (sizes.count < 2 || sizes.count > 3 || blocks.count != sizes.count ||
      blocks.items[last] == 0 || sizes.items[last] % blocks.items[last] != 0 ||
      !xg_list_equal((xg_list){last, sizes.items}, (xg_list){last, blocks.items}))
    return xg_invalid("its scales do not cut its matrices into blocks");
  xg_list split =
      xg_list_concatenate(arena, blocks, XG_LIST(sizes.items[last] / blocks.items[last]));
  scales = xg_build_broadcast(computation, xg_build_convert(computation, scales, XG_F32), split,
                              xg_list_range(arena, 0, blocks.count));
  scales = xg_build_reshape(computation, scales, sizes);
  *out_values = xg_build_binary(computation, XG_OPCODE_MULTIPLY,
                                xg_build_convert(computation, values, XG_F32), scales);
  return XG_OK;
}

// Operands: two matrices, or stacks of them, that contract their last dimensions; then their
// scales.
static xg_status multiply_scaled_blocks(xg_library_call *site) {
  XG_TRY(xg_check_call_arrays(site, 4, 4));
  xg_instruction *const *operands = site->call->operands, *factors[2];
  for (int i = 0; i < 2; i++)
    XG_TRY(dequantize(site->computation, operands[i], operands[2 + i], &factors[i]));
  int rank = factors[0]->shape->rank;
  if (factors[1]->shape->rank != rank) return xg_invalid("its operands differ in rank");
  xg_list batch = xg_list_range(xg_arena_of(site->computation), 0, rank - 2),
          last = XG_LIST(rank - 1);
  return xg_add_result(
      site, xg_build_dot(site->computation, XG_F32, factors[0], factors[1],
                         (xg_dot_attributes){batch, last, batch, last, XG_PRECISION_DEFAULT}));
}

// A stable sort of the first `count` operands, each cut down to its result's length.
static xg_status sort_operands(xg_library_call *site, int count, int64_t dimension,
                               xg_computation *comparator) {
  xg_computation *computation = site->computation;
  const xg_instruction *call = site->call;
  const xg_shape *shape = count == 1 ? call->operands[0]->shape
                                     : xg_build_tuple(computation, count, call->operands)->shape;
  const xg_shape *result = xg_result_shape(call->shape, 0);
  for (int i = 0; i < count; i++)
    if (dimension < 0 || dimension >= result->rank ||
        call->operands[i]->shape->rank != result->rank)
      return xg_invalid("its operands and results do not have a common dimension to sort along");
  xg_instruction *sort = xg_append(computation, XG_OPCODE_SORT, shape, count, call->operands);
  sort->dimensions = xg_list_range(xg_arena_of(computation), dimension, dimension + 1);
  sort->attributes.is_stable = true;
  xg_set_called(xg_arena_of(computation), sort, 1, &comparator);
  for (int i = 0; i < count; i++)
    XG_TRY(
        xg_add_result(site, xg_build_slice_along(computation, xg_build_result(computation, sort, i),
                                                 dimension, 0, result->dimensions[dimension])));
  return XG_OK;
}

// CUB orders floats by their bits, but holds the two zeros equal.
static xg_status sort_by_radix(xg_library_call *site) {
  XG_TRY(xg_check_call_arrays(site, 1, 2));
  const xg_instruction *call = site->call;
  xg_computation *comparator = xg_computation_create(site->computation->module, "precedes");
  for (int i = 0; i < 2 * call->operand_count; i++)
    xg_build_parameter(comparator, xg_scalar_shape(xg_type_of(call->operands[i / 2])));
  xg_formula formula = xg_formula_like(comparator, comparator->parameters.items[0]);
  bool is_descending = xg_call_setting_is(site, "descending", "true"),
       is_float = xg_is_float(xg_type_of(formula.model));
  xg_formula_bind(&formula, "a", comparator->parameters.items[0]);
  xg_formula_bind(&formula, "b", comparator->parameters.items[1]);
  if (is_float) xg_formula_build(&formula, "a = a == 0 ? 0 : a; b = b == 0 ? 0 : b");
  comparator->root = xg_formula_build(&formula, is_descending ? "a > b" : "a < b");
  comparator->root->attributes.comparison.total_order = is_float;
  xg_list order = xg_physical_order(xg_arena_of(comparator), call->operands[0]->shape);
  return sort_operands(site, call->operand_count,
                       order.count > 0 ? order.items[order.count - 1] : -1, comparator);
}

// The exact answer is a valid approximation. Operands: the arrays, then as many initial values.
static xg_status approximate_top_k(xg_library_call *site) {
  XG_TRY(xg_check_call_arrays(site, 2, INT32_MAX));
  if (site->call->called_count != 1) return xg_invalid("it has no comparator");
  const char *dimension = xg_call_setting(site, "reduction_dim");
  return sort_operands(site, site->call->operand_count / 2,
                       *dimension ? strtoll(dimension, NULL, 10) : -1, site->call->called[0]);
}

static xg_status find_top_k(xg_library_call *site) {
  XG_TRY(xg_check_call_arrays(site, 1, 1));
  xg_instruction *rows = site->call->operands[0];
  const xg_shape *result = xg_result_shape(site->call->shape, 0);
  if (rows->shape->rank == 0 || result->rank == 0)
    return xg_invalid("it needs rows to select from");
  xg_instruction *top =
      xg_build_top_k(site->computation, rows, result->dimensions[result->rank - 1], true);
  XG_TRY(xg_add_result(site, xg_build_get_tuple_element(site->computation, top, 0)));
  return xg_add_result(site, xg_build_get_tuple_element(site->computation, top, 1));
}

// Operands: the two words of the key, and then those of the counter.
static xg_status apply_threefry(xg_library_call *site) {
  XG_TRY(xg_check_call_arrays(site, 4, 4));
  xg_instruction *const *operands = site->call->operands, *words[2];
  for (int i = 0; i < 4; i++)
    if (xg_type_of(operands[i]) != XG_U32 ||
        !xg_same_dimensions(operands[i]->shape, operands[0]->shape))
      return xg_invalid("it takes four u32 arrays of one shape");
  xg_build_threefry(site->computation, operands, words);
  XG_TRY(xg_add_result(site, words[0]));
  return xg_add_result(site, words[1]);
}

static xg_status apply_function(xg_library_call *site,
                                xg_instruction *(*build)(xg_computation *, xg_instruction *)) {
  XG_TRY(xg_check_call_arrays(site, 1, 1));
  xg_computation *computation = site->computation;
  xg_type type = xg_type_of(site->call->operands[0]);
  if (!xg_is_float(type)) return xg_invalid("it takes floats");
  xg_instruction *wide =
      xg_build_convert(computation, site->call->operands[0], xg_working_type(type));
  return xg_add_result(site, xg_build_convert(computation, build(computation, wide), type));
}

static xg_status apply_log_gamma(xg_library_call *site) {
  return apply_function(site, xg_build_log_gamma);
}
static xg_status apply_digamma(xg_library_call *site) {
  return apply_function(site, xg_build_digamma);
}

// Annotations about devices, memories and layouts.
static xg_status pass_through(xg_library_call *site) {
  xg_computation *computation = site->computation;
  const xg_instruction *call = site->call;
  xg_instruction *value =
      call->operand_count == 1 && xg_shape_equal(call->operands[0]->shape, call->shape)
          ? call->operands[0]
          : xg_build_tuple(computation, call->operand_count, call->operands);
  if (!xg_shape_equal(value->shape, call->shape))
    return xg_unsupported(
        "it changes a shape, so the module is for several devices; export it for one");
  for (int i = 0; i < xg_result_count(call->shape); i++)
    XG_PUSH(xg_arena_of(computation), &site->results, xg_build_result(computation, value, i));
  return XG_OK;
}

static xg_status leave_undefined(xg_library_call *site) {
  (void)site;
  return XG_OK;
}

static xg_status refuse(xg_library_call *site) {
  (void)site;
  return xg_unsupported(
      "this call of XLA:GPU's is not supported; use the module from before XLA optimized it");
}

// Names are shell patterns. The first match counts.
static const struct {
  const char *target;
  xg_library_expander *expand;
} known_calls[] = {
    {"__cublas$gemm", xg_expand_matmul_call},
    {"__cublas$lt$matmul", xg_expand_matmul_call},
    {"__cublas$lt$matmul$f8", xg_expand_matmul_call},
    {"__op$block_scaled_dot", multiply_scaled_blocks},
    {"__cublas$triangularSolve", xg_expand_triangular_call},
    {"lapack_?trsm_ffi", xg_expand_triangular_call},
    {"__cusolver$cholesky", xg_expand_cholesky_call},
    {"cusolver_potrf_ffi", xg_expand_cholesky_call},
    {"lapack_?potrf_ffi", xg_expand_cholesky_call},
    {"cusolver_getrf_ffi", xg_expand_lu_call},
    {"lapack_?getrf_ffi", xg_expand_lu_call},
    {"cu_lu_pivots_to_permutation", xg_expand_permutation_call},
    {"cusolver_geqrf_ffi", xg_expand_qr_call},
    {"lapack_?geqrf_ffi", xg_expand_qr_call},
    {"Qr", xg_expand_qr_call},
    {"ProductOfElementaryHouseholderReflectors", xg_expand_q_call},
    {"cusolver_orgqr_ffi", xg_expand_q_call},
    {"lapack_[sd]orgqr_ffi", xg_expand_q_call},
    {"lapack_[cz]ungqr_ffi", xg_expand_q_call},
    {"cusolver_ormqr_ffi", xg_expand_q_product_call},
    {"lapack_[sd]ormqr_ffi", xg_expand_q_product_call},
    {"lapack_[cz]unmqr_ffi", xg_expand_q_product_call},
    {"cusolver_sytrd_ffi", xg_expand_tridiagonal_form_call},
    {"lapack_[sd]sytrd_ffi", xg_expand_tridiagonal_form_call},
    {"lapack_[cz]hetrd_ffi", xg_expand_tridiagonal_form_call},
    {"cusparse_gtsv2_ffi", xg_expand_tridiagonal_solve_call},
    {"lapack_?gtsv_ffi", xg_expand_tridiagonal_solve_call},
    {"cu_tridiagonal_solve_perturbed", xg_expand_tridiagonal_solve_call},
    {"tridiagonal_solve_perturbed_ffi", xg_expand_tridiagonal_solve_call},
    {"cu_cholesky_update_ffi", xg_expand_cholesky_update_call},
    {"cusolver_syrk_ffi", xg_expand_symmetric_product_call},
    {"Eigh", xg_expand_eigensystem_call},
    {"cusolver_syevd_ffi", xg_expand_eigensystem_call},
    {"lapack_[sd]syevd_ffi", xg_expand_eigensystem_call},
    {"lapack_[cz]heevd_ffi", xg_expand_eigensystem_call},
    {"cusolver_gesvd_ffi", xg_expand_svd_call},
    {"cusolver_gesvd[jp]_ffi", xg_expand_jacobi_svd_call},
    {"lapack_?ges[dv]d_ffi", xg_expand_svd_call},
    {"lapack_?geev_ffi", xg_expand_eig_call},
    {"cuhybrid_eig_*", xg_expand_eig_call},
    {"cusolver_geev_ffi", xg_expand_packed_eig_call},
    {"lapack_?gees_ffi", xg_expand_schur_call},
    {"lapack_?gehrd_ffi", xg_expand_hessenberg_call},
    {"lapack_?geqp3_ffi", xg_expand_pivoted_qr_call},
    {"cuhybrid_geqp3", xg_expand_pivoted_qr_call},
    {"__cudnn$convForward", xg_expand_forward_convolution_call},
    {"__cudnn$convBiasActivationForward", xg_expand_forward_convolution_call},
    {"__cudnn$convBackwardInput", xg_expand_input_gradient_call},
    {"__cudnn$convBackwardFilter", xg_expand_filter_gradient_call},
    {"__cudnn$fmha*", xg_expand_attention_call},
    {"__cub$DeviceRadixSort*", sort_by_radix},
    {"xla.gpu.ext.cub_sort_*", sort_by_radix},
    {"TopK", find_top_k},
    {"__gpu$TopK", find_top_k},
    {"ApproxTopK", approximate_top_k},
    {"cu_threefry2x32_ffi", apply_threefry},
    {"cu_lgamma_ffi", apply_log_gamma},
    {"cpu_lgamma_ffi", apply_log_gamma},
    {"cu_digamma_ffi", apply_digamma},
    {"cpu_digamma_ffi", apply_digamma},
    {"Sharding", pass_through},
    {"SPMDFullToShardShape", pass_through},
    {"SPMDShardToFullShape", pass_through},
    {"xla.sdy.ShardingGroup", leave_undefined},
    {"xla.sdy.*", pass_through},
    {"LayoutConstraint", pass_through},
    {"annotate_device_placement", pass_through},
    {"MoveToDevice", pass_through},
    {"MoveToHost", pass_through},
    {"AllocateBuffer", leave_undefined},
    {"NopReturnToken", leave_undefined},
    {"dce_sink", leave_undefined},
    {"__cublas$*", refuse},
    {"__cudnn$*", refuse},
    {"__gpu$*", refuse},
};

xg_library_expander *xg_find_library_expander(const xg_instruction *instruction) {
  if (instruction->opcode != XG_OPCODE_CUSTOM_CALL) return NULL;
  for (int i = 0; i < XG_LENGTH(known_calls); i++)
    if (fnmatch(known_calls[i].target, instruction->attributes.custom_call->target, 0) == 0)
      return known_calls[i].expand;
  return NULL;
}
