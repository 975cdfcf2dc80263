// Collectives as steps: what each costs, and what NCCL is asked for.
#include "core/ir/devices.h"
#include "core/passes/toolkit.h"
#include "gpu/kernels/library/library.h"

// NCCL's kernel keeps about 16 of an H200's 132 multiprocessors.
static const double utilization = 0.12;

enum { RAGGED_OUTPUT = 1, RAGGED_OFFSETS = 2 };  // Operands.

bool xg_find_nccl_reduction(xg_opcode combiner, xg_type type,
                            xg_collective_reduction *out_reduction) {
  switch (combiner) {
    case XG_OPCODE_ADD: *out_reduction = XG_BY_SUM; break;
    case XG_OPCODE_MULTIPLY: *out_reduction = XG_BY_PRODUCT; break;
    case XG_OPCODE_MAXIMUM: *out_reduction = XG_BY_MAXIMUM; break;
    case XG_OPCODE_MINIMUM: *out_reduction = XG_BY_MINIMUM; break;
    default: return false;
  }
  bool is_extreme = *out_reduction == XG_BY_MAXIMUM || *out_reduction == XG_BY_MINIMUM;
  return xg_nccl_reduces_type(type) && !(is_extreme && xg_is_float(type));
}

static xg_collective_kind kind_of(const xg_instruction *step) {
  switch (step->opcode) {
    case XG_OPCODE_ALL_REDUCE: return XG_COLLECTIVE_ALL_REDUCE;
    case XG_OPCODE_REDUCE_SCATTER: return XG_COLLECTIVE_REDUCE_SCATTER;
    case XG_OPCODE_ALL_GATHER: return XG_COLLECTIVE_ALL_GATHER;
    case XG_OPCODE_ALL_TO_ALL: return XG_COLLECTIVE_ALL_TO_ALL;
    case XG_OPCODE_RAGGED_ALL_TO_ALL: return XG_COLLECTIVE_RAGGED_ALL_TO_ALL;
    case XG_OPCODE_COLLECTIVE_PERMUTE: return XG_COLLECTIVE_PERMUTE;
    case XG_OPCODE_COLLECTIVE_BROADCAST: return XG_COLLECTIVE_BROADCAST;
    default: XG_UNREACHABLE();
  }
}

// Gathers and reductions go round a ring, and an all-reduce twice.
static double collective_seconds(const xg_target *target, const xg_instruction *step) {
  xg_collective_kind kind = kind_of(step);
  double bytes = (double)xg_shape_bytes(step->shape), hops = 1;
  double others = kind == XG_COLLECTIVE_PERMUTE
                      ? 1
                      : (double)step->attributes.collective.groups->sizes.items[1] - 1;
  if (kind == XG_COLLECTIVE_REDUCE_SCATTER) bytes *= others + 1;
  if (kind != XG_COLLECTIVE_PERMUTE && kind != XG_COLLECTIVE_BROADCAST)
    bytes *= others / (others + 1);
  if (kind != XG_COLLECTIVE_ALL_TO_ALL && kind != XG_COLLECTIVE_RAGGED_ALL_TO_ALL) hops = others;
  double rounds = kind == XG_COLLECTIVE_ALL_REDUCE ? 2 : 1;
  const xg_cost_table *costs = target->costs;
  return costs->collective_seconds +
         rounds * (hops * costs->hop_seconds + bytes / costs->link_bytes_per_second);
}

xg_step_facts xg_describe_collective(xg_arena *arena, const xg_target *target,
                                     const xg_instruction *step) {
  xg_step_facts facts = {.communicates = true,
                         .cost = {.seconds = collective_seconds(target, step),
                                  .bytes = (double)xg_shape_bytes(step->shape),
                                  .utilization = utilization},
                         .destroyed_operand = -1};
  for (int i = 0; i < step->operand_count; i++) {
    facts.cost.bytes += (double)xg_shape_bytes(step->operands[i]->shape);
    if (step->opcode == XG_OPCODE_ALL_REDUCE)
      XG_PUSH(arena, &facts.sharing, (xg_sharing_rule){i, i, XG_SHARING_ALLOWED});
  }
  if (step->opcode != XG_OPCODE_RAGGED_ALL_TO_ALL) return facts;
  XG_PUSH(arena, &facts.sharing, (xg_sharing_rule){0, RAGGED_OUTPUT, XG_SHARING_REQUIRED});
  facts.scratch_bytes = 2 * xg_shape_bytes(step->operands[RAGGED_OFFSETS]->shape);
  return facts;
}

// The buffers begin as the operands do. The sizes that are received are the senders'.
static void lower_ragged(xg_arena *arena, const xg_instruction *step,
                         const xg_step_buffers *buffers, xg_step *out_step) {
  out_step->buffer_count = XG_RAGGED_BUFFERS;
  out_step->buffers = XG_COPY_ARRAY(arena, buffers->operands, XG_RAGGED_BUFFERS);
  out_step->buffers[XG_RAGGED_OUTPUT] = buffers->outputs[0];
  out_step->buffers[XG_RAGGED_SCRATCH] = buffers->scratch;
  out_step->collective.row_bytes = xg_shape_bytes(step->shape) / step->shape->dimensions[0];
}

void xg_lower_collective(xg_arena *arena, const xg_target *target, const xg_instruction *step,
                         const xg_step_buffers *buffers, xg_step *out_step) {
  (void)target;
  xg_plan_collective *collective = &out_step->collective;
  out_step->kind = XG_STEP_COLLECTIVE;
  *collective = (xg_plan_collective){.kind = kind_of(step), .type = xg_type_of(step->operands[0])};
  if (collective->kind == XG_COLLECTIVE_RAGGED_ALL_TO_ALL) {
    lower_ragged(arena, step, buffers, out_step);
    return;
  }
  if (xg_collective_reduces(collective->kind) &&
      !xg_find_nccl_reduction(xg_combiner_opcode(step->called[0]), collective->type,
                              &collective->reduction))
    XG_UNREACHABLE();
  int count = step->operand_count;
  out_step->buffer_count = 2 * count;
  out_step->buffers = XG_NEW_ARRAY(arena, xg_slice, 2 * count);
  for (int i = 0; i < count; i++) {
    out_step->buffers[i] = buffers->operands[i];
    out_step->buffers[count + i] = buffers->outputs[i];
  }
}
