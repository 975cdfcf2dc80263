// What the parts of a running program share: the program itself, its resources and one run's state.
#ifndef XG_STREAMS_RUN_RUN_H
#define XG_STREAMS_RUN_RUN_H

#include "streams/cuda/device.h"
#include "streams/libraries/library.h"
#include "streams/placement.h"

// Each refusal by the driver moves a program one level down, for good.
typedef enum {
  XG_GRAPHS_OFF,
  XG_GRAPHS_STRAIGHT,  // Sequences without control flow are graphs, between which the host decides.
  XG_GRAPHS_CONDITIONAL,  // Control flow is in the graph too.
} xg_graph_level;

// What capturing a sequence would give.
typedef struct {
  int64_t nodes;
  double seconds;        // The cost model's estimate, step after step.
  xg_graph_level needs;  // Higher than any level if it cannot be captured.
  bool communicates;
} xg_graph_summary;

// Small kernels of the runtime's own.
typedef enum {
  XG_HELPER_START_TRIPS,
  XG_HELPER_COUNT_TRIP,
  XG_HELPER_TEST_PREDICATE,
  XG_HELPER_TEST_BRANCH,
  XG_HELPER_LIST_ADDRESSES,
  XG_HELPER_FINISH_F16,
  XG_HELPER_FINISH_BF16,
  XG_HELPER_FINISH_F32,
  XG_HELPER_FINISH_F64,
  XG_HELPER_COUNT,
} xg_helper;

enum { XG_HELPER_PARAMETERS = 5 };
enum { XG_HELPER_SELECTOR = 1 };  // The parameter with the address that a test reads.

typedef struct {
  xg_helper helper;
  uint64_t parameters[XG_HELPER_PARAMETERS];
} xg_helper_call;

// All that a run changes: memory, side streams, libraries' handles and graphs. Runs with different
// resources can overlap. Those that share a set are ordered by their stream or by `finished`.
typedef struct xg_run_resources {
  struct xg_run_resources *next;
  bool busy;             // A thread is issuing a run on it. Guarded by the program's lock.
  CUstream last_stream;  // Guarded likewise.
  CUevent finished;
  xg_arena arena;
  CUstream *streams;  // The first is only for capture: a run starts on the caller's stream.
  CUevent *events;
  xg_device_address temporaries, counters, scratch;
  xg_device_address *workspaces;  // For each stream, shared by the libraries.
  xg_device_address *arrays;      // Of the present run: arguments, then results.
  xg_device_address *table;       // Of the step being issued.
  CUtensorMap *tensor_maps;       // Likewise, by parameter.
  void **arguments;               // Likewise: where each parameter's value is.
  void *selector;                 // Pinned, for the host to read a predicate or an index.
  void *library_states[XG_LIBRARY_COUNT];
  struct xg_graph_cache *graphs;  // By sequence.
  CUgraph *child_graphs;          // By step: library calls, while a graph is built or updated, and
                                  // collectives for good.
} xg_run_resources;

struct xg_program {
  xg_executor *executor;
  const xg_plan *plan;
  xg_arena arena;
  xg_placement placement;
  xg_graph_summary *summaries;  // By sequence.
  int64_t *scratch_offsets;     // By step: a trip counter, or tables of addresses.
  int64_t scratch_bytes;
  CUmodule *modules, control_module, address_module;
  CUfunction *functions, helpers[XG_HELPER_COUNT];
  xg_device_address constants;
  const void *libraries[XG_LIBRARY_COUNT];  // Tables of functions, or NULL unless needed.
  struct xg_clique_member *member;          // NULL unless it was loaded for a clique.
  struct xg_connection **connections;       // By step, once its collectives are connected.

  pthread_mutex_t lock;  // Guards the rest.
  pthread_cond_t resources_returned;
  xg_run_resources *resource_pool;
  CUmodule epilogue_module;  // Loaded only if cuBLASLt refuses a product.
  xg_graph_level graph_level;
  xg_status refusal;  // The first that lowered the level.
};

struct xg_run {
  xg_scope scope;
  xg_program *program;
  xg_run_resources *resources;
  CUstream stream;  // The caller's.
  xg_graph_level graph_level;
  bool serial;                   // Everything goes to the caller's stream.
  struct xg_capture *capture;    // While steps are recorded rather than run.
  bool records_body;             // Of a conditional node.
  struct xg_profiler *profiler;  // While steps are timed.
};

