// An executable with Hopper's kernels on a later GPU.
#include <dlfcn.h>
#include <string.h>

#include "api/client.h"
#include "api/runtime/handles.h"

enum { SIZE = 384, LATER_GPU = 120 };

static const char squared_and_negated[] =
    "x = f32[384,384] parameter(0) h = bf16[384,384] convert(x)\n"
    "d = f32[384,384] dot(h, h), lhs_contracting_dims={1}, rhs_contracting_dims={1} n = negate(d)";

static void restore_simulator(void) { simulate_architecture(90); }

static xg_executable *compile_for_hopper(uint64_t flags) {
  xg_compile_options options = plain_options();
  options.flags |= flags;
  xg_executable *executable = compile_with(squared_and_negated, options);
  ck_assert(executable->contents.plan->architecture_specific);
  ck_assert(!executable->contents.plan->portable && !executable->completed_plan);
  return executable;
}

#define FROM_LIBRARY(name) ((__typeof__(name) *)dlsym(library, #name))
#define CALL(name) (library ? FROM_LIBRARY(name) : (name))

// Through the runtime library if one is given. Destroys the executable.
static xg_status run_on_later_gpu(void *library, xg_executable *executable) {
  float *values = XG_NEW_ARRAY(&test_arena, float, SIZE *SIZE);
  for (int i = 0; i < SIZE * SIZE; i++) values[i] = 2;
  xg_array_type type = {XG_ELEMENT_F32, 2, (const int64_t[]){SIZE, SIZE}};
  xg_device *device;
  xg_buffer *x, *y = NULL;
  simulate_architecture(LATER_GPU);
  XG_ASSERT_OK(CALL(xg_device_open)(XG_BACKEND_SIMULATOR, 0, &device));
  XG_ASSERT_OK(CALL(xg_buffer_create)(device, type, values, NULL, &x));
  xg_status status = CALL(xg_execute)(executable, device, &x, 1, &y, 1, NULL);
  if (status == XG_OK) {
    XG_ASSERT_OK(CALL(xg_buffer_read)(y, values, sizeof *values * SIZE * SIZE, NULL));
    ck_assert_float_eq(values[SIZE * SIZE - 1], -4 * SIZE);
  }
  CALL(xg_buffer_destroy)(x, NULL);
  CALL(xg_buffer_destroy)(y, NULL);
  CALL(xg_executable_destroy)(executable);
  CALL(xg_device_close)(device);
  restore_simulator();
  return status;
}

START_TEST(a_saved_one_needs_only_the_runtime_library) {
  xg_executable *executable = compile_for_hopper(0);
  XG_ASSERT_OK(xg_executable_save(executable, scratch_path("saved")));
  xg_executable_destroy(executable);
  void *library = dlopen(build_product("libxlagpu-runtime.so"), RTLD_NOW | RTLD_LOCAL);
  ck_assert_msg(library != NULL, "%s", dlerror());
  XG_ASSERT_OK(FROM_LIBRARY(xg_executable_load)(scratch_path("saved"), &executable));
  XG_ASSERT_OK(run_on_later_gpu(library, executable));
}
END_TEST

START_TEST(a_fresh_one_is_completed_when_it_meets_that_gpu) {
  XG_ASSERT_OK(run_on_later_gpu(NULL, compile_for_hopper(0)));
}
END_TEST

START_TEST(one_for_sm_90a_is_refused_by_name) {
  xg_status status = run_on_later_gpu(NULL, compile_for_hopper(XG_COMPILE_ARCHITECTURE_SPECIFIC));
  ck_assert_ptr_nonnull(strstr(xg_status_message(status), "is for sm_90a"));
  xg_status_free(status);
}
END_TEST

XG_TEST_SUITE(portable, cases) {
  tcase_add_test(cases, a_saved_one_needs_only_the_runtime_library);
  tcase_add_test(cases, a_fresh_one_is_completed_when_it_meets_that_gpu);
  tcase_add_test(cases, one_for_sm_90a_is_refused_by_name);
}
