#include "core/text/parser.h"

#include <string.h>

#include "core/files/file.h"
#include "support/modules.h"

#define NEGATION "x = f32[2,3] parameter(0) y = f32[2,3] negate(x)"
#define SUM "sum { a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] add(a, b) } "
#define X "x = f32[4,4] parameter(0) "

static const char *read_sample(const char *name) {
  xg_file file;
  XG_ASSERT_OK(xg_file_open(xg_arena_printf(&test_arena, "tests/data/syntax/%s.hlo", name),
                            SIZE_MAX, &file));
  const char *text = xg_arena_printf(&test_arena, "%.*s", (int)file.size, file.data);
  xg_file_close(&file);
  return text;
}

// From the opening of the first computation, past the module's name and its own.
static const char *print_body(const char *text) {
  return strchr(print_module(parse_module(text)), '{');
}

static const char *const canonical_samples[] = {"algebra", "constants", "control",
                                                "effects", "movement",  "reductions"};

START_TEST(prints_what_it_read) {
  const char *text = read_sample(canonical_samples[_i]);
  ck_assert_str_eq(print_module(parse_module(text)), text);
}
END_TEST

static const struct {
  const char *spelling, *plain;
} spellings[] = {
    {"HloModule m\nENTRY e {\n" NEGATION "\n}", NEGATION},
    {"\xef\xbb\xbfHloModule m\r\n\r\nENTRY e {\r\n\t" NEGATION " // Note.\r\n}\r\n", NEGATION},
    {"HloModule old.3:\n%e (x: f32[2,3]) -> f32[2,3]{1,0} {\n %x = f32[2,3]{1,0} parameter(0)\n"
     " ROOT %y = f32[2,3]{1,0} negate(f32[2,3]{1,0} %x)\n}",
     NEGATION},
    {"/* a */ e /**/ { ROOT y = f32[ 2, /*b*/ 3 ] {1, 0} negate( x , ) x = f32[2,3] parameter(0) }",
     NEGATION},
    {"x = f32[2,3]{1,0:T(8,128)(2,1)E(32)S(1)} parameter(0) y = negate(x)", NEGATION},
    {NEGATION ", frontend_attributes={a=\"}\\\"\"}, "
              "control-predecessors={x}, backend_config={\"a\":[1,{\"b\":\"//\"}]}, metadata={}",
     NEGATION},
    {"HloModule m, num_partitions=1, buffer_donor={ (0, {}) }, novel={1} e { " NEGATION " }",
     NEGATION},
    {"ENTRY e { " NEGATION " } later { z = f32[] constant(0) }", NEGATION},
    {"earlier { z = f32[] constant(0) } e { " NEGATION " }", NEGATION},
    {"c = s32[2] constant(s32[2] {1, 2})", "c = s32[2] constant({1,2})"},
    {"c = s32[1,2]{0,1} constant({ /*i0=0*/ {1, 2} })", "c = s32[1,2]{0,1} constant({{1,2}})"},
    {"c = pred[2] constant({1, 0})", "c = pred[2] constant({true, false})"},
    {"c = f32[3] constant({.5, 1E2, 16777217})", "c = f32[3] constant({0.5, 100, 16777216})"},
    {"c = f64[] constant(0.100000000000000005551115123125782702)", "c = f64[] constant(0.1)"},
    {"c = f32[2,0] constant({})", "c = f32[2,0] constant({{}, {}})"},
    {"c = (s8[], (f32[1])) constant((1, ({2})))",
     "c = (s8[], (f32[1])) tuple(s8[] constant(1), tuple(f32[1] constant({2})))"},
    {X "y = compare(x, x), direction=LT, type=FLOAT", X "y = compare(x, x), direction=LT"},
    {X "y = compare(x, x), direction=LT, order=TOTAL",
     X "y = compare(x, x), direction=LT, type=TOTALORDER"},
    {X "y = dot(x, x), algorithm=dot_bf16_bf16_f32_x6",
     X "y = dot(x, x), operand_precision={default,highest}"},
    {X "y = dot(x, x), algorithm=dot_tf32_tf32_f32, operand_precision={high,high}",
     X "y = dot(x, x)"},
    {X "y = topk(x), k=2", X "y = (f32[4,2], s32[4,2]) topk(x), k=2, largest=true"},
    {X "y = all-to-all(x), replica_groups={{0}}", X "y = all-to-all(x), replica_groups=[1,1]<=[1]"},
    {X "y = all-to-all(x), replica_groups=mesh['axis_2'=1] {'axis_2'}",
     X "y = all-to-all(x), replica_groups={{0}}"},
    {X "y = f32[] custom-call(x), custom_call_target=\"a\\x41\\101\\n\", literal=s32[1] {7}, "
       "backend_config={\"a\":1}",
     X
     "y = f32[] custom-call(x), custom_call_target=\"aAA\\012\", backend_config=\"{\\\"a\\\":1}\""},
};

