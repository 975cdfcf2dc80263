#include "streams/format/validation.h"

#include <math.h>

#include "streams/format/checks.h"
#include "streams/libraries/library.h"

enum { MOST_STREAMS = 1024 };  // Far more than the scheduler uses, and a bound on a load's work.
static const int64_t most_bytes = (int64_t)1 << 62;

static xg_status check_shape(const xg_shape *shape) {
  XG_VALIDATE(shape && !xg_is_tuple(shape) && xg_within(shape->rank, 0, XG_MAX_RANK),
              "a shape is not that of an array");
  int64_t bytes = xg_type_bytes(shape->type);
  uint64_t placed = 0;
  for (int i = 0; i < shape->rank; i++) {
    XG_VALIDATE(shape->dimensions[i] >= 0, "a dimension is negative");
    bytes = xg_saturating_multiply(bytes, shape->dimensions[i]);
    int64_t dimension = shape->minor_to_major ? shape->minor_to_major[i] : i;
    if (xg_within(dimension, 0, shape->rank - 1)) placed |= (uint64_t)1 << dimension;
  }
  XG_VALIDATE(placed == ((uint64_t)1 << shape->rank) - 1, "a layout is not a permutation");
  XG_VALIDATE(shape->type != XG_TOKEN || shape->rank == 0, "a token has dimensions");
  XG_VALIDATE(bytes <= most_bytes, "an array has more than 2^62 bytes");
  return XG_OK;
}

static xg_status check_donations(const xg_plan_array *arrays, int count,
                                 const xg_plan_array *partners, int partner_count) {
  for (int i = 0; i < count; i++) {
    int partner = arrays[i].donation;
    if (partner == -1) continue;
    XG_VALIDATE(xg_within(partner, 0, partner_count - 1) && partners[partner].donation == i,
                "a donation has no partner");
    XG_VALIDATE(xg_shape_bytes(arrays[i].shape) == xg_shape_bytes(partners[partner].shape),
                "a donation joins arrays of different sizes");
  }
  return XG_OK;
}

static xg_status check_whole_shapes(const xg_plan_array *arrays, const xg_plan_sharding *shardings,
                                    int count) {
  for (int i = 0; i < count; i++) {
    XG_TRY(check_shape(shardings[i].whole));
    XG_VALIDATE(shardings[i].whole->rank == arrays[i].shape->rank &&
                    shardings[i].whole->type == arrays[i].shape->type,
                "a shard has another type or rank than its array");
  }
  return XG_OK;
}

static xg_status check_distribution(const xg_plan *plan) {
  XG_TRY(check_whole_shapes(plan->arguments, plan->distribution->arguments, plan->argument_count));
  XG_TRY(check_whole_shapes(plan->results, plan->distribution->results, plan->result_count));
  return xg_check_ranks(plan);
}

static xg_status check_arrays(const xg_plan *plan) {
  for (int i = 0; i < plan->argument_count; i++) XG_TRY(check_shape(plan->arguments[i].shape));
  for (int i = 0; i < plan->result_count; i++) XG_TRY(check_shape(plan->results[i].shape));
  XG_TRY(check_donations(plan->arguments, plan->argument_count, plan->results, plan->result_count));
  return check_donations(plan->results, plan->result_count, plan->arguments, plan->argument_count);
}

// The size of what a slice lies in, or -1 if there is no such thing.
static int64_t space_bytes(const xg_plan *plan, const xg_slice *slice) {
  switch (slice->space) {
    case XG_SPACE_NONE: return 0;
    case XG_SPACE_ARGUMENT:
      if (!xg_within(slice->index, 0, plan->argument_count - 1)) return -1;
      return xg_shape_bytes(plan->arguments[slice->index].shape);
    case XG_SPACE_RESULT:
      if (!xg_within(slice->index, 0, plan->result_count - 1)) return -1;
      return xg_shape_bytes(plan->results[slice->index].shape);
    case XG_SPACE_TEMPORARY: return plan->temporary_bytes;
    case XG_SPACE_CONSTANT: return plan->constant_bytes;
    case XG_SPACE_COUNTER: return plan->counter_bytes;
    case XG_SPACE_CANCELLATION: return sizeof(uint32_t);
  }
  return -1;
}

