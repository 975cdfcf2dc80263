// The lives of NCCL's communicators: joining, splitting, waiting for their calls, and their end.
#include <math.h>
#include <string.h>
#include <time.h>

#include "core/base/monotonic.h"
#include "streams/collectives/member.h"

// How long a communicator may take to end before it is aborted, and then before it is given up. It
// has nothing left to do but flush, and its peers may never end theirs.
static const double grace_seconds = 5;

xg_status xg_member_lock(xg_clique_member *member) {
  pthread_mutex_lock(&member->lock);
  xg_status status = xg_clique_check(member->clique);
  if (status) xg_member_unlock(member);
  return status;
}

void xg_member_unlock(xg_clique_member *member) { pthread_mutex_unlock(&member->lock); }

// A launch takes microseconds and joining takes seconds, so pauses grow with the wait so far.
static void pause_after(double waited_seconds) {
  double seconds = fmin(fmax(waited_seconds / 4, 10e-6), 2e-3);
  nanosleep(&(struct timespec){.tv_nsec = (long)(seconds * 1e9)}, NULL);
}

static ncclResult_t poll_state(const xg_connection *connection) {
  ncclResult_t state = ncclInProgress;
  ncclComm_t handle = __atomic_load_n(&connection->handle, __ATOMIC_ACQUIRE);
  if (!handle) return state;
  ncclResult_t result = connection->clique->nccl->ncclCommGetAsyncError(handle, &state);
  return result == ncclSuccess ? state : result;
}

xg_status xg_member_await(xg_clique_member *member, const xg_connection *connection,
                          ncclResult_t result) {
  xg_clique *clique = member->clique;
  double start = xg_monotonic_seconds();
  for (bool is_first = true; result == ncclInProgress; is_first = false) {
    double waited = xg_monotonic_seconds() - start;
    if (waited > clique->timeout_seconds)
      return xg_fail(XG_CAUSE_DEVICE, "a peer did not answer within the time limit of %g s",
                     clique->timeout_seconds);
    if (!is_first) pause_after(waited);
    XG_TRY(xg_member_lock(member));
    result = poll_state(connection);
    xg_member_unlock(member);
  }
  return xg_nccl_check(clique->nccl, result);
}

// Some releases answer ncclSuccess when they have only started to make a communicator.
static ncclResult_t as_started(ncclResult_t result) {
  return result == ncclSuccess ? ncclInProgress : result;
}

static xg_connection *add_connection(xg_clique_member *member) {
  xg_connection *added = XG_NEW(&member->arena, xg_connection);
  *added = (xg_connection){.next = member->connections, .clique = member->clique};
  return member->connections = added;
}

xg_status xg_member_join(xg_clique_member *member, const char *id) {
  ncclUniqueId unique_id;
  memcpy(&unique_id, id, sizeof unique_id);
  ncclConfig_t configuration = NCCL_CONFIG_INITIALIZER;
  configuration.blocking = 0;
  XG_TRY(xg_member_lock(member));
  member->world = add_connection(member);
  ncclResult_t result = member->clique->nccl->ncclCommInitRankConfig(
      &member->world->handle, member->clique->rank_count, unique_id, member->rank, &configuration);
  xg_member_unlock(member);
  return xg_member_await(member, member->world, as_started(result));
}

static bool is_world(const xg_plan_grouping *grouping, int rank_count) {
  bool is_same = grouping->group_size == rank_count && grouping->rank_count == rank_count;
  for (int i = 0; is_same && i < rank_count; i++) is_same = grouping->ranks[i] == i;
  return is_same;
}

// NCCL may deadlock if a communicator is split while it has work in flight.
static xg_status split(xg_scope *scope, xg_clique_member *member, const xg_plan_grouping *grouping,
                       xg_connection *part) {
  int place = xg_place_of_rank(grouping, member->rank), size = grouping->group_size;
  XG_TRY(XG_CUDA(scope, cuEventSynchronize, member->last_run));
  XG_TRY(xg_member_lock(member));
  ncclResult_t result = member->clique->nccl->ncclCommSplit(
      member->world->handle, place < 0 ? NCCL_SPLIT_NOCOLOR : place / size,
      place < 0 ? 0 : place % size, &part->handle, NULL);
  xg_member_unlock(member);
  XG_TRY(xg_member_await(member, member->world, as_started(result)));
  return place < 0 ? XG_OK : xg_member_await(member, part, ncclInProgress);
}

xg_status xg_member_split(xg_scope *scope, xg_clique_member *member,
                          const xg_plan_grouping *grouping, xg_connection **out_connection) {
  *out_connection = member->world;
  if (is_world(grouping, member->clique->rank_count)) return XG_OK;
  XG_TRY(xg_member_lock(member));
  xg_text key = {0};
  xg_text_append_bytes(&key, (const char *)&grouping->group_size, sizeof(int));
  xg_text_append_bytes(&key, (const char *)grouping->ranks,
                       sizeof(int) * (size_t)grouping->rank_count);
  void **slot = xg_map_slot(&member->arena, &member->splits, key.data, key.length);
  xg_text_release(&key);
  bool is_new = !*slot;
  if (is_new) *slot = add_connection(member);
  *out_connection = *slot;
  xg_member_unlock(member);
  return is_new ? split(scope, member, grouping, *out_connection) : XG_OK;
}

static bool finalize(const xg_connection *connection) {
  double start = xg_monotonic_seconds();
  ncclResult_t result = as_started(connection->clique->nccl->ncclCommFinalize(connection->handle));
  for (double waited = 0; result == ncclInProgress && waited < grace_seconds;) {
    pause_after(waited);
    result = poll_state(connection);
    waited = xg_monotonic_seconds() - start;
  }
  return result == ncclSuccess;
}

static void *end_connection(void *argument) {
  const xg_connection *connection = argument;
  const xg_nccl *nccl = connection->clique->nccl;
  if (!atomic_load(&connection->clique->failure) && finalize(connection))
    nccl->ncclCommDestroy(connection->handle);
  else
    nccl->ncclCommAbort(connection->handle);
  return NULL;
}

// Each ends on a thread of its own. ncclCommAbort stops a communicator's kernels at once, but
// returns only when its local peers are aborted too and the graphs that captured it are destroyed.
// A thread that is stuck inside NCCL with the lock can be freed only by going on without it.
void xg_member_retire(xg_clique_member *member) {
  struct timespec deadline = xg_time_after(grace_seconds);
  bool is_locked = pthread_mutex_timedlock(&member->lock, &deadline) == 0;
  for (xg_connection *connection = member->connections; connection; connection = connection->next) {
    if (connection->is_retired || !__atomic_load_n(&connection->handle, __ATOMIC_ACQUIRE)) continue;
    connection->is_retired = true;
    connection->has_thread = !pthread_create(&connection->thread, NULL, end_connection, connection);
  }
  if (is_locked) xg_member_unlock(member);
}

bool xg_member_await_retirement(xg_clique_member *member) {
  struct timespec deadline = xg_time_after(2 * grace_seconds);
  bool has_ended = true;
  for (xg_connection *connection = member->connections; connection; connection = connection->next) {
    if (!connection->has_thread || !pthread_timedjoin_np(connection->thread, NULL, &deadline))
      continue;
    pthread_detach(connection->thread);
    has_ended = false;
  }
  return has_ended;
}
