// The stream executor: one device, with its memory, streams and events.
//
// It works in the device's primary context, so addresses, streams and events are interchangeable
// with those of the CUDA runtime. Every function is thread-safe and leaves the caller's current
// context as it found it. Wherever a stream is taken, NULL means the executor's own, and one
// that is being captured is refused, except for recording and awaiting events.
#ifndef XG_STREAMS_EXECUTOR_H
#define XG_STREAMS_EXECUTOR_H

#include "core/base/simulator_control.h"
#include "core/base/status.h"

typedef struct xg_executor xg_executor;
typedef struct CUstream_st *xg_cuda_stream;  // A CUstream or cudaStream_t.
typedef struct CUevent_st *xg_cuda_event;    // A CUevent or cudaEvent_t.
typedef uint64_t xg_device_address;

typedef enum { XG_PLATFORM_CUDA, XG_PLATFORM_SIMULATOR } xg_platform;

typedef struct {
  xg_platform platform;
  int ordinal;
  char name[128];
  char modelled_name[64];  // Of the GPU whose times the simulator predicts, or empty.
  int architecture;        // 90 means sm_90.
  int driver_version;      // 12040 means CUDA 12.4.
  int multiprocessors, threads_per_multiprocessor;
  int64_t shared_bytes_per_block;  // The most that a kernel may opt in to.
  int64_t cache_bytes, memory_bytes;
  double bytes_per_second;  // The memory's peak, from its clock and bus width.
} xg_hardware;

// These create no context. They fail, with the cause, where the platform cannot be loaded.
xg_status xg_platform_count_devices(xg_platform platform, int *out_count);
xg_status xg_platform_describe(xg_platform platform, int ordinal, xg_hardware *out_hardware);
// CUDA if it has a working GPU, or else the simulator. It fails in a process that was forked after
// CUDA had been started.
xg_status xg_platform_choose(xg_platform *out_platform);
// The simulator's settings (sampling among them), counters and fault injection.
xg_status xg_platform_simulator(const xg_sim_control_table **out_control);

xg_status xg_executor_open(xg_platform platform, int ordinal, xg_executor **out_executor);
// Waits for the executor's own stream. Release its programs and memory first. Accepts NULL.
void xg_executor_close(xg_executor *executor);

const xg_hardware *xg_executor_hardware(const xg_executor *executor);
const xg_sim_control_table *xg_executor_simulator(const xg_executor *executor);  // NULL on a GPU.
// Whether the simulator runs only some blocks of each kernel, so that values mean nothing.
bool xg_executor_is_sampled(const xg_executor *executor);

// What could be allocated now, the pool's idle memory included.
xg_status xg_executor_free_bytes(xg_executor *executor, int64_t *out_bytes);
// Memory comes from a pool and is usable, and freed, in the order of `stream`. It is aligned to
// 256 bytes. Zero bytes give address zero, which may be freed.
xg_status xg_executor_allocate(xg_executor *executor, int64_t bytes, xg_cuda_stream stream,
                               xg_device_address *out_address);
xg_status xg_executor_free(xg_executor *executor, xg_device_address address, xg_cuda_stream stream);

xg_status xg_executor_create_stream(xg_executor *executor, xg_cuda_stream *out_stream);
xg_status xg_executor_destroy_stream(xg_executor *executor, xg_cuda_stream stream);
xg_status xg_executor_check_stream(xg_executor *executor, xg_cuda_stream stream);  // For a capture.
// Blocks until the stream's work is done, and reports any fault in it.
xg_status xg_executor_synchronize(xg_executor *executor, xg_cuda_stream stream);

xg_status xg_executor_create_event(xg_executor *executor, bool timed, xg_cuda_event *out_event);
xg_status xg_executor_destroy_event(xg_executor *executor, xg_cuda_event event);  // Accepts NULL.
xg_status xg_executor_record_event(xg_executor *executor, xg_cuda_event event,
                                   xg_cuda_stream stream);
// Makes later work on `stream` wait for the event. The host does not wait.
xg_status xg_executor_order_after(xg_executor *executor, xg_cuda_event event,
                                  xg_cuda_stream stream);
xg_status xg_executor_query_event(xg_executor *executor, xg_cuda_event event, bool *out_done);
xg_status xg_executor_await_event(xg_executor *executor, xg_cuda_event event);
// Between two timed events that are done. On the simulator this is at best a prediction.
xg_status xg_executor_elapsed_seconds(xg_executor *executor, xg_cuda_event start, xg_cuda_event end,
                                      double *out_seconds);

// Ends every loop on this executor at its next trip, on the device too, and leaves their results
// undefined. Runs and waits then fail with XG_CAUSE_CANCELLED. Safe in a signal handler.
void xg_executor_cancel(xg_executor *executor);
// Cancels, and takes over the error that runs and waits then fail with.
void xg_executor_fail(xg_executor *executor, xg_status failure);
xg_status xg_executor_check_cancelled(xg_executor *executor);
// Accepts runs again. Wait for the cancelled ones first, or they may pass for complete.
void xg_executor_resume(xg_executor *executor);

#endif
