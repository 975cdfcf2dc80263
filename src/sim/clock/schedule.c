// Within a basic block, ptxas starts each global load as early as its address, earlier stores and
// the supply of registers allow. So a block falls into stages: each waits for the loads of the one
// before, starts its own, and does the work that needs no more. A warp issues in order, so a
// stage takes the time of issuing it plus that of its longest chain: the fit found no overlap.
#include "sim/clock/schedule.h"

#include <math.h>
#include <string.h>

#include "sim/clock/asynchronous.h"

enum {
  UNROLLED_TRIPS = 4,         // What ptxas usually chooses.
  PROLOGUE_INSTRUCTIONS = 2,  // It loads a stack pointer and a descriptor of global memory.
};

typedef struct {
  uint32_t block;  // The run of a basic block that wrote it, counted over all warps.
  uint32_t stage;  // From which it can be used there.
  uint32_t batch;  // Of the load that it waits for, or zero.
  float ready;     // In cycles from the start of that stage.
} value;

typedef struct {
  float cycles[XG_SIM_PIPE_COUNT];
  float plain_issues;  // Of instructions other than mma, which holds a warp for its pipe's cycles.
  float chain, chain_to_loads;
  uint32_t awaited_batch;
  int loaded_registers;
  bool polls;
  XG_VECTOR(xg_sim_transfer) loads, stores;
} stage;

struct xg_sim_scheduler {
  xg_arena *scratch;
  const xg_device_parameters *device;
  const xg_sim_program *program;
  const xg_sim_lowered *lowered;
  int load_registers;
  value *values;  // By row.
  uint32_t block, first_block;

  XG_VECTOR(stage) stages;  // Those past `stage_count` only keep their storage.
  uint32_t stage_count, first_open_stage, last_store_stage;
  float previous_chain;
  uint32_t previous_stage;  // The last of the block before this one.
  int trips;                // Of unrolled loops, in this block.

  uint32_t batches, awaited_batch;  // Before this block.
  uint32_t required_batch;          // By a wait for asynchronous copies.
  XG_VECTOR(uint32_t) commits;      // The last batch of each group of those.
  XG_VECTOR(xg_sim_segment) segments;
  XG_VECTOR(xg_sim_transfer) transfers;
};

xg_sim_scheduler *xg_sim_create_scheduler(xg_arena *scratch, const xg_device_parameters *device,
                                          const xg_sim_trace *trace) {
  const xg_sim_program *program = trace->kernel->program;
  xg_sim_scheduler *self = XG_NEW(scratch, xg_sim_scheduler);
  *self = (xg_sim_scheduler){
      .scratch = scratch,
      .device = device,
      .program = program,
      .lowered = xg_sim_lower(scratch, program, device),
      .load_registers = (int)(trace->occupancy.registers * fmin(device->load_register_share, 1)),
      .values = XG_NEW_ARRAY(scratch, value, program->register_bytes / XG_SIM_ROW_BYTES)};
  return self;
}

static float larger(float left, float right) { return left > right ? left : right; }

static stage *open_stage(xg_sim_scheduler *self, uint32_t index) {
  for (; self->stage_count <= index; self->stage_count++) {
    if ((int)self->stage_count == self->stages.count)
      XG_PUSH(self->scratch, &self->stages, (stage){0});
    stage *opened = &self->stages.items[self->stage_count];
    *opened = (stage){.loads = opened->loads, .stores = opened->stores};
    opened->loads.count = opened->stores.count = 0;
  }
  return &self->stages.items[index];
}

// From stages to segments.

static float cycles_alone(const xg_sim_scheduler *self, const stage *work) {
  const xg_device_parameters *device = self->device;
  float issuing = work->plain_issues * (float)device->warp_issue_cycles;
  for (int pipe = XG_SIM_FMA_PIPE; pipe < XG_SIM_TENSOR_PIPE; pipe++)
    issuing = larger(issuing, work->cycles[pipe]);
  return issuing + work->cycles[XG_SIM_TENSOR_PIPE] + work->cycles[XG_SIM_L1_PIPE] + work->chain;
}

static xg_sim_segment *add_segment(xg_sim_scheduler *self, const stage *work, float share,
                                   const xg_sim_transfer *transfers, int transfer_count) {
  xg_sim_segment segment = {.cycles_alone = share * cycles_alone(self, work),
                            .first_transfer = (uint32_t)self->transfers.count,
                            .transfer_count = (uint32_t)transfer_count};
  for (int pipe = 0; pipe < XG_SIM_PIPE_COUNT; pipe++)
    segment.cycles[pipe] = share * work->cycles[pipe];
  for (int i = 0; i < transfer_count; i++) XG_PUSH(self->scratch, &self->transfers, transfers[i]);
  XG_PUSH(self->scratch, &self->segments, segment);
  return &self->segments.items[self->segments.count - 1];
}

