// tests/data/stablehlo has modules as we wrote them, jaxlib's other forms of each (see serialize.py
// there), and the HLO that all those must give.
#include "core/stablehlo/stablehlo.h"

#include <math.h>
#include <string.h>

#include "core/files/file.h"
#include "core/literal/literal.h"
#include "core/text/reader/scanner.h"
#include "support/modules.h"
#include "support/reference.h"

static xg_span read_sample(const char *name, const char *suffix) {
  xg_file file;
  XG_ASSERT_OK(xg_file_open(
      xg_arena_printf(&test_arena, "tests/data/stablehlo/%s.%s", name, suffix), SIZE_MAX, &file));
  xg_span copy = {xg_span_copy(&test_arena, (xg_span){file.data, file.size}), file.size};
  xg_file_close(&file);
  return copy;
}

static xg_status try_read(xg_span bytes, xg_module **out_module) {
  return xg_module_read(&test_arena, bytes.start, bytes.length, (xg_parse_options){0}, out_module);
}

static xg_module *read_module(xg_span bytes) {
  xg_module *module = NULL;
  XG_ASSERT_OK(try_read(bytes, &module));
  return module;
}

static xg_span span_of(const char *text) { return (xg_span){text, strlen(text)}; }

static const char *const samples[] = {"arrays", "control", "sharded"};
static const char *const forms[] = {"mlir", "generic", "mlirbc"};

START_TEST(every_form_gives_the_same_hlo) {
  const char *name = samples[_i / XG_LENGTH(forms)];
  xg_span module = read_sample(name, forms[_i % XG_LENGTH(forms)]);
  ck_assert_str_eq(print_module(read_module(module)), read_sample(name, "hlo").start);
}
END_TEST

START_TEST(keeps_source_locations) {
  XG_EACH(instruction, read_module(read_sample("arrays", forms[_i]))->entry) {
    if (instruction->opcode != XG_OPCODE_EXPONENTIAL) continue;
    ck_assert_str_eq(instruction->location.file, "model.py");
    ck_assert_int_eq(instruction->location.line, 7);
    ck_assert_int_eq(instruction->location.column, 3);
    return;
  }
  ck_abort_msg("there is no exponential");
}
END_TEST

START_TEST(reads_a_file_of_jax_export) {
  ck_assert_int_eq(count_opcode(read_module(read_sample("sine", "export")), XG_OPCODE_SINE), 1);
}
END_TEST

START_TEST(refuses_every_truncation) {
  xg_span whole = read_sample("control", _i ? "mlirbc" : "mlir");
  size_t needed = _i ? whole.length : (size_t)(strrchr(whole.start, '}') - whole.start) + 1;
  for (size_t size = 0; size < needed; size += 7) {
    xg_module *module = NULL;
    xg_status status =
        try_read((xg_span){xg_arena_copy(&test_arena, whole.start, size), size}, &module);
    ck_assert_msg(status && xg_status_cause(status) != XG_CAUSE_INTERNAL, "at %zu bytes", size);
    xg_status_free(status);
  }
}
END_TEST

static const struct {
  const char *before, *after, *message;  // The first two are equally long.
} edited_bytecode[] = {
    {"StableHLO_v1.25", "StableHLO_v1.26", "StableHLO 1.26 is newer than 1.25"},
    {"StableHLO_v1.25", "MLIR22.0.0git..", "not a portable artifact"},
    {"exponential_v2", "exponential_v3", "model.py:7:3: vhlo.exponential_v3 'jit(f)/exp': unknown"},
    {"select_v1", "choose_v1", "vhlo.choose_v1: unknown or unsupported operation"},
};

START_TEST(refuses_newer_bytecode_by_name) {
  xg_span bytes = read_sample("arrays", "mlirbc");
  size_t length = strlen(edited_bytecode[_i].before);
  char *found = memmem(bytes.start, bytes.length, edited_bytecode[_i].before, length);
  ck_assert_ptr_nonnull(found);
  memcpy(found, edited_bytecode[_i].after, length);
  XG_ASSERT_FAILS(try_read(bytes, &(xg_module *){NULL}), edited_bytecode[_i].message);
}
END_TEST

