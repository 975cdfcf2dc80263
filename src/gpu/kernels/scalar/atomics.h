// Atomic and strong accesses. All are relaxed, and over the device, or the block in shared memory.
#ifndef XG_GPU_KERNELS_SCALAR_ATOMICS_H
#define XG_GPU_KERNELS_SCALAR_ATOMICS_H

#include "core/ir/opcode.h"
#include "gpu/llvm/builder.h"

// Whether one instruction applies the operation to an element in memory, with HLO's meaning up to
// the flushing of subnormal f32 sums, which XLA accepts too.
bool xg_has_native_atomic(const xg_target *target, xg_opcode opcode, xg_type type);
// How many aligned neighbours in global memory one such instruction updates.
int xg_native_atomic_width(const xg_target *target, xg_opcode opcode, xg_type type);
// Updates `count` neighbours, a power of two, aligned as for xg_store_vector.
void xg_atomic_update(xg_kernel *kernel, xg_opcode opcode, xg_pointer pointer, xg_value offset,
                      int count, const xg_value *values);

// Counts one of `total` arrivals at a u32, and returns how many came before, as s32. The last one
// leaves the counter zero.
xg_value xg_count_arrival(xg_kernel *kernel, xg_pointer counters, xg_value offset, int64_t total);
// The same, for a counter's address and an s32 total that the kernel works out.
xg_value xg_count_arrival_at(xg_kernel *kernel, xg_value address, xg_value total);
// Also sees what earlier arrivals fenced. A fence after it would wait for L2 once more.
xg_value xg_count_arrival_and_acquire(xg_kernel *kernel, xg_value address, xg_value total);
// The block's place among `total` in the order in which they started, for all of its threads. A
// block may wait for one with an earlier ticket, which is sure to be running.
xg_value xg_take_ticket(xg_kernel *kernel, xg_pointer counter, int64_t total);

// These take u16, u32 and u64. The first returns what was there.
xg_value xg_compare_and_swap(xg_kernel *kernel, xg_pointer pointer, xg_value offset,
                             xg_value expected, xg_value desired);
xg_value xg_load_relaxed(xg_kernel *kernel, xg_pointer pointer, xg_value offset);
void xg_store_relaxed(xg_kernel *kernel, xg_pointer pointer, xg_value offset, xg_value value);

#endif
