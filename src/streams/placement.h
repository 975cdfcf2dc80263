// A plan numbers streams and events within each sequence. Its placement numbers them, and the steps
// and sequences too, over the whole plan, so that state can live in flat arrays.
//
// Sequences that may run at the same time never share a stream, and so never share a workspace.
// Those nested under the steps of one stream run in turn, and do share.
#ifndef XG_STREAMS_PLACEMENT_H
#define XG_STREAMS_PLACEMENT_H

#include "streams/plan.h"

typedef struct xg_placed_step xg_placed_step;

typedef struct {
  const xg_sequence *sequence;
  const xg_placed_step *steps;
  int step_count;
  int index;
  int stream;  // Where it starts and ends.
} xg_placed_sequence;

struct xg_placed_step {
  const xg_step *step;
  int index, stream;
  int event;            // Of a record or a wait.
  bool follows_kernel;  // The step before it on its stream, in its sequence, is a kernel.
  const xg_placed_sequence *sequences;
};

typedef struct {
  xg_placed_sequence main;
  XG_VECTOR(const xg_placed_step *) steps;  // By index, which is the order of first issue.
  int sequence_count, stream_count, event_count;
  bool has_collectives;
} xg_placement;

xg_placement xg_place_plan(xg_arena *arena, const xg_plan *plan);

// Whether a step queues work of its own, rather than ordering or repeating other steps.
static inline bool xg_step_launches(const xg_step *step) {
  return step->kind != XG_STEP_RECORD && step->kind != XG_STEP_WAIT && step->sequence_count == 0;
}

bool xg_step_uses_arrays(const xg_step *step);  // An argument or a result is among its buffers.

#define XG_AS_ONE_MORE(kind, name) +1  // NOLINT(bugprone-macro-parentheses)
enum { XG_STEP_KIND_COUNT = XG_STEP_CONDITIONAL + 1 XG_LIBRARY_CALLS(XG_AS_ONE_MORE) };
extern const char *const xg_step_kind_names[XG_STEP_KIND_COUNT];
static inline const char *xg_step_kind_name(xg_step_kind kind) { return xg_step_kind_names[kind]; }
extern const char *const xg_collective_names[XG_COLLECTIVE_BROADCAST + 1];
// The front end's name for the operation if there is one, or else the instruction's.
const char *xg_step_label(const xg_step *step);

#endif
