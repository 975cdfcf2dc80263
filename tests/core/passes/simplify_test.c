#include "core/base/random.h"
#include "core/passes/outline.h"
#include "core/passes/pass.h"
#include "core/passes/toolkit.h"
#include "core/text/printer.h"

static const char preamble[] =
    "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = add(a, b) }\n"
    "half_sum { a = bf16[] parameter(0) b = bf16[] parameter(1) ROOT c = add(a, b) }\n"
    "most { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = maximum(a, b) }\n"
    "second { a = f32[] parameter(0) ROOT b = f32[] parameter(1) }\n"
    "less { a = f32[] parameter(0) b = f32[] parameter(1) c = s32[] parameter(2) d = s32[] "
    "parameter(3)"
    " ROOT e = compare(a, b), direction=LT, type=TOTALORDER }\n"
    "lopsided { a = f32[] parameter(0) b = f32[] parameter(1) c = s32[] parameter(2) d = s32[] "
    "parameter(3)"
    " ROOT e = compare(abs(a), b), direction=LT }\n"
    "ENTRY main { x = f32[4,8] parameter(0) y = f32[4,8] parameter(1) v = f32[4] parameter(2)\n"
    "n = s32[4] parameter(3) i = s32[] parameter(4) h = bf16[4,8] parameter(5)\n"
    "zero = f32[] constant(0) zeros = f32[4,8] broadcast(zero), dimensions={}\n"
    "columns = s32[4,8] iota(), iota_dimension=1\n";

#define SPLAT(name, value) #name " = f32[4,8] broadcast(f32[] constant(" #value ")), dimensions={} "
#define INTEGERS(name, value) \
#name " = s32[4,8] broadcast(s32[] constant(" #value ")), dimensions={} "
#define PRODUCT \
  "m = f32[4,4] parameter(6) d = dot(m, x), lhs_contracting_dims={1}, rhs_contracting_dims={0} "
#define SWAP(name, operand) #name " = transpose(" #operand "), dimensions={1,0} "
#define SORTED(comparator)                                                      \
  "s = sort(x, columns), dimensions={1}, is_stable=true, to_apply=" #comparator \
  " keys = "                                                                    \
  "get-tuple-element(s), index=0 order = get-tuple-element(s), index=1 "
#define ONE_UPDATE(start)                                    \
  "r = f32[4,8] scatter(x, " start                           \
  ", v), update_window_dims={0}, inserted_window_dims={1}, " \
  "scatter_dims_to_operand_dims={1}, index_vector_dim=0, to_apply="
#define ROW_UPDATES(array)                                                                         \
  "r = f32[4,8] scatter(" #array                                                                   \
  ", n, v), update_window_dims={}, inserted_window_dims={1}, "                                     \
  "scatter_dims_to_operand_dims={1}, input_batching_dims={0}, scatter_indices_batching_dims={0}, " \
  "index_vector_dim=1, to_apply=sum "

typedef struct {
  const char *before, *after;
} rewrite;

