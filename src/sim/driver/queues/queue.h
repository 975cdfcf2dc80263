// The device's queues, and what makes them move. Nothing runs until the host waits or polls, or a
// queue is full, so a missing wait shows. The waiting thread then runs what it needs one task at a
// time, with unrelated work mixed in at random, and lets other threads in every few milliseconds.
// So any function here that waits may release the lock, and no object found before it may be used
// after it.
#ifndef XG_SIM_DRIVER_QUEUES_QUEUE_H
#define XG_SIM_DRIVER_QUEUES_QUEUE_H

#include "core/base/arena.h"
#include "core/base/random.h"
#include "sim/driver/queues/task.h"

typedef XG_VECTOR(CUgraphNode) xg_sim_node_list;

typedef struct xg_sim_stream {
  struct xg_sim_stream *next;
  int number;  // For reports. Each device's legacy stream is 0.
  int device;
  unsigned flags;
  CUstream per_thread_handle;  // Only of a thread's default stream.
  struct xg_sim_entry *head, *tail;
  int length;
  xg_sim_vector_clock clock;  // After the entries that have finished.
  bool is_running;            // In a host function, which releases the lock.
  bool is_stalled;            // By a fault.
  bool is_destroyed;          // Its queue still drains.
  struct xg_sim_capture *capture;
  xg_sim_node_list frontier;  // What the next captured node will depend on.
} xg_sim_stream;

// A point in a stream's queue.
typedef struct {
  int references;
  xg_sim_stream *stream;  // NULL once the point is reached.
  xg_sim_vector_clock clock;
  double seconds;  // When it was reached: as predicted, or else on the host's clock.
} xg_sim_marker;

void xg_sim_start_queues(void);
void xg_sim_drop_queued_work(void);
void xg_sim_stop_queues(void);

// The head of the list of all devices' streams. NULL without a context.
xg_sim_stream *xg_sim_streams(void);
xg_sim_stream *xg_sim_legacy_stream(int device);
xg_sim_stream *xg_sim_add_stream(unsigned flags);
void xg_sim_remove_stream(xg_sim_stream *stream);
bool xg_sim_blocks_with(const xg_sim_stream *stream, const xg_sim_stream *other);

// The first two take over the reference, and wait while the queue is full.
void xg_sim_enqueue_task(xg_sim_stream *stream, xg_sim_task *task);
// Stores a marker for the launch's end in `last_launch`, and waits for the one that was there.
void xg_sim_enqueue_replay(xg_sim_stream *stream, struct xg_sim_replay *replay,
                           xg_sim_marker **last_launch);
void xg_sim_enqueue_wait(xg_sim_stream *stream, xg_sim_marker *marker);
xg_sim_marker *xg_sim_enqueue_marker(xg_sim_stream *stream);
xg_sim_marker *xg_sim_retain_marker(xg_sim_marker *marker);
void xg_sim_release_marker(xg_sim_marker *marker);  // Accepts NULL.

// Both take over the reference. Work that is queued after they succeed is ordered after the marker.
CUresult xg_sim_wait(xg_sim_marker *marker);
// If the marker has not been reached, runs some work and returns CUDA_ERROR_NOT_READY regardless.
CUresult xg_sim_poll(xg_sim_marker *marker);

typedef enum {
  XG_SIM_PROMISED_WAIT,
  XG_SIM_INCIDENTAL_WAIT,  // Drivers do wait here but do not promise to, so it orders nothing.
} xg_sim_wait_kind;
CUresult xg_sim_wait_for_device(xg_sim_wait_kind kind);  // The current one.
// Runs some work that nobody here waits for, as another process may. False if there is none.
bool xg_sim_run_ahead(void);

// Runs a task now, after `clock`, which it advances. A fault loses the context.
bool xg_sim_perform(xg_sim_task *task, int stream, struct xg_sim_replay *replay,
                    xg_sim_vector_clock *clock);

// Decides every order that the hardware leaves open.
xg_random *xg_sim_order(void);
void xg_sim_seed_order(uint64_t seed);

#endif
