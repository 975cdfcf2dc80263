// Index arithmetic, simplified with known ranges.
//
// An expression is a constant plus integer multiples of atoms, and an atom is a variable or the
// quotient, remainder or clamp of another expression. Both are interned, so expressions that
// simplify alike are one pointer. Equal pointers prove equal values; unequal ones prove nothing.
// They are XLA's indexing maps in normal form, with LLVM's word "unknown" for a variable.
// Division rounds down, and every rule holds for negative values too.
//
// A thread may handle several *lanes* of elements side by side. One expression then stands for
// all of them, by mentioning the lane's number.
#ifndef XG_GPU_INDEXING_EXPRESSION_H
#define XG_GPU_INDEXING_EXPRESSION_H

#include "core/base/map.h"

typedef struct xg_sum_of_atoms *xg_expression;

typedef enum {
  XG_ATOM_UNKNOWN,
  XG_ATOM_LANE,
  XG_ATOM_PER_LANE,  // Another expression in each lane.
  XG_ATOM_DEFINED,   // Stands for `operand`, but simplifies as an unknown does.
  XG_ATOM_QUOTIENT,  // Of a non-negative operand by `number`.
  XG_ATOM_MODULO,    // Likewise.
  XG_ATOM_CLAMP,     // The operand, forced into [0, number).
} xg_atom_kind;

typedef struct {
  xg_atom_kind kind;
  int id;
  int lanes;
  uint64_t tags;  // Bits that the creator of a variable chose, and that spread to all that use it.
  int64_t low, high;
  int64_t number;
  xg_expression operand;
  const xg_expression *per_lane;
  void *binding;  // Free for whoever created the unknown.
  // Atoms form a graph, in which a chain of reshapes doubles the paths at each link. So whatever
  // walks it remembers its answers.
  xg_expression quotient;  // That goes with a remainder, once it has been asked for.
  struct {
    int point;  // Plus one, so that zero is none.
    int64_t value;
  } sample;  // Its last value, for whoever evaluates expressions.
} xg_atom;

typedef struct {
  xg_atom *atom;
  int64_t factor;
} xg_term;

struct xg_sum_of_atoms {
  int64_t low, high;  // Inclusive.
  int lanes;          // One, unless it mentions a lane.
  uint64_t tags;
  xg_expression resolved;
  xg_expression rebuilt;  // What the substitution of this number made of it.
  int64_t rebuilt_by;
  int64_t constant;
  int term_count;
  xg_term terms[];  // By atom id, and none with a factor of zero.
};

// Owns expressions. Set the arena, and zero the rest.
typedef struct {
  xg_arena *arena;
  xg_map expressions, atoms;
  int atom_count;
  int64_t substitution_count;
} xg_algebra;

xg_expression xg_number(xg_algebra *algebra, int64_t value);
// A new variable in [0, size). With a size of one it is the number zero.
xg_expression xg_unknown(xg_algebra *algebra, int64_t size, uint64_t tags, void *binding);
xg_expression xg_lane_number(xg_algebra *algebra, int lane_count);
xg_expression xg_per_lane(xg_algebra *algebra, int lane_count, const xg_expression *expressions);
// A variable that the caller promises is in [0, size) wherever it is used. It keeps simplifying as
// a plain variable would, until xg_resolve puts `value` in its place.
xg_expression xg_define(xg_algebra *algebra, xg_expression value, int64_t size, uint64_t tags);

// left * factor + right
xg_expression xg_scale_add(xg_algebra *algebra, xg_expression left, int64_t factor,
                           xg_expression right);
// value * factor + constant
xg_expression xg_affine(xg_algebra *algebra, xg_expression value, int64_t factor, int64_t constant);
xg_expression xg_quotient(xg_algebra *algebra, xg_expression value, int64_t divisor);
xg_expression xg_modulo(xg_algebra *algebra, xg_expression value, int64_t divisor);
xg_expression xg_clamp_below(xg_algebra *algebra, xg_expression value, int64_t size);

xg_expression xg_resolve(xg_algebra *algebra, xg_expression value);
xg_expression xg_at_lane(xg_algebra *algebra, xg_expression resolved, int lane);
// Puts `replacement` in the place of a variable.
xg_expression xg_substitute(xg_algebra *algebra, xg_expression value, xg_expression variable,
                            xg_expression replacement);

static inline xg_expression xg_without_constant(xg_algebra *algebra, xg_expression value) {
  return xg_affine(algebra, value, 1, -value->constant);
}
static inline bool xg_is_within(xg_expression value, int64_t size) {
  return value->low >= 0 && value->high < size;
}
// The largest number that divides `limit` and every factor.
int64_t xg_common_factor(xg_expression value, int64_t limit);
// Whether a variable with one of these tags is a term with a factor of one.
bool xg_has_unit_stride(xg_expression value, uint64_t tags);

#endif
