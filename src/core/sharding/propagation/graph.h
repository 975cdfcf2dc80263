// The module as propagation sees it: arrays, and links that relate their dimensions by a rule.
// A loop's state is one array in the body, the condition and the result alike.
#ifndef XG_CORE_SHARDING_PROPAGATION_GRAPH_H
#define XG_CORE_SHARDING_PROPAGATION_GRAPH_H

#include "core/sharding/rules/rule.h"

typedef struct {
  const xg_shape *shape;
  xg_mesh_sharding stated;
  xg_mesh_sharding sharding;  // What propagation found. It extends the stated one.
  uint32_t closed;            // The dimensions that may get no more axes, as bits.
  uint32_t reduced;           // Those that a reduce takes, at once or after elementwise operations.
  xg_axis_set manual;         // Axes that it may not get.
  // Of an array that is made from constants and scalars alone, by how many operations in a row;
  // otherwise zero. Each user makes its own shard of such an array, so it carries no axes.
  int constant_depth;
  xg_int_vector links;
} xg_graph_array;

typedef struct {
  xg_sharding_rule rule;
  int *arrays;
  bool is_direct;  // Every array has every factor, as in an elementwise operation.
} xg_graph_link;

typedef struct {
  const xg_module *module;
  xg_mesh mesh;
  XG_VECTOR(xg_graph_array) arrays;
  XG_VECTOR(xg_graph_link) links;
  // By computation and instruction: the number of its first array, and that of its link.
  int **first_arrays, **link_numbers;
  int first_result;  // The entry's results are arrays of their own.
} xg_sharding_graph;

// For a module whose tuples are flat, and whose annotations are collected.
xg_sharding_graph xg_build_sharding_graph(xg_arena *arena, const xg_module *module, xg_mesh mesh);

static inline xg_graph_array *xg_array_of(const xg_sharding_graph *graph,
                                          const xg_computation *computation,
                                          const xg_instruction *instruction) {
  return &graph->arrays.items[graph->first_arrays[computation->id][instruction->id]];
}

// Where stated shardings want one axis in different dimensions of an array, the first to arrive
// wins. These are the orders in which they can set out.
typedef enum {
  XG_ALL_AT_ONCE,
  XG_WIDEST_FIRST,  // Each dimension in turn, by the bytes of the arrays that it can reach.
  XG_WIDEST_LAST,   // The same, but the widest of all comes last.
  XG_PROPAGATION_ORDER_COUNT,
} xg_propagation_order;

// Sets every array's sharding. Returns whether there was a conflict, so that the order mattered.
bool xg_propagate_shardings(xg_sharding_graph *graph, xg_propagation_order order);

#endif
