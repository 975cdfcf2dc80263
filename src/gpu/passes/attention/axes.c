#include "gpu/passes/attention/axes.h"

#include <string.h>

static xg_placement *new_placement(xg_axes *axes) {
  xg_placement *placement = XG_NEW(axes->algebra.arena, xg_placement);
  XG_PUSH(axes->algebra.arena, &axes->placements, placement);
  return placement;
}

xg_placement *xg_start_axes(xg_axes *axes, const xg_instruction *dot) {
  const xg_dot_attributes *dimensions = dot->attributes.dot;
  int left_end = dot->operands[0]->shape->rank - dimensions->lhs_contracting.count;
  if (dot->shape->rank > XG_MAX_AXES) return NULL;
  int64_t strides[XG_MAX_AXES];
  xg_shape_strides(dot->shape, strides);
  xg_placement *placement = new_placement(axes);
  for (int i = 0; i < dot->shape->rank; i++) {
    if (dot->shape->dimensions[i] == 1) continue;
    axes->sizes[axes->count] = dot->shape->dimensions[i];
    xg_role side = i < left_end ? XG_ROLE_QUERY : XG_ROLE_KEY;
    axes->roles[axes->count] = i < dimensions->lhs_batch.count ? XG_ROLE_BATCH : side;
    placement->strides[axes->count++] = strides[i];
  }
  return placement;
}

static bool split_axis(xg_axes *axes, int axis, int64_t minor_size) {
  if (axes->count == XG_MAX_AXES || axes->sizes[axis] % minor_size != 0) return false;
  int major = axes->count++;
  axes->sizes[major] = axes->sizes[axis] / minor_size;
  axes->sizes[axis] = minor_size;
  axes->roles[major] = axes->roles[axis];
  for (int i = 0; i < axes->placements.count; i++) {
    int64_t *strides = axes->placements.items[i]->strides;
    strides[major] = strides[axis] * minor_size;
  }
  return true;
}

// Splits axes until each lies within one dimension.
static bool align(xg_axes *axes, const xg_placement *placement, const xg_shape *shape) {
  int64_t boundary = 1;
  for (int i = shape->rank - 1; i > 0; i--) {
    boundary *= shape->dimensions[i];
    for (int axis = 0; axis < axes->count; axis++) {
      int64_t stride = placement->strides[axis];
      if (boundary <= stride || boundary >= stride * axes->sizes[axis]) continue;
      if (boundary % stride != 0 || !split_axis(axes, axis, boundary / stride)) return false;
    }
  }
  return true;
}

static int64_t stride_of(const xg_shape *shape, int64_t dimension) {
  return xg_list_product(
      (xg_list){shape->rank - (int)dimension - 1, shape->dimensions + dimension + 1});
}

// Which of the dimensions an aligned axis with this stride lies in, or -1.
static int find_among(const xg_shape *shape, xg_list dimensions, int64_t stride) {
  for (int i = 0; i < dimensions.count; i++) {
    int64_t least = stride_of(shape, dimensions.items[i]);
    if (stride >= least && stride < least * shape->dimensions[dimensions.items[i]]) return i;
  }
  return -1;
}

xg_placement *xg_carry_placement(xg_axes *axes, xg_placement *placement, const xg_shape *shape,
                                 xg_list from, const xg_shape *new_shape, xg_list to) {
  if (!align(axes, placement, shape)) return NULL;
  xg_placement *carried = new_placement(axes);
  for (int axis = 0; axis < axes->count; axis++) {
    int found = find_among(shape, from, placement->strides[axis]);
    if (found < 0) continue;
    carried->strides[axis] = placement->strides[axis] / stride_of(shape, from.items[found]) *
                             stride_of(new_shape, to.items[found]);
  }
  return carried;
}

bool xg_same_placement(const xg_placement *left, const xg_placement *right) {
  return memcmp(left, right, sizeof *left) == 0;
}

bool xg_spans_role(xg_axes *axes, xg_placement *placement, const xg_shape *shape,
                   xg_list dimensions, xg_role role) {
  if (!align(axes, placement, shape)) return false;
  for (int axis = 0; axis < axes->count; axis++)
    if ((find_among(shape, dimensions, placement->strides[axis]) >= 0) !=
        (axes->roles[axis] == role))
      return false;
  return true;
}

int64_t xg_role_size(const xg_axes *axes, xg_role role) {
  int64_t size = 1;
  for (int axis = 0; axis < axes->count; axis++)
    if (axes->roles[axis] == role) size *= axes->sizes[axis];
  return size;
}

// The positions of `keys`, from the largest to the smallest. Equal ones stay in order.
static void sort_descending(int count, const int64_t *keys, int64_t *out_order) {
  for (int i = 0; i < count; i++) {
    int place = i;
    for (; place > 0 && keys[out_order[place - 1]] < keys[i]; place--)
      out_order[place] = out_order[place - 1];
    out_order[place] = i;
  }
}

