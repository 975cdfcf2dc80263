// The devices as a mesh, and shardings as lists of its axes.
//
// A device's id is a number in mixed radix, and each digit is an axis. Every axis has a prime size,
// so whatever part of a program's named axis a reshape splits off is a list of whole axes here.
// Nothing in this form grows with the number of devices.
#ifndef XG_CORE_SHARDING_MESH_H
#define XG_CORE_SHARDING_MESH_H

#include "core/ir/sharding.h"

enum { XG_MAX_MESH_AXES = 20 };
_Static_assert(1 << XG_MAX_MESH_AXES >= XG_MAX_DEVICES, "every axis may have size two");

typedef uint32_t xg_axis_set;

typedef struct {
  int count, device_count;
  int64_t sizes[XG_MAX_MESH_AXES], strides[XG_MAX_MESH_AXES];  // Major first.
  xg_axis_set leading;  // Those with which one of the program's own axes begins.
} xg_mesh;

static inline xg_axis_set xg_all_axes(const xg_mesh *mesh) { return (1U << mesh->count) - 1; }

// Axes in the order of their significance in a tile's index, major first.
typedef struct {
  uint8_t count, items[XG_MAX_MESH_AXES];
} xg_mesh_axes;

xg_mesh_axes xg_axes_range(xg_mesh_axes axes, int begin, int end);
static inline xg_mesh_axes xg_axes_from(xg_mesh_axes axes, int begin) {
  return xg_axes_range(axes, begin, axes.count);
}
xg_mesh_axes xg_axes_joined(xg_mesh_axes major, xg_mesh_axes minor);
xg_mesh_axes xg_axes_in_set(xg_axis_set set);  // In the mesh's order.
xg_axis_set xg_set_of_axes(xg_mesh_axes axes);
int xg_common_prefix(xg_mesh_axes left, xg_mesh_axes right);  // Its length.
// The longest prefix that has none of the set.
xg_mesh_axes xg_axes_before(xg_mesh_axes axes, xg_axis_set set);
// The longest prefix whose size divides `size`.
xg_mesh_axes xg_axes_dividing(const xg_mesh *mesh, xg_mesh_axes axes, int64_t size);
int64_t xg_axes_size(const xg_mesh *mesh, xg_mesh_axes axes);

int64_t xg_index_along(const xg_mesh *mesh, xg_mesh_axes axes, int64_t device);
// The device that has this index along the axes, and is where `device` is along the others.
int64_t xg_device_along(const xg_mesh *mesh, xg_mesh_axes axes, int64_t device, int64_t index);
// All devices, in the order of their index along all the axes.
xg_device_array xg_devices_along(xg_arena *arena, const xg_mesh *mesh, xg_list sizes,
                                 xg_mesh_axes order);
// The groups of devices that differ only along the axes, each in the order of that index.
const xg_device_array *xg_groups_along(xg_arena *arena, const xg_mesh *mesh, xg_mesh_axes axes);

// The axes that cut each dimension of an array, or each factor of an operation. Zeroed, it is
// replicated. Manual axes appear nowhere: inside their region they are simply never used.
typedef struct {
  uint8_t dimensions[XG_MAX_MESH_AXES];  // By axis: one more than the dimension, or zero.
  uint8_t places[XG_MAX_MESH_AXES];      // By axis: its position in that dimension's list.
  xg_axis_set partial;                   // The array is the sum of what devices along these hold.
} xg_mesh_sharding;

xg_mesh_axes xg_get_axes(const xg_mesh_sharding *sharding, int dimension);
// The axes must cut no other dimension.
void xg_put_axes(xg_mesh_sharding *sharding, int dimension, xg_mesh_axes axes);
xg_axis_set xg_cutting_axes(const xg_mesh_sharding *sharding);
bool xg_same_sharding(const xg_mesh_sharding *left, const xg_mesh_sharding *right);
static inline int64_t xg_tiles_along(const xg_mesh *mesh, const xg_mesh_sharding *sharding,
                                     int dimension) {
  return xg_axes_size(mesh, xg_get_axes(sharding, dimension));
}
// The size of one device's shard, rounded up.
int64_t xg_local_size(const xg_mesh *mesh, const xg_mesh_sharding *sharding, const xg_shape *whole,
                      int dimension);
const xg_shape *xg_local_shape(xg_arena *arena, const xg_mesh *mesh,
                               const xg_mesh_sharding *sharding, const xg_shape *whole);
double xg_local_bytes(const xg_mesh *mesh, const xg_mesh_sharding *sharding, const xg_shape *whole);

// ---- From and to XLA's form (conversion.c)

// The mesh in which as many of the module's shardings as possible are lists of axes.
xg_mesh xg_find_mesh(const xg_module *module);

// A sharding of the text in a mesh's terms. A maximal one counts as replicated.
typedef struct {
  xg_mesh_sharding sharding;
  xg_axis_set manual;
  // Whether no axes express it. Then `sharding` only has the same tiles: the device at each
  // position of the stated array stands for the one that has this position along `order`.
  bool is_permuted;
  xg_mesh_axes order;
} xg_converted_sharding;

xg_converted_sharding xg_sharding_to_mesh(const xg_mesh *mesh, const xg_sharding *sharding);
const xg_sharding *xg_sharding_from_mesh(xg_arena *arena, const xg_mesh *mesh,
                                         const xg_mesh_sharding *sharding, int rank);

#endif
