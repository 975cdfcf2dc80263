// What real drivers are known or allowed to do, and the simulator does not. Each test puts one such
// habit into a copy of the driver's table.
#include <string.h>

#include "streams/fixture.h"
#include "streams/run/run.h"

static xg_driver *quirky;
static int calls_left;

static void set_up(void) {
  open_device(DEFAULT_SETTING);
  quirky = intercept_driver();
}

static void assert_runs(const xg_plan *plan, int multiple, const char *refusal) {
  xg_program *program = load_plan(plan);
  vectors buffers = make_vectors(1);
  for (int i = 0; i < 2; i++) run_and_check(program, &buffers, multiple);
  const char *found = xg_program_graph_refusal(program);
  ck_assert_msg(refusal ? found && strstr(found, refusal) : !found, "the refusal is %s", found);
  xg_program_unload(program);
  release_vectors(&buffers);
}

static CUresult find_function_late(CUfunction *out_function, CUmodule module, const char *name) {
  if (--calls_left == 0) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  return plain->cuModuleGetFunction(out_function, module, name);
}

START_TEST(machine_code_is_refused_only_at_a_kernel) {
  xg_plan *plan = make_plan(SEQUENCE(add(argument(0), argument(1), result(0))));
  plan->modules[0].machine_code = plan->modules[0].ptx;  // So that it loads.
  plan->modules[0].machine_code_size = (int64_t)strlen(plan->modules[0].ptx);
  quirky->cuModuleGetFunction = find_function_late;
  calls_left = 2;
  assert_runs(plan, 1, NULL);
  ck_assert_int_eq(calls_left, -2);
  close_device();
}
END_TEST

static CUresult refuse_graph(CUgraphExec graph, CUstream stream) {
  (void)graph, (void)stream;
  return CUDA_ERROR_NOT_SUPPORTED;
}

START_TEST(graphs_are_refused_only_at_launch) {
  quirky->cuGraphLaunch = refuse_graph;
  assert_runs(make_plan_of_everything(), 7, "cuGraphLaunch");
  close_device();
}
END_TEST

static CUresult describe_programmatic_edges(CUstream stream, CUstreamCaptureStatus *out_state,
                                            cuuint64_t *out_id, CUgraph *out_graph,
                                            const CUgraphNode **out_nodes,
                                            const CUgraphEdgeData **out_edges, size_t *out_count) {
  if (out_nodes && !out_edges) return CUDA_ERROR_LOSSY_QUERY;
  return plain->cuStreamGetCaptureInfo(stream, out_state, out_id, out_graph, out_nodes, out_edges,
                                       out_count);
}

START_TEST(edges_carry_data) {
  quirky->cuStreamGetCaptureInfo = describe_programmatic_edges;
  assert_runs(make_plan_of_everything(), 7, NULL);
  close_device();
}
END_TEST

// Its body forks, so that a failure there may leave a stream unjoined.
static const xg_plan *make_long_loop(void) {
  xg_sequence body = SEQUENCE(record(0, 0), await(1, 0), on(1, copy(argument(1), temporary(0))),
                              record(1, 1), await(0, 1), add(result(0), temporary(0), result(0)));
  return make_plan(SEQUENCE(copy(argument(0), result(0)), repeat(600, body)));
}

// The second copy is the first in the loop's body. Waiting there invalidates the capture.
static CUresult copy_or_violate(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  if (--calls_left != 0) return plain->cuMemcpyDtoDAsync(to, from, bytes, stream);
  (void)plain->cuStreamSynchronize(stream);
  return CUDA_ERROR_UNKNOWN;
}

static CUresult copy_or_refuse(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return --calls_left ? plain->cuMemcpyDtoDAsync(to, from, bytes, stream)
                      : CUDA_ERROR_NOT_SUPPORTED;
}

static CUgraph body_graph, doomed_graph, last_graph;

static CUresult begin_body(CUstream stream, CUgraph graph, const CUgraphNode *nodes,
                           const CUgraphEdgeData *edges, size_t count, CUstreamCaptureMode mode) {
  body_graph = graph;
  return plain->cuStreamBeginCaptureToGraph(stream, graph, nodes, edges, count, mode);
}

static CUresult end_capture(CUstream stream, CUgraph *out_graph) {
  CUresult outcome = plain->cuStreamEndCapture(stream, out_graph);
  if (!body_graph) last_graph = *out_graph;
  if (body_graph && outcome != CUDA_SUCCESS) doomed_graph = last_graph;
  body_graph = NULL;
  return outcome;
}

static CUresult destroy_graph(CUgraph graph) {
  ck_assert_msg(graph != doomed_graph, "the driver would free the graph's body twice");
  return plain->cuGraphDestroy(graph);
}

START_TEST(a_body_that_failed_to_end_dooms_its_parent) {
  bool violates = _i;
  quirky->cuMemcpyDtoDAsync = violates ? copy_or_violate : copy_or_refuse;
  quirky->cuStreamBeginCaptureToGraph = begin_body;
  quirky->cuStreamEndCapture = end_capture;
  quirky->cuGraphDestroy = destroy_graph;
  calls_left = 2 + 600 % 32;  // The trips that fill no iteration are captured before the body.
  assert_runs(make_long_loop(), 600, "cuMemcpyDtoDAsync");
  ck_assert_int_eq(doomed_graph != NULL, violates);
  if (violates)
    xg_executor_close(executor);
  else
    close_device();
}
END_TEST

START_TEST(a_later_device_has_less_shared_memory) {
  xg_plan *plan = make_plan(SEQUENCE(add(argument(0), argument(1), result(0))));
  plan->architecture = 80;
  plan->kernels[0].dynamic_shared_bytes = 160 << 10;
  assert_runs(plan, 1, NULL);
  executor->hardware.shared_bytes_per_block = 99 << 10;
  xg_program *program = NULL;
  XG_ASSERT_FAILS(xg_program_load(executor, plan, NULL, &program), "too little shared memory");
  close_device();
}
END_TEST

XG_TEST_SUITE(quirks, cases) {
  tcase_add_checked_fixture(cases, set_up, NULL);
  tcase_add_test(cases, machine_code_is_refused_only_at_a_kernel);
  tcase_add_test(cases, graphs_are_refused_only_at_launch);
  tcase_add_test(cases, edges_carry_data);
  tcase_add_loop_test(cases, a_body_that_failed_to_end_dooms_its_parent, 0, 2);
  tcase_add_test(cases, a_later_device_has_less_shared_memory);
}
