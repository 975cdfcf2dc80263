#include "sim/driver/queues/queue.h"

#include <math.h>
#include <stdio.h>

#include "core/base/monotonic.h"
#include "sim/driver/graphs/replay.h"
#include "sim/driver/handles.h"
#include "sim/driver/timing.h"

enum {
  QUEUE_CAPACITY = 1024,
  UNRELATED_WORK_ODDS = 4,  // One step in so many goes to a stream that nobody is waiting for.
  MOST_STEPS_TO_FIND_A_WRITER = 2000,
};
static const double turn_seconds = 0.01;

typedef struct xg_sim_entry {
  struct xg_sim_entry *next;
  xg_sim_vector_clock after;  // What the host had waited for when it queued this.
  // Exactly one of these is set.
  xg_sim_task *task;
  xg_sim_replay *replay;
  xg_sim_marker *awaited, *reached;
} entry;

static struct {
  xg_sim_stream *streams;
  int last_number;
  xg_sim_vector_clock host_clock;  // One for all threads, whose own synchronization we cannot see.
  xg_sim_vector_clock departed_clock;  // Of the streams that no longer exist.
  xg_random order;
} device;

// A task that read unwritten memory, kept to find out whether its writer was merely late.
static struct {
  xg_sim_task *task;
  int stream;
  xg_sim_replay *replay;
  xg_sim_vector_clock clock;
} suspect;

xg_random *xg_sim_order(void) { return &device.order; }
void xg_sim_seed_order(uint64_t seed) { device.order.state = seed; }

// Streams and markers.

xg_sim_stream *xg_sim_streams(void) { return device.streams; }

xg_sim_stream *xg_sim_legacy_stream(int ordinal) {
  xg_sim_stream **link = &device.streams;
  while (*link && ((*link)->number != 0 || (*link)->device != ordinal)) link = &(*link)->next;
  if (!*link) *link = xg_sim_new(sizeof **link);
  (*link)->device = ordinal;
  return *link;
}

xg_sim_stream *xg_sim_add_stream(unsigned flags) {
  xg_sim_stream *stream = xg_sim_new(sizeof *stream);
  *stream = (xg_sim_stream){.next = device.streams->next,
                            .number = ++device.last_number,
                            .device = xg_sim_current_device(),
                            .flags = flags};
  device.streams->next = stream;
  return stream;
}

static void free_if_drained(xg_sim_stream *stream) {
  if (!stream->is_destroyed || stream->head) return;
  // The legacy stream and cuCtxSynchronize go on waiting for what this stream did.
  if (!(stream->flags & CU_STREAM_NON_BLOCKING))
    xg_sim_join_clocks(&xg_sim_legacy_stream(stream->device)->clock, &stream->clock);
  xg_sim_join_clocks(&device.departed_clock, &stream->clock);
  xg_sim_stream **link = &device.streams;
  while (*link != stream) link = &(*link)->next;
  *link = stream->next;
  free(stream);
}

void xg_sim_remove_stream(xg_sim_stream *stream) {
  stream->is_destroyed = true;
  free_if_drained(stream);
}

bool xg_sim_blocks_with(const xg_sim_stream *stream, const xg_sim_stream *other) {
  return stream->device == other->device && (stream->number == 0) != (other->number == 0) &&
         !((stream->flags | other->flags) & CU_STREAM_NON_BLOCKING);
}

xg_sim_marker *xg_sim_retain_marker(xg_sim_marker *marker) {
  marker->references++;
  return marker;
}

void xg_sim_release_marker(xg_sim_marker *marker) {
  if (marker && --marker->references == 0) free(marker);
}

static entry *push(xg_sim_stream *stream) {
  entry *added = xg_sim_new(sizeof *added);
  added->after = device.host_clock;
  *(stream->head ? &stream->tail->next : &stream->head) = added;
  stream->tail = added;
  stream->length++;
  return added;
}

static void reach(xg_sim_marker *marker, const xg_sim_stream *stream, double queued_at) {
  marker->stream = NULL;
  marker->clock = stream->clock;
  marker->seconds = xg_sim.clock ? fmax(stream->clock.seconds, queued_at) : xg_monotonic_seconds();
}

static void pop(xg_sim_stream *stream) {
  entry *finished = stream->head;
  stream->head = finished->next;
  stream->length--;
  if (finished->reached) reach(finished->reached, stream, finished->after.seconds);
  xg_sim_release_task(finished->task);
  xg_sim_destroy_replay(finished->replay);
  xg_sim_release_marker(finished->awaited);
  xg_sim_release_marker(finished->reached);
  free(finished);
}

// Repeated polls share one marker, so they do not lengthen the queue.
static xg_sim_marker *mark_end(xg_sim_stream *stream) {
  if (stream->head && stream->tail->reached) return xg_sim_retain_marker(stream->tail->reached);
  xg_sim_marker *marker = xg_sim_new(sizeof *marker);
  *marker = (xg_sim_marker){.references = 1, .stream = stream};
  if (stream->head)
    push(stream)->reached = xg_sim_retain_marker(marker);
  else
    reach(marker, stream, device.host_clock.seconds);
  return marker;
}

