// Each row is one kernel with a hole. Filled one way it is correct; the other way it has a bug,
// which must be reported for the right reason under every seed.
#include "sim/engine/harness.h"

#define NEIGHBOUR(distance) "xor.b32 %r0, %slot, " #distance ";"
#define WRITE_SLOT "st.shared.u32 [%slot], %g;"
#define READ_NEIGHBOUR "ld.shared.u32 %r1, [%r0];"
// No two lanes of these are neighbours, and their page has been touched, so they take a short cut.
#define REVERSED_SLOT WRITE_SLOT "bar.sync 0;" NEIGHBOUR(252)
#define SCATTERED(array) "st.global.u32 [%" array "+4], 1; mad.wide.u32 %d0, %t, 8, %" array ";"
#define COPY_MINE "cp.async.ca.shared.global [%slot], [%mine], 4;"
#define HALF_MASK "setp.lt.u32 %p0, %t, 16; selp.b32 %r5, 0xffff, 0xffff0000, %p0;"

// Every thread stores a partial result. The block that draws the last of 6 tickets reads them all.
#define LAST_BLOCK(release, ticket, acquire, reset)                                     \
  "st.global.u32 [%result], %g;" release "@%first " ticket " %r0, [%zeros], 1;" acquire \
  "@%first st.shared.u32 [tile], %r0; bar.sync 0; ld.shared.u32 %r0, [tile];"           \
  "setp.ne.u32 %p0, %r0, 5; @%p0 ret; mad.wide.u32 %d0, %t, 4, %out; mov.u32 %r2, 0;"   \
  "next: ld.global.u32 %r1, [%d0]; add.u64 %d0, %d0, 256; add.u32 %r2, %r2, 1;"         \
  "setp.lt.u32 %p0, %r2, 6; @%p0 bra next;" reset
#define RELAXED_TICKET "atom.global.add.u32"
#define FENCE "fence.acq_rel.gpu;"
#define ALL_FENCE FENCE "bar.sync 0;"
#define ONE_FENCES "bar.sync 0; @%first " FENCE

// One thread of each block takes a ticket, waits for the flag of the ticket before, reads that
// one's value, and then publishes its own.
#define LOOK_BACK(ticket, wait, publish)                              \
  "@!%first ret;" ticket                                              \
  "mad.wide.u32 %d0, %r0, 4, %zeros; mad.wide.u32 %d1, %r0, 4, %out;" \
  "mov.u32 %r2, 0; setp.eq.u32 %p0, %r0, 0; @%p0 bra publish;" wait   \
  "ld.global.u32 %r2, [%d1+-4];"                                      \
  "publish: add.u32 %r2, %r2, 1; st.global.u32 [%d1], %r2;" publish " [%d0+4], 1;"
#define TICKET "atom.global.add.u32 %r0, [%zeros], 1;"
#define WAIT(load) \
  "wait: " load " %r1, [%d0]; nanosleep.u32 20; setp.eq.u32 %p0, %r1, 0; @%p0 bra wait;"
#define ACQUIRING WAIT("ld.acquire.gpu.global.u32")
#define RELEASING "st.release.gpu.global.u32"

#define CAS_LOOP(address, update)                                                        \
  "ld.global.u32 %r0, [" address "]; retry:" update "atom.global.cas.b32 %r2, [" address \
  "], %r0, %r1;"                                                                         \
  "setp.ne.u32 %p0, %r2, %r0; mov.u32 %r0, %r2; @%p0 bra retry;"

