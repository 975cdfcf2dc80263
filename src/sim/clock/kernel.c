// A kernel takes as long as the multiprocessor that gets the most blocks. Its blocks are drawn from
// the profile's, and of a long queue of them only a few waves are run.
#include "sim/clock/kernel.h"

#include <math.h>
#include <string.h>

#include "sim/clock/multiprocessor.h"

enum {
  SECTORS_IN_LINE = XG_SIM_LINE_BYTES / XG_SIM_SECTOR_BYTES,
  SLICE_BYTES = 512,  // Neighbouring bytes that one slice of L2 serves.
  LEAST_BLOCKS_IN_ROUND = 4,
};
// A resource that is busy for this share of the time is said to bound it.
static const double bounding_share = 0.6;

typedef xg_sim_route route_set[XG_SIM_GLOBAL_KINDS];

xg_sim_visit *xg_sim_list_visits(xg_arena *arena, const xg_sim_profile *profile,
                                 const void *parameters) {
  xg_sim_visit *visits = XG_NEW_ARRAY(arena, xg_sim_visit, profile->buffer_count);
  for (int i = 0; i < profile->buffer_count; i++) {
    const xg_sim_buffer_profile *buffer = &profile->buffers[i];
    const double *bytes = buffer->distinct_bytes;
    visits[i] = (xg_sim_visit){
        .address = buffer->buffer.address,
        .extent = buffer->extent,
        .user = profile->code_address,
        .read_bytes = fmax(bytes[XG_SIM_GLOBAL_READ], bytes[XG_SIM_GLOBAL_UPDATE]),
        .written_bytes = fmax(bytes[XG_SIM_GLOBAL_WRITE], bytes[XG_SIM_GLOBAL_UPDATE])};
    int word = buffer->buffer.parameter_word;
    if (word >= 0)
      memcpy(&visits[i].address, (const char *)parameters + word * sizeof(uint64_t),
             sizeof(uint64_t));
  }
  return visits;
}

// Routes.

static xg_sim_route route_to_l2(const xg_device_parameters *device, double bandwidth,
                                double share) {
  double link = device->link_bytes * device->frequency, line = XG_SIM_LINE_BYTES / bandwidth;
  double request = fmin(1 / device->l2_request_rate, line);
  return (xg_sim_route){
      .per_sector = {[XG_SIM_LINK_QUEUE] = share * XG_SIM_SECTOR_BYTES / link,
                     [XG_SIM_L2_QUEUE] = share * (line - request) / SECTORS_IN_LINE},
      .per_line = {[XG_SIM_L2_QUEUE] = share * request},
      .latency = device->l2_latency};
}

static double count_waves(const xg_device_parameters *device, xg_sim_occupancy occupancy) {
  return (double)occupancy.blocks / device->multiprocessors / occupancy.resident_blocks;
}

// Of a buffer's reads, the share that is left if each L1 keeps a small buffer for later blocks.
// One that barely fits still serves the blocks that read it side by side.
static double share_past_l1(const xg_device_parameters *device, xg_sim_occupancy occupancy,
                            const xg_sim_buffer_profile *buffer) {
  double bytes = buffer->distinct_bytes[XG_SIM_GLOBAL_READ];
  double l1_bytes = device->l1_bytes - (double)occupancy.resident_blocks * occupancy.shared_bytes;
  if (buffer->buffer.is_copied_in || bytes == 0 || bytes > l1_bytes ||
      buffer->l2_bytes[XG_SIM_GLOBAL_WRITE] > 0)
    return 1;
  if (2 * bytes > l1_bytes) return buffer->is_read_by_all ? 1.0 / occupancy.resident_blocks : 1;
  return fmin(bytes * device->multiprocessors / buffer->l2_bytes[XG_SIM_GLOBAL_READ], 1);
}

// Of a buffer's requests, the share that the given bytes make up.
static double share_of_reads(const xg_sim_buffer_profile *buffer, double bytes) {
  return fmin(bytes / fmax(buffer->l2_bytes[XG_SIM_GLOBAL_READ], 1), 1);
}

