// How fast a GPU is, in one table. The simulator's clock takes every figure from it.
//
// The values here are an H200's. Each says where it came from: "data sheet" is NVIDIA's, "probe" a
// kernel that measured that one thing, "published" a paper's microbenchmark, "assumed" a usual
// figure that nothing here checks, and "fit" the value with which the clock best matches measured
// kernels (docs/clock.md).
#ifndef XG_CORE_BASE_DEVICE_PARAMETERS_H
#define XG_CORE_BASE_DEVICE_PARAMETERS_H

#include "core/base/status.h"
#include "core/base/text.h"

// clang-format off
#define XG_DEVICE_PARAMETERS(X) /* name, value, unit, source */ \
  X(compute_capability,      90,    "",       "data sheet") \
  X(multiprocessors,         132,   "",       "data sheet") \
  X(frequency,               1.98,  "GHz",    "data sheet") \
  X(l2_bytes,                62914560, "B",   "data sheet") \
  X(memory_bytes,            150e9, "B",      "data sheet") \
  X(memory_frequency,        3.201, "GHz",    "data sheet") \
  X(memory_bus_bits,         6016,  "bits",   "data sheet") \
  /* What one multiprocessor does in a cycle. */ \
  X(issue_rate,              3.6,   "warps",  "probe: fma") \
  X(warp_issue_cycles,       1.6,   "cycles", "fit: the mean between one warp's instructions") \
  X(fma_lanes,               128,   "lanes",  "data sheet") \
  X(logic_lanes,             64,    "lanes",  "probe: funnel shift") \
  X(special_lanes,           16,    "lanes",  "probe: ex2") \
  X(double_lanes,            64,    "lanes",  "probe: f64 fma") \
  X(mma_operations,          2141,  "16-bit", "probe: mma.sync") \
  X(mma_issue_cycles,        7.6,   "cycles", "fit: for which an mma keeps other instructions from issuing") \
  X(l1_passes,               1,     "128 B",  "probe: shuffle") \
  X(link_bytes,              64,    "B",      "assumed: between L1 and L2") \
  X(lines_in_flight,         198,   "lines",  "fit: that L1 can be waiting for") \
  /* Until an instruction's result can be used. */ \
  X(arithmetic_latency,      4.5,   "cycles", "assumed") \
  X(special_latency,         18,    "cycles", "assumed") \
  X(mma_latency,             33,    "cycles", "assumed") \
  X(l1_latency,              30,    "cycles", "assumed: shared memory too") \
  X(branch_latency,          32,    "cycles", "fit") \
  X(barrier_latency,         56,    "cycles", "fit") \
  X(l2_latency,              147,   "ns",     "probe: pointer chase") \
  X(memory_latency,          362,   "ns",     "probe: pointer chase") \
  X(loaded_latency,          395,   "ns",     "fit: that a read waits in queues as L2 or memory nears its peak") \
  X(host_latency,            1200,  "ns",     "assumed: PCIe") \
  X(fence_latency,           500,   "ns",     "fit") \
  X(poll_latency,            525,   "ns",     "fit: until another block's flag is seen") \
  /* How well work overlaps. */ \
  X(straggling_share,        0.85,  "",       "fit: how far the slowest neighbour lags behind a block") \
  X(interference,            0.21,  "",       "fit: how much longer a pipe takes that others keep busy") \
  X(drift_share,             0.02,  "",       "fit: of the time run, how far multiprocessors drift apart") \
  X(load_register_share,     0.43,  "",       "fit: of a thread's registers, the part for loads in flight") \
  X(store_backlog,           179,   "ns",     "fit: how far stores may run ahead of memory") \
  /* Caches and memory. */ \
  X(l1_bytes,                262144,"B",      "data sheet: shared memory included") \
  X(l2_kept_bytes,           17e6,  "B",      "fit: all is still in L2 after so much other data") \
  X(l2_lost_bytes,           57e6,  "B",      "fit: and none after so much") \
  X(l2_read_bandwidth,       8400,  "GB/s",   "probe: stream") \
  X(l2_write_bandwidth,      4670,  "GB/s",   "probe: stream") \
  X(l2_request_rate,         229,   "1/ns",   "fit: requests for a line, however few its sectors") \
  X(memory_bandwidth,        4640,  "GB/s",   "probe: stream") \
  X(turnaround_share,        0.1,   "",       "probe: the time that equal reads and writes add") \
  X(memory_request_share,    0.28,  "",       "fit: of a line's time, what even one sector takes") \
  X(host_bandwidth,          50,    "GB/s",   "data sheet: PCIe 5") \
  /* Atomics, for each sector that a warp updates. */ \
  X(atomic_rate,             105,   "1/ns",   "probe: spread over L2") \
  X(atomic_slice_time,       0.62,  "ns",     "probe: within 512 bytes") \
  X(atomic_sector_time,      1.7,   "ns",     "probe: on one address") \
  X(swap_time,               21,    "ns",     "fit: that each rival adds to a compare-and-swap") \
  /* wgmma, bulk copies and clusters. */ \
  X(wgmma_operations,        3800,  "16-bit", "fit: the data sheet has 4,096") \
  X(power_throttle,          0.15,  "",       "fit: of the frequency, the part lost while wgmma is always busy") \
  X(wgmma_latency,           60,    "cycles", "fit: from its last operation until a wait returns") \
  X(copy_release_time,       190,   "ns",     "fit: from a store's last byte until its source is free") \
  X(copy_memory_share,       0.72,  "",       "fit: of memory's bandwidth, the part that stored boxes reach") \
  X(im2col_row_cycles,       4,     "cycles", "fit: for up to 128 bytes of a pixel, where other rows take one") \
  X(copy_sharers,            2,     "SMs",    "fit: that one read of L2 serves, if they copy the same line") \
  X(cluster_latency,         180,   "cycles", "assumed: another block's shared memory") \
  X(cluster_barrier_time,    200,   "ns",     "probe: beyond a block's barrier") \
  /* Launches. */ \
  X(launch_time,             818,   "ns",     "fit: from one kernel's last store to the next one's start") \
  X(dependent_launch_saving, 220,   "ns",     "probe: chain") \
  X(cooperative_launch_time, 390,   "ns",     "probe: chain, beyond a plain launch") \
  X(dispatch_time,           950,   "ns",     "fit: between launches on several streams") \
  X(condition_time,          3400,  "ns",     "probe: a WHILE node's trip, less its kernel") \
  X(block_rate,              1.64,  "1/ns",   "probe: empty blocks") \
  X(block_turnover,          470,   "ns",     "fit: from a block's end to the start of its successor") \
  /* Between devices, in each direction. No measurement has checked any of these. */ \
  X(peer_bandwidth,          450,   "GB/s",   "data sheet: NVLink 4") \
  X(network_bandwidth,       50,    "GB/s",   "data sheet: one 400 Gb/s adapter for each GPU") \
  X(payload_share,           0.8,   "",       "assumed: of either, the part that carries data") \
  X(peer_latency,            1000,  "ns",     "assumed: from one device of a ring to the next") \
  X(network_latency,         5000,  "ns",     "assumed: the same between hosts") \
  X(collective_time,         5000,  "ns",     "assumed: of the least call of NCCL") \
  X(collective_multiprocessors, 16, "",       "assumed: that NCCL's kernel occupies") \
  /* cuBLAS and cuFFT. */ \
  X(library_time,            3100,  "ns",     "fit: of the least call") \
  X(library_memory_share,    0.9,   "",       "fit: of memory's bandwidth") \
  X(library_16_bit_rate,     800e3, "1/ns",   "probe: a large product") \
  X(library_f32_rate,        50e3,  "1/ns",   "data sheet: three quarters of the peak") \
  X(library_f64_rate,        50e3,  "1/ns",   "data sheet: three quarters of the peak") \
  X(library_stage_time,      75,    "ns",     "fit: 128 bytes of a contraction, up to 16-bit types") \
  X(library_wide_stage_time, 300,   "ns",     "fit: the same for wider types") \
  X(library_split_time,      3300,  "ns",     "fit: what splitting a contraction adds") \
  X(library_split_share,     0.35,  "",       "fit: of the rate, with a split contraction") \
  X(solver_share,            0.7,   "",       "fit, H100: of a product's rate, in a factorization") \
  X(solver_filling_columns,  3000,  "",       "fit, H100: so many leave no room for another") \
  X(cholesky_column_time,    300,   "ns",     "fit, H100: one column of cuSOLVER's potrf") \
  X(lu_column_time,          2100,  "ns",     "fit, H100: the same of getrf") \
  X(qr_column_time,          4000,  "ns",     "fit, H100: the same of geqrf") \
  X(q_column_time,           800,   "ns",     "fit, H100: the same of orgqr") \
  X(eigh_column_time,        11e3,  "ns",     "fit, H100: the same of syevd") \
  X(svd_column_time,         85e3,  "ns",     "fit, H100: the same of gesvd") \
  X(solve_row_time,          340,   "ns",     "fit: one row of a triangular solve") \
  X(solve_matrix_time,       0.33,  "ns",     "fit: one matrix of a batch")
// clang-format on

#define XG_AS_DEVICE_PARAMETER(name, ...) double name;
typedef struct {
  char name[64];
  XG_DEVICE_PARAMETERS(XG_AS_DEVICE_PARAMETER)
} xg_device_parameters;

extern const xg_device_parameters xg_h200_parameters;

// Summed over the multiprocessors.
static inline double xg_cycles_per_second(const xg_device_parameters *device) {
  return device->multiprocessors * device->frequency * 1e9;
}
double xg_peak_bytes_per_second(const xg_device_parameters *device);

// A file's lines are "name value", and perhaps a unit. '#' starts a comment. In these two, what is
// not in the file is zero. An error names the path and the line.
xg_status xg_device_parameters_read(const char *path, xg_device_parameters *out_given);
void xg_device_parameters_print(xg_text *text, const xg_device_parameters *given);

// `model` is "h200", the name of a data sheet, or the path of a file, which device_models.h
// completes.
xg_status xg_device_parameters_load(const char *model, xg_device_parameters *out_parameters);
bool xg_is_built_in_model(const char *model);

#endif
