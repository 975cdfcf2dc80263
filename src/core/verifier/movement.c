// Operations that move elements without changing them.
#include "core/verifier/rules.h"

xg_status xg_check_iota(xg_check *check) {
  XG_TRY(xg_require_declared_array(check, XG_ELEMENTS));
  return xg_require_one_dimension(check, check->shape->rank);
}

static xg_wide_integer total_bits(const xg_shape *shape) {
  return (xg_wide_integer)xg_element_count(shape) * xg_type_bits(shape->type);
}

xg_status xg_check_bitcast(xg_check *check) {
  XG_TRY(xg_require_arrays(check));
  XG_TRY(xg_require_declared_array(check, XG_ELEMENTS));
  const xg_shape *operand = xg_operand_shape(check, 0);
  XG_REQUIRE(total_bits(operand) == total_bits(check->shape), "%s and %s differ in size",
             xg_describe_shape(check, operand), xg_describe_shape(check, check->shape));
  return XG_OK;
}

xg_status xg_check_bitcast_convert(xg_check *check) {
  XG_TRY(xg_require_arrays(check));
  XG_TRY(xg_require_declared_array(check, XG_ELEMENTS));
  const xg_shape *operand = xg_operand_shape(check, 0);
  xg_type type = check->shape->type;
  XG_REQUIRE(xg_is_complex(type) == xg_is_complex(operand->type),
             "it cannot convert between real and complex types");
  int from_bits = xg_type_bits(operand->type), to_bits = xg_type_bits(type);
  xg_list sizes = xg_dimensions(operand);
  if (to_bits < from_bits) {
    sizes = xg_list_concatenate(check->arena, sizes, XG_LIST(from_bits / to_bits));
  } else if (to_bits > from_bits) {
    XG_REQUIRE(sizes.count > 0 && sizes.items[sizes.count - 1] == to_bits / from_bits,
               "the last dimension of %s must be %d, to make up one %s",
               xg_describe_shape(check, operand), to_bits / from_bits, xg_type_name(type));
    sizes.count--;
  }
  return xg_expect_array(check, type, sizes);
}

static xg_status require_one_per_dimension(const char *name, int count, const xg_shape *operand) {
  XG_REQUIRE(count == operand->rank,
             "it needs %d %s, one for each dimension of its operand, but has %d", operand->rank,
             name, count);
  return XG_OK;
}

xg_status xg_check_broadcast(xg_check *check) {
  XG_TRY(xg_require_arrays(check));
  XG_TRY(xg_require_declared_array(check, XG_ELEMENTS));
  const xg_shape *operand = xg_operand_shape(check, 0);
  xg_list dimensions = check->instruction->dimensions;
  XG_TRY(require_one_per_dimension("dimensions", dimensions.count, operand));
  XG_TRY(xg_require_dimensions("it", dimensions, check->shape->rank));
  int64_t sizes[XG_MAX_RANK];
  for (int i = 0; i < dimensions.count; i++)
    sizes[i] = check->shape->dimensions[dimensions.items[i]];
  return xg_require_operand(check, 0, check->shape->type, (xg_list){dimensions.count, sizes});
}

xg_status xg_check_concatenate(xg_check *check) {
  XG_TRY(xg_require_arrays(check));
  const xg_shape *first = xg_operand_shape(check, 0);
  XG_TRY(xg_require_one_dimension(check, first->rank));
  int64_t along = check->instruction->dimensions.items[0], sizes[XG_MAX_RANK];
  for (int i = 0; i < first->rank; i++) sizes[i] = first->dimensions[i];
  xg_wide_integer total = 0;
  for (int i = 0; i < check->instruction->operand_count; i++) {
    const xg_shape *operand = xg_operand_shape(check, i);
    if (operand->rank == first->rank) total += sizes[along] = operand->dimensions[along];
    XG_TRY(xg_require_operand(check, i, first->type, (xg_list){first->rank, sizes}));
  }
  XG_REQUIRE(xg_is_extent(total), "the result exceeds the limit of 2^62 elements");
  sizes[along] = (int64_t)total;
  return xg_expect_array(check, first->type, (xg_list){first->rank, sizes});
}

// The operands from `first_start` on place `part` within the first.
static xg_status check_dynamic_part(xg_check *check, const xg_shape *part, int first_start) {
  const xg_shape *whole = xg_operand_shape(check, 0);
  int start_count = check->instruction->operand_count - first_start;
  XG_TRY(require_one_per_dimension("scalar start indices", start_count, whole));
  for (int i = first_start; i < check->instruction->operand_count; i++) {
    XG_TRY(xg_require_operand_type(check, i, XG_INTEGERS));
    XG_TRY(xg_require_operand(check, i, xg_operand_shape(check, i)->type, XG_EMPTY_LIST));
  }
  bool fits = part->type == whole->type && part->rank == whole->rank;
  for (int i = 0; fits && i < part->rank; i++) fits = part->dimensions[i] <= whole->dimensions[i];
  XG_REQUIRE(fits, "%s is not a part of %s", xg_describe_shape(check, part),
             xg_describe_shape(check, whole));
  return XG_OK;
}

xg_status xg_check_dynamic_slice(xg_check *check) {
  XG_TRY(xg_require_arrays(check));
  XG_TRY(xg_require_declared_array(check, XG_ELEMENTS));
  return check_dynamic_part(check, check->shape, 1);
}

