#include "gpu/cost/table.h"

#include "core/base/data_sheets.h"
#include "core/base/map.h"

enum { KIB = 1 << 10, MIB = 1 << 20, DEFAULT_STREAM_LIMIT = 8 };

#define AS_INITIALIZER(name, scaling, value) .name = (value),
#define COSTS(memory, instructions, tensor) \
  { XG_COSTS(AS_INITIALIZER, memory, instructions, tensor) }

#define AS_COSTS(model, name, architecture, driver, threads, blocks, shared, l1, fma_lanes, \
                 double_lanes, multiprocessors, megahertz, teraflops, l2, memory,           \
                 memory_megahertz, bus_bits, host)                                          \
  COSTS(XG_MEMORY_BYTES_PER_SECOND(memory_megahertz, bus_bits),                             \
        1e6 * (megahertz) * (multiprocessors) * (fma_lanes), 1e12 * (teraflops)),
static const xg_cost_table tables[] = {XG_DATA_SHEETS(AS_COSTS)};  // One for each data sheet.

// A data sheet's figures only steer choices, except for the shared-memory limit.
xg_status xg_target_describe(int architecture, xg_target *out_target) {
  const xg_data_sheet *sheet = xg_find_data_sheet(architecture);
  if (!sheet)
    return xg_unsupported(
        "sm_%d is not a supported architecture; choose sm_75, sm_80, sm_86, sm_87, sm_89, sm_90, "
        "sm_100, sm_103, sm_110, sm_120 or sm_121",
        architecture);
  *out_target = (xg_target){
      .architecture = architecture,
      .model = sheet->name,
      .multiprocessors = sheet->multiprocessors,
      .threads_per_multiprocessor = sheet->resident_threads,
      .shared_bytes_per_block =
          (int64_t)sheet->shared_kilobytes * KIB - xg_reserved_shared_bytes(architecture),
      .cache_bytes = (int64_t)sheet->level_2_megabytes * MIB,
      .costs = &tables[sheet - xg_data_sheet_at(0)],
      .stream_limit = DEFAULT_STREAM_LIMIT,
  };
  return XG_OK;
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
