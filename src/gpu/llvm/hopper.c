#include "gpu/llvm/hopper.h"

#include "core/base/text.h"
#include "gpu/llvm/kernel.h"

#define FORMAT(kernel, ...) xg_arena_printf(&(kernel)->arena, __VA_ARGS__)

static void emit(xg_kernel *kernel, const char *text, int count, const xg_value *operands) {
  xg_emit_assembly(kernel, (xg_assembly){text, 0, NULL, count, operands, true}, NULL);
}

static xg_value emit_for_result(xg_kernel *kernel, const char *text, xg_type type, int count,
                                const xg_value *operands) {
  xg_value result = {0};
  xg_emit_assembly(kernel, (xg_assembly){text, 1, &type, count, operands, true}, &result);
  return result;
}

xg_team xg_set_team(xg_kernel *kernel, xg_team team) {
  xg_team previous = kernel->team;
  kernel->team = team;
  return previous;
}

xg_value xg_any_thread(xg_kernel *kernel, xg_value condition) {
  xg_team team = kernel->team;
  const char *barrier = team.barrier ? FORMAT(kernel, "%d, %d", team.barrier, team.threads) : "0";
  return emit_for_result(kernel, FORMAT(kernel, "bar.red.or.pred $0, %s, $1;", barrier), XG_PRED, 1,
                         &condition);
}

void xg_release_next_kernel(xg_kernel *kernel) {
  emit(kernel, "griddepcontrol.launch_dependents;", 0, NULL);
}

// LLVM and ptxas take a read-only load for free to move, also above the wait. Neither moves one
// above a branch that it cannot foresee, and a barrier's result comes only after the wait.
xg_value xg_await_earlier_kernel(xg_kernel *kernel) {
  emit(kernel, "griddepcontrol.wait;", 0, NULL);
  return xg_any_thread(kernel, xg_compare_integer(kernel, XG_EQ, xg_thread_index(kernel), 0));
}

void xg_prefetch_into_l2(xg_kernel *kernel, xg_value address, xg_value bytes) {
  emit(kernel, "cp.async.bulk.prefetch.L2.global [$0], $1;", 2, (xg_value[]){address, bytes});
}

void xg_sync_named_barrier(xg_kernel *kernel, xg_value barrier, int threads) {
  emit(kernel, FORMAT(kernel, "bar.sync $0, %d;", threads), 1, &barrier);
}

void xg_arrive_at_named_barrier(xg_kernel *kernel, xg_value barrier, int threads) {
  emit(kernel, FORMAT(kernel, "bar.arrive $0, %d;", threads), 1, &barrier);
}

void xg_decrease_registers(xg_kernel *kernel, int count) {
  emit(kernel, FORMAT(kernel, "setmaxnreg.dec.sync.aligned.u32 %d;", count), 0, NULL);
}

void xg_increase_registers(xg_kernel *kernel, int count) {
  emit(kernel, FORMAT(kernel, "setmaxnreg.inc.sync.aligned.u32 %d;", count), 0, NULL);
}

void xg_align_shared_memory(xg_kernel *kernel, int bytes) {
  LLVMValueRef region = xg_shared_array(kernel, XG_U8, 0).address;
  LLVMSetAlignment(region, xg_max(LLVMGetAlignment(region), bytes));
  kernel->shared_bytes = xg_round_up(kernel->shared_bytes, bytes);
}

void xg_mbarrier_initialize(xg_kernel *kernel, xg_value mbarrier, int arrivals) {
  emit(kernel, FORMAT(kernel, "mbarrier.init.shared::cta.b64 [$0], %d;", arrivals), 1, &mbarrier);
}

void xg_mbarrier_arrive(xg_kernel *kernel, xg_value mbarrier) {
  emit(kernel, "mbarrier.arrive.shared::cta.b64 _, [$0];", 1, &mbarrier);
}

void xg_mbarrier_expect(xg_kernel *kernel, xg_value mbarrier, int64_t bytes) {
  emit(kernel, FORMAT(kernel, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], %d;", (int)bytes),
       1, &mbarrier);
}

void xg_mbarrier_wait(xg_kernel *kernel, xg_value mbarrier, xg_value parity) {
  static const char attempt[] = "mbarrier.try_wait.parity.shared::cta.b64 $0, [$1], $2;";
  xg_value operands[] = {mbarrier, parity};
  XG_WHILE(kernel, xg_not(kernel, emit_for_result(kernel, attempt, XG_PRED, 2, operands))) {
  }
}

void xg_fence_async_proxy(xg_kernel *kernel) {
  emit(kernel, "fence.proxy.async.shared::cta;", 0, NULL);
}

// LLVM copies a parameter to local memory if it sees its address taken, so the PTX names it.
static xg_value tensor_map_address(xg_kernel *kernel, int map) {
  assert(map < kernel->source->tensor_map_count);
  const char *text = FORMAT(kernel, "mov.u64 $0, %s_param_%d;\n\tcvta.param.u64 $0, $0;",
                            kernel->source->name, 1 + map);
  xg_value address = {0};
  xg_emit_assembly(kernel, (xg_assembly){text, 1, (xg_type[]){XG_U64}, .has_side_effects = false},
                   &address);
  return address;
}

