// Bulk copies, which TMA makes. Each passes through a staging buffer that holds its box unswizzled.
// In a sampled launch, those with a tensor map move no data, and so touch no page of a large array.
#include <string.h>

#include "sim/engine/arithmetic/formats.h"
#include "sim/engine/asynchronous/asynchronous.h"
#include "sim/engine/asynchronous/boxes.h"
#include "sim/engine/checks/shadow.h"
#include "sim/engine/execution/clusters.h"
#include "sim/engine/execution/observer.h"

enum { TENSOR_ALIGNMENT = 128 };

static uint32_t operand_of(const xg_sim_warp *warp, xg_sim_bulk_operands which, uint32_t lane) {
  return xg_sim_row(warp, warp->instruction->operands[which])[lane];
}

static xg_sim_access locate_shared(const xg_sim_warp *warp, uint32_t lane, const xg_sim_box *box,
                                   uint32_t address, bool may_be_remote) {
  uint32_t alignment = box->has_map ? TENSOR_ALIGNMENT : XG_SIM_CHUNK_BYTES;
  if (address % alignment)
    xg_sim_raise(
        warp, lane, XG_SIM_FAULT_MISALIGNED,
        "misaligned access: this bulk copy needs a multiple of %u, not shared address 0x%x",
        alignment, address);
  xg_sim_access access = xg_sim_bulk_access(XG_SIM_SHARED, address, box->bytes, lane);
  access.may_be_remote = may_be_remote;
  access.is_untimed = true;
  xg_sim_locate(warp, &access);
  return access;
}

static xg_sim_access locate_row(xg_sim_warp *warp, uint32_t lane, xg_sim_box_row row, bool stores) {
  xg_sim_access access = xg_sim_bulk_access(XG_SIM_GLOBAL, row.address, row.length, lane);
  access.scope = warp->instruction->form.mode ? XG_SIM_GRID_SCOPE : XG_SIM_WEAK;
  xg_sim_locate(warp, &access);
  xg_sim_count_stretch(warp, &access, stores);
  if (!warp->machine->is_sampled) xg_sim_check_global_fences(warp, &access);
  return access;
}

static void show_copy(const xg_sim_warp *warp, const xg_sim_box *box) {
  xg_sim_observer *observer = warp->machine->launch->observer;
  if (observer) observer->copy(observer, warp, box);
}

static uint8_t *staging(xg_sim_machine *machine) {
  if (!machine->staging) machine->staging = xg_sim_take_zeros(machine, XG_SIM_SHARED_END);
  return machine->staging;
}

static bool moves_data(const xg_sim_warp *warp, const xg_sim_box *box) {
  return !box->has_map || !warp->machine->is_sampled;
}

static void exchange(uint8_t *staged, const xg_sim_access *shared, uint32_t swizzle_bytes,
                     bool writes_shared) {
  uint32_t row_bytes = swizzle_bytes ? swizzle_bytes : XG_SIM_CHUNK_BYTES;
  for (uint32_t offset = 0; offset < shared->length; offset += XG_SIM_CHUNK_BYTES) {
    uint8_t *chunk =
        shared->owner->shared + xg_sim_swizzle((uint32_t)shared->address + offset, row_bytes);
    memcpy(writes_shared ? chunk : staged + offset, writes_shared ? staged + offset : chunk,
           XG_SIM_CHUNK_BYTES);
  }
}

static void fill_outside(const xg_sim_box *box, uint8_t *staged) {
  const uint16_t nan_in_every_format = 0x7ff7;
  memset(staged, 0, box->bytes);
  for (uint32_t offset = 0; box->map.fills_with_nan && offset < box->bytes; offset += 2)
    memcpy(staged + offset, &nan_in_every_format, 2);
}

static void round_to_tf32(const xg_sim_box *box, uint8_t *staged) {
  uint32_t *words = (uint32_t *)staged, flags = box->map.flushes_subnormals ? XG_SIM_FTZ : 0;
  for (uint32_t index = 0; index < box->bytes / 4; index++)
    words[index] = narrow(XG_SIM_TF32, 0, as_f32(flushed(XG_SIM_F32, flags, words[index])));
}

// The reads last until the mbarrier's phase ends. It is NULL for a multicast.
static void read_box(xg_sim_warp *warp, uint32_t lane, xg_sim_box box,
                     const xg_sim_mbarrier *mbarrier) {
  uint8_t *staged = staging(warp->machine);
  bool moves = moves_data(warp, &box);
  if (moves) fill_outside(&box, staged);
  for (xg_sim_box_row row; xg_sim_next_box_row(&box, &row);) {
    xg_sim_access source = locate_row(warp, lane, row, false);
    if (!moves) continue;
    xg_sim_require_written(warp, &source);
    xg_sim_track_read(warp, &source, 1);
    if (mbarrier && !warp->machine->is_sampled)
      xg_sim_retime_read(warp, &source, xg_sim_moment_of_phase(mbarrier));
    memcpy(staged + row.offset, source.bytes, row.length);
  }
  if (moves && box.map.type == XG_SIM_TF32) round_to_tf32(&box, staged);
}

