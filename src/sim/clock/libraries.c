// A library has a kernel for every shape, so its time is smooth in the sizes. It is the time of the
// least call, plus those of the arithmetic, the bytes and the serial part, which largely overlap.
#include "sim/clock/libraries.h"

#include <math.h>

#include "sim/engine/memory.h"

enum { STAGE_BYTES = 128 };

static double arithmetic_rate(const xg_device_parameters *device, const xg_sim_call *call) {
  if (call->element_bytes == 8) return device->library_f64_rate;
  if (!call->uses_tensor_cores) return device->library_f32_rate;
  return device->library_16_bit_rate * 2 / call->element_bytes;
}

// Each tile walks the whole contraction, unless it pays to split that.
static double serial_time(const xg_device_parameters *device, const xg_sim_call *call,
                          double arithmetic) {
  if (call->kind == XG_SIM_SOLVE_CALL)
    return fmax(call->depth * device->solve_row_time, call->batch * device->solve_matrix_time);
  if (call->kind != XG_SIM_PRODUCT_CALL) return 0;
  double stage =
      call->element_bytes <= 2 ? device->library_stage_time : device->library_wide_stage_time;
  return fmin(call->depth * call->element_bytes / STAGE_BYTES * stage,
              device->library_split_time + arithmetic / device->library_split_share);
}

static double column_time(const xg_device_parameters *device, xg_lapack_routine routine) {
  switch (routine) {
    case XG_LAPACK_CHOLESKY: return device->cholesky_column_time;
    case XG_LAPACK_LU: return device->lu_column_time;
    case XG_LAPACK_QR: return device->qr_column_time;
    case XG_LAPACK_Q: return device->q_column_time;
    case XG_LAPACK_EIGH: return device->eigh_column_time;
    default: return device->svd_column_time;
  }
}

// Panels of columns, which use little of the device, take turns with products, which use all of it.
static xg_sim_prediction predict_factorization(const xg_device_parameters *device,
                                               const xg_sim_call *call, double memory_time) {
  double floor =
      memory_time + call->operations / arithmetic_rate(device, call) / device->solver_share;
  double time = device->library_time + floor + call->depth * column_time(device, call->routine);
  return (xg_sim_prediction){
      .seconds = 1e-9 * time,
      .floor_seconds = 1e-9 * floor,
      .bound = 2 * floor > time ? "fma" : "latency",
      .device_share = fmax(floor / time, fmin(1, call->depth / device->solver_filling_columns))};
}

static bool reaches_host(const xg_sim_call *call) {
  for (int i = 0; i < XG_SIM_MOST_CALL_OPERANDS; i++)
    if (call->operands[i].extent > 0 && !xg_sim_is_device_address(call->operands[i].address))
      return true;
  return false;
}

static xg_sim_prediction predict_host_copy(const xg_device_parameters *device, double bytes) {
  double floor = bytes / device->host_bandwidth;
  return (xg_sim_prediction){.seconds = 1e-9 * (device->launch_time + device->host_latency + floor),
                             .floor_seconds = 1e-9 * floor,
                             .bound = "host"};
}

xg_sim_prediction xg_sim_predict_call(const xg_device_parameters *device, xg_sim_l2 *l2,
                                      xg_sim_call call) {
  bool copies = call.kind == XG_SIM_COPY_CALL;
  if (copies && reaches_host(&call)) return predict_host_copy(device, call.operands[0].extent);
  xg_sim_memory_traffic traffic =
      xg_sim_visit_l2(l2, device, call.operands, XG_SIM_MOST_CALL_OPERANDS);
  if (call.kind == XG_SIM_FACTORIZATION_CALL)
    return predict_factorization(device, &call, xg_sim_memory_time(device, traffic));
  double passes = call.kind == XG_SIM_TRANSFORM_CALL ? call.depth : 1, read = 0, written = 0;
  for (int i = 0; i < XG_SIM_MOST_CALL_OPERANDS; i++) {
    read += passes * call.operands[i].read_bytes;
    written += passes * call.operands[i].written_bytes;
  }
  double memory = passes * xg_sim_memory_time(device, traffic);
  double cache = read / device->l2_read_bandwidth + written / device->l2_write_bandwidth;
  double bytes = fmax(memory, cache) / (copies ? 1 : device->library_memory_share);
  double arithmetic = copies ? 0 : call.operations / arithmetic_rate(device, &call);
  double serial = serial_time(device, &call, arithmetic);
  double least = copies ? device->launch_time : passes * device->library_time;
  double time = least + cbrt(pow(fmax(arithmetic, serial), 3) + pow(bytes, 3));
  double floor = fmax(arithmetic, fmax(memory, cache));
  const char *bound = floor == arithmetic ? (call.uses_tensor_cores ? "tensor" : "fma")
                      : floor == memory   ? "memory"
                                          : "L2";
  return (xg_sim_prediction){.seconds = 1e-9 * time,
                             .floor_seconds = 1e-9 * floor,
                             .bound = 2 * least > time ? "launch"
                                      : serial > floor ? "latency"
                                                       : bound,
                             .device_share = floor / time,
                             .extra_launches = call.kind == XG_SIM_PRODUCT_CALL &&
                                               call.element_bytes > 2 && serial > floor,
                             .memory_bytes = passes * (traffic.read_bytes + traffic.written_bytes),
                             .l2_bytes = read + written};
}