static xg_status check_slices(const xg_plan *plan, const xg_step *step) {
  for (int i = 0; i < step->buffer_count; i++) {
    const xg_slice *slice = &step->buffers[i];
    int64_t bytes = space_bytes(plan, slice);
    XG_VALIDATE(
        xg_within(slice->offset, 0, bytes) && xg_within(slice->size, 0, bytes - slice->offset),
        "buffer %d is out of range", i);
  }
  return XG_OK;
}

static xg_status check_custom_call(const xg_step *step) {
  const xg_plan_custom_call *call = &step->custom_call;
  XG_VALIDATE(call->target && xg_within(call->operand_count, 0, step->buffer_count),
              "a custom call's operands are out of range");
  for (int i = 0; i < step->buffer_count; i++) {
    XG_TRY(check_shape(call->shapes[i]));
    XG_TRY(xg_check_holds(step, i, xg_shape_bytes(call->shapes[i])));
  }
  return XG_OK;
}

static bool has_operands(const xg_step *step) {
  int buffers = step->buffer_count, sequences = step->sequence_count;
  switch (step->kind) {
    case XG_STEP_KERNEL:
    case XG_STEP_CUSTOM_CALL:
    case XG_STEP_COLLECTIVE:
    case XG_STEP_RECORD:
    case XG_STEP_WAIT: return sequences == 0;
    case XG_STEP_COPY: return buffers == 2 && sequences == 0;
    case XG_STEP_REPEAT: return sequences == 1;
    case XG_STEP_WHILE: return buffers >= 1 && step->buffers[0].size == 1 && sequences == 2;
    case XG_STEP_CONDITIONAL:
      if (buffers < 1) return false;
      return step->buffers[0].size == 1 ? sequences == 2
                                        : step->buffers[0].size == 4 && sequences > 0;
    default: return buffers == xg_find_library_call(step->kind)->buffer_count && sequences == 0;
  }
}

static bool is_amount(double value) { return isfinite(value) && value >= 0; }

static xg_status check_step(const xg_plan *plan, const xg_sequence *sequence, const xg_step *step) {
  const xg_step_cost *cost = &step->cost;
  XG_VALIDATE(xg_within(step->stream, 0, xg_max(sequence->stream_count - 1, 0)),
              "there is no stream %d", step->stream);
  XG_VALIDATE(has_operands(step), "it has the wrong buffers or sequences for its kind");
  XG_VALIDATE(is_amount(cost->seconds) && is_amount(cost->bytes) && is_amount(cost->operations) &&
                  is_amount(cost->recomputed_operations) && is_amount(cost->utilization),
              "a cost is not an amount");
  XG_TRY(check_slices(plan, step));
  switch (step->kind) {
    case XG_STEP_KERNEL: return xg_check_kernel_step(plan, step);
    case XG_STEP_COPY: return xg_check_written(step, 1, step->buffers[0].size);
    case XG_STEP_CUSTOM_CALL: return check_custom_call(step);
    case XG_STEP_COLLECTIVE: return xg_check_collective_step(plan, step);
    case XG_STEP_RECORD:
    case XG_STEP_WAIT:
      XG_VALIDATE(xg_within(step->event, 0, sequence->event_count - 1), "there is no event %d",
                  step->event);
      return XG_OK;
    case XG_STEP_REPEAT:
      XG_VALIDATE(step->trip_count >= 0, "the trip count is negative");
      return XG_OK;
    case XG_STEP_WHILE:
    case XG_STEP_CONDITIONAL: return XG_OK;
    default: return xg_find_library_call(step->kind)->check(step);
  }
}

// Every stream must start from stream 0, by waiting for an event that was recorded before.
static xg_status check_forks(xg_arena *arena, const xg_sequence *sequence) {
  bool *started = XG_NEW_ARRAY(arena, bool, sequence->stream_count + 1);
  bool *recorded = XG_NEW_ARRAY(arena, bool, sequence->event_count);
  started[0] = true;
  for (int i = 0; i < sequence->step_count; i++) {
    const xg_step *step = &sequence->steps[i];
    if (step->kind == XG_STEP_WAIT) {
      XG_VALIDATE(recorded[step->event], "event %d is awaited before it is recorded", step->event);
      started[step->stream] = true;
    }
    XG_VALIDATE(started[step->stream], "stream %d starts without waiting", step->stream);
    if (step->kind == XG_STEP_RECORD) recorded[step->event] = true;
  }
  return XG_OK;
}

