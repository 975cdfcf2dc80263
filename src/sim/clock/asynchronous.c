#include "sim/clock/asynchronous.h"

#include <math.h>
#include <string.h>

enum { MOST_UNIFORM_CYCLES = 32 };

static uint32_t count_units(xg_sim_box_row row, uint64_t unit) {
  return (uint32_t)((row.address + row.length - 1) / unit - row.address / unit + 1);
}

xg_sim_measured_box xg_sim_measure_box(const xg_sim_instruction *instruction, xg_sim_box box) {
  xg_sim_measured_box measured = {.range = {UINT64_MAX, 0}};
  xg_sim_event *event = &measured.event;
  event->kind = instruction->action == XG_SIM_BULK_STORE
                    ? (instruction->form.mode ? XG_SIM_BULK_UPDATE : XG_SIM_BULK_WRITE)
                : box.map.is_im2col ? XG_SIM_BULK_GATHER
                                    : XG_SIM_BULK_READ;
  if (box.bytes)
    event->passes =
        (uint16_t)(box.bytes / box.row_bytes * xg_ceil_divide(box.row_bytes, XG_SIM_LINE_BYTES));
  for (xg_sim_box_row row; xg_sim_next_box_row(&box, &row);) {
    event->sectors += count_units(row, XG_SIM_SECTOR_BYTES);
    event->lines += count_units(row, XG_SIM_LINE_BYTES);
    if (row.address < measured.range.begin) measured.range.begin = row.address;
    if (row.address >= measured.range.end) measured.range.end = row.address + row.length;
  }
  return measured;
}

bool xg_sim_is_asynchronous(const xg_sim_instruction *instruction) {
  xg_sim_action action = instruction->action;
  return (action >= XG_SIM_BULK_LOAD && action <= XG_SIM_BULK_WAIT) ||
         (action >= XG_SIM_MBARRIER_ARRIVE && action <= XG_SIM_MBARRIER_WAIT) ||
         action == XG_SIM_CLUSTER_ARRIVE || action == XG_SIM_CLUSTER_WAIT ||
         action == XG_SIM_WGMMA || action == XG_SIM_WGMMA_COMMIT || action == XG_SIM_WGMMA_WAIT;
}

// Whatever its type, a product is 32 bytes deep. A narrow one waits for shared memory, from which
// it reads B and perhaps A.
static double product_cycles(const xg_device_parameters *device,
                             const xg_sim_instruction *instruction) {
  enum { DEPTH_BYTES = 32 };
  double rows = instruction->form.rows, columns = 8.0 * instruction->form.column_tiles;
  double shared_rows = columns + (instruction->operands[XG_SIM_WGMMA_A_DESCRIPTOR] ? rows : 0);
  return fmax(rows * columns * DEPTH_BYTES / device->wgmma_operations,
              shared_rows * DEPTH_BYTES / XG_SIM_LINE_BYTES / device->l1_passes);
}

void xg_sim_end_with_instruction(const xg_device_parameters *device,
                                 const xg_sim_instruction *instruction, xg_sim_segment *segment) {
  switch (instruction->action) {
    case XG_SIM_WGMMA:
      // What little comes between two products works out descriptors, on the uniform datapath.
      segment->ending = XG_SIM_MULTIPLIES;
      if (segment->cycles[XG_SIM_ISSUE_PIPE] < MOST_UNIFORM_CYCLES)
        memset(segment->cycles, 0, sizeof segment->cycles);
      segment->unit_cycles = (float)product_cycles(device, instruction);
      return;
    case XG_SIM_WGMMA_COMMIT: segment->ending = XG_SIM_COMMITS_PRODUCTS; return;
    case XG_SIM_BULK_COMMIT: segment->ending = XG_SIM_COMMITS_COPIES; return;
    case XG_SIM_WGMMA_WAIT: segment->ending = XG_SIM_AWAITS_PRODUCTS; break;
    case XG_SIM_BULK_WAIT:
      segment->ending = instruction->form.flags & XG_SIM_ACQUIRE ? XG_SIM_AWAITS_COPIES
                                                                 : XG_SIM_AWAITS_COPY_READS;
      break;
    default: return;
  }
  segment->pending_groups = (uint32_t)instruction->immediate;
}

