#include "core/ir/graph.h"

#include <string.h>

#include "core/ir/builder.h"
#include "core/ir/sharding.h"

xg_module *xg_module_create(xg_arena *arena, const char *name) {
  xg_module *module = XG_NEW(arena, xg_module);
  module->arena = arena;
  module->name = name;
  return module;
}

xg_computation *xg_computation_create(xg_module *module, const char *name) {
  xg_computation *computation = XG_NEW(module->arena, xg_computation);
  computation->module = module;
  computation->name = name;
  computation->id = module->computation_count++;
  return computation;
}

xg_instruction *xg_append(xg_computation *computation, xg_opcode opcode, const xg_shape *shape,
                          int operand_count, xg_instruction *const *operands) {
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction *instruction = XG_NEW(arena, xg_instruction);
  instruction->opcode = opcode;
  instruction->id = computation->instructions.count;
  instruction->shape = shape;
  instruction->operand_count = operand_count;
  if (operand_count) instruction->operands = XG_COPY_ARRAY(arena, operands, operand_count);
  if (computation->origin) {
    instruction->source = computation->origin->source;
    instruction->location = computation->origin->location;
  }
  XG_PUSH(arena, &computation->instructions, instruction);
  return instruction;
}

void xg_set_called(xg_arena *arena, xg_instruction *instruction, int count,
                   xg_computation *const *called) {
  instruction->called = count ? XG_COPY_ARRAY(arena, called, count) : NULL;
  instruction->called_count = count;
}

static void copy_description(xg_instruction *copy, const xg_instruction *original) {
  copy->name = original->name;
  if (original->source) copy->source = original->source;
  copy->remark = original->remark;
  copy->sharding = original->sharding;
  if (original->location.opcode) copy->location = original->location;
}

xg_instruction *xg_append_clone(xg_computation *computation, const xg_instruction *original,
                                xg_instruction *const *operands) {
  xg_instruction *copy =
      xg_append(computation, original->opcode, original->shape, original->operand_count, operands);
  xg_set_called(xg_arena_of(computation), copy, original->called_count, original->called);
  copy->dimensions = original->dimensions;
  copy->attributes = original->attributes;
  copy_description(copy, original);
  return copy;
}

xg_instruction *xg_append_body(xg_computation *computation, const xg_computation *callee,
                               xg_instruction *const *arguments) {
  xg_arena scratch = {0};
  xg_instruction **copies = XG_NEW_ARRAY(&scratch, xg_instruction *, callee->instructions.count);
  XG_EACH(original, callee) {
    if (original->opcode == XG_OPCODE_PARAMETER) {
      copies[original->id] = arguments[original->attributes.number];
      continue;
    }
    xg_instruction *copy = xg_append_clone(computation, original, original->operands);
    for (int i = 0; i < copy->operand_count; i++) copy->operands[i] = copies[copy->operands[i]->id];
    copies[original->id] = copy;
  }
  xg_instruction *root = copies[callee->root->id];
  xg_arena_release(&scratch);
  return root;
}

// With `copies`, indexed by the originals' ids, a computation that is called twice is copied once.
static xg_computation *clone_computation(xg_module *module, const xg_computation *original,
                                         xg_computation **copies) {
  if (copies && copies[original->id]) return copies[original->id];
  xg_computation *copy = xg_computation_create(module, original->name);
  for (int i = 0; i < original->parameters.count; i++) {
    const xg_instruction *parameter = original->parameters.items[i];
    copy_description(xg_build_parameter(copy, parameter->shape), parameter);
  }
  copy->root = xg_append_body(copy, original, copy->parameters.items);
  XG_EACH(instruction, copy) {
    for (int i = 0; i < instruction->called_count; i++)
      instruction->called[i] = clone_computation(module, instruction->called[i], copies);
  }
  if (copies) copies[original->id] = copy;
  return copy;
}

xg_computation *xg_computation_clone(xg_module *module, const xg_computation *original) {
  return clone_computation(module, original, NULL);
}

