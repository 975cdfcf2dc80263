// What the public handles are, and the conversions that the parts of the API share.
// Nothing in this folder refers to the compiler, so that it links without LLVM.
#ifndef XG_API_RUNTIME_HANDLES_H
#define XG_API_RUNTIME_HANDLES_H

#include <pthread.h>
#include <stdatomic.h>

#include "core/ir/sharding.h"
#include "streams/collectives/clique.h"
#include "streams/format/saved.h"
#include "streams/program.h"
#include "xla_gpu.h"

struct xg_device {
  atomic_int references;
  xg_executor *executor;
};

struct xg_buffer {
  atomic_int references;  // The handle, and each DLPack tensor. Zero if lent to a custom call.
  xg_device *device;
  xg_shape shape;
  int64_t dimensions[XG_MAX_RANK], bytes;
  xg_device_address address;
  bool is_pooled, is_read_only;
  void (*release)(void *user_data);
  void *user_data;
};

struct xg_communicator {
  atomic_int references;
  xg_clique *clique;
  pthread_mutex_t lock;  // Held while a run is issued, so that all devices get runs in one order.
  int device_count;
  xg_device *devices[];
};

typedef struct xg_loaded_program {
  struct xg_loaded_program *next;
  xg_device *device;
  bool no_graphs;
  xg_program *program;
  xg_communicator *communicator;  // Or NULL.
} xg_loaded_program;

struct xg_executable {
  xg_arena arena;
  xg_saved contents;
  bool lacks_code;  // It was compiled only far enough to be described.
  bool from_cache;
  const char *graph;  // With XG_COMPILE_KEEP_GRAPH. It is not saved.
  double compile_seconds;
  // From the compiler, if the plan lacks a portable one that it can still make with these options.
  xg_status (*make_portable_plan)(xg_executable *executable, xg_plan **out_plan);
  xg_compile_options portable_options;
  pthread_mutex_t lock;  // Guards what follows, and the arena.
  xg_loaded_program *programs;
  const xg_plan *completed_plan;
};

// The plan with its portable one, which is compiled the first time. The lock must be held.
xg_status xg_complete_plan(xg_executable *executable, const xg_plan **out_plan);

// Fails where the argument is NULL, and names it.
#define XG_REQUIRE(argument)                                                     \
  do {                                                                           \
    if (!(argument)) return xg_invalid("%s: `%s` is NULL", __func__, #argument); \
  } while (0)

// Copies a struct that begins with its size, from the caller's version of it to ours or back.
// Reading takes NULL, and refuses a newer struct that sets a field unknown to this release.
xg_status xg_read_versioned(const void *theirs, void *out_ours, size_t our_size);
xg_status xg_write_versioned(void *out_theirs, const void *ours, size_t our_size);

void *xg_allocate_handle(size_t size) __attribute__((returns_nonnull));  // Zeroed.
char *xg_hand_over_text(xg_text *text);                                  // As memory for xg_free.

xg_array_type xg_public_type(const xg_shape *shape);
// The shape refers to the type's dimensions.
xg_status xg_internal_shape(xg_array_type type, xg_shape *out_shape);

xg_device *xg_device_retain(xg_device *device);
// A buffer that owns neither its memory nor a reference to its device.
void xg_buffer_initialize(xg_buffer *buffer, xg_device *device, const xg_shape *shape,
                          xg_device_address address);

xg_executable *xg_executable_allocate(void);
xg_status xg_executable_sharding(xg_arena *arena, const xg_executable *executable, bool is_result,
                                 int index, xg_sharded_array *out_array);
static inline bool xg_within_ranks(int64_t rank, int64_t count) {
  return rank >= 0 && rank < count;
}
// A saved executable's options are lines of "key=value". A missing one is empty, or zero.
const char *xg_saved_setting(xg_arena *arena, const xg_saved *saved, const char *key);
int64_t xg_saved_number(const xg_saved *saved, const char *key);

// Checks and prepares a run as xg_execute describes, and lets `issue` queue it.
typedef xg_status xg_run_issuer(xg_program *program, const xg_run_request *request, void *state);
typedef struct {
  xg_executable *executable;
  xg_device *device;
  xg_buffer *const *arguments;
  xg_buffer **results;
  int argument_count, result_count;
  xg_run_options options;
  xg_communicator *communicator;  // Or NULL.
  xg_clique_member *member;       // The device's, in that.
} xg_execution;
xg_status xg_execute_with(const xg_execution *execution, xg_run_issuer *issue, void *state);
// The same on every device of the execution's communicator, whose arrays hold those of them all.
// Each is issued on its own thread, and only the first by `issue`.
xg_status xg_execute_on_all_with(const xg_execution *execution, xg_run_issuer *issue, void *state);

// The stages of an execution.
typedef struct {
  xg_execution run;
  xg_program *program;
  xg_run_request request;
  xg_buffer **given_results;  // NULL until it has been checked.
} xg_prepared_execution;
// Loads the program, checks the buffers and makes the missing ones.
xg_status xg_prepare_execution(xg_arena *scratch, xg_prepared_execution *prepared);
xg_status xg_issue_execution(const xg_prepared_execution *prepared, xg_run_issuer *issue,
                             void *state);
void xg_abandon_execution(const xg_prepared_execution *prepared);  // After a failure of either.
// Reads the caller's options, and refuses bad ones before anything has run.
xg_status xg_read_run_options(const xg_run_options *options, xg_run_options *out_options);
xg_run_issuer xg_issue_run;  // Its state is an xg_run_options.

// The device whose run this thread is issuing, for custom calls. NULL outside of one.
xg_device *xg_executing_device(void);

#endif
