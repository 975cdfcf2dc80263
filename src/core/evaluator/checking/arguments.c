// Random arrays that meet a demand. Each argument has a generator of its own, so its values do not
// depend on the sizes of the others.
#include <math.h>
#include <string.h>

#include "core/base/map.h"
#include "core/base/random.h"
#include "core/evaluator/checking/checking.h"
#include "core/evaluator/checking/demands.h"
#include "core/evaluator/view.h"
#include "core/literal/element.h"

// Integers are small by default, since they may be trip counts, shifts, exponents or labels.
enum { SCALAR_LIMIT = 8, INTEGER_LIMIT = 32 };
// Drawing a model's weights one by one takes many seconds, so floats repeat after this many. It is
// prime, so that no two rows of an array start alike.
enum { FLOAT_PERIOD = 1048573 };

static double random_real(xg_random *random, xg_type type, const xg_demand *demand) {
  double fraction = xg_random_fraction(random);
  if (demand->kind == XG_DEMAND_POSITIVE || type == XG_F8E8M0FNU) return 0.25 + fraction;
  bool shrinks = demand->kind == XG_DEMAND_WEIGHTS && demand->terms > 3 && xg_type_bits(type) > 8;
  return (2 * fraction - 1) * (shrinks ? sqrt(3 / (double)demand->terms) : 1);
}

static int64_t random_integer(xg_random *random, const xg_shape *shape, const xg_demand *demand) {
  if (shape->type == XG_PRED) return xg_random_below(random, 2);
  if (demand->kind == XG_DEMAND_KEYS && xg_random_below(random, 4))
    return (int64_t)xg_random_bits(random);
  if (shape->rank == 0) return 1 + xg_random_below(random, SCALAR_LIMIT - 1);
  int64_t value = xg_random_below(random, INTEGER_LIMIT);
  if (demand->kind == XG_DEMAND_POSITIVE) return value + 1;
  return xg_is_signed(shape->type) ? value - INTEGER_LIMIT / 2 : value;
}

static void fill_elements(xg_random *random, const xg_literal *array, const xg_demand *demand) {
  xg_type type = array->shape->type;
  bool is_inexact = xg_is_inexact(type);
  int64_t count = xg_element_count(array->shape), width = xg_type_bytes(type);
  int64_t drawn = is_inexact ? xg_min(count, FLOAT_PERIOD) : count;
  for (int64_t i = 0; i < drawn; i++) {
    xg_element element = is_inexact
                             ? xg_real_element(random_real(random, type, demand))
                             : xg_integer_element(random_integer(random, array->shape, demand));
    if (xg_is_complex(type)) element.imaginary = random_real(random, type, demand);
    xg_element_store(array, i, element);
  }
  for (int64_t i = drawn; i < count; i += drawn)
    memcpy((char *)array->data + i * width, array->data,
           (size_t)(xg_min(drawn, count - i) * width));
}

// Either triangle of such a matrix is well conditioned, and stands for a positive definite one.
static void make_diagonal_dominant(xg_random *random, const xg_literal *array) {
  int64_t size = array->shape->dimensions[array->shape->rank - 1];
  for (int64_t i = 0, count = xg_element_count(array->shape); i < count; i++) {
    xg_element element = xg_element_load(array, i);
    element.real /= 2 * (double)size;
    element.imaginary /= 2 * (double)size;
    if (i / size % size == i % size) element = xg_real_element(1 + xg_random_fraction(random));
    xg_element_store(array, i, element);
  }
}

static int compare_numbers(const void *left, const void *right) {
  int64_t x = *(const int64_t *)left, y = *(const int64_t *)right;
  return (x > y) - (x < y);
}

// Unique numbers come one from each of `count` strata. Where there are too few, the surplus lies
// out of range, which still keeps the promise.
static void draw_numbers(xg_random *random, const xg_demand *demand, int64_t limit,
                         int64_t *numbers, int64_t count) {
  int64_t stratum = xg_max(1, limit / count);
  for (int64_t i = 0; i < count; i++) {
    numbers[i] = demand->unique ? i * stratum + xg_random_below(random, stratum)
                                : xg_random_below(random, limit);
    if (!demand->unique || demand->sorted) continue;
    int64_t other = xg_random_below(random, i + 1), moved = numbers[other];
    numbers[other] = numbers[i];
    numbers[i] = moved;
  }
  if (demand->sorted) qsort(numbers, (size_t)count, sizeof *numbers, compare_numbers);
}

