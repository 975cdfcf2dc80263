#include "core/sharding/mesh.h"

#include <string.h>

xg_mesh_axes xg_axes_range(xg_mesh_axes axes, int begin, int end) {
  xg_mesh_axes range = {0};
  for (int i = begin; i < end; i++) range.items[range.count++] = axes.items[i];
  return range;
}

xg_mesh_axes xg_axes_joined(xg_mesh_axes major, xg_mesh_axes minor) {
  assert(!(xg_set_of_axes(major) & xg_set_of_axes(minor)));
  for (int i = 0; i < minor.count; i++) major.items[major.count++] = minor.items[i];
  return major;
}

xg_mesh_axes xg_axes_in_set(xg_axis_set set) {
  xg_mesh_axes axes = {0};
  for (; set; set &= set - 1) axes.items[axes.count++] = (uint8_t)__builtin_ctz(set);
  return axes;
}

xg_axis_set xg_set_of_axes(xg_mesh_axes axes) {
  xg_axis_set set = 0;
  for (int i = 0; i < axes.count; i++) set |= 1U << axes.items[i];
  return set;
}

int xg_common_prefix(xg_mesh_axes left, xg_mesh_axes right) {
  int length = 0;
  while (length < left.count && length < right.count && left.items[length] == right.items[length])
    length++;
  return length;
}

xg_mesh_axes xg_axes_before(xg_mesh_axes axes, xg_axis_set set) {
  int length = 0;
  while (length < axes.count && !(set >> axes.items[length] & 1)) length++;
  return xg_axes_range(axes, 0, length);
}

xg_mesh_axes xg_axes_dividing(const xg_mesh *mesh, xg_mesh_axes axes, int64_t size) {
  int length = 0;
  while (length < axes.count && size % mesh->sizes[axes.items[length]] == 0)
    size /= mesh->sizes[axes.items[length++]];
  return xg_axes_range(axes, 0, length);
}

int64_t xg_axes_size(const xg_mesh *mesh, xg_mesh_axes axes) {
  int64_t size = 1;
  for (int i = 0; i < axes.count; i++) size *= mesh->sizes[axes.items[i]];
  return size;
}

int64_t xg_index_along(const xg_mesh *mesh, xg_mesh_axes axes, int64_t device) {
  int64_t index = 0;
  for (int i = 0; i < axes.count; i++) {
    int axis = axes.items[i];
    index = index * mesh->sizes[axis] + device / mesh->strides[axis] % mesh->sizes[axis];
  }
  return index;
}

int64_t xg_device_along(const xg_mesh *mesh, xg_mesh_axes axes, int64_t device, int64_t index) {
  for (int i = axes.count - 1; i >= 0; i--) {
    int64_t size = mesh->sizes[axes.items[i]], stride = mesh->strides[axes.items[i]];
    device += (index % size - device / stride % size) * stride;
    index /= size;
  }
  return device;
}

xg_device_array xg_devices_along(xg_arena *arena, const xg_mesh *mesh, xg_list sizes,
                                 xg_mesh_axes order) {
  int64_t transpose[XG_MAX_MESH_AXES];
  for (int i = 0; i < order.count; i++) transpose[i] = order.items[i];
  return xg_iota_devices(arena, sizes, (xg_list){mesh->count, mesh->sizes},
                         (xg_list){order.count, transpose});
}

const xg_device_array *xg_groups_along(xg_arena *arena, const xg_mesh *mesh, xg_mesh_axes axes) {
  xg_mesh_axes others = xg_axes_in_set(xg_all_axes(mesh) & ~xg_set_of_axes(axes));
  int64_t size = xg_axes_size(mesh, axes);
  xg_device_array groups = xg_devices_along(arena, mesh, XG_LIST(mesh->device_count / size, size),
                                            xg_axes_joined(others, axes));
  return xg_arena_copy(arena, &groups, sizeof groups);
}

xg_mesh_axes xg_get_axes(const xg_mesh_sharding *sharding, int dimension) {
  xg_mesh_axes axes = {0};
  for (int axis = 0; axis < XG_MAX_MESH_AXES; axis++) {
    if (sharding->dimensions[axis] != dimension + 1) continue;
    axes.items[sharding->places[axis]] = (uint8_t)axis;
    axes.count++;
  }
  return axes;
}

void xg_put_axes(xg_mesh_sharding *sharding, int dimension, xg_mesh_axes axes) {
  for (int axis = 0; axis < XG_MAX_MESH_AXES; axis++)
    if (sharding->dimensions[axis] == dimension + 1)
      sharding->dimensions[axis] = sharding->places[axis] = 0;
  for (int i = 0; i < axes.count; i++) {
    assert(sharding->dimensions[axes.items[i]] == 0);
    sharding->dimensions[axes.items[i]] = (uint8_t)(dimension + 1);
    sharding->places[axes.items[i]] = (uint8_t)i;
  }
}

xg_axis_set xg_cutting_axes(const xg_mesh_sharding *sharding) {
  xg_axis_set set = 0;
  for (int axis = 0; axis < XG_MAX_MESH_AXES; axis++)
    if (sharding->dimensions[axis]) set |= 1U << axis;
  return set;
}

bool xg_same_sharding(const xg_mesh_sharding *left, const xg_mesh_sharding *right) {
  return left->partial == right->partial &&
         memcmp(left->dimensions, right->dimensions, sizeof left->dimensions) == 0 &&
         memcmp(left->places, right->places, sizeof left->places) == 0;
}

int64_t xg_local_size(const xg_mesh *mesh, const xg_mesh_sharding *sharding, const xg_shape *whole,
                      int dimension) {
  return xg_ceil_divide(whole->dimensions[dimension], xg_tiles_along(mesh, sharding, dimension));
}

const xg_shape *xg_local_shape(xg_arena *arena, const xg_mesh *mesh,
                               const xg_mesh_sharding *sharding, const xg_shape *whole) {
  if (!xg_cutting_axes(sharding)) return whole;
  int64_t sizes[XG_MAX_RANK];
  for (int i = 0; i < whole->rank; i++) sizes[i] = xg_local_size(mesh, sharding, whole, i);
  return xg_array_shape(arena, whole->type, (xg_list){whole->rank, sizes});
}

double xg_local_bytes(const xg_mesh *mesh, const xg_mesh_sharding *sharding,
                      const xg_shape *whole) {
  double bytes = xg_type_bytes(whole->type);
  for (int i = 0; i < whole->rank; i++) bytes *= (double)xg_local_size(mesh, sharding, whole, i);
  return bytes;
}
