// cuDNN's fused attention, as JAX calls it, in the plain form that a target may fuse again.
//
//   forward:   q, k, v, [bias], [lengths of q, of k]                        -> out, [logsumexp]
//   backward:  q, k, v, logsumexp, dout, [bias], out, [lengths of q, of k]  -> dq, dk, dv, [dbias]
//
// Results are [batch, heads, positions, width]. Operands are too, or have their heads third. Here
// the heads of the queries are split into those of the keys and a group that shares each.
#include <math.h>
#include <string.h>

#include "core/passes/expand/library/library.h"

enum { BATCH, HEADS, GROUP, QUERIES, KEYS };  // Of the scores.

// Finite, so that a row with no key has no NaN, and far below the masks that JAX puts in a bias.
static const double masked_score = -1e30;

typedef struct {
  xg_computation *computation;
  xg_arena *arena;
  bool is_backward, has_heads_third, is_causal;
  double scale;
  int64_t window;  // A query sees so many keys, its own position included. Zero means all.
  int64_t sizes[KEYS + 1];
  xg_instruction *queries, *keys, *values, *bias, *query_lengths, *key_lengths;
  xg_instruction *logsumexp, *cotangent, *out;
} attention;

static xg_list sizes_up_to(const attention *self, int last) {
  return xg_list_gather(self->arena, self->sizes, xg_list_range(self->arena, 0, last + 1));
}

static xg_status refuse_variants(const xg_instruction *call, const xg_json *settings) {
  const char *target = call->attributes.custom_call->target, *variant = NULL;
  if (strstr(target, "Dropout") || xg_json_number(xg_json_member(settings, "dropout_rate"), 0) > 0)
    variant = "dropout, whose mask only cuDNN knows";
  if (strstr(target, "F8")) variant = "f8 operands";
  if (xg_json_integer(xg_json_member(settings, "max_seg_per_batch"), 1) > 1)
    variant = "packed sequences";
  if (xg_json_boolean(xg_json_member(settings, "is_paged_attention"), false))
    variant = "a paged cache";
  if (call->called_count > 0) variant = "a score_mod";
  if (!variant) return XG_OK;
  return xg_unsupported("cuDNN's attention is not supported with %s", variant);
}

static xg_status read_settings(attention *self, const xg_library_call *site, bool *out_is_padded) {
  const xg_json *settings;
  XG_TRY(xg_read_configuration(site, "cudnn_fmha_backend_config", &settings));
  XG_TRY(refuse_variants(site->call, settings));
  const char *mask = xg_json_string(xg_json_member(settings, "mask_type"), "NO_MASK");
  self->is_causal = strcmp(mask, "CAUSAL") == 0 || strcmp(mask, "PADDING_CAUSAL") == 0;
  *out_is_padded = strcmp(mask, "PADDING") == 0 || strcmp(mask, "PADDING_CAUSAL") == 0;
  if (!self->is_causal && !*out_is_padded && strcmp(mask, "NO_MASK") != 0)
    return xg_unsupported("cuDNN's attention is not supported with the mask '%.40s'", mask);
  self->scale = xg_json_number(xg_json_member(settings, "fmha_scale"), 1);
  self->window = xg_json_integer(xg_json_member(settings, "sliding_window_length"), 0);
  self->is_causal |= self->window > 0;  // JAX asks for a window that ends at the query this way.
  const xg_json *product =
      xg_json_member(settings, self->is_backward ? "bmm2_grad_gemm2_dot_dimension_numbers"
                                                 : "bmm1_dot_dimension_numbers");
  const xg_json *batch = xg_json_member(product, "lhs_batch_dimensions");
  self->has_heads_third = xg_json_count(batch) == 2 && xg_json_integer(&batch->items[1], 1) == 2;
  return XG_OK;
}

static xg_status sort_operands(attention *self, const xg_library_call *site, bool is_padded) {
  bool has_bias = strstr(site->call->attributes.custom_call->target, "Bias") != NULL;
  const struct {
    xg_instruction **place;
    bool is_present;
    int rank;
  } operands[] = {{&self->queries, true, 4},
                  {&self->keys, true, 4},
                  {&self->values, true, 4},
                  {&self->logsumexp, self->is_backward, 3},
                  {&self->cotangent, self->is_backward, 4},
                  {&self->bias, has_bias, 4},
                  {&self->out, self->is_backward, 4},
                  {&self->query_lengths, is_padded, 1},
                  {&self->key_lengths, is_padded, 1}};
  int count = 0;
  for (int i = 0; i < XG_LENGTH(operands); i++) count += operands[i].is_present;
  XG_TRY(xg_check_call_arrays(site, count, count));
  for (int i = 0, position = 0; i < XG_LENGTH(operands); i++) {
    if (!operands[i].is_present) continue;
    const xg_shape *shape = (*operands[i].place = site->call->operands[position])->shape;
    if (shape->rank != operands[i].rank ||
        !(shape->rank == 1 ? xg_is_integer(shape->type) : xg_is_float(shape->type)))
      return xg_invalid("operand %d should have %d dimensions, of %s", position, operands[i].rank,
                        operands[i].rank == 1 ? "integers" : "floats");
    position++;
  }
  return XG_OK;
}

