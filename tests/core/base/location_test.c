#include "core/base/location.h"

#include <sys/stat.h>

#include "support/scratch.h"

START_TEST(a_folder_is_never_read_as_a_pattern) {
  const char *folder = scratch_path("a[1]{b,c}*");
  ck_assert_int_eq(mkdir(folder, S_IRWXU), 0);
  const char *file = write_scratch("a[1]{b,c}*/libsome.so.3", "", 0);
  ck_assert_pstr_eq(xg_find_under(&test_arena, folder, "lib{other,some}.so.*"), file);
  ck_assert_ptr_null(xg_find_under(&test_arena, folder, "libother.so.*"));
  ck_assert_ptr_null(xg_find_under(&test_arena, NULL, "*"));
}
END_TEST

START_TEST(a_program_outside_a_wheel_has_no_packages) {
  ck_assert_pstr_eq(xg_own_folder(&test_arena), xg_program_folder(&test_arena));
  ck_assert_ptr_nonnull(xg_find_under(&test_arena, xg_own_folder(&test_arena), "core"));
  ck_assert_ptr_null(xg_find_in_packages(&test_arena, "*"));
}
END_TEST

XG_TEST_SUITE(location, cases) {
  tcase_add_test(cases, a_folder_is_never_read_as_a_pattern);
  tcase_add_test(cases, a_program_outside_a_wheel_has_no_packages);
}
