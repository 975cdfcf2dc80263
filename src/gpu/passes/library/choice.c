// Chooses who computes each dot: cuBLAS, a thin kernel, or any kernel as a plain sum of products.
//
// All three are timed by the cost model. cuBLAS is also charged for the kernels around it that ours
// would take in, and it wins when there are none, unless it is clearly the slower.
#include <math.h>

#include "core/ir/sharding.h"
#include "gpu/kernels/analysis/demand.h"
#include "gpu/kernels/thin/thin.h"
#include "gpu/passes/library/operations.h"
#include "gpu/target/tuning.h"

typedef enum { BY_LIBRARY, BY_THIN_KERNEL, BY_REDUCTION, METHOD_COUNT } method;

enum { SHORT_DEPTH = 16, TINY_PRODUCT = 1 << 14, FEW_ROWS = 16, MANY_USERS = 16 };
static const double clear_lead = 0.75;

typedef struct {
  const xg_target *target;
  xg_arena arena;
  const xg_instruction_vector *users;
  method *methods;  // By id.
  bool is_distributed;
} chooser;

static const xg_instruction *behind_views(const xg_instruction *array) {
  while (array->opcode == XG_OPCODE_RESHAPE || array->opcode == XG_OPCODE_TRANSPOSE ||
         array->opcode == XG_OPCODE_SLICE)
    array = array->operands[0];
  return array;
}

bool xg_is_computed_in_passing(const xg_instruction *array) {
  switch (array->opcode) {
    case XG_OPCODE_BITCAST_CONVERT:
    case XG_OPCODE_BROADCAST:
    case XG_OPCODE_CONCATENATE:
    case XG_OPCODE_DYNAMIC_SLICE:
    case XG_OPCODE_GATHER: return true;
    default: return xg_has_trait(array->opcode, XG_ELEMENTWISE);
  }
}

// Of a kernel that moves the array so many times.
static double kernel_seconds(const xg_target *target, int trips, const xg_instruction *array) {
  return xg_streaming_seconds(target, trips * (double)xg_shape_bytes(array->shape));
}

// Writing an operand for cuBLAS takes a launch and a trip through memory, which its readers share.
// Nothing is saved if something else needs it written.
static double seconds_to_write(const chooser *self, const xg_instruction *operand) {
  const xg_instruction *array = behind_views(operand);
  xg_instruction_vector users = self->users[array->id];
  if (!xg_is_computed_in_passing(array) || users.count > MANY_USERS) return 0;
  for (int i = 0; i < users.count; i++)
    if (users.items[i]->opcode != XG_OPCODE_DOT && !xg_is_fusible(users.items[i])) return 0;
  return kernel_seconds(self->target, 1, operand) / users.count;
}

// Half of a kernel that reads the result and writes another, since cuBLASLt may fold the consumer
// too, or it may be part of a larger kernel.
static double seconds_to_consume(const chooser *self, const xg_instruction *array) {
  xg_instruction_vector users = self->users[array->id];
  while (users.count == 1 && users.items[0]->opcode == XG_OPCODE_RESHAPE)
    users = self->users[users.items[0]->id];
  for (int i = 0; i < users.count; i++)
    if (!xg_is_fusible(users.items[i]) || users.items[i]->opcode == XG_OPCODE_REDUCE) return 0;
  return users.count > 0 ? kernel_seconds(self->target, 2, array) / 2 : 0;
}

// Our kernels for products that share an operand run side by side, in one launch.
static double seconds_to_launch_apart(const chooser *self, const xg_instruction *operand) {
  xg_instruction_vector users = self->users[operand->id];
  int products = 0;
  for (int i = 0; i < users.count && i < MANY_USERS; i++)
    products += users.items[i]->opcode == XG_OPCODE_DOT;
  return products > 1 ? xg_streaming_seconds(self->target, 0) * (products - 1) / products : 0;
}

// An unrolled sum is worth its code only where cuBLAS's tiles would be mostly empty. Small matrices
// times vectors are plain rows or columns to reduce.
static int64_t deepest_reduction(xg_product_sizes sizes) {
  int64_t rows = xg_min(sizes.left, sizes.right);
  return rows == 1 && sizes.batch > 1 ? 8 * SHORT_DEPTH
         : rows <= FEW_ROWS           ? SHORT_DEPTH
                                      : SHORT_DEPTH / 4;
}

// Each product takes two cached loads. A tiny dot rides along in some kernel or resident loop.
static double reduction_seconds(const xg_target *target, const xg_instruction *dot,
                                xg_product_sizes sizes) {
  enum { OPERATIONS_PER_PRODUCT = 6 };
  double products = (double)xg_element_count(dot->shape) * (double)sizes.depth;
  if (products <= TINY_PRODUCT) return xg_streaming_seconds(target, 0) / 2;
  if (sizes.depth > deepest_reduction(sizes)) return INFINITY;
  double bytes = (double)xg_shape_bytes(dot->shape);
  for (int side = 0; side < 2; side++) bytes += (double)xg_shape_bytes(dot->operands[side]->shape);
  return xg_streaming_seconds(target, 0) +
         xg_overlapped_seconds(
             target, bytes / target->costs->bytes_per_second,
             products * OPERATIONS_PER_PRODUCT / target->costs->operations_per_second);
}

