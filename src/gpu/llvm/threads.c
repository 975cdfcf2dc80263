// The builder's thread indices, barriers, warp operations and asynchronous copies.
#include "gpu/llvm/compatibility.h"
#include "gpu/llvm/kernel.h"

static xg_value special_register(xg_kernel *kernel, const char *intrinsic, int64_t limit) {
  if (limit == 1) return xg_s32(kernel, 0);
  LLVMValueRef index = xg_llvm_call_intrinsic(kernel, intrinsic, 0, NULL);
  xg_llvm_set_metadata(kernel, index, "range", 2,
                       (LLVMValueRef[]){xg_llvm_i32(kernel, 0), xg_llvm_i32(kernel, limit)});
  return (xg_value){index, XG_S32};
}

xg_value xg_thread_index(xg_kernel *kernel) {
  xg_value index =
      special_register(kernel, "llvm.nvvm.read.ptx.sreg.tid.x", kernel->source->threads);
  if (kernel->team.first_thread == 0) return index;
  // The mask changes nothing, but shows that it is not negative, as offsets must not be.
  index = xg_add_integer(kernel, index, -kernel->team.first_thread);
  return xg_and_integer(kernel, index, xg_ceil_power_of_two(kernel->team.threads) - 1);
}

xg_value xg_block_index(xg_kernel *kernel) {
  return special_register(kernel, "llvm.nvvm.read.ptx.sreg.ctaid.x", kernel->source->blocks);
}

void xg_barrier(xg_kernel *kernel) {
  if (kernel->team.barrier != 0) {
    xg_sync_named_barrier(kernel, xg_s32(kernel, kernel->team.barrier), kernel->team.threads);
    return;
  }
  xg_llvm_call_intrinsic(kernel, XG_LLVM_BLOCK_BARRIER, 1,
                         (LLVMValueRef[]){xg_llvm_i32(kernel, 0)});
}

xg_value xg_poll_host_flag(xg_kernel *kernel, xg_pointer flag) {
  xg_value address = xg_address(kernel, flag, xg_s32(kernel, 0)), is_set;
  xg_assembly poll = {.text =
                          "{ .reg .pred set; ld.volatile.global.u32 $0, [$1]; "
                          "setp.ne.u32 set, $0, 0; bar.red.or.pred set, 0, set; "
                          "selp.u32 $0, 1, 0, set; }",
                      .result_count = 1,
                      .result_types = (xg_type[]){XG_U32},
                      .operand_count = 1,
                      .operands = &address,
                      .has_side_effects = true};
  xg_emit_assembly(kernel, poll, &is_set);
  return xg_compare_integer(kernel, XG_NE, is_set, 0);
}

static LLVMValueRef all_lanes(const xg_kernel *kernel) { return xg_llvm_i32(kernel, -1); }

void xg_warp_barrier(xg_kernel *kernel) {
  xg_llvm_call_intrinsic(kernel, "llvm.nvvm.bar.warp.sync", 1, (LLVMValueRef[]){all_lanes(kernel)});
}

void xg_fence(xg_kernel *kernel) {
  xg_emit_assembly(kernel, (xg_assembly){.text = "fence.acq_rel.gpu;", .has_side_effects = true},
                   NULL);
}

xg_value xg_ballot(xg_kernel *kernel, xg_value condition) {
  LLVMValueRef operands[] = {all_lanes(kernel), condition.handle};
  return (xg_value){xg_llvm_call_intrinsic(kernel, "llvm.nvvm.vote.ballot.sync", 2, operands),
                    XG_U32};
}

xg_value xg_matching_lanes(xg_kernel *kernel, xg_value integer) {
  const char *intrinsic = xg_type_bits(integer.type) == 64 ? "llvm.nvvm.match.any.sync.i64"
                                                           : "llvm.nvvm.match.any.sync.i32";
  LLVMValueRef operands[] = {all_lanes(kernel), integer.handle};
  return (xg_value){xg_llvm_call_intrinsic(kernel, intrinsic, 2, operands), XG_U32};
}

