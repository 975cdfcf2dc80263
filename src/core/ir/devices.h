// Arrays of device numbers, which say who holds each tile of an array and who takes part in each
// group of a collective.
#ifndef XG_CORE_IR_DEVICES_H
#define XG_CORE_IR_DEVICES_H

#include "core/ir/graph.h"

enum { XG_MAX_DEVICES = 1 << 20 };

// XLA's TileAssignment. The iota form, `[sizes]<=[reshape]T(transpose)`, is the numbers from zero
// up, reshaped, transposed and reshaped again: its size does not grow with the number of devices.
typedef struct xg_device_array {
  xg_list sizes;
  xg_list reshape, transpose;  // Of the iota form, with as few dimensions as can express it.
  xg_list listed;              // In row-major order. Empty in the iota form.
} xg_device_array;

// Both copy their lists. A list that the iota form can express takes that form.
xg_device_array xg_iota_devices(xg_arena *arena, xg_list sizes, xg_list reshape, xg_list transpose);
xg_device_array xg_listed_devices(xg_arena *arena, xg_list sizes, xg_list devices);

static inline int64_t xg_devices_in(const xg_device_array *array) {
  return xg_list_product(array->sizes);
}
// Positions are row-major. That of a device which the array lacks is -1.
int64_t xg_device_at(const xg_device_array *array, int64_t position);
int64_t xg_position_of(const xg_device_array *array, int64_t device);

// What the numbers in a collective's groups or pairs count: XLA's CollectiveOpGroupMode.
typedef enum {
  XG_CROSS_REPLICA,                // Replicas. Each partition has groups of its own.
  XG_CROSS_PARTITION,              // Partitions. Each replica has groups of its own.
  XG_CROSS_REPLICA_AND_PARTITION,  // Replicas, each with all of its partitions.
  XG_FLATTENED_ID,                 // Devices: replica * partition_count + partition.
} xg_group_mode;

xg_group_mode xg_group_mode_of(const xg_instruction *collective);
int64_t xg_count_numbered(const xg_module *module, xg_group_mode mode);
int64_t xg_group_size(const xg_module *module, const xg_instruction *collective);  // In devices.

// Whether it is a collective or a device's number in a module of several devices. No pass expands
// these, whatever the target keeps.
bool xg_needs_devices(const xg_module *module, const xg_instruction *instruction);

#endif
