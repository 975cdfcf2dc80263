#include "gpu/kernels/reduction/prefetch.h"

#include "gpu/kernels/analysis/demand.h"
#include "gpu/target/techniques.h"

enum {
  // An H200 was measured to need about 32 KiB in flight on each multiprocessor. A ring has that
  // much under way while it holds the stage in use.
  BYTES_IN_FLIGHT = 32 << 10,
  MOST_STAGES = 8,
  LEAST_TRIPS = 6,  // A guess at how many repay filling the ring.
  SMALLEST_COPY = 4,
  RESERVED_BYTES = 2 << 10,  // Of a block's shared memory: the driver's, and a few partial results.
};

static bool varies_with_each_element(const xg_node *input) {
  for (int i = 0; i < input->demands.count; i++) {
    uint64_t tags = xg_index_tags(input->demands.items[i].index);
    if ((tags & XG_TAG_FAST) && (tags & XG_TAG_SLOW)) return true;
  }
  return false;
}

// None, if a trip would wait for some other load all the same.
static xg_node_vector find_streamed(xg_section *section, xg_streaming_loop loop) {
  xg_node_vector inputs = {0};
  for (int i = 0; i < section->inputs.count; i++) {
    xg_node *input = section->inputs.items[i];
    const xg_shape *shape = input->instruction->shape;
    int bytes = loop.lanes * xg_type_bytes(shape->type);
    if (input->demands.count > 0 && xg_element_count(shape) >= loop.elements &&
        bytes >= SMALLEST_COPY && bytes <= XG_VECTOR_BYTES &&
        xg_is_demanded_only_at(section, input, loop.offset))
      XG_PUSH(section->arena, &inputs, input);
    else if (varies_with_each_element(input))
      return (xg_node_vector){0};
  }
  return inputs;
}

xg_prefetch xg_choose_prefetch(xg_section *section, xg_streaming_loop loop) {
  const xg_target *target = section->target;
  if (!xg_allows(target, XG_TECHNIQUE_PREFETCH) || !xg_has_asynchronous_copies(target) ||
      loop.trips < LEAST_TRIPS)
    return (xg_prefetch){0};
  xg_prefetch prefetch = {find_streamed(section, loop), loop.lanes, .vectors = loop.vectors};
  int64_t stage_bytes = 0;
  for (int i = 0; i < prefetch.inputs.count; i++)
    stage_bytes += section->threads * loop.vectors * loop.lanes *
                   xg_type_bytes(prefetch.inputs.items[i]->instruction->shape->type);
  if (stage_bytes == 0) return (xg_prefetch){0};
  int64_t neighbours = xg_min(xg_ceil_divide(section->blocks, target->multiprocessors),
                              target->threads_per_multiprocessor / section->threads);
  int64_t room =
      target->shared_bytes_per_block / neighbours - section->shared_bytes - RESERVED_BYTES;
  int64_t wanted = 1 + xg_ceil_divide(BYTES_IN_FLIGHT, stage_bytes * neighbours);
  prefetch.stages = (int)xg_min(xg_min(wanted, MOST_STAGES), room / stage_bytes);
  if (prefetch.stages < 2) return (xg_prefetch){0};
  section->shared_bytes += prefetch.stages * stage_bytes;
  return prefetch;
}

typedef struct {
  xg_elemental *emitter;
  xg_prefetched_loop loop;
  xg_pointer *rings;  // For each input.
} prefetcher;

static xg_expression slot_of(const prefetcher *self, xg_value stage, int vector) {
  xg_elemental *emitter = self->emitter;
  const xg_prefetch *prefetch = self->loop.prefetch;
  xg_expression line = xg_affine(emitter->algebra, xg_bind(emitter, stage, prefetch->stages),
                                 prefetch->vectors, vector);
  xg_expression place =
      xg_scale_add(emitter->algebra, line, emitter->section->threads, emitter->thread);
  return xg_scale_add(emitter->algebra, place, prefetch->lanes,
                      xg_lane_number(emitter->algebra, prefetch->lanes));
}

