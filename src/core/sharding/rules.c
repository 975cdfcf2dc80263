// The one table of how each operation's dimensions correspond. An operation that is not in it has
// no factors, so it is computed whole on every device, which is always right.
#include <string.h>

#include "core/passes/toolkit.h"
#include "core/sharding/annotations.h"
#include "core/sharding/rule.h"

typedef struct {
  xg_arena *arena;
  const xg_mesh *mesh;
  const xg_instruction *instruction;
  xg_sharding_rule rule;
  int result;  // The number of the first result among the arrays.
} rule_builder;

static const xg_shape *shape_of(const rule_builder *builder, int array) {
  return builder->rule.shapes[array];
}

static int64_t size_of(const rule_builder *builder, int array, int64_t dimension) {
  return shape_of(builder, array)->dimensions[dimension];
}

// The new factor is the one that `use` then speaks of.
static xg_factor *add_factor(rule_builder *builder, xg_factor_kind kind, int64_t size) {
  XG_PUSH(builder->arena, &builder->rule.factors, (xg_factor){.kind = kind, .size = size});
  return &builder->rule.factors.items[builder->rule.factors.count - 1];
}

static void use(rule_builder *builder, int array, int64_t dimension) {
  XG_PUSH(builder->arena, &builder->rule.uses[array],
          (xg_factor_use){(int)dimension, builder->rule.factors.count - 1});
}

// In each array from `first` up to `limit` that is not a scalar.
static void use_in_each(rule_builder *builder, int first, int limit, int64_t dimension) {
  for (int i = first; i < limit; i++)
    if (shape_of(builder, i)->rank > dimension) use(builder, i, dimension);
}

// A factor that is the same dimension of every array.
static xg_factor *add_common(rule_builder *builder, xg_factor_kind kind, int64_t dimension) {
  xg_factor *factor = add_factor(builder, kind, size_of(builder, builder->result, dimension));
  use_in_each(builder, 0, builder->rule.array_count, dimension);
  return factor;
}

// A factor that is one dimension in each of two arrays.
static xg_factor *add_pair(rule_builder *builder, xg_factor_kind kind, int first,
                           int64_t first_dimension, int second, int64_t second_dimension) {
  xg_factor *factor = add_factor(builder, kind, size_of(builder, second, second_dimension));
  use(builder, first, first_dimension);
  use(builder, second, second_dimension);
  return factor;
}

static void add_passing(rule_builder *builder, int operand, int64_t from, int64_t to) {
  add_pair(builder, XG_FACTOR_PARALLEL, operand, from, builder->result, to);
}

// Only a type that has a zero can be summed from pieces.
static bool has_zero(xg_type type) { return type != XG_F8E8M0FNU; }

// ---- Operations that keep positions

static void elementwise(rule_builder *builder) {
  int rank = (int)xg_min(shape_of(builder, 0)->rank, shape_of(builder, builder->result)->rank);
  for (int i = 0; i < rank; i++) add_common(builder, XG_FACTOR_PARALLEL, i);
}

// The instruction needs all of the dimensions that it lists.
static void along_dimensions(rule_builder *builder) {
  xg_list listed = builder->instruction->dimensions;
  for (int i = 0; i < shape_of(builder, 0)->rank; i++)
    add_common(builder, xg_list_contains(listed, i) ? XG_FACTOR_WHOLE : XG_FACTOR_PARALLEL, i);
}

// Inside a manual region, along the axes that are still automatic.
static void collective(rule_builder *builder) {
  for (int i = 0; i < shape_of(builder, 0)->rank; i++)
    if (!xg_list_contains(builder->instruction->dimensions, i))
      add_common(builder, XG_FACTOR_PARALLEL, i);
}

static void add_batches(rule_builder *builder, int batch_rank) {
  for (int i = 0; i < shape_of(builder, 0)->rank; i++)
    add_common(builder, i < batch_rank ? XG_FACTOR_PARALLEL : XG_FACTOR_WHOLE, i);
}

static void fft(rule_builder *builder) {
  add_batches(builder, shape_of(builder, 0)->rank - builder->instruction->dimensions.count);
}

