// Operations that pass values on whole: tuples, control flow and calls.
#include "core/verifier/rules.h"

xg_status xg_check_parameter(xg_check *check) {
  XG_REQUIRE(check->shape, "it needs a shape before its opcode");
  return XG_OK;
}

xg_status xg_check_constant(xg_check *check) {
  XG_TRY(xg_require_declared_array(check, XG_ELEMENTS));
  XG_REQUIRE(check->instruction->attributes.literal, "it has no values");
  return xg_expect_shape(check, check->instruction->attributes.literal->shape);
}

xg_status xg_check_identity(xg_check *check) {
  return xg_expect_shape(check, xg_operand_shape(check, 0));
}

static const xg_shape *tuple_of_operands(const xg_check *check) {
  int count = check->instruction->operand_count;
  const xg_shape **elements = XG_NEW_ARRAY(check->arena, const xg_shape *, count);
  for (int i = 0; i < count; i++) elements[i] = xg_operand_shape(check, i);
  return xg_tuple_shape(check->arena, count, elements);
}

xg_status xg_check_tuple(xg_check *check) {
  // Inferring tuples of tuples would let a short text double a shape on every line.
  for (int i = 0; !check->shape && i < check->instruction->operand_count; i++)
    XG_REQUIRE(!xg_is_tuple(xg_operand_shape(check, i)), "it needs a shape before its opcode");
  return xg_expect_shape(check, tuple_of_operands(check));
}

xg_status xg_check_get_tuple_element(xg_check *check) {
  const xg_shape *tuple = xg_operand_shape(check, 0);
  int64_t index = check->instruction->attributes.number;
  XG_REQUIRE(xg_is_tuple(tuple), "its operand must be a tuple, but is %s",
             xg_describe_shape(check, tuple));
  XG_REQUIRE(index >= 0 && index < tuple->tuple_count,
             "index %" PRId64 " is out of range for a tuple of %d", index, tuple->tuple_count);
  return xg_expect_shape(check, tuple->tuple[index]);
}

// Passes `count` operands, from `first` on, to a computation.
static xg_status check_arguments(const xg_check *check, const xg_computation *callee, int first,
                                 int count) {
  XG_REQUIRE(callee->parameters.count == count,
             "the computation '%.100s' takes %d parameters, but is given %d", callee->name,
             callee->parameters.count, count);
  for (int i = 0; i < count; i++) {
    const xg_shape *taken = callee->parameters.items[i]->shape,
                   *given = xg_operand_shape(check, first + i);
    XG_REQUIRE(xg_shape_equal(taken, given), "parameter %d of '%.100s' is %s, but is given %s", i,
               callee->name, xg_describe_shape(check, taken), xg_describe_shape(check, given));
  }
  return XG_OK;
}

static xg_status require_result(const xg_check *check, const xg_computation *callee,
                                const xg_shape *shape) {
  XG_REQUIRE(xg_shape_equal(callee->root->shape, shape),
             "the computation '%.100s' must give %s, but gives %s", callee->name,
             xg_describe_shape(check, shape), xg_describe_shape(check, callee->root->shape));
  return XG_OK;
}

static xg_status expect_result_of(xg_check *check, const xg_computation *callee) {
  if (!check->shape) check->shape = callee->root->shape;
  return require_result(check, callee, check->shape);
}

xg_status xg_check_while(xg_check *check) {
  const xg_computation *condition = check->instruction->called[0],
                       *body = check->instruction->called[1];
  XG_TRY(check_arguments(check, condition, 0, 1));
  XG_TRY(check_arguments(check, body, 0, 1));
  XG_TRY(require_result(check, condition, xg_scalar_shape(XG_PRED)));
  XG_TRY(require_result(check, body, xg_operand_shape(check, 0)));
  return xg_check_identity(check);
}

xg_status xg_check_conditional(xg_check *check) {
  const xg_instruction *conditional = check->instruction;
  int count = conditional->called_count;
  XG_REQUIRE(
      count > 0 && conditional->operand_count == count + 1,
      "it needs a selector and an operand for each branch, but has %d operands and %d branches",
      conditional->operand_count, count);
  bool is_binary = xg_operand_shape(check, 0)->type == XG_PRED;
  XG_TRY(xg_require_operand(check, 0, is_binary ? XG_PRED : XG_S32, XG_EMPTY_LIST));
  XG_REQUIRE(!is_binary || count == 2, "a predicate chooses between 2 branches, but there are %d",
             count);
  for (int i = 0; i < count; i++) {
    XG_TRY(check_arguments(check, conditional->called[i], i + 1, 1));
    XG_TRY(expect_result_of(check, conditional->called[i]));
  }
  return XG_OK;
}

