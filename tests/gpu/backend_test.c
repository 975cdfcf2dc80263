// The builder and the backend, on kernels written by hand.
#include "gpu/llvm/backend.h"

#include <string.h>

#include "gpu/cost/table.h"
#include "gpu/kernels/scalar/scalar.h"
#include "support/test.h"

typedef void emitter(xg_kernel *kernel, const void *state);

static xg_status build(emitter *emit, const void *state, int count, int architecture,
                       xg_stage stage, xg_plan *out_plan) {
  xg_target target;
  XG_TRY(xg_target_describe(architecture, &target));
  xg_kernel_source *sources = XG_NEW_ARRAY(&test_arena, xg_kernel_source, count);
  for (int i = 0; i < count; i++)
    sources[i] = (xg_kernel_source){xg_arena_printf(&test_arena, "kernel_%d", i),
                                    .blocks = 4000,
                                    .threads = 128,
                                    .buffer_count = 4000,
                                    .weight = 300 + i,
                                    .emit = emit,
                                    .state = state};
  return xg_build_kernels(&test_arena, &target, sources, count, stage,
                          &(xg_compilation){.plan = out_plan});
}

static const char *ptx_of(emitter *emit, const void *state) {
  xg_plan plan = {0};
  XG_ASSERT_OK(build(emit, state, 1, 90, XG_STAGE_PTX, &plan));
  return plan.modules[0].ptx;
}

static int occurrences(const char *text, const char *word) {
  int count = 0;
  for (; (text = strstr(text, word)); text++) count++;
  return count;
}

// Applies an operation to sixteen bf16 values from the block's own buffer.
static void transform(xg_kernel *kernel, const void *opcode) {
  xg_pointer input = xg_buffer_pointer(kernel, xg_block_index(kernel), XG_BF16, true);
  xg_pointer output = xg_buffer_pointer(kernel, xg_s32(kernel, 0), XG_BF16, false);
  xg_value first = xg_multiply_integer(kernel, xg_thread_index(kernel), 8), values[8];
  xg_instruction instruction = {*(const xg_opcode *)opcode, .shape = xg_scalar_shape(XG_BF16)};
  instruction.operand_count = xg_opcodes[instruction.opcode].operand_count;
  for (int offset = 0; offset <= 1024; offset += 1024) {
    xg_value position = xg_add_integer(kernel, first, offset);
    xg_load_vector(kernel, input, position, 8, values);
    xg_lanes results =
        xg_emit_elementwise(kernel, &instruction, (xg_lanes[]){{8, values}, {8, values}});
    xg_store_vector(kernel, output, position, 8, results.values);
  }
}

START_TEST(accesses_are_wide_and_arithmetic_is_packed) {
  const char *ptx = ptx_of(transform, &(xg_opcode){XG_OPCODE_MULTIPLY});
  ck_assert_int_eq(occurrences(ptx, "ld.global.nc.v4"), 2);
  ck_assert_int_eq(occurrences(ptx, "+2048]"), 2);
  ck_assert_int_eq(occurrences(ptx, "bf16x2"), 8);
  ck_assert_int_eq(occurrences(ptx, ".local") + occurrences(ptx, "cvt.rn"), 0);
}
END_TEST

START_TEST(only_large_functions_stay_calls) {
  ck_assert_int_eq(occurrences(ptx_of(transform, &(xg_opcode){XG_OPCODE_SINE}), "call.uni"), 16);
  ck_assert_int_eq(occurrences(ptx_of(transform, &(xg_opcode){XG_OPCODE_ERF}), "call.uni"), 0);
}
END_TEST

static void use_shared_memory(xg_kernel *kernel, const void *words) {
  xg_shared_array(kernel, XG_U8, 3);
  xg_shared_array(kernel, XG_U32, *(const int *)words);
  xg_reuse_shared_memory(kernel);
  xg_shared_array(kernel, XG_U8, 20);
}

START_TEST(shared_memory_is_counted_and_limited) {
  xg_plan plan = {0};
  XG_ASSERT_OK(build(use_shared_memory, &(int){100}, 1, 75, XG_STAGE_PTX, &plan));
  ck_assert_int_eq(plan.kernels[0].dynamic_shared_bytes, 416);
  XG_ASSERT_FAILS(build(use_shared_memory, &(int){20000}, 1, 75, XG_STAGE_PTX, &plan),
                  "shared memory");
}
END_TEST

START_TEST(every_module_is_assembled) {
  static const int architectures[] = {75, 90, 120};
  xg_plan plan = {0};
  XG_ASSERT_OK(build(transform, &(xg_opcode){XG_OPCODE_TANH}, 3, architectures[_i],
                     XG_STAGE_MACHINE_CODE, &plan));
  ck_assert_int_eq(plan.module_count, 2);
  for (int i = 0; i < plan.kernel_count; i++) {
    const xg_plan_module *module = &plan.modules[plan.kernels[i].module];
    ck_assert_ptr_nonnull(strstr(module->ptx, plan.kernels[i].name));
    ck_assert_mem_eq(module->machine_code, "\177ELF", 4);
  }
}
END_TEST

static void write_bad_ptx(xg_kernel *kernel, const void *state) {
  xg_emit_assembly(kernel, (xg_assembly){.text = state, .has_side_effects = true}, NULL);
}

START_TEST(assembler_failures_are_errors) {
  xg_plan plan = {0};
  XG_ASSERT_FAILS(build(write_bad_ptx, "frobnicate;", 1, 90, XG_STAGE_MACHINE_CODE, &plan),
                  "frobnicate");
  setenv("XLA_GPU_PTXAS", "/nonexistent/ptxas", true);
  xg_status status = build(write_bad_ptx, "", 1, 90, XG_STAGE_MACHINE_CODE, &plan);
  unsetenv("XLA_GPU_PTXAS");
  XG_ASSERT_FAILS(status, "XLA_GPU_PTXAS");
}
END_TEST

XG_TEST_SUITE(backend, cases) {
  tcase_add_test(cases, accesses_are_wide_and_arithmetic_is_packed);
  tcase_add_test(cases, only_large_functions_stay_calls);
  tcase_add_test(cases, shared_memory_is_counted_and_limited);
  tcase_add_loop_test(cases, every_module_is_assembled, 0, 3);
  tcase_add_test(cases, assembler_failures_are_errors);
}
