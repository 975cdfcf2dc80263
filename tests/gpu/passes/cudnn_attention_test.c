// cuDNN's attention calls, against the formulas of its manual, and as fused launches.
#include <math.h>

#include "core/literal/literal.h"
#include "core/passes/pass.h"
#include "support/run.h"
#include "support/test.h"

enum { BATCH = 2, HEADS = 4, GROUP = 2, WIDTH = 16 };
static const double scale = 0.75;
static const int query_lengths[BATCH] = {4, 6}, key_lengths[BATCH] = {6, 2};

typedef struct {
  const char *mask;
  bool is_causal, is_padded, has_bias, has_heads_third;
  int window;
} variant;

static const variant variants[] = {
    {"NO_MASK", .has_heads_third = true},
    {"CAUSAL", .is_causal = true, .has_bias = true},
    {"NO_MASK", .is_causal = true, .window = 3},
    {"PADDING", .is_padded = true, .has_bias = true, .has_heads_third = true},
    {"PADDING_CAUSAL", .is_causal = true, .is_padded = true, .window = 2},
};

#define FORMAT(...) xg_arena_printf(&test_arena, __VA_ARGS__)

static const char *call(variant form, bool is_backward, const char *operands) {
  return FORMAT(
      "custom-call(%s%s), custom_call_target=\"__cudnn$fmha%sSoftmax%s\", "
      "backend_config={\"cudnn_fmha_backend_config\":{\"fmha_scale\":%g,\"mask_type\":\"%s\","
      "\"sliding_window_length\":%d,\"%s_dot_dimension_numbers\":"
      "{\"lhs_batch_dimensions\":[\"0\",\"%d\"]}}}",
      operands, form.is_padded ? ", query_lengths, key_lengths" : "",
      form.has_bias ? "ScaleBias" : "", is_backward ? "Backward" : "", scale, form.mask,
      form.window, is_backward ? "bmm2_grad_gemm2" : "bmm1", 1 + form.has_heads_third);
}

static const char *as_operand(variant form, const char *name) {
  return FORMAT("%st = transpose(%s), dimensions={0,%s,3}\n", name, name,
                form.has_heads_third ? "2,1" : "1,2");
}

// Parameters are q, k, v, dout and the bias. Results are out, dq, dk, dv, and perhaps dbias.
static const char *text_of(variant form, const char *type, int length, bool has_bias_gradient) {
  const char *many = FORMAT("%s[%d,%d,%d,%d]", type, BATCH, HEADS, length, WIDTH);
  const char *few = FORMAT("%s[%d,%d,%d,%d]", type, BATCH, HEADS / GROUP, length, WIDTH);
  const char *bias = FORMAT("%s[1,%d,%d,%d]", type, HEADS, length, length);
  const char *text = FORMAT(
      "q = %s parameter(0)\n k = %s parameter(1)\n v = %s parameter(2)\n dout = %s parameter(3)\n"
      "bias = %s parameter(4)\n"
      "query_lengths = s32[2] constant({%d, %d})\n key_lengths = s32[2] constant({%d, %d})\n"
      "%s%s%s%s",
      many, few, few, many, bias, query_lengths[0], query_lengths[1], key_lengths[0],
      key_lengths[1], as_operand(form, "q"), as_operand(form, "k"), as_operand(form, "v"),
      as_operand(form, "dout"));
  text = FORMAT(
      "%s forward = (%s, f32[%d,%d,%d], u8[0]) %s\n"
      "out = get-tuple-element(forward), index=0\n logs = get-tuple-element(forward), index=1\n%s",
      text, many, BATCH, HEADS, length,
      call(form, false, form.has_bias ? "qt, kt, vt, bias" : "qt, kt, vt"),
      as_operand(form, "out"));
  return FORMAT(
      "%s backward = (%s, %s, %s, %s%su8[0]) %s\n dq = get-tuple-element(backward), index=0\n"
      "dk = get-tuple-element(backward), index=1\n dv = get-tuple-element(backward), index=2\n"
      "last = get-tuple-element(backward), index=3\n all = tuple(out, dq, dk, dv%s)",
      text, many, few, few, has_bias_gradient ? bias : "", has_bias_gradient ? ", " : "",
      call(form, true,
           form.has_bias ? "qt, kt, vt, logs, doutt, bias, outt" : "qt, kt, vt, logs, doutt, outt"),
      has_bias_gradient ? ", last" : "");
}

enum { LENGTH = 6, Q = 0, K, V, DOUT, BIAS };

static bool sees(variant form, int batch, int query, int key) {
  if (form.is_padded && (query >= query_lengths[batch] || key >= key_lengths[batch])) return false;
  return !form.is_causal || (key <= query && (form.window == 0 || query - key < form.window));
}

// One query's part of the loss, which is the inner product of `out` and `dout`.
static double loss_of_query(variant form, const xg_literal *arguments, int head, int query) {
  int64_t row = (int64_t)head * LENGTH + query;
  double sum = 0, weighted = 0;
  for (int key = 0; key < LENGTH; key++) {
    if (!sees(form, head / HEADS, query, key)) continue;
    int64_t column = (int64_t)(head / GROUP) * LENGTH + key;
    double score = 0, gain = 0;
    for (int i = 0; i < WIDTH; i++) {
      score += scale * xg_literal_get_double(&arguments[Q], row * WIDTH + i) *
               xg_literal_get_double(&arguments[K], column * WIDTH + i);
      gain += xg_literal_get_double(&arguments[DOUT], row * WIDTH + i) *
              xg_literal_get_double(&arguments[V], column * WIDTH + i);
    }
    if (form.has_bias)
      score +=
          xg_literal_get_double(&arguments[BIAS], (head % HEADS * LENGTH + query) * LENGTH + key);
    sum += exp(score);
    weighted += exp(score) * gain;
  }
  return sum > 0 ? weighted / sum : 0;
}

