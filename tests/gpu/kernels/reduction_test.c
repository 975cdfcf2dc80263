// Row and column kernels, at sizes that reach each way of walking the data.
#include "support/run.h"

#define REDUCERS                                                                         \
  "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"     \
  "max { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] maximum(a, b) }\n" \
  "ENTRY main { zero = f32[] constant(0) lowest = f32[] constant(-inf)\n"

// Positional arguments: the element type, the rows and the columns.
static const char softmax[] = REDUCERS
    "input = %1$s[%2$d,%3$d] parameter(0) x = f32[%2$d,%3$d] convert(input)\n"
    "top = f32[%2$d] reduce(x, lowest), dimensions={1}, to_apply=max\n"
    "tops = f32[%2$d,%3$d] broadcast(top), dimensions={0} e = exponential(subtract(x, tops))\n"
    "total = f32[%2$d] reduce(e, zero), dimensions={1}, to_apply=sum\n"
    "totals = f32[%2$d,%3$d] broadcast(total), dimensions={0}\n"
    "y = %1$s[%2$d,%3$d] convert(divide(e, totals)) ROOT both = tuple(y, total) }";
static const char row_sum[] = REDUCERS
    "input = %1$s[%2$d,%3$d] parameter(0) x = f32[%2$d,%3$d] convert(input) start = f32[] "
    "parameter(1)\n"
    "total = f32[%2$d] reduce(multiply(x, x), start), dimensions={1}, to_apply=sum\n"
    "ROOT both = tuple(negate(total), abs(input)) }";
static const char column_sum[] = REDUCERS
    "input = %1$s[%2$d,%3$d] parameter(0) x = f32[%2$d,%3$d] convert(input) start = f32[] "
    "parameter(1)\n"
    "total = f32[%3$d] reduce(multiply(x, x), start), dimensions={0}, to_apply=sum\n"
    "top = f32[%3$d] reduce(x, lowest), dimensions={0}, to_apply=max\n"
    "ROOT both = tuple(add(total, top), abs(input)) }";
static const char rows_and_columns[] = REDUCERS
    "input = %1$s[%2$d,%3$d] parameter(0) x = f32[%2$d,%3$d] convert(input)\n"
    "top = f32[%2$d] reduce(x, lowest), dimensions={1}, to_apply=max\n"
    "tops = f32[%2$d,%3$d] broadcast(top), dimensions={0} y = subtract(x, tops)\n"
    "total = f32[%3$d] reduce(y, zero), dimensions={0}, to_apply=sum\n"
    "ROOT both = tuple(y, negate(total)) }";

typedef enum { ANY, ONE_BLOCK_EACH, SPLIT } expectation;

static const struct {
  const char *text, *type;
  int rows, columns;
  const char *family;
  expectation expects;
} shapes[] = {
    {softmax, "f32", 1000, 7, "row", ANY},
    {softmax, "f32", 37, 100, "row", ANY},
    {softmax, "bf16", 64, 768, "row", ANY},
    {softmax, "f32", 5, 1001, "row", ANY},
    {softmax, "f32", 6, 4096, "row", ANY},
    {softmax, "f16", 3, 16384, "row", ANY},
    {softmax, "bf16", 11, 5003, "row", ANY},   // Ragged ends.
    {softmax, "f32", 8, 20000, "row", ANY},    // Kept in shared memory.
    {softmax, "bf16", 70, 20000, "row", ANY},  // And so are its exponentials, which are wider.
    {row_sum, "f32", 300, 48, "row", ONE_BLOCK_EACH},
    {row_sum, "s8", 9, 4096, "row", ONE_BLOCK_EACH},
    {row_sum, "f32", 3, 40001, "row", SPLIT},
    {row_sum, "bf16", 1, 300000, "row", SPLIT},
    {column_sum, "f32", 1000, 301, "column", ANY},
    {column_sum, "bf16", 4000, 64, "column", SPLIT},
    {column_sum, "f32", 30000, 3, "row", SPLIT},  // So few columns are read at a stride.
    {column_sum, "f32", 12000, 13, "column", SPLIT},
    {column_sum, "f32", 5000, 40, "column", SPLIT},
    {rows_and_columns, "f32", 131, 200, "row", ANY},
    {rows_and_columns, "bf16", 4100, 512, "row", SPLIT},
    {rows_and_columns, "f32", 600, 2048, "row", SPLIT},  // In two rounds.
};

