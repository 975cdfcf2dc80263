// Amounts are chosen so that each timed graph takes from 50 us to a few ms on an H200.
#include "streams/calibration/probes.h"

#include <math.h>

#include "core/base/data_sheets.h"
#include "streams/calibration/kernels.h"
#include "streams/calibration/library.h"

enum {
  WARP_THREADS = 32,
  SECTOR_BYTES = 32,
  BLOCKS_PER_MULTIPROCESSOR = 512,  // So many waves that the last does not matter.
  TRIPS = 2,
  LOOP_INSTRUCTIONS = 3,  // The count, its test and the branch.
  WARM_UP_LAUNCHES = 64,  // With all their trials, a third of a second.
  CHAIN_LAUNCHES = 50,
  CLUSTER_BLOCKS = 8,
  BARRIERS = 128,
  CHASED_LOADS = 512,
  CHASED_L2_BYTES = 64 << 10,
  EMPTY_BLOCKS = 100000,
  SLICE_PROBE_BYTES = 256,
  SCATTERING_STRIDE = 0x1e3779b1,  // Odd, and puts each lane in a line of its own.
};
// For a difference that noise has made negative, since a parameter is positive.
static const double least_difference = 1e-3;

typedef struct {
  xg_stopwatch watch;
  const xg_hardware *hardware;
  xg_device_parameters *found;
} prober;

// What is repeated.

static xg_status chain_launches(xg_stopwatch *watch, xg_probe_launch launch, int64_t launches) {
  for (int64_t i = 0; i < launches; i++) {
    xg_probe_launch next = launch;
    next.attributes.dependent &= i > 0;
    XG_TRY(xg_launch_probe(watch, next));
  }
  return XG_OK;
}

static xg_status launch_blocks(xg_stopwatch *watch, xg_probe_launch launch, int64_t blocks) {
  launch.blocks = blocks;
  return xg_launch_probe(watch, launch);
}

static xg_status launch_trips(xg_stopwatch *watch, xg_probe_launch launch, int64_t trips) {
  launch.parameters[1] = (uint64_t)trips;
  return xg_launch_probe(watch, launch);
}

// A launch that streams over so many bytes of the stopwatch's memory, once.
static xg_probe_launch stream_over(const xg_stopwatch *watch, const char *kernel, int64_t bytes) {
  return (xg_probe_launch){.kernel = kernel,
                           .blocks = bytes / XG_PROBE_BLOCK_BYTES,
                           .threads = XG_PROBE_THREADS,
                           .parameters = {watch->memory, (uint64_t)bytes - 1}};
}

static xg_status chase(xg_stopwatch *watch, xg_probe_launch launch, int64_t loads) {
  launch.parameters[2] = (uint64_t)loads;
  return xg_launch_probe(watch, launch);
}

// Every replay chases the same lines, so the other half of the memory first drives them out of L2.
static xg_status chase_cold(xg_stopwatch *watch, xg_probe_launch launch, int64_t loads) {
  xg_probe_launch flush = stream_over(watch, "read", watch->memory_bytes / 2);
  flush.parameters[0] += (uint64_t)watch->memory_bytes / 2;
  XG_TRY(xg_launch_probe(watch, flush));
  return chase(watch, launch, loads);
}

// Arithmetic.

static xg_probe_launch arithmetic_launch(const prober *self, const char *kernel) {
  return (xg_probe_launch){
      .kernel = kernel,
      .blocks = (int64_t)self->hardware->multiprocessors * BLOCKS_PER_MULTIPROCESSOR,
      .threads = XG_PROBE_THREADS,
      .parameters = {self->watch.memory, TRIPS}};
}

static xg_status randomize_memory(xg_stopwatch *watch) {
  return xg_launch_probe(watch, stream_over(watch, "write", watch->memory_bytes));
}

