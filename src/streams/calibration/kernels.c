// ptxas removes or shortens whatever it can see through. So sizes come from parameters, and every
// result decides whether a store runs, which in practice it never does.
#include "streams/calibration/kernels.h"

enum {
  CHAINS = 8,
  VECTOR_BYTES = 16,
  ROW_BYTES = XG_PROBE_THREADS * VECTOR_BYTES,  // One access by a whole block.
  ROWS = XG_PROBE_BLOCK_BYTES / ROW_BYTES,
};

static void print_preamble(xg_text *ptx, int architecture) {
  int target = architecture >= 90 ? 90 : architecture >= 80 ? 80 : 75;
  xg_text_printf(ptx, ".version 7.8\n.target sm_%d\n.address_size 64\n", target);
}

// %memory is the first parameter as a global address, and %first and %second the low words of the
// others. %index is the thread's place in the grid.
static void begin_kernel(xg_text *ptx, const char *name) {
  xg_text_printf(ptx, ".visible .entry %s(.param .u64 a, .param .u64 b, .param .u64 c) {\n", name);
  xg_text_append(ptx,
                 "  .reg .pred %holds;\n"
                 "  .reg .b32 %first, %second, %block, %thread, %index, %offset, %word;\n"
                 "  .reg .b32 %r<32>, %factor<6>;\n"
                 "  .reg .f64 %d<8>;\n"
                 "  .reg .b64 %memory, %address, %wide;\n"
                 "  ld.param.u64 %memory, [a];\n  cvta.to.global.u64 %memory, %memory;\n"
                 "  ld.param.u32 %first, [b];\n  ld.param.u32 %second, [c];\n"
                 "  mov.u32 %block, %ctaid.x;\n  mov.u32 %thread, %tid.x;\n"
                 "  mov.u32 %index, %ntid.x;\n  mad.lo.u32 %index, %block, %index, %thread;\n");
}

static void end_kernel(xg_text *ptx) { xg_text_append(ptx, "  ret;\n}\n"); }

// Makes the first `count` of the %r registers matter.
static void keep_results(xg_text *ptx, int count) {
  for (int i = 1; i < count; i++) xg_text_printf(ptx, "  xor.b32 %%r0, %%r0, %%r%d;\n", i);
  xg_text_append(ptx,
                 "  setp.eq.u32 %holds, %r0, 0x12345677;\n"
                 "  @%holds st.global.u32 [%memory], %index;\n");
}

#define ADDRESS_WITHIN_MASK \
  "  and.b32 %offset, %offset, %first;\n  mad.wide.u32 %address, %offset, 1, %memory;\n"

// A loop of as many trips as the second parameter says.
#define BEGIN_TRIPS "again:\n  .pragma \"nounroll\";\n"
#define END_TRIPS \
  "  sub.u32 %first, %first, 1;\n  setp.ne.u32 %holds, %first, 0;\n  @%holds bra again;\n"

// Launches and barriers.

static void print_launch_kernels(xg_text *ptx, int architecture) {
  xg_text_append(
      ptx, ".visible .entry nothing(.param .u64 a, .param .u64 b, .param .u64 c) {\n  ret;\n}\n");
  begin_kernel(ptx, "increment");
  xg_text_append(ptx, "  mad.wide.u32 %address, %index, 4, %memory;\n");
  if (architecture >= 90) xg_text_append(ptx, "  griddepcontrol.wait;\n");
  xg_text_append(ptx,
                 "  ld.global.f32 %r0, [%address];\n  add.f32 %r0, %r0, 1.0;\n"
                 "  st.global.f32 [%address], %r0;\n");
  end_kernel(ptx);
}

static void print_barrier_kernels(xg_text *ptx, int architecture) {
  if (architecture < 90) return;
  begin_kernel(ptx, "block_barrier");
  xg_text_append(ptx, BEGIN_TRIPS "  bar.sync 0;\n" END_TRIPS);
  end_kernel(ptx);
  begin_kernel(ptx, "cluster_barrier");
  xg_text_append(ptx, BEGIN_TRIPS "  barrier.cluster.arrive;\n  barrier.cluster.wait;\n" END_TRIPS);
  end_kernel(ptx);
}

