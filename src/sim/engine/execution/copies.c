// cp.async. A copy counts as writing its destination from its issue until its thread's wait, and
// any other use of those bytes meanwhile is a race. So nothing can tell that they are moved at
// once.
#include <string.h>

#include "sim/engine/checks/shadow.h"

// Reads the lanes that copy only a part, which is the only part that must be in bounds.
static void read_parts(xg_sim_warp *warp, xg_sim_request *source, const uint32_t *lengths,
                       uint32_t mask) {
  XG_SIM_EACH_LANE(lane, mask) {
    uint8_t *data = source->data + (size_t)lane * source->size;
    memset(data, 0, source->size);
    if (lengths[lane] == 0) continue;
    if (lengths[lane] > source->size)
      xg_sim_raise(warp, lane, XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                   "cp.async has a source size of %u, over its copy size of %u", lengths[lane],
                   source->size);
    xg_sim_access access = xg_sim_access_of(warp, source, lane);
    access.length = lengths[lane];
    xg_sim_locate(warp, &access);
    xg_sim_require_written(warp, &access);
    xg_sim_track_read(warp, &access, 1);
    memcpy(data, access.bytes, access.length);
    xg_sim_count_stretch(warp, &access, false);
  }
}

static void add_pending_copy(xg_sim_warp *warp, const xg_sim_access *access) {
  xg_sim_machine *machine = warp->machine;
  xg_sim_pending_copy *copy = machine->spare_copies;
  if (copy)
    machine->spare_copies = copy->next;
  else
    copy = xg_sim_take(machine, sizeof *copy);
  uint32_t lanes = XG_SIM_ALL_LANES >> (XG_SIM_LANES - access->length / access->size)
                                           << access->lane;
  *copy = (xg_sim_pending_copy){warp->pending_copies,
                                (uint32_t)access->address - access->lane * access->size,
                                access->size, lanes, warp->committed_groups[access->lane]};
  warp->pending_copies = copy;
}

void xg_sim_async_copy(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  const xg_sim_operand *operands = instruction->operands;
  const uint32_t *lengths = xg_sim_row(warp, operands[3]);
  uint32_t size = xg_sim_row(warp, operands[2])[0],
           whole = xg_sim_lanes_equal(lengths, size) & mask;
  xg_sim_request source, destination;
  xg_sim_prepare_request(&source, warp, (xg_sim_form){.space = XG_SIM_GLOBAL}, operands[0],
                         instruction->immediate, size, whole);
  xg_sim_prepare_request(&destination, warp, (xg_sim_form){.space = XG_SIM_SHARED}, operands[1], 0,
                         size, mask);
  xg_sim_read(warp, &source);
  read_parts(warp, &source, lengths, mask & ~whole);
  // Each run of consecutive lanes is one copy, if its lanes are in the same group.
  uint32_t group = warp->committed_groups[xg_sim_first_lane(mask)];
  bool is_one_group = !(mask & ~xg_sim_lanes_equal(warp->committed_groups, group));
  uint32_t followers = is_one_group ? destination.consecutive : 0;
  XG_SIM_EACH_LANE(lane, mask & ~followers) {
    const uint8_t *data = source.data + (size_t)lane * size;
    xg_sim_access access = xg_sim_access_of(warp, &destination, lane);
    access.length *= xg_sim_count_run(followers, lane);
    xg_sim_locate(warp, &access);
    xg_sim_track_copy_start(warp, &access, data);
    memcpy(access.bytes, data, access.length);
    add_pending_copy(warp, &access);
  }
  xg_sim_count_traffic(warp, &destination, true);
}

void xg_sim_async_commit(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  (void)instruction;
  XG_SIM_EACH_LANE(lane, mask) warp->committed_groups[lane]++;
}

// Which copies end, and who is told of their destinations.
typedef struct {
  uint32_t lanes;
  int64_t pending_groups;  // So many of the latest groups go on. With -1, not even the open one.
  void (*visit)(void *user, uint32_t address, uint32_t length);
  void *user;
} ending;

static void finish_lanes(xg_sim_warp *warp, xg_sim_pending_copy *copy, uint32_t lanes,
                         const ending *end) {
  uint32_t followers = lanes & lanes << 1;
  XG_SIM_EACH_LANE(lane, lanes & ~followers) {
    uint32_t address = copy->origin + lane * copy->size;
    xg_sim_access access = {.address = address,
                            .length = xg_sim_count_run(followers, lane) * copy->size,
                            .size = copy->size,
                            .lane = lane,
                            .space = XG_SIM_SHARED,
                            .owner = warp->block,
                            .bytes = warp->block->shared + address};
    xg_sim_track_copy_end(warp, &access);
    if (end->visit) end->visit(end->user, address, access.length);
  }
  copy->lanes &= ~lanes;
}

static void end_copies(xg_sim_warp *warp, const ending *end) {
  for (xg_sim_pending_copy **link = &warp->pending_copies, *copy; (copy = *link);) {
    uint32_t due = 0;
    XG_SIM_EACH_LANE(lane, copy->lanes & end->lanes)
    due |= (uint32_t)(warp->committed_groups[lane] - copy->group > end->pending_groups) << lane;
    finish_lanes(warp, copy, due, end);
    if (copy->lanes) {
      link = &copy->next;
      continue;
    }
    *link = copy->next;
    copy->next = warp->machine->spare_copies;
    warp->machine->spare_copies = copy;
  }
}

void xg_sim_async_wait(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  end_copies(warp, &(ending){.lanes = mask, .pending_groups = instruction->immediate});
}

void xg_sim_finish_copies(xg_sim_warp *warp, uint32_t lanes,
                          void (*visit)(void *user, uint32_t address, uint32_t length),
                          void *user) {
  end_copies(warp, &(ending){lanes, -1, visit, user});
}
