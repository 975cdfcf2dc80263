// From a fusion to its kernel.
//
// Sections take consecutive ranges of blocks. Those that differ
// only in their buffers share one copy of the code, and look their buffers up by block.
#ifndef XG_GPU_KERNELS_LAUNCH_KERNEL_H
#define XG_GPU_KERNELS_LAUNCH_KERNEL_H

#include "gpu/kernels/launch/config.h"
#include "gpu/kernels/launch/step.h"
#include "gpu/llvm/backend.h"

struct xg_kernel_set {
  xg_arena *arena;  // Keeps what the sources refer to.
  const xg_target *target;
  XG_VECTOR(xg_kernel_source) sources;
  xg_map numbers;  // From a kernel's structure to its place among the sources.
};

// What sections cost when they run side by side in one launch.
xg_step_cost xg_joint_cost(const xg_target *target, xg_section_vector sections);
// Equal for two sections exactly when they can share code, given equally writable inputs.
void xg_append_section_key(xg_text *key, const xg_section *section);
// Roughly the instructions in its code.
int64_t xg_section_weight(const xg_section *section);
// Entries that the section takes in the kernel's table of buffers.
int xg_section_buffer_count(const xg_section *section);

// Emits one block's share of a section. Its buffers are its inputs, its roots, and then its
// scratch, counters and cancellation flag if it has them.
void xg_emit_section(xg_kernel *kernel, const xg_section *section, xg_value block,
                     xg_pointer *buffers);

xg_step_facts xg_describe_fusion(xg_arena *arena, const xg_target *target,
                                 const xg_instruction *fusion);
void xg_lower_fusion(xg_arena *arena, xg_kernel_set *kernels, const xg_instruction *fusion,
                     const xg_step_buffers *buffers, xg_step *out_step);

#endif
