// Operations that treat each element on its own.
#include "core/verifier/rules.h"

static xg_type_set operand_types(xg_opcode opcode) {
  switch (opcode) {
    case XG_OPCODE_ADD:
    case XG_OPCODE_MULTIPLY:
    case XG_OPCODE_MAXIMUM:
    case XG_OPCODE_MINIMUM:
    case XG_OPCODE_COMPARE:
    case XG_OPCODE_CONVERT: return XG_ELEMENTS;
    case XG_OPCODE_ABS:
    case XG_OPCODE_NEGATE:
    case XG_OPCODE_SIGN:
    case XG_OPCODE_SUBTRACT:
    case XG_OPCODE_DIVIDE:
    case XG_OPCODE_POWER: return XG_NUMBERS;
    case XG_OPCODE_REMAINDER: return XG_REALS;
    case XG_OPCODE_NOT:
    case XG_OPCODE_AND:
    case XG_OPCODE_OR:
    case XG_OPCODE_XOR: return XG_LOGICALS;
    case XG_OPCODE_COUNT_LEADING_ZEROS:
    case XG_OPCODE_POPCNT:
    case XG_OPCODE_MULHI:
    case XG_OPCODE_SHIFT_LEFT:
    case XG_OPCODE_SHIFT_RIGHT_ARITHMETIC:
    case XG_OPCODE_SHIFT_RIGHT_LOGICAL: return XG_INTEGERS;
    case XG_OPCODE_CBRT:
    case XG_OPCODE_CEIL:
    case XG_OPCODE_COMPLEX:
    case XG_OPCODE_ERF:
    case XG_OPCODE_FLOOR:
    case XG_OPCODE_FMA:
    case XG_OPCODE_IS_FINITE:
    case XG_OPCODE_REDUCE_PRECISION:
    case XG_OPCODE_ROUND_NEAREST_AFZ:
    case XG_OPCODE_ROUND_NEAREST_EVEN: return XG_FLOATS;
    default: return XG_INEXACTS;
  }
}

static xg_status check_comparison(xg_comparison comparison, xg_type type) {
  XG_REQUIRE(!xg_is_complex(type) || comparison.direction == XG_EQ || comparison.direction == XG_NE,
             "complex numbers have no order: compare them with EQ or NE");
  XG_REQUIRE(!comparison.total_order || xg_is_float(type), "TOTALORDER applies only to floats");
  return XG_OK;
}

static xg_status find_result_type(xg_check *check, xg_type *type) {
  xg_attributes attributes = check->instruction->attributes;
  switch (check->instruction->opcode) {
    case XG_OPCODE_ABS:
    case XG_OPCODE_REAL:
    case XG_OPCODE_IMAG: *type = xg_component_type(*type); break;
    case XG_OPCODE_IS_FINITE: *type = XG_PRED; break;
    case XG_OPCODE_COMPARE:
      XG_TRY(check_comparison(attributes.comparison, *type));
      *type = XG_PRED;
      break;
    case XG_OPCODE_COMPLEX:
      XG_REQUIRE(*type == XG_F32 || *type == XG_F64, "its operands must be f32 or f64");
      *type = *type == XG_F32 ? XG_C64 : XG_C128;
      break;
    case XG_OPCODE_CONVERT:
      XG_TRY(xg_require_declared_array(check, XG_ELEMENTS));
      *type = check->shape->type;
      break;
    case XG_OPCODE_REDUCE_PRECISION:
      XG_REQUIRE(attributes.precision.exponent_bits >= 1 && attributes.precision.mantissa_bits >= 0,
                 "exponent_bits must be at least 1, and mantissa_bits at least 0");
      break;
    default: break;
  }
  return XG_OK;
}

static xg_status require_scalar_or(const xg_check *check, int index, xg_type type, xg_list sizes) {
  bool is_scalar = xg_operand_shape(check, index)->rank == 0;
  return xg_require_operand(check, index, type, is_scalar ? XG_EMPTY_LIST : sizes);
}

