// Ticket t is recorded in event t % EVENT_COUNT, which is reused only once t is done. A thread that
// is slow to wait on that event waits for later work, which is safe.
//
// JAX asks to be told of the end of every run, but seldom waits for that. Waking a thread for each
// would cost more than queueing the run, so such actions are found by polling.
#include "pjrt/client/timeline.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <time.h>

enum {
  EVENT_COUNT = 256,  // A few milliseconds of the smallest runs, to ride out a stall of the host.
  POLL_NANOSECONDS = 1000 * 1000,
  // About what it takes to wake the thread, and for it to wake the caller, on an idle Linux core.
  SPIN_NANOSECONDS = 100 * 1000,
  NANOSECONDS_PER_SECOND = 1000 * 1000 * 1000,
};

typedef struct waiter {
  TAILQ_ENTRY(waiter) link;
  pjrt_ticket ticket;
  bool is_urgent;
  pjrt_action *action;
  void *state;
} waiter;
typedef TAILQ_HEAD(waiter_list, waiter) waiter_list;

struct pjrt_timeline {
  LIST_ENTRY(pjrt_timeline) link;
  xg_device *device;
  pthread_mutex_t issuing;  // Keeps tickets in the order of the stream. Taken before `lock`.
  xg_event events[EVENT_COUNT];
  _Atomic pjrt_ticket issued, done;
  PJRT_Error *_Atomic fault;
  pthread_mutex_t lock;  // Guards what follows.
  pthread_cond_t changed;
  waiter_list waiters;
  atomic_int urgent_count;  // Also read without the lock.
  bool has_thread, is_idle, is_stopping;
  pthread_t thread;
};

static pthread_mutex_t timelines_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, pjrt_timeline) timelines;

static bool is_known_done(pjrt_timeline *timeline, pjrt_ticket ticket) {
  return ticket <= timeline->done || timeline->fault;
}

static PJRT_Error *outcome(pjrt_timeline *timeline, pjrt_ticket ticket) {
  return ticket <= timeline->done ? NULL : pjrt_error_copy(timeline->fault);
}

static void finish(pjrt_timeline *timeline, pjrt_ticket ticket, xg_status status) {
  if (status) {
    PJRT_Error *none = NULL, *fault = pjrt_from_status(status);
    if (!atomic_compare_exchange_strong(&timeline->fault, &none, fault)) pjrt_error_free(fault);
    return;
  }
  pjrt_ticket done = timeline->done;
  while (done < ticket && !atomic_compare_exchange_weak(&timeline->done, &done, ticket)) continue;
}

static xg_event event_of(const pjrt_timeline *timeline, pjrt_ticket ticket) {
  return timeline->events[ticket % EVENT_COUNT];
}

bool pjrt_timeline_is_done(pjrt_timeline *timeline, pjrt_ticket ticket) {
  if (is_known_done(timeline, ticket)) return true;
  bool is_done = false;
  xg_status status = xg_event_query(timeline->device, event_of(timeline, ticket), &is_done);
  if (status || is_done) finish(timeline, ticket, status);
  return status || is_done;
}

PJRT_Error *pjrt_timeline_await(pjrt_timeline *timeline, pjrt_ticket ticket) {
  if (!is_known_done(timeline, ticket))
    finish(timeline, ticket, xg_event_synchronize(timeline->device, event_of(timeline, ticket)));
  return outcome(timeline, ticket);
}

void pjrt_timeline_drain(pjrt_timeline *timeline) {
  pjrt_error_free(pjrt_timeline_await(timeline, timeline->issued));
}

bool pjrt_timeline_is_drained(pjrt_timeline *timeline) {
  return !timeline->fault && timeline->done >= timeline->issued;
}

PJRT_Error *pjrt_timeline_order(pjrt_timeline *timeline, pjrt_ticket ticket, xg_stream stream) {
  if (is_known_done(timeline, ticket)) return outcome(timeline, ticket);
  return pjrt_from_status(
      xg_stream_wait_event(timeline->device, stream, event_of(timeline, ticket)));
}