static void cholesky(rule_builder *builder) {
  add_batches(builder, shape_of(builder, 0)->rank - 2);
}

static void triangular_solve(rule_builder *builder) {
  int rows = shape_of(builder, 0)->rank - 2;
  int independent = rows + builder->instruction->attributes.triangular.left_side;
  for (int i = 0; i < rows; i++) add_common(builder, XG_FACTOR_PARALLEL, i);
  add_passing(builder, 1, independent, independent);
}

static void top_k(rule_builder *builder) {
  int last = shape_of(builder, 0)->rank - 1;
  for (int i = 0; i < last; i++) add_common(builder, XG_FACTOR_PARALLEL, i);
  xg_factor *candidates = add_factor(builder, XG_FACTOR_REDUCED, size_of(builder, 0, last));
  candidates->must_divide = true;
  candidates->least_tile = size_of(builder, builder->result, last);
  use(builder, 0, last);
}

// ---- Operations that rearrange dimensions

static void broadcast(rule_builder *builder) {
  xg_list sources = builder->instruction->dimensions;
  for (int i = 0; i < shape_of(builder, 1)->rank; i++) {
    int source = xg_list_find(sources, i);
    add_factor(builder, XG_FACTOR_PARALLEL, size_of(builder, 1, i));
    use(builder, 1, i);
    if (source >= 0 && size_of(builder, 0, source) == size_of(builder, 1, i))
      use(builder, 0, source);
  }
}

static void transpose(rule_builder *builder) {
  xg_list sources = builder->instruction->dimensions;
  for (int i = 0; i < sources.count; i++) add_passing(builder, 0, sources.items[i], i);
}

// One side of a reshape, read from its major end.
typedef struct {
  const xg_shape *shape;
  int dimension;
  int64_t left;  // Of that dimension.
} reshape_cursor;

static bool advance(reshape_cursor *cursor) {
  while (cursor->left == 1 && cursor->dimension + 1 < cursor->shape->rank)
    cursor->left = cursor->shape->dimensions[++cursor->dimension];
  return cursor->left > 1;
}

// Passes over sizes that have nothing in common, up to where both sides end a dimension.
static void skip_unrelated(reshape_cursor *from, reshape_cursor *to) {
  while (from->left != to->left) {
    reshape_cursor *behind = from->left < to->left ? from : to;
    behind->left *= behind->shape->dimensions[++behind->dimension];
  }
  from->left = to->left = 1;
}

static void reshape(rule_builder *builder) {
  reshape_cursor from = {shape_of(builder, 0), -1, 1}, to = {shape_of(builder, 1), -1, 1};
  while (advance(&from) && advance(&to)) {
    int64_t size = xg_gcd(from.left, to.left);
    if (size == 1) {
      skip_unrelated(&from, &to);
      continue;
    }
    xg_factor *factor = add_pair(builder, XG_FACTOR_PARALLEL, 0, from.dimension, 1, to.dimension);
    factor->must_divide = size != factor->size || size != size_of(builder, 0, from.dimension);
    factor->size = size;
    from.left /= size;
    to.left /= size;
    if (from.left > 1 && to.left > 1) skip_unrelated(&from, &to);
  }
}

// ---- Operations that shift positions

static void add_maybe_shifted(rule_builder *builder, int dimension, bool is_shifted) {
  add_common(builder, is_shifted ? XG_FACTOR_SHIFTED : XG_FACTOR_PARALLEL, dimension);
}

static void shift_along_dimensions(rule_builder *builder) {
  for (int i = 0; i < shape_of(builder, 0)->rank; i++)
    add_maybe_shifted(builder, i, xg_list_contains(builder->instruction->dimensions, i));
}

// Each device contributes what it holds of the slice, and zeros for the rest.
static void add_searched(rule_builder *builder, int dimension) {
  if (!has_zero(shape_of(builder, 0)->type)) return;
  add_factor(builder, XG_FACTOR_REDUCED, size_of(builder, 0, dimension));
  use(builder, 0, dimension);
}

