// The simulated cuFFT against the definition of the transform, and its rules.
#include <cufft.h>

#include <complex.h>
#include <math.h>

#include "core/base/random.h"
#include "sim/driver/fixture.h"

enum { BATCH = 2 };

static const struct {
  int rank, lengths[3];  // The last `rank` of them.
} shapes[] = {{1, {1, 1, 1}}, {1, {1, 1, 16}}, {1, {1, 1, 97}}, {2, {1, 6, 4}}, {3, {3, 2, 5}}};

static double complex fourier_sum(const double complex *signal, const int lengths[3], int frequency,
                                  int sign) {
  double complex sum = 0;
  for (int i = 0; i < lengths[0] * lengths[1] * lengths[2]; i++) {
    double turns = 0;
    for (int axis = 2, stride = 1; axis >= 0; stride *= lengths[axis--])
      turns += (double)(i / stride % lengths[axis] * (frequency / stride % lengths[axis])) /
               lengths[axis];
    sum += signal[i] * cexp(sign * 2 * M_PI * I * turns);
  }
  return sum;
}

static cufftHandle plan_shape(int row, cufftType type) {
  cufftHandle plan = 0;
  SUCCEEDS(cufftPlanMany(&plan, shapes[row].rank, (int *)shapes[row].lengths + 3 - shapes[row].rank,
                         NULL, 1, 0, NULL, 1, 0, type, BATCH));
  return plan;
}

START_TEST(complex_transforms_match_the_definition) {
  const int *lengths = shapes[_i / 2].lengths;
  int size = lengths[0] * lengths[1] * lengths[2], count = BATCH * size,
      sign = _i % 2 ? CUFFT_INVERSE : CUFFT_FORWARD;
  double complex *signal = XG_NEW_ARRAY(&test_arena, double complex, count),
                 *result = XG_NEW_ARRAY(&test_arena, double complex, count);
  xg_random random = {_i};
  for (int i = 0; i < 2 * count; i++) ((double *)signal)[i] = xg_random_fraction(&random);
  CUdeviceptr data = upload(signal, count * sizeof *signal);
  SUCCEEDS(cufftExecZ2Z(plan_shape(_i / 2, CUFFT_Z2Z), as_pointer(data), as_pointer(data), sign));
  download(result, data, count * sizeof *result);
  for (int i = 0; i < count; i++)
    ck_assert_double_lt(
        cabs(result[i] - fourier_sum(&signal[i - i % size], lengths, i % size, sign)), 1e-10);
}
END_TEST

START_TEST(real_transforms_match_and_invert) {
  const int *lengths = shapes[_i].lengths;
  int size = lengths[0] * lengths[1] * lengths[2], count = BATCH * size, half = lengths[2] / 2 + 1,
      half_count = count / lengths[2] * half;
  float *reals = XG_NEW_ARRAY(&test_arena, float, count);
  double complex *signal = XG_NEW_ARRAY(&test_arena, double complex, count);
  float complex *spectrum = XG_NEW_ARRAY(&test_arena, float complex, half_count);
  xg_random random = {_i};
  for (int i = 0; i < count; i++) signal[i] = reals[i] = (float)xg_random_fraction(&random);
  CUdeviceptr data = upload(reals, count * sizeof *reals),
              output = allocate_unwritten(half_count * sizeof *spectrum);
  SUCCEEDS(cufftExecR2C(plan_shape(_i, CUFFT_R2C), as_pointer(data), as_pointer(output)));
  download(spectrum, output, half_count * sizeof *spectrum);
  for (int i = 0; i < half_count; i++) {
    int full = i / half * lengths[2] + i % half;
    ck_assert_double_lt(cabs(spectrum[i] - fourier_sum(&signal[full - full % size], lengths,
                                                       full % size, CUFFT_FORWARD)),
                        1e-4);
  }
  SUCCEEDS(cufftExecC2R(plan_shape(_i, CUFFT_C2R), as_pointer(output), as_pointer(data)));
  download(reals, data, count * sizeof *reals);
  for (int i = 0; i < count; i++) ck_assert_double_eq_tol(reals[i], size * creal(signal[i]), 1e-4);
  FAILS(cuMemcpyDtoH(spectrum, output, sizeof *spectrum), CUDA_ERROR_LAUNCH_FAILED,
        "a copy");  // It was clobbered.
}
END_TEST