static PJRT_Error *record(pjrt_timeline *timeline, pjrt_ticket ticket) {
  xg_event *event = &timeline->events[ticket % EVENT_COUNT];
  if (!*event)
    PJRT_TRY(pjrt_from_status(xg_event_create(timeline->device, event)));
  else if (ticket > EVENT_COUNT)
    PJRT_TRY(pjrt_timeline_await(timeline, ticket - EVENT_COUNT));
  PJRT_TRY(pjrt_from_status(xg_event_record(timeline->device, *event, NULL)));
  timeline->issued = ticket;
  return NULL;
}

PJRT_Error *pjrt_timeline_issue(pjrt_timeline *timeline, pjrt_ticket *out_ticket) {
  pthread_mutex_lock(&timeline->issuing);
  *out_ticket = timeline->issued + 1;
  PJRT_Error *error = record(timeline, *out_ticket);
  pthread_mutex_unlock(&timeline->issuing);
  return error;
}

static void advance(pjrt_timeline *timeline, bool waits) {
  pjrt_ticket last = timeline->issued;
  if (pjrt_timeline_is_done(timeline, last)) return;
  pjrt_ticket next = timeline->done + 1;
  if (waits && next <= last) pjrt_error_free(pjrt_timeline_await(timeline, next));
  while (next < last && pjrt_timeline_is_done(timeline, next)) next++;
}

// Call with the lock held. It is released while the actions run, since they may call the plugin.
static void run_due_actions(pjrt_timeline *timeline) {
  waiter_list due = TAILQ_HEAD_INITIALIZER(due);
  for (waiter *each = TAILQ_FIRST(&timeline->waiters), *next; each; each = next) {
    next = TAILQ_NEXT(each, link);
    if (!is_known_done(timeline, each->ticket)) continue;
    timeline->urgent_count -= each->is_urgent;
    TAILQ_REMOVE(&timeline->waiters, each, link);
    TAILQ_INSERT_TAIL(&due, each, link);
  }
  pthread_mutex_unlock(&timeline->lock);
  for (waiter *each = TAILQ_FIRST(&due), *next; each; each = next) {
    next = TAILQ_NEXT(each, link);
    each->action(outcome(timeline, each->ticket), each->state);
    free(each);
  }
  pthread_mutex_lock(&timeline->lock);
}

static int64_t now_in_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * NANOSECONDS_PER_SECOND + now.tv_nsec;
}

static void pause_between_polls(pjrt_timeline *timeline) {
  int64_t end = now_in_nanoseconds() + POLL_NANOSECONDS;
  struct timespec until = {end / NANOSECONDS_PER_SECOND, end % NANOSECONDS_PER_SECOND};
  int result = 0;
  while (result == 0 && !timeline->urgent_count && !timeline->is_stopping)
    result = pthread_cond_timedwait(&timeline->changed, &timeline->lock, &until);
}

static void *watch(void *argument) {
  pjrt_timeline *timeline = argument;
  pthread_mutex_lock(&timeline->lock);
  while (true) {
    timeline->is_idle = true;
    while (TAILQ_EMPTY(&timeline->waiters) && !timeline->is_stopping)
      pthread_cond_wait(&timeline->changed, &timeline->lock);
    timeline->is_idle = false;
    pause_between_polls(timeline);
    if (timeline->is_stopping) break;
    // An urgent action whose ticket another thread found done must not wait for the next.
    run_due_actions(timeline);
    bool waits = timeline->urgent_count > 0;
    pthread_mutex_unlock(&timeline->lock);
    advance(timeline, waits);
    pthread_mutex_lock(&timeline->lock);
    run_due_actions(timeline);
  }
  pthread_mutex_unlock(&timeline->lock);
  return NULL;
}

static bool enlist(pjrt_timeline *timeline, waiter added) {
  pthread_mutex_lock(&timeline->lock);
  if (!timeline->has_thread && !timeline->is_stopping)
    timeline->has_thread = pthread_create(&timeline->thread, NULL, watch, timeline) == 0;
  bool is_watched = timeline->has_thread;
  if (is_watched) {
    waiter *entry = PJRT_NEW(waiter, 1);
    *entry = added;
    TAILQ_INSERT_TAIL(&timeline->waiters, entry, link);
    timeline->urgent_count += added.is_urgent;
    if (added.is_urgent || timeline->is_idle) pthread_cond_signal(&timeline->changed);
  }
  pthread_mutex_unlock(&timeline->lock);
  return is_watched;
}

