// Blocks that are resident together: clusters, and cooperative launches.
#include "sim/engine/hopper.h"

#define MEET "barrier.cluster.arrive; barrier.cluster.wait;"
// %r2 is an address in the next block of a cluster of four.
#define NEXT(address)                                                        \
  "mov.u32 %r3, %cluster_ctarank; add.u32 %r3, %r3, 1; and.b32 %r3, %r3, 3;" \
  "mov.u32 %r2, " address "; mapa.shared::cluster.u32 %r2, %r2, %r3;"
#define WRITE_SLOT "st.shared.u32 [%slot], %g;"
#define READ_NEXT NEXT("%slot") "ld.shared::cluster.u32 %r1, [%r2];"
#define SHOW "st.global.u32 [%result], %r1;"
#define SET_UP_ALL(count)                \
  INIT("bars", count)                    \
  "fence.mbarrier_init.release.cluster;" \
  "barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
#define NEXT_BARS NEXT("bars") "mov.u32 %r4, %r2;"

static engine_case in_clusters(const char *body) {
  engine_case what = hopper;
  what.body = body;
  what.blocks = 8;
  what.threads = 64;
  what.attributes = (xg_sim_launch_attributes){.cluster = {4, 1, 1}};
  return what;
}

static const twins cluster_faults[] = {
    {FAULT(RACE), "data race", 8, 64, WRITE_SLOT "#" READ_NEXT MEET, MEET, "bar.sync 0;"},
    {FAULT(RACE), "data race", 8, 64,
     WRITE_SLOT "barrier.cluster.arrive.#; barrier.cluster.wait;" READ_NEXT MEET, "release",
     "relaxed"},
    {FAULT(RACE), "data race", 4, 64, WRITE_SLOT "barrier.cluster.arrive; #" MEET,
     "barrier.cluster.wait;" READ_NEXT, READ_NEXT "barrier.cluster.wait;"},
    {FAULT(USE_AFTER_FREE), "exited", 8, 64, WRITE_SLOT MEET READ_NEXT "#", MEET, ""},
    {FAULT(USE_AFTER_FREE), "exited", 4, 64, WRITE_SLOT MEET READ_NEXT "barrier.cluster.arrive; #",
     "barrier.cluster.wait;", ""},
    {FAULT(OUT_OF_BOUNDS), "in no block of a cluster of 4", 4, 32,
     "mapa.shared::cluster.u32 %r2, %slot, #; ld.shared::cluster.u32 %r1, [%r2];" MEET, "3", "4"},
    {FAULT(OUT_OF_BOUNDS), "shared space", 4, 32, NEXT("%slot") "ld.# %r1, [%r2];" MEET,
     "shared::cluster.u32", "shared.u32"},
    {FAULT(DEADLOCK), "never reach", 4, 64,
     "setp.eq.u32 %p0, %g, %t; setp.lt.and.u32 %p0, %t, 32, %p0; @%p0 #;" MEET "bar.sync 1, 64;",
     "bar.warp.sync -1", "bar.sync 2, 64"},
    {FAULT(DEADLOCK), "without having arrived", 4, 32, "# barrier.cluster.wait;",
     "barrier.cluster.arrive;", ""},
    // A scope must cover both threads.
    {FAULT(RACE), "data race", 4, 32, "red.#.global.add.u32 [%zeros], 1;", "cluster", "cta"},
    {FAULT(RACE), "data race", 8, 32, "red.#.global.add.u32 [%zeros], 1;", "gpu", "cluster"},
    // A multicast may not overwrite what another block still reads.
    {FAULT(RACE), "data race", 4, 64,
     SET_UP_ALL(1) OWN_WORD "ld.shared.u32 %r1, [%r19]; #" EXPECT(
         256) "setp.eq.u32 %p0, %g, 0; @%p0 cp.async.bulk.shared::cluster.global" SIGNALS
              ".multicast::cluster [ring], [%data], 256, [bars], 15;" AWAIT("bars", 0),
     MEET, "bar.sync 0;"},
};

START_TEST(reports_faults_in_clusters) { check_twins(&cluster_faults[_i], in_clusters(NULL)); }
END_TEST

// Each gives every thread a value from the next block of its cluster, or from the one before.
static const struct {
  const char *body;
  uint32_t distance;
} exchanges[] = {
    {WRITE_SLOT MEET READ_NEXT SHOW MEET, 1},
    {WRITE_SLOT MEET NEXT("%slot") "cvt.u64.u32 %d0, %slot; cvta.shared.u64 %d0, %d0;"
                                   "mapa.u64 %d0, %d0, %r3; ld.u32 %r1, [%d0];" SHOW MEET,
     1},
    {"st.shared.u32 [%slot], 0;" MEET NEXT("%slot") "red.shared::cluster.add.u32 [%r2], %g;" MEET
                                                    "ld.shared.u32 %r1, [%slot];" SHOW,
     3},
    {SET_UP_ALL(64) NEXT_BARS NEXT(
         "%slot") "st.shared::cluster.u32 [%r2], %g;"
                  "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r4];" AWAIT(
                      "bars", 0) "ld.shared.u32 %r1, [%slot];" SHOW,
     3},
    {SET_UP_ALL(1) EXPECT(256) NEXT_BARS NEXT(
         "%slot") "st.async.weak.shared::cluster" SIGNALS
                  ".u32 [%r2], %g, [%r4];" AWAIT("bars", 0) "ld.shared.u32 %r1, [%slot];" SHOW,
     3},
    {WRITE_SLOT PROXY_FENCE "bar.sync 0;" SET_UP_ALL(1) EXPECT(256)
         NEXT_BARS NEXT("ring") "@%first cp.async.bulk.shared::cluster.shared::cta" SIGNALS
                                " [%r2], [tile], 256, [%r4];" AWAIT("bars", 0) OWN_WORD
     "ld.shared.u32 %r1, [%r19];" SHOW MEET,
     3},
    {SET_UP_ALL(1) EXPECT(256)
         NEXT("ring") "shl.b32 %r5, 1, %r3; cvt.u16.u32 %h0, %r5;"
                      "@%first cp.async.bulk.shared::cluster.global" SIGNALS
                      ".multicast::cluster [ring], [%mine], 256, [bars], %h0;" AWAIT("bars", 0)
                          OWN_WORD "ld.shared.u32 %r1, [%r19];" SHOW,
     3},
};

