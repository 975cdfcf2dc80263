// Every call of NCCL that the runtime makes, from a plan built by hand. The compiler drops the
// collectives of a single rank, and this keeps them, so that one GPU can run NVIDIA's real library.
#include "support/devices.h"

enum { PART = 4, SLOT_BYTES = XG_BUFFER_ALIGNMENT, WORLD = 0, REVERSED = 1, RING = 2 };

static const xg_collective_kind kinds[] = {XG_COLLECTIVE_ALL_REDUCE, XG_COLLECTIVE_REDUCE_SCATTER,
                                           XG_COLLECTIVE_ALL_GATHER, XG_COLLECTIVE_ALL_TO_ALL,
                                           XG_COLLECTIVE_PERMUTE,    XG_COLLECTIVE_BROADCAST};
enum { KIND_COUNT = XG_LENGTH(kinds) };

static int result_length(xg_collective_kind kind, int ranks) {
  if (kind == XG_COLLECTIVE_REDUCE_SCATTER) return PART;
  return PART * ranks * (kind == XG_COLLECTIVE_ALL_GATHER ? ranks : 1);
}

static int32_t input_at(int run, int rank, int index) { return 1000 * run + 100 * rank + index; }

// Gathers and broadcasts use the ranks in reverse, which takes a split.
static int32_t expected_at(xg_collective_kind kind, int ranks, int run, int rank, int index) {
  int length = PART * ranks, sum = 0;
  for (int i = 0; i < ranks; i++)
    sum += input_at(run, i, index + (kind == XG_COLLECTIVE_REDUCE_SCATTER ? PART * rank : 0));
  switch (kind) {
    case XG_COLLECTIVE_ALL_GATHER: return input_at(run, ranks - 1 - index / length, index % length);
    case XG_COLLECTIVE_ALL_TO_ALL: return input_at(run, index / PART, PART * rank + index % PART);
    case XG_COLLECTIVE_PERMUTE: return input_at(run, (rank + ranks - 1) % ranks, index);
    case XG_COLLECTIVE_BROADCAST: return input_at(run, ranks - 1, index);
    default: return sum;
  }
}

// A lone rank is listed twice, so that its group is not simply that of all ranks.
static xg_plan_distribution *distribute(const xg_plan *plan, int ranks) {
  xg_plan_distribution *made = XG_NEW(&test_arena, xg_plan_distribution);
  *made = (xg_plan_distribution){
      1, ranks, XG_NEW_ARRAY(&test_arena, xg_plan_sharding, 1 + KIND_COUNT),
      .groupings = XG_NEW_ARRAY(&test_arena, xg_plan_grouping, 3), .grouping_count = 3};
  made->results = made->arguments + 1;
  for (int i = 0; i <= KIND_COUNT; i++)
    made->arguments[i] = (xg_plan_sharding){plan->arguments[i].shape, "{manual}"};
  int sizes[][2] = {[WORLD] = {ranks, ranks},
                    [REVERSED] = {(int)xg_max(ranks, 2), ranks},
                    [RING] = {2 * ranks, 2}};
  for (int i = 0; i < 3; i++)
    made->groupings[i] =
        (xg_plan_grouping){XG_NEW_ARRAY(&test_arena, int, sizes[i][0]), sizes[i][0], sizes[i][1]};
  for (int i = 0, *pair = made->groupings[RING].ranks; i < ranks; i++, pair += 2) {
    made->groupings[WORLD].ranks[i] = made->groupings[REVERSED].ranks[ranks - 1 - i] = pair[0] = i;
    pair[1] = (i + 1) % ranks;
  }
  return made;
}

static xg_step make_step(xg_step_kind kind, int stream, xg_slice from, xg_slice to) {
  xg_slice buffers[] = {from, to};
  return (xg_step){kind, stream,     "step", "", XG_COPY_ARRAY(&test_arena, buffers, 2),
                   2,    .cost = {0}};
}

static xg_step make_event(xg_step_kind kind, int stream, int event) {
  return (xg_step){.kind = kind, .stream = stream, .event = event};
}

// Each collective runs on a second stream.
static xg_sequence make_body(const xg_plan *plan) {
  XG_VECTOR(xg_step) steps = {0};
  xg_slice input = {XG_SPACE_TEMPORARY, .size = xg_shape_bytes(plan->arguments[0].shape)};
  XG_PUSH(&test_arena, &steps,
          make_step(XG_STEP_COPY, 0, (xg_slice){XG_SPACE_ARGUMENT, .size = input.size}, input));
  XG_PUSH(&test_arena, &steps, make_event(XG_STEP_RECORD, 0, 0));
  XG_PUSH(&test_arena, &steps, make_event(XG_STEP_WAIT, 1, 0));
  for (int i = 0; i < KIND_COUNT; i++) {
    xg_slice output = {XG_SPACE_TEMPORARY, 0, SLOT_BYTES, xg_shape_bytes(plan->results[i].shape)};
    bool is_reversed = kinds[i] == XG_COLLECTIVE_ALL_GATHER || kinds[i] == XG_COLLECTIVE_BROADCAST;
    xg_step step = make_step(XG_STEP_COLLECTIVE, 1, input, output);
    step.collective = (xg_plan_collective){kinds[i],
                                           kinds[i] == XG_COLLECTIVE_PERMUTE ? RING
                                           : is_reversed                     ? REVERSED
                                                                             : WORLD,
                                           .type = XG_S32};
    XG_PUSH(&test_arena, &steps, step);
    XG_PUSH(&test_arena, &steps,
            make_step(XG_STEP_COPY, 1, output, (xg_slice){XG_SPACE_RESULT, i, 0, output.size}));
  }
  XG_PUSH(&test_arena, &steps, make_event(XG_STEP_RECORD, 1, 1));
  XG_PUSH(&test_arena, &steps, make_event(XG_STEP_WAIT, 0, 1));
  return (xg_sequence){steps.items, steps.count, 2, 2};
}