// Operands that were both widened from one type are multiplied in that type, as cuBLAS's are.
static xg_instruction narrowed(xg_arena *arena, const xg_instruction *dot) {
  xg_instruction *sources[] = {xg_before_widening(dot->operands[0]),
                               xg_before_widening(dot->operands[1])};
  xg_instruction copy = *dot;
  if (xg_type_of(sources[0]) == xg_type_of(sources[1]))
    copy.operands = XG_COPY_ARRAY(arena, sources, 2);
  return copy;
}

// cuBLAS takes 8-bit operands only with the depth innermost, so others are transposed first.
static double seconds_to_transpose(chooser *self, const xg_instruction *dot, int side) {
  const xg_instruction *operand = dot->operands[side];
  xg_list depth = xg_operand_dimensions(&self->arena, dot, side).columns;
  if (!xg_is_8_bit_product(dot) || operand->opcode == XG_OPCODE_TRANSPOSE ||
      xg_list_contains(depth, operand->shape->rank - 1))
    return 0;
  return kernel_seconds(self->target, 2, operand);
}

// On several devices a matrix product stays a dot however small its shard is, so that the module
// shows how the work was divided. That costs at most a launch, among collectives that take longer.
static bool stays_a_dot(const chooser *self, xg_product_sizes sizes) {
  return self->is_distributed && sizes.depth > SHORT_DEPTH / 4;
}

static method choose_method(chooser *self, const xg_instruction *dot) {
  const xg_target *target = self->target;
  xg_product_sizes sizes = xg_sizes_of_product(&self->arena, dot);
  bool is_inner_product = sizes.left == 1 && sizes.right == 1;
  // The next pass deals with these, whether or not this one runs.
  if (is_inner_product || sizes.depth <= 1 || xg_is_complex(xg_type_of(dot))) return BY_LIBRARY;
  double fused = seconds_to_consume(self, dot);
  for (int side = 0; side < 2; side++)
    fused += seconds_to_write(self, dot->operands[side]) + seconds_to_transpose(self, dot, side);
  fused += seconds_to_launch_apart(self, dot->operands[sizes.left > sizes.right]);
  double library = xg_gemm_seconds(&self->arena, target, dot);
  double seconds[METHOD_COUNT] = {
      [BY_LIBRARY] = fused > 0 ? library + fused : library * clear_lead,
      [BY_THIN_KERNEL] = xg_thin_product_seconds(target, dot),
      [BY_REDUCTION] = stays_a_dot(self, sizes) ? INFINITY : reduction_seconds(target, dot, sizes),
  };
  // Past a few rows arithmetic matters too, and there cuBLAS is the better tuned.
  if (xg_min(sizes.left, sizes.right) > FEW_ROWS) seconds[BY_THIN_KERNEL] /= sqrt(clear_lead);
  // Threads that share so short a depth would spend their time in adding up their sums.
  if (sizes.depth <= SHORT_DEPTH / 4) seconds[BY_THIN_KERNEL] = INFINITY;
  method candidates[METHOD_COUNT] = {BY_LIBRARY};
  int count = 1, best = 0;
  for (method other = BY_THIN_KERNEL; other < METHOD_COUNT; other++) {
    if (isinf(seconds[other])) continue;
    if (seconds[other] < seconds[candidates[best]]) best = count;
    candidates[count++] = other;
  }
  return candidates[count > 1 ? xg_choose(target, "product", dot, count, best) : 0];
}

static xg_instruction *apply_method(xg_computation *computation, xg_instruction *dot, void *state) {
  chooser *self = state;
  if (self->methods[dot->id] == BY_LIBRARY) return NULL;
  if (self->methods[dot->id] == BY_REDUCTION) return xg_build_dot_as_reduction(computation, dot);
  xg_instruction narrow = narrowed(&self->arena, dot);
  return xg_build_thin_product(computation, &narrow);
}

static void choose_in_computation(const xg_target *target, xg_computation *computation) {
  chooser self = {.target = target, .is_distributed = xg_count_devices(computation->module) > 1};
  self.methods = XG_NEW_ARRAY(&self.arena, method, computation->instructions.count);
  bool changes = false;
  XG_EACH(instruction, computation) {
    if (instruction->opcode != XG_OPCODE_DOT) continue;
    if (!self.users) self.users = xg_find_users(&self.arena, computation);
    xg_instruction narrow = narrowed(&self.arena, instruction);
    self.methods[instruction->id] = choose_method(&self, &narrow);
    changes |= self.methods[instruction->id] != BY_LIBRARY;
  }
  if (changes) xg_rewrite(computation, apply_method, &self);
  xg_arena_release(&self.arena);
}

xg_status xg_take_thin_products(xg_module *module, void *target) {
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  for (int i = 0; i < computations.count; i++) choose_in_computation(target, computations.items[i]);
  xg_arena_release(&scratch);
  return XG_OK;
}