// An idle GPU runs at a fraction of its clock.
static xg_status warm_up(prober *self) {
  xg_stopwatch *watch = &self->watch;
  XG_TRY(randomize_memory(watch));
  return xg_time_unit(watch, chain_launches, arithmetic_launch(self, "fma"), WARM_UP_LAUNCHES,
                      &(double){0});
}

// For how many threads a multiprocessor runs the kernel's instruction in a cycle. Cycles are those
// of the driver's nominal clock, so a GPU that throttles appears to have fewer lanes.
static xg_status count_lanes(prober *self, const char *kernel, double *out_lanes) {
  double trip = 0;
  XG_TRY(xg_time_unit(&self->watch, launch_trips, arithmetic_launch(self, kernel), TRIPS, &trip));
  *out_lanes = (double)BLOCKS_PER_MULTIPROCESSOR * XG_PROBE_THREADS * XG_PROBE_TRIP_INSTRUCTIONS /
               (trip * self->found->frequency);
  return XG_OK;
}

static xg_status probe_arithmetic(prober *self) {
  xg_device_parameters *found = self->found;
  int architecture = self->hardware->architecture;
  double fma = 0, shuffle = 0, mma = 0;
  XG_TRY(count_lanes(self, "fma", &fma));
  XG_TRY(count_lanes(self, "logic", &found->logic_lanes));
  XG_TRY(count_lanes(self, "special", &found->special_lanes));
  XG_TRY(count_lanes(self, "double", &found->double_lanes));
  XG_TRY(count_lanes(self, "shuffle", &shuffle));
  XG_TRY(count_lanes(self, "mma", &mma));
  // Where each of the four schedulers has a whole warp of lanes, issuing is what holds them back.
  if (xg_nearest_data_sheet(architecture)->fma_lanes < 4 * WARP_THREADS)
    found->fma_lanes = fma;
  else
    found->issue_rate =
        fma / WARP_THREADS * (1 + (double)LOOP_INSTRUCTIONS / XG_PROBE_TRIP_INSTRUCTIONS);
  found->l1_passes = shuffle / WARP_THREADS;
  found->mma_operations = mma / WARP_THREADS * xg_probe_mma_operations(architecture);
  return XG_OK;
}

// Memory.

// What surely stays in L2, although a large one keeps copies in each of its halves.
static int64_t cached_bytes(const prober *self) {
  return xg_max(xg_ceil_power_of_two(self->hardware->cache_bytes / 4 + 1) / 2,
                XG_PROBE_BLOCK_BYTES);
}

// A unit is a launch that moves as many bytes as the memory has, however small its mask.
static xg_status measure_bandwidth(prober *self, xg_probe_launch launch, double *out_bandwidth) {
  double time = 0;
  launch.blocks = self->watch.memory_bytes / XG_PROBE_BLOCK_BYTES;
  XG_TRY(xg_time_unit(&self->watch, chain_launches, launch, 1, &time));
  *out_bandwidth = (double)self->watch.memory_bytes / time;
  return XG_OK;
}

static xg_status probe_bandwidths(prober *self) {
  xg_device_parameters *found = self->found;
  const xg_stopwatch *watch = &self->watch;
  int64_t cached = cached_bytes(self), half = watch->memory_bytes / 2;
  XG_TRY(measure_bandwidth(self, stream_over(watch, "read", cached), &found->l2_read_bandwidth));
  XG_TRY(measure_bandwidth(self, stream_over(watch, "write", cached), &found->l2_write_bandwidth));
  XG_TRY(measure_bandwidth(self, stream_over(watch, "read", 2 * half), &found->memory_bandwidth));
  xg_probe_launch copy = stream_over(watch, "copy", half);
  copy.parameters[2] = (uint64_t)half;
  double copying = 0;
  XG_TRY(measure_bandwidth(self, copy, &copying));
  found->turnaround_share = fmax(found->memory_bandwidth / copying - 1, least_difference);
  return XG_OK;
}