// Walking backwards, a stream is joined from the record of an event that a joined stream awaits.
static xg_status check_joins(xg_arena *arena, const xg_sequence *sequence) {
  bool *joined = XG_NEW_ARRAY(arena, bool, sequence->stream_count + 1);
  bool *awaited = XG_NEW_ARRAY(arena, bool, sequence->event_count);
  joined[0] = true;
  for (int i = sequence->step_count - 1; i >= 0; i--) {
    const xg_step *step = &sequence->steps[i];
    if (step->kind == XG_STEP_RECORD) {
      joined[step->stream] |= awaited[step->event];
      awaited[step->event] = false;
      continue;
    }
    XG_VALIDATE(joined[step->stream], "the end of stream %d is never awaited", step->stream);
    if (step->kind == XG_STEP_WAIT) awaited[step->event] = true;
  }
  return XG_OK;
}

static xg_status check_sequence(xg_arena *arena, const xg_plan *plan, const xg_sequence *sequence,
                                int depth) {
  XG_VALIDATE(depth <= XG_MAX_NESTING, "sequences nest more than %d deep", XG_MAX_NESTING);
  XG_VALIDATE(
      xg_within(sequence->stream_count, 0, xg_min(sequence->step_count + 1, MOST_STREAMS)) &&
          xg_within(sequence->event_count, 0, sequence->step_count),
      "a sequence has more streams or events than it can use");
  for (int i = 0; i < sequence->step_count; i++) {
    const xg_step *step = &sequence->steps[i];
    xg_status status = check_step(plan, sequence, step);
    if (status) return xg_status_annotate(status, "step %d (%s)", i, step->name ? step->name : "");
    for (int j = 0; j < step->sequence_count; j++)
      XG_TRY(check_sequence(arena, plan, &step->sequences[j], depth + 1));
  }
  XG_TRY(check_forks(arena, sequence));
  return check_joins(arena, sequence);
}

static xg_status check_plan(xg_arena *arena, const xg_plan *plan) {
  XG_VALIDATE(xg_within(plan->architecture, 1, 9999), "there is no architecture sm_%d",
              plan->architecture);
  XG_VALIDATE(plan->temporary_bytes >= 0 && plan->counter_bytes >= 0 && plan->constant_bytes >= 0,
              "a block of memory has a negative size");
  XG_TRY(check_arrays(plan));
  if (plan->distribution) XG_TRY(check_distribution(plan));
  for (int i = 0; i < plan->kernel_count; i++) XG_TRY(xg_check_kernel(plan, &plan->kernels[i]));
  return check_sequence(arena, plan, &plan->main, 0);
}

static bool are_same_arrays(const xg_plan_array *arrays, int count, const xg_plan_array *others,
                            int other_count) {
  bool same = count == other_count;
  for (int i = 0; same && i < count; i++)
    same = xg_shape_equal(arrays[i].shape, others[i].shape) &&
           arrays[i].donation == others[i].donation;
  return same;
}

static xg_status check_portable_plan(xg_arena *arena, const xg_plan *first) {
  const xg_plan *plan = first->portable;
  XG_TRY(check_plan(arena, plan));
  XG_VALIDATE(!plan->architecture_specific && !plan->portable, "it is not portable");
  XG_VALIDATE(xg_plan_rank_count(plan) == xg_plan_rank_count(first),
              "it is for another number of devices");
  XG_VALIDATE(
      are_same_arrays(plan->arguments, plan->argument_count, first->arguments,
                      first->argument_count) &&
          are_same_arrays(plan->results, plan->result_count, first->results, first->result_count),
      "it has other arguments or results");
  return XG_OK;
}

xg_status xg_plan_validate(const xg_plan *plan) {
  xg_arena arena = {0};
  xg_status status = check_plan(&arena, plan);
  if (!status && plan->portable)
    status = xg_status_annotate(check_portable_plan(&arena, plan), "its portable plan");
  xg_arena_release(&arena);
  return xg_status_annotate(status, "invalid plan");
}
