// wgmma against a plain product, in each type and layout, and the bugs of its protocol.
#include <string.h>

#include "core/base/random.h"
#include "sim/engine/arithmetic/formats.h"
#include "sim/engine/hopper.h"

enum { ROWS = 64, A_START = 0, B_START = 8192, RING_ADDRESS = 1024 };

typedef struct {
  xg_sim_type sums, a, b;
  int columns, swizzle_bytes;
  bool a_is_in_registers, transposes_a, transposes_b, negates;
} product_case;

static const product_case products[] = {
    {XG_SIM_F32, XG_SIM_BF16, XG_SIM_BF16, 8, .negates = true},
    {XG_SIM_F32, XG_SIM_BF16, XG_SIM_BF16, 64, .swizzle_bytes = 128},
    {XG_SIM_F32, XG_SIM_BF16, XG_SIM_BF16, 24, .transposes_a = true, .transposes_b = true},
    {XG_SIM_F32, XG_SIM_F16, XG_SIM_F16, 48, 32, .transposes_a = true, .transposes_b = true},
    {XG_SIM_F32, XG_SIM_F16, XG_SIM_F16, 64, 64, .transposes_a = true},
    {XG_SIM_F16, XG_SIM_F16, XG_SIM_F16, 128, 128, .a_is_in_registers = true, .transposes_b = true},
    {XG_SIM_F32, XG_SIM_TF32, XG_SIM_TF32, 16, .swizzle_bytes = 32},
    {XG_SIM_F32, XG_SIM_TF32, XG_SIM_TF32, 40, 64, .a_is_in_registers = true},
    {XG_SIM_F32, XG_SIM_E4M3, XG_SIM_E5M2, 32, .swizzle_bytes = 64},
    {XG_SIM_F16, XG_SIM_E5M2, XG_SIM_E4M3, 8, 128, .a_is_in_registers = true},
    {XG_SIM_S32, XG_SIM_S8, XG_SIM_U8, 48, .swizzle_bytes = 128},
    {XG_SIM_S32, XG_SIM_U8, XG_SIM_S8, 24, .a_is_in_registers = true},
};

// The two offsets of a descriptor, in bytes, for a matrix with no gaps.
static int leading_bytes(int swizzle_bytes) { return swizzle_bytes ? 16 * swizzle_bytes : 128; }
static int stride_bytes(int swizzle_bytes) { return swizzle_bytes ? 8 * swizzle_bytes : 256; }

// The canonical layouts of the PTX ISA, for the element at a depth of `byte`.
static int place_of(int swizzle_bytes, bool is_transposed, int row, int byte) {
  int width = swizzle_bytes, leading = leading_bytes(width), stride = stride_bytes(width);
  int k = byte / 2;
  if (!width)
    return row / 8 * stride + byte / 16 * leading +
           (is_transposed ? k % 8 * 16 + row % 8 * 2 : row % 8 * 16 + byte % 16);
  int offset = is_transposed
                   ? 2 * row % width + 2 * row / width * leading + k % 8 * width + k / 8 * stride
                   : row % 8 * width + row / 8 * stride + byte;
  return offset ^ offset / 128 % (width / 16) * 16;
}

// Thread t loads its four registers of A from bytes 16t on.
static int place_in_registers(int row, int byte) {
  int thread = row / 16 * 32 + row % 8 * 4 + byte % 16 / 4;
  return 16 * thread + 4 * (row / 8 % 2 + byte / 16 * 2) + byte % 4;
}

static int draw_element(xg_random *random, xg_sim_type type, uint8_t *out_bytes) {
  int value = (int)xg_random_below(random, 7) - 3;
  if (type == XG_SIM_U8) value += 200;
  uint32_t bits = xg_sim_is_float(type) ? narrow(type, 0, (float)value) : (uint32_t)value;
  if (type == XG_SIM_TF32) bits |= 0x1fff;  // Tensor cores ignore these.
  memcpy(out_bytes, &bits, (size_t)xg_sim_bytes(type));
  return value;
}