static const twins access_faults[] = {
    {FAULT(OUT_OF_BOUNDS), "1 bytes at offset 16384 of a global allocation of 16384", 1, 1,
     "ld.global.u8 %r0, [%data+#];", "16383", "16384"},
    {FAULT(OUT_OF_BOUNDS), "thread (0,0,0): out of bounds: 4 bytes at offset -4", 1, 32,
     "st.global.u32 [%mine+#], 1;", "0", "-4"},
    {FAULT(OUT_OF_BOUNDS), "block (2,0,0), thread (63,0,0)", 3, 64, "ld.global.u32 %r0, [%mine+#];",
     "15616", "15620"},
    {FAULT(OUT_OF_BOUNDS), "in no allocation", 1, 1, "ld.global.u32 %r0, [#];", "%data", "0"},
    {FAULT(OUT_OF_BOUNDS), "shared space: 4 bytes at offset 512 of tile", 1, 128,
     ".shared .b32 after[8]; st.shared.u32 [after], 0; st.shared.u32 [%slot+#], %t;", "0", "4"},
    {FAULT(OUT_OF_BOUNDS), "offset 6 of odd, which has 6", 1, 1,
     ".shared .b8 odd[6]; ld.shared.u8 %r0, [odd+#];", "5", "6"},
    {FAULT(OUT_OF_BOUNDS), "offset 64 of dynamic shared memory", 1, 1,
     ".extern .shared .b8 rest[]; st.shared.u8 [rest+#], 1;", "63", "64"},
    {FAULT(OUT_OF_BOUNDS), "local space: 4 bytes at offset 8 of frame", 1, 32,
     ".local .b32 frame[2]; st.local.u32 [frame+#], 1;", "4", "8"},
    {FAULT(OUT_OF_BOUNDS), "parameter space", 1, 32, "mov.u64 %d0, out; ld.param.u32 %r0, [%d0+#];",
     "4", "8"},
    {FAULT(OUT_OF_BOUNDS), "allocation of 12 bytes", 1, 1,
     ".const .b32 table[3] = {1, 2, 3}; ld.const.u32 %r0, [table+#];", "8", "12"},
    {FAULT(OUT_OF_BOUNDS), "in no allocation", 1, 1, "mov.u64 %d0, tile; # st.u32 [%d0], 1;",
     "cvta.shared.u64 %d0, %d0;", ""},
    {FAULT(OUT_OF_BOUNDS), "at offset 16384", 1, 1,
     "cp.async.cg.shared.global [tile], [%data+16384], 16, #;", "0", "1"},
    {FAULT(MISALIGNED), "16 bytes at global", 1, 1,
     "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%data+#];", "16", "8"},
    {FAULT(MISALIGNED), "2 bytes at shared", 1, 1, "st.shared.u16 [tile+#], 1;", "2", "1"},
    {FAULT(MISALIGNED), "8 bytes at global", 1, 1, "red.global.add.u64 [%data+#], 1;", "8", "4"},
    {FAULT(UNWRITTEN), "byte at offset 3", 1, 1,
     "st.global.u16 [%out], 1; st.global.u8 [%out+2], 1; # ld.global.u32 %r0, [%out];",
     "st.global.u8 [%out+3], 1;", ""},
    {FAULT(UNWRITTEN), "byte at offset 0", 2, 32, "red.global.add.u32 [#], 1;", "%zeros", "%out"},
    {FAULT(UNWRITTEN), "byte at offset 0", 1, 1, "atom.global.cas.b32 %r0, [#], 5, 6;", "%zeros",
     "%out"},
    {FAULT(OUT_OF_BOUNDS), "offset 512 of tile", 1, 64, REVERSED_SLOT "ld.shared.u32 %r1, [%r0+#];",
     "256", "260"},
    {FAULT(MISALIGNED), "4 bytes at shared", 1, 64, REVERSED_SLOT "ld.shared.u32 %r1, [%r0+#];",
     "4", "2"},
    {FAULT(OUT_OF_BOUNDS), "offset 16384 of a global", 1, 32,
     "ld.global.u32 %r0, [%data+16380]; mad.wide.u32 %d0, %t, 8, %data; ld.global.nc.u32 %r0, "
     "[%d0+#];",
     "16132", "16136"},
    {FAULT(MISALIGNED), "4 bytes at global", 1, 32,
     SCATTERED("data") "ld.global.nc.u32 %r0, [%d0+#];", "8", "10"},
    {FAULT(UNWRITTEN), "byte at offset 0", 1, 32, SCATTERED("out") "ld.global.nc.u32 %r0, [#];",
     "%mine+8", "%d0"},
    {FAULT(NONCOHERENT), ".nc load", 1, 32, SCATTERED("data") "ld.global.nc.u32 %r0, [%d0+#];", "0",
     "4"},
    {FAULT(NONCOHERENT), ".nc load", 1, 32,
     SCATTERED("data") "ld.global.nc.u32 %r0, [%d0]; st.global.u32 [%data+#], 1;", "12", "16"},
    {FAULT(NONCOHERENT), ".nc load", 1, 32,
     "ld.global#.u32 %r0, [%mine]; st.global.u32 [%mine], 7;", "", ".nc"},
    {FAULT(NONCOHERENT), ".nc load", 1, 32,
     "st.global.u32 [%mine], 7; ld.global.nc.u32 %r0, [%mine+#];", "128", "0"},
    {FAULT(TRAP), "thread (5,0,0): it executed a trap", 1, 32, "setp.eq.u32 %p0, %t, #; @%p0 trap;",
     "32", "5"},
    {FAULT(ILLEGAL_INSTRUCTION), "index 2 is past", 1, 32,
     "list: .branchtargets a, b; and.b32 %r0, %t, #; brx.idx %r0, list; a: ret; b: ret;", "1", "2"},
    {FAULT(ILLEGAL_INSTRUCTION), "not in its member mask", 1, 32,
     "shfl.sync.idx.b32 %r0, %t, 0, 31, #;", "-1", "0xffff"},
};

