// mbarriers and bulk copies: what they move, and the bugs of their protocols.
#include "sim/engine/hopper.h"

#define READ_OWN OWN_WORD "ld.shared.u32 %r1, [%r19];"
#define WRITE_OWN OWN_WORD "st.shared.u32 [%r19], %t;"
#define STORE(to) "@%first cp.async.bulk.global.shared::cta.bulk_group [" to "], [ring], 256;"
#define FILL_AND_STORE WRITE_OWN PROXY_FENCE "bar.sync 0;" STORE("%out")
#define SECOND_WARP "setp.ge.u32 %p1, %t, 32;"
#define READ_ACROSS "xor.b32 %r0, %slot, 128; ld.shared.u32 %r1, [%r0];"
#define CP_ASYNC "cp.async.cg.shared.global [%r0], [%d0], 16;"

static const twins protocols[] = {
    // mbarriers alone.
    {FAULT(RACE), "data race", 1, 64,
     SET_UP(64) "st.shared.u32 [%slot], %t;" ARRIVE("bars") "#" READ_ACROSS, AWAIT("bars", 0), ""},
    {FAULT(RACE), "data race", 1, 64,
     SET_UP(2) "st.shared.u32 [%slot], %t; # elect.sync _|%p0, -1; @%p0 " ARRIVE("bars")
         AWAIT("bars", 0) READ_ACROSS,
     "bar.warp.sync -1;", ""},
    {FAULT(DEADLOCK), "lacks 1 arrivals and 0 bytes", 1, 64,
     "@%first mbarrier.init.shared.b64 [bars], #; bar.sync 0; mbarrier.arrive.shared.b64 %d0, "
     "[bars];"
     "again: mbarrier.test_wait.shared.b64 %p0, [bars], %d0; @!%p0 bra again;",
     "64", "65"},
    // The first lane waits for the lanes beside it.
    {FAULT(DEADLOCK), "lacks 31 arrivals", 1, 32,
     SET_UP(31) "@!%first bra others;" AWAIT("bars", 0) "ret; others: #", ARRIVE("bars"), ""},
    {FAULT(DEADLOCK), "phase 1 of the mbarrier", 1, 64,
     SET_UP(64) SECOND_WARP "@%p1 mbarrier.#.shared.b64 _, [bars]; @%p1 ret;" ARRIVE("bars")
         AWAIT("bars", 0) ARRIVE("bars") AWAIT("bars", 1),
     "arrive_drop", "arrive"},
    {FAULT(ILLEGAL_INSTRUCTION), "before any wait has seen phase 0 end", 1, 1,
     SET_UP(1) ARRIVE("bars") "#" ARRIVE("bars"), AWAIT("bars", 0), ""},
    {FAULT(ILLEGAL_INSTRUCTION), "more arrivals in phase 0 than the 2", 1, 1,
     SET_UP(2) "mbarrier.arrive.shared.b64 _, [bars], #;", "2", "3"},
    {FAULT(ILLEGAL_INSTRUCTION), "cannot expect 0 arrivals", 1, 1,
     "mbarrier.init.shared.b64 [bars], #;", "1", "0"},
    {FAULT(ILLEGAL_INSTRUCTION), "there is no mbarrier", 1, 1, SET_UP(1) "#" ARRIVE("bars"), "",
     "mbarrier.inval.shared.b64 [bars];"},
    {FAULT(ILLEGAL_INSTRUCTION), "there is no mbarrier", 1, 1,
     SET_UP(
         1) "st.shared.u32 [bars+#], 0; cvta.shared.u64 %d0, bars; mbarrier.arrive.b64 _, [%d0];",
     "8", "0"},
    {FAULT(RACE), "initialized, and nothing orders", 1, 32, INIT("bars", 32) "#" ARRIVE("bars"),
     "bar.warp.sync -1;", ""},
    {FAULT(RACE), "asynchronous copy writes", 1, 32,
     SET_UP(32) "mad.lo.u32 %r0, %t, 16, %tile; mad.wide.u32 %d0, %t, 16, %data;" CP_ASYNC
                "cp.async.mbarrier.arrive.noinc.shared.b64 [bars]; # ld.shared.u32 %r1, [%r0];",
     AWAIT("bars", 0), ""},

    // Loads.
    {FAULT(RACE), "reads offset 0 of dynamic shared memory, which an asynchronous copy writes", 1,
     1, SET_UP(1) EXPECT(256) LOAD(256) "#" READ_OWN, AWAIT("bars", 0), ""},
    {FAULT(RACE), "asynchronous copy writes", 1, 64,
     SET_UP(1) EXPECT(256)
         LOAD(256) "bar.sync 0; @!%first bra on;" AWAIT("bars", 0) "on: #" READ_OWN,
     "bar.sync 0;", ""},
    {FAULT(RACE), "which was read by", 1, 64,
     SET_UP(1) EXPECT(256) LOAD(256) AWAIT("bars", 0) READ_OWN "#" EXPECT(256) LOAD(256)
         AWAIT("bars", 1),
     "bar.sync 0;", ""},
    {FAULT(DEADLOCK), "lacks 0 arrivals and 16 bytes", 1, 64,
     SET_UP(1) "#" LOAD(256) AWAIT("bars", 0), EXPECT(256), EXPECT(272)},
    {FAULT(ILLEGAL_INSTRUCTION), "16 bytes more than its phase expects", 1, 1,
     SET_UP(1) "#" LOAD(256) AWAIT("bars", 0), EXPECT(256), EXPECT(240)},
    {FAULT(RACE), "neither a proxy fence nor fence.mbarrier_init", 1, 1,
     INIT("bars", 1) "#" EXPECT(16) LOAD(16) AWAIT("bars", 0),
     "fence.mbarrier_init.release.cluster;", ""},
    {FAULT(RACE), "no proxy fence", 1, 32,
     SET_UP(1) "st.global.u32 [%result], 1; fence.proxy.async.#; bar.sync 0;" EXPECT(128)
         LOAD_FROM("%out", 128) AWAIT("bars", 0),
     "global", "shared::cta"},
    {FAULT(UNWRITTEN), "", 1, 1, SET_UP(1) EXPECT(16) LOAD_FROM("#", 16) AWAIT("bars", 0), "%data",
     "%out"},
    {FAULT(MISALIGNED), "multiples of 16", 1, 1,
     SET_UP(1) EXPECT(16) LOAD_FROM("%data+#", 16) AWAIT("bars", 0), "16", "8"},
    {FAULT(OUT_OF_BOUNDS), "of a global allocation", 1, 1,
     SET_UP(1) EXPECT(32) LOAD_FROM("%data+#", 32) AWAIT("bars", 0), "16352", "16368"},
    {FAULT(USE_AFTER_FREE), "has exited, and no thread waited", 1, 1,
     SET_UP(1) EXPECT(16) LOAD(16) "#", AWAIT("bars", 0), ""},
    // Another warp may overwrite the source, once the phase has ended.
    {FAULT(RACE), "data race", 1, 64,
     SET_UP(1) EXPECT(256) LOAD(256) "# st.global.u32 [%mine], 777;" AWAIT("bars", 0),
     AWAIT("bars", 0), ""},

    {FAULT(RACE), "which an asynchronous copy reads", 1, 64,
     SET_UP(1) EXPECT(256) LOAD(256) "bar.sync 0; # st.global.u32 [%mine], 777;" AWAIT("bars", 0),
     AWAIT("bars", 0), ""},
    {FAULT(RACE), "data race", 1, 64,
     SET_UP(1) EXPECT(256) LOAD(256)
         AWAIT("bars", 0) "ld.global.u32 %r0, [%mine+4]; # st.global.u32 [%mine], 777;",
     "bar.sync 0;", ""},

    // Stores. Either the writers fence, or the thread that issues the copy.
    {FAULT(RACE), "no proxy fence", 1, 64, WRITE_OWN "#" STORE("%out") DRAIN,
     PROXY_FENCE "bar.sync 0;", "bar.sync 0;"},
    {FAULT(RACE), "no proxy fence", 1, 64, WRITE_OWN "#" STORE("%out") DRAIN,
     "bar.sync 0; @%first " PROXY_FENCE, "@%first " PROXY_FENCE "bar.sync 0;"},
    {FAULT(RACE), "data race", 1, 32, WRITE_OWN PROXY_FENCE "#" STORE("%out") DRAIN,
     "bar.warp.sync -1;", ""},
    {FAULT(RACE), "which an asynchronous copy reads", 1, 64,
     FILL_AND_STORE COMMIT "cp.async.bulk.wait_group.read #; bar.sync 0;" WRITE_OWN, "0", "1"},
    {FAULT(RACE), "has waited for the bulk copy that writes it", 1, 64,
     FILL_AND_STORE COMMIT "cp.async.bulk.wait_group# 0; bar.sync 0; ld.global.u32 %r0, [%result];",
     "", ".read"},
    {FAULT(USE_AFTER_FREE), "has exited, and no thread waited for the asynchronous copy that reads",
     1, 64, FILL_AND_STORE "# cp.async.bulk.wait_group.read 0;", COMMIT, ""},
    {FAULT(RACE), "data race", 3, 64,
     OWN_WORD "st.shared.u32 [%r19], %g;" PROXY_FENCE
              "bar.sync 0; @%first # [%zeros], [ring], 256;" DRAIN,
     "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32",
     "cp.async.bulk.global.shared::cta.bulk_group"},
};

