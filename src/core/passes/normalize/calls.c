// Inlines calls and fusions, callers first, so that each final instruction is copied only once.
#include "core/passes/pipeline.h"
#include "core/passes/toolkit.h"

enum { MAX_INSTRUCTIONS = 5000000 };

static bool is_call(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_CALL || instruction->opcode == XG_OPCODE_FUSION;
}

// Counts every callee once for each use, since loops and branches will be unshared too.
static xg_status check_inlined_size(const xg_module *module) {
  xg_computation_vector computations = xg_module_computations(module->arena, module);
  int64_t *sizes = XG_NEW_ARRAY(module->arena, int64_t, module->computation_count);
  for (int i = 0; i < computations.count; i++) {
    int64_t size = 0;
    XG_EACH(instruction, computations.items[i]) {
      size++;
      for (int j = 0; j < instruction->called_count; j++) size += sizes[instruction->called[j]->id];
    }
    if (size > MAX_INSTRUCTIONS)
      return xg_unsupported(
          "the module has more than 5 million instructions after inlining, which is the limit");
    sizes[computations.items[i]->id] = size;
  }
  return XG_OK;
}

// Recurses as deep as calls nest. The call's sharding passes to a result that states none.
static xg_instruction *inline_body(xg_computation *computation, const xg_instruction *call,
                                   xg_instruction *const *arguments, xg_arena *scratch) {
  const xg_computation *callee = call->called[0];
  int first_copy = computation->instructions.count;
  xg_instruction **copies = XG_NEW_ARRAY(scratch, xg_instruction *, callee->instructions.count);
  XG_EACH(original, callee) {
    xg_instruction **operands = XG_NEW_ARRAY(scratch, xg_instruction *, original->operand_count);
    for (int i = 0; i < original->operand_count; i++)
      operands[i] = copies[original->operands[i]->id];
    if (original->opcode == XG_OPCODE_PARAMETER)
      copies[original->id] = arguments[original->attributes.number];
    else if (is_call(original))
      copies[original->id] = inline_body(computation, original, operands, scratch);
    else
      copies[original->id] = xg_append_clone(computation, original, operands);
  }
  xg_instruction *result = copies[callee->root->id];
  if (!result->sharding && result->id >= first_copy) result->sharding = call->sharding;
  return result;
}

static xg_instruction *inline_call(xg_computation *computation, xg_instruction *instruction,
                                   void *scratch) {
  if (!is_call(instruction)) return NULL;
  return inline_body(computation, instruction, instruction->operands, scratch);
}

xg_status xg_inline_calls(xg_module *module, void *context) {
  (void)context;
  XG_TRY(check_inlined_size(module));
  xg_arena scratch = {0};
  bool *seen = XG_NEW_ARRAY(&scratch, bool, module->computation_count);
  xg_computation_vector pending = {0};
  XG_PUSH(&scratch, &pending, module->entry);
  while (pending.count > 0) {
    xg_computation *computation = pending.items[--pending.count];
    if (xg_contains(computation, is_call)) xg_rewrite(computation, inline_call, &scratch);
    XG_EACH(instruction, computation) {
      for (int i = 0; i < instruction->called_count; i++) {
        if (!seen[instruction->called[i]->id]) XG_PUSH(&scratch, &pending, instruction->called[i]);
        seen[instruction->called[i]->id] = true;
      }
    }
  }
  xg_arena_release(&scratch);
  return XG_OK;
}
