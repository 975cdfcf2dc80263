// The clock through the driver's events, on small kernels whose costs an H200 measured.
#include <math.h>

#include "sim/driver/fixture.h"

enum { THREADS = 256, MEBIBYTE = 1 << 20 };

#define KERNEL(name, body)                                                                  \
  ".visible .entry " name                                                                   \
  "(.param .u64 first, .param .u64 second, .param .u32 value) {\n"                          \
  "  .reg .b32 %r<8>; .reg .b64 %rd<4>; .reg .pred %p;\n"                                   \
  "  ld.param.u64 %rd0, [first]; ld.param.u64 %rd1, [second]; ld.param.u32 %r7, [value];\n" \
  "  mov.u32 %r5, %tid.x; mov.u32 %r6, %ctaid.x; mad.lo.u32 %r4, %r6, 256, %r5;\n" body     \
  "done: ret;\n}\n"

// clang-format off
static const char probes[] =
    ".version 8.0\n.target sm_90\n.address_size 64\n"
    KERNEL("copy",
           "mul.wide.u32 %rd2, %r4, 16; add.u64 %rd0, %rd0, %rd2; add.u64 %rd1, %rd1, %rd2;\n"
           "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%rd1];\n"
           "st.global.v4.u32 [%rd0], {%r0, %r1, %r2, %r3};\n")
    // Adds at a scattered place, among those that `value` masks.
    KERNEL("scatter",
           "mul.lo.u32 %r0, %r4, 0x45d9f3b; shr.u32 %r0, %r0, 11; and.b32 %r0, %r0, %r7;\n"
           "mul.wide.u32 %rd2, %r0, 4; add.u64 %rd0, %rd0, %rd2;\n"
           "red.global.add.f32 [%rd0], 0f3F800000;\n")
    KERNEL("scatter_by_index",
           "mul.wide.u32 %rd2, %r4, 4; add.u64 %rd1, %rd1, %rd2; ld.global.u32 %r0, [%rd1];\n"
           "mul.wide.u32 %rd2, %r0, 4; add.u64 %rd0, %rd0, %rd2;\n"
           "red.global.add.f32 [%rd0], 0f3F800000;\n")
    // A hundred grid barriers. With `value`, each follows a load of another block's store.
    KERNEL("meet",
           "mov.u32 %r3, 0; mul.wide.u32 %rd2, %r4, 4; add.u64 %rd2, %rd1, %rd2;\n"
           "trip: setp.eq.u32 %p, %r7, 0; @%p bra gather;\n"
           "and.b32 %r0, %r3, 1; mul.wide.u32 %rd3, %r0, 1048576; add.u64 %rd3, %rd2, %rd3;\n"
           "ld.global.cg.u32 %r1, [%rd3+1024]; mul.wide.u32 %rd3, %r0, 1048576;\n"
           "sub.u64 %rd3, %rd2, %rd3; st.global.u32 [%rd3+1048576], %r1;\n"
           "gather: bar.sync 0; setp.ne.u32 %p, %r5, 0; @%p bra part;\n"
           "mov.u32 %r0, %nctaid.x; sub.u32 %r0, 0x80000001, %r0; setp.eq.u32 %p, %r6, 0;\n"
           "selp.u32 %r0, %r0, 1, %p; atom.release.gpu.global.add.u32 %r1, [%rd0], %r0;\n"
           "poll: ld.acquire.gpu.global.u32 %r2, [%rd0]; xor.b32 %r2, %r2, %r1;\n"
           "setp.ge.s32 %p, %r2, 0; @%p bra poll;\n"
           "part: bar.sync 0; add.u32 %r3, %r3, 1; setp.lt.u32 %p, %r3, 100; @%p bra trip;\n")
    // Thread 0 of the last block to draw a ticket follows a chain of `value` loads.
    KERNEL("finish",
           "setp.ne.u32 %p, %r5, 0; @%p bra done;\n"
           "mov.u32 %r0, %nctaid.x; sub.u32 %r0, %r0, 1; atom.global.inc.u32 %r1, [%rd0], %r0;\n"
           "setp.ne.u32 %p, %r1, %r0; @%p bra done;\n"
           "again: ld.global.cg.u64 %rd2, [%rd1]; add.u64 %rd1, %rd1, %rd2;\n"
           "sub.u32 %r7, %r7, 1; setp.ne.u32 %p, %r7, 0; @%p bra again;\n"
           "st.global.u64 [%rd0+8], %rd1;\n");
