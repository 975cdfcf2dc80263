// Clusters, cooperative launches and dependent launches, as the driver checks them.
#include "sim/driver/fixture.h"

static CUfunction load_kernel(const char *target, const char *directives, const char *body) {
  const char *ptx = xg_arena_printf(
      &test_arena,
      ".version 8.0 .target %s .address_size 64 .entry test(.param .u64 words) %s {"
      ".reg .pred %%p; .reg .b32 %%r<4>; .reg .b64 %%words; ld.param.u64 %%words, [words]; %s }",
      target, directives, body);
  CUmodule module = NULL;
  CUfunction function = NULL;
  SUCCEEDS(cuModuleLoadData(&module, ptx));
  SUCCEEDS(cuModuleGetFunction(&function, module, "test"));
  return function;
}

static CUresult launch_with(CUlaunchAttribute attribute, CUfunction function, unsigned blocks,
                            CUdeviceptr words) {
  CUlaunchConfig shape = {blocks, 1, 1, 1024, 1, 1, 0, gpu.streams[0], &attribute, 1};
  return cuLaunchKernelEx(&shape, function, (void *[]){&words}, NULL);
}

static CUlaunchAttribute clusters_of(unsigned blocks) {
  CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {blocks, 1, 1}};
  return blocks ? attribute : (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_IGNORE};
}

static const CUlaunchAttribute cooperative = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                                              .value.cooperative = 1};

static const struct {
  const char *directives;
  unsigned blocks, cluster;
  const char *reason;
} cluster_cases[] = {
    {"", 16, 8, ""},
    {".explicitcluster .reqnctapercluster 3", 6, 0, ""},
    {".reqnctapercluster 2, 1, 1", 4, 2, ""},
    {"", 9, 2, "do not divide a grid of 9"},
    {"", 16, 16, "over its limit of 8"},
    {".maxclusterrank 2", 4, 4, "over its limit of 2"},
    {".explicitcluster", 4, 0, "asks for a launch with clusters"},
    {".reqnctapercluster 2", 4, 4, "asks for (2, 1, 1)"},
    {".reqnctapercluster 2", 3, 0, "do not divide"},
};

START_TEST(checks_clusters) {
  const char *reason = cluster_cases[_i].reason;
  CUfunction function = load_kernel("sm_90", cluster_cases[_i].directives, "");
  FAILS(launch_with(clusters_of(cluster_cases[_i].cluster), function, cluster_cases[_i].blocks, 0),
        *reason ? CUDA_ERROR_INVALID_CLUSTER_SIZE : 0, reason);
  SUCCEEDS(cuCtxSynchronize());
}
END_TEST

