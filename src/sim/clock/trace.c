// Observes a launch. In a sampled one it traces every block, and in a whole one the first few and
// the last few, which the engine's random order makes a sample too.
#include "sim/clock/trace.h"

#include <math.h>
#include <string.h>

#include "sim/clock/asynchronous.h"
#include "sim/clock/indirection.h"
#include "sim/clock/l1.h"
#include "sim/engine/execution/observer.h"

enum {
  FIRST_TRACED_BLOCKS = 12,
  LAST_TRACED_BLOCKS = 4,
  TICKET_TEST_DISTANCE = 8,  // In instructions, from drawing a ticket to comparing it.
};

// A warp's latest strong load, for as long as it has done nothing that others could see.
typedef struct {
  const xg_sim_instruction *instruction;
  uint64_t address;
  xg_sim_warp_trace before;
  uint32_t stretch_length;
} poll;

typedef struct {
  xg_sim_block_trace trace;
  xg_sim_l1 l1;
  bool lacks_indices;  // It has read some that only blocks outside the sample would have written.
  uint32_t open_meetings[XG_SIM_BARRIERS];
  xg_map phases;                                                // The meeting of each.
  xg_map copied_boxes;                                          // By where they begin.
  uint32_t cluster_phases[XG_SIM_MOST_THREADS / XG_SIM_LANES];  // That each warp has got past.
  poll polls[XG_SIM_MOST_THREADS / XG_SIM_LANES];
} traced_block;

typedef struct {
  xg_sim_buffer buffer;
  uint64_t allocation_end;
  int index;  // Among the trace's buffers, or -1 until it is used.
  bool is_written;
} pointer;

typedef struct xg_sim_tracer {
  xg_sim_observer observer;
  xg_arena *arena;
  const xg_device_parameters *device;
  xg_sim_memory *memory;
  xg_sim_trace *trace;
  XG_VECTOR(pointer) pointers;  // By address.
  XG_VECTOR(traced_block *) by_serial;
  xg_sim_tickets tickets;
  const uint8_t *roles;       // By position.
  uint64_t conflicts_before;  // The engine's count, before the present instruction.
} tracer;

// Buffers.