static uint64_t descriptor(int start, int swizzle_bytes) {
  uint64_t mode = swizzle_bytes ? 8 - (uint64_t)__builtin_ctz((unsigned)swizzle_bytes) : 0;
  return (uint64_t)(RING_ADDRESS + start) / 16 | (uint64_t)leading_bytes(swizzle_bytes) / 16 << 16 |
         (uint64_t)stride_bytes(swizzle_bytes) / 16 << 32 | mode << 62;
}

static int sum_registers(const product_case *it) {
  return it->columns / (it->sums == XG_SIM_F16 ? 4 : 2);
}

// Multiplies twice, the first time over garbage. Word 128r + t of the result is register r of
// thread t.
static const char *product_body(const product_case *it) {
  const char *sums = "%s0", *stores = "", *options = "";
  for (int index = 0; index < sum_registers(it); index++) {
    if (index) sums = xg_arena_printf(&test_arena, "%s, %%s%d", sums, index);
    stores = xg_arena_printf(&test_arena, "%s st.global.b32 [%%result+%d], %%s%d;", stores,
                             512 * index, index);
  }
  if (it->sums != XG_SIM_S32) options = it->negates ? ", 1, -1" : ", 1, 1";
  if (xg_sim_bits(it->a) == 16)
    options = xg_arena_printf(&test_arena, "%s%s, %d", options,
                              it->a_is_in_registers ? ""
                              : it->transposes_a    ? ", 1"
                                                    : ", 0",
                              it->transposes_b);
  const char *product = xg_arena_printf(
      &test_arena, "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s {%s}, %s, %%d1", it->columns,
      32 / xg_sim_bytes(it->a), xg_sim_types[it->sums].spelling, xg_sim_types[it->a].spelling,
      xg_sim_types[it->b].spelling, sums, it->a_is_in_registers ? "{%r0, %r1, %r2, %r3}" : "%d0");
  return xg_arena_printf(
      &test_arena,
      "%s .reg .b32 %%s<64>; mad.wide.u32 %%d2, %%t, 16, %%data;"
      "ld.global.v4.u32 {%%r0, %%r1, %%r2, %%r3}, [%%d2]; mov.b64 %%d0, %llu; mov.b64 %%d1, %llu;"
      "wgmma.fence.sync.aligned; %s, 0%s; %s, 1%s;"
      "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; %s",
      SET_UP(1) EXPECT(16384) LOAD(16384) AWAIT("bars", 0),
      (unsigned long long)descriptor(A_START, it->swizzle_bytes),
      (unsigned long long)descriptor(B_START, it->swizzle_bytes), product, options, product,
      options, stores);
}

static int sum_at(const product_case *it, const uint32_t *out, int row, int column) {
  int thread = row / 16 * 32 + row % 8 * 4 + column % 8 / 2;
  int index = column / 8 * 4 + row / 8 % 2 * 2 + column % 2;
  if (it->sums == XG_SIM_F16)
    return (int)widen(XG_SIM_F16, out[index / 2 * 128 + thread] >> index % 2 * 16);
  uint32_t word = out[index * 128 + thread];
  return it->sums == XG_SIM_S32 ? (int32_t)word : (int)as_f32(word);
}

START_TEST(multiplies) {
  const product_case *it = &products[_i];
  uint8_t data[4 * BUFFER_WORDS] = {0};
  int a[ROWS][32] = {0}, b[128][32] = {0}, size = xg_sim_bytes(it->a);
  xg_random random = {_i};
  for (int byte = 0; byte < 32; byte += size) {
    for (int row = 0; row < ROWS; row++) {
      int place = it->a_is_in_registers ? place_in_registers(row, byte)
                                        : place_of(it->swizzle_bytes, it->transposes_a, row, byte);
      a[row][byte] = draw_element(&random, it->a, data + A_START + place);
    }
    for (int column = 0; column < it->columns; column++)
      b[column][byte] = draw_element(
          &random, it->b,
          data + B_START + place_of(it->swizzle_bytes, it->transposes_b, column, byte));
  }
  engine_case what = hopper;
  what.body = product_body(it);
  what.threads = 128;
  what.data = data;
  const engine_outcome *outcome = run_cleanly(what);
  int wrong = 0;
  for (int row = 0; row < ROWS; row++)
    for (int column = 0; column < it->columns; column++) {
      int sum = 0;
      for (int byte = 0; byte < 32; byte++) sum += a[row][byte] * b[column][byte];
      wrong += sum_at(it, outcome->out, row, column) != (it->negates ? -2 : 2) * sum;
    }
  ck_assert_int_eq(wrong, 0);

  what.sampled_blocks = 1;
  uint64_t operations = (uint64_t)2 * 2 * ROWS * it->columns * 32 / size;
  ck_assert_uint_eq(outcome->counters.tensor_operations, operations);
  ck_assert_uint_eq(run_cleanly(what)->counters.tensor_operations, operations);
}
END_TEST

