#include "streams/placement.h"

typedef struct {
  xg_arena *arena;
  xg_placement placement;
} placer;

// The streams that a sequence needs besides the one that it starts on. `out_nested` gets, for each
// of its own, the most that a sequence nested there needs.
static int count_extra_streams(xg_arena *arena, const xg_sequence *sequence, int **out_nested) {
  int own_count = (int)xg_max(sequence->stream_count, 1), extra = own_count - 1;
  int *nested = XG_NEW_ARRAY(arena, int, own_count), *ignored = NULL;
  for (int i = 0; i < sequence->step_count; i++) {
    const xg_step *step = &sequence->steps[i];
    for (int j = 0; j < step->sequence_count; j++) {
      int needed = count_extra_streams(arena, &step->sequences[j], &ignored);
      nested[step->stream] = (int)xg_max(nested[step->stream], needed);
    }
  }
  for (int i = 0; i < own_count; i++) extra += nested[i];
  *out_nested = nested;
  return extra;
}

// For each of a sequence's streams, the first stream that is free for the sequences nested there.
static const int *share_out_streams(placer *placer, const xg_sequence *sequence, int first_free) {
  int own_count = (int)xg_max(sequence->stream_count, 1), *shares = NULL;
  xg_arena scratch = {0};
  count_extra_streams(&scratch, sequence, &shares);
  int *firsts = XG_NEW_ARRAY(placer->arena, int, own_count);
  int next = first_free + own_count - 1;
  for (int i = 0; i < own_count; next += shares[i++]) firsts[i] = next;
  placer->placement.stream_count = (int)xg_max(placer->placement.stream_count, next);
  xg_arena_release(&scratch);
  return firsts;
}

static xg_placed_sequence place(placer *placer, const xg_sequence *sequence, int stream,
                                int first_free) {
  xg_placement *placement = &placer->placement;
  xg_placed_step *steps = XG_NEW_ARRAY(placer->arena, xg_placed_step, sequence->step_count);
  xg_placed_sequence placed = {sequence, steps, sequence->step_count, placement->sequence_count++,
                               stream};
  const int *free_for_nested = share_out_streams(placer, sequence, first_free);
  bool *ends_in_kernel = XG_NEW_ARRAY(placer->arena, bool, sequence->stream_count + 1);
  int first_event = placement->event_count;
  placement->event_count += sequence->event_count;
  for (int i = 0; i < sequence->step_count; i++) {
    const xg_step *step = &sequence->steps[i];
    xg_placed_sequence *nested =
        XG_NEW_ARRAY(placer->arena, xg_placed_sequence, step->sequence_count);
    assert(step->stream < xg_max(sequence->stream_count, 1));
    bool has_event = step->kind == XG_STEP_RECORD || step->kind == XG_STEP_WAIT;
    steps[i] = (xg_placed_step){
        .step = step,
        .index = placement->steps.count,
        .stream = step->stream == 0 ? stream : first_free + step->stream - 1,
        .event = has_event ? first_event + step->event : -1,
        .follows_kernel = ends_in_kernel[step->stream],
        .sequences = nested,
    };
    ends_in_kernel[step->stream] = step->kind == XG_STEP_KERNEL;
    placement->has_collectives |= step->kind == XG_STEP_COLLECTIVE;
    XG_PUSH(placer->arena, &placement->steps, &steps[i]);
    for (int j = 0; j < step->sequence_count; j++)
      nested[j] =
          place(placer, &step->sequences[j], steps[i].stream, free_for_nested[step->stream]);
  }
  return placed;
}

xg_placement xg_place_plan(xg_arena *arena, const xg_plan *plan) {
  placer placer = {.arena = arena};
  xg_placed_sequence main = place(&placer, &plan->main, 0, 1);
  placer.placement.main = main;
  return placer.placement;
}

bool xg_step_uses_arrays(const xg_step *step) {
  for (int i = 0; i < step->buffer_count; i++) {
    xg_space space = step->buffers[i].space;
    if (space == XG_SPACE_ARGUMENT || space == XG_SPACE_RESULT) return true;
  }
  return false;
}

#define AS_KIND_NAME(kind, name) [XG_STEP_##kind] = #name,
const char *const xg_step_kind_names[XG_STEP_KIND_COUNT] = {
    [XG_STEP_KERNEL] = "kernel",           [XG_STEP_COPY] = "copy",
    [XG_STEP_CUSTOM_CALL] = "custom-call", [XG_STEP_COLLECTIVE] = "collective",
    [XG_STEP_RECORD] = "record",           [XG_STEP_WAIT] = "wait",
    [XG_STEP_REPEAT] = "repeat",           [XG_STEP_WHILE] = "while",
    [XG_STEP_CONDITIONAL] = "conditional", XG_LIBRARY_CALLS(AS_KIND_NAME)};

const char *const xg_collective_names[] = {
    [XG_COLLECTIVE_ALL_REDUCE] = "all-reduce",
    [XG_COLLECTIVE_REDUCE_SCATTER] = "reduce-scatter",
    [XG_COLLECTIVE_ALL_GATHER] = "all-gather",
    [XG_COLLECTIVE_ALL_TO_ALL] = "all-to-all",
    [XG_COLLECTIVE_RAGGED_ALL_TO_ALL] = "ragged-all-to-all",
    [XG_COLLECTIVE_PERMUTE] = "collective-permute",
    [XG_COLLECTIVE_BROADCAST] = "collective-broadcast",
};

const char *xg_step_label(const xg_step *step) {
  if (step->source && step->source[0]) return step->source;
  return step->name && step->name[0] ? step->name : xg_step_kind_name(step->kind);
}