#define V "tensor<4xf32>"
#define MAIN(body) "func.func @main(%x: " V ") -> " V " {\n" body "\n return %x : " V "\n}"
#define ON_MESH(body)                                   \
  "module attributes {mhlo.num_partitions = 4 : i32} {" \
  "sdy.mesh @m = <[\"a\"=4]> " MAIN(body) "}"

static const struct {
  const char *text, *message;
} refusals[] = {
    {MAIN("%y = stablehlo.frobnicate %x : " V), "line 2: stablehlo.frobnicate: unknown"},
    {MAIN("%y = chlo.frobnicate %x : " V " -> " V " loc(#a)") "#a = loc(\"f\"(callsite(#b at #a)))"
                                                              "#b = loc(\"m.py\":3:4 to :9)",
     "m.py:3:4: chlo.frobnicate 'f': unknown"},
    {MAIN("%y = stablehlo.negate %z : " V), "2:23: this value is not defined"},
    {MAIN("%y = stablehlo.add %x : " V), "line 2: stablehlo.add: in 'main': add: it takes 2"},
    {MAIN("%y = stablehlo.convert %x : (" V ") -> tensor<?xf32>"), "a dynamic shape"},
    {MAIN("%y = stablehlo.convert %x : (" V ") -> tensor<4xf6E2M3FN>"),
     "unsupported type: f6E2M3FN"},
    {MAIN("%y = stablehlo.iota dim = 0 : tensor<4611686018427387904xf32>"), "2^62 bytes"},
    {MAIN("%y = stablehlo.constant dense<[1, 2]> : tensor<3xi32>"), "has 2 items"},
    {MAIN("%y = stablehlo.constant dense<256> : tensor<ui8>"), "does not fit in ui8"},
    {MAIN("%y = stablehlo.constant dense<\"0x00\"> : " V), "1 bytes are not the elements"},
    {MAIN("%y = stablehlo.constant dense_resource<__elided__> : " V), "elided"},
    {MAIN("%y = call @absent(%x) : (" V ") -> " V), "@absent is not defined"},
    {MAIN("%y = call @main(%x) : (" V ") -> " V), "calls itself"},
    {MAIN("%y = \"stablehlo.infeed\"(%x) : (" V ") -> " V), "talks to the host"},
    {MAIN("%y = \"stablehlo.map\"(%x) ({^b(%e: tensor<f32>): stablehlo.return %x : " V "}) : (" V
          ") -> " V),
     "only loops and branches may use a value from outside"},
    {ON_MESH("%y = sdy.reshard %x <@m, [{\"b\"}]> : " V), "the mesh has no axis \"b\""},
    {ON_MESH("%y = sdy.reshard %x <@m, [{\"a\", \"a\":(1)2}]> : " V), "used twice"},
    {MAIN("%y = stablehlo.sine %x {result_accuracy = {mode = TOLERANCE, atol = 1.0e999}} : " V),
     "must be a finite f32"},
    {"module {\n}", "no public function"},
};

START_TEST(refuses_bad_text) {
  XG_ASSERT_FAILS(try_read(span_of(refusals[_i].text), &(xg_module *){NULL}), refusals[_i].message);
}
END_TEST

START_TEST(limits_nesting) {
  const char *brackets = "";
  for (int i = 0; i < XG_MAX_NESTING; i++)
    brackets = xg_arena_printf(&test_arena, "[%s]", brackets);
  const char *text = xg_arena_printf(&test_arena, "module attributes {a = [%s]} {}", brackets);
  XG_ASSERT_FAILS(try_read(span_of(text), &(xg_module *){NULL}), "limit of 200 levels");
}
END_TEST

START_TEST(shardings_vanish_on_one_device) {
  xg_module *module = read_module(span_of(
      "sdy.mesh @m = <[\"a\"=1]> func.func @main(%x: " V
      " {sdy.sharding = #sdy.sharding<@m, [{}]>})"
      "{ %y = sdy.sharding_constraint %x <@m, [{\"a\"}]> : " V
      "  %z = sdy.manual_computation(%y) in_shardings=[<@m, [{}]>] out_shardings=[<@m, [{}]>]"
      "    manual_axes={\"a\"} (%w: " V ") { sdy.return %w : " V " } : (" V ") -> " V
      "  return %z : " V "}"));
  ck_assert_int_eq(module->entry->instructions.count, 1);
  ck_assert_ptr_null(module->entry->root->sharding);
}
END_TEST

