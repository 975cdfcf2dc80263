// The builder's part for Hopper: mbarriers, TMA and wgmma, one function for each instruction. All
// are inline PTX, which reads the same to every version of LLVM. kernels/tensor/warpgroups.h puts
// them together, and is what a family should use.
//
// Addresses in shared memory are the u32 that xg_address gives.
#ifndef XG_GPU_LLVM_HOPPER_H
#define XG_GPU_LLVM_HOPPER_H

#include "gpu/llvm/builder.h"

enum { XG_WARPGROUP_SIZE = 4 * XG_WARP_SIZE };

// Some of a block's warps, with a named barrier of their own.
typedef struct {
  int first_thread, threads;
  int barrier;
} xg_team;

// From now on xg_thread_index, xg_kernel_threads and xg_barrier treat the team as the whole block.
// Returns the team that was in force.
xg_team xg_set_team(xg_kernel *kernel, xg_team team);
// A barrier that says whether the condition holds in any thread of the team. For any architecture.
xg_value xg_any_thread(xg_kernel *kernel, xg_value condition);
// Both count towards `threads` at a named barrier, and only the first waits.
void xg_sync_named_barrier(xg_kernel *kernel, xg_value barrier, int threads);
void xg_arrive_at_named_barrier(xg_kernel *kernel, xg_value barrier, int threads);
// A whole warpgroup gives registers up, or waits for those that another has given up.
void xg_decrease_registers(xg_kernel *kernel, int count);
void xg_increase_registers(xg_kernel *kernel, int count);

// Dependent launch. The next kernel's blocks may start once every block has released it or ended.
void xg_release_next_kernel(xg_kernel *kernel);
// For the whole block. The result is true, and all that touches memory must be in a branch on it.
xg_value xg_await_earlier_kernel(xg_kernel *kernel);
// A hint. The global address and the s32 count of bytes are multiples of 16.
void xg_prefetch_into_l2(xg_kernel *kernel, xg_value address, xg_value bytes);

// The next xg_shared_array starts at an address that is a multiple of `bytes`.
void xg_align_shared_memory(xg_kernel *kernel, int bytes);

void xg_mbarrier_initialize(xg_kernel *kernel, xg_value mbarrier, int arrivals);
void xg_mbarrier_arrive(xg_kernel *kernel, xg_value mbarrier);
// Arrives, and makes the phase wait for so many bytes of copies too.
void xg_mbarrier_expect(xg_kernel *kernel, xg_value mbarrier, int64_t bytes);
void xg_mbarrier_wait(xg_kernel *kernel, xg_value mbarrier, xg_value parity);
// Orders this thread's stores to shared memory before later accesses by TMA and wgmma.
void xg_fence_async_proxy(xg_kernel *kernel);

typedef struct {
  int map;  // Among the kernel's tensor maps.
  int rank;
  const xg_value *corner;  // s32, the contiguous dimension first.
  const xg_value *taps;    // For an im2col map: rank - 2 offsets within the window. Else NULL.
} xg_box;
// One thread starts the copy, whose bytes then count towards the mbarrier's phase.
void xg_copy_box(xg_kernel *kernel, xg_box box, xg_value destination, xg_value mbarrier);

// Registers that PTX names and LLVM never sees. wgmma uses its registers until the wait, and LLVM
// would be free to copy a value of its own in the meantime, for which ptxas serializes the
// products.
typedef struct {
  int number, count;
  xg_type type;  // f32, s32 or u32.
} xg_registers;

xg_registers xg_declare_registers(xg_kernel *kernel, xg_type type, int count);  // Undefined.
xg_value xg_read_register(xg_kernel *kernel, xg_registers registers, int position);
void xg_write_register(xg_kernel *kernel, xg_registers registers, int position, xg_value value);

enum { XG_LEFT_REGISTERS = 4 };

// One operand of a wgmma: a u64 descriptor of shared memory, or on the left so many registers.
typedef struct {
  xg_type type;  // f32 is read as TF32.
  xg_value descriptor;
  bool is_transposed;
  const xg_registers *registers;
  int first_register;
} xg_wgmma_operand;

// sums = left * right, plus the old sums if the s32 `accumulates` is not zero. The product has 64
// rows, two columns for each register of the sums, and 32 bytes of depth.
void xg_wgmma(xg_kernel *kernel, xg_registers sums, xg_wgmma_operand left, xg_wgmma_operand right,
              xg_value accumulates);
void xg_wgmma_fence(xg_kernel *kernel);
void xg_wgmma_commit(xg_kernel *kernel);
void xg_wgmma_wait(xg_kernel *kernel, int groups_left_pending);

#endif
