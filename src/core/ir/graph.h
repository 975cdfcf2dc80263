// The HLO graph. A module's arena owns all of it.
//
// A computation is an array of instructions in which every operand comes before its users, and
// `id` is the position in that array, so analyses keep their facts in plain arrays. There are no
// use lists to maintain: a pass rebuilds the array in one sweep (see rewrite.h).
#ifndef XG_CORE_IR_GRAPH_H
#define XG_CORE_IR_GRAPH_H

#include "core/ir/attributes.h"
#include "core/ir/opcode.h"

typedef struct xg_instruction xg_instruction;
typedef struct xg_computation xg_computation;
typedef struct xg_module xg_module;
typedef XG_VECTOR(xg_instruction *) xg_instruction_vector;
typedef XG_VECTOR(xg_computation *) xg_computation_vector;

// The instruction of the parsed text that another was made from, as the text spells it.
typedef struct {
  int line, column;           // Zero if there is none.
  const char *opcode, *name;  // The name is NULL for one written inside another.
  const char *file;           // Of a StableHLO location. NULL for HLO text.
} xg_location;

struct xg_instruction {
  xg_opcode opcode;
  int id;
  int operand_count, called_count;
  xg_instruction **operands;
  // to_apply or calls; while: condition, body; select-and-scatter: select, scatter;
  // conditional: the branches, true before false.
  xg_computation **called;
  const xg_shape *shape;
  // `dimensions={...}` wherever HLO has it; also iota's dimension, batch-norm's feature index,
  // fft's lengths, and collective-permute's source and target pairs, flattened.
  xg_list dimensions;
  xg_attributes attributes;
  const char *name;    // A hint that need not be unique, or NULL. The printer makes names unique.
  const char *source;  // The front end's op_name, or NULL.
  const char *remark;  // Why a target left this array in memory between two steps, or NULL.
  const struct xg_sharding *sharding;  // Or NULL. It describes this very shape.
  xg_location location;
  int use_count;                // As of the last xg_count_uses, which every rewrite starts with.
  xg_instruction *replacement;  // Private to rewrite.c.
};

struct xg_computation {
  xg_module *module;
  const char *name;
  int id;  // Unique in the module, and below its computation_count.
  xg_instruction_vector instructions;
  xg_instruction_vector parameters;  // By number.
  xg_instruction *root;
  const xg_instruction *origin;  // New instructions take its source and location. May be NULL.
};

// The entry's result may be written over its argument. Both count arrays depth first.
typedef struct {
  int result, argument;
} xg_donation;

struct xg_module {
  xg_arena *arena;
  const char *name;
  xg_computation *entry;
  int computation_count;
  XG_VECTOR(xg_donation) donations;
  struct xg_distribution *distribution;  // NULL on one device. See sharding.h.
};

xg_module *xg_module_create(xg_arena *arena, const char *name);
xg_computation *xg_computation_create(xg_module *module, const char *name);

static inline xg_arena *xg_arena_of(const xg_computation *computation) {
  return computation->module->arena;
}

// Declares `instruction` for each one in the computation, in order.
#define XG_EACH(instruction, computation)                                           \
  for (xg_instruction **xg_at_##instruction = (computation)->instructions.items,    \
                      *instruction = NULL; /* NOLINT(bugprone-macro-parentheses) */ \
       xg_at_##instruction &&                                                       \
       xg_at_##instruction <                                                        \
           (computation)->instructions.items + (computation)->instructions.count && \
       ((instruction) = *xg_at_##instruction);                                      \
       xg_at_##instruction++)

// Appends an instruction, whose attributes the caller then sets. Parameters come from
// xg_build_parameter. Never call it inside XG_EACH over the same computation.
xg_instruction *xg_append(xg_computation *computation, xg_opcode opcode, const xg_shape *shape,
                          int operand_count, xg_instruction *const *operands);
void xg_set_called(xg_arena *arena, xg_instruction *instruction, int count,
                   xg_computation *const *called);
// Appends a copy of an instruction, from any computation, that has other operands.
xg_instruction *xg_append_clone(xg_computation *computation, const xg_instruction *original,
                                xg_instruction *const *operands);
// Appends a copy of `callee`'s body with `arguments` for its parameters, and returns its root.
xg_instruction *xg_append_body(xg_computation *computation, const xg_computation *callee,
                               xg_instruction *const *arguments);
// These copy called computations too, so that the copy can be changed freely. Shapes and
// attributes are shared: the original's arena must outlive the copy.
xg_computation *xg_computation_clone(xg_module *module, const xg_computation *original);
xg_module *xg_module_clone(xg_arena *arena, const xg_module *original);

// Everything reachable from the entry, callees before their callers.
xg_computation_vector xg_module_computations(xg_arena *arena, const xg_module *module);
// Only those that run as a sequence of steps: the entry, loop parts and branches. Callees first.
xg_computation_vector xg_module_control_computations(xg_arena *arena, const xg_module *module);

// A computation's results: the operands of a root tuple, or else the root itself.
static inline int xg_output_count(const xg_computation *computation) {
  return computation->root->opcode == XG_OPCODE_TUPLE ? computation->root->operand_count : 1;
}
static inline xg_instruction *xg_output(const xg_computation *computation, int index) {
  xg_instruction *root = computation->root;
  return root->opcode == XG_OPCODE_TUPLE ? root->operands[index] : root;
}

void xg_sort_by_id(xg_instruction_vector instructions);
bool xg_has_side_effect(const xg_instruction *instruction);

// Sets every use_count: one for each operand slot, and one for being the root.
void xg_count_uses(const xg_computation *computation);
// The distinct users of each instruction, by id, in order.
xg_instruction_vector *xg_find_users(xg_arena *arena, const xg_computation *computation);

// Whether it is a fusion that the named family of kernels runs.
bool xg_has_family(const xg_instruction *instruction, const char *family);

#endif
