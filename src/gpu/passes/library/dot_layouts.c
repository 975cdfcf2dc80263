// Arranges a dot so that one cuBLAS call takes it, with as few bytes transposed as can be.
//
// cuBLAS reads and writes any array in which each of the batch, free and contracting axes has one
// stride. The order of the dimensions within an axis is ours to choose, as long as the two arrays
// that share the axis agree. So each axis is tried in the order of either of those arrays, and
// whichever of the three arrays then does not fit is transposed by a kernel.
#include "gpu/passes/library/operations.h"

enum { LEFT, RIGHT, RESULT, ARRAY_COUNT };

// The operands before any transposes, and the result after its own.
typedef struct {
  xg_instruction *operands[2];
  xg_list sizes[ARRAY_COUNT];
  xg_matrix_dimensions dimensions[ARRAY_COUNT];
  int64_t bytes[ARRAY_COUNT];
  bool is_8_bit;
} product;

static xg_matrix_dimensions renumber(xg_arena *arena, xg_matrix_dimensions dimensions,
                                     xg_list map) {
  return (xg_matrix_dimensions){xg_list_gather(arena, map.items, dimensions.batch),
                                xg_list_gather(arena, map.items, dimensions.rows),
                                xg_list_gather(arena, map.items, dimensions.columns)};
}

static product analyze(xg_arena *arena, const xg_instruction *dot, xg_list permutation) {
  product self = {.is_8_bit = xg_is_8_bit_product(dot)};
  for (int side = LEFT; side <= RIGHT; side++) {
    xg_instruction *operand = dot->operands[side];
    self.dimensions[side] = xg_operand_dimensions(arena, dot, side);
    for (; operand->opcode == XG_OPCODE_TRANSPOSE; operand = operand->operands[0])
      self.dimensions[side] = renumber(arena, self.dimensions[side], operand->dimensions);
    self.operands[side] = operand;
    self.sizes[side] = xg_sizes_of(operand);
    self.bytes[side] = xg_shape_bytes(operand->shape);
  }
  xg_matrix_dimensions result =
      xg_product_dimensions(arena, self.dimensions[LEFT].batch.count,
                            self.dimensions[LEFT].rows.count, self.dimensions[RIGHT].rows.count);
  self.dimensions[RESULT] = renumber(arena, result, xg_list_invert_permutation(arena, permutation));
  self.sizes[RESULT] = xg_list_gather(arena, dot->shape->dimensions, permutation);
  self.bytes[RESULT] = xg_shape_bytes(dot->shape);
  return self;
}

// The positions in a list of distinct numbers, from that of the least to that of the greatest.
static xg_list sorting_order(xg_arena *arena, xg_list list) {
  int64_t *order = XG_NEW_ARRAY(arena, int64_t, list.count);
  for (int i = 0; i < list.count; i++) {
    int rank = 0;
    for (int j = 0; j < list.count; j++) rank += list.items[j] < list.items[i];
    order[rank] = i;
  }
  return (xg_list){list.count, order};
}

// Puts an axis in the order that it has in one of the arrays that share it.
static void follow(xg_arena *arena, xg_list **axes, int count, int leader) {
  if (axes[leader]->count < 2) return;
  xg_list order = sorting_order(arena, *axes[leader]);
  for (int i = 0; i < count; i++) *axes[i] = xg_list_gather(arena, axes[i]->items, order);
}

enum { ARRANGEMENT_COUNT = 3 * 2 * 2 * 2 };

static product arrange(xg_arena *arena, product self, int choice) {
  xg_matrix_dimensions *left = &self.dimensions[LEFT], *right = &self.dimensions[RIGHT];
  xg_matrix_dimensions *result = &self.dimensions[RESULT];
  follow(arena, (xg_list *[]){&left->columns, &right->columns}, 2, choice % 2);
  follow(arena, (xg_list *[]){&result->rows, &left->rows}, 2, choice / 2 % 2);
  follow(arena, (xg_list *[]){&result->columns, &right->rows}, 2, choice / 4 % 2);
  follow(arena, (xg_list *[]){&result->batch, &left->batch, &right->batch}, 3, choice / 8);
  return self;
}

