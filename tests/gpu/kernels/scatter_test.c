#include <string.h>

#include "core/base/random.h"
#include "core/literal/literal.h"
#include "support/modules.h"
#include "support/run.h"

#define ELEMENTS                                                                        \
  "update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, " \
  "index_vector_dim=1"
#define ROWS                                                                             \
  "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, " \
  "index_vector_dim=1"
#define PATCHES                                                                             \
  "update_window_dims={1,2}, inserted_window_dims={}, scatter_dims_to_operand_dims={1,0}, " \
  "index_vector_dim=0"
#define BATCHED                                                                          \
  "update_window_dims={0}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, " \
  "input_batching_dims={2}, scatter_indices_batching_dims={1}, index_vector_dim=2"

typedef struct {
  const char *type, *combiner, *operand, *indices, *updates, *numbers;
  int reach;           // Indices are drawn from [-2, reach).
  const char *clue;    // An instruction that the kernel should use, or NULL.
  bool needs_sorting;  // Even when the run need not be deterministic.
} scatter_case;

static const scatter_case scatters[] = {
    {"f32", "add(a, b)", "3000,12", "s32[77]", "77,12", ROWS, 20, "red.relaxed.gpu.global.add",
     false},
    {"f32", "add(a, b)", "9,8", "s64[999]", "999,8", ROWS, 11, "red.relaxed.cta.shared", false},
    {"s32", "add(a, b)", "64", "s16[20004]", "20004", ELEMENTS, 70, "red.relaxed.gpu", false},
    {"s32", "add(a, b)", "64", "s8[5001]", "5001", ELEMENTS, 70, "red.relaxed.cta.shared", false},
    {"s32", "add(a, b)", "20000", "u32[1001]", "1001", ELEMENTS, 9, "match.any", false},
    {"f64", "subtract(a, b)", "5000", "s32[300]", "300", ELEMENTS, 40, "red.relaxed.gpu", false},
    {"bf16", "add(a, b)", "900,16", "s32[40]", "40,16", ROWS, 30, NULL, false},
    {"f16", "add(a, b)", "900,18", "u8[40]", "40,18", ROWS, 30, "f16x2", false},
    {"f32", "maximum(a, b)", "300", "s32[200]", "200", ELEMENTS, 30, ".cas.b32", false},
    {"bf16", "minimum(a, b)", "5", "s32[9000]", "9000", ELEMENTS, 7, ".cas.b16", false},
    {"s8", "multiply(a, b)", "300", "s32[50]", "50", ELEMENTS, 32, ".cas.b16", false},
    {"u4", "add(a, b)", "6", "s32[90]", "90", ELEMENTS, 8, NULL, false},
    {"pred", "or(a, b)", "40", "s16[50]", "50", ELEMENTS, 42, NULL, false},
    {"u64", "xor(a, b)", "9,11", "s32[2,30]", "30,3,4", PATCHES, 10, NULL, false},
    {"f32", "add(a, b)", "9,11", "s32[2,30]", "30,3,4", PATCHES, 10, NULL, false},
    {"f32", "add(a, b)", "10,6,5", "s32[7,5,1]", "4,7,5", BATCHED, 12, NULL, false},
    // An odd number of bytes, and combiners whose order matters.
    {"u8", "add(a, b)", "31", "s32[50]", "50", ELEMENTS, 33, NULL, true},
    {"s32", "add(add(a, a), b)", "10,8", "s32[60]", "60,8", ROWS, 12, NULL, true},
    {"s32", "subtract(b, a)", "10,6,5", "s32[7,5,1]", "4,7,5", BATCHED, 12, NULL, true},
};