static xg_value shuffle_word(xg_kernel *kernel, xg_shuffle_mode mode, xg_value word,
                             xg_value lane) {
  static const char *const intrinsics[] = {
      [XG_SHUFFLE_UP] = "llvm.nvvm.shfl.sync.up.i32",
      [XG_SHUFFLE_DOWN] = "llvm.nvvm.shfl.sync.down.i32",
      [XG_SHUFFLE_XOR] = "llvm.nvvm.shfl.sync.bfly.i32",
      [XG_SHUFFLE_FROM] = "llvm.nvvm.shfl.sync.idx.i32",
  };
  LLVMValueRef last_lane = xg_llvm_i32(kernel, mode == XG_SHUFFLE_UP ? 0 : XG_WARP_SIZE - 1);
  LLVMValueRef operands[] = {all_lanes(kernel), xg_cast(kernel, word, XG_U32).handle, lane.handle,
                             last_lane};
  return (xg_value){xg_llvm_call_intrinsic(kernel, intrinsics[mode], 4, operands), XG_U32};
}

xg_value xg_shuffle(xg_kernel *kernel, xg_shuffle_mode mode, xg_value value, xg_value lane) {
  if (xg_is_complex(value.type)) {
    xg_value parts[2];
    for (int i = 0; i < 2; i++)
      parts[i] = xg_shuffle(kernel, mode, xg_complex_part(kernel, value, i), lane);
    return xg_make_complex(kernel, parts[0], parts[1]);
  }
  lane = xg_cast(kernel, lane, XG_S32);
  xg_value bits = xg_to_stored_bits(kernel, value);
  xg_value moved = xg_cast(kernel, shuffle_word(kernel, mode, bits, lane), bits.type);
  if (bits.type == XG_U64) {
    xg_value high = shuffle_word(kernel, mode, xg_shift_right_integer(kernel, bits, 32), lane);
    moved = xg_or(kernel, moved, xg_shift_left_integer(kernel, xg_cast(kernel, high, XG_U64), 32));
  }
  return xg_from_stored_bits(kernel, moved, value.type);
}

void xg_start_copy(xg_kernel *kernel, xg_pointer into, xg_pointer from, int count) {
  int bytes = count * xg_type_bytes(from.type);
  xg_value zero = xg_s32(kernel, 0), values[XG_VECTOR_BYTES];
  if (!xg_has_asynchronous_copies(kernel->target) || bytes < 4 || bytes > XG_VECTOR_BYTES) {
    xg_load_vector(kernel, from, zero, count, values);
    xg_store_vector(kernel, into, zero, count, values);
    return;
  }
  values[0] = xg_address(kernel, into, zero);
  values[1] = xg_address(kernel, from, zero);
  const char *text =
      xg_arena_printf(xg_kernel_arena(kernel), "cp.async.%s.shared.global [$0], [$1], %d;",
                      bytes == XG_VECTOR_BYTES ? "cg" : "ca", bytes);
  xg_emit_assembly(kernel, (xg_assembly){text, 0, NULL, 2, values, .has_side_effects = true}, NULL);
}

static void emit_copy_control(xg_kernel *kernel, const char *text) {
  if (xg_has_asynchronous_copies(xg_kernel_target(kernel)))
    xg_emit_assembly(kernel, (xg_assembly){.text = text, .has_side_effects = true}, NULL);
}

void xg_commit_fills(xg_kernel *kernel) { emit_copy_control(kernel, "cp.async.commit_group;"); }

void xg_await_fills(xg_kernel *kernel, int groups_left_pending) {
  emit_copy_control(kernel, xg_arena_printf(xg_kernel_arena(kernel), "cp.async.wait_group %d;",
                                            groups_left_pending));
}

void xg_await_copies(xg_kernel *kernel) { emit_copy_control(kernel, "cp.async.wait_all;"); }
