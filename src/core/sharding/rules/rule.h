// How the dimensions of an operation's operands and results correspond, as in Shardy.
//
// A *factor* is a loop that the operation could be written with: `ij,jk->ik` has three. Each
// dimension of each array is one factor, or for a reshape a product of several, major first. One
// with no factor is never cut while the operation runs. Propagation carries axes along factors,
// and the rewrite gives each factor axes and has each device run its part of those loops.
#ifndef XG_CORE_SHARDING_RULES_RULE_H
#define XG_CORE_SHARDING_RULES_RULE_H

#include "core/sharding/mesh.h"

typedef enum {
  XG_FACTOR_PARALLEL,  // Each device does its part alone.
  XG_FACTOR_REDUCED,   // No result has it: the devices' results must be combined.
  XG_FACTOR_SHIFTED,   // Positions differ among the arrays, so parts of tiles may have to move.
  XG_FACTOR_WHOLE,     // Axes propagate along it, but the operation needs all of it.
} xg_factor_kind;

typedef struct {
  xg_factor_kind kind;
  int64_t size;
  bool must_divide;  // Its tiles may not be padded. So it is with every part of a dimension.
  // What the size of a tile must be a multiple of, and be at least. Zero asks for nothing.
  int64_t tile_multiple, least_tile;
} xg_factor;

typedef struct {
  int dimension, factor;
} xg_factor_use;
typedef XG_VECTOR(xg_factor_use) xg_factor_use_vector;

// Its arrays are the operands and then the results.
typedef struct {
  XG_VECTOR(xg_factor) factors;
  int operand_count, array_count;
  const xg_shape **shapes;
  xg_factor_use_vector *uses;  // By array. Those of one dimension are neighbours, major first.
  // At the edge of a manual region: the factors that become manual, and all the manual axes.
  xg_mesh_sharding fixed;
  xg_axis_set manual;
} xg_sharding_rule;

// For an instruction that computes arrays from arrays (table.c).
xg_sharding_rule xg_sharding_rule_of(xg_arena *arena, const xg_mesh *mesh,
                                     const xg_instruction *instruction);
// Between two arrays that are the same value.
xg_sharding_rule xg_identity_rule(xg_arena *arena, const xg_shape *shape);

// Whether the window along a dimension takes each element by itself, and leaves it in its place.
bool xg_is_trivial_window(const xg_window_dimension *window);
// Whether each window reaches from its element to one end of a dimension of this size.
bool xg_is_cumulative_window(const xg_window_dimension *window, int64_t size);
// Whether a convolution along this spatial dimension slides a long kernel over few positions, as
// that for a kernel's gradient does. It is then the kernel that is cut, and not the result.
bool xg_cuts_kernel(const xg_instruction *convolution, int spatial);
// Whether a dynamic-update-slice writes several elements of this dimension at a constant place. The
// update may then be cut too.
bool xg_places_update(const xg_instruction *update, int dimension);

// ---- Between the axes of dimensions and those of factors (projection.c)

// What an array's sharding says of the factors. Axes that suit none are left out.
xg_mesh_sharding xg_project_to_factors(const xg_mesh *mesh, const xg_sharding_rule *rule, int array,
                                       const xg_mesh_sharding *sharding);
// The array's sharding if the factors have these axes, as far as its dimensions can express them.
xg_mesh_sharding xg_project_to_array(const xg_mesh *mesh, const xg_sharding_rule *rule, int array,
                                     const xg_mesh_sharding *factors);
// Drops minor axes until the operation can run with the rest.
void xg_make_feasible(const xg_mesh *mesh, const xg_sharding_rule *rule, xg_mesh_sharding *factors);
xg_axis_set xg_reduced_axes(const xg_sharding_rule *rule, const xg_mesh_sharding *factors);

#endif
