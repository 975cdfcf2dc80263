// A routine as nodes that do work and the values that pass between them. Tuples, their elements
// and bitcasts are seen through. Two virtual nodes bracket the rest: the first produces the inputs
// and the constants, and the last reads the outputs.
//
// A flow is a snapshot. Whoever edits the computation builds a new one.
#ifndef XG_GPU_PLANNING_FLOW_H
#define XG_GPU_PLANNING_FLOW_H

#include "gpu/planning/planner.h"

typedef struct xg_flow_node xg_flow_node;
typedef struct xg_flow_value xg_flow_value;
typedef XG_VECTOR(xg_flow_node *) xg_flow_nodes;
typedef XG_VECTOR(xg_flow_value *) xg_flow_values;

typedef struct {
  xg_flow_node *node;
  xg_flow_value *value;
  xg_instruction **source;   // The operand that spells this use, and no other.
  xg_flow_value *update;     // The node's output that must take this operand's buffer, or NULL.
  xg_flow_values may_alias;  // The outputs that may, as far as this operand is concerned.
  bool is_repeat;            // An earlier operand of the node has the same value.
} xg_flow_use;

struct xg_flow_value {
  int index;
  int64_t bytes;
  xg_flow_node *producer;
  XG_VECTOR(xg_flow_use *) uses;  // In the order of the nodes.
  int input;                      // Which of the routine's inputs it is, or -1.
  const xg_literal *constant;
  bool is_rank;  // A constant too, but each device's own.
  bool is_read_only;
  xg_flow_value *updates;  // The value whose buffer it must take over, or NULL.
  xg_flow_values donors;   // The operands whose buffers it may take over, if they are dead.
  // Values that update one another in place form a chain. `last` needs copies to be in.
  xg_flow_value *first, *last;
};

struct xg_flow_node {
  int index;                    // Nodes come in the order of their instructions.
  xg_instruction *instruction;  // NULL in the two virtual nodes.
  const xg_step_facts *facts;
  xg_flow_use *operands;
  int operand_count;
  // Its results, then values that nothing reads: scratch, and the remains of a destroyed operand.
  xg_flow_values outputs;
  xg_flow_value *scratch;
  xg_flow_nodes predecessors, successors;  // May repeat.
  xg_instruction_vector prelude;  // New instructions, which xg_adopt_order puts just before it.
};

// The buffer that the caller provides for one output.
typedef struct {
  xg_flow_value *input;  // What it holds at the start, or NULL.
  xg_flow_use *output;   // What it must hold at the end.
} xg_flow_slot;

// `after` is written where `before` lay.
typedef struct {
  xg_flow_value *before, *after;
  xg_flow_slot *slot;  // The buffer, or NULL if this is a step that works in place.
} xg_overwrite;
typedef XG_VECTOR(xg_overwrite) xg_overwrite_vector;

typedef struct {
  xg_arena *arena;
  const xg_routine *routine;
  xg_flow_nodes nodes;
  xg_flow_values values;
  xg_flow_node *start, *exit;
  XG_VECTOR(xg_flow_slot) slots;  // For outputs that are neither empty nor left where they lie.
} xg_flow;

// Edges follow the data, and keep side effects in order.
xg_flow *xg_build_flow(xg_arena *arena, xg_planner *planner, const xg_routine *routine);

void xg_add_edge(const xg_flow *flow, xg_flow_node *from, xg_flow_node *to);

// The reuses of buffers that are not a matter of choice.
xg_overwrite_vector xg_forced_overwrites(const xg_flow *flow);
// The nodes that must be done before an overwrite, its own node apart.
xg_flow_nodes xg_nodes_before(xg_arena *arena, xg_overwrite overwrite);
// Adds edges for all of those. Once copies are in, they agree with the order of the nodes.
void xg_order_overwrites(xg_flow *flow);

// Puts the computation's instructions in an order of all the nodes.
void xg_adopt_order(const xg_flow *flow, xg_flow_node *const *order);

bool xg_may_take_over(const xg_flow_value *output, const xg_flow_value *operand);

// The last node that touches a value, in the order of the nodes.
static inline xg_flow_node *xg_last_access(const xg_flow_value *value) {
  return value->uses.count ? value->uses.items[value->uses.count - 1]->node : value->producer;
}

static inline bool xg_needs_space(const xg_flow_value *value) {
  return value->bytes > 0 && !value->is_read_only;
}

static inline int xg_output_of_slot(const xg_flow *flow, const xg_flow_slot *slot) {
  return (int)(slot->output - flow->exit->operands);
}

// Makes a use read another instruction of the same size.
void xg_redirect_use(const xg_flow *flow, const xg_flow_use *use, xg_instruction *source);

#endif