static const char *text_of(const scatter_case *row) {
  return xg_arena_printf(
      &test_arena,
      "f { a = %s[] parameter(0) b = %s[] parameter(1) %s%s }\n"
      "ENTRY main { x = %s[%s] parameter(0) i = %s parameter(1) u = %s[%s] parameter(2)"
      "  ROOT s = %s[%s] scatter(x, i, u), %s, to_apply=f }",
      row->type, row->type, row->combiner ? "ROOT c = " : "", row->combiner ? row->combiner : "",
      row->type, row->operand, row->indices, row->type, row->updates, row->type, row->operand,
      row->numbers);
}

static xg_literal_vector colliding_arguments(const char *text, int indices_at, int reach) {
  xg_literal_vector arguments = random_arguments(parse_text(text), 5);
  const xg_literal *indices = &arguments.items[indices_at];
  xg_random random = {7};
  for (int64_t i = 0; i < xg_element_count(indices->shape); i++)
    xg_literal_set_integer(indices, i, xg_random_below(&random, reach + 2) - 2);
  return arguments;
}

static bool uses_instruction(const xg_plan *plan, const char *name) {
  for (int i = 0; i < plan->module_count; i++)
    if (strstr(plan->modules[i].ptx, name)) return true;
  return false;
}

START_TEST(colliding_and_stray_updates) {
  const scatter_case *row = &scatters[_i / 2];
  const char *text = text_of(row);
  test_options options = {.architecture = _i % 2 ? 75 : 90,
                          .arguments = colliding_arguments(text, 1, row->reach)};
  run_text(text, options);
  options.disabled_pass = "combine-collisions";
  test_run run = run_text(text, options);
  ck_assert_int_eq(count_fusions(run.module, "sort"), row->needs_sorting);
  ck_assert(!row->clue || uses_instruction(run.plan, row->clue));
}
END_TEST

START_TEST(deterministic_runs_use_no_float_atomics) {
  const char *text = text_of(&scatters[_i]);
  test_options options = {.deterministic = true,
                          .arguments = colliding_arguments(text, 1, scatters[_i].reach)};
  test_run run = run_text(text, options);
  if (strchr(scatters[_i].type, 'f')) ck_assert(!uses_instruction(run.plan, "red.relaxed"));
}
END_TEST

START_TEST(the_last_overwrite_wins_when_deterministic) {
  const char *text =
      text_of(&(scatter_case){"f32", NULL, "20,8", "s32[90]", "90,8", .numbers = ROWS});
  run_text(text,
           (test_options){.deterministic = true, .arguments = colliding_arguments(text, 1, 22)});
}
END_TEST

START_TEST(some_overwrite_wins_otherwise) {
  const char *text =
      text_of(&(scatter_case){"s32", NULL, "4,8", "s32[90]", "90,8", .numbers = ROWS});
  test_run run = compile_text(text, (test_options){0}, XG_STAGE_PTX);
  run.arguments = colliding_arguments(text, 1, 6);
  const int32_t *targets = run.arguments.items[1].data;
  for (int i = 0; i < 90 * 8; i++) xg_literal_set_integer(&run.arguments.items[2], i, i);
  XG_ASSERT_OK(run_plan(&run, (test_options){0}));
  for (int i = 0; i < 4 * 8; i++) {
    int64_t winner = xg_literal_get_integer(&run.results.items[0], i);
    ck_assert(winner % 8 == i % 8 && targets[winner / 8] == i / 8);
  }
}
END_TEST

// The second result depends on the first, which the last two modules do not return.
#define ARGMAX(operands, root)                                                                   \
  "f { a = s32[] parameter(0) i = s32[] parameter(1) b = s32[] parameter(2) j = s32[] "          \
  "parameter(3)"                                                                                 \
  "  wins = compare(b, a), direction=GT ROOT t = tuple(select(wins, b, a), select(wins, j, i)) " \
  "}\n"                                                                                          \
  "ENTRY main { x = s32[20] parameter(0) y = s32[20] parameter(1) i = s32[70] parameter(2)"      \
  "  u = s32[70] parameter(3) v = s32[70] iota(), iota_dimension=0"                              \
  "  s = (s32[20], s32[20]) scatter(" operands ", i, u, v), " ELEMENTS ", to_apply=f " root " }"
