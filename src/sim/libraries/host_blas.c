#include "sim/libraries/host_blas.h"

#include "core/lapack/loader.h"

static bool load(xg_sim_cblas *out_blas) {
  bool is_complete = true;
#define LOOK_UP(name) \
  is_complete &= (out_blas->name = xg_find_lapack_symbol("cblas_" #name)) != NULL;
  XG_SIM_CBLAS_FUNCTIONS(LOOK_UP)
#undef LOOK_UP
  return is_complete;
}

const xg_sim_cblas *xg_sim_host_blas(xg_sim_execution *execution) {
  static xg_sim_cblas blas;
  static bool is_loaded;
  if (!is_loaded) is_loaded = load(&blas);
  if (is_loaded) return &blas;
  xg_sim_fail(execution->fault, XG_SIM_FAULT_TRAP,
              "%s: the simulated cuBLAS computes with the host's BLAS, which was not "
              "found: " XG_LAPACK_REMEDY,
              execution->label);
  return NULL;
}