START_TEST(layouts_and_work_areas_are_honored) {
  cufftHandle plan = 0;
  size_t bytes = 0;
  long long length = 2;
  // The two signals are interleaved in the input, and contiguous in the output.
  CUdeviceptr input = upload((float complex[]){1, 10, 2, 20}, 32), output = allocate_unwritten(32),
              other = allocate_unwritten(32);
  SUCCEEDS(cufftCreate(&plan));
  SUCCEEDS(cufftSetAutoAllocation(plan, 0));
  FAILS(cufftMakePlanMany64(plan, 1, &length, NULL, 1, 0, NULL, 1, 0, CUFFT_C2C, 0, &bytes),
        CUFFT_INVALID_SIZE, "not positive");
  SUCCEEDS(cufftMakePlanMany64(plan, 1, &length, &length, 2, 1, &length, 1, 2, CUFFT_C2C, BATCH,
                               &bytes));
  FAILS(cufftExecC2C(plan, as_pointer(input), as_pointer(output), CUFFT_FORWARD),
        CUFFT_NO_WORKSPACE, "no work area");
  SUCCEEDS(cufftSetWorkArea(plan, as_pointer(allocate_unwritten(bytes))));
  FAILS(cufftExecR2C(plan, as_pointer(input), as_pointer(output)), CUFFT_INVALID_TYPE,
        "another type");
  FAILS(cufftExecC2C(plan, as_pointer(input + 4), as_pointer(output), CUFFT_FORWARD),
        CUFFT_INVALID_VALUE, "aligned");
  SUCCEEDS(cufftExecC2C(plan, as_pointer(input), as_pointer(output), CUFFT_FORWARD));
  float complex result[4];
  download(result, output, sizeof result);
  ck_assert(result[0] == 3 && result[1] == -1 && result[2] == 30 && result[3] == -10);
  for (int i = 0; i < 2; i++) {
    SUCCEEDS(cufftSetStream(plan, gpu.streams[i]));
    SUCCEEDS(cufftExecC2C(plan, as_pointer(input), as_pointer(i ? other : output), CUFFT_FORWARD));
  }
  FAILS(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "race between streams: cufftExecC2C");
}
END_TEST

START_TEST(a_captured_call_cannot_be_edited) {
  CUdeviceptr data = words_of(0);
  cufftHandle plan = plan_shape(0, CUFFT_C2C);
  SUCCEEDS(cufftSetStream(plan, gpu.streams[0]));
  begin_capture(gpu.streams[0]);
  SUCCEEDS(cufftExecC2C(plan, as_pointer(data), as_pointer(data), CUFFT_FORWARD));
  CUgraph graph = end_capture(gpu.streams[0]);
  CUgraphNode node = NULL;
  SUCCEEDS(cuGraphGetNodes(graph, &node, &(size_t){1}));
  CUDA_KERNEL_NODE_PARAMS kernel = {.func = gpu.accumulate};
  FAILS(cuGraphKernelNodeSetParams(node, &kernel), CUDA_ERROR_NOT_SUPPORTED, "library's own");
  FAILS(cuGraphExecKernelNodeSetParams(instantiate(graph), node, &kernel), CUDA_ERROR_NOT_SUPPORTED,
        "library's own");
}
END_TEST

START_TEST(a_plan_frees_its_work_area) {
  cufftHandle plan = plan_shape(1, CUFFT_D2Z);
  ck_assert_int_eq(device_totals().live_allocations, 1);
  SUCCEEDS(cufftDestroy(plan));
  ck_assert_int_eq(device_totals().live_allocations, 0);
  FAILS(cufftDestroy(plan), CUFFT_INVALID_PLAN, "not a live cuFFT plan");
}
END_TEST

XG_TEST_SUITE(cufft, cases) {
  USE_DEVICE(cases);
  tcase_add_loop_test(cases, complex_transforms_match_the_definition, 0, 2 * XG_LENGTH(shapes));
  tcase_add_loop_test(cases, real_transforms_match_and_invert, 0, XG_LENGTH(shapes));
  tcase_add_test(cases, layouts_and_work_areas_are_honored);
  tcase_add_test(cases, a_captured_call_cannot_be_edited);
  tcase_add_test(cases, a_plan_frees_its_work_area);
}