static const char *const variadic[] = {
    ARGMAX("x, y", ""), ARGMAX("x, x", ""),
    ARGMAX("x, y", "ROOT r = s32[20] get-tuple-element(s), index=1"),
    ARGMAX("x, x", "ROOT r = s32[20] get-tuple-element(s), index=1")};

START_TEST(variadic_scatters) {
  run_text(variadic[_i], (test_options){.arguments = colliding_arguments(variadic[_i], 2, 22)});
}
END_TEST

START_TEST(an_operand_may_be_its_own_update) {
  const char *text =
      "f { a = s32[] parameter(0) b = s32[] parameter(1) ROOT c = add(a, b) }\n"
      "ENTRY main { x = s32[300] parameter(0) i = s32[300] parameter(1) y = negate(x)"
      "  ROOT s = s32[300] scatter(y, i, y), " ELEMENTS ", to_apply=f }";
  run_text(text, (test_options){.arguments = colliding_arguments(text, 1, 300)});
}
END_TEST

START_TEST(unique_indices_need_no_atomics) {
  const char *text = text_of(&(scatter_case){"bf16", "multiply(a, b)", "50,24", "s32[31]", "31,24",
                                             .numbers = ROWS ", unique_indices=true"});
  test_run run = run_text(text, (test_options){0});
  ck_assert(!uses_instruction(run.plan, ".relaxed") && uses_instruction(run.plan, "st.global.v4"));
}
END_TEST

// Rounded at each step, a bf16 sum of ones stops at 256.
START_TEST(crowded_sums_are_accurate) {
  const char *sizes = _i ? "6,16" : "2,16";
  const char *text =
      text_of(&(scatter_case){"bf16", "add(a, b)", sizes, "s32[1024]", "1024,16", .numbers = ROWS});
  test_run run = compile_text(text, (test_options){0}, XG_STAGE_PTX);
  run.arguments = random_arguments(parse_text(text), 0);
  for (int i = 0; i < 3; i++)
    for (int64_t j = 0; j < xg_element_count(run.arguments.items[i].shape); j++)
      xg_literal_set_double(&run.arguments.items[i], j, i > 0);
  XG_ASSERT_OK(run_plan(&run, (test_options){0}));
  ck_assert(xg_literal_get_double(run.results.items, 15) == 0);
  ck_assert(xg_literal_get_double(run.results.items, 16) == 1024);
  ck_assert_int_eq(count_fusions(run.module, "scatter"), _i);
}
END_TEST

#define ADD(type) \
  "f { a = " type "[] parameter(0) b = " type "[] parameter(1) ROOT c = add(a, b) }\n"
#define OVERWRITE "f { a = f32[] parameter(0) ROOT b = f32[] parameter(1) }\n"
#define EACH_ROW                                                                        \
  "update_window_dims={}, inserted_window_dims={1}, scatter_dims_to_operand_dims={1}, " \
  "input_batching_dims={0}, scatter_indices_batching_dims={0}, index_vector_dim=2, to_apply=f"

// A batch that one block takes fuses with the fill and the consumer. Longer ones are shared.
START_TEST(batches_have_private_copies) {
  int length = _i ? 9000 : 700;
  const char *text = xg_arena_printf(
      &test_arena,
      ADD("f32") "ENTRY main { i = s32[3,%d] parameter(0) u = f32[3,%d] parameter(1)"
      "  one = f32[] constant(1) x = f32[3,50] broadcast(one), dimensions={}"
      "  s = f32[3,50] scatter(x, i, u), " EACH_ROW " ROOT r = negate(s) }", length, length);
  test_run run = run_text(text, (test_options){.arguments = colliding_arguments(text, 0, 52)});
  ck_assert(uses_instruction(run.plan, "red.relaxed.cta.shared"));
  ck_assert_int_eq(count_fusions(run.module, NULL), _i ? 3 : 1);
}
END_TEST