START_TEST(blocks_of_a_cluster_exchange_data) {
  const uint32_t *out = run_cleanly(in_clusters(exchanges[_i].body))->out;
  for (uint32_t thread = 0; thread < 8 * 64; thread++)
    ck_assert_uint_eq(out[thread],
                      thread / 256 * 256 + (thread + 64 * exchanges[_i].distance) % 256);
}
END_TEST

START_TEST(blocks_know_their_place) {
  const uint32_t *out =
      run_cleanly(in_clusters("mov.u32 %r0, %clusterid.x; mov.u32 %r1, %nclusterid.x;"
                              "mov.u32 %r2, %cluster_ctaid.x; mov.u32 %r3, %cluster_nctarank;"
                              "mapa.shared::cluster.u32 %r4, %slot, %r2;"
                              "getctarank.shared::cluster.u32 %r4, %r4;"
                              "mad.lo.u32 %r0, %r0, 10, %r1; mad.lo.u32 %r0, %r0, 10, %r4;"
                              "mad.lo.u32 %r1, %r0, 10, %r3; mov.pred %p0, %is_explicit_cluster;"
                              "@%p0 " SHOW))
          ->out;
  for (size_t block = 0; block < 8; block++)
    ck_assert_uint_eq(out[64 * block], block / 4 * 1000 + 200 + block % 4 * 10 + 4);
}
END_TEST

START_TEST(a_sample_takes_whole_clusters) {
  engine_case what = in_clusters(exchanges[0].body);
  what.blocks = 40;
  what.sampled_blocks = 5;
  ck_assert_uint_eq(run_cleanly(what)->counters.blocks_run, 8);
}
END_TEST

// 20 blocks pass a value along five times. The wait is written in either of the ways that compilers
// do.
#define ROUNDS(wait) \
  "mov.u32 %r1, %g; mov.u32 %r5, 0; add.u32 %r2, %g, 64; rem.u32 %r2, %r2, 1280;"            \
  "mad.wide.u32 %d0, %r2, 4, %out;"                                                          \
  "round: st.global.u32 [%result], %r1;" GRID_BARRIER(wait) "ld.global.u32 %r1, [%d0];" GRID_BARRIER( \
      wait) "setp.lt.u32 %p0, %r5, 200; @%p0 bra round;" SHOW
#define GRID_BARRIER(wait)                                                                   \
  "{bar.sync 0; add.u32 %r5, %r5, 20; @!%first bra on; red.release.gpu.add.u32 [%zeros], 1;" \
  "again: ld.acquire.gpu.u32 %r6, [%zeros]; setp.lt.u32 %p0, %r6, %r5;" wait "on: bar.sync 0;}"

static const char *const rounds[] = {ROUNDS("@%p0 bra again;"),
                                     ROUNDS("@!%p0 bra on; nanosleep.u32 20; bra again;")};

START_TEST(all_blocks_of_a_cooperative_launch_meet) {
  engine_case what = {rounds[_i], .blocks = 20, .threads = 64, .attributes.is_cooperative = true};
  const engine_outcome *whole = run_cleanly(what);
  for (uint32_t thread = 0; thread < 1280; thread++)
    ck_assert_uint_eq(whole->out[thread], (thread + 5 * 64) % 1280);

  what.sampled_blocks = 2;
  ck_assert_uint_eq(10 * run_cleanly(what)->counters.bytes_stored, whole->counters.bytes_stored);

  what.sampled_blocks = 0;
  what.attributes.is_cooperative = false;
  assert_engine_fault(&run_on_engine(what)->fault, FAULT(DEADLOCK), "only 4 are resident");
  what.blocks = 19;
  what.attributes.is_cooperative = true;
  assert_engine_fault(&run_on_engine(what)->fault, FAULT(DEADLOCK), "no thread changes");
}
END_TEST

XG_TEST_SUITE(engine_clusters, cases) {
  tcase_add_loop_test(cases, reports_faults_in_clusters, 0, XG_LENGTH(cluster_faults));
  tcase_add_loop_test(cases, blocks_of_a_cluster_exchange_data, 0, XG_LENGTH(exchanges));
  tcase_add_test(cases, blocks_know_their_place);
  tcase_add_test(cases, a_sample_takes_whole_clusters);
  tcase_add_loop_test(cases, all_blocks_of_a_cooperative_launch_meet, 0, XG_LENGTH(rounds));
}
