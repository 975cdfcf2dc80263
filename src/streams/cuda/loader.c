#include "streams/cuda/loader.h"

#include <dlfcn.h>
#include <string.h>

#include "core/base/location.h"

#define SIMULATOR_FILE "libxlagpu-sim.so"

static void *open_library(const char *path) {
  return path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
}

xg_status xg_open_driver_library(void **out_library) {
  *out_library = open_library("libcuda.so.1");
  if (*out_library) return XG_OK;
  return xg_fail(XG_CAUSE_DEVICE, "no CUDA driver: %s", dlerror());
}

// In a build folder or a wheel, from the tests, from an installed command and from an installed
// library.
static const char *find_simulator(xg_arena *arena) {
  static const char places[] = "{.,..,../lib/xla-gpu,xla-gpu}/" SIMULATOR_FILE;
  const char *path = xg_find_under(arena, xg_own_folder(arena), places);
  if (!path) path = xg_find_under(arena, xg_program_folder(arena), places);
  return path ? path : SIMULATOR_FILE;
}

xg_status xg_open_simulator_library(void **out_library) {
  xg_arena arena = {0};
  const char *chosen = secure_getenv("XLA_GPU_SIM_LIBRARY");
  *out_library = open_library(chosen && *chosen ? chosen : find_simulator(&arena));
  xg_arena_release(&arena);
  if (*out_library) return XG_OK;
  return xg_fail(XG_CAUSE_DEVICE,
                 "cannot load the simulator: %s (XLA_GPU_SIM_LIBRARY may give its path)",
                 dlerror());
}

// A prefix is a toolkit or a Python installation. Relative ones would depend on the working folder.
static void *open_under(xg_arena *arena, const char *prefix, const char *soname) {
  if (!prefix || prefix[0] != '/') return NULL;
  const char *pattern =
      xg_arena_printf(arena, "{lib64,lib,lib/python3*/*-packages/nvidia/*/lib}/%s", soname);
  return open_library(xg_find_under(arena, prefix, pattern));
}

// Every Python on the PATH, virtual or not, keeps its packages beside its `bin` folder.
static void *open_beside_path(xg_arena *arena, const char *soname) {
  const char *path = secure_getenv("PATH");
  char *folders = xg_arena_printf(arena, "%s", path ? path : "");
  void *library = NULL;
  for (const char *folder; !library && (folder = strsep(&folders, ":"));)
    if (*folder) library = open_under(arena, xg_arena_printf(arena, "%s/..", folder), soname);
  return library;
}

void *xg_open_toolkit_library(const char *soname) {
  xg_arena arena = {0};
  const char *home = secure_getenv("HOME");
  const char *prefixes[] = {
      secure_getenv("CUDA_HOME"),
      "/usr/local/cuda",
      XG_CUDA_HOME,
      secure_getenv("VIRTUAL_ENV"),
      secure_getenv("CONDA_PREFIX"),
      home ? xg_arena_printf(&arena, "%s/.local", home) : NULL,
  };
  const char *packaged = xg_arena_printf(&arena, "nvidia/*/lib/%s", soname);
  void *library = open_library(xg_find_in_packages(&arena, packaged));
  if (!library) library = open_library(soname);
  for (int i = 0; i < XG_LENGTH(prefixes) && !library; i++)
    library = open_under(&arena, prefixes[i], soname);
  if (!library) library = open_beside_path(&arena, soname);
  xg_arena_release(&arena);
  return library;
}

xg_status xg_bind_symbols(void *library, xg_bindings bindings, void *out_table) {
  for (int i = 0; i < bindings.count; i++) {
    void *function = dlsym(library, bindings.items[i].name);
    if (!function) return xg_fail(XG_CAUSE_DEVICE, "it lacks %s", bindings.items[i].name);
    memcpy((char *)out_table + bindings.items[i].offset, (const void *)&function, sizeof function);
  }
  return XG_OK;
}
