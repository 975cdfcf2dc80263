// Arrays from a path: one file, or the shards of a model, given by their index or their folder.
#ifndef XG_CORE_FILES_SHARDS_H
#define XG_CORE_FILES_SHARDS_H

#include "core/files/arrays.h"
#include "core/files/file.h"

typedef XG_VECTOR(xg_file) xg_file_vector;

// Appends the arrays, and the files that hold their data. The caller closes those, even after a
// failure. A folder stands for its one *.safetensors.index.json, or else for all its *.safetensors.
xg_status xg_open_arrays(xg_arena *arena, const char *path, xg_file_vector *files,
                         xg_stored_array_vector *out_arrays);

#endif