// clang-format on

static CUmodule module;

static void start_clock(int sampled_blocks) {
  setenv("XLA_GPU_SIM_MODEL", "h200", true);
  start_device_with((xg_sim_settings){.sampled_blocks = sampled_blocks});
  unsetenv("XLA_GPU_SIM_MODEL");
  SUCCEEDS(cuModuleLoadData(&module, probes));
}

static CUdeviceptr zeros(size_t size) {
  CUdeviceptr address = allocate_unwritten(size);
  SUCCEEDS(cuMemsetD8(address, 0, size));
  SUCCEEDS(cuCtxSynchronize());
  return address;
}

typedef struct {
  const char *kernel;
  unsigned blocks;
  CUdeviceptr first, second;
  uint32_t value;
} probe;

static void launch(probe work, CUstream stream) {
  CUfunction function;
  SUCCEEDS(cuModuleGetFunction(&function, module, work.kernel));
  void *arguments[] = {&work.first, &work.second, &work.value};
  SUCCEEDS(cuLaunchKernel(function, work.blocks, 1, 1, THREADS, 1, 1, 0, stream, arguments, NULL));
}

static CUevent mark(void) {
  CUevent event;
  SUCCEEDS(cuEventCreate(&event, CU_EVENT_DEFAULT));
  SUCCEEDS(cuEventRecord(event, gpu.streams[0]));
  return event;
}

static double microseconds_since(CUevent start) {
  CUevent end = mark();
  float milliseconds = 0;
  SUCCEEDS(cuEventSynchronize(end));
  SUCCEEDS(cuEventElapsedTime(&milliseconds, start, end));
  return 1e3 * milliseconds;
}

// Of a launch that follows two of its kind.
static double time_probe(probe work) {
  for (int i = 0; i < 2; i++) launch(work, gpu.streams[0]);
  CUevent start = mark();
  launch(work, gpu.streams[0]);
  return microseconds_since(start);
}

static void assert_within(double predicted, double expected, double factor) {
  ck_assert_msg(fmax(predicted / expected, expected / predicted) <= factor,
                "predicted %g, but expected %g", predicted, expected);
}

static probe copy_of(size_t bytes) {
  return (probe){"copy", (unsigned)(bytes / THREADS / 16), zeros(bytes), zeros(bytes), 0};
}

// Measured, in GB/s read and written. Up to 16 MiB, both buffers stay in L2.
static const struct {
  int mebibytes;
  double bandwidth;
} copies[] = {{1, 1607}, {4, 3920}, {8, 5162}, {32, 3885}, {256, 4208}};

START_TEST(a_copy_runs_at_the_speed_of_l2_or_of_memory) {
  start_clock(8);
  size_t bytes = (size_t)copies[_i].mebibytes * MEBIBYTE;
  assert_within(2e-3 * (double)bytes / time_probe(copy_of(bytes)), copies[_i].bandwidth, 1.25);
}
END_TEST

START_TEST(a_sample_predicts_what_a_whole_run_does) {
  start_clock(0);
  double whole = time_probe(copy_of(MEBIBYTE));
  start_clock(4);
  assert_within(time_probe(copy_of(MEBIBYTE)), whole, 1.03);
}
END_TEST

// Measured, in billions a second.
static const struct {
  uint32_t floats;
  double rate;
} atomics[] = {{1, 0.6}, {1 << 10, 11.8}, {1 << 20, 103.6}};

START_TEST(atomics_on_few_addresses_take_turns) {
  start_clock(8);
  uint32_t floats = atomics[_i].floats, blocks = 1 << 14;
  double time =
      time_probe((probe){"scatter", blocks, zeros(sizeof(float) * floats), 0, floats - 1});
  assert_within(1e-3 * blocks * THREADS / time, atomics[_i].rate, 1.25);
}
END_TEST

START_TEST(indices_collide_only_if_they_are_known_to) {
  start_clock(8);
  size_t bytes = 4 * (size_t)MEBIBYTE;
  probe work = {"scatter_by_index", MEBIBYTE / THREADS, zeros(bytes), allocate_unwritten(bytes), 0};
  double unknown = time_probe(work);
  work.second = upload(xg_arena_allocate(&test_arena, bytes), bytes);
  work.value = 1;  // Or the first sample would stand for this launch too.
  ck_assert_double_lt(unknown, 20);
  assert_within(time_probe(work), 1e-3 * MEBIBYTE / atomics[0].rate, 1.25);
}
END_TEST

