// What the handles of xla_gpu_tools.h are.
#ifndef XG_API_TOOLS_TOOLS_H
#define XG_API_TOOLS_TOOLS_H

#include "api/compiler/compile.h"
#include "core/files/shards.h"
#include "core/literal/literal.h"
#include "xla_gpu_tools.h"

struct xg_source {
  xg_arena arena;
  const char *name;
  xg_file file;
  uint64_t flags;
  xg_module *module;  // Parsed on first use.
};

// The module with XLA's opaque operations expanded, which is what the reference evaluator runs.
xg_status xg_source_module(xg_source *source, const xg_module **out_module);

// A module of one device that takes and gives the whole arrays of one of several. It may be the
// same.
xg_status xg_join_devices(xg_module *module, xg_module **out_module);

struct xg_arrays {
  xg_arena arena;
  xg_literal_vector list;  // Its shapes are in the arena too, and its data there or in the files.
  xg_file_vector files;
  XG_VECTOR(const char *) names;  // Only xg_arrays_read gives them.
  const char *notes;              // As xg_arrays_notes gives them.
  bool is_ambiguous;
};

// Appends a path's arrays as they are stored. The list keeps the files open, but takes no array.
xg_status xg_arrays_open_file(xg_arrays *arrays, const char *path,
                              xg_stored_array_vector *out_stored);

// Fails unless the arrays have the shapes of the module's arguments.
xg_status xg_arrays_check_arguments(const xg_arrays *arguments, const xg_module *module);

// Returns the list through `out_arrays` if `status` is success, and otherwise destroys it.
xg_status xg_arrays_finish(xg_arrays *arrays, xg_status status, xg_arrays **out_arrays);

#endif