// Memory.

static void begin_stream(xg_text *ptx, const char *name, int rows) {
  begin_kernel(ptx, name);
  xg_text_printf(ptx,
                 "  mul.lo.u32 %%offset, %%block, %d;\n"
                 "  mad.lo.u32 %%offset, %%thread, %d, %%offset;\n",
                 rows * ROW_BYTES, VECTOR_BYTES);
  xg_text_append(ptx, ADDRESS_WITHIN_MASK);
}

static void load_rows(xg_text *ptx, int rows) {
  for (int i = 0; i < rows; i++)
    xg_text_printf(
        ptx, "  ld.global.L1::no_allocate.v4.b32 {%%r%d, %%r%d, %%r%d, %%r%d}, [%%address+%d];\n",
        4 * i, 4 * i + 1, 4 * i + 2, 4 * i + 3, i * ROW_BYTES);
}

static void store_rows(xg_text *ptx, int rows) {
  for (int i = 0; i < rows; i++)
    xg_text_printf(ptx, "  st.global.v4.b32 [%%address+%d], {%%r%d, %%r%d, %%r%d, %%r%d};\n",
                   i * ROW_BYTES, 4 * i, 4 * i + 1, 4 * i + 2, 4 * i + 3);
}

// Random bits, since a GPU that works on zeros draws less power and keeps a higher clock. As pairs
// of f16 or as an f32 they are below 1.
static void draw_registers(xg_text *ptx, const char *name, int count) {
  for (int i = 0; i < count; i++)
    xg_text_printf(ptx,
                   "  mad.lo.u32 %%word, %%index, 0x9e3779b1, %u;\n"
                   "  and.b32 %%%s%d, %%word, 0xbbffbbff;\n",
                   (i + 1) * 0x85ebca6bU, name, i);
}

static void print_stream_kernels(xg_text *ptx) {
  begin_stream(ptx, "read", ROWS);
  load_rows(ptx, ROWS);
  keep_results(ptx, 4 * ROWS);
  end_kernel(ptx);

  begin_stream(ptx, "write", ROWS);
  draw_registers(ptx, "r", 4 * ROWS);
  store_rows(ptx, ROWS);
  end_kernel(ptx);

  begin_stream(ptx, "copy", ROWS / 2);
  load_rows(ptx, ROWS / 2);
  xg_text_append(ptx, "  mad.wide.u32 %address, %second, 1, %address;\n");
  store_rows(ptx, ROWS / 2);
  end_kernel(ptx);
}

// The stride is an odd number of lines, so all lines are read before any is read again. %factor0 is
// zero, which ptxas cannot know: it makes an address depend on the last load, but not on its value.
static void print_chase_kernel(xg_text *ptx) {
  begin_kernel(ptx, "chase");
  xg_text_append(ptx,
                 "  shr.u32 %factor0, %second, 31;\n  mov.u32 %r0, 0;\n  mov.u32 %offset, 0;\n"
                 "again:\n  .pragma \"nounroll\";\n"
                 "  add.u32 %offset, %offset, 0x9e377980;\n" ADDRESS_WITHIN_MASK
                 "  mad.wide.u32 %address, %r0, %factor0, %address;\n"
                 "  ld.global.cg.u32 %r0, [%address];\n"
                 "  sub.u32 %second, %second, 1;\n  setp.ne.u32 %holds, %second, 0;\n"
                 "  @%holds bra again;\n");
  keep_results(ptx, 1);
  end_kernel(ptx);
}

static void print_atomic_kernel(xg_text *ptx) {
  begin_kernel(ptx, "atomic");
  xg_text_append(ptx,
                 "  mul.lo.u32 %offset, %index, %second;\n"
                 "  shl.b32 %offset, %offset, 2;\n" ADDRESS_WITHIN_MASK
                 "  red.global.add.f32 [%address], 1.0;\n");
  end_kernel(ptx);
}

// Arithmetic.

// In an instruction's text, @ is the number of its chain.
static void print_for_chain(xg_text *ptx, const char *instruction, int chain) {
  for (const char *at = instruction; *at; at++)
    xg_text_append_bytes(ptx, *at == '@' ? &"01234567"[chain] : at, 1);
}

