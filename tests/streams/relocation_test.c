// Graphs that follow new buffers: each kind of node that holds an address, and each way that a
// driver may refuse to change one.
#include "streams/fixture.h"

// result += argument 1, as a product by the float in constant 6. Small integers are exact as
// subnormal floats.
static xg_step add_y_by_product(void) {
  xg_plan_matrix column = {XG_F32, false, VECTOR_LENGTH, 0}, scalar = {XG_F32, false, 1, 0};
  xg_step step = STEP(XG_STEP_GEMM, argument(1), constant(6), result(0), {0}, result(0));
  step.gemm = (xg_plan_gemm){VECTOR_LENGTH, 1, 1, 1, column, scalar, column, 1, 1, 0, false};
  return step;
}

static const xg_plan *with_float_one(xg_plan *plan) {
  *(float *)((char *)plan->constants + constant(6).offset) = 1;
  return plan;
}

// Counts to 2 in a WHILE node. Each trip picks a branch by x's first element: 0 adds y twice with
// an unrolled library call, and 1 adds it once with a kernel. The selector is the argument itself.
static const xg_plan *make_branching_loop(void) {
  xg_slice count = temporary(0), flag = temporary(1);
  xg_step branch =
      CONDITIONAL(resized(argument(0), 4), SEQUENCE(repeat(2, SEQUENCE(add_y_by_product()))),
                  SEQUENCE(add(result(0), argument(1), result(0))));
  xg_plan *plan = make_plan(SEQUENCE(copy(argument(0), result(0)), copy(constant(0), count),
                                     loop_while(flag, SEQUENCE(less(count, constant(2), flag)),
                                                SEQUENCE(branch, add(count, constant(1), count)))));
  return with_float_one(plan);
}

enum { SET_COUNT = 4 };
static vectors sets[SET_COUNT];

static void set_up(void) {
  open_device(DEFAULT_SETTING);
  for (int i = 0; i < SET_COUNT; i++) {
    vectors *set = &sets[i];
    *set = (vectors){.x = {i % 2, 2, 3, i}, .y = {10, 20, 30 + i, 41}};
    set->arguments[0] = upload(set->x, VECTOR_BYTES);
    set->arguments[1] = upload(set->y, VECTOR_BYTES);
    set->result = upload(NULL, VECTOR_BYTES);
  }
}

static void tear_down(void) {
  for (int i = 0; i < SET_COUNT; i++) release_vectors(&sets[i]);
  close_device();
}

static xg_run_counts run_set(xg_program *program, const vectors *set) {
  return run_and_check(program, set, set->x[0] ? 2 : 4);
}

// Returns how many graphs that took.
static int64_t run_all_sets(void) {
  xg_program *program = load_plan(make_branching_loop());
  for (int i = 0; i < SET_COUNT; i++) ck_assert_int_eq(run_set(program, &sets[i]).launches, 1);
  ck_assert_pstr_eq(xg_program_graph_refusal(program), NULL);
  xg_program_unload(program);
  return device_totals().graph_instantiations;
}

START_TEST(every_kind_of_node_follows_its_buffers) {
  ck_assert_int_eq(run_all_sets(), 1);
  ck_assert_int_eq(device_totals().library_calls, 8);
}
END_TEST

static int library_captures;

static CUresult count_capture(CUstream stream, CUstreamCaptureMode mode) {
  library_captures++;
  return plain->cuStreamBeginCapture(stream, mode);
}

START_TEST(only_nodes_whose_buffers_moved_are_touched) {
  intercept_driver()->cuStreamBeginCapture = count_capture;
  xg_program *program = load_plan(make_branching_loop());
  vectors mixed = sets[0];
  run_set(program, &mixed);
  simulator->clear_counters();
  library_captures = 0;
  mixed.arguments[0] = sets[2].arguments[0];
  mixed.x[3] = sets[2].x[3];
  // Four for any run, two for the capture mode, then the copy and the two tests of the selector.
  ck_assert_int_eq(run_set(program, &mixed).driver_calls, 4 + 2 + 3);
  ck_assert_int_eq(library_captures, 0);
  run_set(program, &sets[2]);
  ck_assert_int_eq(library_captures, 1);
  ck_assert_int_eq(device_totals().captured_kernels, 0);
  xg_program_unload(program);
}
END_TEST