// The libraries take device addresses as pointers.
static inline void *xg_as_pointer(xg_device_address address) {
  return (void *)(uintptr_t)address;  // NOLINT(performance-no-int-to-ptr)
}

// A slice's place in a run's `arrays`, or -1 if it is in neither an argument nor a result.
static inline int xg_array_number(const xg_plan *plan, const xg_slice *slice) {
  if (slice->space == XG_SPACE_ARGUMENT) return slice->index;
  return slice->space == XG_SPACE_RESULT ? plan->argument_count + slice->index : -1;
}

// resources.c
xg_status xg_resources_acquire(xg_run *run);
// Marks the end of the run. After a failure it waits for what was queued, and destroys the
// resources.
xg_status xg_resources_return(xg_run *run, xg_status status);
void xg_resources_destroy(xg_run *run);

// issue.c
xg_status xg_issue_sequence(xg_run *run, const xg_placed_sequence *sequence);
xg_status xg_issue_steps(xg_run *run, const xg_placed_sequence *sequence);  // Never as a graph.
xg_status xg_launch_step(xg_run *run, const xg_placed_step *placed);        // Not a control step.
bool xg_step_is_empty(const xg_run *run, const xg_step *step);  // A kernel or a copy of nothing.
CUstream xg_run_stream(const xg_run *run, int stream);
xg_device_address xg_run_address(const xg_run *run, const xg_slice *slice);
xg_device_address *xg_run_buffer_table(const xg_run *run, const xg_step *step);
xg_device_address xg_run_scratch(const xg_run *run, const xg_placed_step *placed);
xg_status xg_issue_copy(xg_run *run, const xg_placed_step *placed, const xg_slice *source,
                        const xg_slice *destination);

// kernel.c
static inline CUDA_KERNEL_NODE_PARAMS xg_linear_launch(CUfunction function, int64_t blocks,
                                                       int64_t threads, void **arguments) {
  return (CUDA_KERNEL_NODE_PARAMS){.func = function,
                                   .gridDimX = (unsigned)blocks,
                                   .gridDimY = 1,
                                   .gridDimZ = 1,
                                   .blockDimX = (unsigned)threads,
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .kernelParams = arguments};
}
// The launch of a kernel step at the run's addresses. Its arguments last until the next call.
xg_status xg_describe_launch(xg_run *run, const xg_step *step, CUDA_KERNEL_NODE_PARAMS *out_launch);
xg_status xg_scope_launch(xg_scope *scope, const CUDA_KERNEL_NODE_PARAMS *launch,
                          xg_launch_attributes attributes, CUstream stream);
xg_status xg_issue_kernel(xg_run *run, const xg_placed_step *placed);

// summary.c
void xg_summarize_graphs(xg_program *program);

// capture.c
xg_status xg_capture_launch(xg_run *run, const xg_placed_step *placed);
xg_status xg_capture_control(xg_run *run, const xg_placed_step *placed);

// replay.c
void xg_replay_prepare(xg_run *run);
// Launches the sequence as a graph, unless the run's level or the driver rules that out.
xg_status xg_replay_sequence(xg_run *run, const xg_placed_sequence *sequence, bool *out_launched);
// Captures each collective, once and for all, and then the main sequence if that is one graph.
xg_status xg_replay_capture_ahead(xg_run *run);
void xg_replay_release(xg_run *run);
// Takes over the error.
void xg_lower_graph_level(xg_program *program, xg_graph_level level, xg_status refusal);

// helpers.c
xg_status xg_load_control_helpers(xg_scope *scope, xg_program *program);
xg_status xg_load_address_helper(xg_scope *scope, xg_program *program);
xg_status xg_load_epilogue_helpers(xg_scope *scope, xg_program *program);  // Unless they are.
// Its arguments are the call's, and it lasts until the next launch is described.
CUDA_KERNEL_NODE_PARAMS xg_describe_helper(xg_run *run, xg_helper_call *call, int64_t threads);
xg_status xg_launch_helper(xg_run *run, xg_helper_call call, int stream, int64_t threads);

// profile.c
xg_status xg_time_steps(xg_run *run, xg_arena *arena, xg_timeline *out_timeline);
xg_status xg_profile_begin_step(xg_run *run, const xg_placed_step *placed);
xg_status xg_profile_end_step(xg_run *run, const xg_placed_step *placed);

// ranges.c: named ranges for Nsight, which cost almost nothing when no tool is attached.
void xg_range_push(const char *name);
void xg_range_pop(void);

#endif