static void add_stage(xg_sim_scheduler *self, const stage *work, bool is_last) {
  int first = self->segments.count;
  float share = 0;  // Of the work, what comes before the last load starts.
  if (work->loads.count || !is_last) {
    share = work->chain > 0 ? work->chain_to_loads / work->chain : 1;
    xg_sim_segment *loading = add_segment(self, work, share, work->loads.items, work->loads.count);
    loading->started_batch = ++self->batches;
    loading->polls = work->polls;
  }
  if (share < 1 || work->stores.count)
    add_segment(self, work, 1 - share, work->stores.items, work->stores.count);
  if (work->awaited_batch <= self->awaited_batch) return;
  self->segments.items[first].awaited_batch = self->awaited_batch = work->awaited_batch;
}

// Returns the block's last segment.
static xg_sim_segment *end_block(xg_sim_scheduler *self) {
  open_stage(self, 0)->awaited_batch = self->required_batch;
  for (uint32_t i = 0; i < self->stage_count; i++)
    add_stage(self, &self->stages.items[i], i + 1 == self->stage_count);
  self->previous_stage = self->stage_count - 1;
  self->previous_chain = cycles_alone(self, &self->stages.items[self->previous_stage]);
  self->stage_count = self->first_open_stage = self->last_store_stage = 0;
  self->trips = 0;
  self->block++;
  return &self->segments.items[self->segments.count - 1];
}

// Placing instructions in stages.

static void wait_for(const xg_sim_scheduler *self, xg_sim_operand operand, value *start) {
  if (!xg_sim_is_register(operand)) return;
  value source = self->values[operand / XG_SIM_ROW_BYTES];
  if (source.block < self->first_block) return;
  if (source.block != self->block) {
    bool is_recent = source.block + 1 == self->block && source.stage >= self->previous_stage;
    source.stage = source.batch > xg_max(self->awaited_batch, self->required_batch);
    source.ready = is_recent ? source.ready - self->previous_chain : 0;
    if (!source.stage) source.batch = 0;
  }
  if (source.batch > start->batch) start->batch = source.batch;
  if (source.stage > start->stage) start->ready = 0;
  if (source.stage < start->stage) return;
  start->stage = source.stage;
  start->ready = larger(start->ready, source.ready);
}

static void delay_to(value *start, uint32_t stage_index) {
  if (stage_index <= start->stage) return;
  start->stage = stage_index;
  start->ready = 0;
}

// A load that finds no free register waits for those in flight.
static void place_load(xg_sim_scheduler *self, const xg_sim_instruction *load, int registers,
                       value *start) {
  delay_to(start, self->first_open_stage);
  if (!(load->form.flags & XG_SIM_NONCOHERENT)) delay_to(start, self->last_store_stage);
  int loaded = open_stage(self, start->stage)->loaded_registers;
  if (loaded && loaded + registers > self->load_registers) {
    delay_to(start, start->stage + 1);
    self->first_open_stage = start->stage;
    start->batch = (uint32_t)xg_max(start->batch, self->batches + start->stage);
  }
  open_stage(self, start->stage)->loaded_registers += registers;
}

static void add_transfer(xg_sim_scheduler *self, stage *work, const xg_sim_event *event,
                         bool is_awaited) {
  __typeof__(work->loads) *list = is_awaited ? &work->loads : &work->stores;
  int i = list->count - 1;
  while (i >= 0 && (list->items[i].buffer != event->subject || list->items[i].kind != event->kind))
    i--;
  if (i < 0) {
    i = list->count;
    XG_PUSH(self->scratch, list, (xg_sim_transfer){.buffer = event->subject, .kind = event->kind});
  }
  list->items[i].sectors += (float)event->sectors;
  list->items[i].lines += (float)event->lines;
  list->items[i].waits_for_l2 |= event->waits_for_l2;
}

// Returns when its results can be used.
static value place_global_access(xg_sim_scheduler *self, const xg_sim_instruction *instruction,
                                 const xg_sim_lowered *lowered, const xg_sim_event *event,
                                 value *start) {
  bool has_result = lowered->result_count && xg_sim_is_register(instruction->operands[1]);
  bool is_awaited = has_result || event->kind == XG_SIM_GLOBAL_READ;
  int bytes = xg_sim_bytes(instruction->form.type) * instruction->form.count;
  if (is_awaited) {
    place_load(self, instruction, has_result * (int)xg_ceil_divide(bytes, sizeof(uint32_t)), start);
  } else {
    delay_to(start, self->last_store_stage);
    self->last_store_stage = start->stage;
  }
  stage *work = open_stage(self, start->stage);
  add_transfer(self, work, event, is_awaited);
  if (is_awaited) work->chain_to_loads = larger(work->chain_to_loads, start->ready);
  return (value){self->block, start->stage + 1, self->batches + start->stage + 1, 0};
}

static void finish_with(xg_sim_scheduler *self, const xg_sim_instruction *instruction,
                        const xg_sim_event *event) {
  xg_sim_segment *last = end_block(self);
  int64_t committed = self->commits.count - 1 - instruction->immediate;
  switch (instruction->action) {
    case XG_SIM_ASYNC_COMMIT: XG_PUSH(self->scratch, &self->commits, self->batches); break;
    case XG_SIM_ASYNC_WAIT:
      if (committed >= 0) self->required_batch = self->commits.items[committed];
      break;
    case XG_SIM_FENCE:
      if (instruction->form.scope == XG_SIM_GRID_SCOPE) last->ending = XG_SIM_FENCES;
      break;
    case XG_SIM_SET_CONDITIONAL: last->ending = XG_SIM_FENCES; break;
    case XG_SIM_BARRIER:
      if (!event) break;
      last->ending = instruction->form.flags & XG_SIM_ARRIVE ? XG_SIM_ARRIVES : XG_SIM_MEETS;
      last->meeting = event->subject;
      break;
    default: last->cycles_alone += (float)self->device->branch_latency;
  }
}