// A select's predicate and a clamp's bounds may be scalars.
static xg_status check_ternary(xg_check *check) {
  XG_TRY(xg_require_operand_type(check, 1, XG_ELEMENTS));
  const xg_shape *model = xg_operand_shape(check, 1);
  xg_list sizes = xg_dimensions(model);
  if (check->instruction->opcode == XG_OPCODE_SELECT) {
    XG_TRY(require_scalar_or(check, 0, XG_PRED, sizes));
    XG_TRY(xg_require_operand(check, 2, model->type, sizes));
  } else {
    XG_TRY(require_scalar_or(check, 0, model->type, sizes));
    XG_TRY(require_scalar_or(check, 2, model->type, sizes));
  }
  return xg_expect_array(check, model->type, sizes);
}

xg_status xg_check_elementwise(xg_check *check) {
  const xg_instruction *instruction = check->instruction;
  if (instruction->opcode == XG_OPCODE_SELECT || instruction->opcode == XG_OPCODE_CLAMP)
    return check_ternary(check);
  XG_TRY(xg_require_operand_type(check, 0, operand_types(instruction->opcode)));
  const xg_shape *model = xg_operand_shape(check, 0);
  for (int i = 1; i < instruction->operand_count; i++)
    XG_REQUIRE(xg_shape_equal(model, xg_operand_shape(check, i)),
               "its operands must have the same shape, but have %s and %s",
               xg_describe_shape(check, model),
               xg_describe_shape(check, xg_operand_shape(check, i)));
  xg_type type = model->type;
  XG_TRY(find_result_type(check, &type));
  return xg_expect_array(check, type, xg_dimensions(model));
}

xg_status xg_check_stochastic_convert(xg_check *check) {
  XG_TRY(xg_require_operand_type(check, 0, XG_FLOATS));
  XG_TRY(xg_require_declared_array(check, XG_REALS));
  const xg_shape *model = xg_operand_shape(check, 0);
  xg_type random_type = xg_integer_type(xg_type_bits(model->type), false);
  XG_TRY(xg_require_operand(check, 1, random_type, xg_dimensions(model)));
  return xg_expect_array(check, check->shape->type, xg_dimensions(model));
}

xg_status xg_check_rng(xg_check *check) {
  bool is_normal = check->instruction->attributes.rng_distribution == XG_RNG_NORMAL;
  XG_TRY(xg_require_declared_array(check, is_normal ? XG_FLOATS : XG_REALS | XG_PREDICATES));
  XG_REQUIRE(check->instruction->operand_count == 2, "it takes 2 operands, but has %d",
             check->instruction->operand_count);
  XG_TRY(xg_require_operand(check, 0, check->shape->type, XG_EMPTY_LIST));
  return xg_require_operand(check, 1, check->shape->type, XG_EMPTY_LIST);
}

xg_status xg_check_rng_bit_generator(xg_check *check) {
  const xg_shape *state = xg_operand_shape(check, 0), *result = check->shape;
  XG_REQUIRE(state->type == XG_U64 && state->rank == 1 && state->dimensions[0] >= 2 &&
                 state->dimensions[0] <= 3,
             "the state must be u64[2] or u64[3], but is %s", xg_describe_shape(check, state));
  XG_REQUIRE(result && result->tuple_count == 2 && xg_shape_equal(result->tuple[0], state),
             "the result must be a tuple of the new state and the bits");
  xg_type type = result->tuple[1]->type;
  XG_REQUIRE((xg_is_integer(type) || xg_is_float(type)) && xg_type_bits(type) >= 8,
             "the bits must be integers or floats of 8 to 64 bits");
  return XG_OK;
}

xg_status xg_check_rng_state(xg_check *check) { return xg_expect_array(check, XG_U64, XG_LIST(2)); }