static void slice(rule_builder *builder) {
  for (int i = 0; i < shape_of(builder, 0)->rank; i++) {
    bool is_cut = size_of(builder, 0, i) != size_of(builder, 1, i);
    if (is_cut && size_of(builder, 1, i) == 1)
      add_searched(builder, i);
    else if (builder->instruction->attributes.slice[i].stride <= INT32_MAX)
      add_maybe_shifted(builder, i, is_cut);
  }
}

// With holes between the input's elements, all devices must meet them in the same phase.
static int64_t phase_period(int64_t step, int64_t dilation) {
  return dilation / xg_gcd(step, dilation);
}

// Positions in halos are worked out in 64 bits, which such a window could overflow.
static bool is_extreme(const xg_window_dimension *window) {
  return window->stride > INT32_MAX || window->window_dilation > INT32_MAX ||
         window->base_dilation > INT32_MAX;
}

static void pad(rule_builder *builder) {
  for (int i = 0; i < shape_of(builder, 0)->rank; i++) {
    xg_padding_dimension padding = builder->instruction->attributes.padding[i];
    add_maybe_shifted(builder, i, padding.low || padding.high || padding.interior);
    builder->rule.factors.items[i].tile_multiple = padding.interior + 1;
  }
}

bool xg_is_trivial_window(const xg_window_dimension *window) {
  return window->size == 1 && window->stride == 1 && window->base_dilation == 1 &&
         !window->padding_low && !window->padding_high;
}

bool xg_is_cumulative_window(const xg_window_dimension *window, int64_t size) {
  return size > 1 && window->size == size && window->stride == 1 && window->base_dilation == 1 &&
         window->window_dilation == 1 && window->padding_low + window->padding_high == size - 1 &&
         (!window->padding_low || !window->padding_high);
}

// XLA asks that a reduction's initial value be an identity. Where we can see that it is not, the
// value is still counted only once.
static bool starts_from_identity(const xg_instruction *reduction) {
  return xg_combiner_opcode(reduction->called[0]) == XG_OPCODE_COUNT ||
         xg_has_idempotent_start(reduction);
}

static void reduce_window(rule_builder *builder) {
  const xg_window_dimension *windows = builder->instruction->attributes.window;
  int rank = shape_of(builder, 0)->rank, moving = 0;
  for (int i = 0; i < rank; i++) moving += !xg_is_trivial_window(&windows[i]);
  for (int i = 0; i < rank; i++) {
    const xg_window_dimension *window = &windows[i];
    add_maybe_shifted(builder, i, !xg_is_trivial_window(window));
    xg_factor *factor = &builder->rule.factors.items[i];
    factor->tile_multiple = phase_period(window->stride, window->base_dilation);
    bool pads = window->padding_low > 0 || window->padding_high > 0 || window->base_dilation > 1;
    if (is_extreme(window) || (pads && !starts_from_identity(builder->instruction)) ||
        (moving > 1 && xg_is_cumulative_window(window, size_of(builder, 0, i))))
      factor->kind = XG_FACTOR_WHOLE;
  }
}

// ---- Reductions and products

static void reduce(rule_builder *builder) {
  const xg_instruction *instruction = builder->instruction;
  xg_opcode combiner = xg_combiner_opcode(instruction->called[0]);
  bool can_split = starts_from_identity(instruction) || combiner == XG_OPCODE_ADD ||
                   combiner == XG_OPCODE_MULTIPLY || combiner == XG_OPCODE_XOR;
  for (int i = 0, kept = 0; i < shape_of(builder, 0)->rank; i++) {
    bool is_reduced = xg_list_contains(instruction->dimensions, i);
    if (is_reduced && !(can_split && has_zero(shape_of(builder, 0)->type))) continue;
    add_factor(builder, is_reduced ? XG_FACTOR_REDUCED : XG_FACTOR_PARALLEL,
               size_of(builder, 0, i));
    use_in_each(builder, 0, builder->result, i);
    if (!is_reduced) use_in_each(builder, builder->result, builder->rule.array_count, kept++);
  }
}

// Floats narrower than 16 bits would round each term of a sum too coarsely.
static bool can_hold_terms(xg_type type) { return xg_is_integer(type) || xg_type_bits(type) >= 16; }

