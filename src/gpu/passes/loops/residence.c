// Whether a loop can stay on chip shows only once its parts are fused, so that is tried on a copy:
// first cut into tiles for many blocks, and then whole for one.
#include "gpu/fusion/fusion.h"
#include "gpu/kernels/analysis/family.h"
#include "gpu/passes/loops/loops.h"
#include "gpu/passes/loops/tiling.h"
#include "gpu/passes/passes.h"

enum {
  LARGEST_COMPUTED_ARRAY = 1 << 14,  // Elements. Even as bytes, more do not fit shared memory.
  // A multiprocessor's shared memory over its share of memory's rate: 250 and 30 GB/s on an H100.
  SHARED_MEMORY_GAIN = 8,
};

// A cheap test, which spares most loops the trial.
static bool is_promising(const xg_computation *part, int64_t largest_array) {
  XG_EACH(instruction, part) {
    if (!xg_is_computed_in_full(instruction)) continue;
    if (!xg_is_fusible(instruction)) return false;
    if (xg_is_array(instruction->shape) && xg_element_count(instruction->shape) > largest_array)
      return false;
  }
  return part->instructions.count <= XG_MAX_RESIDENT_INSTRUCTIONS;
}

static bool fuse_a_copy(xg_computation **part, const xg_target *target) {
  if (!*part) return true;
  if (!is_promising(*part, LARGEST_COMPUTED_ARRAY)) return false;
  *part = xg_computation_clone((*part)->module, *part);
  xg_status status = xg_fuse_computation(*part, target);
  bool is_fused = status == XG_OK;
  xg_status_free(status);  // Fusing the original will report it.
  return is_fused;
}

// One multiprocessor, on which spreading work over more blocks gains nothing.
static const xg_target *share_of(xg_arena *arena, const xg_target *target) {
  xg_target *share = XG_COPY_ARRAY(arena, target, 1);
  double bytes_per_second = target->costs->bytes_per_second / target->multiprocessors;
  xg_resize_target(arena, share, 1, SHARED_MEMORY_GAIN * bytes_per_second, target->cache_bytes);
  return share;
}

static const xg_resident_config *try_to_configure(xg_tiled_loop tiled, const xg_target *target) {
  tiled.share = share_of(xg_arena_of(tiled.body), target);
  if (!fuse_a_copy(&tiled.condition, tiled.share) || !fuse_a_copy(&tiled.body, tiled.share))
    return NULL;
  return xg_configure_resident_loop(xg_arena_of(tiled.body), target, tiled);
}

static const xg_resident_config *configure_loop(const xg_instruction *loop,
                                                const xg_target *target) {
  if (!is_promising(loop->called[0], INT64_MAX) || !is_promising(loop->called[1], INT64_MAX))
    return NULL;
  xg_tiled_loop tiled;
  const xg_resident_config *config =
      xg_cut_loop_into_tiles(loop, target, &tiled) ? try_to_configure(tiled, target) : NULL;
  if (config) return config;
  return try_to_configure(
      (xg_tiled_loop){.condition = loop->attributes.number < 0 ? loop->called[0] : NULL,
                      .body = loop->called[1],
                      .trip_count = loop->attributes.number,
                      .whole_state = loop->shape},
      target);
}

static xg_instruction *make_resident(xg_computation *computation, xg_instruction *loop,
                                     void *target) {
  if (loop->opcode != XG_OPCODE_WHILE || loop->shape->tuple_count == 0) return NULL;
  const xg_resident_config *config = configure_loop(loop, target);
  if (!config) return NULL;
  xg_fusion_attributes attributes = {.family = XG_RESIDENT_LOOP, .config = &config->base};
  xg_instruction_vector state = {loop->operands[0]->operands, loop->shape->tuple_count, 0};
  return xg_build_loop_hero(computation, loop, state, attributes);
}

xg_status xg_make_loops_resident(xg_module *module, void *target) {
  xg_rewrite_control_computations(module, make_resident, target);
  return XG_OK;
}
