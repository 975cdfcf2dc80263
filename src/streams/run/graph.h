// Sequences as CUDA graphs. A graph is captured and instantiated once, and then follows the
// caller's buffers by updates of single nodes, as XLA's command buffers do.
#ifndef XG_STREAMS_RUN_GRAPH_H
#define XG_STREAMS_RUN_GRAPH_H

#include "streams/run/run.h"

// A node that holds the address of an argument or a result. The step's kind says what the node is:
// a kernel, a copy, a library call's child graph, or the helper that reads a selector.
typedef struct {
  const xg_placed_step *placed;
  CUgraphNode node;       // NULL if it cannot be updated.
  xg_helper_call helper;  // Of a while or a conditional.
} xg_relocation;

typedef struct {
  xg_arena arena;
  CUgraph definition;  // An update names a node of this, so it lives as long as the executable.
  CUgraphExec executable;
  XG_VECTOR(xg_relocation) relocations;
  xg_device_address *arrays;  // Those that the executable holds, laid out as a run's.
} xg_graph;

// summary.c
bool xg_may_capture(const xg_step *step);
// A counted loop is `iterations` of a WHILE node, each of `trips_per_iteration`, then the rest.
typedef struct {
  int64_t iterations, trips_per_iteration, remaining_trips;
} xg_unrolling;
xg_unrolling xg_unroll_loop(const xg_program *program, const xg_placed_step *placed);

// capture.c
// Fills in the definition and the relocations, which the caller releases after a failure too. Child
// graphs are left in the run's resources.
xg_status xg_capture_graph(xg_run *run, const xg_placed_sequence *sequence, xg_graph *out_graph);
// The caller destroys `out_graph` unless it is NULL, after a failure too.
xg_status xg_capture_library_call(xg_run *run, const xg_placed_step *placed, CUgraph *out_graph);

// relocation.c
// Points the executable at the run's arrays. After a failure it holds a mixture, and is of no use.
// Child graphs are left in the run's resources.
xg_status xg_relocate_graph(xg_run *run, const xg_graph *graph);

#endif