// Takes [batch, heads, queries, ...] to [batch, heads of keys, group, queries, ...].
static xg_status split_heads(const attention *self, const char *name, xg_instruction **array) {
  xg_list sizes = xg_sizes_of(*array);
  if (sizes.items[0] != self->sizes[BATCH] || sizes.items[2] != self->sizes[QUERIES] ||
      sizes.items[1] != self->sizes[HEADS] * self->sizes[GROUP])
    return xg_invalid("the sizes of its %s do not fit those of its keys and queries", name);
  xg_list rest = {sizes.count - 3, sizes.items + 3};
  *array = xg_build_reshape(self->computation, *array,
                            xg_list_concatenate(self->arena, sizes_up_to(self, QUERIES), rest));
  return XG_OK;
}

static xg_instruction *join_heads(const attention *self, xg_instruction *array) {
  xg_list sizes = xg_sizes_of(array), rest = {sizes.count - QUERIES, sizes.items + QUERIES};
  xg_list first = XG_LIST(sizes.items[BATCH], sizes.items[HEADS] * sizes.items[GROUP]);
  return xg_build_reshape(self->computation, array, xg_list_concatenate(self->arena, first, rest));
}

static xg_status arrange_operands(attention *self) {
  xg_instruction **matrices[] = {&self->queries, &self->keys, &self->values, &self->cotangent,
                                 &self->out};
  for (int i = 0; i < XG_LENGTH(matrices) && self->has_heads_third; i++)
    if (*matrices[i])
      *matrices[i] = xg_build_transpose(self->computation, *matrices[i], XG_LIST(0, 2, 1, 3));
  const int64_t *queries = self->queries->shape->dimensions, *keys = self->keys->shape->dimensions;
  const int64_t sizes[] = {keys[0], keys[1], queries[1] / xg_max(keys[1], 1), queries[2], keys[2]};
  memcpy(self->sizes, sizes, sizeof sizes);
  XG_TRY(split_heads(self, "queries", &self->queries));
  if (!self->is_backward) return XG_OK;
  XG_TRY(split_heads(self, "logsumexp", &self->logsumexp));
  XG_TRY(split_heads(self, "cotangent", &self->cotangent));
  return split_heads(self, "forward result", &self->out);
}

// The dimensions of the scores that a bias varies along. It has a size of one in the others.
static xg_status find_bias_dimensions(const attention *self, xg_list *out_dimensions) {
  const xg_list meanings[] = {XG_LIST(BATCH), XG_LIST(HEADS, GROUP), XG_LIST(QUERIES),
                              XG_LIST(KEYS)};
  *out_dimensions = (xg_list){0};
  for (int i = 0; i < XG_LENGTH(meanings) && self->bias; i++) {
    int64_t size = self->bias->shape->dimensions[i];
    if (size == 1) continue;
    if (size != xg_list_product(xg_list_gather(self->arena, self->sizes, meanings[i])))
      return xg_invalid("its bias does not fit its scores");
    *out_dimensions = xg_list_concatenate(self->arena, *out_dimensions, meanings[i]);
  }
  return XG_OK;
}

static xg_instruction *over_keys(const attention *self, xg_instruction *for_each_query) {
  return xg_build_broadcast(self->computation, for_each_query, sizes_up_to(self, KEYS),
                            xg_list_range(self->arena, 0, KEYS));
}

// Whether a position is within its sequence, in an array with the scores' leading dimensions.
static xg_instruction *is_within(const attention *self, xg_instruction *lengths, xg_list sizes,
                                 int dimension) {
  xg_computation *computation = self->computation;
  xg_instruction *limits = xg_build_broadcast(
      computation, xg_build_convert(computation, lengths, XG_S32), sizes, XG_LIST(BATCH));
  return xg_build_compare(computation, XG_LT, xg_build_iota(computation, XG_S32, sizes, dimension),
                          limits);
}