static bool fits(const product *self, int array) {
  xg_strided_array dense = xg_dense_array(self->sizes[array]);
  xg_blas_matrix matrix;
  if (!xg_view_as_matrix(&dense, self->dimensions[array], &matrix)) return false;
  return !self->is_8_bit || array == RESULT || matrix.layout.transposed;
}

static double transposed_bytes(const product *self) {
  double bytes = 0;
  for (int array = 0; array < ARRAY_COUNT; array++)
    if (!fits(self, array)) bytes += (double)self->bytes[array];
  return bytes;
}

static xg_list join(xg_arena *arena, xg_list first, xg_list second, xg_list third) {
  return xg_list_concatenate(arena, first, xg_list_concatenate(arena, second, third));
}

// Keeps the minor dimension minor where it can, so that the kernel only moves whole rows.
static void transpose_operand(xg_computation *computation, product *self, int side) {
  xg_arena *arena = xg_arena_of(computation);
  xg_matrix_dimensions *dimensions = &self->dimensions[side];
  bool rows_last =
      !self->is_8_bit && xg_list_contains(dimensions->rows, self->sizes[side].count - 1);
  xg_list permutation = rows_last
                            ? join(arena, dimensions->batch, dimensions->columns, dimensions->rows)
                            : join(arena, dimensions->batch, dimensions->rows, dimensions->columns);
  self->operands[side] = xg_build_transpose(computation, self->operands[side], permutation);
  *dimensions = renumber(arena, *dimensions, xg_list_invert_permutation(arena, permutation));
}

// A dot takes free dimensions in their own order. In an operand that fits, this moves only those
// of size one.
static void sort_free_dimensions(xg_arena *arena, product *self, int side) {
  xg_matrix_dimensions *result = &self->dimensions[RESULT];
  follow(
      arena,
      (xg_list *[]){&self->dimensions[side].rows, side == LEFT ? &result->rows : &result->columns},
      2, 0);
}

static xg_instruction *build_product(xg_computation *computation, const xg_instruction *original,
                                     const product *self) {
  xg_arena *arena = xg_arena_of(computation);
  xg_matrix_dimensions result = self->dimensions[RESULT];
  bool swaps = xg_list_contains(result.rows, self->sizes[RESULT].count - 1) && result.columns.count;
  if (swaps) result = xg_swap_axes(result);
  const xg_matrix_dimensions *left = &self->dimensions[swaps], *right = &self->dimensions[!swaps];
  xg_dot_attributes numbers = {left->batch, left->columns, right->batch, right->columns,
                               original->attributes.dot->precision};
  xg_instruction *dot = xg_build_dot(computation, xg_type_of(original), self->operands[swaps],
                                     self->operands[!swaps], numbers);
  dot->name = original->name;
  xg_list places = join(arena, result.batch, result.rows, result.columns);
  xg_instruction *transposed =
      xg_build_transpose(computation, dot, xg_list_invert_permutation(arena, places));
  if (transposed == dot || !fits(self, RESULT)) return transposed;
  xg_instruction_vector members = {(xg_instruction *[]){dot, transposed}, 2, 2};
  return xg_outline_gemm(computation, members, (xg_epilogue){.alpha = 1});
}

xg_instruction *xg_legalize_dot_layout(xg_computation *computation, const xg_instruction *dot,
                                       xg_list permutation) {
  xg_arena scratch = {0};
  product given = analyze(&scratch, dot, permutation), best = arrange(&scratch, given, 0);
  for (int choice = 1; choice < ARRANGEMENT_COUNT && transposed_bytes(&best) > 0; choice++) {
    product candidate = arrange(&scratch, given, choice);
    if (transposed_bytes(&candidate) < transposed_bytes(&best)) best = candidate;
  }
  for (int side = LEFT; side <= RIGHT; side++) {
    if (fits(&best, side))
      sort_free_dimensions(&scratch, &best, side);
    else
      transpose_operand(computation, &best, side);
  }
  xg_instruction *result = build_product(computation, dot, &best);
  xg_arena_release(&scratch);
  return result;
}
