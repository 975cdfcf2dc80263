#include "sim/engine/asynchronous/boxes.h"

#include <inttypes.h>
#include <string.h>

#include "sim/engine/checks/proxy.h"

#define REFUSE(...) xg_sim_raise(warp, lane, XG_SIM_FAULT_ILLEGAL_INSTRUCTION, __VA_ARGS__)

static xg_sim_tensor_map read_map(const xg_sim_warp *warp, uint32_t lane, uint64_t generic) {
  xg_sim_space space = xg_sim_space_of(generic);
  if (space != XG_SIM_GLOBAL && space != XG_SIM_PARAMETER)
    REFUSE("a tensor map must be in global, constant or parameter memory");
  if (generic % XG_SIM_TENSOR_MAP_ALIGNMENT)
    xg_sim_raise(warp, lane, XG_SIM_FAULT_MISALIGNED,
                 "misaligned access: a tensor map must be aligned to 64 bytes");
  xg_sim_access access =
      xg_sim_bulk_access(space, generic - xg_sim_window(space), XG_SIM_TENSOR_MAP_BYTES, lane);
  xg_sim_locate(warp, &access);
  xg_sim_tensor_map map;
  memcpy(&map, access.bytes, sizeof map);
  if (map.signature != XG_SIM_TENSOR_MAP_SIGNATURE) REFUSE("its tensor map was never encoded");
  return map;
}

static xg_sim_box open_row(const xg_sim_warp *warp, const xg_sim_instruction *instruction,
                           uint32_t lane) {
  uint64_t address = xg_sim_get(warp, instruction->operands[XG_SIM_BULK_OTHER], lane);
  uint32_t bytes = xg_sim_row(warp, instruction->operands[XG_SIM_BULK_BYTES])[lane];
  if ((address | bytes) % XG_SIM_CHUNK_BYTES)
    xg_sim_raise(warp, lane, XG_SIM_FAULT_MISALIGNED,
                 "misaligned access: a bulk copy of %u bytes at 0x%" PRIx64
                 ", which are not both multiples of 16",
                 bytes, address);
  xg_sim_type type = instruction->form.type ? instruction->form.type : XG_SIM_U8;
  xg_sim_tensor_map map = {
      .address = address, .sizes = {bytes / (uint32_t)xg_sim_bytes(type)}, .type = type, .rank = 1};
  return (xg_sim_box){.map = map, .row_bytes = bytes, .bytes = bytes};
}

static void read_taps(const xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t lane,
                      xg_sim_box *box) {
  const xg_sim_tensor_map *map = &box->map;
  const xg_sim_operand *taps = instruction->operands + XG_SIM_BULK_COORDINATES + map->rank;
  for (int axis = 1; axis < map->rank - 1; axis++) {
    int64_t end = (int64_t)map->sizes[axis] + map->upper[axis - 1];
    if (box->start[axis] < map->lower[axis - 1] || box->start[axis] >= end)
      REFUSE("coordinate %d is %" PRId64 ", outside the bounding box [%d, %" PRId64 ")", axis,
             box->start[axis], map->lower[axis - 1], end);
    if (instruction->action != XG_SIM_BULK_LOAD) continue;
    box->taps[axis] = (uint16_t)xg_sim_get(warp, taps[axis - 1], lane);
    if (box->taps[axis] >> 16 / (map->rank - 2))
      REFUSE("an im2col offset of %" PRId64 " is too large for rank %d", box->taps[axis],
             map->rank);
  }
}

static uint64_t count_rows(const xg_sim_tensor_map *map) {
  if (map->is_im2col) return map->box[1];
  uint64_t rows = 1;
  for (int axis = 1; axis < map->rank; axis++)
    rows *= (uint64_t)xg_ceil_divide(map->box[axis], map->steps[axis]);
  return rows;
}

xg_sim_box xg_sim_open_box(const xg_sim_warp *warp, const xg_sim_instruction *instruction,
                           uint32_t lane) {
  const xg_sim_operand *operands = instruction->operands;
  if (operands[XG_SIM_BULK_BYTES]) return open_row(warp, instruction, lane);
  xg_sim_box box = {read_map(warp, lane, xg_sim_get(warp, operands[XG_SIM_BULK_OTHER], lane)),
                    .has_map = true};
  const xg_sim_tensor_map *map = &box.map;
  if (map->rank != instruction->form.count ||
      !map->is_im2col != !(instruction->form.flags & XG_SIM_IM2COL))
    REFUSE("its tensor map is for %s copies of rank %d", map->is_im2col ? "im2col" : "tiled",
           map->rank);
  for (int axis = 0; axis < map->rank; axis++) {
    box.at[axis] = box.start[axis] =
        (int32_t)xg_sim_get(warp, operands[XG_SIM_BULK_COORDINATES + axis], lane);
    if (box.start[axis] < 0 && instruction->action == XG_SIM_BULK_STORE)
      REFUSE("a store cannot begin at the negative coordinate %" PRId64, box.start[axis]);
  }
  if (box.start[0] * xg_sim_bytes(map->type) % XG_SIM_CHUNK_BYTES)
    xg_sim_raise(warp, lane, XG_SIM_FAULT_MISALIGNED,
                 "misaligned access: rows from element %" PRId64
                 " begin at no multiple of 16 bytes",
                 box.start[0]);
  if (map->is_im2col) read_taps(warp, instruction, lane, &box);
  box.row_bytes = map->box[0] * (uint32_t)xg_sim_bytes(map->type);
  if (box.row_bytes < map->swizzle_bytes)
    REFUSE("rows of %u bytes under a swizzle of %d have no documented layout", box.row_bytes,
           map->swizzle_bytes);
  box.bytes = (uint32_t)xg_min((int64_t)(count_rows(map) * box.row_bytes), INT32_MAX);
  return box;
}

// An im2col box runs on through the bounding box, and from one image into the next.
static void step(xg_sim_box *box) {
  const xg_sim_tensor_map *map = &box->map;
  for (int axis = 1; axis < map->rank; axis++) {
    box->at[axis] += map->steps[axis];
    if (axis == map->rank - 1) return;
    int64_t end = map->is_im2col ? (int64_t)map->sizes[axis] + map->upper[axis - 1]
                                 : box->start[axis] + map->box[axis];
    if (box->at[axis] < end) return;
    box->at[axis] = map->is_im2col ? map->lower[axis - 1] : box->start[axis];
  }
}

static bool clip_row(const xg_sim_box *box, xg_sim_box_row *out_row) {
  const xg_sim_tensor_map *map = &box->map;
  int64_t size = xg_sim_bytes(map->type), left = box->start[0] * size;
  int64_t begin = xg_max(left, 0);
  int64_t end = xg_min(left + box->row_bytes, (int64_t)map->sizes[0] * size);
  *out_row = (xg_sim_box_row){map->address + (uint64_t)begin,
                              box->next_offset + (uint32_t)(begin - left), (uint32_t)(end - begin)};
  for (int axis = 1; axis < map->rank; axis++) {
    uint64_t index = (uint64_t)(box->at[axis] + box->taps[axis]);
    if (index >= map->sizes[axis]) return false;
    out_row->address += index * map->outer_strides[axis - 1];
  }
  return begin < end;
}

bool xg_sim_next_box_row(xg_sim_box *box, xg_sim_box_row *out_row) {
  while (box->next_offset < box->bytes) {
    bool is_inside = clip_row(box, out_row);
    box->next_offset += box->row_bytes;
    step(box);
    if (is_inside) return true;
  }
  return false;
}