static const rewrite exact_rewrites[] = {
    // Arithmetic.
    {SPLAT(c, -0) "r = add(c, x)", "x"},
    {"r = add(x, zeros)", "add(x, 0)"},
    {"r = subtract(x, zeros)", "x"},
    {SPLAT(c, -0) "r = subtract(x, c)", "subtract(x, -0)"},
    {"r = multiply(x, zeros)", "multiply(x, 0)"},
    {"r = subtract(x, x)", "subtract(x, x)"},
    {SPLAT(c, -inf) "r = maximum(x, c)", "x"},
    {SPLAT(c, inf) "r = maximum(x, c)", "maximum(x, inf)"},
    {"r = subtract(x, negate(y))", "add(x, y)"},
    {"r = abs(negate(negate(negate(x))))", "abs(x)"},
    {SPLAT(c, 4) "r = divide(x, c)", "multiply(x, 0.25)"},
    {SPLAT(c, 0.3) "r = divide(x, c)", "divide(x, 0.3)"},
    {SPLAT(c, 5) "r = divide(x, c)", "divide(x, 5)"},
    {PRODUCT SPLAT(c, 61) "r = divide(d, c)", "divide(dot(m, x), 61)"},
    {"r = divide(x, zeros)", "divide(x, 0)"},
    {SPLAT(c, 2) "r = power(x, c)", "multiply(x, x)"},
    {SPLAT(c, 2.5) "r = power(x, c)", "power(x, 2.5)"},
    {"r = bf16[4,8] convert(f32[4,8] convert(h))", "h"},
    {"r = f32[4,8] convert(bf16[4,8] convert(x))", "convert(convert(x))"},
    {"r = s8[4] convert(f64[4] convert(n))", "convert(convert(n))"},
    {"r = subtract(add(i, s32[] constant(5)), s32[] constant(2))", "add(i, 3)"},
    {"r = compare(x, x), direction=EQ", "compare(x, x)"},
    {INTEGERS(c, 8) "r = compare(columns, c), direction=LT", "1"},
    {INTEGERS(c, 7) "r = compare(columns, c), direction=LT", "compare(iota, 7)"},
    {INTEGERS(c, 2147483647) "r = compare(add(columns, c), c), direction=GE",
     "compare(add(iota, 2.14748e+09), 2.14748e+09)"},
    {INTEGERS(c, 3) "r = shift-right-logical(columns, c)", "0"},
    {INTEGERS(c, 2) "r = shift-right-logical(columns, c)", "shift-right-logical(iota, 2)"},
    {"a = s64[4,8] convert(columns) r = s32[4,8] convert(multiply(a, a))", "multiply(iota, iota)"},
    {"r = tuple(add(x, y), add(y, x), subtract(y, x))", "add(x, y); add(x, y); subtract(y, x)"},
    // Constants.
    {"r = f32[3] constant({2, 2, 2})", "2"},
    {"r = negate(f32[3] constant({1, 2, 3}))", "constant"},
    {SPLAT(c, 3) "r = multiply(c, c)", "9"},
    {"r = f32[4,8] broadcast(f32[4] constant({1, 2, 3, 4})), dimensions={0}",
     "broadcast(constant)"},
    // Movement.
    {"a = f32[4,1] broadcast(f32[4,1] reshape(v)), dimensions={0,1} r = f32[4,8] broadcast(f32[4] "
     "reshape(a)), dimensions={0}",
     "broadcast(v)"},
    {"a = f32[4,8] broadcast(v), dimensions={0} r = f32[4,2,4] reshape(a)", "broadcast(v)"},
    {"a = f32[4,8] broadcast(v), dimensions={0} r = f32[8,4] reshape(a)", "reshape(broadcast(v))"},
    {"a = f32[4,8] broadcast(v), dimensions={0} r = negate(a)", "broadcast(negate(v))"},
    {SWAP(a, x) "b = negate(a) " SWAP(r, b), "negate(x)"},
    {SWAP(a, x) SWAP(b, y) "r = add(a, b)", "transpose(add(x, y))"},
    {"a = f32[1,4] reshape(v) " SWAP(r, a), "reshape(v)"},
    {"r = f32[8,4]{0,1} bitcast(x)", "transpose(x)"},
    {"r = f32[4,8] bitcast(f32[8,4]{0,1} bitcast(x))", "x"},
    {"r = u16[64] bitcast(x)", "reshape(bitcast-convert(reshape(x)))"},
    // Slices and pads.
    {"a = concatenate(x, y), dimensions={1} r = slice(a), slice={[0:4], [8:16]}", "y"},
    {"a = concatenate(x, y), dimensions={1} r = slice(a), slice={[0:4], [7:16]}",
     "slice(concatenate(x, y))"},
    {"a = pad(x, zero), padding=1_1x0_0_1 r = slice(a), slice={[1:5], [0:15:2]}", "x"},
    {"a = pad(x, zero), padding=0_0x0_8 b = pad(y, zero), padding=0_0x8_0 r = add(b, a)",
     "add(concatenate(x, y), 0)"},
    {"a = pad(x, zero), padding=0_0x0_7 b = pad(y, zero), padding=0_0x7_0 r = add(a, b)",
     "add(pad(x, 0), pad(y, 0))"},
    {"r = dynamic-slice(v, s32[] constant(9)), dynamic_slice_sizes={2}", "slice(v)"},
    {"r = dynamic-slice(v, i), dynamic_slice_sizes={2}", "dynamic-slice(v, i)"},
    {"r = dynamic-update-slice(x, y, i, i)", "y"},
    // Reductions and dots.
    {"a = f32[4,1] reshape(v) r = reduce(a, zero), dimensions={1}, to_apply=sum", "add(v, 0)"},
    {SWAP(a, x) "r = reduce(a, zero), dimensions={0}, to_apply=sum", "reduce(x, 0)"},
    {"a = reduce(x, zero), dimensions={0}, to_apply=sum r = reduce(a, zero), dimensions={0}, "
     "to_apply=sum",
     "reduce(x, 0)"},
    {"a = reduce(x, zero), dimensions={0}, to_apply=most r = reduce(a, zero), dimensions={0}, "
     "to_apply=sum",
     "reduce(reduce(x, 0), 0)"},
    {"a = reverse(x), dimensions={1} r = reduce(a, zero), dimensions={1}, to_apply=sum",
     "reduce(x, 0)"},
    {"a = reverse(x), dimensions={0} r = reduce(a, zero), dimensions={1}, to_apply=sum",
     "reduce(reverse(x), 0)"},
    {"r = reduce-window(x, zero), window={size=1x8}, to_apply=sum", "reshape(reduce(x, 0))"},
    {"r = reduce(h, bf16[] constant(0)), dimensions={1}, to_apply=half_sum",
     "convert(reduce(convert(h), 0))"},
    {SWAP(a, y) "r = f32[4,4] dot(x, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
     "dot(x, y)"},
    {"a = f32[4,4] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={1} " SWAP(r, a),
     "dot(y, x)"},
    // Gathers and scatters.
    {"r = f32[8] gather(x, i), offset_dims={0}, collapsed_slice_dims={0}, start_index_map={0}, "
     "index_vector_dim=0, slice_sizes={1,8}",
     "reshape(dynamic-slice(x, i, 0))"},
    {ONE_UPDATE("s32[] constant(7)") "sum",
     "dynamic-update-slice(x, add(slice(x), reshape(v)), 0, 7)"},
    {ONE_UPDATE("s32[] constant(8)") "sum", "x"},
    {ONE_UPDATE("i") "second",
     "dynamic-update-slice(x, select(broadcast(and(compare(i, 0), compare(i, 7))), reshape(v), "
     "dynamic-slice(x, 0, i)), 0, i)"},
    {ROW_UPDATES(zeros), "select(compare(iota, broadcast(n)), broadcast(add(v, 0)), 0)"},
    {ROW_UPDATES(x), "scatter(x, n, v)"},
    {ROW_UPDATES(zeros) "s = reduce(negate(r), zero), dimensions={1}, to_apply=sum",
     "select(compare(clamp(0, n, 7), n), add(negate(add(v, 0)), 0), 0)"},
    {"a = s32[4,1] iota(), iota_dimension=0 b = concatenate(a, s32[4,1] reshape(n)), "
     "dimensions={1} "
     "r = f32[4,8] scatter(zeros, b, v), update_window_dims={}, inserted_window_dims={0,1}, "
     "scatter_dims_to_operand_dims={0,1}, index_vector_dim=1, to_apply=sum",
     "select(compare(iota, broadcast(n)), broadcast(add(v, 0)), 0)"},
    // Sorts.
    {SORTED(less) "r = negate(keys)", "negate(sort(x))"},
    {SORTED(less) "r = slice(order), slice={[0:4], [0:2]}", "topk(x).1"},
    {SORTED(less) "r = slice(keys), slice={[0:4], [6:8]}", "reverse(topk(reverse(x)).0)"},
    {SORTED(less) "r = slice(order), slice={[0:4], [6:8]}",
     "reverse(gather(reverse(iota), topk(reverse(x)).1))"},
    {SORTED(less) "r = slice(order), slice={[0:4], [0:5]}", "slice(sort(x, iota).1)"},
    {SORTED(lopsided) "r = slice(order), slice={[0:4], [0:2]}", "slice(sort(x, iota).1)"},
};

