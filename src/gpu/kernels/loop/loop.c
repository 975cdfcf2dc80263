// Loop kernels: every thread computes a few elements of each root, on its own.
//
// The lanes of a thread are neighbours, so that accesses are 16 bytes wide. Where the large inputs
// would not be aligned for that, lanes lie a block apart instead, which keeps them coalesced.
// Where much of what a thread reads is broadcast, it makes several trips, an equal part of the
// array apart, and reads that only once.
#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/elemental/elemental.h"

enum {
  // Eight blocks fill a multiprocessor's 2,048 threads. Trips never leave the grid smaller.
  LEAST_BLOCKS_PER_MULTIPROCESSOR = 8,
  // A judgement: by then, reads that matched the streamed ones in size are down to 3% of them.
  MAX_TRIPS = 32,
  // Each interleaved lane is an access of its own. Four of f32 put as much in flight as a vector.
  MAX_INTERLEAVED_LANES = 4,
  // A judgement: with fewer blocks, time is the latency of one thread, which lanes only lengthen.
  LEAST_BLOCKS_WITH_LANES = 8,
  // Of all lanes, around a fold's loop. What that keeps in registers then leaves room for two
  // blocks.
  MOST_LOOPING_CODE = 320,
};

typedef struct {
  int64_t count;
  int lanes;
  bool is_interleaved;
  int64_t trips;
  int64_t vectors;  // In one trip.
  int64_t rest;     // Elements in no whole vector or interleaved tile. They go one to a thread.
} loop_config;

// Whether neighbouring lanes would be scalar loads of neighbouring elements.
static bool splits_vectors(xg_section *section, xg_expression offset, xg_expression element,
                           int lanes) {
  xg_algebra *algebra = &section->algebra;
  if (offset == element || !xg_has_unit_stride(offset, XG_TAG_FAST)) return false;
  xg_expression first =
      xg_affine(algebra, xg_slow_variable(section, (element->high + 1) / lanes, 0), lanes, 0);
  xg_expression low = xg_substitute(algebra, offset, element, first);
  xg_expression high =
      xg_substitute(algebra, offset, element, xg_affine(algebra, first, 1, lanes - 1));
  return high != xg_affine(algebra, low, 1, lanes - 1) ||
         xg_common_factor(low, lanes) < xg_min(lanes, 4);
}

// An input under a quarter of the result's size is mostly read from the cache, aligned or not.
static bool prefers_interleaving(xg_section *section, xg_expression element, int lanes) {
  int64_t count = element->high + 1;
  for (int i = 0; i < section->inputs.count; i++) {
    const xg_node *input = section->inputs.items[i];
    for (int j = 0; j < input->demands.count; j++)
      if (xg_element_count(input->instruction->shape) >= count / 4 &&
          splits_vectors(section, xg_demanded_offset(section, input, j), element, lanes))
        return true;
  }
  for (int i = 0; i < section->roots.count; i++)
    if (splits_vectors(section, section->roots.items[i]->offset, element, lanes)) return true;
  return false;
}

// Small arrays trade lanes for threads, since they cannot fill the device anyway.
static int choose_lanes(const xg_section *section, int64_t count) {
  int lanes = xg_preferred_lanes(section);
  while (lanes > 1 && count / lanes < (int64_t)LEAST_BLOCKS_WITH_LANES * XG_BLOCK_THREADS)
    lanes /= 2;
  bool has_loop = section->serial_steps > 0;
  while (has_loop && lanes > 1 && lanes * section->code_size > MOST_LOOPING_CODE) lanes /= 2;
  return lanes;
}

// Whether, with this many trips, the reads that are the same on each still outweigh an eighth of
// the rest. `element` is the variable of the analysis.
static bool gains_from_trips(xg_section *section, const loop_config *config, xg_expression element,
                             int64_t trips) {
  xg_algebra *algebra = &section->algebra;
  int64_t part = config->count / trips, repeated = 0, streamed = 0;
  xg_expression place = xg_scale_add(algebra, xg_slow_variable(section, trips, 0), part,
                                     xg_fast_variable(section, part));
  for (int i = 0; i < section->roots.count; i++)
    streamed +=
        (int64_t)config->lanes * xg_type_bytes(section->roots.items[i]->instruction->shape->type);
  for (int i = 0; i < section->inputs.count; i++) {
    const xg_node *input = section->inputs.items[i];
    for (int j = 0; j < input->demands.count; j++) {
      xg_expression offset = xg_demanded_offset(section, input, j);
      int64_t bytes =
          offset->tags ? config->lanes * xg_type_bytes(input->instruction->shape->type) : 1;
      bool is_periodic =
          xg_element_count(input->instruction->shape) <= part &&
          !(xg_substitute(algebra, offset, element, place)->tags & ~(uint64_t)XG_TAG_FAST);
      *(is_periodic ? &repeated : &streamed) += bytes;
    }
  }
  return 16 * repeated > trips * streamed;
}

