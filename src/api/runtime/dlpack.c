// Buffers to and from DLPack tensors, which share the memory.
#include <dlpack/dlpack.h>

#include "api/runtime/handles.h"

// DLPack 1.0's tensor, which distributions' headers are too old to have. Its layout is fixed for
// every version 1.x.
#ifndef DLPACK_MAJOR_VERSION
struct DLManagedTensorVersioned {
  struct {
    uint32_t major, minor;
  } version;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  DLTensor dl_tensor;
};
#endif

// Flags of such a tensor. The second says that each element has a byte to itself, as ours do.
enum { DLPACK_READ_ONLY = 1 << 0, DLPACK_NARROW_TYPE_IS_PADDED = 1 << 2 };

// Type codes that are newer than the oldest dlpack.h that we build with.
enum { DLPACK_BOOL = 6, DLPACK_FIRST_FLOAT8 = 7, DLPACK_FLOAT4_E2M1FN = 17 };
static const xg_type float8_types[] = {XG_F8E3M4,     XG_F8E4M3, XG_F8E4M3B11FNUZ, XG_F8E4M3FN,
                                       XG_F8E4M3FNUZ, XG_F8E5M2, XG_F8E5M2FNUZ,    XG_F8E8M0FNU};

// Negative where there is none: unless it is told to pad them, DLPack packs types that are narrower
// than a byte, and we do not.
static int code_of(xg_type type, bool is_padded) {
  if (xg_type_bits(type) < (is_padded ? 2 : 8)) return -1;
  if (type == XG_F4E2M1FN) return DLPACK_FLOAT4_E2M1FN;
  for (int i = 0; i < XG_LENGTH(float8_types); i++)
    if (float8_types[i] == type) return DLPACK_FIRST_FLOAT8 + i;
  if (type == XG_PRED) return DLPACK_BOOL;
  if (xg_is_float(type)) return type == XG_BF16 ? kDLBfloat : kDLFloat;
  return xg_is_complex(type) ? kDLComplex : xg_is_signed(type) ? kDLInt : kDLUInt;
}

static xg_status type_of(const DLTensor *tensor, bool is_padded, xg_array_type *out_type) {
  DLDataType element = tensor->dtype;
  for (xg_type type = 0; type < XG_TYPE_COUNT && element.lanes == 1; type++) {
    if (code_of(type, is_padded) != element.code || xg_type_bits(type) != element.bits) continue;
    *out_type = xg_public_type(
        &(xg_shape){.type = type, .rank = tensor->ndim, .dimensions = tensor->shape});
    return XG_OK;
  }
  return xg_unsupported("the DLPack type of code %d, %d bits and %d lanes has no HLO type",
                        element.code, element.bits, element.lanes);
}

static bool is_row_major(const DLTensor *tensor, const xg_shape *shape) {
  int64_t strides[XG_MAX_RANK];
  xg_shape_strides(shape, strides);
  for (int i = 0; tensor->strides && i < shape->rank; i++)
    if (shape->dimensions[i] != 1 && tensor->strides[i] != strides[i])
      return xg_element_count(shape) == 0;
  return true;
}

// Managed memory moves to whichever GPU uses it, so its device number means nothing.
static xg_status check_device(const xg_device *device, DLDevice where) {
  int ordinal = xg_executor_hardware(device->executor)->ordinal;
  if (where.device_type == kDLCUDAManaged) return XG_OK;
  if (where.device_type == kDLCUDA && where.device_id == ordinal) return XG_OK;
  return xg_invalid("the DLPack tensor is on device %d of type %d, not on CUDA device %d",
                    where.device_id, (int)where.device_type, ordinal);
}

static xg_status wrap_tensor(xg_device *device, const DLTensor *array, uint64_t flags,
                             void (*release)(void *owner), void *owner, xg_buffer **out_buffer) {
  xg_array_type type = {0};
  xg_shape shape;
  XG_TRY(check_device(device, array->device));
  XG_TRY(type_of(array, flags & DLPACK_NARROW_TYPE_IS_PADDED, &type));
  XG_TRY(xg_internal_shape(type, &shape));
  if (!is_row_major(array, &shape))
    return xg_unsupported("the DLPack tensor is not dense and row-major; make it contiguous first");
  XG_TRY(xg_buffer_wrap(device, type, (void *)((uintptr_t)array->data + array->byte_offset),
                        release, owner, out_buffer));
  (*out_buffer)->is_read_only = flags & DLPACK_READ_ONLY;
  return XG_OK;
}

static void delete_imported(void *owner) {
  DLManagedTensor *tensor = owner;
  if (tensor->deleter) tensor->deleter(tensor);
}

xg_status xg_buffer_from_dlpack(xg_device *device, DLManagedTensor *tensor,
                                xg_buffer **out_buffer) {
  XG_REQUIRE(out_buffer);
  *out_buffer = NULL;
  XG_REQUIRE(device);
  XG_REQUIRE(tensor);
  return wrap_tensor(device, &tensor->dl_tensor, 0, delete_imported, tensor, out_buffer);
}

static void delete_versioned(void *owner) {
  struct DLManagedTensorVersioned *tensor = owner;
  if (tensor->deleter) tensor->deleter(tensor);
}

xg_status xg_buffer_from_dlpack_versioned(xg_device *device,
                                          struct DLManagedTensorVersioned *tensor,
                                          xg_buffer **out_buffer) {
  XG_REQUIRE(out_buffer);
  *out_buffer = NULL;
  XG_REQUIRE(device);
  XG_REQUIRE(tensor);
  if (tensor->version.major != 1)
    return xg_unsupported("the DLPack tensor is of version %u.%u, and this release takes 1.x",
                          tensor->version.major, tensor->version.minor);
  return wrap_tensor(device, &tensor->dl_tensor, tensor->flags, delete_versioned, tensor,
                     out_buffer);
}

typedef struct {
  DLManagedTensor tensor;
  int64_t strides[XG_MAX_RANK];
} exported_tensor;

static void delete_exported(DLManagedTensor *tensor) {
  xg_buffer_destroy(tensor->manager_ctx, NULL);
  free(tensor);
}

xg_status xg_buffer_to_dlpack(xg_buffer *buffer, DLManagedTensor **out_tensor) {
  XG_REQUIRE(out_tensor);
  *out_tensor = NULL;
  XG_REQUIRE(buffer);
  if (atomic_load(&buffer->references) == 0)
    return xg_invalid("a custom call's buffer cannot be exported: it ends with the call");
  if (buffer->is_read_only)
    return xg_invalid(
        "a read-only buffer cannot be exported: a DLManagedTensor is always writable");
  xg_type type = buffer->shape.type;
  if (code_of(type, false) < 0)
    return xg_unsupported("DLPack cannot describe %s stored one to a byte", xg_type_name(type));
  exported_tensor *exported = xg_allocate_handle(sizeof *exported);
  xg_shape_strides(&buffer->shape, exported->strides);
  exported->tensor = (DLManagedTensor){
      .dl_tensor = {.data = xg_buffer_address(buffer),
                    .device = {kDLCUDA, xg_executor_hardware(buffer->device->executor)->ordinal},
                    .ndim = buffer->shape.rank,
                    .dtype = {(uint8_t)code_of(type, false), (uint8_t)xg_type_bits(type), 1},
                    .shape = buffer->dimensions,
                    .strides = exported->strides},
      .manager_ctx = buffer,
      .deleter = delete_exported};
  atomic_fetch_add(&buffer->references, 1);
  *out_tensor = &exported->tensor;
  return XG_OK;
}
