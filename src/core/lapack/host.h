// Factorizations by the host's LAPACK.
#ifndef XG_CORE_LAPACK_HOST_H
#define XG_CORE_LAPACK_HOST_H

#include "core/base/status.h"
#include "core/lapack/routines.h"

// Fails, and says what to install, if the host has no LAPACK.
xg_status xg_require_lapack(void);
// Factors a whole batch. `arrays` are by xg_lapack_array, and those of no use are ignored. Where
// a routine iterates, a matrix that is not finite is left as it is, with a status of one.
xg_status xg_factor_on_host(const xg_factorization *problem, void *const *arrays);

#endif
