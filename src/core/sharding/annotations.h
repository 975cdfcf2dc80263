// What a module says of shardings: on instructions, in `Sharding` custom calls, at the edges of
// manual regions, and of the entry's arguments and results.
#ifndef XG_CORE_SHARDING_ANNOTATIONS_H
#define XG_CORE_SHARDING_ANNOTATIONS_H

#include "core/base/status.h"
#include "core/sharding/mesh.h"

// Moves the entry's shardings into the distribution's arguments and results, where a free one is
// unknown. Every other becomes a constraint on one array, which inlining and flattening keep.
xg_status xg_collect_annotations(xg_module *module);
// For a module that is already one device's program. It drops all annotations.
void xg_describe_partitioned_entry(xg_module *module);

bool xg_is_constraint(const xg_instruction *instruction);
// The dimensions that a constraint leaves to propagation, as bits.
uint32_t xg_open_dimensions(const xg_instruction *constraint);
// A factorization or a solve in a library's terms, which treats each matrix of a batch alone.
bool xg_is_batched_solver(const xg_instruction *instruction);
// A custom call that is to run on one device alone.
bool xg_runs_on_one_device(const xg_instruction *instruction);

// SPMDFullToShardShape enters a manual region, and SPMDShardToFullShape leaves it.
bool xg_is_manual_edge(const xg_instruction *instruction);

typedef struct {
  bool enters;
  const xg_sharding *outer_text;
  xg_converted_sharding outer, inner;
  xg_mesh_sharding becoming_manual;  // The major axes of each of the outer array's dimensions.
} xg_manual_edge;

xg_manual_edge xg_manual_edge_of(const xg_mesh *mesh, const xg_instruction *instruction);
// That the shapes on both sides of each edge agree with its shardings.
xg_status xg_check_manual_edges(const xg_mesh *mesh, const xg_module *module);

#endif