xg_module *xg_module_clone(xg_arena *arena, const xg_module *original) {
  xg_module *module = xg_module_create(arena, original->name);
  xg_computation **copies = XG_NEW_ARRAY(arena, xg_computation *, original->computation_count);
  module->entry = clone_computation(module, original->entry, copies);
  for (int i = 0; i < original->donations.count; i++)
    XG_PUSH(arena, &module->donations, original->donations.items[i]);
  if (original->distribution) *xg_distribute(module) = *original->distribution;
  return module;
}

typedef struct {
  xg_arena *arena;
  bool only_control;
  bool *seen;
  xg_computation_vector found;
} computation_search;

// Recurses only as deep as calls nest, which the parser limits.
static void collect_computations(computation_search *search, xg_computation *computation) {
  if (search->seen[computation->id]) return;
  search->seen[computation->id] = true;
  XG_EACH(instruction, computation) {
    bool is_control =
        instruction->opcode == XG_OPCODE_WHILE || instruction->opcode == XG_OPCODE_CONDITIONAL;
    if (search->only_control && !is_control) continue;
    for (int i = 0; i < instruction->called_count; i++)
      collect_computations(search, instruction->called[i]);
  }
  XG_PUSH(search->arena, &search->found, computation);
}

static xg_computation_vector find_computations(xg_arena *arena, const xg_module *module,
                                               bool only_control) {
  computation_search search = {.arena = arena, .only_control = only_control};
  search.seen = XG_NEW_ARRAY(arena, bool, module->computation_count);
  collect_computations(&search, module->entry);
  return search.found;
}

xg_computation_vector xg_module_computations(xg_arena *arena, const xg_module *module) {
  return find_computations(arena, module, false);
}

xg_computation_vector xg_module_control_computations(xg_arena *arena, const xg_module *module) {
  return find_computations(arena, module, true);
}

static int compare_ids(const void *left, const void *right) {
  return (*(xg_instruction *const *)left)->id - (*(xg_instruction *const *)right)->id;
}

void xg_sort_by_id(xg_instruction_vector instructions) {
  if (instructions.count > 1)
    qsort(instructions.items, instructions.count, sizeof(xg_instruction *), compare_ids);
}

bool xg_has_side_effect(const xg_instruction *instruction) {
  switch (instruction->opcode) {
    case XG_OPCODE_CUSTOM_CALL: return instruction->attributes.custom_call->has_side_effect;
    case XG_OPCODE_WHILE:
    case XG_OPCODE_CONDITIONAL:
    case XG_OPCODE_SCAN:
    case XG_OPCODE_CALL: break;
    default: return false;
  }
  for (int i = 0; i < instruction->called_count; i++) {
    XG_EACH(inner, instruction->called[i]) {
      if (xg_has_side_effect(inner)) return true;
    }
  }
  return false;
}

void xg_count_uses(const xg_computation *computation) {
  XG_EACH(instruction, computation) {
    instruction->use_count = 0;
    for (int i = 0; i < instruction->operand_count; i++) instruction->operands[i]->use_count++;
  }
  computation->root->use_count++;
}

xg_instruction_vector *xg_find_users(xg_arena *arena, const xg_computation *computation) {
  xg_instruction_vector *users =
      XG_NEW_ARRAY(arena, xg_instruction_vector, computation->instructions.count);
  XG_EACH(instruction, computation) {
    for (int i = 0; i < instruction->operand_count; i++) {
      xg_instruction_vector *found = &users[instruction->operands[i]->id];
      if (found->count == 0 || found->items[found->count - 1] != instruction)
        XG_PUSH(arena, found, instruction);
    }
  }
  return users;
}

bool xg_has_family(const xg_instruction *instruction, const char *family) {
  const char *own =
      instruction->opcode == XG_OPCODE_FUSION ? instruction->attributes.fusion->family : NULL;
  return own && strcmp(own, family) == 0;
}
