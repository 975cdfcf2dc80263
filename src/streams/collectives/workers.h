// A fixed set of threads that each do their part of one job at a time.
#ifndef XG_STREAMS_COLLECTIVES_WORKERS_H
#define XG_STREAMS_COLLECTIVES_WORKERS_H

#include "streams/collectives/clique.h"

typedef struct xg_workers xg_workers;

xg_status xg_workers_start(int count, xg_workers **out_workers);
void xg_workers_stop(xg_workers *workers);  // Accepts NULL.
// Returns when all parts are done, with the error that came first.
xg_status xg_workers_run(xg_workers *workers, xg_member_work *work, void *state);

#endif
