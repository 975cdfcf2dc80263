#include "pjrt/base/types.h"

// All three enumerations spell these alike.
// clang-format off
#define ELEMENT_TYPES(X)                                                                       \
  X(PRED) X(S2) X(S4) X(S8) X(S16) X(S32) X(S64) X(U2) X(U4) X(U8) X(U16) X(U32) X(U64)        \
  X(F16) X(BF16) X(F32) X(F64) X(C64) X(C128) X(F4E2M1FN) X(F8E3M4) X(F8E4M3) X(F8E4M3FN)      \
  X(F8E4M3FNUZ) X(F8E4M3B11FNUZ) X(F8E5M2) X(F8E5M2FNUZ) X(F8E8M0FNU)
// clang-format on
#define AS_ROW(name) [XG_ELEMENT_##name] = {PJRT_Buffer_Type_##name, XLA_FFI_DataType_##name},

static const struct {
  PJRT_Buffer_Type pjrt;
  XLA_FFI_DataType ffi;
} elements[] = {ELEMENT_TYPES(AS_ROW)};

PJRT_Buffer_Type pjrt_buffer_type(xg_element_type element) { return elements[element].pjrt; }
XLA_FFI_DataType pjrt_ffi_type(xg_element_type element) { return elements[element].ffi; }

PJRT_Error *pjrt_read_type(PJRT_Buffer_Type element, const int64_t *dimensions, size_t rank,
                           xg_array_type *out_type) {
  static const int64_t empty[] = {0};
  *out_type = (xg_array_type){XG_ELEMENT_PRED, 1, empty};
  if (element == PJRT_Buffer_Type_TOKEN) return NULL;
  if (rank > PJRT_MAX_RANK)
    return pjrt_unimplemented("an array has rank %zu, and the limit is %d", rank, PJRT_MAX_RANK);
  for (int i = XG_ELEMENT_PRED; i < PJRT_LENGTH(elements); i++) {
    if (elements[i].pjrt != element) continue;
    *out_type = (xg_array_type){(xg_element_type)i, (int)rank, dimensions};
    if (xg_array_bytes(*out_type) >= 0) return NULL;
    return pjrt_invalid("an array has a negative dimension, or more than 2^62 bytes");
  }
  return pjrt_unimplemented("PJRT's element type %d is not supported, as no type of 1 or 6 bits is",
                            (int)element);
}

bool pjrt_same_type(xg_array_type left, xg_array_type right) {
  if (left.element != right.element || left.rank != right.rank) return false;
  for (int i = 0; i < left.rank; i++)
    if (left.dimensions[i] != right.dimensions[i]) return false;
  return true;
}

uint64_t pjrt_hash_type(xg_array_type type) {
  return pjrt_hash(type.element, type.dimensions, sizeof(int64_t) * (size_t)type.rank);
}

int64_t pjrt_element_bytes(xg_element_type element) {
  return xg_array_bytes((xg_array_type){.element = element});
}

// An empty array's other dimensions may have any product, so they wrap.
static void dense_strides(xg_array_type type, const int64_t *minor_to_major, int64_t *out_strides) {
  uint64_t stride = (uint64_t)pjrt_element_bytes(type.element);
  for (int i = 0; i < type.rank; i++) {
    int64_t dimension = minor_to_major ? minor_to_major[i] : type.rank - 1 - i;
    out_strides[dimension] = (int64_t)stride;
    stride *= (uint64_t)type.dimensions[dimension];
  }
}

static bool is_permutation(const int64_t *values, size_t count, int rank) {
  uint64_t seen = 0;
  for (size_t i = 0; i < count; i++)
    if (values[i] >= 0 && values[i] < rank) seen |= (uint64_t)1 << values[i];
  return count == (size_t)rank && seen == ((uint64_t)1 << rank) - 1;
}