// Writes the staged box to one block, and returns the end of that.
static xg_sim_completion deliver(xg_sim_warp *warp, uint32_t lane, const xg_sim_box *box,
                                 uint32_t address, uint32_t mbarrier_address) {
  xg_sim_machine *machine = warp->machine;
  bool may_be_remote = warp->instruction->form.flags & XG_SIM_IN_CLUSTER;
  xg_sim_access destination = locate_shared(warp, lane, box, address, may_be_remote);
  xg_sim_mbarrier *mbarrier = xg_sim_find_signalled_mbarrier(warp, lane, mbarrier_address);
  if (mbarrier->block != destination.owner)
    xg_sim_raise(warp, lane, XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                 "the mbarrier of a bulk copy must be in the block that it writes to");
  xg_sim_completion end = xg_sim_end_of_phase(mbarrier);
  xg_sim_check_issue(warp, 1, xg_sim_chunks_of(&destination), true);
  xg_sim_hold_for_writing(machine, xg_sim_chunks_of(&destination), end);
  xg_sim_forget_ordinary_accesses(&destination);
  if (moves_data(warp, box))
    exchange(staging(machine), &destination, box->map.swizzle_bytes, true);
  else
    memset(destination.bytes, 0, destination.length);
  xg_sim_complete_bytes(warp, lane, mbarrier, box->bytes);
  return end;
}

static void load(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t lane) {
  xg_sim_box box = xg_sim_open_box(warp, instruction, lane);
  uint32_t address = operand_of(warp, XG_SIM_BULK_SHARED, lane);
  uint32_t mbarrier = operand_of(warp, XG_SIM_BULK_MBARRIER, lane);
  locate_shared(warp, lane, &box, address, true);  // So the box fits the staging buffer.
  bool is_multicast = instruction->operands[XG_SIM_BULK_RECEIVERS];
  read_box(warp, lane, box,
           is_multicast ? NULL : xg_sim_find_signalled_mbarrier(warp, lane, mbarrier));
  show_copy(warp, &box);
  if (!is_multicast) {
    deliver(warp, lane, &box, address, mbarrier);
    return;
  }
  XG_SIM_EACH_LANE(rank, (uint16_t)operand_of(warp, XG_SIM_BULK_RECEIVERS, lane))
  deliver(warp, lane, &box, xg_sim_address_in(rank, address), xg_sim_address_in(rank, mbarrier));
}

void xg_sim_bulk_load(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  XG_SIM_EACH_LANE(lane, mask) load(warp, instruction, lane);
}

static xg_sim_access stage_source(xg_sim_warp *warp, uint32_t lane, const xg_sim_box *box,
                                  xg_sim_bulk_operands which) {
  xg_sim_access source = locate_shared(warp, lane, box, operand_of(warp, which, lane), false);
  xg_sim_check_issue(warp, 1, xg_sim_chunks_of(&source), false);
  if (moves_data(warp, box))
    exchange(staging(warp->machine), &source, box->map.swizzle_bytes, false);
  return source;
}

void xg_sim_bulk_forward(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  XG_SIM_EACH_LANE(lane, mask) {
    xg_sim_box box = xg_sim_open_box(warp, instruction, lane);
    xg_sim_access source = stage_source(warp, lane, &box, XG_SIM_BULK_OTHER);
    xg_sim_completion end = deliver(warp, lane, &box, operand_of(warp, XG_SIM_BULK_SHARED, lane),
                                    operand_of(warp, XG_SIM_BULK_MBARRIER, lane));
    xg_sim_hold_for_reading(warp->machine, xg_sim_chunks_of(&source), end);
  }
}

static bool can_reduce(xg_sim_mode mode, xg_sim_type type) {
  int bits = xg_sim_bits(type);
  bool is_integer = !xg_sim_is_float(type) && bits >= 32;
  switch (mode) {
    case XG_SIM_ADD: return xg_sim_is_float(type) || (is_integer && type != XG_SIM_S64);
    case XG_SIM_MIN:
    case XG_SIM_MAX: return is_integer || (xg_sim_is_float(type) && bits == 16);
    case XG_SIM_INC:
    case XG_SIM_DEC: return type == XG_SIM_U32;
    default: return is_integer;
  }
}

