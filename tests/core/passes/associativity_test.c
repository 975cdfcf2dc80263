#include "core/passes/expand/associativity.h"

#include "support/modules.h"

// Combines (m, c) with a later (n, d).
#define STEP(first, second, body)                                         \
  "m = " first "[] parameter(0) c = " second "[] parameter(1) n = " first \
  "[] parameter(2) "                                                      \
  "d = " second "[] parameter(3) " body
#define PAIR(type, results) STEP(type, type, "ROOT r = tuple(" results ")")

static const struct {
  const char *text;
  bool is_associative;
} steps[] = {
    {PAIR("f32", "multiply(m, n), add(multiply(n, c), d)"), true},
    {PAIR("c64", "multiply(n, m), add(d, multiply(c, n))"), true},
    // Complex numbers as pairs, and their tropical and bitwise cousins.
    {PAIR("s32", "subtract(multiply(m, n), multiply(c, d)), add(multiply(m, d), multiply(c, n))"),
     true},
    {PAIR("f32", "add(m, n), maximum(add(c, n), d)"), true},
    {PAIR("u8", "xor(m, n), minimum(d, c)"), true},
    {PAIR("pred", "and(m, n), or(and(c, n), d)"), true},
    // A segmented sum, the same by a product, and the last value that is not zero.
    {STEP("pred", "f32", "ROOT r = tuple(or(m, n), select(n, d, add(c, d)))"), true},
    {STEP("pred", "f32",
          "k = f32[] convert(not(n)) ROOT r = tuple(or(m, n), add(multiply(c, k), d))"),
     true},
    {STEP("f32", "f32",
          "z = f32[] constant(0) p = compare(n, z), direction=NE "
          "ROOT r = tuple(select(p, n, m), select(p, d, c))"),
     true},

    {PAIR("f32", "add(m, n), subtract(c, d)"), false},
    {PAIR("s32", "add(m, n), maximum(add(c, n), d)"), false},  // Sums may wrap.
    {PAIR("f32", "add(m, n), tanh(add(c, d))"), false},
    {STEP("pred", "f32", "ROOT r = tuple(and(m, n), select(n, d, add(c, d)))"), false},
    // These two hold for all small values, and for nearly all.
    {STEP("f32", "f32", "k = f32[] constant(1e6) ROOT r = tuple(add(m, n), minimum(add(c, d), k))"),
     false},
    {STEP("s32", "s32",
          "k = s32[] constant(12345) s = add(c, d) p = compare(s, k), direction=EQ "
          "ROOT r = tuple(add(m, n), select(p, d, s))"),
     false},
};

START_TEST(only_what_holds_is_proved) {
  ck_assert(xg_is_associative(parse_module(steps[_i].text)->entry) == steps[_i].is_associative);
}
END_TEST

XG_TEST_SUITE(associativity, cases) {
  tcase_add_loop_test(cases, only_what_holds_is_proved, 0, XG_LENGTH(steps));
}