PJRT_Error *pjrt_layout_strides(const PJRT_Buffer_MemoryLayout *layout, xg_array_type type,
                                int64_t out_strides[PJRT_MAX_RANK]) {
  dense_strides(type, NULL, out_strides);
  if (!layout || xg_array_bytes(type) == 0) return NULL;
  if (layout->type == PJRT_Buffer_MemoryLayout_Type_Strides) {
    if (layout->strides.num_byte_strides != (size_t)type.rank)
      return pjrt_invalid("an array of rank %d has %zu strides", type.rank,
                          layout->strides.num_byte_strides);
    for (int i = 0; i < type.rank; i++) out_strides[i] = layout->strides.byte_strides[i];
    return NULL;
  }
  if (layout->tiled.num_tiles) return pjrt_unimplemented("tiled layouts are not supported");
  if (!is_permutation(layout->tiled.minor_to_major, layout->tiled.minor_to_major_size, type.rank))
    return pjrt_invalid("a layout does not order the %d dimensions of its array", type.rank);
  dense_strides(type, layout->tiled.minor_to_major, out_strides);
  return NULL;
}

bool pjrt_is_row_major(xg_array_type type, const int64_t *strides) {
  int64_t dense[PJRT_MAX_RANK] = {0};
  dense_strides(type, NULL, dense);
  for (int i = 0; i < type.rank; i++)
    if (type.dimensions[i] > 1 && strides[i] != dense[i]) return xg_array_bytes(type) == 0;
  return true;
}

PJRT_Error *pjrt_require_row_major(const PJRT_Buffer_MemoryLayout *layout, xg_array_type type) {
  int64_t strides[PJRT_MAX_RANK];
  PJRT_TRY(pjrt_layout_strides(layout, type, strides));
  if (pjrt_is_row_major(type, strides)) return NULL;
  return pjrt_unimplemented("arrays on the device are row-major, and no other layout is supported");
}

typedef struct {
  xg_array_type type;
  const int64_t *to, *from;  // Strides.
  int64_t run_bytes;         // Of the dimensions past `type.rank`, which are dense on both sides.
} strided_copy;

// A constant size makes each memcpy one move.
static inline void copy_runs(const strided_copy *copy, char *destination, const char *source,
                             size_t run_bytes) {
  int last = copy->type.rank - 1;
  int64_t count = copy->type.dimensions[last], to = copy->to[last], from = copy->from[last];
  for (int64_t i = 0; i < count; i++) memcpy(destination + i * to, source + i * from, run_bytes);
}

static void copy_from(const strided_copy *copy, int dimension, char *destination,
                      const char *source) {
  if (dimension < copy->type.rank - 1) {
    for (int64_t i = 0; i < copy->type.dimensions[dimension]; i++)
      copy_from(copy, dimension + 1, destination + i * copy->to[dimension],
                source + i * copy->from[dimension]);
  } else if (copy->run_bytes == sizeof(float)) {
    copy_runs(copy, destination, source, sizeof(float));
  } else {
    copy_runs(copy, destination, source, (size_t)copy->run_bytes);
  }
}

void pjrt_copy_strided(xg_array_type type, void *destination, const int64_t *destination_strides,
                       const void *source, const int64_t *source_strides) {
  assert(type.rank >= 0 && type.rank <= PJRT_MAX_RANK);
  if (xg_array_bytes(type) == 0) return;
  int64_t dense[PJRT_MAX_RANK] = {0};
  dense_strides(type, NULL, dense);
  strided_copy copy = {type, destination_strides ? destination_strides : dense,
                       source_strides ? source_strides : dense, pjrt_element_bytes(type.element)};
  for (int last = type.rank - 1; last >= 0; last--) {
    if (copy.to[last] != copy.run_bytes || copy.from[last] != copy.run_bytes) break;
    copy.run_bytes *= type.dimensions[last];
    copy.type.rank = last;
  }
  if (copy.type.rank)
    copy_from(&copy, 0, destination, source);
  else
    memcpy(destination, source, (size_t)copy.run_bytes);
}