static void push_wait(xg_sim_stream *stream, xg_sim_marker *marker) {
  if (marker->stream == stream) return;
  if (marker->stream || stream->head)
    push(stream)->awaited = xg_sim_retain_marker(marker);
  else
    xg_sim_join_clocks(&stream->clock, &marker->clock);
}

// The legacy stream waits for all blocking streams, and each of those waits for it.
static void wait_implicitly(xg_sim_stream *stream) {
  if (stream->flags & CU_STREAM_NON_BLOCKING) return;
  for (xg_sim_stream *other = device.streams; other; other = other->next) {
    if (!xg_sim_blocks_with(stream, other)) continue;
    xg_sim_marker *marker = mark_end(other);
    push_wait(stream, marker);
    xg_sim_release_marker(marker);
  }
}

void xg_sim_enqueue_wait(xg_sim_stream *stream, xg_sim_marker *marker) {
  wait_implicitly(stream);
  push_wait(stream, marker);
}

xg_sim_marker *xg_sim_enqueue_marker(xg_sim_stream *stream) {
  wait_implicitly(stream);
  return mark_end(stream);
}

// Running.

bool xg_sim_perform(xg_sim_task *task, int stream, xg_sim_replay *replay,
                    xg_sim_vector_clock *clock) {
  xg_sim_fault fault;
  xg_sim_execution execution = {task->label, stream,          replay,
                                clock,       .fault = &fault, .device = task->device};
  xg_sim_tick(clock);
  if (task->run(task, &execution)) {
    xg_sim_spend_time(clock, &execution);
    return true;
  }
  if (xg_sim.sticky_error == CUDA_SUCCESS && fault.kind == XG_SIM_FAULT_UNWRITTEN)
    suspect = (__typeof__(suspect)){xg_sim_retain_task(task), stream, replay, *clock};
  if (suspect.task && fault.kind == XG_SIM_FAULT_RACE) xg_sim.sticky_fault = fault;
  xg_sim_lose_context(&fault);
  return false;
}

static bool waits_for_peers(const entry *head) {
  return head->replay ? xg_sim_is_replay_blocked(head->replay) : xg_sim_is_task_blocked(head->task);
}

static bool can_step(const xg_sim_stream *stream) {
  return stream->head && !stream->is_running && !stream->is_stalled &&
         !(stream->head->awaited && stream->head->awaited->stream) &&
         !waits_for_peers(stream->head);
}

static void step(xg_sim_stream *stream) {
  entry *head = stream->head;
  xg_sim_join_clocks(&stream->clock, head->awaited ? &head->awaited->clock : &head->after);
  xg_sim_progress progress = XG_SIM_FINISHED;
  stream->is_running = true;
  if (head->replay) progress = xg_sim_step_replay(head->replay, stream->number, &stream->clock);
  if (head->task && !xg_sim_perform(head->task, stream->number, NULL, &stream->clock))
    progress = XG_SIM_STALLED;
  stream->is_running = false;
  stream->is_stalled = progress == XG_SIM_STALLED;
  if (progress != XG_SIM_FINISHED) return;
  pop(stream);
  free_if_drained(stream);
}

static xg_sim_stream *pick_any_stream(void) {
  xg_sim_stream *choice = NULL;
  int64_t candidates = 0;
  for (xg_sim_stream *stream = device.streams; stream; stream = stream->next)
    if (can_step(stream) && xg_random_below(&device.order, ++candidates) == 0) choice = stream;
  return choice;
}

// A wait is always for an earlier marker, so following them ends.
static xg_sim_stream *pick_stream(xg_sim_stream *wanted) {
  if (xg_random_below(&device.order, UNRELATED_WORK_ODDS) == 0) return pick_any_stream();
  while (wanted->head->awaited && wanted->head->awaited->stream)
    wanted = wanted->head->awaited->stream;
  if (can_step(wanted)) return wanted;
  return wanted->is_running ? NULL : pick_any_stream();
}

// A reader that overtook its writer is better reported as the race that it is. So run whatever
// does not depend on the suspect, and then the suspect again; a race replaces the first report.
static void look_for_late_writer(void) {
  if (!suspect.task) return;
  const xg_sim_fault *report = &xg_sim.sticky_fault;
  bool has_run = false;
  for (int i = 0; i < MOST_STEPS_TO_FIND_A_WRITER && report->kind != XG_SIM_FAULT_RACE; i++) {
    xg_sim_stream *stream = pick_any_stream();
    if (!stream) break;
    step(stream);
    has_run = true;
  }
  if (has_run && report->kind != XG_SIM_FAULT_RACE)
    xg_sim_perform(suspect.task, suspect.stream, suspect.replay, &suspect.clock);
  xg_sim_release_task(suspect.task);
  suspect.task = NULL;
}

static void step_and_report(xg_sim_stream *stream) {
  step(stream);
  if (xg_sim.sticky_error == CUDA_SUCCESS) return;
  look_for_late_writer();
  if (!xg_sim.settings.quiet) fprintf(stderr, "simulator: %s\n", xg_sim.sticky_fault.message);
}

