#include "gpu/cost/table.h"

#include "support/test.h"

START_TEST(a_smaller_device_of_an_architecture_gets_its_own_table) {
  xg_target l40s;
  XG_ASSERT_OK(xg_target_describe(89, &l40s));
  xg_target l4 = l40s;
  xg_resize_target(&test_arena, &l4, 58, 300e9, 48 << 20);
  ck_assert_int_eq(l4.multiprocessors, 58);
  ck_assert_int_eq(l4.cache_bytes, 48 << 20);
  ck_assert_double_eq_tol(l4.costs->bytes_per_second, 300e9, 1);
  ck_assert_double_eq_tol(l4.costs->operations_per_second / 58,
                          l40s.costs->operations_per_second / 142, 1);
  ck_assert_double_eq(l4.costs->launch_seconds, l40s.costs->launch_seconds);
  ck_assert_uint_ne(xg_hash_device(&l4), xg_hash_device(&l40s));
}
END_TEST

START_TEST(every_entry_is_in_the_hash) {
  xg_target target;
  XG_ASSERT_OK(xg_target_describe(90, &target));
  const xg_cost_table *original = target.costs;
  uint64_t hash = xg_hash_device(&target);
  xg_cost_table costs;
  target.costs = &costs;
#define AS_CHECK(name, scaling, value) \
  costs = *original;                   \
  costs.name *= 2;                     \
  ck_assert_msg(xg_hash_device(&target) != hash, #name);
  XG_COSTS(AS_CHECK, , , )
}
END_TEST

XG_TEST_SUITE(cost_table, cases) {
  tcase_add_test(cases, a_smaller_device_of_an_architecture_gets_its_own_table);
  tcase_add_test(cases, every_entry_is_in_the_hash);
}
