// The rules of a plan's ranks, groups and collectives.
#include "streams/format/checks.h"

enum { MOST_RANKS = 1 << 20 };

static xg_status check_grouping(const xg_plan_grouping *grouping, int rank_count) {
  XG_VALIDATE(grouping->group_size > 0 && grouping->rank_count % grouping->group_size == 0,
              "a grouping is not of whole groups");
  for (int i = 0; i < grouping->rank_count; i++)
    XG_VALIDATE(xg_within(grouping->ranks[i], 0, rank_count - 1), "there is no rank %d",
                grouping->ranks[i]);
  return XG_OK;
}

xg_status xg_check_ranks(const xg_plan *plan) {
  const xg_plan_distribution *distribution = plan->distribution;
  XG_VALIDATE(
      xg_within(distribution->replica_count, 1, MOST_RANKS) &&
          xg_within(distribution->partition_count, 1, MOST_RANKS / distribution->replica_count),
      "it is for no devices, or for over %d", MOST_RANKS);
  const xg_slice *rank = &distribution->rank;
  XG_VALIDATE(
      rank->size == 0 || (rank->space == XG_SPACE_CONSTANT && rank->size == sizeof(uint32_t) &&
                          rank->offset % rank->size == 0 &&
                          xg_within(rank->offset, 0, plan->constant_bytes - rank->size)),
      "the rank is not a word among the constants");
  for (int i = 0; i < distribution->grouping_count; i++)
    XG_TRY(check_grouping(&distribution->groupings[i], xg_plan_rank_count(plan)));
  return XG_OK;
}

static xg_status check_ragged(const xg_step *step, int group_size) {
  XG_VALIDATE(step->buffer_count == XG_RAGGED_BUFFERS && step->collective.row_bytes > 0,
              "it has the wrong buffers, or empty rows");
  int64_t bytes = step->buffers[XG_RAGGED_INPUT_OFFSETS].size;
  XG_VALIDATE(bytes > 0 && bytes % ((int64_t)sizeof(int64_t) * group_size) == 0,
              "its offsets do not divide among the ranks");
  XG_TRY(xg_check_holds(step, XG_RAGGED_SEND_SIZES, bytes));
  XG_TRY(xg_check_holds(step, XG_RAGGED_OUTPUT_OFFSETS, bytes));
  XG_TRY(xg_check_written(step, XG_RAGGED_OUTPUT, 0));
  return xg_check_written(step, XG_RAGGED_SCRATCH, xg_saturating_multiply(bytes, 2));
}

static xg_status check_pair(const xg_step *step, int input, int output, int group_size) {
  xg_collective_kind kind = step->collective.kind;
  int64_t bytes = step->buffers[input].size;
  int64_t unit = xg_collective_reduces(kind) ? xg_type_bytes(step->collective.type) : 1;
  bool is_cut = kind == XG_COLLECTIVE_REDUCE_SCATTER || kind == XG_COLLECTIVE_ALL_TO_ALL;
  XG_VALIDATE(bytes > 0 && bytes % (unit * (is_cut ? group_size : 1)) == 0,
              "buffer %d is empty, or does not divide into elements and parts", input);
  if (kind == XG_COLLECTIVE_REDUCE_SCATTER) bytes /= group_size;
  if (kind == XG_COLLECTIVE_ALL_GATHER) bytes = xg_saturating_multiply(bytes, group_size);
  return xg_check_written(step, output, bytes);
}

xg_status xg_check_collective_step(const xg_plan *plan, const xg_step *step) {
  const xg_plan_collective *collective = &step->collective;
  XG_VALIDATE(plan->distribution &&
                  xg_within(collective->grouping, 0, plan->distribution->grouping_count - 1),
              "there is no grouping %d", collective->grouping);
  int group_size = plan->distribution->groupings[collective->grouping].group_size;
  if (collective->kind == XG_COLLECTIVE_RAGGED_ALL_TO_ALL) return check_ragged(step, group_size);
  XG_VALIDATE(collective->kind != XG_COLLECTIVE_PERMUTE || group_size == 2,
              "its groups are not pairs");
  XG_VALIDATE(!xg_collective_reduces(collective->kind) || xg_nccl_reduces_type(collective->type),
              "NCCL cannot reduce %s", xg_type_name(collective->type));
  XG_VALIDATE(step->buffer_count > 0 && step->buffer_count % 2 == 0, "an input has no output");
  for (int i = 0; i < step->buffer_count; i++)
    XG_VALIDATE(
        step->buffers[i].space == XG_SPACE_TEMPORARY || step->buffers[i].space == XG_SPACE_CONSTANT,
        "buffer %d is neither temporary nor constant", i);
  for (int i = 0, count = step->buffer_count / 2; i < count; i++)
    XG_TRY(check_pair(step, i, count + i, group_size));
  return XG_OK;
}
