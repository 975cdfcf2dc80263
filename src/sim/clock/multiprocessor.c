// A discrete-event simulation. The warp whose time is earliest runs its next segment. Pipes and
// queues serve in the order of arrival, so each is only the time at which it will be free.
#include "sim/clock/multiprocessor.h"

#include <math.h>

#include "sim/clock/asynchronous.h"

enum {
  BATCHES_IN_FLIGHT = 32,  // An older one has certainly arrived.
  LONGEST_TURN = 256,      // In cycles. A longer segment is run in pieces, between other warps'.
  MOST_PIECES = 64,
};

typedef struct warp warp;

typedef struct {
  int arrivals;
  double time;
  warp *waiting;
} meeting;

typedef struct {
  const xg_sim_block_profile *profile;
  warp *warps;
  meeting *meetings;
  int live_warps;
  double end;
} block;

struct warp {
  const xg_sim_warp_schedule *schedule;
  block *block;
  warp *next_waiting;
  double waiting_since, wake_cycles;
  int quarter, segment, piece;
  uint32_t last_batch;
  double batch_times[BATCHES_IN_FLIGHT], stores_time;
  xg_sim_pending_work pending;
  double last_poll;  // Or when it started.
};

typedef struct {
  double time;
  warp *warp;
} turn;

typedef struct {
  const xg_sim_surroundings *surroundings;
  const xg_device_parameters *device;
  double cycle;   // In nanoseconds.
  double rivals;  // Of the warps in a quarter, the share that any one of them does not make up.
  const xg_sim_block_profile *const *blocks;
  int block_count, started_blocks;
  double last_start, end;
  turn *turns;  // A heap.
  int turn_count;
  double pipes[XG_SIM_QUARTERS][XG_SIM_PIPE_COUNT], pipe_loads[XG_SIM_QUARTERS][XG_SIM_PIPE_COUNT];
  double queues[XG_SIM_QUEUE_COUNT], busy[XG_SIM_QUEUE_COUNT];
  double copy_engine;
} multiprocessor;

static double later(double left, double right) { return left > right ? left : right; }

static void push_turn(multiprocessor *self, turn added) {
  int at = self->turn_count++;
  for (; at > 0 && self->turns[(at - 1) / 2].time > added.time; at = (at - 1) / 2)
    self->turns[at] = self->turns[(at - 1) / 2];
  self->turns[at] = added;
}

static turn pop_turn(multiprocessor *self) {
  turn first = self->turns[0], moved = self->turns[--self->turn_count];
  int at = 0;
  for (int child; (child = 2 * at + 1) < self->turn_count; at = child) {
    child += child + 1 < self->turn_count && self->turns[child + 1].time < self->turns[child].time;
    if (self->turns[child].time >= moved.time) break;
    self->turns[at] = self->turns[child];
  }
  self->turns[at] = moved;
  return first;
}

static void start_block(multiprocessor *self, block *slot, double time) {
  int warps = self->surroundings->profile->occupancy.warps;
  if (self->started_blocks)
    time = later(time, self->last_start + self->surroundings->block_interval);
  self->last_start = time;
  slot->profile = self->blocks[self->started_blocks++];
  slot->live_warps = warps;
  for (uint32_t i = 0; i < slot->profile->meetings; i++) slot->meetings[i] = (meeting){0};
  for (int i = 0; i < warps; i++) {
    warp *started = &slot->warps[i];
    started->schedule = &slot->profile->warps[i];
    started->segment = started->piece = 0;
    started->last_batch = 0;
    started->pending = (xg_sim_pending_work){0};
    started->last_poll = time;
    started->batch_times[0] = started->stores_time = 0;
    push_turn(self, (turn){time, started});
  }
}

// Gives a warp its next turn, once the loads that it needs are there, or else retires it.
static void resume(multiprocessor *self, warp *resumed, double time) {
  if (resumed->segment < resumed->schedule->segment_count) {
    uint32_t batch = resumed->schedule->segments[resumed->segment].awaited_batch;
    if (batch && resumed->last_batch - batch < BATCHES_IN_FLIGHT)
      time = later(time, resumed->batch_times[batch % BATCHES_IN_FLIGHT]);
    push_turn(self, (turn){time, resumed});
    return;
  }
  block *slot = resumed->block;
  slot->end = later(slot->end, time);
  self->end = later(self->end, time);
  if (--slot->live_warps > 0 || self->started_blocks == self->block_count) return;
  start_block(self, slot, slot->end + self->device->block_turnover);
}

