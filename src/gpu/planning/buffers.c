// Buffer assignment. Values that take over one another's memory form one buffer. Buffers that hold
// a donated input or an output are pinned to their slot; the rest are packed in a few orders, each
// at the lowest address that is free for its lifetime.
//
// The slots come first in the address space, smallest first. So the caller's buffers serve as
// scratch whenever their own values do not need them, and only the rest is temporary memory.
#include "gpu/planning/occupancy.h"
#include "gpu/planning/scheduling.h"

typedef struct buffer {
  int index;
  int64_t bytes, address;
  xg_lifetime lifetime;
  const xg_flow_value *first, *last;
  const xg_flow_slot *slot;  // Where it is pinned, or NULL.
  struct buffer *joined;     // The earlier buffer that it has become part of, or NULL.
  bool is_communicated;      // It keeps out of the caller's buffers, if it has the choice.
} buffer;

typedef struct {
  xg_arena scratch;
  const xg_flow *flow;
  const xg_schedule *schedule;
  buffer *buffers;  // By value. A chain's is that of its first value.
  // By value: the position of its last access, and when all accesses but that one have retired.
  int *last_positions, *others_retired;
} assigner;

static buffer *buffer_of(const assigner *self, const xg_flow_value *value) {
  buffer *found = &self->buffers[value->first->index];
  return found->joined ? found->joined : found;
}

// Returns when the last access retires.
static int measure_accesses(assigner *self, const xg_flow_value *value) {
  const xg_schedule *schedule = self->schedule;
  int last = value->producer->index, others_retired = -1;
  for (int i = 0; i < value->uses.count; i++) {
    int other = value->uses.items[i]->node->index;
    if (other == last) continue;
    if (schedule->positions[other] > schedule->positions[last]) {
      int earlier = last;
      last = other;
      other = earlier;
    }
    if (other != value->producer->index)
      others_retired = (int)xg_max(others_retired, schedule->retirements[other]);
  }
  self->last_positions[value->index] = schedule->positions[last];
  self->others_retired[value->index] = others_retired;
  return (int)xg_max(others_retired, schedule->retirements[last]);
}

static void make_buffers(assigner *self) {
  const xg_flow *flow = self->flow;
  for (int i = 0; i < flow->values.count; i++) {
    const xg_flow_value *value = flow->values.items[i];
    if (!xg_needs_space(value)) continue;
    buffer *chain = &self->buffers[value->first->index];
    if (value == value->first) {
      *chain = (buffer){.index = i, .bytes = value->bytes, .first = value, .last = value->last};
      chain->lifetime.first = self->schedule->positions[value->producer->index];
    }
    chain->is_communicated |= xg_is_communicated(value);
    chain->lifetime.last = (int)xg_max(chain->lifetime.last, measure_accesses(self, value));
  }
  for (int i = 0; i < flow->slots.count; i++) {
    const xg_flow_slot *slot = &flow->slots.items[i];
    buffer_of(self, slot->output->value)->slot = slot;
    if (slot->input) buffer_of(self, slot->input)->slot = slot;
  }
}

// Whether `later` starts by reading the last value of `earlier`, which nothing else still needs.
static bool donates(const assigner *self, const buffer *earlier, const buffer *later) {
  int index = earlier->last->index;
  return self->last_positions[index] == later->lifetime.first &&
         self->others_retired[index] < later->lifetime.first &&
         xg_may_take_over(later->first, earlier->last);
}

static bool can_precede(const assigner *self, const buffer *earlier, const buffer *later) {
  return earlier->lifetime.last < later->lifetime.first || donates(self, earlier, later);
}

// A buffer joins a pinned one only if it fits between that slot's input and its output.
static bool can_join(const assigner *self, const buffer *earlier, const buffer *later) {
  if (!donates(self, earlier, later)) return false;
  if (earlier->slot && later->slot) return earlier->slot == later->slot;
  if ((earlier->slot && later->is_communicated) || (later->slot && earlier->is_communicated))
    return false;
  if (earlier->slot) return can_precede(self, later, buffer_of(self, earlier->slot->output->value));
  if (later->slot && later->slot->input)
    return can_precede(self, buffer_of(self, later->slot->input), earlier);
  return true;
}

// Nodes are visited in order, so nothing has joined `later` yet.
static void share_with_operand(assigner *self, const xg_flow_value *output) {
  buffer *later = buffer_of(self, output);
  for (int i = 0; i < output->donors.count; i++) {
    const xg_flow_value *donor = output->donors.items[i];
    if (donor->is_read_only) continue;
    buffer *earlier = buffer_of(self, donor);
    if (earlier->last != donor || !can_join(self, earlier, later)) continue;
    earlier->last = later->last;
    earlier->lifetime.last = (int)xg_max(earlier->lifetime.last, later->lifetime.last);
    if (later->slot) earlier->slot = later->slot;
    earlier->is_communicated |= later->is_communicated;
    later->joined = earlier;
    return;
  }
}

