// Finds the host's BLAS and LAPACK when they are first needed, so that nothing links to them.
#ifndef XG_CORE_LAPACK_LOADER_H
#define XG_CORE_LAPACK_LOADER_H

#define XG_LAPACK_REMEDY                                                                         \
  "install OpenBLAS (on Debian, the package libopenblas0) or SciPy, or set XLA_GPU_LAPACK to a " \
  "library's path"

// A function of CBLAS or of Fortran's LAPACK, with 32-bit integers. NULL if the host has none.
void *xg_find_lapack_symbol(const char *name);

#endif