// All of a wave's blocks wait for a line that one of them is fetching, from L2 or from memory.
static double read_latency(const xg_device_parameters *device, xg_sim_occupancy occupancy,
                           const xg_sim_buffer_profile *buffer, double past_l1,
                           double missed_share) {
  double first_wave = fmin(1 / count_waves(device, occupancy), 1);
  double from_l2 = fmax(past_l1, first_wave);
  double from_memory =
      missed_share * share_of_reads(buffer, fmax(buffer->distinct_bytes[XG_SIM_GLOBAL_READ],
                                                 first_wave * buffer->first_read_bytes));
  return from_l2 * device->l2_latency + from_memory * (device->memory_latency - device->l2_latency);
}

// Updates of one slice take turns, and those of one sector or word take longer.
static double atomics_time(const xg_device_parameters *device, xg_sim_occupancy occupancy,
                           const xg_sim_buffer_profile *buffer) {
  double updates = buffer->l2_bytes[XG_SIM_GLOBAL_UPDATE] / XG_SIM_SECTOR_BYTES;
  double span = fmax(buffer->update_span, sizeof(uint32_t));
  double each = fmax(1 / device->atomic_rate, device->atomic_slice_time / ceil(span / SLICE_BYTES));
  each = fmax(each, device->atomic_sector_time / ceil(span / XG_SIM_SECTOR_BYTES));
  double words = span / sizeof(uint32_t), swaps_of_word = buffer->swaps / words;
  double threads =
      fmin(buffer->updating_blocks, device->multiprocessors * occupancy.resident_blocks) *
      occupancy.warps * XG_SIM_LANES;
  double rivals = fmin(swaps_of_word, threads / words);
  return fmax(updates * each, swaps_of_word * (device->l2_latency + rivals * device->swap_time));
}

static double per_sector(double time, double l2_bytes) {
  return l2_bytes > 0 ? time * XG_SIM_SECTOR_BYTES / l2_bytes : 0;
}

// Bulk copies wait in no place of L1's, and neighbours that want one line at once share a read.
static void share_copies(const xg_device_parameters *device, double first_share,
                         xg_sim_route *read) {
  double share = fmax(first_share, 1 / device->copy_sharers);
  read->per_sector[XG_SIM_L2_QUEUE] *= share;
  read->per_line[XG_SIM_L2_QUEUE] *= share;
  read->per_line[XG_SIM_MISS_QUEUE] = 0;
}

// `memory_time` is what the buffer's misses cost.
static void find_routes(const xg_device_parameters *device, xg_sim_occupancy occupancy,
                        const xg_sim_buffer_profile *buffer, const xg_sim_visit *visit,
                        double memory_time, route_set routes) {
  const double *l2_bytes = buffer->l2_bytes;
  double past_l1 = share_past_l1(device, occupancy, buffer);
  double first_share = share_of_reads(buffer, buffer->distinct_bytes[XG_SIM_GLOBAL_READ]);
  xg_sim_route *read = &routes[XG_SIM_GLOBAL_READ], *update = &routes[XG_SIM_GLOBAL_UPDATE];
  *read = route_to_l2(device, device->l2_read_bandwidth, past_l1);
  read->latency = read_latency(device, occupancy, buffer, past_l1, visit->missed_share);
  double line_latency = device->l2_latency + first_share * visit->missed_share *
                                                 (device->memory_latency - device->l2_latency);
  read->per_line[XG_SIM_MISS_QUEUE] = past_l1 * line_latency / device->lines_in_flight;
  if (buffer->buffer.is_copied_in) share_copies(device, first_share, read);
  if (!xg_sim_is_device_address(visit->address)) read->latency = device->host_latency;
  routes[XG_SIM_GLOBAL_WRITE] = route_to_l2(device, device->l2_write_bandwidth, 1);
  *update = route_to_l2(device, device->l2_read_bandwidth, 1);
  update->per_sector[XG_SIM_ATOMICS_QUEUE] =
      per_sector(atomics_time(device, occupancy, buffer), l2_bytes[XG_SIM_GLOBAL_UPDATE]);
  if (buffer->buffer.is_copied_out) memory_time /= device->copy_memory_share;
  double distinct = 0;
  for (int kind = 0; kind < XG_SIM_GLOBAL_KINDS; kind++) distinct += buffer->distinct_bytes[kind];
  for (int kind = 0; kind < XG_SIM_GLOBAL_KINDS && distinct > 0; kind++) {
    double sector =
        per_sector(memory_time * buffer->distinct_bytes[kind] / distinct, l2_bytes[kind]);
    double fixed_share = fmin(device->memory_request_share, 1);
    routes[kind].per_sector[XG_SIM_MEMORY_QUEUE] = (1 - fixed_share) * sector;
    routes[kind].per_line[XG_SIM_MEMORY_QUEUE] = fixed_share * SECTORS_IN_LINE * sector;
  }
}