START_TEST(reads_other_spellings) {
  ck_assert_str_eq(print_body(spellings[_i].spelling), print_body(spellings[_i].plain));
}
END_TEST

START_TEST(reads_dialects) {
  xg_module *module = parse_module(read_sample("dialects"));
  const xg_instruction *start = module->entry->root->operands[0]->operands[0];
  ck_assert_int_eq(module->entry->root->opcode, XG_OPCODE_GET_TUPLE_ELEMENT);
  const xg_instruction *call = start->operands[module->entry->root->attributes.number];
  ck_assert_str_eq(call->called[0]->name, "wrapped");
  ck_assert_str_eq(call->operands[0]->source, "a/b");
  ck_assert_int_eq(call->operands[0]->location.line, 19);
  ck_assert_int_eq(count_opcode(module, XG_OPCODE_ALL_TO_ALL), 1);
}
END_TEST

// Little- and big-endian, with and without a byte-order mark.
START_TEST(reads_utf16) {
  static const uint16_t text[] =
      u"\ufeff" NEGATION ", metadata={op_name=\"\u00e9\u20ac\U0001f600\"}";
  uint16_t *units = XG_COPY_ARRAY(&test_arena, text, XG_LENGTH(text));
  for (int i = 0; i < XG_LENGTH(text) && _i % 2; i++) units[i] = __builtin_bswap16(units[i]);
  size_t skipped = (size_t)_i / 2;
  xg_module *module = NULL;
  XG_ASSERT_OK(xg_module_parse(&test_arena, (char *)(units + skipped),
                               sizeof text - 2 - 2 * skipped, (xg_parse_options){0}, &module));
  ck_assert_str_eq(module->entry->root->source, "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80");
}
END_TEST

START_TEST(does_not_trust_a_trip_count) {
  xg_module *module = parse_module(
      "same { p = pred[] parameter(0) } e { p = pred[] parameter(0) w = while(p), condition=same, "
      "body=same, backend_config={\"known_trip_count\":{\"n\":\"5\"}} }");
  ck_assert_int_eq(module->entry->root->attributes.number, -1);
}
END_TEST

START_TEST(counts_donations_depth_first) {
  xg_module *module = parse_module(read_sample("control"));
  ck_assert_int_eq(module->donations.count, 1);
  ck_assert_int_eq(module->donations.items[0].result, 1);
  ck_assert_int_eq(module->donations.items[0].argument, 2);
}
END_TEST

START_TEST(fills_elided_constants_on_request) {
  const char *text = "c = f32[100] constant({...})";
  xg_module *module = NULL;
  XG_ASSERT_OK(xg_module_parse(&test_arena, text, strlen(text),
                               (xg_parse_options){.fill_elided = true}, &module));
  const float *values = module->entry->root->attributes.literal->data;
  for (int i = 1; i < 100; i++) ck_assert(values[i] > 0 && values[i] < 1 && values[i] != values[0]);
}
END_TEST

