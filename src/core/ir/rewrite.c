#include "core/ir/rewrite.h"

#include "core/base/map.h"
#include "core/ir/builder.h"

static void place(xg_computation *computation, xg_instruction *instruction) {
  instruction->id = computation->instructions.count;
  XG_PUSH(xg_arena_of(computation), &computation->instructions, instruction);
}

// Empties a computation, and returns what it held.
static xg_instruction_vector take_instructions(xg_arena *scratch, xg_computation *computation) {
  xg_instruction_vector taken = computation->instructions;
  taken.items = XG_COPY_ARRAY(scratch, taken.items, taken.count);
  computation->instructions.count = 0;
  return taken;
}

static xg_instruction *current(xg_instruction *instruction) {
  return instruction->replacement ? instruction->replacement : instruction;
}

static bool rewrite_instruction(xg_computation *computation, xg_instruction *instruction,
                                xg_rewriter *rewriter, void *state) {
  for (int i = 0; i < instruction->operand_count; i++)
    instruction->operands[i] = current(instruction->operands[i]);
  bool is_parameter = instruction->opcode == XG_OPCODE_PARAMETER;
  if (is_parameter) place(computation, instruction);
  computation->origin = instruction;
  xg_instruction *replacement = rewriter(computation, instruction, state);
  if (replacement && replacement != instruction) {
    instruction->replacement = replacement;
    replacement->use_count += instruction->use_count;
  } else if (!is_parameter) {
    place(computation, instruction);
  }
  return replacement != NULL;
}

bool xg_rewrite(xg_computation *computation, xg_rewriter *rewriter, void *state) {
  xg_arena scratch = {0};
  xg_count_uses(computation);
  xg_instruction_vector old = take_instructions(&scratch, computation);
  bool changed = false;
  for (int i = 0; i < old.count; i++)
    changed |= rewrite_instruction(computation, old.items[i], rewriter, state);
  computation->origin = NULL;
  computation->root = current(computation->root);
  for (int i = 0; i < old.count; i++) old.items[i]->replacement = NULL;
  xg_arena_release(&scratch);
  xg_remove_dead_instructions(computation);
  return changed;
}

static bool rewrite_each(xg_module *module, bool only_control, xg_rewriter *rewriter, void *state) {
  xg_arena scratch = {0};
  xg_computation_vector computations =
      (only_control ? xg_module_control_computations : xg_module_computations)(&scratch, module);
  bool changed = false;
  for (int i = 0; i < computations.count; i++)
    changed |= xg_rewrite(computations.items[i], rewriter, state);
  xg_arena_release(&scratch);
  return changed;
}

bool xg_rewrite_module(xg_module *module, xg_rewriter *rewriter, void *state) {
  return rewrite_each(module, false, rewriter, state);
}

bool xg_rewrite_control_computations(xg_module *module, xg_rewriter *rewriter, void *state) {
  return rewrite_each(module, true, rewriter, state);
}

bool xg_remove_dead_instructions(xg_computation *computation) {
  xg_instruction **items = computation->instructions.items;
  int count = computation->instructions.count;
  xg_count_uses(computation);
  for (int i = count - 1; i >= 0; i--) {
    xg_instruction *instruction = items[i];
    if (instruction->use_count > 0 || instruction->opcode == XG_OPCODE_PARAMETER) continue;
    if (xg_has_side_effect(instruction)) continue;
    for (int j = 0; j < instruction->operand_count; j++) instruction->operands[j]->use_count--;
    items[i] = NULL;
  }
  computation->instructions.count = 0;
  for (int i = 0; i < count; i++)
    if (items[i]) place(computation, items[i]);
  return computation->instructions.count < count;
}

static void replace(xg_instruction **use, xg_instruction *const *replacements, int count) {
  int id = (*use)->id;
  if (id < count && replacements[id]) *use = replacements[id];
}