static route_set *list_routes(xg_arena *arena, const xg_device_parameters *device,
                              const xg_sim_profile *profile, const xg_sim_visit *visits,
                              xg_sim_memory_traffic traffic) {
  route_set *routes = XG_NEW_ARRAY(arena, route_set, profile->buffer_count);
  double missed = 0, time = xg_sim_memory_time(device, traffic);
  for (int i = 0; i < profile->buffer_count; i++)
    missed += visits[i].missed_share * (visits[i].read_bytes + visits[i].written_bytes);
  for (int i = 0; i < profile->buffer_count; i++) {
    double own = visits[i].missed_share * (visits[i].read_bytes + visits[i].written_bytes);
    find_routes(device, profile->occupancy, &profile->buffers[i], &visits[i],
                time * own / fmax(missed, 1), routes[i]);
  }
  return routes;
}

// Blocks.

typedef struct {
  double queues[XG_SIM_QUEUE_COUNT];
} demand;

static demand measure_demand(const xg_sim_surroundings *around, const xg_sim_block_profile *block) {
  demand total = {0};
  for (int i = 0; i < around->profile->occupancy.warps; i++) {
    const xg_sim_warp_schedule *warp = &block->warps[i];
    const xg_sim_segment *last = &warp->segments[warp->segment_count - 1];
    for (uint32_t j = 0; j < last->first_transfer + last->transfer_count; j++) {
      const xg_sim_transfer *transfer = &warp->transfers[j];
      for (int queue = 0; queue < XG_SIM_QUEUE_COUNT; queue++)
        total.queues[queue] +=
            xg_sim_queue_time(&around->routes[transfer->buffer][transfer->kind], transfer, queue);
    }
  }
  return total;
}

static int longest_block(const xg_sim_profile *profile, int first, int end) {
  int longest = first;
  for (int i = first; i < end; i++)
    if (profile->blocks[i].length > profile->blocks[longest].length) longest = i;
  return longest;
}

static int compare_places(const void *left, const void *right) {
  const xg_sim_block_profile *x = *(const xg_sim_block_profile *const *)left;
  const xg_sim_block_profile *y = *(const xg_sim_block_profile *const *)right;
  return (x > y) - (x < y);
}

static int compare_lengths(const void *left, const void *right) {
  double x = (*(const xg_sim_block_profile *const *)left)->length;
  double y = (*(const xg_sim_block_profile *const *)right)->length;
  return x == y ? compare_places(left, right) : (x > y) - (x < y);
}

