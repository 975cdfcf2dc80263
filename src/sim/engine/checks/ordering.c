#include "sim/engine/checks/ordering.h"

#include <string.h>

#include "sim/engine/execution/clusters.h"

// Knowledge passes within a block through any scope, but between blocks only through the grid's.
enum { IN_BLOCK, IN_GRID, CHANNELS };

// What a thread would release. It becomes a tree only if a strong write follows, as few do.
typedef struct {
  xg_sim_knowledge known;
  uint32_t time, meeting_time, barrier_time;  // `time` is zero if there is nothing to release.
} snapshot;

typedef struct xg_sim_view {
  xg_sim_knowledge known;               // Apart from what its whole block knows.
  xg_sim_knowledge observed[CHANNELS];  // Through relaxed reads, and so not known before a fence.
  snapshot fenced[CHANNELS];
  xg_sim_knowledge carried;  // What lanes had fenced when it met them.
} view;

// Keys name one thread, one warp or a whole block.
static uint64_t thread_key(uint32_t block, uint32_t thread) {
  return xg_sim_key(XG_SIM_ACCESSES, block, thread);
}

static uint64_t warp_key(uint32_t block, uint32_t thread) {
  return thread_key(block, XG_SIM_MOST_THREADS + thread / XG_SIM_LANES);
}

static uint64_t block_key(uint32_t block) { return thread_key(block, 2 * XG_SIM_MOST_THREADS - 1); }

static uint32_t tick(xg_sim_machine *machine, xg_sim_block *block) {
  if (block->time + 1 == XG_SIM_IN_FLIGHT) machine->checks_races = false;
  return machine->checks_races ? ++block->time : block->time;
}

static view *view_of(xg_sim_warp *warp, uint32_t lane) {
  if (!warp->views) {
    size_t size = XG_SIM_LANES * sizeof(view);
    if (!warp->spare_views) warp->spare_views = xg_sim_take(warp->machine, size);
    warp->views = memset(warp->spare_views, 0, size);
  }
  return &warp->views[lane];
}

static xg_sim_knowledge known_by(const xg_sim_warp *warp, uint32_t lane) {
  return warp->views ? warp->views[lane].known : NULL;
}

static bool tells_of_warp(xg_sim_knowledge knowledge, xg_sim_subject subject,
                          xg_sim_moment moment) {
  uint64_t about = xg_sim_key(subject, 0, 0);
  return xg_sim_known_time(knowledge, about | block_key(moment.block)) > moment.time ||
         xg_sim_known_time(knowledge, about | warp_key(moment.block, moment.thread)) > moment.time;
}

bool xg_sim_tells_of(xg_sim_knowledge knowledge, xg_sim_subject subject, xg_sim_moment moment) {
  return tells_of_warp(knowledge, subject, moment) ||
         xg_sim_known_time(knowledge, xg_sim_key(subject, moment.block, moment.thread)) >
             moment.time;
}

static bool has_learned(const xg_sim_warp *warp, uint32_t lane, xg_sim_subject subject,
                        xg_sim_moment moment) {
  return xg_sim_tells_of(known_by(warp, lane), subject, moment) ||
         xg_sim_tells_of(warp->block->knowledge, subject, moment);
}

bool xg_sim_happens_before(xg_sim_moment earlier, const xg_sim_warp *warp, uint32_t lane) {
  const xg_sim_block *block = warp->block;
  bool in_block = earlier.block == xg_sim_short_serial(block);
  bool in_warp = in_block && earlier.thread / XG_SIM_LANES == warp->index;
  uint32_t other_lane = earlier.thread % XG_SIM_LANES;
  int covered = -1;  // The widest spread around the last access that plain barriers vouch for.
  if (in_warp && other_lane == lane) covered = XG_SIM_ONE_THREAD;
  if (in_warp && earlier.time < warp->meeting_time) covered = XG_SIM_ONE_WARP;
  if (in_block && earlier.time < block->barrier_time) covered = XG_SIM_ONE_BLOCK;
  if (covered >= (int)earlier.spread) return true;
  if (earlier.time == XG_SIM_IN_FLIGHT) return false;

  bool knows_more = known_by(warp, lane) || block->knowledge ||
                    (warp->pair_times && earlier.spread <= XG_SIM_ONE_WARP);
  return knows_more &&
         (covered >= 0 || has_learned(warp, lane, XG_SIM_ACCESSES, earlier) ||
          (in_warp && warp->pair_times && earlier.time < warp->pair_times[lane][other_lane]));
}

