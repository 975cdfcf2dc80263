#include "gpu/kernels/reduction/handover.h"

#include <math.h>

enum { LONGEST_SERIAL_FOLD = 32, TICKET_BYTES = 4 };

// How the last block walks the partial results.
typedef struct {
  int lanes;
  int64_t column_threads;  // That share one column.
  int64_t cluster_size, clusters;
  int64_t lines;  // In each group: one for each participant, then one for each cluster.
} layout;

static layout lay_out(const xg_handover *handover, int64_t threads) {
  layout result = {.lanes = handover->width >= 4 * threads && handover->width % 4 == 0 ? 4 : 1};
  result.column_threads =
      xg_clamp(threads / xg_ceil_power_of_two(handover->width), 1, XG_WARP_SIZE);
  result.column_threads =
      xg_min(result.column_threads, xg_ceil_power_of_two(handover->participants));
  bool is_one_round = handover->participants <=
                      LONGEST_SERIAL_FOLD * result.column_threads + LONGEST_SERIAL_FOLD / 2;
  result.cluster_size =
      is_one_round ? handover->participants : (int64_t)ceil(sqrt((double)handover->participants));
  result.clusters = xg_ceil_divide(handover->participants, result.cluster_size);
  result.lines = handover->participants + (is_one_round ? 0 : result.clusters);
  return result;
}

// Elements in each array. A multiple of 16 keeps all of them aligned.
static int64_t array_length(const xg_handover *handover, layout walk) {
  return xg_round_up(handover->groups * walk.lines * handover->width, XG_VECTOR_BYTES);
}

void xg_plan_handover(xg_section *section, const xg_handover *handover) {
  if (handover->participants == 1) return;
  layout walk = lay_out(handover, section->threads);
  section->scratch_bytes = array_length(handover, walk) * xg_partial_bytes(handover->heroes);
  section->counter_bytes = handover->groups * (walk.clusters + 1) * TICKET_BYTES;
  section->extra_bytes += (double)section->scratch_bytes;
  section->extra_seconds +=
      section->target->costs->block_wait_seconds * (walk.clusters > 1 ? 2 : 1);
}

static xg_partials scratch_partials(xg_elemental *emitter, const xg_handover *handover,
                                    layout walk) {
  XG_VECTOR(xg_pointer) arrays = {0};
  int64_t start = 0;
  for (int i = 0; i < handover->heroes.count; i++) {
    const xg_shape *shape = handover->heroes.items[i]->instruction->shape;
    for (int j = 0; j < xg_result_count(shape); j++) {
      xg_type type = xg_result_shape(shape, j)->type;
      xg_pointer bytes =
          xg_advance(emitter->kernel, emitter->scratch, xg_integer(emitter->kernel, XG_S64, start));
      XG_PUSH(emitter->algebra->arena, &arrays, xg_retype(bytes, type));
      start += array_length(handover, walk) * xg_type_bytes(type);
    }
  }
  return (xg_partials){arrays.items};
}

static xg_expression scratch_offset(xg_algebra *algebra, const xg_participant *block, layout walk,
                                    xg_expression line, xg_expression column) {
  return xg_scale_add(algebra, xg_scale_add(algebra, block->group, walk.lines, line),
                      block->handover->width, column);
}

// Stores the folds as a line of partial results, or with no line, takes them as final.
static void pass_on(xg_elemental *emitter, const xg_participant *block, xg_expression line,
                    xg_expression column, xg_accumulators folds) {
  if (!line) {
    xg_provide_folds(emitter, folds);
    block->epilogue(emitter, block->group, column);
    return;
  }
  layout walk = lay_out(block->handover, emitter->section->threads);
  xg_store_partials(emitter, scratch_partials(emitter, block->handover, walk),
                    scratch_offset(emitter->algebra, block, walk, line, column), folds);
}

void xg_deliver(xg_elemental *emitter, const xg_participant *block, xg_expression column,
                xg_accumulators folds) {
  pass_on(emitter, block, block->handover->participants > 1 ? block->participant : NULL, column,
          folds);
}

void xg_deliver_staged(xg_elemental *emitter, const xg_participant *block, xg_partials staged,
                       int64_t lines) {
  xg_kernel *kernel = emitter->kernel;
  int64_t width = block->handover->width;
  // A few loads at a time hide the latency. Left to itself, ptxas would unroll all.
  int64_t steps = xg_gcd(
      lines,
      xg_ceil_power_of_two(xg_max(1, XG_VECTOR_BYTES / xg_partial_bytes(block->handover->heroes))));
  xg_barrier(kernel);
  XG_FOR(kernel, place, xg_thread_index(kernel), xg_s32(kernel, width), emitter->section->threads) {
    xg_keep_rolled(kernel);
    xg_expression column = xg_bind(emitter, place, width);
    xg_accumulators folds = xg_start_folds(emitter, block->handover->heroes, 1);
    XG_FOR(kernel, trip, xg_s32(kernel, 0), xg_s32(kernel, lines / steps), 1) {
      xg_keep_rolled(kernel);
      xg_expression first = xg_bind(emitter, trip, lines / steps);
      for (int step = 0; step < steps; step++)
        xg_fold_partials(
            emitter, staged,
            xg_scale_add(emitter->algebra, xg_affine(emitter->algebra, first, steps, step), width,
                         column),
            folds);
    }
    xg_deliver(emitter, block, column, folds);
  }
}

