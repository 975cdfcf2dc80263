// The watchdog aborts a clique when NCCL reports an error, or a collective outlasts the time limit.
//
// A device writes a word in the host's memory as each collective starts and ends, from within its
// graphs. The watchdog takes the word and clears it. So any news is progress, even the same
// collective's next trip, and computation between collectives may take as long as it likes.
#include <math.h>
#include <string.h>
#include <time.h>

#include "core/base/monotonic.h"
#include "streams/collectives/member.h"

static const double longest_interval_seconds = 0.05;
// Cancelled devices leave their loops at different trips, so a collective may never find its peers.
static const double cancelled_limit_seconds = 1;

struct timespec xg_time_after(double seconds) {
  enum { NANOSECONDS = 1000000000 };
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  int64_t nanoseconds = time.tv_nsec + (int64_t)(seconds * NANOSECONDS);
  return (struct timespec){time.tv_sec + nanoseconds / NANOSECONDS, nanoseconds % NANOSECONDS};
}

unsigned xg_watchdog_code(xg_clique_member *member, const char *description) {
  void **slot = xg_map_slot(&member->arena, &member->codes, description, strlen(description));
  if (!*slot) {
    unsigned code = XG_FIRST_COLLECTIVE + (unsigned)member->descriptions.count;
    *slot = xg_arena_copy(&member->arena, &code, sizeof code);
    XG_PUSH(&member->arena, &member->descriptions,
            xg_arena_printf(&member->arena, "%s", description));
  }
  return *(const unsigned *)*slot;
}

static xg_status ask_nccl(const xg_clique_member *member) {
  const xg_nccl *nccl = member->clique->nccl;
  if (atomic_load(&member->clique->failure)) return XG_OK;
  for (const xg_connection *connection = member->connections; connection;
       connection = connection->next) {
    ncclComm_t handle = __atomic_load_n(&connection->handle, __ATOMIC_ACQUIRE);
    ncclResult_t state = ncclSuccess;
    if (handle) XG_TRY(xg_nccl_check(nccl, nccl->ncclCommGetAsyncError(handle, &state)));
    XG_TRY(xg_nccl_check(nccl, state));
  }
  return XG_OK;
}

static xg_status check_time(const xg_clique_member *member) {
  double seconds = xg_monotonic_seconds() - member->running_since,
         limit = member->clique->timeout_seconds;
  if (seconds > cancelled_limit_seconds && atomic_load(member->executor->cancelled))
    return xg_fail(XG_CAUSE_CANCELLED, "the run was cancelled");
  if (seconds <= limit) return XG_OK;
  return xg_fail(XG_CAUSE_DEVICE,
                 "it did not end within the time limit of %g s, so a peer has died or stalled",
                 limit);
}

// A peer that has left matters only to a collective that needs it. Whoever holds the lock is in a
// call of NCCL, and gets its errors from that.
static xg_status inspect(xg_clique_member *member) {
  unsigned news = atomic_exchange(member->progress, XG_NO_NEWS);
  if (news != XG_NO_NEWS) {
    member->running = news;
    member->running_since = xg_monotonic_seconds();
  }
  if (news != XG_NO_NEWS || member->running < XG_FIRST_COLLECTIVE) return XG_OK;
  if (pthread_mutex_trylock(&member->lock) != 0)
    return xg_status_annotate(check_time(member), "a collective on rank %d", member->rank);
  xg_status status = xg_status_first(ask_nccl(member), check_time(member));
  status = xg_status_annotate(status, "%s on rank %d",
                              member->descriptions.items[member->running - XG_FIRST_COLLECTIVE],
                              member->rank);
  xg_member_unlock(member);
  return status;
}

static bool sleep_unless_closing(xg_clique *clique) {
  struct timespec time = xg_time_after(fmin(longest_interval_seconds, clique->timeout_seconds / 4));
  pthread_mutex_lock(&clique->lock);
  if (!clique->is_closing) pthread_cond_timedwait(&clique->closing, &clique->lock, &time);
  bool is_open = !clique->is_closing;
  pthread_mutex_unlock(&clique->lock);
  return is_open;
}

static void *watch(void *argument) {
  xg_clique *clique = argument;
  while (sleep_unless_closing(clique) && !atomic_load(&clique->failure)) {
    for (int i = 0; i < clique->member_count; i++) {
      xg_status status = inspect(&clique->members[i]);
      if (status) xg_clique_abort(clique, status);
      xg_status_free(status);
    }
  }
  return NULL;
}

xg_status xg_watchdog_start(xg_clique *clique) {
  clique->has_watchdog = true;
  int error = pthread_create(&clique->watchdog, NULL, watch, clique);
  if (!error) return XG_OK;
  clique->has_watchdog = false;
  return xg_fail(XG_CAUSE_MEMORY, "cannot start a thread: %s", strerror(error));
}

void xg_watchdog_stop(xg_clique *clique) {
  if (!clique->has_watchdog) return;
  pthread_mutex_lock(&clique->lock);
  clique->is_closing = true;
  pthread_cond_signal(&clique->closing);
  pthread_mutex_unlock(&clique->lock);
  pthread_join(clique->watchdog, NULL);
}
