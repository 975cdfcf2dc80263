// The simplifier's walk. One sweep simplifies each instruction and, at once, whatever its rule
// built, so long chains collapse in a single sweep. Sweeps alternate with the merging of equal
// instructions, which exposes more; both the depth and the number of sweeps are bounded.
#include "core/passes/pipeline.h"
#include "core/passes/simplify/rules.h"

enum { MAX_DEPTH = 24, MAX_SWEEPS = 6, FOLDING_BUDGET = 1 << 20 };

typedef struct {
  xg_arena scratch;
  XG_VECTOR(const xg_rule *) rules[XG_OPCODE_COUNT];
  xg_instruction_vector unused;
  int64_t folding_budget;
  int depth;
} simplifier;

static void add_rule(simplifier *state, const xg_rule *rule) {
  if (rule->opcode != XG_ANY_ELEMENTWISE) {
    XG_PUSH(&state->scratch, &state->rules[rule->opcode], rule);
    return;
  }
  for (xg_opcode opcode = 0; opcode < XG_OPCODE_COUNT; opcode++)
    if (xg_has_trait(opcode, XG_ELEMENTWISE) && opcode != XG_OPCODE_COPY)
      XG_PUSH(&state->scratch, &state->rules[opcode], rule);
}

static void start(simplifier *state, xg_rule_reach reach) {
  static const xg_rule *const tables[] = {xg_arithmetic_rules, xg_movement_rules,
                                          xg_sinking_rules,    xg_slicing_rules,
                                          xg_reduction_rules,  xg_indexing_rules};
  *state = (simplifier){.folding_budget = FOLDING_BUDGET};
  for (int i = 0; i < XG_LENGTH(tables); i++)
    for (const xg_rule *rule = tables[i]; rule->apply; rule++)
      if (rule->reach <= reach) add_rule(state, rule);
}

static xg_instruction *apply_first_rule(simplifier *state, xg_computation *computation,
                                        xg_instruction *instruction) {
  xg_instruction *result = xg_remove_empty_array(computation, instruction);
  if (result || xg_is_empty_array(instruction->shape)) return result;
  if (state->depth >= MAX_DEPTH) return NULL;
  result = xg_fold_constant(computation, instruction, &state->folding_budget);
  for (int i = 0; !result && i < state->rules[instruction->opcode].count; i++)
    result = state->rules[instruction->opcode].items[i]->apply(computation, instruction);
  return result;
}

// Takes back the uses that a replaced instruction made, and those of whatever only it used.
static void release_operands(simplifier *state, xg_instruction *replaced) {
  XG_PUSH(&state->scratch, &state->unused, replaced);
  while (state->unused.count > 0) {
    const xg_instruction *user = state->unused.items[--state->unused.count];
    for (int i = 0; i < user->operand_count; i++)
      if (--user->operands[i]->use_count == 0)
        XG_PUSH(&state->scratch, &state->unused, user->operands[i]);
  }
}

static xg_rewriter simplify_instruction;

// Takes out the instructions from position `first` on, and puts them back simplified. While one is
// out, its id is the complement of its place among them. Returns what became of `result`.
static xg_instruction *simplify_built(simplifier *state, xg_computation *computation, int first,
                                      xg_instruction *result) {
  int count = computation->instructions.count - first;
  if (count == 0) return result;
  xg_instruction **built =
      XG_COPY_ARRAY(&state->scratch, computation->instructions.items + first, count);
  computation->instructions.count = first;
  for (int i = 0; i < count; i++) built[i]->id = ~i;
  for (int i = 0; i < count; i++) {
    xg_instruction *instruction = built[i], **operands = instruction->operands;
    for (int j = 0; j < instruction->operand_count; j++)
      if (operands[j]->id < 0) operands[j] = built[~operands[j]->id];
    xg_instruction *simpler = simplify_instruction(computation, instruction, state);
    if (simpler) {
      simpler->use_count += instruction->use_count;
      built[i] = simpler;
    } else {
      instruction->id = computation->instructions.count;
      XG_PUSH(xg_arena_of(computation), &computation->instructions, instruction);
    }
  }
  return result->id < 0 ? built[~result->id] : result;
}

static xg_instruction *simplify_instruction(xg_computation *computation,
                                            xg_instruction *instruction, void *argument) {
  simplifier *state = argument;
  int first = computation->instructions.count;
  xg_instruction *result = apply_first_rule(state, computation, instruction);
  if (!result) return NULL;
  for (int i = first; i < computation->instructions.count; i++) {
    const xg_instruction *built = computation->instructions.items[i];
    for (int j = 0; j < built->operand_count; j++) built->operands[j]->use_count++;
  }
  // The result holds the instruction's uses meanwhile. The caller then hands them over for good.
  result->use_count += instruction->use_count;
  release_operands(state, instruction);
  state->depth++;
  result = simplify_built(state, computation, first, result);
  state->depth--;
  result->use_count -= instruction->use_count;
  return result;
}

static void simplify_computation(simplifier *state, xg_computation *computation) {
  for (int sweep = 0; sweep < MAX_SWEEPS; sweep++) {
    bool changed = xg_rewrite(computation, simplify_instruction, state);
    if (!changed && sweep > 0) break;
    if (!xg_merge_equal_instructions(computation) && !changed) break;
  }
}

static xg_status simplify_module(xg_module *module, xg_rule_reach reach) {
  simplifier state;
  start(&state, reach);
  xg_computation_vector computations = xg_unfused_computations(&state.scratch, module);
  for (int i = 0; i < computations.count; i++) simplify_computation(&state, computations.items[i]);
  xg_arena_release(&state.scratch);
  return XG_OK;
}

xg_status xg_simplify(xg_module *module, void *context) {
  (void)context;
  return simplify_module(module, XG_TIDIES);
}

xg_status xg_canonicalize(xg_module *module, void *context) {
  (void)context;
  return simplify_module(module, XG_RESTRUCTURES);
}

static bool bears_on_indexing(xg_opcode opcode) {
  return opcode == XG_OPCODE_GATHER || opcode == XG_OPCODE_SCATTER ||
         opcode == XG_OPCODE_DYNAMIC_SLICE || opcode == XG_OPCODE_DYNAMIC_UPDATE_SLICE ||
         opcode == XG_OPCODE_COMPARE || opcode == XG_OPCODE_SELECT;
}

xg_status xg_simplify_indexing(xg_module *module, void *context) {
  (void)context;
  simplifier state;
  start(&state, XG_RESTRUCTURES);
  for (xg_opcode opcode = 0; opcode < XG_OPCODE_COUNT; opcode++)
    if (!bears_on_indexing(opcode)) state.rules[opcode].count = 0;
  xg_rewrite_control_computations(module, simplify_instruction, &state);
  xg_arena_release(&state.scratch);
  return XG_OK;
}

void xg_canonicalize_computation(xg_computation *computation) {
  simplifier state;
  start(&state, XG_RESTRUCTURES);
  simplify_computation(&state, computation);
  xg_arena_release(&state.scratch);
}