static int64_t choices_of(xg_type type, const xg_demand *demand, int component) {
  int value_bits = (int)xg_min(xg_type_bits(type) - xg_is_signed(type), 62);
  int64_t storable = (((int64_t)1 << value_bits) - 1) / demand->steps.items[component] + 1;
  return xg_clamp(demand->choices.items[component], 1, storable);
}

// Each index vector is drawn as one number, whose digits are its components.
static xg_status fill_indices(xg_arena *scratch, xg_random *random, const xg_literal *array,
                              const xg_demand *demand) {
  xg_type type = array->shape->type;
  int components = demand->choices.count;
  int64_t vectors = xg_element_count(array->shape) / components, limit = 1, *numbers;
  int64_t run = vectors / demand->groups, stride = demand->component_stride;
  XG_TRY(xg_allocate_items(scratch, vectors, sizeof *numbers, (void *)&numbers));
  for (int k = 0; k < components; k++) limit *= choices_of(type, demand, k);
  for (int64_t first = 0; first < vectors; first += run)
    draw_numbers(random, demand, limit, numbers + first, run);
  for (int64_t i = 0; i < vectors; i++) {
    for (int k = components - 1; k >= 0; k--) {
      int64_t digit = k ? numbers[i] % choices_of(type, demand, k) : numbers[i];
      xg_literal_set_integer(array, (i / stride * components + k) * stride + i % stride,
                             digit * demand->steps.items[k]);
      numbers[i] /= choices_of(type, demand, k);
    }
  }
  return XG_OK;
}

static xg_status fill(xg_arena *scratch, xg_random *random, const xg_literal *array,
                      const xg_demand *demand) {
  const xg_shape *shape = array->shape;
  if (xg_element_count(shape) == 0) return XG_OK;
  if (demand->kind == XG_DEMAND_INDICES && shape->type != XG_PRED)
    return fill_indices(scratch, random, array, demand);
  fill_elements(random, array, demand);
  if (demand->kind == XG_DEMAND_DOMINANT_DIAGONAL && shape->rank >= 2 && xg_is_inexact(shape->type))
    make_diagonal_dominant(random, array);
  return XG_OK;
}

xg_status xg_random_arguments_within(xg_arena *arena, const xg_computation *computation,
                                     uint64_t seed, int64_t budget,
                                     xg_literal_vector *out_arguments) {
  enum { SMALL_BYTES = 64 << 10 };
  xg_shape_vector shapes = xg_argument_shapes(arena, computation);
  const xg_demand *demands = xg_find_demands(arena, computation);
  for (int i = 0; i < shapes.count; i++) {
    xg_literal argument = {.shape = shapes.items[i]};
    int64_t bytes = xg_shape_bytes(argument.shape);
    if (bytes > SMALL_BYTES && demands[i].kind != XG_DEMAND_INDICES) {
      if (bytes > budget) {
        XG_PUSH(arena, out_arguments, argument);
        continue;
      }
      budget -= bytes;
    }
    XG_TRY(xg_literal_allocate(arena, shapes.items[i], &argument));
    xg_random random = {xg_hash_combine(xg_hash_combine(0, seed), (uint64_t)i)};
    xg_arena scratch = {0};
    xg_status status = fill(&scratch, &random, &argument, &demands[i]);
    xg_arena_release(&scratch);
    XG_TRY(status);
    XG_PUSH(arena, out_arguments, argument);
  }
  return XG_OK;
}

xg_status xg_random_arguments(xg_arena *arena, const xg_computation *computation, uint64_t seed,
                              xg_literal_vector *out_arguments) {
  return xg_random_arguments_within(arena, computation, seed, INT64_MAX, out_arguments);
}