static const twins block_races[] = {
    {FAULT(RACE), "shared memory, which was", 1, 64, WRITE_SLOT "#" NEIGHBOUR(252) READ_NEIGHBOUR,
     "bar.sync 0;", ""},
    {FAULT(RACE), "shared memory, which was", 1, 64,
     REVERSED_SLOT READ_NEIGHBOUR "# st.shared.u32 [%slot], 777;", "bar.sync 0;", ""},
    // The records are coarse after the second barrier, and are split in place for the last write.
    {FAULT(RACE), "shared memory, which was", 1, 64,
     "st.shared.u8 [%slot], 1; bar.sync 0;" REVERSED_SLOT READ_NEIGHBOUR "st.shared.u8 [#+3], 9;",
     "%r0", "%slot"},
    {FAULT(RACE), "shared memory, which was", 1, 64, NEIGHBOUR(128) WRITE_SLOT "#" READ_NEIGHBOUR,
     "bar.sync 0;", ""},
    {FAULT(RACE), "data race", 1, 64, NEIGHBOUR(128) WRITE_SLOT "#" READ_NEIGHBOUR, "bar.sync 0;",
     "bar.warp.sync -1;"},
    {FAULT(RACE), "data race", 1, 64, NEIGHBOUR(128) WRITE_SLOT "#" READ_NEIGHBOUR,
     "barrier.sync 1, 64;", "membar.gl;"},
    {FAULT(RACE),
     "it reads offset 4 of tile in shared memory, which was written by block (0,0,0), thread "
     "(1,0,0)",
     1, 32, NEIGHBOUR(4) WRITE_SLOT "#" READ_NEIGHBOUR, "bar.warp.sync -1;", ""},
    {FAULT(RACE), "data race", 1, 32, NEIGHBOUR(4) WRITE_SLOT "#" READ_NEIGHBOUR,
     "bar.warp.sync -1;", "shfl.sync.idx.b32 %r2, %t, 0, 31, -1;"},
    {FAULT(RACE), "data race", 1, 32,
     HALF_MASK "xor.b32 %r0, %slot, #;" WRITE_SLOT "bar.warp.sync %r5;" READ_NEIGHBOUR, "32", "64"},
    {FAULT(RACE), "which was read by", 1, 32, NEIGHBOUR(4) READ_NEIGHBOUR "#" WRITE_SLOT,
     "bar.warp.sync -1;", ""},
    {FAULT(RACE), "other lanes of that warp", 1, 32,
     "ld.shared.u32 %r0, [tile]; # @%first st.shared.u32 [tile], 1;", "bar.warp.sync -1;", ""},
    {FAULT(RACE), "data race", 1, 64,
     "ld.shared.u32 %r0, [tile]; bar.warp.sync -1; # @%first st.shared.u32 [tile], 1;",
     "bar.sync 0;", ""},
    {FAULT(RACE), "which was written by", 1, 64, "st.shared.u32 [tile], #;", "7", "%t"},
    {FAULT(RACE), "data race", 1, 64,
     "add.u32 %r0, %tile, %t; and.b32 %r0, %r0, #; st.shared.u8 [%r0], %t;", "-1", "-2"},
    {FAULT(RACE), "data race", 1, 2,
     "@%first st.shared.v2.u32 [tile], {1, 2}; @!%first ld.shared.u8 %r0, [tile+#];", "8", "7"},
    {FAULT(RACE), "data race", 1, 64,
     "@%first st.shared.u32 [tile], 0; # red.shared.add.u32 [tile], 1;", "bar.sync 0;", ""},
    // Named barriers order only the warps that take part.
    {FAULT(RACE), "data race", 1, 128,
     "shr.u32 %r3, %t, 6; xor.b32 %r0, %t, #; mad.lo.u32 %r0, %r0, 4, %tile;" WRITE_SLOT
     "bar.sync %r3, 64;" READ_NEIGHBOUR,
     "32", "64"},
    {FAULT(RACE), "data race", 1, 64,
     NEIGHBOUR(128) "setp.lt.u32 %p0, %t, 32;" WRITE_SLOT
                    "@%p0 bar.arrive 1, 64; @!%p0 bar.sync 1, 64; @#" READ_NEIGHBOUR,
     "!%p0 ", "%p0 "},
    // A lock, which the lanes of one warp contend for too.
    {FAULT(RACE), "data race", 2, 40,
     "lock: atom#.global.cas.b32 %r0, [%zeros], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra lock;"
     "ld.global.u32 %r1, [%zeros+4]; add.u32 %r1, %r1, 1; st.global.u32 [%zeros+4], %r1; "
     "st.release.gpu.global.u32 [%zeros], 0;",
     ".acquire.gpu", ""},
    {FAULT(RACE), "before the wait for the cp.async", 1, 32,
     COPY_MINE "cp.async.commit_group; # ld.shared.u32 %r0, [%slot];", "cp.async.wait_group 0;",
     "cp.async.wait_group 1;"},
    {FAULT(RACE), "before the wait for the cp.async", 1, 32,
     COPY_MINE "# ld.shared.u32 %r0, [%slot];", "cp.async.wait_all;",
     "cp.async.wait_group 0; bar.sync 0;"},
    {FAULT(RACE), "data race", 1, 64, NEIGHBOUR(128) COPY_MINE "#" READ_NEIGHBOUR,
     "cp.async.wait_all; bar.sync 0;", "bar.sync 0; cp.async.wait_all;"},
    {FAULT(RACE), "data race", 1, 64, NEIGHBOUR(128) READ_NEIGHBOUR "#" COPY_MINE, "bar.sync 0;",
     ""},
};