#define SHARDED_MAIN(argument, body)                                   \
  "func.func @main(%x: " V " {" argument "}) {" body " return %y : " V \
  "}"                                                                  \
  "func.func private @xla.sdy.manual_computation_body(%w: " HALF ") { return %w : " HALF "}"
#define HALF "tensor<2xf32>"
#define HIDDEN(attributes) "mhlo.frontend_attributes = {" attributes "}"
#define CUT "<@m, [{\\22a\\22}]>"
#define EACH_CUT "\"#sdy.sharding_per_value<[" CUT "]>\""

// clang-format off
START_TEST(restores_shardy_from_frontend_attributes) {
  const char *hidden =
    "module attributes {mhlo.num_partitions = 2 : i32, "
      HIDDEN("xla.sdy.meshes = \"{m = #sdy.mesh<[\\22a\\22=2]>}\"") "} {"
    SHARDED_MAIN(HIDDEN("xla.sdy.sharding = \"#sdy.sharding" CUT "\""),
      "%0 = stablehlo.custom_call @Sharding(%x) {" HIDDEN("xla.sdy.sharding = " EACH_CUT) "} : " V
      "%1 = stablehlo.custom_call @xla.sdy.GlobalToLocalShape(%0) {"
        HIDDEN("xla.sdy.in_shardings = " EACH_CUT ", "
               "xla.sdy.manual_axes = \"#sdy<manual_axes{\\22a\\22}>\"") "} : " HALF
      "%2 = call @xla.sdy.manual_computation_body(%1) : " HALF
      "%y = stablehlo.custom_call @xla.sdy.LocalToGlobalShape(%2) {"
        HIDDEN("xla.sdy.out_shardings = " EACH_CUT) "} : " V) "}";
  const char *plain =
    "module attributes {mhlo.num_partitions = 2 : i32} { sdy.mesh @m = <[\"a\"=2]>"
    SHARDED_MAIN("sdy.sharding = #sdy.sharding<@m, [{\"a\"}]>",
      "%0 = sdy.sharding_constraint %x <@m, [{\"a\"}]> : " V
      "%y = sdy.manual_computation(%0) in_shardings=[<@m, [{\"a\"}]>] "
        "out_shardings=[<@m, [{\"a\"}]>] manual_axes={\"a\"} (%1: " HALF ") {"
      "%2 = call @xla.sdy.manual_computation_body(%1) : " HALF " sdy.return %2 : " HALF "} : " V) "}";
  ck_assert_str_eq(print_module(read_module(span_of(hidden))), print_module(read_module(span_of(plain))));
}
END_TEST
// clang-format on

START_TEST(a_custom_call_gets_the_layouts_that_it_asks_for) {
  xg_module *module = read_module(
      span_of("func.func @main(%x: tensor<2x3x4xf32>) { %y = stablehlo.custom_call @f(%x) {"
              "  operand_layouts = [dense<[0, 2, 1]> : tensor<3xindex>],"
              "  result_layouts = [dense<[0, 2, 1]> : tensor<3xindex>]} : tensor<2x3x4xf32>"
              "  return %y : tensor<2x3x4xf32> }"));
  const char *expected = print_module(parse_module(
      "main { Arg_0 = f32[2,3,4] parameter(0)"
      "  transpose = transpose(Arg_0), dimensions={1,2,0}  reshape = f32[2,3,4] reshape(transpose)"
      "  custom-call = f32[2,3,4] custom-call(reshape), custom_call_target=\"f\""
      "  reshape.1 = f32[3,4,2] reshape(custom-call)"
      "  transpose.1 = transpose(reshape.1), dimensions={2,0,1} }"));
  ck_assert_str_eq(print_module(module), expected);
}
END_TEST

START_TEST(branches_share_a_large_constant) {
  char *digits = memset(xg_arena_allocate(&test_arena, 4001), '7', 4000);
  const char *text =
      xg_arena_printf(&test_arena,
                      "func.func @main(%%p: tensor<i1>) { %%c = stablehlo.constant dense<\"0x%s\"> "
                      ": tensor<2000xi8>"
                      "  %%y = \"stablehlo.if\"(%%p) ({ return %%c : tensor<2000xi8> }, { return "
                      "%%c : tensor<2000xi8> })"
                      "    : (tensor<i1>) -> tensor<2000xi8>  return %%y : tensor<2000xi8> }",
                      digits);
  ck_assert_int_eq(count_opcode(read_module(span_of(text)), XG_OPCODE_CONSTANT), 1);
}
END_TEST

