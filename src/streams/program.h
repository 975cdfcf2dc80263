// A program is a plan loaded on one executor. Any number of threads may run it at once, and any
// number of runs may be in flight: each stream that has one gets temporaries of its own.
#ifndef XG_STREAMS_PROGRAM_H
#define XG_STREAMS_PROGRAM_H

#include "streams/executor.h"
#include "streams/reports/timeline.h"

typedef struct xg_program xg_program;

typedef struct {
  bool no_graphs;                   // Issue every step from the host on every run.
  struct xg_clique_member *member;  // The executor's, for a plan of several devices.
} xg_program_options;

// Loads the plan, or its portable one if the device cannot run it.
// The plan and the executor must outlive the program. NULL options mean the defaults.
xg_status xg_program_load(xg_executor *executor, const xg_plan *plan,
                          const xg_program_options *options, xg_program **out_program);
const xg_plan *xg_program_plan(const xg_program *program);  // The one that was loaded.
// Waits for the runs in flight. Accepts NULL.
void xg_program_unload(xg_program *program);

// Makes the temporaries of a run on that stream now, unless there are idle ones.
xg_status xg_program_reserve(xg_program *program, xg_cuda_stream stream);
// Waits for the runs that have been queued, and frees their temporaries and graphs.
void xg_program_trim(xg_program *program);

typedef struct {
  // One address for each array of the plan, aligned to XG_ARGUMENT_ALIGNMENT. Those of empty arrays
  // and of donated arguments are ignored: a donated value is expected in its result's buffer.
  // A result overlaps no other array.
  const xg_device_address *arguments, *results;
  xg_cuda_stream stream;  // NULL means the executor's own. One that is being captured is refused.
} xg_run_request;

// What the host did for one run.
typedef struct {
  int64_t driver_calls;  // Of the driver and its libraries.
  int64_t host_waits, allocations;
  int64_t launches;  // Of kernels, copies, library calls and whole graphs.
} xg_run_counts;

// Queues one run. It returns without waiting, unless the host has to decide a branch or a loop,
// which it does only without graphs. `out_counts` may be NULL.
xg_status xg_program_run(xg_program *program, const xg_run_request *request,
                         xg_run_counts *out_counts);

// Before the first run of a program with collectives: waits for the peers, splits communicators and
// captures the collectives. Reserve on every local device first, since that may wait for a whole
// device and deadlock with a collective. If this or a run fails, abort the clique.
xg_status xg_program_connect(xg_program *program, const xg_run_request *request);
bool xg_program_communicates(const xg_program *program);
bool xg_program_needs_connecting(const xg_program *program);

// Why the program has fallen back from graphs or from conditional nodes, or NULL if it has not.
// The text lives as long as the program.
const char *xg_program_graph_refusal(xg_program *program);

// Runs once without graphs, with events around the steps, and waits. With `serial` everything is
// on one stream, so that each step is timed alone. Steps in loops are timed on their first trips.
xg_status xg_program_profile(xg_program *program, const xg_run_request *request, bool serial,
                             xg_arena *arena, xg_timeline *out_timeline);

#endif
