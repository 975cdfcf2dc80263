// What the steps of cuSOLVER and of the host's LAPACK share. Their buffers are by xg_lapack_array.
#ifndef XG_STREAMS_LIBRARIES_FACTORIZATION_H
#define XG_STREAMS_LIBRARIES_FACTORIZATION_H

#include "streams/run/run.h"

static inline const xg_factorization *xg_factorization_of(const xg_step *step) {
  return step->kind == XG_STEP_CUSOLVER ? &step->cusolver : &step->lapack;
}

void xg_code_factorization(xg_codec *codec, xg_step *step);
xg_status xg_check_factorization(const xg_step *step);
void xg_print_factorization(xg_text *text, const xg_step *step);

#endif
