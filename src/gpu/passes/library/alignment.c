// Pads a large product whose arrays have lines that are no multiple of 16 bytes long, such as one
// over a vocabulary of 50,257. cuBLAS's fast tensor-core kernels do not take those.
//
// Zeros along the depth add nothing to any sum, and what the others add is sliced off. The pads and
// the slice mostly fuse into neighbouring kernels.
#include "core/passes/pass.h"
#include "gpu/passes/library/operations.h"
#include "gpu/target/tuning.h"

enum { RESULT = 2, ARRAY_COUNT };

typedef struct {
  const xg_target *target;
  bool has_padded;
} aligner;

// For both operands and the result.
typedef struct {
  const xg_instruction *arrays[ARRAY_COUNT];
  xg_padding_dimension padding[ARRAY_COUNT][XG_MAX_RANK];
} padding_choice;

// An axis is `first` in one array and `second` in the other. Only an innermost one matters.
static void align_axis(xg_arena *arena, padding_choice *choice, int one, xg_list first, int other,
                       xg_list second) {
  const xg_shape *shape = choice->arrays[one]->shape;
  int64_t size = xg_axis_size(arena, shape, first);
  if (size == 1) return;
  int64_t last = first.items[first.count - 1], counterpart = second.items[second.count - 1];
  if (last != shape->rank - 1 && counterpart != choice->arrays[other]->shape->rank - 1) return;
  int64_t multiple = XG_VECTOR_BYTES / xg_type_bytes(xg_type_of(choice->arrays[0]));
  int64_t length = shape->dimensions[last];
  multiple /= xg_gcd(multiple, size / length);
  choice->padding[one][last].high = xg_round_up(length, multiple) - length;
  choice->padding[other][counterpart] = choice->padding[one][last];
}

static padding_choice choose_padding(xg_arena *arena, const xg_instruction *dot) {
  padding_choice choice = {.arrays = {dot->operands[0], dot->operands[1], dot}};
  xg_matrix_dimensions left = xg_operand_dimensions(arena, dot, 0);
  xg_matrix_dimensions right = xg_operand_dimensions(arena, dot, 1);
  xg_matrix_dimensions result =
      xg_product_dimensions(arena, left.batch.count, left.rows.count, right.rows.count);
  align_axis(arena, &choice, 0, left.columns, 1, right.columns);
  align_axis(arena, &choice, 0, left.rows, RESULT, result.rows);
  align_axis(arena, &choice, 1, right.rows, RESULT, result.columns);
  return choice;
}

// By what factor an array grows.
static double growth_of(const padding_choice *choice, int array) {
  const xg_shape *shape = choice->arrays[array]->shape;
  double growth = 1;
  for (int i = 0; i < shape->rank; i++)
    growth *= 1 + (double)choice->padding[array][i].high / (double)shape->dimensions[i];
  return growth;
}

// Each pad and the slice are priced as kernels of their own, or as half of one where they may fuse.
static double padding_seconds(const xg_target *target, const padding_choice *choice) {
  double seconds = 0;
  for (int i = 0; i < ARRAY_COUNT; i++) {
    double bytes = (double)xg_shape_bytes(choice->arrays[i]->shape) * (1 + growth_of(choice, i));
    bool may_fuse = i == RESULT || xg_is_computed_in_passing(choice->arrays[i]);
    if (growth_of(choice, i) > 1) seconds += xg_streaming_seconds(target, bytes) / (1 + may_fuse);
  }
  return seconds;
}

static xg_instruction *build_padded(xg_computation *computation, const xg_instruction *dot,
                                    const padding_choice *choice) {
  xg_instruction *operands[2];
  for (int side = 0; side < 2; side++) {
    xg_instruction *zero = xg_build_integer(computation, xg_type_of(dot->operands[side]), 0);
    operands[side] = xg_build_pad(computation, dot->operands[side], zero, choice->padding[side]);
  }
  xg_instruction *padded =
      xg_build_dot(computation, xg_type_of(dot), operands[0], operands[1], *dot->attributes.dot);
  padded->name = dot->name;
  return xg_build_leading_part(computation, padded, xg_sizes_of(dot));
}

static xg_instruction *align_product(xg_computation *computation, xg_instruction *dot,
                                     void *state) {
  aligner *self = state;
  if (dot->opcode != XG_OPCODE_DOT) return NULL;
  xg_arena *arena = xg_arena_of(computation);
  double aligned = xg_tensor_core_seconds(arena, self->target, dot);
  if (aligned == 0) return NULL;
  padding_choice choice = choose_padding(arena, dot);
  double cost = padding_seconds(self->target, &choice);
  if (cost == 0) return NULL;
  bool pays = cost < aligned * (self->target->costs->unaligned_product_factor -
                                growth_of(&choice, 0) * growth_of(&choice, 1));
  if (!xg_choose(self->target, "padding", dot, 2, pays)) return NULL;
  self->has_padded = true;
  return build_padded(computation, dot, &choice);
}

xg_status xg_align_products(xg_module *module, void *target) {
  aligner self = {.target = target};
  xg_rewrite_control_computations(module, align_product, &self);
  // Several dots may have asked for the same pad.
  return self.has_padded ? xg_eliminate_common_subexpressions(module, NULL) : XG_OK;
}