static void share_in_place(assigner *self) {
  for (int i = 0; i < self->flow->nodes.count; i++) {
    const xg_flow_values *outputs = &self->schedule->order[i]->outputs;
    for (int j = 0; j < outputs->count; j++)
      if (!outputs->items[j]->updates) share_with_operand(self, outputs->items[j]);
  }
}

static int compare(int64_t left, int64_t right) { return (left > right) - (left < right); }

static int by_size_then_length(const void *left_pointer, const void *right_pointer) {
  const buffer *left = *(buffer *const *)left_pointer, *right = *(buffer *const *)right_pointer;
  if (left->bytes != right->bytes) return compare(right->bytes, left->bytes);
  int longer = compare(right->lifetime.last - right->lifetime.first,
                       left->lifetime.last - left->lifetime.first);
  return longer ? longer : compare(left->index, right->index);
}

// Among equal sizes this is interval colouring, which wastes nothing.
static int by_size_then_start(const void *left_pointer, const void *right_pointer) {
  const buffer *left = *(buffer *const *)left_pointer, *right = *(buffer *const *)right_pointer;
  if (left->bytes != right->bytes) return compare(right->bytes, left->bytes);
  int earlier = compare(left->lifetime.first, right->lifetime.first);
  return earlier ? earlier : compare(left->index, right->index);
}

// As an allocator would at run time, which keeps small buffers from being stranded at the top.
static int by_start_then_size(const void *left_pointer, const void *right_pointer) {
  const buffer *left = *(buffer *const *)left_pointer, *right = *(buffer *const *)right_pointer;
  int earlier = compare(left->lifetime.first, right->lifetime.first);
  return earlier ? earlier : by_size_then_length(left_pointer, right_pointer);
}

typedef struct {
  int slot;
  int64_t bytes, address;
} region;

static int by_region_size(const void *left_pointer, const void *right_pointer) {
  const region *left = left_pointer, *right = right_pointer;
  return left->bytes != right->bytes ? compare(left->bytes, right->bytes)
                                     : compare(left->slot, right->slot);
}

// A fence after each region keeps buffers from straddling two.
static int64_t fence_end(const region *fenced) {
  return xg_round_up(fenced->address + fenced->bytes + 1, XG_BUFFER_ALIGNMENT);
}

// One region for each slot, and a last, unbounded one for temporary memory.
static region *arrange_regions(assigner *self) {
  int count = self->flow->slots.count;
  region *regions = XG_NEW_ARRAY(&self->scratch, region, count + 1);
  for (int i = 0; i < count; i++)
    regions[i] = (region){.slot = i, .bytes = self->flow->slots.items[i].output->value->bytes};
  qsort(regions, (size_t)count, sizeof *regions, by_region_size);
  regions[count] = (region){.slot = -1, .bytes = INT64_MAX};
  for (int i = 0; i < count; i++) regions[i + 1].address = fence_end(&regions[i]);
  return regions;
}

static int64_t first_address_that_fits(const region *regions, int slot_count, int64_t bytes) {
  int low = 0, high = slot_count;
  while (low < high) {
    int middle = low + (high - low) / 2;
    if (regions[middle].bytes >= bytes)
      high = middle;
    else
      low = middle + 1;
  }
  return regions[low].address;
}

typedef XG_VECTOR(buffer *) buffer_vector;

typedef struct {
  const region *regions;
  buffer_vector free;
} packing;

// Pinned buffers take their fence too, and go in by address, which keeps the occupied ranges few.
static void occupy_slots(const assigner *self, const region *regions, xg_occupancy *occupancy) {
  for (int i = 0; i < self->flow->slots.count; i++) {
    const region *fenced = &regions[i];
    const xg_flow_slot *slot = &self->flow->slots.items[fenced->slot];
    int64_t end = fence_end(fenced);
    xg_occupy(occupancy, (xg_lifetime){0, INT32_MAX}, fenced->address + fenced->bytes, end);
    xg_occupy(occupancy, buffer_of(self, slot->output->value)->lifetime, fenced->address, end);
    if (slot->input)
      xg_occupy(occupancy, buffer_of(self, slot->input)->lifetime, fenced->address, end);
  }
}

