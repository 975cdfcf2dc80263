// What NVIDIA's data sheets and architecture guides say of some GPUs. The compiler's cost tables,
// the simulator's devices and its clock's models all derive from these rows.
#ifndef XG_CORE_BASE_DATA_SHEETS_H
#define XG_CORE_BASE_DATA_SHEETS_H

#include "core/base/macros.h"

// The first row of an architecture is the device that stands for it. The columns are the fields of
// xg_data_sheet. Where a GPU comes in several forms, this is the SXM one.
// clang-format off
#define XG_DATA_SHEETS(X)                                                                                         \
  /*                                             one multiprocessor           device           memory         */  \
  /* model     name               sm   driver  threads    KiB      lanes    count  MHz tensor L2  GiB  MHz   bits host */ \
  X("t4",      "T4",              75,  0,     1024, 16, 64,  96,  64,  2,  40,  1590, 65,   4,   16,  5001,  256,  13) \
  X("a100",    "A100",            80,  0,     2048, 32, 164, 192, 64,  32, 108, 1410, 312,  40,  80,  1593,  5120, 25) \
  X("a10",     "A10",             86,  0,     1536, 16, 100, 128, 128, 2,  72,  1695, 125,  6,   24,  6251,  384,  25) \
  X("orin",    "Jetson AGX Orin", 87,  0,     1536, 16, 164, 192, 128, 2,  16,  1300, 42,   4,   64,  3200,  256,  0)  \
  X("l40s",    "L40S",            89,  0,     1536, 24, 100, 128, 128, 2,  142, 2520, 362,  96,  48,  9001,  384,  25) \
  X("l4",      "L4",              89,  0,     1536, 24, 100, 128, 128, 2,  58,  2040, 121,  48,  24,  6251,  192,  25) \
  X("rtx4090", "RTX 4090",        89,  0,     1536, 24, 100, 128, 128, 2,  128, 2520, 165,  72,  24,  10501, 384,  25) \
  X("h100",    "H100",            90,  0,     2048, 32, 228, 256, 128, 64, 132, 1980, 989,  50,  80,  2619,  5120, 50) \
  X("b200",    "B200",            100, 12080, 2048, 32, 228, 256, 128, 64, 148, 1965, 2250, 126, 180, 3996,  7680, 50) \
  X("b300",    "B300",            103, 12090, 2048, 32, 228, 256, 128, 2,  148, 2032, 2250, 126, 270, 3996,  7680, 100) \
  X("thor",    "Jetson Thor",     110, 13000, 1536, 24, 228, 256, 128, 2,  20,  1575, 258,  32,  128, 4266,  256,  0)  \
  X("rtx5090", "RTX 5090",        120, 12080, 1536, 24, 100, 128, 128, 2,  170, 2407, 209,  96,  32,  14001, 512,  50) \
  X("gb10",    "GB10",            121, 12090, 1536, 24, 100, 128, 128, 2,  48,  2520, 125,  24,  128, 4266,  256,  0)
// clang-format on

typedef struct {
  const char *model;  // As XLA_GPU_SIM_MODEL spells it.
  const char *name;
  int compute_capability;
  int first_driver;  // That knows the architecture, if that is later than CUDA 12.4.
  // Of one multiprocessor.
  int resident_threads, resident_blocks;
  int shared_kilobytes, l1_kilobytes;  // The second includes the first.
  int fma_lanes, double_lanes;
  // Of the device.
  int multiprocessors, core_megahertz;
  int tensor_teraflops;  // Of dense 16-bit products with f32 sums.
  int level_2_megabytes, memory_gigabytes;
  int memory_megahertz, memory_bus_bits;
  int host_gigabytes_per_second;  // What its PCIe carries in practice. Zero if memory is shared.
} xg_data_sheet;

// A bus makes two transfers in each cycle.
#define XG_MEMORY_BYTES_PER_SECOND(megahertz, bus_bits) (2e6 * (megahertz) * (bus_bits) / 8)

// What the system takes of shared memory in every block.
static inline int xg_reserved_shared_bytes(int compute_capability) {
  return compute_capability >= 80 ? 1024 : 0;
}

// Each of these returns NULL if there is none.
const xg_data_sheet *xg_data_sheet_at(int index);
const xg_data_sheet *xg_find_data_sheet(int compute_capability);
// That of the newest architecture whose code such a GPU runs.
const xg_data_sheet *xg_nearest_data_sheet(int compute_capability);

#endif
