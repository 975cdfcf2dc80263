#include "gpu/kernels/analysis/family.h"

// Of equally cheap proposals the first wins.
#define XG_FAMILIES(X)  \
  X(loop)               \
  X(resident)           \
  X(transpose)          \
  X(row)                \
  X(column)             \
  X(tiled_convolution)  \
  X(direct_convolution) \
  X(attention)          \
  X(thin)               \
  X(scan)               \
  X(sort)               \
  X(topk)               \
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
