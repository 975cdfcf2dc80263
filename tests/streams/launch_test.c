// The launch contract: tensor maps, launch attributes, and the choice of a portable plan.
#include <string.h>

#include "streams/fixture.h"
#include "streams/format/validation.h"
#include "streams/run/run.h"

// Runs a plan that computes x + multiple * y, and returns the plan that was loaded.
static const xg_plan *run_once(const xg_plan *plan, int multiple) {
  xg_program *program = load_plan(plan);
  const xg_plan *loaded = xg_program_plan(program);
  vectors buffers = make_vectors(1);
  run_and_check(program, &buffers, multiple);
  xg_program_unload(program);
  release_vectors(&buffers);
  return loaded;
}

START_TEST(a_plan_for_hopper_runs_in_every_setting) {
  open_device(_i);
  const xg_plan *plan = make_plan_for_hopper();
  ck_assert_ptr_eq(run_once(plan, 7), plan);
  close_device();
}
END_TEST

START_TEST(a_later_device_gets_the_portable_plan) {
  open_device_as(DEFAULT_SETTING, 100);
  xg_plan *plan = make_plan_for_hopper();
  ck_assert_ptr_eq(run_once(plan, 7), plan->portable);
  plan->portable = NULL;
  XG_ASSERT_FAILS(xg_program_load(executor, plan, NULL, &(xg_program *){0}), "is for sm_90a, and");
  close_device();
}
END_TEST

START_TEST(a_smaller_device_gets_the_portable_plan) {
  open_device(DEFAULT_SETTING);
  xg_plan *plan = make_plan_for_hopper();
  plan->kernels[1].blocks = 1 << 20;  // The cooperative one.
  ck_assert_ptr_eq(run_once(plan, 7), plan->portable);
  plan->portable = NULL;
  XG_ASSERT_FAILS(xg_program_load(executor, plan, NULL, &(xg_program *){0}), "blocks at once");
  close_device();
}
END_TEST

static xg_text launches;