bool xg_sim_is_fenced(xg_sim_moment earlier, const xg_sim_warp *warp, uint32_t lane,
                      xg_sim_space space) {
  xg_sim_subject subject = space == XG_SIM_SHARED ? XG_SIM_FENCED_SHARED : XG_SIM_FENCED_GLOBAL;
  return !warp->machine->checks_races || has_learned(warp, lane, subject, earlier);
}

bool xg_sim_is_warp_fenced(xg_sim_moment earlier, const xg_sim_warp *warp, uint32_t lane) {
  const xg_sim_block *block = warp->block;
  xg_sim_knowledge known = known_by(warp, lane);
  bool is_before =
      (earlier.block == xg_sim_short_serial(block) && earlier.time < block->barrier_time) ||
      tells_of_warp(known, XG_SIM_ACCESSES, earlier);
  return is_before && (tells_of_warp(known, XG_SIM_FENCED_SHARED, earlier) ||
                       tells_of_warp(block->knowledge, XG_SIM_FENCED_SHARED, earlier));
}

uint32_t xg_sim_time_known_to(const xg_sim_warp *warp, uint32_t lane, uint64_t key) {
  return (uint32_t)xg_max(xg_sim_known_time(known_by(warp, lane), key),
                          xg_sim_known_time(warp->block->knowledge, key));
}

bool xg_sim_knows(const xg_sim_warp *warp, uint32_t lane, xg_sim_knowledge wanted,
                  uint64_t *out_missing) {
  return xg_sim_includes(known_by(warp, lane), warp->block->knowledge, wanted, out_missing);
}

static xg_sim_knowledge known_to(xg_sim_warp *warp, uint32_t lanes, xg_sim_knowledge known) {
  xg_sim_knowledge previous = NULL;
  XG_SIM_EACH_LANE(lane, warp->views ? lanes : 0) {
    if (warp->views[lane].known != previous)
      known = xg_sim_join(warp->machine, known, warp->views[lane].known);
    previous = warp->views[lane].known;
  }
  return known;
}

static xg_sim_knowledge knowledge_in(xg_sim_warp *warp, uint32_t lane, snapshot *taken) {
  xg_sim_machine *machine = warp->machine;
  uint32_t block = xg_sim_short_serial(warp->block), thread = xg_sim_thread(warp, lane);
  if (xg_sim_known_time(taken->known, thread_key(block, thread)) >= taken->time)
    return taken->known;
  xg_sim_knowledge own = xg_sim_learn(machine, NULL, thread_key(block, thread), taken->time);
  own = xg_sim_learn(machine, own, warp_key(block, thread), taken->meeting_time);
  own = xg_sim_learn(machine, own, block_key(block), taken->barrier_time);
  return taken->known = xg_sim_join(machine, taken->known, own);
}

// Adds what some lanes have fenced for the grid since a time. A fence of the whole warp is one
// fact.
static xg_sim_knowledge fenced_by(xg_sim_warp *warp, uint32_t lanes, uint32_t since,
                                  xg_sim_knowledge carried) {
  if (!warp->views) return carried;
  const snapshot *first = &warp->views[xg_sim_first_lane(lanes)].fenced[IN_GRID];
  bool is_alike = lanes == warp->live && first->time > since;
  XG_SIM_EACH_LANE(lane, lanes) is_alike &= warp->views[lane].fenced[IN_GRID].time == first->time;
  XG_SIM_EACH_LANE(lane, lanes) {
    snapshot *taken = &warp->views[lane].fenced[IN_GRID];
    carried = xg_sim_join(warp->machine, carried, warp->views[lane].carried);
    if (taken->time > since)
      carried = xg_sim_join(warp->machine, carried,
                            is_alike ? taken->known : knowledge_in(warp, lane, taken));
  }
  if (!is_alike) return carried;
  uint32_t block = xg_sim_short_serial(warp->block);
  carried = xg_sim_learn(warp->machine, carried, block_key(block), first->barrier_time);
  return xg_sim_learn(warp->machine, carried, warp_key(block, xg_sim_thread(warp, 0)), first->time);
}

