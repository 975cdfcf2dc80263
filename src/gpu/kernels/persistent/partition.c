#include "gpu/kernels/persistent/partition.h"

#include <string.h>

enum { MOST_DIGITS = 2 * XG_GRID_AXES + 1, VECTOR = 4 };

// Tiles keep to whole vectors of f32 where the size does.
int64_t xg_tile_length(int64_t size, int64_t blocks) {
  int64_t length = xg_ceil_divide(size, blocks);
  return size % VECTOR == 0 && size % blocks != 0 && length > VECTOR ? xg_round_up(length, VECTOR)
                                                                     : length;
}

static int64_t tile_of(xg_cut cut) { return xg_tile_length(cut.size, cut.blocks); }

bool xg_are_disjoint_cuts(xg_cut left, xg_cut right) {
  return left.size == 0 || right.size == 0 || left.stride % (right.stride * right.size) == 0 ||
         right.stride % (left.stride * left.size) == 0;
}

bool xg_partitions_equal(const xg_partition *left, const xg_partition *right) {
  return memcmp(left, right, sizeof *left) == 0;
}

int64_t xg_tile_elements(const xg_partition *partition) {
  int64_t count = partition->count;
  for (int axis = 0; axis < XG_GRID_AXES; axis++)
    if (partition->cuts[axis].size)
      count = count / partition->cuts[axis].size * tile_of(partition->cuts[axis]);
  return count;
}

int64_t xg_tile_run(const xg_partition *partition) {
  int64_t run = partition->count;
  for (int axis = 0; axis < XG_GRID_AXES; axis++) {
    xg_cut cut = partition->cuts[axis];
    if (cut.size) run = xg_gcd(run, cut.stride * xg_gcd(cut.size, tile_of(cut)));
  }
  return run;
}

static xg_expression start_of(const xg_grid_place *place, int axis, xg_cut cut) {
  int64_t tile = tile_of(cut), unit = xg_gcd(cut.size, tile);
  xg_expression units = xg_affine(place->algebra, place->at[axis], tile / unit, 0);
  return xg_affine(place->algebra,
                   xg_clamp_below(place->algebra, units, (cut.size - tile) / unit + 1), unit, 0);
}

// An offset as the digits that are cut, and those before, between and after them.
typedef struct {
  int count;
  int64_t whole[MOST_DIGITS], tile[MOST_DIGITS];
  xg_expression starts[MOST_DIGITS];
} digits;

static void add_digit(digits *all, int64_t whole, int64_t tile, xg_expression start) {
  all->whole[all->count] = whole;
  all->tile[all->count] = tile;
  all->starts[all->count++] = start;
}

static digits digits_of(const xg_grid_place *place, const xg_partition *partition) {
  digits all = {0};
  xg_expression zero = xg_number(place->algebra, 0);
  int64_t rest = partition->count;
  int major = partition->cuts[1].stride > partition->cuts[0].stride;
  for (int i = 0; i < XG_GRID_AXES; i++) {
    xg_cut cut = partition->cuts[major ^ i];
    if (cut.size == 0) continue;
    int64_t above = rest / (cut.stride * cut.size);
    add_digit(&all, above, above, zero);
    add_digit(&all, cut.size, tile_of(cut), start_of(place, major ^ i, cut));
    rest = cut.stride;
  }
  add_digit(&all, rest, rest, zero);
  return all;
}

xg_expression xg_whole_offset(const xg_grid_place *place, const xg_partition *partition,
                              xg_expression local) {
  digits all = digits_of(place, partition);
  xg_index index = xg_delinearize(place->algebra, local, (xg_list){all.count, all.tile});
  return xg_linearize(place->algebra, xg_shift_index(place->algebra, index, 1, all.starts),
                      (xg_list){all.count, all.whole});
}

xg_expression xg_local_offset(const xg_grid_place *place, const xg_partition *partition,
                              xg_expression whole) {
  digits all = digits_of(place, partition);
  xg_index index = xg_delinearize(place->algebra, whole, (xg_list){all.count, all.whole});
  return xg_linearize(place->algebra, xg_shift_index(place->algebra, index, -1, all.starts),
                      (xg_list){all.count, all.tile});
}

static xg_expression digit_of(xg_algebra *algebra, xg_cut cut, xg_expression whole) {
  return xg_modulo(algebra, xg_quotient(algebra, whole, cut.stride), cut.size);
}

bool xg_is_in_tile(const xg_grid_place *place, int axis, xg_cut cut, xg_expression whole) {
  return cut.size == 0 || xg_is_within(xg_scale_add(place->algebra, start_of(place, axis, cut), -1,
                                                    digit_of(place->algebra, cut, whole)),
                                       tile_of(cut));
}

xg_expression xg_wrapped_offset(xg_algebra *algebra, xg_index index, const xg_shape *shape) {
  xg_index wrapped = xg_new_index(algebra, index.rank);
  for (int i = 0; i < index.rank; i++)
    wrapped.at[i] = xg_modulo(algebra, xg_resolve(algebra, index.at[i]), shape->dimensions[i]);
  return xg_linearize(algebra, wrapped, xg_dimensions(shape));
}

// Lanes lie within one run, so the first speaks for all.
xg_value xg_emit_is_first_with(xg_elemental *emitter, const xg_grid_place *place,
                               const xg_partition *partition, xg_expression whole) {
  xg_value is_first = xg_integer(emitter->kernel, XG_PRED, true);
  for (int axis = 0; axis < XG_GRID_AXES; axis++) {
    xg_cut cut = partition->cuts[axis];
    if (cut.size == 0 || xg_is_even_cut(cut)) continue;
    xg_expression past = xg_scale_add(place->algebra, place->at[axis], -tile_of(cut),
                                      digit_of(place->algebra, cut, whole));
    is_first =
        xg_and(emitter->kernel, is_first, xg_emit_is_within(emitter, past, tile_of(cut)).values[0]);
  }
  return is_first;
}

xg_value xg_emit_owns(xg_elemental *emitter, const xg_grid_place *place,
                      const xg_partition *partition, xg_expression whole) {
  xg_value owns = xg_emit_is_first_with(emitter, place, partition, whole);
  for (int axis = 0; axis < XG_GRID_AXES; axis++)
    if (partition->cuts[axis].size == 0)
      owns = xg_and(emitter->kernel, owns, xg_emit_is_zero(emitter, place->at[axis]));
  return owns;
}
