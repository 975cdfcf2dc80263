// A clique from the inside.
#ifndef XG_STREAMS_COLLECTIVES_MEMBER_H
#define XG_STREAMS_COLLECTIVES_MEMBER_H

#include "core/base/map.h"
#include "streams/collectives/clique.h"
#include "streams/collectives/nccl.h"
#include "streams/cuda/device.h"

// One of NCCL's communicators: that of all ranks, or this member's part of a split.
typedef struct xg_connection {
  struct xg_connection *next;
  xg_clique *clique;
  ncclComm_t handle;  // NULL if the member is in no group. NCCL's own thread may set it.
  bool is_retired, has_thread;
  pthread_t thread;  // That ends it.
} xg_connection;

// What a device writes to its member's `progress` around a collective. The watchdog clears it.
enum { XG_NO_NEWS, XG_COLLECTIVE_ENDED, XG_FIRST_COLLECTIVE };

struct xg_clique_member {
  xg_clique *clique;
  xg_executor *executor;
  int rank;
  CUevent last_run;       // Of a program with collectives, on any stream.
  atomic_uint *progress;  // In mapped pinned memory.
  CUdeviceptr progress_on_device;

  // NCCL allows one thread at a time on a communicator. This also guards what follows.
  pthread_mutex_t lock;
  xg_arena arena;
  xg_connection *world, *connections;
  xg_map splits;  // Connections by the ranks of their groups.
  xg_map codes;   // Of collectives, by their descriptions.
  XG_VECTOR(const char *) descriptions;

  // The watchdog's own.
  unsigned running;  // The code of the collective in flight, if there is one.
  double running_since;
};

struct xg_clique {
  const xg_nccl *nccl;
  xg_clique_member *members;
  int member_count, rank_count;
  double timeout_seconds;
  struct xg_workers *workers;
  _Atomic(xg_status) failure;

  pthread_t watchdog;
  bool has_watchdog;
  pthread_mutex_t lock;  // Guards `is_closing`.
  pthread_cond_t closing;
  bool is_closing;
};

// connections.c
// Takes the member's lock, for calls of NCCL, unless the clique was aborted.
xg_status xg_member_lock(xg_clique_member *member);
void xg_member_unlock(xg_clique_member *member);
// Waits, without the lock, until a call that returned `result` has taken effect.
xg_status xg_member_await(xg_clique_member *member, const xg_connection *connection,
                          ncclResult_t result);
xg_status xg_member_join(xg_clique_member *member, const char *id);
// Every rank must ask for the same groupings in the same order.
xg_status xg_member_split(xg_scope *scope, xg_clique_member *member,
                          const xg_plan_grouping *grouping, xg_connection **out_connection);
// Starts to end each of the member's connections: by aborting it, if the clique was aborted.
void xg_member_retire(xg_clique_member *member);
bool xg_member_await_retirement(xg_clique_member *member);  // False if NCCL is stuck.

// Where a rank first stands among a grouping's, or -1.
static inline int xg_place_of_rank(const xg_plan_grouping *grouping, int rank) {
  for (int i = 0; i < grouping->rank_count; i++)
    if (grouping->ranks[i] == rank) return i;
  return -1;
}

// watchdog.c
xg_status xg_watchdog_start(xg_clique *clique);
void xg_watchdog_stop(xg_clique *clique);
// What the device is to write when a collective starts. Call it with the member's lock.
unsigned xg_watchdog_code(xg_clique_member *member, const char *description);
struct timespec xg_time_after(double seconds);  // For the timed waits of POSIX threads.

#endif