xg_status xg_check_dynamic_update_slice(xg_check *check) {
  XG_TRY(xg_require_arrays(check));
  XG_REQUIRE(check->instruction->operand_count >= 2, "it needs an operand and an update");
  XG_TRY(check_dynamic_part(check, xg_operand_shape(check, 1), 2));
  return xg_expect_shape(check, xg_operand_shape(check, 0));
}

// Attributes with an entry for each dimension are only as long as the declared rank.
static xg_status require_same_rank(const xg_check *check) {
  XG_TRY(xg_require_arrays(check));
  const xg_shape *operand = xg_operand_shape(check, 0);
  XG_REQUIRE(!check->shape || check->shape->rank == operand->rank,
             "the result %s and the operand %s differ in rank",
             xg_describe_shape(check, check->shape), xg_describe_shape(check, operand));
  return XG_OK;
}

xg_status xg_check_pad(xg_check *check) {
  XG_TRY(require_same_rank(check));
  const xg_shape *operand = xg_operand_shape(check, 0);
  XG_TRY(xg_require_operand(check, 1, operand->type, XG_EMPTY_LIST));
  int64_t sizes[XG_MAX_RANK];
  for (int i = 0; i < operand->rank; i++) {
    xg_padding_dimension padding = check->instruction->attributes.padding[i];
    int64_t size = operand->dimensions[i];
    xg_wide_integer spread = size + (xg_wide_integer)xg_max(size - 1, 0) * padding.interior;
    xg_wide_integer padded = spread + padding.low + padding.high;
    XG_REQUIRE(padding.interior >= 0, "interior padding cannot be negative");
    XG_REQUIRE(xg_is_extent(spread) && xg_is_extent(padded) && xg_is_extent(spread + padding.low) &&
                   xg_is_extent(padding.low) && xg_is_extent(padding.high) &&
                   xg_is_extent(padding.interior),
               "the padding exceeds the limit of 2^62 elements");
    XG_REQUIRE(padded >= 0, "the padding leaves dimension %d with a negative size", i);
    sizes[i] = (int64_t)padded;
  }
  return xg_expect_array(check, operand->type, (xg_list){operand->rank, sizes});
}

xg_status xg_check_reshape(xg_check *check) {
  XG_TRY(xg_require_arrays(check));
  XG_TRY(xg_require_declared_array(check, XG_ELEMENTS));
  const xg_shape *operand = xg_operand_shape(check, 0), *result = check->shape;
  XG_REQUIRE(operand->type == result->type && xg_element_count(operand) == xg_element_count(result),
             "cannot reshape %s to %s: they differ in %s", xg_describe_shape(check, operand),
             xg_describe_shape(check, result),
             operand->type == result->type ? "their number of elements" : "type");
  return XG_OK;
}

xg_status xg_check_reverse(xg_check *check) {
  XG_TRY(xg_require_arrays(check));
  const xg_shape *operand = xg_operand_shape(check, 0);
  XG_TRY(xg_require_dimensions("it", check->instruction->dimensions, operand->rank));
  return xg_expect_shape(check, operand);
}

xg_status xg_check_slice(xg_check *check) {
  XG_TRY(require_same_rank(check));
  const xg_shape *operand = xg_operand_shape(check, 0);
  int64_t sizes[XG_MAX_RANK];
  for (int i = 0; i < operand->rank; i++) {
    xg_slice_dimension range = check->instruction->attributes.slice[i];
    XG_REQUIRE(
        0 <= range.start && range.start <= range.limit && range.limit <= operand->dimensions[i],
        "the range [%" PRId64 ":%" PRId64 "] is out of bounds for dimension %d of %s", range.start,
        range.limit, i, xg_describe_shape(check, operand));
    XG_REQUIRE(range.stride > 0 && xg_is_extent(range.stride), "a stride must be from 1 to 2^62");
    sizes[i] = xg_ceil_divide(range.limit - range.start, range.stride);
  }
  return xg_expect_array(check, operand->type, (xg_list){operand->rank, sizes});
}

xg_status xg_check_transpose(xg_check *check) {
  XG_TRY(xg_require_arrays(check));
  const xg_shape *operand = xg_operand_shape(check, 0);
  xg_list permutation = check->instruction->dimensions;
  XG_TRY(require_one_per_dimension("dimensions", permutation.count, operand));
  XG_TRY(xg_require_dimensions("the permutation", permutation, operand->rank));
  int64_t sizes[XG_MAX_RANK];
  for (int i = 0; i < operand->rank; i++) sizes[i] = operand->dimensions[permutation.items[i]];
  return xg_expect_array(check, operand->type, (xg_list){operand->rank, sizes});
}

xg_status xg_check_dimension_size(xg_check *check) {
  XG_TRY(xg_require_arrays(check));
  XG_TRY(xg_require_one_dimension(check, xg_operand_shape(check, 0)->rank));
  if (check->instruction->opcode == XG_OPCODE_GET_DIMENSION_SIZE)
    return xg_expect_array(check, XG_S32, XG_EMPTY_LIST);
  XG_TRY(xg_require_operand(check, 1, XG_S32, XG_EMPTY_LIST));
  return xg_expect_shape(check, xg_operand_shape(check, 0));
}