START_TEST(reports_broken_protocols) { check_twins(&protocols[_i], hopper); }
END_TEST

#define TENSOR_LOAD(rank, mode, at) \
  "@%first cp.async.bulk.tensor." rank ".shared::cluster.global" mode SIGNALS " " at ";"
#define TILE_AT(x, y) TENSOR_LOAD("2d", "", "[ring], [%map, {" x ", " y "}], [bars]")
#define SHOW_RING AWAIT("bars", 0) READ_OWN "st.global.u32 [%result], %r1;"

// 10 rows of 38 words, 40 apart.
static xg_sim_tensor_map matrix_map(int buffer, int box_width, int swizzle_bytes) {
  return (xg_sim_tensor_map){.address = buffer,
                             .sizes = {38, 10},
                             .outer_strides = {160},
                             .box = {box_width, 256 / box_width},
                             .steps = {1, 1},
                             .type = XG_SIM_U32,
                             .rank = 2,
                             .swizzle_bytes = swizzle_bytes};
}

// The word of the box that a word of shared memory holds.
static int unswizzled(int word, int swizzle_bytes) {
  return swizzle_bytes ? word ^ word / 32 % (swizzle_bytes / 16) * 4 : word;
}

static const int swizzles[] = {0, 32, 64, 128};

static const engine_outcome *run_with_map(const xg_sim_tensor_map *map, const char *body) {
  engine_case what = hopper;
  what.body = body;
  what.threads = 256;
  what.map = map;
  return run_cleanly(what);
}