static const xg_plan *make_plan(int ranks, int64_t trips) {
  xg_plan_array *arrays = XG_NEW_ARRAY(&test_arena, xg_plan_array, 1 + KIND_COUNT);
  for (int i = 0; i <= KIND_COUNT; i++)
    arrays[i] = (xg_plan_array){
        "",
        xg_array_shape(&test_arena, XG_S32,
                       XG_LIST(i ? result_length(kinds[i - 1], ranks) : PART * ranks)),
        -1};
  xg_plan plan = {.name = "every_collective",
                  .architecture = 75,
                  .arguments = arrays,
                  .results = arrays + 1,
                  .argument_count = 1,
                  .result_count = KIND_COUNT,
                  .temporary_bytes = 2L * SLOT_BYTES};
  plan.distribution = distribute(&plan, ranks);
  xg_sequence body = make_body(&plan);
  xg_step loop = {.kind = XG_STEP_REPEAT,
                  .sequences = XG_COPY_ARRAY(&test_arena, &body, 1),
                  .sequence_count = 1,
                  .trip_count = trips};
  plan.main = (xg_sequence){XG_COPY_ARRAY(&test_arena, &loop, 1), 1, 1, 0};
  return XG_COPY_ARRAY(&test_arena, &plan, 1);
}

static xg_status run_and_compare(const test_devices *opened, xg_executable *executable, int run,
                                 const xg_run_options *options) {
  int ranks = opened->count;
  xg_literal_vector arguments = {0}, results = {0};
  for (int rank = 0; rank < ranks; rank++) {
    int32_t *values = XG_NEW_ARRAY(&test_arena, int32_t, PART * ranks);
    for (int i = 0; i < PART * ranks; i++) values[i] = input_at(run, rank, i);
    XG_PUSH(&test_arena, &arguments,
            (xg_literal){executable->contents.plan->arguments[0].shape, values});
  }
  XG_TRY(run_on_devices(opened, executable, arguments, options, &results));
  for (int i = 0; i < results.count; i++)
    for (int j = 0; j < xg_element_count(results.items[i].shape); j++)
      ck_assert_int_eq(((const int32_t *)results.items[i].data)[j],
                       expected_at(kinds[i % KIND_COUNT], ranks, run, i / KIND_COUNT, j));
  return XG_OK;
}

// Two trips are unrolled into one graph. A hundred are too many, and the host launches each.
static const struct {
  int ranks, trips;
  uint64_t flags;
} settings[] = {{1, 2, 0}, {1, 100, 0}, {1, 1, XG_RUN_NO_GRAPHS},
                {2, 2, 0}, {2, 100, 0}, {2, 1, XG_RUN_NO_GRAPHS},
                {4, 1, 0}};

START_TEST(runs_every_collective) {
  test_devices opened = open_devices(settings[_i].ranks);
  xg_executable *executable = executable_of(make_plan(opened.count, settings[_i].trips));
  xg_run_info info = {.struct_size = sizeof info};
  xg_run_options options = {
      .struct_size = sizeof options, .flags = settings[_i].flags, .out_info = &info};
  for (int run = 0; run < 3; run++)
    XG_ASSERT_OK(run_and_compare(&opened, executable, run, &options));
  ck_assert_msg(!info.graph_refusal, "%s", info.graph_refusal);
  ck_assert_int_eq(info.host_waits, 0);
  xg_executable_destroy(executable);
  close_devices(&opened);
}
END_TEST

// NCCL's own abort does not return while a graph that captured the communicator lives.
START_TEST(an_abort_leaves_the_devices_usable) {
  test_devices opened = open_devices(1 + _i);
  xg_executable *executable = executable_of(make_plan(opened.count, 1));
  XG_ASSERT_OK(run_and_compare(&opened, executable, 0, NULL));
  xg_status cause = xg_fail(XG_CAUSE_DEVICE, "on request");
  xg_clique_abort(opened.communicator->clique, cause);
  xg_status_free(cause);
  XG_ASSERT_FAILS(xg_stream_synchronize(opened.devices[0], NULL), "aborted: on request");
  for (int i = 0; i < opened.count; i++) xg_device_resume(opened.devices[i]);
  XG_ASSERT_FAILS(run_and_compare(&opened, executable, 1, NULL), "aborted: on request");
  xg_communicator_destroy(opened.communicator);
  XG_ASSERT_OK(xg_communicator_create(opened.devices, opened.count, NULL, &opened.communicator));
  XG_ASSERT_OK(run_and_compare(&opened, executable, 2, NULL));
  xg_executable_destroy(executable);
  close_devices(&opened);
}
END_TEST

XG_TEST_SUITE(nccl, cases) {
  tcase_add_loop_test(cases, runs_every_collective, 0, XG_LENGTH(settings));
  tcase_add_loop_test(cases, an_abort_leaves_the_devices_usable, 0, 2);
}