static const rewrite rounded_rewrites[] = {
    {PRODUCT SPLAT(c, 5) "r = divide(d, c)", "multiply(dot(m, x), 0.2)"},
    {"c = bf16[4,8] broadcast(bf16[] constant(5)), dimensions={} r = divide(h, c)",
     "convert(multiply(convert(h), 0.2))"},
    {"r = divide(f64[] convert(i), f64[] constant(5))", "divide(convert(i), 5)"},
    {SPLAT(c, 3) "r = power(x, c)", "multiply(multiply(x, x), x)"},
    {SPLAT(c, 0.5) "r = power(x, c)", "select(compare(x, -inf), inf, abs(sqrt(x)))"},
    {SPLAT(c, -0.5) "r = power(x, c)", "select(compare(x, -inf), 0, abs(rsqrt(x)))"},
    {SPLAT(c, 1.5) "r = power(x, c)", "select(compare(x, -inf), inf, multiply(sqrt(x), x))"},
    {SPLAT(c, -1.5) "r = power(x, c)", "select(compare(x, -inf), 0, divide(rsqrt(x), x))"},
};

static const char *module_text(const char *body) {
  return xg_arena_printf(&test_arena, "%s%s }", preamble, body);
}

static void assert_rewrites(rewrite row, bool is_exact) {
  const xg_module *module = optimize_and_check(module_text(row.before), is_exact);
  ck_assert_str_eq(outline(module->entry), row.after);
}