START_TEST(loads_a_box_that_overhangs_its_tensor) {
  int width = swizzles[_i] ? swizzles[_i] / 4 : 16;
  xg_sim_tensor_map map = matrix_map(0, width, swizzles[_i]);
  map.steps[1] = 2;
  map.box[1] *= 2;
  const engine_outcome *outcome =
      run_with_map(&map, SET_UP(1) EXPECT(1024) TILE_AT("32", "-3") SHOW_RING);
  for (int word = 0; word < 256; word++) {
    int place = unswizzled(word, swizzles[_i]), x = 32 + place % width, y = place / width * 2 - 3;
    ck_assert_uint_eq(outcome->out[word], x < 38 && y >= 0 && y < 10 ? 40 * y + x : 0);
  }
  ck_assert_uint_eq(outcome->counters.bytes_loaded, 5 * 6 * sizeof(uint32_t));
}
END_TEST

START_TEST(stores_and_reduces_only_within_the_tensor) {
  int width = swizzles[_i] ? swizzles[_i] / 4 : 16;
  xg_sim_tensor_map map = matrix_map(1, width, swizzles[_i]);
  const engine_outcome *outcome = run_with_map(
      &map, WRITE_OWN PROXY_FENCE
      "bar.sync 0; @!%first ret;"
      "cp.async.bulk.tensor.2d.global.shared::cta.tile.bulk_group [%map, {32, 4}], [ring];" DRAIN
      "cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%map, {32, 4}], "
      "[ring];" DRAIN);
  for (int word = 0; word < 1000; word++) {
    int x = word % 40 - 32, y = word / 40 - 4;
    bool is_inside = x >= 0 && x < 6 && y >= 0 && y < 6;
    ck_assert_uint_eq(outcome->zeros[word],
                      is_inside ? 2 * unswizzled(y * width + x, swizzles[_i]) : 0);
  }
}
END_TEST

// Tap (2, 0) of a padded 3 by 3 filter with stride 2, from the second output of 5 images of 6 by 7.
START_TEST(gathers_patches_across_images) {
  xg_sim_tensor_map map = {.sizes = {4, 6, 7, 5},
                           .outer_strides = {16, 96, 672},
                           .box = {4, 64},
                           .lower = {-1, -1},
                           .upper = {-1, -1},
                           .steps = {1, 2, 2, 1},
                           .type = XG_SIM_U32,
                           .rank = 4,
                           .is_im2col = true};
  const engine_outcome *outcome = run_with_map(
      &map, SET_UP(1) EXPECT(1024) TENSOR_LOAD(
                "4d", ".im2col", "[ring], [%map, {0, 1, -1, 0}], [bars], {2, 0}") SHOW_RING);
  for (int word = 0; word < 256; word++) {
    int output = word / 4 + 1, x = output % 3 * 2 + 1, y = output / 3 % 4 * 2 - 1,
        image = output / 12;
    int expected = y >= 0 && image < 5 ? ((image * 7 + y) * 6 + x) * 4 + word % 4 : 0;
    ck_assert_uint_eq(outcome->out[word], expected);
  }
}
END_TEST