static xg_sim_knowledge observed_by(xg_sim_warp *warp, uint32_t lanes, xg_sim_knowledge observed) {
  XG_SIM_EACH_LANE(lane, warp->views ? lanes : 0)
  observed = xg_sim_join(warp->machine, observed, warp->views[lane].observed[IN_GRID]);
  return observed;
}

static void order_some_lanes(xg_sim_warp *warp, uint32_t lanes, uint32_t time) {
  if (!warp->pair_times) {
    size_t size = (size_t)XG_SIM_LANES * XG_SIM_ROW_BYTES;
    if (!warp->spare_pair_times) warp->spare_pair_times = xg_sim_take(warp->machine, size);
    warp->pair_times = memset(warp->spare_pair_times, 0, size);
  }
  uint32_t times[XG_SIM_LANES] = {0};
  XG_SIM_EACH_LANE(lane, lanes) {
    for (int other = 0; other < XG_SIM_LANES; other++)
      if (times[other] < warp->pair_times[lane][other])
        times[other] = warp->pair_times[lane][other];
    times[lane] = time;
  }
  XG_SIM_EACH_LANE(lane, lanes) memcpy(warp->pair_times[lane], times, sizeof times);
}

void xg_sim_order_lanes(xg_sim_warp *warp, uint32_t lanes) {
  if (warp->views) {
    xg_sim_knowledge known = known_to(warp, lanes, NULL), observed = observed_by(warp, lanes, NULL);
    xg_sim_knowledge carried = fenced_by(warp, lanes, warp->meeting_time, NULL);
    XG_SIM_EACH_LANE(lane, lanes) {
      warp->views[lane].known = known;
      warp->views[lane].observed[IN_GRID] = observed;
      warp->views[lane].carried = carried;
    }
  }
  uint32_t time = tick(warp->machine, warp->block);
  if (lanes == warp->live)
    warp->meeting_time = time;
  else
    order_some_lanes(warp, lanes, time);
}

void xg_sim_order_block(xg_sim_block *block, xg_sim_knowledge brought) {
  xg_sim_machine *machine = block->warps->machine;
  // What arrivals bring is news only if some of them have exited since.
  if (xg_sim_count_lanes(block->live) * XG_SIM_LANES < machine->thread_count)
    block->knowledge = xg_sim_join(machine, block->knowledge, brought);
  XG_SIM_EACH_LANE(index, block->live) {
    xg_sim_warp *warp = &block->warps[index];
    block->knowledge = known_to(warp, warp->live, block->knowledge);
    block->observed = observed_by(warp, warp->live, block->observed);
    block->carried = fenced_by(warp, warp->live, block->barrier_time, block->carried);
    warp->pair_times = NULL;
    XG_SIM_EACH_LANE(lane, warp->views ? warp->live : 0) {
      view *own = &warp->views[lane];
      own->known = own->carried = own->observed[IN_GRID] = NULL;
    }
  }
  block->barrier_time = tick(machine, block);
}

// Adds what a warp's lanes know, and all that they have done.
static xg_sim_knowledge with_whole_warp(xg_sim_warp *warp, xg_sim_knowledge gathered) {
  uint64_t key = warp_key(xg_sim_short_serial(warp->block), xg_sim_thread(warp, 0));
  return xg_sim_learn(warp->machine, known_to(warp, warp->launched, gathered), key,
                      tick(warp->machine, warp->block));
}

void xg_sim_order_arrival(xg_sim_warp *warp, xg_sim_gathering *gathering) {
  gathering->carried = fenced_by(warp, warp->live, warp->block->barrier_time, gathering->carried);
  gathering->observed = observed_by(warp, warp->live, gathering->observed);
  gathering->known = with_whole_warp(warp, gathering->known);
}