static void spin_for(pjrt_timeline *timeline, pjrt_ticket ticket) {
  int64_t end = now_in_nanoseconds() + SPIN_NANOSECONDS;
  while (!pjrt_timeline_is_done(timeline, ticket) && now_in_nanoseconds() < end) continue;
}

void pjrt_timeline_when_done(pjrt_timeline *timeline, pjrt_ticket ticket, bool is_urgent,
                             pjrt_action *action, void *state) {
  waiter added = {.ticket = ticket, .is_urgent = is_urgent, .action = action, .state = state};
  // Once the thread is waiting anyway, a spin for each array of a large tree would add up.
  if (is_urgent && timeline->urgent_count == 0) spin_for(timeline, ticket);
  if (is_known_done(timeline, ticket) || !enlist(timeline, added))
    action(pjrt_timeline_await(timeline, ticket), state);
}

static void stop_thread(pjrt_timeline *timeline) {
  pthread_mutex_lock(&timeline->lock);
  bool had_thread = timeline->has_thread;
  timeline->has_thread = false;
  timeline->is_stopping = true;
  pthread_cond_signal(&timeline->changed);
  pthread_mutex_unlock(&timeline->lock);
  if (had_thread) pthread_join(timeline->thread, NULL);
}

// A program may exit without destroying its client, and no thread may be in the driver then.
static void stop_all_threads(void) {
  pthread_mutex_lock(&timelines_lock);
  for (pjrt_timeline *each = LIST_FIRST(&timelines); each; each = LIST_NEXT(each, link))
    stop_thread(each);
  pthread_mutex_unlock(&timelines_lock);
}

static void initialize_locks(pjrt_timeline *timeline) {
  pthread_mutex_init(&timeline->issuing, NULL);
  pthread_mutex_init(&timeline->lock, NULL);
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&timeline->changed, &attributes);
  pthread_condattr_destroy(&attributes);
}

// A forked process has none of the threads, and perhaps their locks held. Its exit must neither
// join them, nor destroy a condition that they wait on, nor run the parent's actions.
static void forget_all_threads(void) {
  pthread_mutex_init(&timelines_lock, NULL);
  for (pjrt_timeline *each = LIST_FIRST(&timelines); each; each = LIST_NEXT(each, link)) {
    initialize_locks(each);
    TAILQ_INIT(&each->waiters);
    each->has_thread = false;
    each->is_stopping = true;
  }
}

static void install_process_handlers(void) {
  atexit(stop_all_threads);
  pthread_atfork(NULL, NULL, forget_all_threads);
}

pjrt_timeline *pjrt_timeline_create(xg_device *device) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, install_process_handlers);
  pjrt_timeline *timeline = PJRT_NEW(pjrt_timeline, 1);
  timeline->device = device;
  initialize_locks(timeline);
  TAILQ_INIT(&timeline->waiters);
  pthread_mutex_lock(&timelines_lock);
  LIST_INSERT_HEAD(&timelines, timeline, link);
  pthread_mutex_unlock(&timelines_lock);
  return timeline;
}

void pjrt_timeline_destroy(pjrt_timeline *timeline) {
  if (!timeline) return;
  pthread_mutex_lock(&timelines_lock);
  LIST_REMOVE(timeline, link);
  pthread_mutex_unlock(&timelines_lock);
  stop_thread(timeline);
  pjrt_timeline_drain(timeline);
  pthread_mutex_lock(&timeline->lock);
  run_due_actions(timeline);
  pthread_mutex_unlock(&timeline->lock);
  for (int i = 0; i < EVENT_COUNT; i++) xg_event_destroy(timeline->device, timeline->events[i]);
  pjrt_error_free(timeline->fault);
  pthread_cond_destroy(&timeline->changed);
  pthread_mutex_destroy(&timeline->lock);
  pthread_mutex_destroy(&timeline->issuing);
  free(timeline);
}
