// Loads and stores by lanes. Each lane's offset is a symbolic base plus a constant. Lanes that
// share a base, and whose constants fall into one aligned run, become one vector access. That one
// rule covers contiguous, reversed, repeated and shifted lanes alike.
#include "gpu/kernels/elemental/access.h"

#include "gpu/kernels/elemental/value_cache.h"

typedef struct {
  xg_pointer pointer;
  xg_type offset_type;
  int count;
  xg_expression bases[XG_MAX_LANES];
  int64_t constants[XG_MAX_LANES];
} access;

// An aligned run of elements.
typedef struct {
  xg_expression base;
  int64_t first;
  int width;
} run;

static access describe_access(xg_elemental *emitter, xg_pointer pointer, xg_expression offset,
                              int64_t size) {
  xg_algebra *algebra = emitter->algebra;
  xg_expression resolved = xg_resolve(algebra, offset);
  access lanes = {.pointer = pointer,
                  .offset_type = size <= INT32_MAX ? XG_S32 : XG_S64,
                  .count = resolved->lanes};
  assert(lanes.count <= XG_MAX_LANES);
  for (int lane = 0; lane < lanes.count; lane++) {
    xg_expression place = xg_at_lane(algebra, resolved, lane);
    lanes.bases[lane] = xg_without_constant(algebra, place);
    lanes.constants[lane] = place->constant;
  }
  return lanes;
}

static run run_around(const access *lanes, int lane, int width) {
  return (run){lanes->bases[lane], lanes->constants[lane] & -(int64_t)width, width};
}

// The lane's place in the run, or -1.
static int place_in(const access *lanes, int lane, run part) {
  int64_t place = lanes->constants[lane] - part.first;
  return lanes->bases[lane] == part.base && place >= 0 && place < part.width ? (int)place : -1;
}

static int used_elements(const access *lanes, run part) {
  unsigned used = 0;
  for (int lane = 0; lane < lanes->count; lane++) {
    int place = place_in(lanes, lane, part);
    if (place >= 0) used |= 1U << place;
  }
  return __builtin_popcount(used);
}

static int widest_run(const access *lanes, int lane) {
  return (int)xg_common_factor(lanes->bases[lane],
                               XG_VECTOR_BYTES / xg_type_bytes(lanes->pointer.type));
}

static run widest_full_run(const access *lanes, int lane) {
  int width = widest_run(lanes, lane);
  while (width > 1 && used_elements(lanes, run_around(lanes, lane, width)) < width) width /= 2;
  return run_around(lanes, lane, width);
}

// Keeps the constant apart where it can, so that it ends up in the instruction's address.
static xg_pointer locate(xg_elemental *emitter, const access *lanes, xg_expression place,
                         xg_value *out_offset) {
  xg_expression base = xg_without_constant(emitter->algebra, place);
  if (place->constant < 0 || base->low < 0 || base->term_count == 0) {
    *out_offset = xg_materialize(emitter, place, 0, lanes->offset_type);
    return lanes->pointer;
  }
  *out_offset = xg_integer(emitter->kernel, lanes->offset_type, place->constant);
  return xg_advance(emitter->kernel, lanes->pointer,
                    xg_materialize(emitter, base, 0, lanes->offset_type));
}

static xg_expression start_of(xg_elemental *emitter, run part) {
  return xg_affine(emitter->algebra, part.base, 1, part.first);
}

static void load_run(xg_elemental *emitter, const access *lanes, xg_expression start, int width,
                     xg_value *out_values) {
  xg_value offset;
  xg_pointer pointer = locate(emitter, lanes, start, &offset);
  xg_load_vector(emitter->kernel, pointer, offset, width, out_values);
}

xg_lanes xg_load_lanes(xg_elemental *emitter, xg_pointer pointer, xg_expression offset) {
  access lanes = describe_access(emitter, pointer, offset, offset->high);
  xg_value *values = NULL, loaded[XG_MAX_LANES];
  xg_lanes result = xg_new_lanes(emitter, lanes.count, &values);
  for (int lane = 0; lane < lanes.count; lane++) {
    if (values[lane].handle) continue;
    run part = widest_full_run(&lanes, lane);
    load_run(emitter, &lanes, start_of(emitter, part), part.width, loaded);
    for (int other = lane; other < lanes.count; other++)
      if (place_in(&lanes, other, part) >= 0) values[other] = loaded[place_in(&lanes, other, part)];
  }
  return result;
}