static xg_status check_aliases(const xg_check *check, xg_list aliases) {
  if (aliases.count == 0) return XG_OK;
  xg_shape_vector results = {0};
  xg_shape_flatten(check->arena, check->shape, &results);
  XG_REQUIRE(aliases.count == results.count, "it has %d aliases for %d results", aliases.count,
             results.count);
  for (int i = 0; i < aliases.count; i++) {
    int64_t operand = aliases.items[i];
    if (operand < 0) continue;
    XG_REQUIRE(operand < check->instruction->operand_count,
               "result %d aliases operand %" PRId64 ", which does not exist", i, operand);
    const xg_shape *shape = xg_operand_shape(check, (int)operand);
    XG_REQUIRE(!xg_is_tuple(shape) && xg_shape_bytes(shape) == xg_shape_bytes(results.items[i]),
               "the result %s cannot alias the operand %s",
               xg_describe_shape(check, results.items[i]), xg_describe_shape(check, shape));
    XG_REQUIRE(xg_list_find(aliases, operand) == i, "two results alias operand %" PRId64, operand);
  }
  return XG_OK;
}

xg_status xg_check_call(xg_check *check) {
  const xg_instruction *call = check->instruction;
  XG_TRY(check_arguments(check, call->called[0], 0, call->operand_count));
  XG_TRY(expect_result_of(check, call->called[0]));
  if (call->opcode != XG_OPCODE_FUSION || !call->attributes.fusion) return XG_OK;
  return check_aliases(check, call->attributes.fusion->aliases);
}

// What its operands must be is for whoever knows the target to say.
xg_status xg_check_custom_call(xg_check *check) {
  const xg_custom_call_attributes *call = check->instruction->attributes.custom_call;
  XG_REQUIRE(check->shape, "it needs a shape before its opcode");
  const xg_convolution_attributes *labels = call->convolution;
  XG_REQUIRE(!labels || (labels->feature_group_count > 0 && labels->batch_group_count > 0),
             "group counts must be positive");
  for (int i = 0; labels && i < labels->input_spatial.count; i++)
    XG_TRY(xg_window_positions(&labels->window[i], 1, &(int64_t){0}));
  return check_aliases(check, call->aliases);
}

xg_status xg_check_after_all(xg_check *check) {
  return xg_expect_shape(check, xg_scalar_shape(XG_TOKEN));
}

xg_status xg_expect_started(xg_check *check, const xg_shape *source, const xg_shape *result) {
  const xg_shape *shape = check->shape;
  XG_REQUIRE(shape && shape->tuple_count >= 2,
             "its shape must be a tuple of the operand and the result");
  const xg_shape **elements = XG_NEW_ARRAY(check->arena, const xg_shape *, shape->tuple_count);
  for (int i = 0; i < shape->tuple_count; i++)
    elements[i] = i == 0 ? source : i == 1 ? result : xg_scalar_shape(XG_U32);
  return xg_expect_shape(check, xg_tuple_shape(check->arena, shape->tuple_count, elements));
}

xg_status xg_check_copy_start(xg_check *check) {
  return xg_expect_started(check, xg_operand_shape(check, 0), xg_operand_shape(check, 0));
}

xg_status xg_check_done(xg_check *check) {
  const xg_shape *started = xg_operand_shape(check, 0);
  bool grows = check->instruction->opcode == XG_OPCODE_ALL_GATHER_DONE && check->module &&
               check->module->distribution;
  XG_REQUIRE(
      started->tuple_count >= 2 && (grows || xg_shape_equal(started->tuple[0], started->tuple[1])),
      "its operand must be the result of the matching start");
  return xg_expect_shape(check, started->tuple[1]);
}

xg_status xg_check_device_number(xg_check *check) {
  return xg_expect_array(check, XG_U32, XG_EMPTY_LIST);
}
