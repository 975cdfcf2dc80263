// The switches of techniques. Most need large arrays, and so are tested without running anything.
#include <string.h>

#include "support/modules.h"
#include "support/run.h"

#define SUM "f { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = add(a, b) }\n"

static const struct {
  const char *name, *text;
} techniques[] = {
    {"scan-tiles",
     SUM "ENTRY main { x = f32[16777216] parameter(0) z = f32[] constant(0) ROOT y = f32[16777216]"
         " reduce-window(x, z), window={size=16777216 pad=16777215_0}, to_apply=f }"},
    {"wide-column-scans", SUM
     "ENTRY main { x = f32[65536,256] parameter(0) z = f32[] constant(0) ROOT y = f32[65536,256]"
     " reduce-window(x, z), window={size=65536x1 pad=65535_0x0_0}, to_apply=f }"},
    {"wide-transposes",
     "ENTRY main { x = u8[4096,4096] parameter(0) ROOT y = u8[4096,4096] transpose(x), "
     "dimensions={1,0} }"},
    {"short-offsets", SUM
     "g { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = compare(a, b), direction=GE }\n"
     "ENTRY main { x = f32[8,8,4] parameter(0) s = f32[4,4,4] parameter(1) z = f32[] constant(0)"
     " ROOT y = f32[8,8,4] select-and-scatter(x, s, z), window={size=2x2x1 stride=2x2x1},"
     " select=g, scatter=f }"},
    {"batched-private-copies",
     SUM "ENTRY main { x = f32[64,512] parameter(0) i = s32[64,100000,1] parameter(1)"
         " u = f32[64,100000] parameter(2) ROOT y = f32[64,512] scatter(x, i, u),"
         " update_window_dims={}, inserted_window_dims={1}, scatter_dims_to_operand_dims={1},"
         " input_batching_dims={0}, scatter_indices_batching_dims={0}, index_vector_dim=2, "
         "to_apply=f }"},
    {"unrolled-scatters",
     SUM "ENTRY main { x = f32[50000,768] parameter(0) i = s32[65536,1] parameter(1)"
         " u = f32[65536,768] parameter(2) ROOT y = f32[50000,768] scatter(x, i, u),"
         " update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},"
         " index_vector_dim=1, to_apply=f }"},
};

START_TEST(a_disabled_technique_changes_the_kernel) {
  const char *text = techniques[_i].text;
  test_run with = compile_text(text, (test_options){0}, XG_STAGE_PLAN);
  test_run without =
      compile_text(text, (test_options){.disabled_pass = techniques[_i].name}, XG_STAGE_PLAN);
  ck_assert_str_ne(print_module(with.module), print_module(without.module));
}
END_TEST

START_TEST(bit_fields_can_be_disabled) {
  const char *text = "ENTRY main { x = s8[256] parameter(0) ROOT y = bf16[256] convert(x) }";
  for (int is_off = 0; is_off < 2; is_off++) {
    test_run run = run_text(text, (test_options){.disabled_pass = is_off ? "bit-fields" : NULL});
    ck_assert_int_eq(!strstr(run.plan->modules[0].ptx, "lop3"), is_off);
  }
}
END_TEST

XG_TEST_SUITE(techniques, cases) {
  tcase_add_test(cases, bit_fields_can_be_disabled);
  tcase_add_loop_test(cases, a_disabled_technique_changes_the_kernel, 0, XG_LENGTH(techniques));
}