typedef struct {
  const char *name, *before, *step, *after;  // The last three are for each chain.
} arithmetic_kernel;

static void print_arithmetic_kernel(xg_text *ptx, arithmetic_kernel kernel) {
  begin_kernel(ptx, kernel.name);
  xg_text_append(ptx, "  .reg .f32 %x<8>, %y<8>, %z<8>;\n");
  draw_registers(ptx, "r", CHAINS);
  draw_registers(ptx, "factor", 6);
  for (int i = 0; i < CHAINS; i++) print_for_chain(ptx, kernel.before, i);
  xg_text_append(ptx, BEGIN_TRIPS);
  for (int i = 0; i < XG_PROBE_TRIP_INSTRUCTIONS; i++)
    print_for_chain(ptx, kernel.step, i % CHAINS);
  xg_text_append(ptx, END_TRIPS);
  for (int i = 0; i < CHAINS; i++) print_for_chain(ptx, kernel.after, i);
  keep_results(ptx, CHAINS);
  end_kernel(ptx);
}

#define SUMS "{%r@, %x@, %y@, %z@}"
#define MMA(shape, factors) \
  "  mma.sync.aligned." shape ".row.col.f32.f16.f16.f32 " SUMS ", " factors ", " SUMS ";\n"

static void print_arithmetic_kernels(xg_text *ptx, int architecture) {
  const char *product =
      architecture >= 80
          ? MMA("m16n8k16", "{%factor0, %factor1, %factor2, %factor3}, {%factor4, %factor5}")
          : MMA("m16n8k8", "{%factor0, %factor1}, {%factor2}");
  const arithmetic_kernel kernels[] = {
      {"fma", "", "  fma.rn.f32 %r@, %r@, %r@, 0.125;\n", ""},
      {"logic", "", "  shf.l.wrap.b32 %r@, %r@, %r@, %r@;\n", ""},
      {"special", "", "  ex2.approx.ftz.f32 %r@, %r@;\n", ""},
      {"double", "  cvt.f64.f32 %d@, %r@;\n", "  fma.rn.f64 %d@, %d@, %d@, 0.125;\n",
       "  cvt.rn.f32.f64 %r@, %d@;\n"},
      {"shuffle", "", "  shfl.sync.idx.b32 %r@, %r@, %r@, 31, 0xffffffff;\n", ""},
      {"mma", "  mov.f32 %x@, 0.0;\n  mov.f32 %y@, 0.0;\n  mov.f32 %z@, 0.0;\n", product,
       "  add.f32 %x@, %x@, %y@;\n  add.f32 %x@, %x@, %z@;\n  add.f32 %r@, %r@, %x@;\n"},
  };
  for (int i = 0; i < XG_LENGTH(kernels); i++) print_arithmetic_kernel(ptx, kernels[i]);
}

void xg_print_probe_kernels(xg_text *ptx, int architecture) {
  print_preamble(ptx, architecture);
  print_launch_kernels(ptx, architecture);
  print_barrier_kernels(ptx, architecture);
  print_stream_kernels(ptx);
  print_chase_kernel(ptx);
  print_atomic_kernel(ptx);
  print_arithmetic_kernels(ptx, architecture);
}

// The counter is zero again after the last trip.
void xg_print_loop_probe_kernel(xg_text *ptx, int architecture) {
  print_preamble(ptx, architecture);
  xg_text_append(ptx,
                 ".extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);\n");
  begin_kernel(ptx, "count_trip");
  xg_text_append(ptx,
                 "  ld.global.u32 %word, [%memory];\n  add.u32 %word, %word, 1;\n"
                 "  setp.lt.u32 %holds, %word, %first;\n"
                 "  selp.u32 %word, %word, 0, %holds;\n  st.global.u32 [%memory], %word;\n"
                 "  selp.u32 %word, 1, 0, %holds;\n  ld.param.u64 %wide, [c];\n"
                 "  {\n    .param .b64 handle;\n    .param .b32 value;\n"
                 "    st.param.b64 [handle], %wide;\n    st.param.b32 [value], %word;\n"
                 "    call.uni cudaGraphSetConditional, (handle, value);\n  }\n");
  end_kernel(ptx);
}
