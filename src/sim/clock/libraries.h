// The work whose code the clock cannot see, predicted from its shapes: copies and library calls.
#ifndef XG_SIM_CLOCK_LIBRARIES_H
#define XG_SIM_CLOCK_LIBRARIES_H

#include "core/base/simulator_control.h"
#include "core/lapack/routines.h"
#include "sim/clock/l2.h"

typedef enum {
  XG_SIM_COPY_CALL,  // Or a fill.
  XG_SIM_PRODUCT_CALL,
  XG_SIM_SOLVE_CALL,
  XG_SIM_TRANSFORM_CALL,
  XG_SIM_FACTORIZATION_CALL,
} xg_sim_call_kind;

enum { XG_SIM_MOST_CALL_OPERANDS = 4 };

typedef struct {
  xg_sim_call_kind kind;
  xg_sim_visit operands[XG_SIM_MOST_CALL_OPERANDS];  // Those of no extent are absent.
  double operations;                                 // On reals.
  int element_bytes;                                 // Of a real.
  bool uses_tensor_cores;
  // How much is done one after another: a product's contraction, the rows of a triangle, a
  // transform's passes over its data, or the columns of a factorization.
  double depth;
  double batch;
  xg_lapack_routine routine;  // Of a factorization.
} xg_sim_call;

static inline xg_sim_visit xg_sim_reading(uint64_t address, double bytes) {
  return (xg_sim_visit){.address = address, .extent = bytes, .read_bytes = bytes};
}

static inline xg_sim_visit xg_sim_writing(uint64_t address, double bytes) {
  return (xg_sim_visit){.address = address, .extent = bytes, .written_bytes = bytes};
}

xg_sim_prediction xg_sim_predict_call(const xg_device_parameters *device, xg_sim_l2 *l2,
                                      xg_sim_call call);

#endif
