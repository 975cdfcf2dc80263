#include <string.h>

#include "support/modules.h"
#include "support/run.h"

// A ninth power spreads the random arguments over all of their type.
#define PRODUCT(left, right, result)                                  \
  "ENTRY main { x = " left "[2,12,20] parameter(0) y = " right        \
  "[20,2,8] parameter(1)"                                             \
  " s = multiply(x, multiply(x, x)) t = multiply(y, multiply(y, y))"  \
  " a = multiply(s, multiply(s, s)) b = multiply(t, multiply(t, t))"  \
  " ROOT z = " result                                                 \
  "[2,12,8] dot(a, b), lhs_batch_dims={0}, lhs_contracting_dims={2}," \
  " rhs_batch_dims={1}, rhs_contracting_dims={0} }"

static const struct {
  const char *text;
  int products;
} products[] = {
    {PRODUCT("s16", "s16", "s16"), 2},
    {PRODUCT("u16", "u16", "s32"), 4},
    {PRODUCT("s16", "s16", "s64"), 5},
    {PRODUCT("u8", "s8", "s32"), 2},
    {PRODUCT("u8", "u8", "u8"), 1},
    {PRODUCT("s32", "s32", "s32"), 4},
    {PRODUCT("u64", "u64", "u64"), 8},
    {PRODUCT("s8", "s8", "s64"), 1},
    {"ENTRY main { x = pred[12,3] parameter(0) y = pred[3,8] parameter(1)"
     " ROOT z = pred[12,8] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",
     1},
};

static int count_products(const xg_module *module) {
  int count = 0;
  for (const char *at = print_module(module); (at = strstr(at, " dot(")); at++) count++;
  return count;
}

static test_run run_by_digits(const char *text) {
  xg_compiler_options options = {0};
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(90), &options.target));
  xg_cost_table costs = *options.target.costs;
  costs.operations_per_second /= 1e6;  // So that even a tiny product is worth tensor cores.
  options.target.costs = &costs;
  options.passes.disabled = (const char *[]){"thin-products", "tiled-products"};
  options.passes.disabled_count = 2;
  return run_text(text, (test_options){.compiler = &options});
}

START_TEST(wide_integers_are_multiplied_by_digits) {
  ck_assert_int_eq(count_products(run_by_digits(products[_i].text).module), products[_i].products);
}
END_TEST

// Every digit is -128 or near it, so one sum over the whole depth would pass 2^31.
#define DEEP_PRODUCT(type, value, sizes, dimensions)                                           \
  "ENTRY main { p = " type "[2," sizes "] parameter(0) one = " type "[] constant(1) c = " type \
  "[] constant(" value                                                                         \
  ")"                                                                                          \
  " m = " type "[2," sizes "] broadcast(one), dimensions={} b = " type "[2," sizes             \
  "] broadcast(c), dimensions={}"                                                              \
  " x = add(b, and(p, m)) ROOT z = " type "[2,2] dot(x, x), lhs_contracting_dims={" dimensions \
  "},"                                                                                         \
  " rhs_contracting_dims={" dimensions "} }"

static const char *const deep_products[] = {
    DEEP_PRODUCT("s64", "9187201950435737472", "34000", "1"),
    DEEP_PRODUCT("s32", "2139062144", "34,1000", "1,2"),
};

START_TEST(no_sum_of_digits_overflows) {
  ck_assert_int_eq(count_products(run_by_digits(deep_products[_i]).module), _i == 0 ? 14 : 5);
}
END_TEST

START_TEST(a_small_product_stays_a_reduction) {
  test_run run = compile_text(products[0].text, (test_options){0}, XG_STAGE_PLAN);
  ck_assert_int_eq(count_products(run.module), 0);
}
END_TEST

XG_TEST_SUITE(integer_products, cases) {
  tcase_add_loop_test(cases, wide_integers_are_multiplied_by_digits, 0, XG_LENGTH(products));
  tcase_add_loop_test(cases, no_sum_of_digits_overflows, 0, XG_LENGTH(deep_products));
  tcase_add_test(cases, a_small_product_stays_a_reduction);
}
