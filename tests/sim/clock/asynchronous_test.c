// The clock on small kernels with wgmma, bulk copies and barriers between blocks.
#include <math.h>

#include "sim/clock/clock.h"
#include "sim/engine/hopper.h"

enum { MULTIPROCESSORS = 132, TRIPS = 64, STAGE_BYTES = 16384 };

typedef struct {
  const char *before, *trip, *after;  // %r9 counts the trips.
  uint32_t blocks, threads;
  xg_sim_launch_attributes attributes;
} loop;

static double nanoseconds_of(loop work, int trips) {
  const char *ptx = xg_arena_printf(
      &test_arena,
      ".version 8.4 .target sm_90a .address_size 64 %s .entry test(.param .u64 data) {"
      ".reg .pred %%p<10>, %%first; .reg .b32 %%r<10>, %%s<64>; .reg .b64 %%d<2>, %%data;"
      "ld.param.u64 %%data, [data]; mov.u32 %%r9, %%tid.x; setp.eq.u32 %%first, %%r9, 0;"
      "mov.u32 %%r9, 0; %s trip: %s add.u32 %%r9, %%r9, 1; setp.lt.u32 %%p8, %%r9, %d;"
      "@%%p8 bra trip; %s }",
      hopper.declarations, work.before, work.trip, trips, work.after);
  xg_sim_memory *memory = xg_sim_memory_create();
  xg_sim_fault fault;
  xg_sim_module *module = xg_sim_module_load(memory, ptx, (xg_sim_target){90, 84}, &fault);
  ck_assert_msg(module, "%s", fault.message);
  uint64_t data = xg_sim_allocate(memory, (uint64_t)2 * TRIPS * STAGE_BYTES);
  xg_sim_launch launch = {.kernel = xg_sim_module_find_kernel(module, "test"),
                          .grid = {work.blocks, 1, 1},
                          .block = {work.threads, 1, 1},
                          .dynamic_shared_bytes = 4 * STAGE_BYTES,
                          .attributes = work.attributes,
                          .parameters = &data,
                          .sampled_blocks = 2};
  xg_sim_occupancy occupancy = {.blocks = work.blocks,
                                .warps = (int)xg_ceil_divide(work.threads, 32),
                                .registers = 128,
                                .resident_blocks = 1};
  xg_sim_clock *clock = XG_NEW(&test_arena, xg_sim_clock);
  ck_assert(!xg_device_parameters_load("h200", &clock->device));
  xg_sim_launch_history history = {0};
  xg_sim_launch_outcome outcome;
  for (int run = 0; run < 2; run++) {  // The second finds its data in L2.
    bool has_run = xg_sim_run_timed(&test_arena, clock, &history, memory, &launch, occupancy,
                                    &outcome, &fault);
    ck_assert_msg(has_run, "%s", fault.message);
  }
  xg_arena_release(&history.arena);
  xg_sim_module_unload(module);
  xg_sim_memory_destroy(memory);
  return 1e9 * outcome.prediction.seconds;
}

static double nanoseconds_per_trip(loop work) {
  return (nanoseconds_of(work, 2 * TRIPS) - nanoseconds_of(work, TRIPS)) / TRIPS;
}

static void assert_near(double predicted, double expected, double share) {
  ck_assert_msg(fabs(predicted / expected - 1) <= share, "predicted %g, but expected %g", predicted,
                expected);
}

// In TFLOP/s, with two warpgroups in each block and both operands in shared memory.
static double product_rate(uint32_t blocks, int columns) {
  const char *sums = "%s0";
  for (int i = 1; i < columns / 2; i++) sums = xg_arena_printf(&test_arena, "%s, %%s%d", sums, i);
  const char *product = xg_arena_printf(
      &test_arena,
      "wgmma.mma_async.sync.aligned.m64n%dk16.f32.bf16.bf16 {%s}, %%d0, %%d0, 1, 1, 1, 0, 0;",
      columns, sums);
  const char *trip =
      xg_arena_printf(&test_arena,
                      "wgmma.fence.sync.aligned; %s%s%s%s wgmma.commit_group.sync.aligned; "
                      "wgmma.wait_group.sync.aligned 1;",
                      product, product, product, product);
  loop work = {"mov.b64 %d0, 0x4000004000000040;", trip, "wgmma.wait_group.sync.aligned 0;", blocks,
               .threads = 256};
  return 1e-3 * blocks * 8 * (2.0 * 64 * columns * 16) / nanoseconds_per_trip(work);
}