#define INTO_FILL(combiner, type, rows)                                     \
  combiner "ENTRY main { i = s32[" rows "] parameter(0) u = " type "[" rows \
           ",64] parameter(1)"                                              \
           "  one = " type "[] constant(1) x = " type                       \
           "[200,64] broadcast(one), dimensions={}"                         \
           "  s = " type "[200,64] scatter(x, i, u), " ROWS ", to_apply=f ROOT r = negate(s) }"
static const char *const fills[] = {INTO_FILL(OVERWRITE, "f32", "90"),
                                    INTO_FILL(ADD("bf16"), "bf16", "40"),
                                    INTO_FILL(ADD("f32"), "f32", "250")};

START_TEST(rows_are_gathered_into_a_fill) {
  const char *text = fills[_i / 2];
  xg_compiler_options compiler = {0};
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(90), &compiler.target));
  compiler.target.cache_bytes = 32 << 10;
  test_run run =
      run_text(text, (test_options){.compiler = &compiler,
                                    .arguments = colliding_arguments(text, 0, _i % 2 ? 5 : 202)});
  ck_assert(strstr(print_module(run.module), " gather("));
}
END_TEST

#define UNDER_SELECT(condition, sides)                                              \
  OVERWRITE                                                                         \
  "ENTRY main { i = s32[16,1] parameter(0) u = f32[16,1] parameter(1)"              \
  "  y = f32[16,900] parameter(2) x = f32[16,900] negate(y) k = s32[] parameter(3)" \
  "  " condition                                                                    \
  " v = f32[16,1] negate(u) z = s32[] constant(0)"                                  \
  "  s = f32[16,900] scatter(x, i, u), " EACH_ROW                                   \
  "  d = f32[16,900] dynamic-update-slice(x, v, z, k) ROOT r = select(p, " sides ") }"
#define BY_ROW "q = pred[16] parameter(4) p = pred[16,900] broadcast(q), dimensions={0}"
#define BY_COLUMN "q = pred[900] parameter(4) p = pred[16,900] broadcast(q), dimensions={1}"
static const struct {
  const char *text;
  bool keeps_select;
} selects[] = {{UNDER_SELECT(BY_ROW, "x, s"), false},
               {UNDER_SELECT(BY_ROW, "s, d"), false},
               {UNDER_SELECT(BY_COLUMN, "d, x"), false},
               {UNDER_SELECT(BY_COLUMN, "s, x"), true},
               {UNDER_SELECT(BY_ROW, "s, y"), true}};

START_TEST(selects_move_into_updates) {
  const char *text = selects[_i].text;
  test_run run = run_text(text, (test_options){.arguments = colliding_arguments(text, 0, 902)});
  ck_assert_int_eq(strstr(print_module(run.module), "f32[16,900] select(") != NULL,
                   selects[_i].keeps_select);
}
END_TEST

XG_TEST_SUITE(scatter, cases) {
  tcase_add_loop_test(cases, crowded_sums_are_accurate, 0, 2);
  tcase_add_loop_test(cases, batches_have_private_copies, 0, 2);
  tcase_add_loop_test(cases, rows_are_gathered_into_a_fill, 0, 2 * XG_LENGTH(fills));
  tcase_add_loop_test(cases, selects_move_into_updates, 0, XG_LENGTH(selects));
  tcase_add_loop_test(cases, colliding_and_stray_updates, 0, 2 * XG_LENGTH(scatters));
  tcase_add_loop_test(cases, deterministic_runs_use_no_float_atomics, 0, XG_LENGTH(scatters));
  tcase_add_test(cases, the_last_overwrite_wins_when_deterministic);
  tcase_add_test(cases, some_overwrite_wins_otherwise);
  tcase_add_loop_test(cases, variadic_scatters, 0, XG_LENGTH(variadic));
  tcase_add_test(cases, an_operand_may_be_its_own_update);
  tcase_add_test(cases, unique_indices_need_no_atomics);
}
