// A custom call's attributes, from MLIR's text of a dictionary to the form that handlers take.
#ifndef XG_PJRT_FFI_ATTRIBUTES_H
#define XG_PJRT_FFI_ATTRIBUTES_H

#include "pjrt/base/types.h"

typedef struct {
  XLA_FFI_Attrs dictionary;
  struct pjrt_allocation *allocations;  // All that it refers to.
} pjrt_attributes;

// Empty text is an empty dictionary. The caller releases the result, after a failure too.
PJRT_Error *pjrt_attributes_parse(const char *text, pjrt_attributes *out_attributes);
void pjrt_attributes_release(pjrt_attributes *attributes);

#endif