// Each event ends a segment of its own. ptxas moves a wait for products up to the top of its block,
// even past arithmetic that was meant to overlap them.
static void finish_asynchronously(xg_sim_scheduler *self, const xg_sim_instruction *instruction,
                                  const xg_sim_event *events, int event_count) {
  xg_sim_segment *last = instruction->action == XG_SIM_WGMMA_WAIT
                             ? add_segment(self, &(stage){0}, 0, NULL, 0)
                             : end_block(self);
  xg_sim_end_with_instruction(self->device, instruction, last);
  for (int i = 0; i < event_count; i++) {
    if (i > 0 || last->transfer_count) last = add_segment(self, &(stage){0}, 0, NULL, 0);
    xg_sim_transfer transfer;
    if (!xg_sim_end_with_event(self->device, &events[i], last, &transfer)) continue;
    XG_PUSH(self->scratch, &self->transfers, transfer);
    last->transfer_count = 1;
  }
}

// `events` are the instruction's own, of which an access to global memory is the first.
static void place(xg_sim_scheduler *self, uint32_t position, const xg_sim_event *events,
                  int event_count) {
  const xg_sim_instruction *instruction = &self->program->instructions[position];
  const xg_sim_lowered *lowered = &self->lowered[position];
  const xg_sim_operand *operands = instruction->operands;
  value start = {.block = self->block};
  wait_for(self, instruction->guard, &start);
  wait_for(self, lowered->branch_guard, &start);
  for (int i = 0; i < lowered->operand_count; i++)
    if ((unsigned)(i - lowered->first_result) >= lowered->result_count)
      wait_for(self, operands[i], &start);
  value result = start;  // What costs nothing does not wait for a load either, but its users do.
  if (lowered->issues > 0) {
    result = event_count && events->kind < XG_SIM_GLOBAL_KINDS
                 ? place_global_access(self, instruction, lowered, events, &start)
                 : (value){self->block, start.stage, 0, start.ready + lowered->latency};
    stage *work = open_stage(self, start.stage);
    if (start.batch > work->awaited_batch) work->awaited_batch = start.batch;
    work->chain = larger(work->chain, start.ready);
    work->cycles[XG_SIM_ISSUE_PIPE] += lowered->issue_cycles;
    if (lowered->pipe != XG_SIM_TENSOR_PIPE) work->plain_issues += lowered->issues;
    work->polls |= lowered->polls;
    work->cycles[lowered->pipe] += lowered->cycles;
    for (int i = 0; i < event_count && !lowered->is_asynchronous; i++)
      work->cycles[XG_SIM_L1_PIPE] += (float)events[i].passes / (float)self->device->l1_passes;
  }
  for (int i = lowered->first_result; i < lowered->first_result + lowered->result_count; i++) {
    value *row = &self->values[operands[i] / XG_SIM_ROW_BYTES];
    row[0] = result;
    if (operands[i] & XG_SIM_WIDE) row[1] = result;
  }
  if (lowered->is_asynchronous) finish_asynchronously(self, instruction, events, event_count);
  if (lowered->is_unrolled && ++self->trips < UNROLLED_TRIPS) return;
  if (lowered->ends_block) finish_with(self, instruction, event_count ? events : NULL);
}

xg_sim_warp_schedule xg_sim_schedule_warp(xg_arena *arena, xg_sim_scheduler *self,
                                          const xg_sim_warp_trace *trace) {
  self->first_block = ++self->block;
  self->batches = self->awaited_batch = self->required_batch = 0;
  self->commits.count = self->segments.count = self->transfers.count = 0;
  double instructions = PROLOGUE_INSTRUCTIONS;
  open_stage(self, 0)->cycles[XG_SIM_ISSUE_PIPE] = PROLOGUE_INSTRUCTIONS;
  uint32_t ordinal = 0;
  int next_event = 0;
  for (int i = 0; i < trace->stretches.count; i++) {
    xg_sim_stretch stretch = trace->stretches.items[i];
    for (uint32_t position = stretch.first; position < stretch.first + stretch.count; position++) {
      int first = next_event;
      while (next_event < trace->events.count && trace->events.items[next_event].ordinal == ordinal)
        next_event++;
      place(self, position, next_event > first ? &trace->events.items[first] : NULL,
            next_event - first);
      instructions += self->lowered[position].issues;
      ordinal++;
    }
  }
  end_block(self);
  return (xg_sim_warp_schedule){XG_COPY_ARRAY(arena, self->segments.items, self->segments.count),
                                XG_COPY_ARRAY(arena, self->transfers.items, self->transfers.count),
                                self->segments.count, instructions};
}