static double loss_with(variant form, xg_literal *arguments, int argument, int64_t offset,
                        double change) {
  double old = xg_literal_get_double(&arguments[argument], offset), loss = 0;
  xg_literal_set_double(&arguments[argument], offset, old + change);
  for (int i = 0; i < BATCH * HEADS * LENGTH; i++)
    loss += loss_of_query(form, arguments, i / LENGTH, i % LENGTH);
  xg_literal_set_double(&arguments[argument], offset, old);
  return loss;
}

// Every result is the loss's derivative by one argument; `out` is that by `dout`.
START_TEST(results_are_the_derivatives_of_attention) {
  static const int argument_of_result[] = {DOUT, Q, K, V, BIAS};
  const double step = 0x1p-7;
  variant form = variants[_i];
  xg_module *module = parse_text(text_of(form, "f32", LENGTH, form.has_bias));
  xg_literal_vector arguments = random_arguments(module, 1);
  for (int i = 0; i < arguments.count; i++)
    for (int64_t j = 0; j < xg_element_count(arguments.items[i].shape); j++)
      xg_literal_set_double(&arguments.items[i], j, sin((double)(j * j % 1009 + i)));
  xg_literal_vector results = evaluate_module(module, arguments);
  for (int i = 0; i < results.count; i++) {
    for (int64_t j = 0; j < xg_element_count(results.items[i].shape); j += 13) {
      double rise = loss_with(form, arguments.items, argument_of_result[i], j, step) -
                    loss_with(form, arguments.items, argument_of_result[i], j, -step);
      ck_assert_double_eq_tol(xg_literal_get_double(&results.items[i], j), rise / (2 * step), 1e-3);
    }
  }
}
END_TEST

START_TEST(calls_become_three_launches) {
  const char *text = text_of(variants[_i], "bf16", 40, false);
  ck_assert_int_eq(count_fusions(run_text(text, (test_options){0}).module, "attention"), 3);
}
END_TEST

static int64_t tensor_operations(variant form) {
  test_options options = {.disabled_pass = "hopper"};  // For its smaller tiles.
  return run_text(text_of(form, "bf16", 128, false), options).work.tensor_operations;
}

// The logsumexp stands in for the maximum in the proof that skipping is sound.
START_TEST(both_directions_skip_masked_tiles) {
  int64_t whole = (int64_t)(2 + 3 + 4) * 2 * BATCH * HEADS * 128 * 128 * WIDTH;
  ck_assert_int_le(tensor_operations((variant){"CAUSAL", .is_causal = true}), whole * 3 / 4);
}
END_TEST

// Its forward call may be in another module.
START_TEST(a_backward_call_alone_is_fused) {
  const char *text = FORMAT(
      "x = bf16[1,2,130,16] parameter(0) y = bf16[1,2,130,16] parameter(1)\n"
      "logs = f32[1,2,130] parameter(2)\n"
      "r = (bf16[1,2,130,16], bf16[1,2,130,16], bf16[1,2,130,16], u8[0]) %s",
      call(variants[2], true, "x, y, x, logs, y, x"));
  ck_assert_int_eq(count_fusions(run_text(text, (test_options){0}).module, "warpgroup_attention"),
                   2);
}
END_TEST

static const struct {
  const char *operands, *target, *settings, *message;
} refusals[] = {
    {"x, x, x", "SoftmaxDropout", "", "with dropout"},
    {"x, x, x", "Softmax", "\"is_paged_attention\":true", "a paged cache"},
    {"x, x, x", "Softmax", "\"max_seg_per_batch\":2", "packed sequences"},
    {"x, x, x", "Softmax", "\"mask_type\":\"ALIBI\"", "the mask 'ALIBI'"},
    {"x, x, x", "Softmax", "\"mask_type\":\"PADDING\"", "it has 3 operands"},
    {"x, x, n", "Softmax", "", "operand 2 should have 4 dimensions"},
    {"x, y, y", "Softmax", "", "do not fit"},
    {"x, x, x, y", "ScaleBiasSoftmax", "", "its bias does not fit"},
    {"x, x, y", "Softmax", "", "in a library call"},
    {"x, x, x, n, n", "Softmax", "\"mask_type\":\"PADDING\"", "in a library call"},
};

START_TEST(other_calls_are_refused) {
  xg_module *module = parse_text(
      FORMAT("x = f16[1,2,4,8] parameter(0) y = f16[1,3,4,8] parameter(1) n = s32[5] parameter(2) "
             "r = (f16[1,2,4,8], u8[0]) custom-call(%s), custom_call_target=\"__cudnn$fmha%s\", "
             "backend_config={%s}",
             refusals[_i].operands, refusals[_i].target, refusals[_i].settings));
  XG_ASSERT_FAILS(xg_expand_opaque_operations(module, NULL), refusals[_i].message);
}
END_TEST

XG_TEST_SUITE(cudnn_attention, tests) {
  tcase_add_loop_test(tests, results_are_the_derivatives_of_attention, 0, XG_LENGTH(variants));
  tcase_add_loop_test(tests, calls_become_three_launches, 0, XG_LENGTH(variants));
  tcase_add_test(tests, both_directions_skip_masked_tiles);
  tcase_add_test(tests, a_backward_call_alone_is_fused);
  tcase_add_loop_test(tests, other_calls_are_refused, 0, XG_LENGTH(refusals));
}
