#include "pjrt/client/event.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct listener {
  struct listener *next;
  pjrt_action *action;
  void *state;
} listener;

struct PJRT_Event {
  atomic_int references;
  pjrt_timeline *timeline;  // NULL for a promise.
  pjrt_ticket ticket;
  bool is_urgent;
  atomic_bool is_fulfilled;  // After which `error` does not change.
  PJRT_Error *error;
  listener *listeners;
};

// Promises are few and soon fulfilled, so they share these.
static pthread_mutex_t promises_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t promise_fulfilled = PTHREAD_COND_INITIALIZER;

static PJRT_Event *new_event(int references) {
  PJRT_Event *event = PJRT_NEW(PJRT_Event, 1);
  atomic_init(&event->references, references);
  return event;
}

static void release(PJRT_Event *event) {
  if (!event || atomic_fetch_sub(&event->references, 1) > 1) return;
  pjrt_error_free(event->error);
  free(event);
}

PJRT_Event *pjrt_event_of_ticket(pjrt_timeline *timeline, pjrt_ticket ticket, bool is_urgent) {
  PJRT_Event *event = new_event(1);
  event->timeline = timeline;
  event->ticket = ticket;
  event->is_urgent = is_urgent;
  return event;
}

PJRT_Event *pjrt_event_finished(PJRT_Error *error) {
  PJRT_Event *event = new_event(1);
  event->error = error;
  event->is_fulfilled = true;
  return event;
}

PJRT_Event *pjrt_event_promised(void) { return new_event(2); }

static bool settle(PJRT_Event *event, PJRT_Error *error) {
  pthread_mutex_lock(&promises_lock);
  bool is_first = !event->is_fulfilled && !event->timeline;
  listener *listeners = event->listeners;
  event->listeners = NULL;
  if (is_first) {
    event->error = pjrt_error_copy(error);
    event->is_fulfilled = true;
  }
  pthread_cond_broadcast(&promise_fulfilled);
  pthread_mutex_unlock(&promises_lock);
  for (listener *next; listeners; listeners = next) {
    next = listeners->next;
    listeners->action(pjrt_error_copy(error), listeners->state);
    free(listeners);
  }
  pjrt_error_free(error);
  return is_first;
}

void pjrt_event_fulfil(PJRT_Event *event, PJRT_Error *error) {
  settle(event, error);
  release(event);
}

static PJRT_Error *await(PJRT_Event *event) {
  if (event->timeline) return pjrt_timeline_await(event->timeline, event->ticket);
  pthread_mutex_lock(&promises_lock);
  while (!event->is_fulfilled) pthread_cond_wait(&promise_fulfilled, &promises_lock);
  pthread_mutex_unlock(&promises_lock);
  return pjrt_error_copy(event->error);
}

static PJRT_Error *await_event(PJRT_Event_Await_Args *args) { return await(args->event); }
static PJRT_Error *get_error(PJRT_Event_Error_Args *args) { return await(args->event); }

static PJRT_Error *is_ready(PJRT_Event_IsReady_Args *args) {
  PJRT_Event *event = args->event;
  args->is_ready =
      event->timeline ? pjrt_timeline_is_done(event->timeline, event->ticket) : event->is_fulfilled;
  return NULL;
}

static bool listen_to_promise(PJRT_Event *event, pjrt_action *action, void *state) {
  pthread_mutex_lock(&promises_lock);
  bool is_pending = !event->is_fulfilled;
  if (is_pending) {
    listener *added = PJRT_NEW(listener, 1);
    *added = (listener){event->listeners, action, state};
    event->listeners = added;
  }
  pthread_mutex_unlock(&promises_lock);
  return is_pending;
}

static PJRT_Error *on_ready(PJRT_Event_OnReady_Args *args) {
  PJRT_Event *event = args->event;
  if (event->timeline)
    pjrt_timeline_when_done(event->timeline, event->ticket, event->is_urgent, args->callback,
                            args->user_arg);
  else if (!listen_to_promise(event, args->callback, args->user_arg))
    args->callback(pjrt_error_copy(event->error), args->user_arg);
  return NULL;
}

static PJRT_Error *set(PJRT_Event_Set_Args *args) {
  PJRT_Error *error =
      pjrt_error_create(args->error_code, args->error_message, args->error_message_size);
  return settle(args->event, error) ? NULL : pjrt_invalid("the event cannot be set, or was before");
}

PJRT_GETTER(create, PJRT_Event_Create_Args, args->event = new_event(1))
PJRT_GETTER(destroy, PJRT_Event_Destroy_Args, release(args->event))

void pjrt_bind_events(PJRT_Api *api) {
  api->PJRT_Event_Create = create;
  api->PJRT_Event_Set = set;
  api->PJRT_Event_Destroy = destroy;
  api->PJRT_Event_IsReady = is_ready;
  api->PJRT_Event_Error = get_error;
  api->PJRT_Event_Await = await_event;
  api->PJRT_Event_OnReady = on_ready;
}