// Blocks go to whichever multiprocessor is free, so each gets a fair mix of long and short ones.
// Picking by place instead could follow a period of the grid.
static void choose_ordinary_blocks(xg_arena *arena, const xg_sim_profile *profile,
                                   const xg_sim_block_profile **chosen, int count,
                                   bool includes_longest) {
  int ordinary = profile->ordinary_count, next = 0;
  const xg_sim_block_profile **sorted = XG_NEW_ARRAY(arena, const xg_sim_block_profile *, ordinary);
  double total = 0, passed = 0;
  for (int i = 0; i < ordinary; i++) {
    sorted[i] = &profile->blocks[i];
    total += sorted[i]->weight;
  }
  qsort((void *)sorted, (size_t)ordinary, sizeof(xg_sim_block_profile *), compare_lengths);
  for (int i = 0; i < count; i++) {
    while (next + 1 < ordinary && passed + sorted[next]->weight < (i + 0.5) / count * total)
      passed += sorted[next++]->weight;
    chosen[i] = sorted[next];
  }
  if (includes_longest) chosen[count - 1] = sorted[ordinary - 1];
  qsort((void *)chosen, (size_t)count, sizeof(xg_sim_block_profile *), compare_places);
}

// The last block finishes for others, if any does.
static void add_finishing_blocks(const xg_sim_profile *profile, const xg_sim_block_profile **chosen,
                                 int count) {
  int ordinary = profile->ordinary_count;
  if (ordinary == profile->block_count) return;
  const xg_sim_block_profile *finisher =
      &profile->blocks[longest_block(profile, ordinary, profile->block_count)];
  int period =
      (int)fmin((double)profile->occupancy.blocks / fmax(finisher->weight, 1) + 0.5, count);
  for (int i = count - 1; i >= 0; i -= period)
    if (finisher->length > chosen[i]->length) chosen[i] = finisher;
}

typedef struct {
  xg_arena arena;
  xg_sim_surroundings around;
  demand *demands, total;  // By block of the profile, and over the grid.
  double blocks;           // That the multiprocessor gets.
} predictor;

// A multiprocessor's share of a common queue is its share of the work for it.
static double run_blocks(predictor *self, int count) {
  const xg_sim_profile *profile = self->around.profile;
  const xg_sim_block_profile **chosen =
      XG_NEW_ARRAY(&self->arena, const xg_sim_block_profile *, count);
  choose_ordinary_blocks(&self->arena, profile, chosen, count, count == self->blocks);
  add_finishing_blocks(profile, chosen, count);
  self->around.slowdowns[XG_SIM_LINK_QUEUE] = self->around.slowdowns[XG_SIM_MISS_QUEUE] = 1;
  for (int queue = XG_SIM_L2_QUEUE; queue < XG_SIM_QUEUE_COUNT; queue++) {
    double own = 0;
    for (int i = 0; i < count; i++) own += self->demands[chosen[i] - profile->blocks].queues[queue];
    own *= self->blocks / count;
    self->around.slowdowns[queue] = own > 0 ? fmax(self->total.queues[queue] / own, 1) : 1;
  }
  return xg_sim_run_multiprocessor(&self->around, chosen, count);
}

// Two short runs, which end on the same partial wave, give the time that each further wave adds.
static double run_grid(predictor *self) {
  int resident = self->around.profile->occupancy.resident_blocks;
  int round = (int)xg_round_up(
      xg_max(self->around.profile->ordinary_count / 2, LEAST_BLOCKS_IN_ROUND), resident);
  int fewer = round + (int)fmod(self->blocks, resident), more = fewer + 2 * round;
  if (self->blocks <= fewer + more) return run_blocks(self, (int)self->blocks);
  double shorter = run_blocks(self, fewer), longer = run_blocks(self, more);
  const xg_sim_profile *profile = self->around.profile;
  double longest = profile->blocks[longest_block(profile, 0, profile->block_count)].length;
  return fmax(longer + fmax(longer - shorter, 0) * (self->blocks - more) / (more - fewer),
              longest / self->around.device->frequency);
}

// Explaining.

static void consider(xg_sim_prediction *prediction, const char *bound, double nanoseconds) {
  if (nanoseconds * 1e-9 <= prediction->floor_seconds) return;
  prediction->floor_seconds = nanoseconds * 1e-9;
  prediction->bound = bound;
}

