// A ring's mbarriers: first those that say that a stage is full, then those that say it is empty.
//
// Use n of a stage completes phase n of both. A fresh mbarrier counts the phase before its first as
// complete, so a filler that waits for the opposite parity finds every stage empty at the start.
#include "gpu/kernels/tensor/internal.h"
#include "gpu/kernels/tensor/warpgroups.h"

enum { MBARRIER_BYTES = 8 };

static xg_value mbarrier_at(xg_kernel *kernel, xg_ring ring, xg_value number) {
  xg_value offset = xg_multiply_integer(kernel, xg_cast(kernel, number, XG_U32), MBARRIER_BYTES);
  return xg_add(kernel, ring.mbarriers, offset);
}

static xg_value full_mbarrier(xg_kernel *kernel, xg_ring_slot slot) {
  return mbarrier_at(kernel, slot.ring, slot.stage);
}

static xg_value empty_mbarrier(xg_kernel *kernel, xg_ring_slot slot) {
  return xg_add_integer(kernel, full_mbarrier(kernel, slot),
                        (int64_t)slot.ring.stages * MBARRIER_BYTES);
}

static xg_value is_first_thread(xg_kernel *kernel) {
  return xg_compare_integer(kernel, XG_EQ, xg_thread_index(kernel), 0);
}

xg_ring xg_new_ring(xg_kernel *kernel, int stages, int fillers, int releasing_warps) {
  xg_pointer mbarriers = xg_shared_array(kernel, XG_U64, 2 * (int64_t)stages);
  xg_ring ring = {xg_address(kernel, mbarriers, xg_s32(kernel, 0)), stages};
  XG_IF(kernel, is_first_thread(kernel)) {
    for (int i = 0; i < 2 * stages; i++)
      xg_mbarrier_initialize(kernel, mbarrier_at(kernel, ring, xg_s32(kernel, i)),
                             i < stages ? fillers : releasing_warps);
  }
  return ring;
}

void xg_publish_rings(xg_kernel *kernel) {
  XG_IF(kernel, is_first_thread(kernel)) {
    xg_fence_async_proxy(kernel);
  }
  xg_barrier(kernel);
}

xg_ring_slot xg_slot_at(xg_kernel *kernel, xg_ring ring, xg_value number) {
  xg_ring_slot slot = {ring, .stage = xg_remainder_integer(kernel, number, ring.stages)};
  slot.phase = xg_and_integer(kernel, xg_divide_integer(kernel, number, ring.stages), 1);
  return slot;
}

xg_cursor xg_new_cursor(xg_kernel *kernel, xg_ring ring) {
  xg_cursor cursor = {ring, .stage = xg_declare(kernel, xg_s32(kernel, 0))};
  cursor.phase = xg_declare(kernel, xg_s32(kernel, 0));
  return cursor;
}

xg_ring_slot xg_take_slot(xg_kernel *kernel, xg_cursor cursor) {
  xg_ring_slot slot = {cursor.ring, .stage = xg_s32(kernel, 0)};
  if (cursor.ring.stages > 1) slot.stage = xg_read(kernel, cursor.stage);
  slot.phase = xg_read(kernel, cursor.phase);
  xg_value next = xg_add_integer(kernel, slot.stage, 1);
  xg_value wraps = xg_compare_integer(kernel, XG_EQ, next, cursor.ring.stages);
  xg_write(kernel, cursor.stage, xg_select(kernel, wraps, xg_s32(kernel, 0), next));
  xg_write(kernel, cursor.phase, xg_xor(kernel, slot.phase, xg_cast(kernel, wraps, XG_S32)));
  return slot;
}

void xg_await_empty(xg_kernel *kernel, xg_ring_slot slot) {
  xg_value parity = xg_xor_integer(kernel, slot.phase, 1);
  xg_mbarrier_wait(kernel, empty_mbarrier(kernel, slot), parity);
}

xg_value xg_begin_copies(xg_kernel *kernel, xg_ring_slot slot, int64_t bytes) {
  xg_await_empty(kernel, slot);
  xg_value full = full_mbarrier(kernel, slot);
  xg_mbarrier_expect(kernel, full, bytes);
  return full;
}

void xg_await_full(xg_kernel *kernel, xg_ring_slot slot) {
  xg_mbarrier_wait(kernel, full_mbarrier(kernel, slot), slot.phase);
}

static void arrive_for_warp(xg_elemental *emitter, xg_value mbarrier) {
  XG_IF(emitter->kernel, xg_emit_is_zero(emitter, xg_thread_digit(emitter, 1, XG_WARP_SIZE))) {
    xg_mbarrier_arrive(emitter->kernel, mbarrier);
  }
}

void xg_mark_full(xg_elemental *emitter, xg_ring_slot slot) {
  xg_warp_barrier(emitter->kernel);
  arrive_for_warp(emitter, full_mbarrier(emitter->kernel, slot));
}

void xg_release_slot(xg_elemental *emitter, xg_ring_slot slot) {
  arrive_for_warp(emitter, empty_mbarrier(emitter->kernel, slot));
}
