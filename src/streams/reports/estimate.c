// Estimates a timeline by playing each sequence once, innermost first. The running steps share the
// device: while their utilizations add up to more than one, all of them slow down by that factor.
// A step with nested sequences takes part as one task, with their time and mean utilization.
#include <math.h>

#include "streams/placement.h"
#include "streams/reports/timeline.h"

enum { SHOWN_TRIPS = 16, MOST_SPANS = 100000 };
static const double most_seconds = 1e30;  // Keeps deep nests of long loops from reaching infinity.

// Alone on the device, work takes `seconds` and keeps all of it busy for `busy_seconds`.
typedef struct {
  double seconds, busy_seconds;
} load;

typedef struct {
  load alone;
  int branch;   // The costliest, of a conditional.
  int awaited;  // The step that a wait waits for, in its sequence.
  int next;     // The next step of its sequence on the same stream, or -1.
  bool done;
  double remaining, start, end;
} task;

typedef struct {
  xg_arena scratch, *arena;
  task *tasks;      // By step.
  load *sequences;  // By sequence.
  xg_timeline timeline;
} estimator;

// The state of one sequence in play.
typedef struct {
  estimator *owner;
  const xg_placed_sequence *sequence;
  int stream_count;
  int *heads;  // For each stream, its first unfinished step, or -1.
  double now;
} playback;

static load play(estimator *owner, const xg_placed_sequence *sequence);

static void weigh(estimator *owner, const xg_placed_step *placed) {
  const xg_step *step = placed->step;
  task *weighed = &owner->tasks[placed->index];
  double share = step->cost.utilization > 0 ? fmin(step->cost.utilization, 1) : 1;
  if (xg_step_launches(step))
    weighed->alone = (load){step->cost.seconds, step->cost.seconds * share};
  double trips = step->kind == XG_STEP_REPEAT ? (double)step->trip_count : 1;
  for (int i = 0; i < step->sequence_count; i++) {
    load part = play(owner, &placed->sequences[i]);
    if (step->kind != XG_STEP_CONDITIONAL) {
      weighed->alone.seconds += trips * part.seconds;
      weighed->alone.busy_seconds += trips * part.busy_seconds;
    } else if (part.seconds > weighed->alone.seconds) {
      weighed->alone = part;
      weighed->branch = i;
    }
  }
  weighed->alone = (load){fmin(weighed->alone.seconds, most_seconds),
                          fmin(weighed->alone.busy_seconds, most_seconds)};
  weighed->remaining = weighed->alone.seconds;
}

static task *task_at(const playback *state, int position) {
  return position < 0 ? NULL : &state->owner->tasks[state->sequence->steps[position].index];
}

static void link_tasks(playback *state) {
  const xg_sequence *sequence = state->sequence->sequence;
  int *records = XG_NEW_ARRAY(&state->owner->scratch, int, sequence->event_count);
  for (int i = 0; i < sequence->step_count; i++) {
    const xg_step *step = &sequence->steps[i];
    if (step->kind == XG_STEP_RECORD) records[step->event] = i;
    task_at(state, i)->awaited = step->kind == XG_STEP_WAIT ? records[step->event] : -1;
  }
  for (int stream = 0; stream < state->stream_count; stream++) state->heads[stream] = -1;
  for (int i = sequence->step_count - 1; i >= 0; i--) {
    task_at(state, i)->next = state->heads[sequence->steps[i].stream];
    state->heads[sequence->steps[i].stream] = i;
  }
}

// Retires whatever is finished or takes no time, until every stream is running or blocked.
static void retire(playback *state) {
  for (bool progress = true; progress;) {
    progress = false;
    for (int stream = 0; stream < state->stream_count; stream++) {
      task *head = task_at(state, state->heads[stream]);
      if (!head || head->remaining > 0) continue;
      if (head->awaited >= 0 && !task_at(state, head->awaited)->done) continue;
      head->done = progress = true;
      head->end = state->now;
      state->heads[stream] = head->next;
      if (head->next >= 0) task_at(state, head->next)->start = state->now;
    }
  }
}

