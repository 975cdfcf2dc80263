// --compare-fusion and --report: one module under every fusion strategy.
//
// The chosen strategy goes through the usual stages, so every other option applies to it. The rest
// are compiled beside it, run on the same arguments, and must agree with its results.
#ifndef XG_CLI_COMPARISON_COMPARISON_H
#define XG_CLI_COMPARISON_COMPARISON_H

#include "cli/cli.h"

typedef enum { NOT_RUN, BASELINE, AGREES, DIFFERS } verdict;

typedef struct {
  const char *name;
  xg_executable *executable;  // NULL if it is past a limit. The chosen one's is the invocation's.
  xg_status obstacle;         // Why it was not compiled, or does not fit the device.
  verdict results;
  double measured_seconds;   // Zero unless a GPU timed it.
  double predicted_seconds;  // Zero unless the simulator's clock did.
  xg_profile *profile;       // Only for a report.
} contender;

struct comparison {
  contender *contenders, *chosen;  // In the order of xg_fusion_name.
  int count;
  const char *why_not_run;  // NULL if they ran.
};

const char *default_strategy(void);
const char *verdict_name(verdict results);

// So that the first strategy's compile time does not include starting LLVM.
xg_status warm_up_compiler(const invocation *state);
// After the chosen strategy is compiled. Clears `runs` where simulating would take too long.
xg_status compile_contenders(invocation *state, bool *runs);
// After the chosen strategy has run, while its buffers are still bound.
xg_status run_contenders(invocation *state);
void release_comparison(invocation *state);

void print_comparison(const invocation *state);
// The members of a contender's JSON object.
void print_contender(json_writer *json, const contender *entry);
xg_status print_report(FILE *page, const invocation *state);

#endif