bool xg_sim_end_with_event(const xg_device_parameters *device, const xg_sim_event *event,
                           xg_sim_segment *segment, xg_sim_transfer *out_transfer) {
  if (event->kind < XG_SIM_BULK_READ) {
    segment->ending = event->kind == XG_SIM_WAIT           ? XG_SIM_AWAITS
                      : event->kind == XG_SIM_LATE_ARRIVAL ? XG_SIM_ARRIVES_LATE
                                                           : XG_SIM_ARRIVES;
    segment->meeting = event->subject;
    if (event->kind == XG_SIM_CLUSTER_ARRIVAL) {
      segment->ending = XG_SIM_ARRIVES_LATE;
      segment->unit_cycles = (float)(device->cluster_barrier_time * device->frequency);
    }
    return false;
  }
  segment->ending = XG_SIM_COPIES;
  segment->unit_cycles =
      (float)(event->passes * (event->kind == XG_SIM_BULK_GATHER ? device->im2col_row_cycles : 1));
  *out_transfer = (xg_sim_transfer){.buffer = event->subject,
                                    .kind = xg_sim_global_kind(event->kind),
                                    .sectors = event->sectors,
                                    .lines = event->lines};
  return event->sectors;
}

static void commit(xg_sim_groups *groups) {
  groups->group_ends[groups->group_count++ % XG_SIM_GROUPS_IN_FLIGHT] = groups->end;
}

static double end_of_groups(const xg_sim_groups *groups, uint32_t pending) {
  if (pending >= groups->group_count || pending >= XG_SIM_GROUPS_IN_FLIGHT) return 0;
  return groups->group_ends[(groups->group_count - 1 - pending) % XG_SIM_GROUPS_IN_FLIGHT];
}

// A warp can have only a few products queued. So two warpgroups that multiply at once take turns,
// and both end late; and a warp gets to its other work only near the end of a long series.
static double multiply(const xg_device_parameters *device, const xg_sim_segment *segment,
                       xg_sim_pending_work *pending, double *tensor_pipe, double time) {
  double *place = &pending->queued_products[pending->product_count++ % XG_SIM_QUEUED_PRODUCTS];
  time = fmax(time, *place);
  *place = *tensor_pipe = fmax(time, *tensor_pipe) + segment->unit_cycles / device->frequency;
  pending->products.end = *tensor_pipe + device->wgmma_latency / device->frequency;
  return time;
}

double xg_sim_follow_groups(const xg_device_parameters *device, const xg_sim_segment *segment,
                            xg_sim_pending_work *pending, double *tensor_pipe, double time) {
  switch (segment->ending) {
    case XG_SIM_MULTIPLIES: return multiply(device, segment, pending, tensor_pipe, time);
    case XG_SIM_COMMITS_PRODUCTS: commit(&pending->products); return time;
    case XG_SIM_COMMITS_COPIES:
      commit(&pending->copy_reads);
      commit(&pending->copies);
      return time;
    case XG_SIM_AWAITS_PRODUCTS:
      return fmax(time, end_of_groups(&pending->products, segment->pending_groups));
    case XG_SIM_AWAITS_COPY_READS:
      return fmax(time, end_of_groups(&pending->copy_reads, segment->pending_groups));
    default: return fmax(time, end_of_groups(&pending->copies, segment->pending_groups));
  }
}

// The first copy also fetches its tensor map.
double xg_sim_start_copy(const xg_device_parameters *device, const xg_sim_segment *segment,
                         double *engine, double time) {
  double start = *engine > 0 ? fmax(time, *engine) : time + device->memory_latency;
  *engine = start + segment->unit_cycles / device->frequency;
  return start;
}

void xg_sim_end_copy(const xg_device_parameters *device, xg_sim_pending_work *pending,
                     double engine, double served, double latency, bool stores) {
  double end = fmax(engine, served);
  if (stores) end = pending->copy_reads.end = end + device->copy_release_time;
  pending->copies.end = end + latency;
}

xg_device_parameters xg_sim_throttle(const xg_device_parameters *device, double wgmma_cycles,
                                     double seconds) {
  double capacity = seconds * 1e9 * device->frequency * device->multiprocessors * XG_SIM_QUARTERS;
  xg_device_parameters slowed = *device;
  slowed.frequency *= 1 - fmin(device->power_throttle, 0.9) * fmin(wgmma_cycles / capacity, 1);
  return slowed;
}