// Runs until the next step finishes. False if none is running.
static bool advance(playback *state) {
  double demand = 0, least = INFINITY;
  for (int stream = 0; stream < state->stream_count; stream++) {
    const task *head = task_at(state, state->heads[stream]);
    if (!head || head->remaining <= 0) continue;
    demand += head->alone.busy_seconds / head->alone.seconds;
    least = fmin(least, head->remaining);
  }
  if (isinf(least)) return false;
  state->now += least * fmax(demand, 1);
  for (int stream = 0; stream < state->stream_count; stream++) {
    task *head = task_at(state, state->heads[stream]);
    if (head && head->remaining > 0) head->remaining -= least;
  }
  return true;
}

static load play(estimator *owner, const xg_placed_sequence *sequence) {
  playback state = {owner, sequence, (int)xg_max(sequence->sequence->stream_count, 1), NULL, 0};
  state.heads = XG_NEW_ARRAY(&owner->scratch, int, state.stream_count);
  double busy_seconds = 0;
  for (int i = 0; i < sequence->step_count; i++) {
    weigh(owner, &sequence->steps[i]);
    busy_seconds += task_at(&state, i)->alone.busy_seconds;
  }
  link_tasks(&state);
  do retire(&state);
  while (advance(&state));
  return owner->sequences[sequence->index] = (load){state.now, busy_seconds};
}

// How often a step runs its nested sequence `index` each time that it runs itself.
static int64_t count_trips(const estimator *owner, const xg_placed_step *placed, int index) {
  if (placed->step->kind == XG_STEP_REPEAT) return placed->step->trip_count;
  return placed->step->kind == XG_STEP_WHILE || owner->tasks[placed->index].branch == index;
}

// Adds the spans of one pass over a sequence, slowed down by `stretch`. Every step gets a span, so
// the limit on spans also bounds the time that nested loops take here.
static void add_spans(estimator *owner, const xg_placed_sequence *sequence, double origin,
                      double stretch) {
  for (int i = 0; i < sequence->step_count; i++) {
    const xg_placed_step *placed = &sequence->steps[i];
    const task *played = &owner->tasks[placed->index];
    if (played->alone.seconds <= 0 && !xg_step_launches(placed->step)) continue;
    xg_span span = {placed->step, placed->stream, origin + played->start * stretch,
                    (played->end - played->start) * stretch};
    XG_PUSH(owner->arena, &owner->timeline.spans, span);
    double start = span.start;
    for (int j = 0; j < placed->step->sequence_count; j++) {
      double nested_stretch = span.seconds / played->alone.seconds;
      int64_t trips = xg_min(count_trips(owner, placed, j), SHOWN_TRIPS);
      for (int64_t trip = 0; trip < trips && owner->timeline.spans.count < MOST_SPANS; trip++) {
        add_spans(owner, &placed->sequences[j], start, nested_stretch);
        start += owner->sequences[placed->sequences[j].index].seconds * nested_stretch;
      }
    }
  }
}

static void add_step_times(estimator *owner, const xg_placed_sequence *sequence, int64_t runs) {
  for (int i = 0; i < sequence->step_count; i++) {
    const xg_placed_step *placed = &sequence->steps[i];
    xg_step_time time = {placed->step, runs, .seconds = placed->step->cost.seconds};
    if (xg_step_launches(placed->step)) XG_PUSH(owner->arena, &owner->timeline.steps, time);
    for (int j = 0; j < placed->step->sequence_count; j++) {
      int64_t nested_runs = 0;
      if (__builtin_mul_overflow(runs, count_trips(owner, placed, j), &nested_runs))
        nested_runs = INT64_MAX;
      add_step_times(owner, &placed->sequences[j], nested_runs);
    }
  }
}

// Without an arena, only the total is worked out.
static xg_timeline estimate(xg_arena *arena, const xg_plan *plan) {
  estimator owner = {.arena = arena};
  xg_placement placement = xg_place_plan(&owner.scratch, plan);
  owner.tasks = XG_NEW_ARRAY(&owner.scratch, task, placement.steps.count);
  owner.sequences = XG_NEW_ARRAY(&owner.scratch, load, placement.sequence_count);
  double seconds = play(&owner, &placement.main).seconds;
  owner.timeline.seconds = seconds;
  if (arena) {
    add_spans(&owner, &placement.main, 0, 1);
    add_step_times(&owner, &placement.main, 1);
  }
  xg_arena_release(&owner.scratch);
  return owner.timeline;
}

xg_timeline xg_plan_estimate(xg_arena *arena, const xg_plan *plan) { return estimate(arena, plan); }
double xg_plan_estimate_seconds(const xg_plan *plan) { return estimate(NULL, plan).seconds; }
