// Each row breaks one of the driver's rules for a tensor map that is otherwise valid.
#include <string.h>

#include "sim/driver/fixture.h"

typedef struct {
  const char *reason;
  CUtensorMapDataType type;  // Zero in a row stands for the valid value, in all that follow.
  cuuint32_t rank, offset;
  cuuint64_t size, stride;
  cuuint32_t width, height, step;
  CUtensorMapSwizzle swizzle;
  CUtensorMapFloatOOBfill fill;
  int lower, upper;  // Either makes it an im2col map.
} map_case;

static const map_case cases_of_maps[] = {
    {"", .swizzle = CU_TENSOR_MAP_SWIZZLE_64B},
    {"", .size = (cuuint64_t)1 << 32, .height = 256, .step = 8},
    {"", .lower = -128, .upper = 127, .height = 1024},
    {"no data type 13", .type = 13},
    {"the rank is 6", .rank = 6},
    {"not aligned to 16", .offset = 8},
    {"not 1 to 2^32", .size = ((cuuint64_t)1 << 32) + 1},
    {"a stride of 72 bytes", .stride = 72},
    {"below 2^40", .stride = (cuuint64_t)1 << 40},
    {"has 257 elements", .height = 257},
    {"has 24 bytes, no multiple", .width = 24},
    {"element stride of 9", .step = 9},
    {"over the swizzle's 32", .swizzle = CU_TENSOR_MAP_SWIZZLE_32B},
    {"no swizzle 4", .swizzle = 4},
    {"fill 1 does not exist", .fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA},
    {"the rank is 2, not 3", .lower = -1, .rank = 2},
    {"[-128, 127]", .lower = -129},
    {"[-16, 15]", .upper = 16, .rank = 5},
    {"leave no pixel", .lower = 3, .upper = -5},
    {"has 1025 elements", .lower = -1, .height = 1025},
};

static CUresult encode(CUtensorMap *out_map, const map_case *it, CUdeviceptr address) {
  cuuint64_t sizes[] = {64, it->size ? it->size : 8, 8, 8, 8, 8};
  cuuint64_t strides[] = {it->stride ? it->stride : 64, 512, 4096, 32768, 262144};
  cuuint32_t box[] = {it->width ? it->width : 64, it->height ? it->height : 8, 1, 1, 1, 1};
  cuuint32_t steps[] = {1, it->step ? it->step : 1, 1, 1, 1, 1}, rank = it->rank ? it->rank : 4;
  int lower[] = {it->lower, 0, 0}, upper[] = {it->upper, 0, 0};
  void *start = as_pointer(address + it->offset);
  if (it->lower || it->upper)
    return cuTensorMapEncodeIm2col(out_map, it->type, rank, start, sizes, strides, lower, upper,
                                   box[0], box[1], steps, 0, it->swizzle, 0, it->fill);
  return cuTensorMapEncodeTiled(out_map, it->type, rank, start, sizes, strides, box, steps, 0,
                                it->swizzle, 0, it->fill);
}

START_TEST(keeps_the_rules_of_the_arguments) {
  const map_case *it = &cases_of_maps[_i];
  CUtensorMap map;
  FAILS(encode(&map, it, words_of(0)), *it->reason ? CUDA_ERROR_INVALID_VALUE : 0, it->reason);
}
END_TEST

START_TEST(replacing_the_address_equals_encoding_anew) {
  CUdeviceptr first = words_of(0), second = words_of(0);
  CUtensorMap replaced = {0}, fresh;
  FAILS(cuTensorMapReplaceAddress(&replaced, as_pointer(second)), CUDA_ERROR_INVALID_VALUE,
        "never encoded");
  SUCCEEDS(encode(&replaced, cases_of_maps, first));
  SUCCEEDS(encode(&fresh, cases_of_maps, second));
  FAILS(cuTensorMapReplaceAddress(&replaced, as_pointer(second + 4)), CUDA_ERROR_INVALID_VALUE,
        "not aligned");
  ck_assert_mem_ne(&replaced, &fresh, sizeof fresh);
  SUCCEEDS(cuTensorMapReplaceAddress(&replaced, as_pointer(second)));
  ck_assert_mem_eq(&replaced, &fresh, sizeof fresh);
}
END_TEST

START_TEST(older_devices_have_none) {
  start_device_with((xg_sim_settings){.compute_capability = 89});
  CUtensorMap map;
  FAILS(encode(&map, cases_of_maps, words_of(0)), CUDA_ERROR_NOT_SUPPORTED, "need sm_90");
}
END_TEST

XG_TEST_SUITE(driver_tensor_maps, cases) {
  USE_DEVICE(cases);
  tcase_add_loop_test(cases, keeps_the_rules_of_the_arguments, 0, XG_LENGTH(cases_of_maps));
  tcase_add_test(cases, replacing_the_address_equals_encoding_anew);
  tcase_add_test(cases, older_devices_have_none);
}
