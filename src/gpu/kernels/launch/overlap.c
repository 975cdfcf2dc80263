// Each kernel that takes part gets a prologue around its own code, so no family knows of this.
#include "gpu/kernels/launch/overlap.h"

#include "gpu/llvm/hopper.h"

enum {
  // On an H200, dependent launch saves 0.2 to 0.4 us with one block on each multiprocessor, and
  // nothing with eight.
  MOST_BLOCKS_EACH = 4,
  MOST_LAUNCHES = 64,  // A kernel that takes longer than so many would gain under a hundredth.
  MOST_PREFETCHED = 6,
  LEAST_SHARE_BYTES = 4 << 10,   // That one block asks for.
  MOST_SHARE_BYTES = 128 << 10,  // One multiprocessor takes longer than a launch to draw more.
  CACHE_PARTS = 4,               // Only one is filled, since the kernel before needs room too.
};

typedef struct {
  int buffer;
  int64_t bytes;  // From its start.
} prefetch;

typedef struct {
  xg_kernel_source inner;
  bool waits;     // For the kernel before it.
  bool releases;  // The kernel after it.
  prefetch prefetches[MOST_PREFETCHED];
  int prefetch_count;
} prologue;

// L2 serves all blocks alike, so it does not matter which of them asks for what.
static void emit_prefetch(xg_kernel *kernel, prefetch range, int64_t blocks) {
  int64_t share = xg_round_up(xg_ceil_divide(range.bytes, blocks), LEAST_SHARE_BYTES);
  xg_value first = xg_multiply_integer(kernel, xg_block_index(kernel), share);
  XG_IF(kernel, xg_compare_integer(kernel, XG_LT, first, range.bytes)) {
    xg_value rest = xg_subtract(kernel, xg_s32(kernel, range.bytes), first);
    xg_pointer array = xg_buffer_pointer(kernel, xg_s32(kernel, range.buffer), XG_U8, true);
    xg_value address = xg_address(kernel, array, first);
    xg_prefetch_into_l2(kernel, address, xg_minimum_integer(kernel, rest, share));
  }
}

static void emit(xg_kernel *kernel, const void *state) {
  const prologue *self = state;
  if (self->prefetch_count > 0) {
    XG_IF(kernel, xg_compare_integer(kernel, XG_EQ, xg_thread_index(kernel), 0)) {
      for (int i = 0; i < self->prefetch_count; i++)
        emit_prefetch(kernel, self->prefetches[i], self->inner.blocks);
    }
  }
  xg_value has_ended =
      self->waits ? xg_await_earlier_kernel(kernel) : xg_integer(kernel, XG_PRED, true);
  XG_IF(kernel, has_ended) {
    // Not before the wait, or a whole chain of kernels could pile up.
    if (self->releases) xg_release_next_kernel(kernel);
    self->inner.emit(kernel, self->inner.state);
  }
}

// Earlier steps leave what they write in L2, but arguments and constants come from memory. One
// that is larger than what the step moves is read only in part, as the table of a gather is.
static void choose_prefetches(const xg_kernel_set *kernels, const xg_step *step, prologue *self) {
  int64_t total = 0, room = xg_min(kernels->target->cache_bytes / CACHE_PARTS,
                                   kernels->sources.items[step->kernel].blocks * MOST_SHARE_BYTES);
  for (int i = 0; i < step->buffer_count && self->prefetch_count < MOST_PREFETCHED; i++) {
    xg_slice slice = step->buffers[i];
    bool is_cold = slice.space == XG_SPACE_ARGUMENT || slice.space == XG_SPACE_CONSTANT;
    if (!is_cold || slice.size < LEAST_SHARE_BYTES ||
        (double)(total + slice.size) > step->cost.bytes)
      continue;
    total += slice.size;
    self->prefetches[self->prefetch_count++] = (prefetch){i, slice.size};
  }
  for (int i = 0; i < self->prefetch_count; i++) {
    int64_t *bytes = &self->prefetches[i].bytes;
    *bytes = xg_max(*bytes * room / xg_max(total, xg_max(room, 1)), LEAST_SHARE_BYTES);
    *bytes -= *bytes % XG_VECTOR_BYTES;
  }
}

// The blocks of a cooperative launch or of a cluster must all start together.
static bool is_light(const xg_kernel_set *kernels, const xg_step *step) {
  const xg_kernel_source *source = &kernels->sources.items[step->kernel];
  return !source->attributes.cooperative && !source->attributes.cluster_blocks &&
         source->blocks <= (int64_t)MOST_BLOCKS_EACH * kernels->target->multiprocessors &&
         step->cost.seconds <= MOST_LAUNCHES * kernels->target->costs->launch_seconds;
}

static void find_pairs(const xg_kernel_set *kernels, const xg_sequence *sequence,
                       prologue *prologues) {
  const xg_step **last = XG_NEW_ARRAY(kernels->arena, const xg_step *, sequence->stream_count + 1);
  for (int i = 0; i < sequence->step_count; i++) {
    const xg_step *step = &sequence->steps[i], *before = last[step->stream];
    last[step->stream] = step->kind == XG_STEP_KERNEL ? step : NULL;
    for (int j = 0; j < step->sequence_count; j++)
      find_pairs(kernels, &step->sequences[j], prologues);
    if (step->kind != XG_STEP_KERNEL || !before || !is_light(kernels, step)) continue;
    prologue *self = &prologues[step->kernel];
    if (!self->waits) choose_prefetches(kernels, step, self);
    self->waits = true;
    prologues[before->kernel].releases |= is_light(kernels, before);
  }
}

void xg_overlap_launches(xg_kernel_set *kernels, const xg_plan *plan) {
  prologue *prologues = XG_NEW_ARRAY(kernels->arena, prologue, kernels->sources.count);
  find_pairs(kernels, &plan->main, prologues);
  for (int i = 0; i < kernels->sources.count; i++) {
    xg_kernel_source *source = &kernels->sources.items[i];
    if (!prologues[i].waits && !prologues[i].releases) continue;
    prologues[i].inner = *source;
    source->attributes.dependent = prologues[i].waits;
    source->emit = emit;
    source->state = &prologues[i];
  }
}