void xg_store_lanes(xg_elemental *emitter, xg_pointer pointer, xg_expression offset,
                    xg_lanes values) {
  access lanes = describe_access(emitter, pointer, offset, offset->high);
  assert(values.count == 1 || values.count == lanes.count);
  bool is_stored[XG_MAX_LANES] = {0};
  for (int lane = 0; lane < lanes.count; lane++) {
    if (is_stored[lane]) continue;
    run part = widest_full_run(&lanes, lane);
    xg_value ordered[XG_MAX_LANES], place;
    for (int other = lane; other < lanes.count; other++) {
      if (place_in(&lanes, other, part) < 0) continue;
      ordered[place_in(&lanes, other, part)] = xg_lane(values, other);
      is_stored[other] = true;
    }
    xg_pointer located = locate(emitter, &lanes, start_of(emitter, part), &place);
    xg_store_vector(emitter->kernel, located, place, part.width, ordered);
  }
}

typedef struct {
  access lanes;
  const xg_node *node;
  int64_t size;
  bool is_in_bounds;
  bool wants_neighbours;
} input_access;

// An input's run may hold elements that no lane needs, as long as the array has only whole runs.
static run choose_input_run(const input_access *input, int lane) {
  // Lanes up to four elements apart fetch every sector between them anyway, even of f64.
  int64_t stride =
      input->lanes.count > 1 ? input->lanes.constants[1] - input->lanes.constants[0] : 0;
  bool wants_neighbours = input->wants_neighbours || (stride >= 2 && stride <= 4);
  for (int width = widest_run(&input->lanes, lane); width > 1; width /= 2) {
    run part = run_around(&input->lanes, lane, width);
    int used = used_elements(&input->lanes, part);
    if (used == width && input->is_in_bounds) return part;
    if (input->size % width == 0 && (wants_neighbours || 2 * used > width)) return part;
  }
  return run_around(&input->lanes, lane, 1);
}

static xg_value_key element_key(const input_access *input, xg_expression *base, int64_t constant) {
  return (xg_value_key){input->node, constant, {1, base}};
}

static void load_input_run(xg_elemental *emitter, const input_access *input, run part) {
  xg_algebra *algebra = emitter->algebra;
  xg_expression start = start_of(emitter, part);
  if (!input->is_in_bounds) {
    xg_expression number =
        xg_clamp_below(algebra, xg_quotient(algebra, start, part.width), input->size / part.width);
    start = xg_affine(algebra, number, part.width, 0);
  }
  xg_value loaded[XG_MAX_LANES];
  load_run(emitter, &input->lanes, start, part.width, loaded);
  for (int i = 0; i < part.width; i++)
    xg_cache_value(emitter, element_key(input, &part.base, part.first + i), &loaded[i],
                   sizeof *loaded);
}

xg_lanes xg_load_input(xg_elemental *emitter, const xg_node *node, xg_expression offset) {
  int64_t size = xg_element_count(node->instruction->shape);
  input_access input = {
      .lanes = describe_access(emitter, emitter->buffers[node->buffer], offset, size),
      .node = node,
      .size = size,
      .is_in_bounds = xg_is_within(offset, size),
      .wants_neighbours = xg_has_unit_stride(offset, XG_TAG_UNROLLED),
  };
  xg_value *values = NULL;
  xg_lanes result = xg_new_lanes(emitter, input.lanes.count, &values);
  for (int lane = 0; lane < result.count; lane++) {
    xg_value_key key = element_key(&input, &input.lanes.bases[lane], input.lanes.constants[lane]);
    if (!xg_cached_value(emitter, key))
      load_input_run(emitter, &input, choose_input_run(&input, lane));
    values[lane] = *(const xg_value *)xg_cached_value(emitter, key);
  }
  return result;
}