static bool can_sum_products(const rule_builder *builder) {
  return has_zero(shape_of(builder, 0)->type) && has_zero(shape_of(builder, 1)->type) &&
         can_hold_terms(shape_of(builder, builder->result)->type);
}

static void add_contraction(rule_builder *builder, int64_t left, int64_t right) {
  if (can_sum_products(builder)) add_pair(builder, XG_FACTOR_REDUCED, 0, left, 1, right);
}

// Returns the result's next dimension. Those in `whole` get no factor.
static int add_free_dimensions(rule_builder *builder, int operand, xg_list taken, xg_list whole,
                               int next) {
  for (int i = 0; i < shape_of(builder, operand)->rank; i++) {
    if (xg_list_contains(taken, i)) continue;
    if (!xg_list_contains(whole, i)) add_passing(builder, operand, i, next);
    next++;
  }
  return next;
}

// The result's dimensions from `first` on are the batches, and then each operand's free ones.
static void add_product(rule_builder *builder, const xg_ragged_dot_attributes *numbers, int first) {
  const xg_dot_attributes *dot = &numbers->dot;
  for (int i = 0; i < dot->lhs_batch.count; i++) {
    add_passing(builder, 0, dot->lhs_batch.items[i], first + i);
    use(builder, 1, dot->rhs_batch.items[i]);
  }
  for (int i = 0; i < dot->lhs_contracting.count; i++)
    if (!xg_list_contains(numbers->lhs_ragged, dot->lhs_contracting.items[i]))
      add_contraction(builder, dot->lhs_contracting.items[i], dot->rhs_contracting.items[i]);
  xg_arena *arena = builder->arena;
  xg_list left = xg_list_concatenate(arena, dot->lhs_batch, dot->lhs_contracting);
  xg_list right = xg_list_concatenate(arena, dot->rhs_batch, dot->rhs_contracting);
  int next =
      add_free_dimensions(builder, 0, left, numbers->lhs_ragged, first + dot->lhs_batch.count);
  add_free_dimensions(builder, 1, xg_list_concatenate(arena, right, numbers->rhs_group),
                      XG_EMPTY_LIST, next);
}

static void dot(rule_builder *builder) {
  add_product(builder, &(xg_ragged_dot_attributes){.dot = *builder->instruction->attributes.dot},
              0);
}

// Only where one list of group sizes serves the whole product. If it is the contraction that is
// ragged, the result begins with a dimension of groups.
static void ragged_dot(rule_builder *builder) {
  const xg_ragged_dot_attributes *numbers = builder->instruction->attributes.ragged_dot;
  if (numbers->dot.lhs_batch.count || shape_of(builder, 2)->rank != 1) return;
  add_product(builder, numbers,
              xg_list_contains(numbers->dot.lhs_contracting, numbers->lhs_ragged.items[0]));
}

bool xg_cuts_kernel(const xg_instruction *convolution, int spatial) {
  const xg_convolution_attributes *numbers = convolution->attributes.convolution;
  return numbers->window[spatial].size >
         convolution->shape->dimensions[numbers->output_spatial.items[spatial]];
}

static void add_spatial(rule_builder *builder, int spatial) {
  const xg_convolution_attributes *numbers = builder->instruction->attributes.convolution;
  const xg_window_dimension *window = &numbers->window[spatial];
  int64_t input = numbers->input_spatial.items[spatial];
  if (is_extreme(window)) return;
  if (!xg_cuts_kernel(builder->instruction, spatial)) {
    add_pair(builder, xg_is_trivial_window(window) ? XG_FACTOR_PARALLEL : XG_FACTOR_SHIFTED, 0,
             input, 2, numbers->output_spatial.items[spatial])
        ->tile_multiple = phase_period(window->stride, window->base_dilation);
  } else if (!window->reversed && can_sum_products(builder)) {
    add_pair(builder, XG_FACTOR_REDUCED, 0, input, 1, numbers->kernel_spatial.items[spatial])
        ->tile_multiple = phase_period(window->window_dilation, window->base_dilation);
  }
}