static void start_stage(const prefetcher *self, xg_value stage, xg_expression index) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_prefetch *prefetch = self->loop.prefetch;
  for (int vector = 0; vector < prefetch->vectors; vector++) {
    xg_expression offset = self->loop.locate(self->loop.state, index, vector);
    xg_value from = xg_materialize(emitter, offset, 0, xg_index_type(offset->high + 1));
    xg_value into = xg_materialize(emitter, slot_of(self, stage, vector), 0, XG_S32);
    for (int i = 0; i < prefetch->inputs.count; i++) {
      xg_pointer buffer = xg_buffer_of(emitter, prefetch->inputs.items[i]->instruction);
      xg_pointer source = xg_advance(kernel, buffer, from);
      xg_start_copy(kernel, xg_advance(kernel, self->rings[i], into), source, prefetch->lanes);
    }
  }
}

static const xg_lanes *read_stage(const prefetcher *self, xg_value stage) {
  const xg_prefetch *prefetch = self->loop.prefetch;
  int count = prefetch->inputs.count;
  xg_lanes *fetched =
      XG_NEW_ARRAY(self->emitter->algebra->arena, xg_lanes, prefetch->vectors * count);
  for (int i = 0; i < prefetch->vectors * count; i++)
    fetched[i] =
        xg_load_lanes(self->emitter, self->rings[i % count], slot_of(self, stage, i / count));
  return fetched;
}

// Each trip starts the copies for one index, and computes an earlier one.
static void emit_ring_loop(const prefetcher *self) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_prefetched_loop loop = self->loop;
  int stages = loop.prefetch->stages;
  int64_t lead = (stages - 1) * loop.step;
  xg_type type = xg_index_type(loop.count + lead + loop.step);
  xg_value first = xg_cast(kernel, loop.first, type);
  xg_variable stage = xg_declare(kernel, xg_s32(kernel, 0));
  XG_FOR(kernel, ahead, first, xg_integer(kernel, type, loop.count + lead), loop.step) {
    xg_keep_rolled(kernel);
    xg_value newest = xg_read(kernel, stage);
    XG_IF(kernel, xg_compare_integer(kernel, XG_LT, ahead, loop.count)) {
      start_stage(self, newest, xg_bind(emitter, ahead, loop.count));
    }
    xg_commit_fills(kernel);
    xg_value next = xg_add_integer(kernel, newest, 1);
    xg_value oldest =
        xg_select(kernel, xg_compare_integer(kernel, XG_EQ, next, stages), xg_s32(kernel, 0), next);
    xg_write(kernel, stage, oldest);
    xg_value index = xg_add_integer(kernel, ahead, -lead);
    XG_IF(kernel, xg_compare(kernel, XG_GE, index, first)) {
      xg_await_fills(kernel, stages - 1);
      const xg_lanes *fetched = read_stage(self, oldest);
      loop.visit(loop.state, xg_bind(emitter, index, loop.count), fetched);
    }
  }
}

void xg_emit_prefetched_loop(xg_elemental *emitter, xg_prefetched_loop loop) {
  const xg_prefetch *prefetch = loop.prefetch;
  assert(prefetch->stages > 1);
  prefetcher self = {emitter, loop,
                     XG_NEW_ARRAY(emitter->algebra->arena, xg_pointer, prefetch->inputs.count)};
  int64_t slots = emitter->section->threads * prefetch->stages * prefetch->vectors;
  for (int i = 0; i < prefetch->inputs.count; i++)
    self.rings[i] =
        xg_shared_array(emitter->kernel, prefetch->inputs.items[i]->instruction->shape->type,
                        slots * prefetch->lanes);
  emit_ring_loop(&self);
  for (int i = 0; i < prefetch->inputs.count; i++)
    xg_provide(emitter, prefetch->inputs.items[i]->instruction, 0, (xg_lanes){0});
}

void xg_provide_prefetched(xg_elemental *emitter, const xg_prefetch *prefetch,
                           const xg_lanes *fetched, int vector) {
  for (int i = 0; i < prefetch->inputs.count; i++)
    xg_provide(emitter, prefetch->inputs.items[i]->instruction, 0,
               fetched[vector * prefetch->inputs.count + i]);
}

void xg_print_prefetch(xg_text *text, const xg_prefetch *prefetch) {
  if (prefetch->stages) xg_text_printf(text, ",\"prefetch_stages\":%d", prefetch->stages);
}