static const twins grid_races[] = {
    // A barrier for some warps carries their fences, as one for the whole block does.
    {FAULT(RACE), "data race", 6, 96,
     "setp.ge.u32 %p1, %t, 64; @%p1 bra idle; st.global.u32 [%result], %g; # bar.sync 1, 64;"
     "@!%first bra idle; atom.global.add.u32 %r0, [%zeros], 1; setp.ne.u32 %p0, %r0, 5;"
     "@%p0 bra idle;" FENCE "ld.global.u32 %r1, [%out+160]; ld.global.u32 %r1, [%out+544];"
     "idle: bar.sync 0;",
     FENCE, "@%first " FENCE},
    {FAULT(RACE), "global allocation", 2, 1, "st.global.u32 [%out], #; ld.global.u32 %r0, [%out];",
     "7", "%b"},
    {FAULT(RACE), "data race", 9, 32, "ld.global.u32 %r0, [%mine+#]; st.global.u32 [%mine], -1;",
     "0", "128"},
    {FAULT(RACE), "data race", 3, 32,
     "red.global.add.u32 [%zeros], 1; ld#.global.u32 %r0, [%zeros];", ".relaxed.gpu", ""},
    {FAULT(RACE), "data race", 2, 32, "red.#.global.add.u32 [%zeros], 1;", "gpu", "cta"},
    {FAULT(RACE), "it reads", 6, 64, LAST_BLOCK("#", RELAXED_TICKET, FENCE, ""), ALL_FENCE,
     "bar.sync 0;"},
    {FAULT(RACE), "it reads", 6, 64, LAST_BLOCK(ALL_FENCE, RELAXED_TICKET, "#", ""),
     "@%first " FENCE, ""},
    {FAULT(RACE), "it reads", 6, 64, LAST_BLOCK("#", RELAXED_TICKET, FENCE, ""), ONE_FENCES, FENCE},
    {FAULT(RACE), "it reads", 6, 64,
     LAST_BLOCK("bar.sync 0; @%first membar.#;", RELAXED_TICKET, FENCE, ""), "gl", "cta"},
    {FAULT(RACE), "it reads", 6, 64, LAST_BLOCK("bar.sync 0;", "atom.#.gpu.global.add.u32", "", ""),
     "acq_rel", "relaxed"},
    {FAULT(RACE), "it reads", 6, 64,
     LAST_BLOCK("setp.lt.u32 %p1, %t, #; @%p1 " ALL_FENCE, RELAXED_TICKET, FENCE, ""), "64", "63"},
    {FAULT(RACE), "it reads", 6, 64, LAST_BLOCK(ALL_FENCE, RELAXED_TICKET, "#", ""),
     "bar.sync 0;" FENCE, "@!%first " FENCE},
    // The last block resets the counter, and overwrites what all have read.
    {FAULT(RACE), "data race", 6, 64,
     LAST_BLOCK(ONE_FENCES "#", RELAXED_TICKET, FENCE, "@%first st.global.u32 [%zeros], 0;"), "",
     "@%first ld.global.u32 %r9, [%zeros];"},
    {FAULT(RACE), "data race", 6, 64,
     "ld.global.u32 %r9, [%data];" LAST_BLOCK(
         ONE_FENCES, RELAXED_TICKET, "#",
         "@%first atom.global.exch.b32 %r0, [%zeros], 0; @%first st.global.u32 [%data], 9;"),
     FENCE, ""},
    // Two levels: the last of each three blocks draws a second ticket, and the last of those reads.
    {FAULT(RACE), "it reads", 9, 1,
     "st.global.u32 [%result], %g;" FENCE "div.u32 %r1, %b, 3; mad.wide.u32 %d0, %r1, 4, %zeros;"
     "atom.global.add.u32 %r0, [%d0+4], 1; setp.ne.u32 %p0, %r0, 2; @%p0 ret; # "
     "atom.global.add.u32 %r0, [%zeros], 1;"
     "setp.ne.u32 %p0, %r0, 2; @%p0 ret;" FENCE "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%out]; "
     "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%out+16];",
     FENCE, ""},
    {FAULT(RACE), "it reads", 40, 32, LOOK_BACK(TICKET, ACQUIRING, "st.#.gpu.global.u32"),
     "release", "relaxed"},
    {FAULT(RACE), "it reads", 40, 32, LOOK_BACK(TICKET, WAIT("ld.#.gpu.global.u32"), RELEASING),
     "acquire", "relaxed"},
    {FAULT(RACE), "it reads", 40, 32,
     LOOK_BACK(TICKET, WAIT("ld.volatile.global.u32") "membar.gl;", "# st.volatile.global.u32"),
     "membar.gl;", ""},
    {FAULT(RACE), "data race", 4, 32, "#", CAS_LOOP("%zeros", "add.u32 %r1, %r0, 1;"),
     "ld.global.u32 %r0, [%zeros]; add.u32 %r1, %r0, 1; st.global.u32 [%zeros], %r1;"},
    // A swap of a word that holds bytes answers only for the one that it changes.
    {FAULT(RACE), "data race", 2, 1,
     "setp.eq.u32 %p1, %b, 0; @%p1 st.global.u8 [%zeros+#], 9; @%p1 ret;" CAS_LOOP(
         "%zeros", "xor.b32 %r1, %r0, 0x100;"),
     "0", "1"},
    {FAULT(UNWRITTEN), "byte at offset 1", 1, 1,
     "st.global.u8 [%out], 1;" CAS_LOOP("%out", "xor.b32 %r1, %r0, #;"), "0x10", "0x100"},
    {FAULT(OUT_OF_BOUNDS), "allocation of 3 bytes", 1, 1,
     ".global .align 4 .b8 three[3];" CAS_LOOP("three", "xor.b32 %r1, %r0, #;"), "0x10000",
     "0x1000000"},
};

