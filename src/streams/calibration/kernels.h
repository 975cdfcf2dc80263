// The probes' kernels, as PTX for the driver to compile. Each takes three 64-bit parameters.
// None depends on what memory holds, and each stays within the bytes that its parameters name.
#ifndef XG_STREAMS_CALIBRATION_KERNELS_H
#define XG_STREAMS_CALIBRATION_KERNELS_H

#include "core/base/text.h"

enum {
  XG_PROBE_THREADS = 256,
  XG_PROBE_BLOCK_BYTES = 32 << 10,  // That a block of `read`, `write` or `copy` moves.
  XG_PROBE_TRIP_INSTRUCTIONS = 128,
};

// The operations of the `mma` kernel's instruction, over a warp.
static inline int xg_probe_mma_operations(int architecture) {
  return 2 * 16 * 8 * (architecture >= 80 ? 16 : 8);
}

// A mask is a power of two less one, and confines a kernel to so many bytes.
//
//   nothing
//   increment  (floats)                    adds one to a float for each thread
//   read       (memory, mask)              keeps nothing in L1
//   write      (memory, mask)
//   copy       (memory, mask, distance)    half of a block's bytes are read, and written so far on
//   chase      (memory, mask, loads)       each load waits for the last, and reads another line
//   atomic     (memory, mask, stride)      thread i adds to the float at i * stride
//   block_barrier, cluster_barrier
//              (nothing, trips)            one barrier in each trip. From sm_90 on.
//   fma, logic, special, double, shuffle, mma
//              (word, trips)               eight independent chains of one instruction
void xg_print_probe_kernels(xg_text *ptx, int architecture);

// A module of its own, since a driver that has no conditional nodes cannot link it.
//   count_trip (counter, trips, handle)    keeps a WHILE node going for so many trips
void xg_print_loop_probe_kernel(xg_text *ptx, int architecture);

#endif