static xg_sim_form reduction_of(const xg_sim_warp *warp, uint32_t lane, const xg_sim_box *box) {
  xg_sim_form form = {.type = box->map.type == XG_SIM_TF32 ? XG_SIM_F32 : box->map.type,
                      .mode = warp->instruction->form.mode};
  if (form.type == XG_SIM_F32 && (!box->has_map || box->map.flushes_subnormals))
    form.flags = XG_SIM_FTZ;
  if (form.mode && !can_reduce(form.mode, form.type))
    xg_sim_raise(warp, lane, XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                 "a bulk copy has no such reduction of .%s", xg_sim_types[form.type].spelling);
  return form;
}

static void reduce_row(xg_sim_form form, uint8_t *memory, const uint8_t *values, uint32_t length) {
  size_t size = (size_t)xg_sim_bytes(form.type);
  for (size_t offset = 0; offset < length; offset += size) {
    uint64_t old = 0, value = 0;
    memcpy(&old, memory + offset, size);
    memcpy(&value, values + offset, size);
    value = xg_sim_combine(form, old, value);
    memcpy(memory + offset, &value, size);
  }
}

static void write_row(xg_sim_warp *warp, const xg_sim_access *access, xg_sim_form reduction,
                      const uint8_t *values) {
  xg_sim_machine *machine = warp->machine;
  if (reduction.mode) xg_sim_require_written(warp, access);
  xg_sim_track_write(warp, access, reduction.mode ? NULL : values);
  if (reduction.mode)
    reduce_row(reduction, access->bytes, values, access->length);
  else
    memcpy(access->bytes, values, access->length);
  if (machine->is_sampled) return;
  xg_sim_mark_written(machine->memory, access->address, access->length);
  xg_sim_retime_write(warp, access, true);
  xg_sim_asynchronous_warp *state = warp->asynchronous;
  xg_sim_pending_store *pending = xg_sim_take(machine, sizeof *pending);
  *pending =
      (xg_sim_pending_store){state->pending_stores, *access, state->committed_copies[access->lane]};
  state->pending_stores = pending;
}

static xg_sim_completion end_of_reads(const xg_sim_warp *warp, uint32_t lane, uint32_t groups) {
  uint32_t block = xg_sim_short_serial(warp->block);
  return (xg_sim_completion){xg_sim_key(XG_SIM_BULK_READS, block, xg_sim_thread(warp, lane)),
                             groups};
}

void xg_sim_bulk_store(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_machine *machine = warp->machine;
  xg_sim_asynchronous_warp *state = warp->asynchronous;
  state->copying_lanes |= mask;
  XG_SIM_EACH_LANE(lane, mask) {
    xg_sim_box box = xg_sim_open_box(warp, instruction, lane);
    xg_sim_form reduction = reduction_of(warp, lane, &box);
    xg_sim_access source = stage_source(warp, lane, &box, XG_SIM_BULK_SHARED);
    xg_sim_hold_for_reading(machine, xg_sim_chunks_of(&source),
                            end_of_reads(warp, lane, state->committed_copies[lane] + 1));
    show_copy(warp, &box);
    for (xg_sim_box_row row; xg_sim_next_box_row(&box, &row);) {
      xg_sim_access destination = locate_row(warp, lane, row, true);
      if (moves_data(warp, &box))
        write_row(warp, &destination, reduction, staging(machine) + row.offset);
    }
  }
}

void xg_sim_bulk_commit(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  (void)instruction;
  XG_SIM_EACH_LANE(lane, mask) warp->asynchronous->committed_copies[lane]++;
}

static void finish_stores(xg_sim_warp *warp, uint32_t lane, uint32_t groups) {
  bool has_finished_some = false;
  for (xg_sim_pending_store **link = &warp->asynchronous->pending_stores, *store;
       (store = *link);) {
    if (store->access.lane != lane || store->group >= groups) {
      link = &store->next;
      continue;
    }
    xg_sim_retime_write(warp, &store->access, false);
    *link = store->next;
    has_finished_some = true;
  }
  if (has_finished_some) xg_sim_fence_own_accesses(warp, lane);
}

void xg_sim_bulk_wait(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  const xg_sim_asynchronous_warp *state = warp->asynchronous;
  XG_SIM_EACH_LANE(lane, mask & state->copying_lanes) {
    uint32_t groups = (uint32_t)xg_max(state->committed_copies[lane] - instruction->immediate, 0);
    xg_sim_completion end = end_of_reads(warp, lane, groups);
    xg_sim_acquire(warp, 1U << lane, 0, xg_sim_learn(warp->machine, NULL, end.key, end.time));
    if (instruction->form.flags & XG_SIM_ACQUIRE) finish_stores(warp, lane, groups);
  }
}