static const struct {
  const char *text, *message;
} refusals[] = {
    {" // Nothing.\n", "the text is empty"},
    {"c = f32[100] constant({...})", "1:23: this constant's values were elided as {...}"},
    {"%0 = stablehlo.negate %x : tensor<f32>", "1:1: this looks like MLIR"},
    {"\n\x05jit_f\x12\x04main\x1a", "an HLO proto"},
    {"name: \"f\"\nentry_computation_name: \"main\"\n", "an HLO proto"},
    {"\x1f\x8b\x08", "gzip"},
    {"\x93NUMPY\x01", "a NumPy file"},
    {X "y = f32[4,4] all-to-all(x), replica_groups={{0,1}}", "more than one device"},
    {X "y = f32[4,4] all-to-all(x), replica_groups={{0},{1}}", "more than one device"},
    {X "y = f32[4,4] all-to-all(x), replica_groups=[1,4]<=[4]", "more than one device"},
    {X "y = f32[4,4] all-to-all(x), replica_groups=mesh['a'=1,'b'=2] {'b'}",
     "more than one device"},
    {X "y = collective-permute(x), source_target_pairs={{0,1}}", "more than one device"},
    {X "y = f32[8,4] all-gather(x), replica_groups={}, dimensions={0}", "more than one device"},
    {"x = f32[<=4] parameter(0)", "1:9: dynamic shapes are not supported"},
    {"x = f32[?] parameter(0)", "dynamic shapes"},
    {X "y = f32[4,4] dynamic-reshape(x, x, x)", "dynamic shapes"},
    {"y = (f32[], token[]) infeed(after-all())", "unsupported operation 'infeed'"},
    {X "y = f32[] frobnicate(x)", "1:37: unknown or unsupported operation 'frobnicate'"},
    {"x = f33[] parameter(0)", "element type 'f33'"},
    {"x = f32[-1] parameter(0)", "negative"},
    {"x = f32[99999999999999999999] parameter(0)", "exceeds 64 bits"},
    {"x = f32[1152921504606846977] parameter(0)", "limit of 2^62 bytes"},
    {"x = f32[0,4294967296,4294967296] parameter(0)", "limit of 2^62 bytes"},
    {"x = f32[2,2]{0,0} parameter(0)", "a layout must list each"},
    {"x = f32[2,2]{0} parameter(0)", "a layout must list each"},
    {"x = f32[8,8]{1,0:T(8,128)} parameter(0) y = f32[64] bitcast(x)", "tiled layouts"},
    {"x = f32[] parameter(1)", "parameter 1 is out of place"},
    {"x = f32[] parameter(0) y = f32[] parameter(0)", "1:24: parameter 0 is out of place"},
    {X "x = negate(x)", "'x' is already defined, on line 1"},
    {"y = f32[] negate(z)", "1:18: 'z' is not defined"},
    {"y = negate(z) z = f32[] constant(0)", "needs a shape"},
    {"y = f32[] negate(y)", "in a cycle"},
    {"a = f32[] negate(b) b = f32[] negate(a) c = f32[] negate(b)", "in a cycle"},
    {X "y = negate(f32[4] x)", "'x' is used as f32[4], but its shape is f32[4,4]"},
    {"y = f32[4,4] negate(f32[4] x) " X, "'x' is used as f32[4]"},
    {"ROOT " X "ROOT y = negate(x)", "already has a ROOT"},
    {"ENTRY a { " X "} ENTRY b { " X "}", "already has an ENTRY"},
    {"a { " X "} a { " X "}", "the computation 'a' is already defined"},
    {"HloModule a e { " X "} HloModule b", "a second module"},
    {"y = f32[] call(), to_apply=absent", "the computation 'absent' is not defined"},
    {"a { y = f32[] call(), to_apply=b } b { y = f32[] call(), to_apply=a }", "calls itself"},
    {X "y = transpose(x)", "transpose needs the attribute 'dimensions'"},
    {X "y = transpose(x), dimension={1,0}", "transpose has no attribute 'dimension'"},
    {X "y = reverse(x), dimensions={0}, dimensions={1}", "given twice"},
    {X "y = compare(x, x), direction=UP, type=FLOAT",
     "one of EQ, NE, LT, LE, GT, GE, but found 'UP'"},
    {X "y = f32[1,1] slice(x), slice={[0:1]}", "the slice has 1 dimensions, but needs 2"},
    {SUM X "y = reduce-window(x, x), window={size=1x1 stride=1}, to_apply=sum",
     "has 1 dimensions, but the last had 2"},
    {X "y = convolution(x, x), dim_labels=bb_io->bf, batch_group_count=1",
     "these labels need 'b', 'f'"},
    {X "y = (f32[4,2], s32[4,2]) topk(x), k=3",
     "the attributes give the shape (f32[4,3], s32[4,3])"},
    {"c = s8[] constant(128)", "out of range for s8"},
    {"c = u8[] constant(-1)", "out of range for u8"},
    {"c = f16[] constant(65520)", "out of range for f16"},
    {"c = f16[] constant(nan(0x400))", "no NaN with this payload"},
    {"c = s32[] constant(1.5)", "expected ')', but found '.5'"},
    {"c = s32[3] constant({1, 2})", "too few values"},
    {"c = s32[1,2] constant({{1, 2, 3}})", "1:24: too many values"},
    {"c = s32[1099511627776] constant({1, 2})", "too few values"},
    {"HloModule m, input_output_alias={ {}: (1, {}) } e { " NEGATION " }",
     "a parameter that the entry lacks"},
    {"HloModule m, input_output_alias={ {1}: (0, {}) } e { " NEGATION " }",
     "there is no element 1"},
    {"HloModule m, input_output_alias={ {}: (0, {}) } e { " X "y = s8[4,4] convert(x) }",
     "differ in size"},
};

START_TEST(refuses) {
  xg_module *module = NULL;
  XG_ASSERT_FAILS(try_parse_module(refusals[_i].text, &module), refusals[_i].message);
}
END_TEST

START_TEST(points_at_the_fault) {
  xg_module *module = NULL;
  XG_ASSERT_FAILS(try_parse_module("e {\r\n\t/* \xc3\xa9 */ y = f32[] negate(z)\r\n}", &module),
                  "test.hlo:2:28: 'z' is not defined in this computation\n"
                  "   /* \xc3\xa9 */ y = f32[] negate(z)\n"
                  "                            ^");
  const char *long_line = xg_arena_printf(&test_arena, "%5000s y = f32[] negate(z) %5000s", "", "");
  xg_status status = try_parse_module(long_line, &module);
  const char *line = strchr(xg_status_message(status), '\n'), *caret_line = strchr(line + 1, '\n');
  ck_assert_int_lt(caret_line - line, 140);
  ck_assert_int_eq(strchr(line, 'z') - line, strchr(caret_line, '^') - caret_line);
  xg_status_free(status);
}
END_TEST