// With the longest axis of the queries first, heads that share keys are neighbours, and a tile of
// them covers few positions. That suits a causal mask.
void xg_freeze_axes(xg_axes *axes) {
  int64_t keys[XG_MAX_AXES] = {0}, order[XG_MAX_AXES] = {0};
  for (int axis = 0; axis < axes->count; axis++) {
    keys[axis] = axes->roles[axis] == XG_ROLE_QUERY ? axes->sizes[axis]
                                                    : axes->placements.items[0]->strides[axis];
    axes->variables[axis] =
        xg_unknown(&axes->algebra, axes->sizes[axis], 1U << axes->roles[axis], NULL);
  }
  sort_descending(axes->count, keys, order);
  for (int i = 0; i < axes->count; i++) axes->order[i] = (int)order[i];
}

int64_t xg_rest_size(xg_placed array) {
  int64_t size = 1;
  for (int i = 0; i < array.rest.count; i++)
    size *= array.value->shape->dimensions[array.rest.items[i]];
  return size;
}

xg_index xg_index_of_placed(xg_axes *axes, xg_placed array, xg_expression along_rest) {
  xg_algebra *algebra = &axes->algebra;
  const xg_shape *shape = array.value->shape;
  xg_expression offset = xg_number(algebra, 0);
  for (int axis = 0; axis < axes->count; axis++)
    offset = xg_scale_add(algebra, axes->variables[axis], array.placement->strides[axis], offset);
  for (int i = array.rest.count - 1; i >= 0; i--) {
    int64_t size = shape->dimensions[array.rest.items[i]];
    offset = xg_scale_add(algebra, xg_modulo(algebra, along_rest, size),
                          stride_of(shape, array.rest.items[i]), offset);
    along_rest = xg_quotient(algebra, along_rest, size);
  }
  return xg_delinearize(algebra, offset, xg_dimensions(shape));
}

// An array cut into its axes and the dimensions of its rest, in canonical order.
typedef struct {
  int count, rank;
  int64_t sizes[XG_MAX_RANK], strides[XG_MAX_RANK];
  int64_t by_stride[XG_MAX_RANK];  // Their order in the placed array.
  int64_t canonical_sizes[3];
} pieces;

static void add_piece(pieces *cut, int64_t size, int64_t stride) {
  cut->sizes[cut->count] = size;
  cut->strides[cut->count++] = stride;
}

static pieces cut_up(const xg_axes *axes, xg_placed array, xg_form form) {
  xg_role roles[] = {XG_ROLE_BATCH, form.rows, xg_opposite_role(form.rows)};
  pieces cut = {0};
  while (cut.rank < (form.kind == XG_FORM_SCORES ? 3 : 2)) {
    for (int i = 0; i < axes->count; i++) {
      int axis = axes->order[i];
      if (axes->roles[axis] == roles[cut.rank])
        add_piece(&cut, axes->sizes[axis], array.placement->strides[axis]);
    }
    cut.canonical_sizes[cut.rank] = xg_role_size(axes, roles[cut.rank]);
    cut.rank++;
  }
  for (int i = 0; i < array.rest.count; i++) {
    int64_t size = array.value->shape->dimensions[array.rest.items[i]];
    if (size > 1) add_piece(&cut, size, stride_of(array.value->shape, array.rest.items[i]));
  }
  if (form.kind == XG_FORM_MATRIX) cut.canonical_sizes[cut.rank++] = xg_rest_size(array);
  sort_descending(cut.count, cut.strides, cut.by_stride);
  return cut;
}

xg_instruction *xg_build_canonical(xg_computation *computation, const xg_axes *axes,
                                   xg_instruction *value, xg_placed model, xg_form form) {
  xg_arena *arena = axes->algebra.arena;
  pieces cut = cut_up(axes, model, form);
  xg_list order = {cut.count, cut.by_stride};
  value = xg_build_reshape(computation, value, xg_list_gather(arena, cut.sizes, order));
  value = xg_build_transpose(computation, value, xg_list_invert_permutation(arena, order));
  return xg_build_reshape(computation, value, (xg_list){cut.rank, cut.canonical_sizes});
}

xg_instruction *xg_build_placed(xg_computation *computation, const xg_axes *axes,
                                xg_instruction *value, xg_placed model, xg_form form) {
  pieces cut = cut_up(axes, model, form);
  value = xg_build_reshape(computation, value, (xg_list){cut.count, cut.sizes});
  value = xg_build_transpose(computation, value, (xg_list){cut.count, cut.by_stride});
  return xg_build_reshape(computation, value, xg_sizes_of(model.value));
}