static const twins deadlocks[] = {
    {FAULT(DEADLOCK), "barrier that other threads never reach", 1, 64, "bar.sync 0, #;", "64",
     "96"},
    {FAULT(DEADLOCK), "barrier that other threads never reach", 1, 64,
     "shr.u32 %r0, %t, #; bar.sync %r0;", "6", "5"},
    {FAULT(DEADLOCK), "divergent barrier", 1, 64,
     "setp.lt.u32 %p0, %t, #; @%p0 bar.sync 0; bar.sync 0;", "64", "32"},
    {FAULT(DEADLOCK), "lanes of its warp that never reach", 1, 32,
     "setp.lt.u32 %p0, %t, 9; @%p0 bra other; # 0; ret; other: # 0;", "barrier.sync", "bar.sync"},
    {FAULT(DEADLOCK), "lanes of its warp that never reach", 1, 32,
     "setp.lt.u32 %p0, %t, 16; @%p0 shfl.sync.bfly.b32 %r0, %t, 1, 31, #; bar.sync 0;", "0xffff",
     "-1"},
    {FAULT(DEADLOCK), "exited before it", 1, 32,
     "setp.ge.u32 %p0, %t, 16; @%p0 ret; shfl.sync.bfly.b32 %r0, %t, #, 31, -1;", "8", "16"},
    {FAULT(DEADLOCK), "lane 20 never reaches", 1, 32,
     "setp.ge.u32 %p0, %t, #; @%p0 ret; movmatrix.sync.aligned.m8n8.trans.b16 %r0, %t;", "32",
     "20"},
    {FAULT(DEADLOCK), "spins on memory", 1, 32,
     "mov.u32 %r0, 0; again: ld.volatile.global.u32 %r1, [%zeros]; add.u32 %r0, %r0, #; "
     "setp.lt.u32 %p0, %r0, 5000; @%p0 bra again;",
     "1", "%r1"},
    {FAULT(DEADLOCK), "spins on memory", 40, 32, LOOK_BACK("#", ACQUIRING, RELEASING), TICKET,
     "mov.u32 %r0, %b;"},
};

