// The formats behind arrays.h. All are little-endian, as the host is.
#ifndef XG_CORE_FILES_FORMATS_H
#define XG_CORE_FILES_FORMATS_H

#include <string.h>

#include "core/files/arrays.h"
#include "core/files/file.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the host must be little-endian");

typedef struct {
  const char *data;
  size_t size;
} xg_bytes;

static inline bool xg_bytes_start_with(xg_bytes bytes, const char *prefix) {
  return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

static inline bool xg_bytes_hold(xg_bytes bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size && size <= bytes.size - offset;
}

static inline uint64_t xg_load_little_endian(const char *at, size_t size) {
  uint64_t value = 0;
  memcpy(&value, at, size);
  return value;
}

// arrays.c: orders the arrays from `first` on by the numbers in their names, if they have those.
void xg_order_by_number(xg_arena *arena, const xg_stored_array_vector *all, int first);

// elements.c
typedef struct {
  xg_type type;
  xg_list sizes;  // Not yet checked.
  bool is_column_major, is_big_endian;
} xg_stored_layout;

// Makes a literal of stored elements, which must fill `bytes`. Copies them only if it has to.
xg_status xg_adopt_elements(xg_arena *arena, xg_stored_layout layout, xg_bytes bytes,
                            xg_literal *out_literal);

// npy.c
#define XG_NPY_MAGIC "\x93NUMPY"
bool xg_numpy_has_type(xg_type type);
xg_status xg_npy_read(xg_arena *arena, xg_bytes bytes, xg_stored_array *out_array);
xg_bytes xg_npy_header(xg_arena *arena, const xg_shape *shape);

// zip.c
typedef struct {
  const char *name;
  xg_bytes parts[2];  // The contents, one after the other. Reading gives them as the first.
} xg_zip_member;
typedef XG_VECTOR(xg_zip_member) xg_zip_member_vector;

xg_status xg_zip_read(xg_arena *arena, xg_bytes archive, xg_zip_member_vector *out_members);
void xg_zip_write(xg_output_file *file, xg_zip_member_vector members);

// safetensors.c
bool xg_is_safetensors(xg_bytes bytes);
xg_status xg_safetensors_read(xg_arena *arena, xg_bytes bytes, xg_stored_array_vector *out_arrays);

#endif