// Returns the temporary bytes needed, or stops as soon as they pass the limit.
static int64_t pack(const assigner *self, const packing *job, int64_t byte_limit) {
  xg_arena arena = {0};
  int slot_count = self->flow->slots.count;
  xg_occupancy *occupancy = xg_occupancy_create(&arena, self->flow->nodes.count);
  occupy_slots(self, job->regions, occupancy);
  int64_t needed = 0;
  for (int i = 0; i < job->free.count && needed <= byte_limit; i++) {
    buffer *next = job->free.items[i];
    int64_t lowest = next->is_communicated
                         ? job->regions[slot_count].address
                         : first_address_that_fits(job->regions, slot_count, next->bytes);
    next->address = xg_find_room(occupancy, next->lifetime, lowest, next->bytes);
    assert(next->address % XG_BUFFER_ALIGNMENT == 0 && next->lifetime.first <= next->lifetime.last);
    xg_occupy(occupancy, next->lifetime, next->address,
              next->address + xg_round_up(next->bytes, XG_BUFFER_ALIGNMENT));
    needed = xg_max(needed, next->address + next->bytes - job->regions[slot_count].address);
  }
  xg_arena_release(&arena);
  return needed;
}

static packing prepare_packing(assigner *self, xg_buffer_assignment *assignment) {
  const xg_flow *flow = self->flow;
  packing job = {.regions = arrange_regions(self)};
  for (int i = 0; i < flow->slots.count; i++)
    assignment->slot_addresses[job.regions[i].slot] = job.regions[i].address;
  assignment->temporary_address = job.regions[flow->slots.count].address;
  for (int i = 0; i < flow->values.count; i++) {
    buffer *next = &self->buffers[i];
    if (next->bytes == 0 || next->joined) continue;
    if (next->slot)
      next->address = assignment->slot_addresses[next->slot - flow->slots.items];
    else
      XG_PUSH(&self->scratch, &job.free, next);
  }
  return job;
}

// No packing needs less than the most bytes that are live at once, beyond what the slots hold.
static int64_t least_temporary_bytes(assigner *self) {
  int64_t *changes = XG_NEW_ARRAY(&self->scratch, int64_t, self->flow->nodes.count + 1);
  int64_t live = 0, peak = 0;
  for (int i = 0; i < self->flow->values.count; i++) {
    const buffer *next = &self->buffers[i];
    if (next->bytes == 0 || next->joined) continue;
    // A pinned buffer may touch its neighbour in the slot, where one is donated to the other.
    bool is_arrival = next->slot && next->slot->input && next->first != next->slot->input;
    int first = next->lifetime.first;
    if (is_arrival)
      first = (int)xg_max(first, buffer_of(self, next->slot->input)->lifetime.last + 1);
    changes[first] += next->bytes;
    changes[next->lifetime.last + 1] -= next->bytes;
  }
  for (int i = 0; i < self->flow->slots.count; i++)
    live -= self->flow->slots.items[i].output->value->bytes;
  for (int i = 0; i < self->flow->nodes.count; i++) peak = xg_max(peak, live += changes[i]);
  return peak;
}

static bool place_buffers(assigner *self, int64_t byte_limit, xg_buffer_assignment *assignment) {
  static int (*const orders[])(const void *, const void *) = {
      by_size_then_start, by_size_then_length, by_start_then_size};
  packing job = prepare_packing(self, assignment);
  int64_t least = least_temporary_bytes(self);
  bool fits = false;
  int order_count = xg_is_huge(self->flow) ? 1 : XG_LENGTH(orders);
  for (int i = 0; i < order_count && byte_limit >= least; i++) {
    if (job.free.count) qsort(job.free.items, (size_t)job.free.count, sizeof(void *), orders[i]);
    int64_t needed = pack(self, &job, byte_limit);
    if (needed > byte_limit) continue;
    for (int j = 0; j < self->flow->values.count; j++)
      assignment->addresses[j] = buffer_of(self, self->flow->values.items[j])->address;
    assignment->temporary_bytes = needed;
    byte_limit = xg_worthwhile_bytes(needed);
    fits = true;
  }
  return fits;
}

bool xg_assign_buffers(xg_arena *arena, const xg_flow *flow, const xg_schedule *schedule,
                       int64_t byte_limit, xg_buffer_assignment *out_assignment) {
  assigner self = {.flow = flow, .schedule = schedule};
  self.buffers = XG_NEW_ARRAY(&self.scratch, buffer, flow->values.count);
  self.last_positions = XG_NEW_ARRAY(&self.scratch, int, flow->values.count);
  self.others_retired = XG_NEW_ARRAY(&self.scratch, int, flow->values.count);
  make_buffers(&self);
  share_in_place(&self);
  xg_buffer_assignment assignment = {
      .addresses = XG_NEW_ARRAY(arena, int64_t, flow->values.count),
      .slot_addresses = XG_NEW_ARRAY(arena, int64_t, flow->slots.count)};
  bool fits = place_buffers(&self, byte_limit, &assignment);
  if (fits) *out_assignment = assignment;
  xg_arena_release(&self.scratch);
  return fits;
}
