#include <errno.h>
#include <string.h>

#include "sim/libraries/nccl/communicator.h"

static const struct {
  const char *name;
  xg_sim_lane lane, reply_lane;
} functions[] = {
    [XG_SIM_INITIALIZE] = {"ncclCommInitRankConfig", XG_SIM_SETUP_LANE, XG_SIM_SETUP_LANE},
    [XG_SIM_SPLIT] = {"ncclCommSplit", XG_SIM_SETUP_LANE, XG_SIM_SETUP_LANE},
    [XG_SIM_ALL_REDUCE] = {"ncclAllReduce", XG_SIM_COLLECTIVE_LANE, XG_SIM_COLLECTIVE_LANE},
    [XG_SIM_REDUCE_SCATTER] = {"ncclReduceScatter", XG_SIM_COLLECTIVE_LANE, XG_SIM_COLLECTIVE_LANE},
    [XG_SIM_ALL_GATHER] = {"ncclAllGather", XG_SIM_COLLECTIVE_LANE, XG_SIM_COLLECTIVE_LANE},
    [XG_SIM_BROADCAST] = {"ncclBroadcast", XG_SIM_COLLECTIVE_LANE, XG_SIM_COLLECTIVE_LANE},
    [XG_SIM_SEND] = {"ncclSend", XG_SIM_SEND_LANE, XG_SIM_RECEIVE_LANE},
    [XG_SIM_RECEIVE] = {"ncclRecv", XG_SIM_RECEIVE_LANE, XG_SIM_SEND_LANE},
};

const char *xg_sim_nccl_function_name(xg_sim_nccl_function function) {
  return functions[function].name;
}

void xg_sim_write_to_peer(xg_sim_communicator *communicator, xg_sim_exchange *exchange, int peer,
                          xg_sim_envelope envelope, xg_sim_payload *payload) {
  xg_sim_lane lane = functions[envelope.function].lane;
  int self = communicator->world_ranks[communicator->rank], other = communicator->world_ranks[peer];
  uint64_t serial = communicator->serials[peer][lane]++;
  xg_sim_route out = {communicator->identifier, serial, self, other, lane};
  xg_sim_route back = {communicator->identifier, serial, other, self,
                       functions[envelope.function].reply_lane};
  exchange->replies = xg_sim_reserve(exchange->replies, &exchange->capacity, exchange->count + 1,
                                     sizeof *exchange->replies);
  exchange->replies[exchange->count++] = (xg_sim_reply){back, peer, NULL};
  if (!xg_sim_post(communicator->world, (xg_sim_message){NULL, out, envelope, payload}))
    xg_sim_fail_communicator(communicator, ncclSystemError, "cannot write to rank %d: %s", other,
                             strerror(errno));
}

// A peer may post and then go, so it is asked for first. One that is still to join is not gone.
static bool collect(xg_sim_communicator *communicator, xg_sim_reply *reply) {
  xg_sim_route route = reply->route;
  bool is_greeting = route.lane == XG_SIM_SETUP_LANE && route.serial == 0 && !route.communicator;
  bool is_gone = !is_greeting && xg_sim_is_rank_gone(communicator->world, route.source);
  reply->message = xg_sim_collect(communicator->world, route);
  if (!reply->message && is_gone)
    xg_sim_fail_communicator(communicator, ncclRemoteError, "rank %d has exited or aborted",
                             route.source);
  return reply->message != NULL;
}

bool xg_sim_has_all_replies(xg_sim_communicator *communicator, xg_sim_exchange *exchange) {
  bool has_all = true;
  for (size_t i = 0; i < exchange->count; i++)
    if (!exchange->replies[i].message) has_all &= collect(communicator, &exchange->replies[i]);
  return has_all;
}

void xg_sim_end_exchange(xg_sim_exchange *exchange) {
  for (size_t i = 0; i < exchange->count; i++) xg_sim_discard(exchange->replies[i].message);
  free(exchange->replies);
  *exchange = (xg_sim_exchange){0};
}