// "{PREFIX<first>, PREFIX<first + 1>, ...}"
static const char *numbered_list(xg_kernel *kernel, const char *prefix, int first, int count) {
  xg_text list = {0};
  for (int i = 0; i < count; i++) xg_text_printf(&list, "%s%s%d", i ? "," : "", prefix, first + i);
  const char *text = FORMAT(kernel, "{%s}", xg_text_string(&list));
  xg_text_release(&list);
  return text;
}

void xg_copy_box(xg_kernel *kernel, xg_box box, xg_value destination, xg_value mbarrier) {
  enum { ADDRESSES = 3 };
  xg_value operands[ADDRESSES + 2 * XG_MAX_TENSOR_MAP_RANK] = {
      destination, tensor_map_address(kernel, box.map), mbarrier};
  int count = ADDRESSES, tap_count = box.taps ? box.rank - 2 : 0;
  for (int i = 0; i < box.rank; i++) operands[count++] = box.corner[i];
  for (int i = 0; i < tap_count; i++) operands[count++] = xg_cast(kernel, box.taps[i], XG_U16);
  const char *text =
      FORMAT(kernel,
             "cp.async.bulk.tensor.%dd.shared::cluster.global%s.mbarrier::complete_tx::bytes "
             "[$0], [$1, %s], [$2]%s%s;",
             box.rank, box.taps ? ".im2col" : "", numbered_list(kernel, "$", ADDRESSES, box.rank),
             box.taps ? ", " : "",
             box.taps ? numbered_list(kernel, "$", count - tap_count, tap_count) : "");
  emit(kernel, text, count, operands);
}

static const char *prefix_of(xg_kernel *kernel, xg_registers registers) {
  return FORMAT(kernel, "%%w%d_", registers.number);
}

// In the entry block, which comes first in the text and is never duplicated.
xg_registers xg_declare_registers(xg_kernel *kernel, xg_type type, int count) {
  xg_registers registers = {kernel->register_arrays++, count, type};
  LLVMBasicBlockRef current = LLVMGetInsertBlock(kernel->builder);
  LLVMPositionBuilderBefore(kernel->builder,
                            LLVMGetLastInstruction(LLVMGetEntryBasicBlock(kernel->function)));
  emit(kernel, FORMAT(kernel, ".reg .b32 %s<%d>;", prefix_of(kernel, registers), count), 0, NULL);
  LLVMPositionBuilderAtEnd(kernel->builder, current);
  return registers;
}

xg_value xg_read_register(xg_kernel *kernel, xg_registers registers, int position) {
  const char *text = FORMAT(kernel, "mov.b32 $0, %s%d;", prefix_of(kernel, registers), position);
  return emit_for_result(kernel, text, registers.type, 0, NULL);
}

void xg_write_register(xg_kernel *kernel, xg_registers registers, int position, xg_value value) {
  emit(kernel, FORMAT(kernel, "mov.b32 %s%d, $0;", prefix_of(kernel, registers), position), 1,
       &value);
}

static const char *wgmma_type_name(xg_type type) {
  switch (type) {
    case XG_F32: return "tf32";
    case XG_F8E4M3FN: return "e4m3";
    case XG_F8E5M2: return "e5m2";
    default: return xg_type_name(type);
  }
}

// Floats take the sign of each operand, and 16-bit ones in shared memory may be transposed.
static const char *wgmma_options(xg_kernel *kernel, xg_wgmma_operand left, xg_wgmma_operand right) {
  if (xg_type_bits(right.type) != 16) {
    assert(!left.is_transposed && !right.is_transposed);
    return xg_is_float(right.type) ? ", 1, 1" : "";
  }
  return left.registers ? FORMAT(kernel, ", 1, 1, %d", right.is_transposed)
                        : FORMAT(kernel, ", 1, 1, %d, %d", left.is_transposed, right.is_transposed);
}

void xg_wgmma(xg_kernel *kernel, xg_registers sums, xg_wgmma_operand left, xg_wgmma_operand right,
              xg_value accumulates) {
  enum { DEPTH_BYTES = 32 };
  const char *left_text = left.registers ? numbered_list(kernel, prefix_of(kernel, *left.registers),
                                                         left.first_register, XG_LEFT_REGISTERS)
                                         : "$2";
  const char *text =
      FORMAT(kernel,
             "{ .reg .pred p; setp.ne.b32 p, $0, 0; "
             "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s %s, %s, $1, p%s; }",
             2 * sums.count, DEPTH_BYTES / xg_type_bytes(right.type), xg_type_name(sums.type),
             wgmma_type_name(left.type), wgmma_type_name(right.type),
             numbered_list(kernel, prefix_of(kernel, sums), 0, sums.count), left_text,
             wgmma_options(kernel, left, right));
  xg_value operands[] = {accumulates, right.descriptor, left.descriptor};
  emit(kernel, text, left.registers ? 2 : 3, operands);
}

void xg_wgmma_fence(xg_kernel *kernel) { emit(kernel, "wgmma.fence.sync.aligned;", 0, NULL); }

void xg_wgmma_commit(xg_kernel *kernel) {
  emit(kernel, "wgmma.commit_group.sync.aligned;", 0, NULL);
}

void xg_wgmma_wait(xg_kernel *kernel, int groups_left_pending) {
  emit(kernel, FORMAT(kernel, "wgmma.wait_group.sync.aligned %d;", groups_left_pending), 0, NULL);
}
