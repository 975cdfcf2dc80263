#include "sim/clock/clock.h"

#include <math.h>
#include <string.h>

#include "sim/clock/asynchronous.h"
#include "sim/clock/kernel.h"
#include "sim/clock/sampling.h"

// Launches whose shares of misses agree to one part in so many get the same prediction.
enum { SHARE_STEPS = 64 };

typedef struct {
  xg_sim_counters counters;
  xg_sim_profile profile;
  xg_map predictions;  // By what L2 held.
} known_launch;

// Everything about a launch but where its pointers point.
static void **find_launch(xg_arena *scratch, xg_sim_launch_history *history,
                          const xg_sim_memory *memory, const xg_sim_launch *launch) {
  const uint32_t *grid = launch->grid, *block = launch->block,
                 *cluster = launch->attributes.cluster;
  const uint64_t shape[] = {(uintptr_t)launch->kernel,    grid[0],    grid[1],    grid[2],
                            launch->dynamic_shared_bytes, block[0],   block[1],   block[2],
                            launch->sampled_blocks,       cluster[0], cluster[1], cluster[2]};
  size_t bytes = launch->kernel->parameter_bytes;
  uint64_t *key = xg_arena_allocate(scratch, sizeof shape + bytes), *words = key + XG_LENGTH(shape);
  memcpy(key, shape, sizeof shape);
  memcpy(words, launch->parameters, bytes);
  xg_sim_range allocation;
  for (size_t i = 0; i < bytes / sizeof *words; i++)
    if (xg_sim_find_allocation(memory, words[i], &allocation)) words[i] = UINT64_MAX;
  return xg_map_slot(&history->arena, &history->launches, key, sizeof shape + bytes);
}

static xg_sim_prediction predict(xg_arena *arena, xg_arena *scratch, xg_sim_clock *clock,
                                 known_launch *known, const void *parameters) {
  int count = known->profile.buffer_count;
  xg_sim_visit *visits = xg_sim_list_visits(scratch, &known->profile, parameters);
  xg_sim_memory_traffic traffic = xg_sim_visit_l2(&clock->l2, &clock->device, visits, count);
  uint8_t *key = XG_NEW_ARRAY(scratch, uint8_t, count + 1);
  for (int i = 0; i < count; i++) key[i] = (uint8_t)lround(visits[i].missed_share * SHARE_STEPS);
  key[count] = (uint8_t)lround(SHARE_STEPS * traffic.written_bytes /
                               fmax(traffic.read_bytes + traffic.written_bytes, 1));
  void **slot = xg_map_slot(arena, &known->predictions, key, (size_t)count + 1);
  if (!*slot) {
    xg_sim_prediction made =
        xg_sim_predict_kernel(&clock->device, &known->profile, visits, traffic);
    if (known->profile.wgmma_cycles > 0) {
      xg_device_parameters slowed =
          xg_sim_throttle(&clock->device, known->profile.wgmma_cycles, made.seconds);
      made = xg_sim_predict_kernel(&slowed, &known->profile, visits, traffic);
    }
    *slot = xg_arena_copy(arena, &made, sizeof made);
  }
  return *(const xg_sim_prediction *)*slot;
}

static double attribute_seconds(const xg_device_parameters *device,
                                xg_sim_launch_attributes attributes) {
  double saving = fmin(device->dependent_launch_saving, device->launch_time);
  return 1e-9 * (attributes.is_cooperative * device->cooperative_launch_time -
                 attributes.is_dependent * saving);
}

bool xg_sim_run_timed(xg_arena *scratch, xg_sim_clock *clock, xg_sim_launch_history *history,
                      xg_sim_memory *memory, const xg_sim_launch *launch,
                      xg_sim_occupancy occupancy, xg_sim_launch_outcome *out_outcome,
                      xg_sim_fault *out_fault) {
  *out_outcome = (xg_sim_launch_outcome){0};
  // A launch that runs whole computes real values, which may steer later ones.
  bool is_kept = !xg_sim_runs_whole(launch, occupancy);
  xg_arena *arena = is_kept ? &history->arena : scratch;
  void **slot = is_kept ? find_launch(scratch, history, memory, launch) : NULL;
  known_launch *known = slot ? *slot : NULL;
  if (!known) {
    known = XG_NEW(arena, known_launch);
    xg_sim_trace trace = {.occupancy = occupancy};
    if (!xg_sim_run_traced(scratch, &clock->device, memory, launch, &trace, &known->counters,
                           &out_outcome->footprint, out_fault))
      return false;
    known->profile = xg_sim_create_profile(arena, &clock->device, &trace);
    if (slot) *slot = known;
  }
  out_outcome->counters = known->counters;
  out_outcome->prediction = predict(arena, scratch, clock, known, launch->parameters);
  out_outcome->prediction.seconds += attribute_seconds(&clock->device, launch->attributes);
  return true;
}
