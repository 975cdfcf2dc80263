// Combines small collectives, whose time is mostly latency, into ones with several operands. NCCL
// runs those as one kernel, so nothing is concatenated.
//
// A collective's *depth* is the most collectives on any path to it. Those of one depth do not
// depend on one another, and combining any of them makes no cycle. The same holds counting from the
// end, which finds the gradients that leave a backward pass one after another.
#include "core/base/map.h"
#include "core/passes/toolkit.h"
#include "core/text/devices.h"
#include "gpu/kernels/library/library.h"
#include "gpu/passes/passes.h"

// A combination grows until its latency is a fifth of its time. Beyond that, waiting for its last
// operand costs more overlap than one more launch would.
enum { TRANSFER_PER_LATENCY = 4 };

typedef struct {
  xg_instruction_vector members;
  int64_t bytes;
} batch;

typedef struct {
  xg_arena arena;
  xg_computation *computation;
  double latency_bytes;
  xg_map open_batches;
  XG_VECTOR(batch *) batches;
} combiner;

static int *count_from_start(xg_arena *arena, const xg_computation *computation) {
  int *depths = XG_NEW_ARRAY(arena, int, computation->instructions.count);
  XG_EACH(instruction, computation) {
    for (int i = 0; i < instruction->operand_count; i++) {
      const xg_instruction *operand = instruction->operands[i];
      depths[instruction->id] =
          (int)xg_max(depths[instruction->id], depths[operand->id] + xg_is_collective(operand));
    }
  }
  return depths;
}

static int *count_from_end(xg_arena *arena, const xg_computation *computation) {
  int *depths = XG_NEW_ARRAY(arena, int, computation->instructions.count);
  for (int id = computation->instructions.count - 1; id >= 0; id--) {
    const xg_instruction *user = computation->instructions.items[id];
    for (int i = 0; i < user->operand_count; i++) {
      int *depth = &depths[user->operands[i]->id];
      *depth = (int)xg_max(*depth, depths[id] + xg_is_collective(user));
    }
  }
  return depths;
}

static bool is_combinable(const xg_instruction *collective) {
  xg_opcode opcode = collective->opcode;
  return xg_is_array(collective->shape) &&
         (opcode == XG_OPCODE_ALL_REDUCE || opcode == XG_OPCODE_ALL_GATHER ||
          opcode == XG_OPCODE_REDUCE_SCATTER);
}

// `effects` counts the side effects before it. None is crossed, so their order stands.
static void add_to_batch(combiner *self, xg_instruction *collective, int depth, int effects) {
  int64_t bytes =
      xg_max(xg_shape_bytes(collective->shape), xg_shape_bytes(collective->operands[0]->shape));
  if ((double)bytes > self->latency_bytes) return;
  xg_text key = {0};
  xg_text_printf(&key, "%d %d %d ", collective->opcode, depth, effects);
  if (collective->called_count)
    xg_text_printf(&key, "%d %d ", xg_type_of(collective),
                   xg_combiner_opcode(collective->called[0]));
  xg_print_groups(&key, collective->attributes.collective.groups);
  batch **open = (batch **)xg_map_slot(&self->arena, &self->open_batches, key.data, key.length);
  xg_text_release(&key);
  if (!*open || (double)((*open)->bytes + bytes) > TRANSFER_PER_LATENCY * self->latency_bytes) {
    *open = XG_NEW(&self->arena, batch);
    XG_PUSH(&self->arena, &self->batches, *open);
  }
  XG_PUSH(&self->arena, &(*open)->members, collective);
  (*open)->bytes += bytes;
}

static void combine(combiner *self, xg_instruction_vector members, xg_instruction **replacements) {
  xg_computation *computation = self->computation;
  xg_instruction **operands = XG_NEW_ARRAY(&self->arena, xg_instruction *, members.count);
  const xg_shape **shapes = XG_NEW_ARRAY(&self->arena, const xg_shape *, members.count);
  for (int i = 0; i < members.count; i++) {
    operands[i] = members.items[i]->operands[0];
    shapes[i] = members.items[i]->shape;
  }
  const xg_instruction *first = computation->origin = members.items[0];
  xg_instruction *combined = xg_append(
      computation, first->opcode, xg_tuple_shape(xg_arena_of(computation), members.count, shapes),
      members.count, operands);
  combined->attributes = first->attributes;
  combined->dimensions = first->dimensions;
  xg_set_called(xg_arena_of(computation), combined, first->called_count, first->called);
  for (int i = 0; i < members.count; i++)
    replacements[members.items[i]->id] = xg_build_get_tuple_element(computation, combined, i);
  computation->origin = NULL;
}

static void combine_by_depth(xg_computation *computation, const xg_target *target,
                             __typeof__(count_from_start) *count_depths) {
  combiner self = {.computation = computation,
                   .latency_bytes = xg_collective_latency_bytes(target)};
  const int *depths = count_depths(&self.arena, computation);
  int count = computation->instructions.count, effects = 0;
  XG_EACH(instruction, computation) {
    effects += xg_has_side_effect(instruction);
    if (is_combinable(instruction))
      add_to_batch(&self, instruction, depths[instruction->id], effects);
  }
  xg_instruction **replacements = XG_NEW_ARRAY(&self.arena, xg_instruction *, count);
  for (int i = 0; i < self.batches.count; i++)
    if (self.batches.items[i]->members.count > 1)
      combine(&self, self.batches.items[i]->members, replacements);
  if (computation->instructions.count > count) {
    xg_apply_replacements(computation, replacements, count);
    xg_sort_instructions(computation);
    xg_remove_dead_instructions(computation);
  }
  xg_arena_release(&self.arena);
}

xg_status xg_combine_collectives(xg_module *module, void *target) {
  xg_computation_vector computations = xg_module_control_computations(module->arena, module);
  for (int i = 0; i < computations.count; i++) {
    combine_by_depth(computations.items[i], target, count_from_start);
    combine_by_depth(computations.items[i], target, count_from_end);
  }
  return XG_OK;
}