// B is the 256 bytes at a shared address, unswizzled. A is in %r4 to %r7, and the sums in %r0 to
// %r3.
#define DESCRIBE(address) \
  "mov.u64 %d0, " address "; shr.u64 %d0, %d0, 4; or.b64 %d0, %d0, 0x1000080000;"
#define FENCE "wgmma.fence.sync.aligned;"
#define MULTIPLY_INTO(sums)                                    \
  "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {" sums \
  "}, "                                                        \
  "{%r4, %r5, %r6, %r7}, %d0, 1, 1, 1, 0;"
#define MULTIPLY MULTIPLY_INTO("%r0, %r1, %r2, %r3")
#define END_GROUP "wgmma.commit_group.sync.aligned;"
#define FINISH(pending) "wgmma.wait_group.sync.aligned " #pending ";"
#define ISSUE DESCRIBE("ring") FENCE MULTIPLY END_GROUP
#define WRITE_OWN OWN_WORD "st.shared.u32 [%r19], %t;"
#define BY_WARPGROUP(first, second) \
  "setp.lt.u32 %p0, %t, 128; @%p0 " first "; @!%p0 " second "; bar.sync 0;"

static const twins protocols[] = {
    {FAULT(RACE), "uses sums before the wait", 1, 128,
     ISSUE "# st.global.u32 [%result], %r1;" FINISH(0), FINISH(0), FINISH(1)},
    {FAULT(RACE), "uses sums before the wait", 1, 128,
     DESCRIBE("ring") FENCE MULTIPLY "#" FINISH(0) "add.u32 %r8, %r1, 1;", END_GROUP, ""},
    {FAULT(RACE), "uses sums before the wait", 1, 128,
     ISSUE "mov.b32 %r8, %r0; # add.u32 %r8, %r8, 1;" FINISH(0), FINISH(0), ""},
    {FAULT(RACE), "writes a register before the wait", 1, 128, ISSUE "#" FINISH(0),
     "add.u32 %r8, %r4, 1;", "add.u32 %r4, %r8, 1;"},
    {FAULT(RACE), "of another shape or role", 1, 128,
     ISSUE MULTIPLY_INTO("%r0, %r1, %r2, #") END_GROUP FINISH(0), "%r3", "%r4"},
    {FAULT(RACE), "no wgmma.fence comes before", 1, 128,
     DESCRIBE("ring") "#" MULTIPLY END_GROUP FINISH(0), FENCE, ""},
    {FAULT(RACE), "written since the last wgmma.fence", 1, 128,
     ISSUE FINISH(0) "add.f32 %r0, %r0, %r0; #" MULTIPLY END_GROUP FINISH(0), FENCE, ""},
    {FAULT(RACE), "no proxy fence", 1, 128, WRITE_OWN "# bar.sync 0;" ISSUE FINISH(0), PROXY_FENCE,
     ""},
    {FAULT(RACE), "no proxy fence", 1, 128, WRITE_OWN "bar.sync 1, 128; #" ISSUE FINISH(0),
     PROXY_FENCE, "@%first " PROXY_FENCE},
    {FAULT(RACE), "data race", 1, 128, WRITE_OWN PROXY_FENCE "#" ISSUE FINISH(0), "bar.sync 0;",
     ""},
    {FAULT(RACE), "in shared memory asynchronously", 1, 128,
     "st.shared.u32 [%slot], %t; # bar.sync 0;" DESCRIBE("tile") FENCE MULTIPLY END_GROUP FINISH(0),
     PROXY_FENCE, ""},
    // Every warp must wait for the operands, and every warpgroup must be done with them.
    {FAULT(RACE), "which an asynchronous copy writes", 1, 128,
     SET_UP(1) EXPECT(256)
         LOAD(256) "setp.ge.u32 %p0, %t, #; @%p0 bra on;" AWAIT("bars", 0) "on:" ISSUE FINISH(0),
     "128", "96"},
    {FAULT(RACE), "which an asynchronous wgmma reads", 1, 256,
     SET_UP(1) ISSUE "setp.lt.u32 %p0, %t, #; @%p0 " FINISH(0) "bar.sync 0;" EXPECT(256) LOAD(256)
         AWAIT("bars", 0) FINISH(0),
     "256", "128"},
    {FAULT(USE_AFTER_FREE), "no thread waited for the asynchronous wgmma", 1, 128, ISSUE "#",
     FINISH(0), ""},
    {FAULT(DEADLOCK), "at a wgmma that its other warps never reach", 1, 128,
     "setp.ge.u32 %p0, %t, #; @%p0 ret;" ISSUE FINISH(0), "128", "96"},
    {FAULT(ILLEGAL_INSTRUCTION), "descriptor differs", 1, 128,
     DESCRIBE("ring") "mad.wide.u32 %d0, #, 1, %d0;" FENCE MULTIPLY END_GROUP FINISH(0), "%b",
     "%t"},
    {FAULT(OUT_OF_BOUNDS), "dynamic shared memory", 1, 128,
     DESCRIBE("ring+#") FENCE MULTIPLY END_GROUP FINISH(0), "16128", "16144"},
    // Each thread starts with 168 registers.
    {FAULT(DEADLOCK), "for registers that no other warp gives up", 1, 384,
     BY_WARPGROUP("setmaxnreg.dec.sync.aligned.u32 #", "setmaxnreg.inc.sync.aligned.u32 232"), "40",
     "48"},
    {FAULT(ILLEGAL_INSTRUCTION), "cannot lower 168 registers to 176", 1, 384,
     "setmaxnreg.dec.sync.aligned.u32 #;", "168", "176"},
};

