#include <string.h>

#include "core/base/random.h"
#include "core/ir/builder.h"
#include "core/literal/literal.h"
#include "core/text/graphviz.h"
#include "support/modules.h"

static void assert_contains(const char *text, const char *part) {
  ck_assert_msg(strstr(text, part), "no '%s' in:\n%.3000s", part, text);
}

// Every bit pattern of the narrow types, and random ones of the wide.
START_TEST(constants_read_back_exactly) {
  xg_type type = (xg_type)_i;
  int bits = type == XG_PRED ? 1 : xg_type_bits(type), size = xg_type_bytes(type);
  int64_t count = bits <= 16 ? (int64_t)1 << bits : 2000;
  xg_literal literal;
  XG_ASSERT_OK(xg_literal_allocate(&test_arena, xg_array_shape(&test_arena, type, XG_LIST(count)),
                                   &literal));
  xg_random random = {1};
  for (int64_t i = 0; i < count; i++) {
    uint64_t pattern[] = {bits <= 16 ? (uint64_t)i : xg_random_bits(&random),
                          xg_random_bits(&random)};
    memcpy((char *)literal.data + i * size, pattern, (size_t)size);
  }
  xg_module *module = xg_module_create(&test_arena, NULL);
  module->entry = xg_computation_create(module, NULL);
  module->entry->root = xg_build_constant(module->entry, literal);
  const xg_literal *reread = parse_module(print_module(module))->entry->root->attributes.literal;
  ck_assert_msg(memcmp(reread->data, literal.data, (size_t)(count * size)) == 0, "%s",
                xg_type_name(type));
}
END_TEST

START_TEST(names_become_unique_and_legal) {
  static const char *const hints[] = {"x",   "x", "x.1",    NULL,    "a b/c",
                                      "7up", "",  "negate", "token", "__x"};
  static const char *const names[] = {"x",    "x.2", "x.1",    "negate.1", "a_b_c",
                                      "_7up", "_",   "negate", "a_token",  "a___x"};
  xg_module *module = parse_module("p = f32[] parameter(0)");
  xg_computation *entry = module->entry;
  for (int i = 0; i < XG_LENGTH(hints); i++) {
    entry->root = xg_build_unary(entry, XG_OPCODE_NEGATE, entry->root);
    entry->root->name = hints[i];
  }
  const xg_computation *reread = parse_module(print_module(module))->entry;
  for (int i = 0; i < XG_LENGTH(names); i++)
    ck_assert_str_eq(reread->instructions.items[i + 1]->name, names[i]);
}
END_TEST

static const char loop_over_a_fusion[] =
    "fused { a = f32[4] parameter(0) b = add(exponential(a), exponential(a)) }"
    "body { s = (f32[4]) parameter(0) v = get-tuple-element(s), index=0"
    "       f = fusion(v), kind=kCustom, calls=fused, metadata={op_name=\"<\\\"&\"} t = tuple(f) }"
    "test { s = (f32[4]) parameter(0) c = pred[] constant(false) }"
    "main { s = (f32[4]) parameter(0) w = while(s), condition=test, body=body }";

static void print_threads(xg_text *text, const xg_backend_config *config) {
  (void)config;
  xg_text_append(text, ",\"threads\":128");
}

START_TEST(shows_what_passes_decided) {
  xg_module *module = parse_module(loop_over_a_fusion);
  assert_contains(print_module(module), "fusion(%v), kind=kLoop, calls=%fused");
  ck_assert_ptr_null(strstr(print_module(module), "backend_config"));
  xg_instruction *loop = module->entry->root;
  loop->attributes.number = 12;
  loop->called[1]->root->operands[0]->attributes.fusion = &(xg_fusion_attributes){
      .family = "row", .aliases = XG_LIST(0), .config = &(xg_backend_config){print_threads}};
  const char *text = print_module(module);
  assert_contains(text, "kind=kInput, output_to_operand_aliasing={{}: (0, {})}, calls=%fused");
  assert_contains(text, "backend_config={\"family\":\"row\",\"threads\":128}");
  assert_contains(text, "backend_config={\"known_trip_count\":{\"n\":\"12\"}}");
  ck_assert_int_eq(count_opcode(parse_module(text), XG_OPCODE_FUSION), 1);
}
END_TEST

START_TEST(graphviz_draws_steps) {
  xg_text text = {0};
  xg_module_print_graphviz(&text, parse_module(loop_over_a_fusion));
  assert_contains(text.data, "label=\"f\\lfusion\\l  exponential x2\\l  add\\l<\\\"&amp;\\l\"");
  assert_contains(text.data, "n1_0 -> n1_2 [label=\" f32[4]\"]");
  assert_contains(text.data, "n1_3 -> n3_1 [style=dashed]");
  ck_assert_ptr_null(strstr(text.data, "get-tuple-element"));
  ck_assert_ptr_null(strstr(text.data, "cluster_0"));
  xg_text_release(&text);
}
END_TEST

XG_TEST_SUITE(printer, cases) {
  tcase_add_loop_test(cases, constants_read_back_exactly, 0, XG_TOKEN);
  tcase_add_test(cases, names_become_unique_and_legal);
  tcase_add_test(cases, shows_what_passes_decided);
  tcase_add_test(cases, graphviz_draws_steps);
}
