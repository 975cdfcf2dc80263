// A program's collectives, as calls of NCCL.
#ifndef XG_STREAMS_COLLECTIVES_STEPS_H
#define XG_STREAMS_COLLECTIVES_STEPS_H

#include "streams/run/run.h"

// Gives each collective its communicator. Every rank must do so at the same time.
xg_status xg_connect_collectives(xg_run *run);
xg_status xg_issue_collective(xg_run *run, const xg_placed_step *placed);

// These bracket a run, and keep the runs of a member in one order whatever their streams.
xg_status xg_await_earlier_collectives(xg_run *run);
xg_status xg_mark_end_of_collectives(xg_run *run);

#endif