START_TEST(rewrites_exactly) { assert_rewrites(exact_rewrites[_i], true); }
END_TEST

START_TEST(rewrites_within_rounding) { assert_rewrites(rounded_rewrites[_i], false); }
END_TEST

START_TEST(tidying_keeps_a_targets_arrangement) {
  xg_module *module =
      parse_text(module_text(SWAP(a, y) "r = f32[4,4] dot(negate(negate(x)), a), "
                                        "lhs_contracting_dims={1}, rhs_contracting_dims={0}"));
  XG_ASSERT_OK(xg_simplify(module, NULL));
  ck_assert_str_eq(outline(module->entry), "dot(x, transpose(y))");
}
END_TEST

static xg_list shuffled_range(xg_random *random, int count) {
  int64_t *items = XG_NEW_ARRAY(&test_arena, int64_t, count);
  for (int i = 0; i < count; i++) {
    int64_t other = xg_random_below(random, i + 1);
    items[i] = items[other];
    items[other] = i;
  }
  return (xg_list){count, items};
}

static xg_list random_factors(xg_random *random, int64_t count) {
  int rank = 1 + (int)xg_random_below(random, 4);
  int64_t *sizes = XG_NEW_ARRAY(&test_arena, int64_t, rank);
  for (int i = 0; i < rank; i++) {
    sizes[i] = i == rank - 1 ? count : xg_gcd(count, 1 + xg_random_below(random, 6));
    count /= sizes[i];
  }
  return (xg_list){rank, sizes};
}