// With groups, features are cut only between groups.
static void convolution(rule_builder *builder) {
  const xg_convolution_attributes *numbers = builder->instruction->attributes.convolution;
  bool groups_batch = numbers->batch_group_count > 1;
  bool groups_features = numbers->feature_group_count > 1;
  if (!has_zero(shape_of(builder, 0)->type) || (groups_batch && groups_features)) return;
  if (!groups_batch) add_passing(builder, 0, numbers->input_batch, numbers->output_batch);
  if (!groups_features)
    add_contraction(builder, numbers->input_feature, numbers->kernel_input_feature);
  xg_factor *features = add_pair(builder, XG_FACTOR_PARALLEL, 1, numbers->kernel_output_feature, 2,
                                 numbers->output_feature);
  if (groups_batch || groups_features) {
    features->size = numbers->batch_group_count * numbers->feature_group_count;
    features->must_divide = true;
    use(builder, 0, groups_batch ? numbers->input_batch : numbers->input_feature);
  }
  for (int i = 0; i < numbers->input_spatial.count; i++) add_spatial(builder, i);
}

// ---- Operations that take positions from data

static void dynamic_slice(rule_builder *builder) {
  for (int i = 0; i < shape_of(builder, 0)->rank; i++) {
    if (size_of(builder, 0, i) == size_of(builder, builder->result, i))
      add_passing(builder, 0, i, i);
    else
      add_searched(builder, i);
  }
}

bool xg_places_update(const xg_instruction *update, int dimension) {
  int64_t size = update->operands[1]->shape->dimensions[dimension];
  return size > 1 && size < update->shape->dimensions[dimension] &&
         xg_match_integer(update->operands[2 + dimension], &(int64_t){0});
}

static void dynamic_update_slice(rule_builder *builder) {
  for (int i = 0; i < shape_of(builder, 0)->rank; i++) {
    if (size_of(builder, 0, i) == size_of(builder, 1, i))
      add_common(builder, XG_FACTOR_PARALLEL, i);
    else if (xg_places_update(builder->instruction, i))
      add_common(builder, XG_FACTOR_SHIFTED, i);
    else
      add_pair(builder, XG_FACTOR_SHIFTED, 0, i, builder->result, i);
  }
}

// The dimension of the slices that an operand's dimension is, or -1 if they have none for it.
static int64_t window_dimension(const xg_indexed_attributes *numbers, int dimension) {
  int position = 0;
  for (int i = 0; i <= dimension; i++) {
    bool is_absent = xg_list_contains(numbers->collapsed_dimensions, i) ||
                     xg_list_contains(numbers->operand_batching, i);
    if (i == dimension && is_absent) return -1;
    position += !is_absent;
  }
  return numbers->window_dimensions.items[position - 1];
}

// The dimension of the slices that one of the indices' is.
static int64_t batch_dimension(const rule_builder *builder, int slices, int dimension) {
  const xg_indexed_attributes *numbers = builder->instruction->attributes.indexed;
  xg_list batches = xg_list_complement(builder->arena, numbers->window_dimensions,
                                       shape_of(builder, slices)->rank);
  return batches.items[dimension - (dimension > numbers->index_vector_dimension)];
}

static void gather(rule_builder *builder) {
  const xg_indexed_attributes *numbers = builder->instruction->attributes.indexed;
  for (int i = 0; i < shape_of(builder, 1)->rank; i++) {
    if (i == numbers->index_vector_dimension) continue;
    add_passing(builder, 1, i, batch_dimension(builder, 2, i));
    int batching = xg_list_find(numbers->indices_batching, i);
    if (batching >= 0) use(builder, 0, numbers->operand_batching.items[batching]);
  }
  for (int i = 0; i < shape_of(builder, 0)->rank; i++) {
    int64_t window = window_dimension(numbers, i), size = numbers->slice_sizes.items[i];
    if (window >= 0 && size == size_of(builder, 0, i))
      add_passing(builder, 0, i, window);
    else if (size == 1 && xg_list_contains(numbers->index_map, i))
      add_searched(builder, i);
  }
}

static void use_in_targets(rule_builder *builder, int count, int64_t dimension) {
  use_in_each(builder, 0, count, dimension);
  use_in_each(builder, builder->result, builder->rule.array_count, dimension);
}