START_TEST(notices_every_truncation) {
  const char *text = xg_arena_printf(
      &test_arena, "HloModule m, entry_computation_layout={(f32[4,6], s32[4,3,1])->f32[4,6]}%s",
      strchr(read_sample("reductions"), '\n'));
  for (size_t size = 1; size < strlen(text) - 1; size++) {
    xg_arena arena = {0};
    xg_module *module = NULL;
    const char *prefix = xg_arena_copy(&arena, text, size);
    XG_ASSERT_FAILS(xg_module_parse(&arena, prefix, size, (xg_parse_options){0}, &module),
                    "truncated");
    xg_arena_release(&arena);
  }
}
END_TEST

static const char *repeat(const char *part, int count) {
  char *text = xg_arena_allocate(&test_arena, strlen(part) * (size_t)count + 1), *end = text;
  for (int i = 0; i < count; i++) end = stpcpy(end, part);
  return text;
}

static const char *of_rank(int rank) {
  return xg_arena_printf(&test_arena, "x = f32[%s] parameter(0)", repeat("1,", rank));
}

static const char *nested_tuples(int depth) {
  return xg_arena_printf(&test_arena, "x = %sf32[]%s parameter(0)", repeat("(", depth),
                         repeat(")", depth));
}

static const char *nested_operands(int depth) {
  return xg_arena_printf(&test_arena, X "y = negate(%sx%s)", repeat("negate(", depth),
                         repeat(")", depth));
}

static const char *call_tree(int depth, bool calls_twice) {
  const char *text = "c0 { " NEGATION " }";
  for (int i = 0; i < depth; i++) {
    text =
        xg_arena_printf(&test_arena, "%s c%d { x = f32[2,3] parameter(0) y = call(x), to_apply=c%d",
                        text, i + 1, i);
    text = calls_twice ? xg_arena_printf(&test_arena, "%s z = call(y), to_apply=c%d }", text, i)
                       : xg_arena_printf(&test_arena, "%s }", text);
  }
  return text;
}

static const char *nested_calls(int depth) { return call_tree(depth, false); }
static const char *doubling_calls(int depth) { return call_tree(depth, true); }

static const struct {
  const char *(*make)(int size);
  int largest;
  const char *message;
} limits[] = {
    {of_rank, 32, "rank limit of 32"},
    {nested_tuples, 200, "tuples nest deeper than the limit of 200"},
    {nested_operands, 200, "instructions nest deeper than the limit of 200"},
    {nested_calls, 200, "calls nest deeper than the limit of 200"},
    {doubling_calls, 22, "limit of 5 million instructions after inlining"},
};

START_TEST(keeps_to_limits) {
  xg_module *module = parse_module(limits[_i].make(limits[_i].largest));
  XG_ASSERT_FAILS(try_parse_module(limits[_i].make(limits[_i].largest + 1), &module),
                  limits[_i].message);
}
END_TEST

START_TEST(orders_a_long_backward_chain) {
  enum { LENGTH = 50000 };
  xg_text text = {0};
  for (int i = LENGTH; i > 0; i--)
    xg_text_printf(&text, "%sv%d = f32[] negate(v%d)\n", i == LENGTH ? "ROOT " : "", i, i - 1);
  xg_text_append(&text, "v0 = f32[] parameter(0)");
  ck_assert_int_eq(parse_module(text.data)->entry->root->id, LENGTH);
  xg_text_release(&text);
}
END_TEST

XG_TEST_SUITE(parser, cases) {
  tcase_add_loop_test(cases, prints_what_it_read, 0, XG_LENGTH(canonical_samples));
  tcase_add_loop_test(cases, reads_other_spellings, 0, XG_LENGTH(spellings));
  tcase_add_test(cases, reads_dialects);
  tcase_add_loop_test(cases, reads_utf16, 0, 4);
  tcase_add_test(cases, does_not_trust_a_trip_count);
  tcase_add_test(cases, counts_donations_depth_first);
  tcase_add_test(cases, fills_elided_constants_on_request);
  tcase_add_loop_test(cases, refuses, 0, XG_LENGTH(refusals));
  tcase_add_test(cases, points_at_the_fault);
  tcase_add_test(cases, notices_every_truncation);
  tcase_add_loop_test(cases, keeps_to_limits, 0, XG_LENGTH(limits));
  tcase_add_test(cases, orders_a_long_backward_chain);
}