static const engine_case plain = {.dynamic_shared_bytes = 64};

START_TEST(reports_bad_accesses) { check_twins(&access_faults[_i], plain); }
END_TEST

START_TEST(reports_races_in_a_block) { check_twins(&block_races[_i], plain); }
END_TEST

START_TEST(reports_races_between_blocks) { check_twins(&grid_races[_i], plain); }
END_TEST

START_TEST(reports_deadlocks) { check_twins(&deadlocks[_i], plain); }
END_TEST

START_TEST(names_the_line_at_fault) {
  const engine_outcome *outcome =
      run_on_engine((engine_case){.body = "/* two\nlines */\n// one\ntrap;"});
  assert_engine_fault(&outcome->fault, XG_SIM_FAULT_TRAP, "PTX line 6,");
}
END_TEST

START_TEST(a_long_chain_of_blocks_adds_up) {
  const engine_outcome *outcome =
      run_cleanly((engine_case){.body = LOOK_BACK(TICKET, ACQUIRING, RELEASING), .blocks = 4000});
  ck_assert_uint_eq(outcome->out[3999], 4000);
}
END_TEST

START_TEST(swaps_lose_no_update) {
  engine_case what = {
      .body = CAS_LOOP("%zeros", "add.u32 %r1, %r0, 1;"), .blocks = 9, .threads = 70};
  ck_assert_uint_eq(run_cleanly(what)->zeros[0], 630);
}
END_TEST

START_TEST(a_sampled_block_does_not_wait_for_ever) {
  engine_case what = {.body = LOOK_BACK("mov.u32 %r0, %b;", ACQUIRING, RELEASING),
                      .blocks = 4000,
                      .sampled_blocks = 6};
  ck_assert_uint_eq(run_cleanly(what)->counters.blocks_run, 6);
}
END_TEST

XG_TEST_SUITE(engine_faults, cases) {
  tcase_add_loop_test(cases, reports_bad_accesses, 0, XG_LENGTH(access_faults));
  tcase_add_loop_test(cases, reports_races_in_a_block, 0, XG_LENGTH(block_races));
  tcase_add_loop_test(cases, reports_races_between_blocks, 0, XG_LENGTH(grid_races));
  tcase_add_loop_test(cases, reports_deadlocks, 0, XG_LENGTH(deadlocks));
  tcase_add_test(cases, names_the_line_at_fault);
  tcase_add_test(cases, a_long_chain_of_blocks_adds_up);
  tcase_add_test(cases, swaps_lose_no_update);
  tcase_add_test(cases, a_sampled_block_does_not_wait_for_ever);
}