START_TEST(reports_broken_protocols) {
  engine_case what = hopper;
  what.directives = ".maxntid 384 .minnctapersm 1";
  check_twins(&protocols[_i], what);
}
END_TEST

static const struct {
  const char *body, *fragment;
} bad_statements[] = {
    {"wgmma.mma_async.sync.aligned.m64n12k16.f32.f16.f16;", "unknown instruction"},
    {"wgmma.mma_async.sync.aligned.m64n8k8.f32.f16.f16;", "unknown instruction"},
    {"wgmma.mma_async.sync.aligned.m64n40k32.s32.s8.s8;", "a multiple of 16"},
    {"wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%r0, %r1}, %d0, %d0, 1, 2, 1, 0, 0;",
     "scales are 1 or -1"},
    {"wgmma.mma_async.sync.aligned.m64n8k32.f16.e4m3.e4m3 {%r0, %r1}, %d0, %d0, 1, 1, 1, 0, 1;",
     "expected ';'"},
    {"setmaxnreg.dec.sync.aligned.u32 20;", "from 24 to 256"},
};

START_TEST(refuses_bad_statements) {
  engine_case what = hopper;
  what.body = bad_statements[_i].body;
  assert_engine_fault(&run_on_engine(what)->fault, FAULT(INVALID_PTX), bad_statements[_i].fragment);
}
END_TEST

XG_TEST_SUITE(engine_warpgroups, cases) {
  tcase_add_loop_test(cases, multiplies, 0, XG_LENGTH(products));
  tcase_add_loop_test(cases, reports_broken_protocols, 0, XG_LENGTH(protocols));
  tcase_add_loop_test(cases, refuses_bad_statements, 0, XG_LENGTH(bad_statements));
}
