// A clique is the devices that run a plan together, in this process and perhaps in others. It holds
// NCCL's communicators for its local *members*, a thread for each, and a watchdog.
//
// NVIDIA's guide shapes all of this. One thread that launches graphs on several devices may
// deadlock, so each has its own. Only nonblocking communicators can be aborted safely, so every
// call is polled for, against the time limit. Any failure aborts the clique for good.
#ifndef XG_STREAMS_COLLECTIVES_CLIQUE_H
#define XG_STREAMS_COLLECTIVES_CLIQUE_H

#include "streams/executor.h"

typedef struct xg_clique xg_clique;
typedef struct xg_clique_member xg_clique_member;

enum { XG_CLIQUE_ID_BYTES = 128 };

xg_status xg_clique_create_id(xg_executor *executor, char out_id[XG_CLIQUE_ID_BYTES]);

typedef struct {
  xg_executor *const *executors;  // Of one platform, each on another device. They must outlive it.
  const int *ranks;               // Distinct, and below `rank_count`.
  int member_count, rank_count;
  const char *id;
  double timeout_seconds;
} xg_clique_options;

// Waits until every rank has joined.
xg_status xg_clique_create(const xg_clique_options *options, xg_clique **out_clique);
void xg_clique_destroy(xg_clique *clique);  // Unload its programs first. Accepts NULL.

xg_clique_member *xg_clique_member_at(xg_clique *clique, int index);

// Runs the function on every member's thread at once, and returns the error that came first. Only
// one thread may be in this call at a time.
typedef xg_status xg_member_work(int index, void *state);
xg_status xg_clique_run_on_each(xg_clique *clique, xg_member_work *work, void *state);

// Ends the collectives in flight, and makes the members' runs and waits fail with a copy of the
// cause. Only the first cause counts.
void xg_clique_abort(xg_clique *clique, xg_status cause);
xg_status xg_clique_check(xg_clique *clique);  // Fails if it was aborted.

#endif