static const char *text_of(const char *format, const char *type, int rows, int columns) {
  return xg_arena_printf(&test_arena, format, type, rows, columns);
}

START_TEST(is_one_kernel_and_right_twice) {
  const char *text = text_of(shapes[_i].text, shapes[_i].type, shapes[_i].rows, shapes[_i].columns);
  test_run run = run_text(text, (test_options){.runs = 2});
  ck_assert_int_eq(count_fusions(run.module, NULL), 1);
  ck_assert_int_eq(count_fusions(run.module, shapes[_i].family), 1);
  if (shapes[_i].expects != ANY)
    ck_assert((run.plan->counter_bytes > 0) == (shapes[_i].expects == SPLIT));
  ck_assert_int_le(run.work.worst_bank_conflict, 2);
}
END_TEST

START_TEST(a_long_row_is_read_once_in_whole_sectors) {
  enum { ROWS = 40, COLUMNS = 50257 };
  test_run run = run_text(text_of(softmax, "bf16", ROWS, COLUMNS), (test_options){0});
  ck_assert_int_le(run.work.sectors_read * XG_SECTOR_BYTES, (int64_t)ROWS * COLUMNS * 2 * 11 / 10);
}
END_TEST

START_TEST(a_long_row_takes_each_exponential_once) {
  enum { ROWS = 24 };  // The cost model would split fewer among blocks, in several kernels.
  test_run run = run_text(text_of(softmax, _i ? "bf16" : "f32", ROWS, 30001), (test_options){0});
  test_run unfused = run_text(text_of(softmax, _i ? "bf16" : "f32", ROWS, 30001),
                              (test_options){.fusion = "none"});
  ck_assert_double_le((double)run.work.arithmetic_operations,
                      1.2 * (double)unfused.work.arithmetic_operations);
}
END_TEST

static bool holds(const xg_instruction *fusion, xg_opcode opcode) {
  XG_EACH(member, fusion->called[0]) {
    if (member->opcode == opcode) return true;
  }
  return false;
}

// As a loss does between two padded products: the rows, their length, and their padded length.
static const char padded_softmax[] = REDUCERS
    "input = f32[%1$d,64] parameter(0) labels = s32[%1$d,1] parameter(1)\n"
    "weights = f32[64,%3$d] parameter(2)\n"
    "logits = dot(input, weights), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
    "x = slice(logits), slice={[0:%1$d], [0:%2$d]}\n"
    "top = f32[%1$d] reduce(x, lowest), dimensions={1}, to_apply=max\n"
    "e = exponential(subtract(x, f32[%1$d,%2$d] broadcast(top), dimensions={0}))\n"
    "total = f32[%1$d] reduce(e, zero), dimensions={1}, to_apply=sum\n"
    "p = divide(e, f32[%1$d,%2$d] broadcast(total), dimensions={0})\n"
    "y = f32[%1$d,%3$d] pad(p, lowest), padding=0_0x0_%4$d\n"
    "picked = f32[%1$d] gather(logits, labels), offset_dims={}, collapsed_slice_dims={1},"
    " start_index_map={1}, operand_batching_dims={0}, start_indices_batching_dims={0},"
    " index_vector_dim=1, slice_sizes={1,1}\n"
    "ROOT both = tuple(y, subtract(picked, log(total))) }";

