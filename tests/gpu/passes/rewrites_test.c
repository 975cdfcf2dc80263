// What each preparing rewrite saves, against the same module without it.
#include "support/run.h"

#define SUM "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"
#define PRODUCT(left, right) \
  "f32[256,256] dot(" left ", " right "), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"

static const struct {
  const char *pass, *text;
} savings[] = {
    {"reuse-activations",
     "ENTRY main { x = f32[256,256] parameter(0) z = f32[256,256] broadcast(f32[] constant(0)), "
     "dimensions={}\n"
     "a = " PRODUCT("x", "x") "is_on = compare(a, z), direction=GT h = maximum(a, z)\n"
                              "b = " PRODUCT("h", "x") "c = " PRODUCT(
                                  "b", "x") "g = select(is_on, c, z) ROOT w = " PRODUCT("h",
                                                                                        "g") "}"},
    // Distances, which two passes need.
    {"write-out-tiny-reductions",
     SUM "ENTRY main { zero = f32[] constant(0) y = f32[2048,2] parameter(0)\n"
         "p = f32[2048,2048,2] broadcast(y), dimensions={0,2} q = f32[2048,2048,2] broadcast(y), "
         "dimensions={1,2}\n"
         "d = subtract(p, q) r = f32[2048,2048] reduce(multiply(d, d), zero), dimensions={2}, "
         "to_apply=sum\n"
         "t = f32[] reduce(r, zero), dimensions={0,1}, to_apply=sum b = f32[2048,2048] "
         "broadcast(t), dimensions={}\n"
         "ROOT s = f32[2048] reduce(abs(subtract(r, b)), zero), dimensions={1}, to_apply=sum }"},
};

START_TEST(needs_less_temporary_memory) {
  test_run with = run_text(savings[_i].text, (test_options){.highest_precision = true});
  test_run without = compile_text(
      savings[_i].text, (test_options){.disabled_pass = savings[_i].pass, .keeps_cublas = true},
      XG_STAGE_PLAN);
  ck_assert_int_lt(with.plan->temporary_bytes, without.plan->temporary_bytes);
}
END_TEST

XG_TEST_SUITE(rewrites, cases) {
  tcase_add_loop_test(cases, needs_less_temporary_memory, 0, XG_LENGTH(savings));
}
