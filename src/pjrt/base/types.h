// Array types and layouts, between PJRT's terms and the library's.
#ifndef XG_PJRT_BASE_TYPES_H
#define XG_PJRT_BASE_TYPES_H

#include "pjrt/base/error.h"
#include "xla/ffi/api/c_api.h"

enum { PJRT_MAX_RANK = 32 };  // The library's limit.

// The type refers to the dimensions. A token becomes a pred[0].
PJRT_Error *pjrt_read_type(PJRT_Buffer_Type element, const int64_t *dimensions, size_t rank,
                           xg_array_type *out_type);
PJRT_Buffer_Type pjrt_buffer_type(xg_element_type element);
XLA_FFI_DataType pjrt_ffi_type(xg_element_type element);

bool pjrt_same_type(xg_array_type left, xg_array_type right);
uint64_t pjrt_hash_type(xg_array_type type);
int64_t pjrt_element_bytes(xg_element_type element);

// The bytes between neighbours along each dimension. A NULL layout is row-major.
PJRT_Error *pjrt_layout_strides(const PJRT_Buffer_MemoryLayout *layout, xg_array_type type,
                                int64_t out_strides[PJRT_MAX_RANK]);
bool pjrt_is_row_major(xg_array_type type, const int64_t *strides);
// Arrays on the device have no other layout. Accepts NULL.
PJRT_Error *pjrt_require_row_major(const PJRT_Buffer_MemoryLayout *layout, xg_array_type type);

// Copies an array within the host. NULL strides are row-major.
void pjrt_copy_strided(xg_array_type type, void *destination, const int64_t *destination_strides,
                       const void *source, const int64_t *source_strides);

#endif
