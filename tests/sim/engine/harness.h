// Runs the body of a kernel straight on the engine. Before the body, these hold:
//
//   %t, %b, %g   the index of the thread, of its block, and of the thread in the grid
//   %data        BUFFER_WORDS words of global memory, word i holding i; %mine is word %g
//   %zeros       as many words of zeros
//   %out         as many words that nothing wrote; %result is word %g
//   %tile        the shared array `tile` of 128 words; %slot is word %t
//   %first       whether %t is 0
//   %map         the case's tensor map, if it has one
//
// The body may use %p0-9, %h0-9, %r0-19 and %d0-9, and begins on line 3.
#ifndef XG_TESTS_SIM_ENGINE_HARNESS_H
#define XG_TESTS_SIM_ENGINE_HARNESS_H

#include "sim/engine/engine.h"
#include "sim/engine/tensor_map.h"
#include "support/test.h"

enum { BUFFER_WORDS = 4096 };

typedef struct {
  const char *body;
  uint32_t blocks, threads;  // By default 1 and 32.
  const char *declarations;  // For the top level.
  int architecture, ptx;     // By default 90 and 84.
  uint64_t seed;
  uint32_t sampled_blocks, dynamic_shared_bytes;
  bool is_architecture_specific;
  const char *directives;  // For the kernel.
  xg_sim_launch_attributes attributes;
  const xg_sim_tensor_map *map;  // Its address says which of the three buffers it is for.
  const void *data;              // BUFFER_WORDS words to replace those of %data.
} engine_case;

typedef struct {
  xg_sim_fault fault;
  xg_sim_counters counters;
  uint32_t out[BUFFER_WORDS], zeros[BUFFER_WORDS];
} engine_outcome;

const engine_outcome *run_on_engine(engine_case what);
// Fails the test if the kernel faults.
const engine_outcome *run_cleanly(engine_case what);
void assert_engine_fault(const xg_sim_fault *fault, xg_sim_fault_kind kind, const char *fragment);

// A kernel with a hole. Filled one way it is correct; the other way it has a bug.
typedef struct {
  xg_sim_fault_kind kind;
  const char *fragment;
  uint32_t blocks, threads;
  const char *body, *right, *wrong;  // '#' in the body is the hole.
} twins;

#define FAULT(kind) XG_SIM_FAULT_##kind
// Under several seeds, the bug must be reported for the right reason. `what` has the other
// settings.
void check_twins(const twins *row, engine_case what);

#endif
