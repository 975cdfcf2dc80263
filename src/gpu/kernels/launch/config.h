// A finished fusion's kernel configuration: its sections, each with its family's choices, grid,
// memory and cost. It is built once, when the fusion is outlined. Buffer assignment, copy merging
// and emission all read it, so they cannot disagree.
#ifndef XG_GPU_KERNELS_LAUNCH_CONFIG_H
#define XG_GPU_KERNELS_LAUNCH_CONFIG_H

#include "gpu/kernels/analysis/section.h"

typedef XG_VECTOR(xg_section *) xg_section_vector;

typedef struct {
  const xg_computation *body;
  xg_list aliases;
  // Those of the first outputs, from a fusion whose body this one's is a copy of. Often none.
  xg_section_vector inherited;
  const xg_section_choice *choices;  // For the rest of the outputs, in order.
  int choice_count;
} xg_kernel_outline;

// Everything lives in the body's arena. The target must last until the kernel is emitted.
xg_fusion_attributes xg_configure_kernel(const xg_target *target, xg_kernel_outline outline);
// Their roots are the fusion's outputs, in order.
xg_section_vector xg_sections_of(const xg_instruction *fusion);

#endif