static xg_instruction *both(const attention *self, xg_instruction *left, xg_instruction *right) {
  return left ? xg_build_binary(self->computation, XG_OPCODE_AND, left, right) : right;
}

// NULL if each query sees all keys.
static xg_instruction *find_visible_keys(const attention *self) {
  xg_computation *computation = self->computation;
  xg_list sizes = sizes_up_to(self, KEYS);
  xg_instruction *is_visible = NULL;
  if (self->is_causal) {
    xg_instruction *query = xg_build_iota(computation, XG_S32, sizes, QUERIES);
    xg_formula formula = xg_formula_like(computation, query);
    xg_formula_bind(&formula, "query", query);
    xg_formula_bind(&formula, "key", xg_build_iota(computation, XG_S32, sizes, KEYS));
    xg_formula_bind_number(&formula, "window", (double)xg_clamp(self->window, 0, INT32_MAX));
    is_visible = xg_formula_build(&formula, "query >= key");
    if (self->window > 0)
      is_visible = both(self, is_visible, xg_formula_build(&formula, "query - key < window"));
  }
  if (!self->key_lengths) return is_visible;
  return both(self, is_visible, is_within(self, self->key_lengths, sizes, KEYS));
}

static xg_instruction *keep_or_fill(const attention *self, xg_instruction *keeps,
                                    xg_instruction *array, double filling) {
  if (!keeps) return array;
  return xg_build_select(self->computation, keeps, array,
                         xg_build_like(self->computation, array, filling));
}

static xg_instruction *multiply(const attention *self, xg_instruction *left, xg_list left_depth,
                                xg_instruction *right, xg_list right_depth) {
  xg_list batch = XG_LIST(BATCH, HEADS);
  return xg_build_dot(
      self->computation, XG_F32, xg_build_convert(self->computation, left, xg_type_of(right)),
      right, (xg_dot_attributes){batch, left_depth, batch, right_depth, XG_PRECISION_DEFAULT});
}

static xg_instruction *scaled(const attention *self, xg_instruction *scores) {
  return xg_build_binary(self->computation, XG_OPCODE_MULTIPLY, scores,
                         xg_build_like(self->computation, scores, self->scale));
}

static xg_instruction *build_scores(const attention *self, xg_list bias_dimensions) {
  xg_computation *computation = self->computation;
  xg_instruction *scores =
      scaled(self, multiply(self, self->queries, XG_LIST(4), self->keys, XG_LIST(3)));
  if (self->bias) {
    xg_instruction *bias = xg_build_reshape(
        computation, self->bias, xg_list_gather(self->arena, self->sizes, bias_dimensions));
    bias = xg_build_broadcast(computation, xg_build_convert(computation, bias, XG_F32),
                              xg_sizes_of(scores), bias_dimensions);
    scores = xg_build_binary(computation, XG_OPCODE_ADD, scores, bias);
  }
  return keep_or_fill(self, find_visible_keys(self), scores, masked_score);
}

static xg_instruction *exponential_below(const attention *self, xg_instruction *scores,
                                         xg_instruction *for_each_query) {
  xg_instruction *difference = xg_build_binary(self->computation, XG_OPCODE_SUBTRACT, scores,
                                               over_keys(self, for_each_query));
  return xg_build_unary(self->computation, XG_OPCODE_EXPONENTIAL, difference);
}

// A query that is padding, or sees nothing else, gives zeros.
static xg_instruction *clear_padding(const attention *self, xg_instruction *out,
                                     xg_instruction *maximum) {
  xg_computation *computation = self->computation;
  if (!self->query_lengths) return out;
  xg_instruction *sees_keys = xg_build_compare(computation, XG_NE, maximum,
                                               xg_build_like(computation, maximum, masked_score));
  xg_instruction *counts =
      both(self, sees_keys, is_within(self, self->query_lengths, xg_sizes_of(maximum), QUERIES));
  counts = xg_build_broadcast(computation, counts, xg_sizes_of(out),
                              xg_list_range(self->arena, 0, KEYS));
  return keep_or_fill(self, counts, out, 0);
}