// The barriers and the one thread's fences order every thread's stores before the ticket, and the
// last block's loads after it. The counter wraps to zero with the last ticket.
xg_value xg_draws_last_ticket(xg_elemental *emitter, xg_expression counter, xg_value count) {
  xg_kernel *kernel = emitter->kernel;
  xg_pointer verdict = xg_shared_array(kernel, XG_PRED, 1);
  xg_barrier(kernel);
  XG_IF(kernel, xg_emit_is_zero(emitter, emitter->thread)) {
    xg_value last = xg_cast(kernel, xg_add_integer(kernel, count, -1), XG_U32), ticket;
    xg_value operands[] = {
        xg_address(kernel, emitter->counters, xg_materialize(emitter, counter, 0, XG_S32)), last};
    xg_fence(kernel);
    xg_emit_assembly(kernel,
                     (xg_assembly){"atom.relaxed.gpu.global.inc.u32 $0, [$1], $2;", 1,
                                   (xg_type[]){XG_U32}, 2, operands, true},
                     &ticket);
    xg_fence(kernel);
    xg_store(kernel, verdict, xg_s32(kernel, 0), xg_compare(kernel, XG_EQ, ticket, last));
  }
  xg_barrier(kernel);
  return xg_load(kernel, verdict, xg_s32(kernel, 0));
}

// Folds `count` lines from `first` on, and passes each column on to `next_line`.
static void fold_lines(xg_elemental *emitter, const xg_participant *block, xg_expression first,
                       xg_value count, xg_expression next_line) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_handover *handover = block->handover;
  layout walk = lay_out(handover, emitter->section->threads);
  int64_t vectors = handover->width / walk.lanes,
          at_once = emitter->section->threads / walk.column_threads;
  xg_expression thread = emitter->thread, member = xg_modulo(algebra, thread, walk.column_threads);
  xg_partials partials = scratch_partials(emitter, handover, walk);
  int64_t sweeps = xg_ceil_divide(vectors, at_once);
  XG_FOR(kernel, sweep, xg_s32(kernel, 0), xg_s32(kernel, sweeps), 1) {
    if (sweeps > 1) xg_keep_rolled(kernel);
    xg_expression vector = xg_scale_add(algebra, xg_bind(emitter, sweep, sweeps), at_once,
                                        xg_quotient(algebra, thread, walk.column_threads));
    xg_expression column = xg_lanes_of(emitter, vector, walk.lanes, handover->width);
    xg_value is_column = xg_emit_is_within(emitter, vector, vectors).values[0];
    xg_accumulators folds = xg_start_folds(emitter, handover->heroes, walk.lanes);
    xg_value begin = xg_materialize(emitter, member, 0, XG_S32);
    XG_FOR(kernel, line, begin, xg_select(kernel, is_column, count, xg_s32(kernel, 0)),
           walk.column_threads) {
      xg_expression place = xg_scale_add(algebra, xg_bind(emitter, line, walk.lines), 1, first);
      xg_fold_partials(emitter, partials, scratch_offset(algebra, block, walk, place, column),
                       folds);
    }
    xg_combine_threads(emitter, folds, walk.column_threads);
    XG_IF(kernel, xg_and(kernel, is_column, xg_emit_is_zero(emitter, member))) {
      pass_on(emitter, block, next_line, column, folds);
    }
  }
}

void xg_collect(xg_elemental *emitter, const xg_participant *block) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  int64_t participants = block->handover->participants;
  if (participants == 1) return;
  layout walk = lay_out(block->handover, emitter->section->threads);
  xg_expression counters = xg_affine(algebra, block->group, walk.clusters + 1, 0);
  xg_expression cluster = xg_quotient(algebra, block->participant, walk.cluster_size);
  xg_expression first = xg_affine(algebra, cluster, walk.cluster_size, 0);
  xg_value count = xg_minimum_integer(
      kernel, xg_materialize(emitter, xg_affine(algebra, first, -1, participants), 0, XG_S32),
      walk.cluster_size);
  XG_IF(kernel, xg_draws_last_ticket(emitter, xg_scale_add(algebra, cluster, 1, counters), count)) {
    fold_lines(emitter, block, first, count,
               walk.clusters > 1 ? xg_affine(algebra, cluster, 1, participants) : NULL);
    if (walk.clusters == 1) continue;
    XG_IF(kernel, xg_draws_last_ticket(emitter, xg_affine(algebra, counters, 1, walk.clusters),
                                       xg_s32(kernel, walk.clusters))) {
      fold_lines(emitter, block, xg_number(algebra, participants), xg_s32(kernel, walk.clusters),
                 NULL);
    }
  }
}
