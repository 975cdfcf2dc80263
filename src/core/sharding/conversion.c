// Between XLA's arrays of devices and lists of a mesh's axes.
//
// Each dimension of an iota form's tiles counts through some *spans* of the device id's digits.
// A mesh expresses a sharding if each of its spans begins and ends between two axes.
#include "core/sharding/mesh.h"

// The digit `id / stride % size`.
typedef struct {
  int64_t stride, size;
} span;

// Each has at least two devices.
typedef struct {
  int count;
  span items[XG_MAX_MESH_AXES];
} span_list;

static bool find_spans(const xg_device_array *tiles, span_list *out_spans) {
  if (tiles->listed.count) return false;
  int next = 0;
  int64_t left = 1, stride = 1;
  for (int dimension = 0; dimension < tiles->sizes.count; dimension++) {
    for (int64_t wanted = tiles->sizes.items[dimension]; wanted > 1;) {
      if (left == 1) {
        int digit = (int)tiles->transpose.items[next++];
        left = tiles->reshape.items[digit];
        stride = xg_list_product(
            (xg_list){tiles->reshape.count - digit - 1, tiles->reshape.items + digit + 1});
      }
      int64_t size = xg_min(wanted, left);
      if (wanted % size != 0 || left % size != 0) return false;
      wanted /= size;
      left /= size;
      out_spans->items[out_spans->count++] = (span){stride * left, size};
    }
  }
  return true;
}

// The strides at which axes begin, in increasing order. Each divides the next.
typedef struct {
  int count;
  int64_t items[XG_MAX_MESH_AXES + 1];
} stride_chain;

static bool add_stride(stride_chain *chain, int64_t stride) {
  int place = 0;
  while (chain->items[place] < stride) place++;
  if (chain->items[place] == stride) return true;
  if (chain->items[place] % stride != 0 || stride % chain->items[place - 1] != 0) return false;
  for (int i = chain->count++; i > place; i--) chain->items[i] = chain->items[i - 1];
  chain->items[place] = stride;
  return true;
}

static void admit_sharding(stride_chain *chain, const xg_sharding *sharding) {
  span_list spans = {0};
  if (!sharding || sharding->kind != XG_SHARDING_TILED || !find_spans(&sharding->tiles, &spans))
    return;
  stride_chain grown = *chain;
  for (int i = 0; i < spans.count; i++)
    if (!add_stride(&grown, spans.items[i].stride)) return;
  *chain = grown;
}

static bool has_manual_subgroup(const xg_sharding *sharding) {
  return sharding && xg_list_contains(sharding->subgroups, XG_SHARDING_MANUAL);
}

static void admit_instructions(stride_chain *chain, xg_computation_vector computations,
                               bool only_manual) {
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      if (!only_manual || has_manual_subgroup(instruction->sharding))
        admit_sharding(chain, instruction->sharding);
    }
  }
}

static void admit_arrays(stride_chain *chain, xg_sharded_array_vector arrays) {
  for (int i = 0; i < arrays.count; i++) admit_sharding(chain, arrays.items[i].sharding);
}

static xg_mesh split_into_primes(const stride_chain *chain) {
  xg_mesh mesh = {.device_count = (int)chain->items[chain->count - 1]};
  for (int i = chain->count - 1; i > 0; i--) {
    mesh.leading |= 1U << mesh.count;
    int64_t stride = chain->items[i];
    for (int64_t prime = 2; stride > chain->items[i - 1];) {
      while (stride / chain->items[i - 1] % prime != 0) prime++;
      mesh.sizes[mesh.count] = prime;
      mesh.strides[mesh.count++] = stride /= prime;
    }
  }
  return mesh;
}

// Partly manual shardings come first, because only they cannot do with a permuted stand-in.
xg_mesh xg_find_mesh(const xg_module *module) {
  const xg_distribution *distribution = module->distribution;
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  stride_chain chain = {2, {1, distribution->partition_count}};
  admit_instructions(&chain, computations, true);
  admit_arrays(&chain, distribution->arguments);
  admit_arrays(&chain, distribution->results);
  admit_instructions(&chain, computations, false);
  int64_t stride = distribution->partition_count;
  for (int i = 0; i < distribution->mesh.count; i++) {
    int64_t size = distribution->mesh.items[i];
    if (size < 1 || stride % size != 0) break;
    add_stride(&chain, stride /= size);
  }
  xg_arena_release(&scratch);
  return split_into_primes(&chain);
}