static void choose_geometry(xg_section *section, loop_config *config, xg_expression element) {
  config->lanes = choose_lanes(section, config->count);
  config->is_interleaved =
      config->lanes > 1 && prefers_interleaving(section, element, config->lanes);
  if (config->is_interleaved) config->lanes = (int)xg_min(config->lanes, MAX_INTERLEAVED_LANES);
  config->rest =
      config->count % (config->is_interleaved ? config->lanes * section->threads : config->lanes);
  config->vectors = (config->count - config->rest) / config->lanes;
  config->trips = 1;
  int64_t least =
      section->threads * section->target->multiprocessors * LEAST_BLOCKS_PER_MULTIPROCESSOR;
  while (!config->is_interleaved && config->rest == 0 && config->trips < MAX_TRIPS &&
         config->vectors % 2 == 0 && config->vectors / 2 >= least &&
         gains_from_trips(section, config, element, 2 * config->trips)) {
    config->trips *= 2;
    config->vectors /= 2;
  }
  assert(config->vectors * config->trips * config->lanes + config->rest == config->count);
  section->blocks = xg_max(1, xg_ceil_divide(config->vectors + config->rest, section->threads));
  section->copies = config->lanes + (config->rest > 0);
  section->serial_steps += (double)config->trips;
}

static bool configure_loop(xg_section *section, xg_node *hero, int variant) {
  (void)hero, (void)variant;
  loop_config *config = section->config = XG_NEW(section->arena, loop_config);
  config->count = xg_stored_count(section->roots.items[0]);
  xg_expression element = xg_fast_variable(section, config->count);
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    if (xg_stored_count(root) != config->count) return false;
    if (config->count > 0) xg_demand_root(section, root, element);
    root->may_overwrite = true;
  }
  if (!xg_spread_demands(section, NULL)) return false;
  choose_geometry(section, config, element);
  return true;
}

static void emit_interleaved(xg_elemental *emitter, const loop_config *config) {
  xg_algebra *algebra = emitter->algebra;
  int64_t threads = emitter->section->threads;
  xg_expression tile = xg_bind(emitter, emitter->block, config->vectors / threads);
  xg_expression within =
      xg_scale_add(algebra, xg_lane_number(algebra, config->lanes), threads, emitter->thread);
  xg_emit_roots(emitter, emitter->section->roots,
                xg_define(algebra, xg_scale_add(algebra, tile, threads * config->lanes, within),
                          config->count, 0));
}

static void emit_trips(xg_elemental *emitter, const loop_config *config, xg_value thread) {
  xg_kernel *kernel = emitter->kernel;
  xg_expression first = xg_bind(emitter, thread, config->vectors);
  XG_FOR(kernel, trip, xg_s32(kernel, 0), xg_s32(kernel, config->trips), 1) {
    if (config->trips > 1) xg_keep_rolled(kernel);
    xg_expression vector = xg_scale_add(emitter->algebra, xg_bind(emitter, trip, config->trips),
                                        config->vectors, first);
    xg_emit_roots(emitter, emitter->section->roots,
                  xg_lanes_of(emitter, vector, config->lanes, config->count));
  }
}

static xg_value emit_is_below(xg_kernel *kernel, xg_value value, int64_t value_count,
                              int64_t limit) {
  return value_count <= limit ? xg_integer(kernel, XG_PRED, true)
                              : xg_compare_integer(kernel, XG_LT, value, limit);
}

static void emit_loop(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  const loop_config *config = section->config;
  if (config->count == 0) return;
  int64_t launched = section->blocks * section->threads;
  xg_type type = xg_index_type(xg_max(launched, config->count));
  xg_value first =
      xg_multiply_integer(kernel, xg_cast(kernel, emitter->block, type), section->threads);
  xg_value thread = xg_add(kernel, first, xg_cast(kernel, xg_thread_index(kernel), type));
  XG_IF(kernel, emit_is_below(kernel, thread, launched, config->vectors)) {
    if (config->is_interleaved) {
      emit_interleaved(emitter, config);
    } else {
      emit_trips(emitter, config, thread);
    }
    if (config->rest == 0) continue;
    xg_else(kernel);
    XG_IF(kernel, emit_is_below(kernel, thread, launched, config->vectors + config->rest)) {
      xg_value element =
          xg_add_integer(kernel, thread, config->count - config->rest - config->vectors);
      xg_emit_roots(emitter, section->roots, xg_bind(emitter, element, config->count));
    }
  }
}

static void print_loop(xg_text *text, const xg_section *section) {
  const loop_config *config = section->config;
  xg_text_printf(text, ",\"lanes\":%d,\"trips\":%d", config->lanes, (int)config->trips);
  if (config->is_interleaved) xg_text_append(text, ",\"interleaved\":true");
}

const xg_family xg_loop_family = {
    .name = "loop", .configure = configure_loop, .emit = emit_loop, .print = print_loop};