START_TEST(a_computation_may_be_named_module) {
  ck_assert_ptr_nonnull(read_module(span_of("module { x = f32[] parameter(0) }")));
}
END_TEST

// The values are SciPy's.
static const struct {
  const char *name;
  double left, right, value;  // The right operand is NaN if there is none.
} functions[] = {
    {"erfc", 0.25, NAN, 0.7236736098317631},
    {"erfc", -1.5, NAN, 1.9661051464753108},
    {"erfc", 7.75, NAN, 5.939747859517147e-28},
    {"erfc", 40.0, NAN, 0.0},
    {"erf_inv", -0.5, NAN, -0.4769362762044699},
    {"erf_inv", 0.9999990463256836, NAN, 3.4655050258033304},
    {"erf_inv", 1.0, NAN, INFINITY},
    {"erf_inv", 2.0, NAN, NAN},
    {"bessel_i1e", -3.0, NAN, -0.19682671329730084},
    {"bessel_i1e", 50.0, NAN, 0.055993123892895395},
    {"zeta", 2.5, 1.5, 0.5902563850764314},
    {"zeta", 1.0, 2.0, INFINITY},
    {"polygamma", 0.0, 3.0, 0.9227843350984671},
    {"polygamma", 2.0, 0.5, -16.828796644234316},
    {"lgamma", 0.5, NAN, 0.5723649429247},
    {"atan", 2.0, NAN, 1.1071487177940904},
    {"square", -3.0, NAN, 9.0},
    {"next_after", 2.0, 2.0, 2.0},
};

START_TEST(expands_chlo_functions) {
  for (int is_double = 0; is_double < 2; is_double++) {
    const char *type = is_double ? "tensor<f64>" : "tensor<f32>";
    bool is_unary = isnan(functions[_i].right);
    const char *text =
        xg_arena_printf(&test_arena,
                        "func.func @main() { %%a = stablehlo.constant dense<%.17g> : %s "
                        "%%b = stablehlo.constant dense<%.17g> : %s %%y = chlo.%s %%a%s : %s -> %s "
                        "return %%y : %s }",
                        functions[_i].left, type, is_unary ? 0 : functions[_i].right, type,
                        functions[_i].name, is_unary ? "" : ", %b", type, type, type);
    xg_literal result =
        evaluate_module(read_module(span_of(text)), (xg_literal_vector){0}).items[0];
    double actual = xg_literal_get_double(&result, 0), expected = functions[_i].value;
    ck_assert_msg(actual == expected || (isnan(actual) && isnan(expected)) ||
                      fabs(actual / expected - 1) < (is_double ? 4e-15 : 1e-6),
                  "%s gives %.17g", text, actual);
  }
}
END_TEST

XG_TEST_SUITE(stablehlo, cases) {
  tcase_add_loop_test(cases, every_form_gives_the_same_hlo, 0,
                      XG_LENGTH(samples) * XG_LENGTH(forms));
  tcase_add_loop_test(cases, keeps_source_locations, 0, XG_LENGTH(forms));
  tcase_add_test(cases, reads_a_file_of_jax_export);
  tcase_add_loop_test(cases, refuses_every_truncation, 0, 2);
  tcase_add_loop_test(cases, refuses_newer_bytecode_by_name, 0, XG_LENGTH(edited_bytecode));
  tcase_add_loop_test(cases, refuses_bad_text, 0, XG_LENGTH(refusals));
  tcase_add_test(cases, limits_nesting);
  tcase_add_test(cases, shardings_vanish_on_one_device);
  tcase_add_test(cases, restores_shardy_from_frontend_attributes);
  tcase_add_test(cases, a_custom_call_gets_the_layouts_that_it_asks_for);
  tcase_add_test(cases, branches_share_a_large_constant);
  tcase_add_test(cases, a_computation_may_be_named_module);
  tcase_add_loop_test(cases, expands_chlo_functions, 0, XG_LENGTH(functions));
}
