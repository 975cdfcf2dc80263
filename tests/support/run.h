// Compiles text, runs it on the simulator with every check on, and compares with the reference:
//
//   test_run run = run_text(text, (test_options){.fusion = "priority"});
//   ck_assert_int_eq(count_fusions(run.module, "row"), 1);
//
// Everything lives in `test_arena`, and any failure fails the test. With XLA_GPU_TEST_DEVICE=cuda
// the results are the first GPU's. The simulator still counts the work, unless the plan has cuBLAS.
#ifndef XG_TESTS_SUPPORT_RUN_H
#define XG_TESTS_SUPPORT_RUN_H

#include "gpu/compiler.h"
#include "streams/program.h"
#include "support/reference.h"

// Zero means the default everywhere.
typedef struct {
  int architecture;  // The simulator plays it. Default: 90.
  const char *fusion;
  const char *disabled_pass;
  bool keeps_cublas;  // Disables tiled-products too.
  int stream_limit;
  bool deterministic, highest_precision;
  const xg_compiler_options *compiler;  // If set, it replaces all of the above.

  bool no_graphs;
  // For run_plan: simulate only so many blocks of each kernel, with no arguments and no results.
  int sampled_blocks;
  int runs;                     // Each from the same arguments. Default: 1.
  uint64_t seed;                // Of the random arguments.
  xg_literal_vector arguments;  // Instead of random ones.
  double tolerance;             // A fixed one that the results must meet as well.
} test_options;

typedef struct {
  xg_module *module;  // The final one.
  xg_plan *plan;
  xg_literal_vector arguments, results;
  xg_run_counts counts;  // Of the last run.
  xg_sim_work work;      // Of the last run's kernels.
} test_run;

bool tests_run_on_gpu(void);
// A GPU runs the PTX of any older architecture, but not that of a newer one.
int runnable_architecture(int wanted);
bool may_use_tf32(const xg_target *target);

test_run run_text(const char *text, test_options options);
// Only compiles, as far as `stage`.
test_run compile_text(const char *text, test_options options, xg_stage stage);
// Runs a compiled plan on `run->arguments`, and compares nothing.
xg_status run_plan(test_run *run, test_options options);

// Among the steps of the entry, loops and branches. A NULL family counts every fusion.
int count_fusions(const xg_module *module, const char *family);
int count_steps(const xg_sequence *sequence, xg_step_kind kind);  // Nested ones too, each once.

#endif
