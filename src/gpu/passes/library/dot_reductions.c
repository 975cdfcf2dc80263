// A dot as a sum of products, for kernels to run where cuBLAS cannot or should not.
//
// The products span all of the larger operand's dimensions, in its own order, with the smaller
// operand's free ones after the leading batch. So the operand that matters is read as it lies, and
// fusion keeps the products out of memory.
#include "gpu/passes/library/operations.h"

static xg_type accumulator_type(const xg_instruction *dot) {
  xg_type type = xg_type_of(dot);
  if (!xg_is_float(type)) return type;
  bool has_double = type == XG_F64 || xg_type_of(dot->operands[0]) == XG_F64 ||
                    xg_type_of(dot->operands[1]) == XG_F64;
  return has_double ? XG_F64 : XG_F32;
}

// A sum starts from +0, so even a single product is never -0.
static xg_instruction *sum_products(xg_computation *computation, xg_instruction *products,
                                    xg_list dimensions) {
  xg_arena *arena = xg_arena_of(computation);
  if (xg_axis_size(arena, products->shape, dimensions) != 1)
    return xg_build_sum(computation, products, dimensions);
  if (xg_is_inexact(xg_type_of(products)))
    products = xg_build_binary(computation, XG_OPCODE_ADD, products,
                               xg_build_like(computation, products, 0));
  xg_list kept = xg_list_complement(arena, dimensions, products->shape->rank);
  return xg_build_reshape(computation, products,
                          xg_list_gather(arena, products->shape->dimensions, kept));
}

// Makes room for `count` dimensions at `place`.
static xg_list shifted(xg_arena *arena, xg_list list, int place, int count) {
  int64_t *items = XG_NEW_ARRAY(arena, int64_t, list.count);
  for (int i = 0; i < list.count; i++)
    items[i] = list.items[i] + (list.items[i] >= place ? count : 0);
  return (xg_list){list.count, items};
}

static void assign(int64_t *map, xg_list from, xg_list to) {
  for (int i = 0; i < from.count; i++) map[from.items[i]] = to.items[i];
}

static xg_instruction *spread(xg_computation *computation, xg_instruction *operand, xg_type type,
                              xg_list sizes, xg_matrix_dimensions from, xg_matrix_dimensions to) {
  int64_t map[XG_MAX_RANK];
  assign(map, from.batch, to.batch);
  assign(map, from.rows, to.rows);
  assign(map, from.columns, to.columns);
  return xg_build_ordered_broadcast(computation, xg_build_convert(computation, operand, type),
                                    sizes, (xg_list){operand->shape->rank, map});
}

// The permutation that takes the sums to the dot's order. `wanted` counts dimensions of products.
static xg_list result_permutation(xg_arena *arena, xg_list wanted, xg_list summed, int rank) {
  xg_list kept = xg_list_complement(arena, summed, rank);
  int64_t *permutation = XG_NEW_ARRAY(arena, int64_t, wanted.count);
  for (int i = 0; i < wanted.count; i++) permutation[i] = xg_list_find(kept, wanted.items[i]);
  return (xg_list){wanted.count, permutation};
}

static xg_instruction *build_reduction(xg_computation *computation, const xg_instruction *dot) {
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction *const *operands = dot->operands;
  int large = xg_element_count(operands[1]->shape) >= xg_element_count(operands[0]->shape);
  int small = 1 - large;
  xg_matrix_dimensions own[2] = {xg_operand_dimensions(arena, dot, 0),
                                 xg_operand_dimensions(arena, dot, 1)};
  int extra = own[small].rows.count, place = 0;
  while (xg_list_contains(own[large].batch, place)) place++;
  xg_matrix_dimensions placed[2];
  placed[large] = (xg_matrix_dimensions){shifted(arena, own[large].batch, place, extra),
                                         shifted(arena, own[large].rows, place, extra),
                                         shifted(arena, own[large].columns, place, extra)};
  placed[small] = placed[large];
  placed[small].rows = xg_list_range(arena, place, place + extra);
  xg_list whole = xg_sizes_of(operands[large]);
  xg_list sizes = xg_list_concatenate(
      arena, (xg_list){place, whole.items},
      xg_list_gather(arena, operands[small]->shape->dimensions, own[small].rows));
  sizes = xg_list_concatenate(arena, sizes, (xg_list){whole.count - place, whole.items + place});

  xg_type type = accumulator_type(dot);
  xg_instruction *left = spread(computation, operands[0], type, sizes, own[0], placed[0]);
  xg_instruction *right = spread(computation, operands[1], type, sizes, own[1], placed[1]);
  xg_instruction *products = xg_build_binary(
      computation, type == XG_PRED ? XG_OPCODE_AND : XG_OPCODE_MULTIPLY, left, right);
  xg_list not_summed = xg_list_complement(arena, placed[0].columns, sizes.count);
  xg_list summed = xg_list_complement(arena, not_summed, sizes.count);
  xg_instruction *sums = sum_products(computation, products, summed);
  sums = xg_build_convert(computation, sums, xg_type_of(dot));
  xg_list wanted = xg_list_concatenate(arena, placed[0].batch,
                                       xg_list_concatenate(arena, placed[0].rows, placed[1].rows));
  return xg_build_transpose(computation, sums,
                            result_permutation(arena, wanted, summed, sizes.count));
}

// An operand as [batch, free, contracting].
static xg_instruction *flatten_operand(xg_computation *computation, const xg_instruction *dot,
                                       int side) {
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction *operand = dot->operands[side];
  xg_matrix_dimensions own = xg_operand_dimensions(arena, dot, side);
  xg_list order =
      xg_list_concatenate(arena, own.batch, xg_list_concatenate(arena, own.rows, own.columns));
  return xg_build_reshape(computation, xg_build_transpose(computation, operand, order),
                          XG_LIST(xg_axis_size(arena, operand->shape, own.batch),
                                  xg_axis_size(arena, operand->shape, own.rows),
                                  xg_axis_size(arena, operand->shape, own.columns)));
}

xg_instruction *xg_build_dot_as_reduction(xg_computation *computation, const xg_instruction *dot) {
  if (dot->shape->rank + dot->attributes.dot->lhs_contracting.count <= XG_MAX_RANK)
    return build_reduction(computation, dot);
  xg_instruction *left = flatten_operand(computation, dot, 0);
  xg_instruction *right = flatten_operand(computation, dot, 1);
  xg_dot_attributes numbers = {XG_LIST(0), XG_LIST(2), XG_LIST(0), XG_LIST(2),
                               XG_PRECISION_DEFAULT};
  xg_instruction *flat = xg_build_dot(computation, xg_type_of(dot), left, right, numbers);
  return xg_build_reshape(computation, build_reduction(computation, flat), xg_sizes_of(dot));
}
