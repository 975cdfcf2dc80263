// atom and red, one lane after another.
#include <string.h>

#include "sim/engine/bitmap.h"
#include "sim/engine/checks/ordering.h"
#include "sim/engine/checks/shadow.h"
#include "sim/engine/execution/clusters.h"

static xg_sim_operation operation_of(xg_sim_form form) {
  static const struct {
    uint8_t on_integers, on_floats, on_pairs;
  } operations[] = {
      [XG_SIM_AND] = {.on_integers = XG_SIM_OP_bit_and},
      [XG_SIM_OR] = {.on_integers = XG_SIM_OP_bit_or},
      [XG_SIM_XOR] = {.on_integers = XG_SIM_OP_bit_xor},
      [XG_SIM_ADD] = {XG_SIM_OP_add, XG_SIM_OP_float_add, XG_SIM_OP_float_add_pair},
      [XG_SIM_MIN] = {XG_SIM_OP_minimum, XG_SIM_OP_float_minimum, XG_SIM_OP_float_minimum_pair},
      [XG_SIM_MAX] = {XG_SIM_OP_maximum, XG_SIM_OP_float_maximum, XG_SIM_OP_float_maximum_pair},
  };
  if (xg_sim_is_pair(form.type)) return operations[form.mode].on_pairs;
  return xg_sim_is_float(form.type) ? operations[form.mode].on_floats
                                    : operations[form.mode].on_integers;
}

uint64_t xg_sim_combine(xg_sim_form form, uint64_t old, uint64_t value) {
  switch (form.mode) {
    case XG_SIM_EXCH: return value;
    case XG_SIM_INC: return old >= value ? 0 : old + 1;
    case XG_SIM_DEC: return old == 0 || old > value ? value : old - 1;
    default:
      return xg_sim_evaluate(operation_of(form), form, (xg_sim_sources){.a = old, .b = value});
  }
}

static void compute_update(const xg_sim_warp *warp, const xg_sim_instruction *instruction,
                           const xg_sim_access *access, uint8_t *updated) {
  xg_sim_form form = instruction->form;
  // In global memory, and only there, an f32 addition flushes subnormals.
  if (form.type == XG_SIM_F32 && access->space == XG_SIM_GLOBAL) form.flags |= XG_SIM_FTZ;
  size_t bytes = (size_t)xg_sim_bytes(form.type);
  const xg_sim_operand *values = instruction->operands + 1 + form.count;
  bool matches = true;
  for (size_t element = 0; element < form.count; element++) {
    uint64_t old = 0, value = xg_sim_get(warp, values[element], access->lane);
    memcpy(&old, access->bytes + element * bytes, bytes);
    matches &= memcmp(&old, &value, bytes) == 0;
    value = form.mode == XG_SIM_CAS ? xg_sim_get(warp, values[form.count + element], access->lane)
                                    : xg_sim_combine(form, old, value);
    memcpy(updated + element * bytes, &value, bytes);
  }
  if (form.mode == XG_SIM_CAS && !matches) memcpy(updated, access->bytes, access->size);
}

// Narrower elements are updated by swapping their whole word, whose other bytes may be unwritten,
// past the end or another thread's. So such a swap answers only for the bytes that it changes.
static void narrow_to_change(const xg_sim_warp *warp, xg_sim_access *access,
                             const uint8_t *updated) {
  uint32_t first = 0, end = access->size;
  while (first < end && access->bytes[first] == updated[first]) first++;
  while (first < end && access->bytes[end - 1] == updated[end - 1]) end--;
  const xg_sim_allocation *allocation = access->allocation;
  if (allocation && !allocation->all_written) {
    uint64_t word = access->address - allocation->origin;
    if (xg_sim_find_bit(allocation->written, word, word + 4, true) == word + 4)
      xg_sim_require_written(warp, access);
  }
  access->address += first;
  access->length = end - first;
  if (access->owner && access->owner != warp->block)
    access->address = xg_sim_address_in(access->owner->rank, (uint32_t)access->address);
  if (access->length) xg_sim_locate(warp, access);
}

static void update_lane(xg_sim_warp *warp, const xg_sim_instruction *instruction,
                        const xg_sim_request *request, uint32_t lane) {
  xg_sim_machine *machine = warp->machine;
  xg_sim_form form = instruction->form;
  xg_sim_access access = xg_sim_access_of(warp, request, lane);
  if (access.space > XG_SIM_SHARED)
    xg_sim_raise(warp, lane, XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                 "an atomic needs an address in global or shared memory");
  bool swaps_word = form.mode == XG_SIM_CAS && access.size == 4;
  if (swaps_word) access.length = 1;
  xg_sim_locate(warp, &access);
  uint8_t *memory = access.bytes, updated[XG_SIM_LARGEST_ACCESS] = {0};
  compute_update(warp, instruction, &access, updated);
  if (swaps_word) narrow_to_change(warp, &access, updated);
  if (access.length) {
    // Exchanging without looking at the result is a way to store.
    if (form.mode != XG_SIM_EXCH) xg_sim_require_written(warp, &access);
    xg_sim_track_write(warp, &access, NULL);
  }
  if (form.mode == XG_SIM_EXCH && access.allocation)
    xg_sim_mark_written(machine->memory, access.address, access.length);
  size_t bytes = (size_t)xg_sim_bytes(form.type);
  for (size_t element = 0; element < form.count; element++) {
    uint64_t old = 0;
    memcpy(&old, memory + element * bytes, bytes);
    xg_sim_set(warp, instruction->operands[1 + element], lane, old);
  }
  machine->progress += memcmp(memory, updated, access.size) != 0;
  machine->counters.atomic_operations += access.space == XG_SIM_GLOBAL;
  memcpy(memory, updated, access.size);
  if (instruction->operands[1] != XG_SIM_SINK)
    xg_sim_observe(warp, lane, request->addresses[lane], form);
  xg_sim_publish(warp, lane, request->addresses[lane], form, true);
}

void xg_sim_atomic(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_form form = instruction->form;
  xg_sim_request request;
  xg_sim_prepare_request(&request, warp, form, instruction->operands[0], instruction->immediate,
                         (uint32_t)xg_sim_bytes(form.type) * form.count, mask);
  // No order among the lanes is promised, so none is kept.
  uint32_t later = mask & ((1U << xg_random_below(&warp->machine->random, XG_SIM_LANES)) - 1);
  XG_SIM_EACH_LANE(lane, mask & ~later) update_lane(warp, instruction, &request, lane);
  XG_SIM_EACH_LANE(lane, later) update_lane(warp, instruction, &request, lane);
  xg_sim_count_traffic(warp, &request, true);
}
