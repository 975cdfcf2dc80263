// A scan's body sees one slice of each input, and its outputs are stacked along the same dimension.
#include "core/verifier/rules.h"

static const xg_shape *slice_of(xg_arena *arena, const xg_shape *stack, int64_t dimension) {
  xg_list kept = xg_list_complement(arena, XG_LIST(dimension), stack->rank);
  return xg_array_shape(arena, stack->type, xg_list_gather(arena, stack->dimensions, kept));
}

static const xg_shape *stack_of(xg_arena *arena, const xg_shape *slice, int dimension,
                                int64_t length) {
  int64_t sizes[XG_MAX_RANK + 1];
  for (int i = 0; i <= slice->rank; i++)
    sizes[i] = i == dimension ? length : slice->dimensions[i - (i > dimension)];
  return xg_array_shape(arena, slice->type, (xg_list){slice->rank + 1, sizes});
}

// That of the first input, or without inputs, of the first declared output.
static xg_status find_length(const xg_check *check, int input_count, int64_t *out_length) {
  const xg_shape *model = input_count > 0 ? xg_operand_shape(check, 0) : NULL;
  if (!model && check->shape &&
      xg_result_count(check->shape) > check->instruction->attributes.scan.carry_count)
    model = xg_result_shape(check->shape, 0);
  XG_REQUIRE(model, "it needs an input or an output to give its length");
  XG_TRY(xg_require_one_dimension(check, model->rank));
  *out_length = model->dimensions[check->instruction->dimensions.items[0]];
  return XG_OK;
}

static xg_status check_parameters(const xg_check *check, int input_count, int64_t length) {
  const xg_instruction *scan = check->instruction;
  const xg_computation *body = scan->called[0];
  int64_t dimension = scan->dimensions.items[0];
  XG_REQUIRE(body->parameters.count == scan->operand_count,
             "the computation '%.100s' must take %d parameters, but takes %d", body->name,
             scan->operand_count, body->parameters.count);
  for (int i = 0; i < scan->operand_count; i++) {
    const xg_shape *given = xg_operand_shape(check, i), *taken = body->parameters.items[i]->shape;
    if (i < input_count) {
      XG_REQUIRE(dimension < given->rank && given->dimensions[dimension] == length,
                 "input %d must have %" PRId64 " elements along dimension %" PRId64 ", but is %s",
                 i, length, dimension, xg_describe_shape(check, given));
      given = slice_of(check->arena, given, dimension);
    }
    XG_REQUIRE(xg_shape_equal(taken, given), "parameter %d of '%.100s' is %s, but is given %s", i,
               body->name, xg_describe_shape(check, taken), xg_describe_shape(check, given));
  }
  return XG_OK;
}

static xg_status check_results(xg_check *check, int64_t length) {
  const xg_instruction *scan = check->instruction;
  const xg_shape *step = scan->called[0]->root->shape;
  int count = xg_result_count(step), output_count = count - scan->attributes.scan.carry_count;
  int dimension = (int)scan->dimensions.items[0];
  XG_REQUIRE(output_count >= 0, "its computation must give each carry, after any outputs");
  const xg_shape **results = XG_NEW_ARRAY(check->arena, const xg_shape *, count);
  for (int i = 0; i < output_count; i++) {
    const xg_shape *slice = xg_result_shape(step, i);
    XG_REQUIRE(xg_is_array(slice) && dimension <= slice->rank,
               "output %d of its computation is %s, which cannot be stacked along dimension %d", i,
               xg_describe_shape(check, slice), dimension);
    results[i] = stack_of(check->arena, slice, dimension, length);
  }
  for (int i = output_count; i < count; i++) {
    results[i] = xg_operand_shape(check, scan->operand_count - count + i);
    XG_REQUIRE(xg_shape_equal(results[i], xg_result_shape(step, i)),
               "carry %d starts as %s, but its computation gives %s", i - output_count,
               xg_describe_shape(check, results[i]),
               xg_describe_shape(check, xg_result_shape(step, i)));
  }
  bool is_bare = count == 1 && !xg_is_tuple(check->shape ? check->shape : step);
  return xg_expect_shape(check,
                         is_bare ? results[0] : xg_tuple_shape(check->arena, count, results));
}

xg_status xg_check_scan(xg_check *check) {
  int carry_count = check->instruction->attributes.scan.carry_count;
  int operand_count = check->instruction->operand_count;
  XG_TRY(xg_require_arrays(check));
  XG_REQUIRE(carry_count >= 0 && carry_count <= operand_count,
             "num_carries is %d, but it has %d operands", carry_count, operand_count);
  int64_t length = 0;
  XG_TRY(find_length(check, operand_count - carry_count, &length));
  XG_TRY(check_parameters(check, operand_count - carry_count, length));
  return check_results(check, length);
}