static xg_status probe_latencies(prober *self) {
  xg_stopwatch *watch = &self->watch;
  xg_probe_launch launch = {"chase", 1, 1, {watch->memory, CHASED_L2_BYTES - 1}, {0}};
  XG_TRY(xg_time_unit(watch, chase, launch, CHASED_LOADS, &self->found->l2_latency));
  launch.parameters[1] = (uint64_t)watch->memory_bytes / 2 - 1;
  return xg_time_unit(watch, chase_cold, launch, CHASED_LOADS, &self->found->memory_latency);
}

// What one thread's update takes, among those of so many blocks.
static xg_status time_update(prober *self, int64_t bytes, uint64_t stride, int64_t blocks,
                             double *out_nanoseconds) {
  xg_probe_launch launch = stream_over(&self->watch, "atomic", bytes);
  launch.parameters[2] = stride;
  XG_TRY(xg_time_unit(&self->watch, launch_blocks, launch, blocks, out_nanoseconds));
  *out_nanoseconds /= XG_PROBE_THREADS;
  return XG_OK;
}

static xg_status probe_atomics(prober *self) {
  xg_device_parameters *found = self->found;
  int64_t blocks = (int64_t)self->hardware->multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
  double spread = 0, neighbouring = 0;
  XG_TRY(time_update(self, cached_bytes(self), SCATTERING_STRIDE, blocks, &spread));
  XG_TRY(time_update(self, SLICE_PROBE_BYTES, 1, blocks / 8, &neighbouring));
  XG_TRY(time_update(self, sizeof(float), 0, blocks / 32, &found->atomic_sector_time));
  found->atomic_rate = 1 / spread;
  found->atomic_slice_time = neighbouring * SECTOR_BYTES / sizeof(float);
  return XG_OK;
}

// Launches.

static xg_status time_link(prober *self, const char *kernel, int64_t blocks,
                           xg_launch_attributes attributes, double *out_nanoseconds) {
  xg_probe_launch launch = {kernel, blocks, XG_PROBE_THREADS, {self->watch.memory}, attributes};
  return xg_time_unit(&self->watch, chain_launches, launch, CHAIN_LAUNCHES, out_nanoseconds);
}

// For what a driver may refuse, as under MPS or on a partition. The difference then stays zero.
static xg_status note_difference(prober *self, xg_status timing, const double *more,
                                 const double *less, double *out_difference) {
  bool refused = false;
  XG_TRY(xg_catch_refusal(self->watch.scope, timing, &refused));
  if (!refused) *out_difference = fmax(*more - *less, least_difference);
  return XG_OK;
}

static xg_status probe_chains(prober *self) {
  xg_device_parameters *found = self->found;
  const xg_launch_attributes plain = {0}, dependent = {.dependent = true},
                             cooperative = {.cooperative = true};
  int64_t all = self->hardware->multiprocessors;
  double link = 0, empty = 0, other = 0;
  XG_TRY(time_link(self, "increment", 1, plain, &link));
  XG_TRY(time_link(self, "nothing", all, plain, &empty));
  found->launch_time = fmax(link - found->l2_latency, link / 2);  // A link waits for its load too.
  if (self->hardware->architecture >= 90)
    XG_TRY(note_difference(self, time_link(self, "increment", 1, dependent, &other), &link, &other,
                           &found->dependent_launch_saving));
  XG_TRY(note_difference(self, time_link(self, "nothing", all, cooperative, &other), &other, &empty,
                         &found->cooperative_launch_time));
  return note_difference(self, xg_time_loop_trip(&self->watch, &other), &other, &link,
                         &found->condition_time);
}

static xg_status probe_block_rate(prober *self) {
  xg_probe_launch empty = {.kernel = "nothing", .threads = WARP_THREADS};
  double block = 0;
  XG_TRY(xg_time_unit(&self->watch, launch_blocks, empty, EMPTY_BLOCKS, &block));
  self->found->block_rate = 1 / block;
  return XG_OK;
}