bool xg_sim_run_ahead(void) {
  xg_sim_stream *stream = xg_sim.sticky_error == CUDA_SUCCESS ? pick_any_stream() : NULL;
  if (stream) step_and_report(stream);
  return stream != NULL;
}

// Runs toward a marker for one turn. False if another thread's host function is in the way, or a
// collective that another thread or process has yet to join.
static bool take_turn(const xg_sim_marker *marker) {
  double end = xg_monotonic_seconds() + turn_seconds;
  while (marker->stream && xg_sim.sticky_error == CUDA_SUCCESS && xg_monotonic_seconds() < end) {
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a marker leaves its stream before that drains.
    xg_sim_stream *stream = pick_stream(marker->stream);
    if (!stream) return false;
    step_and_report(stream);
  }
  return true;
}

static void run_until(const xg_sim_marker *marker) {
  for (;;) {
    bool has_moved = take_turn(marker);
    if (!marker->stream || xg_sim.sticky_error != CUDA_SUCCESS) return;
    xg_sim_let_others_in(!has_moved);
  }
}

static bool is_idle(void) {
  for (const xg_sim_stream *stream = device.streams; stream; stream = stream->next)
    if (stream->head) return false;
  return true;
}

static void order_host_after(const xg_sim_vector_clock *clock) {
  xg_sim_join_clocks(&device.host_clock, clock);
  if (is_idle()) xg_sim_forget_accesses_before(&device.host_clock);
}

CUresult xg_sim_wait(xg_sim_marker *marker) {
  xg_sim.totals.host_waits++;
  run_until(marker);
  order_host_after(&marker->clock);
  xg_sim_release_marker(marker);
  return xg_sim.sticky_error;
}

CUresult xg_sim_poll(xg_sim_marker *marker) {
  bool is_reached = !marker->stream;
  if (is_reached)
    order_host_after(&marker->clock);
  else
    take_turn(marker);
  xg_sim_release_marker(marker);
  XG_SIM_TRY(xg_sim.sticky_error);
  return is_reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult xg_sim_wait_for_device(xg_sim_wait_kind kind) {
  xg_sim_marker **markers = NULL;
  size_t count = 0, capacity = 0;
  xg_sim_vector_clock clock = device.departed_clock;
  xg_sim.totals.host_waits++;
  for (xg_sim_stream *stream = device.streams; stream; stream = stream->next) {
    if (stream->device != xg_sim_current_device()) continue;
    markers = xg_sim_reserve(markers, &capacity, count + 1, sizeof(xg_sim_marker *));
    markers[count++] = mark_end(stream);
  }
  for (size_t i = 0; i < count; i++) {
    run_until(markers[i]);
    xg_sim_join_clocks(&clock, &markers[i]->clock);
    xg_sim_release_marker(markers[i]);
  }
  free(markers);
  if (kind == XG_SIM_PROMISED_WAIT) order_host_after(&clock);
  return xg_sim.sticky_error;
}

// A full queue makes the caller wait for its older half.
static void limit_length(xg_sim_stream *stream) {
  if (stream->length < QUEUE_CAPACITY) return;
  entry *middle = stream->head;
  for (int i = 0; i < QUEUE_CAPACITY / 2; i++) middle = middle->next;
  xg_sim_marker *marker = xg_sim_new(sizeof *marker);
  entry *added = xg_sim_new(sizeof *added);
  *marker = (xg_sim_marker){.references = 2, .stream = stream};
  *added = (entry){.next = middle->next, .reached = marker};
  middle->next = added;
  stream->length++;
  run_until(marker);
  xg_sim_release_marker(marker);
}

void xg_sim_enqueue_task(xg_sim_stream *stream, xg_sim_task *task) {
  wait_implicitly(stream);
  push(stream)->task = task;
  limit_length(stream);
}

void xg_sim_enqueue_replay(xg_sim_stream *stream, xg_sim_replay *replay,
                           xg_sim_marker **last_launch) {
  wait_implicitly(stream);
  if (*last_launch) push_wait(stream, *last_launch);
  xg_sim_release_marker(*last_launch);
  push(stream)->replay = replay;
  *last_launch = mark_end(stream);
  limit_length(stream);
}

// The context's life.

void xg_sim_start_queues(void) {
  device =
      (__typeof__(device)){.streams = xg_sim_new(sizeof(xg_sim_stream)), .order = device.order};
}

static bool is_in_host_function(void) {
  for (const xg_sim_stream *stream = device.streams; stream; stream = stream->next)
    if (stream->is_running) return true;
  return false;
}

void xg_sim_drop_queued_work(void) {
  while (is_in_host_function()) xg_sim_let_others_in(true);
  for (xg_sim_stream *stream = device.streams; stream; stream = stream->next)
    while (stream->head) pop(stream);
}

void xg_sim_stop_queues(void) {
  while (device.streams) {
    xg_sim_stream *stream = device.streams;
    device.streams = stream->next;
    if (stream->per_thread_handle) xg_sim_close_handle(stream->per_thread_handle);
    free(stream);
  }
}
