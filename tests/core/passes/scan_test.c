// The `scan` operation: its meaning, what it expands to, and what the verifier refuses.
#include "core/passes/outline.h"
#include "support/modules.h"

#define BODY(slice, text) "f { x = " slice " parameter(0) c = " slice " parameter(1) " text " }\n"
#define RUNNING(slice, opcode) BODY(slice, "s = " opcode "(x, c) ROOT r = tuple(s, s)")
#define SCAN(stack, start, attributes)              \
  "ENTRY e { x = " stack " parameter(0) c = " start \
  " r = scan(x, c), num_carries=1, to_apply=f, " attributes " }"
#define ASSOCIATIVE "is_associative=true, "
// Composes the maps y -> a y + b, which do not commute.
#define AFFINE(attributes)                                                                     \
  "f { a = s32[3] parameter(0) b = s32[3] parameter(1) p = s32[3] parameter(2) q = s32[3] "    \
  "parameter(3) "                                                                              \
  "u = multiply(a, p) v = add(multiply(a, q), b) ROOT r = tuple(v, q, u, v) }\n"               \
  "ENTRY e { a = s32[3,11] parameter(0) b = s32[3,11] parameter(1) p = s32[3] parameter(2) "   \
  "r = scan(or(a, s32[3,11] broadcast(s32[] constant(1))), b, p, negate(p)), dimensions={1}, " \
  "num_carries=2, to_apply=f, " attributes " }"

static const struct {
  const char *text;
  int loops;
} scans[] = {
    {RUNNING("f32[]", "add") SCAN("f32[20]", "f32[] constant(0)", ASSOCIATIVE "dimensions={0}"), 0},
    {RUNNING("f32[]", "add") SCAN("f32[20]", "f32[] constant(0)", "dimensions={0}"), 1},
    {RUNNING("s32[]", "add") SCAN("s32[20]", "s32[] constant(5)", "dimensions={0}"), 0},
    {RUNNING("f32[2,3]", "add")
         SCAN("f32[2,9,3]", "f32[2,3] parameter(1)", ASSOCIATIVE "dimensions={1}, is_reverse=true"),
     0},
    {RUNNING("bf16[]", "add") SCAN("bf16[600]", "bf16[] constant(0)", ASSOCIATIVE "dimensions={0}"),
     0},
    {RUNNING("c64[2]", "multiply")
         SCAN("c64[4,2]", "c64[2] parameter(1)", ASSOCIATIVE "dimensions={0}"),
     0},
    {RUNNING("f32[2]", "maximum")
         SCAN("f32[2,1]", "f32[2] parameter(1)", ASSOCIATIVE "dimensions={1}"),
     0},
    {RUNNING("f32[2]", "add") SCAN("f32[0,2]", "f32[2] parameter(1)", "dimensions={0}"), 0},
    {RUNNING("s32[2]", "subtract")
         SCAN("s32[2,7]", "s32[2] parameter(1)", "dimensions={1}, is_reverse=true"),
     1},
    {BODY("s32[2]", "ROOT r = tuple(c, add(x, c))")
         SCAN("s32[7,2]", "s32[2] parameter(1)", "dimensions={0}"),
     0},
    {BODY("s32[2]", "ROOT r = xor(x, c)") SCAN("s32[7,2]", "s32[2] parameter(1)", "dimensions={0}"),
     0},
    {BODY("s32[3]", "s = add(x, reverse(c), dimensions={0}) ROOT r = tuple(s, s)")
         SCAN("s32[5,3]", "s32[3] parameter(1)", "dimensions={0}"),
     1},
    {AFFINE(ASSOCIATIVE "is_reverse=false"), 0},
    {AFFINE(ASSOCIATIVE "is_reverse=true"), 0},
    {AFFINE("is_associative=false"), 1},
    {"f { c = s32[] parameter(0) ROOT r = tuple(s32[2] broadcast(c), add(c, c)) }\n"
     "ENTRY e { c = s32[] parameter(0) r = (s32[2,6], s32[]) scan(c), dimensions={1}, "
     "num_carries=1, to_apply=f }",
     1},
    {"f { x = f32[2] parameter(0) ROOT r = negate(x) }\n"
     "ENTRY e { x = f32[2,4] parameter(0) r = scan(x), dimensions={1}, num_carries=0, to_apply=f }",
     1},
};

START_TEST(a_scan_is_a_loop_only_if_it_must_be) {
  ck_assert_int_eq(count_opcode(optimize_and_check(scans[_i].text, false), XG_OPCODE_WHILE),
                   scans[_i].loops);
  const char *printed = print_module(parse_module(scans[_i].text));
  ck_assert_str_eq(print_module(parse_module(printed)), printed);
}
END_TEST

START_TEST(a_body_takes_the_input_and_then_the_carry) {
  const char *text = BODY("s32[]", "ROOT r = tuple(c, subtract(x, c))")
      "ENTRY e { x = s32[3] constant({1, 10, 100}) c = s32[] constant(2) "
      "r = scan(x, c), dimensions={0}, num_carries=1, is_reverse=true, to_apply=f }";
  assert_results_agree(
      evaluate_text(text, 0),
      evaluate_text("r = tuple(s32[3] constant({-88, 98, 2}), s32[] constant(89))", 0), 0, text);
}
END_TEST

static const struct {
  const char *text, *message;
} faults[] = {
    {RUNNING("f32[]", "add") SCAN("f32[4]", "f32[] constant(0)", "dimensions={1}"), "dimension"},
    {RUNNING("f32[]", "add") SCAN("f32[4,2]", "f32[] constant(0)", "dimensions={0}"),
     "parameter 0 of 'f' is f32[], but is given f32[2]"},
    {BODY("f32[]", "ROOT r = tuple(x, is-finite(c))")
         SCAN("f32[4]", "f32[] constant(0)", "dimensions={0}"),
     "carry 0 starts as f32[]"},
    {BODY("f32[]", "ROOT r = tuple()") SCAN("f32[4]", "f32[] constant(0)", "dimensions={0}"),
     "must give each carry"},
    {BODY("f32[2]", "ROOT r = tuple(f32[] constant(1), c)")
         SCAN("f32[2,4]", "f32[2] parameter(1)", "dimensions={1}"),
     "cannot be stacked"},
    {RUNNING("f32[]", "add") "ENTRY e { x = f32[4] parameter(0) r = scan(x), dimensions={0}, "
                             "num_carries=2, to_apply=f }",
     "num_carries is 2"},
};

START_TEST(a_faulty_scan_is_refused) {
  xg_module *module = NULL;
  XG_ASSERT_FAILS(try_parse_module(faults[_i].text, &module), faults[_i].message);
}
END_TEST

XG_TEST_SUITE(scan_operation, cases) {
  tcase_add_loop_test(cases, a_scan_is_a_loop_only_if_it_must_be, 0, XG_LENGTH(scans));
  tcase_add_test(cases, a_body_takes_the_input_and_then_the_carry);
  tcase_add_loop_test(cases, a_faulty_scan_is_refused, 0, XG_LENGTH(faults));
}