static CUresult refuse_kernel(CUgraphExec graph, CUgraphNode node,
                              const CUDA_KERNEL_NODE_PARAMS *launch) {
  (void)graph, (void)node, (void)launch;
  return CUDA_ERROR_NOT_SUPPORTED;
}

static CUresult refuse_other_topology(CUgraphExec graph, CUgraphNode node, CUgraph child) {
  (void)graph, (void)node, (void)child;
  return CUDA_ERROR_INVALID_VALUE;
}

static CUresult refuse_child(CUgraphNode *out_node, CUgraph graph, const CUgraphNode *dependencies,
                             const CUgraphEdgeData *edges, size_t count,
                             CUgraphNodeParams *parameters) {
  if (parameters->type == CU_GRAPH_NODE_TYPE_GRAPH) return CUDA_ERROR_NOT_SUPPORTED;
  return plain->cuGraphAddNode(out_node, graph, dependencies, edges, count, parameters);
}

START_TEST(a_refused_update_makes_a_new_graph) {
  xg_driver *driver = intercept_driver();
  if (_i == 0) driver->cuGraphExecKernelNodeSetParams = refuse_kernel;
  if (_i == 1) driver->cuGraphExecChildGraphNodeSetParams = refuse_other_topology;
  if (_i == 2) driver->cuGraphAddNode = refuse_child;
  ck_assert_int_eq(run_all_sets(), SET_COUNT);
}
END_TEST

// The simulator refuses an algorithm that was chosen for a wider alignment than the call has.
START_TEST(a_product_is_chosen_again_only_for_another_alignment) {
  xg_step product = add_y_by_product();
  product.buffers[XG_GEMM_C] = argument(0);  // Apart from D, which takes cuBLASLt.
  xg_program *program = load_plan(with_float_one(make_plan(SEQUENCE(product))));
  run_and_check(program, &sets[0], 1);
  int64_t aligned_calls = run_and_check(program, &sets[1], 1).driver_calls;
  xg_device_address larger = upload(NULL, XG_ARGUMENT_ALIGNMENT + VECTOR_BYTES);
  vectors shifted = sets[2];
  shifted.result = larger + XG_ARGUMENT_ALIGNMENT;
  ck_assert_int_gt(run_and_check(program, &shifted, 1).driver_calls, aligned_calls);
  xg_program_unload(program);
  release(larger);
}
END_TEST

// A graph that is half way between two sets of buffers must serve neither.
START_TEST(survives_the_failure_of_each_call_of_an_update) {
  xg_program *program = load_plan(make_branching_loop());
  xg_run_request request = request_for(&sets[1], NULL);
  int64_t ordinal = 0;
  for (bool failed = true; failed;) {
    run_set(program, &sets[0]);
    simulator->fail_call(++ordinal, XG_SIM_FAIL_CALL);
    xg_status status = xg_program_run(program, &request, NULL);
    failed = simulator->failed_call() != NULL;
    simulator->fail_call(0, XG_SIM_FAIL_CALL);
    ck_assert_int_eq(status != XG_OK, failed);
    xg_status_free(status);
  }
  ck_assert_int_gt(ordinal, 15);
  assert_result(&sets[1], 2, NULL);
  xg_program_unload(program);
}
END_TEST

XG_TEST_SUITE(relocation, cases) {
  tcase_add_checked_fixture(cases, set_up, tear_down);
  tcase_add_test(cases, every_kind_of_node_follows_its_buffers);
  tcase_add_test(cases, only_nodes_whose_buffers_moved_are_touched);
  tcase_add_loop_test(cases, a_refused_update_makes_a_new_graph, 0, 3);
  tcase_add_test(cases, a_product_is_chosen_again_only_for_another_alignment);
  tcase_add_test(cases, survives_the_failure_of_each_call_of_an_update);
}