static int count_pointers_up_to(const tracer *self, uint64_t address) {
  int low = 0, high = self->pointers.count;
  while (low < high) {
    int middle = (low + high) / 2;
    if (self->pointers.items[middle].buffer.address <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static pointer *add_pointer(tracer *self, xg_sim_buffer buffer, uint64_t allocation_end) {
  int place = count_pointers_up_to(self, buffer.address);
  XG_PUSH(self->arena, &self->pointers, (pointer){0});
  pointer *added = &self->pointers.items[place];
  memmove(added + 1, added, sizeof *added * (size_t)(self->pointers.count - 1 - place));
  *added = (pointer){buffer, allocation_end, .index = -1};
  return added;
}

static void find_pointers(tracer *self, const xg_sim_launch *launch) {
  for (int word = 0; word < (int)(launch->kernel->parameter_bytes / sizeof(uint64_t)); word++) {
    uint64_t address;
    memcpy(&address, (const char *)launch->parameters + word * sizeof address, sizeof address);
    xg_sim_range allocation;
    if (xg_sim_find_allocation(self->memory, address, &allocation))
      add_pointer(self, (xg_sim_buffer){address, .parameter_word = word}, allocation.end);
  }
}

// An address that no parameter leads to is in a buffer that begins with its allocation.
static pointer *find_buffer(tracer *self, uint64_t address) {
  int count = count_pointers_up_to(self, address);
  pointer *found = count ? &self->pointers.items[count - 1] : NULL;
  if (!found || address >= found->allocation_end) {
    xg_sim_range allocation = {address, address + 1};
    xg_sim_find_allocation(self->memory, address, &allocation);
    found =
        add_pointer(self, (xg_sim_buffer){allocation.begin, .parameter_word = -1}, allocation.end);
  }
  if (found->index < 0) {
    found->index = self->trace->buffers.count;
    XG_PUSH(self->arena, &self->trace->buffers, found->buffer);
  }
  return found;
}

// Blocks.

static traced_block *start_block(tracer *self, const xg_sim_warp *warp) {
  const uint32_t *grid = warp->machine->launch->grid, *index = warp->block->index;
  traced_block *block = XG_NEW(self->arena, traced_block);
  block->trace.index = index[0] + grid[0] * (index[1] + (uint64_t)grid[1] * index[2]);
  block->trace.warps = XG_NEW_ARRAY(self->arena, xg_sim_warp_trace, self->trace->occupancy.warps);
  block->l1 = xg_sim_create_l1(self->device, self->trace->occupancy);
  XG_PUSH(self->arena, &self->trace->blocks, &block->trace);
  return block;
}

// NULL if the warp's block is not traced.
static traced_block *find_block(tracer *self, const xg_sim_warp *warp) {
  int64_t slot = (int64_t)warp->block->serial;
  if (!warp->machine->is_sampled && slot >= FIRST_TRACED_BLOCKS) {
    int64_t later = self->trace->occupancy.blocks - 1 - slot;
    if (later >= LAST_TRACED_BLOCKS) return NULL;
    slot = FIRST_TRACED_BLOCKS + later;
  }
  while (self->by_serial.count <= slot) XG_PUSH(self->arena, &self->by_serial, NULL);
  traced_block **block = &self->by_serial.items[slot];
  if (!*block) *block = start_block(self, warp);
  return *block;
}

// Instructions.

static uint64_t first_address(const xg_sim_warp *warp, const xg_sim_instruction *instruction,
                              uint32_t mask) {
  return xg_sim_get(warp, instruction->operands[0], xg_sim_first_lane(mask)) +
         (uint64_t)instruction->immediate;
}

// How long a warp spins says nothing about a GPU, so only its last try is kept.
static void forget_failed_poll(poll *last, xg_sim_warp_trace *trace,
                               const xg_sim_instruction *instruction, uint64_t address) {
  if (last->instruction == instruction && last->address == address) {
    trace->length = last->before.length;
    trace->events.count = last->before.events.count;
    trace->stretches.count = last->before.stretches.count;
    if (trace->length)
      trace->stretches.items[trace->stretches.count - 1].count = last->stretch_length;
  }
  *last = (poll){instruction, address, *trace,
                 trace->length ? trace->stretches.items[trace->stretches.count - 1].count : 0};
}

// Whether the result of an atom.inc is soon compared for equality, as with its last value.
static bool draws_ticket(const xg_sim_program *program, const xg_sim_instruction *atomic) {
  if (atomic->form.mode != XG_SIM_INC || atomic->form.space > XG_SIM_GLOBAL) return false;
  const xg_sim_instruction *end = program->instructions + program->instruction_count;
  for (const xg_sim_instruction *next = atomic; next < end && next - atomic <= TICKET_TEST_DISTANCE;
       next++)
    if (next->action == XG_SIM_COMPUTE && next->operation == XG_SIM_OP_compare &&
        next->operands[1] == atomic->operands[1])
      return !(next->form.comparison & XG_SIM_LESS) == !(next->form.comparison & XG_SIM_GREATER);
  return false;
}

static void draw_ticket(const tracer *self, xg_sim_block_trace *block, const xg_sim_warp *warp,
                        const xg_sim_instruction *atomic, uint32_t mask) {
  uint32_t last = (uint32_t)xg_sim_get(warp, atomic->operands[2], xg_sim_first_lane(mask));
  uint32_t ticket = self->tickets == XG_SIM_LAST_TICKETS ? last : 0;
  void *counter =
      xg_sim_resolve(self->memory, first_address(warp, atomic, mask), sizeof last, NULL);
  if (!counter || last == 0) return;
  if (self->tickets != XG_SIM_REAL_TICKETS)
    memcpy(counter, &ticket, sizeof ticket);
  else
    memcpy(&ticket, counter, sizeof ticket);
  if (block->ticket_holders) return;
  block->ticket_holders = last + 1;
  block->ticket_position = (uint32_t)(atomic - warp->machine->program->instructions);
  block->finishes = ticket == last;
}

// Blocks that number themselves from a counter, in the order in which they start, get their index.
static void number_block(const tracer *self, const xg_sim_block_trace *block,
                         const xg_sim_warp *warp, const xg_sim_instruction *atomic, uint32_t mask) {
  if (self->tickets == XG_SIM_REAL_TICKETS || atomic->form.mode != XG_SIM_INC ||
      atomic->form.space > XG_SIM_GLOBAL)
    return;
  uint32_t last = (uint32_t)xg_sim_get(warp, atomic->operands[2], xg_sim_first_lane(mask));
  uint32_t number = (uint32_t)block->index;
  void *counter =
      xg_sim_resolve(self->memory, first_address(warp, atomic, mask), sizeof last, NULL);
  if (counter && last == self->trace->occupancy.blocks - 1) memcpy(counter, &number, sizeof number);
}

static void arrive(const tracer *self, traced_block *block, const xg_sim_warp *warp,
                   const xg_sim_instruction *barrier, uint32_t mask) {
  uint32_t number = xg_sim_row(warp, barrier->operands[1])[xg_sim_first_lane(mask)];
  if (number >= XG_SIM_BARRIERS) return;
  if (!warp->block->barriers[number].arrived)
    block->open_meetings[number] = block->trace.meetings++;
  xg_sim_warp_trace *trace = &block->trace.warps[warp->index];
  XG_PUSH(self->arena, &trace->events,
          (xg_sim_event){trace->length, block->open_meetings[number], .kind = XG_SIM_ARRIVAL});
}

// Lanes that do the same make one event.
static void join_phase(const tracer *self, traced_block *block, xg_sim_warp_trace *trace,
                       uint32_t barrier, uint32_t phase, xg_sim_event event) {
  uint32_t key[] = {barrier, phase};
  void **slot = xg_map_slot(self->arena, &block->phases, key, sizeof key);
  if (!*slot)
    *slot = xg_arena_copy(self->arena, &(uint32_t){block->trace.meetings++}, sizeof phase);
  event.subject = *(uint32_t *)*slot;
  const xg_sim_event *last =
      trace->events.count ? &trace->events.items[trace->events.count - 1] : NULL;
  if (!last || last->ordinal != event.ordinal || last->kind != event.kind ||
      last->subject != event.subject)
    XG_PUSH(self->arena, &trace->events, event);
}

static void meet_cluster(const tracer *self, traced_block *block, const xg_sim_warp *warp,
                         bool waits) {
  xg_sim_warp_trace *trace = &block->trace.warps[warp->index];
  join_phase(self, block, trace, UINT32_MAX, block->cluster_phases[warp->index],
             (xg_sim_event){trace->length, .kind = waits ? XG_SIM_WAIT : XG_SIM_CLUSTER_ARRIVAL});
  block->cluster_phases[warp->index] += waits;
}

static void observe_phase(xg_sim_observer *observer, const xg_sim_warp *warp, uint32_t mbarrier,
                          uint32_t phase) {
  tracer *self = (tracer *)observer;
  traced_block *block = find_block(self, warp);
  if (!block) return;
  xg_sim_warp_trace *trace = &block->trace.warps[warp->index];
  xg_sim_action action = warp->instruction->action;
  xg_sim_event_kind kind = action == XG_SIM_MBARRIER_WAIT     ? XG_SIM_WAIT
                           : action == XG_SIM_MBARRIER_ARRIVE ? XG_SIM_ARRIVAL
                                                              : XG_SIM_LATE_ARRIVAL;
  join_phase(self, block, trace, mbarrier, phase, (xg_sim_event){trace->length - 1, .kind = kind});
  block->polls[warp->index].instruction = NULL;
}

static void observe_action(tracer *self, traced_block *block, const xg_sim_warp *warp,
                           const xg_sim_instruction *instruction, uint32_t mask) {
  self->conflicts_before = warp->machine->counters.bank_conflicts;
  poll *last_poll = &block->polls[warp->index];
  // A warp arrives at a barrier with its last lanes, which until then may be polling.
  if (instruction->action >= XG_SIM_WARP_BARRIER && warp->live & ~mask & ~warp->waiting) return;
  switch (instruction->action) {
    case XG_SIM_LOAD:
      if (instruction->form.scope)
        forget_failed_poll(last_poll, &block->trace.warps[warp->index], instruction,
                           first_address(warp, instruction, mask));
      return;
    case XG_SIM_ATOMIC:
      if (draws_ticket(warp->machine->program, instruction))
        draw_ticket(self, &block->trace, warp, instruction, mask);
      else
        number_block(self, &block->trace, warp, instruction, mask);
      break;
    case XG_SIM_BARRIER: arrive(self, block, warp, instruction, mask); break;
    case XG_SIM_CLUSTER_ARRIVE: meet_cluster(self, block, warp, false); break;
    case XG_SIM_CLUSTER_WAIT: meet_cluster(self, block, warp, true); break;
    case XG_SIM_STORE: break;
    default: return;
  }
  last_poll->instruction = NULL;
}

static void observe_issue(xg_sim_observer *observer, const xg_sim_warp *warp,
                          const xg_sim_instruction *instruction, uint32_t mask) {
  tracer *self = (tracer *)observer;
  traced_block *block = find_block(self, warp);
  if (!block) return;
  if (instruction->action != XG_SIM_COMPUTE && mask)
    observe_action(self, block, warp, instruction, mask);
  xg_sim_warp_trace *trace = &block->trace.warps[warp->index];
  uint32_t position = (uint32_t)(instruction - warp->machine->program->instructions);
  xg_sim_stretch *last = trace->length ? &trace->stretches.items[trace->stretches.count - 1] : NULL;
  if (last && last->first + last->count == position)
    last->count++;
  else
    XG_PUSH(self->arena, &trace->stretches, (xg_sim_stretch){position, 1});
  trace->length++;
}

// Requests.

// Sixteen-bit values have no atomic sum of their own, so ptxas loops on a swap of their word.
static bool swaps(const xg_sim_request *request) {
  return request->form.mode == XG_SIM_CAS || request->size == 2;
}

static xg_sim_block_use *find_use(const tracer *self, xg_sim_block_trace *block,
                                  const pointer *buffer, int kind) {
  while (block->buffers.count <= buffer->index)
    XG_PUSH(self->arena, &block->buffers, (xg_sim_block_uses){0});
  xg_sim_block_use *use = &block->buffers.items[buffer->index].kinds[kind];
  if (!use->high) use->low = UINT64_MAX;
  return use;
}

static xg_sim_block_use *add_use(const tracer *self, xg_sim_block_trace *block,
                                 const pointer *buffer, const xg_sim_request *request,
                                 const xg_sim_event *event, uint32_t new_bytes) {
  xg_sim_block_use *use = find_use(self, block, buffer, event->kind);
  uint64_t room = buffer->allocation_end - buffer->buffer.address;
  XG_SIM_EACH_LANE(lane, request->mask & ~(request->consecutive & request->consecutive >> 1)) {
    uint64_t offset = request->addresses[lane] - buffer->buffer.address;
    if (offset >= room) continue;  // A lane may be in another buffer than the first.
    if (offset < use->low) use->low = offset;
    if (offset + request->size > use->high) use->high = offset + request->size;
  }
  // What a finishing block reads of the others' results has only just been written.
  if (!(block->finishes && buffer->is_written && event->kind == XG_SIM_GLOBAL_READ))
    use->distinct_bytes += new_bytes;
  use->l2_bytes += event->sectors * XG_SIM_SECTOR_BYTES;
  if (event->kind == XG_SIM_GLOBAL_UPDATE && swaps(request))
    use->swaps += xg_sim_count_lanes(request->mask);
  return use;
}

// Missing indices read as zero, so all would collide. They are taken to be uniform instead.
static void spread_over_buffer(const tracer *self, const pointer *buffer, xg_sim_block_use *use) {
  uint64_t end = buffer->allocation_end;
  if (buffer + 1 < self->pointers.items + self->pointers.count && buffer[1].buffer.address < end)
    end = buffer[1].buffer.address;
  use->low = 0;
  use->high = end - buffer->buffer.address;
  use->is_spread = true;
}

static void observe_global_request(tracer *self, traced_block *block, const xg_sim_warp *warp,
                                   const xg_sim_request *request, xg_sim_event *event) {
  uint64_t address = request->addresses[xg_sim_first_lane(request->mask)];
  pointer *buffer = find_buffer(self, address);
  buffer->is_written |= event->kind != XG_SIM_GLOBAL_READ;
  event->subject = (uint32_t)buffer->index;
  int role = self->roles[warp->instruction - warp->machine->program->instructions];
  bool is_guess = block->lacks_indices && role & XG_SIM_USES_INDEX;
  bool may_hit = request->form.scope != XG_SIM_GRID_SCOPE && !is_guess &&
                 !(warp->instruction->form.flags & XG_SIM_SKIPS_L1);
  uint32_t new_bytes =
      xg_sim_pass_through_l1(self->arena, &block->l1, warp, request, may_hit, event);
  if (event->kind == XG_SIM_GLOBAL_UPDATE) {
    // Lanes that update one address take turns.
    uint32_t bytes = xg_sim_count_lanes(request->mask) * request->size;
    uint32_t repeats = is_guess ? 0 : xg_sim_count_lanes(request->repeated);
    event->sectors = (uint16_t)xg_max(event->sectors + repeats, bytes / XG_SIM_SECTOR_BYTES);
    event->waits_for_l2 = true;
  }
  xg_sim_block_use *use = add_use(self, &block->trace, buffer, request, event,
                                  is_guess ? event->sectors * XG_SIM_SECTOR_BYTES : new_bytes);
  use->is_indirect |= role & XG_SIM_USES_INDEX;
  if (is_guess) spread_over_buffer(self, buffer, use);
  if (role & XG_SIM_LOADS_INDEX && event->kind == XG_SIM_GLOBAL_READ && !request->form.scope)
    block->lacks_indices |= !xg_sim_check_written(self->memory, address, request->size, NULL);
}

static void observe_request(xg_sim_observer *observer, const xg_sim_warp *warp,
                            const xg_sim_request *request, bool stores) {
  tracer *self = (tracer *)observer;
  traced_block *block = request->mask ? find_block(self, warp) : NULL;
  if (!block) return;
  xg_sim_warp_trace *trace = &block->trace.warps[warp->index];
  // Neighbours that read one address share their part of a pass.
  uint32_t lanes = xg_sim_count_lanes(request->mask);
  lanes = (uint32_t)xg_max(lanes / 2, xg_sim_count_lanes(request->mask & ~request->repeated));
  xg_sim_event event = {
      .ordinal = trace->length - 1,
      .kind = XG_SIM_ON_CHIP_ACCESS,
      .passes = (uint16_t)xg_ceil_divide((int64_t)lanes * request->size, XG_SIM_LINE_BYTES)};
  if (xg_sim_space_of(request->addresses[xg_sim_first_lane(request->mask)]) == XG_SIM_GLOBAL) {
    event.kind = warp->instruction->action == XG_SIM_ATOMIC ? XG_SIM_GLOBAL_UPDATE
                 : stores                                   ? XG_SIM_GLOBAL_WRITE
                                                            : XG_SIM_GLOBAL_READ;
    observe_global_request(self, block, warp, request, &event);
  } else {
    event.passes += (uint16_t)(warp->machine->counters.bank_conflicts - self->conflicts_before);
  }
  XG_PUSH(self->arena, &trace->events, event);
}

// Boxes that overlap count as distinct, but together for no more than they span.
static void add_copy(tracer *self, traced_block *block, xg_sim_measured_box *copy) {
  pointer *buffer = find_buffer(self, copy->range.begin);
  int kind = xg_sim_global_kind(copy->event.kind);
  copy->event.subject = (uint32_t)buffer->index;
  buffer->is_written |= kind != XG_SIM_GLOBAL_READ;
  self->trace->buffers.items[buffer->index].is_copied_in |= kind == XG_SIM_GLOBAL_READ;
  self->trace->buffers.items[buffer->index].is_copied_out |= kind == XG_SIM_GLOBAL_WRITE;
  xg_sim_block_use *use = find_use(self, &block->trace, buffer, kind);
  uint64_t low = copy->range.begin - buffer->buffer.address,
           high = copy->range.end - buffer->buffer.address;
  if (low < use->low) use->low = low;
  if (high > use->high) use->high = high;
  uint64_t key[] = {copy->range.begin, (uint64_t)kind};
  void **seen = xg_map_slot(self->arena, &block->copied_boxes, key, sizeof key);
  double bytes = copy->event.sectors * XG_SIM_SECTOR_BYTES;
  use->distinct_bytes =
      fmin(use->distinct_bytes + (*seen ? 0 : bytes), (double)(use->high - use->low));
  use->l2_bytes += bytes;
  *seen = block;
}

static void observe_copy(xg_sim_observer *observer, const xg_sim_warp *warp,
                         const xg_sim_box *box) {
  tracer *self = (tracer *)observer;
  traced_block *block = find_block(self, warp);
  if (!block) return;
  xg_sim_warp_trace *trace = &block->trace.warps[warp->index];
  xg_sim_measured_box copy = xg_sim_measure_box(warp->instruction, *box);
  copy.event.ordinal = trace->length - 1;
  if (copy.event.sectors) add_copy(self, block, &copy);
  XG_PUSH(self->arena, &trace->events, copy.event);
  block->polls[warp->index].instruction = NULL;
}

xg_sim_tracer *xg_sim_create_tracer(xg_arena *arena, const xg_device_parameters *device,
                                    xg_sim_memory *memory, const xg_sim_launch *launch,
                                    xg_sim_trace *trace) {
  tracer *self = XG_NEW(arena, tracer);
  *self = (tracer){.observer = {observe_issue, observe_request, observe_copy, observe_phase},
                   .arena = arena,
                   .device = device,
                   .memory = memory,
                   .trace = trace};
  trace->kernel = launch->kernel;
  self->roles = xg_sim_find_indirections(arena, launch->kernel->program);
  find_pointers(self, launch);
  return self;
}

xg_sim_observer *xg_sim_observe_next_run(xg_sim_tracer *self, xg_sim_tickets tickets) {
  self->tickets = tickets;
  self->by_serial.count = 0;
  return &self->observer;
}
