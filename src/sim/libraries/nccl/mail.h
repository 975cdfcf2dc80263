// Messages between the ranks of simulated communicators. A *world* is the ranks that joined with
// one id. Within a process a message is a record in memory. Between processes it is a file in a
// folder that the id names, and each rank holds a lock on a file there for as long as it lives.
#ifndef XG_SIM_LIBRARIES_NCCL_MAIL_H
#define XG_SIM_LIBRARIES_NCCL_MAIL_H

#include "sim/driver/call.h"

#pragma GCC visibility push(default)
// Older headers declare ncclBfloat16 only with this, which CUDA defines only for C++.
#define __CUDA_BF16_TYPES_EXIST__  // NOLINT(bugprone-reserved-identifier)
#include <nccl.h>
#pragma GCC visibility pop

typedef struct xg_sim_world xg_sim_world;

// Each keeps its own order. A send is answered on the lane of receives, and a receive on that of
// sends.
typedef enum {
  XG_SIM_SETUP_LANE,
  XG_SIM_COLLECTIVE_LANE,
  XG_SIM_SEND_LANE,
  XG_SIM_RECEIVE_LANE,
  XG_SIM_LANE_COUNT,
} xg_sim_lane;

// No two messages of a world have the same.
typedef struct {
  uint64_t communicator, serial;
  int source, destination;  // Ranks of the world.
  xg_sim_lane lane;
} xg_sim_route;

typedef enum {
  XG_SIM_INITIALIZE,
  XG_SIM_SPLIT,
  XG_SIM_ALL_REDUCE,
  XG_SIM_REDUCE_SCATTER,
  XG_SIM_ALL_GATHER,
  XG_SIM_BROADCAST,
  XG_SIM_SEND,
  XG_SIM_RECEIVE,
} xg_sim_nccl_function;

// What a rank says of its call, for the others to compare with their own.
typedef struct {
  xg_sim_nccl_function function;
  ncclDataType_t type;
  ncclRedOp_t reduction;
  int peer;  // Or the root.
  uint64_t count;
  uint64_t capture;  // Which of its communicator's captured collectives it is, or zero.
  int color, key;    // Of a split.
  double seconds;    // When the rank arrived, on the clock.
} xg_sim_envelope;

typedef struct {
  int references;
  size_t size;
  _Alignas(16) char bytes[];
} xg_sim_payload;

typedef struct xg_sim_message {
  struct xg_sim_message *next;
  xg_sim_route route;
  xg_sim_envelope envelope;
  xg_sim_payload *payload;  // Or NULL.
} xg_sim_message;

CUresult xg_sim_invent_id(ncclUniqueId *out_id);
// Both give the rank one more reference, and it is gone when it has left as often.
CUresult xg_sim_join_world(const ncclUniqueId *id, int rank_count, int rank,
                           xg_sim_world **out_world);
void xg_sim_rejoin_world(xg_sim_world *world, int rank);
void xg_sim_leave_world(xg_sim_world *world, int rank);

int xg_sim_device_of_rank(const xg_sim_world *world, int rank);  // -1 if it is not in this process.
bool xg_sim_is_rank_gone(const xg_sim_world *world, int rank);  // For one that has been heard from.

xg_sim_payload *xg_sim_new_payload(const void *bytes, size_t size);  // NULL if memory is lacking.
void xg_sim_release_payload(xg_sim_payload *payload);                // Accepts NULL.

// Retains the payload. False if a file could not be written.
bool xg_sim_post(xg_sim_world *world, xg_sim_message message);
xg_sim_message *xg_sim_collect(xg_sim_world *world, xg_sim_route route);  // NULL until it is there.
void xg_sim_discard(xg_sim_message *message);                             // Accepts NULL.

#endif