void xg_sim_order_departure(xg_sim_warp *warp, xg_sim_gathering gathering) {
  XG_SIM_EACH_LANE(lane, warp->live) {
    view *own = view_of(warp, lane);
    own->known = gathering.known;
    own->carried = gathering.carried;
    own->observed[IN_GRID] = gathering.observed;
  }
}

static snapshot take_snapshot(xg_sim_warp *warp, uint32_t lane, uint32_t time) {
  xg_sim_machine *machine = warp->machine;
  xg_sim_knowledge known = xg_sim_join(machine, view_of(warp, lane)->known, warp->block->knowledge);
  for (uint32_t other = 0; warp->pair_times && other < XG_SIM_LANES; other++)
    known = xg_sim_learn(machine, known,
                         thread_key(xg_sim_short_serial(warp->block), xg_sim_thread(warp, other)),
                         warp->pair_times[lane][other]);
  return (snapshot){known, time, warp->meeting_time, warp->block->barrier_time};
}

xg_sim_knowledge xg_sim_release(xg_sim_warp *warp, uint32_t lanes, uint32_t flags) {
  xg_sim_machine *machine = warp->machine;
  xg_sim_block *block = warp->block;
  bool is_relaxed = flags & XG_SIM_RELAXED;
  if (!is_relaxed && !(warp->live & ~lanes))
    return xg_sim_learn(machine, with_whole_warp(warp, block->knowledge),
                        block_key(xg_sim_short_serial(block)), block->barrier_time);
  xg_sim_knowledge released = NULL;
  uint32_t time = tick(machine, block);
  XG_SIM_EACH_LANE(lane, lanes) {
    snapshot now =
        is_relaxed ? view_of(warp, lane)->fenced[IN_BLOCK] : take_snapshot(warp, lane, time);
    if (now.time) released = xg_sim_join(machine, released, knowledge_in(warp, lane, &now));
  }
  return released;
}

void xg_sim_acquire(xg_sim_warp *warp, uint32_t lanes, uint32_t flags, xg_sim_knowledge released) {
  xg_sim_knowledge before = NULL, after = released;  // Most lanes know what their neighbour does.
  XG_SIM_EACH_LANE(lane, lanes) {
    view *own = view_of(warp, lane);
    xg_sim_knowledge *into = flags & XG_SIM_RELAXED ? &own->observed[IN_BLOCK] : &own->known;
    if (*into != before) after = xg_sim_join(warp->machine, before = *into, released);
    *into = after;
  }
}

xg_sim_knowledge xg_sim_own_accesses(xg_sim_warp *warp, uint32_t lane) {
  uint64_t key = thread_key(xg_sim_short_serial(warp->block), xg_sim_thread(warp, lane));
  return xg_sim_learn(warp->machine, NULL, key, tick(warp->machine, warp->block));
}

void xg_sim_fence_own_accesses(xg_sim_warp *warp, uint32_t lane) {
  xg_sim_knowledge own = xg_sim_own_accesses(warp, lane);
  xg_sim_acquire(warp, 1U << lane, 0, xg_sim_restate(warp->machine, own, XG_SIM_FENCED_GLOBAL));
}

// A fence of the whole warp is one fact. Each access must still be ordered by itself.
void xg_sim_proxy_fence(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_machine *machine = warp->machine;
  xg_sim_space space = instruction->form.space;
  for (uint32_t lanes; mask; mask &= ~lanes) {
    lanes = mask == warp->live ? mask : mask & -mask;
    xg_sim_knowledge before = xg_sim_release(warp, lanes, 0);
    if (space != XG_SIM_GLOBAL)
      xg_sim_acquire(warp, lanes, 0, xg_sim_restate(machine, before, XG_SIM_FENCED_SHARED));
    if (space != XG_SIM_SHARED)
      xg_sim_acquire(warp, lanes, 0, xg_sim_restate(machine, before, XG_SIM_FENCED_GLOBAL));
  }
}

