#include "gpu/target/target.h"

enum { KIB = 1 << 10, MIB = 1 << 20, DEFAULT_STREAM_LIMIT = 8 };

// From NVIDIA's data sheets. They only steer choices, except for the shared-memory limit.
static const struct {
  int architecture;
  const char *model;
  int multiprocessors, threads, shared_kib, cache_mib;
  double gigabytes_per_second, tera_instructions, tensor_teraflops;
} devices[] = {
    {75, "T4", 40, 1024, 64, 4, 320, 4.05, 65},
    {80, "A100", 108, 2048, 163, 40, 2039, 9.75, 312},
    {86, "A10", 72, 1536, 99, 6, 600, 15.6, 125},
    {87, "Jetson AGX Orin", 16, 1536, 163, 4, 205, 2.66, 42},
    {89, "L40S", 142, 1536, 99, 96, 864, 45.8, 362},
    {90, "H100", 132, 2048, 227, 50, 3352, 33.5, 989},
    {100, "B200", 148, 2048, 227, 126, 7700, 37.5, 2250},
    {103, "B300", 148, 2048, 227, 126, 7700, 37.5, 2250},
    {110, "Jetson Thor", 20, 1536, 227, 32, 273, 4.0, 258},
    {120, "RTX 5090", 170, 1536, 99, 96, 1792, 52.4, 209},
    {121, "GB10", 48, 1536, 99, 24, 273, 15.5, 125},
};

xg_status xg_target_describe(int architecture, xg_target *out_target) {
  for (int i = 0; i < XG_LENGTH(devices); i++) {
    if (devices[i].architecture != architecture) continue;
    *out_target = (xg_target){
        .architecture = architecture,
        .model = devices[i].model,
        .multiprocessors = devices[i].multiprocessors,
        .threads_per_multiprocessor = devices[i].threads,
        .shared_bytes_per_block = (int64_t)devices[i].shared_kib * KIB,
        .cache_bytes = (int64_t)devices[i].cache_mib * MIB,
        .bytes_per_second = devices[i].gigabytes_per_second * 1e9,
        .operations_per_second = devices[i].tera_instructions * 1e12,
        .tensor_operations_per_second = devices[i].tensor_teraflops * 1e12,
        .launch_seconds = 2e-6,
        .stream_limit = DEFAULT_STREAM_LIMIT,
    };
    return XG_OK;
  }
  return xg_unsupported(
      "sm_%d is not a supported architecture; choose sm_75, sm_80, sm_86, sm_87, sm_89, sm_90, "
      "sm_100, sm_103, sm_110, sm_120 or sm_121",
      architecture);
}
