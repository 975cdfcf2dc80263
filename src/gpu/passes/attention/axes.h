// Follows the dimensions of an array of scores through reshapes and transposes.
//
// Scores span a few *axes*, each with a role. A *placement* gives the stride of every axis in some
// array. An axis is split in two when an array has a boundary between dimensions inside it.
#ifndef XG_GPU_PASSES_ATTENTION_AXES_H
#define XG_GPU_PASSES_ATTENTION_AXES_H

#include "core/passes/toolkit.h"
#include "gpu/indexing/index.h"

// Grouped heads take five: batch, head, group, query and key. The rest is for reshapes that cut
// them.
enum { XG_MAX_AXES = 12 };

typedef enum { XG_ROLE_BATCH, XG_ROLE_QUERY, XG_ROLE_KEY, XG_ROLE_NONE } xg_role;

static inline xg_role xg_opposite_role(xg_role role) {
  return role == XG_ROLE_QUERY ? XG_ROLE_KEY : XG_ROLE_QUERY;
}

typedef struct {
  int64_t strides[XG_MAX_AXES];  // Zero for an axis that the array lacks.
} xg_placement;

typedef struct {
  xg_algebra algebra;  // Its arena holds everything here.
  int count;
  int64_t sizes[XG_MAX_AXES];
  xg_role roles[XG_MAX_AXES];
  XG_VECTOR(xg_placement *) placements;  // All that exist, so that a split can update them.
  // Set by xg_freeze_axes.
  int order[XG_MAX_AXES];
  xg_expression variables[XG_MAX_AXES];  // Each has the tag 1 << role.
} xg_axes;

// Takes the axes from a dot, whose left side is taken for the queries. NULL if there are too many.
xg_placement *xg_start_axes(xg_axes *axes, const xg_instruction *dot);
// The placement in another array, where each dimension in `from` has become the one in `to`.
// NULL if an axis would have to be cut unevenly.
xg_placement *xg_carry_placement(xg_axes *axes, xg_placement *placement, const xg_shape *shape,
                                 xg_list from, const xg_shape *new_shape, xg_list to);
bool xg_same_placement(const xg_placement *left, const xg_placement *right);
// Whether these dimensions hold all the axes of one role, and no others.
bool xg_spans_role(xg_axes *axes, xg_placement *placement, const xg_shape *shape,
                   xg_list dimensions, xg_role role);
int64_t xg_role_size(const xg_axes *axes, xg_role role);

// Ends all splitting, and fixes the order of the axes within each role. What follows needs that.
void xg_freeze_axes(xg_axes *axes);

// An array whose dimensions hold axes, apart from the `rest`: a depth or a width.
typedef struct {
  xg_instruction *value;
  xg_placement *placement;
  xg_list rest;
} xg_placed;

int64_t xg_rest_size(xg_placed array);
// The index in terms of the axes' variables, and of `along_rest` if there is a rest.
xg_index xg_index_of_placed(xg_axes *axes, xg_placed array, xg_expression along_rest);

// The *canonical* form has a dimension for the batch and one for the `rows`. The third is for the
// opposite role if the array has it, or for the rest, and missing otherwise.
typedef struct {
  xg_role rows;
  enum { XG_FORM_VECTOR, XG_FORM_MATRIX, XG_FORM_SCORES } kind;
} xg_form;

// `value` has the sizes of `model`, and may be in another computation.
xg_instruction *xg_build_canonical(xg_computation *computation, const xg_axes *axes,
                                   xg_instruction *value, xg_placed model, xg_form form);
// The reverse: gives a canonical value the sizes of `model`.
xg_instruction *xg_build_placed(xg_computation *computation, const xg_axes *axes,
                                xg_instruction *value, xg_placed model, xg_form form);

#endif