// Returns when the work is done.
static double use_pipes(multiprocessor *self, const warp *worker, const xg_sim_segment *segment,
                        double share, double time) {
  double scale = share * self->cycle, start = time, end = time, crowding = 0;
  for (int pipe = 0; pipe < XG_SIM_PIPE_COUNT; pipe++) {
    if (segment->cycles[pipe] == 0) continue;
    int quarter = pipe == XG_SIM_L1_PIPE ? 0 : worker->quarter;
    double *free_at = &self->pipes[quarter][pipe], use = scale * segment->cycles[pipe];
    crowding += use * self->pipe_loads[quarter][pipe];
    self->pipe_loads[quarter][pipe] += use;
    start = later(start, *free_at);
    *free_at = later(*free_at, time) + use;
    end = later(end, *free_at);
  }
  double alone = scale * segment->cycles_alone;
  alone += self->device->interference * self->rivals * crowding / later(end, self->cycle);
  return later(end, start + alone);
}

// Returns when the queues have served it. Multiprocessors drift apart, so one that has left a
// common queue idle may briefly take more than its share.
static double use_queues(multiprocessor *self, const xg_sim_route *route,
                         const xg_sim_transfer *transfer, double share, double time) {
  double end = time;
  for (int queue = 0; queue < XG_SIM_QUEUE_COUNT; queue++) {
    double service =
        share * xg_sim_queue_time(route, transfer, queue) * self->surroundings->slowdowns[queue];
    if (service == 0) continue;
    double credit = queue < XG_SIM_L2_QUEUE ? 0 : self->device->drift_share * time;
    self->queues[queue] = later(self->queues[queue], time - credit) + service;
    self->busy[queue] += service;
    end = later(end, self->queues[queue]);
  }
  return end;
}

static double loaded_latency(const multiprocessor *self, const xg_sim_route *route, double time) {
  double busy = later(self->busy[XG_SIM_L2_QUEUE], self->busy[XG_SIM_MEMORY_QUEUE]);
  double elapsed = later(busy, time + self->device->memory_latency);
  return route->latency + self->device->loaded_latency * busy / elapsed;
}

// The blocks of a cooperative launch are taken to meet at one counter, where they take turns. The
// first of those pass while the others' additions are still on their way.
static double contention(const multiprocessor *self) {
  xg_sim_occupancy occupancy = self->surroundings->profile->occupancy;
  double turns = self->device->atomic_sector_time * (double)occupancy.blocks;
  return occupancy.is_cooperative ? later(turns - self->device->l2_latency, 0) : 0;
}

// For work that ran from `start` to `end`. Returns when the warp can go on.
static double start_transfers(multiprocessor *self, warp *worker, const xg_sim_segment *segment,
                              double share, double start, double end) {
  double arrival = end + self->device->l1_latency * self->cycle, resumption = end;
  for (uint32_t i = 0; i < segment->transfer_count; i++) {
    const xg_sim_transfer *transfer = &worker->schedule->transfers[segment->first_transfer + i];
    const xg_sim_route *route = &self->surroundings->routes[transfer->buffer][transfer->kind];
    double served = later(use_queues(self, route, transfer, share, start), end);
    if (segment->started_batch) {
      if (transfer->waits_for_l2)
        arrival = later(arrival,
                        later(served + route->latency, end + loaded_latency(self, route, start)));
    } else {
      worker->stores_time = later(worker->stores_time, served);
      resumption = later(resumption, served - self->device->store_backlog);
    }
  }
  if (segment->polls) {
    arrival += self->device->poll_latency + contention(self) +
               self->surroundings->straggling_share * (end - worker->last_poll);
    worker->last_poll = arrival;
  }
  if (segment->started_batch) {
    arrival = later(arrival, worker->batch_times[worker->last_batch % BATCHES_IN_FLIGHT]);
    worker->last_batch = segment->started_batch;
    worker->batch_times[worker->last_batch % BATCHES_IN_FLIGHT] = arrival;
  }
  return resumption;
}

static void arrive(multiprocessor *self, warp *arriving, const xg_sim_segment *segment,
                   double time) {
  meeting *met = &arriving->block->meetings[segment->meeting];
  double arrival = time;
  if (segment->ending == XG_SIM_ARRIVES_LATE) {
    arrival = later(time, arriving->batch_times[arriving->last_batch % BATCHES_IN_FLIGHT]);
    arrival = segment->unit_cycles > 0 ? arrival + segment->unit_cycles * self->cycle
                                       : later(arrival, arriving->pending.copies.end);
  }
  if (segment->ending != XG_SIM_AWAITS) {
    met->time = later(met->time, arrival);
    met->arrivals++;
  }
  bool waits = segment->ending == XG_SIM_MEETS || segment->ending == XG_SIM_AWAITS;
  if (waits) {
    arriving->waiting_since = time;
    // Looking at an mbarrier is an access to shared memory.
    arriving->wake_cycles =
        segment->ending == XG_SIM_MEETS ? self->device->barrier_latency : self->device->l1_latency;
    arriving->next_waiting = met->waiting;
    met->waiting = arriving;
  }
  bool is_complete = met->arrivals == arriving->block->profile->arrivals[segment->meeting];
  warp *waiting = is_complete ? met->waiting : NULL;
  double last_arrival = met->time;
  if (is_complete) met->waiting = NULL;
  if (!waits) resume(self, arriving, time);
  for (warp *next; waiting; waiting = next) {
    next = waiting->next_waiting;
    resume(self, waiting,
           later(last_arrival + waiting->wake_cycles * self->cycle, waiting->waiting_since));
  }
}

