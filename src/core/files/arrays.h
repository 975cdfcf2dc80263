// Files of arrays: NumPy's .npy and .npz, and .safetensors.
#ifndef XG_CORE_FILES_ARRAYS_H
#define XG_CORE_FILES_ARRAYS_H

#include "core/base/status.h"
#include "core/ir/attributes.h"

typedef struct {
  const char *name;    // "arr_0", without ".npy". Empty for a lone .npy file.
  xg_literal literal;  // Row-major and in the host's byte order, however it was stored.
  // NumPy keeps a type that it lacks as raw items, V1 or V2. The literal then says u8 or u16.
  bool is_raw;
  bool is_numbered;  // The number in its name decided its place.
  // Set for an entry of an .npz that is no array of numbers, such as text: why it cannot be used.
  // There is then no literal.
  const char *obstacle;
  const char *path;  // Of its file, if xg_open_arrays read it.
} xg_stored_array;

typedef XG_VECTOR(xg_stored_array) xg_stored_array_vector;

// Appends the arrays in a file's contents, whose format is told from its first bytes. Numbered
// names, such as arr_0, arr_1, ..., give the order; otherwise it is that of the file.
// Data that needs no conversion is not copied: it is read-only and lives as long as `contents`.
xg_status xg_read_arrays(xg_arena *arena, const void *contents, size_t size,
                         xg_stored_array_vector *out_arrays);

// The array as a literal of the expected shape, or an error that gives both shapes.
// pred[0] or any other empty array stands for a token. NumPy's default types, of 64 bits, are
// converted for a shape of 32, into the arena, and a value that does not fit is an error.
xg_status xg_stored_array_as(xg_arena *arena, const xg_stored_array *array,
                             const xg_shape *expected, xg_literal *out_literal);

// These replace the file whole or not at all. A token is written as pred[0].
xg_status xg_write_npy(const char *path, xg_literal array);
xg_status xg_write_npz(const char *path, int count, const xg_literal *arrays);  // As arr_0, ...

#endif