START_TEST(large_clusters_are_opted_in_to) {
  CUfunction function = load_kernel("sm_90", "", "");
  SUCCEEDS(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
  SUCCEEDS(launch_with(clusters_of(16), function, 16, 0));
  FAILS(launch_with(clusters_of(32), function, 32, 0), CUDA_ERROR_INVALID_CLUSTER_SIZE, "of 16");
}
END_TEST

START_TEST(a_cooperative_launch_must_fit) {
  CUfunction function = load_kernel("sm_90", "", "");
  SUCCEEDS(launch_with(cooperative, function, 2 * 132, 0));
  FAILS(launch_with(cooperative, function, 2 * 132 + 1, 0), CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
        "only 264 can be resident");
}
END_TEST

START_TEST(a_captured_node_keeps_its_attributes) {
  CUfunction function = load_kernel("sm_90", "", "");
  begin_capture(gpu.streams[0]);
  SUCCEEDS(launch_with(clusters_of(4), function, 4, 0));
  CUgraph graph = end_capture(gpu.streams[0]);
  CUgraphNode node = NULL;
  SUCCEEDS(cuGraphGetNodes(graph, &node, &(size_t){1}));
  CUgraphExec executable = instantiate(graph);
  CUDA_KERNEL_NODE_PARAMS kernel = {function, 8, 1, 1,
                                    32,       1, 1, .kernelParams = (void *[]){&(CUdeviceptr){0}}};
  SUCCEEDS(cuGraphExecKernelNodeSetParams(executable, node, &kernel));
  kernel.gridDimX = 6;
  FAILS(cuGraphExecKernelNodeSetParams(executable, node, &kernel), CUDA_ERROR_INVALID_CLUSTER_SIZE,
        "do not divide");
}
END_TEST

#define AWAIT "griddepcontrol.wait;"
#define READ "ld.global.u32 %r0, [%words];"
#define WRITE "st.global.u32 [%words], 5;"

// The kernel ahead reads one array and writes another.
static const struct {
  const char *body;
  bool uses_result;
  const char *reason;
} dependent_cases[] = {
    {AWAIT READ, true, ""},
    {READ AWAIT, false, ""},
    {"mov.u32 %r1, %tid.x; setp.eq.u32 %p, %r1, 0; @%p " AWAIT "bar.sync 0;" READ, true, ""},
    {"mov.u32 %r1, %tid.x; setp.eq.u32 %p, %r1, 0; @%p " AWAIT READ, true, "may still be writing"},
    {READ AWAIT, true, "which kernel add may still be writing"},
    {WRITE AWAIT, false, "may still be using"},
};

START_TEST(a_dependent_launch_waits_before_it_conflicts) {
  const char *reason = dependent_cases[_i / 2].reason;
  CUfunction function = load_kernel("sm_90", "", dependent_cases[_i / 2].body);
  CUdeviceptr source = words_of(1), result = words_of(0);
  CUlaunchAttribute dependent = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                 .value.programmaticStreamSerializationAllowed = 1};
  bool is_captured = _i % 2;
  if (is_captured) begin_capture(gpu.streams[0]);
  SUCCEEDS(launch_add(gpu.streams[0], result, source, 1));
  SUCCEEDS(
      launch_with(dependent, function, 1, dependent_cases[_i / 2].uses_result ? result : source));
  CUresult error = is_captured ? run_graph(end_capture(gpu.streams[0])) : cuCtxSynchronize();
  ck_assert(!error == !*reason);
  FAILS(error, error, reason);
}
END_TEST

START_TEST(older_devices_have_no_clusters) {
  start_device_with((xg_sim_settings){.compute_capability = 80});
  CUfunction function = load_kernel("sm_80", "", "");
  FAILS(launch_with(clusters_of(2), function, 2, 0), CUDA_ERROR_NOT_SUPPORTED, "need sm_90");
  SUCCEEDS(launch_with(cooperative, function, 2, 0));
}
END_TEST

START_TEST(code_for_sm_90a_runs_on_no_later_device) {
  load_kernel("sm_90a", "", "");
  start_device_with((xg_sim_settings){.compute_capability = 120});
  CUmodule module = NULL;
  FAILS(cuModuleLoadData(&module, ".version 8.0 .target sm_90a .address_size 64"),
        CUDA_ERROR_NO_BINARY_FOR_GPU, "does not run on sm_120");
}
END_TEST

XG_TEST_SUITE(driver_launch_attributes, cases) {
  USE_DEVICE(cases);
  tcase_add_loop_test(cases, checks_clusters, 0, XG_LENGTH(cluster_cases));
  tcase_add_test(cases, large_clusters_are_opted_in_to);
  tcase_add_test(cases, a_cooperative_launch_must_fit);
  tcase_add_test(cases, a_captured_node_keeps_its_attributes);
  tcase_add_loop_test(cases, a_dependent_launch_waits_before_it_conflicts, 0,
                      2 * XG_LENGTH(dependent_cases));
  tcase_add_test(cases, older_devices_have_no_clusters);
  tcase_add_test(cases, code_for_sm_90a_runs_on_no_later_device);
}
