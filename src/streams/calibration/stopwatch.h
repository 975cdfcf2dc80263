// Times work as a graph, the way that programs run. A time is mostly the difference between two
// amounts of the same work, so that the costs of the graph, of its events and of starting and
// draining the device all cancel.
#ifndef XG_STREAMS_CALIBRATION_STOPWATCH_H
#define XG_STREAMS_CALIBRATION_STOPWATCH_H

#include "streams/cuda/device.h"
#include "streams/plan.h"

typedef struct {
  xg_scope *scope;
  CUmodule kernels, loop_kernel;  // The second is NULL without conditional nodes.
  CUstream stream;
  CUevent start, end;
  CUdeviceptr memory;
  int64_t memory_bytes;  // A power of two, and several times L2's size.
} xg_stopwatch;

// One launch of a kernel of kernels.h.
typedef struct {
  const char *kernel;
  int64_t blocks, threads;
  uint64_t parameters[3];
  xg_launch_attributes attributes;
} xg_probe_launch;

// Close it even after a failure.
xg_status xg_stopwatch_open(xg_scope *scope, xg_stopwatch *out_watch);
void xg_stopwatch_close(xg_stopwatch *watch);

xg_status xg_launch_probe(xg_stopwatch *watch, xg_probe_launch launch);

// Queues so many units of work.
typedef xg_status xg_probe_work(xg_stopwatch *watch, xg_probe_launch launch, int64_t units);

// What a unit takes, from `units` of them and twice as many. It is positive.
xg_status xg_time_unit(xg_stopwatch *watch, xg_probe_work *work, xg_probe_launch launch,
                       int64_t units, double *out_nanoseconds);
// The same for a trip of a WHILE node that holds `count_trip`.
xg_status xg_time_loop_trip(xg_stopwatch *watch, double *out_nanoseconds);

// What something takes that is so long that no fixed cost matters. `queue` puts it on the stream.
typedef xg_status xg_probe_queuer(xg_stopwatch *watch, const void *subject);
xg_status xg_time_whole(xg_stopwatch *watch, xg_probe_queuer *queue, const void *subject,
                        double *out_nanoseconds);

#endif
