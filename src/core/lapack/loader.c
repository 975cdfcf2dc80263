#include "core/lapack/loader.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

#include "core/base/location.h"

static void *open_library(const char *path) { return dlopen(path, RTLD_NOW | RTLD_LOCAL); }

// As it loads, OpenBLAS starts a spinning thread for each processor that the caller may use. So
// for that moment the caller may use only one, which keeps results repeatable as well.
static void *open_single_threaded(const char *name) {
  cpu_set_t allowed, present;
  int processor = sched_getcpu();
  bool can_narrow = processor >= 0 && sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  if (can_narrow) {
    CPU_ZERO(&present);
    CPU_SET(processor, &present);
    sched_setaffinity(0, sizeof present, &present);
  }
  void *library = open_library(name);
  if (can_narrow) sched_setaffinity(0, sizeof allowed, &allowed);
  return library;
}

static void *lapack;

// SciPy's copy keeps its threads, since SciPy may be about to use it. The reference LAPACK depends
// on a BLAS, so opening it finds the symbols of both.
static void open_lapack(void) {
  xg_arena arena = {0};
  const char *path = secure_getenv("XLA_GPU_LAPACK");
  if (!path || !*path) path = xg_find_in_packages(&arena, "scipy.libs/libscipy_openblas-*.so");
  lapack = path ? open_library(path) : open_single_threaded("libopenblas.so.0");
  if (!path && !lapack) lapack = open_single_threaded("liblapack.so.3");
  xg_arena_release(&arena);
}

void *xg_find_lapack_symbol(const char *name) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, open_lapack);
  if (!lapack) return NULL;
  char prefixed[64];
  (void)snprintf(prefixed, sizeof prefixed, "scipy_%s", name);
  void *symbol = dlsym(lapack, prefixed);
  return symbol ? symbol : dlsym(lapack, name);
}