// A cluster of several blocks shares the grid's channel. Its flags' own accesses keep it in scope.
static int channel_count(const xg_sim_warp *warp, xg_sim_form form) {
  bool has_peers = form.scope == XG_SIM_CLUSTER_SCOPE && warp->machine->cluster_blocks > 1;
  return form.scope == XG_SIM_GRID_SCOPE || has_peers ? CHANNELS : 1;
}

void xg_sim_fence(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_form form = instruction->form;
  uint32_t time = tick(warp->machine, warp->block);
  int channels = channel_count(warp, form);
  XG_SIM_EACH_LANE(lane, mask) {
    view *own = view_of(warp, lane);
    own->observed[IN_GRID] =
        xg_sim_join(warp->machine, own->observed[IN_GRID], warp->block->observed);
    for (int channel = 0; form.flags & XG_SIM_ACQUIRE && channel < channels; channel++) {
      own->known = xg_sim_join(warp->machine, own->known, own->observed[channel]);
      own->observed[channel] = NULL;
    }
    if (!(form.flags & XG_SIM_RELEASE)) continue;
    own->fenced[IN_BLOCK] = take_snapshot(warp, lane, time);
    if (channels == CHANNELS) own->fenced[IN_GRID] = own->fenced[IN_BLOCK];
  }
}

// Where releases to an address are kept.
typedef struct {
  uint64_t address, block;
} mailbox;

static mailbox mailbox_of(const xg_sim_warp *warp, uint64_t address, int channel) {
  const xg_sim_block *block = warp->block;
  if (xg_sim_space_of(address) == XG_SIM_GLOBAL)
    return (mailbox){address, channel == IN_BLOCK ? block->serial : UINT64_MAX};
  if (!((uint32_t)address >> XG_SIM_RANK_SHIFT)) address |= xg_sim_address_in(block->rank, 0);
  return (mailbox){address, channel == IN_BLOCK ? block->serial : ~(block->serial - block->rank)};
}

void xg_sim_observe(xg_sim_warp *warp, uint32_t lane, uint64_t address, xg_sim_form form) {
  xg_sim_machine *machine = warp->machine;
  // Waiting for the host is no deadlock, since it runs meanwhile.
  if (xg_sim_is_device_address(address)) warp->polls = xg_hash_combine(warp->polls, address) | 1;
  warp->polls_global_memory = xg_sim_space_of(address) == XG_SIM_GLOBAL;
  for (int channel = 0; machine->publications.count && channel < channel_count(warp, form);
       channel++) {
    mailbox key = mailbox_of(warp, address, channel);
    xg_sim_knowledge published = xg_map_find(&machine->publications, &key, sizeof key);
    if (!published) continue;
    view *own = view_of(warp, lane);
    xg_sim_knowledge *into = form.flags & XG_SIM_ACQUIRE ? &own->known : &own->observed[channel];
    *into = xg_sim_join(machine, *into, published);
  }
}

void xg_sim_publish(xg_sim_warp *warp, uint32_t lane, uint64_t address, xg_sim_form form,
                    bool is_update) {
  xg_sim_machine *machine = warp->machine;
  snapshot now = {0};
  if (form.flags & XG_SIM_RELEASE) now = take_snapshot(warp, lane, tick(machine, warp->block));
  for (int channel = 0; channel < channel_count(warp, form); channel++) {
    snapshot *taken = now.time || !warp->views ? &now : &warp->views[lane].fenced[channel];
    xg_sim_knowledge released = taken->time ? knowledge_in(warp, lane, taken) : NULL;
    if (channel == IN_GRID) {
      released = xg_sim_join(machine, released, warp->block->carried);
      if (warp->views) released = xg_sim_join(machine, released, warp->views[lane].carried);
    }
    // An update passes earlier releases on. A store ends their sequence.
    mailbox key = mailbox_of(warp, address, channel);
    if (!released && (is_update || !xg_map_find(&machine->publications, &key, sizeof key)))
      continue;
    void **slot = xg_map_slot(&machine->arena, &machine->publications, &key, sizeof key);
    *slot = (void *)xg_sim_join(machine, is_update ? *slot : NULL, released);
  }
}