static void find_floor(const predictor *self, xg_sim_prediction *prediction) {
  static const char *const pipe_names[XG_SIM_PIPE_COUNT] = {"issue", "fma",    "logic", "special",
                                                            "f64",   "tensor", "L1"};
  static const char *const queue_names[XG_SIM_QUEUE_COUNT] = {"L2", "L1", "L2", "memory",
                                                              "atomics"};
  const xg_device_parameters *device = self->around.device;
  const xg_sim_profile *profile = self->around.profile;
  for (int pipe = 0; pipe < XG_SIM_PIPE_COUNT; pipe++) {
    double units = device->multiprocessors * (pipe == XG_SIM_L1_PIPE ? 1 : XG_SIM_QUARTERS);
    consider(prediction, pipe_names[pipe], profile->cycles[pipe] / units / device->frequency);
  }
  for (int queue = 0; queue < XG_SIM_QUEUE_COUNT; queue++)
    consider(prediction, queue_names[queue],
             self->total.queues[queue] / (queue < XG_SIM_L2_QUEUE ? device->multiprocessors : 1));
  consider(prediction, "blocks", (double)profile->occupancy.blocks / device->block_rate);
}

static void explain(const predictor *self, xg_sim_prediction *prediction) {
  const xg_device_parameters *device = self->around.device;
  xg_sim_occupancy occupancy = self->around.profile->occupancy;
  double waves = count_waves(device, occupancy), launch = device->launch_time * 1e-9;
  double busy_share = prediction->floor_seconds / prediction->seconds;
  prediction->device_share = fmin(fmax(busy_share, waves), 1) * (1 - launch / prediction->seconds);
  if (busy_share >= bounding_share) return;
  // The share of the multiprocessors' time that an uneven or partial last wave leaves them work.
  double filled = waves > 1 ? waves / ceil(waves)
                            : (double)occupancy.blocks / device->multiprocessors / self->blocks;
  prediction->bound =
      launch >= prediction->seconds / 2 ? "launch"
      : filled <= bounding_share && (waves > 1 || busy_share >= bounding_share * filled)
          ? "tail"
          : "latency";
}

xg_sim_prediction xg_sim_predict_kernel(const xg_device_parameters *device,
                                        const xg_sim_profile *profile, const xg_sim_visit *visits,
                                        xg_sim_memory_traffic traffic) {
  xg_sim_occupancy occupancy = profile->occupancy;
  predictor self = {.blocks = ceil((double)occupancy.blocks / device->multiprocessors)};
  self.around = (xg_sim_surroundings){
      .straggling_share = count_waves(device, occupancy) > 1 ? device->straggling_share : 0,
      .device = device,
      .profile = profile,
      .routes = (const route_set *)list_routes(&self.arena, device, profile, visits, traffic),
      .block_interval = (double)occupancy.blocks / self.blocks / device->block_rate};
  self.demands = XG_NEW_ARRAY(&self.arena, demand, profile->block_count);
  for (int i = 0; i < profile->block_count; i++) {
    self.demands[i] = measure_demand(&self.around, &profile->blocks[i]);
    for (int queue = 0; queue < XG_SIM_QUEUE_COUNT; queue++)
      self.total.queues[queue] += profile->blocks[i].weight * self.demands[i].queues[queue];
  }
  xg_sim_prediction prediction = {.instructions = profile->instructions,
                                  .memory_bytes = traffic.read_bytes + traffic.written_bytes,
                                  .registers = occupancy.registers,
                                  .resident_blocks = occupancy.resident_blocks};
  for (int i = 0; i < profile->buffer_count; i++) {
    const double *bytes = profile->buffers[i].l2_bytes;
    prediction.l2_bytes +=
        bytes[XG_SIM_GLOBAL_READ] * share_past_l1(device, occupancy, &profile->buffers[i]) +
        bytes[XG_SIM_GLOBAL_WRITE] + bytes[XG_SIM_GLOBAL_UPDATE];
  }
  find_floor(&self, &prediction);
  prediction.seconds =
      device->launch_time * 1e-9 + fmax(run_grid(&self) * 1e-9, prediction.floor_seconds);
  explain(&self, &prediction);
  xg_arena_release(&self.arena);
  return prediction;
}