static xg_status expand_forward(const attention *self, xg_library_call *site,
                                xg_instruction *scores) {
  xg_computation *computation = self->computation;
  xg_instruction *lowest = xg_build_scalar(computation, XG_F32, -INFINITY);
  xg_instruction *maximum =
      xg_build_reduce(computation, XG_OPERANDS(scores, lowest), XG_LIST(KEYS),
                      xg_build_combiner(computation->module, XG_OPCODE_MAXIMUM, XG_F32));
  xg_instruction *weights = exponential_below(self, scores, maximum);
  xg_instruction *sum = xg_build_sum(computation, weights, XG_LIST(KEYS));
  weights = xg_build_binary(computation, XG_OPCODE_DIVIDE, weights, over_keys(self, sum));
  xg_instruction *out = multiply(self, weights, XG_LIST(KEYS), self->values, XG_LIST(2));
  out = xg_build_convert(computation, out, xg_type_of(self->values));
  XG_TRY(xg_add_result(site, join_heads(self, clear_padding(self, out, maximum))));
  if (xg_result_count(site->call->shape) <= 2) return XG_OK;
  xg_instruction *logsumexp = xg_build_binary(computation, XG_OPCODE_ADD, maximum,
                                              xg_build_unary(computation, XG_OPCODE_LOG, sum));
  return xg_add_result(site, join_heads(self, logsumexp));
}

// For each query, the sum of its weights times their gradients, as Dao et al. take it.
static xg_instruction *sum_weighted_gradients(const attention *self) {
  xg_computation *computation = self->computation;
  xg_instruction *out = xg_build_convert(computation, self->out, XG_F32);
  xg_instruction *terms = xg_build_binary(computation, XG_OPCODE_MULTIPLY, out,
                                          xg_build_convert(computation, self->cotangent, XG_F32));
  return xg_build_sum(computation, terms, XG_LIST(4));
}

// The value itself, but ordered after another. dv needs only the logsumexp, and dk the sums too; a
// target can share their scores more easily if it sees that neither may come before the other.
static xg_instruction *after(const attention *self, xg_instruction *first, xg_instruction *value) {
  xg_formula formula = xg_formula_like(self->computation, first);
  xg_formula_bind(&formula, "first", first);
  xg_formula_bind(&formula, "value", xg_build_convert(self->computation, value, XG_F32));
  return xg_formula_build(&formula, "first < -inf ? first : value");
}

static xg_status expand_backward(const attention *self, xg_library_call *site,
                                 xg_instruction *scores, xg_list bias_dimensions) {
  xg_computation *computation = self->computation;
  xg_instruction *sums = sum_weighted_gradients(self);
  xg_instruction *weights = exponential_below(self, scores, after(self, sums, self->logsumexp));
  if (self->query_lengths) {
    xg_instruction *counts = find_visible_keys(self);
    counts = both(self, counts, is_within(self, self->query_lengths, xg_sizes_of(scores), QUERIES));
    weights = keep_or_fill(self, counts, weights, 0);
  }
  xg_instruction *slopes = multiply(self, self->cotangent, XG_LIST(4), self->values, XG_LIST(3));
  slopes = xg_build_binary(computation, XG_OPCODE_SUBTRACT, slopes, over_keys(self, sums));
  slopes = xg_build_binary(computation, XG_OPCODE_MULTIPLY, slopes, weights);
  xg_instruction *of_product = scaled(self, slopes);
  xg_list queries = XG_LIST(GROUP, QUERIES);
  XG_TRY(xg_add_result(
      site, join_heads(self, multiply(self, of_product, XG_LIST(KEYS), self->keys, XG_LIST(2)))));
  XG_TRY(xg_add_result(site, multiply(self, of_product, queries, self->queries, queries)));
  XG_TRY(xg_add_result(site, multiply(self, weights, queries, self->cotangent, queries)));
  if (!self->bias || xg_result_count(site->call->shape) <= 4) return XG_OK;
  xg_instruction *of_bias =
      xg_build_sum(computation, slopes, xg_list_complement(self->arena, bias_dimensions, KEYS + 1));
  return xg_add_result(site, xg_build_reshape(computation, of_bias, xg_sizes_of(self->bias)));
}

xg_status xg_expand_attention_call(xg_library_call *site) {
  const char *target = site->call->attributes.custom_call->target;
  attention self = {site->computation, xg_arena_of(site->computation),
                    .is_backward = strstr(target, "Backward") != NULL};
  bool is_padded = false;
  xg_list bias_dimensions;
  XG_TRY(read_settings(&self, site, &is_padded));
  XG_TRY(sort_operands(&self, site, is_padded));
  XG_TRY(arrange_operands(&self));
  XG_TRY(find_bias_dimensions(&self, &bias_dimensions));
  xg_instruction *scores = build_scores(&self, bias_dimensions);
  return self.is_backward ? expand_backward(&self, site, scores, bias_dimensions)
                          : expand_forward(&self, site, scores);
}