// A load that hits L2 was measured at 147 ns, with the arithmetic for the next address.
START_TEST(a_sample_includes_the_block_that_finishes) {
  start_clock(8);
  enum { LOADS = 1000 };
  assert_within(time_probe((probe){"finish", 1000, zeros(16), zeros(8), LOADS}), LOADS * 0.147,
                1.3);
}
END_TEST

// Measured, in microseconds: alone, and with a store and a load.
static const struct {
  unsigned blocks;
  double times[2];
} barriers[] = {{16, {0.82, 1.00}}, {132, {0.91, 1.13}}, {528, {1.64, 2.04}}};

START_TEST(blocks_take_turns_at_a_grid_barrier) {
  start_clock(1);
  CUfunction function;
  SUCCEEDS(cuModuleGetFunction(&function, module, "meet"));
  for (uint32_t exchanges = 0; exchanges < 2; exchanges++) {
    CUdeviceptr counter = zeros(16), words = zeros(2 * (size_t)MEBIBYTE);
    CUevent start = mark();
    SUCCEEDS(cuLaunchCooperativeKernel(function, barriers[_i].blocks, 1, 1, THREADS, 1, 1, 0,
                                       gpu.streams[0], (void *[]){&counter, &words, &exchanges}));
    double each = microseconds_since(start) / 100;
    assert_within(each, barriers[_i].times[exchanges], 1.15);
  }
}
END_TEST

START_TEST(streams_overlap_only_where_the_device_has_room) {
  start_clock(8);
  probe pair[2];
  for (int i = 0; i < 2; i++)
    pair[i] = _i ? copy_of(256 * (size_t)MEBIBYTE) : (probe){"finish", 1, zeros(16), zeros(8), 200};
  time_probe(pair[1]);
  double alone = time_probe(pair[0]);
  begin_capture(gpu.streams[0]);
  order_streams(gpu.streams[0], gpu.streams[1]);
  for (int i = 0; i < 2; i++) launch(pair[i], gpu.streams[i]);
  order_streams(gpu.streams[1], gpu.streams[0]);
  CUgraphExec graph = instantiate(end_capture(gpu.streams[0]));
  CUevent start = mark();
  SUCCEEDS(cuGraphLaunch(graph, gpu.streams[0]));
  assert_within(microseconds_since(start), _i ? 2 * alone : alone, 1.1);
}
END_TEST

// Measured: 4.4 us.
START_TEST(each_trip_of_a_while_node_costs) {
  start_clock(0);
  enum { TRIPS = 50 };
  CUdeviceptr word = words_of(TRIPS);
  CUgraph graph = new_graph();
  CUgraphConditionalHandle handle = new_condition(graph, 1);
  CUgraph *body = add_conditional(graph, NULL, conditional(handle, CU_GRAPH_COND_TYPE_WHILE, 1));
  begin_capture_into(gpu.streams[0], *body);
  SUCCEEDS(launch_decide(gpu.streams[0], word, handle, -1));
  end_capture(gpu.streams[0]);
  CUevent start = mark();
  SUCCEEDS(cuGraphLaunch(instantiate(graph), gpu.streams[0]));
  assert_within(microseconds_since(start) / TRIPS, 4.4, 1.15);
}
END_TEST

XG_TEST_SUITE(clock_probes, cases) {
  tcase_add_checked_fixture(cases, NULL, stop_device);
  tcase_add_loop_test(cases, a_copy_runs_at_the_speed_of_l2_or_of_memory, 0, XG_LENGTH(copies));
  tcase_add_test(cases, a_sample_predicts_what_a_whole_run_does);
  tcase_add_loop_test(cases, atomics_on_few_addresses_take_turns, 0, XG_LENGTH(atomics));
  tcase_add_test(cases, indices_collide_only_if_they_are_known_to);
  tcase_add_test(cases, a_sample_includes_the_block_that_finishes);
  tcase_add_loop_test(cases, blocks_take_turns_at_a_grid_barrier, 0, XG_LENGTH(barriers));
  tcase_add_loop_test(cases, streams_overlap_only_where_the_device_has_room, 0, 2);
  tcase_add_test(cases, each_trip_of_a_while_node_costs);
}
