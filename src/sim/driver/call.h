// How every exported call begins and ends. One fair lock covers the whole simulator, so all that
// lies below an exported function is single-threaded code. A refused call leaves its reason for
// the calling thread to read, and a fault in queued work is sticky, as on a GPU.
#ifndef XG_SIM_DRIVER_CALL_H
#define XG_SIM_DRIVER_CALL_H

// Defining a function that this header declares is what exports it.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "core/base/simulator_control.h"
#include "sim/engine/memory.h"

enum { XG_SIM_MOST_DEVICES = 64, XG_SIM_DEEPEST_CONTEXT_STACK = 64 };

typedef struct {
  xg_sim_settings settings;
  xg_sim_totals totals;
  bool initialized;
  bool is_forked;  // After cuInit. A GPU is then of no use to the process, and neither is this.
  xg_sim_memory *memory;       // Of all devices. NULL while no primary context is active.
  struct xg_sim_clock *clock;  // One for each device. NULL while it is off.
  CUresult sticky_error;
  xg_sim_fault sticky_fault;
} xg_sim_state;

extern xg_sim_state xg_sim;

typedef struct {
  int context_depth;
  int contexts[XG_SIM_DEEPEST_CONTEXT_STACK];  // Each is the primary one of that device.
  CUstreamCaptureMode capture_mode;
  CUstream default_streams[XG_SIM_MOST_DEVICES];  // Behind CU_STREAM_PER_THREAD.
  bool in_host_function;
  CUresult deferred_error;
  char refusal[1200];
  const char *call;
  uint64_t epoch;
} xg_sim_thread;

xg_sim_thread *xg_sim_this_thread(void);
int xg_sim_current_device(void);   // Zero if the thread has no context.
void xg_sim_forget_threads(void);  // Every thread starts afresh at its next call.

// What a call needs, and how it behaves.
enum {
  XG_SIM_ANY_TIME = 0,
  XG_SIM_INITIALIZED = 1,
  XG_SIM_CONTEXT = 2 | XG_SIM_INITIALIZED,  // A current context, with no sticky fault.
  XG_SIM_UNSAFE = 4,                        // Only a relaxed stream capture tolerates it.
  // It does its work despite an injected failure or a sticky fault, and then returns those through
  // xg_sim_deferred_error.
  XG_SIM_RELEASES = 8,
};

// Opens an exported function, and holds the lock until it returns. `convert` turns a CUresult
// into what the function returns.
#define XG_SIM_ENTER_AS(convert, needs)                                                           \
  const CUresult xg_entry __attribute__((cleanup(xg_sim_leave))) = xg_sim_enter(__func__, needs); \
  if (xg_entry != CUDA_SUCCESS) return convert(xg_entry)
#define XG_SIM_ENTER(needs) XG_SIM_ENTER_AS((CUresult), needs)

CUresult xg_sim_enter(const char *call, int needs);
void xg_sim_leave(const CUresult *entry);
CUresult xg_sim_deferred_error(void);

// Records why the present call fails.
void xg_sim_explain(const char *format, ...) XG_PRINTF(1, 2);
#define XG_SIM_REFUSE(error, ...) (xg_sim_explain(__VA_ARGS__), (error))

#define XG_SIM_REQUIRE_OR(error, condition, ...)                \
  do {                                                          \
    if (!(condition)) return XG_SIM_REFUSE(error, __VA_ARGS__); \
  } while (0)
#define XG_SIM_REQUIRE(...) XG_SIM_REQUIRE_OR(CUDA_ERROR_INVALID_VALUE, __VA_ARGS__)
#define XG_SIM_REQUIRE_SUPPORT(...) XG_SIM_REQUIRE_OR(CUDA_ERROR_NOT_SUPPORTED, __VA_ARGS__)
#define XG_SIM_REQUIRE_POINTER(pointer) XG_SIM_REQUIRE(pointer, "`%s` is NULL", #pointer)

#define XG_SIM_TRY(expression)                     \
  do {                                             \
    CUresult xg_error = (expression);              \
    if (xg_error != CUDA_SUCCESS) return xg_error; \
  } while (0)

// Makes every later call fail, until the context ends.
void xg_sim_lose_context(const xg_sim_fault *fault);
void xg_sim_arm_failure(int64_t ordinal, xg_sim_failure failure);
const char *xg_sim_failed_call(void);

// Threads get the lock in the order of asking, so unlocking and locking again lets all others in.
void xg_sim_lock(void);
void xg_sim_unlock(void);
void xg_sim_let_others_in(bool is_idle);  // Does that, and sleeps a moment in between if idle.

// For the simulator's own records, which are small: these abort if the host has no memory left.
void *xg_sim_new(size_t size) __attribute__((returns_nonnull));  // Zeroed.
// Grows a heap array so that it holds at least `count` items.
void *xg_sim_reserve(void *items, size_t *capacity, size_t count, size_t item_size)
    __attribute__((returns_nonnull));

// Device addresses and handles cross NVIDIA's interfaces as pointers.
static inline void *xg_sim_as_pointer(uint64_t value) {
  return (void *)(uintptr_t)value;  // NOLINT(performance-no-int-to-ptr)
}

static inline bool xg_sim_is_sampling(void) { return xg_sim.settings.sampled_blocks > 0; }

// Under sampling, large copies, fills and collectives move no data. Small ones may steer a loop.
static inline bool xg_sim_moves_data(uint64_t size) {
  return !xg_sim_is_sampling() || size <= 64 << 10;
}

#endif