static xg_instruction *slice_or_pad(xg_computation *computation, xg_random *random,
                                    xg_instruction *value) {
  xg_slice_dimension slice[XG_MAX_RANK];
  xg_padding_dimension padding[XG_MAX_RANK] = {0};
  for (int i = 0; i < value->shape->rank; i++) {
    int64_t size = value->shape->dimensions[i];
    slice[i] = (xg_slice_dimension){0, size, 1};
    if (xg_random_below(random, 2)) continue;
    slice[i].start = xg_random_below(random, size);
    slice[i].limit -= xg_random_below(random, size - slice[i].start);
    slice[i].stride += xg_random_below(random, 3) / 2;
    padding[i].low = xg_random_below(random, 3) - (size > 1);
    padding[i].high = xg_random_below(random, 3);
    padding[i].interior = xg_random_below(random, 3) / 2;
  }
  if (xg_random_below(random, 3)) return xg_build_slice(computation, value, slice);
  return xg_build_pad(computation, value, xg_build_scalar(computation, XG_S32, 0), padding);
}

static xg_instruction *random_step(xg_computation *computation, xg_random *random,
                                   xg_instruction *value) {
  int rank = value->shape->rank;
  int64_t count = xg_element_count(value->shape), axis = xg_random_below(random, xg_max(rank, 1));
  if (count > 300) return slice_or_pad(computation, random, value);
  switch (rank == 0 ? 0 : xg_random_below(random, 11)) {
    case 0:
    case 1: return xg_build_reshape(computation, value, random_factors(random, count));
    case 2: return xg_build_transpose(computation, value, shuffled_range(random, rank));
    case 3: {
      xg_list order = shuffled_range(random, rank + 1);
      xg_list sizes = xg_list_concatenate(&test_arena, xg_sizes_of(value),
                                          XG_LIST(1 + xg_random_below(random, 3)));
      return xg_build_broadcast(
          computation, value, xg_list_gather(&test_arena, sizes.items, order),
          (xg_list){rank, xg_list_invert_permutation(&test_arena, order).items});
    }
    case 4: return xg_build_reverse(computation, value, XG_LIST(axis));
    case 5:
      return xg_build_concatenate(
          computation, XG_OPERANDS(value, xg_build_unary(computation, XG_OPCODE_NOT, value)), axis);
    case 6: return xg_build_unary(computation, XG_OPCODE_NEGATE, value);
    case 7: return xg_build_sum(computation, value, XG_LIST(axis));
    default: return slice_or_pad(computation, random, value);
  }
}

// The rules for moving data meet each other in more ways than rows could list.
START_TEST(chains_of_movement_keep_their_values) {
  xg_random random = {(uint64_t)_i};
  xg_module *module = xg_module_create(&test_arena, "chains");
  xg_computation *entry = module->entry = xg_computation_create(module, "main");
  xg_instruction *input =
      xg_build_parameter(entry, xg_array_shape(&test_arena, XG_S32, XG_LIST(4, 1, 6)));
  xg_instruction *ends[200];
  for (int i = 0; i < XG_LENGTH(ends); i++) {
    ends[i] = i % 4 ? input
                    : xg_build_iota(entry, XG_S32, xg_sizes_of(input), xg_random_below(&random, 3));
    for (int64_t steps = 2 + xg_random_below(&random, 6); steps > 0; steps--)
      ends[i] = random_step(entry, &random, ends[i]);
  }
  entry->root = xg_build_tuple(entry, XG_LENGTH(ends), ends);
  xg_text text = {0};
  xg_module_print(&text, module);
  const xg_module *optimized = optimize_and_check(xg_text_string(&text), false);
  xg_text_release(&text);
  ck_assert_int_lt(optimized->entry->instructions.count, entry->instructions.count);
}
END_TEST

XG_TEST_SUITE(simplify, cases) {
  tcase_add_loop_test(cases, rewrites_exactly, 0, XG_LENGTH(exact_rewrites));
  tcase_add_loop_test(cases, rewrites_within_rounding, 0, XG_LENGTH(rounded_rewrites));
  tcase_add_test(cases, tidying_keeps_a_targets_arrangement);
  tcase_add_loop_test(cases, chains_of_movement_keep_their_values, 0, 30);
}