static xg_mesh_axes axes_of_span(const xg_mesh *mesh, span digit) {
  xg_axis_set inside = 0;
  for (int axis = 0; axis < mesh->count; axis++)
    if (mesh->strides[axis] >= digit.stride && mesh->strides[axis] < digit.stride * digit.size)
      inside |= 1U << axis;
  return xg_axes_in_set(inside);
}

static bool find_order(const xg_mesh *mesh, const xg_device_array *tiles, xg_mesh_axes *out_order) {
  span_list spans = {0};
  if (!find_spans(tiles, &spans)) return false;
  for (int i = 0; i < spans.count; i++) {
    xg_mesh_axes axes = axes_of_span(mesh, spans.items[i]);
    if (xg_axes_size(mesh, axes) != spans.items[i].size) return false;
    *out_order = xg_axes_joined(*out_order, axes);
  }
  return true;
}

// Any order of the axes in which the tiles' sizes are products of neighbours.
static xg_mesh_axes invent_order(const xg_mesh *mesh, xg_list sizes) {
  xg_mesh_axes order = {0};
  for (int i = 0; i < sizes.count; i++) {
    int64_t wanted = sizes.items[i];
    for (int axis = 0; axis < mesh->count; axis++) {
      if (wanted % mesh->sizes[axis] != 0 || xg_set_of_axes(order) >> axis & 1) continue;
      wanted /= mesh->sizes[axis];
      order.items[order.count++] = (uint8_t)axis;
    }
  }
  return order;
}

xg_converted_sharding xg_sharding_to_mesh(const xg_mesh *mesh, const xg_sharding *sharding) {
  xg_converted_sharding stated = {0};
  if (sharding->kind == XG_SHARDING_MANUAL) stated.manual = xg_all_axes(mesh);
  if (sharding->kind == XG_SHARDING_UNREDUCED) stated.sharding.partial = xg_all_axes(mesh);
  if (sharding->kind != XG_SHARDING_TILED) return stated;
  xg_list sizes = sharding->tiles.sizes;
  stated.is_permuted = !find_order(mesh, &sharding->tiles, &stated.order);
  if (stated.is_permuted) stated.order = invent_order(mesh, sizes);
  int rank = sizes.count - sharding->subgroups.count;
  xg_mesh_axes rest = stated.order;
  for (int i = 0; i < sizes.count; i++) {
    xg_mesh_axes axes = xg_axes_dividing(mesh, rest, sizes.items[i]);
    rest = xg_axes_from(rest, axes.count);
    if (i < rank)
      xg_put_axes(&stated.sharding, i, axes);
    else if (sharding->subgroups.items[i - rank] == XG_SHARDING_MANUAL)
      stated.manual |= xg_set_of_axes(axes);
    else if (sharding->subgroups.items[i - rank] == XG_SHARDING_UNREDUCED)
      stated.sharding.partial |= xg_set_of_axes(axes);
  }
  return stated;
}

const xg_sharding *xg_sharding_from_mesh(xg_arena *arena, const xg_mesh *mesh,
                                         const xg_mesh_sharding *sharding, int rank) {
  assert(!sharding->partial);
  if (!xg_cutting_axes(sharding)) return xg_plain_sharding(XG_SHARDING_REPLICATED);
  int64_t sizes[XG_MAX_RANK + 1];
  xg_mesh_axes order = {0};
  for (int i = 0; i < rank; i++) {
    sizes[i] = xg_tiles_along(mesh, sharding, i);
    order = xg_axes_joined(order, xg_get_axes(sharding, i));
  }
  xg_mesh_axes unused = xg_axes_in_set(xg_all_axes(mesh) & ~xg_cutting_axes(sharding));
  sizes[rank] = xg_axes_size(mesh, unused);
  xg_sharding tiled = {.kind = XG_SHARDING_TILED};
  if (unused.count) tiled.subgroups = xg_list_copy(arena, XG_LIST(XG_SHARDING_REPLICATED));
  tiled.tiles = xg_devices_along(arena, mesh, (xg_list){rank + tiled.subgroups.count, sizes},
                                 xg_axes_joined(order, unused));
  return xg_arena_copy(arena, &tiled, sizeof tiled);
}