static bool is_idempotent(xg_opcode combiner) {
  return combiner == XG_OPCODE_MAXIMUM || combiner == XG_OPCODE_MINIMUM ||
         combiner == XG_OPCODE_AND || combiner == XG_OPCODE_OR;
}

// Updates can be dealt among devices if they are added, or if it does no harm that each device
// also combines the operand in. Only sums mask their padding.
static void scatter(rule_builder *builder) {
  const xg_indexed_attributes *numbers = builder->instruction->attributes.indexed;
  int count = builder->result / 2, updates = count + 1;
  xg_opcode combiner = xg_combiner_opcode(builder->instruction->called[0]);
  bool adds = combiner == XG_OPCODE_ADD && can_hold_terms(shape_of(builder, 0)->type);
  for (int i = 0; i < shape_of(builder, count)->rank; i++) {
    int batching = xg_list_find(numbers->indices_batching, i);
    if (i == numbers->index_vector_dimension || (batching < 0 && !adds && !is_idempotent(combiner)))
      continue;
    add_factor(builder, batching < 0 ? XG_FACTOR_REDUCED : XG_FACTOR_PARALLEL,
               size_of(builder, count, i))
        ->must_divide = batching < 0 && !adds;
    use(builder, count, i);
    use_in_each(builder, updates, builder->result, batch_dimension(builder, updates, i));
    if (batching >= 0) use_in_targets(builder, count, numbers->operand_batching.items[batching]);
  }
  for (int i = 0; i < shape_of(builder, 0)->rank; i++) {
    if (xg_list_contains(numbers->operand_batching, i)) continue;
    int64_t window = window_dimension(numbers, i), size = size_of(builder, 0, i);
    int64_t extent = window < 0 ? 1 : size_of(builder, updates, window);
    bool is_full = window >= 0 && extent == size;
    bool is_indexed = extent == 1 && xg_list_contains(numbers->index_map, i);
    add_factor(builder,
               is_full      ? XG_FACTOR_PARALLEL
               : is_indexed ? XG_FACTOR_SHIFTED
                            : XG_FACTOR_WHOLE,
               size);
    use_in_targets(builder, count, i);
    if (is_full) use_in_each(builder, updates, builder->result, window);
  }
}

// ---- Custom calls

// Outside, each dimension is the factor that is manual inside, and then the one that is left.
static void manual_edge(rule_builder *builder) {
  xg_manual_edge edge = xg_manual_edge_of(builder->mesh, builder->instruction);
  int outer = edge.enters ? 0 : 1, inner = 1 - outer;
  builder->rule.manual = edge.inner.manual;
  for (int i = 0; i < shape_of(builder, outer)->rank; i++) {
    xg_mesh_axes manual = xg_get_axes(&edge.becoming_manual, i);
    if (manual.count) {
      xg_put_axes(&builder->rule.fixed, builder->rule.factors.count, manual);
      add_factor(builder, XG_FACTOR_PARALLEL, xg_axes_size(builder->mesh, manual))->must_divide =
          true;
      use(builder, outer, i);
    }
    add_pair(builder, XG_FACTOR_PARALLEL, outer, i, inner, i)->must_divide = manual.count > 0;
  }
}

// All but the last two dimensions of the largest array count matrices, if every array has them.
// Pivots have only one of their own.
static void batched_solver(rule_builder *builder) {
  int largest = 0;
  for (int i = 0; i < builder->rule.array_count; i++)
    if (shape_of(builder, i)->rank > shape_of(builder, largest)->rank) largest = i;
  bool has_vectors = strstr(builder->instruction->attributes.custom_call->target, "pivots");
  xg_list batches = {shape_of(builder, largest)->rank - (has_vectors ? 1 : 2),
                     shape_of(builder, largest)->dimensions};
  for (int i = 0; i < builder->rule.array_count; i++) {
    const xg_shape *shape = shape_of(builder, i);
    if (batches.count <= 0 || shape->rank < batches.count ||
        !xg_list_equal(batches, (xg_list){batches.count, shape->dimensions}))
      return;
  }
  for (int i = 0; i < batches.count; i++) add_common(builder, XG_FACTOR_PARALLEL, i);
}