START_TEST(products_are_bound_by_power_or_by_shared_memory) {
  double wide = product_rate(MULTIPROCESSORS, 128);
  assert_near(wide, 805, 0.1);  // The best that was measured.
  ck_assert_double_gt(product_rate(4, 128) / 4, 1.1 * wide / MULTIPROCESSORS);
  // Reading 64 rows of A for only 32 columns takes half as long again as multiplying them.
  ck_assert_double_lt(product_rate(MULTIPROCESSORS, 32), 0.8 * wide);
}
END_TEST

#define LINK_RATE (64 * 1.98)  // From L2 to one multiprocessor, in GB/s.

// One thread reads memory through a ring, and waits for each stage before it fills it again.
static double ring_bandwidth(int stages) {
  const char *trip = xg_arena_printf(
      &test_arena,
      "and.b32 %%r0, %%r9, %d; shr.u32 %%r1, %%r9, %d; xor.b32 %%r1, %%r1, 1; and.b32 %%r1, %%r1, 1; %s",
      stages - 1, __builtin_ctz((unsigned)stages),
      "mov.u32 %r2, bars; mad.lo.u32 %r2, %r0, 8, %r2; mov.u32 %r3, ring;"
      "mad.lo.u32 %r3, %r0, 16384, %r3; mad.wide.u32 %d0, %r9, 16384, %data;" AWAIT_PHASE("%r2", "%r1")
      "mbarrier.arrive.expect_tx.shared.b64 _, [%r2], 16384;"
      "cp.async.bulk.shared::cluster.global" SIGNALS " [%r3], [%d0], 16384, [%r2];");
  const char *before =
      INIT("bars", 1) INIT("bars+8", 1) INIT("bars+16", 1) INIT("bars+24", 1) PROXY_FENCE;
  const char *after = AWAIT("bars", 1) AWAIT("bars+8", 1) AWAIT("bars+16", 1) AWAIT("bars+24", 1);
  return STAGE_BYTES / nanoseconds_per_trip((loop){before, trip, after, .blocks = 1, .threads = 1});
}

START_TEST(more_stages_hide_the_latency_of_copies) {
  double one = ring_bandwidth(1), two = ring_bandwidth(2), four = ring_bandwidth(4);
  ck_assert_double_lt(one, STAGE_BYTES / (147 + STAGE_BYTES / LINK_RATE));  // After L2's latency.
  assert_near(two, 2 * one, 0.15);
  assert_near(four, LINK_RATE, 0.05);
}
END_TEST

START_TEST(a_store_holds_its_source_for_less_long_than_it_takes) {
#define STORE "cp.async.bulk.global.shared::cta.bulk_group [%data], [ring], 16384;" COMMIT
  loop work = {"", STORE "cp.async.bulk.wait_group.read 3;", DRAIN, .blocks = 1, .threads = 1};
  double overlapped = nanoseconds_per_trip(work);
  work.trip = STORE "cp.async.bulk.wait_group.read 0;";
  double in_turn = nanoseconds_per_trip(work);
  work.trip = STORE "cp.async.bulk.wait_group 0;";
  ck_assert(overlapped < 0.7 * in_turn && in_turn < nanoseconds_per_trip(work));
}
END_TEST

// Both as measured.
START_TEST(a_sample_pays_for_each_barrier_between_blocks) {
  loop in_cluster = {
      "", "barrier.cluster.arrive; barrier.cluster.wait;", "", 8, 256, {.cluster = {8, 1, 1}}};
  assert_near(nanoseconds_per_trip(in_cluster), 226, 0.15);
  loop in_grid = {"",
                  "bar.sync 0; @!%first bra on; atom.add.release.gpu.u32 %r0, [%data], 1;"
                  "again: ld.acquire.gpu.u32 %r1, [%data]; xor.b32 %r1, %r1, %r0;"
                  "setp.ge.s32 %p0, %r1, 0; @%p0 bra again; on: bar.sync 0;",
                  "",
                  MULTIPROCESSORS,
                  256,
                  {.is_cooperative = true}};
  assert_near(nanoseconds_per_trip(in_grid), 910, 0.2);
}
END_TEST

XG_TEST_SUITE(clock_asynchronous, cases) {
  tcase_add_test(cases, products_are_bound_by_power_or_by_shared_memory);
  tcase_add_test(cases, more_stages_hide_the_latency_of_copies);
  tcase_add_test(cases, a_store_holds_its_source_for_less_long_than_it_takes);
  tcase_add_test(cases, a_sample_pays_for_each_barrier_between_blocks);
}
