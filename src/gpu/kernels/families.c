#include "core/ir/builder.h"
#include "gpu/kernels/analysis/family.h"

// Of equally cheap proposals the first wins.
#define XG_FAMILIES(X)     \
  X(loop)                  \
  X(stack)                 \
  X(resident)              \
  X(persistent)            \
  X(stencil)               \
  X(transpose)             \
  X(window)                \
  X(row)                   \
  X(column)                \
  X(pairs)                 \
  X(tiled_convolution)     \
  X(warpgroup_convolution) \
  X(direct_convolution)    \
  X(attention)             \
  X(warpgroup_attention)   \
  X(thin)                  \
  X(library_product)       \
  X(warpgroup_product)     \
  X(warp_product)          \
  X(scan)                  \
  X(sort)                  \
  X(distribution)          \
  X(topk)                  \
  X(block_matrix)          \
  X(block_scatter)         \
  X(scatter)

#define XG_AS_DECLARATION(name) extern const xg_family xg_##name##_family;
#define XG_AS_ADDRESS(name) &xg_##name##_family,
XG_FAMILIES(XG_AS_DECLARATION)
const xg_family *const xg_families[] = {XG_FAMILIES(XG_AS_ADDRESS) NULL};

const xg_family *xg_owning_family(const xg_instruction *instruction) {
  if (xg_has_trait(instruction->opcode, XG_ELEMENTWISE)) return NULL;
  for (const xg_family *const *family = xg_families; *family; family++)
    if ((*family)->owns && (*family)->owns(instruction)) return *family;
  return NULL;
}

xg_instruction *xg_build_hero(xg_computation *computation, const xg_instruction *instruction,
                              xg_fusion_attributes attributes) {
  xg_computation *body = xg_computation_create(computation->module, attributes.family);
  for (int i = 0; i < instruction->operand_count; i++)
    xg_build_parameter(body, instruction->operands[i]->shape);
  body->root = xg_append_clone(body, instruction, body->parameters.items);
  xg_instruction *hero = xg_build_fusion(computation, body, instruction->operands, attributes);
  hero->name = instruction->name;
  return hero;
}
