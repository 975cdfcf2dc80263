#include "core/ir/devices.h"

#include "core/ir/sharding.h"

// One dimension of the transposed iota, and how far apart its neighbours' numbers are.
typedef struct {
  int64_t size, stride;
} digit;

static digit digit_of(xg_list reshape, int64_t dimension) {
  xg_list minor = {reshape.count - (int)dimension - 1, reshape.items + dimension + 1};
  return (digit){reshape.items[dimension], xg_list_product(minor)};
}

// From digits in the order of positions, major first, that together count every number once.
static xg_device_array from_digits(xg_arena *arena, xg_list sizes, const digit *digits, int count) {
  int64_t *reshape = XG_NEW_ARRAY(arena, int64_t, count + 1);
  int64_t *transpose = XG_NEW_ARRAY(arena, int64_t, count + 1);
  reshape[0] = 1;
  for (int i = 0; i < count; i++) {
    for (int j = 0; j < count; j++) transpose[i] += digits[j].stride > digits[i].stride;
    reshape[transpose[i]] = digits[i].size;
  }
  int rank = count ? count : 1;
  return (xg_device_array){xg_list_copy(arena, sizes), {rank, reshape}, {rank, transpose}, {0}};
}

xg_device_array xg_iota_devices(xg_arena *arena, xg_list sizes, xg_list reshape,
                                xg_list transpose) {
  digit *digits = XG_NEW_ARRAY(arena, digit, reshape.count);
  int count = 0;
  for (int i = 0; i < reshape.count; i++) {
    digit next = digit_of(reshape, transpose.count ? transpose.items[i] : i);
    if (next.size == 1) continue;
    if (count > 0 && digits[count - 1].stride == next.stride * next.size)
      digits[count - 1] = (digit){digits[count - 1].size * next.size, next.stride};
    else
      digits[count++] = next;
  }
  return from_digits(arena, sizes, digits, count);
}

// The only iota form that could equal the list: each digit runs for as long as its stride holds.
static bool guess_iota(xg_arena *arena, xg_list sizes, xg_list devices, xg_device_array *out_iota) {
  enum { MOST_DIGITS = 32 };
  digit digits[MOST_DIGITS];
  int first = MOST_DIGITS;
  for (int64_t step = 1; step < devices.count; step *= digits[first].size) {
    digit next = {2, devices.items[step]};
    while (next.size * step < devices.count &&
           devices.items[next.size * step] == next.size * next.stride)
      next.size++;
    for (int i = first; i < MOST_DIGITS; i++)
      if (digits[i].stride == next.stride) return false;
    digits[--first] = next;
  }
  *out_iota = from_digits(arena, sizes, digits + first, MOST_DIGITS - first);
  return xg_list_product(out_iota->reshape) == devices.count;
}

xg_device_array xg_listed_devices(xg_arena *arena, xg_list sizes, xg_list devices) {
  xg_device_array iota = {0};
  bool is_iota = guess_iota(arena, sizes, devices, &iota);
  for (int i = 0; is_iota && i < devices.count; i++)
    is_iota = xg_device_at(&iota, i) == devices.items[i];
  if (is_iota) return iota;
  return (xg_device_array){.sizes = xg_list_copy(arena, sizes),
                           .listed = xg_list_copy(arena, devices)};
}

int64_t xg_device_at(const xg_device_array *array, int64_t position) {
  if (array->listed.count) return array->listed.items[position];
  int64_t device = 0;
  for (int i = array->transpose.count - 1; i >= 0; i--) {
    digit next = digit_of(array->reshape, array->transpose.items[i]);
    device += position % next.size * next.stride;
    position /= next.size;
  }
  return device;
}

int64_t xg_position_of(const xg_device_array *array, int64_t device) {
  if (array->listed.count) return xg_list_find(array->listed, device);
  if (device >= xg_devices_in(array)) return -1;
  int64_t position = 0;
  for (int i = 0; i < array->transpose.count; i++) {
    digit next = digit_of(array->reshape, array->transpose.items[i]);
    position = position * next.size + device / next.stride % next.size;
  }
  return position;
}

xg_group_mode xg_group_mode_of(const xg_instruction *collective) {
  const xg_collective_attributes *attributes = &collective->attributes.collective;
  if (attributes->channel_id == XG_NO_CHANNEL) return XG_CROSS_REPLICA;
  if (attributes->use_global_device_ids) return XG_FLATTENED_ID;
  switch (collective->opcode) {
    case XG_OPCODE_ALL_GATHER:
    case XG_OPCODE_ALL_GATHER_START:
    case XG_OPCODE_ALL_REDUCE:
    case XG_OPCODE_ALL_REDUCE_START:
    case XG_OPCODE_REDUCE_SCATTER: return XG_CROSS_REPLICA_AND_PARTITION;
    default: return XG_CROSS_PARTITION;
  }
}

int64_t xg_count_numbered(const xg_module *module, xg_group_mode mode) {
  if (mode == XG_FLATTENED_ID || !module->distribution) return xg_count_devices(module);
  return mode == XG_CROSS_PARTITION ? module->distribution->partition_count
                                    : module->distribution->replica_count;
}

int64_t xg_group_size(const xg_module *module, const xg_instruction *collective) {
  const xg_device_array *groups = collective->attributes.collective.groups;
  xg_group_mode mode = xg_group_mode_of(collective);
  int64_t size = groups ? groups->sizes.items[1] : xg_count_numbered(module, mode);
  if (mode != XG_CROSS_REPLICA_AND_PARTITION) return size;
  return size * xg_count_numbered(module, XG_CROSS_PARTITION);
}

bool xg_needs_devices(const xg_module *module, const xg_instruction *instruction) {
  xg_opcode opcode = instruction->opcode;
  return xg_count_devices(module) > 1 &&
         (xg_has_trait(opcode, XG_COLLECTIVE) || opcode == XG_OPCODE_PARTITION_ID ||
          opcode == XG_OPCODE_REPLICA_ID);
}
