#include "core/passes/callbacks.h"

#include "core/verifier/verifier.h"
#include "support/modules.h"

#define CALL "custom_call_target=\"xla_ffi_python_gpu_callback\""
#define EFFECT CALL ", custom_call_has_side_effect=true "
#define KEEP "keep { ROOT x = f32[4] parameter(0) } "
#define FAIL                                                       \
  "fail { i = s32[] parameter(0) a = f32[4] custom-call(i), " CALL \
  " ROOT b = f32[4] custom-call(a, i), " CALL " } "
#define CHOICE                                                                                  \
  "ENTRY main { p = pred[] parameter(0) i = s32[] parameter(1) x = f32[4] parameter(2) ROOT y " \
  "= f32[4] conditional(p, i, x), true_computation=fail, false_computation=keep }"

static const struct {
  const char *text;
  int calls, conditionals;  // That remain.
} modules[] = {
    {"x = f32[4] parameter(0) p = () custom-call(x), " EFFECT "ROOT y = negate(x)", 0, 0},
    {"t = token[] parameter(0) x = f32[4] parameter(1) ROOT u = token[] custom-call(t, x), " EFFECT,
     0, 0},
    {"t = token[] parameter(0) ROOT u = (token[]) custom-call(t), " EFFECT, 0, 0},
    {KEEP FAIL CHOICE, 0, 0},
    // Near misses: a result, another target, a branch that computes, and an ordinary callback.
    {"t = token[] parameter(0) ROOT u = (token[], f32[4]) custom-call(t), " EFFECT, 1, 0},
    {"x = f32[4] parameter(0) p = () custom-call(x), custom_call_target=\"mine\", "
     "custom_call_has_side_effect=true ROOT y = negate(x)",
     1, 0},
    {"keep { x = f32[4] parameter(0) ROOT y = negate(x) } " FAIL CHOICE, 2, 1},
    {KEEP "fail { i = s32[] parameter(0) ROOT a = f32[4] custom-call(i), " CALL " } " CHOICE, 1, 1},
};

START_TEST(drops_only_callbacks_that_report) {
  xg_module *module = parse_module(modules[_i].text);
  xg_drop_callbacks(module);
  XG_ASSERT_OK(xg_module_verify(module));
  ck_assert_int_eq(count_opcode(module, XG_OPCODE_CUSTOM_CALL), modules[_i].calls);
  ck_assert_int_eq(count_opcode(module, XG_OPCODE_CONDITIONAL), modules[_i].conditionals);
}
END_TEST

XG_TEST_SUITE(callbacks, cases) {
  tcase_add_loop_test(cases, drops_only_callbacks_that_report, 0, XG_LENGTH(modules));
}
