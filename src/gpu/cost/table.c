#include "gpu/cost/table.h"

#include "core/base/map.h"

enum { KIB = 1 << 10, MIB = 1 << 20, DEFAULT_STREAM_LIMIT = 8 };

#define AS_INITIALIZER(name, scaling, value) .name = (value),
#define COSTS(memory, instructions, tensor) \
  { XG_COSTS(AS_INITIALIZER, memory, instructions, tensor) }

// From NVIDIA's data sheets. They only steer choices, except for the shared-memory limit.
static const struct {
  int architecture;
  const char *model;
  int multiprocessors, threads, shared_kib, cache_mib;
  xg_cost_table costs;
} devices[] = {
    {75, "T4", 40, 1024, 64, 4, COSTS(320e9, 4.05e12, 65e12)},
    {80, "A100", 108, 2048, 163, 40, COSTS(2039e9, 9.75e12, 312e12)},
    {86, "A10", 72, 1536, 99, 6, COSTS(600e9, 15.6e12, 125e12)},
    {87, "Jetson AGX Orin", 16, 1536, 163, 4, COSTS(205e9, 2.66e12, 42e12)},
    {89, "L40S", 142, 1536, 99, 96, COSTS(864e9, 45.8e12, 362e12)},
    {90, "H100", 132, 2048, 227, 50, COSTS(3352e9, 33.5e12, 989e12)},
    {100, "B200", 148, 2048, 227, 126, COSTS(7700e9, 37.5e12, 2250e12)},
    {103, "B300", 148, 2048, 227, 126, COSTS(7700e9, 37.5e12, 2250e12)},
    {110, "Jetson Thor", 20, 1536, 227, 32, COSTS(273e9, 4.0e12, 258e12)},
    {120, "RTX 5090", 170, 1536, 99, 96, COSTS(1792e9, 52.4e12, 209e12)},
    {121, "GB10", 48, 1536, 99, 24, COSTS(273e9, 15.5e12, 125e12)},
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
        .costs = &devices[i].costs,
        .stream_limit = DEFAULT_STREAM_LIMIT,
    };
    return XG_OK;
  }
  return xg_unsupported(
      "sm_%d is not a supported architecture; choose sm_75, sm_80, sm_86, sm_87, sm_89, sm_90, "
      "sm_100, sm_103, sm_110, sm_120 or sm_121",
      architecture);
}

void xg_resize_target(xg_arena *arena, xg_target *target, int multiprocessors,
                      double bytes_per_second, int64_t cache_bytes) {
  assert(multiprocessors > 0 && bytes_per_second > 0);
  const double factors[] = {
      [XG_SCALES_NOT] = 1,
      [XG_SCALES_WITH_MEMORY] = bytes_per_second / target->costs->bytes_per_second,
      [XG_SCALES_WITH_MULTIPROCESSORS] = (double)multiprocessors / target->multiprocessors};
  xg_cost_table *costs = XG_COPY_ARRAY(arena, target->costs, 1);
#define AS_SCALING(name, scaling, value) costs->name *= factors[XG_SCALES_##scaling];
  XG_COSTS(AS_SCALING, , , )
  target->costs = costs;
  target->multiprocessors = multiprocessors;
  target->cache_bytes = cache_bytes;
}

uint64_t xg_hash_device(const xg_target *target) {
  int64_t sizes[] = {target->multiprocessors, target->cache_bytes};
  return xg_hash_combine(xg_hash_bytes(sizes, sizeof sizes),
                         xg_hash_bytes(target->costs, sizeof *target->costs));
}