void xg_apply_replacements(xg_computation *computation, xg_instruction *const *replacements,
                           int count) {
  XG_EACH(instruction, computation) {
    for (int i = 0; i < instruction->operand_count; i++)
      replace(&instruction->operands[i], replacements, count);
  }
  replace(&computation->root, replacements, count);
}

void xg_set_order(xg_computation *computation, xg_instruction *const *order, int count) {
  computation->instructions.count = 0;
  for (int i = 0; i < count; i++) place(computation, order[i]);
}

void xg_sort_instructions(xg_computation *computation) {
  enum { UNPLACED = -1 };
  typedef struct {
    xg_instruction *instruction;
    int next_operand;
  } frame;
  xg_arena scratch = {0};
  xg_instruction_vector old = take_instructions(&scratch, computation);
  for (int i = 0; i < old.count; i++) old.items[i]->id = UNPLACED;
  XG_VECTOR(frame) stack = {0};
  for (int i = 0; i < old.count; i++) {
    if (old.items[i]->id == UNPLACED) XG_PUSH(&scratch, &stack, (frame){old.items[i], 0});
    while (stack.count > 0) {
      frame *top = &stack.items[stack.count - 1];
      if (top->next_operand == top->instruction->operand_count) {
        place(computation, top->instruction);
        stack.count--;
        continue;
      }
      xg_instruction *operand = top->instruction->operands[top->next_operand++];
      if (operand->id == UNPLACED) XG_PUSH(&scratch, &stack, (frame){operand, 0});
    }
  }
  xg_arena_release(&scratch);
}

typedef struct {
  xg_arena scratch;
  xg_computation *body;
  xg_map inner;  // From an outer instruction to what stands for it in the body.
  xg_instruction_vector operands;
} outliner;

static void **inner_slot(outliner *outline, const xg_instruction *outer) {
  return xg_map_slot(&outline->scratch, &outline->inner, &outer, sizeof(void *));
}

static xg_instruction *inner_value(outliner *outline, xg_instruction *outer) {
  void **slot = inner_slot(outline, outer);
  if (!*slot) {
    *slot = xg_build_parameter(outline->body, outer->shape);
    XG_PUSH(&outline->scratch, &outline->operands, outer);
  }
  return *slot;
}

static xg_instruction **inner_values(outliner *outline, xg_instruction *const *outer, int count) {
  xg_instruction **inner = XG_NEW_ARRAY(&outline->scratch, xg_instruction *, count);
  for (int i = 0; i < count; i++) inner[i] = inner_value(outline, outer[i]);
  return inner;
}

xg_instruction *xg_outline_fusion(xg_computation *computation, const char *family,
                                  xg_instruction_vector members, xg_instruction_vector outputs) {
  xg_arena *arena = xg_arena_of(computation);
  xg_computation *body = xg_computation_create(computation->module, "fused");
  outliner outline = {.body = body};
  for (int i = 0; i < members.count; i++) {
    const xg_instruction *member = members.items[i];
    xg_instruction **operands = inner_values(&outline, member->operands, member->operand_count);
    *inner_slot(&outline, member) = xg_append_clone(body, member, operands);
  }
  xg_instruction **results = inner_values(&outline, outputs.items, outputs.count);
  body->root = outputs.count == 1 ? results[0] : xg_build_tuple(body, outputs.count, results);

  xg_instruction *fusion = xg_append(computation, XG_OPCODE_FUSION, body->root->shape,
                                     outline.operands.count, outline.operands.items);
  xg_set_called(arena, fusion, 1, &body);
  xg_fusion_attributes attributes = {.family = family};
  fusion->attributes.fusion = xg_arena_copy(arena, &attributes, sizeof attributes);
  if (outputs.items[0]->source) fusion->source = outputs.items[0]->source;
  if (outputs.items[0]->location.line) fusion->location = outputs.items[0]->location;
  xg_arena_release(&outline.scratch);
  return fusion;
}