static CUresult note_attributes(const CUlaunchConfig *launch, CUfunction function, void **arguments,
                                void **extra) {
  for (unsigned i = 0; i < launch->numAttrs; i++) {
    const CUlaunchAttribute *attribute = &launch->attrs[i];
    if (attribute->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      xg_text_printf(&launches, " cluster=%u", attribute->value.clusterDim.x);
    if (attribute->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) xg_text_append(&launches, " cooperative");
    if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      xg_text_append(&launches, " dependent");
  }
  xg_text_append(&launches, ";");
  return plain->cuLaunchKernelEx(launch, function, arguments, extra);
}

START_TEST(a_launch_is_dependent_only_behind_a_kernel) {
  open_device(_i ? NO_GRAPHS : DEFAULT_SETTING);
  intercept_driver()->cuLaunchKernelEx = note_attributes;
  xg_plan *plan = make_plan_for_hopper();
  xg_step add_y = add(result(0), argument(1), result(0));
  plan->main = SEQUENCE(copy(argument(0), result(0)), add_y, add_y,
                        less(argument(0), argument(1), temporary(0)));
  run_once(plan, 2);
  ck_assert_str_eq(launches.data, " cluster=1; cluster=1 dependent; cooperative;");
  xg_text_release(&launches);
  close_device();
}
END_TEST

// Copies its second parameter to its second buffer.
static const char map_copying_ptx[] =
    ".version 8.0\n.target sm_90\n.address_size 64\n"
    ".visible .entry copy_map(.param .align 8 .b8 table[16], .param .align 64 .b8 map[128]) {\n"
    "  .reg .u32 %i, %word;\n  .reg .u64 %from, %to;\n"
    "  mov.u32 %i, %tid.x;\n  mov.b64 %from, map;\n  ld.param.u64 %to, [table+8];\n"
    "  mad.wide.u32 %from, %i, 4, %from;\n  mad.wide.u32 %to, %i, 4, %to;\n"
    "  ld.param.u32 %word, [%from];\n  st.global.u32 [%to], %word;\n  ret;\n}\n";

enum { IMAGE_OFFSET = 32, IMAGE_BYTES = 2 * 64 * 5 * 6 * 3 };

static const xg_plan *make_map_copying_plan(xg_tensor_map_mode mode) {
  xg_plan_parameter parameters[] = {{.kind = XG_PARAMETER_BUFFER_TABLE},
                                    {XG_PARAMETER_TENSOR_MAP,
                                     {.mode = mode,
                                      .offset = IMAGE_OFFSET,
                                      .type = XG_BF16,
                                      .rank = 4,
                                      .dimensions = {64, 5, 6, 3},
                                      .byte_strides = {0, 128, 640, 3840},
                                      .element_strides = {1, 2, 1, 1},
                                      .box = {64, 4, 2, 1},
                                      .lower_corner = {-1, -2},
                                      .upper_corner = {0, -1},
                                      .swizzle_bytes = 128,
                                      .l2_promotion_bytes = 256}}};
  xg_plan *plan =
      make_plan(SEQUENCE(STEP(XG_STEP_KERNEL, resized(argument(0), IMAGE_OFFSET + IMAGE_BYTES),
                              resized(result(0), sizeof(CUtensorMap)))));
  set_signature(plan, LIST(int64_t, IMAGE_OFFSET + IMAGE_BYTES), sizeof(CUtensorMap));
  plan->modules[0].ptx = map_copying_ptx;
  plan->kernels[0] =
      (xg_plan_kernel){"copy_map", 0, 1, 32, 0, XG_COPY_ARRAY(&test_arena, parameters, 2), 2, {0}};
  plan->kernel_count = 1;
  return plan;
}

static void encode_directly(xg_tensor_map_mode mode, xg_device_address image,
                            CUtensorMap *out_map) {
  xg_scope scope;
  XG_ASSERT_OK(xg_scope_enter(executor, NULL, &scope));
#define TENSOR                                                                       \
  out_map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 4, xg_as_pointer(image + IMAGE_OFFSET), \
      (cuuint64_t[]){64, 5, 6, 3}, (cuuint64_t[]){128, 640, 3840}
#define TRAVERSAL                                                                        \
  (cuuint32_t[]){1, 2, 1, 1}, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, \
      CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE
  xg_status status =
      mode == XG_TENSOR_MAP_TILED
          ? XG_CUDA(&scope, cuTensorMapEncodeTiled, TENSOR, (cuuint32_t[]){64, 4, 2, 1}, TRAVERSAL)
          : XG_CUDA(&scope, cuTensorMapEncodeIm2col, TENSOR, (int[]){-1, -2}, (int[]){0, -1}, 64, 4,
                    TRAVERSAL);
  XG_ASSERT_OK(xg_scope_leave(&scope, status));
}

START_TEST(a_kernel_gets_the_map_of_each_runs_buffer) {
  xg_tensor_map_mode mode = _i % 2 ? XG_TENSOR_MAP_IM2COL : XG_TENSOR_MAP_TILED;
  open_device(_i / 2 ? NO_GRAPHS : DEFAULT_SETTING);
  xg_program *program = load_plan(make_map_copying_plan(mode));
  xg_device_address images[3], output = upload(NULL, sizeof(CUtensorMap));
  for (int i = 0; i < XG_LENGTH(images); i++) {
    CUtensorMap seen, expected;
    images[i] = upload(NULL, IMAGE_OFFSET + IMAGE_BYTES);
    XG_ASSERT_OK(xg_program_run(program, &(xg_run_request){&images[i], &output, NULL}, NULL));
    XG_ASSERT_OK(xg_transfer_to_host(executor, &seen, output, sizeof seen, NULL));
    encode_directly(mode, images[i], &expected);
    ck_assert_mem_eq(&seen, &expected, sizeof seen);
  }
  xg_program_unload(program);
  for (int i = 0; i < XG_LENGTH(images); i++) release(images[i]);
  release(output);
  close_device();
}
END_TEST

// Spoils the plan for Hopper, whose first kernel's first map is `map`.
#define ASSERT_INVALID(change, fragment)                                  \
  do {                                                                    \
    xg_plan *plan = make_plan_for_hopper();                               \
    xg_plan_tensor_map *map = &plan->kernels[0].parameters[1].tensor_map; \
    (void)map;                                                            \
    (change);                                                             \
    XG_ASSERT_FAILS(xg_plan_validate(plan), fragment);                    \
  } while (0)

START_TEST(validates_tensor_maps) {
  ASSERT_INVALID(map->buffer = 3, "no buffer 3");
  ASSERT_INVALID(map->offset = 8, "misaligned");
  ASSERT_INVALID(map->offset = 16, "too small");
  ASSERT_INVALID(map->dimensions[2] = INT64_MAX, "too small");
  ASSERT_INVALID(map->rank = 6, "rank");
  ASSERT_INVALID(map->box[2] = 0, "dimension 2");
  ASSERT_INVALID(map->swizzle_bytes = 96, "swizzle");
  ASSERT_INVALID(map->tf32 = true, "element type");
}
END_TEST

START_TEST(validates_launches_and_portable_plans) {
  ASSERT_INVALID(plan->architecture = 89, "need sm_90");
  ASSERT_INVALID(plan->kernels[0].attributes.cluster_blocks = 2, "no clusters of 2");
  ASSERT_INVALID(plan->kernels[1].parameter_count = 0, "no parameters");
  ASSERT_INVALID(plan->portable->architecture_specific = true, "not portable");
  ASSERT_INVALID(plan->portable->results[0].shape = xg_scalar_shape(XG_C128), "other arguments");
  ASSERT_INVALID(plan->portable->temporary_bytes = 0, "its portable plan");
}
END_TEST

XG_TEST_SUITE(launch, cases) {
  tcase_add_loop_test(cases, a_plan_for_hopper_runs_in_every_setting, 0, SETTING_COUNT);
  tcase_add_test(cases, a_later_device_gets_the_portable_plan);
  tcase_add_test(cases, a_smaller_device_gets_the_portable_plan);
  tcase_add_loop_test(cases, a_launch_is_dependent_only_behind_a_kernel, 0, 2);
  tcase_add_loop_test(cases, a_kernel_gets_the_map_of_each_runs_buffer, 0, 4);
  tcase_add_test(cases, validates_tensor_maps);
  tcase_add_test(cases, validates_launches_and_portable_plans);
}