static xg_status probe_cluster_barrier(prober *self) {
  if (self->hardware->architecture < 90) return XG_OK;
  xg_probe_launch launch = {"block_barrier", CLUSTER_BLOCKS, WARP_THREADS, {0}, {0}};
  double block = 0, cluster = 0;
  XG_TRY(xg_time_unit(&self->watch, launch_trips, launch, BARRIERS, &block));
  launch.kernel = "cluster_barrier";
  launch.attributes.cluster_blocks = CLUSTER_BLOCKS;
  return note_difference(self, xg_time_unit(&self->watch, launch_trips, launch, BARRIERS, &cluster),
                         &cluster, &block, &self->found->cluster_barrier_time);
}

// The atomics have left sums in memory, which as f16 may be infinite.
static xg_status probe_library(prober *self) {
  XG_TRY(randomize_memory(&self->watch));
  return xg_probe_library_rate(&self->watch, &self->found->library_16_bit_rate);
}

static xg_status read_size(xg_scope *scope, xg_device_parameters *found) {
  const xg_hardware *hardware = &scope->executor->hardware;
  const struct {
    CUdevice_attribute attribute;
    double *parameter, scale;
  } queries[] = {
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, &found->frequency, 1e-6},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, &found->memory_frequency, 1e-6},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, &found->memory_bus_bits, 1},
  };
  for (int i = 0; i < XG_LENGTH(queries); i++) {
    int value = 0;
    XG_TRY(XG_CUDA(scope, cuDeviceGetAttribute, &value, queries[i].attribute,
                   scope->executor->device));
    *queries[i].parameter = value * queries[i].scale;
  }
  if (found->frequency <= 0)
    found->frequency = xg_nearest_data_sheet(hardware->architecture)->core_megahertz * 1e-3;
  found->compute_capability = hardware->architecture;
  found->multiprocessors = hardware->multiprocessors;
  found->l2_bytes = (double)hardware->cache_bytes;
  found->memory_bytes = (double)hardware->memory_bytes;
  return XG_OK;
}

static xg_status probe(xg_scope *scope, xg_device_parameters *found) {
  static xg_status (*const probes[])(prober *) = {
      warm_up,      probe_arithmetic, probe_bandwidths,      probe_latencies, probe_atomics,
      probe_chains, probe_block_rate, probe_cluster_barrier, probe_library};
  XG_TRY(read_size(scope, found));
  prober self = {.hardware = &scope->executor->hardware, .found = found};
  xg_status status = xg_stopwatch_open(scope, &self.watch);
  for (int i = 0; !status && i < XG_LENGTH(probes); i++) status = probes[i](&self);
  xg_stopwatch_close(&self.watch);
  return status;
}

static xg_status check_device(const xg_executor *executor) {
  const xg_hardware *hardware = &executor->hardware;
  if (!xg_nearest_data_sheet(hardware->architecture))
    return xg_unsupported("the %s is an sm_%d, and calibrating needs sm_75 or later",
                          hardware->name, hardware->architecture);
  if (hardware->platform != XG_PLATFORM_SIMULATOR) return XG_OK;
  if (!*hardware->modelled_name)
    return xg_fail(XG_CAUSE_DEVICE,
                   "calibrating needs a GPU: nothing can be timed on the simulator unless "
                   "XLA_GPU_SIM_MODEL names one for its clock to predict");
  if (xg_executor_is_sampled(executor)) return XG_OK;
  return xg_invalid("calibrating would take the simulator hours; set XLA_GPU_SIM_SAMPLE=4");
}

xg_status xg_probe_device(xg_executor *executor, xg_device_parameters *out_found) {
  *out_found = (xg_device_parameters){0};
  XG_TRY(check_device(executor));
  XG_RETURN_IN_SCOPE(executor, scope, probe(&scope, out_found));
}