START_TEST(rounds_to_tf32_and_fills_with_nan) {
  static const uint32_t data[BUFFER_WORDS] = {0x3f801800, 0x3f800fff};
  xg_sim_tensor_map map = matrix_map(0, 16, 0);
  map.type = XG_SIM_TF32;
  map.fills_with_nan = true;
  engine_case what = hopper;
  what.body = SET_UP(1) EXPECT(1024) TILE_AT("-4", "0") SHOW_RING;
  what.map = &map;
  what.data = data;
  const uint32_t *out = run_cleanly(what)->out;
  ck_assert(out[3] > 0x7f800000 && out[4] == 0x3f802000 && out[5] == 0x3f800000);
}
END_TEST

#define TILE_STORE(at) "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group " at ";" DRAIN

static const twins bad_boxes[] = {
    {FAULT(MISALIGNED), "rows from element 2", 1, 1, TILE_STORE("[%map, {#, 0}], [ring]"), "4",
     "2"},
    {FAULT(MISALIGNED), "a multiple of 128", 1, 1, TILE_STORE("[%map, {0, 0}], [ring+#]"), "128",
     "64"},
    {FAULT(OUT_OF_BOUNDS), "dynamic shared memory", 1, 1, TILE_STORE("[%map, {0, 0}], [ring+#]"),
     "15360", "15488"},
    {FAULT(ILLEGAL_INSTRUCTION), "negative coordinate", 1, 1, TILE_STORE("[%map, {0, #}], [ring]"),
     "99", "-1"},
    {FAULT(ILLEGAL_INSTRUCTION), "never encoded", 1, 1, TILE_STORE("[#, {0, 0}], [ring]"), "%map",
     "%data"},
    {FAULT(ILLEGAL_INSTRUCTION), "tiled copies of rank 2", 1, 1,
     "cp.async.bulk.tensor.# [ring];" DRAIN, "2d.global.shared::cta.bulk_group [%map, {0, 0}],",
     "1d.global.shared::cta.bulk_group [%map, {0}],"},
};

START_TEST(reports_bad_boxes) {
  xg_sim_tensor_map map = matrix_map(2, 16, 0);
  engine_case what = hopper;
  what.map = &map;
  check_twins(&bad_boxes[_i], what);
}
END_TEST

// As LLVM prints its intrinsics, where that differs from what nvcc's users write.
START_TEST(takes_the_spellings_of_llvm) {
  xg_sim_tensor_map map = matrix_map(0, 16, 0);
  const engine_outcome *outcome = run_with_map(
      &map, SET_UP(1) "prefetch.param.tensormap [map]; prefetch.tensormap [%map];"
                      "fence.proxy.tensormap::generic.acquire.gpu [%map], 128;"
                      "cp.async.bulk.prefetch.tensor.2d.L2.global.tile [%map, {%t, %t}];"
                      "mov.b64 %d1, ring; cvta.shared.u64 %d1, %d1;"
                      "cvta.to.shared::cluster.u64 %d1, %d1; mov.b16 %h0, 1; mov.b64 %d2, 0;"
                      "@%first mbarrier.arrive.expect_tx.shared.b64 %d3, [bars], 1024;"
                      "@%first cp.async.bulk.tensor.2d.shared::cluster.global.tile" SIGNALS
                      ".multicast::cluster.L2::cache_hint [%d1], [%map, {4, 1}], [bars], %h0, %d2;" SHOW_RING);
  ck_assert_uint_eq(outcome->out[17], 85);
}
END_TEST

XG_TEST_SUITE(engine_bulk_copies, cases) {
  tcase_add_loop_test(cases, reports_broken_protocols, 0, XG_LENGTH(protocols));
  tcase_add_loop_test(cases, loads_a_box_that_overhangs_its_tensor, 0, XG_LENGTH(swizzles));
  tcase_add_loop_test(cases, stores_and_reduces_only_within_the_tensor, 0, XG_LENGTH(swizzles));
  tcase_add_test(cases, gathers_patches_across_images);
  tcase_add_test(cases, rounds_to_tf32_and_fills_with_nan);
  tcase_add_loop_test(cases, reports_bad_boxes, 0, XG_LENGTH(bad_boxes));
  tcase_add_test(cases, takes_the_spellings_of_llvm);
}