static void copy(multiprocessor *self, warp *worker, const xg_sim_segment *segment, double time) {
  double served = xg_sim_start_copy(self->device, segment, &self->copy_engine, time), latency = 0;
  bool stores = false;
  if (segment->transfer_count) {
    const xg_sim_transfer *transfer = &worker->schedule->transfers[segment->first_transfer];
    const xg_sim_route *route = &self->surroundings->routes[transfer->buffer][transfer->kind];
    stores = transfer->kind != XG_SIM_GLOBAL_READ;
    double loaded_arrival = served + loaded_latency(self, route, served);
    served = use_queues(self, route, transfer, 1, served);
    latency = later(route->latency, loaded_arrival - served);
  }
  xg_sim_end_copy(self->device, &worker->pending, self->copy_engine, served, latency, stores);
  resume(self, worker, time);
}

static void take_turn(multiprocessor *self, warp *worker, double start) {
  const xg_sim_segment *segment = &worker->schedule->segments[worker->segment];
  int pieces = segment->cycles_alone < LONGEST_TURN * MOST_PIECES
                   ? 1 + (int)(segment->cycles_alone * (1.0F / LONGEST_TURN))
                   : MOST_PIECES;
  double share = pieces == 1 ? 1 : 1.0 / pieces;
  double time = use_pipes(self, worker, segment, share, start);
  if (segment->ending != XG_SIM_COPIES)
    time = start_transfers(self, worker, segment, share, start, time);
  if (++worker->piece < pieces) {
    push_turn(self, (turn){time, worker});
    return;
  }
  worker->piece = 0;
  worker->segment++;
  if (segment->ending == XG_SIM_GOES_ON)
    resume(self, worker, time);
  else if (segment->ending == XG_SIM_FENCES)
    resume(self, worker, later(time, worker->stores_time) + self->device->fence_latency);
  else if (segment->ending == XG_SIM_COPIES)
    copy(self, worker, segment, time);
  else if (segment->ending > XG_SIM_COPIES)
    resume(self, worker,
           xg_sim_follow_groups(self->device, segment, &worker->pending,
                                &self->pipes[worker->quarter][XG_SIM_TENSOR_PIPE], time));
  else
    arrive(self, worker, segment, time);
}

double xg_sim_run_multiprocessor(const xg_sim_surroundings *surroundings,
                                 const xg_sim_block_profile *const *blocks, int count) {
  xg_sim_occupancy occupancy = surroundings->profile->occupancy;
  int slots = (int)xg_min(occupancy.resident_blocks, count);
  int64_t meetings = 0;
  for (int i = 0; i < count; i++) meetings = xg_max(meetings, blocks[i]->meetings);
  xg_arena arena = {0};
  multiprocessor self = {
      .surroundings = surroundings,
      .device = surroundings->device,
      .cycle = 1 / surroundings->device->frequency,
      .rivals = later(1 - (double)XG_SIM_QUARTERS / (slots * occupancy.warps), 0),
      .blocks = blocks,
      .block_count = count,
      .turns = XG_NEW_ARRAY(&arena, turn, slots * occupancy.warps + 1)};
  for (int i = 0; i < slots; i++) {
    block *slot = XG_NEW(&arena, block);
    *slot = (block){.warps = XG_NEW_ARRAY(&arena, warp, occupancy.warps),
                    .meetings = XG_NEW_ARRAY(&arena, meeting, meetings)};
    for (int j = 0; j < occupancy.warps; j++)
      slot->warps[j] =
          (warp){.block = slot, .quarter = (i * occupancy.warps + j) % XG_SIM_QUARTERS};
    start_block(&self, slot, 0);
  }
  while (self.turn_count > 0) {
    turn next = pop_turn(&self);
    take_turn(&self, next.warp, next.time);
  }
  xg_arena_release(&arena);
  for (int queue = 0; queue < XG_SIM_QUEUE_COUNT; queue++)
    self.end = later(self.end, self.queues[queue]);
  return self.end;
}
