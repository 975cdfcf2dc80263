// Finds and opens the shared libraries that the runtime binds. None is ever closed.
#ifndef XG_STREAMS_CUDA_LOADER_H
#define XG_STREAMS_CUDA_LOADER_H

#include "core/base/status.h"

xg_status xg_open_driver_library(void **out_library);
xg_status xg_open_simulator_library(void **out_library);
// Tries NVIDIA's Python packages beside our own, the system's search path, CUDA toolkits, then
// other Pythons. NULL if absent.
void *xg_open_toolkit_library(const char *soname);

// A function pointer in a table, and the name that it is bound by.
typedef struct {
  const char *name;
  size_t offset;
} xg_binding;

typedef struct {
  const xg_binding *items;
  int count;
} xg_bindings;

xg_status xg_bind_symbols(void *library, xg_bindings bindings, void *out_table);

#endif
