// The pass that fits dots, transforms and solves to the libraries: first types, then layouts.
#include "core/passes/pass.h"
#include "gpu/passes/library/operations.h"

typedef struct {
  const xg_target *target;
  bool has_dots, has_complex_dots;
} type_legalizer;

static xg_instruction *widen_solve(xg_computation *computation, const xg_instruction *solve) {
  if (xg_type_bits(xg_type_of(solve)) >= 32) return NULL;
  xg_instruction *operands[2];
  for (int i = 0; i < 2; i++)
    operands[i] = xg_build_convert(computation, solve->operands[i], XG_F32);
  xg_instruction *wide = xg_append_clone(computation, solve, operands);
  wide->shape = operands[1]->shape;
  return xg_build_convert(computation, wide, xg_type_of(solve));
}

static xg_instruction *legalize_types(xg_computation *computation, xg_instruction *instruction,
                                      void *state) {
  type_legalizer *self = state;
  switch (instruction->opcode) {
    case XG_OPCODE_DOT:
      self->has_dots = true;
      self->has_complex_dots |= xg_is_complex(xg_type_of(instruction));
      return xg_legalize_dot_types(computation, self->target, instruction);
    case XG_OPCODE_CONVERT: return xg_fold_result_convert(computation, instruction);
    case XG_OPCODE_FFT: return xg_legalize_fft(computation, instruction);
    case XG_OPCODE_TRIANGULAR_SOLVE: return widen_solve(computation, instruction);
    default: return NULL;
  }
}

// `is_paired` marks each dot that only a transpose reads, and that transpose, which handles both.
static xg_instruction *legalize_layout(xg_computation *computation, xg_instruction *instruction,
                                       void *state) {
  const bool *is_paired = state;
  if (instruction->opcode == XG_OPCODE_TRANSPOSE && is_paired[instruction->id]) {
    computation->origin = instruction->operands[0];
    return xg_legalize_dot_layout(computation, instruction->operands[0], instruction->dimensions);
  }
  if (instruction->opcode != XG_OPCODE_DOT || is_paired[instruction->id]) return NULL;
  xg_list identity = xg_list_range(xg_arena_of(computation), 0, instruction->shape->rank);
  return xg_legalize_dot_layout(computation, instruction, identity);
}

static void legalize_layouts(xg_arena *scratch, xg_computation *computation) {
  bool *is_paired = XG_NEW_ARRAY(scratch, bool, computation->instructions.count);
  xg_count_uses(computation);
  XG_EACH(instruction, computation) {
    if (instruction->opcode != XG_OPCODE_TRANSPOSE) continue;
    const xg_instruction *dot = instruction->operands[0];
    if (dot->opcode == XG_OPCODE_DOT && dot->use_count == 1)
      is_paired[dot->id] = is_paired[instruction->id] = true;
  }
  xg_rewrite(computation, legalize_layout, is_paired);
}

xg_status xg_lower_library_operations(xg_module *module, void *target) {
  xg_arena scratch = {0};
  type_legalizer types = {.target = target};
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  for (int i = 0; i < computations.count; i++) {
    xg_rewrite(computations.items[i], legalize_types, &types);
    if (types.has_dots) legalize_layouts(&scratch, computations.items[i]);
  }
  xg_arena_release(&scratch);
  if (types.has_complex_dots) XG_TRY(xg_expand_complex(module, NULL));
  // Several dots may have asked for the same convert or transpose.
  return types.has_dots ? xg_eliminate_common_subexpressions(module, NULL) : XG_OK;
}
