#include <dlpack/dlpack.h>

#include "api/client.h"

START_TEST(describes_devices_and_types) {
  int count = 0;
  XG_ASSERT_OK(xg_device_count(XG_BACKEND_SIMULATOR, &count));
  xg_device_info info = {.struct_size = sizeof info};
  XG_ASSERT_OK(xg_device_describe(XG_BACKEND_SIMULATOR, count - 1, &info));
  ck_assert(info.backend == XG_BACKEND_SIMULATOR && info.compute_capability >= 75);
  XG_ASSERT_FAILS(xg_device_describe(XG_BACKEND_SIMULATOR, count, &info), "device");
  for (xg_element_type element = XG_ELEMENT_PRED; element <= XG_ELEMENT_F8E8M0FNU; element++)
    ck_assert_ptr_nonnull(xg_element_type_name(element));
  ck_assert_str_eq(xg_element_type_name(XG_ELEMENT_BF16), "bf16");
  ck_assert_ptr_null(xg_element_type_name(0));
  ck_assert_int_eq(xg_array_bytes((xg_array_type){XG_ELEMENT_S4, 1, (int64_t[]){3}}), 3);
  ck_assert_int_eq(xg_array_bytes((xg_array_type){XG_ELEMENT_F32, 1, (int64_t[]){-3}}), -1);
  ck_assert_int_eq(xg_array_bytes((xg_array_type){XG_ELEMENT_F32, 1, (int64_t[]){INT64_MAX}}), -1);
}
END_TEST

static void count_release(void *count) { ++*(int *)count; }

START_TEST(wraps_the_callers_memory) {
  xg_device *device = open_simulator();
  xg_buffer *owner = make_vector(device, 1, 1), *view;
  char *address = xg_buffer_address(owner);
  int releases = 0;
  XG_ASSERT_FAILS(xg_buffer_wrap(device, vector_type, address + 4, count_release, &releases, &view),
                  "aligned to 16");
  XG_ASSERT_OK(xg_buffer_wrap(device, vector_type, address, count_release, &releases, &view));
  XG_ASSERT_FAILS(xg_buffer_write(view, "short", 5, NULL), "5 bytes, but the buffer has 16");
  XG_ASSERT_OK(xg_buffer_write(view, (float[]){5, 6, 7, 8}, 16, NULL));
  xg_buffer_destroy(view, NULL);
  ck_assert_int_eq(releases, 1);
  assert_vector(owner, 5, 1);
  xg_buffer_destroy(owner, NULL);
  xg_device_close(device);
}
END_TEST

START_TEST(shares_memory_through_dlpack) {
  xg_device *device = open_simulator();
  xg_buffer *original = make_vector(device, 1, 1), *imported;
  DLManagedTensor *tensor;
  XG_ASSERT_OK(xg_buffer_to_dlpack(original, &tensor));
  xg_buffer_destroy(original, NULL);
  DLTensor *array = &tensor->dl_tensor;
  ck_assert(array->dtype.code == kDLFloat && array->dtype.bits == 32 && array->shape[0] == 4);
  array->strides[0] = 2;
  XG_ASSERT_FAILS(xg_buffer_from_dlpack(device, tensor, &imported), "row-major");
  array->strides[0] = 1;
  array->device.device_type = kDLCPU;
  XG_ASSERT_FAILS(xg_buffer_from_dlpack(device, tensor, &imported), "not on CUDA device 0");
  array->device.device_type = kDLCUDA;
  XG_ASSERT_OK(xg_buffer_from_dlpack(device, tensor, &imported));
  ck_assert_ptr_eq(xg_buffer_address(imported), array->data);
  assert_vector(imported, 1, 1);
  xg_device_close(device);
  xg_buffer_destroy(imported, NULL);
  ck_assert_int_eq(simulator_totals().context_references + simulator_totals().abandoned, 0);
}
END_TEST

// DLPack 1.x's layout, stated apart from the library's idea of it.
typedef struct versioned_tensor {
  uint32_t major, minor;
  void *context;
  void (*deleter)(struct versioned_tensor *self);
  uint64_t flags;
  DLTensor array;
} versioned_tensor;

static void count_deletion(versioned_tensor *tensor) { count_release(tensor->context); }

START_TEST(takes_versioned_and_managed_tensors) {
  enum { READ_ONLY = 1, PADDED = 4 };
  xg_device *device = open_simulator();
  xg_buffer *owner = make_vector(device, 1, 1), *imported;
  int deletions = 0;
  DLTensor array = {.data = xg_buffer_address(owner),
                    .device = {kDLCUDA, 3},
                    .ndim = 1,
                    .dtype = {kDLInt, 4, 1},
                    .shape = (int64_t[]){4}};
  versioned_tensor tensor = {2, 0, &deletions, count_deletion, 0, array};
#define IMPORT() xg_buffer_from_dlpack_versioned(device, (void *)&tensor, &imported)
  XG_ASSERT_FAILS(IMPORT(), "version 2.0");
  tensor.major = 1, tensor.minor = 99;
  XG_ASSERT_FAILS(IMPORT(), "on device 3");
  tensor.array.device.device_type = kDLCUDAManaged;
  XG_ASSERT_FAILS(IMPORT(), "4 bits");
  tensor.flags = PADDED;
  XG_ASSERT_OK(IMPORT());
  ck_assert_int_eq(xg_array_bytes(xg_buffer_type(imported)), 4);
  xg_buffer_destroy(imported, NULL);
  ck_assert_int_eq(deletions, 1);

  tensor.flags = READ_ONLY;
  tensor.array.dtype = (DLDataType){kDLFloat, 32, 1};
  XG_ASSERT_OK(IMPORT());
  xg_executable *executable = compile_with(sum_and_product, plain_options());
  xg_buffer *arguments[] = {imported, imported}, *results[] = {imported, NULL};
  XG_ASSERT_FAILS(xg_execute(executable, device, arguments, 2, results, 2, NULL), "read-only");
  XG_ASSERT_FAILS(xg_buffer_write(imported, (float[4]){0}, 16, NULL), "read-only");
  XG_ASSERT_FAILS(xg_buffer_to_dlpack(imported, &(DLManagedTensor *){0}), "read-only");
  results[0] = NULL;
  XG_ASSERT_OK(xg_execute(executable, device, arguments, 2, results, 2, NULL));
  assert_vector(results[0], 2, 2);
  assert_vector(owner, 1, 1);
  xg_buffer *made[] = {results[0], results[1], imported, owner};
  for (int i = 0; i < XG_LENGTH(made); i++) xg_buffer_destroy(made[i], NULL);
  xg_executable_destroy(executable);
  xg_device_close(device);
}
END_TEST

XG_TEST_SUITE(buffer, cases) {
  tcase_add_test(cases, describes_devices_and_types);
  tcase_add_test(cases, wraps_the_callers_memory);
  tcase_add_test(cases, shares_memory_through_dlpack);
  tcase_add_test(cases, takes_versioned_and_managed_tensors);
}
