#include "core/lapack/loader.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "core/base/macros.h"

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

// The copy in SciPy's wheel, if this file was installed among the same packages or as one of their
// commands. It keeps its threads, since SciPy may be about to use it.
static void *open_beside(const char *file) {
  char folder[PATH_MAX], pattern[2 * PATH_MAX];
  char *name = file && realpath(file, folder) ? strrchr(folder, '/') : NULL;
  if (!name) return NULL;
  *name = '\0';
  (void)snprintf(pattern, sizeof pattern,
                 "%s/{..,../..,../../..,../lib/python3*/*-packages}/scipy.libs/"
                 "libscipy_openblas-*.so",
                 folder);
  glob_t matches = {0};
  bool is_found = glob(pattern, GLOB_BRACE, NULL, &matches) == 0;
  void *library = is_found ? open_library(matches.gl_pathv[0]) : NULL;
  globfree(&matches);
  return library;
}

static void *lapack;

// The reference LAPACK depends on a BLAS, so opening it finds the symbols of both.
static void open_lapack(void) {
  const char *chosen = secure_getenv("XLA_GPU_LAPACK");
  if (chosen && *chosen) {
    lapack = open_library(chosen);
    return;
  }
  Dl_info own = {0};
  if (dladdr((const void *)&lapack, &own)) lapack = open_beside(own.dli_fname);
  if (!lapack) lapack = open_beside("/proc/self/exe");
  if (!lapack) lapack = open_single_threaded("libopenblas.so.0");
  if (!lapack) lapack = open_single_threaded("liblapack.so.3");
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
