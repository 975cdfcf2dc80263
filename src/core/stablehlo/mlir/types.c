// MLIR's types as shapes. One that HLO lacks is no error until a value has it.
#include "core/stablehlo/mlir/mlir.h"
#include "core/verifier/verifier.h"

enum { MAX_TUPLE_SIZE = 1 << 16 };  // Shared parts could otherwise spell 2^200 arrays.

// clang-format off
static const char *const spellings[XG_TYPE_COUNT] = {
  [XG_PRED] = "i1", [XG_S2] = "i2", [XG_S4] = "i4", [XG_S8] = "i8", [XG_S16] = "i16",
  [XG_S32] = "i32", [XG_S64] = "i64", [XG_U2] = "ui2", [XG_U4] = "ui4", [XG_U8] = "ui8",
  [XG_U16] = "ui16", [XG_U32] = "ui32", [XG_U64] = "ui64", [XG_F4E2M1FN] = "f4E2M1FN",
  [XG_F8E3M4] = "f8E3M4", [XG_F8E4M3] = "f8E4M3", [XG_F8E4M3FN] = "f8E4M3FN",
  [XG_F8E4M3FNUZ] = "f8E4M3FNUZ", [XG_F8E4M3B11FNUZ] = "f8E4M3B11FNUZ", [XG_F8E5M2] = "f8E5M2",
  [XG_F8E5M2FNUZ] = "f8E5M2FNUZ", [XG_F8E8M0FNU] = "f8E8M0FNU", [XG_F16] = "f16",
  [XG_BF16] = "bf16", [XG_F32] = "f32", [XG_F64] = "f64", [XG_C64] = "complex<f32>",
  [XG_C128] = "complex<f64>", [XG_TOKEN] = "!stablehlo.token", [XG_TUPLE] = "tuple",
};
// clang-format on

const char *xg_mlir_spelling(xg_type type) { return spellings[type]; }

static xg_mlir_type scalar(xg_type type, const char *spelling) {
  return (xg_mlir_type){.shape = xg_scalar_shape(type), .name = spelling};
}

xg_mlir_type xg_mlir_element_type(const char *spelling) {
  if (strcmp(spelling, "index") == 0) return scalar(XG_S64, spelling);
  const char *signless = spelling + (strncmp(spelling, "si", 2) == 0);
  for (xg_type type = 0; type < XG_TUPLE; type++)
    if (strcmp(signless, spellings[type]) == 0) return scalar(type, spelling);
  return (xg_mlir_type){.name = spelling};
}

xg_mlir_type xg_mlir_complex_type(xg_mlir_type component) {
  xg_type type = component.shape ? component.shape->type : XG_TUPLE;
  if (type != XG_F32 && type != XG_F64)
    return (xg_mlir_type){.name = "a complex type of neither f32 nor f64"};
  return xg_mlir_element_type(spellings[type == XG_F32 ? XG_C64 : XG_C128]);
}

xg_mlir_type xg_mlir_tensor_type(xg_arena *arena, xg_mlir_type element, xg_list sizes) {
  if (!element.shape) return element;
  if (!xg_is_array(element.shape)) return (xg_mlir_type){.name = "a tensor of tuples or tokens"};
  if (sizes.count > XG_MAX_RANK)
    return (xg_mlir_type){.name = "a tensor beyond the rank limit of 32 dimensions"};
  for (int i = 0; i < sizes.count; i++)
    if (sizes.items[i] < 0)
      return (xg_mlir_type){.name = "a dynamic shape. Export the program with fixed sizes"};
  const xg_shape *shape = xg_array_shape(arena, element.shape->type, sizes);
  xg_status problem = xg_shape_verify(shape);
  if (!problem) return (xg_mlir_type){.shape = shape, .name = element.name};
  xg_status_free(problem);
  return (xg_mlir_type){.name = "a tensor beyond the size limit of 2^62 bytes"};
}

xg_mlir_type xg_mlir_tuple_type(xg_arena *arena, int count, const xg_mlir_type *elements) {
  xg_mlir_type tuple = {.name = spellings[XG_TUPLE]};
  const xg_shape **shapes = XG_NEW_ARRAY(arena, const xg_shape *, count);
  for (int i = 0; i < count; i++) {
    if (!elements[i].shape) return elements[i];
    shapes[i] = elements[i].shape;
    tuple.depth = (int)xg_max(tuple.depth, elements[i].depth + 1);
    tuple.size += elements[i].size + 1;
    if (tuple.depth >= XG_MAX_NESTING || tuple.size > MAX_TUPLE_SIZE)
      return (xg_mlir_type){.name = "a tuple beyond the limits of 200 levels and 65,536 parts"};
  }
  tuple.shape = xg_tuple_shape(arena, count, shapes);
  return tuple;
}
