#include "sim/driver/call.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "core/base/macros.h"
#include "sim/driver/graphs/capture.h"
#include "sim/driver/settings.h"

xg_sim_state xg_sim;

// A ticket lock. A plain mutex would let a thread that runs a long loop starve the others.
static struct {
  pthread_mutex_t mutex;
  pthread_cond_t turn_changed;
  uint64_t next_ticket, turn;
} lock = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0, 0};

static struct {
  int64_t calls_left;
  xg_sim_failure failure;
  const char *failed_call;
} injection;

static uint64_t thread_epoch;

// A child has only the thread that forked, so nobody is left to hold the lock or to wait for it.
static void note_fork(void) {
  pthread_mutex_init(&lock.mutex, NULL);
  pthread_cond_init(&lock.turn_changed, NULL);
  lock.turn = lock.next_ticket;
  xg_sim.is_forked = xg_sim.initialized;
}

void xg_sim_lock(void) {
  pthread_mutex_lock(&lock.mutex);
  uint64_t ticket = lock.next_ticket++;
  while (lock.turn != ticket) pthread_cond_wait(&lock.turn_changed, &lock.mutex);
  pthread_mutex_unlock(&lock.mutex);
  if (ticket > 0) return;
  pthread_atfork(NULL, NULL, note_fork);
  xg_sim_read_environment();
}

void xg_sim_unlock(void) {
  pthread_mutex_lock(&lock.mutex);
  if (++lock.turn != lock.next_ticket) pthread_cond_broadcast(&lock.turn_changed);
  pthread_mutex_unlock(&lock.mutex);
}

void xg_sim_let_others_in(bool is_idle) {
  xg_sim_unlock();
  if (is_idle) nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
  xg_sim_lock();
}

xg_sim_thread *xg_sim_this_thread(void) {
  static _Thread_local xg_sim_thread thread;
  if (thread.epoch != thread_epoch) thread = (xg_sim_thread){.epoch = thread_epoch};
  return &thread;
}

int xg_sim_current_device(void) {
  const xg_sim_thread *thread = xg_sim_this_thread();
  return thread->context_depth > 0 ? thread->contexts[thread->context_depth - 1] : 0;
}

void xg_sim_forget_threads(void) { thread_epoch++; }

void xg_sim_explain(const char *format, ...) {
  xg_sim_thread *thread = xg_sim_this_thread();
  int length = snprintf(thread->refusal, sizeof thread->refusal, "%s: ", thread->call);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(thread->refusal + length, sizeof thread->refusal - length, format, arguments);
  va_end(arguments);
}

static CUresult error_of_fault(xg_sim_fault_kind kind) {
  switch (kind) {
    case XG_SIM_FAULT_OUT_OF_BOUNDS:
    case XG_SIM_FAULT_USE_AFTER_FREE: return CUDA_ERROR_ILLEGAL_ADDRESS;
    case XG_SIM_FAULT_MISALIGNED: return CUDA_ERROR_MISALIGNED_ADDRESS;
    case XG_SIM_FAULT_ILLEGAL_INSTRUCTION: return CUDA_ERROR_ILLEGAL_INSTRUCTION;
    default: return CUDA_ERROR_LAUNCH_FAILED;
  }
}

void xg_sim_lose_context(const xg_sim_fault *fault) {
  if (xg_sim.sticky_error != CUDA_SUCCESS) return;
  xg_sim.sticky_error = error_of_fault(fault->kind);
  xg_sim.sticky_fault = *fault;
}

void xg_sim_arm_failure(int64_t ordinal, xg_sim_failure failure) {
  injection.calls_left = ordinal;
  injection.failure = failure;
  injection.failed_call = NULL;
}

const char *xg_sim_failed_call(void) { return injection.failed_call; }

static CUresult inject_failure(const char *call) {
  if (injection.calls_left <= 0 || --injection.calls_left > 0) return CUDA_SUCCESS;
  injection.failed_call = call;
  xg_sim_explain("failed on request");
  if (injection.failure == XG_SIM_FAIL_CALL) return CUDA_ERROR_UNKNOWN;
  if (injection.failure == XG_SIM_FAIL_MEMORY) return CUDA_ERROR_OUT_OF_MEMORY;
  xg_sim_fault fault;
  xg_sim_fail(&fault, XG_SIM_FAULT_TRAP, "the device failed on request, in %s", call);
  if (xg_sim.memory) xg_sim_lose_context(&fault);
  return CUDA_ERROR_LAUNCH_FAILED;
}

static bool needs_context(int needs) { return (needs & XG_SIM_CONTEXT) == XG_SIM_CONTEXT; }

static CUresult check_context(const xg_sim_thread *thread) {
  XG_SIM_REQUIRE_OR(CUDA_ERROR_INVALID_CONTEXT, thread->context_depth > 0,
                    "this thread has no current context");
  XG_SIM_REQUIRE_OR(CUDA_ERROR_CONTEXT_IS_DESTROYED, xg_sim.memory,
                    "the current context has been released");
  return CUDA_SUCCESS;
}

static CUresult check_needs(const xg_sim_thread *thread, int needs) {
  XG_SIM_REQUIRE_OR(CUDA_ERROR_NOT_PERMITTED, !thread->in_host_function,
                    "a host function may not call CUDA");
  XG_SIM_REQUIRE_OR(CUDA_ERROR_NOT_INITIALIZED, xg_sim.initialized || !(needs & XG_SIM_INITIALIZED),
                    "cuInit has not been called");
  if (needs_context(needs)) XG_SIM_TRY(check_context(thread));
  return needs & XG_SIM_UNSAFE ? xg_sim_check_unsafe_call() : CUDA_SUCCESS;
}

CUresult xg_sim_enter(const char *call, int needs) {
  xg_sim_lock();
  xg_sim_thread *thread = xg_sim_this_thread();
  thread->call = call;
  xg_sim.totals.calls++;
  XG_SIM_REQUIRE_OR(CUDA_ERROR_NOT_INITIALIZED, !xg_sim.is_forked || needs == XG_SIM_ANY_TIME,
                    "this process was forked after cuInit");
  CUresult error = inject_failure(call);
  if (error == CUDA_SUCCESS && needs_context(needs)) error = xg_sim.sticky_error;
  thread->deferred_error = error;
  if (error != CUDA_SUCCESS && !(needs & XG_SIM_RELEASES)) return error;
  return check_needs(thread, needs);
}

void xg_sim_leave(const CUresult *entry) {
  (void)entry;
  xg_sim_unlock();
}

CUresult xg_sim_deferred_error(void) { return xg_sim_this_thread()->deferred_error; }

void *xg_sim_new(size_t size) {
  void *memory = calloc(1, size ? size : 1);
  if (!memory) abort();
  return memory;
}

void *xg_sim_reserve(void *items, size_t *capacity, size_t count, size_t item_size) {
  if (items && count <= *capacity) return items;
  *capacity = 2 * count + 8;
  void *grown = realloc(items, *capacity * item_size);
  if (!grown) abort();
  return grown;
}