static void custom_call(rule_builder *builder) {
  if (xg_is_constraint(builder->instruction)) elementwise(builder);
  if (xg_is_manual_edge(builder->instruction)) manual_edge(builder);
  if (xg_is_batched_solver(builder->instruction)) batched_solver(builder);
}

static void (*const rules[XG_OPCODE_COUNT])(rule_builder *builder) = {
    [XG_OPCODE_ALL_GATHER] = collective,
    [XG_OPCODE_ALL_REDUCE] = collective,
    [XG_OPCODE_ALL_TO_ALL] = collective,
    [XG_OPCODE_BITCAST_CONVERT] = elementwise,
    [XG_OPCODE_BROADCAST] = broadcast,
    [XG_OPCODE_CHOLESKY] = cholesky,
    [XG_OPCODE_COLLECTIVE_BROADCAST] = elementwise,
    [XG_OPCODE_COLLECTIVE_PERMUTE] = elementwise,
    [XG_OPCODE_CONCATENATE] = shift_along_dimensions,
    [XG_OPCODE_CONVOLUTION] = convolution,
    [XG_OPCODE_CUSTOM_CALL] = custom_call,
    [XG_OPCODE_DOT] = dot,
    [XG_OPCODE_DYNAMIC_SLICE] = dynamic_slice,
    [XG_OPCODE_DYNAMIC_UPDATE_SLICE] = dynamic_update_slice,
    [XG_OPCODE_FFT] = fft,
    [XG_OPCODE_GATHER] = gather,
    [XG_OPCODE_IOTA] = elementwise,
    [XG_OPCODE_PAD] = pad,
    [XG_OPCODE_RAGGED_DOT] = ragged_dot,
    [XG_OPCODE_REDUCE] = reduce,
    [XG_OPCODE_REDUCE_SCATTER] = collective,
    [XG_OPCODE_REDUCE_WINDOW] = reduce_window,
    [XG_OPCODE_RESHAPE] = reshape,
    [XG_OPCODE_REVERSE] = shift_along_dimensions,
    [XG_OPCODE_SCATTER] = scatter,
    [XG_OPCODE_SLICE] = slice,
    [XG_OPCODE_SORT] = along_dimensions,
    [XG_OPCODE_TOPK] = top_k,
    [XG_OPCODE_TRANSPOSE] = transpose,
    [XG_OPCODE_TRIANGULAR_SOLVE] = triangular_solve,
};

static rule_builder begin_rule(xg_arena *arena, int operand_count, int result_count) {
  int count = operand_count + result_count;
  xg_sharding_rule rule = {.operand_count = operand_count, .array_count = count};
  rule.shapes = XG_NEW_ARRAY(arena, const xg_shape *, count);
  rule.uses = XG_NEW_ARRAY(arena, xg_factor_use_vector, count);
  return (rule_builder){.arena = arena, .rule = rule, .result = operand_count};
}

xg_sharding_rule xg_sharding_rule_of(xg_arena *arena, const xg_mesh *mesh,
                                     const xg_instruction *instruction) {
  int count = instruction->operand_count;
  rule_builder builder = begin_rule(arena, count, xg_result_count(instruction->shape));
  builder.mesh = mesh;
  builder.instruction = instruction;
  bool has_empty_array = builder.rule.array_count == count;
  for (int i = 0; i < builder.rule.array_count; i++) {
    builder.rule.shapes[i] = i < count ? instruction->operands[i]->shape
                                       : xg_result_shape(instruction->shape, i - count);
    has_empty_array |= xg_is_empty_array(builder.rule.shapes[i]);
  }
  if (has_empty_array) return builder.rule;
  if (xg_has_trait(instruction->opcode, XG_ELEMENTWISE)) elementwise(&builder);
  if (rules[instruction->opcode]) rules[instruction->opcode](&builder);
  return builder.rule;
}

xg_sharding_rule xg_identity_rule(xg_arena *arena, const xg_shape *shape) {
  rule_builder builder = begin_rule(arena, 1, 1);
  builder.rule.shapes[0] = builder.rule.shapes[1] = shape;
  elementwise(&builder);
  return builder.rule;
}