static const char *padded_softmax_of(int rows, int length, int pitch) {
  return xg_arena_printf(&test_arena, padded_softmax, rows, length, pitch, pitch - length);
}

START_TEST(a_row_is_padded_as_it_is_written) {
  static const int lengths[][2] = {{2051, 2052}, {2048, 2080}, {2049, 2054}};
  test_run run = run_text(padded_softmax_of(3, lengths[_i][0], lengths[_i][1]),
                          (test_options){.disabled_pass = "thin-products", .keeps_cublas = true});
  XG_EACH(step, run.module->entry) {
    if (step->opcode == XG_OPCODE_FUSION && holds(step, XG_OPCODE_PAD))
      ck_assert(holds(step, XG_OPCODE_REDUCE));
  }
}
END_TEST

START_TEST(a_sparse_gather_lets_a_large_array_be_overwritten) {
  const char *text = padded_softmax_of(2048, 30001, 30004);
  const xg_module *module = compile_text(text, (test_options){0}, XG_STAGE_PLAN).module;
  bool has_gathered = false;
  XG_EACH(step, module->entry) {
    if (step->opcode != XG_OPCODE_FUSION) continue;
    if (holds(step, XG_OPCODE_PAD)) ck_assert(has_gathered);
    has_gathered |= holds(step, XG_OPCODE_GATHER);
  }
}
END_TEST

START_TEST(variadic_reductions_keep_their_results_together) {
  static const char text[] =
      "pick { a = f32[] parameter(0) i = s32[] parameter(1) b = f32[] parameter(2) j = s32[] "
      "parameter(3)\n"
      "greater = compare(a, b), direction=GT same = compare(a, b), direction=EQ first = compare(i, "
      "j), direction=LT\n"
      "keep = or(greater, and(same, first)) ROOT both = tuple(select(keep, a, b), select(keep, i, "
      "j)) }\n"
      "ENTRY main { x = f32[9,20000] parameter(0) k = s32[9,20000] iota(), iota_dimension=%1$d\n"
      "low = f32[] constant(-inf) none = s32[] constant(0)\n"
      "ROOT best = (f32[%2$d], s32[%2$d]) reduce(x, k, low, none), dimensions={%1$d}, "
      "to_apply=pick }";
  test_run run =
      run_text(xg_arena_printf(&test_arena, text, _i, _i ? 9 : 20000), (test_options){0});
  ck_assert_int_eq(count_fusions(run.module, NULL), 1);
}
END_TEST

START_TEST(scattered_dimensions_reduce) {
  static const char *const reductions[] = {"f32[13] reduce(x, zero), dimensions={0,2,3}",
                                           "f32[6,20] reduce(x, zero), dimensions={1,3}",
                                           "f32[13,12] reduce(x, zero), dimensions={2,0}",
                                           "f32[6,13,12] reduce(x, zero), dimensions={2}"};
  const char *text = xg_arena_printf(
      &test_arena, REDUCERS "x = f32[6,13,20,12] parameter(0) ROOT y = %s, to_apply=sum }",
      reductions[_i]);
  ck_assert_int_eq(count_fusions(run_text(text, (test_options){0}).module, NULL), 1);
}
END_TEST

XG_TEST_SUITE(reduction, cases) {
  tcase_add_loop_test(cases, is_one_kernel_and_right_twice, 0, XG_LENGTH(shapes));
  tcase_add_test(cases, a_long_row_is_read_once_in_whole_sectors);
  tcase_add_loop_test(cases, a_long_row_takes_each_exponential_once, 0, 2);
  tcase_add_loop_test(cases, a_row_is_padded_as_it_is_written, 0, 3);
  tcase_add_test(cases, a_sparse_gather_lets_a_large_array_be_overwritten);
  tcase_add_loop_test(cases, variadic_reductions_keep_their_results_together, 0, 2);
  tcase_add_loop_test(cases, scattered_dimensions_reduce, 0, 4);
}
