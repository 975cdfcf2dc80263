// Long chains whose every link reads the one before at several places, as unrolled solvers and
// stencils do. Following each path through one would take exponential time. They work on integers,
// which wrap, so that a chain of any length is exact.
#include "random/generator/scope.h"

// One dimension of an array, along which elements move.
typedef struct {
  scope *self;
  xg_computation *body;
  xg_instruction *array;
  int dimension;
  int64_t size;  // At least two.
} axis;

static xg_instruction *part(axis along, int64_t start, int64_t limit) {
  return xg_build_slice_along(along.body, along.array, along.dimension, start, limit);
}

static xg_instruction *join(axis along, xg_instruction *first, xg_instruction *second) {
  return xg_build_concatenate(along.body, XG_OPERANDS(first, second), along.dimension);
}

static int64_t any_cut(axis along) {
  return one_in(along.self, 2) ? 1 : between(along.self, 1, along.size - 1);
}

static xg_instruction *rolled(axis along) {
  int64_t cut = any_cut(along);
  xg_instruction *tail = part(along, cut, along.size);
  return join(along, tail, part(along, 0, cut));
}

static xg_instruction *edge_padded(axis along) {
  xg_instruction *edge = part(along, 0, 1);
  return join(along, edge, part(along, 0, along.size - 1));
}

static xg_instruction *zero_padded(axis along) {
  xg_padding_dimension padding[MOST_RANK] = {0};
  int64_t kept = along.size - any_cut(along), low = between(along.self, 0, along.size - kept);
  padding[along.dimension] = (xg_padding_dimension){.low = low, .high = along.size - kept - low};
  xg_instruction *zero = xg_build_integer(along.body, xg_type_of(along.array), 0);
  return xg_build_pad(along.body, part(along, 0, kept), zero, padding);
}

static void choose_starts(axis along, xg_instruction **out_starts) {
  for (int i = 0; i < along.array->shape->rank; i++)
    out_starts[i] = xg_build_integer(along.body, XG_S32, 0);
  out_starts[along.dimension] =
      one_in(along.self, 4) ? indices_of(along.self, XG_S32, XG_EMPTY_LIST, along.size)
                            : xg_build_integer(along.body, XG_S32, below(along.self, along.size));
}

static xg_instruction *updated(axis along) {
  xg_instruction *from[MOST_RANK], *to[MOST_RANK];
  xg_list sizes = xg_sizes_of(part(along, 0, any_cut(along)));
  choose_starts(along, from);
  choose_starts(along, to);
  xg_instruction *update = xg_build_dynamic_slice(along.body, along.array, from, sizes);
  update = xg_build_unary(along.body, XG_OPCODE_NOT, update);
  return xg_build_dynamic_update_slice(along.body, along.array, update, to);
}

static xg_instruction *reversed(axis along) {
  return xg_build_reverse(along.body, along.array, XG_LIST(along.dimension));
}

// Its index is a quotient and a remainder of the last link's.
static xg_instruction *shuffled(axis along) {
  xg_list order = any_permutation(along.self, along.array->shape->rank);
  return xg_build_reshape(along.body, xg_build_transpose(along.body, along.array, order),
                          xg_sizes_of(along.array));
}

static xg_instruction *window_sums(axis along) {
  xg_arena *arena = along.self->arena;
  xg_window_dimension *window = XG_NEW_ARRAY(arena, xg_window_dimension, MOST_RANK);
  for (int i = 0; i < MOST_RANK; i++)
    window[i] =
        (xg_window_dimension){.size = 1, .stride = 1, .base_dilation = 1, .window_dilation = 1};
  window[along.dimension].size = between(along.self, 2, 5);
  window[along.dimension].padding_low = window[along.dimension].size - 1;
  value operand = exact(along.array, INFINITY, true);
  combiner how = combiner_for(along.self, &operand, window[along.dimension].size);
  xg_instruction *sums = xg_append(along.body, XG_OPCODE_REDUCE_WINDOW, along.array->shape,
                                   XG_OPERANDS(along.array, how.identity));
  sums->attributes.window = window;
  xg_set_called(arena, sums, 1, &how.computation);
  return sums;
}

static xg_instruction *next_link(axis along, xg_instruction *moved_array) {
  xg_instruction *difference =
      xg_build_binary(along.body, XG_OPCODE_SUBTRACT, moved_array, along.array);
  if (!one_in(along.self, 4)) return difference;
  xg_instruction *is_less = xg_build_compare(along.body, XG_LT, moved_array, along.array);
  return xg_build_select(along.body, is_less, difference, moved_array);
}

void add_chain(scope *self) {
  static xg_instruction *(*const moves[])(axis) = {rolled,  edge_padded, zero_padded, updated,
                                                   updated, reversed,    shuffled,    window_sums};
  static const xg_type types[] = {XG_S32, XG_S32, XG_S32, XG_U8, XG_S64};
  value start = any_array(self);
  int64_t count = xg_list_product(sizes_of(start));
  if (!is_exact(start) || count == 0 || count > 5000) return;
  axis along = {.self = self, .body = self->computation};
  along.array = converted(self, start, ANY_OF(self, types)).instruction;
  along.dimension = (int)below(self, rank_of(start));
  along.size = sizes_of(start).items[along.dimension];
  if (along.size < 2) return;
  xg_instruction *(*move)(axis) = ANY_OF(self, moves);
  bool is_mixed = one_in(self, 2);
  for (int64_t links = between(self, 2, one_in(self, 4) ? 24 : 6); links > 0; links--) {
    along.array = next_link(along, move(along));
    if (is_mixed) move = ANY_OF(self, moves);
  }
  offer(self, exact(along.array, INFINITY, true));
}
